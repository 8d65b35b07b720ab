"""What a mail's CSS says, and the part of it that is safe in the host's page."""

import re
from collections.abc import Mapping

Style = dict[str, str]

_SAFE_PROPERTY = re.compile(
    r"color|background-color|font(?:-(?:family|size|style|weight|variant))?|text-(?:align|decoration|transform)"
    r"|line-height|letter-spacing|white-space|vertical-align|direction|list-style-type|(?:max-|min-)?(?:width|height)"
    r"|(?:margin|padding)(?:-(?:top|right|bottom|left))?|border-(?:collapse|spacing|radius)"
    r"|border(?:-(?:top|right|bottom|left))?(?:-(?:color|style|width))?|aspect-ratio|overflow-wrap|word-break"
)
# Words, colours and positive lengths. With no function but a colour's and no escape, a value cannot name a URL.
_SAFE_VALUE = re.compile(
    r"""(?:(?:rgb|hsl)a?\([\d\s.,%/]*+\)|"[\w\s-]*+"|'[\w\s-]*+'|(?<=[a-z])-|[\w\s#.,%!/])++""", re.IGNORECASE
)
_LONGEST_VALUE = 300

_SHEET = re.compile(r"<style\b[^>]*+>?(.*?)(?:</style|\Z)", re.IGNORECASE | re.DOTALL)
_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|<!--|-->", re.DOTALL)
_UP_TO_BRACE = re.compile(r"([^{}]*+)([{}]|\Z)")
_SIMPLE_SELECTOR = re.compile(r"\w*+[.#][\w-]++")
# A layout would come apart without the rules that are not read.
_FROM_SHEETS = {"color", "background-color", "direction", "display", "visibility", "opacity", "max-height", "overflow"}

_LENGTH = re.compile(r"(\d*\.?\d+)\s?(px|pt|r?em|%|)")
_PIXELS = {"": 1, "px": 1, "pt": 4 / 3, "rem": 16}


def read_style(source: str) -> Style:
    style = {}
    for declaration in source.split(";"):
        name, _, value = declaration.partition(":")
        name, value = name.strip().lower(), value.partition("!")[0].strip()
        if value and len(value) <= _LONGEST_VALUE:
            # Of a background, only the colour is shown.
            style["background-color" if name == "background" else name] = value
    return style


def write_style(style: Style) -> str:
    return "; ".join(f"{name}: {value}" for name, value in style.items())


def safe_style(source: str) -> str:
    return write_style({name: value for name, value in read_style(source).items() if _is_safe(name, value)})


def _is_safe(name: str, value: str) -> bool:
    if name == "display":
        return value == "inline-block"
    return bool(_SAFE_PROPERTY.fullmatch(name) and _SAFE_VALUE.fullmatch(value))


def pixels(length: str, relative_to: float | None = None) -> float | None:
    if not (match := _LENGTH.fullmatch(length[:20].lower())):
        return None
    if match[2] in _PIXELS:
        return float(match[1]) * _PIXELS[match[2]]
    return None if relative_to is None else float(match[1]) * relative_to / (100 if match[2] == "%" else 1)


def hides(style: Style) -> bool:
    is_flat = any(pixels(style.get(name, ""), 16) in (0, 1) for name in ("height", "max-height", "width", "max-width"))
    return (
        style.get("display", "").lower() == "none"
        or style.get("visibility", "").lower() == "hidden"
        or pixels(style.get("opacity", ""), 1) == 0
        or (is_flat and style.get("overflow", "").lower() == "hidden")
    )


class Sheet:
    """The rules of a page that colour or hide one class or id, on every screen."""

    def __init__(self, html: str) -> None:
        self._rules: dict[str, Style] = {}
        for sheet in _SHEET.finditer(html):
            depth, selectors = 0, ""
            for match in _UP_TO_BRACE.finditer(_COMMENT.sub("", sheet[1])):
                if match[2] == "{":
                    depth, selectors = depth + 1, match[1].rpartition(";")[2]
                elif depth:
                    if depth == 1:
                        self._add(selectors, read_style(match[1]))
                    depth, selectors = depth - 1, ""

    def style_of(self, tag: str, attributes: Mapping[str, str]) -> Style:
        selectors = [*(f".{name}" for name in attributes.get("class", "").split()), f"#{attributes.get('id', '')}"]
        style: Style = {}
        for selector in selectors:
            style |= self._rules.get(selector, {}) | self._rules.get(tag + selector, {})
        return style | read_style(attributes.get("style", ""))

    def _add(self, selectors: str, style: Style) -> None:
        if style := {name: value for name, value in style.items() if name in _FROM_SHEETS}:
            for selector in filter(_SIMPLE_SELECTOR.fullmatch, map(str.strip, selectors.split(","))):
                self._rules.setdefault(selector, {}).update(style)
