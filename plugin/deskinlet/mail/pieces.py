"""Long text, a piece at a time. Given all of it at once, a pattern needs many times its memory."""

import re
import sys
from collections.abc import Iterator

_BLOCK = re.compile(rb".{1,65536}+[^\n]{0,200000}+[^\0- =]{0,1000}+[\x80-\xbf]{0,3}+[\0- ]?", re.DOTALL)
_SLICE = re.compile(r".{1,65536}+[^&\s]{0,64}+", re.DOTALL)


def blocks(data: bytes) -> Iterator[bytes]:
    """Whole lines. An enormous one is cut between words, or else between UTF-8's characters or quoted bytes."""
    if 0 < len(data) <= 65536:
        return iter([data])
    return (found[0] for found in _BLOCK.finditer(data))


def slices(text: str, start: int = 0, end: int = sys.maxsize) -> Iterator[str]:
    """None ends inside one of HTML's character references."""
    if 0 < min(end, len(text)) - start <= 65536:
        return iter([text[start:end]])
    return (found[0] for found in _SLICE.finditer(text, start, end))
