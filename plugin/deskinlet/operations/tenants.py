"""`inlet.tenants`: list them, delete one, and reopen its name."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from dataclasses import dataclass

from deskinlet.errors import DeskinletError, NotFound
from deskinlet.jobs.health import Health
from deskinlet.ledger import Ledger
from deskinlet.operations.mailboxes import Mailboxes
from deskinlet.pipeline.host import Host
from deskinlet.progress import Progress, unseen

NO_SUCH_TENANT = 'No source belongs to that tenant. "deskinlet tenant list" shows the tenants.'


@dataclass(frozen=True, kw_only=True)
class Deletion:
    sources: int
    deliveries: int
    warnings: tuple[str, ...]
    """A sentence for each mailbox whose watch could not be stopped."""


class Tenants:
    def __init__(self, ledger: Ledger, host: Host, mailboxes_of: Callable[[str], Mailboxes], health: Health) -> None:
        self._ledger = ledger
        self._host = host
        self._mailboxes_of = mailboxes_of
        self._health = health

    def list(self) -> builtins.list[str]:
        """The tenants that have a source. The default tenant is the empty string."""
        return self._ledger.tenants.names()

    def delete(self, name: str, *, progress: Progress = unseen) -> Deletion:
        """Remove a tenant's sources, credentials and mail. If it is interrupted, the same call carries on."""
        rows, mailboxes = self._ledger.tenants, self._mailboxes_of(name)
        if not self._ledger.sources.all(name):
            raise NotFound(NO_SUCH_TENANT)
        rows.mark_deleted(name)
        sources = self._ledger.sources.all(name).values()  # From here on, it can get no new one.
        stopped = [mailboxes.disconnect(mailbox.address) for mailbox in mailboxes.list()]
        for source in sources:
            rows.close(source)
        deleted = 0
        for source in sources:
            while batch := rows.some_deliveries(source):
                for provider_id in batch.values():
                    self._host.delete_attachments(source, provider_id)
                rows.delete_deliveries([*batch])
                progress(deleted := deleted + len(batch), None)
            rows.delete_records(source)
        self._health.review()
        rows.delete(name, sources)
        warnings = tuple(f"{each.address}: {each.watch_error}" for each in stopped if each.watch_error)
        return Deletion(sources=len(sources), deliveries=deleted, warnings=warnings)

    def reopen(self, name: str) -> None:
        """Let a deleted tenant's name be used again. Its earlier reply tokens then work too."""
        if not self._ledger.tenants.reopen(tenant_name(name)):
            raise NotFound("No deleted tenant has that name. Names are case-sensitive.")


def tenant_name(name: object) -> str:
    """Check a tenant's name. None would mean every tenant, so a caller's missing value must not get through."""
    if not isinstance(name, str):
        raise TypeError(f"A tenant is a string, not {type(name).__name__}.")
    if not (name.isprintable() and len(name) <= 255):
        raise DeskinletError("A tenant has at most 255 printable characters.")
    return name
