"""`inlet.jobs`: the same job functions for RQ workers, for a worker without Redis, and for commands."""

import random
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import datetime, timedelta
from functools import cache, partial
from threading import Event

from deskinlet import log
from deskinlet.clock import EPOCH
from deskinlet.database import PerThread
from deskinlet.jobs.health import Health
from deskinlet.jobs.purge import purge
from deskinlet.jobs.queue import Hints, Job, JobKind, Urgent
from deskinlet.jobs.time_limit import Remedy, time_limit
from deskinlet.ledger import Ledger
from deskinlet.ledger.desks import Desk
from deskinlet.ledger.sources import TenantDeleted
from deskinlet.ledger.tables import SourceRow, WorkKind
from deskinlet.mailboxes.listeners import Listeners
from deskinlet.mailboxes.readers import Readers
from deskinlet.mailboxes.reconcile import Reconcile
from deskinlet.mailboxes.tidy import Tidy
from deskinlet.pipeline.delivery import Pipeline
from deskinlet.pipeline.dispatch import Dispatch
from deskinlet.pipeline.host import Host
from deskinlet.sending.courier import Courier
from deskinlet.sending.telling import Telling
from deskinlet.slices import SLICE_SECONDS, Slice

SWEEP = Job("sweep")
SWEEP_SECONDS = 2
REVIEW_EVERY = timedelta(seconds=10)
BESIDE_READING = ("send", "tell", "tidy")
JOB_FOR: dict[str, JobKind] = {"send": "send", "file": "send", "tell": "tell"}
"""The job that does each kind of work on replies."""


