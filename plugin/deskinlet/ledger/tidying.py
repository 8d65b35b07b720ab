"""Which of a mailbox's mail is to be tidied, and when. Only mail that the host has, or that was erased, ever is.

A mail's work is queued when it is stored, and is ripe once it is as old as the operator asked.
"""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Any

from peewee import SQL, Case, Value, fn

from deskinlet.clock import EPOCH, Clock
from deskinlet.ledger import duties, states
from deskinlet.ledger.queue import DUE, Claim, Queue
from deskinlet.ledger.sql import Sql
from deskinlet.ledger.statements import slot
from deskinlet.ledger.tables import (
    LIVE_PRIORITY,
    MILLISECOND,
    RETRY_PRIORITY,
    DeliveryRow,
    EventRow,
    MailboxRow,
    SourceRow,
    WorkRow,
    to_stored,
)

BATCH = 5000
NOT_TIDIED = "not-tidied"
DONE = {"mark-read": "marked-read", "move": "moved", "delete": "deleted"}
"""The line of a mail's story for each action."""

# Where there is no wait, the time of storing does not count, since a clock that ran ahead may have set it.
_ANY_TIME = 2**62
_RIPE = (
    WorkRow.kind == "tidy",
    WorkRow.source_id == SourceRow.id,
    WorkRow.priority.in_([LIVE_PRIORITY, RETRY_PRIORITY]),
    WorkRow.position <= Case(None, [(SourceRow.tidy_after > 0, slot("now") - SourceRow.tidy_after)], _ANY_TIME),
    DUE,
)
# In the order of the queue's index, only ripe work is read. A month of mail may be waiting behind it.
_FIRST_RIPE = WorkRow.select(WorkRow.subject_id).where(*_RIPE).order_by(WorkRow.priority, WorkRow.position).limit(1)
# While reading fails, tidying would only add to the provider's load, or repeat a refused password.
_READ_WELL = MailboxRow.select(SQL("1")).where(
    MailboxRow.source_id == SourceRow.id, MailboxRow.state == "active", MailboxRow.failures == 0
)
SOURCES_DUE = SourceRow.select(SourceRow.id).where(
    SourceRow.tidy_action > "",
    fn.EXISTS(_READ_WELL),
    duties.is_free("tidy", SourceRow.id),
    Value(_FIRST_RIPE, unpack=False).is_null(False),
)
NEXT_RIPE = (
    WorkRow.select(WorkRow, DeliveryRow)
    .join(DeliveryRow, on=DeliveryRow.id == WorkRow.subject_id)
    .where(WorkRow.kind == "tidy", WorkRow.source_id == slot("source_id"), _RIPE[2], DUE)
    .where(WorkRow.position <= slot("stored_by"))
    .order_by(WorkRow.priority, WorkRow.position, WorkRow.subject_id)
    .limit(slot("limit"))
)


def covered(action: str) -> Any:
    """Return the condition for mail that this action may touch, as far as the ledger knows where it lies."""
    is_copy = (DeliveryRow.state == "suppressed") & (DeliveryRow.reason == states.DUPLICATE) & ~DeliveryRow.vetoed
    # A copy does not name its first mail, but shares its conversation. A replay says that the host may have lost that.
    other = DeliveryRow.alias()
    lacking = other.select(SQL("1")).where(
        other.conversation_hash == DeliveryRow.conversation_hash, other.replayed, other.state != "stored"
    )
    wanted = (DeliveryRow.state == "stored") | (is_copy & ~fn.EXISTS(lacking))
    if action == "delete":
        wanted |= DeliveryRow.erased
    if action == "move":
        wanted &= DeliveryRow.flags.contains("inbox")
    for flag in ("sent", "draft", "junk", "trash"):
        wanted &= ~DeliveryRow.flags.contains(flag)
    return wanted & ~DeliveryRow.outgoing & DeliveryRow.digest.is_null(False) & ~DeliveryRow.tidied.contains(action)


