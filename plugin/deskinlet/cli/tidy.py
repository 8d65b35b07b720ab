"""`deskinlet mailbox tidy`."""

from functools import partial
from typing import Any

import click

from deskinlet.cli.context import for_tenant
from deskinlet.cli.output import confirm, json_option, report, yes_option
from deskinlet.cli.scans import address_argument
from deskinlet.operations.scope import Operations


@click.command()
@address_argument
@click.option("--mark-read", is_flag=True, help="Mark the mail as read.")
@click.option("--move", metavar="FOLDER", help="Move it out of the inbox, to this folder.")
@click.option("--delete", is_flag=True, help="Delete it: for good by IMAP, and otherwise into the trash.")
@click.option("--off", is_flag=True, help="Change nothing in the mailbox any more.")
@click.option(
    "--after", type=float, metavar="DAYS", help="Wait this long after storing. By default 0, or 30 for --delete."
)
@click.option("--dry-run", is_flag=True, help="Only say how many mails it would touch.")
@yes_option
@json_option
@for_tenant
def tidy(
    operations: Operations, address: str, after: float | None, dry_run: bool, yes: bool, as_json: bool, **actions: Any
) -> None:
    """Have the workers tidy the mail that the host has, from now on."""
    chosen: list[Any] = [name.replace("_", "-") for name, value in actions.items() if value not in (None, False)]
    if len(chosen) != 1:
        raise click.UsageError("Give one of --mark-read, --move, --delete and --off.")
    run = partial(operations.mailboxes.tidy, address, chosen[0], folder=actions["move"], after_days=after)
    if not (dry_run or actions["off"] or yes):
        for_good = actions["delete"] and operations.mailboxes.get(address).kind == "imap"
        confirm(f"{run(dry_run=True)}{' Deleted mail cannot be brought back.' * for_good} Go on?", yes)
    result = run(dry_run=dry_run)
    words = f"{result.address} would not be tidied." if dry_run and actions["off"] else str(result)
    report(result, as_json, f"{words}{' Nothing was changed.' * dry_run}")
