"""What the other users of a mailbox do to it: the mail server, a filter, a person with a mail program."""

import itertools
import os
import re
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import NamedTuple

from imapclient import DELETED, DRAFT, RECENT, SEEN, IMAPClient, imap_utf7


class Location(NamedTuple):
    folder: str
    uid: int


class Folder(NamedTuple):
    uidvalidity: int
    flags: dict  # By UID.


class Snapshot(NamedTuple):
    folders: dict
    files: set


def crlf(mail):
    """The mail as a server serves it."""
    return re.sub(rb"\r?\n", b"\r\n", mail)


class Account:
    """It talks to the server itself, so a proxy sees nothing of it."""

    def __init__(self, server, user):
        self.server, self.user = server, user
        self.junk, self.trash, self.sent, self.drafts = server.junk, server.trash, server.sent, server.drafts
        self._client = None

    @property
    def client(self):
        if not self._client:
            self._client = self.login()
        return self._client

    def login(self, endpoint=None, **options):
        """A new IMAPClient, on the server or on a proxy."""
        client = (endpoint or self.server).connect(**options)
        client.plain_login(self.user, self.password)
        return client

    def logout(self):
        client, self._client = self._client, None
        if client:
            with suppress(OSError, IMAPClient.Error):  # A test may have stopped the server.
                client.logout()

    def change_password(self, password):
        """Connections that are open stay so."""
        self.server.set_password(self.user, password)
        self.password = password

    def receive(self, mail, folder="INBOX", at=None, flags=()):
        """`at` becomes the INTERNALDATE. It is the real time by default, whatever a test's clock says."""
        answer = self.client.append(folder, mail, flags, at)
        return Location(folder, int(re.search(rb"APPENDUID \d+ (\d+)", answer)[1]))

    def receive_many(self, mails, folder="INBOX", at=None):
        """Make the folder if need be, and fill it quickly. The locations are in the order of the mails."""
        if not self.client.folder_exists(folder):
            self.create_folder(folder)
        first = self._status(folder, b"UIDNEXT")
        self._fill(folder, mails, at or datetime.now(UTC))
        return [Location(folder, uid) for uid in range(first, self._status(folder, b"UIDNEXT"))]

    def send(self, mail, at=None):
        return self.receive(mail, self.sent, at, [SEEN])

    def save_draft(self, mail, at=None):
        return self.receive(mail, self.drafts, at, [SEEN, DRAFT])

    def flag(self, location, *flags):
        with self._open(location.folder) as client:
            client.add_flags([location.uid], flags)

    def copy(self, location, folder):
        return self._transfer(self.client.copy, location, folder)

    def move(self, location, folder):
        return self._transfer(self.client.move, location, folder)

    def delete(self, location):
        """For good. A mail program's delete is `move(location, account.trash)`."""
        with self._open(location.folder) as client:
            client.add_flags([location.uid], [DELETED])
            client.uid_expunge([location.uid])

    def create_folder(self, folder):
        self.client.create_folder(folder)

    def rename_folder(self, folder, name):
        self.client.rename_folder(folder, name)

    def delete_folder(self, folder):
        self.client.delete_folder(folder)

    def folders(self):
        """Those that can hold mail."""
        return sorted(name for marks, _, name in self.client.list_folders() if b"\\Noselect" not in marks)

    def uidvalidity(self, folder="INBOX"):
        return self._status(folder, b"UIDVALIDITY")

    def mails(self, folder="INBOX"):
        """The bytes, by UID."""
        return {uid: items[b"BODY[]"] for uid, items in self._fetch(folder, "BODY.PEEK[]").items()}

    def snapshot(self):
        """Two are equal if nobody changed anything between them. Even a SELECT shows, where there is new mail."""
        folders = {}
        for folder in self.folders():
            flags = {uid: set(items[b"FLAGS"]) for uid, items in self._fetch(folder, "FLAGS").items()}
            folders[folder] = Folder(self.uidvalidity(folder), flags)
        return Snapshot(folders, {str(file.relative_to(self.server.folder)) for file in self._files()})

    def _transfer(self, command, location, folder):
        uid = self._status(folder, b"UIDNEXT")
        with self._open(location.folder):
            command([location.uid], folder)
        assert self._status(folder, b"UIDNEXT") == uid + 1, f"{location} holds no mail"
        return Location(folder, uid)

    def _status(self, folder, item):
        return self.client.folder_status(folder, [item])[item]

    def _fetch(self, folder, *items):
        with self._open(folder, readonly=True) as client:
            return client.fetch(client.search(), items)

    @contextmanager
    def _open(self, folder, readonly=False):
        self.client.select_folder(folder, readonly)
        try:
            yield self.client
        finally:
            self.client.unselect_folder()


