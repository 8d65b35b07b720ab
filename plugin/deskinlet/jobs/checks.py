"""The one set of checks behind `status`, /health, `on_alert`, the metrics and the console. The worst come first."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import get_args

from peewee import chunked

from deskinlet.clock import SKEW, Clock
from deskinlet.jobs.advice import WORDING, Facts
from deskinlet.ledger import Ledger, health
from deskinlet.ledger.health import Selection
from deskinlet.ledger.tables import MailboxRow, SourceRow
from deskinlet.ledger.tallies import INSTALLATION
from deskinlet.mailboxes.idle import Advice
from deskinlet.settings import Settings
from deskinlet_hostapi import SourceKind

LONGEST_WAIT = timedelta(minutes=15)
LONGEST_FAILURE = timedelta(minutes=20)  # Rate limits may last 15 minutes, and pass by themselves.
LONGEST_SWEEP_GAP = timedelta(minutes=5)
WATCH_MARGIN = timedelta(days=2)
LATE_PUSH_GRACE = timedelta(minutes=5)
BURST = 10
BATCH = 500
OF_THE_INSTALLATION = ("clock-wrong", "sweep-stopped")


@dataclass(frozen=True, kw_only=True)
class Problem:
    """It holds no word of a mail's or of the host's."""

    code: str
    source: str | None
    kind: str | None
    tenant: str | None
    """All three are None for the installation itself."""
    message: str
    """The summary and the command."""
    summary: str
    command: str | None


@dataclass(frozen=True)
class Trouble:
    """The sources that fail one check."""

    name: str
    code: str
    title: str
    ids: Sequence[int]
    problems: Sequence[Problem] = ()
    """Of all of them, or of the first few."""


class Checks:
    def __init__(self, ledger: Ledger, settings: Settings, clock: Clock) -> None:
        self._ledger = ledger
        self._rows = ledger.health
        self._watched = [kind for kind in get_args(SourceKind) if settings.pushes(kind)]
        self._clock = clock

    def troubles(
        self,
        tenant: str | None = None,
        *,
        limit: int | None = None,
        explained: Callable[[Sequence[int]], Sequence[int]] = list,
    ) -> list[Trouble]:
        """Each with at most `limit` sources, and with the problems of those that `explained` picks."""
        troubles = list(self._of_the_installation()) if tenant is None else []
        for name, selection in self._selections().items():
            if ids := self._rows.ids(selection, tenant, limit):
                code, title, advise = WORDING[name]
                problems = [_problem(code, advise(each), each.source) for each in self._facts(explained(ids))]
                troubles.append(Trouble(name, code, title, ids, problems))
        return troubles

    def _of_the_installation(self) -> Iterator[Trouble]:
        now, swept_at = self._clock.now(), self._ledger.periodic.last_run("review")
        if swept_at and swept_at > now + SKEW:
            advice = Advice(
                f"A worker swept at {swept_at:%Y-%m-%d %H:%M} UTC, which is yet to come. Set the clocks by NTP."
            )
            yield _own_trouble("clock-wrong", "A clock is wrong", advice)
        if (swept_at is None or now - swept_at > LONGEST_SWEEP_GAP) and self._rows.expects_mail():
            advice = Advice("No worker is sweeping, so mail waits.", "deskinlet worker")
            yield _own_trouble("sweep-stopped", "No worker is running", advice)

    def _selections(self) -> dict[str, Selection]:
        now, hours, watched = self._clock.now(), self._ledger.tallies.last_hours(2), self._watched
        return {
            "revoked": health.paused("needs-reconnect"),
            "failing": health.failing(now - LONGEST_FAILURE),
            "expired": health.paused("cursor-expired"),
            "host": health.waiting_for_the_host(now - LONGEST_WAIT),
            "waiting": health.waiting_otherwise(now - LONGEST_WAIT),
            "dead": health.dead(),
            "after-stored": health.burst("after-stored-failed", 1, *hours),
            "twice": health.paused("connected-twice"),
            "forged": health.burst("forged-token", BURST, *hours),
            "flood": health.burst("rate-capped", BURST, *hours),
            "unwatched": health.watch_refused(watched),
            "lapsing": health.watch_lapses(now + WATCH_MARGIN, watched),
            "silent": health.unpushed(now - LATE_PUSH_GRACE, watched),
            "missed": health.audit_found(),
            "paused": health.paused("operator"),
        }

    def _facts(self, ids: Sequence[int]) -> Iterator[Facts]:
        for batch in chunked(ids, BATCH):
            mailboxes, backlogs = self._rows.mailboxes(batch), self._rows.backlogs(batch)
            for source_id, source in sorted(self._rows.sources(batch).items()):
                yield Facts(source, mailboxes.get(source_id) or MailboxRow(), backlogs[source_id])


def _own_trouble(code: str, title: str, advice: Advice) -> Trouble:
    return Trouble(code, code, title, [INSTALLATION], [_problem(code, advice, None)])


def _problem(code: str, advice: Advice, source: SourceRow | None) -> Problem:
    name, kind, tenant = (source.name, source.kind, source.tenant) if source else (None, None, None)
    return Problem(
        code=code,
        source=name,
        kind=kind,
        tenant=tenant,
        message=str(advice),
        summary=advice.summary,
        command=advice.command,
    )
