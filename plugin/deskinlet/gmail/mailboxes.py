"""`inlet.mailboxes`: connect Gmail mailboxes, and look after them."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta

from deskinlet.errors import DeskinletError, NotFound
from deskinlet.gmail import faults, grants, scan, watch
from deskinlet.gmail.client import Google
from deskinlet.gmail.consent import Authorization, Consent, Intent
from deskinlet.gmail.gaps import Gaps, Period, ScanReport
from deskinlet.gmail.quota import QuotaSpent
from deskinlet.gmail.reconcile import AUDIT_EVERY
from deskinlet.gmail.standing import Mailbox, require_active
from deskinlet.keys import Keyring
from deskinlet.ledger import Ledger
from deskinlet.ledger.tables import EPOCH, MailboxRow
from deskinlet.progress import Progress, unseen
from deskinlet.times import read_time

NO_SUCH_MAILBOX = 'No mailbox has that address. "deskinlet mailbox list" shows them.'
UNTROUBLED = {"pause_reason": None, "error": None, "blocked": False, "failures": 0, "failing_since": None}
UNWATCHED = {"watch_expires_at": None, "watch_error": None, "unpushed_since": None, "renew_at": EPOCH}


class Mailboxes:
    def __init__(self, ledger: Ledger, google: Google, keys: Keyring, work: Callable[[int], bool]) -> None:
        self._ledger = ledger
        self._rows = ledger.mailboxes
        self._google = google
        self._keys = keys
        self._clock = google.clock
        self._consent = Consent(google.settings, keys, google.clock)
        self._gaps = Gaps(ledger, google, work)

    def authorization_url(
        self, address: str, *, redirect_uri: str, tenant: str = "", since: datetime | str | None = None
    ) -> Authorization:
        """Where to send a person for their consent. `connect` takes Google's answer."""
        return self._consent.begin(self._intent(address, tenant, since), redirect_uri)

    def connect(
        self,
        address: str | None = None,
        *,
        service_account: grants.KeyFile | None = None,
        tenant: str = "",
        since: datetime | str | None = None,
        callback_url: str | None = None,
        state: str | None = None,
    ) -> Mailbox:
        """Give `address` and `service_account`, or the `callback_url` that Google sent the person to and `state`."""
        if callback_url and not (service_account or since):
            intent, grant = self._consent.finish(callback_url, state)
            if (address and not _same_account(address, intent.address)) or (tenant and tenant != intent.tenant):
                raise DeskinletError("That consent was asked for another mailbox or tenant. Start again.")
        elif address and service_account is not None and not callback_url:
            intent = self._intent(address, tenant, since)
            grant = grants.delegation(service_account, intent.address)
        else:
            raise DeskinletError("connect takes an address with service_account, or else callback_url with state.")
        source_id = self._activate(intent, grant)
        if topic := self._google.settings.push_topic:
            mailbox = self._rows.get(source_id)
            with suppress(faults.GmailFault, QuotaSpent):  # It stays due, so the first reconcile tries again.
                watch.renew(self._google.client(mailbox), mailbox, topic, self._rows, self._clock)
        return self._show(source_id)

    def list(self, *, tenant: str | None = None) -> builtins.list[Mailbox]:
        rows, sources = self._rows.all(), self._ledger.sources.all()
        mailboxes = (Mailbox.of(row, sources[row.source_id]) for row in rows)
        return [mailbox for mailbox in mailboxes if tenant in (None, mailbox.tenant)]

    def get(self, address: str, *, tenant: str | None = None) -> Mailbox:
        """With `tenant`, another tenant's mailbox is not found. Call this before acting for a tenant."""
        mailbox = self._show(self._find(address).source_id)
        if tenant not in (None, mailbox.tenant):
            raise NotFound(NO_SUCH_MAILBOX)
        return mailbox

    def pause(self, address: str) -> Mailbox:
        """Stop listing and fetching. What was accepted is still delivered."""
        mailbox = self._find(address)
        if mailbox.state == "disconnected":
            require_active(mailbox)
        self._rows.change(mailbox.source_id, {"state": "active"}, state="paused", pause_reason="operator")
        return self._show(mailbox.source_id)

    def resume(self, address: str) -> Mailbox:
        mailbox = self._find(address)
        require_active(mailbox, unless="operator")
        with self._ledger.transaction():
            self._rows.change(mailbox.source_id, {"pause_reason": "operator"}, state="active", **UNTROUBLED)
            self._rows.request_sync(mailbox.source_id, end_backoff=True)
        return self._show(mailbox.source_id)

    def disconnect(self, address: str) -> Mailbox:
        """Stop the watch and drop the credentials. The source, its start and its cursor stay."""
        mailbox = self._find(address)
        if mailbox.credentials and mailbox.watch_expires_at:
            with suppress(faults.GmailFault):  # Left alone, the watch lapses within a week.
                self._google.patiently(self._google.client(mailbox).stop)
        dropped = {"credentials": None, "access_token": None, **UNTROUBLED, **UNWATCHED}
        self._rows.change(mailbox.source_id, state="disconnected", **dropped)
        return self._show(mailbox.source_id)

    def reencrypt(self) -> int:
        """Encrypt every mailbox's credentials under the first secret key, and say how many there are."""
        connected = [mailbox for mailbox in self._rows.all() if mailbox.credentials]
        for mailbox in connected:
            sealed = self._keys.seal(self._keys.unseal(mailbox.credentials or ""))
            unchanged = {"credentials": mailbox.credentials}
            self._rows.change(mailbox.source_id, unchanged, credentials=sealed, access_token=None)
        return len(connected)

    def check(self, address: str) -> None:
        """Raise unless Google accepts the mailbox's credentials now."""
        mailbox = self._find(address)
        self._google.patiently(self._google.client(mailbox).profile)

    def rebaseline(
        self, address: str, *, dry_run: bool = False, wait: bool = True, progress: Progress = unseen
    ) -> ScanReport:
        """Close the gap that an expired cursor left, and go on from Gmail's head."""
        mailbox = self._find(address)
        period = Period("rebaseline", mailbox, scan.gap_start(mailbox), None)
        return self._gaps.scan(period, dry_run=dry_run, wait=wait, progress=progress)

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
        now = self._clock.now()
        start, end = read_time(since, now), read_time(until, now, day_end=True) if until else None
        if start >= (end or now):
            raise DeskinletError("The period is empty: since must lie before until, and in the past.")
        period = Period("backfill", self._find(address), start, end)
        return self._gaps.scan(period, dry_run=dry_run, wait=wait, progress=progress)

    def audit(
        self, address: str, *, dry_run: bool = False, wait: bool = True, progress: Progress = unseen
    ) -> ScanReport:
        """Compare Gmail's last seven days with the ledger, and fetch what history never showed."""
        mailbox, now = self._find(address), self._clock.now()
        period = Period("audit", mailbox, scan.audit_start(mailbox, now), now + timedelta(milliseconds=1))
        return self._gaps.scan(period, dry_run=dry_run, wait=wait, progress=progress)

    def _intent(self, address: str, tenant: str, since: datetime | str | None) -> Intent:
        address = address.strip().lower()
        if "@" not in address or not address.isprintable() or " " in address:
            raise DeskinletError("Give the mailbox's whole address, such as support@example.com.")
        return Intent(address, tenant, read_time(since, self._clock.now()).isoformat() if since else None)

    def _activate(self, intent: Intent, grant: grants.Grant) -> int:
        now = self._clock.now()
        address, head = self._google.patiently(self._google.trial(grant).profile)
        if not _same_account(address, intent.address):
            raise DeskinletError(f"Google gave access to {address}, not to {intent.address}. Use that very account.")
        since = datetime.fromisoformat(intent.since) if intent.since else None
        with self._ledger.transaction():
            known = self._rows.find(address)
            name = self._ledger.sources.get(known.source_id).name if known else address
            source = self._ledger.sources.ensure("gmail", name, intent.tenant)
            if self._rows.add(source.id, address, head, start=since or now, exact=bool(since), noted_at=now):
                self._rows.change(source.id, audit_at=now + AUDIT_EVERY)
                if since and since <= now:
                    self._ledger.scans.open(source.id, "backfill", since, None)
            elif since and known and abs(since - known.start) >= timedelta(milliseconds=1):
                raise DeskinletError(
                    f"{address} keeps its start, {known.start:%Y-%m-%d %H:%M:%S} UTC. "
                    f'Connect it without a time, and run "deskinlet mailbox backfill" for earlier mail.'
                )
            sealed = {"credentials": self._keys.seal(grant), "access_token": None}
            self._rows.change(source.id, address=address, state="active", **sealed, **UNTROUBLED, **UNWATCHED)
            self._rows.request_sync(source.id, end_backoff=True)
        return source.id

    def _find(self, address: str) -> MailboxRow:
        if address.isprintable() and (mailbox := self._rows.find(address.strip())):
            return mailbox
        raise NotFound(NO_SUCH_MAILBOX)

    def _show(self, source_id: int) -> Mailbox:
        return Mailbox.of(self._rows.get(source_id), self._ledger.sources.get(source_id))


def _same_account(one: str, other: str) -> bool:
    return len({address.lower().replace("@googlemail.com", "@gmail.com") for address in (one, other)}) == 1
