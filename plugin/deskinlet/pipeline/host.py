"""Calls the host's hooks for the rest of Deskinlet, and checks the type of each answer."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import peewee
import pluggy

from deskinlet.bridges.peewee_database import PeeweeBridge
from deskinlet.database import Bridge, PerThread
from deskinlet.errors import SetupError
from deskinlet.ledger.reply_tables import ReplyRow
from deskinlet.ledger.tables import SourceRow
from deskinlet.pipeline import plugins
from deskinlet.text import spellings
from deskinlet_hostapi import Alert, Destination, InboundMessage, Placement, RawMessage, SendResult, Stored, Suppress


@dataclass
class InHand:
    """The mail that this thread is delivering. When a hook calls `inlet.send`, this tells what the reply may answer."""

    message: InboundMessage | None = None
    placement: Placement | None = None
    """`message` and `placement` are None until the mail is being stored."""
    replies: dict[str, tuple[ReplyRow, bytes]] = field(default_factory=dict)
    """The replies that the hook has sent, by key. A separate ledger writes them later, with the mail's outcome."""

    @property
    def is_storing(self) -> bool:
        return self.message is not None

    def answered_by(
        self, recipients: Iterable[str], conversation_id: str, tenant: str, in_reply_to: str | None
    ) -> InboundMessage | None:
        """Return the mail in hand if a reply with these details answers it, and otherwise None.

        A new conversation's id is not known yet, so a reply also counts if it goes to somebody who is on the mail.
        """
        message, placement = self.message, self.placement
        if not (message and placement and message.message_id and message.source.tenant == tenant):
            return None
        if in_reply_to:
            return message if in_reply_to == message.message_id else None
        people = {spelling for each in message.participants for spelling in spellings(each.address)}
        is_there = placement.conversation_id == conversation_id or not people.isdisjoint(map(str.lower, recipients))
        return message if is_there and not placement.private else None


