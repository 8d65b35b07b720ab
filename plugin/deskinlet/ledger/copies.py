"""Which copies of a mail have gone to the host."""

from deskinlet.ledger.sql import Sql
from deskinlet.ledger.statements import slot
from deskinlet.ledger.tables import CopyRow, DeliveryRow

WITH_HASH = CopyRow.select().where(CopyRow.copy_hash == slot("copy_hash")).order_by(CopyRow.position)
FORGET = CopyRow.delete().where(CopyRow.copy_hash == slot("copy_hash"), CopyRow.position == slot("position"))


class CopyRows:
    def __init__(self, sql: Sql) -> None:
        self._sql = sql

    def find(self, copy_hash: str) -> list[tuple[CopyRow, DeliveryRow]]:
        copies = self._sql.rows(WITH_HASH, copy_hash=copy_hash)
        by_id = {row.id: row for row in self._sql.with_ids(DeliveryRow, [each.delivery_id for each in copies])}
        return [(each, by_id[each.delivery_id]) for each in copies if each.delivery_id in by_id]

    def add(self, copy_hash: str, seen: list[CopyRow], delivery_id: int, bound_for: str | None) -> bool:
        """False if another worker has added one since these were seen. It waits for that worker's commit."""
        position = seen[-1].position + 1 if seen else 0
        columns = {"copy_hash": copy_hash, "position": position, "delivery_id": delivery_id, "bound_for": bound_for}
        if not self._sql.insert_if_absent(CopyRow, **columns):
            return False
        for earlier in seen:
            if earlier.delivery_id == delivery_id:
                self._sql.run(FORGET, copy_hash=copy_hash, position=earlier.position)
        return True
