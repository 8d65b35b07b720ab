"""Keeps Gmail pushing. A watch lapses silently after seven days, so it is renewed daily."""

from datetime import timedelta

from deskinlet import log
from deskinlet.clock import Clock
from deskinlet.gmail import faults
from deskinlet.gmail.client import Gmail
from deskinlet.ledger.mailboxes import MailboxRows
from deskinlet.ledger.tables import MailboxRow

RENEW_EVERY = timedelta(days=1)
RETRY_AFTER = timedelta(minutes=15)


def renew(gmail: Gmail, mailbox: MailboxRow, topic: str, mailboxes: MailboxRows, clock: Clock) -> None:
    """A refusal is recorded and tried again later. Polling carries the mail meanwhile."""
    try:
        try:
            mailbox.watch_expires_at = gmail.watch(topic)
        except faults.WatchClash:
            gmail.stop()
            mailbox.watch_expires_at = None
            mailbox.watch_expires_at = gmail.watch(topic)
        mailbox.watch_error, mailbox.renew_at = None, clock.now() + RENEW_EVERY
    except (faults.Unavailable, faults.Blocked, faults.Throttled) as fault:
        if isinstance(fault, faults.Throttled) and fault.until:
            raise  # That time holds for every call.
        mailbox.watch_error, mailbox.renew_at = str(fault), clock.now() + RETRY_AFTER
        log.warning("watch-failed", source=mailbox.address, **log.outline(fault))
    mailboxes.change(
        mailbox.source_id,
        watch_expires_at=mailbox.watch_expires_at,
        watch_error=mailbox.watch_error,
        renew_at=mailbox.renew_at,
    )
