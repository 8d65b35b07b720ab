"""Recognises a mail that reaches us again under another id, as through two aliases, so that it is stored once."""

from deskinlet.ledger import Ledger
from deskinlet.ledger.claims import Claim
from deskinlet.ledger.copies import Copy, Journey
from deskinlet.ledger.desks import Desk
from deskinlet.ledger.hashes import copy_hash
from deskinlet.ledger.tables import DeliveryRow
from deskinlet.mail import Mail


class Overtaken(Exception):
    """Another worker has a copy of this mail in hand, or has just stored it."""


class Copies:
    """The earlier copies of one mail that the tenant's host has been given.

    `is_erased` says that one of them was erased, and `in_other_hands` that another worker is storing one just now. A
    mail that an operator released counts as having no copies.
    """

    def __init__(self, ledger: Ledger, claim: Claim, desk: Desk, mail: Mail) -> None:
        self._ledger = ledger
        self._row = row = claim.row
        self._desk = desk
        self._delivered_to = mail.ours.delivered_to
        self._mailbox_id = row.provider_id if claim.source.is_mailbox else None
        self._hash = copy_hash(mail, claim.source.tenant, self._mailbox_id, row.digest)
        self._found = ledger.copies.find(self._hash) if self._hash else []
        journey = Journey.of(row)
        same = [each for each in self._found if each.delivery_id != row.id and self._repeats(journey, each, mail)]
        others = [] if row.released else ledger.copies.deliveries(same)
        self._stored = [(copy, first) for copy, first in others if first.state == "stored" or first.replayed]
        self.is_erased = any(first.erased for _, first in others)
        # Only a ledger with a database of its own shows a copy whose hook is still running.
        running = [first.id for _, first in others if first.state == "accepted" and not first.replayed]
        self.in_other_hands = any(work.claim for work in ledger.queue.of("deliver", running).values())

    def at_same_desk(self) -> DeliveryRow | None:
        """Return a stored copy that came to the same desk as this mail, if there is one."""
        return next((first for _, first in self._stored if self._is_at_same_desk(first)), None)

    def bound_for(self, *conversation_ids: str | None) -> DeliveryRow | None:
        """Return a stored copy that was meant for one of these conversations, or went there."""
        wanted = set(conversation_ids) - {None}
        return next((first for copy, first in self._stored if wanted & {copy.bound_for, first.conversation_id}), None)

    def register(self, bound_for: str | None) -> None:
        """Note that the host is about to get this mail. Raises `Overtaken` if another worker noted a copy first."""
        if self._hash and not self._ledger.copies.add(self._hash, self._found, self._row.id, bound_for):
            raise Overtaken

    def _repeats(self, journey: Journey, first: Copy, mail: Mail) -> bool:
        """Say whether this mail is a second arrival of `first`, which has the same hash, and was not sent anew.

        Without a Message-ID or a Date the equal hash is proof enough, since it then covers the Received lines or the
        mail's id in its mailbox.
        """
        return not (mail.message_id and mail.date) or journey.repeats(first.journey, mail.date)

    def _is_at_same_desk(self, first: DeliveryRow) -> bool:
        same_account = (first.provider_id, first.digest) == (self._mailbox_id, self._row.digest)
        return same_account or self._desk.has(first.source_id, first.delivered_to, self._delivered_to)
