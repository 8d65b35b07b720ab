"""`inlet.deliveries`: find any message, read its story, and mend it without SQL."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from email.utils import parseaddr
from typing import Any, get_args

from deskinlet.errors import DeskinletError
from deskinlet.ledger import Ledger, repairs, states
from deskinlet.ledger.causes import Cause, CauseGroup
from deskinlet.ledger.records import Delivery, Filter
from deskinlet.ledger.tables import DeliveryRow, State
from deskinlet.mail import LimitExceeded, subjects
from deskinlet.mailboxes.readers import Readers
from deskinlet.operations import erasure
from deskinlet.operations.adoption import Adoption, adopt, adopter
from deskinlet.operations.sources import named
from deskinlet.operations.stories import Story, can_be_fetched
from deskinlet.pipeline import messages
from deskinlet.pipeline.host import Host
from deskinlet.progress import Progress, unseen
from deskinlet.text import spellings
from deskinlet.times import read_period, read_time
from deskinlet_hostapi import InboundMessage

STATES: tuple[str, ...] = get_args(State)
DISCARDABLE: tuple[State, ...] = ("dead", "accepted", "listed")


@dataclass(frozen=True, kw_only=True)
class Replay:
    replayed: int
    without_bytes: int
    """How many mails of the period could not be replayed, since their bytes were purged or erased."""


class Deliveries:
    def __init__(self, ledger: Ledger, host: Host, readers: Readers, tenant: str | None = None) -> None:
        """Bind the operations to one tenant's mail, or with None to every tenant's."""
        self._tenant = tenant
        self._ledger = ledger
        self._host = host
        self._repairs = ledger.repairs
        self._readers = readers
        self._clock = readers.clock

    def list(
        self,
        *,
        words: str | None = None,
        state: str | None = None,
        source: str | None = None,
        tenant: str | None = None,
        author: str | None = None,
        sender: str | None = None,
        from_address: str | None = None,
        message_id: str | None = None,
        conversation: str | None = None,
        subject: str | None = None,
        reason: str | None = None,
        cause: str | None = None,
        since: datetime | str | None = None,
        until: datetime | str | None = None,
        own: bool = True,
        limit: int | None = None,
    ) -> builtins.list[Delivery]:
        """Find deliveries, the newest first.

        Every filter but `tenant` and `reason` takes any letter case, and `subject` matches words.
        Each of the `words` must begin a word of the subject, or of the sender's name or address; a "Re:" or "Fwd:"
        before them is ignored. `author` matches From or Reply-To, `from_address` only From, and `sender` only where an
        answer would go. `cause` is the `id` or the `group` of one of the `causes`. `own=False` leaves out the
        suppressed copies of our own mail.
        """
        if state and state.lower() not in STATES:
            raise DeskinletError(f"There is no such state. The states are {', '.join(STATES)}.")
        start, end = read_period(since, until, self._clock.now())
        wanted = Filter(
            words=words and _without_prefixes(words),
            state=state and state.lower(),
            source_ids=self._source_ids(source),
            tenant=tenant if self._tenant is None else self._tenant,
            author=None if author is None else _address(author),
            sender=None if sender is None else _address(sender),
            from_address=None if from_address is None else _address(from_address),
            message_id=message_id,
            conversation=conversation,
            subject=subject and _without_prefixes(subject),
            reason=reason,
            cause=cause,
            own=own,
            since=start,
            until=end,
        )
        return self._ledger.records.search(wanted, limit) if tenant in (None, wanted.tenant) else []

    def get(self, key: str) -> Delivery:
        return self._ledger.records.shown([self._ledger.records.find(key, self._tenant)[0]])[0]

    def show(self, key: str) -> Story:
        records = self._ledger.records
        row, _ = records.find(key, self._tenant)
        return Story(delivery=records.shown([row])[0], events=tuple(records.events(row)))

    def export(self, key: str) -> bytes:
        """Return the mail exactly as it arrived."""
        return self._ledger.contents.read(self._ledger.records.find(key, self._tenant)[0])

    def preview(self, key: str) -> InboundMessage:
        """Read the mail as a hook would see it. No hook is called."""
        row, source = self._ledger.records.find(key, self._tenant)
        raw = messages.raw_message(row, source, self._ledger.contents.read(row))
        try:
            mail, flags = messages.read_mail(raw, row, source, self._ledger.desks.of(source).ours)
            return messages.inbound_message(raw, flags, mail)
        except LimitExceeded as limit:
            raise DeskinletError(str(limit)) from None

    def causes(self) -> builtins.list[Cause]:
        """Count the dead letters of each distinct error, the commonest first."""
        return self._ledger.causes.all(self._tenant)

    def cause_groups(self, start: int = 0, end: int = 20, *, cause: str | None = None) -> builtins.list[CauseGroup]:
        """Group the causes by class and place, and return a slice of the groups. `cause` narrows them as in `list`."""
        return self._ledger.causes.groups(self._tenant, start, end, cause)

    def retry(self, key: str) -> Delivery:
        """Try a waiting, dead or gone delivery now, with its clock and counts started afresh."""
        return self._mend(key, "retried", self._retry, "listed", "accepted", "dead", "gone")

    def release(self, key: str) -> Delivery:
        """Send suppressed mail past the gate."""
        return self._mend(key, "released", self._release, "suppressed")

    def discard(self, key: str) -> Delivery:
        """Give up a dead or waiting delivery. Until its bytes are purged, `release` undoes this."""
        return self._mend(key, "discarded", self._repairs.discard, *DISCARDABLE)

    def retry_all(self, *, source: str | None = None, cause: str | None = None, progress: Progress = unseen) -> int:
        """Retry everything that is failing or dead, or the dead letters of the cause or the group with this id."""
        selection = repairs.failing_or_dead() if cause is None else repairs.dead_of(cause)
        return self._mend_each(repairs.within(selection, self._source_ids(source), self._tenant), self._retry, progress)

    def discard_all(self, *, cause: str) -> int:
        return self._mend_each(
            repairs.within(repairs.dead_of(cause), None, self._tenant), self._repairs.discard, unseen
        )

    def replay(
        self, since: datetime | str, *, source: str | None = None, dry_run: bool = False, progress: Progress = unseen
    ) -> Replay:
        """Deliver again what was stored since a time, for a host that was restored from a backup."""
        start, source_ids = read_time(since, self._clock.now()), self._source_ids(source)
        if start > self._clock.now():
            raise DeskinletError(f"{start:%Y-%m-%d %H:%M} UTC lies in the future. Give the time with its offset.")
        kept, purged = (
            repairs.within(repairs.stored_since(start, with_bytes=b), source_ids, self._tenant) for b in (True, False)
        )
        count = self._repairs.count(kept) if dry_run else self._mend_each(kept, self._repairs.replay, progress)
        return Replay(replayed=count, without_bytes=self._repairs.count(purged))

    def erase(
        self,
        author: str,
        *,
        tenant: str | None = None,
        all_tenants: bool = False,
        dry_run: bool = False,
        progress: Progress = unseen,
    ) -> int:
        """Remove the bytes and addresses of one person's mail, of ours to them, and of the reports on that.

        The host is asked to delete each mail's attachments. The keys stay, so that the mail is not taken in again.
        """
        address = _address(author).lower()
        if self._tenant is not None and tenant not in (None, self._tenant):
            return 0
        tenant = tenant if self._tenant is None else self._tenant
        if tenant is not None and all_tenants:
            raise DeskinletError("Give --tenant or --all-tenants, not both.")
        if tenant is None and not all_tenants and len(self._ledger.tenants.names()) > 1:
            raise DeskinletError("There are several tenants. Name one with --tenant, or give --all-tenants.")

        candidates, concerns = erasure.erasable(self._ledger, address, tenant)

        def erase(row: DeliveryRow) -> bool:
            return concerns(row) and (dry_run or self._erase(row))

        replies = [reply.id for reply in self._ledger.replies.to(spellings(address), tenant)]
        for reply_id in () if dry_run else replies:
            self._ledger.reply_states.erase(reply_id)
        return len(replies) + self._mend_each(candidates, erase, progress)

    def adopt(self, source: str, ids: Iterable[str], *, progress: Progress = unseen) -> Adoption:
        """Record ids that an earlier system accepted from a branch or a mailbox."""
        return adopt(self._ledger, self._readers, adopter(self._ledger, source, self._tenant), [*ids], progress)

    def _retry(self, row: DeliveryRow) -> bool:
        retried = self._repairs.retry(row)
        self._ledger.sources.end_hold(row.source_id)
        if states.needs_fetch(row):
            self._ledger.mailboxes.request_reconcile(row.source_id)
        return retried

    def _release(self, row: DeliveryRow) -> bool:
        needs_fetch = row.size is None
        if needs_fetch and not can_be_fetched(self._ledger.sources.get(row.source_id).kind, row.reason):
            raise DeskinletError("The ledger does not hold this mail's bytes, so there is nothing to release.")
        released = self._repairs.release(row)
        if needs_fetch:
            self._ledger.mailboxes.request_reconcile(row.source_id)
        return released

    def _erase(self, row: DeliveryRow) -> bool:
        """Erase a mail and its attachments. If the host fails to delete them, the mail stays, to be erased again."""
        source = self._ledger.sources.get(row.source_id)
        with self._ledger.transaction():
            if erased := self._ledger.erasures.erase(row):
                self._host.delete_attachments(source, row.provider_id)
        return erased

    def _mend(self, key: str, verb: str, repair: Callable[[DeliveryRow], bool], *fit: State) -> Delivery:
        while True:  # Read again if a worker changed the row meanwhile.
            row, _ = self._ledger.records.find(key, self._tenant)
            if row.state not in fit:
                raise DeskinletError(f"This delivery is {row.state}. Only {' or '.join(fit)} mail can be {verb}.")
            if repair(row):
                self._wake_answers()
                return self.get(key)

    def _mend_each(self, selection: Any, repair: Callable[[DeliveryRow], bool], progress: Progress) -> int:
        total, mended, after = self._repairs.count(selection), 0, 0
        while rows := self._repairs.batch(selection, after):
            mended += sum(map(repair, rows))
            after = rows[-1].id
            progress(mended, total)
        if mended:
            self._wake_answers()
        return mended

    def _wake_answers(self) -> None:
        """Have waiting answers look again, since the mail that they wait for may be due or settled now."""
        self._ledger.queue.wake_waiting("deliver", self._tenant)

    def _source_ids(self, name: str | None) -> builtins.list[int] | None:
        return [source.id for source in named(self._ledger, name, self._tenant)] if name else None


def _without_prefixes(typed: str) -> str:
    """Take "Re:" and its like off a search. People paste an answer's subject to find the first mail."""
    return subjects.without_prefixes(typed) or typed.strip()


def _address(typed: str) -> str:
    address = parseaddr(typed)[1] if "<" in typed else typed.strip()
    if "@" not in address and address.upper() != "MAILER-DAEMON":
        raise DeskinletError("Give the sender's whole address, such as customer@example.org.")
    return address
