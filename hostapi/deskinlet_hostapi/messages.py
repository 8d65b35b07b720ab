"""The mail that hooks are given. No repr shows mail content, because reprs end up in logs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from typing import Literal, TypeVar, overload

SourceKind = Literal["gmail", "imap", "microsoft", "relay", "import", "api"]
Origin = Literal["live", "recovered", "backfill", "import"]
Kind = Literal["human", "auto_reply", "bounce", "bulk"]
ReportKind = Literal["failed", "delayed", "delivered", "complaint", "read"]
_Default = TypeVar("_Default")


@dataclass(frozen=True)
class Source:
    """A mailbox, a relay branch, a file import, or a name given to `accept`."""

    name: str
    _: KW_ONLY
    kind: SourceKind
    tenant: str = ""


@dataclass(frozen=True)
class RawMessage:
    """A mail's bytes, and what its transport knows for certain."""

    key: str
    _: KW_ONLY
    source: Source
    provider_id: str
    received_at: datetime
    origin: Origin
    labels: frozenset[str] = frozenset()
    data: bytes = field(repr=False)


@dataclass(frozen=True)
class Address:
    """A correspondent. Either part is empty where the mail gives none."""

    name: str = ""
    _: KW_ONLY
    address: str = ""


@dataclass(frozen=True)
class Authentication:
    """The receiving provider's verdicts, such as "pass" or "fail". None where no trusted verdict exists."""

    spf: str | None = None
    _: KW_ONLY
    dkim: str | None = None
    dmarc: str | None = None


@dataclass(frozen=True)
class Attachment:
    """Any part of a mail that is not its body."""

    key: str
    _: KW_ONLY
    filename: str = field(repr=False)
    content_type: str
    content_id: str | None = field(default=None, repr=False)
    inline: bool = False
    data: bytes = field(repr=False)
    ref: object = field(default=None, repr=False)


@dataclass(frozen=True)
class Report:
    """What a mail says became of an earlier one. Anybody can write a report."""

    kind: ReportKind
    _: KW_ONLY
    recipients: tuple[str, ...] = field(default=(), repr=False)
    status: str | None = None
    diagnostic: str | None = field(default=None, repr=False)
    original_id: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Forward:
    """The mail that a forward passes on, and what the forwarder wrote above it. Nothing proves its author."""

    author: Address = field(repr=False)
    _: KW_ONLY
    subject: str = field(default="", repr=False)
    text: str = field(default="", repr=False)
    note: str = field(default="", repr=False)


class Headers(Mapping[str, str]):
    """Decoded header fields, by name in any letter case. A repeated name gives its first value."""

    def __init__(self, fields: Iterable[tuple[str, str]] = ()) -> None:
        self.fields = tuple(fields)
        self._values: dict[str, list[str]] = {}
        for name, value in self.fields:
            self._values.setdefault(name.lower(), []).append(value)

    def get_all(self, name: str) -> tuple[str, ...]:
        """Every value of one field, topmost first."""
        return tuple(self._values.get(name.lower(), ()))

    @overload
    def get(self, name: str, /) -> str | None: ...

    @overload
    def get(self, name: str, /, default: _Default) -> str | _Default: ...

    def get(self, name: str, /, default: object = None) -> object:
        """The first value of one field, or `default`."""
        values = self._values.get(name.lower())
        return values[0] if values else default

    def __getitem__(self, name: str) -> str:
        return self._values[name.lower()][0]

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name.lower() in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __hash__(self) -> int:
        return hash(frozenset(self.items()))


@dataclass(frozen=True, repr=False)
class InboundMessage:
    """A parsed mail. Its text always fits SQL: no NUL, no lone surrogate."""

    key: str
    _: KW_ONLY
    source: Source
    received_at: datetime
    origin: Origin
    raw: RawMessage

    subject: str
    date: datetime | None
    headers: Headers

    author: Address
    reply_address: Address
    to: tuple[Address, ...]
    cc: tuple[Address, ...]
    participants: tuple[Address, ...]
    delivered_to: str | None
    desk_addresses: frozenset[str]

    message_id: str | None
    in_reply_to: str | None
    references: tuple[str, ...]

    text: str
    reply_text: str
    unsafe_html: str | None
    attachments: tuple[Attachment, ...]

    kind: Kind
    report: Report | None
    forwarded: Forward | None
    may_auto_reply: bool
    rate_capped: bool
    spam: bool
    authentication: Authentication

    # Handed in, so that this package needs no sanitiser.
    _render: Callable[[InboundMessage, Callable[[Attachment], str], bool], str] = field(compare=False)

    def render_html(self, url_for: Callable[[Attachment], str], remote_images: bool = False) -> str:
        """The body as HTML that is safe in a page, with each `cid:` image pointing at `url_for(attachment)`."""
        return self._render(self, url_for, remote_images)

    def __repr__(self) -> str:
        return f"InboundMessage({self.key!r})"
