"""A delivery's states and reasons, and the columns that go with each."""

from collections.abc import Iterable
from datetime import datetime
from urllib.parse import quote

from deskinlet.arrival import SPAM_FLAGS, Flag
from deskinlet.ledger.tables import DeliveryRow, State, WorkKind

WORK: dict[str, WorkKind] = {"listed": "fetch", "accepted": "deliver"}
"""The work that is pending in each state. A delivery in any other is settled."""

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
MOVED = "moved"
DRAFT = "draft"
NOT_MAIL = (DRAFT, "chat", "scheduled")
ERASED = "erased"
WRITTEN_HERE = (OWN_MESSAGE, DRAFT)
AUTO_REPLY_LIMIT = "auto-reply-limit"  # This is an event in a delivery's story, and never its reason.


def is_set_aside(flags: frozenset[Flag]) -> bool:
    """Whether these flags put a mail in Spam, Trash or Drafts."""
    return not flags.isdisjoint((*SPAM_FLAGS, "draft"))


def standing(flags: frozenset[Flag]) -> tuple[bool, ...]:
    """Rank a place where a mail lies, for when it lies in several.

    A place outside spam ranks highest, then one outside drafts, then Sent, then the inbox.
    """
    return flags.isdisjoint(SPAM_FLAGS), "draft" not in flags, "sent" in flags, "inbox" in flags


def is_better_filed(now: frozenset[Flag], before: frozenset[Flag]) -> bool:
    """Whether a mail now lies outside spam and in a better place than before, so that the gate must look again."""
    return now.isdisjoint(SPAM_FLAGS) and standing(now) > standing(before)


def was_written_here(row: DeliveryRow) -> bool:
    """Whether the mailbox sent a mail, or may have."""
    return "sent" in row.flag_set or (row.reason == DRAFT and not row.vetoed)


def is_kept_for_its_filing(row: DeliveryRow) -> bool:
    """Whether the gate has suppressed a mail as spam or a draft, which a move to another folder can undo."""
    return row.state == "suppressed" and row.reason in (SPAM, DRAFT) and not row.vetoed


def filed(flags: Iterable[Flag], labels: Iterable[str]) -> dict[str, object]:
    """The columns that say where a mail lies in its mailbox."""
    words = (quote(label[:100], errors="replace") for label in sorted(labels)[:MAX_LABELS])
    return {"flags": " ".join(sorted(flags)), "labels": " ".join(words)}


def needs_fetch(row: DeliveryRow) -> bool:
    return row.size is None or row.state in ("listed", "gone")


def was_no_mail(row: DeliveryRow) -> bool:
    """Whether it was a draft, a chat or a scheduled send when it was fetched. The same id may be sent later."""
    return row.state == "suppressed" and row.reason in NOT_MAIL and row.digest is None


def queued(state: State) -> dict[str, object]:
    """The columns of a mail that waits to be fetched or delivered, with a clean slate."""
    cleared = dict.fromkeys(("reason", "error", "cause", "settled_at", "purge_from"))
    return {"state": state, "vetoed": False, "attempts": 0, **cleared}


def settled(state: State, reason: str | None, now: datetime) -> dict[str, object]:
    return {"state": state, "reason": reason, "settled_at": now, "purge_from": None if state == "dead" else now}
