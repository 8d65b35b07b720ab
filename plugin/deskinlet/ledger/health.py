"""The queries of the health checks, and the alerts that the checks have raised.

No query here gets slower as stored or suppressed mail piles up.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from peewee import SQL, Case, fn

from deskinlet.clock import EPOCH
from deskinlet.ledger.reply_tables import ReplyRow
from deskinlet.ledger.sources import of_tenant, tenant_of
from deskinlet.ledger.sql import Sql
from deskinlet.ledger.statements import list_slot
from deskinlet.ledger.states import WORK
from deskinlet.ledger.tables import (
    RETRY_PRIORITY,
    AlertRow,
    BranchRow,
    DeliveryRow,
    DutyKind,
    DutyRow,
    MailboxRow,
    SourceRow,
    TallyRow,
    WorkRow,
    to_moment,
)
from deskinlet.text import storable

Selection = Any
"""A query for the ids of sources. An index finds them without a look at the others."""

_OF_MAIL = WorkRow.kind.in_(list(WORK.values()))
FAILING = (WorkRow.kind == "deliver") & WorkRow.failed_at.is_null(False)
_DEAD = DeliveryRow.state == "dead"
_IDLE = MailboxRow.select(MailboxRow.source_id).where(MailboxRow.state.in_(("paused", "disconnected")))
# A backfill may wait days for its quota, and a mailbox that is not active is not meant to be fetched.
_EXPECTED = (WorkRow.priority <= RETRY_PRIORITY) & ((WorkRow.kind != "fetch") | WorkRow.source_id.not_in(_IDLE))

_COUNT = fn.COUNT(SQL("*"))
_EARLIEST_EXPECTED = [fn.MIN(Case(None, [(_EXPECTED, column)])) for column in (WorkRow.queued_at, WorkRow.due_at)]
WAITING_MAIL = (
    WorkRow.select(WorkRow.source_id, _COUNT, *_EARLIEST_EXPECTED)
    .where(_OF_MAIL, WorkRow.source_id.in_(list_slot("ids")))
    .group_by(WorkRow.source_id)
)
DEAD_MAIL = (
    DeliveryRow.select(DeliveryRow.source_id, _COUNT, fn.MIN(DeliveryRow.settled_at))
    .where(_DEAD)
    .group_by(DeliveryRow.source_id)
)
REPLIES_BY_STATE = (
    ReplyRow.select(ReplyRow.source_id, ReplyRow.state, _COUNT, fn.MIN(ReplyRow.settled_at))
    .where(ReplyRow.state.in_(["failed", "unknown"]), ReplyRow.source_id.in_(list_slot("ids")))
    .group_by(ReplyRow.source_id, ReplyRow.state)
)
REPLIES_BY_WORK = (
    WorkRow.select(WorkRow.source_id, WorkRow.kind, _COUNT, fn.MIN(WorkRow.queued_at), fn.MIN(WorkRow.due_at))
    .where(WorkRow.kind.in_(["send", "tell"]), WorkRow.source_id.in_(list_slot("ids")))
    .group_by(WorkRow.source_id, WorkRow.kind)
)
MAILBOXES = MailboxRow.select().where(MailboxRow.source_id.in_(list_slot("ids")))
ALERTS = AlertRow.select(AlertRow.code, AlertRow.source_id)


@dataclass(frozen=True)
class Backlog:
    waiting: int = 0
    dead: int = 0
    oldest_waiting_since: datetime | None = None
    next_due_at: datetime | None = None
    dead_since: datetime | None = None


class Pile(NamedTuple):
    """A count of a source's replies that are in one state, or that wait for one kind of work."""

    replies: int = 0
    since: datetime | None = None
    next_due_at: datetime | None = None


def paused(reason: str) -> Selection:
    return _mailboxes("paused", MailboxRow.pause_reason == reason)


def failing(since: datetime) -> Selection:
    """Select the mailboxes that have been failing from `since` or earlier, or whose error only a person can mend."""
    unwell = MailboxRow.failing_since.is_null(False)
    return _mailboxes("active", unwell, MailboxRow.blocked | (MailboxRow.failing_since <= since))


