"""What the simulators have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from threading import RLock
from typing import Generic, Self, TypeVar

from deskinlet.clock import Clock
from deskinlet.testing.faults import Addressed, Fault, FaultPlan

Quirks = TypeVar("Quirks")
Mailbox = TypeVar("Mailbox", bound=Addressed)

NOT_RUNNING = "The simulator is not running. Use it in a `with` block, or call start()."


class NotSimulated(Exception):
    """A call that the provider might serve, but that Deskinlet has no reason to make."""


def as_variables(settings: dict[str, str]) -> dict[str, str]:
    """Name each keyword setting as the environment does."""
    return {f"DESKINLET_{name.upper()}": value for name, value in settings.items()}


@dataclass
class Shared(Generic[Quirks]):
    """The state that all the parts of one simulator share."""

    clock: Clock
    quirks: Quirks
    lock: RLock = field(default_factory=RLock)


class Simulator(ABC, Generic[Quirks, Mailbox]):
    """A provider's mailboxes, with the controls by which a test makes calls slow or fail."""

    faults: FaultPlan

    def __init__(self, clock: Clock | None, quirks: Quirks) -> None:
        self.context = Shared(clock or Clock(), quirks)
        self.latency = 0.0
        self.on_call: Callable[[str, str | None, str | None], object] | None = None
        """If set, it is called before each reply with the method, address and message id, and with no lock held."""
        self.refused: list[str] = []
        """The verb and path of each call that is not simulated, or that tried to write without the right to."""
        self._mailboxes: list[Mailbox] = []
        self._crashes: list[Exception] = []

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()

    @abstractmethod
    def start(self) -> Self: ...

    def stop(self) -> None:
        """Close every connection, then raise the first exception that `on_call` raised, if any.

        The client only got a 500, which it would retry, and so hide a failed assertion.
        """
        self._close()
        crashes, self._crashes = self._crashes, []
        if crashes:
            raise crashes[0]

    @property
    def quirks(self) -> Quirks:
        return self.context.quirks

    @quirks.setter
    def quirks(self, quirks: Quirks) -> None:
        self.context.quirks = quirks

    def fail(
        self,
        method: str,
        fault: str,
        *,
        times: int | None = 1,
        after: int = 0,
        mailbox: Mailbox | str | None = None,
        message_id: str | None = None,
    ) -> None:
        """Let `after` matching calls through, and then fail `times` of them. With `times=None`, fail until `heal`."""
        address = mailbox if mailbox is None or isinstance(mailbox, str) else mailbox.address
        self.faults.add(Fault(method, fault, times, after, address, message_id))

    def flaky(self, rate: float, seed: int = 0) -> None:
        """Give this share of the calls to Gmail or Graph a fault that a retry gets past."""
        self.faults.flaky_rate = rate
        self.faults.random.seed(seed)

    @abstractmethod
    def _close(self) -> None: ...

    def _find(self, address: str) -> Mailbox | None:
        return next((mailbox for mailbox in self._mailboxes if mailbox.answers_to(address)), None)
