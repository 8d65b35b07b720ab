"""Which folders are read, and what it means that a mail lies in one."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from imapclient import imap_utf7

from deskinlet.arrival import Flag
from deskinlet.transports.imap.login import Login
from deskinlet.transports.imap.session import Listed, Session
from deskinlet.transports.names import flag_of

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
_NO_MAIL = {
    *_CALENDARS,
    *("contacts", "kontakte", "contactos", "contatti", "contatos", "contactpersonen", "kontakter", "kontakty"),
    *("notes", "notizen", "notas", "notities", "anteckningar", "notatki"),
}
# Beside a calendar these are groupware's. Anywhere else, somebody made them for mail.
_GROUPWARE = {"journal", "tasks", "aufgaben", "tâches", "tareas", "attività", "tarefas", "taken", "sync issues"}


class Folder(NamedTuple):
    name: str
    """As the server spells it."""
    flag: Flag | None

    @property
    def label(self) -> str:
        return readable(self.name)


class Folders(NamedTuple):
    read: list[Folder]
    absent: list[str]
    """Those that the operator chose, and the server does not list."""
    absent_skipped: list[str]
    skipped: list[str]
    """Those that the operator named, as the server spells them."""


def readable(name: str) -> str:
    spelled = name.encode("latin-1")
    try:
        return str(imap_utf7.decode(spelled)) if name.isascii() else spelled.decode()
    except ValueError:
        return name


def list_folders(session: Session, login: Login) -> Folders:
    tree = _Tree(session.folders(), session.namespaces(), all_mail_is_real=session.can("X-GM-EXT-1"))
    chosen, skipped = _folded(login.folders), _folded(login.skip_folders)
    read = []
    for folder in tree.listed.values():
        path = _folded(map(readable, _path(folder)))
        if folder.marks & _HOLDS_NOTHING or path & skipped:
            continue
        if readable(folder.name).casefold() in chosen or ((path & chosen or not chosen) and tree.holds_mail(folder)):
            read.append(Folder(folder.name, tree.flag(folder)))
    # Of a mail that lies in several folders, the first sighting counts.
    read.sort(key=lambda folder: (folder.flag != "sent", folder.flag != "inbox", folder.name))
    known = _folded(readable(name) for folder in tree.listed.values() for name in _path(folder))
    return Folders(
        read=[folder for folder in read if folder.flag != "draft"],
        absent=[name for name in login.folders if name.casefold() not in known],
        absent_skipped=[name for name in login.skip_folders if name.casefold() not in known],
        skipped=[name for name in tree.listed if readable(name).casefold() in skipped],
    )


class _Tree:
    def __init__(self, listed: list[Listed], namespaces: dict[str, bool], *, all_mail_is_real: bool) -> None:
        """On Gmail, archived mail lies only in All Mail. Elsewhere that is a view, which may show Junk too."""
        self.listed = {folder.name: folder for folder in listed}
        if "inbox" not in _folded(self.listed):
            self.listed["INBOX"] = Listed(frozenset(), "", "INBOX")
        self._namespaces = namespaces
        self._views = _VIEWS if all_mail_is_real else _VIEWS | _ALL_MAIL
        has_calendar = any(self._top(folder) in _CALENDARS for folder in listed)
        self._no_mail = _NO_MAIL | _GROUPWARE if has_calendar else _NO_MAIL

    def holds_mail(self, folder: Listed) -> bool:
        personal = folder.name.upper() == "INBOX" or self._namespaces.get(self._prefix(folder), True)
        return personal and not folder.marks & self._views and self._top(folder) not in self._no_mail

    def flag(self, folder: Listed) -> Flag | None:
        """A folder is what its parent is: mail programs delete one by moving it into Trash."""
        if folder.name.upper() == "INBOX":
            return "inbox"
        marks = (mark for name in _path(folder) if name in self.listed for mark in sorted(self.listed[name].marks))
        flag = next((_MARKS[mark] for mark in marks if mark in _MARKS), None) or flag_of(self._top(folder))
        return None if flag == "inbox" else flag

    def _prefix(self, folder: Listed) -> str:
        prefixes = (prefix for prefix in self._namespaces if (folder.name + folder.separator).startswith(prefix))
        return max(prefixes, key=len, default="")

    def _top(self, folder: Listed) -> str:
        """Only there does a name mean anything: Customers/Bin is a customer."""
        name = folder.name.removeprefix(self._prefix(folder))
        if folder.separator:
            name = name.removeprefix(f"INBOX{folder.separator}").partition(folder.separator)[0]
        return readable(name).casefold()


def _path(folder: Listed) -> Iterator[str]:
    """The names of its ancestors from the top, and its own. Some servers keep every folder under INBOX."""
    parts = folder.name.split(folder.separator) if folder.separator else [folder.name]
    first = 2 if len(parts) > 1 and parts[0].upper() == "INBOX" else 1
    return (folder.separator.join(parts[:length]) for length in range(first, len(parts) + 1))


def _folded(names: Iterable[str]) -> set[str]:
    return {name.casefold() for name in names}
