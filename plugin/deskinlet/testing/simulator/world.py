"""What every part of one simulator shares."""

from dataclasses import dataclass, field
from threading import RLock

from deskinlet.clock import Clock
from deskinlet.testing.simulator.quirks import Quirks


@dataclass
class World:
    clock: Clock
    quirks: Quirks = field(default_factory=Quirks)
    lock: RLock = field(default_factory=RLock)
