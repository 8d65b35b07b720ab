"""Sends one source's due replies for a slice, and then files their copies.

A reply is tried again only while it surely has not gone. Workers claim one reply at a time and take no lease on the
source, so a reply that is stuck holds up only its own worker and its own conversation.
"""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from datetime import timedelta
from functools import cached_property

from deskinlet import log
from deskinlet.ledger import Ledger
from deskinlet.ledger.queue import LostClaim
from deskinlet.ledger.reply_states import Claim
from deskinlet.ledger.reply_tables import ReplyRow
from deskinlet.ledger.sources import SharedLease
from deskinlet.ledger.tables import SourceRow, WorkKind
from deskinlet.mail import drafts
from deskinlet.mailboxes import setbacks
from deskinlet.mailboxes.budget import QuotaSpent
from deskinlet.mailboxes.readers import Readers
from deskinlet.sending.ways import Way
from deskinlet.slices import Slice
from deskinlet.transports.reader import ProviderFault, Revoked, Unreachable
from deskinlet.transports.sender import Answer, Files, NotTaken, Outbound, Sender, Taken, Unknown

LOOK_AGAIN = timedelta(seconds=1)
WORKER_DIED = "The worker died or stalled after the point of no return."


class Courier:
    def __init__(self, ledger: Ledger, readers: Readers, source: SourceRow, time: Slice) -> None:
        self._ledger = ledger
        self._queue = ledger.queue
        self._states = ledger.reply_states
        self._readers = readers
        self._now = readers.clock.now
        self._source = source
        self._lease = SharedLease(source, "", time.lease_until)
        self._time = time
        self._duty = ledger.duties.get("send", source.id)
        self._open = ExitStack()
        self._outage: str | None = None
        """Why no reply can go just now. The others that are due then fail with it, untried."""
        self._is_resting = self._has_woken = False
        self._handed_over = 0

    def run(self) -> bool:
        """Work for one slice, and say whether more is due."""
        if self._ledger.duties.is_busy(self._duty):
            return False
        with self._open:
            for claim in self._claims("send"):
                with suppress(LostClaim):
                    self._attempt(claim)
                if self._time.over or (self._is_resting and not self._outage):
                    break
            if self._source.kind == "imap" and not self._is_resting:
                self._file_copies()
        if self._handed_over:  # Its echo, or an answer, may have come in meanwhile and waited.
            self._queue.wake_waiting("deliver", self._source.tenant)
        return self._time.over and not self._is_resting

    @cached_property
    def _way(self) -> Way:
        return Way.of(self._ledger, self._source.name, self._source.tenant)

    @cached_property
    def _sender(self) -> Sender:
        return self._open.enter_context(self._way.open(self._readers))

    def _claims(self, kind: WorkKind) -> Iterator[Claim]:
        with suppress(LostClaim):  # The tenant is being deleted.
            while due := self._queue.due(kind, ReplyRow, self._source.id, 1):
                if claim := self._queue.claim(*due[0], self._lease):
                    yield claim

    def _attempt(self, claim: Claim) -> None:
        if claim.work.begun:
            self._record(claim, Unknown(WORKER_DIED))
        elif claim.kills_workers:
            self._record(claim, NotTaken("Worker after worker died or stalled on this reply.", final=True))
        elif self._outage:
            self._record(claim, NotTaken(self._outage, final=False))
        elif ahead := self._ledger.replies.ahead_of(claim.row, self._source.tenant):
            # Due with the earlier reply, which as the older goes first. One that is in hand may be through any moment.
            due_at = self._queue.due_at(ahead.due_at)
            is_next = not ahead.claim and ahead.source_id == self._source.id and due_at > self._now()
            self._queue.put_back(claim, due_at if is_next else self._now() + LOOK_AGAIN)
        elif answer := self._send(claim):
            self._record(claim, answer)

    def _send(self, claim: Claim) -> Answer | None:
        """Hand a reply to its way out. Returns None if it has to wait for quota."""
        recipients, has_begun = claim.row.whose_fate_is("waiting"), False

        def no_return(taken: Taken) -> None:
            nonlocal has_begun
            self._states.hand_over(claim, recipients, taken.refused, taken.put_off)
            has_begun = True
            self._handed_over += 1

        try:
            return self._sender.send(self._outbound(claim.row, recipients), no_return)
        except LostClaim:
            raise
        except QuotaSpent as spent:
            self._queue.put_back(claim)
            self._ledger.duties.rest(self._duty, spent.until)
            self._is_resting = True
            return None
        except ProviderFault as fault:
            self._outage, self._is_resting = str(fault), True
            self._ledger.duties.fail(
                self._duty, str(fault), setbacks.rest_until(fault, self._duty.failures, self._now())
            )
            log.warning("sending-failed", source=self._source.name, **log.outline(fault))
            return NotTaken(str(fault), final=False)
        except Exception as error:
            log.error("sending-failed", key=claim.row.reply_key, **log.outline(error))
            why = setbacks.message_of(error)
            return Unknown(why) if has_begun else NotTaken(why, final=False)

    def _outbound(self, reply: ReplyRow, recipients: tuple[str, ...]) -> Outbound:
        has_envelope, data = self._sender.has_envelope, self._ledger.replies.read(reply)
        data = data if has_envelope else drafts.addressed_to(data, recipients)
        answers = reply.answers if self._way.source.id == reply.source_id else None
        return Outbound(reply.author, recipients, data, reply.message_id, reply.subject or "", answers)

    def _record(self, claim: Claim, answer: Answer) -> None:
        match answer:
            case Taken():
                self._record_taken(claim, answer)
            case NotTaken():
                self._states.not_taken(claim, answer.why, final=answer.final, refused=answer.refused)
            case Unknown():
                self._states.unknown(claim, answer.why)
        outcome = {Taken: "taken", NotTaken: "not-taken", Unknown: "unknown"}[type(answer)]
        log.info("reply", outcome=outcome, key=claim.row.reply_key, source=self._source.name)

    def _record_taken(self, claim: Claim, taken: Taken) -> None:
        try:
            self._states.taken(claim, taken.message_id)
        except LostClaim:  # Another worker took this one for dead, and the reply for unknown.
            self._states.confirm(claim.row.id, self._source, taken.message_id)
        if self._duty.error and not self._has_woken:  # The way is back from an outage.
            self._ledger.duties.succeed(self._duty)
            self._queue.wake("send", self._source.id)
            self._has_woken = True

    def _file_copies(self) -> None:
        """File at least as many as this slice has sent, so that a backlog does not leave them behind."""
        for count, claim in enumerate(self._claims("file"), 1):
            with suppress(LostClaim):
                if not self._file(claim) or (self._time.over and count >= self._handed_over):
                    return

    def _file(self, claim: Claim) -> bool:
        """Put a reply's copy in Sent, and say whether that worked. A failure here never sends anything."""
        mailbox = self._way.mailbox
        try:
            if mailbox and mailbox.failures:  # Its password may be in doubt, which only the poll is to try.
                raise Unreachable("The mailbox cannot be read just now.")
            if isinstance(self._sender, Files) and not claim.kills_workers:
                self._sender.file_copy(self._outbound(claim.row, claim.row.whose_fate_is("taken")))
        except Exception as error:
            log.warning("filing-failed", key=claim.row.reply_key, **log.outline(error))
            if mailbox and isinstance(error, Revoked):
                setbacks.record_refused_login(self._ledger.mailboxes, mailbox, error, self._now())
            with self._ledger.transaction():
                (self._queue.finish if self._queue.is_hopeless(claim) else self._queue.retry_later)(claim)
                if not claim.work.failures:
                    self._states.note(claim.row, "not-filed", setbacks.message_of(error))
            return False
        self._queue.finish(claim)
        return True
