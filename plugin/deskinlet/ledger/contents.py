"""The bytes of each mail, and the few header values by which people find it."""

from collections.abc import Collection
from datetime import datetime

from deskinlet.errors import Fault
from deskinlet.ledger import hashes, words
from deskinlet.ledger.sql import Sql
from deskinlet.ledger.statements import slot
from deskinlet.ledger.tables import MILLISECOND, ChunkRow, CitationRow, DeliveryRow, EventRow, WordRow
from deskinlet.mail import Summary
from deskinlet.text import short_hash, storable

# Escaped to twice its size, a chunk still fits the smallest packet limit that MySQL ever shipped with.
CHUNK_BYTES = 256 * 1024
PURGE_SAMPLE = 1000

CHUNKS = ChunkRow.select(ChunkRow.data).where(ChunkRow.delivery_id == slot("id")).order_by(ChunkRow.position)


def described(mail: Summary) -> dict[str, object]:
    """The columns that a mail's headers give."""
    return {
        "author": stored_address(mail.author.address),
        "author_name": storable(mail.author.name, 200) or None,
        "reply_address": stored_address(mail.reply_address.address),
        "reply_name": storable(mail.reply_address.name, 200) or None,
        "date": mail.date,
        "subject": storable(mail.subject, 1000),
        "subject_folded": storable(mail.subject, 1000).casefold(),
        "message_id": mail.message_id and storable(mail.message_id, 1000),
        "message_hash": mail.message_id and short_hash(mail.message_id),
        "trace": mail.trace,
        "resent_at": mail.resent_at,
    }


def stored_address(address: str) -> str:
    return storable(address.lower(), 320)


class BytesGone(Fault):
    pass


class Contents:
    def __init__(self, sql: Sql) -> None:
        self._sql = sql

    def write(self, delivery_id: int, data: bytes) -> None:
        for position, start in enumerate(range(0, len(data), CHUNK_BYTES)):
            chunk = data[start : start + CHUNK_BYTES]
            self._sql.insert(ChunkRow, delivery_id=delivery_id, position=position, data=chunk)

    def index(self, delivery_id: int, mail: Summary) -> None:
        """Note the words by which people find a mail, and the ids that it cites."""
        self._sql.insert_each(WordRow, delivery_id, "word", words.of_summary(mail))
        self._sql.insert_each(CitationRow, delivery_id, "message_hash", hashes.cited_hashes(mail))

    def read(self, row: DeliveryRow) -> bytes:
        data = b"".join(self._sql.column(CHUNKS, id=row.id))
        if len(data) != row.size:
            raise BytesGone("The ledger does not hold this mail's bytes: they were purged, erased or never fetched.")
        return data

    def opening(self, delivery_id: int) -> bytes:
        """Return a mail's first chunk, which is enough for the headers of any real mail."""
        chunk = self._sql.get(ChunkRow, delivery_id=delivery_id, position=0)
        return bytes(chunk.data) if chunk else b""

    def delete(self, delivery_ids: Collection[int]) -> None:
        self._sql.run(ChunkRow.delete().where(ChunkRow.delivery_id.in_(list(delivery_ids))))

    def first_recent(self, since: datetime, now: datetime) -> int | None:
        """Return the id of one of the first rows that were recorded after `since`, or None.

        The purge stops at that id. Rows with higher ids came later, so if one looks old enough, a slow clock dated it.
        """
        recent = (DeliveryRow.purge_from > since, DeliveryRow.recorded_at.between(since + MILLISECOND, now))
        query = DeliveryRow.select(DeliveryRow.id).where(*recent).order_by(DeliveryRow.purge_from).limit(PURGE_SAMPLE)
        return min(self._sql.column(query), default=None)

    def purge(self, settled_by: datetime, before_id: int | None, limit: int) -> int:
        """Drop the bytes and errors of one batch of mail that was settled by this time, and return the batch's size.

        `before_id` comes from `first_recent`. Only rows with a lower id are purged.
        """
        expired = [DeliveryRow.purge_from <= settled_by, DeliveryRow.recorded_at <= settled_by]
        expired += [DeliveryRow.id < before_id] if before_id else []
        oldest = DeliveryRow.select(DeliveryRow.id).where(*expired).order_by(DeliveryRow.purge_from).limit(limit)
        ids = self._sql.column(oldest)
        if ids:
            batch = DeliveryRow.id.in_(ids)
            with self._sql.transaction():
                # Checked again, because an operator may have released one meanwhile.
                emptying = DeliveryRow.update(size=None, purge_from=None, error=None, cause=None)
                self._sql.run(emptying.where(batch, *expired))
                emptied = self._sql.column(DeliveryRow.select(DeliveryRow.id).where(batch, DeliveryRow.size.is_null()))
                self.delete(emptied)
                self._sql.run(EventRow.update(detail=None).where(EventRow.delivery_id.in_(emptied)))
        return len(ids)
