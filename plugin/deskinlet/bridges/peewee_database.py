"""The ledger on a peewee database: the host's, or one of its own."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from typing import Any

import peewee
from playhouse import db_url
from playhouse.pool import PooledDatabase

from deskinlet.bridges import drivers
from deskinlet.bridges.peewee_guard import Guard
from deskinlet.bridges.savepoints import around_hook, keeping_the_cause
from deskinlet.database import Bridge, Cursor, predates_gevent
from deskinlet.errors import SetupError

HOOK_SAVEPOINT = "deskinlet_hook"


class PeeweeBridge(Bridge):
    def __init__(self, database: peewee.Database, *, shared: bool = True) -> None:
        super().__init__()
        self.shared = shared
        self._db: Any = database
        self._sqlite = isinstance(database, peewee.SqliteDatabase)
        self._pid = os.getpid()
        self._guard = Guard.of(database)

    @property
    def dialect(self) -> peewee.Database:
        self._connect()
        return self._db  # type: ignore[no-any-return]

    def execute(self, sql: str, params: Sequence[object] = ()) -> Cursor:
        self._connect()
        try:
            # peewee's execute_sql would log every parameter, and so the mail, at DEBUG.
            cursor = self._db.cursor()
            cursor.execute(sql, params)
        except Exception:
            self._drop_broken_connection()
            raise
        return cursor  # type: ignore[no-any-return]

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._connect()
        try:
            # `atomic` would not know of a transaction that the host began by hand, and would commit it.
            if self.in_transaction():
                with self._db.savepoint():
                    yield
                return
            # SQLite refuses, without waiting, a reader that turns writer while another writes.
            block = self._db.atomic("IMMEDIATE") if self._sqlite else self._db.atomic()
            with keeping_the_cause(block):
                yield
        except Exception:
            self._drop_broken_connection()
            raise

    @contextmanager
    def guarded_savepoint(self) -> Iterator[None]:
        # With peewee's random names, the database would compile two new statements for each mail.
        with around_hook(peewee._savepoint(self._db, HOOK_SAVEPOINT)), self._guard.watching():
            yield

    def after_commit(self, call: Callable[[], None]) -> None:
        try:
            self._db.after_commit(call)
        except (AttributeError, ValueError):  # peewee 3 has no such method, and it refuses under manual_commit.
            call()

    def in_transaction(self) -> bool:
        return bool(self._db.in_transaction()) or self._begun()

    @contextmanager
    def outermost(self) -> Iterator[None]:
        _follow_gevent(self._db)
        borrowed = isinstance(self._db, PooledDatabase) and self._db.is_closed()
        try:
            with super().outermost():
                yield
        finally:
            if borrowed and not self._db.in_transaction():
                self._db.close()

    def _end_transaction(self, commit: bool) -> None:
        while self._db.in_transaction():
            self._db.pop_transaction()
        if self._begun():
            ending = self._db.transaction()
            (ending.commit if commit else ending.rollback)(begin=False)
        if not commit:
            self._drop_broken_connection()

    def _begun(self) -> bool:
        """Whether the driver has a transaction open. peewee itself keeps no record of a bare `db.begin()`."""
        if self._db.is_closed():
            return False
        connection = self._db.connection()
        if self._sqlite:
            return bool(connection.in_transaction)
        if isinstance(self._db, peewee.PostgresqlDatabase):
            return connection.info.transaction_status in (2, 3)  # libpq: in a transaction, in a failed one
        return bool(getattr(connection, "server_status", 0) & 1) and connection.open

    def _connect(self) -> None:
        if self._pid != os.getpid():
            self._pid = os.getpid()
            if not self._db.in_transaction():
                self._db._state.reset()  # The socket is the parent's.
        driver = self._db.connection()  # It connects, if need be.
        if not self._sqlite:
            drivers.suit_pooler(driver)

    def _drop_broken_connection(self) -> None:
        if not self._db.in_transaction() and not self._db.is_connection_usable():
            with suppress(peewee.PeeweeException):
                self._db.close()


def _follow_gevent(database: Any) -> None:
    """Give each greenlet its own connection, if gevent patched the process after the database was made.

    Otherwise all requests share one connection, and two that connect at once stop the process for ever.
    """
    if predates_gevent(database._state):
        database._state = type("ConnectionLocal", (peewee._ConnectionState, threading.local), {})()
        database._lock = threading.Lock()


def own_database(url: str) -> PeeweeBridge:
    """A bridge to the database that DESKINLET_DATABASE_URL names, which the ledger has to itself."""
    scheme, _, rest = url.partition("://")
    scheme = {"postgres": "postgresql", "mariadb": "mysql"}.get(scheme, scheme)
    options: dict[str, Any] | None = {
        "sqlite": {"pragmas": {"journal_mode": "wal", "synchronous": "full"}, "timeout": 30},
        "postgresql": {"connect_timeout": 10},
        # The default level locks the gaps between rows, on which two sources would deadlock.
        "mysql": {"init_command": "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"},
    }.get(scheme)  # type: ignore[assignment]
    if scheme == "postgresql" and find_spec("psycopg"):
        scheme = "psycopg3"  # Before peewee 4, "postgresql" means psycopg2 alone.
    try:
        if options is not None:
            database = db_url.connect(f"{scheme}://{rest}", unquote_password=True, unquote_user=True, **options)
            if database.database:  # peewee 3 lets the name be left out.
                return PeeweeBridge(database, shared=False)
    except ValueError:
        pass  # Its text would show the password.
    raise SetupError(
        "DESKINLET_DATABASE_URL must look like sqlite:///ledger.db, "
        "postgresql://user:password@host/name or mysql://user:password@host/name."
    )
