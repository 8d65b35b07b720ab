"""`deskinlet tenant`."""

import click

from deskinlet.cli.context import with_inlet
from deskinlet.cli.output import confirm, json_option, progress_bar, report, say, yes_option
from deskinlet.inlet import Inlet
from deskinlet.text import counted


@click.group()
def tenant() -> None:
    """List, delete and reopen tenants."""


@tenant.command("list")
@json_option
@with_inlet
def list_tenants(inlet: Inlet, as_json: bool) -> None:
    """List the tenants that have a source."""
    names = inlet.tenants.list()
    report(names, as_json, "\n".join(name or "'' (the default)" for name in names) or "There is no source yet.")


@tenant.command()
@click.argument("name")
@yes_option
@json_option
@with_inlet
def delete(inlet: Inlet, name: str, yes: bool, as_json: bool) -> None:
    """Remove a tenant's sources, credentials and mail, and stop its watches."""
    if sources := inlet.for_tenant(name).status().sources:
        waiting = counted(sum(source.waiting + source.dead for source in sources), "mail")
        confirm(f"Delete {counted(len(sources), 'source')} for good, with {waiting} that the host has not had?", yes)
    with progress_bar("Deleting") as progress:
        deleted = inlet.tenants.delete(name, progress=progress)
    gone = f"{counted(deleted.sources, 'source')} and {counted(deleted.deliveries, 'mail')}"
    report(deleted, as_json, f"Deleted {gone}. The host's own copies are not touched.")
    for warning in deleted.warnings:
        say(warning, err=True)


@tenant.command()
@click.argument("name")
@json_option
@with_inlet
def reopen(inlet: Inlet, name: str, as_json: bool) -> None:
    """Let the same customer use a deleted tenant's name again."""
    inlet.tenants.reopen(name)
    report({"reopened": name}, as_json, f"{name} can have sources again, and its earlier reply tokens work.")
