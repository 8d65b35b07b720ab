"""One mailbox's folders and messages, and the changes that delta reports."""

import base64
import hashlib
from dataclasses import dataclass, field
from datetime import datetime
from email.message import Message as Fields
from functools import cached_property
from typing import Literal

from deskinlet.testing.header import headers
from deskinlet.testing.microsoft.context import Context
from deskinlet.testing.server import Json

ChangeType = Literal["created", "updated", "deleted"]

WELL_KNOWN = {
    "inbox": "Inbox",
    "junkemail": "Junk Email",
    "deleteditems": "Deleted Items",
    "sentitems": "Sent Items",
    "drafts": "Drafts",
    "outbox": "Outbox",
    "archive": "Archive",
    "syncissues": "Sync Issues",
    "conversationhistory": "Conversation History",
}
BELOW = {
    "syncissues": ("Conflicts", "Local Failures", "Server Failures"),
    "conversationhistory": ("Team Chat",),
}
ROOT, RECOVERABLE = "msgfolderroot", "recoverableitemsdeletions"
ID_PREFIX = "AAkALgAAAAAAHYQDEapmEc2byACqAC-EWg0A"  # It is the same in every mailbox.


@dataclass(eq=False)
class Folder:
    id: str
    name: str
    parent: "Folder | None"
    well_known: str | None = None
    hidden: bool = False
    changes: list["Change"] = field(default_factory=list)

    def lies_in(self, other: "Folder") -> bool:
        """Whether it is that folder, or below it."""
        return self is other or (self.parent is not None and self.parent.lies_in(other))


@dataclass(eq=False)
class Message:
    id: str
    default_id: str
    data: bytes
    folder: Folder
    received: datetime
    created: datetime
    modified: datetime
    draft: bool = False
    read: bool = False
    version: int = 0
    hidden_until: datetime | None = None

    @cached_property
    def fields(self) -> Fields:
        return headers(self.data)

    def rewrite(self, data: bytes) -> None:
        """Replace the bytes, and forget the cached `fields`."""
        self.data = data
        vars(self).pop("fields", None)

    @property
    def change_key(self) -> str:
        return opaque(f"{self.id} {self.version}", 40)

    @property
    def etag(self) -> str:
        return f'W/"{self.change_key}"'


@dataclass
class Upload:
    """A large file on its way into a draft."""

    draft_id: str
    item: Json
    content: bytearray = field(default_factory=bytearray)


@dataclass(frozen=True)
class Change:
    type: ChangeType
    message: Message
    default_id: str  # This is the id that it had then, which tells one stay in a folder from the next.
    at: datetime
    moved: bool = False


class Store:
    def __init__(self, context: Context, address: str) -> None:
        self.folders: dict[str, Folder] = {}
        self.folder_changes: list[Folder] = []
        self.messages: dict[str, Message] = {}
        self.by_default_id: dict[str, Message] = {}
        self._context = context
        self._address = address
        self._count = 0
        top = self.add_folder("", None)
        self.root = self.add_folder("Top of Information Store", top, ROOT)
        self.recoverable = self.add_folder("Recoverable Items", top)
        self.add_folder("Deletions", self.recoverable, RECOVERABLE)
        self.add_folder("Purges", self.recoverable)
        self.add_folder("TeamsMessagesData", top)
        for well_known, name in WELL_KNOWN.items():
            folder = self.add_folder(name, self.root, well_known)
            for below in BELOW.get(well_known, ()):
                self.add_folder(below, folder, hidden=below == "Team Chat")

    def folder(self, key: str) -> Folder | None:
        """Find a folder by id or well-known name, as Graph does."""
        named = (folder for folder in self.folders.values() if folder.well_known == key.lower())
        return self.folders.get(key) or next(named, None)

    def message(self, id: str) -> Message | None:
        return self.messages.get(id) or self.by_default_id.get(id)

    def add_folder(
        self, name: str, parent: Folder | None, well_known: str | None = None, hidden: bool = False
    ) -> Folder:
        id = f"AQMk{opaque(f'{self._address} folder {len(self.folder_changes)}', 114)}=="
        self.folders[id] = folder = Folder(id, name, parent, well_known, hidden)
        self.folder_changes.append(folder)
        return folder

    def add(self, data: bytes, folder: Folder, received: datetime, id: str | None) -> Message:
        if id in self.messages:
            raise ValueError(f"{self._address} already has a message with the id {id}.")
        now = self._context.clock.now().replace(microsecond=0)
        received = received.replace(microsecond=0)
        message = Message(id or self._new_id(), "", data, folder, received, now, min(received, now))
        self.messages[message.id] = message
        self.place(message, folder)
        return message

    def place(self, message: Message, folder: Folder) -> None:
        """Put a message into a folder. Its default id changes, while its immutable id stays."""
        self.by_default_id.pop(message.default_id, None)
        message.folder, message.default_id = folder, f"AAMk{opaque(f'{message.id} {message.version}', 147)}="
        self.by_default_id[message.default_id] = message

    def remove(self, message: Message) -> None:
        del self.messages[message.id], self.by_default_id[message.default_id]

    def _new_id(self) -> str:
        quirks = self._context.quirks
        number, self._count = self._count, self._count + 1
        length = quirks.id_length - len(ID_PREFIX)
        if quirks.ids_differ_only_in_case:
            return ID_PREFIX + opaque(f"{self._address} pair {number // 2}", length - 1) + "Aa"[number % 2]
        return ID_PREFIX + opaque(f"{self._address} {number}", length)


def opaque(seed: str, length: int) -> str:
    """Make text that looks random, but is the same for the same seed."""
    return base64.urlsafe_b64encode(hashlib.shake_128(seed.encode()).digest(length)).decode()[:length]
