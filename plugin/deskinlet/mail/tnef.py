"""Outlook's winmail.dat, unpacked where the `tnef` extra is installed."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

from deskinlet.mail.charsets import decode
from deskinlet.mail.limits import MAX_PARTS
from deskinlet.mail.parts import Part
from deskinlet.text import storable

try:
    import tnefparse
except ImportError:
    tnefparse = None

# Its complaints can quote the mail.
logging.getLogger("tnefparse").setLevel(logging.CRITICAL)

_SIGNATURE = re.compile(rb"\x78\x9f\x3e\x22")
_CONTENT_ID = 0x3712
# tnefparse copies the rest of the file for each record, so its work is their number times the size.
_MOST_WORK = 2**32


def unpack(part: Part) -> Part | None:
    """A winmail.dat as a tree of ordinary parts. None for any other part, and for one that is better kept whole."""
    is_tnef = part.content_type.endswith("ms-tnef") or part.filename.lower() == "winmail.dat"
    if not (is_tnef and tnefparse):
        return None
    data = part.content()
    if not _is_whole_and_small(data):
        return None
    try:
        with _at_most(calls=min(50 * len(data), 2_000_000)):
            packed = tnefparse.TNEF(data, do_checksum=False)
        files = [_file(each) for each in packed.attachments]
    except (Exception, _TooManyCalls):  # Damage shows as any exception at all.
        return None
    texts = {"text/plain": packed.body, "text/html": packed.htmlbody}
    bodies = [_part(content_type, _text(text).encode()) for content_type, text in texts.items() if text]
    if not (bodies or files):
        return None
    # A body in RTF alone cannot be read here, so the original stays beside its files.
    unread = [part] if packed.has_body() and not bodies else []
    body = [Part("multipart/alternative", part.body, children=bodies)] if bodies else []
    return Part("multipart/mixed", part.body, children=body + files + unread)


def _file(packed: Any) -> Part:
    content_id = next((_text(each.data) for each in packed.mapi_attrs if each.name == _CONTENT_ID), None)
    part = _part("", packed.data)
    part.filename, part.content_id, part.disposition = _text(packed.long_filename()), content_id, "attachment"
    return part


def _part(content_type: str, data: bytes) -> Part:
    return Part(content_type, memoryview(data), {"charset": "utf-8"}, encoding="binary")


def _text(value: object) -> str:
    return decode(value) if isinstance(value, bytes) else storable(str(value))


class _TooManyCalls(BaseException):
    """No Exception, because tnefparse catches those and carries on."""


@contextmanager
def _at_most(*, calls: int) -> Iterator[None]:
    """tnefparse believes the counts in a file, so four wrong bytes would keep it looping for hours."""
    made = count()

    def watch(*_event: object) -> None:
        if next(made) > calls:
            raise _TooManyCalls

    previous = sys.getprofile()
    sys.setprofile(watch)
    try:
        yield
    finally:
        sys.setprofile(previous if callable(previous) else None)


def _is_whole_and_small(data: bytes) -> bool:
    """Whether the last record is complete, and the records, those of enclosed mails too, are few enough."""
    records = 0
    for start in _SIGNATURE.finditer(data):
        position = start.end() + 2
        while position + 11 <= len(data):
            records += 1
            if records > MAX_PARTS or records * len(data) > _MOST_WORK:
                return False
            position += 11 + int.from_bytes(data[position + 5 : position + 9], "little")
        if start.start() == 0 and position > len(data):
            return False
    return True
