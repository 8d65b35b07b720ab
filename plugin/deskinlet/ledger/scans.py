"""Scans of a mailbox between two times. They are rows, so any worker can carry one on."""

from datetime import datetime
from functools import reduce
from operator import or_
from typing import Literal

from peewee import fn

from deskinlet.clock import Clock
from deskinlet.ledger import states
from deskinlet.ledger.mailboxes import LostLease
from deskinlet.ledger.sql import Sql
from deskinlet.ledger.statements import slot
from deskinlet.ledger.tables import DeliveryRow, EventRow, MailboxRow, ScanRow, WorkRow

ScanKind = Literal["audit", "backfill", "rebaseline"]
STAGES = ScanRow.STAGES

OPEN = ScanRow.select().where(ScanRow.source_id == slot("id"), ScanRow.stage.in_(STAGES[:-1])).order_by(ScanRow.id)
_COUNT = DeliveryRow.select(fn.COUNT(DeliveryRow.id)).where(DeliveryRow.scan_id == slot("id"))
_BESIDE_THE_POINT = (states.BEFORE_START, states.NOT_FOUND, *states.NOT_MAIL)
COUNT_UNTRIED = _COUNT.where(DeliveryRow.state == "listed", DeliveryRow.error.is_null())
COUNT_FOUND = _COUNT.where(DeliveryRow.reason.is_null() | DeliveryRow.reason.not_in(_BESIDE_THE_POINT))


class ScanRows:
    def __init__(self, sql: Sql, clock: Clock) -> None:
        self._sql = sql
        self._clock = clock

    def open(
        self, source_id: int, kind: ScanKind, since: datetime, until: datetime | None, head: str | None = None
    ) -> ScanRow:
        """Begin a scan, or find the unfinished one that an interrupted command left."""
        same = {"source_id": source_id, "kind": kind, "since": since, "until": until, "head": head}
        for stage in STAGES[:-1]:
            if scan := self._sql.get(ScanRow, **same, stage=stage):
                return scan
        with self._sql.transaction():
            self._sql.insert(ScanRow, **same, stage=STAGES[0], started_at=self._clock.now())
            return self.unfinished(source_id)[-1]

    def get(self, scan_id: int) -> ScanRow:
        scan = self._sql.get(ScanRow, id=scan_id)
        assert scan
        return scan

    def unfinished(self, source_id: int) -> list[ScanRow]:
        return self._sql.rows(OPEN, id=source_id)

    def advance(self, scan: ScanRow, **changes: object) -> None:
        """Note how far a scan has come. If an operator has cancelled it, this raises, which rolls the page back."""
        if not self._sql.update(ScanRow, {"id": scan.id, "stage": scan.stage}, **changes):
            raise LostLease
        scan.update_from(changes)

    def cancel_backfills(self, source_id: int) -> int:
        """End a mailbox's backfills, undo the listing of the mail that they had yet to fetch, and count that mail."""
        with self._sql.transaction():
            return sum(self._cancel(scan) for scan in self.unfinished(source_id) if scan.kind == "backfill")

    def _cancel(self, scan: ScanRow) -> int:
        self._sql.update(ScanRow, {"id": scan.id}, stage="done")
        # If `connect --since` began it, move the start forward too, or the next audit would bring the same mail.
        self._sql.update(MailboxRow, {"source_id": scan.source_id, "start": scan.since}, start=scan.started_at)
        planned = (DeliveryRow.scan_id == scan.id, DeliveryRow.state == "listed", DeliveryRow.origin == "backfill")
        fetches = WorkRow.subject_id.in_(DeliveryRow.select(DeliveryRow.id).where(*planned))
        self._sql.run(WorkRow.delete().where(WorkRow.kind == "fetch", fetches))
        # Delete the unfetched rows that it added, or a poll would take their mail for known and skip it.
        added = (*planned, DeliveryRow.recorded_at >= scan.started_at, DeliveryRow.digest.is_null())
        self._sql.run(
            EventRow.delete().where(EventRow.delivery_id.in_(DeliveryRow.select(DeliveryRow.id).where(*added)))
        )
        count = self._sql.run(DeliveryRow.delete().where(*added))
        too_old = states.settled("suppressed", states.BEFORE_START, self._clock.now())
        count += self._sql.run(DeliveryRow.update(too_old).where(*planned, DeliveryRow.digest.is_null(False)))
        return count + self._sql.run(
            DeliveryRow.update(states.settled("gone", states.NOT_FOUND, self._clock.now())).where(*planned)
        )

    def credit(self, scan: ScanRow, delivery_id: int) -> None:
        """Count a known mail among those that this scan found."""
        self._sql.update(DeliveryRow, {"id": delivery_id}, scan_id=scan.id)

    def untried(self, scan: ScanRow) -> int:
        """How many of the scan's ids still wait for their first fetch."""
        return int(self._sql.column(COUNT_UNTRIED, id=scan.id)[0])

    def found(self, scan: ScanRow) -> int:
        """Count the mails that a scan found and the ledger lacked.

        A provider's search also lists drafts and mail from before the start, which do not count.
        """
        return int(self._sql.column(COUNT_FOUND, id=scan.id)[0])

    def holds_set_aside(self, source_id: int, since: datetime) -> bool:
        """Whether any mail that arrived since then is, or may yet be, suppressed for lying in Spam, Trash or Drafts."""
        query = DeliveryRow.select(DeliveryRow.id).where(
            DeliveryRow.source_id == source_id,
            DeliveryRow.received_at >= since,
            DeliveryRow.reason.in_((states.SPAM, states.DRAFT)) | DeliveryRow.state.in_(("accepted", "dead")),
            reduce(or_, map(DeliveryRow.flags.contains, ("junk", "trash", "draft"))),
        )
        return bool(self._sql.column(query.limit(1)))
