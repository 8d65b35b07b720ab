"""Finds which well-known folder each other folder lies below.

Folders move, so an answer is kept with its time. It serves for mail that was in the folder by then.
"""

from base64 import urlsafe_b64encode
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from hashlib import sha256

from deskinlet.clock import SKEW, Clock
from deskinlet.transports.microsoft.faults import Denied, NoSuchItem
from deskinlet.transports.microsoft.graph import Graph
from deskinlet.transports.microsoft.well_known import WellKnown
from deskinlet.transports.reader import CursorExpired, Unavailable

OUTSIDE = "outside"  # The ancestor of a folder that Outlook does not show.
CALLS_IN_A_STEP = 8
PAGE_SIZE = 500
ANSWERS_KEPT = 600  # More than a page of mail can need, and within the 64 KB that MySQL gives a session.


class Tree:
    def __init__(
        self, graph: Graph, well_known: WellKnown, clock: Clock, on_change: Callable[[str | None, str], None]
    ) -> None:
        """`on_change` is told a folder's former ancestor, if that is known, and its new one."""
        self._on_change = on_change
        self._graph = graph
        self._well_known = well_known
        self._clock = clock
        self._parents: dict[str, str | None] = {}
        self._parents_at = clock.now()
        self._calls = 0

    def learn(self, folders: Mapping[str, datetime]) -> bool:
        """Spend a few calls on where each folder has lain since its time, and say whether all are known now."""
        self._calls = 0
        doubtful = {id: since for id, since in folders.items() if self._recall(id, since) is None}
        if len(doubtful) > CALLS_IN_A_STEP:
            self._renew_parents(max(doubtful.values()))
            self._read_many_parents()
        for id, since in doubtful.items():
            if self._calls >= CALLS_IN_A_STEP and id not in self._parents:
                return False
            self.ancestor(id, since)
        return True

    def ancestor(self, id: str, since: datetime) -> str:
        """The name of the nearest well-known folder at or above this one, or `OUTSIDE`, as seen after `since`."""
        if name := self._recall(id, since):
            return name
        self._renew_parents(since)
        names = self._names()
        name = next((names[each] for each in self._upwards(id) if each in names), OUTSIDE)
        answers = self._graph.session.setdefault("ancestors", {})
        if (before := answers.get(_key(id), [None])[0]) != name:
            self._on_change(before, name)
        answers[_key(id)] = [name, self._parents_at.timestamp()]
        if len(answers) > ANSWERS_KEPT:
            del answers[min(answers, key=lambda key: answers[key][1])]
        return name

    def _recall(self, id: str, since: datetime) -> str | None:
        if name := self._names().get(id):
            return name
        name, seen_at = self._graph.session.get("ancestors", {}).get(_key(id), (None, 0))
        return name if since.timestamp() < seen_at <= (self._clock.now() + SKEW).timestamp() else None

    def _names(self) -> dict[str, str]:
        return {id: name for name, id in self._well_known.ids.items()}

    def _renew_parents(self, since: datetime) -> None:
        """Drop the parents that this reader has learnt, if they are older than `since`."""
        if self._parents_at < since or not self._parents:
            self._parents, self._parents_at = {}, self._clock.now()

    def _upwards(self, id: str | None) -> Iterator[str]:
        passed = set()
        while id and id not in passed:  # The topmost folder may be its own parent.
            yield id
            passed.add(id)
            if id not in self._parents:
                self._parents[id] = self._ask_for_parent(id)
            id = self._parents[id]

    def _ask_for_parent(self, id: str) -> str | None:
        """Ask Graph for a folder's parent. Returns None if it is gone or closed to us, and so to its owner too."""
        self._calls += 1
        with suppress(NoSuchItem, Denied):
            return self._graph.call("GET", self._graph.url("mailFolders", id)).get("parentFolderId")
        return None

    def _read_many_parents(self) -> None:
        """Take a short cut: delta lists folders of every depth, though not in all clouds, nor every hidden one."""
        link = self._graph.url("mailFolders", "delta", select="parentFolderId")
        with suppress(Unavailable, CursorExpired):
            while link and self._calls < CALLS_IN_A_STEP // 2:
                self._calls += 1
                entries, reply = self._graph.page(link, PAGE_SIZE)
                self._parents |= {each["id"]: each["parentFolderId"] for each in entries if "parentFolderId" in each}
                link = reply.get("@odata.nextLink", "")


def _key(id: str) -> str:
    """Shorten a folder's id, which has some 120 characters."""
    return urlsafe_b64encode(sha256(id.encode()).digest()[:6]).decode()
