"""`deskinlet worker`: one loop that does what SQL says is due. A hint in Redis, or a listener, wakes it early."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from queue import Empty, SimpleQueue
from time import monotonic

import redis

from deskinlet import log
from deskinlet.inlet import Inlet
from deskinlet.jobs.queue import REDIS_RETRY_SECONDS, Job
from deskinlet.jobs.runner import SWEEP, SWEEP_SECONDS, Jobs
from deskinlet.jobs.time_limit import Remedy

IDLE_SECONDS = 0.25


def work(inlet: Inlet, *, listen: bool = True, interrupted: Remedy | None = None, stuck: Remedy | None = None) -> None:
    """Work until `inlet.jobs.stopping` is set. The remedies are for jobs that overrun their time limit."""
    jobs, alarm = inlet.jobs, Alarm(inlet.jobs)
    if inlet.settings.redis_url:
        threading.Thread(target=alarm.watch_redis, daemon=True).start()
    hinted: Job | None = None
    with jobs.time_limited(interrupted=interrupted, stuck=stuck), _listening(jobs, alarm, listen):
        while not jobs.stopping.is_set():
            failed = jobs.drain(hinted) if hinted else 0
            # While no hint can come, only a sweep finds new mail.
            if not (jobs.hints.available and jobs.swept_lately()):
                failed += jobs.drain(SWEEP)
            if failed and not hinted:
                jobs.stopping.wait(SWEEP_SECONDS)
            hinted = alarm.wait(IDLE_SECONDS)


def keep_sweeping(inlet: Inlet, every: float, *, listen: bool = True) -> None:
    """Enqueue what is due for stock workers, every so many seconds and whenever a listener has heard of mail."""
    jobs, alarm, swept_at = inlet.jobs, Alarm(inlet.jobs), monotonic()
    with _listening(jobs, alarm, listen):
        while not jobs.stopping.is_set():
            if alarm.wait(min(every, IDLE_SECONDS)) or monotonic() - swept_at >= every:
                swept_at = monotonic()
                jobs.hint(*jobs.run_logged(SWEEP) or ())


@contextmanager
def _listening(jobs: Jobs, alarm: "Alarm", listen: bool) -> Iterator[None]:
    with jobs.listeners.running(alarm.ring) if listen else nullcontext():
        yield
    with suppress(Exception), jobs.working():  # Without the database, the leases lapse.
        jobs.listeners.hand_over()


class Alarm:
    """Waits for Redis in a thread of its own, so that a silent Redis never holds up the thread that moves the mail."""

    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs
        self._idle = threading.Event()
        self._rung: SimpleQueue[Job] = SimpleQueue()

    def wait(self, seconds: float) -> Job | None:
        """Return the next hint, or None after so many seconds."""
        self._idle.set()
        try:
            with suppress(Empty):
                return self._rung.get(timeout=seconds)
            return None
        finally:
            self._idle.clear()

    def ring(self) -> None:
        """From any thread, ask for a sweep."""
        if self._rung.empty():
            self._rung.put(SWEEP)

    def watch_redis(self) -> None:
        """Take hints only while the worker is idle. A busy one leaves them to the others."""
        hints, stopping = self._jobs.hints, self._jobs.stopping
        while self._idle.wait() and not stopping.is_set():
            try:
                if job := hints.take():
                    self._idle.clear()
                    self._rung.put(job)
            except redis.RedisError as error:
                hints.failed(error)
                stopping.wait(REDIS_RETRY_SECONDS)


@contextmanager
def stopping_on_signals(inlet: Inlet) -> Iterator[None]:
    """Stop the jobs on SIGTERM or Ctrl-C. The first lets the message in hand finish, and a second does not wait."""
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
