"""What people are told of each trouble of a source. Monitors get it too, so it quotes no mail and no host."""

import shlex
from collections.abc import Callable
from typing import NamedTuple

from deskinlet.ledger.health import Backlog
from deskinlet.ledger.tables import MailboxRow, SourceRow
from deskinlet.mailboxes.idle import Advice, why_idle
from deskinlet.text import counted


class Facts(NamedTuple):
    source: SourceRow
    mailbox: MailboxRow
    """Blank for a source that is none."""
    backlog: Backlog


def _listing(facts: Facts, *options: str) -> str:
    source = facts.source
    tenant = ["--tenant", source.tenant] if source.kind == "api" else []
    return shlex.join(["deskinlet", "deliveries", "list", "--source", source.name, *tenant, *options])


def _waited(facts: Facts) -> str:
    since = facts.backlog.oldest_waiting_since
    return f"Mail has waited since {since:%Y-%m-%d %H:%M} UTC" if since else "Mail has waited"


def _idle(facts: Facts) -> Advice:
    return why_idle(facts.mailbox, facts.source)


def _host(facts: Facts) -> Advice:
    return Advice(f"{_waited(facts)}, because the host does not take it.", _listing(facts, "--state", "accepted"))


def _waiting(facts: Facts) -> Advice:
    return Advice(f"{_waited(facts)}.", _listing(facts))


def _dead(facts: Facts) -> Advice:
    return Advice(
        f"{facts.source.name} has {counted(facts.backlog.dead, 'dead letter')}.",
        _listing(facts, "--state", "dead"),
    )


def _failing(facts: Facts) -> Advice:
    return Advice(f"The mailbox cannot be read. {facts.mailbox.error}")


def _after_stored(facts: Facts) -> Advice:
    return Advice("after_stored has failed lately.", _listing(facts, "--reason", "after-stored-failed"))


def _forged(_: Facts) -> Advice:
    return Advice("Many mails cited forged reply tokens. Was a secret key removed too early?")


def _flood(_: Facts) -> Advice:
    return Advice("Many mails were past the rate cap. Look for a mail loop or a flood.")


def _lapsing(facts: Facts) -> Advice:
    cause = facts.mailbox.watch_error or "No worker has renewed it."
    return Advice(f"The watch has lapsed or soon will, which leaves only polling. {cause}")


def _silent(_: Facts) -> Advice:
    return Advice("Mail arrives by poll but no push does. Check the subscription and the webhook.")


def _missed(facts: Facts) -> Advice:
    return Advice(f"The last audit found {counted(facts.mailbox.last_audit_found, 'mail')} that had been missed.")


# For each check: its alert's code, its title, and the advice for one source.
WORDING: dict[str, tuple[str, str, Callable[[Facts], Advice]]] = {
    "revoked": ("mailbox-needs-reconnect", "Credentials are refused", _idle),
    "failing": ("mailbox-failing", "A mailbox cannot be read", _failing),
    "expired": ("mailbox-paused", "History has expired", _idle),
    "host": ("mail-waiting", "Mail waits for the host", _host),
    "waiting": ("mail-waiting", "Mail waits", _waiting),
    "dead": ("dead-letters", "Mail was given up", _dead),
    "after-stored": ("after-stored-failing", "Notifications were not sent", _after_stored),
    "twice": ("mailbox-paused", "An account is connected twice", _idle),
    "forged": ("forged-tokens", "Reply tokens are forged", _forged),
    "flood": ("rate-capped", "Mail is past the rate cap", _flood),
    "unwatched": ("watch-lapsing", "A watch cannot be armed", _lapsing),
    "lapsing": ("watch-lapsing", "A watch is lapsing", _lapsing),
    "silent": ("push-silent", "No push comes", _silent),
    "missed": ("audit-found", "An audit found mail", _missed),
    "paused": ("mailbox-paused", "Paused by an operator", _idle),
}
