"""Sources, and the lease under which each one's mail is delivered."""

import re
import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta
from hashlib import sha256
from typing import Any, get_args

from peewee import SQL, Value, fn

from deskinlet.clock import EPOCH, SKEW, Clock
from deskinlet.errors import DeskinletError, Fault
from deskinlet.ledger.sql import Guard, Sql
from deskinlet.ledger.statements import list_slot, slot
from deskinlet.ledger.tables import DeletedTenantRow, SourceRow
from deskinlet.text import short_hash, storable
from deskinlet_hostapi import SourceKind

LONGEST_HOLD = timedelta(minutes=15)
# Nothing proves that such a source's name is the tenant's own, so several tenants may have one of the same name.
UNPROVEN = ("api", "imap")


def is_free() -> Any:
    """Return the condition that a source may be leased. It takes the slots `now` and `too_late`.

    A lease or hold that ends after `too_late` is ignored, since only a clock that ran ahead can have set it.
    """
    return ~SourceRow.deleting & ((SourceRow.free_at <= slot("now")) | (SourceRow.free_at > slot("too_late")))


_NAMED_IN_ANY_TENANT = SourceRow.kind.in_(UNPROVEN) & (
    (fn.LOWER(SourceRow.name) == slot("lower")) | (SourceRow.name == slot("name"))
)
NAMED = SourceRow.select().where(
    SourceRow.namespace.in_(list_slot("namespaces")) | (SourceRow.renamed_to == slot("lower")) | _NAMED_IN_ANY_TENANT
)
NAMED_IN_TENANT = NAMED.where(SourceRow.tenant == slot("tenant"))
TAKE_LEASE = SourceRow.update(lease=slot("lease"), free_at=slot("until"), served_at=slot("now")).where(
    SourceRow.id == slot("id"), is_free()
)


class TenantDeleted(Fault):
    def __init__(self) -> None:
        super().__init__("The source's tenant has just been deleted, so none of its mail is taken any more.")


@dataclass(frozen=True)
class Lease:
    source: SourceRow
    id: str
    until: datetime

    @property
    def held(self) -> Guard:
        """The table and the values of a row that exists only while the lease is ours. Writes take it as their guard."""
        return SourceRow, {"id": self.source.id, "lease": self.id}


class SharedLease(Lease):
    """A lease that several workers may hold at once. Each claim lapses by itself, and a tenant's deletion ends all."""

    @property
    def held(self) -> Guard:
        return SourceRow, {"id": self.source.id, "deleting": False}


def new_id() -> str:
    return secrets.token_hex(16)


