"""The numbers and bullets of an HTML list."""

import re
from dataclasses import dataclass

_NUMBER = re.compile(r"\s*+[-+]?\d{1,9}")
_TYPES = {"a": "lower-alpha", "A": "upper-alpha", "i": "lower-roman", "I": "upper-roman"}
_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40, "x": 10, "ix": 9}
_ROMAN |= {"v": 5, "iv": 4, "i": 1}


@dataclass
class Numbering:
    kind: str = "disc"
    """As CSS's `list-style-type` names it."""
    number: int = 1
    step: int = 1

    @classmethod
    def of(cls, attributes: dict[str, str], style_type: str) -> "Numbering":
        """Start the numbering of an <ol>."""
        kind = style_type or _TYPES.get(attributes.get("type", ""), "decimal")
        return cls(kind, _integer(attributes.get("start", ""), 1), -1 if "reversed" in attributes else 1)

    def advance(self, attributes: dict[str, str]) -> str:
        """Count an item, and return its mark."""
        if self.kind in ("disc", "circle", "square", "none"):
            return "- "
        number = _integer(attributes.get("value", ""), self.number)
        self.number = number + self.step
        mark = ""
        if self.kind.endswith(("alpha", "latin")):
            mark = _letters(number)
        elif self.kind.endswith("roman") and 0 < number < 4000:
            mark = _roman(number)
        return f"{(mark.upper() if self.kind.startswith('upper') else mark) or number}. "


def _integer(value: str, default: int) -> int:
    return int(match[0]) if (match := _NUMBER.match(value)) else default


def _letters(number: int) -> str:
    return _letters((number - 1) // 26) + chr(ord("a") + (number - 1) % 26) if number > 0 else ""


def _roman(number: int) -> str:
    mark = ""
    for letters, worth in _ROMAN.items():
        count, number = divmod(number, worth)
        mark += letters * count
    return mark
