"""Fetches the bytes of listed mail, whether the changes or a scan listed it."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from datetime import datetime
from functools import cache
from itertools import takewhile

from deskinlet.arrival import Arrival
from deskinlet.ledger import Ledger, states
from deskinlet.ledger.claims import Claim
from deskinlet.ledger.desks import Desk
from deskinlet.ledger.intake import Prepared
from deskinlet.ledger.mailboxes import MailboxLease
from deskinlet.ledger.queue import LostClaim
from deskinlet.ledger.tables import ANY_PRIORITY, RETRY_PRIORITY, DeliveryRow, ScanRow, WorkRow
from deskinlet.mailboxes.budget import QuotaSpent
from deskinlet.mailboxes.refs import earliest_live, ref_of
from deskinlet.mailboxes.scan import is_within
from deskinlet.slices import Slice
from deskinlet.transports.reader import Fetched, Missing, OutOfTime, ProviderFault, Reader, Ref, TooLarge, Unavailable

# A provider may deny for some seconds that it has a mail that it has listed. This many tries span over a minute.
TRIES_BEFORE_GONE = 4
FAILURES_IN_AN_OUTAGE = 3
COMMIT_BYTES = 2**20


class Fetcher:
    def __init__(
        self,
        ledger: Ledger,
        reader: Reader,
        batch_size: int,
        lease: MailboxLease,
        desk: Callable[[], Desk],
        time: Slice,
    ) -> None:
        self.counts: Counter[str] = Counter()
        self.expects_work = lease.has_fetches
        """Whether the queue may hold a fetch for this mailbox. While it is false, the queue is not queried."""
        self._ledger = ledger
        self._claims = ledger.claims
        self._scan = cache(ledger.scans.get)
        self._reader = reader
        self._batch_size = batch_size
        self._lease = lease
        self._desk = desk
        self._time = time
        self._alone: set[int] = set()
        self._failures_in_a_row = 0
        self._answered: dict[str, list[Fetched] | Exception] = {}

    def fetch_at_once(self, ref: Ref) -> Prepared | None:
        """Fetch a new mail before it has a row, which saves queueing the fetch. The caller writes it to the ledger.

        Returns None after an error, and for a draft, a mail from before the start or one with a makeshift id. The
        caller then lists the mail as usual, and its fetch reuses the provider's answer.
        """
        try:
            answer = list(self._reader.fetch([ref], background=False))
        except Exception as error:
            self._answered[ref.id] = error
            return None
        for fetched in answer:
            arrived = fetched.mail.received_at
            if not (fetched.no_mail or fetched.usual_id) and arrived and arrived >= earliest_live(self._lease.mailbox):
                self.counts["fetched"] += 1
                return self._prepare(fetched.mail)
        self._answered[ref.id] = answer
        return None

    def fetch_due(self, lowest_priority: int) -> bool:
        """Fetch what is due, and say whether all of it was tried before the slice ran out."""
        # One row more than a batch tells whether another query is needed.
        asked = (DeliveryRow, self._lease.source.id, self._batch_size + 1, lowest_priority)
        while self.expects_work and (due := self._ledger.queue.due("fetch", *asked)):
            if self._time.over and self.counts.total():
                return False
            batch = list(takewhile(lambda each: self._may_share(each[0]), due[: self._batch_size]))
            fetched = self.counts["fetched"]
            self._attempt(self._take(batch or due[:1]))
            if self.counts["fetched"] - fetched == len(due):
                break
        return True

    def fetch_the_rest(self) -> datetime | None:
        """Fetch retries and scanned mail for the rest of the slice. Returns when the next fetch is due."""
        self.fetch_due(ANY_PRIORITY)
        return self._ledger.queue.next_due_at("fetch", self._lease.source.id) if self.expects_work else None

    def _may_share(self, work: WorkRow) -> bool:
        """Say whether a mail may be fetched in a batch. One that has failed goes alone, or it could fail the others."""
        return not (work.claim or work.failures or work.lapses or work.subject_id in self._alone)

    def _take(self, due: list[tuple[WorkRow, DeliveryRow]]) -> dict[str, Claim]:
        with self._ledger.transaction() if len(due) > 1 else nullcontext():
            claims = [self._claims.take(work, row, self._lease) for work, row in due]
        return {claim.row.provider_id: claim for claim in claims if claim}

    def _attempt(self, waiting: dict[str, Claim]) -> None:
        together = len(waiting) > 1
        try:
            self._fetch(waiting)
        except LostClaim:
            raise
        except Exception as error:
            hits_every_mail = isinstance(error, QuotaSpent | ProviderFault) and not isinstance(error, Unavailable)
            for claim in waiting.values():
                if isinstance(error, OutOfTime) and not together:
                    self._ledger.queue.step_aside(claim)
                elif together or hits_every_mail:
                    self._ledger.queue.put_back(claim)
                    self._alone.add(claim.row.id)
                else:
                    self._record_failure(claim, error)
            if hits_every_mail or self._failures_in_a_row == FAILURES_IN_AN_OUTAGE:
                raise

    def _fetch(self, waiting: dict[str, Claim]) -> None:
        """Fetch the claimed mails. Each claim leaves `waiting` once its mail is committed."""
        batch: list[Fetched] = []
        try:
            for fetched in self._ask(list(waiting.values())):
                batch.append(fetched)
                if sum(len(each.mail.data) for each in batch) >= COMMIT_BYTES:
                    self._commit(batch, waiting)
        finally:
            self._commit(batch, waiting)
        if waiting:
            raise Unavailable("The server answered, but gave no bytes for this mail.")

    def _ask(self, claims: list[Claim]) -> Iterator[Fetched]:
        refs = [ref_of(claim.row) for claim in claims]
        answer = self._answered.pop(refs[0].id, None) if len(refs) == 1 else None
        if isinstance(answer, Exception):
            raise answer
        if answer is not None or not refs:
            return iter(answer or ())
        return self._reader.fetch(refs, background=all(claim.work.priority > RETRY_PRIORITY for claim in claims))

    def _commit(self, batch: list[Fetched], waiting: dict[str, Claim]) -> None:
        claims = [waiting[each.id] for each in batch]
        mails = [each.no_mail or self._prepare(_dated(each, waiting[each.id].row)) for each in batch]
        usual_ids = [each.usual_id for each in batch]
        batch.clear()
        if not claims:
            return
        with self._ledger.transaction():
            reasons = list(map(self._write, claims, mails, usual_ids))
        for claim, reason in zip(claims, reasons, strict=True):
            del waiting[claim.row.provider_id]
            if reason:
                self._claims.log(claim, "suppressed", reason=reason)
        self.counts["fetched"] += len(claims)
        self._failures_in_a_row = 0

    def _prepare(self, mail: Arrival) -> Prepared:
        return self._ledger.intake.prepare(self._lease.source, self._desk(), mail)

    def _write(self, claim: Claim, mail: Prepared | str, usual_id: str | None) -> str | None:
        """Write a fetched mail, and return why it is suppressed, or None if it is not.

        If what was fetched is no mail, `mail` is the reason, such as `draft`. `usual_id` is given if it was listed
        under a makeshift id.
        """
        if usual_id and isinstance(mail, Prepared) and not claim.row.released:
            mail = states.MOVED if self._ledger.intake.list_as(claim, usual_id, mail) else mail
        if isinstance(mail, str):
            self._claims.settle(claim, "suppressed", mail, {"attempts": 0})
            return mail
        row = claim.row
        scan = self._scan(row.scan_id) if row.scan_id else None
        if scan and scan.kind == "audit" and scan.until and mail.received_at >= scan.until:
            self._ledger.mailboxes.promote(self._lease, [row.provider_id])  # It is too new to count as missed.
        return self._ledger.intake.fetched(claim, mail, too_old=not self._is_wanted(row, scan, mail.received_at))

    def _is_wanted(self, row: DeliveryRow, scan: ScanRow | None, received_at: datetime) -> bool:
        """Say whether a mail is to be delivered.

        One from before the start is wanted only if its row's `not_before` allows it, or a backfill covers its date.
        """
        if row.not_before is None or is_within(received_at, self._lease.mailbox.start):
            return True
        if is_within(received_at, row.not_before, scan.until if scan else None):
            return True
        backfills = (each for each in self._ledger.scans.unfinished(row.source_id) if each.kind == "backfill")
        return any(is_within(received_at, each.since, each.until) for each in backfills)

    def _record_failure(self, claim: Claim, error: Exception) -> None:
        row = claim.row
        self.counts["missing" if isinstance(error, Missing) else "failed"] += 1
        if isinstance(error, TooLarge):
            self._claims.give_up(claim, "over-limit", error)
        elif not isinstance(error, Missing):
            self._claims.fail(claim, "fetch-failed", error)
            self._failures_in_a_row += 1
        elif row.reason != states.NOT_FOUND or claim.work.failures + 1 < TRIES_BEFORE_GONE:
            self._claims.fail(claim, states.NOT_FOUND, error)
        else:
            self._claims.dismiss(claim, "gone", states.NOT_FOUND)


def _dated(fetched: Fetched, row: DeliveryRow) -> Arrival:
    """Return the mail with its time of arrival.

    Some providers give only whole seconds. A mail of the second in which the wanted period begins counts as inside it.
    """
    received_at = fetched.mail.received_at or row.received_at
    if fetched.to_the_second and row.not_before and received_at == row.not_before.replace(microsecond=0):
        received_at = row.not_before
    return replace(fetched.mail, received_at=received_at)
