"""The shapes of providers' ids. The outbox, the hub and the acknowledgement all use this one definition."""

import re

_RELAY_ID = re.compile(r"[0-9a-f]{64}|[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_GMAIL_ID = re.compile(r"[0-9a-fA-F]{10,16}")
_IMAP_ID = re.compile(r"[0-9]{17,20}")


def is_relay_id(text: str) -> bool:
    """A hyphenated UUID, or exactly 64 lower-case hex digits."""
    return _RELAY_ID.fullmatch(text) is not None


def gmail_id(text: str) -> str | None:
    """A message's id as Gmail's API writes it, from that or from the decimal X-GM-MSGID that IMAP gives."""
    if _IMAP_ID.fullmatch(text):
        return format(int(text), "x")
    return text.lower() if _GMAIL_ID.fullmatch(text) else None
