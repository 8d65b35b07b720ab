"""When an answer has to wait. Stored before the mail that it answers, it would stand above it, or apart from it."""

from datetime import datetime, timedelta

from deskinlet.clock import Clock
from deskinlet.ledger import Ledger, states
from deskinlet.ledger.claims import Claim
from deskinlet.ledger.tables import MILLISECOND, DeliveryRow
from deskinlet.pipeline.threading import Thread

LONGEST_WAIT = timedelta(minutes=14)  # So that it is over before the alert for waiting mail.
LOOK_AGAIN = timedelta(seconds=10)
GRACE = timedelta(seconds=20)  # For another source to make its last try.
MOST_RENEWALS = 2  # A worker that runs only now and then sleeps through every wait.


class Order:
    def __init__(self, ledger: Ledger, clock: Clock) -> None:
        self._claims = ledger.claims
        self._outages = ledger.outages
        self._sources = ledger.sources
        self._now = clock.now

    def wait_until(self, claim: Claim, thread: Thread) -> datetime | None:
        """None if the mail may go ahead. Otherwise it is due right behind what it waits for."""
        row = claim.row
        waits = [until for parent in thread.waiting_parents if (until := self._wait_for(parent, claim))]
        if waits:
            # Of those due at once the oldest goes first, and after the clock was set back that may be the answer.
            return max(waits) + MILLISECOND * any(row.place < parent.place for parent in thread.waiting_parents)
        return self._wait_of_orphan(claim) if thread.orphan else None

    def _wait_of_orphan(self, claim: Claim) -> datetime | None:
        row, now = claim.row, self._now()
        # If no worker ran, or the clock leapt, the earlier mail has had no chance either, so the wait begins anew.
        slept = now - (row.due_at or now) > LONGEST_WAIT and row.waits_renewed < MOST_RENEWALS
        if not ((slept or now < row.queued_at + LONGEST_WAIT) and self._parent_may_come(claim)):
            return None
        if slept:
            self._claims.write(claim, {"queued_at": now, "waits_renewed": row.waits_renewed + 1})
        return now + LOOK_AGAIN

    def _parent_may_come(self, claim: Claim) -> bool:
        row, source = claim.row, claim.source
        lately = min(row.received_at, self._now()) - LONGEST_WAIT
        return self._outages.follows_unread(row, source) or self._outages.listing_fails(source, lately)

    def _wait_for(self, parent: DeliveryRow, claim: Claim) -> datetime | None:
        if parent.source_id != claim.source.id:
            return self._wait_across_sources(parent, claim.row)
        row, now, due_at = claim.row, self._now(), parent.due_at or self._now()
        failing_since = None if parent.reason == states.AWAITS_PARENT else parent.failing_since or parent.held_since
        if failing_since and self._outages.fails_alone(claim.source, parent, failing_since):
            last_try = max(self._end_of_wait(row.queued_at, failing_since), now)
            if last_try == now and row.reason == states.AWAITS_PARENT:
                return None  # It was due right behind its parent, which has just failed again.
            if last_try < due_at:
                self._outages.bring_forward(parent, last_try)
                return last_try
        # A held parent is always due, yet is passed over by a probe.
        return max(due_at, now + LOOK_AGAIN) if parent.held_since and due_at <= now else due_at

    def _wait_across_sources(self, parent: DeliveryRow, row: DeliveryRow) -> datetime | None:
        """The parent stands in another queue, so there is no place right behind it."""
        source, now = self._sources.get(parent.source_id), self._now()
        if source.failing_since and not self._outages.fails_alone(source, parent, source.failing_since):
            return now + LOOK_AGAIN
        if parent.reason == states.AWAITS_PARENT and not source.failing_since:
            return now + LOOK_AGAIN  # Its own wait has an end.
        last_try = self._end_of_wait(row.queued_at)
        if now < last_try < (parent.due_at or now):
            self._outages.bring_forward(parent, last_try)
        return now + LOOK_AGAIN if now < last_try + GRACE else None

    def _end_of_wait(self, *starts: datetime) -> datetime:
        """A wait that an outage has used up begins again, or one stumble of a recovering host would split a thread."""
        since = min(starts)
        # The host may have gone down after the answer came, and before or with the parent's first failure.
        resumed = filter(None, map(self._outages.first_stored_after, starts))
        return max((at for at in resumed if at > since + LONGEST_WAIT), default=since) + LONGEST_WAIT
