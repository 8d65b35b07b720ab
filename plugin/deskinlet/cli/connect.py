"""`deskinlet mailbox connect`."""

import shlex
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import click

from deskinlet.cli.consent import ask_consent
from deskinlet.cli.context import ours_option, with_inlet
from deskinlet.cli.output import json_option, report, say, say_unread
from deskinlet.inlet import Inlet
from deskinlet.operations.status import Mailbox
from deskinlet.text import printable

# The options of each transport, the one that chooses it first.
OPTIONS = {
    "imap": (
        *("imap", "user", "password_file", "starttls", "ca_file"),
        *("folders", "skip_folders", "all_folders", "trusted_server", "smtp", "smtp_starttls"),
    ),
    "microsoft": ("microsoft", "directory"),
    "gmail": ("service_account",),
}
FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("address")
@click.option("--since", metavar="TIME", help="Take mail from exactly this time on. By default, from now.")
@click.option("--tenant", default="", help="The tenant that the mailbox belongs to.")
@ours_option
@click.option("--modify/--no-modify", default=None, help="Gmail, Microsoft: ask for the right to tidy the mailbox.")
@click.option("--send/--no-send", default=None, help="Gmail, Microsoft: ask for the right to send replies.")
@click.option("--no-browser", is_flag=True, help="Give consent on another machine, and paste the answer here.")
@click.option("--service-account", type=FILE, help="Gmail: a delegated account's key, in place of consent.")
@click.option("--microsoft", is_flag=True, help="Read it through Microsoft 365.")
@click.option("--directory", metavar="ID", help="Microsoft: sign in as the application, in place of consent.")
@click.option("--imap", metavar="HOST[:PORT]", help="Read it through this IMAP server.")
@click.option("--user", help="IMAP: the login name. By default, the address.")
@click.option("--password-file", type=click.File(encoding="utf-8-sig"), help="IMAP: by default it is asked for.")
@click.option("--starttls", is_flag=True, help="IMAP: begin plain, on port 143, and turn to TLS.")
@click.option("--ca-file", type=FILE, help="IMAP: trust these certificates in place of the system's.")
@click.option("--folder", "folders", multiple=True, metavar="NAME", help="IMAP: read only these folders.")
@click.option("--skip-folder", "skip_folders", multiple=True, metavar="NAME", help="IMAP: leave these out.")
@click.option("--all-folders", is_flag=True, help="IMAP: forget which folders were chosen or skipped before.")
@click.option("--trusted-server", metavar="NAME", help="IMAP: believe this server's Authentication-Results.")
@click.option("--smtp", metavar="HOST[:PORT]", help="IMAP: send replies through this server, with the same login.")
@click.option("--smtp-starttls", is_flag=True, help="IMAP: begin SMTP plain, on port 587, and turn to TLS.")
@json_option
@with_inlet
def connect(inlet: Inlet, address: str, no_browser: bool, as_json: bool, **options: Any) -> None:
    """Connect a mailbox: through Gmail, unless --imap or --microsoft is given."""
    kind = "imap" if options["imap"] else "microsoft" if options["microsoft"] else "gmail"
    _refuse_other_transports(kind, options)
    if kind == "imap" and options["send"] and not options["smtp"]:
        raise click.UsageError("An IMAP mailbox sends through the server that --smtp names.")
    inlet.ledger.schema.checked()  # Before anyone goes to the trouble of consenting.
    mailboxes, common = inlet.mailboxes, {name: options[name] for name in ("tenant", "since", "ours")}
    common |= {} if kind == "imap" else {name: options[name] for name in ("modify", "send")}
    tidied = {(each.tenant, each.address) for each in mailboxes.list() if each.tidy}
    if kind == "imap":
        server, *names = OPTIONS["imap"]
        login = {name: options[name] for name in names}
        login["password"] = _password(login.pop("password_file"))
        login["smtp"] = "" if options["send"] is False else login["smtp"]
        if not login.pop("all_folders"):
            login |= {name: login[name] or None for name in ("folders", "skip_folders")}
        connected = mailboxes.connect_imap(address, options[server], **login, allow_private=True, **common)
    elif options["directory"]:
        connected = mailboxes.connect_microsoft(address, options["directory"], **common)
    elif options["service_account"]:
        connected = mailboxes.connect(address, service_account=options["service_account"], **common)
    else:
        begin = partial(
            mailboxes.authorization_url, address, kind="microsoft" if kind == "microsoft" else "gmail", **common
        )
        callback_url, state = ask_consent(begin, browser=not no_browser)
        connected = mailboxes.connect(callback_url=callback_url, state=state)
    _report(connected, as_json)
    if (connected.tenant, connected.address) in tidied and not connected.tidy:
        say('Tidying is off now, since this may be another account. "deskinlet mailbox tidy" turns it on.', err=True)
    if kind == "imap" and (choice := inlet.for_tenant(connected.tenant).mailboxes.folder_options(address)):
        say(f"Its folders are chosen by {printable(shlex.join(choice))}. --all-folders undoes that.", err=True)


def _refuse_other_transports(kind: str, options: dict[str, Any]) -> None:
    flags = {each.name: each.opts[0] for each in connect.params}
    for other, names in OPTIONS.items():
        if other != kind and (given := [name for name in names if options[name]]):
            raise click.UsageError(f"{flags[given[0]]} is only for a mailbox that is read through {other}.")


def _password(file: TextIO | None) -> str:
    """Read the password. It is no option, since everyone on the machine can read a command line."""
    try:
        return file.read().rstrip("\r\n") if file else str(click.prompt("Password", hide_input=True, err=True))
    except UnicodeDecodeError:
        raise click.ClickException("The password file is not UTF-8 text. Save it again as that.") from None


def _report(connected: Mailbox, as_json: bool) -> None:
    way = "by push" if connected.watch_expires_at else "by polling"
    start = f"{connected.start:%Y-%m-%d %H:%M:%S} UTC"
    report(connected, as_json, f"{connected.address} is connected. A worker takes its mail from {start} on, {way}.")
    say_unread(connected.unread_folders, err=as_json)
    if connected.watch_error:
        say(f"The watch could not be armed, and will be tried again. {connected.watch_error}", err=True)
