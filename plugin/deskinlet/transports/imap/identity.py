"""A mail's id, which no move or renumbering changes. The ledger keeps these, so their recipe is a format.

Two ids for one mail are safe, since the second is suppressed as a copy. One id for two mails would lose one, so
`twins.py` compares whole any two that lie side by side with one id.
"""

import json
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from hashlib import sha256
from typing import NamedTuple, Self, cast

from deskinlet.arrival import Flag
from deskinlet.mail.received import date_of_hop
from deskinlet.transports.imap.folders import Folder, readable
from deskinlet.transports.imap.session import DATE_AND_SIZE, Items
from deskinlet.transports.reader import Filing, Ref

START_BYTES = 2048
LONG_BYTES = 2**20
FIELDS = "MESSAGE-ID DATE FROM REPLY-TO TO CC SUBJECT RECEIVED"
ITEMS = (
    *DATE_AND_SIZE,
    "FLAGS",
    f"BODY.PEEK[HEADER.FIELDS ({FIELDS})]",
    f"BODY.PEEK[TEXT]<0.{START_BYTES}>",
)
LONG_TEXT = f"BODY.PEEK[TEXT]<0.{LONG_BYTES}>"
_FIELD_END = re.compile(rb"\n(?![ \t])")
_HEADER_END = re.compile(rb"\n\r?\n")
_STAND_IN = b"subject: Retrieval using the IMAP4 protocol failed"

Spot = tuple[str, str, int]
"""A folder, its validity and a UID."""


class Place(NamedTuple):
    """A ref's locator. The size and the date help to find the mail again if it has left."""

    folder: str
    validity: str
    uid: int
    size: int = 0
    timestamp: int | None = None
    """When it arrived."""
    flags: str | None = None
    """Its flags, with spaces between them."""
    digest: str | None = None
    """The digest of its bytes, if only they tell it from a twin, which is another mail with the same id."""
    copies: Sequence[Spot] = ()
    """Where else the same bytes were seen."""
    listed_as: str | None = None
    """The id by which to look for it, if it has that of its spot because it could not be compared with its twins."""
    twins: Sequence[Spot] = ()
    """Where those lay, so that none of them is taken for it."""

    @classmethod
    def of(cls, locator: str) -> Self:
        return cls(*json.loads(locator))

    @property
    def spot(self) -> Spot:
        return self.folder, self.validity, self.uid

    @property
    def spots(self) -> list[Spot]:
        return list(dict.fromkeys([self.spot, *((folder, validity, uid) for folder, validity, uid in self.copies)]))

    def has_twin_at(self, spot: Spot) -> bool:
        return spot in map(tuple, self.twins)

    @property
    def received_at(self) -> datetime | None:
        return None if self.timestamp is None else datetime.fromtimestamp(self.timestamp, UTC)

    @property
    def filing(self) -> Filing:
        flags = cast(frozenset[Flag], frozenset((self.flags or "").split()))
        return Filing(flags, frozenset([readable(self.folder)]))

    def ref(self, id: str) -> Ref:
        return Ref(id, json.dumps(self), self.filing, received_at=self.received_at)


class Sighting(NamedTuple):
    id: str
    place: Place
    message_id: bytes = b""
    server_timestamp: int | None = None
    """Later than its arrival if the mail was copied or restored without its date."""

    @property
    def ref(self) -> Ref:
        return self.place.ref(self.id)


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
    """Give a mail its id from the answers to ITEMS and to LONG_TEXT, or return None if those are incomplete."""
    header, text = _section(items, b"BODY[HEADER"), _section(items, b"BODY[TEXT")
    size, timestamp = items.get(b"RFC822.SIZE"), _timestamp(items.get(b"INTERNALDATE"))
    if header is None or text is None or not isinstance(size, int) or not (header or text):
        return None
    fields = _fields(header)
    if long_text_size(items) and not (text := _section(more, b"BODY[TEXT")):
        return None
    if _is_stand_in(fields):
        return None
    id = _id(address, size, timestamp, fields, text)
    arrived = min(filter(None, (timestamp, _received_timestamp(header))), default=timestamp)
    place = Place(folder.name, validity, uid, size, arrived, _flags(folder, fields, items))
    return Sighting(id, place, _value(fields, b"message-id:"), timestamp)


