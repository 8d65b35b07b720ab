"""Hands out a client for each mailbox, with its stored credentials and its quota."""

import os
import threading
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from deskinlet.clock import Clock
from deskinlet.gmail import faults
from deskinlet.gmail.client import Gmail, Service
from deskinlet.gmail.grants import AccessToken, Grant, Kept, for_address
from deskinlet.gmail.quota import Quota, QuotaSpent
from deskinlet.keys import Keyring, Undecryptable
from deskinlet.ledger.mailboxes import MailboxRows
from deskinlet.ledger.tables import MailboxRow
from deskinlet.settings import Settings

PATIENT_TRIES = 5
T = TypeVar("T")


class Google:
    def __init__(self, settings: Settings, keys: Keyring, mailboxes: MailboxRows, clock: Clock) -> None:
        self.settings = settings
        self.clock = clock
        self.quota = Quota(mailboxes, settings, clock)
        self._keys = keys
        self._mailboxes = mailboxes
        self._thread = threading.local()

    def _service(self) -> Service:
        service: Service | None = getattr(self._thread, "service", None)
        if service is None or service.pid != os.getpid():
            service = self._thread.service = Service(self.settings)
        return service

    def trial(self, grant: Grant) -> Gmail:
        """A client for a grant that no mailbox holds yet."""
        token = AccessToken(grant, self.settings, None, lambda token: None)
        return Gmail(self._service(), token, lambda units, background=False: None, self.settings, self.clock)

    def client(self, mailbox: MailboxRow) -> Gmail:
        def keep(token: Kept) -> None:
            still_connected = {"credentials": mailbox.credentials}
            self._mailboxes.change(mailbox.source_id, still_connected, access_token=self._keys.seal(token))

        try:
            grant = self._keys.unseal(mailbox.credentials or "")
            kept = self._keys.unseal(mailbox.access_token) if mailbox.access_token else None
        except Undecryptable as error:
            raise faults.Blocked(str(error)) from None
        token, spend = AccessToken(grant, self.settings, kept, keep), partial(self.quota.spend, mailbox.source_id)
        return Gmail(self._service(), token, spend, self.settings, self.clock)

    def credentials_for(self, mailbox: MailboxRow, address: str) -> str:
        return self._keys.seal(for_address(self._keys.unseal(mailbox.credentials or ""), address))

    def patiently(self, call: Callable[[], T]) -> T:
        """For commands, which can wait for quota and sit out a passing fault."""
        failures = 0
        while True:
            try:
                return call()
            except QuotaSpent as spent:
                self.clock.sleep(max((spent.until - self.clock.now()).total_seconds(), 0))
            except faults.Missing:
                raise
            except (faults.Unavailable, faults.NoToken):
                if (failures := failures + 1) == PATIENT_TRIES:
                    raise
                self.clock.sleep(0.1 * 2**failures)
