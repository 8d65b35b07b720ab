"""Makes every change of a reply's state. Each adds a line to its story, and each outcome is told to the host.

A reply's state follows from its recipients' fates. Only a recipient who is `waiting` is ever sent to.
"""

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager

from deskinlet.clock import Clock
from deskinlet.errors import DeskinletError
from deskinlet.ledger import queue
from deskinlet.ledger.queue import LostClaim, Queue
from deskinlet.ledger.replies import Replies
from deskinlet.ledger.reply_tables import Addressee, Fate, ReplyEventRow, ReplyRow, ReplyState
from deskinlet.ledger.sql import Sql
from deskinlet.ledger.tables import LIVE_PRIORITY, SourceRow
from deskinlet.ledger.tallies import Tallies
from deskinlet.text import storable

Claim = queue.Claim[ReplyRow]
Change = Callable[[Addressee], Addressee]

NEEDS_A_PERSON: tuple[ReplyState, ...] = ("failed", "unknown")
HELD = "An operator held it, since it may have gone out after the backup that was restored."


class ReplyStates:
    def __init__(self, sql: Sql, clock: Clock, queue: Queue, replies: Replies, tallies: Tallies) -> None:
        self._sql = sql
        self._clock = clock
        self._queue = queue
        self._replies = replies
        self._tallies = tallies

    # The worker that is sending calls these. Each also writes to the queue, which checks its claim.

    def hand_over(
        self, claim: Claim, recipients: Collection[str], refused: Mapping[str, str], put_off: Mapping[str, str]
    ) -> None:
        """Commit, just before the step that sends, which recipients the reply is about to go to.

        This is the point of no return: if the worker dies after it, the reply is `unknown`, and is not sent again.
        """

        def change(each: Addressee) -> Addressee:
            if each.address not in recipients:
                return each
            if each.address in refused:
                return each._replace(fate="refused", why=refused[each.address])
            why = put_off.get(each.address)
            return each._replace(fate="waiting" if why else "handed-over", why=why)

        with self._locked(claim.row.id) as reply:
            self._queue.begin(claim)
            self._write(reply, change, handed_over_at=self._clock.now())
            self._replies.add_name(reply, reply.message_id)

    def taken(self, claim: Claim, message_id: str | None) -> None:
        """Record that the provider took the reply. It is tried again later for any recipient who was put off."""
        with self._locked(claim.row.id) as reply:
            if message_id:
                self._replies.add_name(reply, message_id)
            self._write(reply, _turning("handed-over", "taken"), attempts=reply.attempts + 1)
            (self._queue.retry_later if reply.whose_fate_is("waiting") else self._queue.finish)(claim)
            self._settle_as_sent(reply, claim.source)

    def not_taken(self, claim: Claim, why: str, *, final: bool, refused: Mapping[str, str] | None = None) -> None:
        """Record that the provider did not take the reply, and have it tried again.

        It is given up instead if the refusal is `final`, or if it has failed for too long. The recipients in `refused`
        are given up in any case.
        """
        gives_up, refused = final or self._queue.is_hopeless(claim), refused or {}

        def change(each: Addressee) -> Addressee:
            if each.fate not in ("waiting", "handed-over"):
                return each
            if gives_up or each.address in refused:
                return each._replace(fate="refused", why=refused.get(each.address, each.why or why))
            return each._replace(fate="waiting")

        with self._locked(claim.row.id) as reply:
            is_news = why != reply.error
            self._write(reply, change, error=why, attempts=reply.attempts + 1)
            if not reply.whose_fate_is("waiting"):
                self._queue.finish(claim)
                self._settle(reply, why)
                return
            self._queue.retry_later(claim)
            if is_news:
                self.note(reply, "put-off", why)

    def unknown(self, claim: Claim, why: str) -> None:
        with self._locked(claim.row.id) as reply:
            self._queue.finish(claim)
            self._write(reply, attempts=reply.attempts + 1)
            self._settle(reply, why)

    # These record later news of a reply, from incoming mail or from a worker that has lost its claim.

    def confirm(self, reply_id: int, source: SourceRow, message_id: str | None = None) -> None:
        """Settle an unknown reply as sent."""
        with self._locked(reply_id) as reply:
            if message_id:
                self._replies.add_name(reply, message_id)
            if reply.state == "unknown":
                self._write(reply, _turning("handed-over", "taken"))
                if reply.whose_fate_is("waiting"):
                    self._queue.add("send", reply.id, reply.source_id, self._clock.now(), LIVE_PRIORITY)
                self._settle_as_sent(reply, source)

    def bounce(self, reply_id: int, addresses: Collection[str], why: str) -> None:
        """Record that a reply bounced for those of its recipients that are in `addresses`, which are in lower case."""

        def change(each: Addressee) -> Addressee:
            is_named = each.fate == "taken" and each.address.lower() in addresses
            return each._replace(fate="bounced", why=why) if is_named else each

        with self._locked(reply_id) as reply:
            if list(map(change, reply.addressees)) != reply.addressees:
                self._write(reply, change)
                if reply.state in ("sent", "bounced"):
                    self._settle(reply, why)

    # These are called for an operator.

    def retry(self, reply_id: int) -> None:
        """Make a reply due now for those whom it has not reached. After a bounce, it goes only where it bounced."""
        with self._locked(reply_id) as reply:
            has_work = bool(self._queue.of("send", [reply.id]))
            if reply.size is None:
                raise DeskinletError("The ledger does not hold this reply's bytes any more, so it cannot be sent.")
            if has_work and reply.state != "bounced":
                self._queue.wake_one("send", reply.id)
                self.note(reply, "retried")
                return
            fates: dict[str, tuple[Fate, ...]] = {"bounced": ("bounced",), "unknown": ("handed-over",)}
            again = fates.get(reply.state, ("waiting", "handed-over", "refused", "bounced"))
            if not reply.whose_fate_is(*again):
                raise DeskinletError("Every recipient has this reply.")
            cleared = dict.fromkeys(("error", "settled_at", "purge_from"))
            self._write(reply, lambda each: Addressee(each.address) if each.fate in again else each, **cleared)
            self._write(reply, state="queued")
            if not has_work:
                self._queue.add("send", reply.id, reply.source_id, self._clock.now(), LIVE_PRIORITY)
            self.note(reply, "retried")

    def discard(self, reply_id: int) -> None:
        """Give a reply up. One that has reached somebody stays `sent`, and is no longer tried for the others."""
        with self._locked(reply_id) as reply:
            if reply.state == "discarded" or (reply.state == "sent" and not self._queue.of("send", [reply.id])):
                raise DeskinletError(f"This reply is {reply.state}, so there is nothing to give up.")
            if reply.state != "unknown" and reply.whose_fate_is("handed-over"):
                raise DeskinletError("This reply is being handed over just now. See in a minute what became of it.")
            self._queue.remove("send", reply.id)
            if reply.state == "sent":
                self._write(reply, lambda each: each._replace(fate="refused") if each.fate == "waiting" else each)
            self._settle(reply, reply.error, "sent" if reply.state == "sent" else "discarded")

    def hold(self, reply_id: int) -> bool:
        """Stop a reply that is still to be sent by making it `unknown`, and say whether it was still to be sent.

        This is for after a restore, when it may have gone out since the backup.
        """
        with self._locked(reply_id) as reply:
            if is_held := bool(self._queue.of("send", [reply.id])):
                self._queue.remove("send", reply.id)
                self._write(reply, _turning("waiting", "handed-over"))
                self._replies.add_name(reply, reply.message_id)
                self._settle(reply, HELD)
        return is_held

    def erase(self, reply_id: int) -> None:
        """Remove a reply's bytes, subject and addresses. One that is queued, failed or unknown is given up."""
        with self._locked(reply_id) as reply:
            self._queue.remove("send", reply.id)
            self._queue.remove("file", reply.id)
            self._write(reply, recipients="[]")
            if reply.state in ("queued", *NEEDS_A_PERSON):
                self._settle(reply, None, "discarded")
            self._replies.drop_contents([reply.id], subject=None)
            self._sql.update(ReplyEventRow, {"reply_id": reply.id}, refused=None)
            self.note(reply, "erased")

    def note(self, reply: ReplyRow, kind: str, detail: str | None = None, **columns: object) -> int:
        """Add a line to a reply's story, and return its id."""
        line = {"reply_id": reply.id, "source_id": reply.source_id, "at": self._clock.now(), "kind": kind}
        return (
            self._sql.insert_for_id(ReplyEventRow, **line, detail=detail and storable(detail, 16_000), **columns) or 0
        )

    @contextmanager
    def _locked(self, reply_id: int) -> Iterator[ReplyRow]:
        """Open a transaction in which nobody else can change a reply, and yield its row.

        A reply is always locked before its row in the queue, so that two writers cannot deadlock.
        """
        with self._sql.transaction():
            if not (reply := self._sql.locked(ReplyRow, id=reply_id)):
                raise LostClaim
            yield reply

    def _write(self, reply: ReplyRow, change: Change | None = None, **columns: object) -> None:
        if change:
            columns["recipients"] = json.dumps(list(map(change, reply.addressees)))
        self._sql.update(ReplyRow, {"id": reply.id}, **columns)
        reply.update_from(columns)

    def _settle_as_sent(self, reply: ReplyRow, source: SourceRow) -> None:
        if source.kind == "imap" and not self._queue.of("file", [reply.id]):
            self._queue.add("file", reply.id, reply.source_id, self._clock.now(), LIVE_PRIORITY)
        self._settle(reply, next((each.why for each in reply.addressees if each.why), None))

    def _settle(self, reply: ReplyRow, error: str | None, state: ReplyState | None = None) -> None:
        """Give a reply the state that follows from its recipients' fates, and queue the call of `on_send_result`."""
        now, state = self._clock.now(), state or _state_of(reply)
        self._write(
            reply, state=state, error=error, settled_at=now, purge_from=None if state in NEEDS_A_PERSON else now
        )
        refused = json.dumps([each.address for each in reply.addressees if each.why])
        self._queue.add("tell", self.note(reply, state, error, refused=refused), reply.source_id, now, LIVE_PRIORITY)
        self._tallies.add(f"reply-{state}", reply.source_id)


def _state_of(reply: ReplyRow) -> ReplyState:
    fates = {each.fate for each in reply.addressees}
    by_fate: dict[Fate, ReplyState] = {"handed-over": "unknown", "bounced": "bounced", "taken": "sent"}
    return next((state for fate, state in by_fate.items() if fate in fates), "failed")


def _turning(before: Fate, after: Fate) -> Change:
    return lambda each: Addressee(each.address, after) if each.fate == before else each
