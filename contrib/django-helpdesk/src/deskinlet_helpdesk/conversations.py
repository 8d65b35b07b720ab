"""Tickets as Deskinlet's conversations."""

import re
from hashlib import sha256

from helpdesk.models import Ticket

from deskinlet_helpdesk import lookups

_ID = re.compile(r"([0-9]{1,10})-[0-9a-f]{16}")


def id_of(ticket: Ticket) -> str:
    """A number alone comes round again after a restore, and exists in every other installation."""
    return f"{ticket.pk}-{sha256(f'deskinlet {ticket.secret_key}'.encode()).hexdigest()[:16]}"


def find(conversation_id: str | None, *, lock: bool = False) -> Ticket | None:
    """The ticket that now holds a conversation."""
    if not (match := _ID.fullmatch(conversation_id or "")):
        return None
    ticket = lookups.get(Ticket, int(match[1]), lock=lock)
    return survivor(ticket, lock=lock) if ticket and id_of(ticket) == conversation_id else None


def survivor(ticket: Ticket, *, lock: bool = False) -> Ticket:
    """Follow merges to their end, or once round if they form a ring."""
    passed = {None, ticket.pk}
    while ticket.merged_to_id not in passed:
        passed.add(ticket.merged_to_id)
        ticket = lookups.get(Ticket, ticket.merged_to_id, lock=lock) or ticket
    return ticket
