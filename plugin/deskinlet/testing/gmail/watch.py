"""A mailbox's watch: whether a change is pushed."""

from collections.abc import Iterable
from datetime import timedelta

from deskinlet.clock import EPOCH
from deskinlet.testing.gmail.context import Context
from deskinlet.testing.gmail.refusals import WATCH_CLASH, Refused

LIFETIME = timedelta(days=7)


class Watch:
    def __init__(self, context: Context) -> None:
        self.expires_at = EPOCH
        self.clashing = False
        self._context = context
        self._labels: frozenset[str] = frozenset()
        self._exclude = False
        self._pushed_at = EPOCH

    @property
    def live(self) -> bool:
        return self._context.clock.now() < self.expires_at

    def start(self, labels: Iterable[str], *, exclude: bool) -> None:
        if self.clashing or (self.live and self._context.quirks.renewal_needs_stop):
            raise Refused(WATCH_CLASH)
        self.expires_at = self._context.clock.now() + LIFETIME
        self._labels, self._exclude = frozenset(labels), exclude

    def stop(self) -> None:
        self.expires_at = EPOCH
        self.clashing = False

    def covers(self, labels: Iterable[str]) -> bool:
        """Whether a change to a message with these labels is pushed."""
        return self.live and (not self._labels or self._labels.isdisjoint(labels) == self._exclude)

    def admit_push(self) -> bool:
        """Count a push against the rate limit, and say whether it goes out. Gmail drops the excess for good."""
        now = self._context.clock.now()
        if self._context.quirks.one_push_per_second and now - self._pushed_at < timedelta(seconds=1):
            return False
        self._pushed_at = now
        return True
