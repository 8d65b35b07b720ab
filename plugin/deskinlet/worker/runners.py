"""`deskinlet worker`: a warm RQ worker that keeps the sweep going, or the same jobs straight from SQL."""

import logging
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import redis
import rq

from deskinlet import log
from deskinlet.inlet import Inlet
from deskinlet.jobs.queue import REDIS_TIMEOUT_SECONDS
from deskinlet.jobs.runner import SWEEP, SWEEP_SECONDS, Jobs
from deskinlet.worker import warm_inlet
from deskinlet.worker.time_limit import Remedy, time_limited

IDLE_SECONDS = 0.25
# Older releases of RQ have it in `rq.worker`.
StopRequested = vars(rq.exceptions).get("StopRequested") or vars(rq.worker)["StopRequested"]


def work(inlet: Inlet, *, interrupted: Remedy | None = None, stuck: Remedy | None = None) -> None:
    """Work until `inlet.jobs.stopping` is set. The remedies are for jobs that overrun their time limit."""
    jobs, redis_answers = inlet.jobs, threading.Event()
    if inlet.settings.redis_url:
        _sweep(jobs, redis_answers)
        threading.Thread(target=_keep_sweeping, args=(jobs, redis_answers), daemon=True).start()
    with time_limited(inlet, interrupted=interrupted, stuck=stuck):
        while not jobs.stopping.is_set():
            if redis_answers.is_set() and jobs.queue.available:
                _work_from_redis(inlet)
                redis_answers.clear()
            else:
                failed = jobs.drain()
                jobs.stopping.wait(SWEEP_SECONDS if failed else IDLE_SECONDS)


@contextmanager
def stopping_on_signals(inlet: Inlet) -> Iterator[None]:
    """The first SIGTERM or Ctrl-C lets the message in hand finish. A second does not wait."""
    numbers = (signal.SIGTERM, signal.SIGINT)

    def set_stopping() -> None:
        inlet.jobs.stopping.set()
        log.info("worker-stopping")

    def stop(*_: object) -> None:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
        # Setting an Event takes a lock, which the code that the signal interrupted may hold.
        threading.Thread(target=set_stopping).start()

    earlier = [signal.signal(number, stop) for number in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, earlier, strict=True):
            signal.signal(number, handler)


class WarmWorker(rq.SimpleWorker):
    """Runs jobs in its own process. It leaves signals, and a Redis that is down, to its caller."""

    jobs: Jobs

    @property
    def connection_timeout(self) -> int:
        """RQ's own allows for a long wait for a job. Ours lasts a second."""
        return 1 + REDIS_TIMEOUT_SECONDS

    def _install_signal_handlers(self) -> None:
        pass

    def subscribe(self) -> None:
        """RQ's remote commands need a thread that can hang at exit."""

    def dequeue_job_and_maintain_ttl(
        self, timeout: int | None, max_idle_time: int | None = None
    ) -> tuple[rq.job.Job, rq.Queue] | None:
        while self.jobs.queue.available and not self.jobs.stopping.is_set():
            try:
                self.connection.ping()
            except redis.RedisError as error:
                self.jobs.queue.failed(error)
                return None
            if taken := super().dequeue_job_and_maintain_ttl(1, 1):
                return taken
        return None

    def handle_job_success(self, *arguments: Any, **options: Any) -> None:
        # With Redis wiped or down meanwhile, RQ would report a job that succeeded as one that failed.
        with suppress(redis.RedisError, rq.exceptions.InvalidJobOperation):
            super().handle_job_success(*arguments, **options)

    def execute_job(self, job: rq.job.Job, queue: rq.Queue) -> None:
        with suppress(redis.RedisError):  # The heartbeat that follows notices it.
            super().execute_job(job, queue)

    def heartbeat(self, timeout: int | None = None, pipeline: redis.client.Pipeline | None = None) -> None:
        try:
            if pipeline is not None or self.jobs.queue.available:  # A pipeline waits for nothing.
                super().heartbeat(timeout, pipeline)
                return
        except redis.RedisError as error:
            self.jobs.queue.failed(error)
        raise StopRequested  # RQ would wait for Redis for ever.

    def teardown(self) -> None:
        if self.jobs.queue.available:  # Otherwise the worker's record expires by itself.
            super().teardown()  # type: ignore[no-untyped-call]


def _work_from_redis(inlet: Inlet) -> None:
    """Until Redis fails, or the worker is stopped."""
    warm_inlet.set(inlet)
    timeouts = {"socket_timeout": 1 + REDIS_TIMEOUT_SECONDS, "socket_connect_timeout": REDIS_TIMEOUT_SECONDS}
    try:
        with _quiet_rq(inlet.jobs), redis.Redis.from_url(inlet.settings.redis_url or "", **timeouts) as connection:
            worker = WarmWorker([inlet.settings.queue], connection=connection, worker_ttl=30)
            worker.jobs = inlet.jobs
            worker.work(logging_level="WARNING")
    except redis.RedisError as error:
        inlet.jobs.queue.failed(error)


@contextmanager
def _quiet_rq(jobs: Jobs) -> Iterator[None]:
    """RQ logs every job, and a traceback wherever Redis fails it. An outage gets one line of ours instead."""

    def is_news(_: logging.LogRecord) -> bool:
        if isinstance(error := sys.exception(), redis.RedisError):
            jobs.queue.failed(error)
            return False
        return True

    with ExitStack() as stack:
        for logger in map(logging.getLogger, ("rq.worker", "rq.job")):
            logger.setLevel(logging.WARNING)
            logger.addFilter(is_news)
            stack.callback(logger.removeFilter, is_news)
        yield


def _keep_sweeping(jobs: Jobs, redis_answers: threading.Event) -> None:
    """Only enqueues the sweep, so that the host's database is used from one thread."""
    while not jobs.stopping.wait(SWEEP_SECONDS):
        _sweep(jobs, redis_answers)


def _sweep(jobs: Jobs, redis_answers: threading.Event) -> None:
    """Tries Redis even while it is down, so that the thread that moves the mail never has to."""
    try:
        jobs.queue.enqueue(SWEEP)
        redis_answers.set()
    except redis.RedisError as error:
        redis_answers.clear()
        jobs.queue.failed(error)
