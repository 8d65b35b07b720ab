"""The MIME tree, as ranges of the mail's own bytes.

The standard library's parser holds a mail five to seven times over, cannot stop at a limit, and gives an attached
mail back only rewritten.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

from deskinlet.mail import smime, transfer
from deskinlet.mail.encoded_words import decode_words
from deskinlet.mail.fields import read_fields
from deskinlet.mail.limits import MAX_DEPTH, MAX_PARTS, LimitExceeded
from deskinlet.mail.parameters import parameters
from deskinlet_hostapi import Headers

_CONTENT_TYPE = re.compile(r"[\"'\s]*+([a-z0-9.+_-]{1,60})\s*+/\s*+([a-z0-9.+_*-]{1,120})")
_AFTER_BOUNDARY = re.compile(rb"(--)[ \t]*+(?:\r?\n|\Z)|[ \t]*+(?:\r?\n|\Z)")
_MIME_NOTE = re.compile(rb"mime|multi-?part", re.IGNORECASE)
_LIKELY_BOUNDARY = re.compile(rb"\n--(\S[^\r\n]{0,200})\r?\ncontent-", re.IGNORECASE)
_MOST_SIGNATURES = 2
_PARAMETERS = ("boundary", "charset", "delsp", "format", "report-type", "start", "type")


@dataclass(eq=False, slots=True)
class Part:
    content_type: str
    """Empty for a named file that gives no type."""
    body: memoryview
    parameters: dict[str, str] = field(default_factory=dict)
    encoding: str = ""
    disposition: str = ""
    filename: str = ""
    hashed_name: str = ""
    """The file name as the hash of a mail's copies takes it."""
    content_id: str | None = None
    children: list[Part] = field(default_factory=list)

    def leaves(self) -> Iterator[Part]:
        """In the order of the mail. An attached mail is one leaf."""
        waiting = [self]
        while waiting:
            part = waiting.pop()
            waiting += reversed(part.children)
            if not part.children:
                yield part

    def content(self) -> bytes:
        is_text = self.content_type.startswith(("text/", "message/"))
        if "base64" in self.encoding:
            return transfer.text_from_base64(self.body) if is_text else transfer.from_base64(self.body)
        data = bytes(self.body)
        if "uue" in self.encoding:
            return transfer.from_uuencode(data)
        if "quoted" in self.encoding:
            return transfer.from_quoted_printable(_with_crlf(data))
        # Lines travel with CRLF, whatever a saved file has made of them.
        has_lines = is_text or data.isascii()
        return _with_crlf(data) if has_lines and self.encoding != "binary" and b"\0" not in data else data


def _with_crlf(data: bytes) -> bytes:
    return data if b"\r\n" in data else data.replace(b"\n", b"\r\n")


def read_tree(data: bytes, fields: Headers, body_start: int) -> Part:
    numbers = count()

    def read(data: bytes, fields: Headers, start: int, end: int, depth: int, default_type: str, signed: int) -> Part:
        if next(numbers) > MAX_PARTS:
            raise LimitExceeded(f"The mail has more parts than the limit of {MAX_PARTS:,}.")
        if depth > MAX_DEPTH:
            raise LimitExceeded(f"The mail's parts are nested deeper than the limit of {MAX_DEPTH} levels.")
        part = describe(fields, memoryview(data)[start:end], default_type)
        if part.content_type.startswith("multipart/"):
            inner_type = "message/rfc822" if part.content_type == "multipart/digest" else "text/plain"
            boundary = _boundary(data, start, end, part)
            for first, last in sections(data, start, end, boundary):
                part.children.append(read(data, *read_fields(data, first, last), last, depth + 1, inner_type, signed))
            if not part.children:
                part.content_type = "text/plain"
            elif depth == 0:
                part.children[:0] = _preamble_as_body(part, data.find(b"--" + boundary, start) - start)
        elif signed < _MOST_SIGNATURES and (inner := _signed_content(part)):
            return read(inner, *read_fields(inner, 0, len(inner)), len(inner), depth, "text/plain", signed + 1)
        return part

    is_binary = fields.get("content-transfer-encoding", "").lower() == "binary"
    end = len(data) if is_binary else _end_of_last_line(data, body_start)
    return read(data, fields, body_start, end, 0, "text/plain", 0)


