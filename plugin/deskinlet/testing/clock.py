"""A clock that moves only when told to."""

from datetime import UTC, datetime, timedelta

from deskinlet.clock import Clock


class ManualClock(Clock):
    def __init__(self, start: datetime | None = None) -> None:
        self._now = start or datetime.now(UTC).replace(microsecond=0)

    def now(self) -> datetime:
        return self._now

    def advance(self, seconds: float = 0, *, minutes: float = 0, hours: float = 0, days: float = 0) -> None:
        self._now += timedelta(seconds=seconds, minutes=minutes, hours=hours, days=days)

    def sleep(self, seconds: float) -> None:
        self.advance(seconds)
