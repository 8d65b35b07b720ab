"""Message ids."""

import re

from deskinlet.mail.encoded_words import decode_words
from deskinlet_hostapi import Headers

_BRACKETED = re.compile(r"<([^<>]*+)>")
_BARE_SEPARATORS = re.compile(r"[\s,<>]+")


def read_ids(fields: Headers, name: str) -> tuple[str, ...]:
    """The ids in a field, in order and in brackets, however a long one was folded or encoded on its way."""
    if not (value := decode_words(" ".join(fields.get_all(name)))):
        return ()
    ids = []
    for position, piece in enumerate(_BRACKETED.split(value)):
        if position % 2:
            ids.append("".join(piece.split()))
        elif "@" in piece:
            words = list(filter(None, _BARE_SEPARATORS.split(piece)))
            # Among other words it is an address, as in "Message from a@b of Monday".
            if all("@" in word for word in words):
                ids += words
    if not ids and len(value.split()) == 1:
        ids.append(value.strip("<> "))
    return tuple(f"<{each}>" for each in ids if each)


def first_id(fields: Headers, name: str) -> str | None:
    return next(iter(read_ids(fields, name)), None)
