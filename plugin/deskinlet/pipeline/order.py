"""Keeps the order within a thread, by one rule:

A mail waits behind the earlier unsettled mail of its thread, until that one has gone on failing for ten minutes after
the host took some other mail. By then the host is plainly up, and the fault lies with the failing mail.

Its thread is the mail at its desk that it cites or reports on. If it cites a mail that we do not have, any earlier
mail that its mailbox has yet to hand over may be that one. By IMAP, a server may bounce an Agent's answer before her
mail program has filed it in Sent, so a report also waits for that copy, for ten minutes at most.
"""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import NamedTuple

from deskinlet.clock import Clock
from deskinlet.ledger import Ledger
from deskinlet.ledger.claims import Claim
from deskinlet.ledger.queue import LAST_CHANCE, has_had_last_chance
from deskinlet.ledger.tables import MILLISECOND, DeliveryRow, WorkRow
from deskinlet.mail import Mail
from deskinlet.pipeline.threading import Thread

FAILURES_OF_A_POSSIBLE_PARENT = 6
WAIT_FOR_SENT_COPY = timedelta(minutes=10)
LOOK_AGAIN = timedelta(seconds=10)
A_MOMENT = timedelta(seconds=1)


class Wait(NamedTuple):
    until: datetime
    position: datetime | None = None
    """The mail's new position in the queue, if it stands before a mail that it waits for."""


class Order:
    def __init__(self, ledger: Ledger, clock: Clock) -> None:
        self._queue = ledger.queue
        self._mailboxes = ledger.mailboxes
        self._threads = ledger.threads
        self._now = clock.now

    def parent_may_come(self, claim: Claim, mail: Mail) -> bool:
        """Say whether the mailbox has yet to hand over an earlier mail, which this one may cite or report on.

        Call this before reading the mail's thread. Otherwise a parent that is fetched between the two calls is neither
        in the thread nor still to come, and the mail would not wait for it.
        """
        if not (claim.source.is_mailbox and (mail.cited_ids or mail.report)):
            return False
        return self._mailboxes.has_unread_before(
            claim.work,
            backfilled=claim.row.origin == "backfill",
            failures=FAILURES_OF_A_POSSIBLE_PARENT,
            since=self._now() - LAST_CHANCE,
        )

    def wait_of(self, claim: Claim, thread: Thread, *, parent_may_come: bool) -> Wait | None:
        """Return how a mail has to wait, or None if it may go ahead."""
        rows = {row.id: row for row in thread.unsettled}
        unsettled = self._queue.of("deliver", rows)
        if len(unsettled) < len(rows):  # One has just been settled, so the thread must be read again.
            return Wait(self._now() + A_MOMENT)
        holding = [unsettled[row.id] for row in self._earlier(claim, rows.values())]
        if ahead := [work for work in holding if not has_had_last_chance(work)]:
            last, until = max(work.place for work in ahead), max(self._behind(work, claim) for work in ahead)
            return Wait(until, last[0] + MILLISECOND if last > claim.work.place else None)
        if thread.echo and thread.echo.is_in_flight:
            return Wait(self._now() + A_MOMENT)
        if any(row.state == "accepted" and row.reason is None for row in thread.reported):
            return Wait(self._now() + A_MOMENT)
        may_come = (thread.orphan and parent_may_come) or (thread.lacks_reported and self._copy_may_come(claim))
        return Wait(self._now() + LOOK_AGAIN) if may_come else None

    def _earlier(self, claim: Claim, cited: Collection[DeliveryRow]) -> list[DeliveryRow]:
        """Return the cited mails that the provider dated before this one, or that reached the ledger before it.

        The ledger's order counts too, since a provider's clock may be set back. It does not count for a mail that cites
        this one in turn, however indirectly, or a ring of mails would wait for ever.
        """
        own = claim.row
        dated_before = [row for row in cited if (row.received_at, row.id) < (own.received_at, own.id)]
        came_before = [row for row in cited if row.id < own.id and row.received_at > own.received_at]
        answers = self._threads.unsettled_answers(claim) if came_before else ()
        return dated_before + [row for row in came_before if row.id not in answers]

    def _behind(self, parent: WorkRow, claim: Claim) -> datetime:
        """Return when a mail that waits for `parent` is due again.

        In one queue both fall due together, and the parent goes first because it is older. In different queues nothing
        orders them, so the mail waits a little longer.
        """
        due_at = min(self._queue.due_at(parent.due_at), self._now() + LAST_CHANCE)
        in_one_queue = (parent.source_id, parent.priority) == (claim.work.source_id, claim.work.priority)
        return due_at if in_one_queue else max(due_at, self._now() + LOOK_AGAIN)

    def _copy_may_come(self, claim: Claim) -> bool:
        """Say whether a report is so new that an Agent's mail program may yet file the reported mail in Sent."""
        age = self._now() - min(claim.row.received_at, claim.row.recorded_at)
        return claim.source.kind == "imap" and timedelta() <= age < WAIT_FOR_SENT_COPY
