"""What threading and the rate cap remember of earlier mail."""

from collections.abc import Collection
from datetime import datetime

from peewee import fn

from deskinlet.clock import Clock
from deskinlet.ledger import states
from deskinlet.ledger.claims import Claim
from deskinlet.ledger.contents import stored_address
from deskinlet.ledger.hashes import conversation_hash
from deskinlet.ledger.sql import Sql
from deskinlet.ledger.statements import list_slot, slot
from deskinlet.ledger.tables import CitationRow, DeliveryRow, SourceRow, to_moment

MAX_CANDIDATES = 200

# Each "+ 0" here keeps planners off an index that would walk a whole source or tenant.
_TENANT = SourceRow.select(SourceRow.tenant).where(SourceRow.id == DeliveryRow.source_id)
_OTHERS = (DeliveryRow.id != slot("id"), slot("tenant") == _TENANT)
WITH_IDS = (
    DeliveryRow.select()
    .where(*_OTHERS, DeliveryRow.message_hash.in_(list_slot("message_hashes")))
    .order_by((DeliveryRow.id + 0).desc())
    .limit(MAX_CANDIDATES)
)
# Only ids, as there are seldom any, and a driver spends more on describing a wide result than on finding it empty.
CITING = (
    DeliveryRow.select(DeliveryRow.id)
    .join(CitationRow, on=CitationRow.delivery_id == DeliveryRow.id)
    .where(*_OTHERS, CitationRow.message_hash == slot("message_hash"))
    .limit(MAX_CANDIDATES)
)
_COUNTED = (
    fn.LOWER(DeliveryRow.state) != "suppressed",
    DeliveryRow.origin != "import",
    DeliveryRow.basis.is_null(False),
    ~DeliveryRow.outgoing,
)
RECENT_FROM = (
    DeliveryRow.select(DeliveryRow.id)
    .where(
        DeliveryRow.reply_address == slot("address"),
        DeliveryRow.received_at > slot("since"),
        DeliveryRow.received_at <= slot("until"),
        DeliveryRow.source_id + 0 == slot("source_id"),
        DeliveryRow.id != slot("id"),
        *_COUNTED,
    )
    .limit(slot("limit"))
)
RECENT_IN = (
    DeliveryRow.select(DeliveryRow.received_at)
    .where(
        DeliveryRow.conversation_hash == slot("conversation_hash"),
        DeliveryRow.conversation_id == slot("conversation_id"),
        DeliveryRow.received_at + 0 > slot("since"),
        DeliveryRow.received_at + 0 <= slot("until"),
        *_OTHERS,
        *_COUNTED,
    )
    .order_by((DeliveryRow.received_at + 0).desc())
    .limit(slot("limit"))
)


def placed_in(conversation_id: str | None) -> dict[str, object]:
    return {
        "conversation_id": conversation_id,
        "conversation_hash": conversation_id and conversation_hash(conversation_id),
    }


class Threads:
    def __init__(self, sql: Sql, clock: Clock) -> None:
        self._sql = sql
        self._clock = clock

    def with_ids(self, claim: Claim, message_hashes: list[str]) -> list[DeliveryRow]:
        """The tenant's other mails that have one of these Message-IDs: in that order, then the latest first."""
        if not message_hashes:
            return []
        rows = self._sql.rows(WITH_IDS, **_others(claim), message_hashes=message_hashes)
        return sorted(rows, key=lambda row: message_hashes.index(row.message_hash or ""))

    def citing(self, claim: Claim, message_hash: str | None) -> list[DeliveryRow]:
        """The tenant's mails that cite this hash, the earliest first."""
        ids = self._sql.column(CITING, **_others(claim), message_hash=message_hash) if message_hash else []
        return self._sql.with_ids(DeliveryRow, ids)

    def record_citations(self, claim: Claim, message_hashes: Collection[str]) -> None:
        for message_hash in message_hashes:
            self._sql.insert_if_absent(CitationRow, message_hash=message_hash, delivery_id=claim.row.id)

    def place(self, row: DeliveryRow, conversation_id: str) -> None:
        match = {"id": row.id, "conversation_id": None}
        self._sql.update(DeliveryRow, match, basis="reference", **placed_in(conversation_id))

    def offer_again(self, row: DeliveryRow) -> None:
        """An answer of ours that came before its question now has a conversation to be stored in."""
        if row.size is not None:
            kept = {"id": row.id, "state": "suppressed", "reason": states.OWN_MESSAGE, "size": row.size}
            self._sql.update(DeliveryRow, kept, **states.queued("accepted", self._clock.now()))

    def count_from(self, claim: Claim, reply_address: str, since: datetime, limit: int) -> int:
        window = {"since": since, "until": claim.row.received_at, "limit": limit}
        mine = {"source_id": claim.source.id, "id": claim.row.id}
        return len(self._sql.column(RECENT_FROM, address=stored_address(reply_address), **window, **mine))

    def arrivals_in(self, claim: Claim, conversation_id: str, since: datetime, limit: int) -> list[datetime]:
        """When the conversation's earlier mails were received, the latest first."""
        window = {"since": since, "until": claim.row.received_at, "limit": limit}
        return list(
            map(to_moment, self._sql.column(RECENT_IN, **placed_in(conversation_id), **window, **_others(claim)))
        )


def _others(claim: Claim) -> dict[str, object]:
    return {"id": claim.row.id, "tenant": claim.source.tenant}
