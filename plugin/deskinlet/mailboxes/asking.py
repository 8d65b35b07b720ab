"""Asks a provider while a person waits. A command may wait as long as it takes, and a web page only for seconds."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from time import monotonic
from typing import Protocol, TypeVar

from deskinlet.ledger import Ledger
from deskinlet.ledger.tables import MailboxRow
from deskinlet.mailboxes.budget import NoBudget
from deskinlet.mailboxes.readers import Readers
from deskinlet.mailboxes.refs import earliest_live
from deskinlet.transports.reader import Account, Provider, Reader, Unreachable

T = TypeVar("T")


class Ask(Protocol):
    def __call__(self, question: Callable[[Reader], T], /) -> T: ...


@contextmanager
def asking(ledger: Ledger, readers: Readers, mailbox: MailboxRow, timeout: float | None) -> Iterator[Ask]:
    """Open a reader, and yield a function that takes a question, calls it with the reader, and returns the answer.

    `timeout` is in seconds, for all the questions together. With None, each waits for quota and is retried.
    """
    kind = ledger.sources.get(mailbox.source_id).kind
    if timeout is None:
        with readers.open(kind, mailbox) as reader:
            yield lambda question: readers.patiently(partial(question, reader))
        return
    # The reader's thread cannot use the request's connection, so no quota is booked and no new token is saved.
    credentials = readers.keys.unseal(mailbox.credentials or "")
    account = Account(mailbox.address, credentials, earliest_live(mailbox), NoBudget())
    with _briefly(readers.provider(kind), account, timeout) as ask:
        yield ask


@contextmanager
def _briefly(provider: Provider, account: Account, seconds: float) -> Iterator[Ask]:
    """Open a reader in a thread of its own, which can be left behind, since a stalled call cannot be ended."""
    thread, stack, deadline = ThreadPoolExecutor(1), ExitStack(), monotonic() + seconds
    opened = thread.submit(lambda: stack.enter_context(closing(provider.reader(account))))

    def ask(question: Callable[[Reader], T]) -> T:
        try:
            return thread.submit(lambda: question(opened.result())).result(deadline - monotonic())
        except TimeoutError:
            raise Unreachable(f"The provider took more than {seconds:g} seconds.") from None

    try:
        yield ask
    finally:
        thread.submit(stack.close)
        thread.shutdown(wait=False)
