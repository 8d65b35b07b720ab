"""Hints to the workers. SQL says what is due, so a hint that is lost only delays mail until the next sweep."""

import math
import time
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from deskinlet import log
from deskinlet.settings import Settings

if TYPE_CHECKING:  # Loaded on use, since most commands enqueue nothing.
    import redis
    import rq

JobKind = Literal["sweep", "reconcile", "deliver", "tidy", "send", "tell", "review", "purge"]

ENTRY_POINT = "deskinlet.worker.run_job"
REDIS_TIMEOUT_SECONDS = 2
REDIS_RETRY_SECONDS = 5
WAIT_SECONDS = 1  # It must end before the timeout does.
LONGEST_PENDING_SECONDS = 5
JOB_ID_SECONDS = 86_400


class Job(NamedTuple):
    kind: JobKind
    source_id: int = 0


class Urgent(Job):
    """A job that goes to the front, and takes its waiting twin's place."""


class Hints:
    """RQ's queue. Without Redis this does nothing, and a worker finds all its work in SQL."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._failed_at = -math.inf

    @property
    def available(self) -> bool:
        """Whether to try Redis. It is left alone for a while after a failure, since each call may cost a timeout."""
        return bool(self._settings.redis_url) and time.monotonic() - self._failed_at >= REDIS_RETRY_SECONDS

    def failed(self, error: Exception) -> None:
        if self.available:
            log.warning("redis-unavailable", error=type(error).__name__)
        self._failed_at = time.monotonic()

    @cached_property
    def connection(self) -> "redis.Redis":
        """Our own client for Redis. RQ stretches the timeouts of a stock worker's client to minutes."""
        import redis

        timeouts = {"socket_timeout": REDIS_TIMEOUT_SECONDS, "socket_connect_timeout": REDIS_TIMEOUT_SECONDS}
        return redis.Redis.from_url(self._settings.redis_url or "", **timeouts)

    @cached_property
    def _rq(self) -> "rq.Queue":
        import rq

        return rq.Queue(self._settings.queue, connection=self.connection)

    def enqueue(self, job: Job) -> None:
        """Enqueue a job unless its twin is waiting. RQ's `unique` would also refuse it while that twin runs."""
        if not self._settings.redis_url:
            return
        lease = self._settings.lease_seconds
        flag, last_id = self._keys(job)
        if isinstance(job, Urgent) and self._bring_forward(last_id):
            return
        # The flag expires, in case its job is lost: to a worker that dies, or to a call that times out.
        if not self.connection.set(flag, 1, nx=True, px=int(1000 * min(lease, LONGEST_PENDING_SECONDS)) + 1):
            return
        # In a long queue the twin outlasts its flag.
        twin: Any = self.connection.get(last_id)
        if twin and self.connection.lpos(self._rq.key, twin) is not None:
            return
        try:
            self._push(job, last_id)
        except Exception:
            self._forget(job)
            raise

    def hint(self, job: Job) -> None:
        """Enqueue a job if Redis can be had."""
        self._try(self.enqueue, job)

    def started(self, job: Job) -> None:
        """Note that a job has begun, so that a new request gets a job of its own."""
        self._try(self._forget, job)

    def take(self) -> Job | None:
        """Wait a moment for a hint, and take it off the queue. A job that is not ours goes back for its own worker."""
        popped: Any = self.connection.blpop([self._rq.key], WAIT_SECONDS)
        if not (popped and (queued := self._rq.fetch_job(popped[1].decode()))):
            return None
        if queued.func_name != ENTRY_POINT:
            self._rq.push_job_id(queued.id)
            time.sleep(WAIT_SECONDS)
            return None
        job = Job(*queued.args)
        self.connection.delete(queued.key, *self._keys(job))  # A job that never started is in none of RQ's registries.
        return job

    def _push(self, job: Job, last_id: str) -> None:
        with self.connection.pipeline() as together:
            queued = self._rq.enqueue_call(
                ENTRY_POINT,
                args=tuple(job),
                # Our own limit comes first. A minute after this one, RQ kills its fork.
                timeout=math.ceil(self._settings.lease_seconds),
                result_ttl=0,
                failure_ttl=3600,
                at_front=job.kind == "sweep" or isinstance(job, Urgent),
                pipeline=together,
            )
            together.set(last_id, queued.id, ex=JOB_ID_SECONDS)
            together.execute()

    def _bring_forward(self, last_id: str) -> bool:
        twin: Any = self.connection.get(last_id)
        return bool(twin and self.connection.lrem(self._rq.key, 1, twin) and self.connection.lpush(self._rq.key, twin))

    def _try(self, call: Callable[[Job], None], job: Job) -> None:
        if self.available:
            import redis

            try:
                call(job)
            except redis.RedisError as error:
                self.failed(error)

    def _forget(self, job: Job) -> None:
        self.connection.delete(*self._keys(job))

    def _keys(self, job: Job) -> tuple[str, str]:
        name = f"{self._settings.queue}:{job.kind}:{job.source_id}"
        return f"deskinlet:pending:{name}", f"deskinlet:job:{name}"
