"""The rules of a page's style sheets that colour, hide or show its words, on every screen."""

import re
from collections.abc import Callable, Iterable

from deskinlet.mail.rendering.styles import Style, pixels, read_style

_SHEET = re.compile(
    r"<!--\[if [^!\]]*+\]>(?!<!).*?(?:endif\]|\Z)|<style\b(?![^<>]*print)[^>]*+>?(?P<rules>.*?)(?:</style|\Z)",
    re.IGNORECASE | re.DOTALL,
)
_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|<!--|-->", re.DOTALL)
_UP_TO_BRACE = re.compile(r"([^{}]*+)([{}]|\Z)")
_EVERY_SCREEN = re.compile(r"@media (?:only )?(?:screen|all)", re.IGNORECASE)
_WHOLE_CLASS = re.compile(r"""\[class=["']?([\w-]++)["']?\]""")
_SIMPLE = re.compile(r"\w*+(?:[.#=][\w-]++)?")
# A layout would come apart without the rules that are not read.
_READ = {"color", "background-color", "direction", "display", "visibility", "opacity", "max-height", "overflow"}
# Each is tried on every element that it may fit.
_MOST_CONTEXTS, _MOST_ANCESTORS = 5, 3

HAS_OWN_SIZE = "has-own-size"
"""Stands for a size of type. Columns are set side by side with a size of 0, which their words must not inherit."""


def selectors_of(tag: str, attributes: dict[str, str]) -> list[str]:
    """The simple ones that fit an element, the most specific last. "=a" stands for [class=a]."""
    classes = attributes.get("class", "")
    names = [*(f".{name}" for name in classes.split()), f"={classes}", f"#{attributes.get('id', '')}"]
    return [tag, *(selector for name in names for selector in (name, tag + name))]


class Sheet:
    def __init__(self, html: str) -> None:
        self._rules: dict[str, dict[frozenset[str], Style]] = {}
        for sheet in _SHEET.finditer(html):
            opened: list[str] = []
            for match in _UP_TO_BRACE.finditer(_COMMENT.sub("", sheet["rules"] or "")):
                if match[2] == "{":
                    opened.append(" ".join(match[1].rpartition(";")[2].split()))
                elif opened:
                    selectors = opened.pop()
                    if len(opened) < 2 and all(map(_EVERY_SCREEN.fullmatch, opened)):
                        self._add(selectors, read_style(match[1]))

    def style_of(self, selectors: Iterable[str], is_around: Callable[[str], object]) -> Style:
        style: Style = {}
        for selector in selectors:
            for ancestors, rule in self._rules.get(selector, {}).items():
                if all(map(is_around, ancestors)):
                    style |= rule
        return style

    def _add(self, selectors: str, stated: Style) -> None:
        style = {name: value for name, value in stated.items() if name in _READ}
        size = stated.get("font-size") or stated.get("font", "0")
        own_size = {} if pixels(size) in (0, 1) else {HAS_OWN_SIZE: "yes"}
        style |= {"font-size": size} if pixels(size) == 1 else own_size
        for selector in _WHOLE_CLASS.sub(r"=\1", selectors).split(",") if style else ():
            *ancestors, own = selector.replace(">", " ").split() or [""]
            if len(ancestors) > _MOST_ANCESTORS or not all(map(_SIMPLE.fullmatch, (*ancestors, own))):
                continue
            rules = self._rules.setdefault(own, {})
            if len(rules) < _MOST_CONTEXTS or not ancestors:
                # A rule for every element of a kind is usually undone by one that is not read.
                rules.setdefault(frozenset(ancestors), {}).update(own_size if own.isalnum() else style)
