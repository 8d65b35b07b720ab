"""Creates and upgrades the ledger's tables, and refuses a schema that the code was not written for."""

from collections.abc import Iterator
from contextlib import contextmanager

from deskinlet.clock import EPOCH
from deskinlet.database import Bridge
from deskinlet.errors import SetupError
from deskinlet.ledger.migrations import version_2, version_3
from deskinlet.ledger.migrations.editor import Editor
from deskinlet.ledger.sql import Sql
from deskinlet.ledger.tables import MigrationRow, PeriodicRow, SchemaRow, Table
from deskinlet.progress import Progress

STEPS = {2: version_2.STEPS, 3: version_3.STEPS}
VERSION = max(STEPS)
PERIODIC_JOBS = ("review", "purge")
LOCK_ID = 0x6465736B
UNFINISHED = MigrationRow.select()


class Schema:
    def __init__(self, sql: Sql, mail_domain: str | None) -> None:
        self._sql = sql
        self._editor = Editor(sql, mail_domain)

    def checked(self) -> Bridge:
        """The connection, once it is known to hold the schema that this code expects."""
        version = self._version()
        if version == 0:
            found = "does not exist"
        elif version < VERSION:
            found = f"is at version {version}, older than this Deskinlet's {VERSION}"
        elif self._unfinished():
            found = "is in the middle of a migration"
        else:
            return self._sql.bridge
        raise SetupError(f'The ledger\'s schema {found}. Run "deskinlet migrate".')

    def migrate(self, progress: Progress) -> bool:
        """Create or upgrade the tables, and say whether anything changed. Each step commits with its place."""
        changed = False
        while True:
            with self._alone():
                version = self._version()
                if version == 0:
                    self._create()
                elif migration := self._unfinished():
                    self._advance(migration, progress)
                elif version < VERSION:
                    self._begin(version + 1)
                else:
                    return changed
            changed = True

    def _version(self) -> int:
        row = self._sql.get(SchemaRow, id=1) if self._editor.has_table(SchemaRow._meta.table_name) else None
        if row and row.version > VERSION:
            raise SetupError(
                f"The ledger's schema is at version {row.version}, newer than this Deskinlet's {VERSION}. "
                "Upgrade Deskinlet; a ledger cannot be migrated back."
            )
        return row.version if row else 0

    def _unfinished(self) -> MigrationRow | None:
        exists = self._editor.has_table(MigrationRow._meta.table_name)
        return self._sql.first(UNFINISHED) if exists else None

    def _create(self) -> None:
        for table in Table.__subclasses__():
            self._editor.create_table(table)
        for name in PERIODIC_JOBS:
            self._sql.insert_if_absent(PeriodicRow, name=name, due_at=EPOCH)
        self._sql.insert_if_absent(SchemaRow, id=1, version=VERSION)

    def _begin(self, version: int) -> None:
        self._editor.create_table(MigrationRow)
        self._sql.insert_if_absent(MigrationRow, version=version, step=0, position=0)

    def _advance(self, migration: MigrationRow, progress: Progress) -> None:
        # Stamped before the first change, so that the older code refuses a schema that is half changed.
        self._sql.update(SchemaRow, {"id": 1}, version=migration.version)
        steps = STEPS[migration.version]
        if migration.step == len(steps):
            self._sql.run(MigrationRow.delete())
            return
        reached = steps[migration.step](self._editor, migration.position, progress)
        place = {"position": reached} if reached else {"step": migration.step + 1, "position": 0}
        self._sql.update(MigrationRow, {"version": migration.version}, **place)

    @contextmanager
    def _alone(self) -> Iterator[None]:
        bridge = self._sql.bridge
        with self._sql.transaction():
            if self._sql.is_postgresql:
                bridge.execute(f"SELECT pg_advisory_xact_lock({LOCK_ID})")
            if not self._sql.is_mysql:
                yield
                return
            bridge.execute(f"SELECT GET_LOCK('deskinlet_{LOCK_ID}', 3600)")
            try:
                yield
            finally:
                bridge.execute(f"SELECT RELEASE_LOCK('deskinlet_{LOCK_ID}')")
