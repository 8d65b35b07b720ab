"""Gets the bytes of mails from their places, and looks for those that have left them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import timedelta
from hashlib import sha256
from typing import Any, Generic, NamedTuple

from deskinlet.arrival import SPAM_FLAGS
from deskinlet.clock import Clock
from deskinlet.mail.limits import MAX_BYTES
from deskinlet.transports.imap.faults import Broken
from deskinlet.transports.imap.folders import Folder
from deskinlet.transports.imap.identity import Place, Sighting, id_of_spot, is_stand_in
from deskinlet.transports.imap.listing import BYTES_AT_ONCE, Key, Lister, Page, is_within, portions
from deskinlet.transports.imap.session import Renumbered, Session, Wanted
from deskinlet.transports.reader import Account, OutOfTime, TooLarge, Unavailable

# It outlasts the tries after which a mail counts as gone, so that one search serves them all.
SEARCH_KEPT = timedelta(minutes=10)


class Downloaded(NamedTuple):
    data: bytes
    place: Place

    @property
    def digest(self) -> str:
        return sha256(self.data).hexdigest()


Found = tuple[str, Downloaded | None]
"""A mail that was looked for, by its id. It has no bytes if the changes bring it in under another id."""


class Portion(Generic[Key]):
    """What became of some mails that were asked for together. The server gave no bytes for the rest."""

    def __init__(self) -> None:
        self.found: dict[Key, Downloaded] = {}
        self.left: list[Key] = []


class Downloads:
    def __init__(
        self, session: Session, lister: Lister, folders: Callable[[], list[Folder]], account: Account, clock: Clock
    ) -> None:
        self._session = session
        self._lister = lister
        self._folders = folders
        self._account = account
        self._clock = clock

    @staticmethod
    def split(places: Mapping[Key, Place]) -> Iterator[dict[Key, Place]]:
        """Split mails into groups that are asked for at once. Mail that is past the size limit is left out."""
        sizes = {key: place.size or BYTES_AT_ONCE for key, place in places.items() if place.size <= MAX_BYTES}
        return ({key: places[key] for key in keys} for keys in portions(sizes))

    def get(self, places: Mapping[Key, Place]) -> Portion[Key]:
        portion: Portion[Key] = Portion()
        for (folder, validity), keys in by_folder(places).items():
            try:
                for uid, items in self._session.fetch(folder, validity, list(keys), ["BODY.PEEK[]"]).items():
                    if (data := items.get(b"BODY[]")) and isinstance(data, bytes) and not is_stand_in(data):
                        portion.found[keys[uid]] = Downloaded(data, places[keys[uid]])
                lacking = [uid for uid, key in keys.items() if key not in portion.found]
                there = self._session.still_there(folder, validity, lacking) if lacking else []
                portion.left += (keys[uid] for uid in lacking if uid not in there)
            except (Broken, TooLarge):
                raise
            except Unavailable as fault:
                if not isinstance(fault, Renumbered) and self._holds(folder, validity, list(keys)):
                    raise
                portion.left += (key for key in keys.values() if key not in portion.found)
        return portion

    def look_for(self, places: Mapping[str, Place]) -> Iterator[Found]:
        """Search every folder for mails that have left their places, and raise OutOfTime if that takes long.

        The changes do not show a copy that was there before, nor the move of a mail from long before the start.
        """
        places = {id: place for id, place in places.items() if place.received_at}
        searched, page = self._searched(), Page(self._clock)
        folders = sorted(self._folders(), key=_order) if places else []
        for folder in folders:
            wanted = {id: place for id, place in places.items() if searched.get(id, [""])[0] < _order(folder)}
            if not wanted:
                continue
            for id, mail in self._look_in(folder, wanted):
                del places[id], wanted[id]
                searched.pop(id, None)
                yield id, mail
            searched |= {id: [_order(folder), self._clock.now().timestamp()] for id in wanted}
            if wanted and page.overdue and folder != folders[-1]:
                raise OutOfTime("A mail has left its folder, and is being looked for in the others.")

    def is_unidentified(self, id: str, place: Place) -> bool:
        """Whether a mail is known only by its place, since the server would not describe it."""
        return not place.listed_as and id == id_of_spot(self._account.address, place.spot)

    def _look_in(self, folder: Folder, places: Mapping[str, Place]) -> list[Found]:
        sizes = [place.size for place in places.values()]
        since = min(place.received_at for place in places.values() if place.received_at)
        twins = {(place.size, place.digest): id for id, place in places.items() if place.digest}
        by_listed_id = defaultdict(list)
        for key, place in places.items():
            if not place.digest:
                by_listed_id[place.listed_as or key].append(key)
        wanted = Wanted(since, range(min(sizes), max(sizes) + 1))
        unidentified = {id: place for id, place in places.items() if self.is_unidentified(id, place)}
        found: dict[str, Downloaded | None] = {}
        for mail in self._lister.matching(folder, self._session.status(folder.name), wanted):
            alike = [id for id, place in unidentified.items() if id not in found and _seems_moved(place, mail)]
            if alike and is_within(mail.server_timestamp, self._account.start):
                found[alike[0]] = None
                continue
            lacking = (key for key in (*by_listed_id.get(mail.id, ()), *alike) if key not in found)
            by_id = next((key for key in lacking if not places[key].has_twin_at(mail.place.spot)), None)
            if by_id or any(size == mail.place.size for size, _ in twins):
                for each in self.get({mail.id: mail.place}).found.values():
                    if id := twins.get((mail.place.size, each.digest), by_id):
                        found.setdefault(id, each)
        return list(found.items())

    def _searched(self) -> dict[str, list[Any]]:
        """For each mail that is being looked for, the last folder that was searched, and when. It outlives the job."""
        lately = (self._clock.now() - SEARCH_KEPT).timestamp()
        kept = {id: last for id, last in (self._account.session or {}).items() if last[1] > lately}
        self._account.session = kept
        return kept

    def _holds(self, folder: str, validity: str, uids: list[int]) -> bool:
        """Whether a folder still holds any of these mails. A refused fetch may only mean that they have left."""
        with suppress(Renumbered):
            listed = any(each.name == folder for each in self._folders())
            return listed and bool(self._session.still_there(folder, validity, uids))
        return False


def by_folder(places: Mapping[Key, Place]) -> dict[tuple[str, str], dict[int, Key]]:
    grouped: dict[tuple[str, str], dict[int, Key]] = defaultdict(dict)
    for key, place in places.items():
        grouped[place.folder, place.validity][place.uid] = key
    return grouped


def _seems_moved(place: Place, mail: Sighting) -> bool:
    """Whether a mail has the size and date of one that could not be identified, and is not its neighbour."""
    is_alike = (place.size, place.timestamp) == (mail.place.size, mail.server_timestamp)
    return is_alike and place.spot[:2] != mail.place.spot[:2]


def _order(folder: Folder) -> str:
    """Return a key that sorts Junk and Trash last, since a copy elsewhere is no spam."""
    return f"{int(folder.flag in SPAM_FLAGS)}{folder.name}"
