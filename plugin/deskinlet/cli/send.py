"""`deskinlet relay send`. A mail server runs it for each mail, and bounces the mail on almost any exit code but 75."""

import os
import sys
from collections.abc import Iterator
from typing import Any, BinaryIO, NoReturn

import click

from deskinlet.cli.relay import exit_on_signals, outbox_option, using
from deskinlet.errors import DeskinletError
from deskinlet.text import printable
from deskinlet.transports.relay.outbox import BY_CONTENT, Outbox, Unfit


class PipeCommand(click.Command):
    """Turns every failure that is not the mail's own fault into "try later", a mistyped option too."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            _leave(os.EX_TEMPFAIL, error.format_message())

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Unfit as error:
            _leave(os.EX_DATAERR, f"{error} Nothing was taken.")
        except DeskinletError as error:
            _leave(os.EX_TEMPFAIL, f"{error} Nothing was taken.")
        except Exception as error:
            _leave(os.EX_TEMPFAIL, f"Failed with {type(error).__name__}. Nothing was taken.")


@click.command(cls=PipeCommand)
@click.argument("files", nargs=-1)
@outbox_option
@click.option(
    "--id",
    metavar="ID",
    help=f'A UUID, 64 hex digits, or "{BY_CONTENT}" for the hash of the mail. By default a new UUID.',
)
@click.option(
    "--recipient",
    "recipients",
    multiple=True,
    metavar="ADDRESS",
    help="The envelope's recipient. Repeat it for several: each gets the mail under an id of its own.",
)
def send(files: tuple[str, ...], box: Outbox, id: str | None, recipients: tuple[str, ...]) -> None:
    """At a branch: take mail into the outbox.

    Reads one mail from standard input, or one from each of FILES, and prints their ids. Exits with 0 when all are on
    disk, 65 for a mail that is empty or too large, and otherwise 75, "try later".
    """
    exit_on_signals(os.EX_TEMPFAIL)
    if len(files) > 1 and id not in (None, BY_CONTENT):
        raise DeskinletError("One id cannot serve several mails.")
    with using(box):
        ids = box.add(_opened(files or ("-",)), id, [os.fsencode(each) for each in recipients])
    _leave(os.EX_OK, "\n".join(ids))


def _opened(files: tuple[str, ...]) -> Iterator[BinaryIO]:
    for name in files:
        try:
            file: Any = click.open_file(name, "rb")
        except OSError as error:
            raise DeskinletError(f"Cannot read {name}: {error.strerror}.") from None
        with file:
            yield file


def _leave(code: int, text: str) -> NoReturn:
    try:
        click.echo(f"Error: {printable(text)}" if code else text, err=bool(code))
    except OSError:
        os._exit(code)  # Python would flush again on its way out, fail again, and exit with 120.
    sys.exit(code)
