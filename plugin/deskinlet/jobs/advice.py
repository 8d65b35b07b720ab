"""The advice for each check in `checks`: what is wrong, whether mail is safe, and what to do.

Monitors get it too, so it quotes neither mail nor the host's errors.
"""

import shlex
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from deskinlet.ledger.health import Backlog, Pile
from deskinlet.ledger.tables import DutyRow, MailboxRow, SourceRow
from deskinlet.ledger.tallies import Burst
from deskinlet.mailboxes.idle import command, why_idle
from deskinlet.text import counted

WATCH_MARGIN = timedelta(days=2)
IN_THE_MAILBOX = "New mail is safe in the mailbox, as long as nobody deletes it there."
IN_THE_LEDGER = "The mail is safe in the ledger."
POLLED = "No mail is lost: polls bring it, a few minutes later."


@dataclass(frozen=True)
class Step:
    """One thing to do, and the command that does it."""

    text: str
    command: str | None = None

    def __str__(self) -> str:
        return f'{self.text.removesuffix(".")}: run "{self.command}".' if self.command else self.text


@dataclass(frozen=True, kw_only=True)
class Advice:
    summary: str
    since: datetime | None
    safety: str
    """A sentence that says whether mail is safe."""
    next_try_at: datetime | None
    """None if nothing is tried again until a person acts. A time that has passed means as soon as a worker can."""
    steps: tuple[Step, ...]


class Facts(NamedTuple):
    """What is known of the source that fails a check."""

    source: SourceRow
    mailbox: MailboxRow
    """A blank row for a source that is no mailbox."""
    backlog: Backlog
    bursts: dict[str, Burst]
    tidying: DutyRow
    sending: DutyRow
    replies: dict[str, Pile]


RESTART = Step("Restart the workers, since they keep the code and the settings that they started with.")


def clock_wrong(swept_at: datetime) -> Advice:
    return Advice(
        summary=f"A worker swept at {swept_at:%Y-%m-%d %H:%M} UTC, which is yet to come.",
        since=None,
        safety="No mail is lost, but the times that are recorded may be wrong.",
        next_try_at=None,
        steps=(Step("Set the clocks by NTP, the database server's first."),),
    )


def sweep_stopped(swept_at: datetime | None) -> Advice:
    return Advice(
        summary="No worker is sweeping, so mail waits.",
        since=swept_at,
        safety="Mail is safe in its mailbox or in the ledger.",
        next_try_at=None,
        steps=(Step("Start a worker, or restart one that hangs.", "deskinlet worker"),),
    )


def revoked(facts: Facts) -> Advice:
    secret = Step("If it is the application's own secret that is refused, set the new one and restart every process.")
    return _idle(facts, "Connect it again.", *([] if facts.source.kind == "imap" else [secret]))


def expired(facts: Facts) -> Advice:
    return _idle(facts, "Rebaseline it, which fetches what came meanwhile.")


def paused(facts: Facts) -> Advice:
    return _idle(facts, "Resume it.")


def connected_twice(facts: Facts) -> Advice:
    return _idle(facts, "Once the other is disconnected, resume this one.")


def failing(facts: Facts) -> Advice:
    mailbox = facts.mailbox
    wait = "" if mailbox.blocked else " An outage or a rate limit passes by itself."
    return Advice(
        summary=f"The mailbox cannot be read. {mailbox.error}",
        since=mailbox.failing_since,
        safety=IN_THE_MAILBOX,
        next_try_at=max(mailbox.due_at, mailbox.free_at),
        steps=(Step(f"Mend the cause that is named.{wait}"), Step("If that changes a setting, restart the workers.")),
    )


