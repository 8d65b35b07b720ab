"""Writes to a claimed delivery's row and to the queue together, as the delivery is settled, fails or has to wait."""

import logging
from collections.abc import Mapping
from datetime import datetime, timedelta

from deskinlet import log
from deskinlet.clock import Clock
from deskinlet.errors import Fault
from deskinlet.ledger import queue, states
from deskinlet.ledger.failures import Failure
from deskinlet.ledger.queue import MAX_LAPSES, LostClaim, Queue
from deskinlet.ledger.sources import Lease
from deskinlet.ledger.sql import Sql
from deskinlet.ledger.statements import slot
from deskinlet.ledger.tables import DeliveryRow, EventRow, State, WorkRow
from deskinlet.ledger.tallies import Tallies
from deskinlet.text import storable

Claim = queue.Claim[DeliveryRow]

TOLD = EventRow.select(EventRow.detail).where(
    EventRow.delivery_id == slot("id"), EventRow.cause == slot("cause"), EventRow.detail.is_null(False)
)


class KillsWorkers(Fault):
    """Too many workers in a row have died or stalled on one mail."""


class Claims:
    def __init__(self, sql: Sql, clock: Clock, queue: Queue, tallies: Tallies) -> None:
        self._sql = sql
        self._clock = clock
        self._queue = queue
        self._tallies = tallies

    def take(self, work: WorkRow, row: DeliveryRow, lease: Lease) -> Claim | None:
        """Claim a delivery. Returns None if its work has changed since it was read.

        If too many workers have died on the mail, it becomes a dead letter instead, and None is returned too.
        """
        if work.claim is None:
            return self._queue.claim(work, row, lease)
        with self._sql.transaction():
            if claim := self._queue.claim(work, row, lease):
                self.note(claim, "lease-lapsed")
        if claim and claim.kills_workers:
            error = KillsWorkers(f"{MAX_LAPSES} workers died or stalled on this message.")
            self.give_up(claim, states.KILLS_WORKERS, error)
            return None
        return claim

    def settle(self, claim: Claim, state: State, reason: str | None, columns: Mapping[str, object]) -> None:
        """Write an outcome. The caller owns the transaction, and logs the outcome once that has committed."""
        outcome = states.settled(state, reason and storable(reason, 255), self._clock.now())
        self.record(claim, {**outcome, "attempts": claim.work.attempts + 1, "error": None, "cause": None, **columns})
        self._queue.finish(claim)
        self._tallies.add(state, claim.source.id)

    def dismiss(self, claim: Claim, state: State, reason: str) -> None:
        """Settle a delivery whose id was listed, but for which the provider has no mail."""
        with self._sql.transaction():
            self.settle(claim, state, reason, {"attempts": 0})
        self.log(claim, state, reason=reason)

    def fail(self, claim: Claim, reason: str, error: BaseException) -> None:
        """Record a failure and have the delivery retried, or make it a dead letter once it has failed for too long."""
        if self._queue.is_hopeless(claim):
            self.give_up(claim, reason, error)
            return
        failure = Failure.of(error)
        with self._sql.transaction():
            self.record(claim, {"reason": reason, **failure.columns()})
            self._queue.retry_later(claim)
            self.note(claim, "failed", failure)
            self._tallies.add("failed", claim.source.id)
        self.log(claim, "failed", logging.WARNING, **log.outline(error))

    def give_up(self, claim: Claim, reason: str, error: BaseException) -> None:
        failure = Failure.of(error)
        with self._sql.transaction():
            self.settle(claim, "dead", reason, failure.columns())
            self.note(claim, "dead", failure)
        self.log(claim, "dead", logging.ERROR, **log.outline(error))

    def hold(self, claim: Claim, error: BaseException, wait: timedelta) -> None:
        """Put a delivery off, since the host has raised TryLater."""
        failure = Failure.of(error)
        with self._sql.transaction():
            self.record(claim, {"reason": states.TRY_LATER, **failure.columns()})
            self._queue.hold(claim, wait)
            if claim.work.held_since is None:
                self.note(claim, "held", failure)
        self.log(claim, "held")

    def wait(self, claim: Claim, until: datetime, columns: Mapping[str, object]) -> None:
        """Have an answer wait for the mail that it answers, without counting an attempt.

        The caller owns the transaction.
        """
        self.record(claim, {"reason": states.AWAITS_PARENT, "error": None, "cause": None, **columns})
        self._queue.put_back(claim, until)

    def record(self, claim: Claim, columns: Mapping[str, object]) -> None:
        """Write columns of a claimed delivery. Raises `LostClaim` if somebody else has changed it since it was read.

        The caller's transaction must also write to the queue, which checks the claim and the lease.
        """
        row = claim.row
        as_read = {"id": row.id, "state": row.state, "flags": row.flags, "released": row.released}
        # A database rewrites each index whose column is named, also where the value stays.
        changes = row.differing(columns)
        if changes and not self._sql.update(DeliveryRow, as_read, **changes):
            raise LostClaim

    def note(self, claim: Claim, kind: str, failure: Failure | None = None) -> None:
        """Add an event to the delivery's story, which is what `deliveries show` prints."""
        event = {"delivery_id": claim.row.id, "at": self._clock.now(), "kind": kind, "claim": claim.id}
        if failure:
            told = self._sql.column(TOLD, id=claim.row.id, cause=failure.group)
            event |= {"cause": failure.group, "detail": failure.traceback if failure.is_news(told) else None}
        self._sql.insert(EventRow, **event)

    def noted(self, claim: Claim, kind: str) -> bool:
        return self._sql.get(EventRow, delivery_id=claim.row.id, claim=claim.id, kind=kind) is not None

    def failed_after_commit(self, claim: Claim, error: BaseException) -> None:
        failure, stored = Failure.of(error), {"id": claim.row.id, "state": "stored", "erased": False}
        with self._sql.transaction():
            if self._sql.update(DeliveryRow, stored, reason="after-stored-failed", **failure.columns()):
                self.note(claim, "after-stored-failed", failure)
                self._tallies.add("after-stored-failed", claim.source.id)
        log.error("after-stored-failed", key=key_of(claim), source=claim.source.name, **log.outline(error))

    def log(self, claim: Claim, outcome: str, level: int = logging.INFO, **fields: object) -> None:
        which = {"key": key_of(claim), "source": claim.source.name, "attempt": claim.work.attempts + 1}
        log.record(level, "delivery", outcome=outcome, **which, **fields)


def key_of(claim: Claim) -> str:
    return claim.source.key(claim.row.provider_id)
