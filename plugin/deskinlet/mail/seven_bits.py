"""Splits the mail that a host composed into its header and a body in 7 bits, with CRLF and short lines."""

import re
from base64 import encodebytes
from binascii import b2a_qp
from email.generator import BytesGenerator
from email.message import EmailMessage, Message
from email.parser import BytesFeedParser, Parser
from email.policy import EmailPolicy
from io import BytesIO
from typing import Any

from deskinlet.errors import DeskinletError

LONGEST_LINE = 900
SHORT_LINE = 78
PIECE_BYTES = 2**16

_NEW_FIELD = re.compile(rb"\r(?!\n)|(?<!\r)\n|\r\n[^ \t]")
_HEADER_END = re.compile(rb"\r\n\r\n|\n\n|\r\r")
_LONG_LINE = re.compile(r"^.{998}(?!\r?$)", re.MULTILINE)
_LONG_LINE_OF_BYTES = re.compile(_LONG_LINE.pattern.encode(), re.MULTILINE)


class _Policy(EmailPolicy):
    def fold_binary(self, name: str, value: Any) -> bytes:
        """Fold a field, or refuse it where Python would go wrong.

        Python folds a very long parameter's name for ever, and lets an encoded word bring a line break with it.
        """
        parameters = getattr(self.header_fetch_parse(name, value), "params", ()) if len(value) > SHORT_LINE else ()
        if any(len(each) > SHORT_LINE for each in parameters):
            raise DeskinletError(f"A parameter in the mail's {name} has too long a name. Take it out.")
        if _NEW_FIELD.search(field := super().fold_binary(name, value)):
            raise DeskinletError(f"The mail's {name} holds a line break. Take it out.")
        return field


POLICY = _Policy(linesep="\r\n", cte_type="7bit", refold_source="long", max_line_length=LONGEST_LINE)


class _Generator(BytesGenerator):
    def _write_lines(self, lines: str) -> None:
        """Write a part in pieces, since a list of all its lines would take nearly twice its size."""
        start = 0
        while start < len(lines):
            end = lines.find("\n", start + PIECE_BYTES) + 1 or len(lines)
            super()._write_lines(lines[start:end])  # type: ignore[misc]
            start = end


def is_fit_for_smtp(data: bytes) -> bool:
    has_whole_line_ends = data.count(b"\r") == data.count(b"\r\n") == data.count(b"\n")
    return has_whole_line_ends and data.isascii() and b"\0" not in data and not _LONG_LINE_OF_BYTES.search(data)


def header_and_body(mail: EmailMessage | bytes) -> tuple[Message, bytes]:
    if isinstance(mail, EmailMessage):
        return _flattened(mail)
    if isinstance(mail, Message):
        mail = mail.as_bytes()
    if not isinstance(mail, bytes | bytearray):
        raise DeskinletError(f"send takes an EmailMessage or its bytes, not {type(mail).__name__}.")
    end = _HEADER_END.search(mail)
    header, body = (mail[: end.start()], bytes(memoryview(mail)[end.end() :])) if end else (mail, b"")
    try:
        head = Parser(policy=POLICY).parsestr(header.decode("utf-8-sig"), headersonly=True)
    except UnicodeDecodeError:
        raise DeskinletError("The mail's header is not UTF-8.") from None
    if head.get_payload():
        raise DeskinletError("A line of the mail's header is no field.")
    is_binary = re.search(rb"(?i)\ncontent-transfer-encoding: *binary", mail)
    if body.isascii() and not (is_binary or b"\0" in body or _LONG_LINE_OF_BYTES.search(body)):
        return head, body.replace(b"\r\n", b"\n").replace(b"\r", b"\n").replace(b"\n", b"\r\n")
    del body
    parser = BytesFeedParser(policy=POLICY)
    for start in range(0, len(mail), PIECE_BYTES):  # Given the whole mail, Python copies it to six times its size.
        parser.feed(mail[start : start + PIECE_BYTES])
    head.set_payload(parser.close()._payload)  # type: ignore[attr-defined]
    return _flattened(head)


def _flattened(mail: Message) -> tuple[Message, bytes]:
    copy, output = _in_seven_bits(mail), BytesIO()
    generator = _Generator(output, mangle_from_=False, policy=POLICY)
    # This is the generator's own way to leave the header out.
    copy._write_headers = lambda generator: None  # type: ignore[attr-defined]
    generator.flatten(copy)
    if not (body := output.getvalue()).isascii():
        raise DeskinletError("A part of the mail cannot be written in 7 bits. Attach it as application/octet-stream.")
    return copy, body


def _in_seven_bits(part: Message) -> Message:
    """Copy a part, and encode what needs it. The copy shares the rest of its content with the original."""
    copy, encoding = EmailMessage(POLICY), str(part.get("content-transfer-encoding", "")).lower()
    payload: Any = part._payload  # type: ignore[attr-defined]  # get_payload would copy it, and decode its charset.
    if part.is_multipart():
        payload, encoding = [_in_seven_bits(each) for each in payload], ""
    elif (
        encoding == "binary"
        or not (payload := payload or "").isascii()
        or "\0" in payload
        or _LONG_LINE.search(payload)
    ):
        data: Any = part.get_payload(decode=True)
        is_text = part.get_content_maintype() == "text" and encoding != "base64" and b"\0" not in data
        payload = (b2a_qp(data) if is_text else encodebytes(data)).decode()
        encoding = "quoted-printable" if is_text else "base64"
    for name, value in part.raw_items():
        if name.lower() != "content-transfer-encoding":
            copy.set_raw(name, value)
    if encoding:
        copy.set_raw("Content-Transfer-Encoding", "7bit" if encoding == "8bit" else encoding)
    copy._payload = payload  # type: ignore[attr-defined]
    return copy