def duty_failing(kind: DutyKind, since: datetime) -> Selection:
    unwell = DutyRow.select(DutyRow.source_id).where(DutyRow.kind == kind, DutyRow.failing_since <= since)
    return unwell.where(DutyRow.source_id.not_in(_IDLE))


def replies_in(state: str) -> Selection:
    return ReplyRow.select(ReplyRow.source_id).where(ReplyRow.state == state).distinct()


def replies_waiting(since: datetime) -> Selection:
    return WorkRow.select(WorkRow.source_id).where(WorkRow.kind == "send", WorkRow.queued_at <= since).distinct()


def results_untold(since: datetime) -> Selection:
    return WorkRow.select(WorkRow.source_id).where(WorkRow.kind == "tell", WorkRow.failing_since <= since).distinct()


def audit_found() -> Selection:
    return _mailboxes("active", MailboxRow.last_audit_found > 0)


def watch_lapses(by: datetime, kinds: Collection[str]) -> Selection:
    return _mailboxes("active", MailboxRow.watch_expires_at < by, _of_kind(kinds))


def watch_refused(kinds: Collection[str]) -> Selection:
    unarmed = (MailboxRow.watch_expires_at.is_null(), MailboxRow.renew_at > EPOCH)
    return _mailboxes("active", *unarmed, MailboxRow.watch_error.is_null(False), _of_kind(kinds))


def unpushed(since: datetime, kinds: Collection[str]) -> Selection:
    return _mailboxes("active", MailboxRow.unpushed_since <= since, _of_kind(kinds))


def dead() -> Selection:
    return DeliveryRow.select(DeliveryRow.source_id).where(_DEAD).distinct()


def waiting() -> Selection:
    return WorkRow.select(WorkRow.source_id).where(_OF_MAIL).distinct()


def waiting_for_the_host(since: datetime) -> Selection:
    return waiting().where(FAILING, WorkRow.queued_at <= since)


def waiting_otherwise(since: datetime) -> Selection:
    for_the_host = WorkRow.source_id.in_(waiting_for_the_host(since))
    return waiting().where(~FAILING, WorkRow.queued_at <= since, _EXPECTED, ~for_the_host)


def burst(name: str, count: int, hours: Sequence[datetime]) -> Selection:
    tallies = TallyRow.select(TallyRow.source_id).where(
        TallyRow.name == name, TallyRow.hour.between(hours[0], hours[-1])
    )
    return tallies.group_by(TallyRow.source_id).having(fn.SUM(TallyRow.count) >= count)


def narrowed(selection: Selection, tenant: str | None, limit: int | None) -> Selection:
    return selection.where(tenant_of(selection.model.source_id, tenant)).limit(limit)


def _mailboxes(state: str, *conditions: object) -> Selection:
    return MailboxRow.select(MailboxRow.source_id).where(MailboxRow.state == state, *conditions)


def _of_kind(kinds: Collection[str]) -> object:
    return fn.EXISTS(SourceRow.select(SQL("1")).where(SourceRow.id == MailboxRow.source_id, SourceRow.kind.in_(kinds)))


