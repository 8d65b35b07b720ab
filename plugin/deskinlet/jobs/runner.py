"""`inlet.jobs`: the same job functions for RQ workers, for a worker without Redis, and for commands."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import datetime, timedelta
from threading import Event

from deskinlet import log
from deskinlet.clock import EPOCH
from deskinlet.jobs.health import Health
from deskinlet.jobs.purge import purge
from deskinlet.jobs.queue import Job, Queue, Urgent
from deskinlet.ledger import Ledger
from deskinlet.mailboxes.readers import Readers
from deskinlet.mailboxes.reconcile import reconcile
from deskinlet.pipeline.delivery import Pipeline
from deskinlet.pipeline.dispatch import dispatch
from deskinlet.pipeline.host import Host
from deskinlet.pipeline.messages import describe_waiting
from deskinlet.slices import SLICE_SECONDS, Slice

SWEEP = Job("sweep")
SWEEP_SECONDS = 2
REVIEW_EVERY = timedelta(seconds=10)
DESCRIBE_AFTER = timedelta(seconds=30)


class Jobs:
    def __init__(self, ledger: Ledger, host: Host, readers: Readers, pipeline: Pipeline, health: Health) -> None:
        self.queue = Queue(readers.settings)
        self.stopping = Event()
        """Once this is set, a job ends after the message in hand."""
        self.time_limit: Callable[[], AbstractContextManager[object]] = nullcontext
        """Around each job. Only a worker sets one, since it takes a signal of the process's."""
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

    def run(self, job: Job) -> list[Job]:
        """Do one slice of a job, and return the jobs that should follow it."""
        with self.working():
            time = Slice(self._clock, self._settings.lease_seconds, self.stopping)
            match job.kind:
                case "sweep":
                    self._swept_at = self._clock.now()
                    return self._due()
                case "reconcile":
                    again = reconcile(self._ledger, self._readers, job.source_id, time)
                    # Not a job of its own, which would make every mail wait in the queue twice.
                    arrived = self._ledger.claims.awaits_delivery(job.source_id) and not self.stopping.is_set()
                    more = arrived and dispatch(self._ledger, self._pipeline, self._clock, job.source_id, time)
                    return [job] * again + [Job("deliver", job.source_id)] * more
                case "deliver":
                    if self._swept_lately():  # Others' mail may have waited since then.
                        time.end_within(SLICE_SECONDS - self._seconds_since_sweep())
                    again = dispatch(self._ledger, self._pipeline, self._clock, job.source_id, time)
                case "review":
                    self._review()
                    return []
                case "purge":
                    retention = timedelta(days=self._settings.retention_days)
                    again = purge(self._ledger, retention, self._clock.now(), time)
        return [job] * again

    def run_logged(self, job: Job) -> list[Job] | None:
        """As `run`, but None if the job failed. The sweep will bring it back."""
        try:
            with self.time_limit():
                return self.run(job)
        except Exception as error:
            # Not left to RQ, which would log the exception's text and keep it in Redis.
            log.error("job-failed", job=job.kind, source_id=job.source_id, **log.outline(error))
            return None

    def sweep(self) -> None:
        """Enqueue whatever SQL says is due. Any number of sweepers may run."""
        for job in self.run(SWEEP):
            self.queue.enqueue(job)

    def hint(self, *jobs: Job) -> None:
        """Enqueue work that SQL already records, and that the sweep will find if Redis is down."""
        for job in jobs:
            self.queue.hint(job)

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

    def drain(self) -> int:
        """Work in this process until nothing is due. Returns how many jobs failed."""
        return sum(following is None for _, following in self._run_in_turn())

    def run_once(self) -> int:
        """Poll every mailbox, do what is due now, then raise or clear alerts. Returns how many jobs failed."""
        with self.working():
            self._ledger.mailboxes.request_reconcile()
        # What falls due meanwhile gets its turn, but is not waited for: slow polls and retries may never run out.
        unfinished, started_at, failed = {SWEEP}, self._clock.now(), 0
        for job, following in self._run_in_turn():
            failed += following is None
            if job in unfinished:
                unfinished.update(following or ())
                if job not in (following or ()) or self._only_retries(job, started_at):
                    unfinished.remove(job)
            if not unfinished:
                break
        with self.working():
            self._describe_waiting()
            self._health.review()
        return failed

    def work_on(self, source_id: int) -> bool:
        """One slice of a mailbox's fetching and delivering, for a command that waits. Says whether mail is due."""
        deliver = Job("deliver", source_id)
        return deliver in self.run(Job("reconcile", source_id)) and not self._only_retries(deliver, EPOCH)

    def deliver_all(self, source_id: int) -> bool:
        """Deliver a source's due mail here, or see a worker do it. False if asked to stop."""
        deliver, started_at = Job("deliver", source_id), self._clock.now()
        while not self.stopping.is_set():
            more = self.run(deliver)
            with self.working():
                in_other_hands = not more and self._ledger.sources.get(source_id).lease
            if not (more or in_other_hands) or self._only_retries(deliver, started_at):
                return True
            if in_other_hands:
                self._clock.sleep(0.1)
        return False

    def _run_in_turn(self) -> Iterator[tuple[Job, list[Job] | None]]:
        """Sweep, and run the jobs as a queue would. Yields each with those that follow it, or None if it failed."""
        waiting, failed = OrderedDict.fromkeys([SWEEP]), set[Job]()
        while waiting and not self.stopping.is_set():
            job, _ = waiting.popitem(last=False)
            if (result := self.run_logged(job)) is None:
                failed.add(job)
            following = [each for each in result or () if each not in failed]
            yield job, None if result is None else following
            sweep_is_due = job != SWEEP and SWEEP not in failed and not self._swept_lately()
            if sweep_is_due and (following or waiting):
                following.append(Urgent(*SWEEP))  # So that one backlog keeps no other mail waiting.
            for each in following:
                waiting[each] = None
                if isinstance(each, Urgent):
                    waiting.move_to_end(each, last=False)

    def _only_retries(self, job: Job, since: datetime) -> bool:
        """Whether a job would deliver nothing but mail that has failed, and that fell due again after `since`."""
        if job.kind != "deliver":
            return False
        with self.working():
            return not self._ledger.claims.has_untried(job.source_id, since)

    def _swept_lately(self) -> bool:
        return 0 <= self._seconds_since_sweep() < SWEEP_SECONDS

    def _seconds_since_sweep(self) -> float:
        return (self._clock.now() - self._swept_at).total_seconds()

    def _due(self) -> list[Job]:
        """Tenants take turns, however many sources one of them keeps busy."""
        ledger = self._ledger
        of_sources = [
            *(Job("reconcile", source_id) for source_id in ledger.mailboxes.due()),
            *(Job("deliver", source_id) for source_id in ledger.sources.with_mail_due()),
        ]
        periodic = [Job("review" if name == "review" else "purge") for name in ledger.periodic.due()]
        first = {job.source_id: job for job in reversed(of_sources)}
        turns = [first[source_id] for source_id in ledger.tenants.next_in_turn(first)]
        urgent = dict.fromkeys(periodic + turns if turns else ())
        # Each urgent job goes before the last, so the most urgent is named last.
        return [
            *(job for job in of_sources + periodic if job not in urgent),
            *(Urgent(*job) for job in reversed(urgent)),
        ]

    def _review(self) -> None:
        if self._ledger.periodic.take("review", REVIEW_EVERY):
            self._ledger.periodic.finish("review", REVIEW_EVERY)
            if corrected := self._ledger.schedule.correct():
                log.warning("clock-was-wrong", rows=corrected)
            self._describe_waiting()
            self._health.review()

    def _describe_waiting(self) -> None:
        describe_waiting(self._ledger, self._clock.now() - DESCRIBE_AFTER)