class Host(PerThread):
    def __init__(self, given: Iterable[object], bridge: Callable[[], Bridge]) -> None:
        super().__init__()
        self._bridge = bridge
        self._manager = plugins.register(given)
        self._hook = self._manager.hook
        self._after_stored = plugins.one_by_one(self._manager, "after_stored")

    def implementers(self, hook: str) -> list[str]:
        return plugins.implementers(self._manager, hook)

    def implements(self, hook: str) -> bool:
        return bool(getattr(self._hook, hook).get_hookimpls())

    @contextmanager
    def context(self, *, supplied: bool = False) -> Iterator[None]:
        """Enter each plugin's `host_context`, and have the bridge look after the connection, for a job or a command.

        With `supplied`, the caller has a context of its own and looks after its connection, so neither is done.
        """
        with self.plain_context(supplied=supplied), nullcontext() if supplied else self._bridge().job():
            yield

    @contextmanager
    def plain_context(self, *, supplied: bool = False) -> Iterator[None]:
        """Enter each plugin's `host_context`, unless this thread is in them already or the caller `supplied` one."""
        if getattr(self._thread, "inside", False):
            yield
            return
        with ExitStack() as stack:
            for context in () if supplied else reversed(self._hook.host_context()):
                stack.enter_context(context)
            self._thread.inside = True
            stack.callback(setattr, self._thread, "inside", False)
            yield

    @property
    def in_hand(self) -> InHand | None:
        return getattr(self._thread, "in_hand", None)

    @contextmanager
    def holding(self, in_hand: InHand | None) -> Iterator[None]:
        """Set the mail that `send` sees as in hand while hooks run. Hooks that come after the commit get None."""
        before, self._thread.in_hand = self.in_hand, in_hand
        try:
            yield
        finally:
            self._thread.in_hand = before

    def database(self) -> Bridge:
        """Call the hook `ledger_database`, and return a bridge to the database that it names."""
        with self.plain_context():
            database = self._hook.ledger_database()
        if isinstance(database, peewee.Proxy):
            database = database.obj
        if isinstance(database, peewee.SqliteDatabase | peewee.PostgresqlDatabase | peewee.MySQLDatabase):
            return PeeweeBridge(database)
        if isinstance(database, Bridge):
            return database
        raise SetupError(
            "ledger_database must return an initialised peewee database, deskinlet.bridges.django() or "
            f"deskinlet.bridges.sqlalchemy(session), not {type(database).__name__}."
        )

    def destination_of(self, recipient: str) -> Destination | None:
        if not self.implements("destination_of"):
            return Destination("")
        destination: Destination | None = self._call(self._hook.destination_of, recipient=recipient)
        _expect(destination, "destination_of", Destination, type(None))
        return destination

    def screen(self, raw: RawMessage) -> Suppress | None:
        """Call `on_raw_message`, and return the first plugin's wish to suppress the mail, or None."""
        vetoes: list[Suppress] = self._call(self._hook.on_raw_message, raw=raw) or []
        for veto in vetoes:
            _expect(veto, "on_raw_message", Suppress)
        return next(iter(vetoes), None)

    def decide(self, message: InboundMessage, suggested: Placement) -> Placement | Suppress:
        decision: Placement | Suppress | None = self._call(
            self._hook.decide_threading, message=message, suggested=suggested
        )
        if decision is None:
            return suggested
        _expect(decision, "decide_threading", Placement, Suppress)
        return decision

    def customer_of(self, conversation_id: str, tenant: str) -> list[str]:
        if not self.implements("customer_of"):
            return []
        with self._bridge().hook_call():  # The answer may be a query that has yet to run.
            answer = self._hook.customer_of(conversation_id=conversation_id, tenant=tenant) or ()
            addresses = [each for each in ([answer] if isinstance(answer, str) else answer) if each]
        if not all(isinstance(each, str) for each in addresses):
            raise TypeError("customer_of must return addresses as strings.")
        return [each.strip() for each in addresses]

    def store_attachments(self, message: InboundMessage) -> InboundMessage:
        if not message.attachments:
            return message
        attachments = tuple(
            replace(attachment, ref=self._call(self._hook.store_attachment, attachment=attachment, message=message))
            for attachment in message.attachments
        )
        return replace(message, attachments=attachments)

    def delete_attachments(self, source: SourceRow, provider_id: str) -> None:
        self._call(self._hook.delete_attachments, key=source.key(provider_id), tenant=source.tenant)

    def store(self, message: InboundMessage, placement: Placement) -> Stored:
        stored: Stored = self._hook.store_conversation(message=message, placement=placement)
        _expect(stored, "store_conversation", Stored)
        return stored

    def store_sent(self, message: InboundMessage, placement: Placement) -> Stored | None:
        stored: Stored | None = self._hook.store_sent(message=message, placement=placement)
        _expect(stored, "store_sent", Stored, type(None))
        return stored

    def after_stored(self, message: InboundMessage, stored: Stored) -> Iterator[Exception]:
        """Call each plugin's `after_stored`, and yield the exceptions that they raise.

        The hook is never retried, so one plugin's failure must not keep the others from running.
        """
        for hook in self._after_stored:
            try:
                with self.holding(None):
                    self._call(hook, message=message, stored=stored)
            except Exception as error:
                yield error

    def send_result(self, result: SendResult) -> None:
        self._hook.on_send_result(result=result)

    def alert(self, alert: Alert) -> None:
        self._call(self._hook.on_alert, alert=alert)

    def _call(self, hook: pluggy.HookCaller, **arguments: object) -> Any:
        if not hook.get_hookimpls():
            return None
        with self._bridge().hook_call():
            return hook(**arguments)


def _expect(answer: object, hook: str, *types: type) -> None:
    if not isinstance(answer, types):
        raise TypeError(f"{hook} must return {' or '.join(t.__name__ for t in types)}, not {type(answer).__name__}.")
