"""Brings the ledger up to date with one mailbox, for one slice of time and under the mailbox's lease.

That is to *reconcile* it: to renew its watch, poll its changes, carry on its scans, and fetch the mail that they list.
"""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta

from deskinlet import log
from deskinlet.clock import EPOCH, SKEW
from deskinlet.ledger import Ledger
from deskinlet.ledger.desks import Desk
from deskinlet.ledger.mailboxes import UNTROUBLED, LostLease, MailboxLease
from deskinlet.ledger.queue import LostClaim
from deskinlet.ledger.tables import RETRY_PRIORITY, ScanRow
from deskinlet.mailboxes import scan, setbacks, watch
from deskinlet.mailboxes.budget import QuotaSpent
from deskinlet.mailboxes.fetcher import Fetcher
from deskinlet.mailboxes.poll import NotDueYet, Poll, interval
from deskinlet.mailboxes.readers import Readers
from deskinlet.slices import Slice
from deskinlet.transports.reader import Blocked, CursorExpired, OutOfTime, Reader, Unavailable

AUDIT_EVERY = timedelta(days=1)
# The daily audit leaves out the newest mail, since the next poll may be about to bring it.
AUDIT_LAG = timedelta(minutes=10)
IDENTIFY_EVERY = timedelta(hours=1)


class Unfinished(Exception):
    """The slice has ended. The mailbox stays due."""


class Pause(Exception):
    """Raised to pause the mailbox. Its message is the `pause_reason`, such as `cursor-expired`."""


