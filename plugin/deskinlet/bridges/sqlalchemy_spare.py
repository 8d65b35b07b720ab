"""A second session, for a request in which the host's own has a transaction open."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from sqlalchemy import Connection, event, pool
from sqlalchemy.orm import Session, scoped_session

from deskinlet.errors import SetupError

SINGLE = (pool.StaticPool, pool.SingletonThreadPool)  # These give every session of a thread the same connection.


@contextmanager
def spare_session(source: Session | scoped_session[Any]) -> Iterator[Session]:
    """Open a second session beside the host's.

    A `scoped_session` gives it to the hooks too, so that their work is committed without the host's.
    """
    hosts = source if isinstance(source, Session) else source()
    bind = hosts.get_bind()
    if _holds_the_only_connection(hosts):
        raise SetupError(
            "Deskinlet commits its own work, but the host has a transaction open on the only connection. "
            "Commit or roll back before Deskinlet's requests."
        )
    with ExitStack() as stack:
        if isinstance(source, Session):
            spare = Session(bind, join_transaction_mode=hosts.join_transaction_mode)
        else:
            spare = source.session_factory()
            source.registry.set(spare)
            stack.callback(source.registry.set, hosts)
        stack.enter_context(spare)
        if bind.dialect.name == "sqlite" and not (isinstance(bind, Connection) or isinstance(bind.pool, SINGLE)):
            _drop_read_lock_once_we_write(hosts, spare)
        yield spare


def _holds_the_only_connection(hosts: Session) -> bool:
    bind = hosts.get_bind()
    if isinstance(bind, Connection):
        return hosts.join_transaction_mode != "create_savepoint"  # A test's session never really commits.
    return isinstance(bind.pool, SINGLE) and getattr(_driver(hosts), "in_transaction", True)


def _drop_read_lock_once_we_write(hosts: Session, spare: Session) -> None:
    """Release the host's read lock when the spare session writes. Without WAL, SQLite commits only if nobody reads."""

    def after_statement(_connection: object, _cursor: object, sql: str, *_: object) -> None:
        if sql.startswith(("INSERT", "UPDATE", "DELETE")) and hosts.is_active and not hosts.in_nested_transaction():
            # There is one writer at a time, so the host's transaction has only read, and can begin anew.
            driver = _driver(hosts)
            if driver.in_transaction:
                driver.execute("ROLLBACK")
                driver.execute("BEGIN")

    def after_begin(_session: object, _transaction: object, connection: Connection) -> None:
        event.listen(connection, "after_cursor_execute", after_statement)

    event.listen(spare, "after_begin", after_begin)


def _driver(session: Session) -> Any:
    return session.connection().connection.dbapi_connection