def host_failing(facts: Facts) -> Advice:
    return Advice(
        summary=f"The host does not take its mail, so {_waiting(facts)}.",
        since=facts.backlog.oldest_waiting_since,
        safety=IN_THE_LEDGER,
        next_try_at=_next_attempt(facts),
        steps=(
            Step("Find the host's error, and mend it.", _deliveries(facts, "list", "--state", "accepted")),
            RESTART,
            Step("Wait for the next try, or have it now.", _deliveries(facts, "retry", "--all")),
        ),
    )


def waiting(facts: Facts) -> Advice:
    return Advice(
        summary=f"{_waiting(facts)}.",
        since=facts.backlog.oldest_waiting_since,
        safety="It is safe in the ledger, or in the mailbox until it is fetched.",
        next_try_at=_next_attempt(facts),
        steps=(
            Step("See what each mail waits for.", _deliveries(facts, "list")),
            Step("If it waits for nothing, start another worker, or restart one that hangs."),
        ),
    )


def dead(facts: Facts) -> Advice:
    return Advice(
        summary=f"{facts.source.name} has {counted(facts.backlog.dead, 'dead letter')}.",
        since=facts.backlog.dead_since,
        safety="A dead letter is kept until it is retried or discarded, but the desk does not have it.",
        next_try_at=None,
        steps=(
            Step("Find each one's error, and mend it.", _deliveries(facts, "list", "--state", "dead")),
            RESTART,
            Step("Retry them, or discard those that nobody needs.", _deliveries(facts, "retry", "--all")),
        ),
    )


def unsent(facts: Facts) -> Advice:
    replies, since, due_at = facts.replies["send"]
    return Advice(
        summary=f"{_replies(replies)} still to be sent. {facts.sending.error or ''}".rstrip(),
        since=since,
        safety="They are safe in the ledger, and are tried for three days.",
        next_try_at=due_at and max(due_at, facts.sending.free_at or due_at),
        steps=(Step("See why each waits, and mend that.", _command("outgoing", facts, "list")), RESTART),
    )


def failed_replies(facts: Facts) -> Advice:
    replies, since, _ = facts.replies["failed"]
    return Advice(
        summary=f"{_replies(replies)} refused, and reached nobody.",
        since=since,
        safety="A failed reply is kept until it is retried or discarded.",
        next_try_at=None,
        steps=(
            Step("See why each was refused.", _command("outgoing", facts, "list", "--state", "failed")),
            Step("Mend the cause and retry it, or discard it."),
        ),
    )


def unknown_replies(facts: Facts) -> Advice:
    replies, since, _ = facts.replies["unknown"]
    return Advice(
        summary=f"{_replies(replies)} unknown, and may or may not have gone out.",
        since=since,
        safety="An unknown reply is kept, and never sent again by itself.",
        next_try_at=None,
        steps=(
            Step(
                "Find each in the server's log, or ask its recipient.",
                _command("outgoing", facts, "list", "--state", "unknown"),
            ),
            Step("Retry it if it never arrived, and otherwise discard it."),
        ),
    )


def untold(facts: Facts) -> Advice:
    _, since, due_at = facts.replies["tell"]
    return Advice(
        summary="on_send_result fails, so the host does not know what became of some replies.",
        since=since,
        safety="No reply is lost or sent again by that. The hook is tried for three days.",
        next_try_at=due_at,
        steps=(Step("Mend the error that a reply's story shows.", _command("outgoing", facts, "list")), RESTART),
    )


def after_stored(facts: Facts) -> Advice:
    mails, since = facts.bursts["after-stored-failed"]
    listing = _deliveries(facts, "list", "--reason", "after-stored-failed")
    return Advice(
        summary=f"after_stored failed for {counted(mails, 'mail')}.",
        since=since,
        safety="The desk has the mail, but nobody may have been told of it.",
        next_try_at=None,
        steps=(Step("Tell the Agents of each.", listing), Step("Mend the error that its story shows."), RESTART),
    )