class SourceRows:
    def __init__(self, sql: Sql, clock: Clock) -> None:
        self._sql = sql
        self._clock = clock

    def ensure(self, kind: SourceKind, name: str, tenant: str | None) -> SourceRow:
        """Find or add a source. A tenant of None is whichever the source has, or the default for a new one."""
        if not (name.strip() and name.isprintable() and len(name) <= 255):
            raise DeskinletError("A source's name has 1 to 255 printable characters.")
        if tenant and not (tenant.isprintable() and len(tenant) <= 255):
            raise DeskinletError("A tenant has at most 255 printable characters.")
        namespace = self._free_namespace(kind, name, tenant or "")
        source = self._sql.get(SourceRow, namespace=namespace) or self._add(namespace, kind, name, tenant or "")
        if source.deleting:
            raise DeskinletError(
                'Its tenant is being deleted. If that was interrupted, run "deskinlet tenant delete" again.'
            )
        if tenant is not None and source.tenant != tenant:
            raise DeskinletError(f"{name} belongs to another tenant. A source never changes its tenant.")
        return source

    def require_open(self, source: SourceRow) -> None:
        """Raise if the source is being deleted. If not, keep a deletion waiting until the caller's transaction ends."""
        if not self._sql.latest(SourceRow, id=source.id, deleting=False):
            raise TenantDeleted

    def lock(self, source: SourceRow) -> None:
        """Keep every other writer of this source waiting until the caller's transaction ends."""
        self._sql.update(SourceRow, {"id": source.id}, kind=source.kind)

    def find(self, kind: SourceKind, name: str) -> SourceRow | None:
        return self._sql.get(SourceRow, namespace=_namespace(kind, name))

    def named(self, name: str, tenant: str | None = None) -> list[SourceRow]:
        """Every source with this name, in any letter case. An import may share a mailbox's name."""
        query = NAMED if tenant is None else NAMED_IN_TENANT
        namespaces, name = [_namespace(kind, name) for kind in get_args(SourceKind)], storable(name)
        return self._sql.rows(
            query, namespaces=namespaces, name=name, lower=name.lower(), tenant=storable(tenant or "")
        )

    def get(self, source_id: int) -> SourceRow:
        if source := self._sql.get(SourceRow, id=source_id):
            return source
        raise TenantDeleted

    def all(self, tenant: str | None = None) -> dict[int, SourceRow]:
        return {
            source.id: source
            for source in self._sql.rows(
                SourceRow.select().where(of_tenant(SourceRow.id, tenant)).order_by(SourceRow.name)
            )
        }

    def trust(self, source_id: int, server: str | None) -> None:
        if server and not re.fullmatch(r"[A-Za-z0-9._-]{1,255}", server):
            raise DeskinletError(
                "Give the trusted server as it names itself in Authentication-Results, like mx.example.com."
            )
        self._sql.update(SourceRow, {"id": source_id}, trusted_server=server and server.lower())

    def lease(self, source: SourceRow, until: datetime) -> Lease | None:
        lease_id, now = new_id(), self._clock.now()
        times = {"now": now, "until": until, "too_late": max(until, now + LONGEST_HOLD) + SKEW}
        taken = self._sql.run(TAKE_LEASE, id=source.id, lease=lease_id, **times)
        return Lease(source, lease_id, until) if taken else None

    def end_lease(self, lease: Lease, hold_until: datetime | None) -> None:
        self._sql.update(*lease.held, lease=None, free_at=hold_until or EPOCH)

    def mark_served(self, source_id: int) -> None:
        """Note that a source has had its turn, after a job that did not take the source's lease."""
        self._sql.update(SourceRow, {"id": source_id}, served_at=self._clock.now())

    def end_hold(self, source_id: int) -> None:
        self._sql.update(SourceRow, {"id": source_id, "lease": None}, free_at=EPOCH)

    def _free_namespace(self, kind: str, name: str, tenant: str) -> str:
        """Return the namespace that this source has or will get, which is what its deliveries' keys begin with.

        It comes from the kind and the name. Tenants may share the name of an `api` or `imap` source, so there it
        depends on the tenant too, except for the first IMAP mailbox of that name.
        """
        plain, own = _namespace(kind, name), _namespace(kind, f"{sha256(storable(tenant).encode()).hexdigest()} {name}")
        if kind != "imap":
            return own if kind == "api" else plain
        first = self._sql.get(SourceRow, namespace=plain)
        return own if (first and first.tenant != tenant) or self._sql.get(SourceRow, namespace=own) else plain

    def _add(self, namespace: str, kind: str, name: str, tenant: str) -> SourceRow:
        with self._sql.transaction():
            self._sql.insert_if_absent(
                SourceRow, namespace=namespace, kind=kind, name=name, tenant=tenant, free_at=EPOCH
            )
            if tenant and self._sql.latest(DeletedTenantRow, name_hash=tenant_hash(tenant)):
                raise TenantDeleted
            source = self._sql.latest(SourceRow, namespace=namespace)
        assert source
        return source


def of_tenant(source_id: Any, tenant: str | None) -> Any:
    """The condition that a column names one of a tenant's sources, for a query that starts from those sources."""
    if tenant is None:
        return SQL("1 = 1")
    owner = SourceRow.alias()
    return source_id.in_(owner.select(owner.id).where(owner.tenant == storable(tenant)))


def tenant_of(source_id: Any, tenant: str | None) -> Any:
    """Return the condition that a column names one of a tenant's sources, checked row by row.

    Use it where another condition leads to few rows. Otherwise use `of_tenant`.
    """
    if tenant is None:
        return SQL("1 = 1")
    owner = SourceRow.alias()
    return Value(storable(tenant)) == owner.select(owner.tenant).where(owner.id == source_id)


def tenant_hash(tenant: str) -> str:
    return sha256(tenant.encode(errors="replace")).hexdigest()


def _namespace(kind: str, name: str) -> str:
    return f"{kind}-{short_hash(name)[:16]}"
