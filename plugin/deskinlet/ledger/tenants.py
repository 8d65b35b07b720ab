"""Decides whose turn it is among the tenants, and deletes a tenant's rows."""

from collections.abc import Collection
from typing import Any

from peewee import fn

from deskinlet.errors import Fault
from deskinlet.ledger.sources import tenant_hash
from deskinlet.ledger.sql import Sql
from deskinlet.ledger.statements import list_slot, slot
from deskinlet.ledger.tables import (
    AlertRow,
    BranchRow,
    DeletedTenantRow,
    DeliveryRow,
    DutyRow,
    MailboxRow,
    SourceRow,
    Table,
    WorkRow,
)

BATCH = 50

_WITH_MAILBOX = SourceRow.select().left_outer_join(MailboxRow, on=MailboxRow.source_id == SourceRow.id)
SOURCES = _WITH_MAILBOX.select(SourceRow.id, SourceRow.tenant, SourceRow.served_at, MailboxRow.scheduled_at).where(
    SourceRow.id.in_(list_slot("ids"))
)
LAST_SERVED = (
    _WITH_MAILBOX.select(SourceRow.tenant, fn.MAX(SourceRow.served_at), fn.MAX(MailboxRow.scheduled_at))
    .where(SourceRow.tenant.in_(list_slot("tenants")))
    .group_by(SourceRow.tenant)
)
SOME_DELIVERIES = (
    DeliveryRow.select(DeliveryRow.id, DeliveryRow.provider_id)
    .where(DeliveryRow.source_id == slot("source_id"))
    .order_by(DeliveryRow.received_at, DeliveryRow.id)
    .limit(BATCH)
)


class TenantRows:
    def __init__(self, sql: Sql) -> None:
        self._sql = sql

    def names(self) -> list[str]:
        return self._sql.column(SourceRow.select(SourceRow.tenant).distinct().order_by(SourceRow.tenant))

    def next_in_turn(self, source_ids: Collection[int]) -> list[int]:
        """Pick one of these sources for each tenant, the longest unserved first. With only one tenant, pick none."""
        sources = self._sql.tuples(SOURCES, ids=source_ids) if len(source_ids) > 1 else []
        longest_waiting = {tenant: id for id, tenant, *_ in sorted(sources, key=_served_at, reverse=True)}
        if len(longest_waiting) < 2:
            return []
        tenants = self._sql.tuples(LAST_SERVED, tenants=list(longest_waiting))
        return [longest_waiting[tenant] for tenant, *_ in sorted(tenants, key=_served_at)]

    def require_open(self, tenant: str | None) -> None:
        if tenant and self._sql.get(DeletedTenantRow, name_hash=tenant_hash(tenant)):
            raise Fault(
                "A tenant of that name was deleted, and answers to its mail would join the new one's conversations. "
                'Choose another name or, if it is the same customer, run "deskinlet tenant reopen NAME".'
            )

    def mark_deleted(self, tenant: str) -> None:
        if tenant:  # The default tenant is the installation's own, and never passes to a stranger.
            self._sql.insert_if_absent(DeletedTenantRow, name_hash=tenant_hash(tenant))

    def reopen(self, tenant: str) -> bool:
        return self._sql.run(DeletedTenantRow.delete().where(DeletedTenantRow.name_hash == tenant_hash(tenant))) > 0

    def close(self, source: SourceRow) -> None:
        """Begin to delete a source: void its workers' leases, and take no more mail for it."""
        with self._sql.transaction():
            self._sql.update(SourceRow, {"id": source.id}, deleting=True, lease=None)
            for table in (MailboxRow, BranchRow, WorkRow, DutyRow):
                self._sql.run(table.delete().where(table.source_id == source.id))

    def some_deliveries(self, source: SourceRow) -> dict[int, str]:
        """Return one batch of a source's deliveries, as a map from each one's id to its provider's id."""
        return dict(self._sql.tuples(SOME_DELIVERIES, source_id=source.id))

    def delete_deliveries(self, ids: list[int]) -> None:
        """Delete these deliveries, with every row that belongs to one."""
        with self._sql.transaction():
            self._sql.run(DeliveryRow.delete().where(DeliveryRow.id.in_(ids)))
            self._delete("delivery_id", ids)

    def delete_records(self, source: SourceRow) -> None:
        """Delete the rows that name a source, except its alerts, whose end `on_alert` has yet to hear.

        The source's own row stays too.
        """
        self._delete("source_id", [source.id], but=AlertRow)

    def delete(self, tenant: str, sources: Collection[SourceRow]) -> None:
        with self._sql.transaction():
            self._delete("source_id", [source.id for source in sources])
            self._delete("tenant", [tenant], but=SourceRow)
            self._sql.run(SourceRow.delete().where(SourceRow.tenant == tenant, SourceRow.deleting))

    def _delete(self, column: str, values: list[Any], but: type[Table] | None = None) -> None:
        """Delete from each table that has the column, so that a new table cannot be forgotten."""
        for table in Table.__subclasses__():
            if column in table._meta.fields and table is not but:
                self._sql.run(table.delete().where(table._meta.fields[column].in_(values)))


def _served_at(row: tuple[Any, ...]) -> int:
    return max(int(moment or 0) for moment in row[-2:])
