"""`inlet.mailboxes`: connect mailboxes, and look after them."""

from __future__ import annotations

import builtins
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Self

from deskinlet.errors import DeskinletError, NotFound
from deskinlet.jobs.runner import Jobs
from deskinlet.ledger import Ledger
from deskinlet.ledger.mailboxes import DISCONNECTED, UNTROUBLED
from deskinlet.ledger.tables import MailboxRow, SourceRow
from deskinlet.mailboxes.asking import asking
from deskinlet.mailboxes.idle import command, require_active, why_idle
from deskinlet.mailboxes.readers import Readers
from deskinlet.operations.connecting import Connector, Intent, imap_options
from deskinlet.operations.consent import Authorization, ask_consent, take_consent
from deskinlet.operations.examination import CheckReport, examine
from deskinlet.operations.scans import Period, ScanReport, Scans
from deskinlet.progress import Progress, unseen
from deskinlet.text import account_of
from deskinlet.transports.imap.login import Login
from deskinlet.transports.reader import Credentials, ProviderFault, Reader
from deskinlet_hostapi import SourceKind

NO_SUCH_MAILBOX = 'No mailbox has that address. "deskinlet mailbox list" shows them.'


@dataclass(frozen=True, kw_only=True)
class Mailbox:
    address: str
    source: str
    kind: str
    tenant: str
    state: str
    """`active`, `paused` or `disconnected`."""
    reason: str | None
    """Why it is paused: `operator`, `cursor-expired`, `needs-reconnect` or `connected-twice`."""
    error: str | None
    remedy: str | None
    """The command that has it read again, while it is paused or disconnected."""
    start: datetime
    cursor: str
    synced_through: datetime
    watch_expires_at: datetime | None
    watch_error: str | None
    last_push_at: datetime | None
    last_audit_at: datetime | None
    last_audit_found: int

    @classmethod
    def of(cls, row: MailboxRow, source: SourceRow) -> Self:
        derived: dict[str, Any] = {
            "source": source.name,
            "kind": source.kind,
            "tenant": source.tenant,
            "reason": row.pause_reason,
            "remedy": None if row.state == "active" else why_idle(row, source).command,
        }
        return cls(**derived, **{name: getattr(row, name) for name in cls.__dataclass_fields__.keys() - derived})


