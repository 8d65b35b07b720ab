"""Reads what the console's overview and source pages show. Only the sources on the page are read in full."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import chain

from deskinlet.errors import NotFound
from deskinlet.jobs.checks import FOR_PAGES, Checks, FailedCheck
from deskinlet.ledger import Ledger, health
from deskinlet.ledger.host_failures import HostFailures
from deskinlet.ledger.tables import SourceRow
from deskinlet.ledger.tallies import HOURS_A_DAY, INSTALLATION, OUTCOMES
from deskinlet.operations.status import SourceStatus, host_failures, statuses
from deskinlet.sending.ways import Way
from deskinlet.settings import Settings
from deskinlet.transports.reader import Blocked

EXAMPLES = 3
Day = list[dict[str, int]]
"""How often each outcome came about in each hour, the oldest first."""


@dataclass(frozen=True, kw_only=True)
class OverviewPage:
    failed_checks: Sequence[FailedCheck]
    host_failures: HostFailures
    waiting: int
    dead: int
    day: Day
    last_sweep_at: datetime | None
    source_count: int
    mailboxes: Counter[str]
    """How many mailboxes are in each state."""
    sources: Sequence[tuple[SourceStatus, Day]]

    @property
    def lacks_mailbox(self) -> bool:
        """Whether no mailbox is connected. A desk that never had one needs none while its mail comes another way."""
        if self.mailboxes:
            return set(self.mailboxes) == {"disconnected"}
        return not any(count for hour in self.day for count in hour.values())


@dataclass(frozen=True, kw_only=True)
class SourcePage:
    source: SourceStatus
    failed_checks: Sequence[FailedCheck]
    host_failures: HostFailures
    day: Day
    why_not_sending: str | None
    """None if the source is set up for sending."""


class Overview:
    def __init__(self, ledger: Ledger, checks: Checks, settings: Settings, tenant: str | None) -> None:
        self._ledger = ledger
        self._rows = ledger.health
        self._checks = checks
        self._settings = settings
        self._tenant = tenant

    def summary(self, start: int = 0, end: int = 50, *, matching: str = "", check: str = "") -> OverviewPage:
        """Tell how things stand, with a slice of the sources: the worst, those with mail waiting, the rest by name."""
        ledger, rows, tenant = self._ledger, self._rows, self._tenant
        failed_checks = self._checks.failed(tenant, patience=FOR_PAGES, explained=lambda ids: ids[:EXAMPLES])
        shown = self._in_order(failed_checks, end, matching, check)[start:end]
        hours = ledger.tallies.last_hours(HOURS_A_DAY)
        outcomes, days = ledger.tallies.outcomes(hours, tenant), self._days(shown)
        return OverviewPage(
            failed_checks=failed_checks,
            host_failures=self.host_failures(),
            waiting=self.waiting(),
            dead=rows.count_dead(tenant),
            day=[{name: outcomes[hour, name] for name in OUTCOMES} for hour in hours],
            last_sweep_at=ledger.periodic.last_run("review"),
            source_count=rows.count_sources(tenant),
            mailboxes=rows.count_mailboxes(tenant),
            sources=[(status, days[source_id]) for source_id, status in statuses(ledger, shown, {}).items()],
        )

    def waiting(self) -> int:
        return self._rows.count_waiting(self._tenant)

    def host_failures(self) -> HostFailures:
        return host_failures(self._ledger, self._tenant)

    def source(self, name: str, kind: str | None = None, tenant: str | None = None) -> SourcePage:
        """Tell how one source stands. An import may share a mailbox's name; without a kind, the mailbox is meant."""
        named = self._ledger.sources.named(name, self._tenant)
        if not (fit := [each for each in named if kind in (None, each.kind) and tenant in (None, each.tenant)]):
            raise NotFound("No source has that name. The overview lists them.")
        if len({each.tenant for each in fit}) > 1:
            raise NotFound("Several tenants have a source of that name. The overview lists them.")
        source = min(fit, key=lambda each: (each.name != name, not each.is_mailbox))
        failed_checks = self._checks.failed(
            source.tenant, patience=FOR_PAGES, explained=lambda ids: [source.id] * (source.id in ids)
        )
        return SourcePage(
            source=statuses(self._ledger, [source.id], self._ledger.tallies.totals(source.id))[source.id],
            failed_checks=[replace(each, ids=[source.id]) for each in failed_checks if each.problems],
            host_failures=host_failures(self._ledger, source.tenant, source.id),
            day=self._days([source.id])[source.id],
            why_not_sending=self._why_not_sending(source),
        )

    def _why_not_sending(self, source: SourceRow) -> str | None:
        try:
            Way(source, self._rows.mailboxes([source.id]).get(source.id)).require_right(self._settings)
        except Blocked as error:
            return str(error)
        return None

    def _in_order(self, failed_checks: Sequence[FailedCheck], end: int, matching: str, check: str) -> list[int]:
        """List the ids of the sources as they are shown, at least up to `end`."""
        by_name = self._rows.ids_by_name(self._tenant, matching, None if matching else end)
        if check:
            groups = [each.ids for each in failed_checks if each.name == check]
        else:
            groups = [*(each.ids for each in failed_checks), self._rows.ids(health.waiting(), self._tenant), by_name]
        ids, matches = dict.fromkeys(chain(*groups)), set(by_name)
        return [each for each in ids if each in matches or not (matching or each == INSTALLATION)]

    def _days(self, ids: Sequence[int]) -> dict[int, Day]:
        hours = {hour: position for position, hour in enumerate(self._ledger.tallies.last_hours(HOURS_A_DAY))}
        days: dict[int, Day] = {source_id: [{} for _ in hours] for source_id in ids}
        for (hour, source_id, name), count in self._ledger.tallies.by_hour(list(hours), ids).items():
            days[source_id][hours[hour]][name] = count
        return days
