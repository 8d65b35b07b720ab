"""Takes one claimed delivery to its outcome."""

from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta

from deskinlet.clock import Clock
from deskinlet.ledger import Ledger
from deskinlet.ledger.claims import Claim
from deskinlet.ledger.desks import Desk
from deskinlet.ledger.tables import State
from deskinlet.mail.tokens import Tokens
from deskinlet.pipeline import gate, messages, rate_cap
from deskinlet.pipeline.copies import Copies, Overtaken
from deskinlet.pipeline.host import Host, InHand
from deskinlet.pipeline.order import Order
from deskinlet.pipeline.outcomes import Attempt, Outcomes
from deskinlet.pipeline.threading import Threader
from deskinlet_hostapi import InboundMessage, Placement, Suppress

WAIT_FOR_COPY = timedelta(seconds=2)


class Pipeline:
    def __init__(self, ledger: Ledger, host: Host, tokens: Tokens, clock: Clock, *, deliver_spam: bool) -> None:
        self._ledger = ledger
        self._host = host
        self._clock = clock
        self._threader = Threader(ledger, tokens, knows_customers=host.implements("customer_of"))
        self._order = Order(ledger, clock)
        self._outcomes = Outcomes(ledger, host)
        self._deliver_spam = deliver_spam

    def deliver(self, claim: Claim, desk: Desk, in_commit: Callable[[], None] | None = None) -> State:
        """Take one claimed delivery to its outcome.

        If the mail is stored, `in_commit` runs in that transaction, so that the caller can claim the next mail in it.
        Hooks still run for mail that an operator released, but nothing can suppress it again.
        """
        with self._host.holding(InHand()):
            return self._deliver(claim, desk, in_commit)

    def _deliver(self, claim: Claim, desk: Desk, in_commit: Callable[[], None] | None) -> State:
        row = claim.row
        raw = messages.raw_message(row, claim.source, self._ledger.contents.read(row))
        if (veto := self._host.screen(raw)) and not row.released:
            return self._outcomes.veto(claim, veto, {})

        mail, flags = messages.read_mail(raw, row, claim.source, desk.ours)
        parent_may_come = self._order.parent_may_come(claim, mail)
        thread = self._threader.read(claim, desk, mail, sent=not flags.isdisjoint(("sent", "draft")))
        attempt = Attempt(claim, mail, flags, thread, Copies(self._ledger, claim, desk, mail), in_commit)
        if wait := self._order.wait_of(claim, thread, parent_may_come=parent_may_come):
            return self._outcomes.wait(attempt, wait)
        if thread.echo and "draft" not in flags:
            thread.echo.settle(self._ledger, claim, mail)
        if attempt.copies.is_erased:
            return self._outcomes.erase(claim)
        if attempt.copies.in_other_hands:
            return self._outcomes.put_back(claim, self._clock.now() + WAIT_FOR_COPY)
        if first := attempt.copies.at_same_desk():
            return self._outcomes.duplicate(attempt, first)

        message = messages.inbound_message(raw, flags, mail, stale=thread.own_token or messages.is_stale(row))
        try:
            if self._is_for_store_sent(attempt):
                return self._hand_over(attempt, message, thread.suggested, outgoing=True)
            reason = gate.reason_to_suppress(flags, mail, thread, deliver_spam=self._deliver_spam)
            if reason and not row.released:
                return self._outcomes.suppress(attempt, reason)
            return self._place(attempt, message)
        except Overtaken:
            return self._outcomes.put_back(claim)

    def _is_for_store_sent(self, attempt: Attempt) -> bool:
        """Say whether the mail goes to the hook `store_sent`, as an Agent's answer from the mailbox itself does.

        A released mail goes there only if it is being replayed, and went there the first time.
        """
        row = attempt.claim.row
        if row.released:
            return row.replayed and row.outgoing
        return self._host.implements("store_sent") and gate.is_agents_answer(
            attempt.flags, attempt.mail, attempt.thread
        )

    def _place(self, attempt: Attempt, message: InboundMessage) -> State:
        """Let the host choose the mail's conversation, apply the rate cap, and hand the mail over."""
        claim, suggested, threads = attempt.claim, attempt.thread.suggested, self._ledger.threads
        capped = rate_cap.capped(threads, claim, message, suggested.conversation_id)
        placement = self._host.decide(capped, suggested)
        if isinstance(placement, Suppress):
            if not claim.row.released:
                return self._outcomes.veto(claim, placement, attempt.facts())
            placement = suggested
        if placement.conversation_id != suggested.conversation_id:
            capped = rate_cap.capped(threads, claim, capped, placement.conversation_id)
        if message.may_auto_reply and not (capped.may_auto_reply or capped.rate_capped):
            attempt = replace(attempt, past_auto_reply_limit=True)
        return self._hand_over(attempt, capped, placement, outgoing=False)

    def _hand_over(self, attempt: Attempt, message: InboundMessage, placement: Placement, *, outgoing: bool) -> State:
        """Decide who may see a mail and have the host store it, unless its conversation has a copy already."""
        if first := attempt.copies.bound_for(placement.conversation_id, attempt.named(placement)):
            return self._outcomes.duplicate(attempt, first)
        tenant = message.source.tenant
        private = gate.why_private(
            attempt.mail, attempt.thread, placement, lambda id: self._host.customer_of(id, tenant)
        )
        try:
            message = self._host.store_attachments(message)
            return self._outcomes.store(attempt, message, replace(placement, private=private), outgoing=outgoing)
        except Exception:
            self._take_back_uploads(attempt.claim)
            raise

    def _take_back_uploads(self, claim: Claim) -> None:
        """Have the host delete a mail's attachments again, if the mail was erased while they were being stored."""
        if self._host.implements("delete_attachments") and self._ledger.erasures.is_erased(claim.row):
            self._host.delete_attachments(claim.source, claim.row.provider_id)
