"""`deskinlet deliveries`."""

import sys
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import click

from deskinlet.cli import story
from deskinlet.cli.context import TABLE_ROWS, for_tenant, key_argument, limit_option, with_inlet
from deskinlet.cli.output import confirm, json_option, print_json, progress_bar, report, say, yes_option
from deskinlet.inlet import Inlet
from deskinlet.ledger.records import Delivery
from deskinlet.ledger.states import COMMITTED_EARLY
from deskinlet.mail.charsets import decode
from deskinlet.operations.deliveries import DISCARDABLE, STATES
from deskinlet.operations.scope import Operations
from deskinlet.operations.timelines import timeline
from deskinlet.text import counted

FILTERS_OF_REPLIES_TOO = ("conversation", "source", "since", "until")
source_option = click.option("--source", metavar="NAME", help="Only this mailbox, branch or import.")


@click.group()
def deliveries() -> None:
    """Find any message, read its story, and mend it."""


@deliveries.command("list")
@click.argument("words", nargs=-1, callback=lambda context, parameter, words: " ".join(words))
@click.option("--state", type=click.Choice(STATES, case_sensitive=False))
@source_option
@click.option("--from", "author", metavar="ADDRESS", help="The author or the reply address.")
@click.option("--subject", metavar="TEXT", help="Words of the subject.")
@click.option("--reason", help="Exactly as the list shows it, such as spam.")
@click.option("--message-id", metavar="ID")
@click.option("--conversation", metavar="ID", help="Its mails, and without --json the replies between them.")
@click.option("--since", metavar="TIME", help='Such as 2026-12-29, tuesday or "3 hours ago".')
@click.option("--until", metavar="TIME", help="A day without a time counts whole.")
@click.option("--own", is_flag=True, help="Also the copies of our own mail, which a search and --json always show.")
@limit_option
@json_option
@for_tenant
def list_deliveries(operations: Operations, own: bool, limit: int | None, as_json: bool, **filters: Any) -> None:
    """List deliveries, the newest first.

    WORDS are the beginnings of words in the subject, or in the sender's name or address.
    """
    if as_json:
        return print_json(operations.deliveries.list(**filters, limit=limit))
    shown = limit or TABLE_ROWS
    searching = any(value for name, value in filters.items() if name not in ("source", "since", "until"))
    mails = operations.deliveries.list(**filters, own=own or searching, limit=shown + 1)
    given = {name: value for name, value in filters.items() if value}
    with_replies = "conversation" in given and given.keys() <= set(FILTERS_OF_REPLIES_TOO)
    found = timeline(mails, operations.outgoing.list(**given, limit=shown + 1)) if with_replies else mails
    story.print_list(found[:shown])
    return story.say_if_more(found, shown)


@deliveries.command()
@key_argument
@json_option
@with_inlet
def show(inlet: Inlet, key: str, as_json: bool) -> None:
    """Tell one message's story."""
    told = inlet.deliveries.show(key)
    if as_json:
        print_json({**vars(told.delivery), "explanation": told.explanation, "events": told.events})
    else:
        story.print_story(told)


@deliveries.command()
@key_argument
@click.option("--output", "-o", type=click.File("wb"), default="-", help="By default, standard output.")
@with_inlet
def export(inlet: Inlet, key: str, output: BinaryIO) -> None:
    """Write the mail exactly as it arrived."""
    data = inlet.deliveries.export(key)
    if output.isatty():
        raise click.ClickException("Raw mail could steer this terminal. Redirect it, or give --output FILE.")
    output.write(data)


@deliveries.command()
@click.argument("key", required=False)
@click.option("--all", "everything", is_flag=True, help="Everything that is failing or dead.")
@source_option
@yes_option
@json_option
@for_tenant
def retry(
    operations: Operations, key: str | None, everything: bool, source: str | None, yes: bool, as_json: bool
) -> None:
    """Try again now, with the clock and the counts started afresh."""
    if bool(key) == everything:
        raise click.UsageError("Give either a key or --all.")
    doubtful = partial(operations.deliveries.list, state="dead", reason=COMMITTED_EARLY, source=source)
    _confirm_doubles([operations.deliveries.get(key)] if key else doubtful(), yes)
    if key:
        return report(operations.deliveries.retry(key), as_json, "A worker will try it again now.")
    with progress_bar("Retrying") as progress:
        count = operations.deliveries.retry_all(source=source, progress=progress)
    return report({"retried": count}, as_json, f"A worker will try {counted(count, 'mail')} again now.")


