"""The queries that every mail needs. Django takes far longer to build one than to run it, so each is built once.

Only the SQL is kept. The rows are read every time, so an administrator's change holds for the very next mail.
"""

from functools import cache
from typing import Any, NamedTuple

from django.db import connections, router
from helpdesk.models import Ticket


class _Lookup(NamedTuple):
    sql: str
    columns: list[Any]
    converters: list[list[Any]]
    """For each column, the functions by which Django turns the database's value into the field's."""


def database() -> str:
    return str(router.db_for_write(Ticket))


def get(model: Any, pk: object, *, lock: bool = False) -> Any:
    """The row with this primary key, or None."""
    connection = connections[using := database()]
    lookup = _by_key(using, model, lock)
    with connection.cursor() as cursor:
        cursor.execute(lookup.sql, [pk])
        if not (values := list(cursor.fetchone() or ())):
            return None
    for position, column in enumerate(lookup.columns):
        for convert in lookup.converters[position]:
            values[position] = convert(values[position], column, connection)
    return model.from_db(using, [column.target.attname for column in lookup.columns], values)


def all_values(model: Any, *fields: str) -> list[tuple[Any, ...]]:
    """As `values_list`, for fields that hold text or numbers."""
    with connections[using := database()].cursor() as cursor:
        cursor.execute(_of_all(using, model, fields))
        return list(cursor.fetchall())


def update(row: Any, name: str) -> None:
    """Write one of a row's fields, without calling its `save`."""
    connection, meta = connections[database()], row._meta
    field = meta.get_field(name)
    table, column, key = map(connection.ops.quote_name, (meta.db_table, field.column, meta.pk.column))
    value = field.get_db_prep_save(getattr(row, name), connection)
    with connection.cursor() as cursor:
        cursor.execute(f"UPDATE {table} SET {column} = %s WHERE {key} = %s", [value, row.pk])


@cache
def _by_key(using: str, model: Any, lock: bool) -> _Lookup:
    rows, connection = model.objects.select_for_update() if lock else model.objects, connections[using]
    columns = [field.cached_col for field in model._meta.concrete_fields]
    converters = [connection.ops.get_db_converters(each) + each.get_db_converters(connection) for each in columns]
    return _Lookup(_sql(using, rows.filter(pk=1)), columns, converters)


@cache
def _of_all(using: str, model: Any, fields: tuple[str, ...]) -> str:
    return _sql(using, model.objects.values_list(*fields))


def _sql(using: str, rows: Any) -> str:
    return str(rows.order_by().query.get_compiler(using).as_sql()[0])
