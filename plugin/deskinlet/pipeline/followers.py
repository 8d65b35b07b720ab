"""Works out whose later mail follows when the host puts a mail in another conversation than we suggested.

The ledger keeps a redirect from the old conversation to the new one for each such person, who is known by a hash.
"""

from collections.abc import Iterable

from deskinlet.ledger.hashes import hashes_in_any_spelling
from deskinlet.mail import Mail
from deskinlet.text import short_hash, spellings
from deskinlet_hostapi import Address


def of_move(mail: Mail) -> frozenset[str]:
    """Return the hashes of those who follow a mail that `store_conversation` moved: all on it but the desk.

    Nobody follows a forward, which the host may have filed for the author of the mail that it passes on.
    """
    return frozenset() if mail.forwarded else hashes_in_any_spelling(_others(mail))


def of_new_start(mail: Mail, tokens: Iterable[str]) -> frozenset[str]:
    """Return the hashes under which a mail's author follows it, when `decide_threading` began a new conversation.

    She follows only with mail that cites one of these `tokens`, or no token. Any other token means that the host has
    written to her from the old conversation again, and her answer belongs there. Nobody follows a mail that failed
    DMARC.
    """
    if mail.authentication.dmarc == "fail":
        return frozenset()
    return frozenset(_under(token, mail.author, mail.reply_address) for token in ("", *tokens))


def as_follower(mail: Mail, token: str) -> frozenset[str]:
    """Return the hashes under which to look for a redirect for this mail.

    `token` is the reply token that named the mail's conversation, or empty if none did. A mail that the desk wrote
    follows the redirects of the people whom it is for.
    """
    as_author = _under(token, mail.author, mail.reply_address)
    if not mail.ours.is_desk(mail.author.address):
        return hashes_in_any_spelling([mail.author]) | {as_author}
    others = _others(mail)
    return hashes_in_any_spelling(others) | {as_author} | {_under(token, each, each) for each in others[:50]}


def _others(mail: Mail) -> list[Address]:
    return [each for each in mail.participants if not mail.ours.is_desk(each.address)]


def _under(token: str, author: Address, reply_address: Address) -> str:
    """Hash a person together with a token. A contact form is one author for many, so the reply address counts too."""
    addresses = (min(spellings(each.address)) for each in (author, reply_address))
    return short_hash(" ".join([*addresses, token]))
