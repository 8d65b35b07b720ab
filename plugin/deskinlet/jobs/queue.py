"""Hints to the workers. SQL says what is due, so a hint that is lost only delays mail until the next sweep."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Literal, NamedTuple

import redis
import rq

from deskinlet import log
from deskinlet.settings import Settings

JobKind = Literal["sweep", "reconcile", "deliver", "review", "purge"]

ENTRY_POINT = "deskinlet.worker.run_job"
REDIS_TIMEOUT_SECONDS = 3
LONGEST_PENDING_SECONDS = 60
SHORTEST_JOB_TIMEOUT_SECONDS = 600


class Job(NamedTuple):
    kind: JobKind
    source_id: int = 0


class Queue:
    """Does nothing without Redis: the worker then finds its work in SQL."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    @cached_property
    def connection(self) -> redis.Redis:
        """Not the worker's client, whose timeouts RQ stretches to minutes."""
        timeouts = {"socket_timeout": REDIS_TIMEOUT_SECONDS, "socket_connect_timeout": REDIS_TIMEOUT_SECONDS}
        return redis.Redis.from_url(self._settings.redis_url or "", **timeouts)

    @cached_property
    def _rq(self) -> rq.Queue:
        return rq.Queue(self._settings.queue, connection=self.connection)

    def enqueue(self, job: Job) -> None:
        """Enqueue a job unless its twin is waiting. RQ's `unique` would also refuse it while that twin runs."""
        if not self._settings.redis_url:
            return
        lease = self._settings.lease_seconds
        # The flag expires, in case a worker dies between taking the job and clearing it.
        if not self.connection.set(self._flag(job), 1, nx=True, px=int(1000 * min(lease, LONGEST_PENDING_SECONDS)) + 1):
            return
        try:
            self._rq.enqueue_call(
                ENTRY_POINT,
                args=tuple(job),
                timeout=int(max(2 * lease, SHORTEST_JOB_TIMEOUT_SECONDS)),
                result_ttl=0,
                failure_ttl=3600,
                at_front=job.kind == "sweep",
            )
        except Exception:
            self.started(job)
            raise

    def started(self, job: Job) -> None:
        """From here on, a new request needs a job of its own."""
        if self._settings.redis_url:
            self.connection.delete(self._flag(job))

    @contextmanager
    def optional(self) -> Iterator[None]:
        try:
            yield
        except redis.RedisError as error:
            log.warning("redis-unavailable", error=type(error).__name__)

    def _flag(self, job: Job) -> str:
        return f"deskinlet:pending:{self._settings.queue}:{job.kind}:{job.source_id}"
