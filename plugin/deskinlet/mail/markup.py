"""HTML as a flat run of tags and text, in linear time.

Parsers that build a tree, and the standard library's on some releases, take quadratic time on hostile input.
"""

import html
import re
from collections.abc import Iterator
from typing import NamedTuple

_MARKUP = re.compile(
    r"""<!--(?:-?>|.*?(?:--!?>|\Z))
      | <(?P<hidden>script|style)(?=[\s/>])(?![^<>]*+(?<=/)>).*?(?:</(?P=hidden)\s*+>|(?=<body\b)|\Z)
      | <title(?:\s[^<>]*+)?>[^<]*+</title\s*+>
      | <(?P<slash>/?)(?P<name>[a-z][^\s/>]*+)(?P<attributes>(?:=\s*+(?:"[^"]*+"|'[^']*+')|[^>])*+)>?
      | <[!?/][^>]*+>?""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_ATTRIBUTE = re.compile(r"""([^\s/=]++)(?:\s*+=\s*+(?:"([^"]*+)"|'([^']*+)'|(\S*+)))?""")
# Without its semicolon, the "&copy" in a link is a parameter.
_REFERENCE = re.compile(r"&#?\w++;")
# Python refuses to read a number of thousands of digits.
_ENDLESS_REFERENCE = re.compile(r"&#\d{20,}+;?")


class Tag(NamedTuple):
    name: str
    closes: bool
    source: str

    def attributes(self) -> dict[str, str]:
        found: dict[str, str] = {}
        for match in _ATTRIBUTE.finditer(self.source):
            value = match[2] or match[3] or match[4] or ""
            found.setdefault(match[1].lower(), _REFERENCE.sub(lambda each: unescape(each[0]), value).strip())
        return found


def tokens(page: str) -> Iterator[Tag | str]:
    """Tags and the still escaped text between them, without comments, scripts, style sheets and the title."""
    position = 0
    for match in _MARKUP.finditer(page):
        if match.start() > position:
            yield page[position : match.start()]
        position = match.end()
        if name := match["name"]:
            # An address in brackets that its sender forgot to escape.
            yield match[0] if "@" in name else Tag(name.lower(), bool(match["slash"]), match["attributes"])
    if position < len(page):
        yield page[position:]


def unescape(text: str) -> str:
    return html.unescape(_ENDLESS_REFERENCE.sub("\ufffd", text)) if "&" in text else text
