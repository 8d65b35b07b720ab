"""The mail that a forward passes on, inline or attached."""

import re
from collections.abc import Sequence

from deskinlet.mail import subjects
from deskinlet.mail.bodies import read_body
from deskinlet.mail.encoded_words import decode_words
from deskinlet.mail.fields import as_sent, read_fields
from deskinlet.mail.limits import MAX_TEXT_BYTES, LimitExceeded
from deskinlet.mail.parts import read_tree
from deskinlet.mail.quotes import has_outlooks_copy, has_reply_subject
from deskinlet.mail.quotes.correspondents import Correspondents
from deskinlet.mail.quotes.introductions import Introduction, first_introduction
from deskinlet.mail.room import Room
from deskinlet.mail.senders import read_author
from deskinlet_hostapi import Address, Attachment, Forward

_MAIL_TYPES = ("message/rfc822", "message/global")
_BLANK_LINES = re.compile(r"(?:[^\S\n]*+\n)*+")
# A line that stands right between two marked ones has lost its mark on the way.
_MARKED_LINES = re.compile(r"^(?:>.*+(?:\n[^>\n].*+(?=\n>))?\n*+){1,1000}+", re.MULTILINE)
_UNMARKED_LINE = re.compile(r"^(?!>)[^\S\n]*+\S", re.MULTILINE)
_UNINDENTED_LINE = re.compile(r"^ {0,3}\S", re.MULTILINE)


def read_forward(
    text: str, subject: str, attachments: Sequence[Attachment], *, cites_mail: bool, people: Correspondents
) -> Forward | None:
    """The mail that this one passes on, if it is a forward.

    It is one if its subject or the copy's heading says so, or if it cites nothing and holds a stranger's mail. With a
    reply's subject it never is.
    """
    if has_reply_subject(text, subject):
        return None
    is_called_forward = subjects.is_forward(subject)
    expected_subject = subjects.without_forward_prefix(subject)
    copy = first_introduction(text, expected_subject) if is_called_forward or "@" in text else None
    if copy and _is_passed_on(copy, text, people, is_called_forward=is_called_forward, cites_mail=cites_mail):
        note = text[: copy.start].strip()
        return Forward(copy.author, subject=copy.subject or expected_subject, text=_copied_text(text, copy), note=note)
    mails = [each for each in attachments if each.content_type in _MAIL_TYPES or each.filename.lower().endswith(".eml")]
    if len(mails) == 1 and (is_called_forward or not cites_mail):
        return _attached(mails[0].data, note=text.strip())
    return None


def _is_passed_on(
    copy: Introduction, text: str, people: Correspondents, *, is_called_forward: bool, cites_mail: bool
) -> bool:
    if copy.author == Address():
        return False
    if copy.says_forwarded:
        return True
    if is_called_forward:
        # "Ada wrote:" in a mail to Ada is an answer that kept its subject.
        return copy.is_block or not people.is_recipient(copy.author.address)
    looks_like_answer = has_outlooks_copy(text) if copy.is_block else text.startswith(">", _start_of_text(text, copy))
    return not cites_mail and not looks_like_answer and people.is_stranger(copy.author.address)


def _start_of_text(text: str, copy: Introduction) -> int:
    blank = _BLANK_LINES.match(text, copy.end)
    return blank.end() if blank else copy.end


def _copied_text(text: str, copy: Introduction) -> str:
    """The copy without the marks or the indent that the forwarder's program gave it."""
    start = _start_of_text(text, copy)
    is_marked = text.startswith(">", start) and (
        copy.is_marked or not copy.is_block or not _UNMARKED_LINE.search(text, start)
    )
    if is_marked:
        # Unmarked paragraphs among and below these are the forwarder's.
        runs = (f"\n{run[0]}" for run in _MARKED_LINES.finditer(text, start))
        unmarked = (run.replace("\n> ", "\n>").replace("\n>", "\n")[1:] for run in runs)
        return Room(MAX_TEXT_BYTES).join(unmarked)[0].strip()
    if text.startswith("    ", start) and not _UNINDENTED_LINE.search(text, start):
        return text[start:].replace("\n    ", "\n").strip()
    return text[start:].strip()


def _attached(data: bytes, note: str) -> Forward | None:
    """Read an attached mail. A file that is no mail, or is past a limit, gives None and stays an attachment."""
    try:
        data, start = as_sent(data)
        fields, body_start = read_fields(data, start, len(data))
        if (author := read_author(fields)) == Address():
            return None
        text = read_body(read_tree(data, fields, body_start)).text
    except LimitExceeded:
        return None
    return Forward(author, subject=decode_words(fields.get("subject", "")).strip(), text=text, note=note)
