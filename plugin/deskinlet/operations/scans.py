"""Runs an audit, a backfill or a rebaseline for an operator, and reports what the period holds."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from operator import methodcaller
from typing import Self

from deskinlet.errors import DeskinletError
from deskinlet.jobs.runner import Jobs
from deskinlet.ledger import Ledger
from deskinlet.ledger.scans import ScanKind
from deskinlet.ledger.tables import MILLISECOND, DeliveryRow, MailboxRow, SourceRow
from deskinlet.mailboxes import scan
from deskinlet.mailboxes.asking import Ask, asking
from deskinlet.mailboxes.budget import seconds_to_fetch
from deskinlet.mailboxes.idle import require_active
from deskinlet.mailboxes.readers import Readers
from deskinlet.mailboxes.refs import Seen
from deskinlet.progress import Progress
from deskinlet.times import read_period, read_time
from deskinlet.transports.reader import Ref, UnreadFolder

FAILURES_BEFORE_LEAVING = 6


@dataclass(frozen=True, kw_only=True)
class Fate:
    key: str
    provider_id: str
    state: str
    """A delivery's state, or `missing`."""
    reason: str | None


@dataclass(frozen=True, kw_only=True)
class ScanReport:
    kind: str
    address: str
    since: datetime
    until: datetime | None
    held: int
    """How many messages the mailbox holds for the period."""
    missing: int
    """How many of them the ledger lacks."""
    nearby: int = 0
    """How many more are dated just outside the period. Only a fetch tells whether they arrived in it."""
    estimated_seconds: int
    """How long the quota will take to fetch both."""
    found: int = 0
    """How many this scan brought in."""
    fates: dict[str, int]
    messages: tuple[Fate, ...]
    """Each message's fate; for an audit only."""
    unread_folders: tuple[UnreadFolder, ...] = ()
    """The scan cannot tell what these hold."""


@dataclass(frozen=True)
class Period:
    kind: ScanKind
    mailbox: MailboxRow
    since: datetime
    until: datetime | None
    timeout: float | None = None
    """How many seconds the provider has for its answers."""

    @classmethod
    def of_gap(cls, mailbox: MailboxRow, now: datetime, timeout: float | None) -> Self:
        return cls("rebaseline", mailbox, scan.gap_start(mailbox, now), None, timeout)

    @classmethod
    def of_audit(cls, mailbox: MailboxRow, now: datetime) -> Self:
        return cls("audit", mailbox, scan.audit_start(mailbox, now), now + MILLISECOND)

    @classmethod
    def of_backfill(
        cls, mailbox: MailboxRow, since: datetime | str, until: datetime | str | None, now: datetime
    ) -> Self:
        start: datetime | None = read_time(since, now)
        end = read_time(until, now, day_end=True) if until else None
        if start == end:  # Other ends are not widened to whole days, as an earlier system may have taken that mail.
            start, end = read_period(since, until, now)
        if not start or start >= (end or now):
            raise DeskinletError("The period is empty: since must lie before until, and in the past.")
        return cls("backfill", mailbox, start, end)


