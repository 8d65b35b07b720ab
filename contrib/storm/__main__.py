"""`python -m contrib.storm`, from the root of the repository."""

import json
import signal
import sys
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import click

from contrib.storm.installation import Installation
from contrib.storm.sizes import SIZES
from contrib.storm.storm import Storm
from tests.servers import NotInstalled


@click.command()
@click.option("--size", type=click.Choice(list(SIZES)), default="full", show_default=True)
@click.option("--seed", default=0, help="For the mail and the order of the faults.")
@click.option("--logs", type=click.Path(file_okay=False, path_type=Path), help="Keep each process's log here.")
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
def main(size: str, seed: int, logs: Path | None, as_json: bool) -> None:
    """Send mail through a storm of faults. Exits with 1 if any came to harm, or if the storm was too mild."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(1))  # So that the children are ended too.
    if logs:
        logs.mkdir(parents=True, exist_ok=True)
    started = time.monotonic()
    try:
        with ExitStack() as stack:
            storm = Storm(SIZES[size], Installation(SIZES[size], stack, logs), seed)
            figures, wrong = storm.run(partial(click.echo, err=True))
    except NotInstalled as missing:
        raise click.ClickException(f"{missing}. The storm needs PostgreSQL's and Redis's servers.") from None
    figures["seconds"] = round(time.monotonic() - started)
    lines = (f"{name.replace('_', ' '):<26}{count:>8,}{'  WRONG' * (name in wrong)}" for name, count in figures.items())
    click.echo(json.dumps(figures) if as_json else "\n".join(lines))
    if wrong:
        raise click.ClickException(f"The storm failed on {', '.join(wrong)}. With --logs it keeps the processes' logs.")


main()
