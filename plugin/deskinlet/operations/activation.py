"""Turns credentials into an active mailbox: a new one, or one that keeps its source, start and cursor."""

import os
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from hashlib import sha256
from itertools import pairwise
from pathlib import Path

from deskinlet import log
from deskinlet.errors import DeskinletError
from deskinlet.ledger import Ledger
from deskinlet.ledger.mailboxes import UNTROUBLED, UNWATCHED, Holder
from deskinlet.ledger.sources import UNPROVEN
from deskinlet.ledger.tables import MILLISECOND, DeliveryRow, MailboxRow, SourceRow
from deskinlet.mailboxes import scan, watch
from deskinlet.mailboxes.budget import QuotaSpent
from deskinlet.mailboxes.readers import Readers
from deskinlet.mailboxes.reconcile import AUDIT_EVERY
from deskinlet.mailboxes.refs import columns_of, one_each, ref_of, unread_column
from deskinlet.text import account_of
from deskinlet.transports.imap.login import Login
from deskinlet.transports.reader import Credentials, Missing, Profile, ProviderFault, Reader, Ref, Right, Unavailable
from deskinlet_hostapi import SourceKind

MAILS_TO_COMPARE = 5


@dataclass(frozen=True)
class Intent:
    """What is to be connected."""

    address: str
    tenant: str
    since: str | None
    """The start, in ISO format. It is text because an intent is kept as JSON while a person gives consent."""
    ours: Sequence[str] = ()
    kind: SourceKind = "gmail"
    trusted_server: str | None = None
    """Whose Authentication-Results to believe. An empty string means nobody's, and None keeps the earlier choice."""
    options: Sequence[str] = ()
    """What `deskinlet mailbox connect` needs, beside address and tenant, to connect it in this way again."""
    rights: Sequence[Right] = ()

    @property
    def start(self) -> datetime | None:
        return datetime.fromisoformat(self.since) if self.since else None

    def moves_start_of(self, mailbox: MailboxRow) -> bool:
        return self.start is not None and abs(self.start - mailbox.start) >= MILLISECOND


