"""Delivers one source's due mail under its lease: one at a time, and the oldest first."""

from collections.abc import Callable
from datetime import datetime, timedelta

from deskinlet import log
from deskinlet.clock import Clock
from deskinlet.ledger import Ledger, states
from deskinlet.ledger.claims import Claim
from deskinlet.ledger.desks import Desk
from deskinlet.ledger.queue import Due, LostClaim
from deskinlet.ledger.sources import LONGEST_HOLD, Lease
from deskinlet.ledger.tables import DeliveryRow
from deskinlet.mail import LimitExceeded
from deskinlet.pipeline.delivery import Pipeline
from deskinlet.pipeline.outcomes import CommittedEarly
from deskinlet.slices import Slice
from deskinlet_hostapi import DeadLetter, TryLater

DEFAULT_HOLD = timedelta(seconds=10)


class Dispatch:
    def __init__(
        self, ledger: Ledger, pipeline: Pipeline, clock: Clock, lease: Lease, desk: Callable[[], Desk], time: Slice
    ) -> None:
        self._ledger = ledger
        self._queue = ledger.queue
        self._claims = ledger.claims
        self._pipeline = pipeline
        self._now = clock.now
        self._lease = lease
        self._source = lease.source
        self._desk = desk
        self._time = time
        self._next: Claim | None = None
        self._is_drained = self._has_woken = self._ended_wait = False
        self._hold_until: datetime | None = None
        self._stored_at: datetime | None = None
        self._failed_since_stored: set[int] = set()

    def run(self) -> bool:
        """Deliver mail for one slice of time, end the lease, and say whether more is due."""
        try:
            self._deliver_due()
        except LostClaim:
            log.warning("claim-lost", source=self._source.name)
        finally:
            self._ledger.sources.end_lease(self._lease, self._hold_until)
        if self._ended_wait:  # Answers at the tenant's other sources may have waited for that mail.
            self._queue.wake_waiting("deliver", self._source.tenant)
        # Mail may have come while we held the lease, and its own job could not run. So look again, now that it is free.
        is_due, has_failing = self._queue.outlook("deliver", self._source)
        if has_failing and self._stored_at:
            self._queue.pass_failing("deliver", self._source.tenant, self._stored_at, but=self._failed_since_stored)
        return is_due and self._hold_until is None

    def _deliver_due(self) -> None:
        while claim := self._take_next():
            self._attempt(claim)
            if self._time.over or self._hold_until:
                break
        if self._next:
            self._queue.put_back(self._next)

    def _take_next(self) -> Claim | None:
        claim, self._next = self._next, None
        while not (claim or self._is_drained) and (due := self._first_due()):
            claim = self._take(due)
        return claim

    def _first_due(self) -> Due[DeliveryRow] | None:
        return self._queue.first_due("deliver", DeliveryRow, self._source.id)

    def _take(self, due: Due[DeliveryRow]) -> Claim | None:
        """Claim a due mail. If no other is due, the job ends after it, and leaves later mail to the next job."""
        claim = self._claims.take(due.work, due.row, self._lease)
        self._is_drained = claim is not None and due.is_last
        return claim

    def _claim_ahead(self) -> None:
        """Claim the next mail in the commit that stores this one, which saves a commit."""
        if not (self._time.over or self._is_drained):
            due = self._first_due()
            self._next = self._take(due) if due and due.work.claim is None else None

    def _attempt(self, claim: Claim) -> None:
        had_failed = claim.work.failed_at is not None
        try:
            state = self._pipeline.deliver(
                claim, self._desk(), None if had_failed and not self._has_woken else self._claim_ahead
            )
        except Exception as error:
            self._next, self._is_drained = None, False  # The next mail's claim was rolled back with this one.
            if isinstance(error, LostClaim):
                raise
            # A job's timeout is caught here too. It counts as this mail's failure, and the slice then ends.
            self._failed_since_stored.add(claim.row.id)
            self._has_woken = False
            self._record_failure(claim, error)
            return
        if state == "stored":
            self._stored_at = self._now()
            self._failed_since_stored.clear()
            self._ended_wait |= claim.row.reason is not None
            if had_failed and not self._has_woken:  # The host may be back from an outage.
                self._queue.wake("deliver", self._source.id)
                self._has_woken, self._is_drained = True, False

    def _record_failure(self, claim: Claim, error: Exception) -> None:
        match error:
            case TryLater():
                self._hold(claim, error)
            case DeadLetter():
                self._claims.give_up(claim, str(error.reason).strip() or "DeadLetter", error)
            case LimitExceeded():
                self._claims.give_up(claim, "over-limit", error)
            case CommittedEarly():
                self._claims.give_up(claim, states.COMMITTED_EARLY, error)
            case _:
                self._claims.fail(claim, type(error).__name__[:255], error)

    def _hold(self, claim: Claim, wish: TryLater) -> None:
        """Have the whole source wait after a TryLater, so that its mail is then tried in the same order.

        A mail holds its source for 15 minutes at most. From then on the next gets a try too, as it may be this mail
        alone that the host cannot take.
        """
        now, seconds = self._now(), DEFAULT_HOLD.seconds if wish.seconds is None else wish.seconds
        until = now + timedelta(seconds=min(max(seconds, 1), LONGEST_HOLD.seconds))
        self._claims.hold(claim, wish, LONGEST_HOLD)
        if now - (claim.work.held_since or now) < LONGEST_HOLD:
            self._hold_until = until
        if self._hold_until or not self._queue.has_due("deliver", self._source.id):
            self._queue.wake_held("deliver", self._source.id, until)
