"""The text of an HTML body, with quotes marked as in plain mail, and the other way round."""

import re
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache
from html import escape
from io import StringIO
from typing import NamedTuple

from deskinlet.mail.markup import LONGEST_VALUE, VOID, Tag, tokens
from deskinlet.mail.numbering import Numbering
from deskinlet.mail.pieces import slices
from deskinlet.mail.styles import (
    BLOCKS,
    TINY,
    display_of,
    hides,
    lays_out_items,
    pixels,
    read_style,
    stands_apart,
    strikes,
)

_PARAGRAPHS = {"p", "h1", "h2", "h3", "h4", "h5", "h6", "blockquote", "pre", "hr"}
_DEEPEST_MARK, _DEEPEST, _MOST_TABS = 10, 256, 20
# A tree takes many times the memory of its page: up to 3 KB for a tag that makes the parser reopen others.
_LARGEST_TREE, _MOST_ELEMENTS = 1_000_000, 20_000
_EMBEDDED = re.compile(r";base64,[\w+/=\s]{1000,}+(?=[\"')>])")
_SPACE = re.compile(r"[\t\n\r\f ]{2,}|[\t\n\r\f]")
_PUNCTUATION = re.compile(r"[.,;:!?)\]]++(?!\w)")
_STRIKE = "~~"


class _Layout(NamedTuple):
    """What an element does to the text in and around it."""

    breaks: int = 0
    is_cell: bool = False
    is_apart: bool = False
    has_items: bool = False
    is_column: bool = False
    is_struck: bool = False
    is_tiny: bool | None = None
    keeps_space: bool | None = None
    list_type: str = ""


def html_pieces(text: str) -> Iterator[str]:
    yield '<div style="white-space: pre-wrap">'
    yield from map(escape, slices(text))
    yield "</div>"


def html_to_text(html: str, *, words_only: bool = False, most: int = sys.maxsize) -> str:
    """Convert a page, and stop soon after `most` characters."""
    text = StringIO()
    for piece in text_pieces(html, words_only=words_only):
        text.write(piece)
        if text.tell() > most:
            break
    return text.getvalue().rstrip()


def text_pieces(html: str, *, words_only: bool = False) -> Iterator[str]:
    """Convert a page piece by piece. `words_only` leaves out links' targets, images' names and list numbers."""
    page = _Page(words_only)
    for token in _tokens(html):
        if isinstance(token, str):
            page.write(token)
        elif token.closes:
            page.close(token.name)
        else:
            page.open(token)
        if len(page.written) > 20:
            yield from page.take()
    page.end_strike()
    yield from page.take()


def _tokens(html: str) -> Iterable[Tag | str]:
    """Read a page as a browser does. One that is too large or tangled is read tag by tag, without its style sheets."""
    from deskinlet.mail.html_tree import TangledError, nested_tokens

    if len(html) > _LARGEST_TREE:
        if len(html) - sum(each.end() - each.start() for each in _EMBEDDED.finditer(html)) > _LARGEST_TREE:
            return tokens(html)
        html = _EMBEDDED.sub("", html)
    try:
        return nested_tokens(html, _MOST_ELEMENTS)
    except TangledError:
        return tokens(html)


def _layout(name: str, blocks: tuple[str, ...]) -> _Layout:
    style = read_style(blocks) if blocks else {}
    display = display_of(name, style)
    is_inline = display.startswith(("inline", "table-cell", "none", "contents"))
    size = pixels(style.get("font-size", ""), 16)
    # A hidden word is kept, but must not become part of one that shows.
    is_hidden = hides(name, style) or "visibility" in style
    space = style.get("white-space", "pre" if name in ("pre", "textarea") else None)
    return _Layout(
        breaks=2 if name in _PARAGRAPHS else int(name in BLOCKS or not is_inline),
        is_cell=display == "table-cell" or name in ("td", "th"),
        is_apart=display != "inline" or name in ("td", "th") or is_hidden or stands_apart(style),
        has_items=lays_out_items(display),
        is_column=style.get("flex-direction", "").startswith("column"),
        is_struck=strikes(name, style),
        is_tiny=size < TINY if size is not None else False if "font-size" in style or name == "font" else None,
        keeps_space=None if space is None else space.startswith(("pre", "break-spaces")),
        list_type=style.get("list-style-type") or style.get("list-style", "").partition(" ")[0],
    )


# Mail programs write the same few styles again and again.
_known_layout = lru_cache(maxsize=1024)(_layout)


