"""The columns that go with each change of state. Every one clears the claim, and so fences off its holder."""

from collections.abc import Iterable
from datetime import datetime
from urllib.parse import quote

from deskinlet.arrival import SPAM_FLAGS, Flag
from deskinlet.ledger.tables import LIVE_PRIORITY, DeliveryRow, State

MAX_LABELS = 50

SPAM = "spam"
OWN_MESSAGE = "own-message"
DUPLICATE = "duplicate"
COMMITTED_EARLY = "committed-early"  # The host may hold such mail, so sending it again may double it.
TRY_LATER = "try-later"
AWAITS_PARENT = "awaits-parent"
KILLS_WORKERS = "kills-workers"
NOT_FOUND = "not-found"
BEFORE_START = "before-start"
DRAFT = "draft"
NOT_MAIL = (DRAFT, "chat", "scheduled")
KEPT_AS_SPAM = {"state": "suppressed", "reason": SPAM, "vetoed": False}


def is_spam(row: DeliveryRow) -> bool:
    return not SPAM_FLAGS.isdisjoint(row.flag_set)


def is_set_aside(flags: frozenset[Flag]) -> bool:
    return bool(flags & {*SPAM_FLAGS, "draft"})


def filed(flags: Iterable[Flag], labels: Iterable[str]) -> dict[str, object]:
    """Where a mail lies in its mailbox."""
    words = (quote(label[:100], errors="replace") for label in sorted(labels)[:MAX_LABELS])
    return {"flags": " ".join(sorted(flags)), "labels": " ".join(words)}


def needs_fetch(row: DeliveryRow) -> bool:
    return row.size is None or row.state in ("listed", "gone")


def was_no_mail(row: DeliveryRow) -> bool:
    """A draft, a chat or a scheduled send when it was fetched. The same id may be sent later."""
    return row.state == "suppressed" and row.reason in NOT_MAIL and row.digest is None


def queued(state: State, now: datetime, priority: int = LIVE_PRIORITY) -> dict[str, object]:
    """Waiting to be fetched or delivered, with a clean slate."""
    return {
        "state": state,
        "reason": None,
        "vetoed": False,
        "claim": None,
        "priority": priority,
        "queued_at": now,
        "due_at": now,
        "attempts": 0,
        "failures": 0,
        "lapses": 0,
        "waits_renewed": 0,
        "failing_since": None,
        "held_since": None,
        "error": None,
        "cause": None,
        "settled_at": None,
        "purge_from": None,
    }


def settled(state: State, reason: str | None, now: datetime) -> dict[str, object]:
    return {
        "state": state,
        "reason": reason,
        "claim": None,
        "due_at": None,
        "held_since": None,
        "settled_at": now,
        "purge_from": None if state == "dead" else now,
    }
