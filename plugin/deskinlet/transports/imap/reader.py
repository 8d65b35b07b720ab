"""One IMAP mailbox, on one connection."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime

from deskinlet.arrival import SPAM_FLAGS, Arrival
from deskinlet.clock import Clock
from deskinlet.mail.limits import MAX_BYTES
from deskinlet.transports.imap.downloads import Downloaded, Downloads
from deskinlet.transports.imap.faults import Broken
from deskinlet.transports.imap.folders import Folder, Folders, list_folders, readable
from deskinlet.transports.imap.identity import Place, Sighting, id_of_bytes
from deskinlet.transports.imap.listing import Lister, Page, is_within
from deskinlet.transports.imap.login import Login
from deskinlet.transports.imap.session import Session, Status, Wanted
from deskinlet.transports.imap.twins import Twins
from deskinlet.transports.imap.walk import REACH_BEFORE_START, Position, Walk, known_to, write_cursor
from deskinlet.transports.reader import (
    PRESENT_AT_MOST,
    Account,
    Blocked,
    Changes,
    Fetched,
    Known,
    Listing,
    Missing,
    Profile,
    Ref,
    TooLarge,
    Unavailable,
    UnreadFolder,
)


class ImapReader:
    def __init__(self, account: Account, timeout: float, clock: Clock) -> None:
        self._account = account
        self._clock = clock
        self._login = Login(**account.credentials)
        self._session = session = Session(self._login, timeout, clock)
        self._lister = Lister(session, account.address)
        self._downloads = Downloads(session, self._lister, lambda: self._folders().read, account, clock)
        self._twins = Twins(session, self._downloads, account.address)
        self._listed: Folders | None = None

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
            mails = self._lister.matching(folder, status, Wanted(since))
            present += (mail.ref for mail in mails if is_within(mail.place.timestamp, since))
        return Profile(self._account.address, write_cursor(positions), self.tell_apart(present, {}))

    def changes(self, cursor: str) -> Iterator[Changes]:
        """Walk the folders. A cursor never expires: a folder that it does not fit is listed again."""
        folders = self._folders()
        # A skipped folder that is gone may have been renamed, and then any new folder may be that one.
        gone = self._skipped_and_gone(folders)
        read = known_to(cursor, folders.read) if gone else folders.read
        errors = [*map(_skipped_is_gone, gone), *map(_not_listed, folders.absent)]
        walk = Walk(self._session, self._lister, read, cursor, self._account.start, self._clock)
        for page in walk.pages():
            unreadable = [each for each in self._folders().read if each in walk.unreadable] if walk.unreadable else []
            # A folder that was renamed meanwhile is no error. The next walk finds it under its new name.
            last = page.last and len(unreadable) == len(walk.unreadable)
            yield page._replace(last=last, error=next(iter([*errors, *map(_unreadable, unreadable)]), None))

    def search(self, since: datetime, until: datetime | None, page: str | None, *, spam: bool = True) -> Listing:
        done, (name, validity, above) = json.loads(page or '[[], ["", "", 0]]')
        listed = self._folders()
        if gone := self._skipped_and_gone(listed):
            raise Unavailable(_skipped_is_gone(gone[0]))
        folders = [each for each in listed.read if each.name not in done and (spam or each.flag not in SPAM_FLAGS)]
        found, following = Page(self._clock), None
        for folder in folders:
            status = self._status(folder)
            goes_on = (folder.name, status.validity) == (name, validity)
            if not found.fill(self._lister.matching(folder, status, Wanted(since), above if goes_on else 0)):
                following = json.dumps([done, found.mails[-1].place.spot])
                break
            done.append(folder.name)
            if found.overdue and folder != folders[-1]:
                following = json.dumps([done, ("", "", 0)])
                break
        return Listing([mail.ref for mail in found.mails if is_within(mail.place.timestamp, since, until)], following)

    def tell_apart(self, refs: Sequence[Ref], known: Mapping[str, Known]) -> Sequence[Ref]:
        return self._twins.tell_apart(refs, known)

    def fetch(self, refs: Sequence[Ref], *, background: bool) -> Iterator[Fetched]:
        places = {ref.id: Place.of(ref.locator) for ref in refs}
        if len(refs) == 1 and places[refs[0].id].size > MAX_BYTES:
            raise TooLarge
        for some in self._downloads.split(places):
            portion = self._downloads.get(some)
            yield from (self._fetched(id, portion.found.pop(id)) for id in some if id in portion.found)
            left = {id: places[id] for id in portion.left}
            for id, mail in self._downloads.look_for(dict(left)):
                del left[id]
                yield self._fetched(id, mail) if mail else Fetched(id, Arrival(b""), no_mail="moved")
            if left and len(refs) == 1:
                raise Missing("The mail is no longer in the mailbox.")

    def unread_folders(self) -> Sequence[UnreadFolder]:
        return (self._listed or self._folders()).unread

    def around_the_start(self) -> Iterator[Sighting]:
        """List all the mail that an earlier poller may have taken, and that we may take too."""
        wanted = Wanted(self._account.start - REACH_BEFORE_START)
        folders = self._folders().read
        mails = [mail for folder in folders for mail in self._lister.matching(folder, self._status(folder), wanted)]
        ids = {Place.of(ref.locator).spot: ref.id for ref in self.tell_apart([mail.ref for mail in mails], {})}
        return (mail._replace(id=ids.get(mail.place.spot, mail.id)) for mail in mails)

    def watch(self) -> datetime:
        raise Blocked("An IMAP mailbox is polled.")

    def unwatch(self) -> None:
        """There is never a watch."""

    def close(self) -> None:
        self._session.close()

    def _fetched(self, id: str, mail: Downloaded) -> Fetched:
        data, place = mail
        usual_id = (
            id_of_bytes(self._account.address, place, data) if self._downloads.is_unidentified(id, place) else None
        )
        return Fetched(id, Arrival(data, *place.filing, place.received_at), usual_id=usual_id)

    def _folders(self) -> Folders:
        self._session.refresh()
        self._listed = list_folders(self._session, self._login)
        return self._listed

    def _skipped_and_gone(self, folders: Folders) -> list[str]:
        """The skipped folders that are not listed, or whose name a new folder has taken, as its UIDVALIDITY tells."""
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
            raise Unavailable(_unreadable(folder)) from None


def _unreadable(folder: Folder) -> str:
    return f"The folder {folder.label[:100]!r} cannot be read. Mend it, or connect with --skip-folder."


def _skipped_is_gone(name: str) -> str:
    return (
        f"The skipped folder {name[:100]!r} is gone or was made anew, so no new folder is read. "
        "Connect again, with the names that are to be skipped now."
    )


def _not_listed(name: str) -> str:
    return f"The server lists no folder {name[:100]!r}. Connect with its whole name, as the server has it."
