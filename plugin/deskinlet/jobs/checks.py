"""The one set of checks behind `status`, /health, `on_alert`, the metrics and the console.

A source that fails a check has a problem. An alert tells the host that a problem has begun or ended.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple, get_args

from peewee import chunked

from deskinlet.clock import SKEW, Clock
from deskinlet.jobs import advice
from deskinlet.jobs.advice import WATCH_MARGIN, Advice, Facts
from deskinlet.ledger import Ledger, health
from deskinlet.ledger.health import Selection
from deskinlet.ledger.statements import slot
from deskinlet.ledger.tables import DutyRow, MailboxRow, SourceRow
from deskinlet.ledger.tallies import HOURS_A_DAY, INSTALLATION
from deskinlet.settings import Settings
from deskinlet_hostapi import SourceKind

LONGEST_WAIT = timedelta(minutes=15)
LONGEST_SWEEP_GAP = timedelta(minutes=5)
LATE_PUSH_GRACE = timedelta(minutes=5)
BURST = 10
BATCH = 500
OF_THE_INSTALLATION = ("clock-wrong", "sweep-stopped")


class Patience(NamedTuple):
    """How long a mailbox may fail before that is a problem, and for how many hours a burst stays one."""

    longest_failure: timedelta
    burst_hours: int


# Nobody should be woken for a rate limit, which may last 15 minutes. But whoever looks is told of it, and of the night.
FOR_ALERTS = Patience(timedelta(minutes=20), 2)
FOR_PAGES = Patience(-SKEW, HOURS_A_DAY)


class Check(NamedTuple):
    name: str
    code: str
    """The code of its alert, which several checks may share."""
    title: str
    failing: Selection
    advise: Callable[[Facts], Advice]


@dataclass(frozen=True, kw_only=True)
class Problem(Advice):
    """One source's failure of one check. It quotes neither mail nor the host's errors."""

    code: str
    source: str | None
    kind: str | None
    tenant: str | None
    """The source, its kind and its tenant are None for the installation itself."""
    message: str
    """All of the advice, as one text."""
    command: str | None
    """The first command among the steps."""


@dataclass(frozen=True)
class FailedCheck:
    """A check, with the sources that fail it."""

    name: str
    code: str
    title: str
    ids: Sequence[int]
    problems: Sequence[Problem] = ()
    """The problems of all those sources, or of the first few."""


class Checks:
    def __init__(self, ledger: Ledger, settings: Settings, clock: Clock) -> None:
        self._ledger = ledger
        self._rows = ledger.health
        self._watched = tuple(kind for kind in get_args(SourceKind) if settings.pushes(kind))
        self._clock = clock

    def failed(
        self,
        tenant: str | None = None,
        *,
        patience: Patience = FOR_ALERTS,
        limit: int | None = None,
        explained: Callable[[Sequence[int]], Sequence[int]] = list,
    ) -> list[FailedCheck]:
        """Run every check, and return those that fail, the worst first.

        Each has at most `limit` sources, and the problems of those that `explained` picks.
        """
        now, hours = self._clock.now(), self._ledger.tallies.last_hours(patience.burst_hours)
        failed = list(self._of_the_installation(now)) if tenant is None else []
        times = {
            "failing_since": now - patience.longest_failure,
            "waiting_since": now - LONGEST_WAIT,
            "unpushed_since": now - LATE_PUSH_GRACE,
            "lapses_by": now + WATCH_MARGIN,
            "first_hour": hours[0],
            "last_hour": hours[-1],
        }
        for check in _of_sources(self._watched, tenant, limit):
            if ids := self._rows.selected(check.failing, **times):
                facts = self._facts(explained(ids), hours)
                problems = [_problem(check.code, check.advise(each), each.source, now) for each in facts]
                failed.append(FailedCheck(check.name, check.code, check.title, ids, problems))
        return failed

    def _of_the_installation(self, now: datetime) -> Iterator[FailedCheck]:
        def failed(code: str, title: str, told: Advice) -> FailedCheck:
            return FailedCheck(code, code, title, [INSTALLATION], [_problem(code, told, None, now)])

        swept_at = self._ledger.periodic.last_run("review")
        if swept_at and swept_at > now + SKEW:
            yield failed("clock-wrong", "A clock is wrong", advice.clock_wrong(swept_at))
        if (swept_at is None or now - swept_at > LONGEST_SWEEP_GAP) and self._rows.expects_mail():
            yield failed("sweep-stopped", "No worker is running", advice.sweep_stopped(swept_at))

    def _facts(self, ids: Sequence[int], hours: Sequence[datetime]) -> Iterator[Facts]:
        for batch in chunked(ids, BATCH):
            mailboxes, backlogs = self._rows.mailboxes(batch), self._rows.backlogs(batch)
            bursts, tidying = self._ledger.tallies.bursts(hours, batch), self._rows.duties("tidy", batch)
            piles, sending = self._rows.piles(batch), self._rows.duties("send", batch)
            for id, source in sorted(self._rows.sources(batch).items()):
                duties = (tidying.get(id) or DutyRow(), sending.get(id) or DutyRow())
                yield Facts(source, mailboxes.get(id) or MailboxRow(), backlogs[id], bursts[id], *duties, piles[id])


@lru_cache(maxsize=32)  # Building their queries would be most of a review's work.
def _of_sources(watched: tuple[str, ...], tenant: str | None, limit: int | None) -> list[Check]:
    """List the checks of a source, the worst first. A new one needs a line here, its query and its advice."""
    long_ago, hours = slot("waiting_since"), (slot("first_hour"), slot("last_hour"))
    failing = health.failing(slot("failing_since"))
    host, waiting = health.waiting_for_the_host(long_ago), health.waiting_otherwise(long_ago)
    revoked, expired = health.paused("needs-reconnect"), health.paused("cursor-expired")
    twice, paused = health.paused("connected-twice"), health.paused("operator")
    unnotified = health.burst("after-stored-failed", 1, hours)
    forged, flood = health.burst("forged-token", BURST, hours), health.burst("rate-capped", BURST, hours)
    unwatched, lapsing = health.watch_refused(watched), health.watch_lapses(slot("lapses_by"), watched)
    silent = health.unpushed(slot("unpushed_since"), watched)
    untidy = health.duty_failing("tidy", slot("failing_since"))
    unsent, untold = health.replies_waiting(long_ago), health.results_untold(long_ago)
    refused, unknown = health.replies_in("failed"), health.replies_in("unknown")
    checks = [
        Check("revoked", "mailbox-needs-reconnect", "Credentials are refused", revoked, advice.revoked),
        Check("failing", "mailbox-failing", "A mailbox cannot be read", failing, advice.failing),
        Check("expired", "mailbox-paused", "History has expired", expired, advice.expired),
        Check("host", "mail-waiting", "Mail waits for the host", host, advice.host_failing),
        Check("waiting", "mail-waiting", "Mail waits", waiting, advice.waiting),
        Check("dead", "dead-letters", "Mail was given up", health.dead(), advice.dead),
        Check("unsent", "outgoing-stuck", "Replies wait", unsent, advice.unsent),
        Check("refused", "outgoing-stuck", "Replies have failed", refused, advice.failed_replies),
        Check("unknown", "outgoing-stuck", "Replies may not have gone out", unknown, advice.unknown_replies),
        Check("untold", "outgoing-stuck", "The host is not told of its replies", untold, advice.untold),
        Check("after-stored", "after-stored-failing", "Notifications were not sent", unnotified, advice.after_stored),
        Check("twice", "mailbox-paused", "An account is connected twice", twice, advice.connected_twice),
        Check("forged", "forged-tokens", "Reply tokens are forged", forged, advice.forged),
        Check("flood", "rate-capped", "Mail is past the rate cap", flood, advice.flood),
        Check("unwatched", "watch-lapsing", "A watch cannot be armed", unwatched, advice.lapsing),
        Check("lapsing", "watch-lapsing", "A watch is lapsing", lapsing, advice.lapsing),
        Check("silent", "push-silent", "No push comes", silent, advice.silent),
        Check("untidy", "tidying-failing", "A mailbox cannot be tidied", untidy, advice.untidy),
        Check("missed", "audit-found", "An audit found mail", health.audit_found(), advice.missed),
        Check("paused", "mailbox-paused", "Paused by an operator", paused, advice.paused),
    ]
    return [check._replace(failing=health.narrowed(check.failing, tenant, limit)) for check in checks]


def _problem(code: str, told: Advice, source: SourceRow | None, now: datetime) -> Problem:
    name, kind, tenant = (source.name, source.kind, source.tenant) if source else (None, None, None)
    next_try_at = told.next_try_at and max(told.next_try_at, now)
    since = told.since and f"This has lasted since {told.since:%Y-%m-%d %H:%M} UTC."
    next_try = next_try_at and f"The next try is at {next_try_at:%Y-%m-%d %H:%M} UTC."
    sentences = (told.summary, since, told.safety, next_try or "Nothing is tried again by itself.", *told.steps)
    return Problem(
        **vars(replace(told, next_try_at=next_try_at)),
        code=code,
        source=name,
        kind=kind,
        tenant=tenant,
        message=" ".join(str(each) for each in sentences if each),
        command=next((step.command for step in told.steps if step.command), None),
    )
