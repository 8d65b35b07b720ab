"""What an export says of a mail beside its bytes: where it lay, and when it arrived."""

import csv
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import takewhile

from deskinlet.arrival import Arrival, Flag
from deskinlet.mail import received
from deskinlet.mail.encoded_words import decode_words
from deskinlet.transports.files.folders import SavedMail
from deskinlet.transports.names import flag_of
from deskinlet_hostapi import Headers

_MOZILLA_BITS: tuple[tuple[str, int, Flag], ...] = (
    ("x-mozilla-status", 0x0008, "trash"),  # Deleted or moved, and in the file until that is compacted.
    ("x-mozilla-status2", 0x0020_0000, "trash"),  # Marked as deleted on an IMAP server.
    ("x-mozilla-status2", 0x0100_0000, "draft"),  # A template.
)
_MAILDIR_LETTERS: dict[str, Flag] = {"D": "draft", "T": "trash"}
# What bears one of these labels was never sent as mail, just like a draft.
_NOT_MAIL = {"Chat", "Scheduled"}
_OF_IMAP_CLIENTS = re.compile(r"^\[[\w ]+\]/")  # As in "[Imap]/Drafts".
_HEX = re.compile(r"[\da-fA-F]{1,8}")
_SEPARATOR_DATE = re.compile(r"\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? .*")
# Programs and devices that do not know the time write 1970, or a year before it.
_EARLIEST = datetime(1971, 1, 1, tzinfo=UTC)


def arrival(mail: SavedMail, now: datetime) -> Arrival:
    fields = received.fields_to_last_hop(mail.data)
    # An exporter writes on top of the mail, and the server's Received stands above all that the sender wrote.
    exported = Headers(takewhile(lambda field: field[0].lower() not in ("received", "from"), fields.fields))
    labels = _takeout_labels(exported)
    # Some servers keep every folder below the inbox, Sent included.
    folders = {name: flag for name in mail.folders if (flag := flag_of(name)) and flag != "inbox"}
    flags = {*_takeout_flags(labels, was_received="received" in fields), *folders.values()}
    flags |= _thunderbird_flags(exported)
    flags |= {flag for letter, flag in _MAILDIR_LETTERS.items() if letter in mail.maildir_flags}
    # A draft that was thrown away lies in Trash. Sent and received mail can carry this header too.
    if "x-mozilla-draft-info" in fields and "received" not in fields and "sent" not in flags:
        flags.add("draft")
    received_at = next((time for time in _times(mail, fields) if time and _EARLIEST <= time <= now), None)
    return Arrival(mail.data, frozenset(flags), frozenset({*labels, *folders}), received_at)


def _times(mail: SavedMail, fields: Headers) -> Iterator[datetime | None]:
    """The times at which the mail may have arrived, the most trustworthy first."""
    yield received.by_last_server(fields)
    yield _separator_time(mail.separator)
    yield received.by_author(received.top_fields(mail.data))


def _takeout_labels(exported: Headers) -> set[str]:
    """The labels in Google Takeout's header. It encodes the list as a whole, and quotes a label that has a comma."""
    if "x-gmail-labels" not in exported:
        return set()
    names = next(csv.reader([decode_words(exported["x-gmail-labels"])], skipinitialspace=True), [])
    return {name.strip() for name in names} - {""}


def _takeout_flags(labels: set[str], *, was_received: bool) -> set[Flag]:
    """The flags that Takeout's labels stand for.

    Gmail's labels stand among the user's own, who may call one "Junk" or "Scheduled".
    """
    flags = {flag for name in labels if not name[-1].isdigit() and (flag := flag_of(_OF_IMAP_CLIENTS.sub("", name)))}
    if not was_received:
        return flags | {"draft"} if labels & _NOT_MAIL else flags
    return flags & {"inbox", "sent"} if "inbox" in flags and labels.isdisjoint(("Spam", "Trash")) else flags


def _thunderbird_flags(exported: Headers) -> set[Flag]:
    return {
        flag
        for name, bit, flag in _MOZILLA_BITS
        if _HEX.fullmatch(value := exported.get(name, "")) and int(value, 16) & bit
    }


def _separator_time(separator: str) -> datetime | None:
    date = _SEPARATOR_DATE.search(separator)
    # The stroke of midnight is a placeholder, as in what git writes.
    return received.read_date(date[0]) if date and " 00:00:00" not in date[0] else None
