"""Runs peewee's queries on whichever connection holds the ledger."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache, cached_property
from typing import Any, TypeVar

import peewee

from deskinlet.clock import Clock
from deskinlet.database import Bridge, Cursor
from deskinlet.ledger.pacing import Pacing
from deskinlet.ledger.statements import Statement, list_slot, slot
from deskinlet.ledger.tables import Table

Row = TypeVar("Row", bound=Table)
Other = TypeVar("Other", bound=Table)
Guard = tuple[type[Table], Mapping[str, object]]

LEAST_PATIENCE_SECONDS = 10

_BUILT: dict[tuple[type, str], dict[int, Statement]] = {}


class Sql:
    def __init__(self, connect: Callable[[], Bridge], clock: Clock, lease_seconds: float) -> None:
        self._connect = connect
        self._clock = clock
        self._pacing = Pacing()
        self._patience = max(lease_seconds, LEAST_PATIENCE_SECONDS)

    @cached_property
    def bridge(self) -> Bridge:
        return self._connect()

    @cached_property
    def _built(self) -> dict[int, Statement]:
        return _BUILT.setdefault((type(self.bridge.dialect), self.bridge.dialect.param), {})

    @cached_property
    def is_mysql(self) -> bool:
        return isinstance(self.bridge.dialect, peewee.MySQLDatabase)

    @cached_property
    def is_postgresql(self) -> bool:
        return isinstance(self.bridge.dialect, peewee.PostgresqlDatabase)

    @property
    def is_sqlite(self) -> bool:
        return not (self.is_mysql or self.is_postgresql)

    @cached_property
    def _share_lock(self) -> str:
        if self.is_sqlite:
            return ""  # It has one writer at a time.
        return "LOCK IN SHARE MODE" if self.is_mysql else "FOR SHARE"

    @contextmanager
    def transaction(self) -> Iterator[None]:
        bridge = self.bridge
        outermost = not bridge.in_transaction()
        if paced := outermost and self.is_sqlite:
            self._pacing.make_way()
        with bridge.transaction(), self._pacing.holding() if paced else nullcontext():
            if outermost and self.is_postgresql:
                # A frozen worker would keep its row locks, and one worker after another would queue behind them.
                bridge.execute(f"SET LOCAL idle_in_transaction_session_timeout = '{self._patience:.0f}s'")
            yield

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
        return [row_of(table, values) for values in self._execute(query, slots).fetchall()]

    def pairs(self, query: Any, left: type[Row], right: type[Other], /, **slots: object) -> list[tuple[Row, Other]]:
        """The rows of a query that selects every column of two tables."""
        return [pair_of(left, right, values) for values in self._execute(query, slots).fetchall()]

    def get(self, table: type[Row], /, **match: object) -> Row | None:
        return self.first(_select(table, _shape(match), ""), **_matching(match))

    def with_ids(self, table: type[Row], ids: Collection[int]) -> list[Row]:
        return self.rows(_with_ids(table), ids=ids) if ids else []

    def latest(self, table: type[Row], /, **match: object) -> Row | None:
        """Read a row as it is now, not as the transaction first saw it, and let nobody change it until the commit."""
        return self.first(_select(table, _shape(match), self._share_lock), **_matching(match))

    def locked(self, table: type[Row], /, **match: object) -> Row | None:
        """Read a row as it is now, and lock it for a change that this transaction is about to make."""
        return self.first(_select(table, _shape(match), "" if self.is_sqlite else "FOR UPDATE"), **_matching(match))

    def first(self, query: peewee.ModelSelect[Row], /, **slots: object) -> Row | None:
        return next(iter(self.rows(query, **slots)), None)

    def insert(self, table: type[Table], /, **values: object) -> None:
        self._execute(_insert(table, tuple(values)), values)

    def insert_if_absent(self, table: type[Table], /, **values: object) -> bool:
        """Insert a row unless its key is taken, and say whether it was inserted.

        Callers check lengths first, since with IGNORE, MySQL cuts a value short.
        """
        return self._execute(_insert_if_absent(table, tuple(values)), values).rowcount > 0

    def insert_for_id(self, table: type[Table], /, **values: object) -> int | None:
        """Insert a row and return the id that it was given, or return None if its key is taken."""
        cursor = self._execute(_insert_if_absent(table, tuple(values), returning=self.is_postgresql), values)
        if self.is_postgresql:
            return next((int(found[0]) for found in cursor.fetchall()), None)
        return cursor.lastrowid if cursor.rowcount > 0 else None

    def insert_each(self, table: type[Table], delivery_id: int, column: str, values: Collection[str]) -> None:
        """Give a delivery a row for each of these values, unless it has that already."""
        if values:
            slots = {f"value_{n}": value for n, value in enumerate(values)}
            self._execute(_insert_each(table, column, len(values)), {"id": delivery_id, **slots})

    def delete(self, table: type[Table], match: Mapping[str, object], guard: Guard | None = None) -> bool:
        """Delete the rows that match, under a `guard` as in `update`."""
        other, its_match = guard or (None, {})
        query = _delete(table, _shape(match), other, _shape(its_match), self._share_lock)
        return self._execute(query, _matching(match) | _matching(its_match, "guard")).rowcount > 0

    def update(
        self, table: type[Table], match: Mapping[str, object], guard: Guard | None = None, /, **changes: object
    ) -> bool:
        """Change the rows that match, and say whether there were any.

        A `guard` is another table and values to match there, such as a lease's. Nothing is changed unless that row
        exists, and nobody can then change it until the commit.
        """
        other, its_match = guard or (None, {})
        query = _update(table, _shape(match), tuple(changes), other, _shape(its_match), self._share_lock)
        if self._execute(query, _matching(match) | _matching(its_match, "guard") | changes).rowcount:
            return True
        # MySQL does not count a row that is as it should be already.
        unchanged = self.is_mysql and all(match[name] == changes[name] for name in match.keys() & changes.keys())
        return bool(
            unchanged and self.latest(table, **{**match, **changes}) and (not other or self.latest(other, **its_match))
        )

    def _execute(self, query: Any, slots: Mapping[str, object]) -> Cursor:
        self._clock.set_by(self._server_time)
        statement = self._built.get(id(query))
        if statement is None:
            # The key is id(), since peewee overloads ==. The entry is dropped with the query, before that id is reused.
            statement = self._built[id(query)] = Statement(query, self.bridge.dialect)
            weakref.finalize(query, self._built.pop, id(query), None)
        return self.bridge.execute(*statement.filled(slots))

    def _server_time(self) -> float | None:
        if self.is_sqlite:
            return None
        query = "SELECT @@timestamp" if self.is_mysql else "SELECT EXTRACT(EPOCH FROM clock_timestamp())"
        return float(self.bridge.execute(query).fetchall()[0][0])


def row_of(table: type[Row], values: Sequence[object]) -> Row:
    """Make a row from the values of all its table's columns."""
    row = table(__no_default__=True)
    row.__data__ = {
        name: value if value is None or type(value) is plain else convert(value)
        for (name, plain, convert), value in zip(_columns(table), values, strict=True)
    }
    return row


