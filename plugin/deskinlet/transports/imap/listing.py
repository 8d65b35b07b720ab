"""Turns a folder's UIDs into mails with ids."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import TypeVar

from imapclient.datetime_util import format_criteria_date

from deskinlet.clock import EPOCH
from deskinlet.transports.imap import identity
from deskinlet.transports.imap.faults import Broken
from deskinlet.transports.imap.folders import Folder
from deskinlet.transports.imap.identity import Sighting
from deskinlet.transports.imap.session import Renumbered, Session, Status
from deskinlet.transports.reader import Unavailable, Unreachable

PAGE_SIZE = 500
BYTES_AT_ONCE = 4 * 2**20
BREAKS_IN_AN_OUTAGE = 3
DAY = timedelta(days=1)
Key = TypeVar("Key")


def period(since: datetime, until: datetime | None = None) -> str:
    """A search goes by whole days, in a zone of the server's choosing, so this errs on the wide side."""
    criteria = b"SINCE " + format_criteria_date(max(since, EPOCH + DAY).astimezone(UTC) - DAY)
    if until and until.year < 9999:
        criteria += b" BEFORE " + format_criteria_date(until.astimezone(UTC) + 2 * DAY)
    return str(criteria.decode())


def is_within(mail: Sighting, since: datetime, until: datetime | None = None) -> bool:
    """In doubt it is, and the engine decides."""
    at = mail.place.received_at
    return at is None or (at >= since.replace(microsecond=0) and (until is None or at < until))


class Lister:
    def __init__(self, session: Session, address: str) -> None:
        self._session = session
        self._address = address

    def matching(self, folder: Folder, status: Status, criteria: str, above: int = 0) -> Iterator[Sighting]:
        return self.identified(folder, status.validity, self._session.uids(folder.name, status, above, criteria))

    def identified(
        self, folder: Folder, validity: str, uids: Iterable[int], at_once: int = PAGE_SIZE
    ) -> Iterator[Sighting]:
        """In the order of the UIDs. Only those that have left the folder are left out."""
        uids = iter(uids)
        while batch := list(islice(uids, at_once)):
            try:
                found = self._identify(folder, validity, batch)
            except Renumbered:
                raise
            except Unavailable:
                found = {}
            if lacking := [uid for uid in batch if uid not in found]:
                found |= self._one_by_one(folder, validity, lacking)
            yield from (found[uid] for uid in batch if uid in found)

    def _one_by_one(self, folder: Folder, validity: str, uids: list[int]) -> dict[int, Sighting]:
        found: dict[int, Sighting] = {}
        breaks = 0
        for uid in self._session.still_there(folder.name, validity, uids):
            found[uid] = identity.by_location(self._address, folder, validity, uid)
            try:
                found |= self._identify(folder, validity, [uid])
                breaks = 0
            except Renumbered:
                raise
            except Unavailable as fault:
                if (breaks := breaks + isinstance(fault, Broken)) == BREAKS_IN_AN_OUTAGE:
                    raise Unreachable(str(fault)) from None
        return found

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
    """A server's answer is held whole, so each is kept small."""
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
