"""One message's story, in words."""

from dataclasses import dataclass

from deskinlet.ledger.records import Delivery, Event

PLACEMENTS = {
    "token": "it answers a mail that carried our reply token",
    "reference": "it and an earlier mail between the same people cite one another",
    "replay": "that is where it was before the replay",
    "new": "it cites nothing that can be believed",
}
SUPPRESSIONS = {
    "own-message": "it is our own mail",
    "spam": "Gmail has it in Spam or Trash. Taking it out there delivers it",
    "before-start": "it is older than the mailbox's start",
    "draft": "it is a draft",
    "chat": "it is a chat",
    "scheduled": "it is a send that is still scheduled",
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
    def explanation(self) -> str:
        delivery = self.delivery
        failure = f" The last attempt ended with {delivery.error}" if delivery.error else ""
        match delivery.state:
            case "stored":
                why = PLACEMENTS.get(delivery.basis or "", "the host chose so")
                which = "a new conversation," if delivery.basis == "new" else "conversation"
                later = f" After the commit came {delivery.error}" if delivery.error else ""
                return f"Stored in {which} {delivery.conversation_id}, because {why}.{later}"
            case "suppressed":
                why = SUPPRESSIONS.get(delivery.reason or "", f"the host asked for that: {delivery.reason}")
                return f"Kept from the host, because {why}."
            case "dead":
                return f"A dead letter, kept until it is retried or discarded.{failure}"
            case "gone":
                return "Gmail named it but kept answering that there is no such message."
            case "listed":
                return f"Gmail named it, and it waits to be fetched.{failure}"
        return f"Safe in the ledger, and waiting for the host.{failure}"
