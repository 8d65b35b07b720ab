"""Tidies an IMAP mailbox. A UID is acted on only after the mail under it has proved to be the ledger's."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from deskinlet.clock import EPOCH, Clock
from deskinlet.transports.imap.downloads import Downloads, by_folder
from deskinlet.transports.imap.folders import Folder, Target, list_folders, target_of
from deskinlet.transports.imap.identity import Place, Sighting, Spot, id_of_spot
from deskinlet.transports.imap.listing import Lister
from deskinlet.transports.imap.login import Login
from deskinlet.transports.imap.session import Renumbered, Wanted
from deskinlet.transports.imap.writing import WritingSession
from deskinlet.transports.reader import Account, Blocked
from deskinlet.transports.tidier import Kept, Tidying


class ImapTidier:
    def __init__(self, account: Account, tidying: Tidying, timeout: float, clock: Clock) -> None:
        self._login = Login(**account.credentials)
        self._address = account.address
        self._action, self._folder = tidying
        self._session = session = WritingSession(self._login, timeout, clock)
        self._lister = Lister(session, account.address)
        self._downloads = Downloads(session, self._lister, lambda: list(self._read.values()), account, clock)

    def check(self) -> None:
        if self._sets_mark and not self._session.can("UIDPLUS"):
            raise Blocked(
                "The server lacks UIDPLUS, so it cannot remove one mail without all that others have marked as "
                "deleted. Only --mark-read is safe there."
            )
        if self._action == "move":
            target_of(self._session, self._folder or "")

    def make_folder(self) -> None:
        if not self._target.exists:
            self._session.create(self._target.name)

    def find(self, mails: Sequence[Kept]) -> Mapping[str, Sequence[Place]]:
        self._session.refresh()
        found: dict[str, list[Place]] = {}
        doubtful: dict[tuple[str, Spot], Place] = {}
        for mail, seen in self._sightings(mails):
            if not self._is_to_be_tidied(mail, seen.place):
                found.setdefault(mail.ref.id, [])
            elif self._action != "delete" and seen.id == mail.ref.id and not _has_twin(mail):
                found.setdefault(mail.ref.id, []).append(seen.place)
            else:
                doubtful[mail.ref.id, seen.place.spot] = seen.place
        digests = {mail.ref.id: mail.digest for mail in mails}
        for (id, spot), digest in self._digests(doubtful).items():
            if digest == digests[id]:
                found.setdefault(id, []).append(doubtful[id, spot])
        return found

    def carry_out(self, places: Sequence[Place]) -> None:
        # A move without MOVE marks a mail only once it is copied, so then it only remains to remove it.
        to_delete = [each for each in places if self._action == "delete" or "trash" in each.filing.flags]
        for (folder, validity), uids in by_folder(dict(enumerate(to_delete))).items():
            self._session.delete(folder, validity, list(uids))
        for (folder, validity), uids in by_folder(dict(enumerate(p for p in places if p not in to_delete))).items():
            if self._action == "move":
                self._session.move(folder, validity, list(uids), self._target.name)
            else:
                self._session.mark_read(folder, validity, list(uids))

    def close(self) -> None:
        self._session.close()

    @cached_property
    def _read(self) -> dict[str, Folder]:
        return {folder.name: folder for folder in list_folders(self._session, self._login).read}

    @cached_property
    def _target(self) -> Target:
        return target_of(self._session, self._folder or "")

    @property
    def _sets_mark(self) -> bool:
        """Whether the tidying marks a mail as deleted on its way."""
        return self._action == "delete" or (self._action == "move" and not self._session.can("MOVE"))

    def _sightings(self, mails: Sequence[Kept]) -> Iterator[tuple[Kept, Sighting]]:
        """What lies now at each place where one of these mails was last seen, in the folders that are read."""
        wanted: dict[tuple[str, str], dict[int, list[Kept]]] = defaultdict(lambda: defaultdict(list))
        for mail in mails:
            for folder, validity, uid in Place.of(mail.ref.locator).spots if mail.ref.locator else ():
                wanted[folder, validity][uid].append(mail)
            if not mail.ref.locator:
                yield from ((mail, seen) for seen in self._search(mail))
        for (folder, validity), by_uid in wanted.items():
            with suppress(Renumbered):
                for seen in (
                    self._lister.identified(self._read[folder], validity, by_uid) if folder in self._read else ()
                ):
                    yield from ((mail, seen) for mail in by_uid[seen.place.uid] if self._may_be(mail, seen))

    def _may_be(self, mail: Kept, seen: Sighting) -> bool:
        """Whether the ids agree. Those of a twin, and of a mail that could not be identified, are made otherwise."""
        return mail.ref.id in (seen.id, id_of_spot(self._address, seen.place.spot)) or _has_twin(mail)

    def _search(self, mail: Kept) -> Iterator[Sighting]:
        """Look for a mail whose place the ledger does not have, since version 2 erased that with it."""
        wanted = Wanted(mail.ref.received_at or EPOCH, until=mail.ref.received_at)
        for folder in self._read.values():
            sightings = self._lister.matching(folder, self._session.status(folder.name), wanted)
            yield from (seen for seen in sightings if seen.id == mail.ref.id)

    def _is_to_be_tidied(self, mail: Kept, place: Place) -> bool:
        """Whether the action reaches this place. A mark of deletion is somebody else's, unless we may have set it."""
        folder = self._read[place.folder]
        marks = place.filing.flags - {folder.flag} - ({"trash"} if mail.begun and self._sets_mark else set())
        return not marks and folder.flag in (("inbox",) if self._action == "move" else ("inbox", None))

    def _digests(self, places: Mapping[tuple[str, Spot], Place]) -> dict[tuple[str, Spot], str]:
        by_spot = {place.spot: place for place in places.values()}
        digests: dict[Spot, str] = {}
        for some in self._downloads.split(by_spot):
            digests |= {spot: mail.digest for spot, mail in self._downloads.get(some).found.items()}
        return {key: digests[place.spot] for key, place in places.items() if place.spot in digests}


def _has_twin(mail: Kept) -> bool:
    return bool(mail.ref.locator and Place.of(mail.ref.locator).digest)
