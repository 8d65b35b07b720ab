"""One message's story, in words."""

from dataclasses import dataclass

from deskinlet.ledger import states
from deskinlet.ledger.records import Delivery, Event
from deskinlet.ledger.tables import SourceRow

PLACEMENTS = {
    "token": "it answers a mail that carried our reply token",
    "reference": "it and an earlier mail between the same people cite one another, or answer the same mail",
    "replay": "that is where it was before the replay",
    "new": "nothing ties it to an earlier one",
}
PRIVACY = {
    "bounce": " Only Agents may see it, since a report may enclose anything that we sent.",
    "staff": " Only Agents may see it, since it answers a mail to them.",
    "aside": " Only Agents may see it, since the host did not name anybody on it as the customer.",
}
AUTO_REPLY_LIMIT = (
    " No machine may answer it automatically, since over 40 mails came in seven days from its reply address or in its"
    " conversation, or over 20 in a day there."
)
TIDYINGS = {
    "marked-read": " It was marked as read in the mailbox.",
    "moved": " It was moved out of the inbox.",
    "deleted": " It was deleted from the mailbox.",
    "not-tidied": " Tidying left it alone, since somebody had moved, changed or deleted it.",
}
SUPPRESSIONS = {
    "own-message": "it is our own mail",
    "before-start": "it is older than the mailbox's start",
    "draft": "it is a draft, or nothing shows that it was sent",
    "chat": "it is a chat",
    "scheduled": "it is a send that is still scheduled",
    states.MOVED: "it was known only by its place at first, and has another delivery under its usual id",
    "adopted": "an earlier system had accepted it",
    "discarded": "an operator discarded it",
    "committed-early": "an operator discarded it. The host may hold it all the same, as its hook committed by itself",
    "erased": "an operator erased it",
}


@dataclass(frozen=True, kw_only=True)
class Story:
    delivery: Delivery
    events: tuple[Event, ...]

    @property
    def releasable(self) -> bool:
        """Whether its bytes are kept, or can be fetched, so that a release can bring it back once it is suppressed."""
        delivery = self.delivery
        return delivery.size is not None or can_be_fetched(delivery.source_kind, delivery.reason)

    @property
    def explanation(self) -> str:
        return self._outcome + "".join(TIDYINGS.get(event.kind, "") for event in self.events)

    @property
    def _outcome(self) -> str:
        delivery = self.delivery
        failure = f" The last attempt ended with {delivery.error}" if delivery.error else ""
        match delivery.state:
            case "stored":
                why = PLACEMENTS.get(delivery.basis or "", "the host chose so")
                which = "a new conversation," if delivery.basis == "new" else "conversation"
                later = PRIVACY.get(delivery.private or "", "")
                later += AUTO_REPLY_LIMIT * any(event.kind == states.AUTO_REPLY_LIMIT for event in self.events)
                later += f" After the commit came {delivery.error}" if delivery.error else ""
                return f"Stored in {which} {delivery.conversation_id}, because {why}.{later}"
            case "suppressed":
                return f"Kept from the host, because {_why_suppressed(delivery)}."
            case "dead":
                return f"A dead letter, kept until it is retried or discarded.{failure}"
            case "gone":
                return "The mailbox named it but kept answering that there is no such message."
            case "listed":
                return f"The mailbox named it, and it waits to be fetched.{failure}"
        if delivery.reason == states.AWAITS_PARENT:
            return "Safe in the ledger, and waiting until the host has the mail that it answers or reports on."
        return f"Safe in the ledger, and waiting for the host.{failure}"


def can_be_fetched(kind: str, reason: str | None) -> bool:
    """Whether a mailbox may still give the bytes of a suppressed mail. By IMAP, a draft is fetched like any mail."""
    no_mail = () if kind == "imap" else states.NOT_MAIL
    return kind not in SourceRow.NO_MAILBOXES and reason not in ("adopted", states.MOVED, states.ERASED, *no_mail)


def _why_suppressed(delivery: Delivery) -> str:
    if delivery.vetoed:
        return f"the host asked for that: {delivery.reason}"
    if delivery.is_duplicate:
        return f"it is a copy of a mail that stands in conversation {delivery.conversation_id}"
    if delivery.reason != "spam":
        return SUPPRESSIONS.get(delivery.reason or "", str(delivery.reason))
    folder = str(delivery.shown_reason).title()
    if delivery.source_kind in SourceRow.NO_MAILBOXES:
        why = (
            f"it was exported from {folder}, or marked so" if delivery.origin == "import" else "it came marked as spam"
        )
        return why if delivery.size is None else f"{why}. Releasing it delivers it"
    return f"it lies in {folder}. Taking it out there, or releasing it, delivers it"
