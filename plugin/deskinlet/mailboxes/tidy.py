"""Tidies one mailbox for one slice of time. Tidying has a lease of its own, so that it holds up no mail."""

from contextlib import suppress
from datetime import timedelta
from itertools import takewhile
from typing import cast

from deskinlet import log
from deskinlet.ledger import Ledger
from deskinlet.ledger.claims import Claim
from deskinlet.ledger.duties import DutyLease
from deskinlet.ledger.queue import LostClaim
from deskinlet.ledger.tables import DeliveryRow, MailboxRow, SourceRow, WorkRow
from deskinlet.mailboxes import setbacks
from deskinlet.mailboxes.budget import QuotaSpent
from deskinlet.mailboxes.idle import command
from deskinlet.mailboxes.readers import Readers
from deskinlet.mailboxes.refs import ref_of
from deskinlet.slices import Slice
from deskinlet.transports.reader import Blocked, Revoked, Unavailable
from deskinlet.transports.tidier import Kept, Tidier, TidyAction, Tidying

WAIT_FOR_POLL = timedelta(seconds=10)


def require_right(mailbox: MailboxRow, source: SourceRow) -> None:
    """Raise `Blocked` if the mailbox was connected without the right to change its mail."""
    if source.kind != "imap" and not mailbox.may_modify:
        remedy = f"{command('connect', mailbox, source)} --modify"
        raise Blocked(f'The mailbox was connected without the right to change it. Run "{remedy}".')


class Tidy:
    def __init__(self, ledger: Ledger, readers: Readers, lease: DutyLease, time: Slice) -> None:
        self._ledger = ledger
        self._queue = ledger.queue
        self._readers = readers
        self._lease = lease
        self._time = time
        # The setting is read only now that we have the lease, since a later change of it takes the lease away.
        self._source = source = ledger.sources.get(lease.source.id)
        self._mailbox = ledger.mailboxes.get(source.id)
        self._duty = ledger.duties.get("tidy", source.id)
        self._tidying = Tidying(cast(TidyAction, source.tidy_action), source.tidy_folder)
        self._claims: dict[str, Claim] = {}
        self._is_prepared = False

    def run(self) -> bool:
        """Work for one slice, and say whether more is due."""
        try:
            with suppress(LostClaim):
                return self._attempt()
            return False
        finally:
            self._ledger.duties.end_lease(self._lease)

    def _attempt(self) -> bool:
        if not self._source.tidy_action or self._mailbox.state != "active" or self._mailbox.failures:
            return False
        try:
            require_right(self._mailbox, self._source)
            with self._readers.open_tidier(self._source.kind, self._mailbox, self._tidying) as tidier:
                more = self._work(tidier)
        except LostClaim:
            raise
        except Exception as error:
            self._set_back(error)
            return False
        if self._duty.error and not self._queue.has_failing("tidy", self._source.id):
            self._ledger.duties.succeed(self._duty)
        return more

    def _work(self, tidier: Tidier) -> bool:
        batch_size = self._readers.provider(self._source.kind).batch_size
        while ripe := self._ledger.tidying.ripe(self._source, batch_size):
            # A mail that has failed before goes alone, or it could fail a whole batch again.
            self._take(list(takewhile(lambda each: not (each[0].failures or each[0].claim), ripe)) or ripe[:1])
            if self._claims:
                self._tidy_claimed(tidier)
            if self._time.over:
                return True
        return False

    def _take(self, ripe: list[tuple[WorkRow, DeliveryRow]]) -> None:
        """Claim the mail that the setting still covers, and drop the work of the rest."""
        tidying, action = self._ledger.tidying, self._tidying.action
        with self._ledger.transaction():
            claims = [claim for work, row in ripe if (claim := self._queue.claim(work, row, self._lease))]
            covered = tidying.covered_among(action, [claim.row.id for claim in claims])
            for claim in claims:
                if claim.row.id not in covered:
                    self._queue.finish(claim)
                elif claim.kills_workers:
                    tidying.finish(claim, action, touched=False)
        self._claims = {
            each.row.provider_id: each for each in claims if each.row.id in covered and not each.kills_workers
        }

    def _tidy_claimed(self, tidier: Tidier) -> None:
        claims = self._claims
        found = tidier.find(
            [Kept(ref_of(each.row), each.row.digest or "", each.work.begun) for each in claims.values()]
        )
        if places := [place for each in found.values() for place in each]:
            self._prepare(tidier)
            with self._ledger.transaction():
                for id in filter(found.get, found):
                    self._queue.begin(claims[id])
            tidier.carry_out(places)
        with self._ledger.transaction():
            for id, claim in claims.items():
                if id in found or self._was_looked_for(claim):
                    touched = bool(found.get(id)) or claim.work.begun
                    self._ledger.tidying.finish(claim, self._tidying.action, touched=touched)
                else:
                    self._queue.hold(claim, WAIT_FOR_POLL)
        if any(id not in found and claim.work.held_since is None for id, claim in claims.items()):
            self._ledger.mailboxes.request_reconcile(self._source.id)
        log.info("tidy", source=self._source.name, action=self._tidying.action, mails=len(claims), places=len(places))
        self._claims = {}

    def _prepare(self, tidier: Tidier) -> None:
        """Check that the server can tidy, and make the folder. Each job does so once, since either may have changed."""
        if not self._is_prepared:
            tidier.check()
            if self._tidying.action == "move":
                tidier.make_folder()
            self._is_prepared = True

    def _was_looked_for(self, claim: Claim) -> bool:
        """Say whether a poll has run since a mail went missing. If that found no new place for it, it is gone."""
        return bool(claim.work.held_since and self._mailbox.synced_through > claim.work.held_since)

    def _set_back(self, error: Exception) -> None:
        """Have the claimed mail tried again, and let all of the mailbox's tidying rest for a while.

        The error counts as a failure of those mails only if it is `Unavailable`, since the fault may then be their own.
        """
        is_their_own = isinstance(error, Unavailable)
        with self._ledger.transaction():
            for claim in self._claims.values():
                (self._queue.retry_later if is_their_own else self._queue.put_back)(claim)
        if isinstance(error, QuotaSpent):
            return self._ledger.duties.rest(self._duty, error.until)
        if isinstance(error, Revoked) and self._source.kind == "imap":
            setbacks.record_refused_login(self._ledger.mailboxes, self._mailbox, error, self._readers.clock.now())
        elif isinstance(error, Revoked):  # The poll will pause the mailbox, if reading is refused too.
            self._ledger.mailboxes.request_reconcile(self._source.id)
        log.warning("tidy-failed", source=self._source.name, **log.outline(error))
        until = setbacks.rest_until(error, self._duty.failures, self._readers.clock.now())
        return self._ledger.duties.fail(self._duty, setbacks.message_of(error), until)