class Jobs(PerThread):
    def __init__(self, ledger: Ledger, host: Host, readers: Readers, pipeline: Pipeline, health: Health) -> None:
        super().__init__()
        ledger.queue.on_added = self._see_to
        self.hints = Hints(readers.settings)
        self.stopping = Event()
        """Once this is set, a job ends after the message in hand."""
        self.listeners = Listeners(ledger, readers)
        self._ledger = ledger
        self._host = host
        self._readers = readers
        self._pipeline = pipeline
        self._health = health
        self._settings = readers.settings
        self._clock = readers.clock
        self._swept_at = EPOCH

    @contextmanager
    def working(self) -> Iterator[None]:
        with self._host.context(), self._ledger.bridge.outermost():
            yield

    @contextmanager
    def time_limited(self, *, interrupted: Remedy | None = None, stuck: Remedy | None = None) -> Iterator[None]:
        """Limit the time of each job in this block. Inside another such block, the outer one's remedies hold."""
        outer = getattr(self._thread, "time_limit", None)
        self._thread.time_limit = outer or partial(time_limit, self._settings.lease_seconds, interrupted, stuck)
        try:
            yield
        finally:
            self._thread.time_limit = outer

    def run(self, job: Job) -> list[Job]:
        """Do one slice of a job, and return the jobs that should follow it."""
        caused = self._thread.caused = {}
        try:
            with self.working(), suppress(TenantDeleted):
                following = self._run(job, Slice(self._clock, self._settings.lease_seconds, self.stopping))
                if job in following and job.kind in BESIDE_READING:
                    self._ledger.sources.mark_served(job.source_id)
                return following + [each for each in caused if each != job]
            return []
        finally:
            self._thread.caused = None

    def run_logged(self, job: Job) -> list[Job] | None:
        """Run a job, and return None if it failed. The sweep will bring it back."""
        try:
            with self._time_limit():
                return self.run(job)
        except Exception as error:
            # Not left to RQ, which would log the exception's text and keep it in Redis.
            log.error("job-failed", job=job.kind, source_id=job.source_id, **log.outline(error))
            return None

    def sweep(self) -> None:
        """Enqueue whatever SQL says is due. Any number of sweepers may run."""
        for job in self.run(SWEEP):
            self.hints.enqueue(job)

    def hint(self, *jobs: Job) -> None:
        """Enqueue work that SQL already records, and that the sweep will find if Redis is down."""
        for job in jobs:
            self.hints.hint(job)

    def record_push(self, address: str | None, *, renew: bool = False) -> None:
        """Have a mailbox reconciled, and perhaps its watch renewed, or count the push as dropped."""
        with self._ledger.bridge.outermost():
            source_id = self._ledger.mailboxes.record_push(address) if address else None
            if source_id is None:
                self._ledger.tallies.add("push-dropped")
                return log.info("push-dropped", reason="no-active-mailbox" if address else "unreadable")
            if renew:
                self._ledger.mailboxes.change(source_id, renew_at=EPOCH)
                self._ledger.mailboxes.request_reconcile(source_id)  # A run may have begun since the push.
        return self.hint(Job("reconcile", source_id))

    def drain(self, first: Job = SWEEP) -> int:
        """Run a job in this process, and all that follows from it. Returns how many jobs failed."""
        return sum(following is None for _, following in self._run_in_turn(first))

    def run_once(self) -> int:
        """Poll every mailbox, do what is due now, then raise or clear alerts. Returns how many jobs failed."""
        with self.working():
            self._ledger.mailboxes.request_reconcile()
        with self.time_limited():
            failed = self._run_what_is_due()
            with self._time_limit(), self.working():
                self._health.review()
        return failed

    def work_on(self, source_id: int) -> bool:
        """Fetch and deliver a mailbox's mail for one slice, for a command that waits. Says whether more is due."""
        deliver = Job("deliver", source_id)
        return deliver in self.run(Job("reconcile", source_id)) and not self._only_retries(deliver, EPOCH)

    def deliver_all(self, source_id: int) -> bool:
        """Deliver a source's due mail here, or see a worker do it. False if asked to stop."""
        deliver, started_at = Job("deliver", source_id), self._clock.now()
        while not self.stopping.is_set():
            more = deliver in self.run(deliver)
            with self.working():
                in_other_hands = not more and self._ledger.sources.get(source_id).lease
            if not (more or in_other_hands) or self._only_retries(deliver, started_at):
                return True
            if in_other_hands:
                self._clock.sleep(0.1)
        return False

    def swept_lately(self) -> bool:
        return 0 <= self._seconds_since_sweep() < SWEEP_SECONDS

    def _time_limit(self) -> AbstractContextManager[object]:
        return (getattr(self._thread, "time_limit", None) or nullcontext)()

    def _run(self, job: Job, time: Slice) -> list[Job]:
        ledger = self._ledger
        match job.kind:
            case "sweep":
                return self._sweep()
            case "reconcile":
                return self._reconcile(job.source_id, time)
            case "deliver":
                if self.swept_lately():  # Others' mail may have waited since then.
                    time.end_within(SLICE_SECONDS - self._seconds_since_sweep())
                source = ledger.sources.get(job.source_id)
                return self._deliver(source, self._desk_of(source), time)
            case "tidy":
                return [job] * self._tidy(job.source_id, time)
            case "send":
                return [job] * Courier(ledger, self._readers, ledger.sources.get(job.source_id), time).run()
            case "tell":
                return [job] * Telling(ledger, self._host, self._clock, ledger.sources.get(job.source_id), time).run()
            case "review":
                self._review()
                return []
            case "purge":
                return [job] * purge(ledger, timedelta(days=self._settings.retention_days), self._clock.now(), time)

    def _see_to(self, kind: WorkKind, source_id: int) -> None:
        """Have new work on a reply done soon: after the job that added it, or by a hint once the host has committed."""
        if kind not in JOB_FOR:
            return
        job, caused = Job(JOB_FOR[kind], source_id), getattr(self._thread, "caused", None)
        if caused is not None:
            caused[job] = None
        elif self._settings.redis_url:
            self._ledger.bridge.after_commit(partial(self.hint, job))

    def _reconcile(self, source_id: int, time: Slice) -> list[Job]:
        """Read a mailbox, and deliver what came. In a job of its own, every mail would wait for a worker twice."""
        if not (lease := self._ledger.mailboxes.lease(source_id, time.lease_until)):
            return [Job("deliver", source_id)] * self._ledger.queue.has_due("deliver", source_id)
        desk = self._desk_of(lease.source)
        reconcile = Reconcile(self._ledger, self._readers, lease, desk, time)
        following = [Job("reconcile", source_id)] * reconcile.run()
        if not self.stopping.is_set() and (
            reconcile.counts["fetched"] or self._ledger.queue.has_due("deliver", source_id)
        ):
            following += self._deliver(lease.source, desk, time)
        return following

    def _deliver(self, source: SourceRow, desk: Callable[[], Desk], time: Slice) -> list[Job]:
        lease = self._ledger.sources.lease(source, time.lease_until)
        more = lease is not None and Dispatch(self._ledger, self._pipeline, self._clock, lease, desk, time).run()
        # While a backlog lasts, the sweep has it tidied, in large batches.
        return [Job("deliver", source.id)] if more else [Job("tidy", source.id)] * bool(lease and source.tidy_action)

    def _tidy(self, source_id: int, time: Slice) -> bool:
        lease = self._ledger.duties.lease("tidy", self._ledger.sources.get(source_id), time.lease_until)
        return lease is not None and Tidy(self._ledger, self._readers, lease, time).run()

    def _desk_of(self, source: SourceRow) -> Callable[[], Desk]:
        """Who we are, read at most once in a job."""
        return cache(partial(self._ledger.desks.of, source))

    def _run_what_is_due(self) -> int:
        """Run a sweep and the jobs that follow from it, and count those that failed."""
        # What falls due meanwhile gets its turn, but is not waited for: slow polls and retries may never run out.
        unfinished, started_at, failed = {SWEEP}, self._clock.now(), 0
        for job, following in self._run_in_turn(SWEEP):
            failed += following is None
            if job in unfinished:
                unfinished.update(following or ())
                if job not in (following or ()) or self._only_retries(job, started_at):
                    unfinished.remove(job)
            if not unfinished:
                break
        return failed

    def _run_in_turn(self, first: Job) -> Iterator[tuple[Job, list[Job] | None]]:
        """Run jobs as a queue would. Yields each with those that follow it, or with None if it failed."""
        waiting, failed = OrderedDict.fromkeys([first]), set[Job]()
        while waiting and not self.stopping.is_set():
            job, _ = waiting.popitem(last=False)
            if (result := self.run_logged(job)) is None:
                failed.add(job)
            following = [each for each in result or () if each not in failed]
            yield job, None if result is None else following
            sweep_is_due = job != SWEEP and SWEEP not in failed and not self.swept_lately()
            if sweep_is_due and (following or waiting):
                following.append(Urgent(*SWEEP))  # So that one backlog keeps no other mail waiting.
            for each in following:
                waiting[each] = None
                if isinstance(each, Urgent):
                    waiting.move_to_end(each, last=False)

    def _only_retries(self, job: Job, since: datetime) -> bool:
        """Whether a job would do nothing but work that has failed, and that fell due again after `since`."""
        if job.kind not in ("deliver", "send", "tell"):
            return False
        with self.working():
            return not self._ledger.queue.has_untried(job.kind, job.source_id, since)

    def _seconds_since_sweep(self) -> float:
        return (self._clock.now() - self._swept_at).total_seconds()

    def _sweep(self) -> list[Job]:
        """The jobs that SQL says are due. Tenants take turns, however many sources one of them keeps busy."""
        ledger, self._swept_at = self._ledger, self._clock.now()
        self.listeners.attend()
        of_sources = [
            *(Job("reconcile", source_id) for source_id in ledger.mailboxes.due()),
            *(Job("deliver", source_id) for source_id in ledger.queue.sources_due("deliver")),
            *dict.fromkeys(Job(JOB_FOR[kind], id) for kind, id in ledger.queue.due_for_replies(ledger.duties.times())),
            *(Job("tidy", source_id) for source_id in ledger.tidying.sources_due()),
        ]
        periodic = [Job("review" if name == "review" else "purge") for name in ledger.periodic.due()]
        by_source: dict[int, list[Job]] = defaultdict(list)
        for job in of_sources:
            if job.kind != "deliver" or job.source_id not in by_source:  # A reconcile delivers too.
                by_source[job.source_id].append(job)
        # By chance, so that a source's backlog of one kind does not take all its turns.
        turns = [random.choice(by_source[source_id]) for source_id in ledger.tenants.next_in_turn(by_source)]
        urgent = dict.fromkeys(periodic + turns if turns else ())
        # Each urgent job goes before the last, so the most urgent is named last.
        return [
            *(job for job in of_sources + periodic if job not in urgent),
            *(Urgent(*job) for job in reversed(urgent)),
        ]

    def _review(self) -> None:
        if self._ledger.periodic.take("review", REVIEW_EVERY):
            self._ledger.periodic.finish("review", REVIEW_EVERY)
            self._health.review()
