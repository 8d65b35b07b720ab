"""Claims on single deliveries, and the fenced writes that end them."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from hashlib import sha256

from peewee import fn

from deskinlet import log
from deskinlet.arrival import Arrival
from deskinlet.clock import Clock
from deskinlet.errors import Fault
from deskinlet.ledger import states
from deskinlet.ledger.contents import Contents
from deskinlet.ledger.failures import Failure
from deskinlet.ledger.sources import Lease, new_id
from deskinlet.ledger.sql import Sql
from deskinlet.ledger.statements import slot
from deskinlet.ledger.tables import LIVE_PRIORITY, RETRY_PRIORITY, DeliveryRow, EventRow, SourceRow, State
from deskinlet.ledger.tallies import Tallies
from deskinlet.text import storable

FIRST_RETRY = timedelta(seconds=10)
LONGEST_RETRY = timedelta(minutes=15)
GIVE_UP_AFTER = timedelta(hours=72)
MIN_FAILURES = 8  # The first may have been dated by a slow clock, or followed by days without a worker.
MAX_LAPSES = 5

_DUE = (
    DeliveryRow.source_id == slot("source_id"),
    DeliveryRow.state == slot("state"),
    DeliveryRow.priority <= slot("lowest_priority"),
    DeliveryRow.due_at <= slot("now"),
)
ANY_DUE = DeliveryRow.select(DeliveryRow.id).where(*_DUE).limit(1)
NEXT_DUE = (
    DeliveryRow.select()
    .where(*_DUE)
    .order_by(DeliveryRow.priority, DeliveryRow.due_at, DeliveryRow.received_at, DeliveryRow.id)
    .limit(slot("limit"))
)
NEXT_NOT_HELD = NEXT_DUE.where(DeliveryRow.held_since.is_null())
UNTRIED = (
    DeliveryRow.select(DeliveryRow.id)
    .where(
        DeliveryRow.source_id == slot("source_id"),
        DeliveryRow.state == "accepted",
        DeliveryRow.due_at + 0 <= slot("now"),
        fn.COALESCE(DeliveryRow.failing_since, DeliveryRow.held_since).is_null()
        | (DeliveryRow.due_at <= slot("since")),
    )
    .limit(1)
)
TOLD = EventRow.select(EventRow.detail).where(
    EventRow.delivery_id == slot("id"), EventRow.cause == slot("cause"), EventRow.detail.is_null(False)
)


class LostClaim(Exception):
    """Another worker or an operator has taken the delivery over. Nothing more may be written for it."""


class KillsWorkers(Fault):
    pass


@dataclass(frozen=True)
class Claim:
    row: DeliveryRow
    """As it stood when it was claimed."""
    lease: Lease
    """The claim lasts as long as this does, and is void once another worker has taken it over."""
    id: str
    at: datetime

    @property
    def source(self) -> SourceRow:
        return self.lease.source

    @property
    def key(self) -> str:
        return self.source.key(self.row.provider_id)


class Claims:
    def __init__(self, sql: Sql, clock: Clock, contents: Contents, tallies: Tallies) -> None:
        self._sql = sql
        self._clock = clock
        self._contents = contents
        self._tallies = tallies

    def due(self, source_id: int, *, skip_held: bool = False) -> DeliveryRow | None:
        return self._sql.first(NEXT_NOT_HELD if skip_held else NEXT_DUE, **self._due(source_id, "accepted"), limit=1)

    def due_to_fetch(self, source_id: int, lowest_priority: int, limit: int) -> list[DeliveryRow]:
        return self._sql.rows(NEXT_DUE, **self._due(source_id, "listed", lowest_priority), limit=limit)

    def awaits_delivery(self, source_id: int) -> bool:
        return bool(self._sql.column(ANY_DUE, **self._due(source_id, "accepted")))

    def has_untried(self, source_id: int, since: datetime) -> bool:
        """Whether a source has due mail that has never failed, or that was due already at `since`."""
        return bool(self._sql.column(UNTRIED, source_id=source_id, since=since, now=self._clock.now()))

    def _due(self, source_id: int, state: State, lowest_priority: int = LIVE_PRIORITY) -> dict[str, object]:
        return {"source_id": source_id, "state": state, "lowest_priority": lowest_priority, "now": self._clock.now()}

    def take(self, row: DeliveryRow, lease: Lease) -> Claim | None:
        """Claim a row. None if it changed since it was read, or was given up. Raises if the lease is no longer ours."""
        claim = Claim(row, lease, new_id(), self._clock.now())
        unchanged = {name: getattr(row, name) for name in ("id", "state", "claim", "due_at", "attempts", "flags")}
        claimed: dict[str, object] = {"claim": claim.id, "attempts": row.attempts + 1}
        if row.claim is None:
            return claim if self._take(unchanged, lease, claimed) else None

        # After one crash a mail keeps its place. Should it lapse again, it will find itself behind the others.
        lapsed = {"lapses": row.lapses + 1, "due_at": lease.until, "priority": _retry_priority(row)}
        with self._sql.transaction():
            if not self._take(unchanged, lease, claimed | lapsed):
                return None
            self.note(claim, "lease-lapsed")
        if row.lapses + 1 < MAX_LAPSES:
            return claim
        self.give_up(
            claim, states.KILLS_WORKERS, KillsWorkers(f"{MAX_LAPSES} workers died or stalled on this message.")
        )
        return None

    def _take(self, unchanged: Mapping[str, object], lease: Lease, columns: Mapping[str, object]) -> bool:
        if self._sql.update(DeliveryRow, unchanged, lease.held, **columns):
            return True
        table, ours = lease.held
        if self._sql.get(table, **ours) is None:
            raise LostClaim
        return False

    def fetched(self, claim: Claim, mail: Arrival, *, too_old: bool) -> None:
        """Write the bytes of a listed mail. The caller owns the transaction."""
        now = self._clock.now()
        outcome = states.queued("accepted", now)
        if too_old:
            outcome |= states.settled("suppressed", states.BEFORE_START, now)
        facts = {
            "digest": sha256(mail.data).hexdigest(),
            "size": len(mail.data),
            "received_at": mail.received_at or now,
        }
        self.write(claim, {**outcome, **facts, **states.filed(mail.flags, mail.labels), "author": None})
        if claim.row.size is not None:
            self._contents.delete([claim.row.id])
        self._contents.write(claim.row.id, mail.data)
        if too_old:
            self._tallies.add("suppressed", claim.source.id)

    def settle(self, claim: Claim, state: State, reason: str | None, columns: Mapping[str, object]) -> None:
        """Write an outcome. The caller owns the transaction, and logs the outcome once that has committed."""
        reason = reason and storable(reason, 255)
        self.write(claim, {**states.settled(state, reason, self._clock.now()), "error": None, "cause": None, **columns})
        self._tallies.add(state, claim.source.id)

    def dismiss(self, claim: Claim, state: State, reason: str) -> None:
        """Settle a listed id that brought no mail."""
        with self._sql.transaction():
            self.settle(claim, state, reason, {"attempts": 0})
        self.log(claim, state, reason=reason)

    def fail(self, claim: Claim, reason: str, error: BaseException) -> None:
        """Set one delivery aside for a retry, or give it up once it has failed for too long."""
        row, now, failure = claim.row, self._clock.now(), self._failure(claim, error)
        failing_since = row.failing_since or now
        if now - failing_since >= GIVE_UP_AFTER and row.failures + 1 >= MIN_FAILURES:
            self.give_up(claim, reason, error)
            return
        hung = now - claim.at > (claim.lease.until - claim.at) / 2  # It would hold its source up again.
        wait = LONGEST_RETRY if hung else min(FIRST_RETRY * 2 ** min(row.failures, 10), LONGEST_RETRY)
        retry = {"claim": None, "due_at": now + wait, "priority": _retry_priority(row), "held_since": None, "lapses": 0}
        failed = {"reason": reason, "failures": row.failures + 1, "failing_since": failing_since}
        with self._sql.transaction():
            self.write(claim, {**retry, **failed, **failure.columns()})
            self.note(claim, "failed", failure)
            self._tallies.add("failed", claim.source.id)
        self.log(claim, "failed", logging.WARNING, **log.outline(error))

    def give_up(self, claim: Claim, reason: str, error: BaseException) -> None:
        failure = self._failure(claim, error)
        with self._sql.transaction():
            self.settle(claim, "dead", reason, failure.columns())
            self.note(claim, "dead", failure)
        self.log(claim, "dead", logging.ERROR, **log.outline(error))

    def hold(self, claim: Claim, error: BaseException, due_at: datetime | None) -> None:
        """Put a delivery back at the host's wish. It is no nearer to being a dead letter."""
        row, failure = claim.row, self._failure(claim, error)
        waiting = {"claim": None, "due_at": due_at, "failing_since": None, "failures": 0, "lapses": 0}
        held = {"reason": states.TRY_LATER, "held_since": row.held_since or self._clock.now()}
        with self._sql.transaction():
            self.write(claim, {**waiting, **held, **failure.columns()})
            if row.held_since is None:
                self.note(claim, "held", failure)
        self.log(claim, "held")

    def defer(self, claim: Claim, due_at: datetime, columns: Mapping[str, object]) -> None:
        """Have an answer wait for the mail that it answers. That is no attempt. The caller owns the transaction."""
        waiting = {"claim": None, "due_at": due_at, "attempts": claim.row.attempts, "lapses": 0}
        self.write(claim, {**waiting, "reason": states.AWAITS_PARENT, **columns})

    def give_back(self, claim: Claim, wait: timedelta | None = None) -> None:
        """Undo a claim that was stopped by something other than its message."""
        due_at = self._clock.now() + wait if wait else claim.row.due_at
        self.write(claim, {"claim": None, "due_at": due_at, "attempts": claim.row.attempts})

    def write(self, claim: Claim, columns: Mapping[str, object]) -> None:
        """The fence: every write for a claim needs its id, its lease, and the state in which it was taken."""
        fence = {"id": claim.row.id, "claim": claim.id, "state": claim.row.state}
        if not self._sql.update(DeliveryRow, fence, claim.lease.held, **columns):
            raise LostClaim

    def note(self, claim: Claim, kind: str, failure: Failure | None = None) -> None:
        """Add a line to the delivery's story."""
        event = {"delivery_id": claim.row.id, "at": self._clock.now(), "kind": kind, "claim": claim.id}
        if failure:
            told = self._sql.column(TOLD, id=claim.row.id, cause=failure.cause)
            event |= {"cause": failure.cause, "detail": failure.traceback if failure.is_news(told) else None}
        self._sql.insert(EventRow, **event)

    def noted(self, claim: Claim, kind: str) -> bool:
        return self._sql.get(EventRow, delivery_id=claim.row.id, claim=claim.id, kind=kind) is not None

    def failed_after_commit(self, claim: Claim, error: BaseException) -> None:
        failure = self._failure(claim, error)
        with self._sql.transaction():
            self._sql.update(
                DeliveryRow, {"id": claim.row.id, "state": "stored"}, reason="after-stored-failed", **failure.columns()
            )
            self.note(claim, "after-stored-failed", failure)
            self._tallies.add("after-stored-failed", claim.source.id)
        log.error("after-stored-failed", key=claim.key, source=claim.source.name, **log.outline(error))

    def _failure(self, claim: Claim, error: BaseException) -> Failure:
        row = self._sql.get(DeliveryRow, id=claim.row.id) or claim.row  # It may have been described since the claim.
        return Failure.of(error).for_mail(row.subject, row.author, row.author_name, row.reply_name)

    def log(self, claim: Claim, outcome: str, level: int = logging.INFO, **fields: object) -> None:
        attempt = claim.row.attempts + 1
        log.record(
            level, "delivery", outcome=outcome, key=claim.key, source=claim.source.name, attempt=attempt, **fields
        )


def _retry_priority(row: DeliveryRow) -> int:
    """A fetch with a recorded failure no longer holds the cursor back."""
    return max(row.priority, RETRY_PRIORITY) if row.state == "listed" else row.priority
