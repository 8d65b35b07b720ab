"""Adds replies to the ledger, finds them, and purges their bytes. `reply_states.py` changes their states."""

import json
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from typing import Any

from peewee import fn

from deskinlet.clock import Clock
from deskinlet.ledger.contents import CHUNK_BYTES, BytesGone
from deskinlet.ledger.hashes import conversation_hash
from deskinlet.ledger.queue import Queue
from deskinlet.ledger.reply_tables import ReplyChunkRow, ReplyEventRow, ReplyNameRow, ReplyRow
from deskinlet.ledger.sources import tenant_of
from deskinlet.ledger.sql import Sql
from deskinlet.ledger.statements import list_slot, slot
from deskinlet.ledger.tables import LIVE_PRIORITY, DeliveryRow, SourceRow, WorkRow
from deskinlet.text import short_hash

BATCH = 200
LEAST_NAME = 16  # A Message-ID with a shorter left side could be guessed, so it finds no reply.


def _in_conversation(table: Any) -> tuple[Any, ...]:
    tenant = SourceRow.select(SourceRow.tenant).where(SourceRow.id == table.source_id)
    named = (table.conversation_hash == slot("conversation_hash"), table.conversation_id == slot("conversation_id"))
    return (*named, slot("tenant") == tenant)


CHUNKS = (
    ReplyChunkRow.select(ReplyChunkRow.data)
    .where(ReplyChunkRow.reply_id == slot("id"))
    .order_by(ReplyChunkRow.position)
)
LATEST_PUBLIC = (
    DeliveryRow.select()
    .where(*_in_conversation(DeliveryRow), DeliveryRow.state == "stored")
    .where(DeliveryRow.private.is_null(), DeliveryRow.message_id.is_null(False))
    .order_by(DeliveryRow.received_at.desc(), DeliveryRow.id.desc())
    .limit(1)
)
WITH_MESSAGE_ID = (
    DeliveryRow.select()
    .where(*_in_conversation(DeliveryRow), DeliveryRow.message_hash == slot("message_hash"))
    .limit(1)
)
AHEAD = (
    WorkRow.select()
    .join(ReplyRow, on=(WorkRow.kind == "send") & (WorkRow.subject_id == ReplyRow.id))
    .where(*_in_conversation(ReplyRow), ReplyRow.state == "queued", ReplyRow.id < slot("id"))
    .limit(1)
)
NAMED = (
    ReplyNameRow.select(ReplyNameRow.name_hash, ReplyNameRow.reply_id)
    .join(SourceRow, on=SourceRow.id == ReplyNameRow.source_id)
    .where(ReplyNameRow.name_hash.in_(list_slot("hashes")), SourceRow.tenant == slot("tenant"))
)
UNTOLD_BEFORE = (
    WorkRow.select()
    .join(ReplyEventRow, on=(WorkRow.kind == "tell") & (WorkRow.subject_id == ReplyEventRow.id))
    .where(ReplyEventRow.reply_id == slot("reply_id"), ReplyEventRow.id < slot("id"))
    .limit(1)
)


def name_hash(message_id: str) -> str | None:
    """Hash a Message-ID under which a reply went out, or return None if it is short enough to be guessed.

    Only the part before the @ counts, since Amazon SES tells us only that part of the id that it gives a mail.
    """
    left = "".join(message_id.split()).lstrip("<").partition("@")[0]
    return short_hash(left) if len(left) >= LEAST_NAME else None


