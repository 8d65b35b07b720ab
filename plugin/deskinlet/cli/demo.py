"""`deskinlet demo`."""

import os
import signal
from pathlib import Path

import click
from rich.text import Text

from deskinlet.arrival import Arrival
from deskinlet.cli.context import quieten_logs
from deskinlet.cli.output import COLOURS, console, say
from deskinlet.clock import Clock
from deskinlet.demo.account import FAULTS, Account
from deskinlet.demo.letters import sample_folder
from deskinlet.demo.show import Show
from deskinlet.demo.stage import LOOPBACK, MAILBOX, set_stage
from deskinlet.ledger.records import Delivery
from deskinlet.text import counted, printable
from deskinlet.transports.files.exports import arrival
from deskinlet.transports.files.folders import find_mails
from deskinlet.worker.runners import stopping_on_signals, work

SUBJECT_WIDTH = 34
PLACEMENTS = {"new": "opens conversation {}", "token": "joins conversation {} by its token"}


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--once", is_flag=True, help="Print the account and exit, with 1 if it does not add up.")
def demo(paths: tuple[Path, ...], once: bool) -> None:
    """Watch mail travel from a simulated Gmail to a sample desk.

    PATHS are your own .eml files, mboxes or Maildirs, in place of the samples and their staged mishaps. It needs
    no account, Redis or settings. Nothing leaves this machine, and nothing is kept.
    """
    mails = _read(paths or (sample_folder(),))
    quieten_logs()
    os.environ.update(http_proxy="", no_proxy=LOOPBACK)  # The mail must not pass through the user's proxy.
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the folder is removed then too.
    with set_stage() as stage:
        say(f"A simulated Gmail holds {MAILBOX}. Deskinlet takes its mail to a sample desk.")
        show = Show(stage, _narrate, _report)
        account = show.carry(mails) if paths else show.play([mail.data for mail in mails])
        _print_account(account)
        if not once:
            with stopping_on_signals(stage.inlet):
                say(f"\nThe desk's inbox  {stage.url}\nThe console       {stage.url}console/\nCtrl-C ends the demo.")
                work(stage.inlet)
    if not account.adds_up:
        raise SystemExit(1)


def _read(paths: tuple[Path, ...]) -> list[Arrival]:
    refusals: list[str] = []
    found = (arrival(mail, Clock().now()) for mail in find_mails(paths, refusals.append))
    mails = [mail for mail in found if "draft" not in mail.flags]  # Gmail's drafts are never even fetched.
    for refusal in refusals:
        say(f"Not read: {printable(refusal)}", err=True)
    if not mails:
        raise click.ClickException("There is no mail to send. Name .eml files, mboxes or Maildirs, or nothing at all.")
    return mails


def _narrate(sentence: str) -> None:
    click.secho(f"\n{sentence}", bold=True)


def _report(delivery: Delivery) -> None:
    if delivery.state == "stored":
        placement = PLACEMENTS.get(delivery.basis or "", f"joins conversation {{}} by {delivery.basis}")
        state, detail = "stored", placement.format(delivery.conversation_id)
        detail += ", as a private note" if delivery.private else ""
    elif delivery.state in ("suppressed", "dead"):
        state, detail = delivery.state, f"kept in the ledger: {delivery.reason}"
    else:
        state, detail = "waiting", f"safe in the ledger: {delivery.reason or 'not tried yet'}"
    subject = Text(printable(delivery.subject or "(no subject)"))
    subject.truncate(SUBJECT_WIDTH, overflow="ellipsis", pad=True)
    line = Text.assemble((f"  {state:<11}", COLOURS.get(delivery.state, "")), subject, (f"  {detail}", "dim"))
    console().print(line, soft_wrap=True)


def _print_account(account: Account) -> None:
    _narrate("The account: what was mailed, against the desk's own tables.")
    fates = account.fates
    lines = [
        (account.mailed, "mailed"),
        (fates["stored"], f"in the desk, byte for byte, in {counted(account.conversations, 'conversation')}"),
        (fates["suppressed"], "suppressed, with reason and bytes in the ledger"),
        (fates["dead"], "dead, with reason and bytes in the ledger"),
        *((fates[fault], fault) for fault in FAULTS if fates[fault] or fault in ("lost", "doubled")),
    ]
    for count, what in lines:
        say(f"{count:>7,}  {what}")
    verdict, colour = ("It adds up.", "green") if account.adds_up else ("It does not add up.", "red")
    click.secho(verdict, fg=colour, bold=True)
