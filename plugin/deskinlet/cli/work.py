"""Commands that move mail."""

import logging
import os
import sys
from pathlib import Path

import click

from deskinlet import log
from deskinlet.cli.context import open_inlet, ours_option
from deskinlet.cli.output import json_option, progress_bar, report, say
from deskinlet.errors import SetupError
from deskinlet.inlet import Inlet
from deskinlet.text import counted, printable
from deskinlet.worker.runners import keep_sweeping, stopping_on_signals, work

RESTARTED = "_DESKINLET_RESTARTED"
listen_option = click.option("--listen/--no-listen", default=True, help="Hear IMAP mail at once, by IDLE.")


@click.command()
@click.option("--once", is_flag=True, help="Poll every mailbox, do all that is due now, and exit.")
@listen_option
def worker(once: bool, listen: bool) -> None:
    """Fetch and deliver mail, and keep the sweep going."""
    # The database may be what the last job hung on, and a worker that has once started waits for it.
    inlet = _ready_inlet(check=not os.environ.pop(RESTARTED, None))

    def restart() -> None:
        """Start this process afresh. An interrupted job may hold locks, or leave a connection in mid-call."""
        if not inlet.jobs.stopping.is_set():
            log.warning("worker-restarting", cause="A job overran DESKINLET_LEASE_SECONDS.")
            os.execve(sys.executable, sys.orig_argv, {**os.environ, RESTARTED: "1"})

    def give_up() -> None:
        if not once:
            restart()
        os._exit(1)

    with stopping_on_signals(inlet):
        if not once:
            log.info("worker-started", queue=inlet.settings.queue if inlet.settings.redis_url else None)
            work(inlet, listen=listen, interrupted=restart, stuck=give_up)
            return
        with inlet.jobs.time_limited(stuck=give_up):
            if failed := inlet.jobs.run_once():
                raise click.ClickException(f"{counted(failed, 'job')} failed; the log says where. No mail is lost.")


@click.command()
@click.option("--every", type=click.FloatRange(0.1), metavar="SECONDS", help="Stay up, and sweep this often.")
@listen_option
def sweep(every: float | None, listen: bool) -> None:
    """Enqueue what is due, for stock RQ workers."""
    inlet = _ready_inlet()
    if not inlet.settings.redis_url:
        raise SetupError('Without DESKINLET_REDIS_URL there is no queue to fill. Run "deskinlet worker" instead.')
    inlet.jobs.sweep()
    if every:
        with stopping_on_signals(inlet):
            keep_sweeping(inlet, every, listen=listen)


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--source", required=True, metavar="NAME", help="The import's name. A mail is taken once for each name.")
@click.option("--tenant", help="The tenant that a new import belongs to.")
@ours_option
@json_option
def ingest(paths: tuple[Path, ...], source: str, tenant: str | None, ours: tuple[str, ...], as_json: bool) -> None:
    """Accept and deliver .eml files, mboxes and Maildirs."""
    inlet = open_inlet()
    with stopping_on_signals(inlet), progress_bar("Reading") as progress:
        result = inlet.ingest(paths, source=source, tenant=tenant, ours=ours, progress=progress)
    states = ", ".join(
        f"{count:,} {'waiting' if state == 'accepted' else state}" for state, count in sorted(result.states.items())
    )
    read = counted(result.accepted + result.known, "mail")
    report(result, as_json, f"Read {read}, of which {result.known:,} were known already. {states}".strip())
    for refusal in result.refused:
        say(f"Not read: {refusal}", err=True)
    if unsettled := result.states.get("accepted", 0) + result.states.get("dead", 0):
        say(f'In the ledger but not with the host: {unsettled:,}. "deskinlet deliveries list" says why.', err=True)
        if result.error:
            say(f"The first failed with {printable(result.error)}", err=True)
    if inlet.jobs.stopping.is_set():
        raise click.ClickException("Stopped before the end. The same command carries on, and doubles nothing.")
    if result.refused:
        raise SystemExit(1)


def _ready_inlet(*, check: bool = True) -> Inlet:
    """Open the installation and check it, so that a worker that could never work says so at once."""
    inlet = open_inlet()
    logging.basicConfig(handlers=[log.stream_handler()])
    if log.logger.level == logging.NOTSET:
        log.logger.setLevel(logging.INFO)
    if check:
        with inlet.working():
            inlet.ledger.schema.checked()
    return inlet
