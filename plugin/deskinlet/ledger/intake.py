"""Adds mail to the ledger. A mail gets one row for its source and its provider's id, however often it is offered.

The bytes commit together with what the headers say, so a waiting mail can be found by people and by its answers.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from datetime import datetime
from hashlib import sha256
from typing import Literal, cast

from deskinlet.arrival import Arrival, Flag
from deskinlet.clock import Clock
from deskinlet.ledger import states
from deskinlet.ledger.claims import Claim, Claims
from deskinlet.ledger.contents import Contents, described
from deskinlet.ledger.desks import Desk, Desks
from deskinlet.ledger.erasures import Erasures
from deskinlet.ledger.queue import Queue
from deskinlet.ledger.sources import SourceRows
from deskinlet.ledger.sql import Sql
from deskinlet.ledger.statements import list_slot, slot
from deskinlet.ledger.tables import LIVE_PRIORITY, RETRY_PRIORITY, DeliveryRow, RecipientRow, SourceRow
from deskinlet.ledger.transitions import Transitions
from deskinlet.mail import Summary, summarize
from deskinlet.text import base_address
from deskinlet_hostapi import Origin

Acceptance = Literal["accepted", "known", "clash"]

NAMED = (DeliveryRow.source_id == slot("source_id"), DeliveryRow.provider_id.in_(list_slot("provider_ids")))
ROWS = DeliveryRow.select().where(*NAMED)
STATES = DeliveryRow.select(DeliveryRow.provider_id, DeliveryRow.state).where(*NAMED)


@dataclass(frozen=True)
class Prepared:
    """A mail with its columns, which are worked out before any lock is taken."""

    mail: Arrival
    summary: Summary
    columns: Mapping[str, object]

    @property
    def is_erased(self) -> bool:
        return bool(self.columns.get("erased"))

    @property
    def received_at(self) -> datetime:
        return cast(datetime, self.columns["received_at"])


@dataclass(frozen=True)
class Intake:
    _sql: Sql
    _clock: Clock
    _sources: SourceRows
    _desks: Desks
    _contents: Contents
    _erasures: Erasures
    _queue: Queue
    _claims: Claims
    _transitions: Transitions

    @contextmanager
    def guarded(self, source: SourceRow, *, alone: bool = False) -> Iterator[None]:
        """Open the transaction in which a source's rows are added. With `alone`, its other writers wait meanwhile.

        It raises if the tenant is being deleted, and a deletion that begins later waits for it.
        """
        with self._sql.transaction():
            if alone:
                self._sources.lock(source)
            self._sources.require_open(source)
            yield

    def prepare(self, source: SourceRow, desk: Desk, mail: Arrival) -> Prepared:
        summary = summarize(mail.data, ours=desk.ours.with_desk_address(mail.recipient), receiver=source.receiver)
        now, verdicts = self._clock.now(), mail.authentication
        columns = {
            **states.queued("accepted"),
            **states.filed(mail.flags, mail.labels),
            **described(summary),
            "digest": sha256(mail.data).hexdigest(),
            "size": len(mail.data),
            "received_at": mail.received_at or now,
            "envelope": mail.recipient,
            "verdicts": verdicts and " ".join(each or "" for each in astuple(verdicts)),
        }
        erased = (
            self._erasures.if_erased(source, DeliveryRow(source_id=source.id, **columns)) if desk.has_erased else {}
        )
        return Prepared(mail, summary, columns | erased)

    def accept(self, source: SourceRow, provider_id: str, mail: Arrival, origin: Origin) -> Acceptance:
        """Commit a mail that is handed in, and return "accepted".

        If the ledger has its id already, nothing is written. The answer is then "known", or "clash" if the bytes
        differ.
        """
        prepared = self.prepare(source, self._desks.of(source), mail)
        with self.guarded(source):
            if self.add(source, provider_id, origin, prepared):
                return "accepted"
            known = self.known(source, [provider_id]).values()
        return "clash" if any(row.digest not in (prepared.columns["digest"], None) for row in known) else "known"

    def accept_new(self, source: SourceRow, mails: Mapping[str, Arrival], origin: Origin) -> int:
        """Commit, at one go, those of the mails whose ids are new, and count them.

        A known mail that lay in spam or drafts is taken up again if it now comes from an ordinary folder.
        """
        desk, seen = self._desks.of(source), self.states_of(source, mails)
        prepared = {id: self.prepare(source, desk, mail) for id, mail in mails.items() if id not in seen}
        # MySQL locks each row that an insert runs into, on which two batches and a worker would deadlock.
        with self.guarded(source, alone=True):
            known = self.known(source, mails)
            for provider_id, row in known.items():
                if states.is_set_aside(row.flag_set) and not states.is_set_aside(mails[provider_id].flags):
                    self._reopen(row, mails[provider_id])
            return sum(self.add(source, id, origin, each) for id, each in prepared.items() if id not in known)

    def add(self, source: SourceRow, provider_id: str, origin: Origin, mail: Prepared, **columns: object) -> bool:
        """Write a new mail with its bytes, and queue it for the host. The caller owns the guarded transaction."""
        if not (delivery_id := self._insert(source, provider_id, origin, {**columns, **mail.columns})):
            return False
        if self._keep(source, delivery_id, mail):
            # Our own clock dates what is pushed, and it may have been set back since the last mail came.
            last = self._queue.last_position("deliver", source.id) if source.is_pushed else mail.received_at
            self._queue.add("deliver", delivery_id, source.id, max(mail.received_at, last), LIVE_PRIORITY)
        if mail.mail.recipient:
            self._sql.insert_if_absent(RecipientRow, tenant=source.tenant, address=base_address(mail.mail.recipient))
        return True

    def fetched(self, claim: Claim, mail: Prepared, *, too_old: bool) -> str | None:
        """Write a listed mail's bytes in the caller's transaction. Returns why the mail is suppressed, if it is."""
        reason = states.ERASED if mail.is_erased else states.BEFORE_START if too_old else None
        if reason:
            suppressed = states.settled("suppressed", reason, self._clock.now())
            self._claims.settle(claim, "suppressed", reason, {**mail.columns, **suppressed})
        else:
            self._claims.record(claim, mail.columns)
            self._queue.pass_on(claim, "deliver", mail.received_at)
        if claim.row.size is not None:
            self._contents.delete([claim.row.id])
        self._keep(claim.source, claim.row.id, mail)
        return reason

    def list_as(self, claim: Claim, provider_id: str, mail: Prepared) -> bool:
        """List a mail again under its usual id, after it was fetched under a makeshift one.

        Returns True if the row of the usual id stands for the mail, so that the claimed row can be suppressed. Returns
        False if that id may be another mail's. The caller owns the transaction.
        """
        row = claim.row
        kept = ("locator", "flags", "labels", "received_at", "not_before", "scan_id")
        columns = {name: getattr(row, name) for name in kept}
        if self.list_id(claim.source, provider_id, cast(Origin, row.origin), columns, claim.work.priority):
            return True
        return self.known(claim.source, [provider_id])[provider_id].digest == mail.columns["digest"]

    def list_id(
        self, source: SourceRow, provider_id: str, origin: Origin, columns: Mapping[str, object], priority: int
    ) -> bool:
        """Record an id, and queue the fetch of its bytes. The caller owns the guarded transaction."""
        listed = {"received_at": self._clock.now(), **states.queued("listed"), **columns}
        if delivery_id := self._insert(source, provider_id, origin, listed):
            self._queue.add("fetch", delivery_id, source.id, cast(datetime, listed["received_at"]), priority)
        return bool(delivery_id)

    def pass_over(self, source: SourceRow, provider_id: str, columns: Mapping[str, object]) -> None:
        """Record, unfetched, a mail from before the start. The caller owns the guarded transaction."""
        too_old = states.settled("suppressed", states.BEFORE_START, self._clock.now())
        self._insert(source, provider_id, "live", {**too_old, **columns})

    def adopt(self, source: SourceRow, provider_ids: Collection[str]) -> int:
        """Record ids that an earlier system accepted, so that they are not delivered here from now on."""
        adopted, count = states.settled("suppressed", "adopted", self._clock.now()), 0
        with self.guarded(source):
            known = self.known(source, provider_ids)
            for provider_id in provider_ids:
                if (row := known.get(provider_id)) is None:
                    count += bool(self._insert(source, provider_id, "import", adopted))
                # A backfill would bring mail from before the start after all.
                elif (row := self._latest(row)).state in states.WORK or row.reason == states.BEFORE_START:
                    count += self._transitions.change(row, adopted)
        return count

    def relist(self, row: DeliveryRow, origin: str, columns: Mapping[str, object], priority: int) -> bool:
        """Queue a known id to be fetched again, as when it was missing or still a draft the last time."""
        listed = {**states.queued("listed"), **columns, "origin": origin}
        return self._transitions.change(row, listed, priority=priority)

    def relocate(self, row: DeliveryRow, locator: str) -> None:
        """Note where a mail lies now. A fetch that failed at its earlier place is tried again at once."""
        self._sql.update(DeliveryRow, {"id": row.id}, locator=locator)
        if row.state in ("listed", "dead", "gone") and row.reason and states.needs_fetch(row):
            self.relist(row, row.origin, {}, RETRY_PRIORITY)
        # Tidying gives up on a mail that it misses again after a poll, unless that poll has found it.
        self._queue.forget_hold("tidy", row.id)

    def refile(self, row: DeliveryRow, flags: frozenset[Flag], labels: frozenset[str]) -> bool:
        """Record the new place of a mail that lay in spam or drafts, and say whether that queued it for the host."""
        self._sql.update(DeliveryRow, {"id": row.id}, **states.filed(flags, labels))
        if not states.is_better_filed(flags, row.flag_set):
            return False
        row = self._latest(row)
        if row.state == "accepted":  # A worker that has it in hand read the old flags, and must not suppress it.
            self._queue.restart("deliver", row.id, LIVE_PRIORITY)
        return states.is_kept_for_its_filing(row) and self._transitions.change(
            row, states.queued("listed" if row.size is None else "accepted")
        )

    def known(self, source: SourceRow, provider_ids: Collection[str]) -> dict[str, DeliveryRow]:
        return {row.provider_id: row for row in self._sql.rows(ROWS, source_id=source.id, provider_ids=provider_ids)}

    def states_of(self, source: SourceRow, provider_ids: Collection[str]) -> dict[str, str]:
        return dict(self._sql.tuples(STATES, source_id=source.id, provider_ids=provider_ids))

    def _reopen(self, row: DeliveryRow, mail: Arrival) -> None:
        """Take up again an imported mail that lay in spam or drafts, since it now comes from an ordinary folder."""
        if states.is_kept_for_its_filing(row) and row.size is None:
            self._sql.update(DeliveryRow, {"id": row.id}, size=len(mail.data))
            self._contents.write(row.id, mail.data)
        self.refile(row, mail.flags, mail.labels)

    def _keep(self, source: SourceRow, delivery_id: int, mail: Prepared) -> bool:
        """Write a mail's bytes and index it, unless it has been erased before. Says whether it was kept."""
        if mail.is_erased:
            self._erasures.note(source.id, delivery_id)
        else:
            self._contents.write(delivery_id, mail.mail.data)
            self._contents.index(delivery_id, mail.summary)
        return not mail.is_erased

    def _latest(self, row: DeliveryRow) -> DeliveryRow:
        """Read a row again and hold it until the commit, since a worker may have changed it meanwhile."""
        return self._sql.latest(DeliveryRow, id=row.id) or row

    def _insert(self, source: SourceRow, provider_id: str, origin: Origin, columns: Mapping[str, object]) -> int | None:
        if not 0 < len(provider_id) <= 64:
            raise ValueError("A provider's id has 1 to 64 characters.")
        now, identity = self._clock.now(), {"source_id": source.id, "provider_id": provider_id, "origin": origin}
        return self._sql.insert_for_id(DeliveryRow, **{**identity, "received_at": now, "recorded_at": now, **columns})
