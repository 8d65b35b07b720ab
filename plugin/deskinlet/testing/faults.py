"""Faults that a test has planned or left to chance, and which calls meet them."""

import random
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol


class Addressed(Protocol):
    address: str

    def answers_to(self, address: str) -> bool: ...


@dataclass
class Fault:
    method: str
    name: str
    times: int | None
    after: int
    address: str | None
    message_id: str | None


class FaultPlan:
    methods: ClassVar[Collection[str]]
    names: ClassVar[Collection[str]]
    transient: ClassVar[Sequence[str]]

    def __init__(self) -> None:
        self.planned: list[Fault] = []
        self.flaky_rate = 0.0
        self.random = random.Random(0)

    def add(self, fault: Fault) -> None:
        if fault.method not in self.methods:
            raise ValueError(f"No method is called {fault.method!r}. Choose from {', '.join(self.methods)}.")
        if fault.name not in self.names:
            raise ValueError(f"No fault is called {fault.name!r}. Choose from {', '.join(self.names)}.")
        self.planned.append(fault)

    def due(
        self, methods: Collection[str], mailbox: Addressed | None, message_id: str | None, skip: Collection[str] = ()
    ) -> str | None:
        """Count a call against the plan, and name the fault that it meets."""
        for fault in self.planned:
            if fault.times == 0 or fault.name in skip or fault.method not in methods:
                continue
            in_mailbox = fault.address is None or (mailbox and mailbox.answers_to(fault.address))
            if not in_mailbox or fault.message_id not in (None, message_id):
                continue
            if fault.after:
                fault.after -= 1
                continue
            if fault.times is not None:
                fault.times -= 1
            return fault.name
        return None

    def by_chance(self) -> str | None:
        return self.random.choice(self.transient) if self.random.random() < self.flaky_rate else None
