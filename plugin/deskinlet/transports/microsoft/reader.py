"""One Microsoft 365 mailbox, through Graph."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime

from deskinlet.arrival import SPAM_FLAGS, Arrival
from deskinlet.clock import Clock
from deskinlet.transports.microsoft.faults import BadRequest, Denied
from deskinlet.transports.microsoft.folders import INBOX, JUNK, Folders
from deskinlet.transports.microsoft.graph import Graph, stamp
from deskinlet.transports.microsoft.listing import Position, list_page
from deskinlet.transports.microsoft.sent import filing_of
from deskinlet.transports.microsoft.subscriptions import Subscription
from deskinlet.transports.microsoft.walk import Cursor, Walk
from deskinlet.transports.reader import (
    PRESENT_AT_MOST,
    Account,
    Changes,
    CursorExpired,
    Fetched,
    Listing,
    Missing,
    Profile,
    Ref,
    Unavailable,
)

MAILS_TO_COMPARE = 3
WHOLE, REST = "whole", "rest"


class MicrosoftReader:
    def __init__(self, graph: Graph, subscription: Subscription, account: Account, clock: Clock) -> None:
        self.graph = graph
        self.folders = Folders(graph, account.address, clock)
        self._subscription = subscription
        self._account = account
        self._clock = clock

    def profile(self) -> Profile:
        """Mail.Read may not ask the directory who this is, so the address is taken as it was given."""
        now, start = self._clock.now(), self._account.start
        self.folders.look_up(INBOX)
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
        """Junk by itself and then the rest, since Microsoft does not say that the whole mailbox includes it."""
        part, *at = json.loads(page) if page else (JUNK if spam and JUNK in self.folders.ids else WHOLE, stamp(since))
        if part == JUNK:
            return self._search_junk(Position(*at), since, until)
        entries, following = list_page(self.graph, Position(*at), until)
        left_out = SPAM_FLAGS if not spam else {"junk"} if part == REST else set()
        refs = [ref for ref in self.folders.refs(entries) if ref.filed.flags.isdisjoint(left_out)]
        return Listing(refs, following and json.dumps((part, *following)))

    def fetch(self, refs: Sequence[Ref], *, background: bool) -> Iterator[Fetched]:
        """The listing has told the rest, so each mail costs one call."""
        for ref in refs:
            try:
                data = self.graph.mime(ref.locator, background=background)
            except Denied:
                if self._reads_mail_besides(ref):
                    raise Unavailable("Microsoft denies access to this one mail.") from None
                raise
            yield Fetched(ref.id, Arrival(data, *filing_of(data, self._account.address, ref.filed), ref.received_at))

    def watch(self) -> datetime | None:
        return self._subscription.renew(self._clock.now())

    def unwatch(self) -> None:
        self._subscription.end()

    def close(self) -> None:
        """The connections are their thread's, and serve the next mailbox too."""

    def _search_junk(self, at: Position, since: datetime, until: datetime | None) -> Listing:
        try:
            entries, following = list_page(self.graph, at, until, JUNK)
        except (BadRequest, Missing, CursorExpired):
            if at != Position(stamp(since)):
                raise
            return Listing([], json.dumps((WHOLE, stamp(since))))  # The other mail must not wait for spam.
        refs = self.folders.refs([{"parentFolderId": self.folders.ids.get(JUNK)} | each for each in entries])
        return Listing(refs, json.dumps((JUNK, *following) if following else (REST, stamp(since))))

    def _reads_mail_besides(self, denied: Ref) -> bool:
        """One protected mail must not hold up the others, whereas Mail.ReadBasic lists all and reads none."""
        latest, _ = self.graph.page(self.graph.url("messages", select="id", top=MAILS_TO_COMPARE))
        for id in (each["id"] for each in latest if each["id"] != denied.locator):
            with suppress(Denied, Unavailable):
                return bool(self.graph.mime(id, background=False))
        return False
