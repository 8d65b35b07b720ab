"""Suggests a conversation for a mail: by our own token, by a mutual reference, or a new one. Never by subject."""

from dataclasses import dataclass

from deskinlet.ledger import Ledger
from deskinlet.ledger.claims import Claim
from deskinlet.ledger.tables import DeliveryRow
from deskinlet.ledger.threads import Parties
from deskinlet.mail import Mail
from deskinlet.mail.tokens import Tokens, looks_like_token
from deskinlet.text import fingerprint
from deskinlet_hostapi import Address, Basis, Placement

MAX_CITED = 50
MAX_PARTICIPANTS = 2000


@dataclass(frozen=True)
class Thread:
    """Where a mail seems to belong, and what the ledger keeps of it for the mails that follow."""

    suggested: Placement
    own_token: bool
    forged_token: bool
    parties: Parties
    cited: list[str]
    waiting_answers: list[int]
    """Answers of ours that reached the ledger before this mail, and belong wherever it goes."""


class Threader:
    def __init__(self, ledger: Ledger, tokens: Tokens) -> None:
        self._threads = ledger.threads
        self._tokens = tokens

    def read(self, claim: Claim, mail: Mail) -> Thread:
        tenant = claim.source.tenant
        cited = [found for found in (mail.in_reply_to, *reversed(mail.references)) if found]
        own = [mail.message_id or "", *mail.headers.get_all("X-Deskinlet-Token")]
        own_conversation, _ = self._first_valid(own, tenant)
        by_token, forged = self._first_valid([*cited, *mail.bounced_ids], tenant)

        parties = _parties(mail, sent="SENT" in claim.row.labels.split())
        # A mailer that repeats one Message-ID and cites it would otherwise join everything that it sends.
        own_print = mail.message_id and fingerprint(mail.message_id)
        prints = [cite for cite in dict.fromkeys(map(fingerprint, cited[:MAX_CITED])) if cite != own_print]
        answers = self._answers_to(claim, own_print, parties) if own_print else []

        basis: Basis
        if conversation := own_conversation or by_token:
            basis = "token"
        elif conversation := _first_placed([*self._related(self._threads.with_ids(claim, prints), parties), *answers]):
            basis = "reference"
        elif conversation := (claim.row.replayed and claim.row.conversation_id) or None:
            basis = "replay"
        else:
            basis = "new"
        return Thread(
            suggested=Placement(conversation and self._threads.successor(tenant, conversation), basis=basis),
            own_token=own_conversation is not None,
            forged_token=forged,
            parties=parties,
            cited=prints,
            waiting_answers=[row.id for row in answers if Parties.of(row).sent and not row.conversation_id],
        )

    def _first_valid(self, message_ids: list[str], tenant: str) -> tuple[str | None, bool]:
        """The conversation that the first valid token names, and whether a forged one stood before it."""
        forged = False
        for token in filter(looks_like_token, message_ids):
            if conversation := self._tokens.verify(token, tenant=tenant):
                return conversation, forged
            forged = True
        return None, forged

    def _answers_to(self, claim: Claim, own_print: str, parties: Parties) -> list[DeliveryRow]:
        """Mail that cites this one and came first."""
        # A newsletter of ours must not take its first answer's conversation, and pass it on to the second.
        if parties.sent:
            return []
        answers = self._related(self._threads.citing(claim, own_print), parties)
        # If an earlier mail had the same Message-ID, they are answers to that one.
        return [] if answers and self._threads.with_ids(claim, [own_print]) else answers

    @staticmethod
    def _related(rows: list[DeliveryRow], parties: Parties) -> list[DeliveryRow]:
        return [row for row in rows if belong_together(Parties.of(row), parties)]


def belong_together(one: Parties, other: Parties) -> bool:
    """Whether a citation between two mails can be believed. Anyone can cite any Message-ID."""
    if one.dmarc_failed or other.dmarc_failed:
        return False
    if not (_wrote_to(one, other) and _wrote_to(other, one)):
        return False
    if one.author != other.author:
        return True
    # One From can stand for many people: a contact form, a group, the mailbox itself.
    if _is_answered_by(one, other) or _is_answered_by(other, one):
        return True
    if one.sent and other.sent:
        return one.reply_to == other.reply_to and bool((one.participants & other.participants) - {one.author})
    return one.reply_to == other.reply_to


def _wrote_to(mail: Parties, other: Parties) -> bool:
    # The customer may have written to an alias, and the Agent answered from the mailbox.
    return mail.sent or mail.author in other.participants


def _is_answered_by(form: Parties, answer: Parties) -> bool:
    return answer.sent and bool(form.reply_to & answer.participants)


def _first_placed(rows: list[DeliveryRow]) -> str | None:
    return next((row.conversation_id for row in rows if row.conversation_id), None)


def _parties(mail: Mail, *, sent: bool) -> Parties:
    def prints(addresses: tuple[Address, ...]) -> frozenset[str]:
        return frozenset(fingerprint(each.address) for each in addresses[:MAX_PARTICIPANTS])

    author = fingerprint(mail.author.address) if mail.author.address else None
    return Parties(
        author=author,
        participants=prints(mail.participants),
        reply_to=prints(mail.reply_to) - {author},  # Naming oneself, as a group makes one do, is like naming nobody.
        dmarc_failed=mail.authentication.dmarc == "fail",
        sent=sent,
    )
