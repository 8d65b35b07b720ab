"""Tidies a Microsoft 365 mailbox."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from deskinlet.clock import Clock
from deskinlet.transports.microsoft.faults import BadRequest, Conflict, NoSuchItem
from deskinlet.transports.microsoft.folders import PROPERTIES, SECOND, Folders
from deskinlet.transports.microsoft.graph import Graph, Json, stamp
from deskinlet.transports.microsoft.listing import PAGE_SIZE, Position, list_page
from deskinlet.transports.microsoft.well_known import INBOX, JUNK, ROOT, SENT, TRASH, UNREAD
from deskinlet.transports.names import folded
from deskinlet.transports.reader import Blocked, Ref, Unavailable
from deskinlet.transports.targets import target_path
from deskinlet.transports.tidier import ForbiddenFolder, Kept, Tidying

NO_MAIL = "AAAA"  # An id that no mail has.


class MicrosoftTidier:
    def __init__(self, graph: Graph, folders: Folders, tidying: Tidying, clock: Clock) -> None:
        self._graph = graph
        self._folders = folders
        self._tidying = tidying
        self._clock = clock
        self._target = TRASH if tidying.action == "delete" else None

    def check(self) -> None:
        """Try the right by an empty change to no mail, since a role that Exchange has given shows in no token."""
        with suppress(BadRequest, NoSuchItem):
            self._graph.call("PATCH", self._graph.url("messages", NO_MAIL), {})
        if self._tidying.action == "move":
            self._find_target(create=False)

    def make_folder(self) -> None:
        if self._tidying.action == "move" and not self._target:
            self._target = self._find_target(create=True)

    def find(self, mails: Sequence[Kept]) -> Mapping[str, Sequence[str]]:
        places = {}
        for ref in (mail.ref for mail in mails):
            if entry := self._entry(ref.locator) if ref.locator else self._entry_by_time(ref):
                places[ref.id] = [entry["id"]] if self._is_in_reach(entry) else []
        return places

    def carry_out(self, places: Sequence[str]) -> None:
        for id in places:
            self.make_folder()
            try:
                if self._tidying.action == "mark-read":
                    self._graph.call("PATCH", self._graph.url("messages", id), {"isRead": True})
                else:
                    self._graph.call("POST", self._graph.url("messages", id, "move"), {"destinationId": self._target})
            except NoSuchItem:
                if self._entry(id):  # Then it is the folder that has gone.
                    raise

    def close(self) -> None:
        """Leave the connections open, since they are their thread's and serve the next mailbox too."""

    def _entry(self, id: str) -> Json | None:
        with suppress(NoSuchItem):
            return self._graph.call("GET", self._graph.url("messages", id, select=PROPERTIES))
        return None

    def _entry_by_time(self, ref: Ref) -> Json | None:
        """Find a mail of which only our id and its arrival are known, among the mail of that moment."""
        if not ref.received_at:
            return None
        at: Position | None = Position(stamp(ref.received_at - SECOND))
        while at:
            entries, at = list_page(self._graph, at, until=ref.received_at + 2 * SECOND)
            for entry in entries:
                if self._folders.id_of(entry["id"]) == ref.id:
                    return entry
        return None

    def _is_in_reach(self, entry: Json) -> bool:
        refs = self._folders.refs([entry], self._clock.now(), afresh=True)
        if refs is None or not entry.get("parentFolderId"):
            raise Unavailable("Microsoft did not say where the mail lies.")
        reach = [{"inbox"}] if self._tidying.action == "move" else [{"inbox"}, set()]
        return any(ref.filed.flags in reach for ref in refs)

    def _find_target(self, *, create: bool) -> str | None:
        """Go down to the move's folder by names, and judge each folder on the way by its id, whatever it is called."""
        path, ids = target_path(self._tidying.folder), self._folders.well_known.ids
        id = ids[ROOT]
        for name in path:
            child = self._child(id, name) or (self._create(id, name) if create else None)
            if child is None:
                return None
            if child in map(ids.get, (JUNK, SENT, TRASH, *UNREAD)):
                raise ForbiddenFolder
            id = child
        if id == ids[INBOX]:
            raise ForbiddenFolder
        return id

    def _child(self, parent: str, name: str) -> str | None:
        url = self._graph.url("mailFolders", parent, "childFolders", select="displayName", top=PAGE_SIZE)
        link = f"{url}&includeHiddenFolders=true"
        while link:
            folders, reply = self._graph.page(link)
            for folder in folders:
                if folded(folder.get("displayName", "")) == folded(name):
                    return str(folder["id"])
            link = reply.get("@odata.nextLink", "")
        return None

    def _create(self, parent: str, name: str) -> str:
        url = self._graph.url("mailFolders", parent, "childFolders")
        try:
            return str(self._graph.call("POST", url, {"displayName": name})["id"])
        except Conflict:
            if id := self._child(parent, name):  # Another worker was quicker.
                return id
            raise Blocked("A calendar or other folder that holds no mail has that name. Name another folder.") from None
        except BadRequest:
            raise Blocked("Microsoft does not allow that name for a folder. Name another folder.") from None
