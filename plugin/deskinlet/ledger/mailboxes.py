"""Each mailbox's credentials, cursor and schedule, and the lease under which it is reconciled."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from peewee import SQL, Case, fn

from deskinlet.clock import EPOCH, SKEW, Clock
from deskinlet.errors import DeskinletError
from deskinlet.ledger.intake import NAMED
from deskinlet.ledger.sources import UNPROVEN, Lease, SourceRows, TenantDeleted, new_id, of_tenant
from deskinlet.ledger.sql import Guard, Sql, pair_of
from deskinlet.ledger.statements import slot
from deskinlet.ledger.tables import (
    ANY_PRIORITY,
    BACKFILL_PRIORITY,
    LIVE_PRIORITY,
    RECOVERED_PRIORITY,
    RETRY_PRIORITY,
    DeliveryRow,
    MailboxRow,
    ScanRow,
    SourceRow,
    WorkRow,
    to_moment,
)
from deskinlet.text import storable

UNTROUBLED: dict[str, object] = {
    "pause_reason": None,
    "error": None,
    "blocked": False,
    "failures": 0,
    "failing_since": None,
}
UNWATCHED: dict[str, object] = {
    "watch_expires_at": None,
    "watch_error": None,
    "unpushed_since": None,
    "renew_at": EPOCH,
}
DISCONNECTED = {"state": "disconnected", "credentials": None, "access_token": None, **UNTROUBLED, **UNWATCHED}
ABOVE_RECOVERED = (RECOVERED_PRIORITY + BACKFILL_PRIORITY) // 2  # Only a backfill's fetches have a higher number.
LATELY = timedelta(seconds=10)  # How far last_push_at may lag in a burst.

_ACTIVE = MailboxRow.state == "active"
RECORD_PUSH = MailboxRow.update(
    requests=MailboxRow.requests + 1, due_at=EPOCH, last_push_at=slot("now"), unpushed_since=None
).where(MailboxRow.source_id == slot("id"))
# A request that no run has begun to serve covers every push that follows it.
_PENDING = (
    (MailboxRow.requests != MailboxRow.served)
    & MailboxRow.lease.is_null()
    & (MailboxRow.due_at <= slot("now"))
    & (MailboxRow.last_push_at > slot("lately"))
)
_WITH_SOURCE = MailboxRow.select(MailboxRow, SourceRow).join(SourceRow, on=SourceRow.id == MailboxRow.source_id)
WITH_ADDRESS = _WITH_SOURCE.where(MailboxRow.address == slot("address"))
NAMED_IN_TENANT = (
    SourceRow.select(SourceRow, MailboxRow)
    .left_outer_join(MailboxRow, on=MailboxRow.source_id == SourceRow.id)
    .where(SourceRow.tenant == slot("tenant"), ~SourceRow.deleting)
    .where(
        (SourceRow.name == slot("name"))
        | (slot("lower") == fn.LOWER(SourceRow.name))
        | (SourceRow.renamed_to == slot("lower"))
    )
)
# With the state as a condition, SQLite would go through all active mailboxes, and not by the address.
WATCHED_AT = WITH_ADDRESS.select(MailboxRow.source_id, _ACTIVE, _PENDING).where(SourceRow.kind.not_in(UNPROVEN))

# Whatever a clock scheduled while it ran ahead is due at once.
_AHEAD = MailboxRow.scheduled_at > slot("ahead")
_ACTIVE_IDS = MailboxRow.select(MailboxRow.source_id).where(_ACTIVE)
DUE = _ACTIVE_IDS.where(MailboxRow.due_at <= slot("now"), MailboxRow.free_at <= slot("now")) | _ACTIVE_IDS.where(_AHEAD)
TAKE_OVER_LEASE = MailboxRow.update(lease=slot("lease"), free_at=slot("until"), scheduled_at=slot("now")).where(
    MailboxRow.source_id == slot("id"), _ACTIVE, (MailboxRow.free_at <= slot("now")) | _AHEAD
)
TAKE_LEASE = TAKE_OVER_LEASE.where(MailboxRow.lease.is_null())

_FETCHES = WorkRow.select(SQL("1")).where(WorkRow.kind == "fetch", WorkRow.source_id == slot("id"))
_SCANS = ScanRow.select(SQL("1")).where(ScanRow.source_id == slot("id"), ScanRow.stage.in_(ScanRow.STAGES[:-1]))
LEASED = _WITH_SOURCE.select_extend(fn.EXISTS(_FETCHES), fn.EXISTS(_SCANS)).where(MailboxRow.source_id == slot("id"))

_SCANNED = DeliveryRow.select(DeliveryRow.id).where(*NAMED)
_FETCHED_BY_SCAN = (WorkRow.kind == "fetch", WorkRow.priority > RETRY_PRIORITY)
MAKE_LIVE = DeliveryRow.update(origin="live").where(
    *NAMED, DeliveryRow.state == "listed", DeliveryRow.scan_id.is_null(False)
)
FETCH_AS_LIVE = WorkRow.update(
    priority=Case(None, [(WorkRow.failures + WorkRow.lapses > 0, RETRY_PRIORITY)], LIVE_PRIORITY)
).where(*_FETCHED_BY_SCAN, WorkRow.subject_id.in_(_SCANNED))
LEAVE_SCAN = DeliveryRow.update(scan_id=None).where(*NAMED)

UNFETCHED = _FETCHES.where(
    WorkRow.priority < slot("priority"),
    WorkRow.failures < slot("failures"),
    (WorkRow.subject_id < slot("subject_id")) | (WorkRow.position < slot("position")),
)
HAS_UNREAD = _ACTIVE_IDS.where(
    MailboxRow.source_id == slot("id"),
    fn.EXISTS(UNFETCHED) | MailboxRow.incomplete_since.between(slot("since"), slot("now")),
)


class Holder(NamedTuple):
    mailbox: MailboxRow
    source: SourceRow


class LostLease(Exception):
    """The lease lapsed, or an operator paused, disconnected or reconnected the mailbox, or cancelled its scan."""


@dataclass(frozen=True)
class MailboxLease(Lease):
    mailbox: MailboxRow
    """The mailbox's row, which `MailboxRows.write` keeps up to date."""
    follows_lapse: bool
    """Whether the last holder died or stalled."""
    has_fetches: bool
    has_scans: bool
    """Whether it had queued fetches, and unfinished scans, when the lease was taken."""

    @property
    def held(self) -> Guard:
        return MailboxRow, {"source_id": self.source.id, "lease": self.id}


