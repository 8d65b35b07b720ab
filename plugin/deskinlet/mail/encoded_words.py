"""Encoded words: how headers carry text that is not ASCII."""

import binascii
import re
from itertools import groupby

from deskinlet.mail.charsets import decode_short
from deskinlet.mail.transfer import from_base64

_WORD = re.compile(r"=\?([^?\s]*+)\?([bBqQ])\?([^?]*+)\?=")
_RUN = re.compile(rf"{_WORD.pattern}(?:\s*+{_WORD.pattern})*")
_LINE_BREAKS = re.compile("[\r\n\v\f\x1c-\x1e\x85\u2028\u2029]+")


def decode_words(value: str) -> str:
    """The value as one line, so that a host can put it in a header of its own."""
    if "=?" in value:
        value = _RUN.sub(_decode_run, value)
    return value if value.isprintable() else _LINE_BREAKS.sub(" ", value)


def _decode_run(run: re.Match[str]) -> str:
    # Neighbours are decoded together, because encoders cut words in the middle of a character.
    neighbours = groupby(_WORD.finditer(run[0]), key=lambda word: word[1].partition("*")[0].lower())
    text = "".join(decode_short(b"".join(map(_bytes, words)), label) for label, words in neighbours)
    return text.replace("\ufeff", "")


def _bytes(word: re.Match[str]) -> bytes:
    payload = word[3].encode()
    return from_base64(payload) if word[2] in "bB" else binascii.a2b_qp(payload, header=True)
