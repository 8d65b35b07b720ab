"""One slice of a mailbox's work, under its lease: the watch, the changes, scans, and the fetches that they call for."""

from contextlib import suppress
from datetime import datetime, timedelta

from deskinlet import log
from deskinlet.clock import EPOCH
from deskinlet.ledger import Ledger
from deskinlet.ledger.mailboxes import UNTROUBLED, LostLease, MailboxLease
from deskinlet.ledger.tables import ANY_PRIORITY, LIVE_PRIORITY, RETRY_PRIORITY
from deskinlet.mailboxes import scan, watch
from deskinlet.mailboxes.budget import QuotaSpent
from deskinlet.mailboxes.fetcher import Fetcher
from deskinlet.mailboxes.readers import Readers
from deskinlet.mailboxes.refs import record_changes
from deskinlet.slices import Slice
from deskinlet.transports.reader import Blocked, CursorExpired, ProviderFault, Reader, Revoked, Throttled, Unavailable

POLL = timedelta(minutes=1)
POLL_WHILE_WATCHED = timedelta(minutes=5)
# Providers drop pushes in a burst, and the changes can lag behind a push.
SECOND_LOOK = timedelta(seconds=5)
PUSH_SILENCE = timedelta(minutes=10)
LATEST_PUSH = timedelta(minutes=4)
AUDIT_EVERY = timedelta(days=1)
# The daily audit leaves alone what the changes may be about to show.
AUDIT_LAG = timedelta(minutes=10)
LONGEST_BACKOFF = timedelta(minutes=1)
BACKOFF_WHEN_BLOCKED = timedelta(minutes=5)
IDENTIFY_EVERY = timedelta(hours=1)


class Unfinished(Exception):
    """The slice has ended, or someone else took a row. The mailbox stays due."""


class Pause(Exception):
    """Its text is the reason."""


def reconcile(ledger: Ledger, readers: Readers, source_id: int, time: Slice) -> bool:
    """Work for one slice, and say whether more is due."""
    lease = ledger.mailboxes.lease(source_id, time.lease_until)
    return lease is not None and Reconcile(ledger, readers, lease, time).run()


