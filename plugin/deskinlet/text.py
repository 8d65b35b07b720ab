"""Other people's text, made fit for where it is going."""

import re
from hashlib import sha256

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def storable(text: str, limit: int | None = None) -> str:
    """Text that every SQL database takes: no NUL, no lone surrogate, at most `limit` characters."""
    return _UNSTORABLE.sub("", text)[:limit]


def fingerprint(text: str) -> str:
    """A short stand-in for an address or an id of any length, equal in any letter case."""
    return sha256(storable(text).lower().encode()).hexdigest()[:24]
