"""Tickets as Deskinlet's conversations, and the people on them."""

import re
from hashlib import sha256

from helpdesk.models import Ticket

_ID = re.compile(r"([0-9]{1,10})-[0-9a-f]{16}")
# django-helpdesk splits recipients at commas, and puts the submitter's address in HTML unescaped.
_PLAIN_ADDRESS = re.compile(r'[^\s"<>(),;:\\@]+@[^\s"<>(),;:\\@]+')


def id_of(ticket: Ticket) -> str:
    """A number alone comes round again after a restore, and exists in every other installation."""
    return f"{ticket.pk}-{sha256(f'deskinlet {ticket.secret_key}'.encode()).hexdigest()[:16]}"


def find(conversation_id: str | None, *, lock: bool = False) -> Ticket | None:
    """The ticket that now holds a conversation."""
    if not (match := _ID.fullmatch(conversation_id or "")):
        return None
    ticket = _get(int(match[1]), lock)
    return survivor(ticket, lock=lock) if ticket and id_of(ticket) == conversation_id else None


def survivor(ticket: Ticket, *, lock: bool = False) -> Ticket:
    """Follow merges to their end, or once round if they form a ring."""
    passed = {None, ticket.pk}
    while ticket.merged_to_id not in passed:
        passed.add(ticket.merged_to_id)
        ticket = _get(ticket.merged_to_id, lock) or ticket
    return ticket


def participants(ticket: Ticket) -> set[str]:
    """The submitter, the owner and the CCs, in lower case."""
    owner = ticket.assigned_to and ticket.assigned_to.email
    copied = [cc.email_address for cc in ticket.ticketcc_set.select_related("user")]
    return {address.lower() for address in (ticket.submitter_email, owner, *copied) if address}


def is_usable(address: str) -> bool:
    return len(address) <= 254 and bool(_PLAIN_ADDRESS.fullmatch(address))


def _get(pk: int, lock: bool) -> Ticket | None:
    return (Ticket.objects.select_for_update() if lock else Ticket.objects).filter(pk=pk).first()
