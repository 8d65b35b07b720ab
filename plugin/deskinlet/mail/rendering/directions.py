"""Which way a text runs. A browser asks only its first letter, which may be that of a Latin product name."""

import re

_LETTERS = "\u05d0-\u05f4\u0620-\u065f\u066e-\u06ef\u06fa-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"
_RIGHT_TO_LEFT = re.compile(f"[{_LETTERS}]")
_WORD = re.compile(rf"([{_LETTERS}])\S*+|[^\W\d_][^\s{_LETTERS}]*+")
_LATIN_FIRST = re.compile(r"^[^\w\n]*+\d*+[A-Za-z].*+", re.MULTILINE)
_A_NAME = 3  # How far a foreign name makes a short line lean.


def has_right_to_left(text: str) -> bool:
    return bool(_RIGHT_TO_LEFT.search(text))


def lean(text: str) -> int:
    """Above 0 if the text runs right to left. Such words count double, since they mix with Latin ones more often."""
    return sum(2 if word[1] else -1 for word in _WORD.finditer(text))


def with_marks(text: str) -> str:
    """Plain text in which a line that runs right to left begins so."""
    return _LATIN_FIRST.sub(lambda line: "\u200f" * (lean(line[0]) > _A_NAME) + line[0], text)


def direction(lean: int) -> str:
    return "rtl" if lean > 0 else "ltr"
