"""`deskinlet relay`."""

import click

from deskinlet.cli.branches import branch


@click.group()
def relay() -> None:
    """Hand mail from remote branches to the hub."""


relay.add_command(branch)