def _signed_content(part: Part) -> bytes | None:
    inner = smime.signed_content(part.content()) if smime.is_envelope(part.content_type, part.filename) else None
    # What has no header is text, unless it is a file that was signed as it stood.
    return inner if inner and b"\0" not in inner[:1000] and not inner.startswith(b"%PDF") else None


def describe(fields: Headers, body: memoryview, default_type: str) -> Part:
    content_type, disposition = fields.get("content-type", ""), fields.get("content-disposition", "")
    named = _CONTENT_TYPE.match(content_type.lower())
    found = parameters(content_type)
    written_name = (disposition and parameters(f";{disposition}").get("filename")) or found.get("name", "")
    filename = decode_words(written_name)
    if filename and not named and default_type == "text/plain":
        default_type = ""
    return Part(
        content_type=f"{named[1]}/{named[2]}" if named else default_type,
        body=body,
        parameters={name: found[name] for name in _PARAMETERS if name in found},
        encoding=fields.get("content-transfer-encoding", "").lower(),
        disposition=disposition.partition(";")[0].strip(' "').lower(),
        filename=filename,
        hashed_name=decode_words(written_name, strictly=True),
        content_id=fields.get("content-id", "").partition(">")[0].strip("< ") or None,
    )


def _preamble_as_body(root: Part, length: int) -> list[Part]:
    """Scripts put their text before the first boundary, where only a note about MIME belongs."""
    preamble = root.body[:length]
    if any(part.content_type in ("text/plain", "text/html") and not part.filename for part in root.leaves()):
        return []
    return [] if not bytes(preamble).strip() or _MIME_NOTE.search(preamble) else [Part("text/plain", preamble)]


def _boundary(data: bytes, start: int, end: int, part: Part) -> bytes:
    """The declared boundary or, where that never appears, the one that the body uses."""
    declared = part.parameters.get("boundary", "").rstrip().encode()
    if declared and any(_delimiters(data, start, end, declared)):
        return declared
    likely = _LIKELY_BOUNDARY.search(data, max(start - 1, 0), end)
    return likely[1].rstrip() if likely else declared


def sections(data: bytes, start: int, end: int, boundary: bytes) -> Iterator[tuple[int, int]]:
    opened = None
    for before, after, closes in _delimiters(data, start, end, boundary) if boundary else ():
        if opened is not None and opened < before:
            yield opened, before
        # Parts after a premature closing line are parts all the same.
        opened = None if closes else after
    if opened is not None and opened < end:
        # The closing line may have lost its line break.
        closing = data.rfind(b"--%b--" % boundary, max(opened, end - len(boundary) - 6), end)
        yield opened, end if closing < 0 else closing


def _delimiters(data: bytes, start: int, end: int, boundary: bytes) -> Iterator[tuple[int, int, bool]]:
    """Where each boundary line begins and ends, and whether it is the closing one."""
    needle = b"\n--" + boundary
    position = max(start - 1, 0)
    while (found := data.find(needle, position, end)) >= 0:
        position = found + len(needle)
        if rest := _AFTER_BOUNDARY.match(data, position, end):
            yield found - (data[found - 1 : found] == b"\r"), rest.end(), bool(rest[1])


def _end_of_last_line(data: bytes, start: int) -> int:
    """Leaves out the blank lines that editors and mbox files add."""
    tail = data[max(start, len(data) - 4096) :]
    text_end = len(data) - len(tail) + len(tail.rstrip(b"\r\n"))
    return data.find(b"\n", text_end) + 1 or len(data)
