"""The part of Gmail's search language that a scan needs."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from deskinlet.testing.base import NotSimulated
from deskinlet.testing.gmail.messages import Message

PLACES: dict[str, Callable[[Message], bool]] = {
    "scheduled": lambda message: message.scheduled,
    "drafts": lambda message: "DRAFT" in message.labels,
    "chats": lambda message: "CHAT" in message.labels,
    "spam": lambda message: "SPAM" in message.labels,
    "trash": lambda message: "TRASH" in message.labels,
    "inbox": lambda message: "INBOX" in message.labels,
    "sent": lambda message: "SENT" in message.labels,
}


@dataclass
class Search:
    labels: frozenset[str]
    since: int = -(2**63)  # Milliseconds, included.
    until: int = 2**63  # Milliseconds, not included.
    places: list[tuple[str, bool]] = field(default_factory=list)

    @classmethod
    def parse(cls, q: str, labels: Iterable[str], *, spam_and_trash: bool, inclusive: bool) -> "Search":
        search = cls(frozenset(labels), places=[] if spam_and_trash else [("spam", False), ("trash", False)])
        for term in q.lower().split():
            match term.split(":"):
                case ["after", seconds] if seconds.isdecimal():
                    search.since = max(search.since, 1000 * (int(seconds) + (0 if inclusive else 1)))
                case ["before", seconds] if seconds.isdecimal():
                    search.until = min(search.until, 1000 * (int(seconds) + (1 if inclusive else 0)))
                case ["in" | "-in" as operator, place] if place in PLACES:
                    search.places.append((place, operator == "in"))
                case _:
                    raise NotSimulated(f"the search term {term}")
        return search

    def admits(self, message: Message) -> bool:
        """Whether a message is in the right places. Dates are left to the mailbox's index."""
        in_place = all(PLACES[place](message) == wanted for place, wanted in self.places)
        return in_place and self.labels.issubset(message.labels)
