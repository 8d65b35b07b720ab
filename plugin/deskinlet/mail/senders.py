"""Who wrote a mail, and where an answer goes."""

import re
from dataclasses import dataclass

from deskinlet.mail.addresses import distinct, read_addresses
from deskinlet.mail.ours import Ours
from deskinlet.mail.verdicts import Verdict
from deskinlet_hostapi import Address, Headers

_LIST_ADDRESS = re.compile(r"(?:list |<mailto:)?([^\s<>;@]++@[^\s<>;?]++)", re.IGNORECASE)
_VIA_GROUP = re.compile(r"'?(.*?)'? via ")


@dataclass(frozen=True)
class Sender:
    author: Address
    reply_to: tuple[Address, ...]
    through_our_group: bool = False

    @property
    def reply_address(self) -> Address:
        return self.reply_to[0] if self.reply_to else self.author


def read_sender(fields: Headers, ours: Ours, verdicts: tuple[Verdict, ...]) -> Sender:
    author = _first(fields, "from")
    reply_to = distinct(read_addresses(fields.get_all("reply-to")))
    group = _group_address(fields, author)
    if group not in ours or not any(_vouches(verdict, ours) for verdict in verdicts):
        return Sender(author, reply_to)

    reply_to = tuple(each for each in reply_to if each.address.lower() != group)
    if author.address.lower() == group:
        originals = distinct([_first(fields, "x-original-from"), _first(fields, "x-original-sender"), *reply_to])
        if originals:
            via = _VIA_GROUP.match(author.name)
            author = Address(originals[0].name or (via[1] if via else ""), address=originals[0].address)
    return Sender(author, reply_to, through_our_group=True)


def _first(fields: Headers, name: str) -> Address:
    found = read_addresses(fields.get_all(name)[:1])
    return next(iter(distinct(found) or found), Address())


def _group_address(fields: Headers, author: Address) -> str:
    """The Google Group that the mail claims to have come through."""
    if "x-google-group-id" not in fields and not ("mailing-list" in fields and "x-original-sender" in fields):
        return ""
    for name in ("mailing-list", "list-post", "x-beenthere"):
        for value in fields.get(name, "").split(","):
            if named := _LIST_ADDRESS.match(value.strip()):
                return named[1].lower()
    return author.address.lower()


def _vouches(verdict: Verdict, ours: Ours) -> bool:
    """Anyone can write a group's headers, but only our own domain passes Gmail's checks as ours."""
    return verdict.result == "pass" and ours.owns_domain(verdict.identity.rpartition("@")[2])