class Reconcile:
    def __init__(self, ledger: Ledger, readers: Readers, lease: MailboxLease, time: Slice) -> None:
        self._ledger = ledger
        self._readers = readers
        self._now = readers.clock.now
        self._pushed = readers.settings.pushes(lease.source.kind)
        self._lease = lease
        self._mailbox = lease.mailbox
        self._time = time
        self._due_at = self._now()
        self._free_at = EPOCH
        self._listed = 0
        self._report: dict[str, object] = {"outcome": "done"}

    def run(self) -> bool:
        try:
            with suppress(LostLease):
                self._attempt()
        finally:
            requested = self._ledger.mailboxes.end_lease(self._lease, self._due_at, self._free_at)
            log.info("reconcile", source=self._lease.source.name, listed=self._listed, **self._report)
        now = self._now()
        return self._mailbox.state == "active" and self._free_at <= now and (requested or self._due_at <= now)

    def _attempt(self) -> None:
        try:
            with self._readers.open(self._lease.source.kind, self._mailbox) as reader:
                self._work(reader)
        except Unfinished:
            self._report["outcome"] = "unfinished"
        except QuotaSpent as spent:
            self._report["outcome"] = "waiting-for-quota"
            poll_at = self._mailbox.poll_at
            self._due_at = min(spent.until, poll_at) if poll_at > self._now() else spent.until
        except Revoked as fault:
            self._pause("needs-reconnect", str(fault))
            return
        except Pause as reason:
            self._pause(str(reason), None)
            return
        except LostLease:
            raise
        except Exception as error:
            self._back_off(error)
            return
        if self._mailbox.error:
            self._write(**UNTROUBLED)

    def _work(self, reader: Reader) -> None:
        provider = self._readers.provider(self._lease.source.kind)
        if provider.renames and self._now() - self._mailbox.identified_at >= IDENTIFY_EVERY:
            self._follow_rename(reader)
        if self._pushed and self._mailbox.renew_at <= self._now():
            stalled = provider.watches_stall and self._mailbox.unpushed_since is not None
            watch.renew(reader, self._mailbox, self._ledger.mailboxes, self._now(), anew=stalled)
        if self._mailbox.audit_at <= self._now():
            self._open_audit()
        fetcher = Fetcher(self._ledger, reader, provider.batch_size, self._lease, self._time)
        scanner = scan.Scanner(self._ledger, reader, provider.clock_error, self._lease, self._time)
        try:
            self._read(reader, fetcher, scanner)
        finally:
            self._report |= fetcher.counts

    def _read(self, reader: Reader, fetcher: Fetcher, scanner: scan.Scanner) -> None:
        """Live mail first, then retries, then scans, which may go on failing."""
        mailbox = self._mailbox
        scans = self._ledger.scans.unfinished(mailbox.source_id)
        if rebaselines := [each for each in scans if each.head and each.stage == "listing"]:
            scanner.advance(rebaselines)  # There is no cursor to walk from until it is through.
            raise Unfinished
        # An audit must not take for a gap what the changes have simply not been asked about.
        auditing = any(each.kind == "audit" for each in scans)
        if auditing or mailbox.requests != mailbox.served or mailbox.poll_at <= self._now():
            try:
                self._walk(reader, fetcher)
            except CursorExpired:
                self._rebaseline(reader)
                return
        if scans:
            self._fetch(fetcher, RETRY_PRIORITY)
            if not scanner.advance(scans):
                raise Unfinished
        next_fetch_at = self._fetch_the_rest(fetcher)
        if not any(map(scanner.can_finish, scans)):
            renew_at = mailbox.renew_at if self._pushed else None
            self._due_at = min(filter(None, (mailbox.poll_at, mailbox.audit_at, renew_at, next_fetch_at)))

    def _walk(self, reader: Reader, fetcher: Fetcher) -> None:
        """The cursor passes a page only once each of its mails has its bytes committed or a recorded failure."""
        mailbox = self._mailbox
        self._fetch(fetcher, LIVE_PRIORITY)
        if mailbox.next_cursor:
            self._pass_page(mailbox.next_cursor)
        started_at = self._now()
        for page in reader.changes(mailbox.cursor):
            if page.added or page.moved:
                if listed := record_changes(self._ledger, self._lease, page):
                    self._listed += listed
                    self._note_silence()
                self._fetch(fetcher, LIVE_PRIORITY)
            if page.last:
                polled = {"synced_through": started_at, "served": mailbox.requests, "poll_at": self._next_poll_at()}
                self._pass_page(page.cursor or mailbox.cursor, **polled)
                return
            if page.cursor:
                self._pass_page(page.cursor)
                if self._time.over:
                    break
        raise Unfinished

    def _pass_page(self, cursor: str, **changes: object) -> None:
        if not self._ledger.mailboxes.pass_page(self._lease, cursor, **changes):
            self._leave_unfinished()

    def _fetch(self, fetcher: Fetcher, lowest_priority: int) -> None:
        if not fetcher.fetch_due(lowest_priority):
            self._leave_unfinished()

    def _leave_unfinished(self) -> None:
        if not self._time.over:  # Someone else took a row, and going round at once would not help.
            self._due_at = self._now() + timedelta(seconds=1)
        raise Unfinished

    def _fetch_the_rest(self, fetcher: Fetcher) -> datetime | None:
        """Retries and scanned mail. Returns when the next is due."""
        due_at = self._ledger.mailboxes.next_fetch_at(self._mailbox.source_id)
        if due_at is None or due_at > self._now():
            return due_at
        fetcher.fetch_due(ANY_PRIORITY)
        return self._ledger.mailboxes.next_fetch_at(self._mailbox.source_id)

    def _is_watched(self) -> bool:
        return self._pushed and (self._mailbox.watch_expires_at or EPOCH) > self._now()

    def _note_silence(self) -> None:
        """New mail has been found. Unless a push has come lately, or comes soon, the watch is in doubt."""
        mailbox, now = self._mailbox, self._now()
        if not self._is_watched() or mailbox.unpushed_since or now - (mailbox.last_push_at or EPOCH) <= PUSH_SILENCE:
            return
        silence = {"unpushed_since": now}
        if self._readers.provider(self._lease.source.kind).watches_stall:
            silence["renew_at"] = min(mailbox.renew_at, now + LATEST_PUSH)
        self._ledger.mailboxes.change(mailbox.source_id, {"last_push_at": mailbox.last_push_at}, **silence)
        mailbox.update_from(silence)

    def _next_poll_at(self) -> datetime:
        mailbox, now = self._mailbox, self._now()
        if mailbox.requests != mailbox.served and (mailbox.last_push_at or EPOCH) > now - POLL:
            return now + SECOND_LOOK
        return now + (POLL_WHILE_WATCHED if self._is_watched() and not mailbox.unpushed_since else POLL)

    def _follow_rename(self, reader: Reader) -> None:
        """Pushes name the account's current address, and its old one may be given to another account."""
        mailboxes, source_id = self._ledger.mailboxes, self._mailbox.source_id
        try:
            address = reader.profile().address
        except Unavailable:
            return
        if mailboxes.is_taken(address, source_id):
            raise Pause("connected-twice")
        with self._ledger.transaction():
            self._write(identified_at=self._now())
            if address != self._mailbox.address:
                # Disconnecting a twin under the new address will have stopped the account's one watch.
                self._write(renew_at=EPOCH)
                mailboxes.rename(source_id, address)

    def _open_audit(self) -> None:
        now = self._now()
        since, until = scan.audit_start(self._mailbox, now), now - AUDIT_LAG
        with self._ledger.transaction():
            self._write(audit_at=now + AUDIT_EVERY)
            if since < until:
                self._ledger.scans.open(self._mailbox.source_id, "audit", since, until)

    def _rebaseline(self, reader: Reader) -> None:
        mailbox, patience = self._mailbox, timedelta(hours=self._readers.settings.auto_rebaseline_hours)
        # A provider that refuses even its own head would have this go round for ever.
        if self._now() - mailbox.synced_through >= patience or (head := reader.profile().cursor) == mailbox.cursor:
            raise Pause("cursor-expired")
        self._ledger.scans.open(mailbox.source_id, "rebaseline", scan.gap_start(mailbox), None, head)
        self._report["outcome"] = "rebaselining"

    def _pause(self, reason: str, error: str | None) -> None:
        self._write(**UNTROUBLED | {"state": "paused", "pause_reason": reason, "error": error})
        self._report |= {"outcome": "paused", "reason": reason}

    def _back_off(self, error: Exception) -> None:
        mailbox, now = self._mailbox, self._now()
        blocked = isinstance(error, Blocked)
        # A fault that ends a run of good fetches is a new one.
        failures = 0 if self._report.get("fetched") else mailbox.failures
        doubling = min(timedelta(seconds=2 ** min(failures, 10)), LONGEST_BACKOFF)
        self._free_at = now + (BACKOFF_WHEN_BLOCKED if blocked else doubling)
        if isinstance(error, Throttled) and error.until:
            self._free_at = max(self._free_at, error.until)
        self._due_at = self._free_at
        self._report |= {"outcome": "failed", **log.outline(error)}
        self._write(
            error=str(error) if isinstance(error, ProviderFault) else f"It failed with {type(error).__name__}.",
            blocked=blocked,
            failures=failures + 1,
            failing_since=mailbox.failing_since if failures else now,
        )

    def _write(self, **changes: object) -> None:
        self._ledger.mailboxes.write(self._lease, **changes)
