"""Finds deliveries for operators, and turns their rows into the values that commands and the console show."""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import reduce
from operator import and_
from typing import Any, Self

from peewee import chunked, fn

from deskinlet.errors import NotFound
from deskinlet.ledger import states
from deskinlet.ledger.contents import stored_address
from deskinlet.ledger.hashes import conversation_hash
from deskinlet.ledger.queue import Queue
from deskinlet.ledger.repairs import dead_of
from deskinlet.ledger.search import Search, has_words
from deskinlet.ledger.sources import of_tenant
from deskinlet.ledger.sql import Sql
from deskinlet.ledger.tables import DeliveryRow, EventRow, SourceRow, WorkRow
from deskinlet.text import short_hash, spellings, storable
from deskinlet_hostapi import Address

TRASH = "trash"
MOST_QUERIES = 20
CHECKED_AT_ONCE = 500
RARE_STATES = ("listed", "accepted", "dead", "gone")

_IN_TRASH = (DeliveryRow.reason == states.SPAM) & ~DeliveryRow.vetoed & ~DeliveryRow.flags.contains("junk")


@dataclass(frozen=True, kw_only=True)
class Delivery:
    key: str
    source: str
    source_kind: str
    tenant: str
    provider_id: str
    state: str
    reason: str | None
    vetoed: bool
    """Whether it was the host that suppressed it."""
    origin: str
    labels: tuple[str, ...]
    flags: tuple[str, ...]
    attempts: int
    error: str | None
    next_attempt_at: datetime | None
    received_at: datetime
    recorded_at: datetime
    settled_at: datetime | None
    size: int | None
    """None when the ledger holds no bytes for it."""
    author: str | None
    author_name: str | None
    reply_address: str | None
    sender: Address | None
    """Whom an answer goes to: the author, or whoever Reply-To names instead. Anybody can name anybody there."""
    date: datetime | None
    """The mail's own Date, in UTC."""
    subject: str | None
    message_id: str | None
    delivered_to: str | None
    basis: str | None
    private: str | None
    conversation_id: str | None
    entry_id: str | None

    @property
    def shown_reason(self) -> str | None:
        """The reason as people are told it. Mail in Trash is suppressed as spam, but nobody has called it that."""
        in_trash = self.reason == states.SPAM and not self.vetoed and "junk" not in self.flags
        return TRASH if in_trash else self.reason

    @property
    def shown_author(self) -> Address | None:
        """Who wrote it, as From says."""
        if not self.shown_reply_to:
            return self.sender
        return Address(self.author_name or "", address=self.author or "") if self.author or self.author_name else None

    @property
    def shown_reply_to(self) -> Address | None:
        """Whom an answer goes to, if that is not the author."""
        return self.sender if self.reply_address not in (None, self.author) else None

    @property
    def is_duplicate(self) -> bool:
        return self.state == "suppressed" and self.reason == states.DUPLICATE and not self.vetoed

    @classmethod
    def of(cls, row: DeliveryRow, source: SourceRow, work: WorkRow | None) -> Self:
        derived: dict[str, Any] = {
            "key": source.key(row.provider_id),
            "source": source.name,
            "source_kind": source.kind,
            "tenant": source.tenant,
            "labels": tuple(sorted(row.label_set)),
            "attempts": (work or row).attempts,
            "next_attempt_at": work and max(work.due_at, source.held_until if work.kind == "deliver" else work.due_at),
            "author": row.author or None,
            "reply_address": row.reply_address or None,
            "sender": _sender(row),
            "flags": tuple(sorted(row.flag_set)),
        }
        return cls(**derived, **{name: getattr(row, name) for name in cls.__dataclass_fields__.keys() - derived})


@dataclass(frozen=True, kw_only=True)
class Event:
    at: datetime
    kind: str
    detail: str | None


@dataclass(frozen=True, kw_only=True)
class Filter:
    words: str | None = None
    state: str | None = None
    source_ids: list[int] | None = None
    tenant: str | None = None
    author: str | None = None
    sender: str | None = None
    from_address: str | None = None
    message_id: str | None = None
    conversation: str | None = None
    subject: str | None = None
    reason: str | None = None
    cause: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    own: bool = True


