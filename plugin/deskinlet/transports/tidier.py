"""What tidying asks of a provider. These are the only calls that change a mailbox's mail."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from deskinlet.transports.reader import Account, Blocked, Ref

TidyAction = Literal["mark-read", "move", "delete"]


class Tidying(NamedTuple):
    action: TidyAction
    folder: str | None = None
    """Where `move` takes mail, as its owner would type it. A slash parts a folder from its parent."""


class Kept(NamedTuple):
    """A mail that the host has, or that was erased."""

    ref: Ref
    digest: str
    """The SHA-256 of its bytes."""
    begun: bool
    """An earlier try may have got halfway."""


class Tidier(Protocol):
    """Carries out one tidying in one mailbox. Doing any step twice does no harm."""

    def check(self) -> None:
        """Raise `Blocked` if the tidying cannot be done safely here, as with a move to Trash. It changes nothing."""

    def make_folder(self) -> None:
        """Create the folder of a move, unless it is there."""

    def find(self, mails: Sequence[Kept]) -> Mapping[str, Sequence[Any]]:
        """By each mail's id, the places at which it is to be tidied. It changes nothing.

        A mail has none if it lies among sent mail, drafts or spam by now, in a folder that is not read, or for a move
        outside the inbox. A mail that is not found is left out.
        """

    def carry_out(self, places: Sequence[Any]) -> None:
        """Tidy the mail at places that `find` has just given."""

    def close(self) -> None:
        """Let go of any connection. It never raises."""


class Tidies(Protocol):
    """A provider that can tidy. Each of the three can."""

    def tidier(self, account: Account, tidying: Tidying) -> Tidier: ...


class ForbiddenFolder(Blocked):
    def __init__(self) -> None:
        super().__init__("Mail cannot be moved to the inbox, Trash, Junk, Drafts or Sent. Name another folder.")