def pair_of(left: type[Row], right: type[Other], values: Sequence[object]) -> tuple[Row, Other]:
    """Make two rows from the values of all the columns of both their tables."""
    width = len(_columns(left))
    return row_of(left, values[:width]), row_of(right, values[width:])


@cache
def _columns(table: Any) -> list[tuple[str, type | None, Callable[[object], object]]]:
    """Each field's name, the type that needs no conversion, and the conversion."""
    return [(field.name, _plain_type(field), field.python_value) for field in table._meta.sorted_fields]


def _plain_type(field: Any) -> type | None:
    if isinstance(field, peewee.IntegerField):
        return int
    return str if isinstance(field, peewee.CharField | peewee.TextField) else None


Shape = tuple[tuple[str, bool], ...]


def _shape(match: Mapping[str, object]) -> Shape:
    return tuple([(name, value is None) for name, value in match.items()])


def _matching(match: Mapping[str, object], prefix: str = "where") -> dict[str, object]:
    return {f"{prefix}_{name}": value for name, value in match.items()}


def _conditions(table: Any, shape: Shape, prefix: str = "where") -> list[Any]:
    return [getattr(table, name) == (None if null else slot(f"{prefix}_{name}")) for name, null in shape]


@cache
def _select(table: Any, shape: Shape, lock: str) -> Any:
    return table.select().where(*_conditions(table, shape)).for_update(lock)


@cache
def _with_ids(table: Any) -> Any:
    return table.select().where(table.id.in_(list_slot("ids"))).order_by(table.id)


@cache
def _insert(table: Any, names: tuple[str, ...]) -> Any:
    return table.insert({name: slot(name) for name in names})


@cache
def _insert_if_absent(table: Any, names: tuple[str, ...], returning: bool = False) -> Any:
    query = _insert(table, names).on_conflict_ignore()
    return query.returning(table.id) if returning else query


@cache
def _insert_each(table: Any, column: str, count: int) -> Any:
    rows = [(slot("id"), slot(f"value_{n}")) for n in range(count)]
    return table.insert_many(rows, fields=[table.delivery_id, getattr(table, column)]).on_conflict_ignore()


@cache
def _update(table: Any, shape: Shape, names: tuple[str, ...], other: Any, its_shape: Shape, lock: str) -> Any:
    query = table.update({name: slot(name) for name in names}).where(*_conditions(table, shape))
    return _guarded(query, other, its_shape, lock)


@cache
def _delete(table: Any, shape: Shape, other: Any, its_shape: Shape, lock: str) -> Any:
    return _guarded(table.delete().where(*_conditions(table, shape)), other, its_shape, lock)


def _guarded(query: Any, other: Any, its_shape: Shape, lock: str) -> Any:
    if other is None:
        return query
    guard = other.select(peewee.SQL("1")).where(*_conditions(other, its_shape, "guard"))
    return query.where(peewee.fn.EXISTS(guard.for_update(lock)))
