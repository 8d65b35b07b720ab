"""`deskinlet relay`. Its commands too are loaded on use: a branch needs nothing of the hub's."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import click

from deskinlet.cli.lazy import LazyGroup
from deskinlet.errors import SetupError
from deskinlet.transports.relay.outbox import Outbox

COMMANDS = {
    "branch": ("branches", "At the hub: add branches and manage their tokens."),
    "connect": ("forward", "At a branch: stay up, and hand mail over as it arrives."),
    "outbox": ("outbox", "At a branch: list waiting and refused mail."),
    "retry": ("outbox", "At a branch: let refused mail wait for the hub again."),
    "send": ("send", "At a branch: take mail into the outbox."),
    "sync": ("forward", "At a branch: hand over what waits, and exit."),
}


@click.group(cls=LazyGroup, lazy=COMMANDS)
def relay() -> None:
    """Hand mail from remote branches to the hub."""


def _outbox(ctx: click.Context, param: click.Parameter, folder: str) -> Outbox:
    if not folder:
        raise click.MissingParameter(ctx=ctx, param=param)
    return Outbox(Path(folder))


outbox_option = click.option(
    "--outbox",
    "box",
    envvar="DESKINLET_RELAY_OUTBOX",
    show_envvar=True,
    required=True,
    metavar="FOLDER",
    callback=_outbox,
    help="Where mail waits for the hub.",
)


@contextmanager
def using(box: Outbox) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SetupError(
            f"Cannot use the outbox {box.folder}: {error.strerror}. Check its path, owner and disk."
        ) from None


def exit_on_signals(code: int) -> None:
    """Stop at once, for as long as this command runs. The outbox is sound at every moment."""
    for number in (signal.SIGTERM, signal.SIGINT):
        earlier = signal.signal(number, lambda *_: sys.exit(code))
        click.get_current_context().call_on_close(partial(signal.signal, number, earlier))
