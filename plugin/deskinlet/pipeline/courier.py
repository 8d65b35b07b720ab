"""Delivers one source's mail under its lease: one at a time, the oldest due first."""

from datetime import datetime, timedelta

from deskinlet import log
from deskinlet.clock import Clock
from deskinlet.ledger import Ledger, states
from deskinlet.ledger.claims import Claim, LostClaim
from deskinlet.ledger.sources import Lease
from deskinlet.mail import LimitExceeded
from deskinlet.pipeline.delivery import CommittedEarly, Pipeline
from deskinlet.pipeline.reading import read_description
from deskinlet.slices import Slice
from deskinlet_hostapi import DeadLetter, TryLater

DEFAULT_HOLD_SECONDS = 10
PATIENCE = timedelta(minutes=15)


class Courier:
    def __init__(self, ledger: Ledger, pipeline: Pipeline, clock: Clock) -> None:
        self._ledger = ledger
        self._pipeline = pipeline
        self._clock = clock

    def run(self, source_id: int, time: Slice) -> bool:
        """Work for one slice, and say whether more is due."""
        lease = self._ledger.sources.lease(source_id, time.lease_until)
        if lease is None:
            return False
        hold_until = None
        try:
            hold_until = self._deliver_due(lease, time)
        finally:
            self._ledger.sources.release(lease, hold_until)
        # Looked at after the release, since a job for mail that came meanwhile found the lease taken.
        return hold_until is None and self._ledger.claims.awaits_delivery(source_id)

    def _deliver_due(self, lease: Lease, time: Slice) -> datetime | None:
        """Returns until when the host wants the source held."""
        passed_over: set[int] = set()
        hold_until = None
        while row := self._ledger.claims.due(lease.source.id, "accepted", skip=passed_over):
            try:
                if claim := self._ledger.claims.take(row, lease):
                    self._attempt(claim)
                    if time.over:
                        return None
            except LostClaim:
                log.warning("claim-lost", key=lease.source.key(row.provider_id))
                return None
            except TryLater as wish:
                hold_until = self._clock.now() + _hold_for(wish)
                if row.held_since is None or self._clock.now() - row.held_since < PATIENCE:
                    break
                # It may be this one mail that the host cannot take, so the next gets its chance.
                passed_over.add(row.id)
        return hold_until

    def _attempt(self, claim: Claim) -> None:
        claims = self._ledger.claims
        try:
            self._pipeline.deliver(claim)
        except LostClaim:
            raise
        except Exception as error:
            # This takes RQ's job timeout too: the message that hung is set aside, and the slice is long over.
            match error:
                case TryLater():
                    claims.hold(claim, error)
                case DeadLetter():
                    claims.bury(claim, str(error.reason).strip() or "DeadLetter", error)
                case LimitExceeded():
                    claims.bury(claim, "over-limit", error)
                case CommittedEarly():
                    claims.bury(claim, states.COMMITTED_EARLY, error)
                case _:
                    claims.fail(claim, type(error).__name__[:255], error)
            self._describe(claim)
            if isinstance(error, TryLater):
                raise

    def _describe(self, claim: Claim) -> None:
        if claim.row.author is None:
            contents = self._ledger.contents
            contents.describe(claim.row.id, read_description(contents.opening(claim.row.id), claim.source))


def _hold_for(wish: TryLater) -> timedelta:
    seconds = DEFAULT_HOLD_SECONDS if wish.seconds is None else wish.seconds
    return timedelta(seconds=min(max(seconds, 1), PATIENCE.total_seconds()))
