"""Fetches the bytes of listed mail, whether the changes or a scan listed it."""

from collections import Counter
from contextlib import nullcontext
from dataclasses import replace
from datetime import datetime
from functools import cache
from itertools import takewhile

from deskinlet.ledger import Ledger, states
from deskinlet.ledger.claims import Claim, LostClaim
from deskinlet.ledger.mailboxes import MailboxLease
from deskinlet.ledger.tables import RETRY_PRIORITY, DeliveryRow, ScanRow
from deskinlet.mailboxes.budget import QuotaSpent
from deskinlet.mailboxes.refs import ref_of
from deskinlet.mailboxes.scan import is_within
from deskinlet.slices import Slice
from deskinlet.transports.reader import Fetched, Missing, ProviderFault, Reader, TooLarge, Unavailable

# A mail can be missing for a few seconds. This many tries span more than a minute.
TRIES_BEFORE_GONE = 4
FAILURES_IN_AN_OUTAGE = 3
COMMIT_BYTES = 2**20


class Fetcher:
    def __init__(self, ledger: Ledger, reader: Reader, batch_size: int, lease: MailboxLease, time: Slice) -> None:
        self.counts: Counter[str] = Counter()
        self._ledger = ledger
        self._claims = ledger.claims
        self._scan = cache(ledger.scans.get)
        self._reader = reader
        self._batch_size = batch_size
        self._lease = lease
        self._time = time
        self._alone: set[int] = set()
        self._failures_in_a_row = 0

    def fetch_due(self, lowest_priority: int) -> bool:
        """Say whether everything due was tried before the slice ran out."""
        # One row more than a batch tells whether another query is needed.
        while rows := self._claims.due_to_fetch(self._lease.source.id, lowest_priority, self._batch_size + 1):
            if self._time.over and self.counts.total():
                return False
            batch, fetched = list(takewhile(self._may_share, rows[: self._batch_size])), self.counts["fetched"]
            try:
                self._attempt(self._take(batch or rows[:1]))
            except LostClaim:
                return False
            if self.counts["fetched"] - fetched == len(rows):
                break
        return True

    def _may_share(self, row: DeliveryRow) -> bool:
        """A mail that has been in trouble is fetched alone, so that its trouble stays its own."""
        return not (row.claim or row.failures or row.lapses or row.id in self._alone)

    def _take(self, rows: list[DeliveryRow]) -> dict[str, Claim]:
        with self._ledger.transaction() if len(rows) > 1 else nullcontext():
            return {row.provider_id: claim for row in rows if (claim := self._claims.take(row, self._lease))}

    def _attempt(self, waiting: dict[str, Claim]) -> None:
        together = len(waiting) > 1
        try:
            self._fetch(waiting)
        except LostClaim:
            raise
        except Exception as error:
            hits_every_mail = isinstance(error, QuotaSpent | ProviderFault) and not isinstance(error, Unavailable)
            for claim in waiting.values():
                if together or hits_every_mail:
                    self._claims.give_back(claim)
                    self._alone.add(claim.row.id)
                else:
                    self._record_failure(claim, error)
            if hits_every_mail or self._failures_in_a_row == FAILURES_IN_AN_OUTAGE:
                raise

    def _fetch(self, waiting: dict[str, Claim]) -> None:
        """Each claim leaves `waiting` once its mail is committed."""
        refs = [ref_of(claim.row) for claim in waiting.values()]
        background = all(claim.row.priority > RETRY_PRIORITY for claim in waiting.values())
        batch: list[Fetched] = []
        try:
            for fetched in self._reader.fetch(refs, background=background) if refs else ():
                batch.append(fetched)
                if sum(len(each.mail.data) for each in batch) >= COMMIT_BYTES:
                    self._commit(batch, waiting)
        finally:
            self._commit(batch, waiting)
        if waiting:
            raise Unavailable("The server answered, but gave no bytes for this mail.")

    def _commit(self, batch: list[Fetched], waiting: dict[str, Claim]) -> None:
        mails, batch[:] = [(waiting[each.id], each) for each in batch], []
        if not mails:
            return
        with self._ledger.transaction():
            reasons = [self._write(claim, fetched) for claim, fetched in mails]
        for (claim, fetched), reason in zip(mails, reasons, strict=True):
            del waiting[fetched.id]
            if reason:
                self._claims.log(claim, "suppressed", reason=reason)
        self.counts["fetched"] += len(mails)
        self._failures_in_a_row = 0

    def _write(self, claim: Claim, fetched: Fetched) -> str | None:
        """Returns why the mail was suppressed, if it was."""
        row = claim.row
        if fetched.no_mail:
            self._claims.settle(claim, "suppressed", fetched.no_mail, {"attempts": 0})
            return fetched.no_mail
        received_at = fetched.mail.received_at or row.received_at
        if fetched.to_the_second and row.not_before and received_at == row.not_before.replace(microsecond=0):
            received_at = row.not_before  # In doubt, it is delivered.
        scan = self._scan(row.scan_id) if row.scan_id else None
        if scan and scan.kind == "audit" and scan.until and received_at >= scan.until:
            self._ledger.mailboxes.promote(self._lease, [row.provider_id])  # The changes may be about to show it.
        too_old = not self._is_wanted(row, scan, received_at)
        self._claims.fetched(claim, replace(fetched.mail, received_at=received_at), too_old=too_old)
        return states.BEFORE_START if too_old else None

    def _is_wanted(self, row: DeliveryRow, scan: ScanRow | None, received_at: datetime) -> bool:
        """Mail from before the start is wanted only in the period of a backfill, whoever listed it."""
        if row.not_before is None or is_within(received_at, self._lease.mailbox.start):
            return True
        if is_within(received_at, row.not_before, scan.until if scan else None):
            return True
        backfills = (each for each in self._ledger.scans.unfinished(row.source_id) if each.kind == "backfill")
        return any(is_within(received_at, each.since, each.until) for each in backfills)

    def _record_failure(self, claim: Claim, error: Exception) -> None:
        row = claim.row
        self.counts["missing" if isinstance(error, Missing) else "failed"] += 1
        if isinstance(error, TooLarge):
            self._claims.give_up(claim, "over-limit", error)
        elif not isinstance(error, Missing):
            self._claims.fail(claim, "fetch-failed", error)
            self._failures_in_a_row += 1
        elif row.reason != states.NOT_FOUND or row.failures + 1 < TRIES_BEFORE_GONE:
            self._claims.fail(claim, states.NOT_FOUND, error)
        else:
            self._claims.dismiss(claim, "gone", states.NOT_FOUND)
