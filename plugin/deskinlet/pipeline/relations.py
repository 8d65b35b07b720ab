"""Decides whether a mail belongs with one that it cites. Anyone can cite any Message-ID, so their people must fit."""

from dataclasses import dataclass
from typing import Self

from deskinlet.ledger import states
from deskinlet.ledger.hashes import Spelling, address_hashes
from deskinlet.ledger.tables import DeliveryRow
from deskinlet.mail import Mail, Ours, is_announcement, subjects
from deskinlet.text import short_hash
from deskinlet_hostapi import Address


@dataclass(frozen=True)
class Parties:
    """Who a mail is between.

    `author` and `reply_address` are addresses. `participants` and `reply_to` are hashes of addresses, since the ledger
    keeps no readable list of recipients.
    """

    author: str
    reply_address: str
    participants: frozenset[str]
    """For a report, the participants include those whom the reported mail went to."""
    reply_to: frozenset[str]
    dmarc_failed: bool
    sent: bool
    desk_in: str | None
    delivered_to: str | None
    stored: bool = False

    @classmethod
    def of_mail(cls, mail: Mail, spelling: Spelling, *, sent: bool) -> Self:
        people = (*mail.participants, *(Address(address=each) for each in mail.reported_to))
        return cls(
            author=mail.author.address,
            reply_address=spelling.of(mail.reply_address.address),
            # Those who got one announcement are still strangers to each other, so it links nobody.
            participants=frozenset() if is_announcement(mail) else spelling.of_hashes(address_hashes(people)),
            # A group puts the author in Reply-To. That tells nothing new, so it counts as no Reply-To.
            reply_to=spelling.of_hashes(address_hashes(mail.reply_to), without=mail.author.address),
            dmarc_failed=mail.authentication.dmarc == "fail",
            sent=sent,
            desk_in=mail.desk_in,
            delivered_to=mail.ours.delivered_to,
        )

    @classmethod
    def of_row(cls, row: DeliveryRow, spelling: Spelling) -> Self:
        return cls(
            author=spelling.of(row.author or ""),
            reply_address=spelling.of(row.reply_address or ""),
            participants=spelling.of_hashes(row.participant_hashes.split()),
            reply_to=spelling.of_hashes(row.reply_to_hashes.split(), without=row.author or ""),
            dmarc_failed=row.dmarc_failed,
            sent=states.was_written_here(row),
            desk_in=row.desk_in,
            delivered_to=row.delivered_to,
            stored=_is_with_host(row),
        )

    def columns(self) -> dict[str, object]:
        return {
            "participant_hashes": " ".join(sorted(self.participants)),
            "reply_to_hashes": " ".join(sorted(self.reply_to)),
            "dmarc_failed": self.dmarc_failed,
            "desk_in": self.desk_in,
        }

    @property
    def recipients(self) -> frozenset[str]:
        return self.participants - self.reply_to - {short_hash(self.author)}

    @property
    def counterparts(self) -> frozenset[str]:
        """Whom a sent mail concerns. A contact form goes to the desk, and names its customer in Reply-To."""
        return self.recipients | self.reply_to if self.desk_in == "to" else self.recipients

    def has(self, address: str) -> bool:
        return bool(address) and short_hash(address) in self.participants


