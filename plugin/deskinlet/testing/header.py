"""Reads and changes a mail's header, and leaves every other byte as it was."""

import re
from email.message import Message
from email.parser import BytesHeaderParser


def split(data: bytes) -> tuple[bytes, bytes]:
    """Cut a mail into its header and the rest, which begins with the empty line."""
    end = found.end() if (found := re.search(rb"(?:\A|\n)(?=\r?\n)", data)) else len(data)
    return data[:end], data[end:]


def headers(data: bytes) -> Message:
    return BytesHeaderParser().parsebytes(split(data)[0])


def without(name: str, head: bytes) -> bytes:
    """Remove from a header each field whose name matches the regular expression `name`."""
    return re.sub(rb"(?im)^%b[ \t]*:.*\n?(?:[ \t].*\n?)*" % name.encode(), b"", head)


def with_field(data: bytes, name: str, value: str) -> bytes:
    """Put a field at the top of a mail, in place of any that has its name."""
    head, body = split(data)
    newline = "\r\n" if b"\r\n" in head else "\n"
    return f"{name}: {value}{newline}".encode() + without(name, head) + body
