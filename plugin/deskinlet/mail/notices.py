"""Reads bounces that have only words. flufl.bounce knows the wording of many servers, and is imported on use."""

import re
from email.message import Message

from deskinlet.mail.encoded_words import decode_words
from deskinlet.mail.originals import above_header
from deskinlet_hostapi import Address, Headers, Report

# Some of flufl.bounce's patterns take cubic time in a line's length, and it reads the lines some fifty times.
_MOST_LINES = 100
_START_OF_LINE = re.compile(r".{0,200}(?!\S)")
_PLAIN_ADDRESS = re.compile(r"[\w.+=/'%&#$*~-]++@[\w-]++(?:\.[\w-]++)*+", re.ASCII)
STATUS = re.compile(r"(?<![\d.])[245]\.\d{1,3}\.\d{1,3}(?!\.?\d)", re.ASCII)
# Best is an SMTP answer with its status code (RFC 2034), as in "550 5.1.1 No such user". Either alone will do.
_ANSWERS = [
    re.compile(pattern, re.ASCII | re.MULTILINE)
    for pattern in (
        r"\b[45]\d\d[ -]#?[45]\.\d{1,3}\.\d{1,3}\b.{0,900}",
        r"(?<![^\s(\"':])(?:4[25]|5[0-57])\d[ -](?! *(?:bytes|[KM]B)\b)(?= *[^\d\s]).{1,900}",
        r"^.{0,300}(?<![\d.])[45]\.\d\.\d{1,3}(?!\.?\d).{0,600}",
    )
]
# Only what stands before a subject's colon is the server's label. The rest may be the subject of the returned mail.
_DELAY_SUBJECT = re.compile(
    r"warning: (?:message \S++ delayed|could not send message for)"
    r"|(?![^:：]*(?:fail|undeliver|returned))[^:：]*(?:delay|defer|verzöger|retard|retras|ritard|vertraag|atras|遅延|延迟)",
    re.IGNORECASE,
)
_STILL_TRYING = re.compile(
    r"will (?:keep (?:on )?trying|continue (?:to try|trying)|retry|be retried)|still (?:trying|being retried)"
    r"|attempts will continue|warning (?:message )?only|(?:only|just) a warning",
    re.IGNORECASE,
)


def read_notice(text: str, fields: Headers, author: Address, content_type: str, failed: tuple[str, ...] = ()) -> Report:
    """Read what a server wrote. `failed` are the recipients, if a field has named them."""
    own_words, recipients, is_delay = above_header(text), failed, False
    if not failed:
        from flufl.bounce import all_failures

        found = all_failures(_as_message(own_words, fields, author, content_type))
        delayed, failed = (tuple(sorted(set(map(_address, group)) - {""})) for group in found)
        recipients = failed or delayed
        # To miss a failure is the greater harm, so it takes both signs to overrule the library.
        signs = _has_delay_subject(fields), _says_still_trying(own_words)
        is_delay = all(signs) if failed else bool(delayed) or any(signs)
    answer = _ANSWERS[0].search(text) or next(filter(None, (each.search(own_words) for each in _ANSWERS[1:])), None)
    status = answer and STATUS.search(answer[0])
    return Report(
        "delayed" if is_delay else "failed",
        recipients=recipients,
        status=status[0] if status else None,
        diagnostic=answer[0].strip() if answer else None,
    )


def _has_delay_subject(fields: Headers) -> bool:
    return bool(_DELAY_SUBJECT.match(decode_words(fields.get("subject", ""))))


def _says_still_trying(text: str) -> bool:
    return bool(_STILL_TRYING.search(" ".join(text.split())))


def _as_message(text: str, fields: Headers, author: Address, content_type: str) -> Message:
    """Make a short mail of the notice alone. In the whole mail, flufl.bounce finds the original's addresses too."""
    starts = map(_START_OF_LINE.match, text.split("\n", _MOST_LINES)[:_MOST_LINES])
    message = Message()
    message["Content-Description"] = "Notification"
    message.set_payload("".join(f"{start[0]}\n" for start in starts if start))
    if content_type.startswith("multipart/"):
        # Its detectors expect the returned mail as the last part.
        returned = Message()
        returned.set_payload("")
        parts, message = [message, returned], Message()
        message["Content-Type"] = content_type
        for part in parts:
            message.attach(part)
    # One detector raises for a From that has no address.
    message["From"] = author.address if _PLAIN_ADDRESS.fullmatch(author.address) else "mailer-daemon@invalid"
    message["X-Mailer"] = fields.get("x-mailer", "")[:100]
    return message


def _address(found: bytes) -> str:
    address = found.decode("ascii", "replace").strip("<>\"'.,:;()[] ").lower()
    return address if _PLAIN_ADDRESS.fullmatch(address) else ""
