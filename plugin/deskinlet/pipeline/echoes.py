"""Recognises incoming mail that tells us about a reply of ours: its copy in Sent, an answer, or a report on it."""

from dataclasses import dataclass
from typing import Literal, Self

from deskinlet.ledger import Ledger
from deskinlet.ledger.claims import Claim
from deskinlet.ledger.hashes import MAX_CITED
from deskinlet.ledger.reply_tables import ReplyRow
from deskinlet.mail import Mail
from deskinlet.mail.tokens import looks_like_token
from deskinlet.text import spellings


@dataclass(frozen=True)
class Echo:
    """An incoming mail's link to a reply that we sent."""

    reply: ReplyRow
    kind: Literal["copy", "answer", "report"]

    @classmethod
    def of(cls, mail: Mail, own_ids: list[str], replies: dict[str, ReplyRow], *, sent: bool) -> Self | None:
        """Return the mail's link to one of our replies, or None.

        `own_ids` are the ids that would be our token if we had written the mail. `replies` maps the ids from `ids_in`
        to the replies that they name. `sent` says that the mailbox itself wrote the mail.
        """
        if mail.report:
            return cls(reply, "report") if (reply := replies.get(mail.report.original_id or "")) else None
        if reply := next(filter(None, map(replies.get, own_ids)), None):
            return cls(reply, "copy")
        # Gmail replaces the Message-ID, and may drop our header. But only we cite a token without answering it.
        last = mail.references[-1] if mail.references else ""
        if sent and last != mail.in_reply_to and (reply := replies.get(last)) and reply.subject == mail.subject[:1000]:
            return cls(reply, "copy")
        # A reply may cite an earlier one that never went out, so only the nearest counts.
        nearest = next((each for each in mail.cited_ids if each in replies or looks_like_token(each)), "")
        return cls(replies[nearest], "answer") if nearest in replies else None

    @property
    def is_in_flight(self) -> bool:
        """Whether the worker that is sending the reply has yet to write what became of it."""
        return self.reply.state not in ("unknown", "discarded") and bool(self.reply.whose_fate_is("handed-over"))

    def settle(self, ledger: Ledger, claim: Claim, mail: Mail) -> None:
        """Record what the mail proves of the reply: that it went out, or that it bounced.

        Calling it again changes nothing. A mail that came before the reply's last try proves nothing about that try.
        """
        reply, states = self.reply, ledger.reply_states
        if reply.handed_over_at and claim.row.recorded_at < reply.handed_over_at:
            return
        if self.kind == "copy" and mail.message_id and "sent" in claim.row.flag_set:
            ledger.replies.add_name(reply, mail.message_id)
        if reply.state == "unknown" and self._proves_last_try(mail):
            states.confirm(reply.id, ledger.sources.get(reply.source_id))
        if self.kind == "report" and (report := mail.report) and report.kind == "failed":
            named = {spelling for each in report.recipients for spelling in spellings(each)}
            states.bounce(reply.id, named, report.diagnostic or report.status or "The mail was returned.")

    def _proves_last_try(self, mail: Mail) -> bool:
        """Say whether the mail proves that the reply's latest try went out.

        If an earlier try reached somebody, the mail may stem from that one. It then counts only if it is from, or
        reports on, a recipient of the latest try.
        """
        if not self.reply.whose_fate_is("taken", "bounced"):
            return True
        heard_from = {mail.author.address.lower(), *(mail.report.recipients if mail.report else ())}
        return any(spellings(each) & heard_from for each in self.reply.whose_fate_is("handed-over"))


def ids_in(mail: Mail, own_ids: list[str], *, sent: bool) -> list[str]:
    """List the ids by which a mail may name a reply of ours.

    A customer's first mail has none, so no reply is looked up for it.
    """
    own = [each for each in own_ids if sent or looks_like_token(each)]
    return [*own, *mail.cited_ids[:MAX_CITED], *mail.bounced_ids[:MAX_CITED], *_reported(mail)]


def _reported(mail: Mail) -> list[str]:
    return [mail.report.original_id] if mail.report and mail.report.original_id else []
