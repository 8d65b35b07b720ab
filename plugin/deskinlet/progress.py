"""How long work reports to whoever is watching."""

from collections.abc import Callable

Progress = Callable[[int, int | None], None]
"""Called with how much is done, and how much there is if that is known."""


def unseen(done: int, total: int | None) -> None:
    pass
