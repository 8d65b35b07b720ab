"""Bytes to text."""

from encodings.aliases import aliases
from functools import lru_cache

import webencodings
from bs4 import UnicodeDammit

from deskinlet.text import storable

# Python also has codecs, such as punycode, that are no charsets and take quadratic time.
_CHARSETS = {*aliases, *aliases.values()}
_SLOW = {"punycode", "idna"}
# The library makes these guesses for Western text with a few accents. Without them it settles on windows-1252.
_BAD_GUESSES = {
    *("utf_16_be", "utf_16_le", "big5", "big5hkscs", "cp950", "johab", "hp_roman8", "macroman", "iso-8859-2"),
    *("windows-1250", "windows-1254", "windows-1257", "cp1257", "cp1258", "cp437", "cp775", "cp850", "cp852"),
    *("iso8859_3", "iso8859_4", "iso8859_10", "iso8859_14", "iso8859_16", "mac_iceland", "mac_latin2", "mac_roman"),
    *("cp1006", "cp1125"),
}


def decode(data: bytes, *labels: str, html: bool = False) -> str:
    """Text that fits SQL, by the first label that fits the bytes, or else by the library's guess."""
    if not data:
        return ""
    known = [codec for label in labels for codec in _codecs(label[:40])]
    dammit = UnicodeDammit(
        data, known, is_html=html, user_encodings=["utf-8"], exclude_encodings=_SLOW | _BAD_GUESSES.difference(known)
    )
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
