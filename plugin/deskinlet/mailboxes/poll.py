"""Follows a mailbox's changes. The cursor passes a page once each of its mails has its bytes or a recorded failure."""

from datetime import datetime, timedelta

from deskinlet.clock import EPOCH
from deskinlet.ledger import Ledger
from deskinlet.ledger.mailboxes import MailboxLease
from deskinlet.ledger.tables import LIVE_PRIORITY
from deskinlet.mailboxes.fetcher import Fetcher
from deskinlet.mailboxes.readers import Readers
from deskinlet.mailboxes.refs import Seen, earliest_live, record_changes, unread_column
from deskinlet.settings import Settings
from deskinlet.slices import Slice
from deskinlet.transports.reader import Changes, Reader, Ref

POLL_WHILE_WATCHED = timedelta(minutes=5)
# Providers drop pushes in a burst, and the changes can lag behind a push.
SECOND_LOOK = timedelta(seconds=5)
PUSHED_LATELY = timedelta(minutes=1)
PUSH_SILENCE = timedelta(minutes=10)
LATEST_PUSH = timedelta(minutes=4)


def interval(settings: Settings, *, watched: bool) -> timedelta:
    return max(timedelta(seconds=settings.poll_seconds), POLL_WHILE_WATCHED if watched else timedelta())


class NotDueYet(Exception):
    """The cursor cannot pass a listed mail whose fetch is not due yet, which happens when a clock is set back."""


class Poll:
    def __init__(
        self, ledger: Ledger, readers: Readers, reader: Reader, fetcher: Fetcher, lease: MailboxLease, time: Slice
    ) -> None:
        self.listed = 0
        self.error: str | None = None
        """Why a part of the mailbox cannot be read."""
        self._ledger = ledger
        self._readers = readers
        self._reader = reader
        self._fetcher = fetcher
        self._lease = lease
        self._mailbox = lease.mailbox
        self._time = time
        self._now = readers.clock.now
        self._started_at = self._now()

    def run(self) -> bool:
        """Read on from the cursor, and say whether that reached the end of the changes."""
        if not self._fetch_listed():
            return False
        if self._mailbox.next_cursor:
            self._write(cursor=self._mailbox.next_cursor, next_cursor=None)
        self._started_at = self._now()
        for page in self._reader.changes(self._mailbox.cursor):
            self.error = page.error
            if not self._take_in(page):
                return False
            if page.last:
                return True
            if page.cursor and self._time.over:
                break
        return False

    def _take_in(self, page: Changes) -> bool:
        """Get a page's mail and move the cursor past it. Says whether there was time for all of it."""
        seen = Seen.of(self._ledger, self._lease.source, self._reader.tell_apart, page.added, page.moved)
        if page.incomplete and not self._mailbox.incomplete_since:
            self._write(incomplete_since=self._now())  # Written first, so that answers wait for unread parents.
        if seen.added or seen.moved:
            # After a worker's death every mail is queued, so that one which kills workers is found out.
            sole = None if self._lease.follows_lapse or self._time.over else seen.sole_new_mail(self._mailbox)
            if sole and self._take_at_once(sole, seen, page):
                return True
            if not sole:
                self._list(seen, page)
            if not self._fetch_listed():
                return False
        if passed := self._passed(page):
            self._write(**passed)
        return True

    def _fetch_listed(self) -> bool:
        if not self._fetcher.fetch_due(LIVE_PRIORITY):
            return False
        if self._fetcher.expects_work and self._ledger.queue.has_live("fetch", self._lease.source.id):
            raise NotDueYet
        return True

    def _take_at_once(self, ref: Ref, seen: Seen, page: Changes) -> bool:
        """Fetch a page's only mail, commit it together with the cursor, and say whether that worked.

        If it did not, the mail is listed, so that it is fetched from the queue as usual.
        """
        intake, source, mail = self._ledger.intake, self._lease.source, None
        try:
            mail = self._fetcher.fetch_at_once(ref)
        finally:
            if mail is None:
                self._list(seen, page)
        if mail is None:
            return False
        self._count_new(1)
        passed, not_before = self._passed(page), earliest_live(self._mailbox)
        with intake.guarded(source):
            self._write(**passed)
            intake.add(source, ref.id, "live", mail, locator=ref.locator or None, not_before=not_before)
        return True

    def _list(self, seen: Seen, page: Changes) -> None:
        self._count_new(record_changes(self._ledger, self._lease, seen, page.cursor))
        self._fetcher.expects_work = True

    def _passed(self, page: Changes) -> dict[str, object]:
        """Return the changes to the mailbox's row that move its cursor past this page."""
        mailbox = self._mailbox
        passed: dict[str, object] = {"cursor": page.cursor, "next_cursor": None} if page.cursor else {}
        if page.last:
            passed |= {"served": mailbox.requests, "poll_at": self._next_poll_at()}
            passed |= {} if page.error else {"synced_through": self._started_at, "incomplete_since": None}
            if (unread := unread_column(self._reader.unread_folders())) != mailbox.unread_folders:
                passed["unread_folders"] = unread
        return passed

    def _count_new(self, mails: int) -> None:
        """Count new mail. If no push has announced it, note that, since the watch may have stopped working."""
        mailbox, now = self._mailbox, self._now()
        self.listed += mails
        pushed_lately = now - (mailbox.last_push_at or EPOCH) <= PUSH_SILENCE
        if not mails or not self._is_watched() or mailbox.unpushed_since or pushed_lately:
            return
        silence = {"unpushed_since": now}
        if self._readers.provider(self._lease.source.kind).watches_stall:
            silence["renew_at"] = min(mailbox.renew_at, now + LATEST_PUSH)
        self._ledger.mailboxes.change(mailbox.source_id, {"last_push_at": mailbox.last_push_at}, **silence)
        mailbox.update_from(silence)

    def _next_poll_at(self) -> datetime:
        mailbox, now = self._mailbox, self._now()
        if mailbox.requests != mailbox.served and (mailbox.last_push_at or EPOCH) > now - PUSHED_LATELY:
            return now + SECOND_LOOK
        return now + interval(self._readers.settings, watched=self._is_watched() and not mailbox.unpushed_since)

    def _is_watched(self) -> bool:
        pushed = self._readers.settings.pushes(self._lease.source.kind)
        return pushed and (self._mailbox.watch_expires_at or EPOCH) > self._now()

    def _write(self, **changes: object) -> None:
        self._ledger.mailboxes.write(self._lease, **changes)
