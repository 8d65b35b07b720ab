"""Work that belongs to the whole installation, and is done by one worker at a time."""

from datetime import datetime, timedelta

from deskinlet.clock import Clock
from deskinlet.ledger.sql import Sql
from deskinlet.ledger.statements import slot
from deskinlet.ledger.tables import ChoreRow

DUE = ChoreRow.select(ChoreRow.name).where(ChoreRow.due_at <= slot("now"))
TAKE = ChoreRow.update(due_at=slot("next"), ran_at=slot("now")).where(
    ChoreRow.name == slot("name"), ChoreRow.due_at <= slot("now")
)


class Chores:
    def __init__(self, sql: Sql, clock: Clock) -> None:
        self._sql = sql
        self._clock = clock

    def due(self) -> list[str]:
        return self._sql.column(DUE, now=self._clock.now())

    def take(self, name: str, again_in: timedelta) -> bool:
        now = self._clock.now()
        return self._sql.run(TAKE, name=name, now=now, next=now + again_in) > 0

    def schedule(self, name: str, wait: timedelta) -> None:
        self._sql.update(ChoreRow, {"name": name}, due_at=self._clock.now() + wait)

    def last_run(self, name: str) -> datetime | None:
        chore = self._sql.get(ChoreRow, name=name)
        return chore.ran_at if chore else None
