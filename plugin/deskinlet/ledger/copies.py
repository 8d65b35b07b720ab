"""Which copies of a mail have gone to the host, and when two mails that are alike are one."""

from datetime import datetime, timedelta
from typing import NamedTuple, Self

from deskinlet.ledger.sql import Sql
from deskinlet.ledger.statements import slot
from deskinlet.ledger.tables import CopyRow, DeliveryRow, to_moment

BELIEVABLE_DATE = timedelta(days=7)
SAME_TIME = timedelta(minutes=10)

WITH_HASH = (
    CopyRow.select(
        *(CopyRow.position, CopyRow.delivery_id, CopyRow.bound_for),
        *(DeliveryRow.source_id, DeliveryRow.received_at, DeliveryRow.trace, DeliveryRow.resent_at, DeliveryRow.digest),
    )
    .join(DeliveryRow, on=DeliveryRow.id == CopyRow.delivery_id)
    .where(CopyRow.copy_hash == slot("copy_hash"))
    .order_by(CopyRow.position)
)


class Journey(NamedTuple):
    """How a mail came to us. It tells apart two sendings of the same words under the same Date and Message-ID."""

    source_id: int
    received_at: datetime
    trace: str | None
    resent_at: datetime | None
    digest: str | None

    @classmethod
    def of(cls, row: DeliveryRow) -> Self:
        return cls(row.source_id, row.received_at, row.trace, row.resent_at, row.digest)

    def repeats(self, first: "Journey", date: datetime | None) -> bool:
        """Say whether this mail and `first` are one sending that arrived twice. `date` is the Date that both have.

        The equal Date is proof only if it is near their arrival, since a device without a clock repeats its Date.
        Otherwise they must have arrived together, or by the same way.
        """
        if first.trace is None:
            return self._repeats_unknown(first, date)
        if self.resent_at != first.resent_at:
            return False
        date = self.resent_at or date
        if (first._is_near(date) and self._is_near(date)) or abs(self.received_at - first.received_at) <= SAME_TIME:
            return True
        # Without Received lines they are two only at one source and with a wrong Date, as a device's alarms are.
        return self.trace == first.trace and bool(
            self.trace or first._is_near(date) or self.source_id != first.source_id
        )

    def _repeats_unknown(self, first: "Journey", date: datetime | None) -> bool:
        """Decide as `repeats` does, for a `first` that version 2 of the ledger stored without a `trace`."""
        if self.resent_at and self.resent_at > first.received_at + SAME_TIME:
            return False
        same_bytes = self.digest == first.digest and bool(self.trace)
        return first._is_near(self.resent_at or date) or first._is_near(self.received_at) or same_bytes

    def _is_near(self, moment: datetime | None) -> bool:
        return moment is not None and abs(self.received_at - moment) <= BELIEVABLE_DATE


class Copy(NamedTuple):
    position: int
    delivery_id: int
    bound_for: str | None
    """The conversation that it named, before any redirect."""
    journey: Journey


class CopyRows:
    def __init__(self, sql: Sql) -> None:
        self._sql = sql

    def find(self, copy_hash: str) -> list[Copy]:
        """Every mail with this hash that the host was given."""
        found = self._sql.tuples(WITH_HASH, copy_hash=copy_hash)
        return [
            Copy(
                position, id, bound_for, Journey(source_id, to_moment(at), trace, resent and to_moment(resent), digest)
            )
            for position, id, bound_for, source_id, at, trace, resent, digest in found
        ]

    def deliveries(self, copies: list[Copy]) -> list[tuple[Copy, DeliveryRow]]:
        rows = {row.id: row for row in self._sql.with_ids(DeliveryRow, [each.delivery_id for each in copies])}
        return [(each, rows[each.delivery_id]) for each in copies if each.delivery_id in rows]

    def add(self, copy_hash: str, seen: list[Copy], delivery_id: int, bound_for: str | None) -> bool:
        """Note one more copy for the host. Returns False if another worker has noted one since `seen` was read.

        If that worker has yet to commit, this waits for it.
        """
        position = seen[-1].position + 1 if seen else 0
        columns = {"copy_hash": copy_hash, "position": position, "delivery_id": delivery_id, "bound_for": bound_for}
        if not self._sql.insert_if_absent(CopyRow, **columns):
            return False
        for earlier in seen:
            if earlier.delivery_id == delivery_id:
                self._sql.delete(CopyRow, {"copy_hash": copy_hash, "position": earlier.position})
        return True