class Connector:
    def __init__(self, ledger: Ledger, readers: Readers) -> None:
        self._ledger = ledger
        self._rows = ledger.mailboxes
        self._readers = readers

    def check(self, intent: Intent, *, among_all_tenants: bool) -> None:
        """Refuse now what would be refused after the consent."""
        if among_all_tenants:
            self._rival_in_tenant(intent.address, intent)
        known = self._rows.find(intent.address, intent.kind, None if among_all_tenants else intent.tenant)
        if known and self._ledger.sources.get(known.source_id).tenant != intent.tenant:
            raise _of_another_tenant(intent)
        if known and intent.moves_start_of(known):
            _require_unstarted(known, self._readers.clock.now())

    def connect(self, intent: Intent, credentials: Credentials) -> int:
        """Connect a mailbox, and return its source's id."""
        self._ledger.tenants.require_open(intent.tenant)
        now = self._readers.clock.now()
        if intent.rights and intent.kind != "imap":
            credentials["rights"] = list(intent.rights)
        with self._readers.trial(intent.kind, intent.address, credentials) as reader:
            profile = self._readers.patiently(reader.profile)
            known = self._recognise(reader, profile.address, intent)
            ends_tidying = known and self._ends_tidying(reader, known, intent)
            unread = unread_column(self._readers.patiently(reader.unread_folders))
        rights = {"may_modify": "modify" in intent.rights, "largest_reply": self._largest_reply(intent, credentials)}
        self._require_own_account(intent)
        replaced = self._of_another_transport(profile.address, intent)
        with self._ledger.transaction():
            source = self._activate(intent, profile, known, replaced, now)
            for mailbox in filter(None, (known if ends_tidying else None, replaced)):
                self._turn_off_tidying(mailbox)
            sealed = {"credentials": self._readers.keys.seal(credentials), "access_token": None}
            self._rows.change(source.id, state="active", identified_at=now, **sealed, **UNTROUBLED, **UNWATCHED)
            self._rows.change(source.id, connect_options=shlex.join(intent.options), unread_folders=unread, **rights)
            self._rows.request_reconcile(source.id, end_backoff=True)
            self._ledger.duties.end_rest(source.id)
        if self._readers.settings.pushes(intent.kind):
            mailbox = self._rows.get(source.id)
            # If this fails, it stays due, and the first reconcile tries again.
            with suppress(ProviderFault, QuotaSpent), self._readers.open(intent.kind, mailbox) as reader:
                watch.renew(reader, mailbox, self._rows, now)
        return source.id

    def _largest_reply(self, intent: Intent, credentials: Credentials) -> int | None:
        """Try the right to send, if that is asked for, and return how large a reply may be."""
        if "send" not in intent.rights:
            return None
        with self._readers.trial_sender(intent.kind, intent.address, credentials) as sender:
            return self._readers.patiently(sender.check)

    def _activate(
        self, intent: Intent, profile: Profile, known: MailboxRow | None, replaced: MailboxRow | None, now: datetime
    ) -> SourceRow:
        sources, since = self._ledger.sources, intent.start
        name = sources.get(known.source_id).name if known else profile.address
        source = sources.ensure(intent.kind, name, intent.tenant)
        sources.require_open(source)
        self._ledger.desks.add(source, intent.ours)
        if intent.trusted_server is not None:
            sources.trust(source.id, intent.trusted_server or None)
        if replaced:
            self._ledger.desks.add(source, (sources.get(replaced.source_id).ours or "").split())
            self._rows.retire(replaced)
        if added := self._rows.add(source.id, profile.address, profile.cursor, now):
            self._rows.change(source.id, audit_at=now + AUDIT_EVERY)
        elif known and known.address != profile.address:
            self._rows.rename(source, profile.address)

        if since and (added or (known and intent.moves_start_of(known))):
            self._set_start(source.id, known, since, now)
        elif replaced:
            # The overlap with what the earlier transport read is suppressed as copies.
            since = max(replaced.start, self._rows.unread_since(replaced) - scan.REBASELINE_OVERLAP)
            self._rows.change(source.id, start=since, exact_start=True, cursor=profile.cursor, next_cursor=None)
            self._ledger.scans.open(source.id, "rebaseline", since, None)
        if added or replaced:
            self._pass_over(source, profile.present, since, now)
        return source

    def _pass_over(self, source: SourceRow, present: Sequence[Ref], since: datetime | None, now: datetime) -> None:
        """Record the mail that is there already, so that it does not pass for live. A scan may take it up again."""
        for ref in one_each(present):
            if since is None or (ref.received_at and ref.received_at >= since):
                before = min(ref.received_at or now, now - MILLISECOND)
                self._ledger.intake.pass_over(source, ref.id, columns_of(ref) | {"received_at": before})

    def _of_another_transport(self, address: str, intent: Intent) -> MailboxRow | None:
        """Find the mailbox that this one takes the place of, and stop its watch if it can still be reached."""
        if not (rival := self._rival_in_tenant(address, intent)) or rival.source.kind == intent.kind:
            return None
        mailbox, source = rival
        if mailbox.credentials and mailbox.watch_expires_at:
            with suppress(ProviderFault, QuotaSpent), self._readers.open(source.kind, mailbox) as reader:
                reader.unwatch()
        return mailbox

    def _rival_in_tenant(self, address: str, intent: Intent) -> Holder | None:
        """Find the tenant's mailbox that has the address now. Raises if another tenant has proved that it owns it."""
        rivals = self._rows.rivals(address, intent.kind, intent.tenant)
        if any(each.source.tenant != intent.tenant for each in rivals):
            raise _of_another_tenant(intent)
        return next(iter(rivals), None)

    def _require_own_account(self, intent: Intent) -> None:
        """Refuse an IMAP account that another tenant reads. This leaks nothing, as the caller has its password."""
        for mailbox, source in self._rows.holders(intent.address) if intent.kind == "imap" else ():
            same_login = _account_in(shlex.split(mailbox.connect_options or "")) == _account_in(intent.options)
            if same_login and mailbox.credentials and source.tenant != intent.tenant:
                raise _of_another_tenant(intent)

    def _recognise(self, reader: Reader, address: str, intent: Intent) -> MailboxRow | None:
        """Find the mailbox under which this account was connected before, perhaps with another address."""
        intended = intent.address
        as_intended = account_of(address) == account_of(intended)
        tenant = intent.tenant if intent.kind in UNPROVEN else None
        known = self._rows.find(address if as_intended else intended, intent.kind, tenant)
        if known is None and as_intended:
            return None
        if known and (known.address == address or known.address.startswith(f"{address} (replaced ")):
            return known
        is_free = known and not self._rows.is_taken(address, self._ledger.sources.get(known.source_id))
        if known and is_free and self._holds_mail_of(reader, known):
            return known
        if known and as_intended:
            raise DeskinletError(
                f"{address} names the source of another account, which is now {known.address}. "
                "Give the new account another primary address, and keep this one as its alias."
            )
        raise DeskinletError(f"The sign-in gave access to {address}, not to {intended}. Use that very account.")

    def _ends_tidying(self, reader: Reader, known: MailboxRow, intent: Intent) -> bool:
        """Whether a mailbox is tidied, and the new login may lead to another account than its operator meant."""
        if not self._ledger.sources.get(known.source_id).tidy_action:
            return False
        if _account_in(shlex.split(known.connect_options or "")) != _account_in(intent.options):
            return True
        # At Google and Microsoft, an address may be given to a new account.
        has_mail = intent.kind != "imap" and bool(self._rows.latest_fetched(known.source_id, 1))
        return has_mail and not self._holds_mail_of(reader, known, by_bytes=intent.kind == "gmail")

    def _turn_off_tidying(self, mailbox: MailboxRow) -> None:
        if (source := self._ledger.sources.get(mailbox.source_id)).tidy_action:
            self._ledger.tidying.set(source, None, None, timedelta())
            log.warning("tidying-turned-off", source=source.name)

    def _holds_mail_of(self, reader: Reader, mailbox: MailboxRow, *, by_bytes: bool = True) -> bool:
        """Whether an account holds one of a mailbox's latest mails. Accounts get renamed, and have no other id.

        Microsoft builds a mail's bytes anew for each fetch, so there the mail's id has to do.
        """

        def holds(row: DeliveryRow) -> bool:
            data = next(reader.fetch([ref_of(row)], background=True)).mail.data
            return not by_bytes or sha256(data).hexdigest() == row.digest

        for row in self._rows.latest_fetched(mailbox.source_id, MAILS_TO_COMPARE):
            with suppress(Missing if by_bytes else Unavailable):  # Graph may call another mailbox's id a bad request.
                if self._readers.patiently(partial(holds, row)):
                    return True
        return False

    def _set_start(self, source_id: int, known: MailboxRow | None, since: datetime, now: datetime) -> None:
        if known:
            _require_unstarted(known, now)
        self._rows.change(source_id, start=since, exact_start=True)
        if since <= now:
            self._ledger.scans.open(source_id, "backfill", since, None)


