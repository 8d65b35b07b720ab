"""One Microsoft 365 mailbox, through Graph."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from deskinlet.arrival import SPAM_FLAGS, Arrival
from deskinlet.clock import Clock
from deskinlet.transports.microsoft.cursor import Cursor
from deskinlet.transports.microsoft.faults import BadRequest, Denied, NoSuchItem
from deskinlet.transports.microsoft.folders import Folders
from deskinlet.transports.microsoft.graph import Graph, Json, stamp
from deskinlet.transports.microsoft.listing import Position, list_page
from deskinlet.transports.microsoft.subscriptions import Subscription
from deskinlet.transports.microsoft.walk import Walk
from deskinlet.transports.microsoft.well_known import DELETIONS, INBOX, JUNK
from deskinlet.transports.reader import (
    PRESENT_AT_MOST,
    Account,
    Changes,
    CursorExpired,
    Fetched,
    Known,
    Listing,
    Missing,
    Profile,
    Ref,
    Unavailable,
    UnreadFolder,
)

MAILS_TO_COMPARE = 3
WHOLE, REST = "whole", "rest"


class Page(NamedTuple):
    """Where a search goes on."""

    part: str
    since: str
    link: str | None = None
    began: str | None = None


class MicrosoftReader:
    def __init__(self, graph: Graph, subscription: Subscription, account: Account, clock: Clock) -> None:
        self.graph = graph
        self.folders = Folders(graph, account.address, clock)
        self._subscription = subscription
        self._account = account
        self._clock = clock

    def profile(self) -> Profile:
        """Make a new cursor. The address is taken as it was given, since Mail.Read may not ask the directory."""
        now, start = self._clock.now(), self._account.start
        self.folders.well_known.look_up(INBOX)
        since = min(max(start, now - PRESENT_AT_MOST), now)
        present: list[Ref] = []
        page = "" if since == start else None
        while page is not None:
            refs, page = self.search(start, None, page)
            present += (ref for ref in refs if ref.received_at and ref.received_at <= now)
        return Profile(self._account.address, str(Cursor(stamp(since), stamp(now))), present)

    def changes(self, cursor: str) -> Iterator[Changes]:
        return Walk(self.graph, self.folders, cursor, self._account.start, self._clock).pages()

    def search(self, since: datetime, until: datetime | None, page: str | None, *, spam: bool = True) -> Listing:
        """List Junk, the rest, and the deleted mail in turn. Microsoft does not say that the whole includes Junk."""
        ids = self.folders.well_known.ids
        at = Page(*json.loads(page)) if page else Page(JUNK if spam and JUNK in ids else WHOLE, stamp(since))
        began = at.began or self._clock.now().isoformat()
        try:
            entries, following = self._list_part(at, until)
        except (BadRequest, Missing, CursorExpired, Denied) as fault:
            if not _can_skip(at, since, fault):
                raise
            # The other mail must not wait for spam.
            return Listing([], json.dumps(Page(WHOLE, stamp(since), None, began)) if at.part == JUNK else None)
        if (refs := self.folders.refs(entries, datetime.fromisoformat(began), afresh=True)) is None:
            return Listing([], json.dumps(at._replace(began=began)))
        refs = [ref for ref in refs if spam or ref.filed.flags.isdisjoint(SPAM_FLAGS)]
        if following:
            return Listing(refs, json.dumps(Page(at.part, *following, began)))
        part = REST if at.part == JUNK else DELETIONS if spam and at.part != DELETIONS and DELETIONS in ids else None
        return Listing(refs, part and json.dumps(Page(part, stamp(since), None, began)))

    def unread_folders(self) -> list[UnreadFolder]:
        """Name the folders whose mail is left out. The walks keep the answer fresh, so only the first costs calls."""
        return self.folders.unread.folders()

    def tell_apart(self, refs: Sequence[Ref], known: Mapping[str, Known]) -> Sequence[Ref]:
        """Microsoft gives each mail an id of its own."""
        return refs

    def fetch(self, refs: Sequence[Ref], *, background: bool) -> Iterator[Fetched]:
        """Fetch each mail with one call, since the listing has told everything but its bytes."""
        for ref in refs:
            try:
                data = self.graph.mime(ref.locator, background=background)
            except Denied:
                if self._reads_mail_besides(ref):
                    raise Unavailable("Microsoft denies access to this one mail.") from None
                raise
            yield Fetched(ref.id, Arrival(data, *ref.filed, ref.received_at))

    def watch(self) -> datetime | None:
        return self._subscription.renew(self._clock.now())

    def unwatch(self) -> None:
        self._subscription.end()

    def close(self) -> None:
        """Leave the connections open, since they are their thread's and serve the next mailbox too."""

    def _list_part(self, at: Page, until: datetime | None) -> tuple[list[Json], Position | None]:
        ids, position = self.folders.well_known.ids, Position(at.since, at.link)
        if at.part in (JUNK, DELETIONS):
            entries, following = list_page(self.graph, position, until, at.part)
            return [{"parentFolderId": ids.get(at.part)} | each for each in entries], following
        entries, following = list_page(self.graph, position, until)
        listed_apart = {ids.get(DELETIONS), ids.get(JUNK) if at.part == REST else None} - {None}
        return [each for each in entries if each.get("parentFolderId") not in listed_apart], following

    def _reads_mail_besides(self, denied: Ref) -> bool:
        """Whether another mail can be read. That tells one protected mail from a right that only lists mail."""
        latest, _ = self.graph.page(self.graph.url("messages", select="id", top=MAILS_TO_COMPARE))
        for id in (each["id"] for each in latest if each["id"] != denied.locator):
            with suppress(Denied, Unavailable):
                return bool(self.graph.mime(id, background=False))
        return False


def _can_skip(at: Page, since: datetime, fault: Exception) -> bool:
    """Whether a search can do without a part whose first page is refused."""
    if (at.since, at.link) != (stamp(since), None):
        return False
    if at.part == DELETIONS:
        return isinstance(fault, Denied | BadRequest | NoSuchItem)
    return at.part == JUNK and not isinstance(fault, Denied)
