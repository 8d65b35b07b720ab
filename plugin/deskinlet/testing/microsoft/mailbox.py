"""What can happen to a mailbox: mail arrives, and its owner sends, files and deletes."""

import secrets
from datetime import datetime, timedelta

from deskinlet.testing.microsoft import mime
from deskinlet.testing.microsoft.account import Account, Kind
from deskinlet.testing.microsoft.context import Context
from deskinlet.testing.microsoft.delta import Links
from deskinlet.testing.microsoft.notifications import Event, Notifications, Subscription
from deskinlet.testing.microsoft.store import RECOVERABLE, Change, ChangeType, Folder, Message, Store, Upload, opaque
from deskinlet.testing.outgoing import Outgoing


class Mailbox(Account):
    """An Exchange mailbox. Name a message by its immutable id, and a folder by well-known name, display name or id."""

    def __init__(self, context: Context, address: str, kind: Kind, notifications: Notifications) -> None:
        super().__init__(context, address, kind)
        self.store = Store(context, address)
        self.links = Links(context)
        self.listings: dict[str, list[Message]] = {}
        """The messages of each listing by its $skiptoken. They are kept only if the quirk `pages_shift` is off."""
        self.uploads: dict[str, Upload] = {}
        self.outgoing: list[Outgoing] = []
        """The mail that was sent through Graph, oldest first."""
        self._notifications = notifications

    def raw(self, id: str) -> bytes:
        """The mail's bytes, as Graph's `$value` gives them."""
        message, how = self._message(id), self._context.quirks.rebuilt_mime
        if how == "never":
            return message.data
        return mime.rebuilt(message.data, secrets.token_hex(16) if how == "anew" else opaque(message.id, 32))

    def default_id(self, id: str) -> str:
        return self._message(id).default_id

    def folder_id(self, folder: str) -> str:
        return self._folder(folder).id

    def folder_of(self, id: str) -> str:
        folder = self._message(id).folder
        return folder.well_known or folder.name

    def is_read(self, id: str) -> bool:
        return self._message(id).read

    def ids_in(self, folder: str) -> list[str]:
        """The mail that a folder holds, in the order in which the mailbox got it."""
        with self._context.lock:
            found = self._folder(folder)
            return [each.id for each in self.store.messages.values() if each.folder is found]

    # Mail

    def receive(
        self,
        data: bytes,
        *,
        folder: str = "inbox",
        at: datetime | None = None,
        origin: mime.Origin = "outside",
        verdict: str = "pass",
        encrypted: bool = False,
        push: bool = True,
        in_delta: bool = True,
        id: str | None = None,
    ) -> str:
        """Take a mail in, now or `at` another time, and return its id."""
        quirks = self._context.quirks
        if len(data) > quirks.largest_mail:
            raise ValueError(f"Exchange would bounce this mail: it is over {quirks.largest_mail:,} bytes.")
        at = at or self._context.clock.now()
        data = mime.wrapped(data) if encrypted and quirks.encrypted_as_wrapper else data
        data = mime.taken_in(data, origin, verdict, at, quirks)
        return self._add(data, folder, at, push=push, in_delta=in_delta, id=id)

    def send(self, data: bytes, *, as_mime: bool = False) -> str:
        """Add the copy that Sent Items keeps. Exchange gives a Message-ID of its own to mail that is sent as JSON."""
        if not (as_mime and self._context.quirks.mime_send_keeps_message_id):
            data = mime.with_exchange_message_id(data)
        return self.file_copy(data)

    def file_copy(self, data: bytes) -> str:
        """Add a mail to Sent Items, with the Message-ID that it has."""
        if self._context.quirks.stamps_sent_mail:
            data = mime.submitted(data, self._context.clock.now())
        return self._add(data, "sentitems")

    def save_draft(self, data: bytes) -> str:
        return self._add(data, "drafts", draft=True)

    def send_draft(self, id: str) -> str:
        with self._context.lock:
            if self._context.quirks.sent_draft_changes_id:
                data = self._message(id).data
                self.delete(id)
                return self._add(data, "sentitems")
            message = self._message(id)
            message.draft, message.received = False, self._context.clock.now().replace(microsecond=0)
            return self.move(id, "sentitems")

    def move(self, id: str, folder: str, *, push: bool = True, in_delta: bool = True) -> str:
        """File a mail, and return its id, which a restore from the recoverable items may change."""
        with self._context.lock:
            message, target = self._message(id), self._folder(folder)
            if message.folder.well_known == RECOVERABLE and self._context.quirks.restore_changes_id:
                restored = self.copy(id, folder, push=push, in_delta=in_delta)
                self.delete(id)
                return restored
            self._record("deleted", message, push=push)
            self.store.place(message, target)
            self._record("created", message, push=push, in_delta=in_delta, moved=True)
            return message.id

    def copy(self, id: str, folder: str, *, push: bool = True, in_delta: bool = True) -> str:
        """Add the same mail again with its arrival time, as an export and import does, and return the new id."""
        message = self._message(id)
        return self._add(message.data, folder, message.received, draft=message.draft, push=push, in_delta=in_delta)

    def mark_read(self, id: str, read: bool = True) -> None:
        with self._context.lock:
            self._message(id).read = read
            self._record("updated", self._message(id))

    def delete(self, id: str) -> None:
        """Delete a mail for good.

        A user's Delete is a `move` to `deleteditems`, and with Shift to `recoverableitemsdeletions`.
        """
        with self._context.lock:
            self._record("deleted", message := self._message(id))
            self.store.remove(message)

    def hide(self, id: str, seconds: float) -> None:
        """Answer 404 for this mail for a while, as if it were still in transit."""
        self._message(id).hidden_until = self._context.clock.now() + timedelta(seconds=seconds)

    # Folders

    def add_folder(self, name: str, parent: str = "msgfolderroot", *, hidden: bool = False) -> str:
        with self._context.lock:
            return self.store.add_folder(name, self._folder(parent), hidden=hidden).id

    def move_folder(self, folder: str, parent: str) -> None:
        """Move a folder with its mail. Only the delta of folders reports this."""
        with self._context.lock:
            moved = self._folder(folder)
            moved.parent = self._folder(parent)
            self.store.folder_changes.append(moved)

    def empty_folder(self, folder: str) -> None:
        """Move a folder's mail to the recoverable items, as Outlook does with Junk and Deleted Items."""
        with self._context.lock:
            for id in self.ids_in(folder):
                self.move(id, RECOVERABLE)

    def delete_folder(self, folder: str) -> None:
        """Delete a folder for good, with its mail and the folders below it."""
        with self._context.lock:
            doomed = self._folder(folder)
            for child in [each for each in self.store.folders.values() if each.parent is doomed]:
                self.delete_folder(child.id)
            for message in [each for each in self.store.messages.values() if each.folder is doomed]:
                self.delete(message.id)
            self.store.folder_changes.append(self.store.folders.pop(doomed.id))

    def expire_delta(self) -> None:
        """Make every link that delta has given out answer with a reset."""
        with self._context.lock:
            self.links = Links(self._context)

    # Subscriptions and grants

    @property
    def subscriptions(self) -> list[Subscription]:
        return self._notifications.live(self)

    def lifecycle(self, event: Event, *, announce: bool = True) -> None:
        """Make a lifecycle event happen to each subscription.

        Depending on the event, it pauses until it is renewed, is removed, or loses the pushes that wait for it.
        """
        with self._context.lock:
            for subscription in self.subscriptions:
                self._notifications.lifecycle(subscription, event, announce)

    def silence(self) -> None:
        """Make the present subscriptions stop pushing for good. They stay listed, and can be renewed."""
        for subscription in self.subscriptions:
            subscription.silent = True

    def revoke(self, *, announce: bool = True) -> None:
        """End this user's tokens, and the subscriptions that were made with them."""
        with self._context.lock:
            self.revocations += 1
            for subscription in self._notifications.live():
                if subscription.user is self:
                    self._notifications.lifecycle(subscription, "subscriptionRemoved", announce)

    def remove_consent(self) -> None:
        """Withdraw what this user has granted the application so far."""
        with self._context.lock:
            self.revoke()
            self.consents_removed = self.revocations

    def _add(
        self,
        data: bytes,
        folder: str,
        at: datetime | None = None,
        *,
        draft: bool = False,
        push: bool = True,
        in_delta: bool = True,
        id: str | None = None,
    ) -> str:
        with self._context.lock:
            message = self.store.add(data, self._folder(folder), at or self._context.clock.now(), id)
            message.draft = draft
            self._record("created", message, push=push, in_delta=in_delta)
            return message.id

    def _record(
        self, type: ChangeType, message: Message, *, push: bool = True, in_delta: bool = True, moved: bool = False
    ) -> None:
        now = self._context.clock.now()
        message.version += 1
        # A change that delta misses does not move lastModifiedDateTime either.
        if type == "updated" or (type == "created" and in_delta and self._context.quirks.filing_is_a_modification):
            message.modified = now.replace(microsecond=0)
        change = Change(type, message, message.default_id, now, moved)
        if in_delta:
            message.folder.changes.append(change)
        if push:
            self._notifications.changed(self, message.folder, change)

    def _message(self, id: str) -> Message:
        if (message := self.store.message(id)) is None:
            raise ValueError(f"{self.address} has no message with the id {id}.")
        return message

    def _folder(self, key: str) -> Folder:
        named = (folder for folder in self.store.folders.values() if folder.name == key)
        if (folder := self.store.folder(key) or next(named, None)) is None:
            raise ValueError(f"{self.address} has no folder {key!r}. Make it with add_folder().")
        return folder
