"""Bytes to text."""

from encodings.aliases import aliases
from functools import lru_cache

import webencodings
from bs4 import UnicodeDammit

from deskinlet.text import storable

# Python also has codecs, such as punycode, that are no charsets and take quadratic time.
_CHARSETS = {*aliases, *aliases.values()}


def decode(data: bytes, *labels: str, html: bool = False) -> str:
    """Text that fits SQL, by the first label that fits the bytes, or else by the library's guess."""
    if not data:
        return ""
    known = [codec for label in labels for codec in _codecs(label[:40])]
    dammit = UnicodeDammit(data, known, is_html=html, user_encodings=["utf-8"], exclude_encodings=["punycode", "idna"])
    return storable(dammit.unicode_markup or "")


@lru_cache(maxsize=256)
def _codecs(label: str) -> tuple[str, ...]:
    """What mail programs mean by a label."""
    label = storable(label).strip().lower()
    if label in ("", "ascii", "us-ascii"):
        return ()
    literal = (label,) if label.replace("-", "_") in _CHARSETS else ()
    web = webencodings.lookup(label)
    if web is None or web.name in ("replacement", "x-user-defined"):
        return literal
    # Web forms put their default Western label on UTF-8, and nearly any bytes fit that label.
    usual = ("utf-8",) if web.name in ("windows-1252", "iso-8859-15") else ()
    return (*usual, web.codec_info.name, *literal)