class Records:
    def __init__(self, sql: Sql, queue: Queue) -> None:
        self._sql = sql
        self._queue = queue
        self._search = Search(sql)

    def find(self, key: str, tenant: str | None) -> tuple[DeliveryRow, SourceRow]:
        """Find a delivery by its key, or by as much of its beginning as names only one."""
        kind, _, rest = storable(key).strip().partition("-")
        name_hash, _, provider_id = rest.partition("-")
        source = self._sql.get(SourceRow, namespace=f"{kind}-{name_hash}")
        source = source if source and tenant in (None, source.tenant) else None
        row = source and self._sql.get(DeliveryRow, source_id=source.id, provider_id=provider_id)
        if source and not row and provider_id:
            starting = (DeliveryRow.source_id == source.id, DeliveryRow.provider_id.startswith(provider_id))
            rows = self._sql.rows(DeliveryRow.select().where(*starting).limit(10))
            rows = [each for each in rows if each.provider_id.startswith(provider_id)]
            if len(rows) > 1:
                raise NotFound('Several keys begin like that. "deskinlet deliveries list --json" shows them whole.')
            row = rows[0] if rows else None
        if not (source and row):
            raise NotFound('No delivery has that key. "deskinlet deliveries list" shows the keys.')
        return row, source

    def shown(self, rows: list[DeliveryRow]) -> list[Delivery]:
        sources = {each.id: each for each in self._sql.with_ids(SourceRow, {row.source_id for row in rows})}
        work: dict[int, WorkRow] = {}
        for state, kind in states.WORK.items():
            for some in chunked((row.id for row in rows if row.state == state), CHECKED_AT_ONCE):
                work |= self._queue.of(kind, some)
        return [Delivery.of(row, sources[row.source_id], work.get(row.id)) for row in rows if row.source_id in sources]

    def search(self, wanted: Filter, limit: int | None) -> list[Delivery]:
        """Find deliveries, the newest first.

        Where one filter leads to few mails, those are read by it alone and then checked against the others. Otherwise
        the mail is read from the newest on, until there is enough.
        """
        if (lead := _lead(wanted)) is not None:
            ids = self._checked(lead, wanted, limit)
        elif wanted.words:
            others = replace(wanted, words=None)
            candidates = _newest_first(others).select(DeliveryRow.id)
            ids = self._checked(self._search.matching_any_spelling(wanted.words, candidates, limit), others, limit)
        elif limit and wanted.tenant is not None:
            ids = self._newest_of_tenant(wanted, limit)
        else:
            return self.shown(self._sql.rows(_newest_first(wanted).limit(limit)))
        rows = [row for some in chunked(ids, CHECKED_AT_ONCE) for row in self._sql.with_ids(DeliveryRow, some)]
        return self.shown(sorted(rows, key=lambda row: (row.received_at, row.id), reverse=True))

    def events(self, delivery: DeliveryRow) -> list[Event]:
        rows = self._sql.rows(EventRow.select().where(EventRow.delivery_id == delivery.id).order_by(EventRow.id))
        arrival = Event(at=delivery.recorded_at, kind="arrived", detail=None)
        return [arrival, *(Event(at=row.at, kind=row.kind, detail=row.detail) for row in rows)]

    def _checked(self, lead: Any, wanted: Filter, limit: int | None) -> list[int]:
        """The newest of the mails that `lead` finds and that pass every filter."""
        led = self._sql.tuples(DeliveryRow.select(DeliveryRow.received_at, DeliveryRow.id).where(lead))
        passes = reduce(and_, _conditions(wanted), DeliveryRow.id.is_null(False))
        found: list[int] = []
        for some in chunked((id for _, id in sorted(led, reverse=True)), CHECKED_AT_ONCE):
            verdicts = dict(
                self._sql.tuples(DeliveryRow.select(DeliveryRow.id, passes).where(DeliveryRow.id.in_(some)))
            )
            found += filter(verdicts.get, some)
            if limit and len(found) >= limit:
                break
        return found[:limit]

    def _newest_of_tenant(self, wanted: Filter, limit: int) -> list[int]:
        """Return the ids of a tenant's newest matching mail.

        Each source is read along its own index, since in one query MariaDB would sort all of the tenant's mail.
        """
        sources = self._sql.column(SourceRow.select(SourceRow.id).where(of_tenant(SourceRow.id, wanted.tenant)))
        sources = [each for each in sources if wanted.source_ids is None or each in wanted.source_ids]
        newest = []
        for some in chunked(sources, len(sources) // MOST_QUERIES + 1):
            query = _newest_first(replace(wanted, tenant=None, source_ids=some))
            newest += self._sql.tuples(query.select(DeliveryRow.received_at, DeliveryRow.id).limit(limit))
        return [delivery_id for _, delivery_id in sorted(newest, reverse=True)[:limit]]


def _sender(row: DeliveryRow) -> Address | None:
    if row.reply_address and row.reply_address != row.author:
        return Address(row.reply_name or "", address=row.reply_address)
    name = row.author_name or row.reply_name
    return Address(name or "", address=row.author or "") if name or row.author else None


def written_by(address: str) -> Any:
    """The condition that From or Reply-To is this address. A contact form names the customer only in Reply-To."""
    addresses = sorted(spellings(stored_address(address)))
    return DeliveryRow.author.in_(addresses) | DeliveryRow.reply_address.in_(addresses)


def _lead(wanted: Filter) -> Any:
    """Return the condition of the first filter that an index narrows to few mails, or None if there is none."""
    if wanted.message_id:
        return _conditions(Filter(message_id=wanted.message_id))[0]
    if wanted.conversation:
        return _conditions(Filter(conversation=wanted.conversation))[0]
    if wanted.author or wanted.sender or wanted.from_address:
        return _conditions(Filter(author=wanted.author, sender=wanted.sender, from_address=wanted.from_address))[0]
    if wanted.cause:
        return dead_of(wanted.cause)
    if wanted.state in RARE_STATES:
        return DeliveryRow.state == wanted.state
    return None


def _newest_first(wanted: Filter) -> Any:
    query = DeliveryRow.select().where(DeliveryRow.received_at.is_null(False), *_conditions(wanted))
    return query.order_by(DeliveryRow.received_at.desc(), DeliveryRow.id.desc())


def _conditions(wanted: Filter) -> list[Any]:
    conditions = []
    if wanted.words:
        conditions.append(has_words(wanted.words))
    if wanted.state:
        conditions.append(DeliveryRow.state == wanted.state)
    if wanted.source_ids is not None:
        conditions.append(DeliveryRow.source_id.in_(wanted.source_ids))
    if wanted.tenant is not None:
        conditions.append(of_tenant(DeliveryRow.source_id, wanted.tenant))
    if wanted.author:
        conditions.append(written_by(wanted.author))
    if wanted.sender:
        conditions.append(DeliveryRow.reply_address.in_(sorted(spellings(stored_address(wanted.sender)))))
    if wanted.from_address:
        conditions.append(DeliveryRow.author.in_(sorted(spellings(stored_address(wanted.from_address)))))
    if wanted.message_id:
        conditions.append(DeliveryRow.message_hash == short_hash(f"<{wanted.message_id.strip('<> ')}>"))
    if wanted.conversation:
        conditions.append(DeliveryRow.conversation_hash == conversation_hash(wanted.conversation))
        if conversation_hash(wanted.conversation) != short_hash(wanted.conversation):
            conditions.append(fn.LOWER(DeliveryRow.conversation_id) == wanted.conversation.lower())
    if not wanted.own:
        conditions.append(fn.COALESCE(DeliveryRow.reason, "") != states.OWN_MESSAGE)
    if wanted.subject:
        conditions.extend(map(DeliveryRow.subject_folded.contains, storable(wanted.subject).casefold().split()[:20]))
    if wanted.reason:
        named = DeliveryRow.reason == storable(wanted.reason)
        conditions.append(named | _IN_TRASH if wanted.reason == TRASH else named)
    if wanted.cause:
        conditions.append(dead_of(wanted.cause))
    if wanted.since:
        conditions.append(DeliveryRow.received_at >= wanted.since)
    if wanted.until:
        conditions.append(DeliveryRow.received_at < wanted.until)
    return conditions
