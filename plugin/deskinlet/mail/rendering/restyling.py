"""A mail restyled to be readable in any host's page. This is about looks only; safety is the sanitiser's."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from html import escape

from deskinlet.mail.html_tree import TangledError
from deskinlet.mail.markup import LONGEST_VALUE, VOID, Tag
from deskinlet.mail.rendering.colors import BLACK, WHITE, Color, read_color, readable
from deskinlet.mail.rendering.directions import direction, has_right_to_left, lean
from deskinlet.mail.rendering.fitting import cell_text, fit, fit_indents, keep_apart
from deskinlet.mail.rendering.sanitising import ATTRIBUTES, TAGS, is_safe
from deskinlet.mail.styles import (
    BLOCKS,
    TINY,
    Style,
    display_of,
    hides,
    lays_out_items,
    pixels,
    read_style,
    stands_apart,
    strikes,
)

# A host's style sheet may colour any other element to suit its own background.
_NEUTRAL = {"div", "span", "font", "br", "wbr", "img"}
_FIELDS = {"button", "select", "textarea", "fieldset"}
# Only a colour is taken from these, whatever else they say.
_BACKGROUNDS = {"background-color", "background-image"}
_LINK_INK = Color(11, 87, 208)
_VISIBLE = re.compile("[^\\s\u00ad\u034f\u200b-\u200f\u2060\u2800\ufeff]")
_DATA_URL = re.compile(r"data:[\w\s/+;,=]*+")


@dataclass
class _Element:
    """An open element, with what its content inherits."""

    name: str = ""
    attributes: dict[str, str] = field(default_factory=dict)
    style: Style = field(default_factory=dict)
    display: str = "block"
    start: int = 0
    ink: Color = BLACK
    background: Color = WHITE
    # An inline element's background is not painted behind the blocks in it.
    is_background_inline: bool = False
    font_size: float = 16
    indent: float = 0
    cell_padding: float = 1
    is_hidden: bool = False
    is_invisible: bool = False
    is_struck: bool = False
    # A box may stand beside another, as a cell, a float or a flex item does.
    is_box: bool = False
    is_in_box: bool = False
    is_spaced: bool = False
    has_direction: bool = False
    is_wrapped: bool = False
    has_words: bool = False
    lean: int = 0


class Page:
    """A page, written anew from its well-nested tokens. Raises `TangledError` if it outgrows `room` characters.

    `shows` says whether an image may load from a source. A page `is_painted` if its sender chose any colours.
    """

    def __init__(
        self, tokens: Sequence[Tag | str], shows: Callable[[str], bool], *, is_painted: bool, room: int
    ) -> None:
        self.is_blank = True
        self.has_blocked_images = False
        self._shows, self._is_painted, self._room = shows, is_painted, room
        self._read_style = lru_cache(maxsize=1024)(read_style)
        self._is_bidirectional = any(has_right_to_left(each) for each in tokens if isinstance(each, str))
        self._is_mid_line = False
        self._written: list[str] = []
        self._hidden: list[str] = []
        self._opened = [_Element()]
        for token in tokens:
            if isinstance(token, str):
                self._write(token)
                continue
            if not token.closes:
                self._open(token)
            if token.closes or token.name in VOID:
                self._close()
        self.html = "".join(self._written)
        self._written.clear()
        self.hidden_text = " ".join("".join(self._hidden).split())
        self.direction = direction(self._opened[0].lean)

    def _open(self, tag: Tag) -> None:
        parent, attributes = self._opened[-1], dict(tag.attributes)
        stated = ({"display": "none"} if "hidden" in attributes else {}) | self._read_style(tag.styles)
        style = {name: value for name, value in stated.items() if is_safe(name, value) or name in _BACKGROUNDS}
        display, is_wrapped = display_of(tag.name, stated), _is_wrapped(tag.name, attributes, parent)
        name = tag.name if tag.name in TAGS else "div" if tag.name in BLOCKS else "span"
        if display != display_of(name, style):
            style["display"] = display if is_safe("display", display) else "block"
        if parent.display == "inline" and display.startswith("table-row"):  # Its words would touch those beside it.
            style["display"] = "block"
        # Room of our own stands in for whatever sets its words apart and is not kept.
        is_moved = display.startswith("inline") and stands_apart({key: stated[key] for key in stated.keys() - style})
        is_box = is_moved or display.startswith(("inline-", "table-cell")) or style.get("float", "none") != "none"
        is_box = name != "img" and (is_box or lays_out_items(parent.display))
        is_hidden = parent.is_hidden or hides(tag.name, stated)
        has_direction = is_wrapped or "direction" in style or attributes.get("dir", "auto") != "auto"
        element = replace(
            parent,
            name=name,
            attributes=attributes,
            style=style,
            display=display,
            start=len(self._written),
            is_hidden=is_hidden,
            is_invisible=stated.get("visibility", "hidden" * parent.is_invisible) in ("hidden", "collapse"),
            is_struck=parent.is_struck or strikes(tag.name, stated),
            is_box=is_box,
            is_in_box=parent.is_in_box or is_box,
            is_spaced=is_hidden or is_moved or tag.name in _FIELDS,
            has_direction=parent.has_direction or has_direction,
            is_wrapped=is_wrapped,
            has_words=False,
            lean=0,
        )
        self._size_type(tag.name, element, parent)
        self._opened.append(element)
        self._written.append("")
        self._break_for(element)
        if not is_hidden:
            self._restyle(tag.name, element, parent)

    def _size_type(self, tag: str, element: _Element, parent: _Element) -> None:
        style = element.style
        # These do not inherit the size of 0 with which columns are set side by side.
        if parent.font_size < TINY and (tag == "table" or tag in _FIELDS):
            style.setdefault("font-size", "medium")
        if stated := style.get("font-size"):
            is_of_root = stated.endswith("rem") and tag != "html"
            size = pixels(stated.replace("rem", "em"), self._opened[1 if is_of_root else -1].font_size)
            element.font_size = parent.font_size if stated == "inherit" else 16 if size is None else size
            if is_of_root:
                style["font-size"] = f"{element.font_size:.0f}px"
        elif tag == "font" and "size" in element.attributes:
            element.font_size = 16
        # Lines without height would be printed over each other.
        line_height = pixels(style.get("line-height", ""), element.font_size)
        if line_height is not None and line_height < 1:
            style["line-height"] = "normal"

    def _restyle(self, tag: str, element: _Element, parent: _Element) -> None:
        attributes, style = element.attributes, element.style
        if self._is_painted:
            _paint(element, parent, attributes, style)
        fit(tag, attributes, style)
        if element.display != "inline":
            element.indent = fit_indents(tag, attributes, style, parent.indent)
        # The padding or border of an inline element, such as a button, would cover the lines around it.
        if element.display == "inline" and any(map(_takes_room, style.items())):
            style["display"], element.is_box = "inline-block", True
        if element.is_struck and (element.is_box or "display" in style):
            style["text-decoration"] = "line-through"
        if tag == "textarea":
            style["white-space"] = "pre-wrap"
        elif tag == "table":
            element.cell_padding = pixels(attributes.get("cellpadding", "1")) or 0
        elif tag == "img":
            element.is_hidden = element.is_spaced = element.is_invisible
            self._show_image(element)

    def _close(self) -> None:
        """Write both tags of an element, since its start tag depends on its words."""
        element = self._opened.pop()
        parent, attributes, style = self._opened[-1], element.attributes, element.style
        self._break_for(element)
        space = " " * (element.is_spaced and not parent.is_hidden)
        if element.is_hidden:
            self._written[element.start] = space
            return
        parent.lean += element.lean
        parent.has_words |= element.has_words and not element.is_box
        if element.is_box and "width" in style:  # Its words would overflow into the next box.
            style |= {"box-sizing": "border-box", "min-width": "min-content"}
        if element.is_box and element.has_words:
            keep_apart(style, element.cell_padding if element.name in ("td", "th") else 0)
        if self._is_bidirectional and element.display != "inline":
            _direct(element)
        if element.name in BLOCKS:  # Read again, a block would end the paragraph that it is in.
            for each in self._opened:
                each.name = "div" if each.name == "p" else each.name
        start = _start_tag(element.name, attributes | {"style": "; ".join(map(": ".join, style.items()))})
        is_html_or_body = len(self._opened) < 3
        is_needless = (start == "<span>" and not element.is_box) or (start == "<div>" and is_html_or_body)
        self._written[element.start] = self._counted(space + start * (not is_needless))
        self._written.append(f"</{element.name}>" * (not is_needless and element.name not in VOID) + space)

    def _break_for(self, element: _Element) -> None:
        if element.display != "inline" or element.name == "br":
            self._hidden.append(" ")
            self._is_mid_line &= element.is_hidden or element.display.startswith("inline-")

    def _write(self, text: str) -> None:
        element = self._opened[-1]
        is_hidden = element.is_hidden or element.is_invisible or element.font_size < TINY
        if not _VISIBLE.search(text):
            if is_hidden:
                self._hidden.append(" ")
            if not element.is_hidden:
                self._written.append(self._escape(text, escape))
        elif is_hidden and not self._is_mid_line:
            self._hidden.append(text)
            self._written.append("" if element.is_hidden else " ")
        else:
            # Without a word that was hidden in it, a sentence could say the opposite of what `text` says.
            html = self._escape(text, cell_text if element.is_in_box else escape)
            if is_hidden:
                name = "s" if element.is_struck else "span"
                html = self._counted(f'<{name} style="font-size: medium; padding: 0 2px"> ') + f"{html} </{name}>"
            self._written.append(html)
            self.is_blank, self._is_mid_line, element.has_words = False, True, True
            if self._is_bidirectional:
                next(each for each in reversed(self._opened) if not each.is_hidden).lean += lean(text)

    def _escape(self, text: str, as_html: Callable[[str], str]) -> str:
        """Escape text in runs of a bounded length, since the sanitiser takes quadratic time over each."""
        runs = (text[start : start + LONGEST_VALUE] for start in range(0, len(text), LONGEST_VALUE))
        return "<wbr>".join(self._counted(as_html(run)) for run in runs)

    def _counted(self, html: str) -> str:
        self._room -= len(html)
        if self._room < 0:
            raise TangledError
        return html

    def _show_image(self, element: _Element) -> None:
        attributes, style = element.attributes, element.style
        sizes = [pixels(attributes.get(name) or style.get(name, "")) for name in ("width", "height")]
        is_picture = all(size is None or size > 2 for size in sizes)
        src = attributes.get("src", "").strip()
        if self._shows(src):
            self.is_blank &= not is_picture
            return
        self.has_blocked_images |= is_picture and src.lower().startswith(("http", "//"))
        # Only its description is left, which needs none of its room.
        alt = attributes.get("alt") or ("[image]" if is_picture else "")
        attributes.clear()
        attributes["alt"] = alt
        style.clear()
        element.is_spaced = True
        if self._opened[-1].font_size < TINY:
            style["font-size"] = "medium"


def _paint(element: _Element, parent: _Element, attributes: dict[str, str], style: Style) -> None:
    legacy = attributes.pop("bgcolor", "") or ("yellow" if element.name == "mark" else "")
    stated = style.pop("background-color", ""), style.pop("background-image", ""), legacy
    background = next(filter(None, (read_color(value, parent.background) for value in stated)), None)
    is_block = element.display != "inline"
    if background or (is_block and parent.is_background_inline):
        element.background, element.is_background_inline = background or parent.background, not is_block
        style["background-color"] = str(element.background)
        is_spaced = any(name.startswith(("padding", "height")) for name in style)
        if element.name == "div" and element.background != parent.background and not is_spaced:
            style["padding"] = "8px"
    elif element.name not in _NEUTRAL:
        style["background-color"] = "transparent"

    ink = read_color(style.pop("color", "") or attributes.pop("color", attributes.get("text", "")), element.background)
    element.ink = ink or (_LINK_INK if "href" in attributes else parent.ink)
    if ink or background or element.name not in _NEUTRAL:
        style["color"] = str(readable(element.ink, element.background))


def _is_wrapped(name: str, attributes: dict[str, str], parent: _Element) -> bool:
    """Gmail and Apple Mail wrap any text in <div dir="ltr">, whichever way it runs."""
    return (name, attributes["dir"]) == ("div", "ltr") if "dir" in attributes else parent.is_wrapped


def _takes_room(declaration: tuple[str, str]) -> bool:
    name, value = declaration
    return name.startswith(("padding", "border")) and any((pixels(each, 16) or 0) > 3 for each in value.split())


def _direct(element: _Element) -> None:
    if element.is_wrapped:
        element.attributes["dir"] = "auto"
    elif element.lean and not element.has_direction and element.display != "table-row":
        element.attributes["dir"] = direction(element.lean)
    is_plain_text = element.name == "pre" or element.style.get("white-space", "").startswith("pre")
    if is_plain_text and (element.is_wrapped or not element.has_direction):
        element.style["unicode-bidi"] = "plaintext"


def _start_tag(name: str, attributes: dict[str, str]) -> str:
    allowed = ATTRIBUTES["*"] | ATTRIBUTES.get(name, set())
    kept = (
        f' {key}="{escape(value)}"'
        for key, value in attributes.items()
        if key in allowed and (value or key != "style") and (len(value) <= LONGEST_VALUE or _DATA_URL.fullmatch(value))
    )
    return f"<{name}{''.join(kept)}>"
