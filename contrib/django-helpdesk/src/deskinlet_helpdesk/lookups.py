"""The queries that every mail needs. Django takes far longer to build one than to run it, so each is built once.

Only the SQL is kept. The rows are read every time, so an administrator's change holds for the very next mail.
"""

from functools import cache
from typing import Any

from django.db import connections, router
from helpdesk.models import Ticket


def database() -> str:
    return str(router.db_for_write(Ticket))


def get(model: Any, pk: object, *, lock: bool = False) -> Any:
    """The row with this primary key, or None."""
    return next(iter(model.objects.raw(_by_key(database(), model, lock), [pk], using=database())), None)


def all_values(model: Any, *fields: str) -> list[tuple[Any, ...]]:
    """As `values_list`, for fields that hold text or numbers."""
    with connections[database()].cursor() as cursor:
        cursor.execute(_of_all(database(), model, fields))
        return list(cursor.fetchall())


@cache
def _by_key(using: str, model: Any, lock: bool) -> str:
    rows = model.objects.select_for_update() if lock else model.objects
    return _sql(using, rows.filter(pk=1))


@cache
def _of_all(using: str, model: Any, fields: tuple[str, ...]) -> str:
    return _sql(using, model.objects.values_list(*fields))


def _sql(using: str, rows: Any) -> str:
    return str(rows.order_by().query.get_compiler(using).as_sql()[0])
