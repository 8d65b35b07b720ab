"""Address lists, read leniently. The standard library's reader gives up on a whole list for one odd entry."""

import re
from collections.abc import Iterable, Iterator

from deskinlet.mail.charsets import decode_as
from deskinlet.mail.encoded_words import decode_words
from deskinlet_hostapi import Address

QUOTED = r'"(?:[^"\\]|\\.)*+"'
COMMENT = r"\((?:[^()\\]|\\.|\((?:[^()\\]|\\.|\((?:[^()\\]|\\.)*+\))*+\))*+\)"

# An encoded word is one token, decoded only after the address is settled: what it holds is never structure.
# Some programs leave its spaces unencoded. Only ASCII's white space separates, as for a mail server.
_TOKEN = re.compile(
    rf"""(?P<encoded> =\?[^?\s]*+\?[bBqQ]\?(?:[^?\s]*+|[^?<>@]*+)\?=(?!@) )
       | (?P<comment> {COMMENT} )
       | (?P<angle> <(?:"[^"<>]*+"|[^<>])*+(?:>|\Z) )
       | (?P<separator> [,;] )
       | (?P<group> :(?!-?\)) )
       | (?P<word> (?:{QUOTED}|\[[\w:.]*+\]|\\.|[^\s"(),:;<>\\])++ )
       | (?P<space> \s++ )
       | (?P<stray> . )""",
    re.VERBOSE | re.ASCII,
)
_COMMENTS_AND_SPACE = re.compile(rf"({QUOTED}|\\.)|{COMMENT}|(?<!\s)\s++(?=[@.])|(?<=[@.])\s++", re.ASCII)
_ADDRESS = re.compile(rf'({QUOTED}|[^\s"<>,;:]+)@([^\s"<>(),;:@\[\]]++|\[[\w:.]++\])')
# Most values are one such entry, which needs no tokens.
_PLAIN = re.compile(r"(?:((?:\w++ )*+)<)?([\w.+-]{1,64}+)@([\w.-]{1,255}+)(?(1)>)", re.ASCII)
_QUOTING = re.compile(r'\\(.)|"')

_Token = tuple[str, str]


def read_addresses(values: Iterable[str]) -> tuple[Address, ...]:
    """Everyone in these header values. An entry with no usable address keeps its name."""
    return tuple([address for value in values for address in _plain(value) or _with_names(value)])


def distinct(addresses: Iterable[Address]) -> tuple[Address, ...]:
    """The first mention of each address, in any letter case."""
    first: dict[str, Address] = {}
    for each in addresses:
        if each.address:
            first.setdefault(each.address.lower(), each)
    return tuple(first.values())


def _plain(value: str) -> list[Address]:
    found = _PLAIN.fullmatch(value)
    return [Address((found[1] or "").rstrip(), address=f"{found[2]}@{found[3].lower()}")] if found else []


def _with_names(value: str) -> list[Address]:
    """Raw ISO-2022-JP spells names in ASCII's punctuation. It is read only where that changes no address."""
    found = list(_read_list(value))
    if "\x1b$B" not in value or not value.isascii():
        return found
    decoded = list(_read_list(decode_as(value.encode(), "iso-2022-jp")))
    # What has no dot in its domain may be a name's bytes that only look like an address.
    real = [each.address for each in found if "." in each.address.rpartition("@")[2]]
    return decoded if real and [each.address for each in decoded if each.address] == real else found


def _read_list(value: str) -> Iterator[Address]:
    # Words before an unquoted comma, as in `Sales, Europe <a@b>`, wait for the address that they name.
    waiting: list[str] = []
    for tokens in _entries(value):
        for each in _read_entry(tokens):
            if not each.address:
                waiting += filter(None, [each.name])
                continue
            yield Address(", ".join([*waiting, each.name]), address=each.address) if waiting and each.name else each
            waiting = []
    if waiting:
        yield Address(", ".join(waiting))


def _entries(value: str) -> Iterator[list[_Token]]:
    tokens: list[_Token] = []
    bracketed = False
    for match in _TOKEN.finditer(value):
        kind = match.lastgroup or ""
        if kind == "separator" or (kind == "angle" and bracketed):
            yield tokens
            tokens, bracketed = [], False
        if kind != "separator":
            tokens.append((kind, match[0]))
            bracketed = bracketed or kind == "angle"
    yield tokens


def _read_entry(tokens: list[_Token]) -> list[Address]:
    kinds = [kind for kind, _ in tokens]
    comment = _name([("word", text[1:-1]) for kind, text in tokens if kind == "comment"][:1])
    if "angle" in kinds:
        at = kinds.index("angle")
        inside = tokens[at][1].strip("<>")
        # What precedes a colon is an obsolete route, or "mailto".
        address = _address(inside) or _address(inside.rpartition(":")[2])
        start = kinds.index("group") + 1 if "group" in kinds[:at] else 0
        return [
            Address(_name(tokens[start:at]) or comment or ("" if address else decode_words(inside)), address=address)
        ]

    if "group" in kinds:
        tokens = tokens[kinds.index("group") + 1 :]
    if address := _address("".join(" " if kind == "encoded" else text for kind, text in tokens)):
        return [Address(_name([token for token in tokens if token[0] == "encoded"]) or comment, address=address)]
    found = {text: address for kind, text in tokens if kind == "word" and (address := _address(text))}
    name = _name([token for token in tokens if token[1] not in found])
    if len(found) == 1:
        return [Address(name, address=address) for address in found.values()]
    return [Address(address=address) for address in found.values()] or [Address(name)]


def _address(text: str) -> str:
    if len(text) > 1000:
        return ""
    if " " in text or "(" in text:
        text = _COMMENTS_AND_SPACE.sub(lambda match: match[1] or "", text)
    text = text.strip()
    if text.startswith("'") and text.endswith("'"):
        text = text[1:-1]
    match = _ADDRESS.fullmatch(text)
    return f"{match[1]}@{match[2].lower()}" if match and text.isprintable() else ""


def _name(tokens: list[_Token]) -> str:
    if not tokens:
        return ""
    text = "".join(text if kind == "encoded" else _QUOTING.sub(r"\1", text) for kind, text in tokens)
    return " ".join(decode_words(text).split())
