"""What the ledger needs of a database connection, whoever owns it."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NoReturn, Protocol

import peewee

from deskinlet.errors import Fault, SetupError


class Cursor(Protocol):
    @property
    def rowcount(self) -> int: ...

    @property
    def lastrowid(self) -> int | None:
        """Only read after an INSERT on SQLite and MySQL."""

    def fetchall(self) -> Sequence[Any]: ...


class HookBrokeTransaction(Fault):
    pass


class PerThread:
    """Makes `_thread` local to a greenlet too, if gevent patches the process after it was built."""

    def __init__(self) -> None:
        self._local = threading.local()

    @property
    def _thread(self) -> threading.local:
        if type(self._local) is not threading.local:  # gevent has replaced that class.
            self._local = threading.local()
        return self._local


def predates_gevent(local: object) -> bool:
    """Such a thread-local is shared by all requests. gunicorn's --preload builds the app before it patches."""
    return not isinstance(local, threading.local) and any(each.__module__ == "_thread" for each in type(local).__mro__)


class Bridge(PerThread, ABC):
    """A connection that the ledger's statements and transactions run on."""

    shared = True
    """Whether the host stores its conversations through the same connection."""

    @property
    @abstractmethod
    def dialect(self) -> peewee.Database:
        """The peewee database that builds the statements."""

    @abstractmethod
    def execute(self, sql: str, params: Sequence[object] = ()) -> Cursor: ...

    @abstractmethod
    def transaction(self) -> AbstractContextManager[object]:
        """A transaction, or a savepoint inside one."""

    @abstractmethod
    def guarded_savepoint(self) -> AbstractContextManager[object]:
        """A savepoint in which the host cannot commit, and which raises unless all of it can be committed.

        Should the database roll the whole transaction back, nothing that the host writes afterwards is committed.
        """

    @abstractmethod
    def in_transaction(self) -> bool: ...

    @abstractmethod
    def _end_transaction(self, commit: bool) -> None: ...

    @contextmanager
    def hook_call(self) -> Iterator[None]:
        """Around a hook other than `store_conversation`. What it leaves open is committed, unless it raises."""
        if self.joined or self.in_transaction():
            with self.transaction():
                yield
            return
        try:
            yield
        except BaseException:
            self._end_transaction(commit=False)
            raise
        self._end_transaction(commit=True)

    def as_the_hosts(self, if_lost: Callable[[], None]) -> AbstractContextManager[object]:
        """Around our statements for a host's call, which belong to its transaction if it has one.

        `if_lost` is called if they are rolled back where the host may not have known that one was open.
        """
        return nullcontext()

    def after_commit(self, call: Callable[[], None]) -> None:
        """Call this once the present transaction has committed. Where nothing tells of that, it is called now."""
        call()

    def job(self) -> AbstractContextManager[object]:
        """Around a job or command, in which the connection is ours. In a request it is the host's."""
        return nullcontext()

    def lent_to_host(self) -> AbstractContextManager[object]:
        """Around the host's own code inside `inlet.working()`. What that changes is the host's to commit."""
        return nullcontext()

    @contextmanager
    def outermost(self) -> Iterator[None]:
        """A job or request whose commits must be real, since we acknowledge mail on their strength."""
        if self.in_transaction() and not self.joined:
            raise SetupError(
                "Deskinlet commits its own work, but the host has a transaction open around it. "
                "Open none in host_context, nor around Deskinlet's requests."
            )
        yield

    @contextmanager
    def joining(self) -> Iterator[None]:
        """Work inside a transaction of the host's, or of a test's, and leave it open."""
        was_joined, self._thread.joined = self.joined, True
        try:
            yield
        finally:
            self._thread.joined = was_joined

    @property
    def joined(self) -> bool:
        return getattr(self._thread, "joined", False)


def refuse_to_end_transaction(*args: object, **kwargs: object) -> NoReturn:
    raise HookBrokeTransaction(
        "store_conversation tried to begin or end the transaction that it shares with the ledger. Remove the commit, "
        "rollback, close or begin: Deskinlet commits when the hook returns, and rolls back when it raises."
    )
