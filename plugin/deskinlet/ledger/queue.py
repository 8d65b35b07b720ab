"""The queue: a row for each piece of pending work, and the one place that claims it, retries it and gives it up.

A worker claims work under a lease, and every write for a claim checks both. The row goes when its work is settled.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from typing import Any, Generic, NamedTuple, TypeVar

from peewee import SQL, fn

from deskinlet.clock import SKEW, Clock
from deskinlet.ledger import duties
from deskinlet.ledger.sources import Lease, SharedLease, is_free, new_id, tenant_of
from deskinlet.ledger.sql import Sql, pair_of
from deskinlet.ledger.statements import list_slot, slot
from deskinlet.ledger.tables import (
    ANY_PRIORITY,
    LIVE_PRIORITY,
    RETRY_PRIORITY,
    SourceRow,
    Table,
    WorkKind,
    WorkRow,
    to_moment,
)

FIRST_RETRY = timedelta(seconds=10)
LONGEST_RETRY = timedelta(minutes=15)
GIVE_UP_AFTER = timedelta(hours=72)
MIN_FAILURES = 8  # Age alone is not enough: a clock may have been slow, or no worker may have run for days.
MAX_LAPSES = 5
LAST_CHANCE = timedelta(minutes=10)
"""How long failing work still holds up its thread after other work has *passed* it, by succeeding meanwhile."""

Subject = TypeVar("Subject", bound=Table)

_OF_KIND = WorkRow.kind == slot("kind")
_OF_SOURCE = (_OF_KIND, WorkRow.source_id == slot("source_id"))
# Work that is set for after `too_late` is due now, since only a clock that ran ahead can have set such a time.
DUE = (WorkRow.due_at <= slot("now")) | (WorkRow.due_at > slot("too_late"))
_HAS_FAILED = WorkRow.failed_at.is_null(False)
_NOT_PASSED = (
    _OF_KIND,
    WorkRow.source_id.in_(SourceRow.select(SourceRow.id).where(SourceRow.tenant == slot("tenant"))),
    _HAS_FAILED,
    WorkRow.passed_at.is_null(),
    WorkRow.claim.is_null(),
)

ANY_DUE = WorkRow.select(SQL("1")).where(*_OF_SOURCE, DUE).limit(1)
ANY_UNTRIED = ANY_DUE.where(~_HAS_FAILED | (WorkRow.due_at <= slot("since")))
NOT_PASSED = WorkRow.select().where(*_NOT_PASSED)
OUTLOOK = SourceRow.select(fn.EXISTS(ANY_DUE), fn.EXISTS(NOT_PASSED)).where(SourceRow.id == slot("source_id"))
SOURCES_DUE = SourceRow.select(SourceRow.id).where(
    is_free(), SourceRow.id.in_(WorkRow.select(WorkRow.source_id).where(_OF_KIND, DUE))
)
SHARED_DUE = (
    WorkRow.select(WorkRow.kind, WorkRow.source_id)
    .where(WorkRow.kind.in_(["send", "file", "tell"]), DUE)
    .where(fn.EXISTS(SourceRow.select(SQL("1")).where(SourceRow.id == WorkRow.source_id, ~SourceRow.deleting)))
    .where((WorkRow.kind == "tell") | duties.is_free("send", WorkRow.source_id))
    .distinct()
)
ANY_FAILING = WorkRow.select(SQL("1")).where(*_OF_SOURCE, WorkRow.failures > 0).limit(1)
ANY_LIVE = WorkRow.select(SQL("1")).where(*_OF_SOURCE, WorkRow.priority == LIVE_PRIORITY).limit(1)
NEXT_DUE_AT = WorkRow.select(fn.MIN(WorkRow.due_at)).where(*_OF_SOURCE)
LAST_POSITION = WorkRow.select(fn.MAX(WorkRow.position)).where(*_OF_SOURCE, WorkRow.priority == LIVE_PRIORITY)
OF_SUBJECTS = WorkRow.select().where(_OF_KIND, WorkRow.subject_id.in_(list_slot("ids")))
_WAKE = WorkRow.update(due_at=slot("at")).where(WorkRow.due_at > slot("at"), WorkRow.claim.is_null())
WAKE = _WAKE.where(*_OF_SOURCE)
WAKE_HELD = WAKE.where(WorkRow.held_since.is_null(False))

UNTRIED: dict[str, object] = {
    "failures": 0,
    "lapses": 0,
    **dict.fromkeys(("claim", "failing_since", "held_since", "failed_at", "passed_at"), None),
}


class LostClaim(Exception):
    """Another worker or an operator has taken the work over. Nothing more may be written for it."""


@dataclass(frozen=True)
class Claim(Generic[Subject]):
    """A worker's hold on one piece of work."""

    work: WorkRow
    row: Subject
    """What the work is on, such as a delivery. `work` and `row` are as they stood before the claim."""
    lease: Lease
    """The lease under which it was claimed. The claim ends with it."""
    id: str
    at: datetime

    @property
    def source(self) -> SourceRow:
        return self.lease.source

    @property
    def follows_lapse(self) -> bool:
        """Whether the last worker that claimed this work died or stalled."""
        return self.work.claim is not None

    @property
    def kills_workers(self) -> bool:
        return self.follows_lapse and self.work.lapses + 1 >= MAX_LAPSES


