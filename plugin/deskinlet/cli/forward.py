"""`deskinlet relay sync` and `deskinlet relay connect`."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import click

from deskinlet import log
from deskinlet.cli.output import json_option, report, say
from deskinlet.cli.relay import exit_on_signals, outbox_option, using
from deskinlet.clock import Clock
from deskinlet.errors import SetupError
from deskinlet.text import counted
from deskinlet.transports.relay.forwarder import Forwarder
from deskinlet.transports.relay.outbox import Outbox
from deskinlet.transports.relay.uplink import Uplink

hub_option = click.option(
    "--hub",
    envvar="DESKINLET_RELAY_URL",
    show_envvar=True,
    required=True,
    metavar="URL",
    help="Such as https://desk.example.com/inbound.",
)
# The token itself has no option, since everyone on the machine can read a command line.
token_option = click.option(
    "--token-file",
    envvar="DESKINLET_RELAY_TOKEN_FILE",
    show_envvar=True,
    type=click.Path(path_type=Path),
    help="Holds the branch's token. Without it, DESKINLET_RELAY_TOKEN does.",
)


@click.command()
@outbox_option
@hub_option
@token_option
@json_option
def sync(box: Outbox, hub: str, token_file: Path | None, as_json: bool) -> None:
    """At a branch: hand over what waits, and exit.

    Exits with 75 if mail must be tried again, else with 65 if the hub refused some for good.
    """
    exit_on_signals(os.EX_TEMPFAIL)
    with _forwarder(box, hub, token_file, logging.WARNING) as forwarder:
        done = forwarder.drain()
        waiting, aside = len(box.waiting()), len(box.refused())
    counts = {"delivered": done.delivered, "refused": done.refused, "waiting": waiting}
    report(counts, as_json, f"Delivered {counted(done.delivered, 'mail')}; {waiting:,} waiting.")
    if aside:
        say(f'{counted(aside, "mail")} set aside as refused. "deskinlet relay outbox" says why.', err=True)
    if done.failed or done.refused:
        raise SystemExit(os.EX_TEMPFAIL if done.failed else os.EX_DATAERR)


@click.command()
@outbox_option
@hub_option
@token_option
def connect(box: Outbox, hub: str, token_file: Path | None) -> None:
    """At a branch: stay up, and hand mail over as it arrives."""
    exit_on_signals(os.EX_OK)
    with _forwarder(box, hub, token_file, logging.INFO) as forwarder:
        log.info("outbox-watched", folder=box.folder, waiting=len(box.waiting()), refused=len(box.refused()))
        forwarder.keep_draining(Clock())


@contextmanager
def _forwarder(box: Outbox, hub: str, token_file: Path | None, level: int) -> Iterator[Forwarder]:
    uplink = Uplink(hub, partial(_token, token_file))
    handler = log.stream_handler()
    earlier = log.logger.level
    log.logger.addHandler(handler)
    log.logger.setLevel(level)
    try:
        with using(box):
            box.create()
            yield Forwarder(box, uplink)
    finally:
        log.logger.removeHandler(handler)
        log.logger.setLevel(earlier)


def _token(file: Path | None) -> str:
    if file:
        try:
            return file.read_text("utf-8-sig", "replace")
        except OSError as error:
            # Not by its name, which may be the token, given in the wrong place.
            raise SetupError(f"Cannot read the token file: {error.strerror}.") from None
    if token := os.environ.get("DESKINLET_RELAY_TOKEN"):
        return token
    raise SetupError("The branch's token is missing. Set DESKINLET_RELAY_TOKEN, or give --token-file.")
