"""What a mail service posts to us, and what its module in this folder makes of that."""

import hmac
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime

from deskinlet.mail.received import top_fields
from deskinlet_hostapi import Authentication


class Refused(Exception):
    """A post that cannot be taken. It names the field at fault, never its value."""

    def __init__(self, status: int, field: str) -> None:
        self.status = status
        self.field = field


@dataclass(frozen=True, kw_only=True)
class Post:
    content_type: str
    password: str
    """The password of basic authentication, or empty."""
    read: Callable[[int], Iterable[bytes]]
    """Reads a body of up to so many bytes, a block at a time."""
    now: datetime

    def require_password(self, secret: str) -> None:
        if not hmac.compare_digest(self.password.encode(), secret.encode()):
            raise Refused(401, "Authorization")


@dataclass(frozen=True, kw_only=True)
class Posted:
    """One mail, and what the service itself says of it."""

    data: bytes = field(repr=False)
    recipients: list[str]
    id: str | None = None
    authentication: Authentication | None = None
    spam: bool = False


@dataclass(frozen=True, kw_only=True)
class Service:
    name: str
    path: str
    setting: str
    """The name of the setting that holds the service's secret."""
    receive: Callable[[Post, str], Posted]
    final_status: int
    """The status after which the service does not post a mail again."""
    retries_4xx: bool = True


def is_marked_as_spam(data: bytes, field_name: str) -> bool:
    """Whether any of a mail's fields of this name says "Yes".

    The sender can write such fields too. But she cannot undo the service's, so she can only call her own mail spam.
    """
    return any(value.lower().startswith("yes") for value in top_fields(data).get_all(field_name))
