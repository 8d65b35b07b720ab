"""One connection, and the commands that read. None of them changes anything."""

import imaplib
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from itertools import pairwise
from typing import Any, NamedTuple

from imapclient.datetime_util import format_criteria_date
from imapclient.exceptions import LoginError

from deskinlet.clock import EPOCH, Clock
from deskinlet.transports.imap import faults
from deskinlet.transports.imap.client import Client, Listed, text_of
from deskinlet.transports.imap.login import Login
from deskinlet.transports.reader import ProviderFault, TooLarge, Unavailable

MAILS_IN_A_SEARCH = 10_000  # So that no answer comes near the limit on its size.
UIDS_IN_A_COMMAND = 1000  # Servers are asked to take lines of 8,000 bytes.
DAY = timedelta(days=1)
DATE_AND_SIZE = ("INTERNALDATE", "RFC822.SIZE")

Items = dict[bytes, Any]


class Status(NamedTuple):
    validity: str
    """The UIDVALIDITY, and whose it is. A UID means something only beside this."""
    top: int
    """No UID is higher."""


class Wanted(NamedTuple):
    """The mail that a search is for. It may bring somewhat more."""

    since: datetime
    """This goes by the server's date, which is never earlier than the arrival."""
    sizes: range | None = None
    until: datetime | None = None

    @property
    def criteria(self) -> str:
        # A search goes by whole days, in a zone of the server's choosing.
        since = format_criteria_date(max(self.since, EPOCH + DAY).astimezone(UTC) - DAY).decode()
        sizes = f" LARGER {max(self.sizes.start - 1, 0)} SMALLER {self.sizes.stop}" if self.sizes else ""
        before = f" BEFORE {format_criteria_date(self.until + 2 * DAY).decode()}" if self.until else ""
        return f"SINCE {since}{before}{sizes}"

    def covers(self, items: Items) -> bool:
        date, size = items.get(b"INTERNALDATE"), items.get(b"RFC822.SIZE")
        too_old = date and date.tzinfo and date < self.since.replace(microsecond=0)
        return not (too_old or (self.sizes and size not in self.sizes))


class Renumbered(Unavailable):
    """The folder's UIDs are no longer the ones that were asked about."""


class _Open(NamedTuple):
    folder: str
    validity: str
    size: int


