"""The colours of a mail, and how to keep its words readable on them."""

import re
from functools import lru_cache
from typing import NamedTuple

from tinycss2 import color4

_CANDIDATE = re.compile(r"(?:rgb|hsl)a?\([^()]*+\)|url\([^)]*+|#?[\w-]++", re.IGNORECASE)
_BARE_HEX = re.compile(r"[0-9a-f]{6}", re.IGNORECASE)
# WCAG's contrast ratios: the least for any text, and that for small text.
_FAINT, _CLEAR = 3, 4.5


class Color(NamedTuple):
    red: int
    green: int
    blue: int

    def __str__(self) -> str:
        return f"rgb({self.red}, {self.green}, {self.blue})"


WHITE, BLACK = Color(255, 255, 255), Color(0, 0, 0)


@lru_cache(maxsize=256)
def read_color(value: str, behind: Color) -> Color | None:
    """The first colour in a value, such as a gradient's, as it looks in front of another."""
    for word in _CANDIDATE.findall(value):
        color = color4.parse_color(f"#{word}" if _BARE_HEX.fullmatch(word) else word)
        if isinstance(color, color4.Color):
            channels = (round(255 * min(1, max(0, each))) for each in color.to("srgb").coordinates)
            return _mix(behind, Color(*channels), color.alpha)
    return None


@lru_cache(maxsize=256)
def readable(ink: Color, background: Color) -> Color:
    """Faint ink is made darker or lighter, but keeps its hue: "my answers are in green"."""
    if _contrast(ink, background) >= _FAINT:
        return ink
    strongest = max(BLACK, WHITE, key=lambda each: _contrast(each, background))
    # White on white was meant to stand out from a background that is gone.
    if _contrast(ink, background) < 1.5 and max(ink) - min(ink) < 32:
        return strongest
    shades = (_mix(ink, strongest, tenths / 10) for tenths in range(1, 10))
    return next((shade for shade in shades if _contrast(shade, background) >= _CLEAR), strongest)


def _mix(base: Color, added: Color, share: float) -> Color:
    return Color(*(round(old + (new - old) * share) for old, new in zip(base, added, strict=True)))


def _contrast(one: Color, other: Color) -> float:
    darker, lighter = sorted((_luminance(one), _luminance(other)))
    return (lighter + 0.05) / (darker + 0.05)


def _luminance(color: Color) -> float:
    red, green, blue = (each / 3294.6 if each <= 10 else ((each / 255 + 0.055) / 1.055) ** 2.4 for each in color)
    return float(0.2126 * red + 0.7152 * green + 0.0722 * blue)
