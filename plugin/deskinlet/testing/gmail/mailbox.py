"""What can happen to a mailbox: mail arrives, and its owner sends, files and deletes."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from itertools import count

from deskinlet.mail import received
from deskinlet.testing.gmail.account import Account
from deskinlet.testing.gmail.context import Context
from deskinlet.testing.gmail.history import History
from deskinlet.testing.gmail.messages import (
    Message,
    Messages,
    milliseconds,
    with_gmail_message_id,
    with_gmail_received,
)
from deskinlet.testing.gmail.pubsub import Subscription
from deskinlet.testing.gmail.watch import Watch
from deskinlet.testing.outgoing import Outgoing

SYSTEM_LABELS = (
    *("INBOX", "SENT", "DRAFT", "SPAM", "TRASH", "CHAT", "UNREAD", "STARRED", "IMPORTANT"),
    *(f"CATEGORY_{name}" for name in ("PERSONAL", "SOCIAL", "PROMOTIONS", "UPDATES", "FORUMS")),
)


class Mailbox(Account):
    def __init__(self, context: Context, address: str, subscription: Subscription) -> None:
        super().__init__(context, address)
        self.messages = Messages()
        self.history = History(context)
        self.watch = Watch(context)
        self.outgoing: list[Outgoing] = []
        """The mail that was sent through the API, oldest first."""
        self.label_names: dict[str, str] = {}
        """The names of the owner's own labels, by their ids."""
        self.aliases: dict[str, bool] = {}
        """Whether each address under "Send mail as" is verified."""
        self._label_numbers = count(1)
        self._subscription = subscription

    @property
    def head(self) -> int:
        return self.history.head

    @property
    def watching(self) -> bool:
        return self.watch.live

    def raw(self, id: str) -> bytes:
        return self.messages.by_id[id].data

    def labels(self, id: str) -> tuple[str, ...]:
        return self.messages.by_id[id].labels

    def thread_of(self, id: str) -> str:
        return self.messages.by_id[id].thread

    def add_label(self, name: str) -> str:
        """Create a label, and return its id."""
        with self._context.lock:
            self.label_names[id := f"Label_{next(self._label_numbers)}"] = name
            return id

    def add_alias(self, address: str, *, verified: bool = True) -> None:
        """Add an address under "Send mail as". Gmail replaces any From that is not verified there."""
        self.aliases[address.lower()] = verified

    def history_id_of(self, id: str) -> int:
        """The id of the record that added a message."""
        return self.messages.by_id[id].added_in

    def receive(
        self,
        data: bytes,
        *,
        labels: Iterable[str] = ("INBOX", "UNREAD"),
        at: datetime | None = None,
        push: bool = True,
        in_history: bool = True,
        id: str | None = None,
    ) -> str:
        """Take a mail in, now or `at` another time, and return its id."""
        at = at or self._context.clock.now()
        if self._context.quirks.dated_by_sender:
            data = with_gmail_received(data, self.address, at)
            at = received.by_author(received.top_fields(data)) or at
        return self._add(data, tuple(labels), at, push=push, in_history=in_history, id=id)

    def send(self, data: bytes, *, replace_message_id: bool = True, to_self: bool = False) -> str:
        """Add the copy that Gmail keeps of a mail which the owner sent."""
        if replace_message_id:
            data = with_gmail_message_id(data)
        return self._add(data, ("SENT", "INBOX", "UNREAD") if to_self else ("SENT",))

    def save_draft(self, data: bytes, replaces: str | None = None) -> str:
        """Save a draft as a new message, delete the one that it `replaces`, and return the new id."""
        with self._context.lock:
            if replaces:
                self.delete(replaces)
            return self._add(data, ("DRAFT",))

    def schedule(self, data: bytes, at: datetime) -> str:
        """Add a mail that is to go out at `at`. It waits for `send_scheduled`, whatever the clock says."""
        quirks = self._context.quirks
        with self._context.lock:
            id = self._add(data, tuple(quirks.scheduled_labels), at if quirks.scheduled_future_date else None)
            self.messages.by_id[id].scheduled = True
            return id

    def send_scheduled(self, id: str) -> str:
        """Send a scheduled mail now, and return the id of the sent copy."""
        with self._context.lock:
            message = self._present(id)
            if self._context.quirks.scheduled_send_changes_id:
                self.delete(id)
                return self.send(message.data, replace_message_id=False)
            message.scheduled = False
            self.messages.redate(message, milliseconds(self._context.clock.now()))
            self.relabel(id, add=["SENT"], remove=set(message.labels) - {"SENT"})
            return id

    def relabel(self, id: str, add: Iterable[str] = (), remove: Iterable[str] = (), in_history: bool = True) -> None:
        with self._context.lock:
            message = self._present(id)
            before, unwanted = message.labels, set(remove)
            added = tuple(label for label in add if label not in before)
            removed = tuple(label for label in before if label in unwanted)
            if not added and not removed:
                return
            message.labels = tuple(label for label in before if label not in unwanted) + added
            if in_history:
                self._record_relabelling(message, added, removed)
            else:
                message.changed_in = self.history.advance()
            self._changed(before + added)

    def delete(self, id: str, in_history: bool = True) -> None:
        """Delete for good. Moving to Trash is a `relabel`."""
        with self._context.lock:
            message = self._present(id)
            self.messages.delete(message)
            if in_history:
                self.history.write("messageDeleted", message)
            else:
                self.history.advance()
            self._changed(message.labels)

    def hide(self, id: str, seconds: float) -> None:
        """Make messages.get answer 404 for a while. History and search still name the message."""
        self._present(id).hidden_until = self._context.clock.now() + timedelta(seconds=seconds)

    def expire_history(self) -> None:
        """Make every history id given out so far answer 404. A head read afterwards works."""
        with self._context.lock:
            self.history.expire()

    @contextmanager
    def one_record(self) -> Iterator[None]:
        """Put all the changes made inside into a single history record. Calls to the simulator wait meanwhile."""
        with self._context.lock, self.history.one_record():
            yield

    def push(self) -> None:
        """Queue a push, even if the mailbox is not watched or pushes are being dropped."""
        with self._context.lock:
            self._subscription.queue(self.address, self.head)

    def notify(self) -> None:
        """Queue a push, unless the rate limit or `drop_pushes` loses it."""
        if self.watch.admit_push() and not self._subscription.loses_one():
            self.push()

    def _changed(self, labels: tuple[str, ...]) -> None:
        if self.watch.covers(labels):
            self.notify()

    def _present(self, id: str) -> Message:
        message = self.messages.by_id.get(id)
        if message is None or message.deleted:
            raise KeyError(f"{self.address} holds no message {id}")
        return message

    def _add(
        self,
        data: bytes,
        labels: tuple[str, ...],
        at: datetime | None = None,
        *,
        push: bool = True,
        in_history: bool = True,
        id: str | None = None,
    ) -> str:
        with self._context.lock:
            message = self._store(data, labels, at, id)
            if in_history:
                self._record_arrival(message)
            else:
                message.added_in = message.changed_in = self.history.advance()
            if push:
                self._changed(message.labels)
            return message.id

    def _store(self, data: bytes, labels: tuple[str, ...], at: datetime | None, id: str | None) -> Message:
        serial = len(self.messages.by_id)
        if id is None:
            # A hash repeats from run to run, and gives a client no order to lean on.
            scope = "" if self._context.quirks.ids_shared_across_mailboxes else self.address
            id = "1" + hashlib.sha256(f"{scope}/{serial}".encode()).hexdigest()[:15]
        if id in self.messages.by_id:
            raise ValueError(f"{self.address} has already used the id {id}")
        message = Message(id, serial, data, labels, milliseconds(at or self._context.clock.now()))
        self.messages.add(message)
        return message

    def _record_arrival(self, message: Message) -> None:
        quirks, labels = self._context.quirks, message.labels
        in_two_records = quirks.self_mail_in_two_records and {"SENT", "INBOX"} <= set(labels)
        if in_two_records:
            message.labels = ("SENT",)
        as_label = quirks.send_as_label_event and message.labels == ("SENT",)
        kind, changed = ("labelAdded", message.labels) if as_label else ("messageAdded", ())
        self.history.write(kind, message, changed)
        message.added_in = message.changed_in
        if quirks.repeat_history_ids:
            self.history.write(kind, message, changed)
        if in_two_records:
            message.labels = labels
            self.history.write("labelAdded", message, tuple(label for label in labels if label != "SENT"))

    def _record_relabelling(self, message: Message, added: tuple[str, ...], removed: tuple[str, ...]) -> None:
        with self.history.one_record():
            if added:
                self.history.write("labelAdded", message, added)
            if removed:
                self.history.write("labelRemoved", message, removed)
        if self._context.quirks.unspam_adds_message and {"SPAM", "TRASH"} & set(removed):
            self.history.write("messageAdded", message)
