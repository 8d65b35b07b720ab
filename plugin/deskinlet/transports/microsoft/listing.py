"""Lists mail by the time of its arrival or of its last change, the oldest first."""

from datetime import datetime, timedelta
from typing import NamedTuple

from deskinlet.transports.microsoft.endpoints import without_host
from deskinlet.transports.microsoft.faults import BadRequest
from deskinlet.transports.microsoft.folders import PROPERTIES, RECEIVED
from deskinlet.transports.microsoft.graph import Graph, Json, moment, stamp
from deskinlet.transports.reader import CursorExpired, Missing

PAGE_SIZE = 500
ALMOST_A_SECOND = timedelta(microseconds=999_999)


class Position(NamedTuple):
    since: str
    link: str | None = None


def list_page(
    graph: Graph,
    at: Position,
    until: datetime | None = None,
    folder: str | None = None,
    began: str | None = None,
    *,
    by: str = RECEIVED,
    start: datetime | None = None,
) -> tuple[list[Json], Position | None]:
    """Return a page of mail, and where the next begins, which is the second in which this one ended.

    Graph's own links count messages off, so a deletion between two pages hides one, and at times a link is left out
    while mail remains. They serve only where a page does not get past its first second.

    With `began`, the listing ends once it has passed that time. Under steady inflow it would otherwise never end.
    `by` is the time that `at` counts in, whereas `start` and `until` always bound the arrival.
    """
    period = f"{by} ge {at.since}"
    period += f" and {RECEIVED} ge {stamp(start)}" if start else ""
    period += f" and {RECEIVED} lt {stamp(until + ALMOST_A_SECOND)}" if until else ""
    path = ("mailFolders", folder, "messages") if folder else ("messages",)
    url = graph.url(*path, filter=period, orderby=f"{by} asc", select=PROPERTIES, top=PAGE_SIZE)
    try:
        entries, reply = graph.page(at.link or url)
    except (BadRequest, Missing) as fault:
        raise CursorExpired(str(fault)) if at.link else fault from None
    times = [stamp(time) for entry in entries if (time := moment(entry.get(by)))]
    link, in_order = reply.get("@odata.nextLink"), len(times) == len(entries) > 0 and times == sorted(times)
    if in_order and times[-1] > at.since:
        caught_up = began and times[-1] > began and not link
        return entries, None if caught_up else Position(times[-1])
    return entries, Position(at.since, without_host(link)) if link else None
