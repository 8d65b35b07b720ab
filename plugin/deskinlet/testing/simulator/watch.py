"""A mailbox's watch: whether a change is announced."""

from collections.abc import Iterable
from datetime import timedelta

from deskinlet.testing.simulator.messages import EPOCH
from deskinlet.testing.simulator.refusals import WATCH_CLASH, Refused
from deskinlet.testing.simulator.world import World

LIFETIME = timedelta(days=7)


class Watch:
    def __init__(self, world: World) -> None:
        self.expires_at = EPOCH
        self.clashing = False
        self._world = world
        self._labels: frozenset[str] = frozenset()
        self._exclude = False
        self._announced_at = EPOCH

    @property
    def live(self) -> bool:
        return self._world.clock.now() < self.expires_at

    def start(self, labels: Iterable[str], *, exclude: bool) -> None:
        if self.clashing or (self.live and self._world.quirks.renewal_needs_stop):
            raise Refused(WATCH_CLASH)
        self.expires_at = self._world.clock.now() + LIFETIME
        self._labels, self._exclude = frozenset(labels), exclude

    def stop(self) -> None:
        self.expires_at = EPOCH
        self.clashing = False

    def covers(self, labels: Iterable[str]) -> bool:
        return self.live and (not self._labels or self._labels.isdisjoint(labels) == self._exclude)

    def take_turn(self) -> bool:
        """Whether a push may go now. Gmail drops the excess; it does not send it later."""
        now = self._world.clock.now()
        if self._world.quirks.one_push_per_second and now - self._announced_at < timedelta(seconds=1):
            return False
        self._announced_at = now
        return True
