"""A posted form's fields, as bytes. The usual parsers decode them as text, which damages 8-bit mail."""

import re
from collections.abc import Iterator
from io import BytesIO
from itertools import islice
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from werkzeug.http import parse_options_header

from deskinlet.transports.services.posts import Refused
from deskinlet.transports.services.spool import Spool

MAX_PARTS = 1000
BLOCK_BYTES = 2**16
LONGEST_HEAD = 2**14
_HEAD = rb"\r\n((?:[A-Za-z][^\r\n]{0,1000}+\r\n){1,8})(?=\r\n)"
_NAME = re.compile(rb'^content-disposition: *form-data;.*?\bname="?([^";\r]*)', re.IGNORECASE | re.MULTILINE)


class Part(NamedTuple):
    """A field of a multipart form, and where its value lies in the body."""

    name: str
    start: int
    stop: int


class Form:
    """Reads a multipart or URL-encoded body a block at a time, and holds only the values that are asked for."""

    def __init__(self, content_type: str, body: bytes | Spool) -> None:
        kind, options = parse_options_header(content_type)
        self.body = body
        self.boundary = options.get("boundary", "")
        self.parts: list[Part] = []
        if kind.lower() == "multipart/form-data" and self.boundary:
            self.parts = list(self._parts_from_the_last())[::-1]
        elif kind.lower() != "application/x-www-form-urlencoded":
            raise Refused(415, "Content-Type")

    def get(self, name: str, limit: int | None = None) -> bytes:
        """A field's value, or its first `limit` bytes as they were posted. It is empty if the field is missing."""
        spans = list(islice(self._spans(name), 2))
        if len(spans) > 1:
            raise Refused(422, name)
        start, stop = spans[0] if spans else (0, 0)
        stop = min(stop, start + limit) if limit else stop
        return self.body[start:stop] if self.parts else self._unquoted(start, stop)

    def _spans(self, name: str) -> Iterator[tuple[int, int]]:
        if self.parts:
            yield from ((part.start, part.stop) for part in self.parts if part.name == name)
            return
        for offset, found in self._search(re.escape(f"&{name}=".encode()), lead=b"&"):
            start = offset + found.end()
            ends = (at + end.start() for at, end in self._search(b"&", start))
            yield start, next(ends, len(self.body))

    def _unquoted(self, start: int, stop: int) -> bytes:
        """Decode a URL-encoded value a block at a time, since `unquote_to_bytes` takes tens of bytes an escape."""
        value = BytesIO()
        while start < stop:
            block = self.body[start : min(start + BLOCK_BYTES, stop)]
            if len(block) == BLOCK_BYTES and b"%" in block[-2:]:  # The block would end within an escape.
                block = block[: block.rindex(b"%")]
            value.write(unquote_to_bytes(block.replace(b"+", b" ")))
            start += len(block)
        return value.getvalue()

    def _parts_from_the_last(self) -> Iterator[Part]:
        """Find the fields. Only the next one's whole head or the body's end closes one, and no bare delimiter."""
        delimiter = f"\r\n--{self.boundary}".encode()
        found = islice(self._search(re.escape(delimiter) + _HEAD, lead=b"\r\n"), MAX_PARTS + 1)
        heads = [(_NAME.search(head[1]), at + head.start(), at + head.end() + 2) for at, head in found]
        ending = self.body[-LONGEST_HEAD:]
        last_value, closed, epilogue = ending.rpartition(delimiter + b"--")
        stop = len(self.body) - len(ending) + len(last_value)
        if not closed or epilogue.strip() or len(heads) > MAX_PARTS or not any(name for name, _, _ in heads):
            raise Refused(400, "body")
        for name, head_start, start in reversed(heads):
            if name and start <= stop:
                yield Part(name[1].decode("latin-1"), start, stop)
                stop = head_start

    def _search(self, pattern: bytes, start: int = 0, lead: bytes = b"") -> Iterator[tuple[int, re.Match[bytes]]]:
        """Each match, with the offset that its positions count from. The body is read as if `lead` stood before it."""
        for at in range(start, len(self.body), BLOCK_BYTES):
            for found in re.finditer(pattern, lead + self.body[at : at + BLOCK_BYTES + LONGEST_HEAD]):
                if found.start() - len(lead) < BLOCK_BYTES:
                    yield at - len(lead), found
            lead = b""
