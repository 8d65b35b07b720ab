"""Changes to the schema. Each looks before it acts, because MySQL cannot roll an interrupted one back."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import peewee

from deskinlet.ledger.sql import Sql
from deskinlet.ledger.tables import IdField
from deskinlet.progress import Progress

ROWS_AN_INSERT = 400
_NEVER_REUSED = (r"PRIMARY KEY(?! AUTOINCREMENT)", "PRIMARY KEY AUTOINCREMENT")

Step = Callable[["Editor", int, Progress], int | None]
"""Does one batch, from a position that is 0 at first. Returns the position reached, or None at its end."""


def at_once(change: Callable[["Editor"], None]) -> Step:
    return lambda editor, position, progress: change(editor)


class Editor:
    def __init__(self, sql: Sql, mail_domain: str | None) -> None:
        self.sql = sql
        self.mail_domain = mail_domain  # For steps that read mail.

    def execute(self, statement: str, *params: object) -> list[Any]:
        """Run a statement, and return its rows. Names stand in double quotes and values as ?, whatever the database."""
        dialect = self.sql.bridge.dialect
        cursor = self.sql.bridge.execute(statement.replace('"', dialect.quote[0]).replace("?", dialect.param), params)
        return list(cursor.fetchall()) if statement.startswith("SELECT") else []

    def has_table(self, table: str) -> bool:
        return bool(self._columns(table))

    def create_table(self, model: Any) -> None:
        table = model._meta.table_name
        manager: Any = peewee.SchemaManager(model, self.sql.bridge.dialect, field_types=self.types)
        definition = manager._create_table().query()[0] + self._table_options
        if self.sql.is_sqlite and isinstance(model._meta.primary_key, IdField):
            definition = re.sub(*_NEVER_REUSED, definition, count=1)
        self.sql.bridge.execute(definition + " WITHOUT ROWID" * (self.sql.is_sqlite and model.WITHOUT_ROWID))
        for index in model._meta.fields_to_index():
            self.add_index(table, *(field.column_name for field in index._expressions), unique=index._unique)
        for columns in model.SPARSE_INDEXES:
            self.add_index(table, *columns, sparse=True)

    def add_table(self, table: str, columns: Mapping[str, str], *, key: Sequence[str]) -> None:
        listed = ", ".join(f'"{name}" {kind}' for name, kind in columns.items())
        primary_key = ", ".join(f'"{name}"' for name in key)
        self.execute(
            f'CREATE TABLE IF NOT EXISTS "{table}" ({listed}, PRIMARY KEY ({primary_key})){self._table_options}'
        )

    def add_table_with_ids(self, table: str, columns: Mapping[str, str]) -> None:
        """Add a table whose rows have an `id` that is never given out again."""
        id = f"{self.types['BIGAUTO']} NOT NULL PRIMARY KEY" + " AUTOINCREMENT" * self.sql.is_sqlite
        listed = ", ".join(f'"{name}" {kind}' for name, kind in {"id": id, **columns}.items())
        self.execute(f'CREATE TABLE IF NOT EXISTS "{table}" ({listed}){self._table_options}')

    def insert_if_absent(self, table: str, **values: object) -> None:
        self.insert_those_absent(table, list(values), [tuple(values.values())])

    def insert_those_absent(self, table: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        into, ignoring = ("IGNORE INTO", "") if self.sql.is_mysql else ("INTO", " ON CONFLICT DO NOTHING")
        names, marks = ", ".join(f'"{name}"' for name in columns), f"({', '.join('?' * len(columns))})"
        for batch in peewee.chunked(rows, ROWS_AN_INSERT):
            values = ", ".join([marks] * len(batch))
            self.execute(f'INSERT {into} "{table}" ({names}) VALUES {values}{ignoring}', *chain.from_iterable(batch))

    def rename_table(self, old: str, new: str) -> None:
        if self.has_table(old):
            self.execute(f'ALTER TABLE "{old}" RENAME TO "{new}"')

    def drop_table(self, table: str) -> None:
        self.execute(f'DROP TABLE IF EXISTS "{table}"')

    def add_column(self, table: str, name: str, kind: str, default: str | None = None) -> None:
        """Add a column whose `kind` is a field type of peewee's, or plain SQL. With no default it may be NULL."""
        if name not in self._columns(table):
            rest = f" NOT NULL DEFAULT {default}" if default else ""
            self.execute(f'ALTER TABLE "{table}" ADD COLUMN "{name}" {self.types.get(kind, kind)}{rest}')

    def rename_column(self, table: str, old: str, new: str) -> None:
        if old in self._columns(table):
            self.execute(f'ALTER TABLE "{table}" RENAME COLUMN "{old}" TO "{new}"')

    def widen_column(self, table: str, name: str, kind: str, *, null: bool) -> None:
        kind = self.types.get(kind, kind)
        if self.sql.is_mysql:
            self.execute(f'ALTER TABLE "{table}" MODIFY "{name}" {kind}{"" if null else " NOT NULL"}')
        elif self.sql.is_postgresql:
            self.execute(f'ALTER TABLE "{table}" ALTER COLUMN "{name}" TYPE {kind}')
        else:
            self._rebuild(table, (rf'(?<="{name}" )\w+(\(\d+\))?', kind))

    def drop_columns(self, table: str, *names: str) -> None:
        """Drop these columns, which no index may name. On SQLite the table also stops reusing its ids."""
        present = [name for name in names if name in self._columns(table)]
        if self.sql.is_sqlite:
            self._rebuild(table, _NEVER_REUSED, *((rf', *"{name}" [^,()]+(\(\d+\))?', "") for name in present))
        elif present:
            self.execute(f'ALTER TABLE "{table}" ' + ", ".join(f'DROP COLUMN "{name}"' for name in present))

    def drop_rowid(self, table: str) -> None:
        if self.sql.is_sqlite:
            self._rebuild(table, (r"\)$", ") WITHOUT ROWID"))

    def add_index(self, table: str, *columns: str, unique: bool = False, sparse: bool = False) -> None:
        """Add an index. A `sparse` one leaves out the rows whose first column is NULL, except on MySQL."""
        if (name := _index_name(table, columns)) not in self._indexes(table):
            listed = ", ".join(f'"{column}"' for column in columns)
            rows = f' WHERE "{columns[0]}" IS NOT NULL' * (sparse and not self.sql.is_mysql)
            self.execute(f'CREATE {"UNIQUE " * unique}INDEX "{name}" ON "{table}" ({listed}){rows}')

    def drop_index(self, table: str, name: str) -> None:
        if name in self._indexes(table):
            self.execute(f'DROP INDEX "{name}"' + f' ON "{table}"' * self.sql.is_mysql)

    def _rebuild(self, table: str, *changes: tuple[str, str]) -> None:
        """Copy a table under a changed definition, as SQLite needs. Each change is a pattern and its replacement."""
        definitions = "SELECT sql FROM sqlite_master WHERE tbl_name = ? AND sql IS NOT NULL ORDER BY type DESC"
        (definition,), *indexes = self.execute(definitions, table)
        for pattern, replacement in changes:
            definition = re.sub(pattern, replacement, definition, count=1)
        self.execute(definition.replace(table, f"{table}_new", 1))
        kept = ", ".join(f'"{name}"' for name in sorted(self._columns(f"{table}_new")))
        self.execute(f'INSERT INTO "{table}_new" ({kept}) SELECT {kept} FROM "{table}"')
        self.drop_table(table)
        self.rename_table(f"{table}_new", table)
        for (index,) in indexes:
            self.execute(index)

    def _columns(self, table: str) -> set[str]:
        # Not peewee's own look-ups, which before 4.5 ignore PostgreSQL's current schema.
        if self.sql.is_sqlite:
            return self._names("SELECT name FROM pragma_table_info(?)", table)
        here = f"table_schema = {'DATABASE()' if self.sql.is_mysql else 'current_schema()'}"
        return self._names(f"SELECT column_name FROM information_schema.columns WHERE {here} AND table_name = ?", table)

    def _indexes(self, table: str) -> set[str]:
        if self.sql.is_sqlite:
            query = "SELECT name FROM pragma_index_list(?)"
        elif self.sql.is_mysql:
            here = "table_schema = DATABASE()"
            query = f"SELECT index_name FROM information_schema.statistics WHERE {here} AND table_name = ?"
        else:
            query = "SELECT indexname FROM pg_indexes WHERE schemaname = current_schema() AND tablename = ?"
        return self._names(query, table)

    def _names(self, query: str, table: str) -> set[str]:
        return {name for (name,) in self.execute(query, table)}

    @cached_property
    def types(self) -> dict[str, str]:
        dialect: Any = self.sql.bridge.dialect
        types: dict[str, str] = dialect.get_context_options()["field_types"]
        if self.sql.is_mysql:
            return types | {"BLOB": "MEDIUMBLOB", "LONG_TEXT": "MEDIUMTEXT", "WORD": "VARCHAR(64)"}
        return types | {"LONG_TEXT": "TEXT", "WORD": 'TEXT COLLATE "C"' if self.sql.is_postgresql else "TEXT"}

    @cached_property
    def _table_options(self) -> str:
        if not self.sql.is_mysql:
            return ""
        # The default collations take "a", "A" and "a " for one key.
        mariadb = "MariaDB" in self.execute("SELECT VERSION()")[0][0]
        return f" ENGINE=InnoDB CHARSET=utf8mb4 COLLATE=utf8mb4_{'nopad' if mariadb else '0900'}_bin"


def _index_name(table: str, columns: tuple[str, ...]) -> str:
    return "_".join((table, *columns))[:63]  # PostgreSQL's limit
