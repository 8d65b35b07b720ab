"""The state of the whole installation, for people and for monitors."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from peewee import chunked

from deskinlet.jobs.checks import BATCH, Problem
from deskinlet.jobs.health import Health
from deskinlet.ledger import Ledger
from deskinlet.ledger.host_failures import HostFailure, HostFailures
from deskinlet.ledger.tables import MailboxRow, SourceRow
from deskinlet.ledger.tallies import INSTALLATION
from deskinlet.mailboxes.idle import why_idle
from deskinlet.mailboxes.refs import unread_folders_of
from deskinlet.operations.tidying import TidySetting
from deskinlet.transports.reader import UnreadFolder

OF_A_MAILBOX = ("synced_through", "watch_expires_at", "last_push_at", "last_audit_at", "last_audit_found")
HOST_FAILURES = 5
OF_A_REPLY = "reply-"  # How the names of replies' tallies begin.


@dataclass(frozen=True, kw_only=True)
class SourceStatus:
    name: str
    kind: str
    tenant: str
    state: str
    reason: str | None
    waiting: int
    oldest_waiting_since: datetime | None
    dead: int
    totals: dict[str, int]
    """How often each thing has ever happened: `stored`, `suppressed`, `failed`, `dead`, `gone` and the like."""
    queued_replies: int
    """How many replies are still to be sent to somebody."""
    oldest_reply_queued_since: datetime | None
    failed_replies: int
    unknown_replies: int
    reply_totals: dict[str, int]
    """How often a reply has ever come into each state."""
    synced_through: datetime | None
    watch_expires_at: datetime | None
    last_push_at: datetime | None
    last_audit_at: datetime | None
    last_audit_found: int | None


@dataclass(frozen=True, kw_only=True)
class Mailbox:
    address: str
    source: str
    kind: str
    tenant: str
    state: str
    """`active`, `paused` or `disconnected`."""
    reason: str | None
    """Why it is paused: `operator`, `cursor-expired`, `needs-reconnect` or `connected-twice`."""
    error: str | None
    remedy: str | None
    """The command that has it read again, while it is paused or disconnected."""
    start: datetime
    cursor: str
    synced_through: datetime
    watch_expires_at: datetime | None
    watch_error: str | None
    last_push_at: datetime | None
    last_audit_at: datetime | None
    last_audit_found: int
    tidy: TidySetting | None
    can_send: bool
    unread_folders: tuple[UnreadFolder, ...]
    """The folders that the last poll left out."""

    @classmethod
    def of(cls, row: MailboxRow, source: SourceRow) -> Self:
        derived: dict[str, Any] = {
            "source": source.name,
            "kind": source.kind,
            "tenant": source.tenant,
            "reason": row.pause_reason,
            "tidy": TidySetting.of(source),
            "can_send": row.largest_reply is not None and row.state != "disconnected",
            "unread_folders": unread_folders_of(row),
            "remedy": None if row.state == "active" else why_idle(row, source).command,
        }
        return cls(**derived, **{name: getattr(row, name) for name in cls.__dataclass_fields__.keys() - derived})


@dataclass(frozen=True, kw_only=True)
class Status:
    ok: bool
    problems: tuple[Problem, ...]
    """What needs a person, the worst first."""
    host_failures: tuple[HostFailure, ...]
    """The commonest errors of the host's hooks. They become problems once mail has waited for long."""
    more_host_failures: bool
    waiting_for_host: int
    """How many mails wait because of any of the host's failures."""
    sources: tuple[SourceStatus, ...]
    last_sweep_at: datetime | None
    pushes_dropped: int


def read_status(ledger: Ledger, health: Health, tenant: str | None) -> Status:
    health.try_to_alert()
    problems = tuple(problem for check in health.checks.failed(tenant) for problem in check.problems)
    totals, failures = ledger.tallies.totals(), host_failures(ledger, tenant)
    return Status(
        ok=not problems,
        problems=problems,
        host_failures=failures.commonest,
        more_host_failures=failures.more,
        waiting_for_host=failures.mails,
        sources=tuple(statuses(ledger, ledger.health.ids_by_name(tenant, "", None), totals).values()),
        last_sweep_at=ledger.periodic.last_run("review"),
        pushes_dropped=totals.get(INSTALLATION, {}).get("push-dropped", 0) if tenant is None else 0,
    )


def host_failures(ledger: Ledger, tenant: str | None, source_id: int | None = None) -> HostFailures:
    return ledger.host_failures.summed_up(tenant, HOST_FAILURES, source_id)


def statuses(ledger: Ledger, ids: Sequence[int], totals: dict[int, dict[str, int]]) -> dict[int, SourceStatus]:
    """Read the status of these sources, in the order of their ids."""
    rows, found = ledger.health, {}
    for batch in chunked(ids, BATCH):
        sources, mailboxes, backlogs = rows.sources(batch), rows.mailboxes(batch), rows.backlogs(batch)
        revoked, piles = rows.revoked_branches(batch), rows.piles(batch)
        for source in filter(None, map(sources.get, batch)):
            mailbox, backlog = mailboxes.get(source.id), backlogs[source.id]
            replies, tallies = piles[source.id], totals.get(source.id, {})
            of_replies = [name for name in tallies if name.startswith(OF_A_REPLY)]
            found[source.id] = SourceStatus(
                name=source.name,
                kind=source.kind,
                tenant=source.tenant,
                state=mailbox.state if mailbox else "revoked" if source.id in revoked else "active",
                reason=(mailbox.pause_reason or (mailbox.error and "failing")) if mailbox else None,
                waiting=backlog.waiting,
                oldest_waiting_since=backlog.oldest_waiting_since,
                dead=backlog.dead,
                totals={name: count for name, count in tallies.items() if name not in of_replies},
                queued_replies=replies["send"].replies,
                oldest_reply_queued_since=replies["send"].since,
                failed_replies=replies["failed"].replies,
                unknown_replies=replies["unknown"].replies,
                reply_totals={name.removeprefix(OF_A_REPLY): tallies[name] for name in of_replies},
                **{name: getattr(mailbox, name, None) for name in OF_A_MAILBOX},
            )
    return found
