"""`deskinlet source`."""

import click

from deskinlet.cli.context import for_tenant
from deskinlet.cli.output import json_option, report
from deskinlet.operations.scope import Operations


@click.group()
def source() -> None:
    """Look after a mailbox, a branch or an import."""


@source.command()
@click.argument("name")
@click.argument("values", nargs=-1)
@click.option("--clear", is_flag=True, help="Remove them all.")
@json_option
@for_tenant
def ours(operations: Operations, name: str, values: tuple[str, ...], clear: bool, as_json: bool) -> None:
    """Show a source's added desk addresses and domains, or replace them with VALUES."""
    if values and clear:
        raise click.UsageError("Give either values or --clear.")
    current = operations.sources.ours(name, values if values or clear else None)
    report(current, as_json, "\n".join(current) or "No address or domain has been added.")