class Relations:
    """Judges whether the mail in hand belongs with other mails of the ledger."""

    def __init__(self, mail: Mail, *, sent: bool, knows_customers: bool) -> None:
        """Prepare to judge a mail. `knows_customers` says that the host has the hook `customer_of`.

        Mail that the customer is not on can then be made private, so more mail may safely join her conversation.
        """
        self._spelling = Spelling(mail)
        self.parties = Parties.of_mail(mail, self._spelling, sent=sent)
        self._mail = mail
        self._ours: Ours = mail.ours
        self._knows_customers = knows_customers

    def follows(self, row: DeliveryRow, *, directly: bool) -> bool:
        """Say whether the mail belongs with one that it cites. `directly` means that that one is its parent."""
        cited = Parties.of_row(row, self._spelling)
        return self._are_linked(self.parties, cited, cited, directly=directly)

    def precedes(self, row: DeliveryRow) -> bool:
        """Say whether the mail belongs with an answer to it that reached us first."""
        answer = Parties.of_row(row, self._spelling)
        return self._are_linked(answer, self.parties, answer, directly=False)

    def is_aside_to(self, row: DeliveryRow) -> bool:
        """Say whether the mail is from a recipient of `row`, a stored mail to the desk, and brings nobody else in."""
        answer, cited = self.parties, Parties.of_row(row, self._spelling)
        desk = address_hashes(each for each in self._mail.participants if self._ours.is_desk(each.address))
        return (
            self._knows_customers
            and cited.stored
            and cited.desk_in == "to"
            and not (answer.dmarc_failed or cited.dmarc_failed or self._ours.is_desk(answer.author))
            and bool(answer.author)
            and short_hash(answer.author) in cited.recipients
            and answer.participants - desk <= cited.participants
        )

    def forwarded_among(self, parents: list[DeliveryRow]) -> list[DeliveryRow]:
        """Return those of `parents` that the mailbox forwards with this mail. They all have the id that it answers.

        If they are from several people, we cannot tell whose is meant, and none is returned. Nor is any if the host
        lacks `customer_of`.
        """
        is_forward = self._knows_customers and self.parties.sent and subjects.is_forward(self._mail.subject)
        if not is_forward or len({(row.author, row.reply_address) for row in parents}) != 1:
            return []
        return [row for row in parents if _is_with_host(row) and not (row.outgoing or row.dmarc_failed)]

    def is_sibling_of(self, row: DeliveryRow) -> bool:
        """Say whether the mail may join one with the same `sibling_hash`. It may unless either failed DMARC."""
        return not (self.parties.dmarc_failed or row.dmarc_failed)

    def _are_linked(self, answer: Parties, cited: Parties, other: Parties, *, directly: bool) -> bool:
        """Say whether an answer and the mail that it cites fit. `other` is whichever is not the mail in hand."""
        if answer.dmarc_failed or cited.dmarc_failed:
            return False
        # Staff who forward each answer to our newsletter cite the newsletter too, but further back.
        if answer.author in self._ours and cited.author in self._ours and not directly:
            return False
        if answer.sent and cited.sent and not other.counterparts & self._customers():
            return False  # An Agent passed an answer on, or reused it for another customer.
        return _know_each_other(answer, cited) or self._is_from_agent(answer, cited)

    def _is_from_agent(self, answer: Parties, cited: Parties) -> bool:
        """Say whether one of us writes to the cited mail's customer, from whichever mailbox."""
        customer = cited.reply_address if cited.author in self._ours or self._knows_customers else cited.author
        is_desk = self._ours.is_desk(customer) or self._ours.for_mail(cited.delivered_to).is_desk(customer)
        if not (answer.author in self._ours and cited.has(customer)) or is_desk:
            return False
        # At an internal desk everyone is one of us, and only one who wrote to the desk is its customer.
        return short_hash(customer) in answer.recipients and (customer not in self._ours or cited.desk_in == "to")

    def _customers(self) -> frozenset[str]:
        """Return the mail's recipients without our colleagues, who may be in Cc of every customer's mail.

        If that leaves nobody, as at an internal desk, all recipients count.
        """
        colleagues = address_hashes(each for each in self._mail.participants if each.address in self._ours)
        return self.parties.recipients - colleagues or self.parties.recipients


def _is_with_host(row: DeliveryRow) -> bool:
    return row.state == "stored" or row.reason == states.DUPLICATE


def _know_each_other(one: Parties, other: Parties) -> bool:
    """Say whether each mail's author is on the other mail. The author of a mail that the mailbox sent need not be."""
    # The customer may have written to an alias, and the Agent answered from the mailbox.
    if not ((one.sent or other.has(one.author)) and (other.sent or one.has(other.author))):
        return False
    # One From can stand for many people: a contact form, a group, the mailbox itself.
    return one.author.lower() != other.author.lower() or one.reply_to == other.reply_to
