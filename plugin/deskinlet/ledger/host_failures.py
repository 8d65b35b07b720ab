"""Sums up the mail that waits because the host fails, by the error that it raises."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from peewee import SQL, Case, fn

from deskinlet.ledger.health import FAILING
from deskinlet.ledger.sources import LONGEST_HOLD, of_tenant
from deskinlet.ledger.sql import Sql
from deskinlet.ledger.tables import (
    MILLISECOND,
    DeliveryRow,
    SourceRow,
    WorkRow,
    to_moment,
)

_UNTRIED = (WorkRow.kind == "deliver") & WorkRow.failed_at.is_null()
# A mail that the host puts off holds up its whole source, but only for so long.
_HOLDING = FAILING & (WorkRow.held_since > WorkRow.failed_at - LONGEST_HOLD // MILLISECOND)


@dataclass(frozen=True, kw_only=True)
class HostFailure:
    """The mail that waits because of one error of the host's. The error may quote mail, so it is never logged."""

    error: str
    key: str
    """The key of the first mail on which the host raised it."""
    mails: int
    """How many mails wait because of it, including those that wait untried behind a TryLater."""
    sources: int


@dataclass(frozen=True, kw_only=True)
class HostFailures:
    """All the mail that waits because the host fails."""

    commonest: tuple[HostFailure, ...] = ()
    more: bool = False
    mails: int = 0
    since: datetime | None = None
    next_try_at: datetime | None = None


class HostFailureRows:
    def __init__(self, sql: Sql) -> None:
        self._sql = sql

    def summed_up(self, tenant: str | None, limit: int, source_id: int | None = None) -> HostFailures:
        """Count the mail that waits for a failing host, and name the `limit` commonest errors."""
        whose = of_tenant(WorkRow.source_id, tenant) if source_id is None else WorkRow.source_id == source_id
        rows = self._sql.tuples(_failing_by_cause_and_source().where(whose))
        if not rows:
            return HostFailures()
        untried = WorkRow.select(WorkRow.source_id, fn.COUNT(SQL("*"))).where(_UNTRIED, whose)
        behind = dict(self._sql.tuples(untried.group_by(WorkRow.source_id)))
        mails: Counter[str] = Counter()
        firsts: dict[str, list[int]] = defaultdict(list)
        for first, cause, source, count, is_holding, *_ in sorted(rows):
            mails[cause] += count + (behind.pop(source, 0) if is_holding else 0)
            firsts[cause].append(first)
        commonest = (self._described(firsts[cause], count) for cause, count in mails.most_common(limit))
        return HostFailures(
            commonest=tuple(filter(None, commonest)),
            more=len(mails) > limit,
            mails=mails.total(),
            since=to_moment(min(since for *_, since, _, _ in rows)),
            next_try_at=to_moment(min(max(due_at, held_until) for *_, due_at, held_until in rows)),
        )

    def _described(self, firsts: Sequence[int], mails: int) -> HostFailure | None:
        """Describe an error by the first mail that met it, or return None if that has been stored meanwhile.

        `firsts` has the id of the first such mail at each source, the earliest first.
        """
        row = self._sql.get(DeliveryRow, id=firsts[0])
        if row and row.error and (source := self._sql.get(SourceRow, id=row.source_id)):
            return HostFailure(error=row.error, key=source.key(row.provider_id), mails=mails, sources=len(firsts))
        return None


def _failing_by_cause_and_source() -> Any:
    return (
        WorkRow.select(
            fn.MIN(WorkRow.subject_id),
            DeliveryRow.cause,
            WorkRow.source_id,
            fn.COUNT(SQL("*")),
            fn.MAX(Case(None, [(_HOLDING, 1)], 0)),
            fn.MIN(fn.COALESCE(WorkRow.failing_since, WorkRow.held_since, WorkRow.failed_at)),
            fn.MIN(WorkRow.due_at),
            fn.MAX(Case(None, [(SourceRow.lease.is_null(), SourceRow.free_at)], 0)),
        )
        .join(DeliveryRow, on=DeliveryRow.id == WorkRow.subject_id)
        .join(SourceRow, on=SourceRow.id == WorkRow.source_id)
        .where(FAILING)
        .group_by(DeliveryRow.cause, WorkRow.source_id)
    )
