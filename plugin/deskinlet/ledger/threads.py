"""What threading and the rate cap remember of earlier mail."""

from datetime import datetime
from typing import Any

from deskinlet.ledger import states
from deskinlet.ledger.claims import Claim
from deskinlet.ledger.contents import stored_address
from deskinlet.ledger.hashes import conversation_hash
from deskinlet.ledger.sql import Sql
from deskinlet.ledger.statements import list_slot, slot
from deskinlet.ledger.tables import CitationRow, DeliveryRow, SourceRow, to_moment
from deskinlet.ledger.transitions import Transitions

MAX_CANDIDATES = 200

_TENANT = SourceRow.select(SourceRow.tenant).where(SourceRow.id == DeliveryRow.source_id)
_OTHERS = (DeliveryRow.id != slot("id"), slot("tenant") == _TENANT)

IDS_WITH_HASHES = DeliveryRow.select(DeliveryRow.id).where(
    *_OTHERS, DeliveryRow.message_hash.in_(list_slot("message_hashes"))
)
# This selects only ids, since it seldom finds any, and a driver is slow to describe even an empty wide result.
CITING = (
    DeliveryRow.select(DeliveryRow.id)
    .join(CitationRow, on=CitationRow.delivery_id == DeliveryRow.id)
    .where(
        *_OTHERS,
        (DeliveryRow.state != "accepted") | DeliveryRow.replayed,
        CitationRow.message_hash == slot("message_hash"),
    )
    .limit(MAX_CANDIDATES)
)
UNSETTLED_CITING = (
    DeliveryRow.select(DeliveryRow.id, DeliveryRow.message_hash)
    .join(CitationRow, on=CitationRow.delivery_id == DeliveryRow.id)
    .where(*_OTHERS, DeliveryRow.state == "accepted", CitationRow.message_hash.in_(list_slot("message_hashes")))
)


def _latest_arrivals(*conditions: Any) -> Any:
    given_to_host = (DeliveryRow.basis.is_null(False), DeliveryRow.state != "suppressed")
    counted = (*given_to_host, DeliveryRow.origin != "import", ~DeliveryRow.outgoing)
    period = (DeliveryRow.received_at > slot("since"), DeliveryRow.received_at <= slot("until"))
    query = DeliveryRow.select(DeliveryRow.received_at, DeliveryRow.source_id)
    query = query.where(*conditions, *period, *counted, *_OTHERS)
    return query.order_by(DeliveryRow.received_at.desc()).limit(slot("limit"))


ARRIVALS_FROM = _latest_arrivals(DeliveryRow.reply_address == slot("address"))
ARRIVALS_IN = _latest_arrivals(
    DeliveryRow.conversation_hash == slot("conversation_hash"), DeliveryRow.conversation_id == slot("conversation_id")
)


def placed_in(conversation_id: str | None) -> dict[str, object]:
    return {
        "conversation_id": conversation_id,
        "conversation_hash": conversation_id and conversation_hash(conversation_id),
    }


class Threads:
    def __init__(self, sql: Sql, transitions: Transitions) -> None:
        self._sql = sql
        self._transitions = transitions

    def with_ids(self, claim: Claim, message_hashes: list[str]) -> list[DeliveryRow]:
        """List the tenant's other mails whose Message-IDs have these hashes.

        They are in the order of the hashes, and the latest is first among those that share one.
        """
        if not message_hashes:
            return []
        ids = self._sql.column(IDS_WITH_HASHES, **_others(claim), message_hashes=message_hashes)
        rows = self._sql.with_ids(DeliveryRow, sorted(ids)[-MAX_CANDIDATES:])
        return sorted(rows, key=lambda row: (message_hashes.index(row.message_hash or ""), -row.id))

    def citing(self, claim: Claim, message_hash: str | None) -> list[DeliveryRow]:
        """List the tenant's other mails that cite this hash and are settled or being replayed, the earliest first."""
        ids = self._sql.column(CITING, **_others(claim), message_hash=message_hash) if message_hash else []
        return self._sql.with_ids(DeliveryRow, ids)

    def unsettled_answers(self, claim: Claim) -> set[int]:
        """The ids of the tenant's waiting mails that cite this one, of those that cite them, and so on."""
        found: set[int] = set()
        hashes = [claim.row.message_hash]
        while some := hashes[:MAX_CANDIDATES]:
            citing = dict(self._sql.tuples(UNSETTLED_CITING, **_others(claim), message_hashes=some))
            hashes = hashes[MAX_CANDIDATES:] + [citing[id] for id in citing.keys() - found]
            found.update(citing)
        return found

    def add_citation(self, claim: Claim, hash: str) -> None:
        """Let a mail be found under one more hash, beside those of the ids that its header cites."""
        self._sql.insert_if_absent(CitationRow, message_hash=hash, delivery_id=claim.row.id)

    def place(self, row: DeliveryRow, conversation_id: str) -> None:
        match = {"id": row.id, "conversation_id": None}
        self._sql.update(DeliveryRow, match, basis="reference", **placed_in(conversation_id))

    def offer_again(self, row: DeliveryRow) -> None:
        """Queue an answer of ours that came before its question, now that it has a conversation to be stored in."""
        if row.size is not None and row.reason == states.OWN_MESSAGE:
            self._transitions.change(row, states.queued("accepted"))

    def arrivals_from(self, claim: Claim, address: str, since: datetime, limit: int) -> list[tuple[datetime, int]]:
        """When the tenant's earlier mails with this reply address came, and at which source. The latest is first."""
        return self._arrivals(ARRIVALS_FROM, claim, since, limit, address=stored_address(address))

    def arrivals_in(self, claim: Claim, conversation_id: str, since: datetime, limit: int) -> list[datetime]:
        """When the conversation's earlier mails came, the latest first."""
        return [at for at, _ in self._arrivals(ARRIVALS_IN, claim, since, limit, **placed_in(conversation_id))]

    def _arrivals(
        self, query: Any, claim: Claim, since: datetime, limit: int, **which: object
    ) -> list[tuple[datetime, int]]:
        found = self._sql.tuples(
            query, since=since, until=claim.row.received_at, limit=limit, **which, **_others(claim)
        )
        return [(to_moment(at), source_id) for at, source_id in found]


def _others(claim: Claim) -> dict[str, object]:
    return {"id": claim.row.id, "tenant": claim.source.tenant}
