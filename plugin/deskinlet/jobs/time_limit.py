"""Ends a hanging job inside its lease, so that its mail is set aside before another worker can take it."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from deskinlet import log
from deskinlet.errors import Fault

RECORDING_SECONDS = 3
"""The end of the lease, which is kept for recording the failure."""
REPEAT_SECONDS = 2
GRACE_SECONDS = 5

Remedy = Callable[[], object]


class TimeLimitExceeded(Fault, KeyboardInterrupt):
    """A job has overrun. It is a KeyboardInterrupt too, since psycopg cancels a running statement for nothing else."""


@contextmanager
def time_limit(lease_seconds: float, interrupted: Remedy | None, stuck: Remedy | None) -> Iterator[None]:
    """Limit one job. `interrupted` is called after a job that overran, and `stuck` beside one that will not end."""
    if threading.current_thread() is not threading.main_thread() or not hasattr(signal, "SIGALRM"):
        yield  # No other thread gets signals, and Windows has no alarm.
        return
    seconds, started_at = lease_seconds - min(RECORDING_SECONDS, lease_seconds / 4), monotonic()
    ended, overran = threading.Event(), False

    def interrupt(*_: object) -> None:
        nonlocal overran
        overran = True
        raise TimeLimitExceeded(
            f"Interrupted after {seconds:g} s. Give the hook's calls timeouts, or raise DESKINLET_LEASE_SECONDS."
        )

    def watch(remedy: Remedy) -> None:
        # Two waits, so that a process that was suspended still gets its grace.
        if not ended.wait(seconds) and not ended.wait(GRACE_SECONDS):
            log.error("worker-stuck")
            signal.setitimer(signal.ITIMER_REAL, 0)  # It would outlive an exec, and kill the new program.
            remedy()

    if stuck:
        threading.Thread(target=watch, args=[stuck], daemon=True).start()
    callers_delay, callers_interval = signal.setitimer(signal.ITIMER_REAL, 0)
    earlier = signal.signal(signal.SIGALRM, interrupt)
    try:
        # Repeated, since a hook may catch it and go on to hang in its next call.
        signal.setitimer(signal.ITIMER_REAL, seconds, REPEAT_SECONDS)
        yield
    finally:
        try:
            signal.setitimer(signal.ITIMER_REAL, 0)
        finally:  # The alarm may go off in the line above.
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, earlier)
            ended.set()
        if overran and interrupted:
            interrupted()
        if callers_delay:  # A process has only one alarm. If the caller's fell due meanwhile, it goes off now.
            left = max(callers_delay - (monotonic() - started_at), 0.001)
            signal.setitimer(signal.ITIMER_REAL, left, callers_interval)
