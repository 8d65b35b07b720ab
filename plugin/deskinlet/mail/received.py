"""When a mail arrived. Each server writes its Received above the rest, so no sender can write the topmost."""

import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from deskinlet.mail.addresses import COMMENT, read_addresses
from deskinlet.mail.fields import as_sent, read_fields
from deskinlet_hostapi import Headers

_TOP_BYTES = 2**16
# A whole Received field, which ends only where the next field begins.
_RECEIVED = re.compile(rb"^received:.*+(?:\n[ \t].*+)*+(?=\n[!-9;-~]++:)", re.IGNORECASE | re.MULTILINE)
_PIECE_OF_HOP = 500  # Comments that never close take quadratic time to find.
# Gmail's last hop names itself by an address inside Google.
_GMAIL_HOP = re.compile(r"by (?:10\.[\d.]++|2002:[\da-f:]++) +with smtp |(?:from \S++ +)?by mx\.google\.com[ ;]")


def top_fields(data: bytes) -> Headers:
    """The start of the header, where the last server and any exporter write. It costs the same for mail of any size."""
    top, start = as_sent(data[:_TOP_BYTES])
    return read_fields(top, start, len(top))[0]


def fields_to_last_hop(data: bytes) -> Headers:
    """The start of the header down to the topmost Received, or all of it if there is none."""
    top, start = as_sent(data[:_TOP_BYTES])
    hop = _RECEIVED.search(top, start)
    return read_fields(top, start, hop.end() if hop else len(top))[0]


def authors(fields: Headers) -> list[str]:
    return [each.address.lower() for each in read_addresses(fields.get_all("from"))]


def by_last_server(fields: Headers) -> datetime | None:
    return date_of_hop(fields.get("received", ""))


def date_of_hop(hop: str) -> datetime | None:
    """Read the date of a Received line. It follows the last semicolon that is not in a comment."""
    return read_date(re.sub(COMMENT, " ", hop[-_PIECE_OF_HOP:]).rpartition(";")[2])


def by_gmail(fields: Headers) -> datetime | None:
    """None for mail that Gmail did not take in itself, such as sent or imported mail."""
    hop = re.sub(COMMENT, "", fields.get("received", "")[:_PIECE_OF_HOP].lower())
    return by_last_server(fields) if _GMAIL_HOP.match(hop) else None


def by_author(fields: Headers) -> datetime | None:
    return read_date(fields.get("date", ""))


def read_date(value: str) -> datetime | None:
    date = date_as_written(value) if value else None
    return date and date.astimezone(UTC)


def date_as_written(value: str) -> datetime | None:
    """Read a date in its own zone. UTC stands in for a missing one."""
    try:
        date = parsedate_to_datetime(value[:200])
        date = date if date.tzinfo else date.replace(tzinfo=UTC)
        date.astimezone(UTC)  # A host will convert it, which overflows at the ends of the calendar.
    except (ValueError, OverflowError, IndexError):
        return None
    return date
