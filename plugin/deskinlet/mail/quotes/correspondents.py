"""Tells a reply's own history from somebody else's mail.

A reply goes to whoever wrote the mail that it quotes. Anyone else's was forwarded or pasted, whatever the subject says.
"""

import re
from collections.abc import Sequence
from functools import cached_property

from deskinlet.mail.ours import PUBLIC_DOMAINS, Ours
from deskinlet.mail.quotes.attributions import attribution_length, author_line, copied_field
from deskinlet.text import spellings
from deskinlet_hostapi import Address

_ADDRESS = re.compile(r"(?<![\w.+-])[\w.+-]++@[\w.-]++")
_WORD = re.compile(r"[^\W\d_]{2,}+")
_PREFIXES = re.compile(r"^.*[:\]]")


class Correspondents:
    """Whose mail a reply may quote: its author's own, its recipients', or that of their colleagues."""

    def __init__(self, author: Address, recipients: Sequence[Address], ours: Ours, subject: str) -> None:
        self.are_known = bool(recipients)
        self._author, self._recipients, self._ours, self._subject = author, recipients, ours, subject

    def exclude(self, introduction: list[str], *, is_reply: bool) -> bool:
        """Whether these lines introduce somebody else's mail."""
        author = copied_author(introduction)
        if not author:
            return not is_reply or self._names_a_stranger(introduction)
        if author not in spellings(self._author.address):
            return not self._has(author)
        written_to = _addresses(copied_field(introduction, "to"))
        return bool(written_to) and not any(map(self._has, written_to))

    def is_recipient(self, address: str) -> bool:
        return not spellings(address).isdisjoint(each.address.lower() for each in self._recipients)

    def is_stranger(self, address: str) -> bool:
        """Whether an address is surely none of the correspondents'."""
        is_author = address.lower() in spellings(self._author.address)
        return self.are_known and bool(address) and not is_author and not self._has(address.lower())

    def _has(self, address: str) -> bool:
        domains = spellings(address.partition("@")[2])
        return not self._others.isdisjoint(
            (*spellings(address), *domains, *(each.partition(".")[2] for each in domains))
        )

    def _names_a_stranger(self, introduction: list[str]) -> bool:
        """Whether an introduction without an address is a stranger's. Outlook and Thunderbird may give only a name."""
        if not self._name_words.isdisjoint(_words(author_line(introduction))):
            return False
        if subject := _words(_PREFIXES.sub("", copied_field(introduction, "subject"))):
            return not subject.issubset(self._subject_words)
        # A mail program copies the name into To.
        is_named = copied_field(introduction, "from") or attribution_length(introduction)
        return bool(is_named) and any(each.name and "@" not in each.name for each in self._recipients)

    @cached_property
    def _others(self) -> set[str]:
        addresses = {*self._ours.own, *(each.address.lower() for each in self._recipients)}
        domains = {address.rpartition("@")[2] for address in addresses} - PUBLIC_DOMAINS
        return {*addresses, *domains, *self._ours.domains}

    @cached_property
    def _name_words(self) -> set[str]:
        people = (self._author, *self._recipients)
        return {word for each in people for word in _words(f"{each.name} {each.address.rpartition('.')[0]}")}

    @cached_property
    def _subject_words(self) -> set[str]:
        return _words(self._subject)


def copied_author(introduction: list[str]) -> str:
    """The address of whoever wrote the copy, if these lines give it."""
    return next(iter(_addresses(author_line(introduction))), "")


def _addresses(text: str) -> list[str]:
    return [address.lower().rstrip(".") for address in _ADDRESS.findall(text)]


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.casefold()))
