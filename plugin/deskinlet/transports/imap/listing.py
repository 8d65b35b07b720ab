"""Turns a folder's UIDs into mails with ids."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import islice
from typing import TypeVar

from deskinlet.clock import Clock
from deskinlet.transports.imap import identity
from deskinlet.transports.imap.faults import Broken
from deskinlet.transports.imap.folders import Folder
from deskinlet.transports.imap.identity import Sighting
from deskinlet.transports.imap.session import DATE_AND_SIZE, Renumbered, Session, Status, Wanted
from deskinlet.transports.reader import Unavailable, Unreachable

# A page is what the engine commits at once. It ends at the first of these, so that a slice holds a few.
PAGE_SIZE = 500
PAGE_BYTES = 20 * 2**20
PAGE_TIME = timedelta(seconds=1)
FIRST_BATCH, BATCH = 50, 225  # Many folders may be open at once, and most have little new mail.
BYTES_AT_ONCE = 4 * 2**20
BREAKS_IN_AN_OUTAGE = 3

Key = TypeVar("Key")


def is_within(timestamp: int | None, since: datetime, until: datetime | None = None) -> bool:
    """Whether a mail's time lies in a period. In doubt it does, and the engine decides."""
    return timestamp is None or (timestamp >= int(since.timestamp()) and not (until and timestamp >= until.timestamp()))


class Page:
    """Gathers mails until there are enough, or its time is over."""

    def __init__(self, clock: Clock) -> None:
        self.mails: list[Sighting] = []
        self._clock = clock
        self._began_at = clock.now()
        self._bytes = 0

    @property
    def overdue(self) -> bool:
        return abs(self._clock.now() - self._began_at) >= PAGE_TIME

    def fill(self, mails: Iterator[Sighting]) -> bool:
        """Say whether they all fitted. Those that have come already are worth taking, so time counts by the batch."""
        for mail in mails:
            self.mails.append(mail)
            self._bytes += mail.place.size
            if len(self.mails) >= PAGE_SIZE or self._bytes >= PAGE_BYTES:
                return False
            if len(self.mails) % FIRST_BATCH == 0 and self.overdue:
                return False
        return True


class Lister:
    def __init__(self, session: Session, address: str) -> None:
        self._session = session
        self._address = address

    def matching(self, folder: Folder, status: Status, wanted: Wanted, above: int = 0) -> Iterator[Sighting]:
        return self.identified(folder, status.validity, self._session.uids(folder.name, status, above, wanted))

    def identified(self, folder: Folder, validity: str, uids: Iterable[int]) -> Iterator[Sighting]:
        """Give each mail its id, in the order of the UIDs. Only those that have left the folder are left out."""
        uids, size = iter(uids), FIRST_BATCH
        while batch := list(islice(uids, size)):
            size = BATCH
            try:
                found = self._identify(folder, validity, batch)
            except Renumbered:
                raise
            except Unavailable:
                found = {}
            lacking = [uid for uid in batch if uid not in found]
            there = self._session.still_there(folder.name, validity, lacking) if lacking else []
            yield from self._one_by_one(folder, validity, [uid for uid in batch if uid in found or uid in there], found)

    def _one_by_one(
        self, folder: Folder, validity: str, uids: list[int], found: dict[int, Sighting]
    ) -> Iterator[Sighting]:
        """Ask alone for each mail that a batch left out. A failure is the mail's own only if no outage follows it."""
        pending: list[int] = []
        breaks = 0
        for uid in uids:
            if uid not in found:
                try:
                    found |= self._identify(folder, validity, [uid])
                    breaks = 0
                except Renumbered:
                    raise
                except Unavailable as fault:
                    if (breaks := breaks + isinstance(fault, Broken)) == BREAKS_IN_AN_OUTAGE:
                        raise Unreachable(str(fault)) from None
            pending.append(uid)
            if not breaks:
                yield from self._named(folder, validity, pending, found)
                pending.clear()
        yield from self._named(folder, validity, pending, found)

    def _named(self, folder: Folder, validity: str, uids: list[int], found: dict[int, Sighting]) -> list[Sighting]:
        """Return a sighting for each UID. A mail that could not be identified is named by where it lies."""
        told = {}
        if lacking := [uid for uid in uids if uid not in found]:
            with suppress(Unavailable):
                told = self._session.fetch(folder.name, validity, lacking, DATE_AND_SIZE)
        return [
            found.get(uid) or identity.by_location(self._address, folder, validity, uid, told.get(uid, {}))
            for uid in uids
        ]

    def _identify(self, folder: Folder, validity: str, uids: list[int]) -> dict[int, Sighting]:
        answers = self._session.fetch(folder.name, validity, uids, identity.ITEMS)
        sizes = {uid: identity.long_text_size(items) for uid, items in answers.items()}
        found = {}
        for portion in portions(sizes):
            long = [uid for uid in portion if sizes[uid]]
            more = self._session.fetch(folder.name, validity, long, [identity.LONG_TEXT]) if long else {}
            for uid in portion:
                if mail := identity.identify(self._address, folder, validity, uid, answers[uid], more.get(uid, {})):
                    found[uid] = mail
        return found


def portions(sizes: dict[Key, int]) -> Iterator[list[Key]]:
    """Group mails by their sizes, so that each answer is small. It is held in memory whole."""
    portion: list[Key] = []
    total = 0
    for key, size in sizes.items():
        if portion and total + size > BYTES_AT_ONCE:
            yield portion
            portion, total = [], 0
        portion.append(key)
        total += size
    if portion:
        yield portion
