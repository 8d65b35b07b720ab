"""Tries, on a real mailbox, what Deskinlet assumes of its provider. It changes no mail, and no cursor."""

import platform
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from importlib import import_module
from importlib.metadata import version
from itertools import islice

from deskinlet.errors import DeskinletError
from deskinlet.ledger import Ledger
from deskinlet.ledger.tables import MailboxRow, SourceRow
from deskinlet.mail import received
from deskinlet.mail.verdicts import RECEIVERS, read_verdicts
from deskinlet.mailboxes.idle import require_active
from deskinlet.mailboxes.readers import Readers
from deskinlet.mailboxes.reconcile import AUDIT_LAG
from deskinlet.mailboxes.refs import one_each
from deskinlet.text import counted
from deskinlet.transports.reader import Fetched, Missing, ProviderFault, Reader, Ref, Throttled, TooLarge
from deskinlet.transports.trials import Outcome, Result, Sample, Trials, TrialsOf, for_each

_ADDRESS = re.compile(r"[^\s/]+@[^\s/]+")
PERIOD = timedelta(days=7)
MOST_PAGES = 8
MAILS_TO_FETCH = 5
CLOSE_ENOUGH = timedelta(minutes=10)


@dataclass(frozen=True)
class Trial:
    assumption: str
    result: Result
    """It is `note` if the assumption could not be tried, or if it is wrong in a harmless way."""
    seen: str


@dataclass(frozen=True, kw_only=True)
class CheckReport:
    """What `mailbox check` found. It holds no mail, address or secret."""

    kind: str
    deskinlet: str
    python: str
    trials: tuple[Trial, ...]


def examine(ledger: Ledger, readers: Readers, mailbox: MailboxRow) -> CheckReport:
    source = ledger.sources.get(mailbox.source_id)
    if not mailbox.credentials:
        require_active(mailbox, source)
    if mailbox.error and not mailbox.blocked and mailbox.free_at > readers.clock.now():
        # A call of ours could lengthen a rate limit.
        raise DeskinletError(f"{mailbox.error} Check it after {mailbox.free_at:%H:%M:%S} UTC.")
    with readers.open(source.kind, mailbox) as reader:
        trials = tuple(Examination(ledger, readers, source, mailbox, reader).run())
    return CheckReport(
        kind=source.kind, deskinlet=version("deskinlet"), python=platform.python_version(), trials=trials
    )


