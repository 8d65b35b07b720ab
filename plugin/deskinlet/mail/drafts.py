"""Turns the mail that a host composed into bytes that any server takes: in 7 bits, with CRLF and short lines.

The header is written anew from its values, so that no text in one field can become another field or a recipient.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from email.errors import InvalidHeaderDefect, MessageError
from email.header import Header
from email.message import EmailMessage
from email.utils import quote
from typing import Any

from deskinlet.errors import DeskinletError
from deskinlet.mail.seven_bits import LONGEST_LINE, POLICY, SHORT_LINE, header_and_body, is_fit_for_smtp
from deskinlet.text import spellings, storable

MOST_RECIPIENTS = 500
ADDRESS_FIELDS = ("from", "sender", "reply-to", "to", "cc", "bcc")
RESENT_RECIPIENT_FIELDS = ("resent-to", "resent-cc", "resent-bcc")
THREAD_FIELDS = ("message-id", "in-reply-to", "references", "x-deskinlet-token")

_ADDRESS = re.compile(r"""(?:[\w!#$%&'*+/=?^`{|}~.-]{1,64}|"[ !#-;=?-\[\]-~]{1,62}")@[\w-]+(?:\.[\w-]+)*""", re.ASCII)
_STEERING = re.compile("[\0-\x1f\x7f\x85\u2028\u2029]+")
_RECIPIENT_FIELD = re.compile(rb"^(To|Cc): (.*(?:\r\n[ \t].*)*)\r\n", re.MULTILINE)


@dataclass(frozen=True, kw_only=True)
class Draft:
    """A mail that lacks only the fields that Deskinlet adds."""

    authors: tuple[str, ...]
    """The address in From, and that in Sender."""
    recipients: tuple[str, ...]
    copied: frozenset[tuple[str, str]]
    """Each address in Cc and Bcc with the name of its field, both in lower case."""
    subject: str
    thread: Mapping[str, str]
    """The host's own Message-ID, In-Reply-To and References, by their names in lower case."""
    names: frozenset[str]
    """The names of all its fields, in lower case."""
    header: bytes
    body: bytes

    def finished(self, added: Mapping[str, str]) -> bytes:
        """The whole mail, with those of the `added` fields that it lacks. Their values are words in ASCII."""
        lacking = {name: value for name, value in added.items() if name.lower() not in self.names}
        lines = [f"{name}: {_folded(name, value.split())}\r\n" for name, value in lacking.items()]
        ending = b"" if self.body.endswith(b"\r\n") else b"\r\n"
        return b"".join(["".join(lines).encode(), self.header, b"\r\n", self.body, ending])


def read_draft(mail: EmailMessage | bytes) -> Draft:
    """Read the host's mail without changing it. Raises `DeskinletError` if it cannot go out as it is."""
    try:
        draft = _read(mail)
    except DeskinletError:
        raise
    except (AttributeError, LookupError, MessageError, OverflowError, RecursionError, TypeError, ValueError) as error:
        # Python's email package raises each of these for some malformed field.
        raise DeskinletError(f"A field of the mail is malformed: reading it raised {type(error).__name__}.") from error
    if not (is_fit_for_smtp(draft.header) and is_fit_for_smtp(draft.body)):
        raise DeskinletError("A field of the mail has a NUL, a stray line break or an overlong word. Take it out.")
    return draft


def _read(mail: EmailMessage | bytes) -> Draft:
    head, body = header_and_body(mail)
    fields = [(name, value) for name, value in head.items() if name.lower() not in THREAD_FIELDS]
    if resent := next((name for name, _ in fields if name.lower() in RESENT_RECIPIENT_FIELDS), None):
        raise DeskinletError(f"A reply goes to those in To, Cc and Bcc, and not in {resent}. Take that field out.")
    addresses = _addresses_in(fields)
    recipients = {address.lower(): address for kind in ("bcc", "cc", "to") for _, address in reversed(addresses[kind])}
    if not 0 < len(recipients) <= MOST_RECIPIENTS:
        raise DeskinletError(f"A reply has 1 to {MOST_RECIPIENTS} recipients in To, Cc and Bcc.")
    if len(addresses["from"]) > 1 or (addresses["sender"] and not addresses["from"]):
        raise DeskinletError("A reply has one address in From, or neither From nor Sender.")
    written = [_address_field(kind, people) for kind, people in addresses.items() if people and kind != "bcc"]
    written += [_field(name, value) for name, value in fields if name.lower() not in ADDRESS_FIELDS]
    names = {name.lower() for name, _ in fields} - {kind for kind, people in addresses.items() if not people}
    return Draft(
        authors=tuple(address for kind in ("from", "sender") for _, address in addresses[kind]),
        recipients=tuple(reversed(recipients.values())),
        copied=frozenset((kind, address.lower()) for kind in ("cc", "bcc") for _, address in addresses[kind]),
        subject=_one_line(str(head.get("subject", ""))),
        thread={name: " ".join(map(str, head.get_all(name, ()))) for name in THREAD_FIELDS},
        names=frozenset(names),
        header=b"".join(written),
        body=body,
    )


def ascii_address(address: str) -> str:
    """An address as SMTP takes it, with its domain in punycode."""
    local, _, domain = address.rpartition("@")
    spelt = f"{local}@{domain if domain.isascii() else min(spellings(domain), key=lambda each: not each.isascii())}"
    if len(spelt) > 254 or not _ADDRESS.fullmatch(spelt):
        raise DeskinletError(f"Mail cannot be sent with the address {address[:100]!r}. Before the @ it must be ASCII.")
    return spelt


def addressed_to(data: bytes, recipients: Sequence[str]) -> bytes:
    """A finished mail whose header names exactly these recipients, for a provider that takes no envelope."""
    header, _, body = data.partition(b"\r\n\r\n")
    wanted, named = {each.lower(): each for each in recipients}, set[str]()

    def narrowed(field: re.Match[bytes]) -> bytes:
        people = _addresses_in([("to", POLICY.header_fetch_parse("To", field[2].decode()))])["to"]
        kept = [(name, address) for name, address in people if address.lower() in wanted]
        named.update(address.lower() for _, address in kept)
        return field[0] if kept == people else _address_field(field[1].decode(), kept) if kept else b""

    header = _RECIPIENT_FIELD.sub(narrowed, header + b"\r\n")
    blind = [("", address) for key, address in wanted.items() if key not in named]
    return b"".join([_address_field("bcc", blind) if blind else b"", header, b"\r\n", body])


def _addresses_in(fields: Iterable[tuple[str, Any]]) -> dict[str, list[tuple[str, str]]]:
    """The names and addresses in each of the fields that can hold some."""
    found: dict[str, list[tuple[str, str]]] = {kind: [] for kind in ADDRESS_FIELDS}
    for name, value in fields:
        if name.lower() in ADDRESS_FIELDS:
            if any(isinstance(defect, InvalidHeaderDefect) for defect in value.defects):
                raise DeskinletError(f"The mail's {name} is malformed. Build it from headerregistry.Address.")
            people = [(each.display_name, ascii_address(each.addr_spec)) for each in value.addresses]
            found[name.lower()] += people
    return found


def _address_field(name: str, people: Sequence[tuple[str, str]]) -> bytes:
    named = (f"{_phrase(_one_line(who))} <{address}>" if who.strip() else address for who, address in people)
    return (f"{name.title()}: " + ",\r\n ".join(named) + "\r\n").encode()


def _phrase(name: str) -> str:
    return f'"{quote(name)}"' if _is_plain(name) and len(name) < SHORT_LINE else _encoded(name, "")


def _field(name: str, value: Any) -> bytes:
    if name.lower() in ("content-type", "content-disposition"):
        return POLICY.fold_binary(name, value)
    text = _one_line(str(value))
    is_plain = _is_plain(text) and all(len(word) < LONGEST_LINE for word in text.split(" "))
    return f"{name}: {_folded(name, text.split(' ')) if is_plain else _encoded(text, name)}\r\n".encode()


def _folded(name: str, words: Iterable[str]) -> str:
    lines, room = [""], SHORT_LINE - len(name)
    for word in words:
        if word and lines[-1].strip() and len(lines[-1]) + len(word) >= room:
            lines.append("")
        lines[-1] += f" {word}"
    return "\r\n".join(lines)[1:]


def _encoded(text: str, name: str) -> str:
    return Header(text, "utf-8", header_name=name).encode(linesep="\r\n")


def _is_plain(text: str) -> bool:
    """Whether text may stay unencoded. What looks like an encoded word may not, since its reader would decode it."""
    return text.isascii() and "=?" not in text


def _one_line(text: str) -> str:
    return _STEERING.sub(" ", storable(text)).strip()
