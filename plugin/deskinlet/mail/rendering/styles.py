"""What a mail's CSS says, and the part of it that is safe in the host's page."""

import re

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

_LENGTH = re.compile(r"(\d*\.?\d+)\s?(px|pt|in|[cm]m|r?em|%|)")
_PIXELS = {"": 1, "px": 1, "pt": 4 / 3, "in": 96, "cm": 96 / 2.54, "mm": 96 / 25.4, "rem": 16}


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
        or (is_flat and (style.get("overflow", "").lower() == "hidden" or style.get("color") == "transparent"))
    )
