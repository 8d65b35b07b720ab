"""Writes what became of a delivery. Where the host shares the database, its own rows commit with that."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime

from deskinlet.arrival import Flag
from deskinlet.database import HookBrokeTransaction
from deskinlet.ledger import Ledger, states
from deskinlet.ledger.claims import Claim
from deskinlet.ledger.contents import described
from deskinlet.ledger.queue import LostClaim
from deskinlet.ledger.tables import DeliveryRow, State
from deskinlet.ledger.threads import placed_in
from deskinlet.mail import Mail
from deskinlet.pipeline import followers
from deskinlet.pipeline.copies import Copies
from deskinlet.pipeline.host import Host, InHand
from deskinlet.pipeline.order import Wait
from deskinlet.pipeline.threading import Thread
from deskinlet.text import storable
from deskinlet_hostapi import InboundMessage, Placement, Stored, Suppress


class CommittedEarly(HookBrokeTransaction):
    """A hook committed the transaction that it shares with the ledger.

    The host may have the mail already, so only a person can say whether to try again.
    """


class NoEntry(Exception):
    """Raised when the host is to keep nothing of a mail, which rolls back what its hook wrote to a shared database.

    Either the mail is a copy of `first`, or `first` is None and `store_sent` declined it.
    """

    def __init__(self, first: DeliveryRow | None) -> None:
        self.first = first


@dataclass(frozen=True)
class Attempt:
    """A claimed mail, and what has been found out about it."""

    claim: Claim
    mail: Mail
    flags: frozenset[Flag]
    thread: Thread
    copies: Copies
    in_commit: Callable[[], None] | None
    past_auto_reply_limit: bool = False

    def facts(self) -> dict[str, object]:
        """Return the delivery's columns that are known only once the whole mail has been read."""
        # Our guess that it is a draft is kept as its reason only. The next listing would overwrite a flag.
        flags = self.flags - ({"draft"} - self.claim.row.flag_set)
        found = {"delivered_to": self.mail.ours.delivered_to, "flags": " ".join(sorted(flags))}
        return described(self.mail) | self.thread.parties.columns() | found

    def named(self, placement: Placement) -> str | None:
        """Return the conversation that the host chose, or, if it took our suggestion, that one before any redirect."""
        as_suggested = placement.conversation_id == self.thread.suggested.conversation_id
        return self.thread.named if as_suggested else placement.conversation_id


