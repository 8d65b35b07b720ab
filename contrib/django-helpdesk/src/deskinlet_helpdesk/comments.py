"""A mail's text as a comment, which django-helpdesk renders as Markdown."""

import re
from dataclasses import dataclass
from itertools import islice

from helpdesk import settings as helpdesk_settings

from deskinlet_helpdesk import escaping, files, mentions, reports
from deskinlet_hostapi import Forward, InboundMessage

MAX_LENGTH = 50_000
MAX_OPENERS = 300
MAX_NAMES = 20

# The renderer searches the rest of the text from each of these, on every view of the ticket.
_OPENER = re.compile(r"\[|~~~|```")


@dataclass(frozen=True)
class Comment:
    markdown: str
    whole: bool
    """Whether it is the mail's text, with nothing left out or escaped."""


def write(message: InboundMessage, *, opens: bool, title_is_cut: bool) -> Comment:
    """A reply goes without its quoted history, if there is somewhere else to keep that."""
    attaching = helpdesk_settings.HELPDESK_ENABLE_ATTACHMENTS
    text = message.reply_text if attaching and not opens else message.text
    shown = _cut(text)
    summary = _cut(reports.summary(message.report)) if message.report else ""
    paragraphs = [summary, _subject(message.subject) if title_is_cut else "", shown.strip("\n")]

    if opens and (tags := mentions.unproven_tags(message)):
        paragraphs.append(f"(This mail names {_list(tags)}, but was not added there: its sender is not verified.)")

    export = f'"deskinlet deliveries export {message.key}" gives the whole mail.'
    if shown != text:
        paragraphs.append(f"(Cut short. {f'All of it is in {files.WHOLE_TEXT}.' if attaching else export})")
    names = [attachment.filename for attachment in message.attachments]
    if names and not attaching:
        paragraphs.append(f"(Attachments are turned off, so these were left out: {_list(names)}. {export})")
    elif renamed := [name for name in names if not files.is_allowed(name)]:
        paragraphs.append(f"(Saved as .bin, since the helpdesk does not allow the type: {_list(renamed)}.)")
    written = "\n\n".join(filter(None, paragraphs))
    markdown = escaping.escape(written)
    escaped = markdown if written == shown else escaping.escape(shown)
    return Comment(markdown, whole=escaped.strip() == message.text.strip())


def write_forwarded(forward: Forward, *, title_is_cut: bool) -> str:
    """The customer's own words, with nothing of the mail that brought them."""
    shown = _cut(forward.text)
    cut_short = "(Cut short.)" if shown != forward.text else ""
    paragraphs = [_subject(forward.subject) if title_is_cut else "", shown.strip("\n"), cut_short]
    return escaping.escape("\n\n".join(filter(None, paragraphs)))


def _subject(subject: str) -> str:
    return f"Subject: {_cut(subject[:2000])}"


def _cut(text: str) -> str:
    one_too_many = next(islice(_OPENER.finditer(text, 0, MAX_LENGTH), MAX_OPENERS, None), None)
    return text[: one_too_many.start() if one_too_many else MAX_LENGTH]


def _list(names: list[str]) -> str:
    more = f" and {len(names) - MAX_NAMES} more" if len(names) > MAX_NAMES else ""
    return _cut(", ".join(names[:MAX_NAMES])) + more
