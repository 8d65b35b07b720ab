"""Makes the hashes by which the ledger finds mail.

They are stored, so the way in which they are made must not change.
"""

import re
from collections.abc import Iterable
from hashlib import sha256

from deskinlet.mail import Mail, Summary, subjects
from deskinlet.mail.tokens import looks_like_token
from deskinlet.text import short_hash, spellings
from deskinlet_hostapi import Address

MAX_PARTICIPANTS = 2000
MAX_CITED = 50
_NUMBER_AND_DIGEST = re.compile(r"([0-9]+)-[0-9a-f]{16,}", re.IGNORECASE)


def address_hashes(addresses: Iterable[Address]) -> frozenset[str]:
    return frozenset(short_hash(each.address) for each in tuple(addresses)[:MAX_PARTICIPANTS] if each.address)


def hashes_in_any_spelling(addresses: Iterable[Address]) -> frozenset[str]:
    people = tuple(addresses)[:MAX_PARTICIPANTS]
    return frozenset(short_hash(spelling) for each in people if each.address for spelling in spellings(each.address))


class Spelling:
    """How one mail spells its people's domains: in punycode or in Unicode.

    The ledger keeps each mail's addresses as that mail wrote them, so they are respelt before two are compared.
    """

    def __init__(self, mail: Mail) -> None:
        # Of a mail that has both spellings, the first counts.
        written = [each.address.lower() for each in reversed(mail.participants[:MAX_PARTICIPANTS])]
        self._addresses = {other: each for each in written if len(found := spellings(each)) > 1 for other in found}
        self._hashes = {short_hash(other): short_hash(each) for other, each in self._addresses.items()}

    def of(self, address: str) -> str:
        return self._addresses.get(address.lower(), address)

    def of_hashes(self, hashes: Iterable[str], *, without: str = "") -> frozenset[str]:
        """Respell the hashes of addresses, and leave out that of the address `without`."""
        respelt = frozenset([self._hashes.get(each, each) for each in hashes])
        return respelt and respelt - {short_hash(self.of(without))}


def cited_hashes(mail: Summary) -> list[str]:
    """Hash the latest ids that a mail cites, beginning with its parent's."""
    if not (ids := mail.cited_ids[:MAX_CITED]):
        return []
    # A mailer that repeats one Message-ID and cites it would otherwise join everything that it sends.
    own = mail.message_id and short_hash(mail.message_id)
    return [each for each in dict.fromkeys(map(short_hash, ids)) if each != own]


def conversation_hash(conversation_id: str) -> str:
    """Hash a conversation's id for searches.

    Of an id such as "8-5d41402abc4b2a76" only the number counts, since people know the conversation by that.
    """
    numbered = _NUMBER_AND_DIGEST.fullmatch(conversation_id)
    return short_hash(numbered[1] if numbered else conversation_id)


def copy_hash(mail: Mail, tenant: str, mailbox_id: str | None, digest: str | None) -> str | None:
    """Return the hash that a mail shares with its copies in a tenant, or None if nothing identifies it.

    If its headers do not identify it, its id in the mailbox (`mailbox_id`) and its digest are hashed instead. That
    still finds the copy when one account is connected twice.
    """
    identity = mail.copy_hash or (mailbox_id and f"{mailbox_id} {digest}")
    return sha256(f"{tenant}\0{identity}".encode()).hexdigest()[:32] if identity else None


def sibling_hash(mail: Mail) -> str | None:
    """Return a hash that is equal for direct answers to one id with the same participants, or None.

    It lets two answers join although we never saw the mail that they answer.
    """
    parent = mail.in_reply_to
    if not parent or parent == mail.message_id or looks_like_token(parent) or subjects.is_forward(mail.subject):
        return None
    # Behind a desk address, as behind a contact form without Reply-To, anybody may stand.
    if not mail.author.address or mail.ours.is_desk(mail.reply_address.address):
        return None
    return short_hash(" ".join(["answers", parent, *sorted(address_hashes(mail.participants))]))
