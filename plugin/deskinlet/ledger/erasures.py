"""Erases a mail, and keeps it erased when a copy or a move brings it again under a new id.

In place of its Message-ID's hash, an erased row has a hash of all its main headers. Nothing can be read from that.
"""

from deskinlet.clock import Clock
from deskinlet.ledger import states
from deskinlet.ledger.contents import Contents
from deskinlet.ledger.copies import Journey
from deskinlet.ledger.sources import tenant_of
from deskinlet.ledger.sql import Sql
from deskinlet.ledger.tables import CitationRow, DeliveryRow, EventRow, SourceRow, WordRow, to_stored
from deskinlet.ledger.tidying import TidyRows
from deskinlet.ledger.transitions import Transitions
from deskinlet.text import short_hash

BLANK: dict[str, object] = {
    **dict.fromkeys(("author", "author_name", "reply_address", "reply_name", "date", "subject", "subject_folded")),
    **dict.fromkeys(("message_id", "envelope", "delivered_to", "error", "cause", "size", "purge_from")),
    **dict.fromkeys(("participant_hashes", "reply_to_hashes"), ""),
    "erased": True,
}


class Erasures:
    def __init__(self, sql: Sql, clock: Clock, contents: Contents, transitions: Transitions, tidying: TidyRows) -> None:
        self._sql = sql
        self._clock = clock
        self._contents = contents
        self._transitions = transitions
        self._tidying = tidying

    def erase(self, row: DeliveryRow) -> bool:
        """Remove a mail's bytes, addresses and story. A stored mail stays `stored`, and any other is suppressed."""
        with self._sql.transaction():
            self._sql.update(SourceRow, {"id": row.source_id, "has_erased": False}, has_erased=True)
            if not (latest := self._sql.latest(DeliveryRow, id=row.id, erased=False)):
                return False
            self._transitions.change(latest, self._columns(latest))
            self._contents.delete([row.id])
            for table in (EventRow, CitationRow, WordRow):
                self._sql.delete(table, {"delivery_id": row.id})
            self.note(row.source_id, row.id)
        return True

    def is_erased(self, row: DeliveryRow) -> bool:
        """Say whether a mail has been erased since it was read, by itself or with its tenant."""
        is_open = self._sql.get(SourceRow, id=row.source_id, deleting=False)
        return not (is_open and self._sql.get(DeliveryRow, id=row.id, erased=False))

    def if_erased(self, source: SourceRow, mail: DeliveryRow) -> dict[str, object]:
        """Return the columns that erase an arriving mail, if the tenant has had it erased before, or else `{}`."""
        alike = DeliveryRow.select().where(DeliveryRow.message_hash == _tombstone(mail))
        journey = Journey.of(mail)
        for first in self._sql.rows(alike.where(tenant_of(DeliveryRow.source_id, source.tenant))):
            if journey.repeats(Journey.of(first), mail.date) or (mail.message_id and mail.digest == first.digest):
                return self._columns(mail)
        return {}

    def note(self, source_id: int, delivery_id: int) -> None:
        """Add the event `erased` to a mail's story. If its mailbox is tidied by deleting, queue its deletion there."""
        self._tidying.offer_erased(source_id, delivery_id)
        self._sql.insert(EventRow, delivery_id=delivery_id, at=self._clock.now(), kind="erased")

    def _columns(self, row: DeliveryRow) -> dict[str, object]:
        suppressed = states.settled("suppressed", states.ERASED, self._clock.now())
        outcome = {"state": "stored"} if row.state == "stored" else {**suppressed, "vetoed": False}
        return {**outcome, **BLANK, "message_hash": _tombstone(row)}


def _tombstone(row: DeliveryRow) -> str:
    facts = (row.message_id or row.trace or row.digest, row.author, to_stored(row.date), row.subject)
    return short_hash("\n".join(map(str, ("erased", *facts))))
