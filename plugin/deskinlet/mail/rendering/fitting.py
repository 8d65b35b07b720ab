"""Fitting a mail that was laid out for a desktop into any width."""

import re
from html import escape

from deskinlet.mail.styles import Style, pixels

# Anything this narrow fits a phone. Were it allowed to shrink, the text in the next cell would squeeze it to nothing.
_NARROW = 160
_ROWS_AND_CELLS = {"tr", "td", "th", "col", "colgroup"}
_LARGEST = 1000
# All the indents around a word take at most this many pixels on a desktop, and half as many on a phone.
_MOST_INDENT = 320
_INDENTS = [f"{room}-{side}" for room in ("margin", "padding") for side in ("inline-start", "left", "right")]
_BROWSER_INDENTS = {"ul": {"padding-inline-start": "40px"}, "dd": {"margin-inline-start": "40px"}}
_QUOTE = {"margin-left": "0", "border-inline-start": "2px solid #aaa", "padding-inline-start": "10px"}
_UNIT = r"(?:[€$£¥₹%]|[A-Z]{3}\b|kr\b|zł)"
_NUMBER_OR_LONG_WORD = re.compile(
    rf"(?P<long>[!-~]{{35,}}+)|(?:{_UNIT} )?(?<![!-~])(?=[!-~]{{0,34}}\d)[!-~]++"
    rf"(?: \d{{2}}[\d.,]{{0,6}}+){{0,5}}(?: {_UNIT})?"
)
_CANNOT_BREAK = re.compile(r"[\w.,]++")


def fit(tag: str, attributes: dict[str, str], style: Style) -> None:
    """Let an element shrink with the page, and grow with its words."""
    for name, value in list(style.items()):
        is_huge = not name.endswith("width") and any((pixels(each, 16) or 0) > _LARGEST for each in value.split())
        if (is_huge and tag != "img") or name in ("max-height", "overflow-wrap", "word-break"):
            del style[name]
    if tag != "img" and (pixels(attributes.get("height", "")) or 0) > _LARGEST:
        del attributes["height"]
    width, height = (style.get(name) or attributes.get(name, "") for name in ("width", "height"))
    if (pixels(style.get("min-width", ""), 16) or 0) > _NARROW / 4:
        del style["min-width"]
    if tag == "img":
        _fit_image(style, pixels(width), pixels(height))
    elif tag in ("td", "th"):
        style |= {"overflow-wrap": "normal", "word-break": "normal"}
    elif tag not in _ROWS_AND_CELLS:
        if (pixels(width) or 0) > _NARROW:
            style |= {"width": "100%", "max-width": f"{pixels(width):g}px", "box-sizing": "border-box"}
        for name in ("width", "max-width"):
            if pixels(style.get(name, "")) == 0:  # Each letter would get a line of its own.
                del style[name]
        # Words that wrap into more lines need more room.
        if tag != "table" and "height" in style:
            style["min-height"] = style.pop("height")


def fit_indents(tag: str, attributes: dict[str, str], style: Style, around: float) -> float:
    """Narrow a block's indents the more, the more there are around it. Return their sum with those."""
    defaults = _QUOTE if tag == "blockquote" and "margin-left" not in style else _BROWSER_INDENTS.get(tag, {})
    if tag in ("blockquote", "figure"):
        defaults = {"margin-left": "0", "margin-right": "0"} | defaults
    stated = dict(style)
    style.clear()
    style |= defaults | stated
    is_full = around > _MOST_INDENT - 20
    for name in _INDENTS:
        if size := pixels(style.get(name, ""), 800 if style.get(name, "").endswith("%") else 16):
            size = min(size, (_MOST_INDENT - around) / 2)
            style[name] = "0" if is_full else f"clamp({min(size, 3):.0f}px, {size / 8:.2f}vw, {size:.0f}px)"
            around += 0 if is_full else size
    if tag == "blockquote":
        style |= {"border": "none"} if is_full else {}
        around += 4
    elif tag == "ol":  # Its numbers need their room on any screen.
        room = "0" if is_full else f"{min(len(attributes.get('start', '')), 9) + 3}ch"
        style.pop("padding-left", None)
        style |= {"padding-inline-start": room, "list-style-position": "inside" if is_full else "outside"}
        around += 70
    return around


def keep_apart(style: Style, default_padding: float) -> None:
    """Keep the words in a box from touching those in the next, however narrow both become."""
    for name in ("padding-left", "padding-right"):
        if (pixels(style[name], 16) if name in style else default_padding) in (0, 1):
            style[name] = "3px"


def cell_text(text: str) -> str:
    """Write text as HTML in which a table cannot break a number, and a long link cannot widen the table."""
    pieces, position = [], 0
    for match in _NUMBER_OR_LONG_WORD.finditer(text):
        if match["long"] or not _CANNOT_BREAK.fullmatch(match[0]):
            style = "overflow-wrap: anywhere" if match["long"] else "white-space: nowrap"
            pieces += [escape(text[position : match.start()]), f'<span style="{style}">{escape(match[0])}</span>']
            position = match.end()
    return "".join(pieces) + escape(text[position:])


def _fit_image(style: Style, width: float | None, height: float | None) -> None:
    style |= {"max-width": "none" if width and width <= _NARROW else "100%", "height": "auto"}
    if width and height:
        style["aspect-ratio"] = f"{width:g} / {height:g}"
    elif height:
        style["max-height"] = f"{height:g}px"
