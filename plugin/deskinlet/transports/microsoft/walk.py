"""One look for changes: a listing of the whole mailbox, then delta on Inbox, Junk and Sent Items.

Neither would do alone. Delta sees one folder, so not what a rule files, and it is known to miss changes. The listing
sees only what has arrived lately, so not older mail that is taken out of Junk.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import datetime, timedelta

from deskinlet import log
from deskinlet.clock import Clock
from deskinlet.transports.microsoft.endpoints import without_host
from deskinlet.transports.microsoft.faults import BadRequest
from deskinlet.transports.microsoft.folders import INBOX, JUNK, PROPERTIES, SENT, Folders
from deskinlet.transports.microsoft.graph import Graph, Json, stamp
from deskinlet.transports.microsoft.listing import PAGE_SIZE, Position, list_page
from deskinlet.transports.reader import Changes, CursorExpired, Missing, Unavailable

FOLLOWED = (INBOX, JUNK, SENT)
OVERLAP = timedelta(minutes=30)  # Mail shows up some time after the arrival that it states.
LIST_AGAIN = timedelta(seconds=30)  # A folder's first round may take minutes, and a failing one for ever.


@dataclass
class Cursor:
    since: str
    """What arrived earlier is for a scan to bring in."""
    listed_at: str
    """When the latest listing began."""
    listing_ended_at: str | None = None
    links: dict[str, str] = field(default_factory=dict)
    """For each folder. Without one, delta begins with all that the folder holds."""
    listing: Position | None = None
    unplaced: list[str] = field(default_factory=list)
    """Mail that delta named without saying where it is, when it came, or whether it is a draft."""
    folders: list[str] = field(default_factory=list)
    """With the two above, what is left of this walk."""

    @property
    def at_rest(self) -> bool:
        return not (self.listing or self.unplaced or self.folders)

    def __str__(self) -> str:
        return json.dumps(asdict(self), separators=(",", ":"))


class Walk:
    def __init__(self, graph: Graph, folders: Folders, cursor: str, start: datetime, clock: Clock) -> None:
        self._graph = graph
        self._folders = folders
        self._cursor = Cursor(**json.loads(cursor))
        self._start = max(start.replace(microsecond=0), datetime.fromisoformat(self._cursor.since))
        self._reset: set[str] = set()
        self._clock = clock

    def pages(self) -> Iterator[Changes]:
        """One for each call, so that a link is committed before the next is used."""
        cursor, now = self._cursor, self._clock.now()
        if cursor.at_rest:
            cursor.folders = [name for name in FOLLOWED if name in self._folders.ids]
            self._begin_listing(now)
            yield (first := self._changes(self._list()))
            if first.added:
                return  # The host gets this mail before the rest is asked for.
        elif not cursor.listing and self._is_time_to_list_again(now):
            self._begin_listing(now)
        while not cursor.at_rest:
            yield self._changes(self._list() if cursor.listing else self._place() if cursor.unplaced else self._delta())

    def _changes(self, entries: list[Json]) -> Changes:
        refs = self._folders.refs(entries)
        added = [ref for ref in refs if (ref.received_at or self._start) >= self._start]
        older = [ref for ref in refs if (ref.received_at or self._start) < self._start]
        return Changes(added, older, str(self._cursor), self._cursor.at_rest)

    def _is_time_to_list_again(self, now: datetime) -> bool:
        """Counted from the listing's end, so that delta has its turn after a long one too."""
        ended_at = datetime.fromisoformat(self._cursor.listing_ended_at or self._cursor.listed_at)
        return abs(now - ended_at) >= LIST_AGAIN

    def _begin_listing(self, now: datetime) -> None:
        since = min(datetime.fromisoformat(self._cursor.listed_at), now) - OVERLAP
        self._cursor.listing, self._cursor.listed_at = Position(stamp(max(since, self._start))), stamp(now)

    def _list(self) -> list[Json]:
        cursor = self._cursor
        assert cursor.listing
        at = Position(*cursor.listing)
        try:
            entries, cursor.listing = list_page(self._graph, at, began=cursor.listed_at)
        except CursorExpired:
            entries, cursor.listing = list_page(self._graph, Position(at.since), began=cursor.listed_at)
        cursor.listing_ended_at = None if cursor.listing else stamp(self._clock.now())
        return entries

    def _place(self) -> list[Json]:
        url = self._graph.url("messages", self._cursor.unplaced.pop(), select=PROPERTIES)
        with suppress(Unavailable):  # Most likely it was deleted for good. If not, the audit will place it.
            return [self._graph.call("GET", url)]
        return []

    def _delta(self) -> list[Json]:
        cursor, folder = self._cursor, self._cursor.folders[0]
        if not (page := self._delta_page(folder)):
            cursor.links.pop(folder, None)
            cursor.folders.pop(0)
            return []
        entries, reply = page
        if not (link := reply.get("@odata.nextLink") or reply.get("@odata.deltaLink")):
            raise Unavailable("Microsoft's changes came without a link to the next.")
        cursor.links[folder] = without_host(link)
        if not reply.get("@odata.nextLink"):
            cursor.folders.pop(0)
        # A removal may be a move to any folder, which matters if it takes the mail out of Junk.
        entries = [entry for entry in entries if "@removed" not in entry or folder == JUNK]
        cursor.unplaced = list(dict.fromkeys(entry["id"] for entry in entries if not _is_whole(entry)))
        here = {"parentFolderId": self._folders.ids.get(folder)}
        return [here | entry for entry in entries if _is_whole(entry)]

    def _delta_page(self, folder: str) -> tuple[list[Json], Json] | None:
        """None where Graph has no delta to give, as in some clouds. The listing carries the mail then."""
        if link := self._cursor.links.get(folder):
            try:
                return self._graph.page(link, PAGE_SIZE)
            except (CursorExpired, BadRequest, Missing) as fault:
                log.info("delta-reset", folder=folder, **log.outline(fault))
                if folder in self._reset:
                    raise Unavailable(f"Microsoft refuses the links that it has just given. {fault}") from None
                self._reset.add(folder)
                self._folders.forget()  # The folder itself may be new, as after a restore.
        # With $top a round ends early, and with $filter it stops at 5,000 mails. Neither would say so.
        url = self._graph.url("mailFolders", folder, "messages", "delta", select=PROPERTIES)
        with suppress(CursorExpired, BadRequest, Missing):
            return self._graph.page(url, PAGE_SIZE)
        return None


def _is_whole(entry: Json) -> bool:
    """Delta may leave out what was selected, and a draft's bytes look like those of sent mail."""
    return bool(entry.get("receivedDateTime")) and "isDraft" in entry
