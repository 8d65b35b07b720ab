"""Creates the ledger's tables, and refuses a schema that the code was not written for."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import peewee

from deskinlet.database import Bridge
from deskinlet.errors import SetupError
from deskinlet.ledger.sql import Sql
from deskinlet.ledger.tables import EPOCH, ChoreRow, SchemaRow, Table

VERSION = 1
CHORES = ("review", "purge")
LOCK_ID = 0x6465736B


class Schema:
    def __init__(self, sql: Sql) -> None:
        self._sql = sql

    def version(self) -> int:
        if SchemaRow._meta.table_name not in self._sql.bridge.dialect.get_tables():
            return 0
        row = self._sql.get(SchemaRow, id=1)
        return row.version if row else 0

    def checked(self) -> Bridge:
        """The connection, once it is known to hold the schema that this code expects."""
        version = self._known_version()
        if version < VERSION:
            found = f"is at version {version}, older than this Deskinlet's {VERSION}" if version else "does not exist"
            raise SetupError(f'The ledger\'s schema {found}. Run "deskinlet migrate".')
        return self._sql.bridge

    def migrate(self) -> bool:
        """Bring the schema up to date, and say whether that changed anything. Safe to run twice at once."""
        with self._alone():
            if self._known_version() == VERSION:
                return False
            self._create_ledger()
            self._sql.insert_if_absent(SchemaRow, id=1, version=VERSION)
            self._sql.update(SchemaRow, {"id": 1}, version=VERSION)
        return True

    def _known_version(self) -> int:
        version = self.version()
        if version > VERSION:
            raise SetupError(
                f"The ledger's schema is at version {version}, newer than this Deskinlet's {VERSION}. "
                "Upgrade Deskinlet; a ledger cannot be migrated back."
            )
        return version

    def _create_ledger(self) -> None:
        """Every step can be repeated, because MySQL cannot roll back an interrupted migration."""
        dialect: Any = self._sql.bridge.dialect
        types = {**dialect.get_context_options()["field_types"]}
        settings = ""
        if self._sql.is_mysql:
            types["BLOB"] = "MEDIUMBLOB"
            # The default collations take "a", "A" and "a " for one key.
            mariadb = "MariaDB" in self._sql.bridge.execute("SELECT VERSION()").fetchall()[0][0]
            settings = f" ENGINE=InnoDB CHARSET=utf8mb4 COLLATE=utf8mb4_{'nopad' if mariadb else '0900'}_bin"
        for table in Table.__subclasses__():
            manager: Any = peewee.SchemaManager(table, dialect, field_types=types)
            self._sql.bridge.execute(manager._create_table().query()[0] + settings)
            present = {index.name for index in dialect.get_indexes(table._meta.table_name)} if settings else ()
            for index in table._meta.fields_to_index():
                if index._name not in present:
                    self._sql.bridge.execute(*manager._create_index(index).query())
        for name in CHORES:
            self._sql.insert_if_absent(ChoreRow, name=name, due_at=EPOCH)

    @contextmanager
    def _alone(self) -> Iterator[None]:
        bridge = self._sql.bridge
        with bridge.transaction():
            if isinstance(bridge.dialect, peewee.PostgresqlDatabase):
                bridge.execute(f"SELECT pg_advisory_xact_lock({LOCK_ID})")
            if not self._sql.is_mysql:
                yield
                return
            bridge.execute(f"SELECT GET_LOCK('deskinlet_{LOCK_ID}', 3600)")
            try:
                yield
            finally:
                bridge.execute(f"SELECT RELEASE_LOCK('deskinlet_{LOCK_ID}')")
