"""The mail that is sent, and a record of where each belongs. It knows nothing of the ledger."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import NamedTuple

SUBJECTS = ("Order", "Invoice", "Help")  # Few, so that strangers share them.
LINE = "It has still not arrived, and the tracking page says nothing.\r\n"


class Inbox(NamedTuple):
    """A mailbox or a branch."""

    name: str
    tenant: str
    receive: Callable[[bytes], object]
    keep_sent_copy: Callable[[bytes], object] | None


class Sent(NamedTuple):
    source: str
    conversation: int


@dataclass
class Conversation:
    number: int
    inbox: Inbox
    subject: str
    message_ids: list[str] = field(default_factory=list)
    first_digest: str = ""

    @property
    def customer(self) -> str:
        return f"customer{self.number}@example.org"


class Customers:
    def __init__(
        self,
        inboxes: Sequence[Inbox],
        dice: random.Random,
        ticket_of: Callable[[str], str | None],
        reply_headers: Callable[..., dict[str, str]],
    ) -> None:
        """`ticket_of` looks a digest up in the desk, as an Agent would before answering."""
        self.sent: dict[str, Sent] = {}
        self.kinds: Counter[str] = Counter()
        self._inboxes, self._dice, self._ticket_of, self._reply_headers = inboxes, dice, ticket_of, reply_headers
        self._conversations: list[Conversation] = []

    def send_until(self, total: int) -> None:
        while len(self.sent) < total:
            roll = self._dice.random()
            if roll < 0.35 or not self._conversations:
                self._open(self._dice.choice(self._inboxes), "new", [])
            elif roll < 0.75:
                # Mostly hard on the heels of the mail that it cites, where a stalled worker can split the two.
                earlier = self._dice.choice(self._conversations[-self._dice.choice((1, 1, 3, 50)) :])
                self._write(earlier, "by_reference", earlier.customer, earlier.message_ids)
            elif roll < 0.8:
                victim = self._dice.choice(self._conversations[-20:])
                self._open(victim.inbox, "citing_a_stranger", victim.message_ids)
            else:
                self._answer(self._dice.choice(self._conversations[-500:]))

    def _open(self, inbox: Inbox, kind: str, cites: list[str]) -> None:
        conversation = Conversation(len(self._conversations), inbox, self._dice.choice(SUBJECTS))
        self._conversations.append(conversation)
        self._write(conversation, kind, conversation.customer, cites)

    def _answer(self, conversation: Conversation) -> None:
        """An Agent answers. The reply comes from another address, so only its token can place it."""
        inbox = conversation.inbox
        if ticket := self._ticket_of(conversation.first_digest):
            headers = self._reply_headers(ticket, tenant=inbox.tenant, in_reply_to=conversation.message_ids[0])
            if inbox.keep_sent_copy:
                inbox.keep_sent_copy(_mail({"From": inbox.name, "To": conversation.customer, **headers}, 1))
            self._write(conversation, "by_token", f"private.{conversation.customer}", [headers["Message-ID"]])

    def _write(self, conversation: Conversation, kind: str, author: str, cites: list[str]) -> None:
        inbox, message_id = conversation.inbox, f"<mail{len(self.sent)}@example.org>"
        to = inbox.name if "@" in inbox.name else f"{inbox.name}@example.com"
        headers = {"From": author, "To": to, "Subject": conversation.subject, "Message-ID": message_id}
        if cites:
            headers |= {"In-Reply-To": cites[-1], "References": "\r\n ".join(cites)}
        data = _mail(headers, 5000 if self._dice.random() < 0.005 else self._dice.randint(1, 100))
        digest = sha256(data).hexdigest()
        inbox.receive(data)
        self.sent[digest] = Sent(inbox.name, conversation.number)
        self.kinds[kind] += 1
        conversation.first_digest = conversation.first_digest or digest
        if author == conversation.customer:
            conversation.message_ids.append(message_id)


def _mail(headers: Mapping[str, str], lines: int) -> bytes:
    return ("".join(f"{name}: {value}\r\n" for name, value in headers.items()) + "\r\n" + LINE * lines).encode()


def count_harm(sent: Mapping[str, Sent], comments: Iterable[tuple[str, str, str]]) -> dict[str, int]:
    """Compare what was sent with the desk's rows of ticket, source and digest."""
    homes: dict[int, str] = {}
    owners: dict[str, int] = {}
    found = defaultdict(list)
    for ticket, source, digest in comments:
        found[digest].append((ticket, source))
    misplaced = 0
    for digest, (source, conversation) in sent.items():
        for ticket, found_in in found.get(digest, ()):
            # A conversation's first mail decides its ticket, and a ticket's first mail decides whose it is.
            rightful = source, homes.setdefault(conversation, ticket), owners.setdefault(ticket, conversation)
            misplaced += (found_in, ticket, conversation) != rightful
    return {
        "lost": len(sent.keys() - found.keys()),
        "doubled": sum(len(copies) - 1 for copies in found.values()),
        "misplaced": misplaced,
        "never_sent": len(found.keys() - sent.keys()),
    }
