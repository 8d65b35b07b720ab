"""HTML as a browser reads it: well nested, with the rules of its style sheets on the elements that they match.

turbohtml parses the page and its sheets, and matches and ranks the selectors. Its `computed_style` would not do, since
that lacks `text-decoration`, `font`, `background` and all of flex.
"""

import re
from collections.abc import Iterator
from functools import cache, partial
from urllib.parse import urljoin

from turbohtml import Document, Element, Namespace, Node, Text, parse
from turbohtml.convert import css_specificity
from turbohtml.cssom import StyleSheet

from deskinlet.mail.markup import LONGEST_VALUE, VOID, Tag, for_parser

_DEEPEST = 256
# Work is counted in steps, such as trying a selector on one element. A page may take so many for each character.
_STEPS_PER_CHARACTER = 500
# These are the steps that it takes to make an element, and to copy one character of an attribute or a rule onto it.
_ELEMENT_STEPS, _COPY_STEPS = 1000, 10
_MANY_TAGS = re.compile(r"(?:[^<]*+<){5000}+")

_parse = partial(parse, positions=False, allow_declarative_shadow_roots=False)
_HTML = Namespace.HTML
_SAME_AS = {"xmp": "pre", "listing": "pre", "plaintext": "pre", "input": "button"}
_FIELDS = {"button", "select"}
_WIDE_SCREEN = re.compile(
    r"\s*+(?:only\s++)?(?:screen|all)?(?:\s*+(?:and\s*+)?\(\s*+min-(?:device-)?width\s*+:\s*+\d{1,3}px\s*+\))*+\s*+",
    re.IGNORECASE,
)
_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|<!--|-->", re.DOTALL)
_MEDIA_RULE = re.compile(r"@media([^{}@]*+)\{((?:[^{}@]*+\{[^{}]*+\})*+)\s*+\}", re.IGNORECASE)
_SELECTOR = re.compile(r"(?:[^,(\[]++|\([^)]*+\)?|\[[^\]]*+\]?)++")
_PSEUDO_ELEMENT = re.compile(r"::|:(?:before|after|first-l)", re.IGNORECASE)
_HOST_FIRST = re.compile(r"(?:[\w-]++\.)++(?!(?:s?html?|php|aspx?|jsp|pdf)\b)[^\W\d_]{2,}+(?::\d++)?(?:[/?#]|\Z)", re.I)


class TangledError(Exception):
    """The page would take more time or memory than any real one of its size."""


def nested_tokens(html: str, most_elements: int) -> list[Tag | str]:
    """Read a page's tags and text, with absolute links and a form's values, or raise `TangledError`."""
    try:
        return _Tree(html, most_elements).tokens
    except (RecursionError, ValueError) as error:  # The library raises these for endless selectors.
        raise TangledError from error


def _parse_within(markup: str, most_elements: int) -> Document:
    """Parse ever more of a page, and give up as soon as it has too many elements.

    The tags do not tell that beforehand, since the parser opens each unclosed <b> or <font> again in every paragraph.
    """
    end = 0
    while further := _MANY_TAGS.match(markup, end):
        end = further.end()
        if _parse(markup[:end]).xpath(f"count(//*) > {most_elements}"):
            raise TangledError
    return _parse(markup)


