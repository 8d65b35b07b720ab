"""Holds IDLE on the inbox, on a connection of its own."""

from collections.abc import Iterator
from contextlib import closing

from deskinlet.clock import Clock
from deskinlet.transports.imap.login import Login
from deskinlet.transports.imap.session import Session
from deskinlet.transports.reader import Account, Blocked, ProviderFault

# Servers may end an IDLE after 29 minutes, Yahoo does after a few, and a router forgets a silent connection sooner.
RENEW_SECONDS = 150


class ImapListener:
    def __init__(self, account: Account, timeout: float, clock: Clock) -> None:
        login = Login(**account.credentials)
        self._session, self._spare = Session(login, timeout, clock), Session(login, timeout, clock)

    def listen(self) -> Iterator[None]:
        with closing(self._session):
            if not self._session.can("IDLE"):
                raise Blocked("The server has no IDLE, so the mailbox is only polled.")
            self._leave_room_for_polls()
            yield from self._session.idle("INBOX", RENEW_SECONDS)

    def interrupt(self) -> None:
        self._session.interrupt()

    def _leave_room_for_polls(self) -> None:
        """Log in once more, as a poll will have to. The password has just been taken, so no refusal is its fault."""
        try:
            with closing(self._spare):
                self._spare.can("IDLE")
        except ProviderFault:
            raise Blocked("The server takes no second connection, so the mailbox is only polled.") from None
