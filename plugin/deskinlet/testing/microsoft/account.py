"""A mailbox as the directory knows it: its addresses, who may open it, and what it has been asked."""

import uuid
from collections import Counter
from typing import Literal

from deskinlet.testing.microsoft.context import Context
from deskinlet.testing.microsoft.throttle import Throttle

Kind = Literal["user", "shared", "group"]


class Account:
    def __init__(self, context: Context, address: str, kind: Kind) -> None:
        self.address = address
        self.kind = kind
        self.id = str(uuid.uuid5(uuid.NAMESPACE_URL, f"mailto:{address.lower()}"))
        self.calls: Counter[str] = Counter()
        self.delegates: set[str] = set()
        self.senders: set[str] = set()
        self.withdrawn: set[str] = set()
        """The permissions that an administrator has taken out of this user's consent."""
        self.largest_sent_mail = 35 * 2**20  # This is Exchange's default, which an administrator may change.
        self.revocations = 0
        self.consents_removed = 0
        """What `revocations` stood at when consent was last removed. Any earlier grant has lost its consent."""
        self.throttle = Throttle(context)
        self._context = context

    @property
    def rate_limited(self) -> int:
        """How many calls were refused for going over a limit, or for ignoring a Retry-After."""
        return self.throttle.refusals

    @property
    def most_at_once(self) -> int:
        return self.throttle.most_at_once

    def answers_to(self, address: str) -> bool:
        return address.lower() in (self.address.lower(), self.id)

    def share_with(self, *users: str) -> None:
        """Give these users, and no others, full access."""
        self.delegates = {user.lower() for user in users}

    def allow_send_as(self, *users: str) -> None:
        """Let these users, and no others, send as this mailbox."""
        self.senders = {user.lower() for user in users}
