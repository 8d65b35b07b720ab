"""Bytes to text."""

import re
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
_EAST_ASIAN = re.compile("jp|jis|932|949|gb|big5|kr")
_ALPHABETS = {
    name
    for charset in (*_CHARSETS, "cp720", "cp737", "cp856", "cp874", "cp875", "koi8_t", "koi8_u")
    for name in (charset, charset.replace("_", "-"))
    if not _EAST_ASIAN.search(name)
}
# One odd character must not hand the whole text to a charset that nearly any bytes fit. Where all of those are ruled
# out, the library keeps to the label and replaces that character. For ISO-2022-JP, which is ASCII, UTF-8 is one.
_RULED_OUT_BY = {
    "utf-8": {"cp932", "shift_jis", "shift_jis_2004", "shift_jisx0213"},
    "iso2022_jp_ext": _ALPHABETS,
    **dict.fromkeys(("gb18030", "cp932", "cp949", "big5hkscs", "euc_jp"), _ALPHABETS - {"utf-8"}),
}
_WIDER = {"iso2022_jp": "iso2022_jp_ext", "gbk": "gb18030"}
_WINDOWS = re.compile(r"(?:win|windows|cp|ms)[-_ ]?(?=125\d$)")


def decode(data: bytes, *labels: str, otherwise: str = "", html: bool = False) -> str:
    """Text that fits SQL, by the first label that fits the bytes, or else by the library's guess."""
    if not data:
        return ""
    known = [codec for label in labels for codec in _codecs(label[:40])]
    ruled_out = _ruled_out(*known)
    known += _codecs(otherwise)
    # ISO-2022-JP is valid UTF-8 too, and reads ASCII as ASCII.
    dammit = UnicodeDammit(
        data, known, is_html=html, user_encodings=["iso2022_jp_ext", "utf-8"], exclude_encodings=ruled_out
    )
    return storable(dammit.unicode_markup or "")


@lru_cache(maxsize=256)
def _ruled_out(*known: str) -> set[str]:
    return _SLOW | _BAD_GUESSES.union(_RULED_OUT_BY.get(known[0], ()) if known else ()).difference(known)


@lru_cache(maxsize=256)
def _codecs(label: str) -> tuple[str, ...]:
    """What mail programs mean by a label."""
    label = _WINDOWS.sub("windows-", storable(label).strip().lower())
    if label in ("", "ascii", "us-ascii"):
        return ()
    literal = (label,) if label.replace("-", "_") in _CHARSETS else ()
    web = webencodings.lookup(label)
    if web is None or web.name in ("replacement", "x-user-defined"):
        return literal
    # Web forms put their default label on UTF-8, and nearly any bytes fit a charset of one byte a letter.
    usual = ("utf-8",) if web.name.startswith(("windows-125", "iso-8859", "koi8")) else ()
    return (*usual, _WIDER.get(web.codec_info.name, web.codec_info.name), *literal)
