"""A posted form's fields, as bytes. The usual parsers decode them as text, which damages 8-bit mail."""

import re
from collections.abc import Collection, Iterator
from itertools import islice
from urllib.parse import unquote_to_bytes

from werkzeug.http import parse_options_header

from deskinlet.transports.services.posts import Refused

MAX_PARTS = 1000
_NAME = re.compile(rb'^content-disposition: *form-data;.*?\bname="?([^";\r]*)', re.IGNORECASE | re.MULTILINE)
# `unquote_to_bytes` takes tens of bytes for each escape, so it gets a block at a time. None ends within an escape.
_BLOCK = re.compile(rb".{1,65536}[^%]*", re.DOTALL)


class Form:
    def __init__(self, content_type: str, body: bytes) -> None:
        kind, options = parse_options_header(content_type)
        self._body = body
        self._parts: list[tuple[bytes, slice]] | None = None
        if kind.lower() == "multipart/form-data" and (boundary := options.get("boundary")):
            self._body = b"\r\n" + body
            self._parts = list(_parts(self._body, b"\r\n--" + boundary.encode()))[::-1]
        elif kind.lower() != "application/x-www-form-urlencoded":
            raise Refused(415, "Content-Type")

    def get(self, name: str) -> bytes:
        """Empty if it is missing."""
        values = list(islice(self._values(name.encode()), 2))
        if len(values) > 1:
            raise Refused(422, name)
        return b"".join(values)

    def rejoin(self, name: str, others: Collection[bytes]) -> bool:
        """Give a field back what only looked like further fields, and say whether there were any.

        True fields all have different names, so it reaches to the last part whose name also stands outside it, and
        on to the next of the `others` that the service posts.
        """
        parts = self._parts or []
        names = [each for each, _ in parts]
        if name.encode() not in names:
            return False
        first = names.index(name.encode())
        last = max(at for at in range(first, len(names)) if names[at] in names[: first + 1] + names[at + 1 :])
        last = next((at for at in range(last + 1, len(names)) if names[at] in others), len(names)) - 1
        parts[first : last + 1] = [(names[first], slice(parts[first][1].start, parts[last][1].stop))]
        return last > first

    def _values(self, name: bytes) -> Iterator[bytes]:
        if self._parts is not None:
            yield from (self._body[span] for each, span in self._parts if each == name)
            return
        for found in re.finditer(rb"%s=(?<![^&]%s=)([^&]*)" % (re.escape(name), re.escape(name)), self._body):
            blocks = _BLOCK.finditer(self._body, *found.span(1))
            yield b"".join(unquote_to_bytes(block[0].replace(b"+", b" ")) for block in blocks)


def _parts(body: bytes, delimiter: bytes) -> Iterator[tuple[bytes, slice]]:
    """The last first. Only a field's head or the body's end closes one; any other delimiter is the mail's text."""
    head = re.escape(delimiter) + rb"\r\n((?:[A-Za-z][^\r\n]{0,1000}+\r\n){1,8})(?=\r\n)"
    heads = list(islice(re.finditer(head, body), MAX_PARTS + 1))
    end = body.rfind(delimiter + b"--")
    if not 0 < len(heads) <= MAX_PARTS or end < heads[-1].end():
        raise Refused(400, "body")
    for each in reversed(heads):
        if name := _NAME.search(each[1]):
            yield name[1], slice(each.end() + 2, end)
            end = each.start()
