"""`deskinlet worker`: a warm RQ worker that keeps the sweep going, or the same jobs straight from SQL."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import redis
import rq

from deskinlet import log
from deskinlet.inlet import Inlet
from deskinlet.jobs.queue import Job
from deskinlet.jobs.runner import SWEEP_SECONDS
from deskinlet.worker import warm_inlet

IDLE_SECONDS = 0.25


def work(inlet: Inlet) -> None:
    """Work until `inlet.jobs.stopping` is set."""
    if inlet.settings.redis_url:
        return _work_from_redis(inlet)
    while not inlet.jobs.stopping.is_set():
        failed = inlet.jobs.drain()
        inlet.jobs.stopping.wait(SWEEP_SECONDS if failed else IDLE_SECONDS)
    return None


@contextmanager
def stopping_on_signals(inlet: Inlet) -> Iterator[None]:
    """The first SIGTERM or Ctrl-C lets the message in hand finish. A second does not wait."""
    numbers = (signal.SIGTERM, signal.SIGINT)

    def announce() -> None:
        inlet.jobs.stopping.set()
        log.info("worker-stopping")

    def stop(*_: object) -> None:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
        # Setting an Event takes a lock, which the code that the signal interrupted may hold.
        threading.Thread(target=announce).start()

    earlier = [signal.signal(number, stop) for number in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, earlier, strict=True):
            signal.signal(number, handler)


class WarmWorker(rq.SimpleWorker):
    """Runs jobs in its own process. It leaves signals, and a Redis that is down, to its caller."""

    stopping: threading.Event

    def _install_signal_handlers(self) -> None:
        pass

    def subscribe(self) -> None:
        """RQ's remote commands need a thread that can hang at exit."""

    def dequeue_job_and_maintain_ttl(
        self, timeout: int | None, max_idle_time: int | None = None
    ) -> tuple[rq.job.Job, rq.Queue] | None:
        while not self.stopping.is_set():
            try:
                self.connection.ping()
            except redis.RedisError:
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
            super().heartbeat(timeout, pipeline)
        except redis.RedisError:
            raise rq.exceptions.StopRequested from None  # RQ would wait for Redis for ever.


def _work_from_redis(inlet: Inlet) -> None:
    jobs = inlet.jobs
    warm_inlet.set(inlet)
    for chatty in ("rq.worker", "rq.job"):
        logging.getLogger(chatty).setLevel(logging.WARNING)
    threading.Thread(target=_keep_sweeping, args=(inlet,), daemon=True).start()
    while not jobs.stopping.is_set():
        try:
            with redis.Redis.from_url(inlet.settings.redis_url or "", socket_connect_timeout=3) as connection:
                worker = WarmWorker([inlet.settings.queue], connection=connection, worker_ttl=30)
                worker.stopping = jobs.stopping
                worker.work(logging_level="WARNING")
        except redis.RedisError as error:
            log.warning("redis-unavailable", error=type(error).__name__)
            jobs.drain()  # Mail need not wait for its hints.
        jobs.stopping.wait(1)


def _keep_sweeping(inlet: Inlet) -> None:
    """Only enqueues the sweep, so that the host's database is used from one thread."""
    while not inlet.jobs.stopping.is_set():
        with suppress(redis.RedisError):
            inlet.jobs.queue.enqueue(Job("sweep"))
        inlet.jobs.stopping.wait(SWEEP_SECONDS)
