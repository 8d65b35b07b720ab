"""Tells apart mails that have one id, as when a shop sends five orders of one size in one second.

A known id at a new place is a move if the earlier place, in another folder, is empty now. Otherwise the two are
compared whole. The first keeps the id, and any with other bytes gets an id that is made from those too.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from hashlib import sha256

from deskinlet.mail.limits import MAX_BYTES
from deskinlet.transports.imap.downloads import Downloads, by_folder
from deskinlet.transports.imap.faults import Broken
from deskinlet.transports.imap.identity import Place, Spot, id_of_spot
from deskinlet.transports.imap.session import Session
from deskinlet.transports.reader import Known, Ref, Unavailable

MOST_COPIES = 10


class Twins:
    def __init__(self, session: Session, downloads: Downloads, address: str) -> None:
        self._session = session
        self._downloads = downloads
        self._address = address

    def tell_apart(self, refs: Sequence[Ref], known: Mapping[str, Known]) -> list[Ref]:
        seen: dict[str, list[Place]] = defaultdict(list)
        for ref in refs:
            seen[ref.id].append(Place.of(ref.locator))
        earlier = {id: Place.of(known[id].locator) for id in seen if id in known and known[id].locator}
        firsts = {id: known[id].digest or (id in earlier and earlier[id].digest) or None for id in seen if id in known}
        doubtful = self._doubtful(seen, earlier, firsts)

        # The ledger's digest speaks for the earlier place. Without one, the mail that lies there is the first.
        places = {id: [*([earlier[id]] if id in earlier else []), *seen[id]] for id in doubtful}
        digests = {earlier[id].spot: first for id in doubtful if id in earlier and (first := firsts[id])}
        wanted = {place.spot: place for each in places.values() for place in each if place.spot not in digests}
        left = self._add_digests(wanted, digests)

        told = []
        for ref in refs:
            place, before = Place.of(ref.locator), earlier.get(ref.id)
            if ref.id not in doubtful:
                told.append(place._replace(digest=before.digest, copies=before.copies).ref(ref.id) if before else ref)
            elif place.spot not in left:  # The changes will show where it went.
                found = [firsts.get(ref.id), *(digests.get(each.spot) for each in places[ref.id])]
                same = [each for each in places[ref.id] if digests.get(each.spot) == digests.get(place.spot)]
                place = place._replace(copies=_other_spots(place, same))
                if digest := digests.get(place.spot):
                    told.append(_named(ref.id, place, digest, list(filter(None, found))))
                else:
                    uncompared = place._replace(listed_as=ref.id, twins=_other_spots(place, places[ref.id]))
                    told.append(uncompared.ref(id_of_spot(self._address, place.spot)))
        return told

    def _doubtful(
        self, seen: Mapping[str, list[Place]], earlier: Mapping[str, Place], firsts: Mapping[str, str | None]
    ) -> set[str]:
        """The ids under which there may be two mails."""
        doubtful, moved = set(), {}
        for id, (place, *others) in seen.items():
            before = earlier.get(id)
            if place.size > MAX_BYTES:
                continue
            if others or (before is None and firsts.get(id)):
                doubtful.add(id)
            elif before and before.spot != place.spot:
                if before.digest or before.spot[:2] == place.spot[:2]:
                    doubtful.add(id)
                else:
                    moved[id] = before
        return doubtful | self._still_there(moved)

    def _still_there(self, places: Mapping[str, Place]) -> set[str]:
        there = set()
        for (folder, validity), ids in by_folder(places).items():
            try:
                there |= {ids[uid] for uid in self._session.still_there(folder, validity, list(ids))}
            except Broken:
                raise
            except Unavailable:  # The folder was renamed, deleted or renumbered.
                continue
        return there

    def _add_digests(self, places: Mapping[Spot, Place], digests: dict[Spot, str]) -> set[Spot]:
        """Download these mails, together and then alone any that failed. Returns the places that are empty by now."""
        left: set[Spot] = set()

        def add(some: Mapping[Spot, Place]) -> None:
            with suppress(Unavailable):
                portion = self._downloads.get(some)
                digests.update((spot, mail.digest) for spot, mail in portion.found.items())
                left.update(portion.left)

        for some in self._downloads.split(places):
            add(some)
            for spot in [spot for spot in some if spot not in digests and spot not in left]:
                add({spot: some[spot]})
        return left


def _named(id: str, place: Place, digest: str, digests: list[str]) -> Ref:
    """Return a ref with the mail's own id. `digests` are those of all the mails with `id`, the first mail's first."""
    if len(set(digests)) == 1:
        return place.ref(id)
    own_id = id if digest == digests[0] else sha256(f"{id} {digest}".encode()).hexdigest()
    return place._replace(digest=digest).ref(own_id)


def _other_spots(place: Place, others: Sequence[Place]) -> list[Spot]:
    """Where these lie besides this place, the latest first."""
    spots = dict.fromkeys(spot for each in reversed(others) for spot in each.spots if spot != place.spot)
    return list(spots)[:MOST_COPIES]