class Mailboxes:
    def __init__(self, ledger: Ledger, readers: Readers, jobs: Jobs, tenant: str | None = None) -> None:
        """With a tenant, no other's mailbox exists."""
        self._ledger = ledger
        self._rows = ledger.mailboxes
        self._readers = readers
        self._keys = readers.keys
        self._clock = readers.clock
        self._connector = Connector(ledger, readers)
        self._scans = Scans(ledger, readers, jobs)
        self._tenant = tenant

    def authorization_url(
        self,
        address: str,
        *,
        redirect_uri: str,
        kind: Literal["gmail", "microsoft"] = "gmail",
        tenant: str = "",
        since: datetime | str | None = None,
        ours: Iterable[str] = (),
    ) -> Authorization:
        """Where to send a person for their consent. `connect` takes the provider's answer."""
        if kind not in ("gmail", "microsoft"):
            raise DeskinletError('Consent is for mailboxes of the kinds "gmail" and "microsoft".')
        intent = self._intent(kind, address, tenant, since, ours, ["--microsoft"] if kind == "microsoft" else [])
        self._ledger.tenants.require_open(intent.tenant)
        with suppress(NotFound):  # Before a consent, a tenant must not learn which addresses the others have.
            self._find(intent.address)
            self._connector.check(intent)
        return ask_consent(self._readers, intent, redirect_uri)

    def connect(
        self,
        address: str | None = None,
        *,
        service_account: Mapping[str, Any] | str | os.PathLike[str] | None = None,
        tenant: str = "",
        since: datetime | str | None = None,
        ours: Iterable[str] = (),
        callback_url: str | None = None,
        state: str | None = None,
    ) -> Mailbox:
        """Give `address` and a Gmail `service_account`, or the `callback_url` that ended a consent and `state`."""
        if callback_url and not (service_account or since or ours):
            intent, credentials = take_consent(self._readers, callback_url, state)
            another_tenant = self._tenant not in (None, intent.tenant) or tenant not in ("", intent.tenant)
            if another_tenant or (address and account_of(address) != account_of(intent.address)):
                raise DeskinletError("That consent was asked for another mailbox or tenant. Start again.")
            return self._connect(intent, credentials)
        if not address or service_account is None or callback_url:
            raise DeskinletError("connect takes an address with service_account, or else callback_url with state.")
        if self._tenant is not None:
            if not isinstance(service_account, Mapping):
                raise DeskinletError("For a tenant, give the service account's key itself, not the path of a file.")
            # A tenant must not choose where our servers post.
            service_account = {**service_account, "token_uri": self._readers.settings.oauth_token_url}
        from deskinlet.transports.gmail.grants import delegation  # It loads Google's libraries.

        key_file = "KEY.json" if isinstance(service_account, Mapping) else str(Path(service_account).absolute())
        intent = self._intent("gmail", address, tenant, since, ours, ["--service-account", key_file])
        return self._connect(intent, delegation(service_account, intent.address))

    def connect_imap(
        self,
        address: str,
        server: str,
        *,
        password: str,
        user: str | None = None,
        starttls: bool = False,
        ca_file: str | os.PathLike[str] | None = None,
        folders: Iterable[str] = (),
        skip_folders: Iterable[str] = (),
        trusted_server: str | None = None,
        allow_private: bool = False,
        tenant: str = "",
        since: datetime | str | None = None,
        ours: Iterable[str] = (),
    ) -> Mailbox:
        """`server` is HOST[:PORT]. Since a tenant may have typed it, it must be public unless you `allow_private`."""
        login = Login.of(
            server,
            user=user or address.strip(),
            password=password,
            starttls=starttls,
            ca_file=ca_file,
            folders=folders,
            skip_folders=skip_folders,
            allow_private=allow_private,
        )
        intent = self._intent("imap", address, tenant, since, ours, imap_options(login, server.strip(), ca_file))
        return self._connect(replace(intent, trusted_server=trusted_server), asdict(login))

    def connect_microsoft(
        self,
        address: str,
        directory: str,
        *,
        tenant: str = "",
        since: datetime | str | None = None,
        ours: Iterable[str] = (),
    ) -> Mailbox:
        """As the application, in the Entra directory with this id or domain."""
        if self._tenant is not None:
            raise DeskinletError("The application can read other tenants' mailboxes too. Connect this one by consent.")
        options = ["--microsoft", "--directory", directory := directory.strip()]
        return self._connect(self._intent("microsoft", address, tenant, since, ours, options), {"directory": directory})

    def list(self, *, tenant: str | None = None) -> builtins.list[Mailbox]:
        sources = self._ledger.sources.all(self._tenant)
        mailboxes = (
            Mailbox.of(row, sources[row.source_id]) for row in self._rows.all(self._tenant) if row.source_id in sources
        )
        return [mailbox for mailbox in mailboxes if tenant in (None, mailbox.tenant)]

    def get(self, address: str, *, tenant: str | None = None, kind: str | None = None) -> Mailbox:
        """With `tenant`, another tenant's mailbox is not found. `kind` finds one that another transport replaced."""
        mailbox = self._show(self._find(address, kind).source_id)
        if tenant not in (None, mailbox.tenant):
            raise NotFound(NO_SUCH_MAILBOX)
        return mailbox

    def pause(self, address: str) -> Mailbox:
        """Stop listing and fetching. What was accepted is still delivered."""
        mailbox = self._find(address)
        if mailbox.state == "disconnected":
            require_active(mailbox, self._ledger.sources.get(mailbox.source_id))
        self._rows.change(mailbox.source_id, {"state": "active"}, state="paused", pause_reason="operator")
        return self._show(mailbox.source_id)

    def resume(self, address: str) -> Mailbox:
        mailbox = self._find(address)
        require_active(mailbox, self._ledger.sources.get(mailbox.source_id), "operator", "connected-twice")
        with self._ledger.transaction():
            self._rows.change(
                mailbox.source_id,
                {"state": "paused", "pause_reason": mailbox.pause_reason},
                state="active",
                **UNTROUBLED,
            )
            self._rows.request_reconcile(mailbox.source_id, end_backoff=True)
        return self._show(mailbox.source_id)

    def disconnect(self, address: str) -> Mailbox:
        """Stop the watch and drop the credentials. The source, its start and its cursor stay."""
        mailbox = self._find(address)
        dropped = {**DISCONNECTED}
        if mailbox.credentials and mailbox.watch_expires_at:
            try:
                with self._open(mailbox) as reader:
                    self._readers.patiently(reader.unwatch)
            except ProviderFault as fault:
                dropped["watch_error"] = f"The watch could not be stopped, and will lapse within a week. {fault}"
        self._rows.change(mailbox.source_id, **dropped)
        return self._show(mailbox.source_id)

    def reencrypt(self) -> int:
        """Encrypt every mailbox's credentials under the first secret key, and say how many there are."""
        connected = [mailbox for mailbox in self._rows.all(self._tenant) if mailbox.credentials]
        for mailbox in connected:
            sealed = self._keys.seal(self._keys.unseal(mailbox.credentials or ""))
            unchanged = {"credentials": mailbox.credentials}
            self._rows.change(mailbox.source_id, unchanged, credentials=sealed, access_token=None)
        return len(connected)

    def check(self, address: str) -> None:
        """Raise unless the provider accepts the mailbox's credentials now."""
        with self._open(self._find(address)) as reader:
            self._readers.patiently(reader.profile)

    def connect_command(self, address: str) -> str:
        mailbox = self._find(address)
        return command("connect", mailbox, self._ledger.sources.get(mailbox.source_id))

    def twin(self, address: str, *, timeout: float | None = None) -> Mailbox:
        """The mailbox under the address that this one's account has now, which is another if it is connected twice."""
        with asking(self._ledger, self._readers, self._find(address), timeout) as ask:
            return self.get(ask(lambda reader: reader.profile()).address)

    def examine(self, address: str) -> CheckReport:
        """Try on this mailbox, read-only, what Deskinlet assumes of its provider."""
        return examine(self._ledger, self._readers, self._find(address))

    def rebaseline(
        self,
        address: str,
        *,
        dry_run: bool = False,
        wait: bool = True,
        timeout: float | None = None,
        progress: Progress = unseen,
    ) -> ScanReport:
        """Close the gap that an expired cursor left, and go on from now. The provider has `timeout` to count it."""
        return self._scans.run(
            Period.of_gap(self._find(address), timeout), dry_run=dry_run, wait=wait, progress=progress
        )

    def begin_rebaseline(self, address: str, *, timeout: float | None = None) -> None:
        """Leave a rebaseline to the workers, without counting the gap."""
        self._scans.begin(Period.of_gap(self._find(address), timeout))

    def backfill(
        self,
        address: str,
        since: datetime | str,
        until: datetime | str | None = None,
        *,
        dry_run: bool = False,
        wait: bool = True,
        progress: Progress = unseen,
    ) -> ScanReport:
        """Bring in earlier mail. Nothing else reaches before a mailbox's start."""
        period = Period.of_backfill(self._find(address), since, until, self._clock.now())
        return self._scans.run(period, dry_run=dry_run, wait=wait, progress=progress)

    def cancel_backfill(self, address: str) -> int:
        """End a mailbox's unfinished backfills, and say how many listed messages will not be fetched."""
        return self._ledger.scans.cancel_backfills(self._find(address).source_id)

    def audit(
        self, address: str, *, dry_run: bool = False, wait: bool = True, progress: Progress = unseen
    ) -> ScanReport:
        """Compare the last seven days with the ledger, and fetch what was missed."""
        period = Period.of_audit(self._find(address), self._clock.now())
        return self._scans.run(period, dry_run=dry_run, wait=wait, progress=progress)

    def _connect(self, intent: Intent, credentials: Credentials) -> Mailbox:
        return self._show(self._connector.connect(intent, credentials))

    def _intent(
        self,
        kind: SourceKind,
        address: str,
        tenant: str,
        since: datetime | str | None,
        ours: Iterable[str],
        options: Sequence[str],
    ) -> Intent:
        intent = Intent.of(kind, address, self._tenant or tenant, since, ours, options, self._clock.now())
        if self._tenant is not None and tenant not in ("", self._tenant):
            raise DeskinletError("That is another tenant.")
        return intent

    def _find(self, address: str, kind: str | None = None) -> MailboxRow:
        mailbox = self._rows.find(address.strip(), kind) if address.isprintable() else None
        if mailbox and self._tenant in (None, self._ledger.sources.get(mailbox.source_id).tenant):
            return mailbox
        raise NotFound(NO_SUCH_MAILBOX)

    def _open(self, mailbox: MailboxRow) -> AbstractContextManager[Reader]:
        return self._readers.open(self._ledger.sources.get(mailbox.source_id).kind, mailbox)

    def _show(self, source_id: int) -> Mailbox:
        return Mailbox.of(self._rows.get(source_id), self._ledger.sources.get(source_id))
