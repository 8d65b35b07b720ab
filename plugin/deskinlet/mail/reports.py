"""What a report says became of a mail.

The fields of RFC 3464 (delivery), RFC 8098 (read receipts) and RFC 5965 (complaints) come first. Where a bounce has
none, flufl.bounce reads its words.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from deskinlet.mail.addresses import read_addresses
from deskinlet.mail.bodies import Body
from deskinlet.mail.ids import first_id, read_ids
from deskinlet.mail.kinds import is_server, report_format
from deskinlet.mail.notices import STATUS, read_notice
from deskinlet.mail.originals import notice, original_fields, paragraphs, texts_of
from deskinlet.mail.parts import Part
from deskinlet.mail.senders import Sender
from deskinlet.mail.tokens import looks_like_token
from deskinlet.text import storable
from deskinlet_hostapi import Headers, Report, ReportKind

_WORST_FIRST: tuple[ReportKind, ...] = ("failed", "delayed", "delivered")
_ARRIVED = ("deliver", "relayed", "expanded", "success")
_OF_ONE_RECIPIENT = ("original-recipient", "final-recipient", "action", "status", "diagnostic-code")
# A provider that replaces a Message-ID may keep the first one under such a name.
_EARLIER_IDS = ("x-original-message-id", "x-google-original-message-id", "x-microsoft-original-message-id")
_TYPE = re.compile(r"^[\w-]*+ ?; ?")
_ESCAPED_LETTER = re.compile(r"\\x\{([0-9A-Fa-f]{2,5})\}")
_LONGEST_DIAGNOSTIC = 1000


class Reported(NamedTuple):
    """A report, and what `Mail` keeps beside it under the same names."""

    report: Report | None = None
    bounced_ids: tuple[str, ...] = ()
    reported_to: tuple[str, ...] = ()


def read_report(fields: Headers, headers: Headers, sender: Sender, root: Part, body: Body) -> Reported:
    """Read what a mail reports, if anything. `fields` are its `headers` before decoding."""
    if not (standard := report_format(headers, sender, root)):
        return Reported()
    # Some servers write the standard fields into their text.
    texts = list(texts_of(body, (f"message/{standard}", f"message/global-{standard}"))) or [notice(body)]
    groups = [group for text in texts for _, group in paragraphs(text)]
    stated = Headers(field for group in groups for field in group.fields)
    original = original_fields(body)

    if standard == "feedback-report":
        report = _complaint(stated)
    elif standard == "disposition-notification":
        report = _receipt(stated, sender)
    else:
        report = _delivery(groups, fields, sender, root, body)

    own_ids = _own_ids(original, stated)
    cited = read_ids(Headers(original.items()), "references")
    return Reported(
        replace(report, original_id=_original_id(own_ids, fields, cited + read_ids(original, "in-reply-to"))),
        tuple(dict.fromkeys(own_ids + cited[::-1])),
        tuple(dict.fromkeys(report.recipients + _addresses(_values(original, "to", "cc", "bcc")))),
    )


def _complaint(stated: Headers) -> Report:
    reason = _words(stated.get("feedback-type", "").lower())
    # These two have a complaint's format, but no recipient objected to the mail.
    names = () if reason in ("auth-failure", "not-spam") else ("original-rcpt-to", "removal-recipient")
    return Report("complaint", recipients=_addresses(_values(stated, *names)), diagnostic=reason)


def _receipt(stated: Headers, sender: Sender) -> Report:
    disposition = _words(stated.get("disposition", "").rpartition(";")[2].lower())
    # A server that refuses a mail by a Sieve rule, or for a full mailbox, says so in a receipt (RFC 5429).
    is_refusal = disposition == "deleted" and is_server(sender.author)
    return Report("failed" if is_refusal else "read", recipients=_recipient(stated), diagnostic=disposition)


def _delivery(groups: list[Headers], fields: Headers, sender: Sender, root: Part, body: Body) -> Report:
    """Read a delivery report. If it tells of several recipients, it is about those who fared worst."""
    entries = [entry for group in groups for entry in _entries(group) if "action" in entry or _recipient(entry)]
    kind: ReportKind = min(map(_outcome, entries), key=_WORST_FIRST.index, default="failed")
    entries = [entry for entry in entries if _outcome(entry) == kind]
    recipients = tuple(dict.fromkeys(address for entry in entries for address in _recipient(entry)))
    if not recipients and kind == "failed":
        recipients = _addresses(fields.get_all("x-failed-recipients"))
    if not entries:
        return read_notice(notice(body), fields, sender.author, root.content_type, failed=recipients)
    if not recipients and kind != "delivered":
        recipients = read_notice(notice(body), fields, sender.author, root.content_type).recipients
    status = STATUS.search(entries[0].get("status", ""))
    diagnostic = _words(_TYPE.sub("", entries[0].get("diagnostic-code", "")))
    return Report(kind, recipients=recipients, status=status[0] if status else None, diagnostic=diagnostic)


def _entries(group: Headers) -> Iterator[Headers]:
    """The fields of each recipient. Where the blank line between two is missing, a repeated name starts the next."""
    entry: dict[str, str] = {}
    for name, value in group.fields:
        if name.lower() in entry:
            yield Headers(entry.items())
            entry = {}
        if name.lower() in _OF_ONE_RECIPIENT:
            entry[name.lower()] = value
    yield Headers(entry.items())


def _outcome(entry: Headers) -> ReportKind:
    """What became of the mail for one recipient. Any unknown action, such as "expired" or "error", is a failure."""
    action = entry.get("action", "").lower()
    if action.startswith(("delay", "defer")):
        return "delayed"
    has_arrived = action.startswith(_ARRIVED) if action else entry.get("status", "").startswith("2.")
    return "delivered" if has_arrived else "failed"


def _recipient(entry: Headers) -> tuple[str, ...]:
    """The address that the sender wrote to, if the server still knows it, and else the one that it led to."""
    for value in _values(entry, "original-recipient", "final-recipient"):
        unescaped = _ESCAPED_LETTER.sub(lambda letter: chr(int(letter[1], 16)), _TYPE.sub("", value))
        if found := _addresses([storable(unescaped)]):
            return found[:1]
    return ()


def _own_ids(original: Headers, stated: Headers) -> tuple[str, ...]:
    """Each id under which the reported mail itself travelled, with our token first."""
    # Only the topmost of each name counts, since a copy in the text may run on into the original's body.
    known = Headers([*original.items(), *((name, stated[name]) for name in stated if name.endswith("-message-id"))])
    others = [each for name in ("message-id", "original-message-id", *_EARLIER_IDS) for each in read_ids(known, name)]
    return (*read_ids(known, "x-deskinlet-token"), *sorted(others, key=lambda each: not looks_like_token(each)))


def _original_id(own_ids: tuple[str, ...], fields: Headers, cited: tuple[str, ...]) -> str | None:
    """The reported mail's own id, or else the id that the report answers.

    Some servers only repeat the original's In-Reply-To, so an id that the original cited does not count.
    """
    answered = first_id(fields, "in-reply-to")
    return next(iter(own_ids), None if answered in cited else answered)


def _values(fields: Headers, *names: str) -> list[str]:
    return [value for name in names for value in fields.get_all(name)]


def _addresses(values: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each.address.lower() for each in read_addresses(values) if each.address))


def _words(value: str) -> str | None:
    return value.strip()[:_LONGEST_DIAGNOSTIC] or None