class Outcomes:
    def __init__(self, ledger: Ledger, host: Host) -> None:
        self._ledger = ledger
        self._claims = ledger.claims
        self._threads = ledger.threads
        self._host = host

    def wait(self, attempt: Attempt, wait: Wait) -> State:
        with self._ledger.transaction():
            if wait.position:
                self._ledger.queue.move_back(attempt.claim, wait.position)
            self._claims.wait(attempt.claim, wait.until, attempt.facts())
            # A ring of waiting mails is found by citations, so a report must count as citing what it waits for.
            for hash in {row.message_hash for row in attempt.thread.reported if row.message_hash}:
                self._threads.add_citation(attempt.claim, hash)
        return "accepted"

    def put_back(self, claim: Claim, until: datetime | None = None) -> State:
        self._ledger.queue.put_back(claim, until)
        return "accepted"

    def erase(self, claim: Claim) -> State:
        self._host.delete_attachments(claim.source, claim.row.provider_id)  # An earlier attempt may have stored them.
        self._ledger.erasures.erase(claim.row)
        self._claims.log(claim, "suppressed", reason=states.ERASED)
        return "suppressed"

    def veto(self, claim: Claim, veto: Suppress, facts: Mapping[str, object]) -> State:
        with self._ledger.transaction():
            self._claims.settle(claim, "suppressed", str(veto.reason), {**facts, "vetoed": True})
            self._claims.note(claim, "suppressed")
        self._claims.log(claim, "suppressed", reason="host")  # The host's reason may quote the mail.
        return "suppressed"

    def suppress(self, attempt: Attempt, reason: str) -> State:
        # Mail that we wrote keeps its conversation, since answers will cite it. What seems a draft may have gone out.
        return self._suppress(attempt, reason, attempt.thread.suggested if reason in states.WRITTEN_HERE else None)

    def duplicate(self, attempt: Attempt, first: DeliveryRow) -> State:
        return self._suppress(attempt, states.DUPLICATE, Placement(first.conversation_id, basis="reference"))

    def store(self, attempt: Attempt, message: InboundMessage, placement: Placement, *, outgoing: bool) -> State:
        """Have the host store a mail, record that, and call `after_stored`. Returns the delivery's new state."""
        claim = attempt.claim
        try:
            store = self._store_together if self._ledger.bridge.shared else self._store_apart
            stored = store(attempt, message, placement, outgoing)
        except NoEntry as unwanted:
            first = unwanted.first
            return self.duplicate(attempt, first) if first else self.suppress(attempt, states.OWN_MESSAGE)
        self._claims.log(claim, "stored", basis=placement.basis, kind=message.kind, private=placement.private)
        if not (claim.row.replayed or outgoing):
            for error in self._host.after_stored(message, stored):
                self._claims.failed_after_commit(claim, error)
        return "stored"

    def _store_apart(self, attempt: Attempt, message: InboundMessage, placement: Placement, outgoing: bool) -> Stored:
        """Store a mail when the ledger has a database of its own.

        The host commits first, so after a crash between the two commits it gets the mail again.
        """
        attempt.copies.register(attempt.named(placement))
        stored = self._call_host(in_hand := InHand(message, placement), outgoing)
        with self._ledger.transaction():
            self._claims.note(attempt.claim, "stored")
            for reply, data in in_hand.replies.values():
                self._ledger.replies.add(reply, data)
            self._record(attempt, message, placement, stored, outgoing)
        return stored

    def _store_together(
        self, attempt: Attempt, message: InboundMessage, placement: Placement, outgoing: bool
    ) -> Stored:
        """Store a mail and record its outcome in one transaction of the host's database."""
        claim, recorded = attempt.claim, False
        try:
            with self._ledger.transaction():
                attempt.copies.register(attempt.named(placement))
                # Written before the hook, this note is committed if and only if anything of the hook's is.
                self._claims.note(claim, "stored")
                with self._ledger.bridge.guarded_savepoint():
                    stored = self._call_host(InHand(message, placement), outgoing)
                if first := attempt.copies.bound_for(stored.conversation_id):
                    raise NoEntry(first)  # Only the host knew that two conversations had been merged.
                self._record(attempt, message, placement, stored, outgoing)
                recorded = True
        except LostClaim:
            raise
        except Exception as error:
            if not self._claims.noted(claim, "stored"):
                raise
            if not recorded:
                raise CommittedEarly(
                    "store_conversation committed behind the ledger's back, by raw SQL or by a statement that "
                    "commits implicitly. Remove that, and look whether the host has this mail before you retry it."
                ) from error
            self._claims.failed_after_commit(claim, error)
        return stored

    def _call_host(self, in_hand: InHand, outgoing: bool) -> Stored:
        assert in_hand.message and in_hand.placement
        with self._host.holding(in_hand):
            stored = (self._host.store_sent if outgoing else self._host.store)(in_hand.message, in_hand.placement)
        if stored is None:
            raise NoEntry(None)
        return stored

    def _record(
        self, attempt: Attempt, message: InboundMessage, placement: Placement, stored: Stored, outgoing: bool
    ) -> None:
        claim = attempt.claim
        entry_id = None if stored.entry_id is None else storable(str(stored.entry_id), 255)
        where = {"basis": storable(placement.basis, 16), "entry_id": entry_id, **placed_in(stored.conversation_id)}
        shown = {"private": placement.private and storable(placement.private, 8), "outgoing": outgoing}
        self._claims.settle(claim, "stored", None, {**attempt.facts(), **where, **shown})
        self._remember(attempt, stored.conversation_id)
        self._ledger.tidying.offer(claim.source, claim.row.id)
        self._redirect(attempt, placement, stored)
        if message.rate_capped and message.origin == "live":
            self._ledger.tallies.add("rate-capped", claim.source.id)
        if attempt.past_auto_reply_limit:
            self._claims.note(claim, states.AUTO_REPLY_LIMIT)
        if attempt.in_commit:
            attempt.in_commit()

    def _redirect(self, attempt: Attempt, placement: Placement, stored: Stored) -> None:
        """Have later mail follow this one, if the host has moved it or has begun a new conversation with it."""
        source, redirects, thread = attempt.claim.source, self._ledger.redirects, attempt.thread
        if stored.created:
            redirects.forget(source.tenant, stored.conversation_id)
        left = placement.conversation_id or thread.suggested.conversation_id
        if left is None or left == stored.conversation_id:
            return
        if placement.conversation_id:
            people = followers.of_move(attempt.mail)
        else:
            people = followers.of_new_start(attempt.mail, thread.cited_tokens)
        redirects.add(source, left, stored.conversation_id, people)

    def _suppress(self, attempt: Attempt, reason: str, place: Placement | None) -> State:
        where = {"basis": place.basis, **placed_in(place.conversation_id)} if place else {}
        with self._ledger.transaction():
            self._claims.settle(attempt.claim, "suppressed", reason, {**attempt.facts(), **where})
            self._claims.note(attempt.claim, "suppressed")
            self._remember(attempt, place.conversation_id if place else None)
            if reason == states.DUPLICATE:
                self._ledger.tidying.offer(attempt.claim.source, attempt.claim.row.id)
        self._claims.log(attempt.claim, "suppressed", reason=reason)
        return "suppressed"

    def _remember(self, attempt: Attempt, conversation_id: str | None) -> None:
        """Record what threading needs of this mail later, and give its conversation to our sent mail that had none.

        An Agent's answer that reached us before this mail is queued again, so that `store_sent` can have it.
        """
        claim, thread = attempt.claim, attempt.thread
        if thread.sibling_hash:
            self._threads.add_citation(claim, thread.sibling_hash)
        if thread.forged_token:
            self._ledger.tallies.add("forged-token", claim.source.id)
        if conversation_id is None:
            return
        for row in thread.unplaced:
            self._threads.place(row, conversation_id)
        for row in thread.early_answers if self._host.implements("store_sent") else ():
            self._threads.offer_again(row)