class TidyRows:
    def __init__(self, sql: Sql, clock: Clock, queue: Queue, duty_rows: duties.Duties) -> None:
        self._sql = sql
        self._clock = clock
        self._queue = queue
        self._duties = duty_rows

    def set(self, source: SourceRow, action: str | None, folder: str | None, after: timedelta) -> None:
        """Change a mailbox's setting, stop a worker that is carrying out the old one, and queue its mail anew."""
        setting = {"tidy_action": action, "tidy_folder": folder, "tidy_after": after // MILLISECOND if action else None}
        with self._sql.transaction():
            self._sql.update(SourceRow, {"id": source.id}, **setting)
            self._duties.reset("tidy", source.id)
            if action != source.tidy_action:
                self._queue.remove_all("tidy", source.id)
        source.update_from(setting)
        self.catch_up(source)

    def catch_up(self, source: SourceRow) -> None:
        """Queue each mail that the setting covers, and that is not queued yet."""
        if not (action := source.tidy_action):
            return
        now, after = to_stored(self._clock.now()), 0
        values = {"kind": "tidy", "priority": LIVE_PRIORITY, "queued_at": now, "due_at": now}
        values |= dict.fromkeys(("attempts", "lapses", "failures"), 0)
        columns: dict[str, Any] = {name: Value(value, converter=False) for name, value in values.items()}
        columns |= {"subject_id": DeliveryRow.id, "source_id": DeliveryRow.source_id, "position": _position(action)}
        mail = DeliveryRow.select(DeliveryRow.id).where(DeliveryRow.source_id == source.id, covered(action))
        while ids := self._sql.column(mail.where(DeliveryRow.id > after).order_by(DeliveryRow.id).limit(BATCH)):
            some = mail.select(*columns.values()).where(DeliveryRow.id.between(ids[0], after := ids[-1]))
            self._sql.run(WorkRow.insert_from(some, list(columns)).on_conflict_ignore())

    def count(self, source: SourceRow, action: str, stored_by: datetime) -> tuple[int, int]:
        """Count the mail that a setting would cover: what is ripe, and what is not yet."""
        is_ripe = Case(None, [(_position(action) <= to_stored(stored_by), 1)], 0)
        query = DeliveryRow.select(fn.COUNT(SQL("*")), fn.SUM(is_ripe))
        ((mails, ripe),) = self._sql.tuples(query.where(DeliveryRow.source_id == source.id, covered(action)))
        return int(ripe or 0), mails - int(ripe or 0)

    def offer(self, source: SourceRow, delivery_id: int) -> None:
        """Queue a mail that has just been stored, or found to be a copy, if its mailbox is tidied."""
        if source.tidy_action:
            self._queue.remove("tidy", delivery_id)  # A replay stores a mail again, and its days begin anew.
            self._queue.add("tidy", delivery_id, source.id, self._clock.now(), LIVE_PRIORITY)

    def offer_erased(self, source_id: int, delivery_id: int) -> None:
        if self._sql.get(SourceRow, id=source_id, tidy_action="delete"):
            self._queue.remove("tidy", delivery_id)
            self._queue.add("tidy", delivery_id, source_id, EPOCH, LIVE_PRIORITY)

    def sources_due(self) -> list[int]:
        return self._sql.column(SOURCES_DUE, **self._queue.times() | self._duties.times())

    def ripe(self, source: SourceRow, limit: int) -> list[tuple[WorkRow, DeliveryRow]]:
        stored_by = self._clock.now() - MILLISECOND * source.tidy_after if source.tidy_after else _ANY_TIME
        asked = {"source_id": source.id, "stored_by": stored_by, "limit": limit, **self._queue.times()}
        return self._sql.pairs(NEXT_RIPE, WorkRow, DeliveryRow, **asked)

    def covered_among(self, action: str, ids: Collection[int]) -> frozenset[int]:
        query = DeliveryRow.select(DeliveryRow.id).where(DeliveryRow.id.in_(list(ids)), covered(action))
        return frozenset(self._sql.column(query))

    def finish(self, claim: Claim[DeliveryRow], action: str, *, touched: bool) -> None:
        """End a mail's tidying, and note in its story whether it was `touched`. The caller owns the transaction."""
        row = claim.row
        self._queue.finish(claim)
        self._sql.update(DeliveryRow, {"id": row.id}, tidied=f"{row.tidied} {action}".strip())
        line = DONE[action] if touched else NOT_TIDIED
        self._sql.insert(EventRow, delivery_id=row.id, at=self._clock.now(), kind=line)


def _position(action: str) -> Any:
    """Return the SQL for the time from which a mail's `--after` days count. Erased mail is deleted at once."""
    return (
        Case(None, [(DeliveryRow.erased, 0)], DeliveryRow.settled_at) if action == "delete" else DeliveryRow.settled_at
    )
