"""The shapes of providers' ids. The outbox, the hub and the acknowledgement all use this one definition."""

import re

_RELAY_ID = re.compile(r"[0-9a-f]{64}|[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_GMAIL_ID = re.compile(r"[0-9a-f]{1,32}")


def is_relay_id(text: str) -> bool:
    """A hyphenated UUID, or exactly 64 lower-case hex digits."""
    return _RELAY_ID.fullmatch(text) is not None


def is_gmail_id(text: str) -> bool:
    return _GMAIL_ID.fullmatch(text) is not None
