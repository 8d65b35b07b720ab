"""For `rq cron deskinlet.worker.cron`: keeps the sweep going beside stock workers."""

from rq import cron

from deskinlet.jobs.runner import SWEEP_SECONDS
from deskinlet.worker import process_inlet, run_job

# While no worker runs, the time to live keeps sweeps from piling up.
cron.register(run_job, process_inlet().settings.queue, args=("sweep",), interval=SWEEP_SECONDS, result_ttl=0, ttl=60)
