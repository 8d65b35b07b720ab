"""Finding a header block and cutting it into fields."""

import codecs
import re

from deskinlet.mail.charsets import decode
from deskinlet.mail.limits import MAX_HEADER_BYTES, LimitExceeded
from deskinlet.mail.transfer import with_lf
from deskinlet_hostapi import Headers

_LEAD_IN = re.compile(rb"(?:\xef\xbb\xbf|\s)*+(?:>?From (?![ \t]*+:)[^\n]*+\n\s*+)?")
# After a semicolon, a parameter continues its field even where the indent was lost.
_FIELDS = re.compile(rb"(?:[!-9;-~]++[ \t]*+:[^\n]*+\n?(?:(?:[ \t]|(?:(?<=;\n)|(?<=;\r\n))[\w*-]++=)[^\n]*+\n?)*+)*+")
_BROKEN_LINES = re.compile(
    rb"(?:(?!--)[^\r\n][^\n]*+\n){1,20}?"
    rb"(?=(?:from|to|cc|subject|date|received|reply-to|references|message-id|mime-version"
    rb"|(?:content|x)-[\w-]++) *+:)",
    re.IGNORECASE,
)
_BLANK_LINE = re.compile(rb"\r?\n")
_FIELD = re.compile(r"^([!-9;-~]++)[ \t]*+:(.*+(?:\n(?![!-9;-~]++[ \t]*+:).*+)*+)", re.MULTILINE)
_FOLD = re.compile(r"\n[ \t]?")
_CHARSET = re.compile(rb"charset=\"?([\w-]+)", re.IGNORECASE)


def as_sent(data: bytes) -> tuple[bytes, int]:
    """The mail without what saving it to a file did, and where its header starts."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = decode(data).encode()
    if data.count(b"\r", 0, 4096) > 1.5 * data.count(b"\n", 0, 4096):
        data = with_lf(data.replace(b"\r\r\n", b"\n"))
    return data, _end_of(_LEAD_IN, data, 0, len(data))


def read_fields(data: bytes, start: int, end: int) -> tuple[Headers, int]:
    """The fields that begin at `start`, unfolded but with their encoded words, and where the body begins."""
    horizon = min(end, start + MAX_HEADER_BYTES + 1000)
    position = _end_of(_FIELDS, data, start, horizon)
    while broken := _BROKEN_LINES.match(data, position, horizon):
        position = _end_of(_FIELDS, data, broken.end(), horizon)
    if position - start > MAX_HEADER_BYTES:
        raise LimitExceeded(f"The mail's headers are larger than the limit of {MAX_HEADER_BYTES >> 20} MB.")

    block = data[start:position].replace(b"\r\n", b"\n")
    # Whoever writes raw 8-bit headers writes them in the body's charset.
    declared = None if block.isascii() else _CHARSET.search(data, start, min(end, position + 2000))
    text = decode(block, "utf-8", declared[1].decode() if declared else "").replace("\r", " ")
    fields = Headers((name, _unfold(value)) for name, value in _FIELD.findall(text))
    return fields, _end_of(_BLANK_LINE, data, position, end)


def _unfold(value: str) -> str:
    value = value.strip()
    return _FOLD.sub(" ", value) if "\n" in value else value


def _end_of(pattern: re.Pattern[bytes], data: bytes, start: int, end: int) -> int:
    match = pattern.match(data, start, end)
    return match.end() if match else start
