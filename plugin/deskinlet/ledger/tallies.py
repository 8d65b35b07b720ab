"""Counts outcomes by the hour. The counts live in SQL, so they are right whichever process did the work."""

from collections import Counter, defaultdict
from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from peewee import fn

from deskinlet.clock import EPOCH, Clock
from deskinlet.ledger.sources import of_tenant
from deskinlet.ledger.sql import Sql
from deskinlet.ledger.statements import list_slot, slot
from deskinlet.ledger.tables import SourceRow, TallyRow, to_moment, to_stored

INSTALLATION = 0
# The sums over all sources are written once an hour is over, since workers would queue for a row that all added to.
EVERY_SOURCE = -1
OUTCOMES = ("stored", "suppressed", "failed", "dead", "gone", "after-stored-failed", "forged-token", "rate-capped")
SUMMED = "summed"  # Marks the last hour that has its sums.
HOUR = timedelta(hours=1)
HOURS_A_DAY = 24
LATE_COMMITS = timedelta(minutes=10)
KEPT_BY_THE_HOUR = timedelta(days=2)

_KEY = (TallyRow.hour, TallyRow.source_id, TallyRow.name)
_INSERT: Any = TallyRow.insert(hour=slot("hour"), source_id=slot("source_id"), name=slot("name"), count=slot("count"))
_INCREASE = {TallyRow.count: TallyRow.count + slot("count")}
ADD = _INSERT.on_conflict(conflict_target=_KEY, update=_INCREASE)
ADD_ON_MYSQL = _INSERT.on_conflict(update=_INCREASE)
BEING_DELETED = SourceRow.select(SourceRow.id).where(SourceRow.deleting).limit(1)
LAST_SUMMED = TallyRow.select(fn.MAX(TallyRow.hour)).where(TallyRow.name == SUMMED, TallyRow.hour < slot("before"))
_SUMS = (
    TallyRow.select(TallyRow.hour, TallyRow.name, fn.SUM(TallyRow.count))
    .where(TallyRow.hour.in_(list_slot("hours")))
    .group_by(TallyRow.hour, TallyRow.name)
)
WRITTEN_SUMS = _SUMS.where(TallyRow.source_id == EVERY_SOURCE)
SUMS_OF_SOURCES = _SUMS.where(TallyRow.source_id > INSTALLATION)


class Burst(NamedTuple):
    """How often something happened lately, and the hour in which it first did."""

    times: int = 0
    since: datetime | None = None


class Tallies:
    def __init__(self, sql: Sql, clock: Clock) -> None:
        self._sql = sql
        self._clock = clock

    def add(self, name: str, source_id: int = INSTALLATION) -> None:
        self._add(self.this_hour(), source_id, name, 1)

    def totals(self, source_id: int | None = None) -> dict[int, dict[str, int]]:
        """For one source or each, how often each thing has ever happened."""
        query = TallyRow.select(TallyRow.source_id, TallyRow.name, fn.SUM(TallyRow.count))
        query = query if source_id is None else query.where(TallyRow.source_id == source_id)
        totals: dict[int, dict[str, int]] = {}
        for source, name, count in self._sql.tuples(query.group_by(TallyRow.source_id, TallyRow.name)):
            totals.setdefault(source, {})[name] = int(count)
        return totals

    def last_hours(self, count: int) -> list[datetime]:
        """The beginnings of this hour and those before it, the oldest first."""
        this_hour = self.this_hour()
        return [this_hour - HOUR * back for back in reversed(range(count))]

    def by_hour(self, hours: Collection[datetime], ids: Collection[int]) -> Counter[tuple[datetime, int, str]]:
        query = TallyRow.select(*_KEY, TallyRow.count).where(TallyRow.hour.in_(hours), TallyRow.source_id.in_(ids))
        return Counter({(to_moment(hour), source, name): n for hour, source, name, n in self._sql.tuples(query)})

    def bursts(self, hours: Collection[datetime], ids: Collection[int]) -> dict[int, dict[str, Burst]]:
        """Sum up, for each of these sources, each thing that happened in these hours."""
        bursts: dict[int, dict[str, Burst]] = {id: defaultdict(Burst) for id in ids}
        for (hour, id, name), count in sorted(self.by_hour(hours, ids).items()):
            times, since = bursts[id][name]
            bursts[id][name] = Burst(times + count, since or hour)
        return bursts

    def outcomes(self, hours: Collection[datetime], tenant: str | None) -> Counter[tuple[datetime, str]]:
        """Count each outcome by the hour, for all of a tenant's sources together."""
        if tenant is not None:
            return self._sums(hours, _SUMS.where(of_tenant(TallyRow.source_id, tenant)))
        summed = self._summed_through()
        past = self._sums([hour for hour in hours if hour <= summed], WRITTEN_SUMS)
        return past + self._sums([hour for hour in hours if hour > summed], SUMS_OF_SOURCES)

    def sum_up(self) -> None:
        """Write the sums over all sources for the hours that are over.

        While a tenant is being deleted, the sums are dropped instead, so that a later call writes them without it.
        """
        if self._sql.column(BEING_DELETED):
            self._sql.run(TallyRow.delete().where(TallyRow.source_id == EVERY_SOURCE))
            return
        summed, over = self._summed_through(), self._clock.now() - HOUR - LATE_COMMITS
        hours = [hour for hour in self.last_hours(KEPT_BY_THE_HOUR // HOUR) if summed < hour <= over]
        if sums := hours and self._sums(hours, SUMS_OF_SOURCES):
            for (hour, name), count in [*sums.items(), ((hours[-1], SUMMED), 1)]:
                self._sql.insert_if_absent(TallyRow, hour=hour, source_id=EVERY_SOURCE, name=name, count=count)

    def fold(self, now: datetime, limit: int) -> int:
        """Merge a batch of old hourly counts into each source's counts for all time, and return the batch's size."""
        old = (TallyRow.hour > EPOCH, TallyRow.hour < now - KEPT_BY_THE_HOUR)
        rows = self._sql.rows(TallyRow.select().where(*old).limit(limit))
        with self._sql.transaction():
            for row in rows:
                same = (TallyRow.hour == row.hour, TallyRow.source_id == row.source_id, TallyRow.name == row.name)
                if self._sql.run(TallyRow.delete().where(*same)):
                    self._add(EPOCH, row.source_id, row.name, row.count)
        return len(rows)

    def this_hour(self) -> datetime:
        return self._clock.now().replace(minute=0, second=0, microsecond=0)

    def _summed_through(self) -> datetime:
        return to_moment(self._sql.column(LAST_SUMMED, before=self.this_hour())[0] or 0)

    def _sums(self, hours: Collection[datetime], query: Any) -> Counter[tuple[datetime, str]]:
        sums = self._sql.tuples(query, hours=list(map(to_stored, hours)))
        return Counter({(to_moment(hour), name): int(count) for hour, name, count in sums if name in OUTCOMES})

    def _add(self, hour: datetime, source_id: int, name: str, count: int) -> None:
        query = ADD_ON_MYSQL if self._sql.is_mysql else ADD
        self._sql.run(query, hour=hour, source_id=source_id, name=name, count=count)
