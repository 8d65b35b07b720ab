"""Transfer encodings, undone as far as the damage allows."""

import binascii
import re
from contextlib import suppress
from io import BytesIO

from deskinlet.mail.pieces import blocks

_ALPHABET = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
_NOT_BASE64 = bytes(byte for byte in range(256) if byte not in _ALPHABET)
_PIECE = re.compile(rb"[^=]{1,65536}=*|=+")
_BASE64_LINES = re.compile(
    rb"\s*+(?:[A-Za-z0-9+/=]++[ \t]*+(?:[\r\n]++|\Z))*+(?:(?:[A-Za-z0-9+/]{4})++[\w+/]{2,3}==?)?"
)
_FULL_LINE = re.compile(rb"^[A-Za-z0-9+/]{60}", re.MULTILINE)
_WORDS = re.compile(rb" (?:[A-Z]?[a-z]{2,}+(?![\w+/=])|[\x80-\xff])")
_PADDED_SOFT_BREAK = re.compile(rb"=[ \t]++(?=\r?\n)")
_UU_BEGIN = re.compile(rb"^begin [0-7]{3,6} .*\n", re.MULTILINE)


def from_base64(data: bytes | memoryview) -> bytes:
    """Skips stray characters, and reads on after padding, since some programs encode piece by piece."""
    decoded = BytesIO()
    letters = b""
    for piece in _PIECE.finditer(data):
        letters += piece[0].translate(None, _NOT_BASE64)
        is_last = piece[0].endswith(b"=") or piece.end() == len(data)
        # One letter alone is less than a byte.
        usable = len(letters) if is_last and len(letters) % 4 > 1 else len(letters) // 4 * 4
        decoded.write(binascii.a2b_base64(letters[:usable] + b"=="))
        letters = b"" if is_last else letters[usable:]
    return decoded.getvalue()


def text_from_base64(data: memoryview) -> bytes:
    """As from_base64, but keeps what was never encoded: a mislabelled body, or a footer that a gateway added."""
    lines = _BASE64_LINES.match(data)
    end = lines.end() if lines else 0
    if not _WORDS.search(data, end) or _FULL_LINE.search(data, end):
        return from_base64(data)
    # A greeting of one word looks like base64 too.
    if end > 24 or b"=" in bytes(data[:end]):
        return from_base64(data[:end]) + b"\n" + data[end:]
    return bytes(data)


def from_quoted_printable(data: bytes) -> bytes:
    decoded = BytesIO()
    decoded.writelines(binascii.a2b_qp(_PADDED_SOFT_BREAK.sub(b"=", block)) for block in blocks(data))
    return decoded.getvalue()


def from_uuencode(data: bytes) -> bytes:
    begin = _UU_BEGIN.search(data)
    if not begin:
        return data
    lines, decoded = BytesIO(data), BytesIO()
    lines.seek(begin.end())
    for line in lines:
        if line.strip() == b"end":
            break
        if line := line.rstrip(b"\r\n"):
            length = (line[0] - 32) & 63
            with suppress(binascii.Error):
                decoded.write(binascii.a2b_uu(line[: 1 + (length * 4 + 2) // 3]))
    return decoded.getvalue()


def with_lf(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
