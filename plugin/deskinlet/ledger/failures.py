"""What the ledger keeps of an exception.

Each distinct error is a cause. Causes of one class that were raised in one place are a group, and a cause's id begins
with its group's. The ids are stored, so the way in which they are made must not change.
"""

import re
import traceback
from collections.abc import Collection
from dataclasses import dataclass
from hashlib import sha256
from pathlib import PureWindowsPath  # It takes either kind of slash.
from typing import Any, Self

from peewee import fn

from deskinlet.text import storable

MAX_TRACEBACK = 16_000  # In four-byte characters, this still fits MySQL's TEXT.
TRACEBACKS_A_GROUP = 3
GROUP_LENGTH = 10
CAUSE_LENGTH = 24
_FRAME = re.compile(r'^ +File "(.*)", line \d+, in (.*)', re.MULTILINE)
_CLASS = re.compile(r"^[\w.<>]+(?=:|$)", re.MULTILINE)  # A SyntaxError quotes its source first.


@dataclass(frozen=True)
class Failure:
    headline: str
    traceback: str

    @classmethod
    def of(cls, error: BaseException) -> Self:
        headline = storable("".join(traceback.format_exception_only(error)).strip(), 1000)
        text = storable("".join(traceback.format_exception(error)))[-MAX_TRACEBACK:]
        return cls(headline, text)

    @property
    def error_class(self) -> str:
        return found[0] if (found := _CLASS.search(self.headline)) else ""

    @property
    def where(self) -> str | None:
        return next((f"{function} in {file}" for file, function in self._frames()), None)

    @property
    def group(self) -> str:
        """Return an id that errors share if they have one class and came through the same functions.

        Line numbers do not count, since they change with each edit of the host's code.
        """
        return sha256(f"{self.error_class} {self._frames()}".encode()).hexdigest()[:GROUP_LENGTH]

    @property
    def cause(self) -> str:
        return (self.group + sha256(self.headline.encode()).hexdigest())[:CAUSE_LENGTH]

    def is_news(self, told: Collection[str]) -> bool:
        """Whether a mail's story should keep this traceback. `told` are those of the same group that it has already."""
        return len(told) < TRACEBACKS_A_GROUP and not any(
            text.rstrip().endswith(self.headline) or text == self.traceback for text in told
        )

    def columns(self) -> dict[str, object]:
        return {"error": self.headline, "cause": self.cause}

    def _frames(self) -> list[tuple[str, str]]:
        """List the files and functions from the host's hook down to the error, or only the last if no hook ran.

        The last alone would not tell a hook's errors apart, since a library raises for all its callers in one place.
        """
        raised_last = self.traceback.rpartition("Traceback (most recent call last):\n")[2]
        frames = [(PureWindowsPath(path), function) for path, function in _FRAME.findall(raised_last)]
        hook = max((n + 1 for n, (path, _) in enumerate(frames) if path.parent.name == "pluggy"), default=-1)
        return list(dict.fromkeys((path.name, function) for path, function in frames[hook:]))


def group_of(cause: Any) -> Any:
    """The SQL for the group's id, from a column that holds a cause's."""
    return fn.SUBSTR(cause, 1, GROUP_LENGTH)
