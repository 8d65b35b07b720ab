"""Turns a ledger row's bytes into the values that hooks and operators see."""

from dataclasses import replace
from datetime import datetime
from typing import cast

from deskinlet.arrival import Flag
from deskinlet.ledger import Ledger
from deskinlet.ledger.tables import DeliveryRow, SourceRow
from deskinlet.mail import Mail, Ours, Summary, delivered_to, parse, render_html, summarize
from deskinlet.mail.verdicts import RECEIVERS
from deskinlet.pipeline import gate
from deskinlet_hostapi import InboundMessage, Origin, RawMessage

DESCRIBED_AT_ONCE = 200
_AS_READ = InboundMessage.__dataclass_fields__.keys() & Mail.__dataclass_fields__.keys()


def raw_message(row: DeliveryRow, source: SourceRow, data: bytes) -> RawMessage:
    return RawMessage(
        source.key(row.provider_id),
        source=source.value,
        provider_id=row.provider_id,
        received_at=row.received_at,
        origin=cast(Origin, row.origin),
        labels=row.label_set,
        data=data,
    )


def read_mail(raw: RawMessage, row: DeliveryRow, source: SourceRow, ours: Ours) -> tuple[Mail, frozenset[Flag]]:
    """The mail, with what its transport vouches for, and those of its flags that it bears out."""
    mail = parse(raw.data, key=raw.key, ours=ours, receiver=_receiver_of(source))
    flags = gate.believed(row.flag_set, mail)
    address = row.envelope or delivered_to(mail, sent="sent" in flags and "inbox" not in flags)
    return replace(mail, ours=ours.for_mail(address), authentication=row.authentication or mail.authentication), flags


def _receiver_of(source: SourceRow) -> str | None:
    return source.trusted_server or RECEIVERS.get(source.kind)


def read_summary(data: bytes, source: SourceRow, ours: Ours) -> Summary:
    """From the headers alone, for mail that was not parsed or cannot be."""
    return summarize(data, ours=ours, receiver=_receiver_of(source))


def describe_row(ledger: Ledger, row: DeliveryRow, source: SourceRow, ours: Ours) -> None:
    """Note the headers of a mail that failed or waits, so that people and its answers can find it."""
    if row.author is None:
        ledger.contents.describe(row.id, read_summary(ledger.contents.opening(row.id), source, ours))


def describe_waiting(ledger: Ledger, queued_by: datetime) -> int:
    """The same for a batch of mail that no delivery has reached."""
    rows = ledger.contents.undescribed(queued_by, DESCRIBED_AT_ONCE)
    for source in map(ledger.sources.get, {row.source_id for row in rows}):
        ours = ledger.desks.of(source).ours
        for row in (row for row in rows if row.source_id == source.id):
            describe_row(ledger, row, source, ours)
    return len(rows)


def inbound_message(raw: RawMessage, flags: frozenset[Flag], mail: Mail, *, seen: bool = False) -> InboundMessage:
    """`seen` is for mail that we wrote, or that the host has had before. Neither wants an automatic answer."""
    as_read = {name: getattr(mail, name) for name in _AS_READ}
    return InboundMessage(
        raw.key,
        source=raw.source,
        received_at=raw.received_at,
        origin=raw.origin,
        raw=raw,
        **as_read,
        delivered_to=mail.ours.delivered_to,
        desk_addresses=frozenset(each.address.lower() for each in mail.participants if mail.ours.is_desk(each.address)),
        may_auto_reply=gate.invites_auto_reply(raw, flags, mail) and not seen,
        rate_capped=False,
        spam=gate.is_spam(flags),
        _render=render_html,
    )
