"""Fitting a mail that was laid out for a desktop into any width."""

import re
from html import escape

from deskinlet.mail.rendering.styles import Style, pixels

# Anything this narrow fits a phone. Were it allowed to shrink, the text in the next cell would squeeze it to nothing.
_NARROW = 160
_ROWS_AND_CELLS = {"tr", "td", "th", "col", "colgroup"}
_UNIT = r"(?:[€$£¥₹%]|[A-Z]{3}\b|kr\b|zł)"
_NUMBER_OR_LONG_WORD = re.compile(
    rf"(?P<long>[!-~]{{35,}}+)|(?:{_UNIT} )?(?<![!-~])(?=[!-~]{{0,34}}\d)[!-~]++"
    rf"(?: \d{{2}}[\d.,]{{0,6}}+){{0,5}}(?: {_UNIT})?"
)
_CANNOT_BREAK = re.compile(r"[\w.,]++")


def fit(tag: str, attributes: dict[str, str], style: Style) -> None:
    for name in ("max-height", "overflow-wrap", "word-break"):
        style.pop(name, None)
    width, height = (style.get(name) or attributes.get(name, "") for name in ("width", "height"))
    if (pixels(style.get("min-width", ""), 16) or 0) > _NARROW / 4:
        del style["min-width"]
    if tag == "img":
        _fit_image(style, pixels(width), pixels(height))
    elif tag in ("td", "th"):
        style |= {"overflow-wrap": "normal", "word-break": "normal"}
    elif tag not in _ROWS_AND_CELLS:
        if (pixels(width) or 0) > _NARROW:
            style |= {"width": "100%", "max-width": f"{pixels(width):g}px"}
        for name in ("width", "max-width"):
            if pixels(style.get(name, "")) == 0:  # Each letter would get a line of its own.
                del style[name]
        # Words that wrap into more lines need more room.
        if tag != "table" and "height" in style:
            style["min-height"] = style.pop("height")


def cell_text(text: str) -> str:
    """As HTML in which a table cannot break a number, and a long link cannot widen the table."""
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
