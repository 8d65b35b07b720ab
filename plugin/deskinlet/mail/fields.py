"""Finding a header block and cutting it into fields."""

import codecs
import re

from deskinlet.mail.charsets import WESTERN, charset_of, codec_of, decode_as, is_utf8, keeps_ascii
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
_NAME = re.compile(r"\n([!-9;-~]++)[ \t]*+:")
_FOLD = re.compile(r"\n[ \t]?")
_TWICE_CONVERTED = re.compile(rb"[^\r\n]*+\r\r\n")
_CHARSET = re.compile(rb"charset=\"?([\w-]{1,40})", re.IGNORECASE)
_CHOSEN_CHARSET = re.compile(rb'charset="?+(?!iso-8859-1\b|windows-1252)([\w-]{1,40})', re.IGNORECASE)
# East Asian characters can end in an ASCII byte. It is theirs unless it could open a domain, or escape a delimiter.
_EIGHT_BIT = re.compile(rb'((?:[\x80-\xff](?:[0-9A-\[\]-~]|\\(?=[\w.\x80-\xff]| ++<)|@(?=[".\x80-\xff]| *+<))?)++)')
_ONE_QUOTED_NAME = re.compile(rb'"([^"@]++)(" *+<[!#-~]++(?<=>))')
_WITHOUT_ADDRESSES = ("subject", "content-type", "content-disposition")


def as_sent(data: bytes) -> tuple[bytes, int]:
    """The mail without what saving it to a file did, and where its header starts."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", "replace").encode()
    # Only what was done to every line counts. A sender can fill a field with CRs, and they must not start another.
    if _TWICE_CONVERTED.match(data):
        data = data.replace(b"\r\r\n", b"\r\n")
    elif data.find(b"\n", 0, min(len(data) - 1, MAX_HEADER_BYTES)) < 0:
        data = with_lf(data)
    return data, _end_of(_LEAD_IN, data, 0, len(data))


def read_fields(data: bytes, start: int, end: int) -> tuple[Headers, int]:
    """The fields that begin at `start`, unfolded but with their encoded words, and where the body begins."""
    horizon = min(end, start + MAX_HEADER_BYTES + 1000)
    position = _end_of(_FIELDS, data, start, horizon)
    while broken := _BROKEN_LINES.match(data, position, horizon):
        position = _end_of(_FIELDS, data, broken.end(), horizon)
    if position - start > MAX_HEADER_BYTES:
        raise LimitExceeded(f"The mail's headers are larger than the limit of {MAX_HEADER_BYTES >> 20} MB.")

    block = data[start:position].decode("latin-1")
    fields, body_start = _split(block), _end_of(_BLANK_LINE, data, position, end)
    if block.isascii() and "\x1b" not in block and "\0" not in block:
        return Headers(fields), body_start

    found, charset = [(name, value.encode("latin-1")) for name, value in fields], WESTERN
    if legacy := [value for _, value in found if not is_utf8(value)]:
        # Whoever writes raw 8-bit headers writes them in the body's charset.
        own = _CHARSET.search(data, start, min(end, position + 2000))
        declared = own or _CHOSEN_CHARSET.search(data, 0, min(start, 2**16))
        charset = charset_of(b"\n".join(legacy), declared[1].decode() if declared else "")
        charset = charset if keeps_ascii(charset) else WESTERN
    return Headers((name, _text(name, value, charset)) for name, value in found), body_start


def _split(block: str) -> list[tuple[str, str]]:
    """Cut a header block into names and values, with each value on one line."""
    pieces = _NAME.split("\n".join(["", *block.split("\r\n")]))
    values = [each.strip(" \t\r\n\0") for each in pieces[2::2]]
    unfolded = [(_FOLD.sub(" ", each) if "\n" in each else each).replace("\r", " ") for each in values]
    return list(zip(pieces[1::2], unfolded, strict=True))


def _text(name: str, value: bytes, charset: str) -> str:
    """The sender names the charset, so it reads letters only: it can neither make nor hide an address or an id."""
    # ISO-2022-JP has seven bits, so it fits UTF-8 too.
    if name.lower() in _WITHOUT_ADDRESSES and value.isascii() and b"\x1b$B" in value:
        return decode_as(value, "iso-2022-jp")
    if name.lower() == "subject":
        return decode_as(value, "utf-8" if is_utf8(value) else charset)
    codec = codec_of(charset)
    if is_utf8(value):
        text = value.decode()
    elif named := _ONE_QUOTED_NAME.fullmatch(value):
        text = f'"{named[1].decode(codec, "replace")}{named[2].decode()}'
    else:
        pieces = enumerate(_EIGHT_BIT.split(value))
        text = "".join(piece.decode(codec if position % 2 else "ascii", "replace") for position, piece in pieces)
    # Dropped, a NUL would join what stands around it into another address.
    return text.replace("\0", "\ufffd")


def _end_of(pattern: re.Pattern[bytes], data: bytes, start: int, end: int) -> int:
    match = pattern.match(data, start, end)
    return match.end() if match else start
