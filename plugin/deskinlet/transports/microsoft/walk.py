"""Walks a mailbox once for its changes. No single question to Graph shows them all, so it asks these in turn.

1. A listing of what has arrived lately, in whichever folder.
2. Delta on Inbox, Junk and Sent Items, for older mail that comes or goes. It is known to miss changes.
3. A listing of what has arrived lately and is already deleted, which the first leaves out.
4. A listing of what was modified lately, for older mail that is put in any other folder.
5. One page of a daily sweep over the mail that is too old for the audit, since a move may count as no modification.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from deskinlet import log
from deskinlet.clock import Clock
from deskinlet.transports.microsoft.cursor import Cursor
from deskinlet.transports.microsoft.endpoints import without_host
from deskinlet.transports.microsoft.faults import BadRequest, Denied, NoSuchItem
from deskinlet.transports.microsoft.folders import CREATED, MODIFIED, PROPERTIES, RECEIVED, Folders
from deskinlet.transports.microsoft.graph import Graph, Json, moment, stamp
from deskinlet.transports.microsoft.listing import PAGE_SIZE, Position, list_page
from deskinlet.transports.microsoft.well_known import DELETIONS, INBOX, JUNK, SENT
from deskinlet.transports.reader import Changes, CursorExpired, Missing, Ref, Unavailable

FOLLOWED = (INBOX, JUNK, SENT)
DELETED, CHANGED, SWEEP, SURVEY = "deleted", "changed", "sweep", "survey"
OVERLAP = timedelta(minutes=30)  # Mail shows up some time after the arrival that it states.
OVERLAPS = {DELETED: OVERLAP, CHANGED: timedelta(minutes=2)}  # One click can modify thousands of mails.
LIST_AGAIN = timedelta(seconds=30)  # A folder's first round may take minutes, and a failing one for ever.
SWEEP_EVERY = timedelta(days=1)
LEFT_TO_THE_AUDIT = timedelta(days=6)

Found = list[tuple[Ref, bool]]
"""Each mail, and whether it may be new."""


class Walk:
    def __init__(self, graph: Graph, folders: Folders, cursor: str, start: datetime, clock: Clock) -> None:
        self._graph = graph
        self._folders = folders
        self._well_known = folders.well_known
        self._cursor = Cursor(**json.loads(cursor))
        self._start = start.replace(microsecond=0)
        self._since = max(self._start, datetime.fromisoformat(self._cursor.since))
        self._reset: set[str] = set()
        self._clock = clock

    def pages(self) -> Iterator[Changes]:
        """Yield after each step of a few calls, so that a link is committed before the next is used."""
        cursor, now = self._cursor, self._clock.now()
        if cursor.at_rest:
            self._plan(now)
            yield (first := self._step())
            if first.added:
                return  # The host gets this mail before the rest is asked for.
        elif not cursor.listing and self._is_time_to_list_again(now):
            self._begin_listing(now)
        while not cursor.at_rest:
            yield self._step()

    def _plan(self, now: datetime) -> None:
        cursor, ids = self._cursor, self._well_known.ids
        cursor.folders = [name for name in FOLLOWED if name in ids]
        cursor.steps = [DELETED, CHANGED] if DELETIONS in ids else [CHANGED]
        for step in OVERLAPS:
            cursor.positions.setdefault(step, self._overlapping(OVERLAPS[step], now))
        if SWEEP not in cursor.positions and abs(now - datetime.fromisoformat(cursor.swept_at)) >= SWEEP_EVERY:
            cursor.positions[SWEEP], cursor.swept_at = Position(stamp(self._start)), stamp(now)
        cursor.steps += [SWEEP, SURVEY] if SWEEP in cursor.positions else [SURVEY]
        self._begin_listing(now)

    def _step(self) -> Changes:
        cursor = self._cursor
        if cursor.listing:
            found = self._list()
        elif cursor.unplaced:
            found = self._place()
        elif cursor.folders:
            found = self._delta()
        elif cursor.steps[0] == SURVEY:
            found = self._survey()
        else:
            found = self._list_further(cursor.steps[0])
        if cursor.steps == [SURVEY] and not self._folders.unread.is_due:
            cursor.steps = []
        added = [ref for ref, is_new in found if is_new]
        return Changes(added, [ref for ref, is_new in found if not is_new], str(cursor), cursor.at_rest)

    def _judge(self, entries: list[Json], fresh_since: str | None = None) -> Found | None:
        """Say where each mail lies and whether it may be new, or return None if its folders take another step."""
        began = datetime.fromisoformat(fresh_since or self._cursor.listed_at)
        if (refs := self._folders.refs(entries, began, afresh=bool(fresh_since))) is None:
            return None
        new = {entry["id"] for entry in entries if self._is_new(entry)}
        return [(ref, ref.locator in new) for ref in refs]

    def _is_new(self, entry: Json) -> bool:
        """Whether a mail is for the changes to bring in, rather than for a scan."""
        received_at, created_at = moment(entry.get(RECEIVED)) or self._since, moment(entry.get(CREATED))
        put_in_later = created_at is not None and stamp(created_at) > self._cursor.made_at
        return received_at >= (self._start if put_in_later else self._since)

    def _is_time_to_list_again(self, now: datetime) -> bool:
        """Whether another listing is due. Time counts from the last one's end, so that delta has its turn too."""
        ended_at = datetime.fromisoformat(self._cursor.listing_ended_at or self._cursor.listed_at)
        return abs(now - ended_at) >= LIST_AGAIN

    def _overlapping(self, overlap: timedelta, now: datetime) -> Position:
        """Return where a listing must begin so as to overlap the latest one."""
        since = min(datetime.fromisoformat(self._cursor.listed_at), now) - overlap
        return Position(stamp(max(since, self._since)))

    def _begin_listing(self, now: datetime) -> None:
        self._cursor.listing, self._cursor.listed_at = self._overlapping(OVERLAP, now), stamp(now)

    def _list(self) -> Found:
        cursor = self._cursor
        assert cursor.listing
        found, cursor.listing = self._list_page(cursor.listing)
        cursor.listing_ended_at = None if cursor.listing else stamp(self._clock.now())
        return found

    def _list_further(self, step: str) -> Found:
        """Read a page of deleted, modified or swept mail. After a failure the next walk goes on, so no mail waits."""
        cursor, now = self._cursor, self._clock.now()
        options: dict[str, dict[str, Any]] = {
            DELETED: {"folder": DELETIONS},
            CHANGED: {"by": MODIFIED, "start": self._start},
            SWEEP: {"until": now - LEFT_TO_THE_AUDIT, "fresh_since": cursor.swept_at},
        }
        try:
            found, following = self._list_page(cursor.positions[step], **options[step])
        except (Unavailable, Denied) as fault:
            log.info("listing-put-off", listing=step, **log.outline(fault))
            if step == DELETED and isinstance(fault, Denied | BadRequest | NoSuchItem):
                self._well_known.do_without(DELETIONS)
            cursor.steps.pop(0)
            return []
        has_moved_on = following != Position(*cursor.positions.pop(step))
        if following or step in OVERLAPS:
            cursor.positions[step] = following or self._overlapping(OVERLAPS[step], now)
        if not following or (step == SWEEP and has_moved_on):
            cursor.steps.pop(0)
        return found

    def _list_page(
        self, at: Position, *, fresh_since: str | None = None, **options: Any
    ) -> tuple[Found, Position | None]:
        """Return a page's mail and the next position, which stays where it is until the page's folders are known."""
        at, options["began"] = Position(*at), self._cursor.listed_at
        try:
            entries, following = list_page(self._graph, at, **options)
        except CursorExpired:
            entries, following = list_page(self._graph, at := Position(at.since), **options)
        found = self._judge(entries, fresh_since)
        return ([], at) if found is None else (found, following)

    def _survey(self) -> Found:
        if not self._folders.unread.survey():
            self._cursor.steps.pop(0)
        return []

    def _place(self) -> Found:
        url = self._graph.url("messages", self._cursor.unplaced.pop(), select=PROPERTIES)
        with suppress(Unavailable):  # Most likely it was deleted for good. If not, the audit will place it.
            return self._judge([self._graph.call("GET", url)], self._cursor.listed_at) or []
        return []

    def _delta(self) -> Found:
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
        here = {"parentFolderId": self._well_known.ids.get(folder)}
        found = self._judge([here | entry for entry in entries if _is_whole(entry)])
        # The link may not work twice, so mail whose folders are not known yet is placed singly too.
        cursor.unplaced = list(dict.fromkeys(each["id"] for each in entries if found is None or not _is_whole(each)))
        return found or []

    def _delta_page(self, folder: str) -> tuple[list[Json], Json] | None:
        """Read a page of a folder's delta. Returns None where Graph has none, and the listings carry the mail."""
        if link := self._cursor.links.get(folder):
            try:
                return self._graph.page(link, PAGE_SIZE)
            except (CursorExpired, BadRequest, Missing) as fault:
                log.info("delta-reset", folder=folder, **log.outline(fault))
                if folder in self._reset:
                    raise Unavailable(f"Microsoft refuses the links that it has just given. {fault}") from None
                self._reset.add(folder)
                self._well_known.forget()  # The folder itself may be new, as after a restore.
        # With $top a round ends early, and with $filter it stops at 5,000 mails. Neither would say so.
        url = self._graph.url("mailFolders", folder, "messages", "delta", select=PROPERTIES)
        with suppress(CursorExpired, BadRequest, Missing):
            return self._graph.page(url, PAGE_SIZE)
        return None


def _is_whole(entry: Json) -> bool:
    """Whether an entry has its date and its draft mark. Delta may leave them out, and a draft looks like sent mail."""
    return bool(entry.get(RECEIVED)) and "isDraft" in entry