class Replies:
    def __init__(self, sql: Sql, clock: Clock, queue: Queue) -> None:
        self._sql = sql
        self._clock = clock
        self._queue = queue

    def add(self, reply: ReplyRow, data: bytes) -> bool:
        """Write and queue a reply in the caller's transaction, unless its key is taken."""
        now, source_id = self._clock.now(), reply.source_id
        found_by = {"conversation_hash": conversation_hash(reply.conversation_id)}
        columns = {**reply.__data__, **found_by, "state": "queued", "size": len(data), "created_at": now}
        if not (reply_id := self._sql.insert_for_id(ReplyRow, **columns)):
            return False
        for position, start in enumerate(range(0, len(data), CHUNK_BYTES)):
            chunk = data[start : start + CHUNK_BYTES]
            self._sql.insert(ReplyChunkRow, reply_id=reply_id, position=position, source_id=source_id, data=chunk)
        self._queue.add("send", reply_id, source_id, now, LIVE_PRIORITY)
        return True

    def with_key(self, key: str, *, latest: bool = False) -> ReplyRow | None:
        return (self._sql.latest if latest else self._sql.get)(ReplyRow, reply_key=key)

    def get(self, reply_id: int) -> ReplyRow | None:
        return self._sql.get(ReplyRow, id=reply_id)

    def read(self, reply: ReplyRow) -> bytes:
        data = b"".join(self._sql.column(CHUNKS, id=reply.id))
        if len(data) != reply.size:
            raise BytesGone("The ledger does not hold this reply's bytes any more: they were purged or erased.")
        return data

    def parent_in(self, tenant: str, conversation_id: str, message_id: str | None) -> DeliveryRow | None:
        """Find the conversation's mail that has this Message-ID. If none is given, find its latest public mail."""
        asked = _conversation(tenant, conversation_id)
        if message_id is None:
            return self._sql.first(LATEST_PUBLIC, **asked)
        return self._sql.first(WITH_MESSAGE_ID, **asked, message_hash=short_hash(message_id))

    def ahead_of(self, reply: ReplyRow, tenant: str) -> WorkRow | None:
        """The work of an earlier reply of the same conversation that is still queued."""
        return self._sql.first(AHEAD, **_conversation(tenant, reply.conversation_id), id=reply.id)

    def untold_before(self, event: ReplyEventRow) -> WorkRow | None:
        """Return the work of an earlier event of the same reply that `on_send_result` has yet to be told, or None."""
        return self._sql.first(UNTOLD_BEFORE, reply_id=event.reply_id, id=event.id)

    def add_name(self, reply: ReplyRow, message_id: str) -> None:
        """Note one more Message-ID under which a reply has gone out."""
        if found_by := name_hash(message_id):
            self._sql.insert_if_absent(ReplyNameRow, name_hash=found_by, reply_id=reply.id, source_id=reply.source_id)

    def named(self, tenant: str, message_ids: Iterable[str]) -> dict[str, ReplyRow]:
        """For each of these ids under which a reply of the tenant's has gone out, that reply."""
        hashes = {id: found_by for id in message_ids if (found_by := name_hash(id))}
        found = dict(self._sql.tuples(NAMED, hashes=set(hashes.values()), tenant=tenant)) if hashes else {}
        rows = {row.id: row for row in self._sql.with_ids(ReplyRow, set(found.values()))}
        return {id: rows[found[each]] for id, each in hashes.items() if found.get(each) in rows}

    def to(self, addresses: Collection[str], tenant: str | None) -> Iterator[ReplyRow]:
        """Every reply that has one of these recipients, which are in lower case."""
        for address in filter(str.isascii, addresses):
            alike = ReplyRow.select().where(
                fn.LOWER(ReplyRow.recipients).contains(json.dumps(address)), tenant_of(ReplyRow.source_id, tenant)
            )
            after = 0
            while rows := self._sql.rows(alike.where(ReplyRow.id > after).order_by(ReplyRow.id).limit(BATCH)):
                yield from (row for row in rows if any(each.address.lower() == address for each in row.addressees))
                after = rows[-1].id

    def drop_contents(self, ids: Collection[int], **columns: object) -> None:
        """Drop the bytes of these replies, and what servers and the host said of them."""
        self._sql.run(ReplyRow.update(size=None, purge_from=None, error=None, **columns).where(ReplyRow.id.in_(ids)))
        self._sql.run(ReplyChunkRow.delete().where(ReplyChunkRow.reply_id.in_(ids)))
        self._sql.run(ReplyEventRow.update(detail=None).where(ReplyEventRow.reply_id.in_(ids)))

    def purge(self, settled_by: datetime, limit: int) -> int:
        """Drop the contents of one batch of replies that were settled long enough ago, and have no work left."""
        is_idle = ReplyRow.id.not_in(WorkRow.select(WorkRow.subject_id).where(WorkRow.kind.in_(["send", "file"])))
        expired = ReplyRow.select(ReplyRow.id).where(ReplyRow.purge_from <= settled_by, is_idle)
        with self._sql.transaction():
            ids = self._sql.column(expired.limit(limit))
            # Read again under a lock, because an operator may have retried one meanwhile.
            self.drop_contents([id for id in ids if (row := self._sql.latest(ReplyRow, id=id)) and row.purge_from])
        return len(ids)

    def remove_strays(self) -> None:
        """Remove replies that a host committed while their tenant was being deleted.

        `add` cannot guard against that, since its lock would stop the source's mail until the host commits.
        """
        sends = WorkRow.select(WorkRow.source_id).where(WorkRow.kind == "send").distinct()
        for source_id in self._sql.column(sends.where(WorkRow.source_id.not_in(SourceRow.select(SourceRow.id)))):
            for table in (ReplyChunkRow, ReplyRow, WorkRow):
                self._sql.delete(table, {"source_id": source_id})


def _conversation(tenant: str, conversation_id: str) -> dict[str, object]:
    return {
        "tenant": tenant,
        "conversation_id": conversation_id,
        "conversation_hash": conversation_hash(conversation_id),
    }