class Scans:
    def __init__(self, ledger: Ledger, readers: Readers, jobs: Jobs) -> None:
        self._ledger = ledger
        self._readers = readers
        self._clock = readers.clock
        self._work = jobs.work_on

    def run(self, period: Period, *, dry_run: bool, wait: bool, progress: Progress) -> ScanReport:
        self._require_readable(period)
        if dry_run or not wait:
            report = self._survey(period)
            if not dry_run:
                self.begin(period)
            return report
        scan_id = self.begin(period)
        self._follow(period, progress)
        return replace(self._survey(period), found=self._ledger.scans.get(scan_id).found)

    def begin(self, period: Period) -> int:
        """Record a scan for the workers."""
        self._require_readable(period)
        mailboxes, source_id, head = self._ledger.mailboxes, period.mailbox.source_id, None
        if period.kind == "rebaseline":
            with asking(self._ledger, self._readers, period.mailbox, period.timeout) as ask:
                head = ask(lambda reader: reader.profile()).cursor
        with self._ledger.transaction():
            opened = self._ledger.scans.open(source_id, period.kind, period.since, period.until, head)
            mailboxes.change(source_id, {"pause_reason": "cursor-expired"}, state="active", pause_reason=None)
            mailboxes.request_reconcile(source_id)
        return opened.id

    def _require_readable(self, period: Period) -> None:
        mended = ["cursor-expired"] if period.kind == "rebaseline" else []
        require_active(period.mailbox, self._ledger.sources.get(period.mailbox.source_id), *mended)

    def _follow(self, period: Period, progress: Progress) -> None:
        """Do the work here unless a worker has it. If this process ends, the workers carry on."""
        ledger, source_id, total = self._ledger, period.mailbox.source_id, 0
        while scans := [each for each in ledger.scans.unfinished(source_id) if each.kind == period.kind]:
            mailbox = ledger.mailboxes.get(source_id)
            require_active(mailbox, ledger.sources.get(source_id))
            if mailbox.failures >= FAILURES_BEFORE_LEAVING or mailbox.blocked:
                raise DeskinletError(f"{mailbox.error} The {period.kind} is recorded, and a worker will finish it.")
            remaining = sum(map(ledger.scans.untried, scans))
            total = max(total, remaining)
            progress(total - remaining, total or None)
            if max(mailbox.due_at, mailbox.free_at) > self._clock.now():
                self._clock.sleep(0.5)
            else:
                self._work(source_id)
        while self._work(source_id):
            pass
        progress(total, total)

    def _survey(self, period: Period) -> ScanReport:
        source = self._ledger.sources.get(period.mailbox.source_id)
        fates: Counter[str] = Counter()
        messages = []
        undated: dict[str, DeliveryRow | None] = {}
        with asking(self._ledger, self._readers, self._ledger.mailboxes.get(source.id), period.timeout) as ask:
            for id, row in self._held(ask, source, period, undated):
                lacking = scan.is_lacking(row, period.since, period.until)
                state, reason = ("missing", None) if row is None or lacking else (row.state, row.reason)
                fates[f"{state} ({reason})" if state == "suppressed" else state] += 1
                if period.kind == "audit":
                    messages.append(Fate(key=source.key(id), provider_id=id, state=state, reason=reason))
            unread = ask(lambda reader: reader.unread_folders())
        nearby = sum(row is None or row.state == "listed" for row in undated.values())
        return ScanReport(
            kind=period.kind,
            address=period.mailbox.address,
            since=period.since,
            until=period.until,
            held=fates.total(),
            missing=fates["missing"],
            nearby=nearby,
            estimated_seconds=seconds_to_fetch(
                self._readers.provider(source.kind).quota, fates["missing"] + fates["listed"] + nearby
            ),
            fates=dict(fates.most_common()),
            messages=tuple(messages),
            unread_folders=tuple(unread),
        )

    def _held(
        self, ask: Ask, source: SourceRow, period: Period, undated: dict[str, DeliveryRow | None]
    ) -> Iterator[tuple[str, DeliveryRow | None]]:
        """The period's mail: by its arrival if that is known, or else by the search. `undated` keeps the rest."""
        clock_error = self._readers.provider(source.kind).clock_error
        wide = scan.widened(period.kind, period.since, period.until, period.mailbox.start, clock_error)
        for ref, row in self._listing(ask, source, *wide):
            received_at = row.received_at if row and row.digest else ref.received_at
            since = period.since.replace(microsecond=0) if ref.received_at else period.since
            if received_at is None:
                undated[ref.id] = row
            elif scan.is_within(received_at, since, period.until):
                yield ref.id, row
        for ref, _ in self._listing(ask, source, period.since, period.until) if undated else ():
            if ref.id in undated:
                yield ref.id, undated.pop(ref.id)

    def _listing(
        self, ask: Ask, source: SourceRow, since: datetime, until: datetime | None
    ) -> Iterator[tuple[Ref, DeliveryRow | None]]:
        page, previous = None, set[str]()
        while True:
            refs, page = ask(methodcaller("search", since, until, page))
            seen = Seen.of(self._ledger, source, lambda *given: ask(methodcaller("tell_apart", *given)), refs)
            # Mail that arrives meanwhile can push the end of one page onto the next.
            yield from ((ref, seen.rows.get(ref.id)) for ref in seen.added if ref.id not in previous)
            previous = {ref.id for ref in seen.added}
            if not page:
                return