def id_of_bytes(address: str, place: Place, data: bytes) -> str | None:
    """Return the id that a mail would have had if the server had described it.

    Returns None if it has a Received line, by which the ledger knows its copies under any id.
    """
    end = _HEADER_END.search(data)
    header, text = (data[: end.start()], data[end.end() : end.end() + LONG_BYTES]) if end else (data, b"")
    names = FIELDS.lower().encode().split()
    fields = [each for each in _fields(header) if each.partition(b":")[0] in names]
    return None if _was_received(fields) else _id(address, place.size, place.timestamp, fields, text)


def by_location(address: str, folder: Folder, validity: str, uid: int, items: Items) -> Sighting:
    """Name a mail by where it lies. `items` answers DATE_AND_SIZE, by which it is found again if it is moved."""
    place = Place(folder.name, validity, uid, flags=folder.flag)
    size, timestamp = items.get(b"RFC822.SIZE"), _timestamp(items.get(b"INTERNALDATE"))
    if isinstance(size, int):
        place = place._replace(size=size, timestamp=timestamp)
    return Sighting(id_of_spot(address, place.spot), place, server_timestamp=place.timestamp)


def id_of_spot(address: str, spot: Spot) -> str:
    """An id for a mail that cannot be identified, so that it becomes a recorded failure and is tried again."""
    return sha256(json.dumps([address, *spot]).encode()).hexdigest()


def is_stand_in(data: bytes) -> bool:
    """Whether this is the notice that Exchange serves in place of a mail that it cannot convert."""
    top = data[:4096]
    return b"IMAP4 protocol failed" in top and _is_stand_in(_fields(_HEADER_END.split(top, 1)[0]))


def _id(address: str, size: int, timestamp: int | None, fields: list[bytes], text: bytes) -> str:
    # The date does not outlive every copy, but without a Received nothing else tells a device's two alarms apart.
    facts = f"{address} {size} {None if _was_received(fields) else timestamp} {len(fields)}"
    return sha256(b"\n".join([facts.encode(), *fields, text])).hexdigest()


def _is_stand_in(fields: list[bytes]) -> bool:
    return not _was_received(fields) and any(field.startswith(_STAND_IN) for field in fields)


def _flags(folder: Folder, fields: list[bytes], items: Items) -> str:
    """What its folder and its own marks say of a mail. One that a server has received is no draft."""
    marks = {each.lower() for each in items.get(b"FLAGS") or () if isinstance(each, bytes)}
    flags = {folder.flag, "draft" if b"\\draft" in marks else None, "trash" if b"\\deleted" in marks else None}
    return " ".join(sorted(each for each in flags if each and not (each == "draft" and _was_received(fields))))


def _received_timestamp(header: bytes) -> int | None:
    """The time of the topmost Received, which the mailbox's own server wrote."""
    topmost = next((each for each in _FIELD_END.split(header) if each[:9].lower() == b"received:"), b"")
    return _timestamp(date_of_hop(topmost.decode("latin-1"))) if b";" in topmost else None


def _fields(header: bytes) -> list[bytes]:
    """Return a header's fields unfolded and sorted, since servers differ in how they fold and order them."""
    named = (field.partition(b":") for field in _FIELD_END.split(header))
    return sorted(b" ".join([name.strip().lower() + b":", *value.split()]) for name, colon, value in named if colon)


def _value(fields: list[bytes], name: bytes) -> bytes:
    return next((field[len(name) + 1 :] for field in fields if field.startswith(name)), b"")


def _was_received(fields: list[bytes]) -> bool:
    return bool(_value(fields, b"received:"))


def _section(items: Items, start: bytes) -> bytes | None:
    """Find a section by the start of its name, since servers differ in how they repeat the rest."""
    return next((value for name, value in items.items() if name.startswith(start) and isinstance(value, bytes)), None)


def _timestamp(date: datetime | None) -> int | None:
    return int(date.replace(tzinfo=date.tzinfo or UTC).timestamp()) if date and 1 < date.year < 9999 else None
