"""One IMAP mailbox, on one connection."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import islice

from deskinlet.arrival import SPAM_FLAGS, Arrival
from deskinlet.clock import Clock
from deskinlet.mail.limits import MAX_BYTES
from deskinlet.transports.imap import listing
from deskinlet.transports.imap.faults import Broken
from deskinlet.transports.imap.folders import Folder, Folders, list_folders, readable
from deskinlet.transports.imap.identity import Place, Sighting, is_stand_in
from deskinlet.transports.imap.listing import BYTES_AT_ONCE, PAGE_SIZE, Lister
from deskinlet.transports.imap.login import Login
from deskinlet.transports.imap.session import Renumbered, Session, Status
from deskinlet.transports.imap.walk import REACH_BEFORE_START, Position, Walk, known_to, write_cursor
from deskinlet.transports.reader import (
    PRESENT_AT_MOST,
    Account,
    Blocked,
    Changes,
    Fetched,
    Listing,
    Missing,
    Profile,
    Ref,
    TooLarge,
    Unavailable,
)


class ImapReader:
    def __init__(self, account: Account, timeout: float, clock: Clock) -> None:
        self._account = account
        self._clock = clock
        self._login = Login(**account.credentials)
        self._session = Session(self._login, timeout, clock)
        self._lister = Lister(self._session, account.address)

    def profile(self) -> Profile:
        folders = self._folders()
        if absent := [*folders.absent, *folders.absent_skipped]:
            raise Blocked(_not_listed(absent[0]))
        if self._login.skipped_validities is None:
            self._account.credentials["skipped_validities"] = self._validities(folders.skipped)
        since = max(self._account.start, self._clock.now() - PRESENT_AT_MOST)
        positions, present = {}, list[Ref]()
        for folder in folders.read:
            status = self._status(folder)
            positions[folder.name] = Position(status.validity, last=status.top, top=status.top)
            mails = self._lister.matching(folder, status, listing.period(since))
            present += (mail.ref for mail in mails if _is_mail_of(mail, since))
        return Profile(self._account.address, write_cursor(positions), present)

    def changes(self, cursor: str) -> Iterator[Changes]:
        """The cursor never expires: a folder that it does not fit is listed again, and ids tell what is new."""
        folders = self._folders()
        # A skipped folder that is gone may have been renamed, and then any new folder may be that one.
        gone = self._skipped_and_gone(folders)
        read = known_to(cursor, folders.read) if gone else folders.read
        walk = Walk(self._session, self._lister, read, cursor, self._account.start)
        yield from walk.pages()
        if gone:
            raise _skipped_is_gone(gone[0])
        if folders.absent:
            raise Unavailable(_not_listed(folders.absent[0]))
        if not walk.unreadable:
            yield Changes([], [], walk.cursor, last=True)
        # A folder that was renamed meanwhile is no trouble. The next walk finds it under its new name.
        elif still_listed := [folder for folder in self._folders().read if folder in walk.unreadable]:
            raise _unreadable(still_listed[0])

    def search(self, since: datetime, until: datetime | None, page: str | None, *, spam: bool = True) -> Listing:
        done, (name, validity, above) = json.loads(page or '[[], ["", "", 0]]')
        listed = self._folders()
        if gone := self._skipped_and_gone(listed):
            raise _skipped_is_gone(gone[0])
        folders = [each for each in listed.read if each.name not in done]
        refs: list[Ref] = []
        room = PAGE_SIZE
        for folder in (each for each in folders if spam or each.flag not in SPAM_FLAGS):
            status = self._status(folder)
            goes_on = (folder.name, status.validity) == (name, validity)
            uids = self._session.uids(folder.name, status, above if goes_on else 0, listing.period(since, until))
            taken = list(islice(uids, room))
            mails = self._lister.identified(folder, status.validity, taken)
            refs += (mail.ref for mail in mails if _is_mail_of(mail, since, until))
            if not (room := room - len(taken)):
                return Listing(refs, json.dumps([done, (folder.name, status.validity, taken[-1])]))
            done.append(folder.name)
        return Listing(refs, None)

    def fetch(self, refs: Sequence[Ref], *, background: bool) -> Iterator[Fetched]:
        places = {ref.id: Place.of(ref) for ref in refs}
        sizes = {id: place.size or BYTES_AT_ONCE for id, place in places.items() if place.size <= MAX_BYTES}
        if len(refs) == 1 and not sizes:
            raise TooLarge
        for ids in listing.portions(sizes):
            found, left = self._download({id: places[id] for id in ids})
            if left:
                elsewhere = self._look_for({id: places[id] for id in left})
                if not elsewhere and len(refs) == 1:
                    raise Missing("The mail is no longer in the mailbox.")
                found |= self._download(elsewhere)[0]
            yield from (found.pop(id) for id in ids if id in found)

    def around_the_start(self) -> Iterator[Sighting]:
        """All that a poller may have taken, and that we may take too."""
        criteria = listing.period(self._account.start - REACH_BEFORE_START)
        for folder in self._folders().read:
            yield from self._lister.matching(folder, self._status(folder), criteria)

    def watch(self) -> datetime:
        raise Blocked("An IMAP mailbox is polled.")

    def unwatch(self) -> None:
        """There is never a watch."""

    def close(self) -> None:
        self._session.close()

    def _folders(self) -> Folders:
        self._session.refresh()
        return list_folders(self._session, self._login)

    def _skipped_and_gone(self, folders: Folders) -> list[str]:
        """Also where a new folder has taken the name, which only its UIDVALIDITY tells."""
        then = self._login.skipped_validities or {}
        replaced = [readable(name) for name, now in self._validities(then).items() if now != then[name]]
        return folders.absent_skipped + replaced

    def _validities(self, names: Iterable[str]) -> dict[str, str]:
        validities = {}
        for name in names:
            with suppress(Unavailable):  # A folder may be skipped because it cannot be read.
                validities[name] = self._session.status(name).validity
        return validities

    def _status(self, folder: Folder) -> Status:
        try:
            return self._session.status(folder.name)
        except Broken:
            raise
        except Unavailable:
            raise _unreadable(folder) from None

    def _download(self, places: dict[str, Place]) -> tuple[dict[str, Fetched], list[str]]:
        """The mails that came, and the ids of those that have left their places."""
        by_folder: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)
        for id, place in places.items():
            by_folder[place.folder, place.validity][place.uid] = id
        found, left = {}, list[str]()
        for (folder, validity), ids in by_folder.items():
            try:
                for uid, items in self._session.fetch(folder, validity, list(ids), ["BODY.PEEK[]"]).items():
                    if (data := items.get(b"BODY[]")) and isinstance(data, bytes) and not is_stand_in(data):
                        place = places[ids[uid]]
                        found[ids[uid]] = Fetched(ids[uid], Arrival(data, *place.filing, place.received_at))
                lacking = [uid for uid, id in ids.items() if id not in found]
                there = self._session.still_there(folder, validity, lacking) if lacking else []
                left += (ids[uid] for uid in lacking if uid not in there)
            except (Broken, TooLarge):
                raise
            except Unavailable as fault:
                if not isinstance(fault, Renumbered) and self._holds(folder, validity, list(ids)):
                    raise
                left += (id for id in ids.values() if id not in found)
        return found, left

    def _holds(self, folder: str, validity: str, uids: list[int]) -> bool:
        """Some servers refuse to fetch what has left, and all refuse a folder that has."""
        listed = any(each.name == folder for each in self._folders().read)
        return listed and bool(self._session.still_there(folder, validity, uids))

    def _look_for(self, places: dict[str, Place]) -> dict[str, Place]:
        """The changes do not show a copy that was there before, nor the move of a mail from long before the start."""
        dates = [place.received_at for place in places.values() if place.received_at]
        if not dates:
            return {}
        sizes = [place.size for place in places.values()]
        criteria = f"{listing.period(min(dates), max(dates))} LARGER {max(min(sizes) - 1, 0)} SMALLER {max(sizes) + 1}"
        found: dict[str, Place] = {}
        for folder in sorted(self._folders().read, key=lambda folder: folder.flag in SPAM_FLAGS):
            for mail in self._lister.matching(folder, self._status(folder), criteria):
                if mail.id in places:
                    found.setdefault(mail.id, mail.place)
            if len(found) == len(places):
                break
        return found


def _is_mail_of(mail: Sighting, since: datetime, until: datetime | None = None) -> bool:
    return mail.place.flag != "draft" and listing.is_within(mail, since, until)


def _unreadable(folder: Folder) -> Unavailable:
    return Unavailable(f"The folder {folder.label[:100]!r} cannot be read. Mend it, or connect with --skip-folder.")


def _skipped_is_gone(name: str) -> Unavailable:
    return Unavailable(
        f"The skipped folder {name[:100]!r} is gone or was made anew, so no new folder is read. "
        "Connect again, with the names that are to be skipped now."
    )


def _not_listed(name: str) -> str:
    return f"The server lists no folder {name[:100]!r}. Connect with its whole name, as the server has it."
