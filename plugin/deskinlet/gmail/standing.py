"""How a mailbox stands, as people are told it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Self

from deskinlet.errors import DeskinletError
from deskinlet.ledger.tables import MailboxRow, SourceRow


@dataclass(frozen=True, kw_only=True)
class Mailbox:
    address: str
    source: str
    tenant: str
    state: str
    """`active`, `paused` or `disconnected`."""
    reason: str | None
    """Why it is paused: `operator`, `cursor-expired`, `needs-reconnect` or `connected-twice`."""
    error: str | None
    start: datetime
    cursor: str
    synced_through: datetime
    watch_expires_at: datetime | None
    watch_error: str | None
    last_push_at: datetime | None
    last_audit_at: datetime | None
    last_audit_found: int

    @classmethod
    def of(cls, row: MailboxRow, source: SourceRow) -> Self:
        return cls(
            address=row.address,
            source=source.name,
            tenant=source.tenant,
            state=row.state,
            reason=row.pause_reason,
            error=row.error,
            start=row.start,
            cursor=row.history_cursor,
            synced_through=row.synced_through,
            watch_expires_at=row.watch_expires_at,
            watch_error=row.watch_error,
            last_push_at=row.last_push_at,
            last_audit_at=row.last_audit_at,
            last_audit_found=row.last_audit_found,
        )


def why_idle(mailbox: MailboxRow) -> str:
    """Why a mailbox is not being read, and what will mend that."""
    why, command = {
        None: ("is disconnected", "connect"),
        "operator": ("was paused by an operator", "resume"),
        "cursor-expired": ("is paused: its Gmail history expired", "rebaseline"),
        "needs-reconnect": ("is paused: Google no longer accepts its credentials", "connect"),
        "connected-twice": ("is paused: it was renamed, and then connected again. Disconnect that one", "resume"),
    }[mailbox.pause_reason]
    options = ", with any --tenant or --service-account that it had" if command == "connect" else ""
    cause = f" {mailbox.error}" if mailbox.pause_reason == "needs-reconnect" else ""
    return f'{mailbox.address} {why}.{cause} Run "deskinlet mailbox {command} {mailbox.address}"{options}.'


def require_active(mailbox: MailboxRow, *unless: str) -> None:
    """`unless` are the reasons for a pause that the caller is about to mend."""
    if mailbox.state != "active" and mailbox.pause_reason not in unless:
        raise DeskinletError(why_idle(mailbox))
