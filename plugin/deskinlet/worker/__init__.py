"""What RQ calls. Any `rq worker deskinlet` can run these jobs; `-c deskinlet.worker.preload` makes it faster."""

from functools import cache

from deskinlet.inlet import load_inlet
from deskinlet.jobs.queue import Job, JobKind
from deskinlet.jobs.runner import SWEEP
from deskinlet.mail import load_parsers

load_parsers()  # Now, so that no job pays for it, and no mail is blamed if it fails.

process_inlet = cache(load_inlet)


def run_job(kind: JobKind, source_id: int = 0) -> None:
    inlet, job = process_inlet(), Job(kind, source_id)
    inlet.jobs.hints.started(job)
    with inlet.jobs.time_limited():
        following = inlet.jobs.run_logged(job) or []
    if job in following:
        following.append(SWEEP)  # Those of `rq cron` join the back of the queue, and expire behind a backlog.
    inlet.jobs.hint(*following)
