"""Which folders are read, and what it means that a mail lies in one."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from imapclient import imap_utf7

from deskinlet.arrival import Flag
from deskinlet.transports.imap.client import Listed
from deskinlet.transports.imap.login import Login
from deskinlet.transports.imap.session import Session
from deskinlet.transports.names import flag_of, folded, is_outbox
from deskinlet.transports.reader import UnreadFolder
from deskinlet.transports.targets import target_path
from deskinlet.transports.tidier import ForbiddenFolder

_MARKS: dict[str, Flag] = {
    "\\sent": "sent",
    "\\junk": "junk",
    "\\spam": "junk",
    "\\trash": "trash",
    "\\drafts": "draft",
}
_HOLDS_NOTHING = {"\\noselect", "\\nonexistent"}
_VIEWS = {"\\flagged", "\\starred", "\\important"}
_ALL_MAIL = {"\\all", "\\allmail"}
_CALENDARS = {"calendar", "kalender", "calendrier", "calendario", "calendário", "kalendarz"}
# Beside a calendar these are groupware's. Anywhere else, somebody made them for mail.
_GROUPWARE = {
    *_CALENDARS,
    *("contacts", "kontakte", "contactos", "contatti", "contatos", "contactpersonen", "kontakter", "kontakty"),
    *("notes", "notizen", "notas", "notities", "anteckningar", "notatki", "journal", "sync issues"),
    *("tasks", "aufgaben", "tâches", "tareas", "attività", "tarefas", "taken"),
}


class Folder(NamedTuple):
    name: str
    """As the server spells it."""
    flag: Flag | None

    @property
    def label(self) -> str:
        return readable(self.name)


class Folders(NamedTuple):
    read: list[Folder]
    unread: list[UnreadFolder]
    absent: list[str]
    """Those that the operator chose, and the server does not list."""
    absent_skipped: list[str]
    skipped: list[str]
    """Those that the operator named, as the server spells them."""


class Target(NamedTuple):
    """A folder that mail is to be put in."""

    name: str
    exists: bool


def readable(name: str) -> str:
    spelled = name.encode("latin-1")
    try:
        return str(imap_utf7.decode(spelled)) if name.isascii() else spelled.decode()
    except ValueError:
        return name


def list_folders(session: Session, login: Login) -> Folders:
    tree = _tree_of(session)
    chosen, skipped = _folded(login.folders), _folded(login.skip_folders)
    read, unread = [], []
    for folder in (each for each in tree.listed.values() if not each.marks & _HOLDS_NOTHING):
        if why := _why_unread(folder, tree, chosen, skipped):
            unread.append(UnreadFolder(readable(folder.name), why))
        else:
            read.append(Folder(folder.name, tree.flag(folder)))
    known = _folded(readable(name) for folder in tree.listed.values() for name in _path(folder))
    return Folders(
        # Of a mail that lies in several folders, the first sighting counts.
        read=sorted(read, key=lambda folder: (folder.flag != "sent", folder.flag != "inbox", folder.name)),
        unread=sorted(unread),
        absent=[name for name in login.folders if folded(name) not in known],
        absent_skipped=[name for name in login.skip_folders if folded(name) not in known],
        skipped=[name for name in tree.listed if folded(readable(name)) in skipped],
    )


def target_of(session: Session, typed: str) -> Target:
    """The folder that an operator means, which may have yet to be made. It raises unless mail may be moved there."""
    tree = _tree_of(session)
    folder = tree.named("/".join(target_path(typed)))
    if tree.flag(folder) or tree.why_no_mail(folder):
        raise ForbiddenFolder
    return Target(folder.name, folder.name in tree.listed and not folder.marks & _HOLDS_NOTHING)


def sent_folder(session: Session) -> Target:
    """Where copies of sent mail belong: in the folder that the server marks so, or else in one that is named so."""
    tree = _tree_of(session)
    usable = [each for each in tree.listed.values() if not (each.marks & _HOLDS_NOTHING or tree.why_no_mail(each))]
    sent = [each for each in usable if tree.flag(each) == "sent"]
    folder = min(sent, key=lambda each: ("\\sent" not in each.marks, len(each.name)), default=tree.named("Sent"))
    return Target(folder.name, bool(sent))


def _tree_of(session: Session) -> "_Tree":
    return _Tree(session.folders(), session.namespaces(), all_mail_is_real=session.can("X-GM-EXT-1"))


def _why_unread(folder: Listed, tree: "_Tree", chosen: set[str], skipped: set[str]) -> str | None:
    """Say why a folder is not read. Choosing a folder overrules what speaks against it, also for those below it."""
    path = {folded(readable(name)): tree.listed.get(name) or folder._replace(name=name) for name in _path(folder)}
    if path.keys() & skipped:
        return "it is skipped"
    if chosen and not path.keys() & chosen:
        return "it is not among the chosen folders"
    why = tree.why_no_mail(folder)
    return None if any(tree.why_no_mail(path[name]) == why for name in path.keys() & chosen) else why


class _Tree:
    """What a server's marks, namespaces and names say of its folders."""

    def __init__(self, listed: list[Listed], namespaces: dict[str, bool], *, all_mail_is_real: bool) -> None:
        self.listed = {folder.name: folder for folder in listed}
        if "inbox" not in _folded(self.listed):
            self.listed["INBOX"] = Listed(frozenset(), "", "INBOX")
        self._namespaces = namespaces
        # On Gmail, archived mail lies only in All Mail. Elsewhere that is a view, which may show Junk too.
        self._views = _VIEWS if all_mail_is_real else _VIEWS | _ALL_MAIL
        own = list(filter(self._is_own, listed))
        self._has_calendar = any(self._top(folder) in _CALENDARS for folder in own)
        self._marks_drafts = any("\\drafts" in folder.marks for folder in own)

    def named(self, typed: str) -> Listed:
        """The folder with this name, as the server spells it or with slashes. If there is none, one that could be."""
        separator = next((each.separator for each in self.listed.values() if each.separator), "/")
        prefix = next((prefix for prefix, is_own in self._namespaces.items() if is_own), "")
        spelt = imap_utf7.encode(typed).decode().replace("/", separator)
        whole = spelt if spelt.upper().startswith(prefix.upper()) else prefix + spelt
        by_name = {folded(readable(name)): folder for name, folder in self.listed.items()}
        found = (by_name.get(folded(name)) for name in (typed, readable(whole)))
        return next(filter(None, found), Listed(frozenset(), separator, whole))

    def why_no_mail(self, folder: Listed) -> str | None:
        if not self._is_own(folder):
            return "it is another user's, or shared"
        if folder.marks & self._views:
            return "it only shows mail of other folders"
        if self.flag(folder) == "draft":
            return "it holds mail that is not sent yet"
        if self._has_calendar and self._top(folder) in _GROUPWARE:
            return "the server has a calendar, so it seems to hold no mail"
        return None

    def flag(self, folder: Listed) -> Flag | None:
        """Say what a folder is for. It takes after its parent, since a deleted folder is moved into Trash."""
        if folder.name.upper() == "INBOX":
            return "inbox"
        marks = (mark for name in _path(folder) if name in self.listed for mark in sorted(self.listed[name].marks))
        return next((_MARKS[mark] for mark in marks if mark in _MARKS), None) or self._by_name(self._top(folder))

    def _by_name(self, name: str) -> Flag | None:
        """Judge a folder by its name. Where the server marks its Drafts, a folder that is only named so holds mail."""
        flag = flag_of(name)
        return None if flag == "inbox" or (flag == "draft" and self._marks_drafts and not is_outbox(name)) else flag

    def _is_own(self, folder: Listed) -> bool:
        return folder.name.upper() == "INBOX" or self._namespaces.get(self._prefix(folder), True)

    def _prefix(self, folder: Listed) -> str:
        prefixes = (prefix for prefix in self._namespaces if (folder.name + folder.separator).startswith(prefix))
        return max(prefixes, key=len, default="")

    def _top(self, folder: Listed) -> str:
        """The name of its topmost ancestor. Only there does a name mean anything: Customers/Bin is a customer."""
        name = folder.name.removeprefix(self._prefix(folder))
        if folder.separator:
            name = name.removeprefix(f"INBOX{folder.separator}").partition(folder.separator)[0]
        return folded(readable(name))


def _path(folder: Listed) -> Iterator[str]:
    """The names of its ancestors from the top, and its own. Some servers keep every folder under INBOX."""
    parts = folder.name.split(folder.separator) if folder.separator else [folder.name]
    first = 2 if len(parts) > 1 and parts[0].upper() == "INBOX" else 1
    return (folder.separator.join(parts[:length]) for length in range(first, len(parts) + 1))


def _folded(names: Iterable[str]) -> set[str]:
    return set(map(folded, names))
