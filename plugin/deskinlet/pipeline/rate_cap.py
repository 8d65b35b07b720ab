"""Ends mail loops, and tells the host of floods."""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from deskinlet.ledger.claims import Claim
from deskinlet.ledger.threads import Threads
from deskinlet_hostapi import InboundMessage


class Limit(NamedTuple):
    mails: int
    period: timedelta

    def is_reached(self, arrivals: list[datetime], now: datetime) -> bool:
        return sum(each > now - self.period for each in arrivals) >= self.mails


FLOOD = Limit(20, timedelta(minutes=10))
# A loop between two desks that poll takes minutes or hours for each round, so only longer limits catch it.
DAILY = Limit(20, timedelta(days=1))
WEEKLY = Limit(40, timedelta(days=7))
MOST_COUNTED = 60  # How many of a sender's latest mails are read, from all of the tenant's sources.


def capped(threads: Threads, claim: Claim, message: InboundMessage, conversation_id: str | None) -> InboundMessage:
    """Return the message, marked if too many came before it from its reply address or in its conversation.

    Any limit turns `may_auto_reply` off, and only a flood sets `rate_capped` too. The address and the conversation both
    count, since some machines change their address with each mail, and others cite nothing.
    """
    if message.origin == "import":
        return message
    now, address = message.received_at, message.reply_address.address
    since = now - WEEKLY.period
    of_sender = threads.arrivals_from(claim, address, since, MOST_COUNTED) if address else []
    of_conversation = threads.arrivals_in(claim, conversation_id, since, WEEKLY.mails) if conversation_id else []

    at_this_source = [at for at, source_id in of_sender if source_id == claim.source.id]
    if FLOOD.is_reached(at_this_source, now) or FLOOD.is_reached(of_conversation, now):
        return replace(message, rate_capped=True, may_auto_reply=False)
    if DAILY.is_reached(of_conversation, now) or max(len(of_sender), len(of_conversation)) >= WEEKLY.mails:
        return replace(message, may_auto_reply=False)
    return message