class Due(NamedTuple, Generic[Subject]):
    """Work that is due, with its subject."""

    work: WorkRow
    row: Subject
    is_last: bool
    """Whether nothing else of its kind is due at its source."""


class Queue:
    def __init__(self, sql: Sql, clock: Clock, lease_seconds: float) -> None:
        self._sql = sql
        self._clock = clock
        self.on_added: Callable[[WorkKind, int], None] = lambda kind, source_id: None
        """Hears of new work, inside the transaction that adds it."""
        self._longest_wait = max(LONGEST_RETRY, timedelta(seconds=lease_seconds)) + SKEW

    def add(self, kind: WorkKind, subject_id: int, source_id: int, position: datetime, priority: int) -> None:
        """Queue work that is due at once. A source's work is done by `priority`, and then by `position`."""
        now, place = self._clock.now(), {"source_id": source_id, "priority": priority, "position": position}
        self._sql.insert(WorkRow, kind=kind, subject_id=subject_id, **place, queued_at=now, due_at=now)
        self.on_added(kind, source_id)

    def remove(self, kind: WorkKind, subject_id: int) -> None:
        """Drop work, whoever has claimed it."""
        self._sql.delete(WorkRow, {"kind": kind, "subject_id": subject_id})

    def remove_all(self, kind: WorkKind, source_id: int) -> None:
        self._sql.delete(WorkRow, {"kind": kind, "source_id": source_id})

    def restart(self, kind: WorkKind, subject_id: int, priority: int) -> None:
        """Make work due at once, forget its failures, and void any claim on it. It keeps its position."""
        work = {"kind": kind, "subject_id": subject_id}
        self._sql.update(WorkRow, work, **UNTRIED, attempts=0, priority=priority, due_at=self._clock.now())

    def of(self, kind: WorkKind, subject_ids: Collection[int]) -> dict[int, WorkRow]:
        rows = self._sql.rows(OF_SUBJECTS, kind=kind, ids=subject_ids) if subject_ids else []
        return {work.subject_id: work for work in rows}

    def due(
        self, kind: WorkKind, table: type[Subject], source_id: int, limit: int, lowest_priority: int = ANY_PRIORITY
    ) -> list[tuple[WorkRow, Subject]]:
        """A source's due work in its order, each with its subject from `table`."""
        return [pair_of(WorkRow, table, each) for each in self._due(kind, table, source_id, limit, lowest_priority)]

    def first_due(self, kind: WorkKind, table: type[Subject], source_id: int) -> Due[Subject] | None:
        found = self._due(kind, table, source_id, 2, ANY_PRIORITY)
        return Due(*pair_of(WorkRow, table, found[0]), is_last=len(found) == 1) if found else None

    def has_due(self, kind: WorkKind, source_id: int) -> bool:
        return bool(self._sql.column(ANY_DUE, kind=kind, source_id=source_id, **self.times()))

    def has_live(self, kind: WorkKind, source_id: int) -> bool:
        """Whether a source has work of `LIVE_PRIORITY`, due or not."""
        return bool(self._sql.column(ANY_LIVE, kind=kind, source_id=source_id))

    def has_failing(self, kind: WorkKind, source_id: int) -> bool:
        return bool(self._sql.column(ANY_FAILING, kind=kind, source_id=source_id))

    def has_untried(self, kind: WorkKind, source_id: int, since: datetime) -> bool:
        """Whether a source has due work that has never failed, or that was due already at `since`."""
        return bool(self._sql.column(ANY_UNTRIED, kind=kind, source_id=source_id, since=since, **self.times()))

    def outlook(self, kind: WorkKind, source: SourceRow) -> tuple[bool, bool]:
        """Return whether a source has due work, and whether its tenant has failing work for `pass_failing` to mark."""
        found = self._sql.tuples(OUTLOOK, kind=kind, source_id=source.id, tenant=source.tenant, **self.times())
        return (bool(found[0][0]), bool(found[0][1])) if found else (False, False)

    def sources_due(self, kind: WorkKind) -> list[int]:
        """The sources that have due work, and that are neither leased nor held."""
        return self._sql.column(SOURCES_DUE, kind=kind, **self.times())

    def due_for_replies(self, duty_times: Mapping[str, datetime]) -> list[tuple[WorkKind, int]]:
        """Each kind of work on replies that is due, with its source's id."""
        return [(kind, source_id) for kind, source_id in self._sql.tuples(SHARED_DUE, **{**duty_times, **self.times()})]

    def next_due_at(self, kind: WorkKind, source_id: int) -> datetime | None:
        earliest = self._sql.column(NEXT_DUE_AT, kind=kind, source_id=source_id)[0]
        return None if earliest is None else self.due_at(to_moment(earliest))

    def due_at(self, as_written: datetime) -> datetime:
        """Return a stored due time, or now if it lies so far ahead that a wrong clock must have set it."""
        times = self.times()
        return times["now"] if as_written > times["too_late"] else as_written

    def last_position(self, kind: WorkKind, source_id: int) -> datetime:
        return to_moment(self._sql.column(LAST_POSITION, kind=kind, source_id=source_id)[0] or 0)

    def claim(self, work: WorkRow, row: Subject, lease: Lease) -> Claim[Subject] | None:
        """Claim work. Returns None if it has changed since it was read, and raises if the lease is no longer ours."""
        claim = Claim(work, row, lease, new_id(), self._clock.now())
        unchanged = {name: getattr(work, name) for name in ("kind", "subject_id", "claim", "due_at", "attempts")}
        claimed: dict[str, object] = {"claim": claim.id, "attempts": work.attempts + 1}
        if isinstance(lease, SharedLease):
            claimed["due_at"] = lease.until
        if claim.follows_lapse:
            # After one crash, work keeps its place. Should it lapse again, the other work goes first.
            claimed |= {"lapses": work.lapses + 1, "priority": max(work.priority, RETRY_PRIORITY)}
        if self._sql.update(WorkRow, unchanged, lease.held, **claimed):
            return claim
        table, ours = lease.held
        if self._sql.get(table, **ours) is None:
            raise LostClaim
        return None

    def begin(self, claim: Claim[Any]) -> None:
        """Note that work is about to take a step that cannot be undone, so that a retry knows it may be done."""
        self._write(claim, {"begun": True})

    def finish(self, claim: Claim[Any]) -> None:
        if not self._sql.delete(WorkRow, _fence(claim), claim.lease.held):
            raise LostClaim

    def pass_on(self, claim: Claim[Any], kind: WorkKind, position: datetime) -> None:
        """Turn claimed work into fresh work of another kind on the same subject, as a fetch turns into a delivery."""
        now, place = self._clock.now(), {"priority": LIVE_PRIORITY, "position": position}
        self._write(claim, {"kind": kind, **UNTRIED, **place, "attempts": 0, "queued_at": now, "due_at": now})

    def is_hopeless(self, claim: Claim[Any]) -> bool:
        """Whether work that has just failed again has failed for long enough to be given up."""
        work, now = claim.work, self._clock.now()
        return now - (work.failing_since or now) >= GIVE_UP_AFTER and work.failures + 1 >= MIN_FAILURES

    def retry_later(self, claim: Claim[Any]) -> None:
        """Count a failure, and double the wait."""
        work, now = claim.work, self._clock.now()
        hung = now - claim.at > (claim.lease.until - claim.at) / 2  # An early retry would stall the source.
        wait = LONGEST_RETRY if hung else min(FIRST_RETRY * 2 ** min(work.failures, 10), LONGEST_RETRY)
        failing = {"failures": work.failures + 1, "failing_since": min(work.failing_since or now, now)}
        # A reply is tried again only when it surely has not gone, whereas half a tidying stays half done.
        begun = {"begun": False} if work.kind == "send" else {}
        self._after_failure(claim, wait, {**failing, **begun, "held_since": None, "priority": _of_retry(work)})

    def hold(self, claim: Claim[Any], wait: timedelta) -> None:
        """Put work off, as after a TryLater, and forget its earlier failures. Held work is never given up."""
        now = self._clock.now()
        held = {"failures": 0, "failing_since": None, "held_since": min(claim.work.held_since or now, now)}
        self._after_failure(claim, wait, held)

    def put_back(self, claim: Claim[Any], until: datetime | None = None) -> None:
        """Undo a claim without counting an attempt, since the work itself was not at fault.

        With `until`, the work waits until then, and its earlier failures are forgotten.
        """
        waiting = {**UNTRIED, "due_at": until} if until else {"claim": None, "due_at": claim.work.due_at}
        self._write(claim, {**waiting, "attempts": claim.work.attempts})

    def move_back(self, claim: Claim[Any], position: datetime) -> None:
        """Give claimed work a later position in its queue."""
        self._write(claim, {"position": position})

    def step_aside(self, claim: Claim[Any]) -> None:
        """Undo a claim on work that takes several slices, and let live work go first from now on."""
        self._write(claim, {"claim": None, "attempts": claim.work.attempts, "priority": _of_retry(claim.work)})

    def wake(self, kind: WorkKind, source_id: int) -> None:
        self._sql.run(WAKE, kind=kind, source_id=source_id, at=self._clock.now())

    def wake_one(self, kind: WorkKind, subject_id: int) -> None:
        self._sql.update(WorkRow, {"kind": kind, "subject_id": subject_id, "claim": None}, due_at=self._clock.now())

    def wake_held(self, kind: WorkKind, source_id: int, at: datetime) -> None:
        self._sql.run(WAKE_HELD, kind=kind, source_id=source_id, at=at)

    def forget_hold(self, kind: WorkKind, subject_id: int) -> None:
        """Clear `held_since` on unclaimed work, so that its next hold counts as its first.

        The row is read first, since even an update that matches nothing could lock work that another worker has.
        """
        unclaimed = {"kind": kind, "subject_id": subject_id, "claim": None}
        if (work := self._sql.get(WorkRow, **unclaimed)) and work.held_since:
            self._sql.update(WorkRow, unclaimed, held_since=None)

    def wake_waiting(self, kind: WorkKind, tenant: str | None) -> None:
        """Make due the work that has not failed itself, and only waits for other work."""
        waiting = WorkRow.kind == kind, ~_HAS_FAILED, WorkRow.claim.is_null(), WorkRow.due_at > self._clock.now()
        self._sql.run(WorkRow.update(due_at=self._clock.now()).where(*waiting, tenant_of(WorkRow.source_id, tenant)))

    def pass_failing(self, kind: WorkKind, tenant: str, at: datetime, but: Collection[int]) -> None:
        """Mark a tenant's failing work as *passed*: other work succeeded at the time `at`, so the host is up.

        That begins its `LAST_CHANCE`, by the end of which it is retried. `but` names the subjects to leave out, since
        they failed only after the success.
        """
        for work in self._sql.rows(NOT_PASSED, kind=kind, tenant=tenant):
            if work.subject_id not in but and (work.failing_since or work.held_since or at) <= at:
                unchanged = {"kind": kind, "subject_id": work.subject_id, "claim": None, "due_at": work.due_at}
                self._sql.update(
                    WorkRow, unchanged, passed_at=at, due_at=min(self.due_at(work.due_at), at + LAST_CHANCE)
                )

    def times(self) -> dict[str, datetime]:
        """The slots that the condition `DUE` takes."""
        now = self._clock.now()
        return {"now": now, "too_late": now + self._longest_wait}

    def _due(self, kind: WorkKind, table: type[Table], source_id: int, limit: int, lowest_priority: int) -> list[Any]:
        asked = {"kind": kind, "source_id": source_id, "lowest_priority": lowest_priority, "limit": limit}
        return self._sql.tuples(_next_due(table), **asked, **self.times())

    def _after_failure(self, claim: Claim[Any], wait: timedelta, columns: Mapping[str, object]) -> None:
        now = self._clock.now()
        passed_at = claim.work.passed_at and min(claim.work.passed_at, now)
        if passed_at and now < passed_at + LAST_CHANCE:
            wait = min(wait, passed_at + LAST_CHANCE - now)
        failed = {"claim": None, "lapses": 0, "failed_at": now, "passed_at": passed_at, "due_at": now + wait}
        self._write(claim, {**failed, **columns})

    def _write(self, claim: Claim[Any], columns: Mapping[str, object]) -> None:
        if not self._sql.update(WorkRow, _fence(claim), claim.lease.held, **columns):
            raise LostClaim


def has_had_last_chance(work: WorkRow) -> bool:
    """Whether work has failed again `LAST_CHANCE` or more after it was passed, and so holds up its thread no longer."""
    return bool(work.passed_at and work.failed_at and work.failed_at - work.passed_at >= LAST_CHANCE)


def _fence(claim: Claim[Any]) -> dict[str, object]:
    return {"kind": claim.work.kind, "subject_id": claim.work.subject_id, "claim": claim.id}


def _of_retry(work: WorkRow) -> int:
    """Return the priority of work after a failure. A failed fetch goes behind live ones, so the cursor can pass it."""
    return max(work.priority, RETRY_PRIORITY) if work.kind == "fetch" else LIVE_PRIORITY


@cache
def _next_due(table: Any) -> Any:
    return (
        WorkRow.select(WorkRow, table)
        .join(table, on=table.id == WorkRow.subject_id)
        .where(*_OF_SOURCE, WorkRow.priority <= slot("lowest_priority"), DUE)
        .order_by(WorkRow.priority, WorkRow.position, WorkRow.subject_id)
        .limit(slot("limit"))
    )
