"""Runs peewee's queries on whichever connection holds the ledger."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, TypeVar

import peewee

from deskinlet.database import Bridge, Cursor
from deskinlet.ledger.tables import Table, to_stored

Row = TypeVar("Row", bound=Table)


@dataclass(frozen=True)
class _Slot:
    name: str


def slot(name: str) -> Any:
    """A value to be given when the query runs. Building a statement costs twenty times as much as running it."""
    return peewee.Value(_Slot(name), converter=False)


class Sql:
    def __init__(self, connect: Callable[[], Bridge]) -> None:
        self._connect = connect
        self._built: dict[int, tuple[object, str, list[object]]] = {}

    @cached_property
    def bridge(self) -> Bridge:
        return self._connect()

    @cached_property
    def is_mysql(self) -> bool:
        return isinstance(self.bridge.dialect, peewee.MySQLDatabase)

    def transaction(self) -> AbstractContextManager[object]:
        return self.bridge.transaction()

    def run(self, query: Any, /, **slots: object) -> int:
        """Run a write and count its rows."""
        return self._execute(query, slots).rowcount

    def tuples(self, query: Any, /, **slots: object) -> list[tuple[Any, ...]]:
        return [tuple(values) for values in self._execute(query, slots).fetchall()]

    def column(self, query: Any, /, **slots: object) -> list[Any]:
        return [values[0] for values in self._execute(query, slots).fetchall()]

    def rows(self, query: peewee.ModelSelect[Row], /, **slots: object) -> list[Row]:
        """The rows of a query that selects every column of its table."""
        table: Any = query.model
        fields = table._meta.sorted_fields
        rows = []
        for values in self._execute(query, slots).fetchall():
            row = table(__no_default__=True)
            row.__data__ = {field.name: field.python_value(value) for field, value in zip(fields, values, strict=True)}
            rows.append(row)
        return rows

    def get(self, table: type[Row], /, **match: object) -> Row | None:
        rows: list[Row] = self.rows(_select(table, _shape(match)), **_matching(match))
        return rows[0] if rows else None

    def insert(self, table: type[Table], /, **values: object) -> None:
        self.run(_insert(table, tuple(values)), **values)

    def insert_if_absent(self, table: type[Table], /, **values: object) -> bool:
        """Callers check lengths first: with IGNORE, MySQL cuts a value short instead of refusing it."""
        return self.run(_insert_if_absent(table, tuple(values)), **values) > 0

    def update(self, table: type[Table], match: Mapping[str, object], /, **changes: object) -> bool:
        return self.run(_update(table, _shape(match), tuple(changes)), **_matching(match), **changes) > 0

    def _execute(self, query: Any, slots: Mapping[str, object]) -> Cursor:
        built = self._built.get(id(query))
        if built is None:
            built = (query, *self.bridge.dialect.get_sql_context().sql(query).query())
            if slots:  # Such a query is a constant, and holding it keeps its id unique.
                self._built[id(query)] = built
        _, text, params = built
        return self.bridge.execute(text, [to_stored(slots[p.name]) if type(p) is _Slot else p for p in params])


Shape = tuple[tuple[str, bool], ...]


def _shape(match: Mapping[str, object]) -> Shape:
    return tuple((name, value is None) for name, value in match.items())


def _matching(match: Mapping[str, object]) -> dict[str, object]:
    return {f"where_{name}": value for name, value in match.items()}


def _conditions(table: Any, shape: Shape) -> list[Any]:
    return [getattr(table, name) == (None if null else slot(f"where_{name}")) for name, null in shape]


@cache
def _select(table: Any, shape: Shape) -> Any:
    return table.select().where(*_conditions(table, shape))


@cache
def _insert(table: Any, names: tuple[str, ...]) -> Any:
    return table.insert({name: slot(name) for name in names})


@cache
def _insert_if_absent(table: Any, names: tuple[str, ...]) -> Any:
    return _insert(table, names).on_conflict_ignore()


@cache
def _update(table: Any, shape: Shape, names: tuple[str, ...]) -> Any:
    return table.update({name: slot(name) for name in names}).where(*_conditions(table, shape))
