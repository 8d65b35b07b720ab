"""Keeps the provider pushing. A watch lapses silently after some days, so it is renewed at least daily."""

from datetime import datetime, timedelta

from deskinlet import log
from deskinlet.ledger.mailboxes import MailboxRows
from deskinlet.ledger.tables import MailboxRow
from deskinlet.transports.reader import Blocked, Reader, Throttled, Unavailable

RENEW_EVERY = timedelta(days=1)
RETRY_AFTER = timedelta(minutes=15)
RENEWALS_IN_A_LIFE = 4  # A short-lived watch is thus renewed well before it counts as lapsing.


def renew(reader: Reader, mailbox: MailboxRow, mailboxes: MailboxRows, now: datetime, *, anew: bool = False) -> None:
    """Renew a mailbox's watch. With `anew`, the old one is stopped first.

    A refusal is recorded and tried again later, and polling carries the mail meanwhile.
    """
    watch: dict[str, object]
    expires_at = mailbox.watch_expires_at
    try:
        if anew:
            reader.unwatch()
            expires_at = None
        expires_at = reader.watch()
        wait = max((expires_at - now) / RENEWALS_IN_A_LIFE, RETRY_AFTER) if expires_at else RENEW_EVERY
        watch = {"watch_expires_at": expires_at, "watch_error": None, "renew_at": now + min(wait, RENEW_EVERY)}
    except (Unavailable, Blocked, Throttled) as fault:
        if isinstance(fault, Throttled) and fault.until:
            raise  # The wait that the provider asks for applies to every call, so the whole mailbox backs off.
        expires_at = None if fault.ended_watch else expires_at
        watch = {"watch_expires_at": expires_at, "watch_error": str(fault), "renew_at": now + RETRY_AFTER}
        log.warning("watch-failed", source=mailbox.address, **log.outline(fault))
    mailboxes.change(mailbox.source_id, **watch)
    mailbox.update_from(watch)
