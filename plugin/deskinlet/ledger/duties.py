"""Keeps the leases and failures of a source's duties: tidying, sending and listening.

Each duty has a lease of its own, so that it holds up no reading. After a failure it *rests*, and is not tried.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from peewee import SQL, fn

from deskinlet.clock import EPOCH, SKEW, Clock
from deskinlet.ledger.sources import Lease, new_id
from deskinlet.ledger.sql import Guard, Sql
from deskinlet.ledger.statements import slot
from deskinlet.ledger.tables import DutyKind, DutyRow, SourceRow

LONGEST_REST = timedelta(hours=1)
SOUND: dict[str, object] = {"failures": 0, "failing_since": None, "error": None}

# A lease or rest that ends after `duty_too_late` is ignored, since only a clock that ran ahead can have set it.
_BUSY = (DutyRow.free_at > slot("now")) & (DutyRow.free_at <= slot("duty_too_late"))
TAKE_LEASE = DutyRow.update(lease=slot("lease"), free_at=slot("until")).where(
    DutyRow.kind == slot("kind"), DutyRow.source_id == slot("source_id"), ~_BUSY
)


def is_free(kind: DutyKind, source_id: Any) -> Any:
    """The condition that a source's duty is neither leased nor resting. It takes the slots that `times` fills."""
    return ~fn.EXISTS(DutyRow.select(SQL("1")).where(DutyRow.kind == kind, DutyRow.source_id == source_id, _BUSY))


@dataclass(frozen=True)
class DutyLease(Lease):
    kind: DutyKind

    @property
    def held(self) -> Guard:
        return DutyRow, {"kind": self.kind, "source_id": self.source.id, "lease": self.id}


class Duties:
    def __init__(self, sql: Sql, clock: Clock, lease_seconds: float) -> None:
        self._sql = sql
        self._clock = clock
        self._longest_wait = max(LONGEST_REST, timedelta(seconds=lease_seconds)) + SKEW

    def get(self, kind: DutyKind, source_id: int) -> DutyRow:
        found = self._sql.get(DutyRow, kind=kind, source_id=source_id)
        return found or DutyRow(kind=kind, source_id=source_id, free_at=EPOCH)

    def is_busy(self, duty: DutyRow) -> bool:
        times = self.times()
        return times["now"] < duty.free_at <= times["duty_too_late"]

    def lease(self, kind: DutyKind, source: SourceRow, until: datetime, id: str | None = None) -> DutyLease | None:
        lease = DutyLease(source, id or new_id(), until, kind)
        mine = {"kind": kind, "source_id": source.id, "lease": lease.id}
        taken = self._sql.run(TAKE_LEASE, **mine, until=until, **self.times())
        return lease if taken or self._sql.insert_if_absent(DutyRow, **mine, free_at=until) else None

    def end_lease(self, lease: DutyLease) -> None:
        self._sql.update(*lease.held, lease=None, free_at=EPOCH)

    def rest(self, duty: DutyRow, until: datetime, **columns: object) -> None:
        """End the lease under which `duty` was read, and have the duty left alone until then."""
        which = {"kind": duty.kind, "source_id": duty.source_id}
        resting = {"lease": None, "free_at": min(until, self._clock.now() + LONGEST_REST), **columns}
        if not self._sql.update(DutyRow, {**which, "lease": duty.lease}, **resting) and duty.lease is None:
            self._sql.insert_if_absent(DutyRow, **which, **resting)

    def fail(self, duty: DutyRow, error: str, until: datetime) -> None:
        now = self._clock.now()
        self.rest(
            duty, until, failures=duty.failures + 1, failing_since=min(duty.failing_since or now, now), error=error
        )

    def succeed(self, duty: DutyRow) -> None:
        if duty.error:
            self._sql.update(DutyRow, {"kind": duty.kind, "source_id": duty.source_id}, **SOUND)
            duty.update_from(SOUND)

    def end_rest(self, source_id: int) -> None:
        """Have a source's duties tried again at once, since somebody may have mended the cause."""
        self._sql.update(DutyRow, {"source_id": source_id, "lease": None}, free_at=EPOCH)

    def reset(self, kind: DutyKind, source_id: int) -> None:
        """Forget a duty's failures and void its lease, so that the worker that held it can write no more."""
        self._sql.delete(DutyRow, {"kind": kind, "source_id": source_id})

    def times(self) -> dict[str, datetime]:
        now = self._clock.now()
        return {"now": now, "duty_too_late": now + self._longest_wait}