class Reconcile:
    def __init__(
        self, ledger: Ledger, readers: Readers, lease: MailboxLease, desk: Callable[[], Desk], time: Slice
    ) -> None:
        self.counts: Counter[str] = Counter()
        self._ledger = ledger
        self._readers = readers
        self._now = readers.clock.now
        self._pushed = readers.settings.pushes(lease.source.kind)
        self._lease = lease
        self._mailbox = lease.mailbox
        self._desk = desk
        self._time = time
        self._started_at = self._due_at = self._now()
        self._free_at = EPOCH
        self._folder_error: str | None = None
        self._report: dict[str, object] = {"outcome": "done", "listed": 0}

    def run(self) -> bool:
        """Work for one slice, and say whether more is due."""
        try:
            with suppress(LostLease):
                self._attempt()
            self._rest_if_slow()
        finally:
            requested = self._ledger.mailboxes.end_lease(self._lease, self._due_at, self._free_at)
            log.info("reconcile", source=self._lease.source.name, **self._report, **self.counts)
        now = self._now()
        return self._mailbox.state == "active" and self._free_at <= now and (requested or self._due_at <= now)

    def _attempt(self) -> None:
        try:
            with self._readers.open(self._lease.source.kind, self._mailbox) as reader:
                self._work(reader)
        except (Unfinished, OutOfTime):
            self._report["outcome"] = "unfinished"
        except (LostClaim, NotDueYet):  # Going round at once would not help.
            self._report["outcome"], self._due_at = "unfinished", self._now() + timedelta(seconds=1)
        except QuotaSpent as spent:
            self._report["outcome"] = "waiting-for-quota"
            poll_at = self._mailbox.poll_at
            self._due_at = min(spent.until, poll_at) if poll_at > self._now() else spent.until
        except Pause as reason:
            return self._pause(str(reason), None)
        except LostLease:
            raise
        except Exception as error:
            return self._back_off(error)
        if self._folder_error:
            return self._write(**UNTROUBLED | {"error": self._folder_error, "failing_since": self._failing_since()})
        return self._write(**UNTROUBLED) if self._mailbox.error else None

    def _work(self, reader: Reader) -> None:
        """Take the steps of reconciling in order.

        Live mail comes first, then retries, then scans, so that a scan which keeps failing holds up no new mail.
        """
        provider = self._readers.provider(self._lease.source.kind)
        fetcher = Fetcher(self._ledger, reader, provider.batch_size, self._lease, self._desk, self._time)
        scanner = scan.Scanner(self._ledger, reader, provider.clock_error, self._lease, self._time)
        self.counts = fetcher.counts

        self._follow_rename(reader)
        self._renew_watch(reader)
        scans = self._open_scans()
        self._finish_rebaseline(scanner, scans)
        self._poll(reader, fetcher, scans)
        self._advance_scans(scanner, fetcher, scans)
        next_fetch_at = fetcher.fetch_the_rest()
        if not any(map(scanner.can_finish, scans)):
            renew_at = self._mailbox.renew_at if self._pushed else None
            self._due_at = min(filter(None, (self._mailbox.poll_at, self._mailbox.audit_at, renew_at, next_fetch_at)))

    def _follow_rename(self, reader: Reader) -> None:
        """Keep the address current, since pushes name it, and the old one may be given to another account."""
        mailboxes, source = self._ledger.mailboxes, self._lease.source
        is_due = self._is_due(self._mailbox.identified_at + IDENTIFY_EVERY, IDENTIFY_EVERY)
        if not (is_due and self._readers.provider(source.kind).renames):
            return
        try:
            address = reader.profile().address
        except Unavailable:
            return
        if mailboxes.is_taken(address, source):
            raise Pause("connected-twice")
        with self._ledger.transaction():
            self._write(identified_at=self._now())
            if address != self._mailbox.address:
                # If the account was also connected under its new address, disconnecting that stopped its one watch.
                self._write(renew_at=EPOCH)
                mailboxes.rename(source, address)

    def _renew_watch(self, reader: Reader) -> None:
        mailbox = self._mailbox
        if self._pushed and self._is_due(mailbox.renew_at, watch.RENEW_EVERY):
            stalls = self._readers.provider(self._lease.source.kind).watches_stall
            watch.renew(
                reader, mailbox, self._ledger.mailboxes, self._now(), anew=stalls and bool(mailbox.unpushed_since)
            )

    def _open_scans(self) -> list[ScanRow]:
        """Begin the daily audit if it is due, and return the mailbox's unfinished scans."""
        mailbox, now = self._mailbox, self._now()
        if audit_is_due := self._is_due(mailbox.audit_at, AUDIT_EVERY):
            since, until = scan.audit_start(mailbox, now), now - AUDIT_LAG
            with self._ledger.transaction():
                # Poll first, or the audit would report as missed the mail that the next poll was to bring.
                self._write(audit_at=now + AUDIT_EVERY, poll_at=now)
                if since < until:
                    self._ledger.scans.open(mailbox.source_id, "audit", since, until)
            self._ledger.tidying.catch_up(self._lease.source)  # A worker may have stored mail as the setting changed.
        return self._ledger.scans.unfinished(mailbox.source_id) if audit_is_due or self._lease.has_scans else []

    def _finish_rebaseline(self, scanner: scan.Scanner, scans: list[ScanRow]) -> None:
        """If a rebaseline is still listing, carry that on and end the slice.

        Until the listing is complete, there is no cursor to poll from.
        """
        if rebaselines := [each for each in scans if each.head and each.stage == "listing"]:
            scanner.advance(rebaselines)
            raise Unfinished

    def _poll(self, reader: Reader, fetcher: Fetcher, scans: list[ScanRow]) -> None:
        mailbox = self._mailbox
        longest_wait = interval(self._readers.settings, watched=True)
        is_due = mailbox.requests != mailbox.served or self._is_due(mailbox.poll_at, longest_wait)
        # Poll before an audit ends, or it would report as missed the mail that came while it was listing.
        audit_ends = any(each.kind == "audit" and each.stage == "fetching" for each in scans)
        if not (is_due or audit_ends or mailbox.error):
            return
        poll = Poll(self._ledger, self._readers, reader, fetcher, self._lease, self._time)
        try:
            self._require(poll.run())
        except CursorExpired:
            self._begin_rebaseline(reader)
        finally:
            self._report["listed"], self._folder_error = poll.listed, poll.error

    def _begin_rebaseline(self, reader: Reader) -> None:
        mailbox, now = self._mailbox, self._now()
        patience = timedelta(hours=self._readers.settings.auto_rebaseline_hours)
        # If the refused cursor is the provider's newest, a rebaseline would end on it, and begin again for ever.
        if abs(now - mailbox.synced_through) >= patience or (head := reader.profile().cursor) == mailbox.cursor:
            raise Pause("cursor-expired")
        self._ledger.scans.open(mailbox.source_id, "rebaseline", scan.gap_start(mailbox, now), None, head)
        raise Unfinished

    def _advance_scans(self, scanner: scan.Scanner, fetcher: Fetcher, scans: list[ScanRow]) -> None:
        if scans:
            self._require(fetcher.fetch_due(RETRY_PRIORITY))
            self._require(scanner.advance(scans))
            fetcher.expects_work = True

    def _require(self, finished: bool) -> None:
        """End the slice unless a step has finished. The next job takes that step up again."""
        if not finished:
            raise Unfinished

    def _is_due(self, at: datetime, longest_wait: timedelta) -> bool:
        """Whether a time has come, or lies so far ahead that a wrong clock must have set it."""
        return not self._now() < at <= self._now() + longest_wait + SKEW

    def _pause(self, reason: str, error: str | None) -> None:
        self._write(**setbacks.paused(reason, error))
        self._report |= {"outcome": "paused", "reason": reason}

    def _back_off(self, error: Exception) -> None:
        # A fault that ends a run of good fetches is a new one.
        is_new = self.counts["fetched"] and not self._folder_error
        failures = 0 if is_new else setbacks.earlier_failures(self._mailbox, error)
        if (retry_at := setbacks.retry_at(error, failures, self._now())) is None:
            return self._pause("needs-reconnect", str(error))
        self._due_at = self._free_at = retry_at
        self._report |= {"outcome": "failed", **log.outline(error)}
        return self._write(
            error=setbacks.message_of(error),
            blocked=isinstance(error, Blocked),
            failures=failures + 1,
            failing_since=self._now() if is_new else self._failing_since(),
        )

    def _failing_since(self) -> datetime:
        return min(self._mailbox.failing_since or self._now(), self._now())

    def _rest_if_slow(self) -> None:
        """Leave the mailbox alone for a while if this job ran far over its slice, and failed or fetched nothing."""
        if self._report["outcome"] == "failed" or self.counts["failed"] or not self.counts["fetched"]:
            now = self._now()
            if rest := setbacks.rest_after(now - self._started_at):
                self._free_at = max(self._free_at, now + rest)

    def _write(self, **changes: object) -> None:
        self._ledger.mailboxes.write(self._lease, **changes)
