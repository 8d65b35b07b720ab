"""Turns a ledger row's bytes into the values that hooks and operators see."""

from dataclasses import replace
from datetime import timedelta
from typing import cast

from deskinlet.arrival import Flag
from deskinlet.ledger.tables import DeliveryRow, SourceRow
from deskinlet.mail import Mail, Ours, delivered_to, parse, render_html
from deskinlet.pipeline import filing, gate
from deskinlet_hostapi import InboundMessage, Origin, RawMessage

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
    """Parse a mail, add what its transport vouches for, and return it with its flags as `filing` corrects them."""
    mail = parse(raw.data, key=raw.key, ours=ours, receiver=source.receiver)
    flags = filing.believed(row, source, mail)
    address = row.envelope or delivered_to(mail, sent="sent" in flags and "inbox" not in flags)
    return replace(mail, ours=ours.for_mail(address), authentication=row.authentication or mail.authentication), flags


def is_stale(row: DeliveryRow) -> bool:
    """Whether a mail is too old for an automatic answer.

    It is if it is being replayed, or if a poll found it over a week after it arrived, as in a folder that was not read.
    """
    return row.replayed or (row.origin == "live" and row.recorded_at - row.received_at > timedelta(days=7))


def inbound_message(raw: RawMessage, flags: frozenset[Flag], mail: Mail, *, stale: bool = False) -> InboundMessage:
    """Build the message that hooks get. If the mail is `stale`, its `may_auto_reply` is always false."""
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
        may_auto_reply=gate.invites_auto_reply(raw, flags, mail) and not stale,
        rate_capped=False,
        spam=gate.is_spam(flags),
        _render=render_html,
    )
