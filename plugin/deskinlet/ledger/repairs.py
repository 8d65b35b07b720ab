"""Retries, releases, discards and replays deliveries for operators.

Each write names the state that it expects, so it is safe beside running workers.
"""

from collections.abc import Collection
from datetime import datetime
from typing import Any

from peewee import fn

from deskinlet.clock import Clock
from deskinlet.ledger import states
from deskinlet.ledger.failures import GROUP_LENGTH, group_of
from deskinlet.ledger.sources import tenant_of
from deskinlet.ledger.sql import Sql
from deskinlet.ledger.tables import LIVE_PRIORITY, RETRY_PRIORITY, DeliveryRow, EventRow
from deskinlet.ledger.transitions import Transitions
from deskinlet.text import short_hash, storable

BATCH = 200


class Repairs:
    def __init__(self, sql: Sql, clock: Clock, transitions: Transitions) -> None:
        self._sql = sql
        self._clock = clock
        self._transitions = transitions

    def retry(self, row: DeliveryRow) -> bool:
        return self._change(row, "retried", states.queued("listed" if states.needs_fetch(row) else "accepted"))

    def release(self, row: DeliveryRow) -> bool:
        columns = states.queued("listed" if row.size is None else "accepted")
        return self._change(row, "released", {**columns, "released": True, "not_before": None})

    def discard(self, row: DeliveryRow) -> bool:
        reason = row.reason if row.reason == states.COMMITTED_EARLY else "discarded"
        return self._change(row, "discarded", states.settled("suppressed", reason, self._clock.now()))

    def replay(self, row: DeliveryRow) -> bool:
        """Queue a stored mail again, in the order in which the host got it the first time."""
        again = {**states.queued("accepted"), "released": True, "replayed": True}
        return self._change(row, "replayed", again, position=row.settled_at)

    def batch(self, selection: Any, after: int) -> list[DeliveryRow]:
        query = DeliveryRow.select().where(selection, DeliveryRow.id > after)
        return self._sql.rows(query.order_by(DeliveryRow.id).limit(BATCH))

    def conversations(self, selection: Any) -> list[tuple[int, str]]:
        """List the latest thousand conversations of the selected mail, each as its source's id and its own."""
        placed = (DeliveryRow.source_id, DeliveryRow.conversation_id)
        query = DeliveryRow.select(*placed).where(selection, DeliveryRow.conversation_id.is_null(False))
        return self._sql.tuples(query.group_by(*placed).order_by(fn.MAX(DeliveryRow.id).desc()).limit(1000))

    def count(self, selection: Any) -> int:
        return int(self._sql.column(DeliveryRow.select(fn.COUNT(DeliveryRow.id)).where(selection))[0])

    def _change(
        self, row: DeliveryRow, event: str, columns: dict[str, object], position: datetime | None = None
    ) -> bool:
        priority = RETRY_PRIORITY if columns["state"] == "listed" else LIVE_PRIORITY
        with self._sql.transaction():
            if changed := self._transitions.change(row, columns, priority=priority, position=position):
                self._sql.insert(EventRow, delivery_id=row.id, at=self._clock.now(), kind=event)
        return changed


def failing_or_dead() -> Any:
    failing = DeliveryRow.state.in_(list(states.WORK)) & DeliveryRow.error.is_null(False)
    return failing | (DeliveryRow.state == "dead")


def dead_of(cause: str) -> Any:
    """The dead letters of the cause, or of the group of causes, with this id."""
    column = group_of(DeliveryRow.cause) if len(cause) == GROUP_LENGTH else DeliveryRow.cause
    return (DeliveryRow.state == "dead") & (column == storable(cause))


def stored_since(since: datetime, *, with_bytes: bool) -> Any:
    return (
        (DeliveryRow.state == "stored") & (DeliveryRow.settled_at >= since) & DeliveryRow.size.is_null(not with_bytes)
    )


def ours_to(address: str) -> Any:
    """Return the condition for mail that we may have sent to this address.

    It matches too much, since rows name no blind recipients, and some name no recipients at all. The caller must read
    the mail to be sure.
    """
    own = (
        DeliveryRow.reason.in_(states.WRITTEN_HERE)
        | DeliveryRow.flags.contains("sent")
        | DeliveryRow.flags.contains("draft")
    )
    unnamed = (own | (DeliveryRow.participant_hashes == "")) & DeliveryRow.size.is_null(False)
    return DeliveryRow.participant_hashes.contains(short_hash(address)) | unnamed


def maybe_unread_report() -> Any:
    """Return the condition for mail that may be a report although its row does not say whom it is about.

    That is mail which the host never got, or which version 2 stored.
    """
    return ((DeliveryRow.state != "stored") | DeliveryRow.trace.is_null()) & DeliveryRow.size.is_null(False)


def reports_in(conversation_ids: Collection[str]) -> Any:
    return (DeliveryRow.private == "bounce") & DeliveryRow.conversation_id.in_(list(conversation_ids))


def within(selection: Any, source_ids: list[int] | None, tenant: str | None) -> Any:
    selection &= tenant_of(DeliveryRow.source_id, tenant)
    return selection if source_ids is None else selection & DeliveryRow.source_id.in_(source_ids)
