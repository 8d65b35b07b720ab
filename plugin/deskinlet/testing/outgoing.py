"""Mail that a simulator has been given to send."""

from dataclasses import dataclass
from email import message_from_bytes, policy
from email.message import EmailMessage
from email.utils import getaddresses, parseaddr

from deskinlet.testing.header import headers, split, without


@dataclass(frozen=True)
class Outgoing:
    """One mail that has left a simulator."""

    recipients: tuple[str, ...]
    """Everyone to whom it went, including those in Bcc."""
    data: bytes
    """The bytes that the recipients get."""

    @property
    def mail(self) -> EmailMessage:
        return message_from_bytes(self.data, policy=policy.default)

    @property
    def text(self) -> str:
        """The plain text, decoded and with Python's line ends. It is empty if the mail has none."""
        body = self.mail.get_body(("plain",))
        return "" if body is None else str(body.get_content()).replace("\r\n", "\n")

    @classmethod
    def of(cls, data: bytes) -> "Outgoing":
        """Send a mail as a provider's API does: take the recipients from its header, and remove Bcc."""
        head, body = split(data)
        return cls(recipients_of(data), without("Bcc", head) + body)


def recipients_of(data: bytes) -> tuple[str, ...]:
    """The addresses in To, Cc and Bcc, each once."""
    fields = headers(data)
    values = [str(value) for name in ("To", "Cc", "Bcc") for value in fields.get_all(name, ())]
    return tuple(dict.fromkeys(address for _, address in getaddresses(values) if address))


def author_of(data: bytes) -> str:
    return parseaddr(str(headers(data).get("From", "")))[1].lower()
