"""What a mail's folder says about it.

A folder below Junk, Deleted Items or an unread folder is what its ancestor is. Mail that lies outside the folders that
Outlook shows has been deleted.
"""

from datetime import datetime, timedelta
from hashlib import sha256

from deskinlet.arrival import Flag
from deskinlet.clock import SKEW, Clock
from deskinlet.transports.microsoft.graph import Graph, Json, moment
from deskinlet.transports.microsoft.tree import OUTSIDE, Tree
from deskinlet.transports.microsoft.unread import Unread
from deskinlet.transports.microsoft.well_known import DELETIONS, INBOX, JUNK, SENT, TRASH, UNREAD, WellKnown
from deskinlet.transports.reader import Filing, Ref

FLAGS: dict[str, Flag] = {INBOX: "inbox", JUNK: "junk", SENT: "sent", TRASH: "trash"}
SPAM: dict[str, Flag] = {JUNK: "junk", TRASH: "trash", DELETIONS: "trash", OUTSIDE: "trash"}
RECEIVED, CREATED, MODIFIED = "receivedDateTime", "createdDateTime", "lastModifiedDateTime"
PROPERTIES = f"id,{RECEIVED},{CREATED},{MODIFIED},parentFolderId,isDraft"
SECOND = timedelta(seconds=1)


class Folders:
    def __init__(self, graph: Graph, address: str, clock: Clock) -> None:
        self.well_known = WellKnown(graph, clock)
        self.unread = Unread(graph, self.well_known, clock)
        self._tree = Tree(graph, self.well_known, clock, on_change=self._note_move)
        self._address = address
        self._clock = clock

    def refs(self, entries: list[Json], began: datetime, *, afresh: bool = False) -> list[Ref] | None:
        """Return a ref for each entry that is mail, or None if their folders need more calls than one step may make.

        A folder's place is as seen after its mail last changed, or with `afresh` as seen since the work `began`.
        """
        if began > (now := self._clock.now()):  # Another worker's clock is ahead, so no answer would be fresh enough.
            began = now - SKEW
        entries = [entry for entry in entries if not entry.get("isDraft")]
        folders: dict[str, datetime] = {}
        for entry in entries:
            if id := entry.get("parentFolderId"):
                since = began if afresh else min(began, _changed_by(entry) or began)
                folders[id] = max(since, folders.get(id, since))
        if not self._tree.learn(folders):
            return None
        filings = {id: self._filing(id, since) for id, since in folders.items()}
        return [
            Ref(self.id_of(entry["id"]), entry["id"], filed, received_at=moment(entry.get(RECEIVED)))
            for entry in entries
            if (filed := filings.get(entry.get("parentFolderId", ""), Filing())) is not None
        ]

    def id_of(self, immutable_id: str) -> str:
        """Hash Microsoft's id, which may have any length, and may differ from another only in case."""
        return sha256(f"{self._address}\0{immutable_id}".encode()).hexdigest()

    def _filing(self, id: str, since: datetime) -> Filing | None:
        """Return what this folder says about its mail, or None if it is not read."""
        name = self._tree.ancestor(id, since)
        if name in UNREAD:
            return None
        is_itself = self.well_known.ids.get(name) == id
        # People file what they like below the Inbox and Sent Items, so those two pass nothing on.
        flag = SPAM.get(name) or (FLAGS.get(name) if is_itself else None)
        return Filing(frozenset([flag] if flag else []), frozenset([name] if flag and is_itself else []))

    def _note_move(self, before: str | None, now: str) -> None:
        if before in UNREAD or now in UNREAD:
            self.unread.doubt()


def _changed_by(entry: Json) -> datetime | None:
    """When a mail had come to its folder at the latest. Graph gives whole seconds."""
    return max((time + SECOND for name in (RECEIVED, MODIFIED) if (time := moment(entry.get(name)))), default=None)