class _Tree:
    def __init__(self, html: str, most_elements: int) -> None:
        self.tokens: list[Tag | str] = []
        self._steps_left = 50_000 + _STEPS_PER_CHARACTER * min(len(html), 1_000_000) + _COPY_STEPS * len(html)
        self._steps_to_select = len(html) // 100
        self._positions: dict[Element, int] = {}
        self._end_tag = cache(lambda name: Tag(name, True, {}))
        self._base, self._most_elements = "", most_elements
        end_tags = html.count("</")
        if html.count("<") - end_tags > most_elements or end_tags > 2 * most_elements:
            raise TangledError
        markup, sheets = for_parser(html)
        document = _parse_within(markup, most_elements)
        self._walk(document, 0)
        if sheets:
            self._apply(sheets, document)

    def _spend(self, steps: int) -> None:
        self._steps_left -= steps
        if self._steps_left < 0:
            raise TangledError

    def _walk(self, parent: Node, depth: int) -> None:
        for node in parent:
            if type(node) is Text:
                self.tokens.append(node.data)
            elif type(node) is Element:
                if depth > _DEEPEST or len(self._positions) > self._most_elements:
                    raise TangledError
                self._steps_to_select += depth
                self._positions[node] = len(self.tokens)
                self.tokens.append(tag := self._start_tag(node))
                if tag.name in _FIELDS and (value := _value_of(node)) is not None:
                    self.tokens.append(value)
                elif tag.name in VOID:
                    continue
                else:
                    self._walk(node, depth + 1)
                self.tokens.append(self._end_tag(tag.name))

    def _start_tag(self, element: Element) -> Tag:
        name, attributes, steps = _SAME_AS.get(element.tag, element.tag), {}, _ELEMENT_STEPS
        for key in element.attrs:
            attributes[key] = value = element.attr(key) or ""
            steps += _COPY_STEPS * (20 + len(key) + len(value) + (len(self._base) if key in ("href", "src") else 0))
        self._spend(steps)
        styles = (attributes["style"],) if "style" in attributes else ()
        if element.namespace is not _HTML:  # Each word of a drawing or a formula has a place of its own.
            return Tag("span", False, {}, (*styles, "display: inline-block"))
        if attributes:
            self._complete(element, attributes)
        return Tag(name, False, attributes, styles)

    def _complete(self, element: Element, attributes: dict[str, str]) -> None:
        """Spell out the attributes whose meaning depends on the rest of the page."""
        if "href" in attributes:
            attributes["href"] = _absolute(attributes["href"], self._base)
            if element.tag == "base" and not self._base:
                self._base = attributes["href"][:LONGEST_VALUE]
        if "src" in attributes and self._base:  # Without a base, it may name an attachment.
            attributes["src"] = _absolute(attributes["src"], self._base)
        if "reversed" in attributes:
            attributes.setdefault("start", str(sum(type(each) is Element for each in element)))

    def _apply(self, sheets: list[str], document: Document) -> None:
        """Put each rule before the own style of the elements that it matches, the more specific ones later."""
        matched: dict[int, list[str]] = {}
        for _, selector, declarations in sorted(_rules(sheets), key=lambda rule: rule[0]):
            self._spend(self._steps_to_select * (1 + len(selector) // 20))
            elements = document.select(selector)
            self._spend(len(elements) * _COPY_STEPS * (20 + len(declarations)))
            for position in map(self._positions.get, elements):
                if position is not None:
                    matched.setdefault(position, []).append(declarations)
        for position, blocks in matched.items():
            if isinstance(tag := self.tokens[position], Tag):
                self.tokens[position] = tag._replace(styles=(*blocks, *tag.styles))


def _is_for_screen(media: str) -> bool:
    return any(map(_WIDE_SCREEN.fullmatch, media.split(",")))


def _rules(sheets: list[str]) -> Iterator[tuple[tuple[int, int, int], str, str]]:
    """The specificity, selector and declarations of each rule that holds on a wide screen."""
    for markup in sheets:
        sheet = _parse(markup).select_one("style")
        if sheet is None or not _is_for_screen(sheet.attr("media") or ""):
            continue
        # The library skips every at-rule.
        css = _MEDIA_RULE.sub(lambda rule: rule[2] * _is_for_screen(rule[1]), _COMMENT.sub("", sheet.text))
        for rule in StyleSheet(css).rules:
            selectors = [each for each in _SELECTOR.findall(rule.selector_text) if not _PSEUDO_ELEMENT.search(each)]
            try:
                ranks = [css_specificity(each)[0] for each in selectors]
            except ValueError:  # A browser too drops the whole rule.
                continue
            declarations = rule.style.text
            yield from ((rank, selector, declarations) for rank, selector in zip(ranks, selectors, strict=True))


def _absolute(url: str, base: str) -> str:
    """Make a URL absolute. Without a base, what begins with a host's name was meant as an address on the web."""
    url = url.strip()
    if len(url) > LONGEST_VALUE:
        return url
    if not base and _HOST_FIRST.match(url):
        return f"https://{url}"
    try:
        return urljoin(base or "https:", url) if base or url.startswith("//") else url
    except ValueError:
        return ""


def _value_of(field: Element) -> str | None:
    """What a form's field shows in place of its content, if anything."""
    if field.tag != "input":
        return (
            _chosen_options(field) if field.tag == "select" and field.select_one("option:not(option option)") else None
        )
    match (field.attr("type") or "").lower():
        case "checkbox" | "radio":
            return "[x]" if field.checked else "[ ]"
        case "hidden" | "password":
            return ""
    return field.attr("value") or ""


def _chosen_options(field: Element) -> str:
    options = field.select("option:not(option option)")
    chosen = [each for each in options if "selected" in each.attrs]
    if "multiple" in field.attrs or field.attr("size") not in (None, "", "0", "1"):
        return " ".join(f"[{'x' if 'selected' in each.attrs else ' '}] {each.text}" for each in options)
    shown = chosen[-1] if chosen else options[0]
    return shown.attr("label") or shown.text