class HealthRows:
    def __init__(self, sql: Sql) -> None:
        self._sql = sql

    def ids(self, selection: Selection, tenant: str | None, limit: int | None = None) -> list[int]:
        return self.selected(narrowed(selection, tenant, limit))

    def selected(self, selection: Selection, **slots: object) -> list[int]:
        return sorted(self._sql.column(selection, **slots))

    def sources(self, ids: Collection[int]) -> dict[int, SourceRow]:
        return {row.id: row for row in self._sql.with_ids(SourceRow, ids)}

    def mailboxes(self, ids: Collection[int]) -> dict[int, MailboxRow]:
        return {row.source_id: row for row in self._sql.rows(MAILBOXES, ids=ids)}

    def duties(self, kind: DutyKind, ids: Collection[int]) -> dict[int, DutyRow]:
        query = DutyRow.select().where(DutyRow.kind == kind, DutyRow.source_id.in_(ids))
        return {row.source_id: row for row in self._sql.rows(query)}

    def piles(self, ids: Collection[int]) -> dict[int, dict[str, Pile]]:
        """Each source's replies that are `failed` or `unknown`, and those with work to `send` or to `tell`."""
        piles: dict[int, dict[str, Pile]] = defaultdict(lambda: defaultdict(Pile))
        for query in (REPLIES_BY_STATE, REPLIES_BY_WORK):
            for source_id, name, replies, *times in self._sql.tuples(query, ids=ids):
                piles[source_id][name] = Pile(replies, *map(to_moment, times))
        return piles

    def revoked_branches(self, ids: Collection[int]) -> list[int]:
        revoked = (BranchRow.source_id.in_(ids), BranchRow.token_hash.is_null())
        return self._sql.column(BranchRow.select(BranchRow.source_id).where(*revoked))

    def ids_by_name(self, tenant: str | None, matching: str, limit: int | None) -> list[int]:
        """List the sources' ids in the order of their names.

        `matching` narrows them to those whose name contains it, or whose tenant has that name.
        """
        query = SourceRow.select(SourceRow.id).where(of_tenant(SourceRow.id, tenant))
        if text := storable(matching):
            query = query.where(SourceRow.name.contains(text) | (fn.LOWER(SourceRow.tenant) == fn.LOWER(text)))
        return self._sql.column(query.order_by(SourceRow.name, SourceRow.id).limit(limit))

    def count_sources(self, tenant: str | None) -> int:
        return int(self._sql.column(SourceRow.select(fn.COUNT(SQL("*"))).where(of_tenant(SourceRow.id, tenant)))[0])

    def count_waiting(self, tenant: str | None) -> int:
        return self._count(WorkRow, _OF_MAIL, tenant)

    def count_dead(self, tenant: str | None) -> int:
        return self._count(DeliveryRow, _DEAD, tenant)

    def count_mailboxes(self, tenant: str | None) -> Counter[str]:
        """Count the mailboxes in each state."""
        query = MailboxRow.select(MailboxRow.state, fn.COUNT(SQL("*"))).where(of_tenant(MailboxRow.source_id, tenant))
        return Counter(dict(self._sql.tuples(query.group_by(MailboxRow.state))))

    def backlogs(self, ids: Collection[int]) -> dict[int, Backlog]:
        waiting = {id: rest for id, *rest in self._sql.tuples(WAITING_MAIL, ids=ids)}
        dead = {id: rest for id, *rest in self._sql.tuples(DEAD_MAIL)}
        backlogs = {}
        for id in ids:
            mails, *times = waiting.get(id, (0, None, None))
            died, first_died_at = dead.get(id, (0, None))
            moments = (None if each is None else to_moment(each) for each in (*times, first_died_at))
            backlogs[id] = Backlog(mails, died, *moments)
        return backlogs

    def expects_mail(self) -> bool:
        """Say whether workers are needed: there is an active mailbox, a branch with a token, or waiting work."""
        branches = BranchRow.select(BranchRow.source_id).where(BranchRow.token_hash.is_null(False))
        return any(
            self.ids(selection, None, 1)
            for selection in (_mailboxes("active"), branches, waiting(), replies_in("queued"))
        )

    def alerts(self, codes: Collection[str] = ()) -> set[tuple[str, int]]:
        return set(self._sql.tuples(ALERTS.where(AlertRow.code.in_(codes)) if codes else ALERTS))

    def set_alert(self, code: str, source_id: int, *, active: bool) -> bool:
        """Raise or clear an alert, and say whether it was this process that made the change."""
        if active:
            return self._sql.insert_if_absent(AlertRow, code=code, source_id=source_id)
        return self._sql.run(AlertRow.delete().where(AlertRow.code == code, AlertRow.source_id == source_id)) > 0

    def _count(self, table: Any, which: Any, tenant: str | None) -> int:
        return int(
            self._sql.column(table.select(fn.COUNT(SQL("*"))).where(which, tenant_of(table.source_id, tenant)))[0]
        )