class Examination:
    def __init__(
        self, ledger: Ledger, readers: Readers, source: SourceRow, mailbox: MailboxRow, reader: Reader
    ) -> None:
        self._ledger = ledger
        self._readers = readers
        self._patiently = readers.patiently
        self._source = source
        self._mailbox = mailbox
        self._reader = reader
        self._now = readers.clock.now()
        self._clock_error = readers.provider(source.kind).clock_error
        self._sample = Sample([], [], [])
        self._cursor = ""
        self._throttled = False

    def run(self) -> Iterator[Trial]:
        first = {"The credentials are accepted": self._sign_in, "Recent mail can be listed and fetched": self._take}
        for assumption, trial in first.items():
            yield (tried := self._try(assumption, trial))
            if tried.result == "fault":
                return
        particular: TrialsOf = import_module(f"deskinlet.transports.{self._source.kind}.trials").trials
        for assumption, trial in {**self._of_every_provider(), **particular(self._reader, self._sample)}.items():
            yield self._try(assumption, trial)
            if self._throttled:
                return

    def _of_every_provider(self) -> Trials:
        return {
            "Every folder is read": self._reads_every_folder,
            "A mail keeps its id": self._ids_stay,
            "A search leaves drafts out": lambda: for_each([not each.no_mail for each in self._sample.mails], "note"),
            "A search finds a mail by the time of its arrival": self._found_by_time,
            "The time of arrival agrees with the topmost Received": self._dated_rightly,
            "Incoming mail has results that are believed": self._has_verdicts,
            "The changes can be followed from now on": self._follows_changes,
            "The ledger has the mail since its start": self._none_missed,
        } | ({} if self._mailbox.largest_reply is None else {"Replies can be sent": self._may_send})

    def _may_send(self) -> Outcome:
        with self._readers.open_sender(self._source.kind, self._mailbox) as sender:
            return Outcome("ok", f"Of up to {self._patiently(sender.check) / 2**20:.1f} MB. None was sent.")

    def _try(self, assumption: str, trial: Callable[[], Outcome]) -> Trial:
        try:
            return Trial(assumption, *trial())
        except ProviderFault as fault:
            self._throttled = isinstance(fault, Throttled)
            return Trial(assumption, "fault", _without_names(f"{type(fault).__name__}: {fault}"))
        except Exception as error:  # A reply of a shape that nobody foresaw. The text may quote it.
            return Trial(assumption, "fault", f"It failed with {type(error).__name__}.")

    def _sign_in(self) -> Outcome:
        profile = self._patiently(self._reader.profile)
        self._cursor = profile.cursor
        if profile.address != self._mailbox.address:
            return Outcome("note", "The account has another address by now.")
        return Outcome("ok", "They open this mailbox.")

    def _take(self) -> Outcome:
        refs, again = self._search(), self._search()
        latest = sorted(refs, key=lambda ref: ref.received_at or self._now, reverse=True)[:MAILS_TO_FETCH]
        mails = [mail for ref in latest for mail in self._patiently(partial(self._fetch, ref))]
        self._sample = Sample(refs, again, mails)
        seen = f"Listed {counted(len(refs), 'mail')} of the last week, and fetched {len(mails)} of {len(latest)}."
        if not mails:
            return Outcome("fault" if latest else "note", seen)
        return Outcome("ok" if len(mails) == len(latest) else "note", seen)

    def _reads_every_folder(self) -> Outcome:
        unread = self._patiently(self._reader.unread_folders)
        named = "; ".join(f"{_ADDRESS.sub('…', each.name)}, as {each.why}" for each in unread)
        return Outcome("note", f"Not read: {named}.") if unread else Outcome("ok", "None is left out.")

    def _ids_stay(self) -> Outcome:
        again = {ref.id for ref in self._sample.again}
        kept = [ref.id in again for ref in self._sample.refs]
        return for_each(kept, "note" if any(kept) else "fault")  # Somebody may just have deleted one.

    def _found_by_time(self) -> Outcome:
        def is_found(id: str, at: datetime) -> bool:
            margin = self._clock_error + timedelta(seconds=1)
            return id in {ref.id for ref in self._search(at - margin, at + margin)}

        return for_each([is_found(each.id, each.mail.received_at or self._now) for each in self._sample.mails])

    def _dated_rightly(self) -> Outcome:
        mails = (each.mail for each in self._sample.mails)
        times = ((mail.received_at, received.by_last_server(received.top_fields(mail.data))) for mail in mails)
        return for_each([abs(ours - stamp) <= CLOSE_ENOUGH for ours, stamp in times if ours and stamp], "note")

    def _has_verdicts(self) -> Outcome:
        if not (receiver := self._source.trusted_server or RECEIVERS.get(self._source.kind)):
            return Outcome("note", "No server is trusted. Connect with --trusted-server to name one.")
        incoming = (each.mail for each in self._sample.mails if "sent" not in each.mail.flags)
        # Mail from a colleague may have none.
        return for_each([bool(read_verdicts(received.top_fields(mail.data), receiver)) for mail in incoming], "note")

    def _follows_changes(self) -> Outcome:
        """Check that changes can be followed. It takes a cursor of its own, since the workers' may work only once."""
        walks = 0
        for _ in range(MOST_PAGES):
            if (walks := walks + self._patiently(self._walk)) == 2:
                return Outcome("ok", "A second walk went on from where the first ended.")
        return Outcome("note", "The cursors were accepted, but the mailbox is too large to reach the end here.")

    def _none_missed(self) -> Outcome:
        fetched = {each.id: each.mail.received_at for each in self._sample.mails}
        times = {ref.id: ref.received_at or fetched.get(ref.id) for ref in self._sample.refs}
        until = self._mailbox.synced_through - AUDIT_LAG
        due = [id for id, time in times.items() if time and self._mailbox.start <= time < until]
        known = self._ledger.intake.states_of(self._source, due) if due else {}
        return for_each([id in known for id in due])

    def _walk(self) -> bool:
        """Read page after page, and say whether the end was reached."""
        for page in islice(self._reader.changes(self._cursor), MOST_PAGES):
            self._cursor = page.cursor or self._cursor
            if page.last:
                return True
        return False

    def _search(self, since: datetime | None = None, until: datetime | None = None) -> list[Ref]:
        refs, page = list[Ref](), None
        for _ in range(MOST_PAGES):
            found, page = self._patiently(partial(self._reader.search, since or self._now - PERIOD, until, page))
            refs += found
            if not page:
                break
        return one_each(refs)

    def _fetch(self, ref: Ref) -> list[Fetched]:
        try:
            return list(self._reader.fetch([ref], background=True))
        except (Missing, TooLarge):
            return []


def _without_names(text: str) -> str:
    """Take the names out of a fault's text, which may quote a folder's or a certificate's."""
    return re.sub(r"""(?<!\w)(['"]).*\1|\S+@\S+""", "…", text)
