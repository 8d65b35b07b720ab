"""Runs the checks, and tells the host of each problem as it starts and as it ends."""

from collections.abc import Collection

from deskinlet import log
from deskinlet.clock import Clock
from deskinlet.jobs.checks import OF_THE_INSTALLATION, Checks, FailedCheck
from deskinlet.ledger import Ledger
from deskinlet.pipeline.host import Host
from deskinlet.settings import Settings
from deskinlet_hostapi import Alert


class Health:
    def __init__(self, ledger: Ledger, host: Host, settings: Settings, clock: Clock) -> None:
        self.checks = Checks(ledger, settings, clock)
        self._ledger = ledger
        self._host = host

    def review(self) -> None:
        """Tell `on_alert` of each change once, whichever process sees it first, and sum up the past hours."""
        self._tell_changes(self.checks.failed(explained=lambda _: ()))
        self._ledger.tallies.sum_up()

    def try_to_alert(self) -> None:
        """Tell `on_alert` of each change, unless the database refuses the note that it was told."""
        self._try_to_tell(self.checks.failed(explained=lambda _: ()))

    def glance(self, limit: int) -> list[FailedCheck]:
        """Run the checks, for `limit` sources of each. `on_alert` is told only of a stopped sweep or a wrong clock."""
        failed = self.checks.failed(limit=limit)
        self._try_to_tell([each for each in failed if each.code in OF_THE_INSTALLATION], OF_THE_INSTALLATION)
        return failed

    def _try_to_tell(self, failed: list[FailedCheck], codes: Collection[str] = ()) -> None:
        """Tell `on_alert` of the changes, or leave that to a later review if the database is read-only."""
        try:
            self._tell_changes(failed, codes)
        except Exception as error:  # Each driver and framework has its own class for a refused write.
            log.warning("alert-not-recorded", error=type(error).__name__)

    def _tell_changes(self, failed: list[FailedCheck], codes: Collection[str] = ()) -> None:
        current = {(check.code, source_id) for check in failed for source_id in check.ids}
        for code, source_id in sorted(current ^ self._ledger.health.alerts(codes)):
            self._tell(code, source_id, active=(code, source_id) in current)

    def _tell(self, code: str, source_id: int, *, active: bool) -> None:
        rows = self._ledger.health
        with self._ledger.transaction():  # On PostgreSQL, a refused write would spoil a transaction of the host's.
            if not rows.set_alert(code, source_id, active=active):
                return
        source = self._ledger.sources.get(source_id).value if source_id else None
        (log.warning if active else log.info)("alert", code=code, source=source and source.name, active=active)
        try:
            self._host.alert(Alert(code, source=source, active=active))
        except Exception as error:
            log.error("on-alert-failed", code=code, **log.outline(error))
            rows.set_alert(code, source_id, active=not active)  # So that the next review tells it again.
