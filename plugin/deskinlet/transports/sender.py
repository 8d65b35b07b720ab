"""What sending asks of a way out. It has three answers: taken, surely not taken, and unknown.

No way out lets us ask again without the risk of a second mail. So a sender never repeats a call that may have sent.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, runtime_checkable

from deskinlet.transports.reader import Account


class Outbound(NamedTuple):
    author: str
    recipients: tuple[str, ...]
    """Whom it is to reach this time."""
    data: bytes
    """The finished mail, in 7 bits and with CRLF."""
    message_id: str
    """Our token, which a provider may replace."""
    subject: str
    answers: str | None = None
    """This mailbox's own id for the mail that it answers, if it has that mail."""

    def replacement(self, message_id: str) -> str | None:
        """Return the Message-ID that the provider shows for this mail, unless that is still ours."""
        return None if message_id.strip("<>") == self.message_id.strip("<>") else message_id


@dataclass(frozen=True)
class Taken:
    """The provider has the mail for each recipient that is not named here."""

    refused: Mapping[str, str] = field(default_factory=dict)
    put_off: Mapping[str, str] = field(default_factory=dict)
    """Each with the server's words. Those that are put off may be tried again."""
    message_id: str | None = None
    """The provider's own, if it has replaced ours and says so."""


@dataclass(frozen=True)
class NotTaken:
    """Surely nobody got it, for a reason that lies in this mail or its recipients."""

    why: str
    final: bool
    refused: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Unknown:
    """The provider may have it."""

    why: str


Answer = Taken | NotTaken | Unknown
NoReturn = Callable[[Taken], None]
"""A sender calls this just before the step that sends, with the result if that succeeds. Never catch what it raises."""


class Sender(Protocol):
    has_envelope: bool
    """If not, the provider reads the recipients from the headers, and is given a Bcc line that it removes."""

    def check(self) -> int:
        """Try the right to send, without sending, and return the size in bytes of the largest mail that can go."""

    def send(self, mail: Outbound, no_return: NoReturn) -> Answer:
        """Hand a mail over.

        A `ProviderFault` says that it surely was not taken, and that no other mail would be just now.
        """

    def close(self) -> None:
        """Let go of any connection. It never raises."""


class Sends(Protocol):
    """A provider that can send. Each of the three can."""

    def sender(self, account: Account) -> Sender: ...


@runtime_checkable
class Files(Protocol):
    """A sender whose server may not keep a copy by itself."""

    def file_copy(self, mail: Outbound) -> None:
        """Put a copy in Sent, unless one is there."""
