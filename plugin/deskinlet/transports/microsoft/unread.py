"""Keeps, in the session, the names of the folders whose mail is left out."""

import json

from deskinlet.clock import Clock
from deskinlet.transports.microsoft.faults import Denied
from deskinlet.transports.microsoft.graph import Graph, Json
from deskinlet.transports.microsoft.well_known import DELETIONS, UNREAD, WellKnown
from deskinlet.transports.reader import CursorExpired, Unavailable, UnreadFolder

SURVEY_EVERY_SECONDS = 3600
CALLS_AT_FIRST = 12
PAGE_SIZE = 500
MOST_BYTES = 8000  # MySQL gives the whole session 64 KB.
CLOSED = UnreadFolder("Recoverable Items/Deletions", "Microsoft does not let it be read")


class Unread:
    """Finds the unread folders by a survey, which goes down from each unread well-known one, a call at a time."""

    def __init__(self, graph: Graph, well_known: WellKnown, clock: Clock) -> None:
        self._graph = graph
        self._session = graph.session
        self._well_known = well_known
        self._clock = clock

    def folders(self) -> list[UnreadFolder]:
        """Return what the latest survey found. Graph is called only if the session has seen no survey."""
        if "unread" not in self._session:
            for _ in range(CALLS_AT_FIRST):
                if not self.survey():
                    break
            self._session.setdefault("unread", dict(self._session.get("survey", {}).get("found", {})))
        found = [UnreadFolder(*each) for each in sorted(self._session["unread"].items())]
        return found if DELETIONS in self._session.get("folders", {}) else [*found, CLOSED]

    @property
    def is_due(self) -> bool:
        age = abs(self._clock.now().timestamp() - self._session.get("surveyed_at", 0))
        return "survey" in self._session or age >= SURVEY_EVERY_SECONDS

    def doubt(self) -> None:
        """Make a survey due."""
        self._session.pop("surveyed_at", None)

    def survey(self) -> bool:
        """Make one call of the survey, and say whether more are needed."""
        if "survey" not in self._session:
            ids, now = self._well_known.ids, self._clock.now().timestamp()
            tops = [[self._graph.url("mailFolders", name), None, why] for name, why in UNREAD.items() if name in ids]
            self._session.update(survey={"waiting": tops, "found": {}}, surveyed_at=now)
        survey = self._session["survey"]
        if survey["waiting"]:
            url, parent, why = survey["waiting"][0]
            try:
                if parent is None:
                    self._name_top(survey, url, why)
                else:
                    self._name_children(survey, url, parent, why)
            except (Unavailable, CursorExpired, Denied):
                # Mail must not wait for a name, so the last survey's names stand until the next.
                survey["found"] = self._session.get("unread", survey["found"])
                survey["waiting"] = []
            del survey["waiting"][:1]
        if not survey["waiting"]:
            self._session["unread"] = self._session.pop("survey")["found"]
        return bool(survey["waiting"])

    def _name_top(self, survey: Json, url: str, why: str) -> None:
        folder = self._graph.call("GET", url)
        name = folder.get("displayName", "")
        self._note(survey, folder, name, why, f"it lies below {name}")

    def _name_children(self, survey: Json, url: str, parent: str, why: str) -> None:
        """Name as many as there is room for, and the rest together."""
        children, reply = self._graph.page(url)
        while children and len(json.dumps(survey)) < MOST_BYTES:
            child = children.pop(0)
            self._note(survey, child, f"{parent}/{child.get('displayName', '')}", why, why)
        if children or "@odata.nextLink" in reply:
            survey["found"][f"{parent}/…"] = why

    def _note(self, survey: Json, folder: Json, path: str, why: str, why_below: str) -> None:
        survey["found"][path] = why
        if folder.get("childFolderCount"):
            url = self._graph.url("mailFolders", folder["id"], "childFolders", top=PAGE_SIZE)
            survey["waiting"].append([f"{url}&includeHiddenFolders=true", path, why_below])