def forged(facts: Facts) -> Advice:
    mails, since = facts.bursts["forged-token"]
    return Advice(
        summary=f"{counted(mails, 'mail')} cited forged reply tokens.",
        since=since,
        safety="The mail was delivered, but an answer may have begun a new conversation.",
        next_try_at=None,
        steps=(
            Step("If a secret key was removed too early, put it back last in DESKINLET_SECRET_KEYS."),
            Step("Otherwise check the tenant that the host gives to reply_headers."),
            Step("Restart every process."),
        ),
    )


def flood(facts: Facts) -> Advice:
    mails, since = facts.bursts["rate-capped"]
    return Advice(
        summary=f"{counted(mails, 'mail')} came past the rate cap.",
        since=since,
        safety="The mail was delivered, and no machine may answer it.",
        next_try_at=None,
        steps=(Step("Look for a mail loop or a flood, and stop it at its sender.", _deliveries(facts, "list")),),
    )


def lapsing(facts: Facts) -> Advice:
    mailbox = facts.mailbox
    cause = mailbox.watch_error or "No worker has renewed it."
    return Advice(
        summary=f"The watch has lapsed or soon will, which leaves only polling. {cause}",
        since=mailbox.watch_expires_at - WATCH_MARGIN if mailbox.watch_expires_at else mailbox.start,
        safety=POLLED,
        next_try_at=max(mailbox.renew_at, mailbox.free_at),
        steps=(Step("Mend what the doctor names.", "deskinlet doctor"), RESTART),
    )


def silent(facts: Facts) -> Advice:
    return Advice(
        summary="Mail arrives by poll but no push does.",
        since=facts.mailbox.unpushed_since,
        safety=POLLED,
        next_try_at=facts.mailbox.poll_at,
        steps=(
            Step("Check the subscription and the webhook."),
            Step("If that changes a setting, restart every process."),
        ),
    )


def untidy(facts: Facts) -> Advice:
    off = f"{command('tidy', facts.mailbox, facts.source)} --off"
    return Advice(
        summary=f"The mailbox cannot be tidied. {facts.tidying.error}",
        since=facts.tidying.failing_since,
        safety="Mail still arrives, but the mailbox may fill up.",
        next_try_at=facts.tidying.free_at,
        steps=(Step("Mend the cause that is named."), Step("Or stop tidying.", off)),
    )


def missed(facts: Facts) -> Advice:
    return Advice(
        summary=f"The last audit found {counted(facts.mailbox.last_audit_found, 'mail')} that had been missed.",
        since=facts.mailbox.last_audit_at,
        safety="No mail is lost: the audit has brought it in.",
        next_try_at=facts.mailbox.audit_at,
        steps=(Step("Nothing needs doing. This ends with the next audit that finds none."),),
    )


def _idle(facts: Facts, remedy: str, *more: Step) -> Advice:
    """Advise on a paused mailbox. The problem is dated from when it was last read."""
    summary, mending = why_idle(facts.mailbox, facts.source)
    steps = (Step(remedy, mending), *more)
    return Advice(
        summary=summary, since=facts.mailbox.synced_through, safety=IN_THE_MAILBOX, next_try_at=None, steps=steps
    )


def _waiting(facts: Facts) -> str:
    return f"{counted(facts.backlog.waiting, 'mail')} {'waits' if facts.backlog.waiting == 1 else 'wait'}"


def _next_attempt(facts: Facts) -> datetime | None:
    due_at = facts.backlog.next_due_at
    return due_at and max(due_at, facts.source.held_until)


def _replies(count: int) -> str:
    return "1 reply is" if count == 1 else f"{count:,} replies are"


def _deliveries(facts: Facts, verb: str, *options: str) -> str:
    return _command("deliveries", facts, verb, *options)


def _command(group: str, facts: Facts, verb: str, *options: str) -> str:
    source = facts.source
    tenant = ["--tenant", source.tenant] if source.tenant or source.kind == "api" else []
    return shlex.join(["deskinlet", group, verb, "--source", source.name, *tenant, *options])
