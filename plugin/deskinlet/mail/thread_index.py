"""Outlook's Thread-Index, without which it shows an answer as a conversation of its own."""

from base64 import b64decode, b64encode
from contextlib import suppress
from secrets import token_bytes

HEADER_BYTES, STEP_BYTES = 22, 5
MOST_STEPS = 100


def following(parent_index: str | None) -> str | None:
    """The index of an answer to a mail that has this one. Each answer adds a step to its parent's."""
    with suppress(ValueError):
        index = b64decode("".join((parent_index or "").split()), validate=True)
        steps, rest = divmod(len(index) - HEADER_BYTES, STEP_BYTES)
        if steps >= 0 and not rest:
            # The step's time stays zero: it orders only the answers to one mail.
            return b64encode(index[: HEADER_BYTES + STEP_BYTES * MOST_STEPS] + bytes(4) + token_bytes(1)).decode()
    return None
