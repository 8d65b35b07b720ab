"""A mailbox's history: numbered records of change, which can show late and can expire."""

import random
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from operator import attrgetter

from deskinlet.testing.gmail.context import Context
from deskinlet.testing.gmail.messages import Message

# Each kind of change has one name in a request, and another in the reply.
KINDS = {
    "messageAdded": "messagesAdded",
    "messageDeleted": "messagesDeleted",
    "labelAdded": "labelsAdded",
    "labelRemoved": "labelsRemoved",
}


@dataclass(frozen=True, slots=True)
class Change:
    kind: str
    message: Message
    labels_then: tuple[str, ...]
    labels_changed: tuple[str, ...]


@dataclass(slots=True)
class Record:
    id: int
    previous_head: int
    shown_at: datetime
    changes: list[Change] = field(default_factory=list)


class History:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._records: list[Record] = []
        self._gaps = random.Random(0)
        self._shared: Record | None = None

    # This is fixed on first use rather than at creation, so that the quirk can still be set on a fixture's mailbox.
    @cached_property
    def oldest(self) -> int:
        return self._context.quirks.first_history_id

    @cached_property
    def head(self) -> int:
        return self.oldest

    @property
    def shown_head(self) -> int:
        """The head that clients are told, which waits for a record that lags."""
        shown = self._count_shown()
        if shown == len(self._records) or self._context.quirks.lagging_head_runs_ahead:
            return self.head
        return self._records[shown].previous_head

    def advance(self) -> int:
        self.head += self._gaps.randint(1, 9)
        return self.head

    def write(self, kind: str, message: Message, labels_changed: tuple[str, ...] = ()) -> None:
        record = self._shared or self._new_record()
        record.changes.append(Change(kind, message, message.labels, labels_changed))
        message.changed_in = record.id

    @contextmanager
    def one_record(self) -> Iterator[None]:
        outer, self._shared = self._shared, self._shared or self._new_record()
        try:
            yield
        finally:
            self._shared = outer

    def expire(self) -> None:
        # The head moves too: in an idle mailbox even the newest message's id stops working as a cursor.
        self.oldest = self.advance()
        self._records.clear()

    def between(self, after: int, through: int) -> Iterator[Record]:
        """The records with an id above `after` and up to `through`, except those that do not show yet."""
        start, stop = (bisect_right(self._records, bound, key=attrgetter("id")) for bound in (after, through))
        return (self._records[index] for index in range(start, min(stop, self._count_shown())))

    def _new_record(self) -> Record:
        shown_at = self._context.clock.now() + timedelta(seconds=self._context.quirks.history_lag)
        if self._records:
            shown_at = max(shown_at, self._records[-1].shown_at)
        self._records.append(Record(previous_head=self.head, id=self.advance(), shown_at=shown_at))
        return self._records[-1]

    def _count_shown(self) -> int:
        return bisect_right(self._records, self._context.clock.now(), key=attrgetter("shown_at"))