@deliveries.command()
@key_argument
@yes_option
@json_option
@with_inlet
def release(inlet: Inlet, key: str, yes: bool, as_json: bool) -> None:
    """Send suppressed mail past the gate."""
    delivery = inlet.deliveries.get(key)
    if delivery.is_duplicate:
        say(f"The desk has this mail in conversation {delivery.conversation_id}, and will get it twice.", err=True)
        confirm("Go on?", yes or not sys.stdin.isatty())  # A script that releases a copy means to.
    _confirm_doubles([delivery], yes)
    report(inlet.deliveries.release(key), as_json, "A worker will deliver it now.")


@deliveries.command()
@key_argument
@yes_option
@json_option
@with_inlet
def discard(inlet: Inlet, key: str, yes: bool, as_json: bool) -> None:
    """Give up a dead or waiting delivery."""
    delivery = inlet.deliveries.get(key)
    if delivery.state in DISCARDABLE:
        confirm(f"Give up this {delivery.state} mail from {story.author_of(delivery) or 'an unknown sender'}?", yes)
    report(inlet.deliveries.discard(key), as_json, "Discarded. Until its bytes are purged, release undoes this.")


@deliveries.command()
@click.option("--since", required=True, metavar="TIME", help="When the host's backup was taken.")
@source_option
@yes_option
@json_option
@for_tenant
def replay(operations: Operations, since: str, source: str | None, yes: bool, as_json: bool) -> None:
    """Deliver stored mail again, to a host restored from backup."""
    if count := operations.deliveries.replay(since, source=source, dry_run=True).replayed:
        confirm(f"Deliver {counted(count, 'mail')} again? Any that the host still has may be doubled.", yes)
    with progress_bar("Replaying") as progress:
        result = operations.deliveries.replay(since, source=source, progress=progress)
    report(result, as_json, f"A worker will deliver {counted(result.replayed, 'mail')} again.")
    if result.without_bytes:
        say(f"{counted(result.without_bytes, 'mail')} cannot be replayed: the bytes were purged or erased.", err=True)


@deliveries.command()
@click.option("--from", "author", required=True, metavar="ADDRESS")
@click.option("--all-tenants", is_flag=True, help="Where there are several tenants, in every one.")
@yes_option
@json_option
@for_tenant
def erase(operations: Operations, author: str, all_tenants: bool, yes: bool, as_json: bool) -> None:
    """Remove the bytes and addresses of one person's mail, and of ours to them."""
    if count := operations.deliveries.erase(author, all_tenants=all_tenants, dry_run=True):
        confirm(f"Erase {counted(count, 'mail')} from the ledger? This cannot be undone.", yes)
        with progress_bar("Erasing") as progress:
            count = operations.deliveries.erase(author, all_tenants=all_tenants, progress=progress)
    report({"erased": count}, as_json, f"Erased {counted(count, 'mail')}. Delete the helpdesk's own copies there.")


@deliveries.command()
@click.argument("path", type=click.Path(exists=True, path_type=Path))
@click.option("--source", required=True, metavar="NAME", help="The branch or mailbox that the ids belong to.")
@json_option
@for_tenant
def adopt(operations: Operations, path: Path, source: str, as_json: bool) -> None:
    """Record ids that an earlier system accepted.

    PATH is a file with one id a line, or a folder of files that are named by their ids.
    """
    if path.is_dir():
        names = (marker.name for marker in sorted(path.rglob("*")) if marker.is_file())
        ids = [name.partition(".")[0] for name in names if not name.startswith(".")]
    else:
        lines = decode(path.read_bytes()).splitlines()
        ids = [entry for line in lines if (entry := line.strip().strip('",;')) and not entry.startswith("#")]
    with progress_bar("Adopting") as progress:
        result = operations.deliveries.adopt(source, ids, progress=progress)
    report(result, as_json, f"Adopted {counted(result.adopted, 'id')}; {result.known:,} were known.")
    if result.not_found:
        say(f"{result.not_found:,} more named no mail that is in the mailbox.", err=True)
    if result.already_stored:
        say(f"{result.already_stored:,} of them were delivered already, so the host may have those twice.", err=True)


def _confirm_doubles(chosen: list[Delivery], yes: bool) -> None:
    if count := sum(delivery.reason == COMMITTED_EARLY for delivery in chosen):
        confirm(f"The host may hold {counted(count, 'mail')} of these already, and would get it twice. Go on?", yes)
