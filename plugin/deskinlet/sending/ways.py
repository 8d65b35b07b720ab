"""Which way out a source has: its mailbox, or without one DESKINLET_SMTP_URL."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Self

from deskinlet.errors import NotFound
from deskinlet.ledger import Ledger
from deskinlet.ledger.tables import MailboxRow, SourceRow
from deskinlet.mail import MAX_BYTES
from deskinlet.mailboxes.idle import command, why_idle
from deskinlet.mailboxes.readers import Readers
from deskinlet.settings import Settings
from deskinlet.transports.reader import Blocked
from deskinlet.transports.sender import Sender


@dataclass(frozen=True)
class Way:
    source: SourceRow
    mailbox: MailboxRow | None

    @classmethod
    def of(cls, ledger: Ledger, name: str, tenant: str) -> Self:
        """Find a source's way out. A change of transport leaves two of one name, and then the connected one counts."""
        if not (found := ledger.mailboxes.sources_named(name, tenant)):
            raise NotFound('That tenant has no source of that name. Pass those of "message.source".')
        return cls(*max(found, key=lambda each: (bool(each[1]), bool(each[1] and each[1].credentials), each[0].id)))

    @property
    def largest_reply(self) -> int:
        return (self.mailbox and self.mailbox.largest_reply) or MAX_BYTES

    def require_right(self, settings: Settings) -> None:
        """Raise unless the source was set up for sending."""
        mailbox, source = self.mailbox, self.source
        if mailbox is None and not settings.smtp_url:
            raise Blocked("That source has no mailbox, so it sends through DESKINLET_SMTP_URL. Set that.")
        if mailbox and mailbox.state == "disconnected":
            raise Blocked(str(why_idle(mailbox, source)))
        if mailbox and mailbox.largest_reply is None:
            remedy = f"{command('connect', mailbox, source)} {'--smtp HOST' if source.kind == 'imap' else '--send'}"
            raise Blocked(f'The mailbox was not connected for sending. Run "{remedy}".')

    def open(self, readers: Readers) -> AbstractContextManager[Sender]:
        self.require_right(readers.settings)
        if self.mailbox is None:
            return readers.open_smtp_url()
        if self.mailbox.pause_reason == "needs-reconnect":  # Trying a refused password again could lock the account.
            raise Blocked(str(why_idle(self.mailbox, self.source)))
        return readers.open_sender(self.source.kind, self.mailbox)