def imap_options(login: Login, server: str, ca_file: str | os.PathLike[str] | None) -> list[str]:
    """Spell the options that connect this login again. They hold no password."""
    options = ["--imap", server, "--user", login.user, *["--starttls"] * login.starttls]
    options += ["--ca-file", str(Path(ca_file).absolute())] if ca_file else []
    options += ["--smtp", login.smtp, *["--smtp-starttls"] * login.smtp_starttls] if login.smtp else []
    for flag, folders in (("--folder", login.folders), ("--skip-folder", login.skip_folders)):
        options += [word for folder in folders for word in (flag, folder)]
    return options


def _account_in(options: Sequence[str]) -> list[str]:
    """Pick the values that say, beside its address, which account a mailbox is: server and user, or directory."""
    return [value for name, value in pairwise(options) if name in ("--imap", "--user", "--directory")]


def _of_another_tenant(intent: Intent) -> DeskinletError:
    return DeskinletError(f"{intent.address} belongs to another tenant. A source never changes its tenant.")


def _require_unstarted(mailbox: MailboxRow, now: datetime) -> None:
    if mailbox.start <= now:
        raise DeskinletError(
            f"{mailbox.address} keeps its start, {mailbox.start:%Y-%m-%d %H:%M:%S} UTC. "
            'Connect it without a time, and run "deskinlet mailbox backfill" for earlier mail.'
        )
