"""What stays the same when one mail reaches us twice. The ledger keeps these hashes, so their recipe is a format."""

import json
import re
from datetime import datetime
from hashlib import sha256

from deskinlet.mail.parts import Part
from deskinlet.mail.pieces import blocks
from deskinlet.mail.senders import Sender
from deskinlet.text import short_hash
from deskinlet_hostapi import Address, Headers

_ESCAPED_FROM = re.compile(rb"^>++(?=From )", re.MULTILINE)


def content_hash(root: Part) -> str:
    """Hash the parts themselves, whatever their boundaries, transfer encodings and line ends."""
    parts = sha256()
    for part in root.leaves():
        data, digest = part.content(), sha256()
        if part.content_type.startswith(("text/", "message/")) or "base64" not in part.encoding:
            data = data.rstrip()
            for block in blocks(data):
                digest.update(_unescaped(block.replace(b"\r", b"")))
        else:
            digest.update(data)
        parts.update(json.dumps([part.content_type, part.hashed_name, digest.hexdigest()]).encode())
    return parts.hexdigest()


def _unescaped(lines: bytes) -> bytes:
    return _ESCAPED_FROM.sub(b"", lines) if b">From " in lines else lines


def copy_hash(
    headers: Headers,
    sender: Sender,
    message_id: str | None,
    date: datetime | None,
    recipients: tuple[tuple[Address, ...], ...],
    content: str,
) -> str | None:
    """Hash what a mail shares with its copies. Return None if the next mail may be just alike, as an alarm is."""
    trace = [] if message_id and date else [" ".join(line.split()) for line in headers.get_all("received")]
    if not ((message_id and date) or trace):
        return None
    author = sender.author.address.lower()
    reply_to = sorted({each.address.lower() for each in sender.reply_to} - {author})
    to_and_cc = [sorted({each.address.lower() for each in field}) for field in recipients]
    subject = " ".join(headers.get("subject", "").split())
    facts = [message_id, author, reply_to, date and date.timestamp(), subject, to_and_cc, content, trace]
    return sha256(json.dumps(facts).encode()).hexdigest()


def trace_hash(fields: Headers) -> str:
    """Hash the Received lines, however they are folded. The hash is empty if there are none."""
    lines = ["".join(line.split()) for line in fields.get_all("received")]
    return short_hash("\n".join(lines)) if lines else ""
