"""The sample desk: a small host with tables of its own.

It stores a mail only once, but counts each delivery, so that the demo would show a mail that Deskinlet doubled.
"""

from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import Any
from urllib.parse import quote

from peewee import SQL, SqliteDatabase, Table, fn

from deskinlet_hostapi import InboundMessage, Placement, SendResult, Stored, hookimpl

EVERY_COLUMN = SQL("*")  # peewee 3 selects none by default.
SCHEMA = """
CREATE TABLE ticket (id INTEGER PRIMARY KEY AUTOINCREMENT, title TEXT, customer TEXT);
CREATE TABLE entry (
    id INTEGER PRIMARY KEY, ticket INTEGER, at TEXT, kind TEXT, name TEXT, address TEXT, text TEXT, html TEXT,
    whole_text TEXT, private TEXT, reply_key TEXT, reply_state TEXT,
    message_id TEXT, mail_key TEXT UNIQUE, gmail_id TEXT, digest TEXT, deliveries INTEGER DEFAULT 1
);
CREATE TABLE file (entry INTEGER, key TEXT, name TEXT, data BLOB);
"""
AGENT = "agent"
Row = dict[str, Any]


@dataclass(frozen=True)
class Handover:
    """One occasion on which the desk was given a mail. Each mail should have exactly one."""

    gmail_id: str
    digest: str
    ticket: int


class DeskOutage(Exception):
    pass


class SampleDesk:
    def __init__(self, path: Path) -> None:
        self.db = SqliteDatabase(str(path), pragmas={"journal_mode": "wal", "synchronous": "off"}, timeout=30)
        self.db.connection().executescript(SCHEMA)
        self.failure: Exception | None = None
        """If this is set, storing the next mail raises it, after the rows are written."""
        self._tickets: Any = Table("ticket").bind(self.db)
        self._entries: Any = Table("entry").bind(self.db)
        self._files: Any = Table("file").bind(self.db)

    @hookimpl
    def ledger_database(self) -> SqliteDatabase:
        return self.db

    @hookimpl
    def customer_of(self, conversation_id: str) -> list[str]:
        ticket = self.ticket(int(conversation_id))
        return [ticket["customer"]] if ticket else []

    @hookimpl
    def store_conversation(self, message: InboundMessage, placement: Placement) -> Stored:
        column = self._entries.c
        if known := _find(self._entries, "mail_key", message.key):
            self._entries.update({column.deliveries: column.deliveries + 1}).where(column.id == known["id"]).execute()
            return Stored(str(known["ticket"]), entry_id=str(known["id"]))
        found = self.ticket(int(placement.conversation_id or 0))
        customer = message.reply_address.address
        ticket = found["id"] if found else _insert(self._tickets, title=message.subject, customer=customer)
        entry = _insert(
            self._entries,
            ticket=ticket,
            at=(message.date or message.received_at).astimezone(UTC).isoformat(),
            kind=message.kind,
            name=message.author.name,
            address=message.author.address,
            text=message.reply_text,
            whole_text=message.text if message.text.strip() != message.reply_text.strip() else None,
            html=message.unsafe_html and message.render_html(lambda attachment: f"/files/{quote(attachment.key)}"),
            private=placement.private,
            message_id=message.message_id,
            mail_key=message.key,
            gmail_id=message.raw.provider_id,
            digest=sha256(message.raw.data).hexdigest(),
        )
        for attachment in message.attachments:
            _insert(self._files, entry=entry, key=attachment.key, name=attachment.filename, data=attachment.data)
        if failure := self.failure:
            self.failure = None
            raise failure
        return Stored(str(ticket), created=not found, entry_id=str(entry))

    @hookimpl
    def on_send_result(self, result: SendResult) -> None:
        column = self._entries.c
        self._entries.update({column.reply_state: result.state}).where(column.reply_key == result.key).execute()

    def add_answer(self, ticket: int, address: str, text: str, at: datetime, reply_key: str) -> None:
        answer = {"kind": AGENT, "name": "Agent", "address": address, "text": text}
        _insert(self._entries, ticket=ticket, at=at.isoformat(), reply_key=reply_key, reply_state="queued", **answer)

    def ticket(self, number: int) -> Row | None:
        return _find(self._tickets, "id", number)

    def inbox(self, start: int = 0, limit: int | None = None) -> list[Row]:
        """Each ticket with its latest entry and its count of entries, the newest first."""
        ticket, entry = self._tickets.c, self._entries.c
        # Beside a lone MAX, SQLite takes the other columns from the row that has it.
        latest = (fn.MAX(entry.at).alias("at"), entry.kind, entry.name, entry.address, entry.text)
        query = self._tickets.select(ticket.id, ticket.title, *latest, fn.COUNT(entry.id).alias("entries"))
        query = query.join(self._entries, on=entry.ticket == ticket.id).group_by(ticket.id)
        return list(query.order_by(fn.MAX(entry.at).desc(), ticket.id.desc()).offset(start).limit(limit))

    def entries(self, ticket: int) -> list[Row]:
        entry, file = self._entries.c, self._files.c
        rows = self._entries.select(EVERY_COLUMN).where(entry.ticket == ticket).order_by(entry.id)
        files = self._files.select(file.key, file.name)
        return [{**row, "files": list(files.where(file.entry == row["id"]))} for row in rows]

    def file(self, key: str) -> Row | None:
        return _find(self._files, "key", key)

    def handovers(self) -> list[Handover]:
        rows = self._entries.select(EVERY_COLUMN).where(self._entries.c.kind != AGENT)
        return [
            Handover(row["gmail_id"], row["digest"], row["ticket"]) for row in rows for _ in range(row["deliveries"])
        ]


def _find(table: Any, column: str, value: object) -> Row | None:
    return next(iter(table.select(EVERY_COLUMN).where(getattr(table.c, column) == value)), None)


def _insert(table: Any, **values: object) -> int:
    return int(table.insert({getattr(table.c, name): value for name, value in values.items()}).execute())