class DovecotAccount(Account):
    # Dovecot numbers new files in the order of the number that begins their names.
    _numbers = itertools.count(1_000_000_000)

    @property
    def home(self):
        return self.server.folder / "homes" / self.user

    def maildir(self, folder="INBOX"):
        root = "Maildir"
        for prefix, kind in self.server.other_namespaces.items():
            if folder.startswith(prefix):
                root, folder = kind, folder.removeprefix(prefix)
        name = "" if folder == "INBOX" else "." + imap_utf7.encode(folder).decode().replace("/", ".")
        return self.home / root / name

    def new_uidvalidity(self, folder="INBOX", value=None):
        """The UIDs stay."""
        value = str(value or self.uidvalidity(folder) + 1000)
        self.server.doveadm("mailbox", "update", "-u", self.user, "--uid-validity", value, folder)

    def renumber(self, folder="INBOX"):
        """A new UIDVALIDITY, and UIDs from 1 with no gaps, as after the loss of an index."""
        before = self.uidvalidity(folder)
        self.logout()
        maildir = self.maildir(folder)
        for file in [*maildir.glob("dovecot.index*"), *self.home.glob("*/dovecot.list.index*")]:
            file.unlink()
        # Left to itself, Dovecot goes by the time, and may come to a value that the folder has had.
        (maildir / "dovecot-uidlist").write_text(f"3 V{before + 1000} N1\n")
        assert self.uidvalidity(folder) != before

    def _fill(self, folder, mails, at):
        """Straight into the Maildir, so the bytes may be anything."""
        maildir = self.maildir(folder)
        for mail in mails:
            file = maildir / "tmp" / f"{next(self._numbers)}.test"
            file.write_bytes(mail)
            os.chown(file, self.server.owner.pw_uid, -1)
            os.utime(file, (at.timestamp(), at.timestamp()))
            file.rename(maildir / "new" / file.name)

    def _files(self):
        return [*self.home.glob("**/new/*"), *self.home.glob("**/cur/*")]


class CyrusAccount(Account):
    """Only a folder that is made anew gets a new UIDVALIDITY, and to make INBOX anew is to make every folder anew."""

    def new_uidvalidity(self, folder="INBOX"):
        """The UIDs stay."""
        self._remake(folder, renumber=False)

    def renumber(self, folder="INBOX"):
        """A new UIDVALIDITY, and UIDs from 1 with no gaps."""
        self._remake(folder, renumber=True)

    def _remake(self, folder, renumber):
        family = [name for name in self.folders() if folder in ("INBOX", name) or name.startswith(f"{folder}/")]
        contents = {name: self._fetch(name, "BODY.PEEK[]", "FLAGS", "INTERNALDATE") for name in family}
        self.logout()
        with self.server.connect() as administrator:
            administrator.login(*self.server.administrator)
            for name in [""] if folder == "INBOX" else [f"/{name}" for name in reversed(family)]:
                administrator.setacl(f"user/{self.user}{name}", self.server.administrator[0], "lrswipkxtecda")
                administrator.delete_folder(f"user/{self.user}{name}")
        for name, mails in contents.items():
            if not self.client.folder_exists(name):
                is_special = name in (self.junk, self.trash, self.sent, self.drafts)
                use = b" (USE (\\%s))" % name.encode() if is_special else b""
                self._command(b"CREATE " + self._quoted(name) + use)
            self._restore(name, mails, renumber and name == folder)

    def _restore(self, folder, mails, renumber):
        for uid in sorted(mails) if renumber else range(1, max(mails, default=0) + 1):
            if items := mails.get(uid):
                self.receive(items[b"BODY[]"], folder, items[b"INTERNALDATE"], set(items[b"FLAGS"]) - {RECENT})
            else:
                self.delete(self.receive(b"Subject: A gap\r\n\r\n", folder))

    def _fill(self, folder, mails, at):
        """By MULTIAPPEND, which Cyrus does not take as IMAPClient writes it."""
        date, mails = at.strftime("%d-%b-%Y %H:%M:%S %z").encode(), map(crlf, mails)
        while batch := list(itertools.islice(mails, 500)):
            literals = b"".join(b' "%s" {%d+}\r\n%s' % (date, len(mail), mail) for mail in batch)
            self._command(b"APPEND " + self._quoted(folder) + literals)

    def _quoted(self, folder):
        return self.client._normalise_folder(folder)

    def _command(self, text):
        self.client._imap.send(b"own " + text + b"\r\n")
        while (line := self.client._imap.readline()).startswith(b"* "):
            pass
        assert line.startswith(b"own OK"), line

    def _files(self):
        """Cyrus names folders by ids on disk, and keeps deleted mail there. Its flags and UIDs say it all."""
        return []
