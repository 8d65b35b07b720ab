"""A mailbox's messages, by id and by date."""

import secrets
from bisect import bisect_left, insort
from dataclasses import dataclass
from datetime import datetime, timedelta
from email.utils import format_datetime
from operator import attrgetter

from deskinlet.clock import EPOCH
from deskinlet.testing.header import with_field

Position = tuple[int, int]
_position = attrgetter("position")


@dataclass(eq=False, slots=True)
class Message:
    id: str
    serial: int
    data: bytes
    labels: tuple[str, ...]
    internal_date: int
    added_in: int = 0
    changed_in: int = 0
    scheduled: bool = False
    deleted: bool = False
    hidden_until: datetime = EPOCH
    joined: str | None = None  # This is the thread that a reply joined. Any other message begins its own.

    @property
    def thread(self) -> str:
        return self.joined or self.id

    @property
    def position(self) -> Position:
        return self.internal_date, self.serial

    def resource(self, labels: tuple[str, ...] = ()) -> dict[str, object]:
        # Gmail leaves an empty list out.
        return {"id": self.id, "threadId": self.thread, **({"labelIds": list(labels)} if labels else {})}


class Messages:
    def __init__(self) -> None:
        self.by_id: dict[str, Message] = {}  # Deleted messages stay, so that a test can still ask about them.
        self.by_date: list[Message] = []

    def add(self, message: Message) -> None:
        self.by_id[message.id] = message
        insort(self.by_date, message, key=_position)

    def delete(self, message: Message) -> None:
        del self.by_date[self.count_before(message.position)]
        message.deleted = True

    def redate(self, message: Message, internal_date: int) -> None:
        del self.by_date[self.count_before(message.position)]
        message.internal_date = internal_date
        self.add(message)

    def count_before(self, position: Position) -> int:
        return bisect_left(self.by_date, position, key=_position)


def milliseconds(moment: datetime) -> int:
    return (moment - EPOCH) // timedelta(milliseconds=1)


def with_gmail_received(data: bytes, address: str, at: datetime) -> bytes:
    """Add the lines that Gmail puts on top of a mail that arrives."""
    newline = "\r\n" if b"\r\n" in data[:1000] else "\n"
    lines = (
        f"Delivered-To: {address}",
        "Received: by 2002:a05:1::1 with SMTP id 1;",
        f"        {format_datetime(at)}",
        "",
    )
    return newline.join(lines).encode() + data


def with_gmail_message_id(data: bytes) -> bytes:
    return with_field(data, "Message-ID", f"<CA{secrets.token_urlsafe(36)}@mail.gmail.com>")
