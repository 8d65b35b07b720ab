"""Suggests a conversation for a mail: by our own token, by a believable reference, or a new one. Never by subject."""

from dataclasses import dataclass

from deskinlet.ledger import Ledger, states
from deskinlet.ledger.claims import Claim
from deskinlet.ledger.desks import Desk
from deskinlet.ledger.hashes import MAX_CITED, cited_hashes, sibling_hash
from deskinlet.ledger.tables import DeliveryRow
from deskinlet.mail import Mail
from deskinlet.mail.tokens import Token, Tokens, looks_like_token, spelt_plainly
from deskinlet.pipeline import followers
from deskinlet.pipeline.echoes import Echo, ids_in
from deskinlet.pipeline.relations import Parties, Relations
from deskinlet.text import short_hash
from deskinlet_hostapi import Basis, Placement


@dataclass(frozen=True, kw_only=True)
class Thread:
    """Where a mail seems to belong, and what the ledger keeps of it for the mails that follow."""

    suggested: Placement
    named: str | None
    """The suggested conversation, before any redirect."""
    cited_tokens: list[str]
    echo: Echo | None
    own_token: bool
    staff_token: bool
    forged_token: bool
    parties: Parties
    sibling_hash: str | None
    orphan: bool
    """Whether it answers a mail that may have yet to reach the ledger."""
    unsettled: list[DeliveryRow]
    """The mail at its desk that it cites or reports on, and that waits for the host."""
    reported: list[DeliveryRow]
    """The mail that this one reports on, if it is a report and the mailbox sent that mail."""
    lacks_reported: bool
    """Whether it reports on a mail that the ledger lacks, and that may be an Agent's answer in a conversation."""
    unplaced: list[DeliveryRow]
    """Sent mail that belongs wherever this one goes: what an Agent began, and answers that overtook it."""
    early_answers: list[DeliveryRow]
    """Sent mail that cites this one and came first, whether or not it belongs with it."""


