"""Tells whether a session's transaction holds work of the host's, which is not ours to commit.

Any read begins a transaction, and a host that has only read will never commit it. So being open is not enough.
"""

import re
from weakref import WeakSet

from sqlalchemy import Connection, Engine, event
from sqlalchemy.orm import Session, SessionTransaction, SessionTransactionOrigin

_WRITE = re.compile(
    r"(?:\s|/\*.*?\*/|--[^\n]*)*+(?:WITH\b.*?[()]\s*)?(?:INSERT|UPDATE|DELETE|MERGE|REPLACE|CALL)\s", re.I | re.S
)
_have_written: WeakSet[Connection] = WeakSet()


def watch_for_writes() -> None:
    """Note from now on which connections write, since SQLAlchemy itself remembers only what it has flushed."""
    if not event.contains(Engine, "before_cursor_execute", _note_write):
        event.listen(Engine, "before_cursor_execute", _note_write)
        event.listen(Session, "after_begin", _forget_writes)


def has_changes(session: Session) -> bool:
    """Say whether the host has begun the session's transaction on purpose, or has changed anything in it."""
    transaction = session.get_transaction()
    if transaction is None or not session.is_active:
        return False
    if isinstance(session.get_bind(), Connection) and session.join_transaction_mode == "create_savepoint":
        return False  # It is a test's session, whose commits only end a savepoint.
    return bool(
        transaction.origin is not SessionTransactionOrigin.AUTOBEGIN
        or session.in_nested_transaction()
        or _has_changed_objects(session, transaction)
        or session.connection() in _have_written
    )


def _has_changed_objects(session: Session, transaction: SessionTransaction) -> bool:
    # A flush may have come before we began to watch, and only these private records tell of it.
    flushed = transaction._new or transaction._dirty or transaction._deleted
    return bool(flushed or session.new or session.deleted or any(map(session.is_modified, session.dirty)))


def _note_write(connection: Connection, _cursor: object, sql: str, *_: object) -> None:
    if _WRITE.match(sql):
        _have_written.add(connection)


def _forget_writes(_session: Session, transaction: SessionTransaction, connection: Connection) -> None:
    if transaction.parent is None:
        _have_written.discard(connection)
