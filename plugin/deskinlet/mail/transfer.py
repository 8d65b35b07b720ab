"""Transfer encodings, undone as far as the damage allows."""

import binascii
import re
from contextlib import suppress
from io import BytesIO

_ALPHABET = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
_NOT_BASE64 = bytes(byte for byte in range(256) if byte not in _ALPHABET)
_PADDED_RUN = re.compile(rb"[^=]+")
_BASE64_LINES = re.compile(rb"\s*+(?:[A-Za-z0-9+/=]++[ \t]*+(?:[\r\n]++|\Z))*+")
_PADDED_SOFT_BREAK = re.compile(rb"=[ \t]++(?=\r?\n)")
_UU_BEGIN = re.compile(rb"^begin [0-7]{3,4} .*\n", re.MULTILINE)


def from_base64(data: bytes) -> bytes:
    """Skips stray characters, and reads on after padding, since some programs encode piece by piece."""
    decoded = BytesIO()
    for run in _PADDED_RUN.finditer(data):
        letters = run[0].translate(None, _NOT_BASE64)
        whole = len(letters) - len(letters) % 4
        decoded.write(binascii.a2b_base64(memoryview(letters)[:whole]))
        if len(letters) - whole > 1:
            decoded.write(binascii.a2b_base64(letters[whole:] + b"=="))
    return decoded.getvalue()


def text_from_base64(data: bytes) -> bytes:
    """As from_base64, but keeps what was never encoded: a mislabelled body, or a footer that a gateway added."""
    lines = _BASE64_LINES.match(data)
    end = lines.end() if lines else 0
    rest = data[end:]
    if b" " not in rest.strip():
        return from_base64(data)
    # A greeting of one word looks like base64 too.
    encoded = end > 24 or b"=" in data[:end]
    return from_base64(data[:end]) + b"\n" + rest if encoded else data


def from_quoted_printable(data: bytes) -> bytes:
    return binascii.a2b_qp(_PADDED_SOFT_BREAK.sub(b"=", data))


def from_uuencode(data: bytes) -> bytes:
    begin = _UU_BEGIN.search(data)
    if not begin:
        return data
    decoded = BytesIO()
    for line in BytesIO(data[begin.end() :]):
        if line.strip() == b"end":
            break
        if line := line.rstrip(b"\r\n"):
            length = (line[0] - 32) & 63
            with suppress(binascii.Error):
                decoded.write(binascii.a2b_uu(line[: 1 + (length * 4 + 2) // 3]))
    return decoded.getvalue()


def with_lf(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
