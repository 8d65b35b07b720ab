"""What RQ calls. Any `rq worker deskinlet` can run these jobs; `-c deskinlet.worker.preload` makes it faster."""

from contextlib import nullcontext
from contextvars import ContextVar
from functools import cache

from deskinlet.inlet import Inlet, load_inlet
from deskinlet.jobs.queue import Job, JobKind
from deskinlet.jobs.runner import SWEEP
from deskinlet.mail import load_parsers
from deskinlet.worker.time_limit import time_limited

load_parsers()  # Now, so that no job pays for it, and no mail is blamed if it fails.

# RQ passes a job nothing but its arguments, so a warm worker leaves its Inlet here.
warm_inlet: ContextVar[Inlet | None] = ContextVar("warm_inlet", default=None)
process_inlet = cache(load_inlet)


def run_job(kind: JobKind, source_id: int = 0) -> None:
    warm = warm_inlet.get()
    inlet, job = warm or process_inlet(), Job(kind, source_id)
    inlet.jobs.queue.started(job)
    with nullcontext() if warm else time_limited(inlet):
        following = inlet.jobs.run_logged(job) or []
    if job in following and not warm:
        following.append(SWEEP)  # Those of `rq cron` join the back of the queue, and expire behind a backlog.
    inlet.jobs.hint(*following)
