"""What Exchange does to a mail's bytes: its own headers on top, and MIME that is built on request."""

import base64
import re
import secrets
from datetime import datetime
from email.message import MIMEPart
from email.policy import SMTP
from email.utils import format_datetime, parseaddr
from typing import Literal

from deskinlet.testing.header import headers, split, with_field, without
from deskinlet.testing.microsoft.context import Quirks
from deskinlet.testing.server import Json

Origin = Literal["outside", "inside", "import"]

STORE, HUB = "AM0PR01MB0001.eurprd01.prod.outlook.com", "AM0PR01MB0002.eurprd01.prod.outlook.com"
EDGE = "AM1PEPF00000001.mail.protection.outlook.com"
SUBMISSION = f"{HUB} ([fe80::1]) by\r\n {HUB} ([fe80::1]) with mapi id 15.20.1.1"
VERDICTS = {
    "pass": "spf=pass (sender IP is 192.0.2.1)\r\n smtp.mailfrom={0}; dkim=pass (signature was verified)\r\n"
    " header.d={0};dmarc=pass action=none\r\n header.from={0};compauth=pass reason=100",
    "fail": "spf=fail (sender IP is 192.0.2.1)\r\n smtp.mailfrom={0}; dkim=none (message not signed)\r\n"
    " header.d=none;dmarc=fail action=quarantine\r\n header.from={0};compauth=fail reason=000",
    "bestguesspass": "spf=pass (sender IP is 192.0.2.1)\r\n smtp.mailfrom={0}; example.com; dkim=none (message not"
    " signed)\r\n header.d=none;example.com; dmarc=bestguesspass action=none\r\n header.from={0};compauth=pass"
    " reason=109",
}
UNCHECKED = "dkim=none (message not signed)\r\n header.d=none;dmarc=none action=none header.from={0};"


def taken_in(data: bytes, origin: Origin, verdict: str, at: datetime, quirks: Quirks) -> bytes:
    """Add the lines that Exchange puts on top of a mail that arrives.

    `verdict` is a key of VERDICTS, or else the text of Authentication-Results.
    """
    if not {"outside": True, "inside": quirks.stamps_inside_mail, "import": quirks.stamps_imported_mail}[origin]:
        return data
    head, body = split(_with_crlf(data))
    if quirks.renames_senders_results:
        head = re.sub(rb"(?im)^(Authentication-Results)(?=[ \t]*:)", rb"\1-Original", head)
    author = parseaddr(str(headers(head).get("From", "")))[1]
    domain = re.sub(r"[^a-z0-9.-]", "", author.rpartition("@")[2].lower()) or "none"
    if origin == "outside":
        results = VERDICTS[verdict].format(domain) if verdict in VERDICTS else verdict
        entry = f"mail.{domain} (192.0.2.1) by\r\n {EDGE} (10.0.0.1) with Microsoft SMTP Server id 15.20.1.1"
        entry += "\r\n via Frontend Transport"
    else:
        results, entry = UNCHECKED.format(domain), SUBMISSION
    date = format_datetime(at)
    lines = (
        f"Received: from {HUB} (2001:db8::2) by\r\n {STORE} with HTTPS; {date}",
        f"Authentication-Results: {'mx.microsoft.com 1; ' if quirks.authserv_id else ''}{results}",
        f"Received: from {entry}; {date}",
        f"X-MS-Exchange-Organization-AuthAs: {'Anonymous' if origin == 'outside' else 'Internal'}",
        "",
    )
    return "\r\n".join(lines).encode() + head + body


def submitted(data: bytes, at: datetime) -> bytes:
    """Add the one Received line that the sender's own copy has."""
    return f"Received: from {SUBMISSION}; {format_datetime(at)}\r\n".encode() + _with_crlf(data)


def rebuilt(data: bytes, seed: str) -> bytes:
    """Give the same content other bytes, by a new boundary or a new transfer encoding."""
    head, body = split(_with_crlf(data))
    fields = headers(head)
    if fields.get_payload():  # A stray line hides the rest of the header, and with it how the body is encoded.
        return head + body
    encoding = str(fields.get("Content-Transfer-Encoding", "7bit")).lower()
    if (boundary := fields.get_boundary()) and boundary.isascii() and fields.get_content_subtype() != "signed":
        old, new = re.escape(boundary.encode()), f"_000_{seed}_".encode()
        head, found = re.subn(rb'(?i:(boundary="?))' + old + rb'(?=[";\s])', rb"\1" + new, head)
        if found:
            body = re.sub(rb"(?m)^--" + old + rb"(?=(--)?[ \t]*\r?$)", b"--" + new, body)
    elif body and fields.get_content_maintype() == "text" and encoding in ("7bit", "8bit"):
        head = without("Content-Transfer-Encoding", head) + b"Content-Transfer-Encoding: base64\r\n"
        body = b"\r\n" + base64.encodebytes(body.partition(b"\n")[2]).replace(b"\n", b"\r\n")
    return head + body


def with_exchange_message_id(data: bytes) -> bytes:
    return with_field(_with_crlf(data), "Message-ID", f"<{secrets.token_hex(20).upper()}@{STORE}>")


def with_file(data: bytes, about: Json, content: bytes) -> bytes:
    """Attach a file to a mail. `about` has the properties of an attachment in Graph."""
    file = MIMEPart(SMTP)
    file["Content-Type"] = about.get("contentType") or "application/octet-stream"
    file.add_header("Content-Disposition", "inline" if about.get("isInline") else "attachment", filename=about["name"])
    file["Content-Transfer-Encoding"] = "base64"
    if about.get("contentId"):
        file["Content-ID"] = f"<{about['contentId']}>"
    part = bytes(file) + base64.encodebytes(content).replace(b"\n", b"\r\n")
    head, body = split(data)
    if headers(head).get_content_type() != "multipart/mixed":
        inner = b"".join(re.findall(rb"(?im)^Content-.*\n(?:[ \t].*\n)*", head)) + body
        line = secrets.token_hex(16).encode()
        head = without("Content-[A-Za-z-]+", head) + b'Content-Type: multipart/mixed; boundary="%b"\r\n' % line
        body = b"\r\n--%b\r\n%b\r\n--%b--\r\n" % (line, inner, line)
    line = f"\r\n--{headers(head).get_boundary()}".encode()
    return b"".join((head, body.rpartition(line + b"--")[0], line, b"\r\n", part, line, b"--\r\n"))


def wrapped(data: bytes) -> bytes:
    """Make a mail look as an encrypted one does to those who lack the key."""
    head = without("Content-[A-Za-z-]+", split(_with_crlf(data))[0])
    lines = (
        b"Content-Class: rpmsg.message",
        b'Content-Type: application/x-microsoft-rpmsg-message; name="message.rpmsg"',
        b"Content-Transfer-Encoding: base64",
        b"",
        base64.b64encode(secrets.token_bytes(57)),
        b"",
    )
    return head + b"\r\n".join(lines)


def _with_crlf(data: bytes) -> bytes:
    return data if re.match(rb"[^\r\n]*\r\n", data) else re.sub(rb"\r\n?|\n", b"\r\n", data)
