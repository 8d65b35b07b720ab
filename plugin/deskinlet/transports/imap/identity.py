"""A mail's id, which no move or renumbering changes. The ledger keeps these, so their recipe is a format.

Two ids for one mail are safe, since the second is suppressed as a copy. One id for two mails would lose one.
"""

import json
import re
from datetime import UTC, datetime
from hashlib import sha256
from typing import NamedTuple, Self

from deskinlet.arrival import SPAM_FLAGS, Flag
from deskinlet.transports.imap.folders import Folder, readable
from deskinlet.transports.imap.session import Items
from deskinlet.transports.reader import Filing, Ref

START_BYTES = 2048
LONG_BYTES = 2**20
ITEMS = (
    "INTERNALDATE",
    "RFC822.SIZE",
    "FLAGS",
    "BODY.PEEK[HEADER.FIELDS (MESSAGE-ID DATE FROM REPLY-TO TO CC SUBJECT RECEIVED)]",
    f"BODY.PEEK[TEXT]<0.{START_BYTES}>",
)
LONG_TEXT = f"BODY.PEEK[TEXT]<0.{LONG_BYTES}>"
_FIELD_END = re.compile(rb"\n(?![ \t])")
_HEADER_END = re.compile(rb"\n\r?\n")
_ADDRESS = re.compile(rb"[^\s<>\"(),:;]+@[^\s<>\"(),:;]+")
_STAND_IN = b"subject: Retrieval using the IMAP4 protocol failed"


class Place(NamedTuple):
    """A ref's locator. The size and the date help to find the mail again if it has left."""

    folder: str
    validity: str
    uid: int
    size: int = 0
    timestamp: int | None = None
    flag: Flag | None = None

    @classmethod
    def of(cls, ref: Ref) -> Self:
        return cls(*json.loads(ref.locator))

    @property
    def received_at(self) -> datetime | None:
        return None if self.timestamp is None else datetime.fromtimestamp(self.timestamp, UTC)

    @property
    def filing(self) -> Filing:
        return Filing(frozenset([self.flag] if self.flag else []), frozenset([readable(self.folder)]))


class Sighting(NamedTuple):
    id: str
    place: Place
    message_id: bytes = b""

    @property
    def ref(self) -> Ref:
        return Ref(self.id, json.dumps(self.place), self.place.filing, received_at=self.place.received_at)


def long_text_size(items: Items) -> int:
    """How much of LONG_TEXT the id needs. With no id or no Received, a template's mails may differ only far down."""
    header, text = _section(items, b"BODY[HEADER"), _section(items, b"BODY[TEXT")
    if len(text or b"") < START_BYTES:
        return 0
    if _was_received(fields := _fields(header or b"")) and _value(fields, b"message-id:"):
        return 0
    size = items.get(b"RFC822.SIZE")
    return min(size, LONG_BYTES) if isinstance(size, int) and size > 0 else LONG_BYTES


def identify(address: str, folder: Folder, validity: str, uid: int, items: Items, more: Items) -> Sighting | None:
    """`items` answers ITEMS, and `more` answers LONG_TEXT. None if the server did not really answer."""
    header, text = _section(items, b"BODY[HEADER"), _section(items, b"BODY[TEXT")
    size, timestamp = items.get(b"RFC822.SIZE"), _timestamp(items.get(b"INTERNALDATE"))
    if header is None or text is None or not isinstance(size, int) or not (header or text):
        return None
    fields = _fields(header)
    if long_text_size(items) and not (text := _section(more, b"BODY[TEXT")):
        return None
    if _is_stand_in(fields):
        return None
    # The date does not outlive every copy, but without a Received nothing else tells a device's two alarms apart.
    facts = f"{address} {size} {None if _was_received(fields) else timestamp} {len(fields)}"
    id = sha256(b"\n".join([facts.encode(), *fields, text])).hexdigest()
    flag = _flag(address, folder, fields, items)
    return Sighting(id, Place(folder.name, validity, uid, size, timestamp, flag), _value(fields, b"message-id:"))


def by_location(address: str, folder: Folder, validity: str, uid: int) -> Sighting:
    """For a mail that cannot be identified, so that it becomes a recorded failure and is tried again."""
    id = sha256(json.dumps([address, folder.name, validity, uid]).encode()).hexdigest()
    return Sighting(id, Place(folder.name, validity, uid, flag=folder.flag))


def is_stand_in(data: bytes) -> bool:
    """Exchange serves a notice of its own in place of a mail that it cannot convert."""
    top = data[:4096]
    return b"IMAP4 protocol failed" in top and _is_stand_in(_fields(_HEADER_END.split(top, 1)[0]))


def _is_stand_in(fields: list[bytes]) -> bool:
    return not _was_received(fields) and any(field.startswith(_STAND_IN) for field in fields)


def _flag(address: str, folder: Folder, fields: list[bytes], items: Items) -> Flag | None:
    """The folder's, but people file what they wrote and what they got anywhere. Only the latter has a Received."""
    received = _was_received(fields)
    if received and folder.flag != "sent":
        return folder.flag
    author = b"".join(_ADDRESS.findall(_value(fields, b"from:")[-1000:])[-1:]).decode(errors="replace").lower()
    if folder.flag == "sent":
        return None if received and author.rpartition("@")[2] != address.rpartition("@")[2] else "sent"
    if b"\\draft" in (bytes(each).lower() for each in items.get(b"FLAGS") or () if isinstance(each, bytes)):
        return "draft"
    if author == address:
        return "draft" if folder.flag in SPAM_FLAGS else "sent"  # Nothing shows that a discarded mail ever went out.
    return folder.flag


def _fields(header: bytes) -> list[bytes]:
    """Servers differ in how they fold and order them."""
    named = (field.partition(b":") for field in _FIELD_END.split(header))
    return sorted(b" ".join([name.strip().lower() + b":", *value.split()]) for name, colon, value in named if colon)


def _value(fields: list[bytes], name: bytes) -> bytes:
    return next((field[len(name) + 1 :] for field in fields if field.startswith(name)), b"")


def _was_received(fields: list[bytes]) -> bool:
    return bool(_value(fields, b"received:"))


def _section(items: Items, start: bytes) -> bytes | None:
    """Servers differ in how they repeat the section's name."""
    return next((value for name, value in items.items() if name.startswith(start) and isinstance(value, bytes)), None)


def _timestamp(date: datetime | None) -> int | None:
    return int(date.replace(tzinfo=date.tzinfo or UTC).timestamp()) if date and 1 < date.year < 9999 else None
