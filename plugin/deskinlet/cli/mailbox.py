"""`deskinlet mailbox`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import click

from deskinlet.cli.consent import ask_consent
from deskinlet.cli.context import with_inlet
from deskinlet.cli.output import counted, json_option, print_json, print_table, progress_bar, report, say, state_cell
from deskinlet.gmail.gaps import ScanReport
from deskinlet.gmail.standing import Mailbox
from deskinlet.inlet import Inlet

address_argument = click.argument("address")
dry_run_option = click.option("--dry-run", is_flag=True, help="Only say what is missing, and how long it would take.")
wait_option = click.option("--wait/--no-wait", default=True, help="Do the work here, or leave it to the workers.")


@click.group()
def mailbox() -> None:
    """Connect Gmail mailboxes and look after them."""


@mailbox.command()
@address_argument
@click.option("--service-account", type=click.Path(dir_okay=False, path_type=Path), help="A delegated account's key.")
@click.option("--since", metavar="TIME", help="Take mail from exactly this time on. By default, from now.")
@click.option("--tenant", default="", help="The tenant that the mailbox belongs to.")
@click.option("--no-browser", is_flag=True, help="Give consent on another machine, and paste the answer here.")
@json_option
@with_inlet
def connect(
    inlet: Inlet,
    address: str,
    service_account: Path | None,
    since: str | None,
    tenant: str,
    no_browser: bool,
    as_json: bool,
) -> None:
    """Connect a mailbox, by consent or by a service account."""
    inlet.ledger.schema.checked()  # Before anyone goes to the trouble of consenting.
    if service_account:
        connected = inlet.mailboxes.connect(address, service_account=service_account, tenant=tenant, since=since)
    else:
        begin = partial(inlet.mailboxes.authorization_url, address, tenant=tenant, since=since)
        callback_url, state = ask_consent(begin, browser=not no_browser)
        connected = inlet.mailboxes.connect(callback_url=callback_url, state=state)
    way = "by push" if connected.watch_expires_at else "by polling"
    start = f"{connected.start:%Y-%m-%d %H:%M:%S} UTC"
    report(connected, as_json, f"{connected.address} is connected. A worker takes its mail from {start} on, {way}.")
    if connected.watch_error:
        say(f"The watch could not be armed, and will be tried again. {connected.watch_error}", err=True)


@mailbox.command("list")
@json_option
@with_inlet
def list_mailboxes(inlet: Inlet, as_json: bool) -> None:
    """List the mailboxes."""
    mailboxes = inlet.mailboxes.list()
    if as_json:
        return print_json(mailboxes)
    return print_table(
        ("Address", "Tenant", "State", "Synced through", "Watched until", "Last push"),
        (
            (m.address, m.tenant, state_cell(m.state, m.reason), m.synced_through, m.watch_expires_at, m.last_push_at)
            for m in mailboxes
        ),
        empty='There is no mailbox yet. Run "deskinlet mailbox connect ADDRESS".',
    )


@mailbox.command()
@address_argument
@json_option
@with_inlet
def pause(inlet: Inlet, address: str, as_json: bool) -> None:
    """Stop reading a mailbox. Accepted mail is still delivered."""
    _report_state(inlet.mailboxes.pause(address), as_json)


@mailbox.command()
@address_argument
@json_option
@with_inlet
def resume(inlet: Inlet, address: str, as_json: bool) -> None:
    """Go on from where a mailbox was paused."""
    _report_state(inlet.mailboxes.resume(address), as_json)


@mailbox.command()
@address_argument
@json_option
@with_inlet
def disconnect(inlet: Inlet, address: str, as_json: bool) -> None:
    """Stop the watch and drop the credentials."""
    _report_state(inlet.mailboxes.disconnect(address), as_json)


@mailbox.command()
@json_option
@with_inlet
def reencrypt(inlet: Inlet, as_json: bool) -> None:
    """Encrypt all credentials under the first secret key."""
    count = inlet.mailboxes.reencrypt()
    report({"reencrypted": count}, as_json, f"Encrypted {counted(count, 'credential')} under the first key.")


@mailbox.command()
@address_argument
@dry_run_option
@wait_option
@json_option
@with_inlet
def rebaseline(inlet: Inlet, address: str, dry_run: bool, wait: bool, as_json: bool) -> None:
    """Close the gap that an expired cursor left."""
    _scan(partial(inlet.mailboxes.rebaseline, address), dry_run, wait, as_json)


@mailbox.command()
@address_argument
@click.option("--since", required=True, metavar="TIME")
@click.option("--until", metavar="TIME")
@dry_run_option
@wait_option
@json_option
@with_inlet
def backfill(
    inlet: Inlet, address: str, since: str, until: str | None, dry_run: bool, wait: bool, as_json: bool
) -> None:
    """Bring in earlier mail. Live mail goes first."""
    _scan(partial(inlet.mailboxes.backfill, address, since, until), dry_run, wait, as_json)


@mailbox.command()
@address_argument
@dry_run_option
@json_option
@with_inlet
def audit(inlet: Inlet, address: str, dry_run: bool, as_json: bool) -> None:
    """Check the last 7 days against Gmail. Exit with 1 on a gap."""
    result = _scan(partial(inlet.mailboxes.audit, address), dry_run, True, as_json)
    if result.found or result.missing:
        raise SystemExit(1)


def _report_state(changed: Mailbox, as_json: bool) -> None:
    report(changed, as_json, f"{changed.address} is {changed.state}.")


def _scan(scan: Callable[..., ScanReport], dry_run: bool, wait: bool, as_json: bool) -> ScanReport:
    result = scan(dry_run=True) if dry_run or wait else scan(wait=False)
    if result.estimated_seconds:
        minutes = counted(max(round(result.estimated_seconds / 60), 1), "minute")
        say(
            f"{counted(result.missing, 'message')} missing. At Gmail's quota, fetching takes up to {minutes}.",
            err=as_json,
        )
    if wait and not dry_run:
        with progress_bar("Fetching") as progress:
            result = scan(progress=progress)
    if as_json:
        print_json(result)
        return result
    end = f"{result.until:%Y-%m-%d %H:%M:%S} UTC" if result.until else "now"
    say(f"Gmail holds {counted(result.held, 'message')} from {result.since:%Y-%m-%d %H:%M:%S} UTC until {end}.")
    for fate, count in result.fates.items():
        say(f"{count:>9,}  {fate}")
    if not dry_run:
        say(f"The ledger lacked {result.found:,} of them." if wait else "The workers will fetch what is missing.")
    return result
