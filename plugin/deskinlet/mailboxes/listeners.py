"""Runs this process's IMAP listeners. Each has a thread that waits on its server, and the sweep records what it hears.

Those threads never touch the ledger, since a host's connection may belong to the thread that runs its hooks.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from time import monotonic

from deskinlet import log
from deskinlet.clock import EPOCH
from deskinlet.ledger import Ledger
from deskinlet.ledger.duties import DutyLease
from deskinlet.ledger.sources import new_id
from deskinlet.ledger.tables import MailboxRow, SourceRow
from deskinlet.mailboxes import setbacks
from deskinlet.mailboxes.readers import Readers
from deskinlet.transports.reader import Blocked, Listener, Revoked, Unreachable

MOST_LISTENERS = 250
STARTS_AT_ONCE = 50
REVIEW_EVERY = timedelta(seconds=2)
SOUND_AFTER = timedelta(minutes=5)
LONGEST_REST = timedelta(hours=1)
# A server may announce mail without end, and each announcement costs a poll.
BURST, PUSHES_A_SECOND = 10, 2


class Ear(threading.Thread):
    """The thread of one listener. It sets `heard` when the server announces mail, and `error` if listening fails."""

    def __init__(self, listener: Listener, lease: DutyLease, mailbox: MailboxRow, wake: Callable[[], None]) -> None:
        super().__init__(daemon=True)
        self.lease, self.mailbox = lease, mailbox
        self.heard = threading.Event()
        self.error: Exception | None = None
        self._listener, self._wake = listener, wake
        self._stopping = threading.Event()

    def run(self) -> None:
        free_at = 0.0
        try:
            for _ in self._listener.listen():
                if self._stopping.wait(free_at - BURST / PUSHES_A_SECOND - monotonic()):
                    return
                if not self.heard.is_set():
                    free_at = max(free_at, monotonic()) + 1 / PUSHES_A_SECOND
                    self.heard.set()
                    self._wake()
        except Exception as error:
            self.error = error
            if isinstance(error, Revoked):
                self._wake()

    def stop(self) -> None:
        self._stopping.set()
        self._listener.interrupt()


class Listeners:
    def __init__(self, ledger: Ledger, readers: Readers) -> None:
        self._ledger = ledger
        self._readers = readers
        self._now = readers.clock.now
        self._lease = timedelta(seconds=readers.settings.lease_seconds)
        self._ears: dict[int, Ear] = {}
        self._wake: Callable[[], None] | None = None
        self._id = ""
        self._reviewed_at = self._renewed_at = EPOCH

    @contextmanager
    def running(self, wake: Callable[[], None]) -> Iterator[None]:
        """Listen for as long as this lasts. `wake` is called from other threads, to ask for a sweep."""
        self._wake, self._id = wake, new_id()
        try:
            yield
        finally:
            self._wake = None
            for ear in self._ears.values():
                ear.stop()

    def hand_over(self) -> None:
        """Give up the leases of listeners that have been stopped, so that another process need not wait for them."""
        while self._ears:
            self._ledger.duties.end_lease(self._ears.popitem()[1].lease)

    def attend(self) -> None:
        """Record a push for each mailbox that has new mail, and now and then start and stop listeners."""
        if not self._wake:
            return
        for source_id, ear in list(self._ears.items()):
            if isinstance(ear.error, Revoked):  # This cannot wait for the review, or a poll would try the password too.
                self._end(ear, ear.error)
            elif ear.heard.is_set():
                ear.heard.clear()
                self._ledger.mailboxes.record_push_for(source_id)
        if abs(self._now() - self._reviewed_at) >= min(REVIEW_EVERY, self._lease / 4):
            self._reviewed_at = self._now()
            self._review()
            self._start_more(self._wake)

    def _review(self) -> None:
        """Stop the listeners that have failed or are no longer wanted, and renew the leases of the others."""
        held = self._ledger.listening.held(self._id) if self._ears else {}
        for source_id, ear in list(self._ears.items()):
            mailbox = held.get(source_id)
            if mailbox is None or mailbox.state != "active" or mailbox.credentials != ear.mailbox.credentials:
                self._end(ear, None)
            elif ear.error:
                self._end(ear, ear.error)
            elif mailbox.failures:  # The server may allow one connection, which the poll needs.
                self._end(ear, Unreachable("A poll failed, so the listener has made way."))
        if self._ears and abs(self._now() - self._renewed_at) >= self._lease / 4:
            self._renewed_at = self._now()
            self._ledger.listening.renew(self._id, self._now() + self._lease)

    def _start_more(self, wake: Callable[[], None]) -> None:
        room = min(MOST_LISTENERS - len(self._ears), STARTS_AT_ONCE)
        for mailbox, source in self._ledger.listening.unheard(room) if room else ():
            if source.id not in self._ears:
                self._start(mailbox, source, wake)

    def _start(self, mailbox: MailboxRow, source: SourceRow, wake: Callable[[], None]) -> None:
        try:
            listener = self._readers.listener(source.kind, mailbox)
        except Blocked:  # The poll meets the same fault, and reports it.
            return
        if lease := self._ledger.duties.lease("listen", source, self._now() + self._lease, self._id):
            self._ears[source.id] = ear = Ear(listener, lease, mailbox, wake)
            ear.start()

    def _end(self, ear: Ear, error: Exception | None) -> None:
        ear.stop()
        source, duties, now = ear.lease.source, self._ledger.duties, self._now()
        del self._ears[source.id]
        if error is None:
            return duties.end_lease(ear.lease)
        duty = duties.get("listen", source.id)
        if now - (ear.lease.until - self._lease) >= SOUND_AFTER:
            duties.succeed(duty)
        doubling = timedelta(seconds=2 ** min(duty.failures, 12))
        rest = LONGEST_REST if isinstance(error, Blocked | Revoked) else min(doubling, LONGEST_REST)
        if isinstance(error, Revoked):
            setbacks.record_refused_login(self._ledger.mailboxes, ear.mailbox, error, now)
        else:
            self._ledger.mailboxes.request_reconcile(source.id)
        duties.fail(duty, setbacks.message_of(error), now + rest)
        return log.info("listener-ended", source=source.name, **log.outline(error))
