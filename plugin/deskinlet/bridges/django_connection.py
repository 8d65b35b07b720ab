"""The ledger on one of Django's connections."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any

import peewee
from django.db import connections, transaction

from deskinlet.bridges.dialects import borrowed_dialect
from deskinlet.database import Bridge, Cursor, HookBrokeTransaction


class DjangoBridge(Bridge):
    def __init__(self, using: str) -> None:
        super().__init__()
        self._using = using

    @property
    def _connection(self) -> Any:
        return connections[self._using]

    @cached_property
    def dialect(self) -> peewee.Database:
        return borrowed_dialect(self._connection.vendor, "%s", self)

    def execute(self, sql: str, params: Sequence[object] | None = ()) -> Cursor:
        self._drop_broken_connection()
        connection = self._connection
        # Not the cursor that DEBUG gives, which keeps and logs every parameter, and so the mail.
        cursor = connection.make_cursor(connection.cursor().cursor)
        cursor.execute(sql, params or ())
        return cursor  # type: ignore[no-any-return]

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._drop_broken_connection()
        connection = self._connection
        connection.ensure_connection()
        with ExitStack() as stack:
            if connection.vendor == "sqlite":
                # SQLite refuses, without waiting, a reader that turns writer while another writes.
                stack.callback(setattr, connection, "transaction_mode", connection.transaction_mode)
                connection.transaction_mode = "IMMEDIATE"
            stack.enter_context(transaction.atomic(self._using))
            yield

    @contextmanager
    def guarded_savepoint(self) -> Iterator[None]:
        # Django itself refuses a commit in here, but it would roll a spoilt block back without a word.
        with transaction.atomic(self._using):
            yield
            if self._connection.needs_rollback:
                raise HookBrokeTransaction(
                    "store_conversation swallowed a database error, so Django will not commit its work. "
                    "Let the error out, or catch it around a transaction.atomic() block of its own."
                )

    def in_transaction(self) -> bool:
        self._drop_broken_connection()
        return not self._connection.get_autocommit()

    def _end_transaction(self, commit: bool) -> None:
        connection = self._connection
        while connection.atomic_blocks:
            connection.needs_rollback |= not commit
            connection.atomic_blocks[-1].__exit__(None, None, None)
        if self.in_transaction():
            (connection.commit if commit else connection.rollback)()
            connection.set_autocommit(True)

    def _drop_broken_connection(self) -> None:
        connection = self._connection
        if connection.errors_occurred and not connection.in_atomic_block:
            if connection.connection is not None and not connection.is_usable():
                connection.close()
            connection.errors_occurred = False
