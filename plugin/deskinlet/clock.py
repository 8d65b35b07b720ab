"""The one source of time, so that tests can move it."""

import time
from datetime import UTC, datetime


class Clock:
    def now(self) -> datetime:
        return datetime.now(UTC)

    def sleep(self, seconds: float) -> None:
        """For commands that wait. A job never sleeps; it sets a due time."""
        time.sleep(seconds)
