"""HTML rewritten so that the sanitiser reads it in linear time. This is about time only; safety is the sanitiser's."""

import re
from collections.abc import Mapping, Set
from html import escape

from deskinlet.mail.markup import Tag, tokens, unescape

_DEEPEST = 256
_LONGEST_RUN = 8000
_DATA_URL = re.compile(r"data:[\w\s/+;,=]*+")
VOID = {"br", "col", "hr", "img", "wbr"}
_END_IS_OPTIONAL = {"p", "li", "dd", "dt", "tr", "td", "th"}
_CONTAINERS = {"table", "ul", "ol", "dl"}
# The sanitiser would drop these, and the page's colours and direction with them.
_AS_WRITTEN = {"html": "div", "body": "div"}
# A parser repeats these, with their attributes, in every block that they are left open across.
_FORMATTING = {"a", "b", "big", "code", "em", "font", "i", "s", "small", "strike", "strong", "tt", "u"}


def tidy(html: str, tags: Set[str], attributes: Mapping[str, Set[str]]) -> str | None:
    """Only these tags and attributes, properly nested. None for a page too tangled to be a real one."""
    written: list[str] = []
    opened: list[tuple[str, int]] = []
    allowance = 20 * len(html) + 100_000
    for token in tokens(html):
        if isinstance(token, str):
            written.append(_text(token))
            continue
        if token.name not in tags:
            continue
        if token.closes or token.name in _END_IS_OPTIONAL:
            written += _close(opened, token)
        repeated = opened[-1][1] if opened else 0
        allowance -= repeated
        if allowance < 0 or len(opened) > _DEEPEST:
            return None
        if not token.closes:
            allowed = attributes["*"] | attributes.get(token.name, set())
            written.append(start_tag(_AS_WRITTEN.get(token.name, token.name), _kept(token, allowed)))
            if token.name not in VOID:
                opened.append((token.name, repeated + (len(written[-1]) if token.name in _FORMATTING else 0)))
    return "".join(written)


def start_tag(name: str, attributes: Mapping[str, str]) -> str:
    return f"<{name}" + "".join(f' {key}="{escape(value)}"' for key, value in attributes.items()) + ">"


def _close(opened: list[tuple[str, int]], tag: Tag) -> list[str]:
    for depth in reversed(range(len(opened))):
        name = opened[depth][0]
        if name == tag.name:
            end_tags = [f"</{_AS_WRITTEN.get(name, name)}>" for name, _ in reversed(opened[depth:])]
            del opened[depth:]
            return end_tags
        if name == "table" or (name in _CONTAINERS and not tag.closes):
            break
    return []


def _kept(tag: Tag, allowed: Set[str]) -> dict[str, str]:
    return {
        name: value
        for name, value in tag.attributes().items()
        if name in allowed and (len(value) <= _LONGEST_RUN or _DATA_URL.fullmatch(value))
    }


def _text(source: str) -> str:
    # The sanitiser escapes each run of text in quadratic time.
    text = unescape(source)
    return "<wbr>".join(escape(text[start : start + _LONGEST_RUN]) for start in range(0, len(text), _LONGEST_RUN))
