"""Calls back when a session's present transaction commits, or when what was written in it is lost."""

from collections.abc import Callable
from typing import NamedTuple

from sqlalchemy import event
from sqlalchemy.orm import Session, SessionTransaction

KEY = "deskinlet.callbacks"


class Callback(NamedTuple):
    within: SessionTransaction | None
    """The innermost savepoint, or the transaction, in which it was asked for."""
    on_commit: bool
    call: Callable[[], None]


def call_later(session: Session, call: Callable[[], None], *, on_commit: bool) -> None:
    """Call back once: after the commit if `on_commit`, and otherwise if the present work is rolled back."""
    if KEY not in session.info:
        session.info[KEY] = []
        event.listen(session, "after_commit", _committed)
        event.listen(session, "after_soft_rollback", _rolled_back)
        event.listen(session, "after_transaction_end", _ended)
    callback = Callback(session.get_nested_transaction() or session.get_transaction(), on_commit, call)
    if callback not in session.info[KEY][-1:]:  # One operation asks at each of its statements.
        session.info[KEY].append(callback)


def _committed(session: Session) -> None:
    if not session.in_nested_transaction():  # A savepoint's release fires this too.
        _fire(session, lambda _: True, committed=True)


def _rolled_back(session: Session, transaction: SessionTransaction) -> None:
    _fire(session, lambda callback: _lies_in(callback.within, transaction), committed=False)


def _ended(session: Session, transaction: SessionTransaction) -> None:
    """Count the work as lost if its session is closed, which fires no rollback event."""
    if transaction.parent is None:
        _fire(session, lambda _: True, committed=False)


def _lies_in(inner: SessionTransaction | None, outer: SessionTransaction) -> bool:
    return inner is not None and (inner is outer or _lies_in(inner.parent, outer))


def _fire(session: Session, is_over: Callable[[Callback], bool], *, committed: bool) -> None:
    callbacks = session.info[KEY]
    session.info[KEY] = [each for each in callbacks if not is_over(each)]
    for each in filter(is_over, callbacks):
        if each.on_commit == committed:
            each.call()
