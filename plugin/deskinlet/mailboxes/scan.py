"""Scans a mailbox for an audit, a backfill or a rebaseline: lists a period, and queues what the ledger lacks."""

from datetime import datetime, timedelta

from deskinlet import log
from deskinlet.clock import SKEW
from deskinlet.ledger import Ledger, states
from deskinlet.ledger.mailboxes import MailboxLease
from deskinlet.ledger.tables import BACKFILL_PRIORITY, RECOVERED_PRIORITY, DeliveryRow, MailboxRow, ScanRow
from deskinlet.mailboxes.refs import Seen, columns_of, follow_move
from deskinlet.slices import Slice
from deskinlet.transports.reader import CursorExpired, Reader
from deskinlet_hostapi import Origin

AUDIT_PERIOD = timedelta(days=7)
REBASELINE_OVERLAP = timedelta(hours=1)
SPAM_LIFETIME = timedelta(days=31)  # Providers empty Spam and Trash after 30 days.
CLOCK_ERROR_SINCE_START = timedelta(days=30)

# A search lists the newest first, so a scan counts its priorities down from these, to have the oldest fetched first.
# Recovered mail has the lower numbers, and so is fetched before a backfill's.
LAST_PRIORITY = {"recovered": RECOVERED_PRIORITY, "backfill": BACKFILL_PRIORITY}


def widened(
    kind: str, since: datetime, until: datetime | None, start: datetime, clock_error: timedelta
) -> tuple[datetime, datetime | None]:
    """Return the period to search for mail that arrived between `since` and `until`.

    It is wider if the provider searches by the sender's clock. That is cheap, since only unknown mail is fetched.
    """
    if kind == "backfill" or not clock_error:
        return since - clock_error, until and until + clock_error
    return max(since - CLOCK_ERROR_SINCE_START, start - clock_error), None


def is_within(received_at: datetime, since: datetime, until: datetime | None = None) -> bool:
    return received_at >= since and (until is None or received_at < until)


def audit_start(mailbox: MailboxRow, now: datetime) -> datetime:
    return max(mailbox.start, now - AUDIT_PERIOD)


def gap_start(mailbox: MailboxRow, now: datetime) -> datetime:
    """Return the time from which a rebaseline lists mail, which is an hour before the last complete poll.

    If a clock that ran ahead dated that poll, the rebaseline covers what an audit would.
    """
    if mailbox.synced_through > now + SKEW:
        return audit_start(mailbox, now)
    return max(mailbox.start, mailbox.synced_through - REBASELINE_OVERLAP)


def is_lacking(row: DeliveryRow | None, since: datetime, until: datetime | None) -> bool:
    """Whether a mail that a search shows has yet to be fetched, or fetched again."""
    if row is None or row.state == "gone" or states.was_no_mail(row):
        return True
    return (
        row.state == "suppressed"
        and row.reason == states.BEFORE_START
        and not row.vetoed
        and is_within(row.received_at, since, until)
    )


class Scanner:
    def __init__(
        self, ledger: Ledger, reader: Reader, clock_error: timedelta, lease: MailboxLease, time: Slice
    ) -> None:
        self._ledger = ledger
        self._scans = ledger.scans
        self._reader = reader
        self._clock_error = clock_error
        self._time = time
        self._lease = lease

    def advance(self, scans: list[ScanRow]) -> bool:
        """Close the scans whose mail has been fetched, list more of the others, and say whether all is listed."""
        for scan in filter(self.can_finish, scans):
            self._finish(scan)
        return all(self._list_pages(scan) for scan in scans if scan.stage != "done")

    def can_finish(self, scan: ScanRow) -> bool:
        # Another scan may have listed some of a backfill's mail first.
        sharing = self._scans.unfinished(scan.source_id) if scan.kind == "backfill" else [scan]
        return scan.stage == "fetching" and not any(map(self._scans.untried, sharing))

    def _list_pages(self, scan: ScanRow) -> bool:
        """List until the slice is over, and say whether all is listed. Each page commits with the next one's token."""
        while scan.stage != "fetching":
            try:
                (self._list_page if scan.stage == "listing" else self._recheck_page)(scan)
            except CursorExpired:
                self._scans.advance(scan, page_token=None)  # Listing twice does no harm.
                raise
            if self._time.over:
                break
        return scan.stage == "fetching"

    def _finish(self, scan: ScanRow) -> None:
        found = self._scans.found(scan)
        with self._ledger.transaction():
            if scan.kind == "audit":
                self._ledger.mailboxes.write(self._lease, last_audit_at=scan.started_at, last_audit_found=found)
            self._scans.advance(scan, stage="done", found=found)
        log.info("scan", kind=scan.kind, source=self._lease.source.name, seen=scan.seen, found=found)

    def _list_page(self, scan: ScanRow) -> None:
        intake, source, start = self._ledger.intake, self._lease.source, self._lease.mailbox.start
        origin: Origin = "backfill" if scan.kind == "backfill" else "recovered"
        wanted = (scan.since, scan.until) if scan.kind == "backfill" else (start, None)
        not_before, period = min(wanted[0], start), widened(scan.kind, scan.since, scan.until, start, self._clock_error)
        refs, token = self._reader.search(*period, scan.page_token)
        seen = Seen.of(self._ledger, source, self._reader.tell_apart, refs)
        with intake.guarded(source):
            for position, ref in enumerate(seen.added, scan.seen):
                age = -position if ref.received_at is None else int(ref.received_at.timestamp()) - 2**36
                listed = {"not_before": not_before, "scan_id": scan.id, **columns_of(ref)}
                if (row := seen.rows.get(ref.id)) is None:
                    intake.list_id(source, ref.id, origin, listed, LAST_PRIORITY[origin] + age)
                elif is_lacking(row, *wanted):
                    intake.relist(row, origin, listed, LAST_PRIORITY[origin] + age)
                elif follow_move(self._ledger, row, ref):
                    self._scans.credit(scan, row.id)
            following = "listing" if token else "fetching" if scan.kind == "backfill" else "rechecking"
            self._scans.advance(scan, stage=following, page_token=token, seen=scan.seen + len(seen.added))
            if scan.head and not token:
                self._ledger.mailboxes.write(
                    self._lease, cursor=scan.head, next_cursor=None, synced_through=scan.started_at
                )

    def _recheck_page(self, scan: ScanRow) -> None:
        """Search one page of the mailbox without Spam and Trash, to find suppressed mail that has since left them.

        Such mail is queued for the host again.
        """
        source, since = self._lease.source, scan.started_at - SPAM_LIFETIME
        if not self._scans.holds_set_aside(source.id, since):
            return self._scans.advance(scan, stage="fetching", page_token=None)
        margin = CLOCK_ERROR_SINCE_START if self._clock_error else timedelta()
        refs, token = self._reader.search(since - margin, None, scan.page_token, spam=False)
        seen = Seen.of(self._ledger, source, self._reader.tell_apart, refs)
        with self._ledger.transaction():
            for ref in seen.added:
                if follow_move(self._ledger, seen.rows.get(ref.id), ref):
                    self._scans.credit(scan, seen.rows[ref.id].id)
            return self._scans.advance(scan, stage="rechecking" if token else "fetching", page_token=token)