class Session:
    """A connection that opens on first use. Folders are named as the server spells them, in modified UTF-7."""

    def __init__(self, login: Login, timeout: float, clock: Clock) -> None:
        self._login = login
        self._timeout = timeout
        self._clock = clock
        self._account = sha256(f"{login.host} {login.port} {login.user}".encode()).hexdigest()[:8]
        self._client: Client | None = None
        self._open: _Open | None = None

    def can(self, capability: str) -> bool:
        with self._asking() as client:
            return bool(client.has_capability(capability))

    def namespaces(self) -> dict[str, bool]:
        """Each prefix, and whether it is personal."""
        if not self.can("NAMESPACE"):
            return {}
        with self._asking() as client:
            personal, *others = ([text_of(prefix) for prefix, _ in kind or ()] for kind in client.namespace())
        return {prefix: False for kind in others for prefix in kind} | dict.fromkeys(personal, True)

    def folders(self) -> list[Listed]:
        with self._asking() as client:
            return client.folders()

    def refresh(self) -> None:
        """Bring the open folder up to date, since even STATUS shows it as it was when it was opened."""
        if self._open:
            self._open = None
            with self._asking() as client:
                client.noop()

    def status(self, folder: str) -> Status:
        with self._asking() as client:
            told = client.status(folder)
        if told.get("UIDNEXT") and "UIDVALIDITY" in told:
            return Status(self._validity(told["UIDVALIDITY"]), told["UIDNEXT"] - 1)
        opened = self._examine(folder)
        return Status(opened.validity, max(self._search(folder, opened.validity, "UID *") if opened.size else [0]))

    def uids(self, folder: str, status: Status, above: int, wanted: Wanted) -> Iterator[int]:
        """The wanted UIDs in ascending order, from as many searches as the folder's size calls for."""
        if above >= status.top:
            return
        size, bounds = self._opened(folder, status.validity).size, []
        if min(size, status.top - above) > MAILS_IN_A_SEARCH:
            # UIDs may be sparse, so positions say where to cut. It does no harm if they shift.
            positions = ",".join(map(str, range(MAILS_IN_A_SEARCH, size, MAILS_IN_A_SEARCH)))
            bounds = [uid for uid in self._search(folder, status.validity, positions) if above < uid < status.top]
        for low, high in pairwise([above, *bounds, status.top]):
            found = self.among(folder, status.validity, f"{low + 1}:{high}", wanted)
            yield from (uid for uid in found if low < uid <= high)

    def among(self, folder: str, validity: str, uids: str, wanted: Wanted) -> list[int]:
        """The wanted ones of a set of UIDs. Where the server will not search by date, we sort them out ourselves."""
        try:
            return self._search(folder, validity, f"UID {uids} {wanted.criteria}")
        except (faults.Broken, Renumbered):
            raise
        except Unavailable:
            present = self._search(folder, validity, f"UID {uids}")
        facts: dict[int, Items] = {}
        for start in range(0, len(present), UIDS_IN_A_COMMAND):
            some = present[start : start + UIDS_IN_A_COMMAND]
            facts |= self.fetch(folder, validity, some, DATE_AND_SIZE)
        return [uid for uid in present if uid not in facts or wanted.covers(facts[uid])]

    def still_there(self, folder: str, validity: str, uids: Sequence[int]) -> list[int]:
        self._open = None
        return [uid for uid in self._search(folder, validity, f"UID {','.join(map(str, uids))}") if uid in uids]

    def fetch(self, folder: str, validity: str, uids: Sequence[int], items: Sequence[str]) -> dict[int, Items]:
        self._opened(folder, validity)
        with self._asking() as client:
            return dict(client.fetch(uids, items))

    def idle(self, folder: str, renew_seconds: float) -> Iterator[None]:
        """Yield once IDLE has begun, and then whenever the folder gains mail."""
        self._examine(folder)
        with self._asking() as client:
            yield from client.idle_for_ever(renew_seconds)

    def interrupt(self) -> None:
        """From another thread, break the connection."""
        if client := self._client:
            with suppress(OSError):
                socket.socket.shutdown(client.socket(), socket.SHUT_RDWR)  # TLS's own would drop its state.

    def close(self) -> None:
        """Log out, without waiting for the server's goodbye."""
        if self._client:
            with suppress(OSError):
                self._client.socket().sendall(b"Z LOGOUT\r\n")
        self._drop()

    def _validity(self, uidvalidity: int) -> str:
        return f"{self._account}-{uidvalidity}"

    def _search(self, folder: str, validity: str, criteria: str) -> list[int]:
        self._opened(folder, validity)
        with self._asking() as client:
            return sorted(set(client.search(criteria)))

    def _opened(self, folder: str, validity: str) -> _Open:
        opened = self._open if self._open and self._open.folder == folder else self._examine(folder)
        if opened.validity != validity:
            raise Renumbered("A folder was renumbered while it was being read.")
        return opened

    def _examine(self, folder: str) -> _Open:
        self._open = None
        with self._asking() as client:
            told = client.select_folder(folder, readonly=True)
            self._open = _Open(folder, self._validity(told[b"UIDVALIDITY"]), told[b"EXISTS"])
        return self._open

    @contextmanager
    def _asking(self) -> Iterator[Client]:
        client = self._client or self._connect()
        client.forget_unasked()
        try:
            yield client
        except TooLarge:
            self._drop()
            raise
        except (imaplib.IMAP4.error, OSError, ValueError, LookupError) as error:
            fault = faults.of_command(error, self._clock.now())
            if isinstance(fault, faults.Broken):
                self._drop()
            raise fault from None

    def _connect(self) -> Client:
        login = self._login
        try:
            self._client = client = Client(login, self._timeout)
            client.log_in(login)
        except LoginError as error:
            fault = faults.of_login(error, login.host, self._clock.now())
        except (imaplib.IMAP4.error, OSError, ValueError) as error:
            fault = faults.of_connecting(error)
        except ProviderFault as error:
            fault = error
        else:
            return client
        self._drop()
        raise fault

    def _drop(self) -> None:
        client, self._client, self._open = self._client, None, None
        if client:
            with suppress(OSError):
                client.shutdown()
