"""Lists and stories of mails and replies, laid out for a terminal."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from textwrap import indent
from typing import NamedTuple

from rich.text import Text

from deskinlet.cli.output import cell, console, print_table, say, state_cell
from deskinlet.ledger.records import Delivery, Event
from deskinlet.ledger.reply_records import Reply, ReplyStory
from deskinlet.operations.stories import Story
from deskinlet_hostapi import Address

WIDE = 200
NOTHING = "No delivery matches. Subjects, names and addresses are searched, but bodies are not."


class Line(NamedTuple):
    """What a list says of one mail or reply."""

    at: datetime
    state: Text
    source: str
    date: datetime | None
    people: str
    subject: str
    conversation_id: str | None
    key: str


def print_list(found: Sequence[Delivery | Reply]) -> None:
    lines = [_line_of_reply(each) if isinstance(each, Reply) else _line_of_mail(each) for each in found]
    if console().width >= WIDE:
        print_table(("Received", "State", "Source", "Date", "From", "Subject", "Conversation", "Key"), lines, NOTHING)
        return
    stacked = (
        (
            Text("\n").join([cell(each.at), each.state]),
            Text("\n").join([cell(each.people), cell(each.subject), *_small_print(each)]),
        )
        for each in lines
    )
    print_table(("Received, state", "From, subject, key"), stacked, NOTHING)


def print_story(story: Story) -> None:
    delivery = story.delivery
    facts = {
        "Key": delivery.key,
        "Source": f"{delivery.source} ({delivery.source_kind})",
        "Origin": delivery.origin,
        "Tenant": delivery.tenant,
        "From": named(delivery.shown_author),
        "Reply-To": named(delivery.shown_reply_to),
        "Delivered to": delivery.delivered_to,
        "Subject": delivery.subject,
        "Date": delivery.date,
        "Message-ID": delivery.message_id,
        "Labels": " ".join(delivery.labels),
        "Received": delivery.received_at,
        "Bytes": "not kept" if delivery.size is None else f"{delivery.size:,}",
        "State": state_cell(delivery.state, delivery.shown_reason),
        "Attempts": delivery.attempts,
        "Next attempt": delivery.next_attempt_at,
        "Conversation": delivery.conversation_id,
        "Placed by": delivery.basis,
        "Private": delivery.private,
        "Entry": delivery.entry_id,
    }
    _print_story(facts.items(), story.explanation, story.events)


def print_reply_story(story: ReplyStory) -> None:
    reply = story.reply
    facts = {
        "Key": reply.key,
        "Id": reply.id,
        "Source": f"{reply.source} ({reply.source_kind})",
        "Tenant": reply.tenant,
        "Conversation": reply.conversation_id,
        "From": reply.author,
        "Subject": reply.subject,
        "Message-ID": reply.message_id,
        "Bytes": "not kept" if reply.size is None else f"{reply.size:,}",
        "State": state_cell(reply.state),
        "Attempts": reply.attempts,
        "Next attempt": reply.next_attempt_at,
    }
    recipients = [("To", f"{each.address}: {each.fate} {each.why or ''}") for each in story.fates]
    _print_story([*facts.items(), *recipients], story.explanation, story.events)


def say_if_more(found: Sequence[object], shown: int) -> None:
    if len(found) > shown:
        say("There are more. Narrow the search, or raise --limit.", err=True)


def author_of(delivery: Delivery) -> str:
    """Name the author, and beside that whom an answer would go to instead."""
    reply_to = delivery.shown_reply_to
    return f"{named(delivery.shown_author)}{f' (Reply-To: {named(reply_to)})' if reply_to else ''}".strip()


def named(person: Address | None) -> str:
    if person is None:
        return ""
    return f"{person.name[:60]} <{person.address}>" if person.name else person.address


def _print_story(facts: Iterable[tuple[str, object]], explanation: str, events: Iterable[Event]) -> None:
    print_table(("", ""), ((name, value) for name, value in facts if value))
    say(f"\n{cell(explanation)}\n")
    for event in events:
        say(f"{cell(event.at)}  {event.kind}")
        if event.detail:
            say(indent(event.detail.rstrip(), "    ", lambda line: True))


def _line_of_mail(mail: Delivery) -> Line:
    state, people = state_cell(mail.state, mail.shown_reason), author_of(mail)
    return Line(
        mail.received_at, state, mail.source, mail.date, people, _subject(mail), mail.conversation_id, _key(mail)
    )


def _line_of_reply(reply: Reply) -> Line:
    state = state_cell(reply.state, "private reply" if reply.private else "reply")
    people = f"{reply.author} to {', '.join(reply.recipients[:3]) or '(erased)'}"
    people += f" and {len(reply.recipients) - 3:,} more" if reply.recipients[3:] else ""
    return Line(reply.created_at, state, reply.source, None, people, _subject(reply), reply.conversation_id, reply.key)


def _small_print(line: Line) -> list[Text]:
    facts = {"dated": line.date, "conversation": line.conversation_id}
    told = [f"{name} {cell(value)}" for name, value in facts.items() if value]
    return [Text(each, "dim") for each in (*told, f"{line.key}\n")]


def _subject(entry: Delivery | Reply) -> str:
    return (entry.subject or "")[:100]


def _key(delivery: Delivery) -> str:
    """Shorten a long key. Commands take any beginning that names one delivery."""
    return delivery.key if len(delivery.provider_id) < 64 else delivery.key[:-48]