class Threader:
    def __init__(self, ledger: Ledger, tokens: Tokens, *, knows_customers: bool) -> None:
        self._threads = ledger.threads
        self._replies = ledger.replies
        self._redirects = ledger.redirects
        self._tokens = tokens
        self._knows_customers = knows_customers

    def read(self, claim: Claim, desk: Desk, mail: Mail, *, sent: bool) -> Thread:
        """Find a mail's relatives in the ledger, and suggest its conversation. Nothing is written."""

        def at_desk(rows: list[DeliveryRow]) -> list[DeliveryRow]:
            # A mail whose every attempt has failed has no delivered_to yet, so its envelope stands in.
            came_to = mail.ours.delivered_to
            return [row for row in rows if desk.has(row.source_id, row.delivered_to or row.envelope, came_to)]

        ids, cited = mail.cited_ids, cited_hashes(mail)
        own_ids = _own_ids(mail)
        replies = self._replies.named(claim.source.tenant, ids_in(mail, own_ids, sent=sent))
        echo = Echo.of(mail, own_ids, replies, sent=sent)
        own_tokens, _ = self._valid([echo.reply.message_id] if echo and echo.kind == "copy" else own_ids, claim)
        # The id that a provider gave a reply stands for its token.
        as_tokens = [replies[each].message_id if each in replies else each for each in (*ids, *mail.bounced_ids)]
        cited_tokens, forged = self._valid(as_tokens, claim)
        own_hash, siblings_hash = mail.message_id and short_hash(mail.message_id), sibling_hash(mail)

        relations = Relations(mail, sent=sent, knows_customers=self._knows_customers)
        cited_rows = at_desk(self._threads.with_ids(claim, cited))
        parents = [row for row in cited_rows if row.message_hash == cited[0]]
        ancestors = [row for row in cited_rows if relations.follows(row, directly=row.message_hash == cited[0])]
        # Anyone can repeat an id and put its people in Cc, so these count last, and the earliest of them first.
        ancestors += filter(relations.is_aside_to, reversed(parents))
        ancestors += relations.forwarded_among(parents)
        about = [short_hash(mail.report.original_id)] if mail.report and mail.report.original_id else []
        about_rows = at_desk(self._threads.with_ids(claim, about))
        reported = list(filter(states.was_written_here, about_rows))
        citing = at_desk(self._threads.citing(claim, own_hash))
        if citing and any(row.state != "accepted" for row in at_desk(self._threads.with_ids(claim, [own_hash or ""]))):
            citing = []  # They answer an earlier mail that had the same Message-ID.
        answers = list(filter(relations.precedes, citing))

        basis: Basis = "reference"
        named: str | None
        token_text, token = next(iter((own_tokens or cited_tokens).items()), ("", None))
        if token:
            named, basis = token.conversation_id, "token"
        # A newsletter of ours must not take its first answer's conversation, and pass it on to the second.
        elif placed := _first_placed(reported + ancestors + ([] if sent else answers)) or _first_placed(
            list(filter(relations.is_sibling_of, at_desk(self._threads.citing(claim, siblings_hash))))
        ):
            named = placed
        elif claim.row.replayed and claim.row.conversation_id:
            named, basis = claim.row.conversation_id, "replay"
        else:
            named, basis = None, "new"
        # A parent that still waits does not count: it may be a second copy of a mail that is yet to be fetched.
        knows_parent = any(row.state != "accepted" for row in parents) or any(map(looks_like_token, ids[:1]))
        redirected = named and self._redirects.follow(claim.source, named, followers.as_follower(mail, token_text))
        return Thread(
            suggested=Placement(redirected, basis=basis),
            named=named,
            cited_tokens=list(cited_tokens)[:MAX_CITED],
            echo=echo,
            own_token=bool(own_tokens),
            staff_token=token is not None and token.private,
            forged_token=forged,
            parties=relations.parties,
            sibling_hash=siblings_hash,
            orphan=(bool(cited) and not (named and knows_parent)) or bool(about and not (named or reported)),
            unsettled=[row for row in cited_rows + reported if row.state == "accepted"],
            reported=reported,
            lacks_reported=bool(about) and not (named or about_rows) and self._may_report_on_answer(claim, mail),
            unplaced=list(filter(_is_unplaced, ancestors + answers)),
            early_answers=list(filter(_is_unplaced, citing)),
        )

    def _may_report_on_answer(self, claim: Claim, mail: Mail) -> bool:
        """Say whether a report may be about an Agent's answer in a conversation.

        It may if the returned mail cites one that we have, or if the report encloses none of that mail's ids.
        """
        enclosed = [short_hash(each) for each in mail.bounced_ids[:MAX_CITED]]
        return not enclosed or bool(self._threads.with_ids(claim, enclosed))

    def _valid(self, message_ids: list[str], claim: Claim) -> tuple[dict[str, Token], bool]:
        """Return the valid tokens among these ids, by their text, and whether the first seeming token is forged."""
        candidates = filter(looks_like_token, message_ids)
        read = [(spelt_plainly(each), self._tokens.verify(each, tenant=claim.source.tenant)) for each in candidates]
        return {text: token for text, token in read if token}, bool(read) and read[0][1] is None


def _own_ids(mail: Mail) -> list[str]:
    """List the ids that would be our token if we had written the mail: its Message-ID and X-Deskinlet-Token.

    Some mailers copy that header into their answer. Our own mail never has its token in In-Reply-To, or in References
    before the last place, so an id that stands there is left out.
    """
    answered = {each.lower() for each in (mail.in_reply_to or "", *mail.references[:-1])}
    ids = [mail.message_id or "", *mail.headers.get_all("X-Deskinlet-Token")]
    return [each for each in ids if f"<{''.join(each.split()).strip('<>')}>".lower() not in answered]


def _first_placed(rows: list[DeliveryRow]) -> str | None:
    return next((row.conversation_id for row in rows if row.conversation_id), None)


def _is_unplaced(row: DeliveryRow) -> bool:
    return row.reason in states.WRITTEN_HERE and states.was_written_here(row) and not row.conversation_id
