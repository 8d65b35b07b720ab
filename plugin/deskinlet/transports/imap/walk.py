"""The changes: what each folder has gained since the cursor, in the order in which it arrived.

A round looks at every folder once. It takes as many folders together as it can open in a page's time, and the cursor
says which are still to come, so that a mailbox with hundreds of folders is read over several slices.
"""

import json
from collections.abc import Iterator
from dataclasses import astuple, dataclass, field
from datetime import datetime, timedelta
from heapq import merge
from itertools import chain, islice

from deskinlet.clock import Clock
from deskinlet.transports.imap.faults import Broken
from deskinlet.transports.imap.folders import Folder
from deskinlet.transports.imap.identity import Sighting
from deskinlet.transports.imap.listing import Lister, Page, is_within
from deskinlet.transports.imap.session import Session, Status, Wanted
from deskinlet.transports.reader import Changes, Unavailable

# A server may leave a UID out of one listing and show it in the next. Whatever comes later still, the audit finds.
SECOND_LOOKS = 10
GAPS_KEPT = 100
# Mail from before the start is in the ledger if a backfill brought it, and may yet be taken out of Junk.
REACH_BEFORE_START = timedelta(days=31)


@dataclass
class Position:
    """How far one folder has been read."""

    validity: str = ""
    last: int = 0
    """The highest UID that has been listed."""
    top: int = 0
    """The folder's highest UID when it was last read to its end."""
    gaps: list[int] = field(default_factory=list)
    looks: int = 0
    """How many more polls look for the gaps, and above `last`."""
    pending: bool = False
    """The present round has yet to finish it."""
    unreadable: bool = False
    """The folder cannot be read just now. It keeps its place, and holds up no other."""

    def reach(self, uid: int) -> None:
        if uid > self.last + 1:
            self.gaps = [*self.gaps, *range(max(self.last + 1, uid - GAPS_KEPT), uid)][-GAPS_KEPT:]
            self.looks = SECOND_LOOKS
        elif uid in self.gaps:
            self.gaps.remove(uid)
        self.last = max(self.last, uid)

    def finish(self, top: int) -> None:
        self.looks = SECOND_LOOKS if self.last < top != self.top else max(self.looks - 1, 0)
        self.top = top
        if not self.looks:
            self.gaps = []


def write_cursor(positions: dict[str, Position]) -> str:
    return json.dumps({name: astuple(position) for name, position in positions.items()}, separators=(",", ":"))


def known_to(cursor: str, folders: list[Folder]) -> list[Folder]:
    stored = json.loads(cursor)
    return [folder for folder in folders if folder.name in stored]


class Walk:
    def __init__(
        self, session: Session, lister: Lister, folders: list[Folder], cursor: str, start: datetime, clock: Clock
    ) -> None:
        stored = json.loads(cursor)
        self._session = session
        self._lister = lister
        self._folders = folders
        self._positions = {each.name: Position(*stored.get(each.name, ())) for each in folders}
        self._start = start
        self._clock = clock
        resumed = any(position.pending for position in self._positions.values())
        for folder in folders:
            # Each slice looks at the inbox, whose new mail must not wait for the end of a long round.
            self._positions[folder.name].pending |= not resumed or folder.name not in stored or folder.flag == "inbox"

    @property
    def unreadable(self) -> list[Folder]:
        return [folder for folder in self._folders if self._positions[folder.name].unreadable]

    def pages(self) -> Iterator[Changes]:
        """Merge the folders by arrival, since an Agent's answer in Sent must follow the mail that it answers."""
        last = False
        while not last:
            opened, mails = self._open_next_folders()
            others_pending = len(opened) < len(self._pending())
            while not (page := Page(self._clock)).fill(mails):
                self._reach(page.mails)
                yield self._changes(page.mails, last=False, others_pending=others_pending)
            self._reach(page.mails)
            self._finish(opened)
            last = not others_pending
            yield self._changes(page.mails, last=last, others_pending=others_pending)

    def _pending(self) -> list[Folder]:
        return [folder for folder in self._folders if self._positions[folder.name].pending]

    def _open_next_folders(self) -> tuple[dict[Folder, Status | None], Iterator[Sighting]]:
        """Open pending folders for a page's time. Returns each with its status if it has new mail, and that mail."""
        opened: dict[Folder, Status | None] = {}
        streams, page = [], Page(self._clock)
        for folder in self._pending():
            opened[folder] = status = self._status_if_due(folder)
            if status:
                mails = self._new_in(folder, status)
                streams.append(chain(list(islice(mails, 1)), mails))  # Its first batch counts towards the time.
            if page.overdue and folder.flag != "inbox":
                break
        return opened, merge(*streams, key=lambda mail: mail.place.timestamp or 0)

    def _reach(self, mails: list[Sighting]) -> None:
        for mail in mails:
            self._positions[mail.place.folder].reach(mail.place.uid)

    def _finish(self, opened: dict[Folder, Status | None]) -> None:
        for folder, status in opened.items():
            position = self._positions[folder.name]
            position.pending = False
            if status and not position.unreadable:
                position.finish(status.top)

    def _changes(self, mails: list[Sighting], *, last: bool, others_pending: bool) -> Changes:
        """A mail that only its Received puts before the start counts as added, so that a row shows that guess."""
        added = [mail.ref for mail in mails if is_within(mail.server_timestamp, self._start)]
        moved = [mail.ref for mail in mails if not is_within(mail.server_timestamp, self._start)]
        return Changes(added, moved, write_cursor(self._positions), last, others_pending or bool(self.unreadable))

    def _status_if_due(self, folder: Folder) -> Status | None:
        position = self._positions[folder.name]
        try:
            status = self._session.status(folder.name)
        except Broken:
            raise
        except Unavailable:
            position.unreadable = True
            return None
        position.unreadable = False
        # A folder that is put back from a backup may keep its UIDVALIDITY.
        if position.validity != status.validity or status.top < position.last:
            position = self._positions[folder.name] = Position(status.validity, pending=True)
        return status if status.top != position.top or position.looks else None

    def _new_in(self, folder: Folder, status: Status) -> Iterator[Sighting]:
        session, position = self._session, self._positions[folder.name]
        wanted = Wanted(self._start - REACH_BEFORE_START)
        try:
            gaps = ",".join(map(str, position.gaps))
            late = session.among(folder.name, status.validity, gaps, wanted) if gaps else []
            uids = chain(late, session.uids(folder.name, status, position.last, wanted))
            yield from self._lister.identified(folder, status.validity, uids)
        except Broken:
            raise
        except Unavailable:
            position.unreadable = True
