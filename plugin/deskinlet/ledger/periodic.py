"""Work that belongs to the whole installation, and is done by one worker at a time."""

from datetime import datetime, timedelta

from deskinlet.clock import SKEW, Clock
from deskinlet.ledger.sql import Sql
from deskinlet.ledger.statements import slot
from deskinlet.ledger.tables import PeriodicRow

LONGEST_WAIT = timedelta(days=1)
_DUE = (
    (PeriodicRow.due_at <= slot("now")) | (PeriodicRow.ran_at > slot("ahead")) | (PeriodicRow.due_at > slot("too_late"))
)
DUE = PeriodicRow.select(PeriodicRow.name).where(_DUE)
TAKE = PeriodicRow.update(due_at=slot("next")).where(PeriodicRow.name == slot("name"), _DUE)


class Periodic:
    def __init__(self, sql: Sql, clock: Clock) -> None:
        self._sql = sql
        self._clock = clock

    def due(self) -> list[str]:
        return self._sql.column(DUE, **self._times())

    def take(self, name: str, at_most: timedelta) -> bool:
        """Reserve due work for this worker, for `at_most` this long, and say whether it got it."""
        return self._sql.run(TAKE, name=name, next=self._clock.now() + at_most, **self._times()) > 0

    def interrupt(self, name: str) -> None:
        """Make unfinished work due again at once, so that any worker can carry it on."""
        self._sql.update(PeriodicRow, {"name": name}, due_at=self._clock.now())

    def finish(self, name: str, again_in: timedelta) -> None:
        now = self._clock.now()
        self._sql.update(PeriodicRow, {"name": name}, ran_at=now, due_at=now + again_in)

    def last_run(self, name: str) -> datetime | None:
        job = self._sql.get(PeriodicRow, name=name)
        return job.ran_at if job else None

    def _times(self) -> dict[str, datetime]:
        """Return the slots of `_DUE`, by which work is also due if a clock that ran ahead scheduled it."""
        now = self._clock.now()
        return {"now": now, "ahead": now + SKEW, "too_late": now + LONGEST_WAIT + SKEW}
