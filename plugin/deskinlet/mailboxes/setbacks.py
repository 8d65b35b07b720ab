"""Decides how long a mailbox is left alone after a failure, and when it is paused instead."""

from datetime import datetime, timedelta

from deskinlet.ledger.mailboxes import UNTROUBLED, MailboxRows
from deskinlet.ledger.tables import MailboxRow
from deskinlet.slices import SLICE_SECONDS
from deskinlet.transports.reader import Blocked, LoginRefused, ProviderFault, Revoked, Throttled

LONGEST_BACKOFF = timedelta(minutes=1)
BACKOFF_WHEN_BLOCKED = timedelta(minutes=5)
# The tries are far apart, so that a password which is wrong after all does not lock the account.
LOGIN_RETRIES = (timedelta(minutes=5), timedelta(minutes=20), timedelta(minutes=80))
REST_WHEN_REFUSED = timedelta(hours=1)
SLICE = timedelta(seconds=SLICE_SECONDS)
REST_FOR_OVERRUN = 10
LONGEST_REST = timedelta(minutes=5)


def message_of(error: Exception) -> str:
    return str(error) if isinstance(error, ProviderFault) else f"It failed with {type(error).__name__}."


def earlier_failures(mailbox: MailboxRow, error: Exception) -> int:
    """Return how many failures in a row came before this one. A first refused login begins the count anew."""
    return 0 if isinstance(error, LoginRefused) and mailbox.error != str(error) else mailbox.failures


def retry_at(error: Exception, failures: int, now: datetime) -> datetime | None:
    """Return when to try again after this error and `failures` earlier ones, or None if only reconnecting helps."""
    if isinstance(error, LoginRefused) and failures < len(LOGIN_RETRIES):
        return now + LOGIN_RETRIES[failures]
    if isinstance(error, Revoked):
        return None
    if isinstance(error, Blocked):
        return now + BACKOFF_WHEN_BLOCKED
    doubling = now + min(timedelta(seconds=2 ** min(failures, 10)), LONGEST_BACKOFF)
    return max(doubling, error.until or doubling) if isinstance(error, Throttled) else doubling


def paused(reason: str, error: str | None) -> dict[str, object]:
    """Return the columns of a mailbox that is paused."""
    return UNTROUBLED | {"state": "paused", "pause_reason": reason, "error": error}


def record_refused_login(mailboxes: MailboxRows, mailbox: MailboxRow, error: Revoked, now: datetime) -> None:
    """Back an IMAP mailbox off, or pause it, since a listener, tidying or filing in Sent was refused a login.

    They share the poll's password, and each further try brings the account nearer to being locked.
    """
    if free_at := retry_at(error, 0, now):
        changes: dict[str, object] = {"error": str(error), "failures": 1, "failing_since": now}
        changes |= {"free_at": free_at, "due_at": free_at, "scheduled_at": now}
    else:
        changes = paused("needs-reconnect", str(error))
    # A poll that is running or has failed has its own answer from the server.
    unchanged = {"state": "active", "credentials": mailbox.credentials, "failures": 0, "lease": None}
    mailboxes.change(mailbox.source_id, unchanged, **changes)


def rest_until(error: Exception, failures: int, now: datetime) -> datetime:
    """Return when tidying or sending is tried again after this error.

    Reading may work all the same, so refused credentials are tried again, but seldom.
    """
    if isinstance(error, Revoked):
        return now + REST_WHEN_REFUSED
    return retry_at(error, failures, now) or now


def rest_after(held: timedelta) -> timedelta:
    """Return how long to leave alone a mailbox that has kept a worker for `held` in vain, so that others get a turn."""
    return min(max(held - 2 * SLICE, timedelta()) * REST_FOR_OVERRUN, LONGEST_REST)