class MailboxRows:
    def __init__(self, sql: Sql, clock: Clock, sources: SourceRows) -> None:
        self._sql = sql
        self._clock = clock
        self._sources = sources

    def add(self, source_id: int, address: str, head: str, now: datetime) -> bool:
        """Add a mailbox, as yet disconnected, whose start is now and whose cursor is `head`."""
        cursor = {"cursor": head, "synced_through": now, "start": now, "exact_start": False}
        schedule = dict.fromkeys(("free_at", "due_at", "poll_at", "renew_at", "audit_at", "identified_at"), EPOCH)
        return self._sql.insert_if_absent(
            MailboxRow, source_id=source_id, address=address, state="disconnected", **cursor, **schedule
        )

    def get(self, source_id: int) -> MailboxRow:
        if mailbox := self._sql.get(MailboxRow, source_id=source_id):
            return mailbox
        raise TenantDeleted

    def find(self, address: str, kind: str | None = None, tenant: str | None = None) -> MailboxRow | None:
        """Find a mailbox by today's address, or else by the one that it was first connected under."""
        found = [each for each in self.holders(address) if _fits(each.source, kind, tenant)]
        if not found:
            sources = (each for each in self._sources.named(address, tenant) if _fits(each, kind, tenant))
            found = [Holder(row, each) for each in sources if (row := self._sql.get(MailboxRow, source_id=each.id))]
        found = [each for each in found if each.mailbox.state != "disconnected"] or found
        if len({each.source.tenant for each in found}) > 1:
            raise DeskinletError("Several tenants have a mailbox with that address. Name one with --tenant.")
        return found[0].mailbox if found else None

    def holders(self, address: str) -> list[Holder]:
        """Every tenant's mailbox that has this address today."""
        return [Holder(*each) for each in self._sql.pairs(WITH_ADDRESS, MailboxRow, SourceRow, address=address.lower())]

    def sources_named(self, name: str, tenant: str) -> list[tuple[SourceRow, MailboxRow | None]]:
        """A tenant's sources of this name, each with its mailbox if it is one."""
        asked = {"name": storable(name), "lower": storable(name).lower(), "tenant": tenant}
        found = self._sql.pairs(NAMED_IN_TENANT, SourceRow, MailboxRow, **asked)
        return [(source, mailbox if mailbox.source_id else None) for source, mailbox in found]

    def rivals(self, address: str, kind: str, tenant: str) -> list[Holder]:
        """List the mailboxes with this address that conflict with one of this kind and tenant.

        A tenant has one mailbox for an address. Two tenants conflict only if both proved the address, which an IMAP
        login does not.
        """
        return [
            each
            for each in self.holders(address)
            if each.source.tenant == tenant or {kind, each.source.kind}.isdisjoint(UNPROVEN)
        ]

    def all(self, tenant: str | None = None) -> list[MailboxRow]:
        return self._sql.rows(
            MailboxRow.select().where(of_tenant(MailboxRow.source_id, tenant)).order_by(MailboxRow.address)
        )

    def change(self, source_id: int, unchanged: Mapping[str, object] | None = None, /, **changes: object) -> bool:
        """Write to a mailbox's row without a lease, if it still has the values in `unchanged`. Says whether it did."""
        return self._sql.update(MailboxRow, {"source_id": source_id, **(unchanged or {})}, **changes)

    def rename(self, source: SourceRow, address: str) -> None:
        """Give a mailbox its new address. A disconnected mailbox that has the address gives it up."""
        for other, _ in self.rivals(address, source.kind, source.tenant):
            if other.source_id != source.id and other.state == "disconnected":
                self.retire(other)
        self.change(source.id, address=address)
        self._sql.update(SourceRow, {"id": source.id}, renamed_to=address)

    def retire(self, mailbox: MailboxRow) -> None:
        """Disconnect a mailbox, and free its address for another."""
        self.change(
            mailbox.source_id, **DISCONNECTED, address=f"{mailbox.address[:220]} (replaced {mailbox.source_id})"
        )

    def unread_since(self, mailbox: MailboxRow) -> datetime:
        """Return the earliest time from which the mailbox may hold mail that has not been fetched, backfills aside."""
        fetches = (WorkRow.kind == "fetch", WorkRow.source_id == mailbox.source_id, WorkRow.priority < ABOVE_RECOVERED)
        earliest = self._sql.column(WorkRow.select(fn.MIN(WorkRow.position)).where(*fetches))[0]
        return min(mailbox.synced_through, to_moment(earliest)) if earliest else mailbox.synced_through

    def has_unread_before(self, work: WorkRow, *, backfilled: bool, failures: int, since: datetime) -> bool:
        """Say whether an active mailbox may yet bring a mail that came before this one.

        It may if an earlier mail's fetch has failed fewer than `failures` times, or if a poll began to leave out a
        folder after `since`. A backfill's fetches count only if this mail was `backfilled` too.
        """
        before = {"subject_id": work.subject_id, "position": work.position, "failures": failures}
        times = {"since": since, "now": self._clock.now()}
        priority = ANY_PRIORITY if backfilled else ABOVE_RECOVERED
        return bool(self._sql.column(HAS_UNREAD, id=work.source_id, priority=priority, **before, **times))

    def is_taken(self, address: str, source: SourceRow) -> bool:
        """Whether another connected mailbox has the address."""
        rivals = self.rivals(address, source.kind, source.tenant)
        return any(other.source_id != source.id and other.state != "disconnected" for other, _ in rivals)

    def record_push(self, address: str) -> int | None:
        """Note that a reconcile is wanted. Returns the source's id, or None if no active mailbox has the address."""
        now = self._clock.now()
        found = self._sql.tuples(WATCHED_AT, address=address.lower(), now=now, lately=now - LATELY)
        for source_id, is_active, is_pending in found:
            if is_active:
                if not is_pending:
                    self.record_push_for(source_id)
                return int(source_id)
        return None

    def record_push_for(self, source_id: int) -> None:
        self._sql.run(RECORD_PUSH, id=source_id, now=self._clock.now())

    def request_reconcile(self, source_id: int | None = None, *, end_backoff: bool = False) -> None:
        """Have one mailbox, or every one, look for mail at once."""
        which = _ACTIVE if source_id is None else MailboxRow.source_id == source_id
        self._sql.run(MailboxRow.update(requests=MailboxRow.requests + 1, due_at=EPOCH).where(which))
        if end_backoff:
            self._sql.run(MailboxRow.update(free_at=EPOCH).where(which, MailboxRow.lease.is_null()))

    def due(self) -> list[int]:
        return self._sql.column(DUE, **self._times())

    def lease(self, source_id: int, until: datetime) -> MailboxLease | None:
        asked = {"id": source_id, "lease": (lease_id := new_id()), "until": until, **self._times()}
        if (lapsed := not self._sql.run(TAKE_LEASE, **asked)) and not self._sql.run(TAKE_OVER_LEASE, **asked):
            return None
        for *values, has_fetches, has_scans in self._sql.tuples(LEASED, id=source_id):
            mailbox, source = pair_of(MailboxRow, SourceRow, values)
            return MailboxLease(source, lease_id, until, mailbox, lapsed, bool(has_fetches), bool(has_scans))
        return None

    def write(self, lease: MailboxLease, /, **changes: object) -> None:
        """Change a leased mailbox. It raises unless the lease is still ours, and no operator has stepped in."""
        mailbox = lease.mailbox
        fence = {"lease": lease.id, "state": "active", "credentials": mailbox.credentials}
        changes["revision"] = mailbox.revision + 1
        if not self.change(mailbox.source_id, fence, **changes):
            raise LostLease
        mailbox.update_from(changes)

    def end_lease(self, lease: MailboxLease, due_at: datetime, free_at: datetime = EPOCH) -> bool:
        """End the lease, and say whether a poll was requested meanwhile. If so, the mailbox stays due at once."""
        source_id, mine = lease.source.id, {"lease": lease.id}
        freed = {"lease": None, "free_at": free_at, "scheduled_at": self._clock.now()}
        seen = {**mine, "requests": lease.mailbox.requests}
        if self.change(source_id, seen, **freed, due_at=due_at):
            return False
        return self.change(source_id, mine, **freed)

    def promote(self, lease: MailboxLease, provider_ids: Collection[str]) -> None:
        """Treat as live the mail that a scan listed first and a poll has now named. No audit reports it as missed."""
        for query in (MAKE_LIVE, LEAVE_SCAN, FETCH_AS_LIVE):
            self._sql.run(query, source_id=lease.source.id, provider_ids=provider_ids)

    def latest_fetched(self, source_id: int, limit: int) -> list[DeliveryRow]:
        fetched = DeliveryRow.select().where(DeliveryRow.source_id == source_id, DeliveryRow.digest.is_null(False))
        return self._sql.rows(fetched.order_by(DeliveryRow.received_at.desc()).limit(limit))

    def _times(self) -> dict[str, datetime]:
        now = self._clock.now()
        return {"now": now, "ahead": now + SKEW}


def _fits(source: SourceRow, kind: str | None, tenant: str | None) -> bool:
    return kind in (None, source.kind) and tenant in (None, source.tenant)
