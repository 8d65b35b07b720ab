"""Keeps a mailbox under its provider's quota, across all workers, by a log of what was spent lately."""

import json
from datetime import UTC, datetime

from deskinlet.clock import Clock
from deskinlet.ledger.mailboxes import MailboxRows
from deskinlet.ledger.tables import MailboxRow
from deskinlet.transports.reader import Quota

LAG_SECONDS = 0.5  # The provider counts a call when it arrives, a little after we do.
LISTING_RESERVE = 20
LOG_ENTRIES = 60


class QuotaSpent(Exception):
    """The mailbox's quota allows the call only from `until` on."""

    def __init__(self, until: datetime) -> None:
        super().__init__()
        self.until = until


class NoBudget:
    """Allows every call. It serves a provider without a quota, and callers that cannot write to the ledger."""

    def spend(self, units: int, *, background: bool = False) -> None:
        pass


class Budget:
    def __init__(self, mailboxes: MailboxRows, mailbox: MailboxRow, quota: Quota, clock: Clock) -> None:
        self._mailboxes = mailboxes
        self._mailbox = mailbox
        self._quota = quota
        self._clock = clock

    def spend(self, units: int, *, background: bool = False) -> None:
        """Book a call's units before it is made, or raise `QuotaSpent`. A scan's calls are in the `background`."""
        mailbox, quota = self._mailbox, self._quota
        while True:
            stored = mailbox.spent_units
            now, window = round(self._clock.now().timestamp(), 3), quota.seconds + LAG_SECONDS
            spent = [(at, cost) for at, cost in json.loads(stored) if abs(now - at) < window]
            excess = sum(cost for _, cost in spent) + units - (_for_scans(quota) if background else quota.units)
            if excess > 0:
                raise QuotaSpent(datetime.fromtimestamp(_spent_at(spent, excess) + window + 0.001, UTC))
            step = quota.seconds / LOG_ENTRIES
            same_step = spent.pop()[1] if spent and spent[-1][0] // step == now // step else 0
            booked = json.dumps([*spent, (now, same_step + units)])
            if self._mailboxes.change(mailbox.source_id, {"spent_units": stored}, spent_units=booked):
                mailbox.spent_units = booked
                return
            mailbox.spent_units = self._mailboxes.get(mailbox.source_id).spent_units


def seconds_to_fetch(quota: Quota | None, messages: int) -> int:
    return round(quota.seconds * messages * quota.fetch_units / _for_scans(quota)) if quota else 0


def _for_scans(quota: Quota) -> int:
    """Return the units that scans may spend: the quota, less enough to list and fetch one live mail at once."""
    return quota.units - quota.fetch_units - LISTING_RESERVE


def _spent_at(spent: list[tuple[float, int]], units: int) -> float:
    """Return the time of the log's entry at which, counting from the oldest, `units` have been spent."""
    while (units := units - spent[0][1]) > 0:
        spent = spent[1:]
    return spent[0][0]
