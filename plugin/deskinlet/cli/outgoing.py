"""`deskinlet outgoing`."""

from typing import Any

import click

from deskinlet.cli import story
from deskinlet.cli.context import TABLE_ROWS, for_tenant, key_argument, limit_option
from deskinlet.cli.output import confirm, json_option, print_json, print_table, report, state_cell, yes_option
from deskinlet.operations.outgoing import STATES
from deskinlet.operations.scope import Operations


@click.group()
def outgoing() -> None:
    """Find any reply, read its story, and mend it."""


@outgoing.command("list")
@click.option("--state", type=click.Choice(STATES, case_sensitive=False))
@click.option("--source", metavar="NAME")
@click.option("--conversation", metavar="ID")
@click.option("--to", "recipient", metavar="ADDRESS")
@limit_option
@json_option
@for_tenant
def list_replies(operations: Operations, limit: int | None, as_json: bool, **filters: Any) -> None:
    """List replies in every state, the newest first."""
    if as_json:
        return print_json(operations.outgoing.list(**filters, limit=limit))
    shown = limit or TABLE_ROWS
    found = operations.outgoing.list(**filters, limit=shown + 1)
    rows = (
        (each.created_at, state_cell(each.state), " ".join(each.recipients[:3]), (each.subject or "")[:100], each.key)
        for each in found[:shown]
    )
    print_table(("Queued", "State", "To", "Subject", "Key"), rows, "No reply matches.")
    return story.say_if_more(found, shown)


@outgoing.command()
@key_argument
@json_option
@for_tenant
def show(operations: Operations, key: str, as_json: bool) -> None:
    """Tell one reply's story."""
    told = operations.outgoing.show(key)
    if as_json:
        fates = [each._asdict() for each in told.fates]
        print_json({**vars(told.reply), "explanation": told.explanation, "fates": fates, "events": told.events})
    else:
        story.print_reply_story(told)


@outgoing.command()
@key_argument
@yes_option
@json_option
@for_tenant
def retry(operations: Operations, key: str, yes: bool, as_json: bool) -> None:
    """Send a reply now, to those whom it has not reached."""
    if any(each.fate == "handed-over" for each in operations.outgoing.show(key).fates):
        confirm("This reply may have gone out already, and would then arrive twice. Send it again?", yes)
    report(operations.outgoing.retry(key), as_json, "A worker will send it now.")


@outgoing.command()
@key_argument
@yes_option
@json_option
@for_tenant
def discard(operations: Operations, key: str, yes: bool, as_json: bool) -> None:
    """Give a reply up."""
    if operations.outgoing.get(key).state == "queued":
        confirm("This reply has not been sent, and will not be. Give it up?", yes)
    report(operations.outgoing.discard(key), as_json, "It is given up.")


@outgoing.command()
@yes_option
@json_option
@for_tenant
def hold(operations: Operations, yes: bool, as_json: bool) -> None:
    """After a restore, turn queued replies into unknown ones, since they may have gone out."""
    confirm("No queued reply will be sent until somebody retries it. Go on?", yes)
    count = operations.outgoing.hold()
    report({"held": count}, as_json, f'Replies that are now unknown: {count:,}. "deskinlet outgoing list" shows them.')