class _Page:
    """Turns a page's tags and words into text, which gathers in `written` until it is taken."""

    def __init__(self, words_only: bool) -> None:
        self.words_only = words_only
        self.written: list[str] = []
        self.last = ""
        # Breaks and spaces are written only once a word follows them.
        self.breaks = 0
        self.gap = ""
        self.bullet = ""
        self.is_apart = False
        self.script = ""
        self.is_striking = False
        self.quote_depth = 0
        self.lists: list[Numbering] = []
        self.link = ""
        self.link_label = ""
        self.names = [""]
        self.opened = [_Layout(keeps_space=False)]

    def take(self) -> list[str]:
        taken, self.written = self.written, []
        return ["".join(taken)] if taken else []

    def open(self, tag: Tag) -> None:
        name, layout = tag.name, self._layout_of(tag)
        self._set_off(layout)
        if layout.is_cell:
            self.gap = self.gap.strip(" ")[:_MOST_TABS] + "\t"
        if name not in VOID and len(self.names) <= _DEEPEST:
            self.names.append(name)
            self.opened.append(layout)
        match name:
            case "br":
                self.breaks += 1
            case "blockquote":
                self.quote_depth += 1
            case "hr":
                self.write("_" * 32)
                self.breaks = 1
            case "sup" | "sub":
                self.script = "^" if name == "sup" else "_"
            case "ul" | "ol" if len(self.lists) <= _DEEPEST:
                is_numbered = name == "ol" and not self.words_only
                self.lists.append(Numbering.of(tag.attributes, layout.list_type) if is_numbered else Numbering())
            case "li":
                # An item that begins with a list has both marks.
                outer = self.bullet[-40:] if len(self.lists) > 1 else ""
                self.bullet = outer + (self.lists[-1].advance(tag.attributes) if self.lists else "- ")
            case "a" if not self.words_only:
                self.link, self.link_label = tag.attributes.get("href", "")[:LONGEST_VALUE], ""
            case "img" if not self.words_only:
                self.write(tag.attributes.get("alt", "")[:LONGEST_VALUE])
                self.is_apart = True

    def close(self, name: str) -> None:
        if name == self.names[-1] or name in self.names:
            while self.names.pop() != name:
                self._set_off(self.opened.pop())
            self._set_off(self.opened.pop())
        elif name in BLOCKS:
            self.breaks = self.breaks or 1
        match name:
            case "blockquote":
                self.quote_depth = max(self.quote_depth - 1, 0)
            case "sup" | "sub":
                self.script = " "
            case "ul" | "ol":
                del self.lists[-1:]
            case "li":
                self.bullet = ""
            case "a":
                link, label, self.link = self.link, self.link_label, ""
                is_shown = link.partition("//")[2].rstrip("/") in label
                if label and link.lower().startswith(("http://", "https://")) and not is_shown:
                    self.write(f" <{link}>")

    def write(self, text: str) -> None:
        if self.opened[-1].keeps_space:
            for number, line in enumerate(text.split("\n")):
                self.breaks += bool(number)
                self._put(line)
            return
        if "\n" in text or "  " in text or not text.isprintable():
            text = _SPACE.sub(" ", text)
        if text.isspace():
            self.gap = self.gap or " "
            return
        if text.startswith(" "):
            self.gap = self.gap or " "
        self._put(text.strip(" "))
        if text.endswith(" "):
            self.gap = self.gap or " "

    def end_strike(self) -> None:
        if self.is_striking:
            self.written.append(_STRIKE)
            self.is_striking = False

    def _layout_of(self, tag: Tag) -> _Layout:
        """An element's own layout, with what it takes from its parent."""
        is_short = len(tag.name) < 20 and (not tag.styles or sum(map(len, tag.styles)) < 1000)
        layout = (_known_layout if is_short else _layout)(tag.name, tag.styles)
        parent = self.opened[-1]
        if parent.has_items:
            layout = layout._replace(breaks=layout.breaks or int(parent.is_column), is_cell=True, is_apart=True)
        if bool(layout.is_tiny) != bool(parent.is_tiny):
            layout = layout._replace(is_tiny=True) if layout.is_tiny is None else layout._replace(is_apart=True)
        if parent.is_struck:
            layout = layout._replace(is_struck=True)
        if parent.keeps_space and layout.keeps_space is None:
            layout = layout._replace(keeps_space=True)
        return layout._replace(is_apart=True) if "hidden" in tag.attributes else layout

    def _set_off(self, layout: _Layout) -> None:
        if layout.breaks:
            self.breaks = 2 if layout.breaks == 2 else self.breaks or 1
        elif layout.is_apart:
            self.is_apart = True

    def _put(self, words: str) -> None:
        if not words:
            return
        is_struck = self.opened[-1].is_struck
        if self.is_striking and (self.breaks or not is_struck):
            self.end_strike()
        gap = self._gap_before(words)
        if is_struck and not self.is_striking:
            gap, self.is_striking = gap + _STRIKE, True
        self.written.append(gap + words.replace("\xa0", " "))
        self.last, self.breaks, self.is_apart = words[-1], 0, False
        self.gap = self.bullet = self.script = ""
        if self.link and len(self.link_label) < LONGEST_VALUE:
            self.link_label += words

    def _gap_before(self, words: str) -> str:
        if self.breaks or not self.last:
            marks = "> " * min(self.quote_depth, _DEEPEST_MARK)
            return "\n" * min(self.breaks, 2) * bool(self.last) + marks + self.bullet
        if self.gap or self.last.isspace() or words[0].isspace():
            return self.gap
        if self.is_apart and self.last not in "([" and not _PUNCTUATION.match(words):
            return " "
        # Ten squared is not 102.
        return self.script if self.last.isdigit() and words[0].isdigit() else ""
