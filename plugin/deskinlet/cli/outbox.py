"""`deskinlet relay outbox` and `deskinlet relay retry`: what a branch still holds."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

import click

from deskinlet.cli.output import json_option, print_json, print_table, report, say, state_cell
from deskinlet.cli.relay import outbox_option, using
from deskinlet.errors import NotFound
from deskinlet.text import counted
from deskinlet.transports.relay.outbox import Entry, Outbox

REASONS = {
    "409": 'The hub has other mail under this id. "deskinlet relay retry --new-id ID" sends it as a new mail.',
    "413": "It is larger than the hub's limit.",
    "422": "It is empty.",
    "name": 'The name of the file holds no id. "deskinlet relay retry --all" gives it one.',
}


@dataclass(frozen=True)
class Held:
    id: str | None
    recipient: str | None
    state: str
    reason: str | None
    size: int
    since: datetime
    path: str


@click.command()
@outbox_option
@json_option
def outbox(box: Outbox, as_json: bool) -> None:
    """At a branch: list waiting and refused mail."""
    held = []
    with using(box):
        for entry in (*box.waiting(), *box.refused()):
            with suppress(FileNotFoundError):  # Delivered meanwhile.
                held.append(_describe(box, entry))
    if as_json:
        return print_json(held)
    rows = ((each.since, state_cell(each.state, each.reason), f"{each.size:,}", each.id) for each in held)
    print_table(("Since", "State", "Bytes", "Id"), rows, "The outbox is empty.")
    for reason in sorted(REASONS.keys() & {each.reason or "" for each in held}):
        say(f"{reason}: {REASONS[reason]}", err=True)
    return None


@click.command()
@click.argument("id", required=False)
@click.option("--all", "everything", is_flag=True, help="All refused mail.")
@click.option("--new-id", is_flag=True, help="Send it as a new mail, whatever the hub has under its id.")
@outbox_option
@json_option
def retry(box: Outbox, id: str | None, everything: bool, new_id: bool, as_json: bool) -> None:
    """At a branch: let refused mail wait for the hub again."""
    if bool(id) == everything:
        raise click.UsageError("Give either an id or --all.")
    with using(box):
        ids = [box.put_back(entry, new_id=new_id) for entry in box.refused() if everything or entry.id == id]
    if id and not ids:
        raise NotFound('No refused mail has that id. "deskinlet relay outbox" lists them.')
    report({"ids": ids}, as_json, f"Put {counted(len(ids), 'mail')} back to wait for the hub.")


def _describe(box: Outbox, entry: Entry) -> Held:
    facts = entry.path.stat()
    since = datetime.fromtimestamp(facts.st_mtime, UTC)
    recipient = box.recipient(entry).decode(errors="replace") or None
    return Held(entry.id, recipient, entry.path.parent.name, entry.reason, facts.st_size, since, str(entry.path))
