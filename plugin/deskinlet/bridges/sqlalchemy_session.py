"""The ledger on a SQLAlchemy session."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import peewee
from sqlalchemy import Connection, event
from sqlalchemy.orm import Session, scoped_session

from deskinlet import log
from deskinlet.bridges import drivers
from deskinlet.bridges.dialects import borrowed_dialect
from deskinlet.bridges.savepoints import TransactionLost, around_hook
from deskinlet.bridges.sqlalchemy_changes import has_changes, watch_for_writes
from deskinlet.bridges.sqlalchemy_endings import call_later
from deskinlet.bridges.sqlalchemy_spare import spare_session
from deskinlet.database import Bridge, Cursor, HookBrokeTransaction, predates_gevent, refuse_to_end_transaction
from deskinlet.errors import SetupError

ENDINGS = ("commit", "rollback", "close", "invalidate", "reset")

_log_lost_operation = partial(log.warning, "operation-rolled-back")


@dataclass
class BufferedCursor:
    """A statement's result, read whole so that it outlives its transaction."""

    rowcount: int
    rows: Sequence[Any]
    lastrowid: int | None = None

    def fetchall(self) -> Sequence[Any]:
        return self.rows

    def __iter__(self) -> Iterator[Any]:
        return iter(self.rows)


class SqlAlchemyBridge(Bridge):
    """Runs the ledger's statements through the host's session.

    A session begins a transaction at its first statement and never ends one. So a ledger write commits the session,
    unless the host has changes in it. The write is then part of the host's transaction, as on any other bridge.
    """

    def __init__(self, session: Session | scoped_session[Any]) -> None:
        super().__init__()
        if not isinstance(session, Session | scoped_session):
            raise SetupError(
                f"bridges.sqlalchemy needs the session that your hooks write through, not a {type(session).__name__}. "
                "Make one with scoped_session(sessionmaker(engine))."
            )
        self._source = session
        self._watching = False
        watch_for_writes()
        # One plain Session serves all of a web server's threads.
        self._lock: AbstractContextManager[object] = (
            threading.RLock() if isinstance(session, Session) else nullcontext()
        )

    @property
    def _session(self) -> Session:
        if spare := self._spare:
            return spare
        if isinstance(self._source, Session):
            return self._source
        try:
            return self._source()  # type: ignore[no-any-return]
        except RuntimeError as error:
            raise SetupError(
                "The SQLAlchemy session is out of its scope. With Flask-SQLAlchemy, "
                "implement the host_context hook and return app.app_context() from it."
            ) from error

    @property
    def _spare(self) -> Session | None:
        return getattr(self._thread, "spare", None)

    @cached_property
    def dialect(self) -> peewee.Database:
        dialect = self._session.get_bind().dialect
        if dialect.paramstyle not in ("qmark", "format", "pyformat"):
            raise SetupError(f"The ledger cannot use the {dialect.driver} driver. Use sqlite3, psycopg or PyMySQL.")
        return borrowed_dialect(dialect.name, "?" if dialect.paramstyle == "qmark" else "%s", self)

    def execute(self, sql: str, params: Sequence[object] | None = ()) -> Cursor:
        with self._lock, self._around(sql):
            result = _connection_of(self._session).exec_driver_sql(sql, tuple(params or ()))
            if result.returns_rows:
                return BufferedCursor(result.rowcount, result.all())
            return BufferedCursor(result.rowcount, (), getattr(result, "lastrowid", None))  # psycopg has none.

    @contextmanager
    def _around(self, sql: str) -> Iterator[None]:
        session = self._session
        reading = sql.lstrip("(").startswith("SELECT")
        if self._ours or (reading and session.in_transaction()):
            yield
        elif reading:
            with session.begin():
                yield
        else:
            with self.transaction():
                yield

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock:
            session = self._session
            if self._ours:
                self._begin(session)
                with session.begin_nested():
                    yield
                return
            if not getattr(self._thread, "must_commit", False) and has_changes(session):
                with self.joining(), self.transaction():
                    yield
                call_later(session, _log_lost_operation, on_commit=False)
                return
            self._thread.open = True
            try:
                self._begin(session)
                yield
                session.commit()
            except BaseException:
                self._roll_back(session)
                raise
            finally:
                self._thread.open = False

    @contextmanager
    def guarded_savepoint(self) -> Iterator[None]:
        session, connection = self._session, self._session.connection()
        driver = _driver_of(connection)

        def only_in_transaction(*_: object) -> None:
            if drivers.has_no_transaction(driver):
                raise TransactionLost

        self._watch_siblings()
        with around_hook(_savepoint(session)), ExitStack() as stack:
            self._thread.storing = session
            stack.callback(setattr, self._thread, "storing", None)
            guards = {**dict.fromkeys(ENDINGS, refuse_to_end_transaction), "begin": _only_nested(session.begin)}
            for name, guard in guards.items():
                setattr(session, name, guard)
                stack.callback(delattr, session, name)
            event.listen(connection, "before_cursor_execute", only_in_transaction)
            stack.callback(event.remove, connection, "before_cursor_execute", only_in_transaction)
            yield
            session.flush()

    @contextmanager
    def as_the_hosts(self, if_lost: Callable[[], None]) -> Iterator[None]:
        """Write in the session's transaction, and leave the commit to the host even if it has only read so far."""
        with self._lock:
            is_ours = self._ours
            with self.joining():
                yield
            if not is_ours:
                call_later(self._session, if_lost, on_commit=False)

    def after_commit(self, call: Callable[[], None]) -> None:
        call_later(self._session, call, on_commit=True)

    def in_transaction(self) -> bool:
        return self._session.in_transaction()

    @contextmanager
    def job(self) -> Iterator[None]:
        """End a transaction in which the host has only read, and refuse one in which it has changes."""
        if not self.joined:
            with self._lock:
                if has_changes(self._session):
                    raise SetupError(
                        "Deskinlet commits its own work, but the host has changes in the session. "
                        "Commit or roll back before this call, and write nothing in host_context."
                    )
                self._end_transaction(commit=True)
        yield

    def lent_to_host(self) -> AbstractContextManager[object]:
        return self._committing(False)

    @contextmanager
    def outermost(self) -> Iterator[None]:
        """Work in a spare session while the host's has a transaction open, which is neither committed nor dropped."""
        _follow_gevent(self._source)
        with self._committing(True), ExitStack() as stack:
            with self._lock:
                if not (self.joined or self._spare) and self.in_transaction():
                    self._thread.spare = stack.enter_context(spare_session(self._source))
                    stack.callback(setattr, self._thread, "spare", None)
            yield

    @contextmanager
    def _committing(self, must_commit: bool) -> Iterator[None]:
        """Set whether our writes are committed whatever the session holds, as those of a job or a request must be."""
        before, self._thread.must_commit = getattr(self._thread, "must_commit", False), must_commit
        try:
            yield
        finally:
            self._thread.must_commit = before

    def _end_transaction(self, commit: bool) -> None:
        with self._lock:
            session = self._session
            try:
                if commit and session.in_transaction():
                    session.commit()
            finally:
                self._roll_back(session)

    def _watch_siblings(self) -> None:
        if not self._watching:
            self._watching = True
            event.listen(Session, "after_transaction_create", self._refuse_sibling)

    def _refuse_sibling(self, other: Session, _: object) -> None:
        """Refuse a second session in the hook, since what it writes would not be committed with the outcome."""
        storing: Session | None = getattr(self._thread, "storing", None)
        if storing is not None and other is not storing and other.bind in (storing.bind, storing.get_bind()):
            raise HookBrokeTransaction(
                "store_conversation used a second session, whose work the ledger cannot commit. Write through the "
                "session given to bridges.sqlalchemy. With Flask-SQLAlchemy, push no app context inside the hook."
            )

    @property
    def _ours(self) -> bool:
        return self.joined or getattr(self._thread, "open", False)

    @staticmethod
    def _roll_back(session: Session) -> None:
        try:
            session.rollback()
        except Exception:
            session.close()  # After a listener raised in mid-commit, a session can only be closed.

    @staticmethod
    def _begin(session: Session) -> None:
        connection = _connection_of(session)
        driver = _driver_of(connection)
        if connection.dialect.name == "sqlite":
            # By default sqlite3 begins only at the first write, and a savepoint before that survives a rollback.
            if not driver.in_transaction:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
        elif drivers.autocommits(driver):
            raise SetupError('The ledger needs transactions. Remove isolation_level="AUTOCOMMIT" from the engine.')


def _connection_of(session: Session) -> Connection:
    connection = session.connection()
    drivers.suit_pooler(_driver_of(connection))
    return connection


def _driver_of(connection: Connection) -> Any:
    return connection.connection.dbapi_connection


@contextmanager
def _savepoint(session: Session) -> Iterator[None]:
    savepoint = session.begin_nested()
    try:
        session.connection()  # Until a connection is asked for, the savepoint is not sent.
        yield
        # Unlike leaving a `with` block, this raises when a failed flush has already rolled the savepoint back.
        savepoint.commit()
    except Exception:
        savepoint.rollback()
        raise


def _follow_gevent(source: Any) -> None:
    """Give each greenlet its own session, if gevent patched the process after the `scoped_session` was made."""
    if isinstance(source, scoped_session) and predates_gevent(source.registry.registry):
        source.registry.registry = threading.local()


def _only_nested(begin: Callable[..., object]) -> Callable[..., object]:
    return lambda nested=False: begin(nested=True) if nested else refuse_to_end_transaction()
