"""What RQ calls. Any `rq worker deskinlet` can run these jobs; `-c deskinlet.worker.preload` makes it faster."""

from contextvars import ContextVar
from functools import cache

from deskinlet.inlet import Inlet, load_inlet
from deskinlet.jobs.queue import Job, JobKind

# RQ passes a job nothing but its arguments, so a warm worker leaves its Inlet here.
warm_inlet: ContextVar[Inlet | None] = ContextVar("warm_inlet", default=None)
process_inlet = cache(load_inlet)


def run_job(kind: JobKind, source_id: int = 0) -> None:
    jobs, job = (warm_inlet.get() or process_inlet()).jobs, Job(kind, source_id)
    with jobs.queue.optional():
        jobs.queue.started(job)
    jobs.hint(*jobs.run_logged(job) or ())
