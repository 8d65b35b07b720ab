"""A mail restyled to be readable in any host's page. This is about looks only; safety is the sanitiser's."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from html import escape

from deskinlet.mail.markup import Tag, tokens, unescape
from deskinlet.mail.rendering.colors import BLACK, WHITE, Color, read_color, readable
from deskinlet.mail.rendering.directions import direction, has_right_to_left, lean
from deskinlet.mail.rendering.fitting import cell_text, fit
from deskinlet.mail.rendering.sheets import HAS_OWN_SIZE, Sheet, selectors_of
from deskinlet.mail.rendering.styles import Style, hides, pixels, read_style, write_style
from deskinlet.mail.rendering.tidy import VOID, start_tag

_BLOCKS = {"p", "div", "h1", "h2", "h3", "h4", "h5", "h6", "blockquote", "pre", "center", "address", "section"}
_BLOCKS |= {"table", "caption", "td", "th", "ul", "ol", "li", "dl", "dt", "dd", "article", "header", "footer"}
_BLOCKS |= {"aside", "nav", "figure", "figcaption", "details", "summary", "hgroup"}
_ROWS = {"thead", "tbody", "tfoot", "tr"}
# A host's style sheet may colour any other element to suit its own background.
_NEUTRAL = {"div", "span", "font", "br", "wbr", "img"}
_LINK_INK = Color(11, 87, 208)
_TINY = 5
_VISIBLE = re.compile("[^\\s\u00ad\u034f\u200b-\u200f\u2060\u2800\ufeff]")
_FONT_SIZE = re.compile(r"(?<!\S)(?:0|[\d.]++[a-z%]++)(?![^\s/])")


@dataclass
class _Element:
    """An open element, with what its content inherits."""

    name: str = ""
    selectors: Sequence[str] = ()
    ink: Color = BLACK
    background: Color = WHITE
    # An inline element's background is not painted behind the blocks in it.
    is_background_inline: bool = False
    font_size: float = 16
    is_hidden: bool = False
    is_in_cell: bool = False
    has_direction: bool = False
    is_wrapped: bool = False
    start: int = 0
    lean: int = 0


class Page:
    """`html` must be well nested, so that each element inherits here what it will in a browser."""

    def __init__(self, html: str, sheet: Sheet, shows: Callable[[str], bool], *, is_painted: bool) -> None:
        self.is_blank = True
        self.has_blocked_images = False
        self._sheet, self._shows, self._is_painted = sheet, shows, is_painted
        self._is_bidirectional = has_right_to_left(html)
        self._is_mid_line = False
        self._written: list[str] = []
        self._hidden: list[str] = []
        self._opened = [_Element()]
        self._around = Counter(["html", "body"])
        for token in tokens(html):
            if isinstance(token, str):
                self._write(unescape(token))
            elif token.closes:
                self._close()
            else:
                self._open(token)
        self.html = "".join(self._written)
        self.hidden_text = " ".join("".join(self._hidden).split())
        self.direction = direction(self._opened[0].lean)

    def _open(self, tag: Tag) -> None:
        parent, attributes = self._opened[-1], tag.attributes()
        selectors = selectors_of(tag.name, attributes)
        style = self._style_of(selectors, attributes, parent)
        is_wrapped = _is_wrapped(tag.name, attributes, parent)
        has_direction = is_wrapped or "direction" in style or attributes.get("dir", "auto") != "auto"
        if is_wrapped and self._is_bidirectional and tag.name in _BLOCKS:
            attributes["dir"] = "auto"
        element = replace(
            parent,
            name=tag.name,
            selectors=selectors,
            font_size=_font_size(style, 16 if "size" in attributes else parent.font_size),
            is_hidden=parent.is_hidden or "hidden" in attributes or hides(style),
            is_in_cell=parent.is_in_cell or tag.name in ("td", "th"),
            has_direction=parent.has_direction or has_direction,
            is_wrapped=is_wrapped,
            start=len(self._written),
            lean=0,
        )
        if tag.name not in VOID:
            self._opened.append(element)
            self._around.update(selectors)
        self._break_for(element)
        if element.is_hidden:
            return
        if self._is_painted:
            _paint(element, parent, attributes, style)
        fit(tag.name, attributes, style)
        # The padding or border of an inline element, such as a button, would cover the lines around it.
        style.pop("display", None)
        if tag.name not in _BLOCKS | _ROWS and any(map(_takes_room, style.items())):
            style["display"] = "inline-block"
        # Lines without height would be printed over each other.
        line_height = pixels(style.get("line-height", ""), element.font_size)
        if line_height is not None and line_height < 1 and element.font_size >= _TINY:
            del style["line-height"]
        if tag.name == "img":
            self._show_image(attributes, style)
        self._written.append(start_tag(tag.name, attributes | {"style": write_style(style)}))

    def _style_of(self, selectors: list[str], attributes: dict[str, str], parent: _Element) -> Style:
        style = self._sheet.style_of(selectors, self._around.get) | read_style(attributes.get("style", ""))
        if style.pop(HAS_OWN_SIZE, None) and parent.font_size < _TINY and "font" not in style:
            style.setdefault("font-size", "medium")
        return style

    def _close(self) -> None:
        if len(self._opened) == 1:
            return
        element = self._opened.pop()
        self._around.subtract(element.selectors)
        self._break_for(element)
        if element.is_hidden:
            return
        self._opened[-1].lean += element.lean
        if element.lean and element.name in _BLOCKS and not element.has_direction:
            name, _, rest = self._written[element.start].partition(" ")
            self._written[element.start] = f'{name} dir="{direction(element.lean)}" {rest}'
        self._written.append(f"</{element.name}>")

    def _break_for(self, element: _Element) -> None:
        if element.name in _BLOCKS or element.name in ("br", "hr"):
            self._hidden.append(" ")
            self._is_mid_line &= element.is_hidden

    def _write(self, text: str) -> None:
        element = self._opened[-1]
        is_hidden = element.is_hidden or element.font_size < _TINY
        if not _VISIBLE.search(text):
            if is_hidden:
                self._hidden.append(" ")
            if not element.is_hidden:
                self._written.append(escape(text))
        elif is_hidden and not self._is_mid_line:
            self._hidden.append(text)
        else:
            # Without a word that was hidden in it, a sentence could say the opposite of what `text` says.
            html = cell_text(text) if element.is_in_cell else escape(text)
            self._written.append(f'<span style="font-size: medium">{html}</span>' if is_hidden else html)
            self.is_blank, self._is_mid_line = False, True
            if self._is_bidirectional:
                next(each for each in reversed(self._opened) if not each.is_hidden).lean += lean(text)

    def _show_image(self, attributes: dict[str, str], style: Style) -> None:
        sizes = [pixels(attributes.get(name) or style.get(name, "")) for name in ("width", "height")]
        is_picture = all(size is None or size > 2 for size in sizes)
        src = attributes.get("src", "")
        if self._shows(src):
            self.is_blank &= not is_picture
            return
        self.has_blocked_images |= is_picture and src.lower().startswith(("http", "//"))
        # Only its description is left, which needs none of its room.
        alt = attributes.get("alt") or ("[image]" if is_picture else "")
        attributes.clear()
        attributes["alt"] = alt
        style.clear()
        if self._opened[-1].font_size < _TINY:
            style["font-size"] = "medium"


def _paint(element: _Element, parent: _Element, attributes: dict[str, str], style: Style) -> None:
    legacy = attributes.pop("bgcolor", "") or ("yellow" if element.name == "mark" else "")
    stated = style.pop("background-color", ""), style.pop("background-image", ""), legacy
    background = next(filter(None, (read_color(value, parent.background) for value in stated)), None)
    is_block = element.name in _BLOCKS | _ROWS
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


def _font_size(style: Style, inherited: float) -> float:
    shorthand = _FONT_SIZE.search(style.get("font", ""))
    if not (stated := style.get("font-size") or (shorthand and shorthand[0])):
        return inherited
    size = pixels(stated, inherited)
    return 16 if size is None else size
