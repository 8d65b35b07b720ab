"""`inlet.send`: finishes a reply, and writes it so that it commits with the host's own work."""

import json
import secrets
from collections.abc import Callable
from email.message import EmailMessage
from email.utils import format_datetime
from functools import partial
from hashlib import sha256
from typing import NamedTuple

from deskinlet import log
from deskinlet.clock import Clock
from deskinlet.errors import DeskinletError, SetupError
from deskinlet.ledger import Ledger
from deskinlet.ledger.reply_tables import Addressee, ReplyRow
from deskinlet.mail import digest_of_content, drafts, header_of, thread_index
from deskinlet.mail.drafts import Draft
from deskinlet.mail.ids import read_ids
from deskinlet.pipeline.host import Host, InHand
from deskinlet.sending.ways import Way
from deskinlet.settings import Settings
from deskinlet.text import base_address, storable
from deskinlet_hostapi import Headers

Stamp = Callable[..., dict[str, str]]
"""`inlet.reply_headers`."""


class Parent(NamedTuple):
    """The mail that a reply answers."""

    message_id: str | None = None
    header: Headers = Headers([])
    provider_id: str | None = None
    """Its id at the source through which the reply goes, if it came there."""
    delivered_to: str | None = None
    private: str | None = None


class Outbox:
    def __init__(self, ledger: Ledger, host: Host, settings: Settings, clock: Clock, stamp: Stamp) -> None:
        self._ledger = ledger
        self._host = host
        self._settings = settings
        self._clock = clock
        self._stamp = stamp

    def send(
        self, mail: EmailMessage | bytes, conversation_id: str, source: str, tenant: str, id: str | None, **marks: bool
    ) -> tuple[str, bool]:
        """Queue a reply, and return its key and whether it is new. `marks` are `private` and `auto_reply`."""
        in_hand = self._host.in_hand
        if in_hand and not in_hand.is_storing:
            raise SetupError(
                "send cannot be called before store_conversation, since the mail may yet be tried again. "
                "Call it there, in store_sent or in after_stored."
            )
        key, draft = _key(tenant, id), drafts.read_draft(mail)
        with self._ledger.bridge.as_the_hosts(partial(log.warning, "reply-rolled-back", key=key)):
            self._ledger.write_first()
            way = Way.of(self._ledger, source, tenant)
            way.require_right(self._settings)
            reply, data = self._finish(draft, way, conversation_id, in_hand, marks)
            copied = draft.copied
            del draft  # Its body may be large, and `data` holds that too.
            reply.update_from({"reply_key": key, "given_id": id})
            if id is not None:
                reply.fingerprint = _fingerprint(reply, copied, data)
            return key, self._write(reply, data, in_hand)

    def _finish(
        self, draft: Draft, way: Way, conversation_id: str, in_hand: InHand | None, marks: dict[str, bool]
    ) -> tuple[ReplyRow, bytes]:
        """Add the fields that thread a reply, and From and Date where it lacks them."""
        given = Headers(draft.thread.items())
        answered = next(iter(read_ids(given, "in-reply-to")), None)
        parent = self._parent(draft, way, conversation_id, answered, in_hand)
        replaced = read_ids(given, "message-id")
        cited = [each for each in read_ids(given, "references") if each not in replaced]
        # An Agent's answer cites a private token, which is not for the readers of a public reply.
        if not cited and (marks["private"] or parent.private != "staff"):
            cited = list(read_ids(parent.header, "references"))
        added = self._stamp(
            conversation_id,
            tenant=way.source.tenant,
            in_reply_to=answered or parent.message_id,
            references=cited,
            **marks,
        )
        author = self._author(draft, way, parent)
        added |= {"From": author, "Date": format_datetime(self._clock.now())}
        if index := thread_index.following(parent.header.get("thread-index")):
            added["Thread-Index"] = index
        data = draft.finished(added)
        if len(data) > way.largest_reply:
            raise DeskinletError(_too_large(len(data), way))
        reply = ReplyRow(
            source_id=way.source.id,
            conversation_id=conversation_id,
            private=marks["private"],
            message_id=str(added["Message-ID"]),
            answers=parent.provider_id,
            author=author,
            recipients=json.dumps([Addressee(each) for each in draft.recipients]),
            subject=storable(draft.subject, 1000),
        )
        return reply, data

    def _parent(
        self, draft: Draft, way: Way, conversation_id: str, answered: str | None, in_hand: InHand | None
    ) -> Parent:
        """The mail that In-Reply-To names, or else the conversation's latest public one, which may be in hand."""
        source = way.source
        if in_hand and (message := in_hand.answered_by(draft.recipients, conversation_id, source.tenant, answered)):
            provider_id = message.raw.provider_id if message.source == source.value else None
            private = in_hand.placement.private if in_hand.placement else None
            return Parent(message.message_id, header_of(message.raw.data), provider_id, message.delivered_to, private)
        if not (row := self._ledger.replies.parent_in(source.tenant, conversation_id, answered)):
            return Parent()
        header = header_of(self._ledger.contents.opening(row.id) if row.size else b"")
        provider_id = row.provider_id if row.source_id == source.id else None
        return Parent(row.message_id, header, provider_id, row.delivered_to, row.private)

    def _author(self, draft: Draft, way: Way, parent: Parent) -> str:
        """The address in From. It must be a desk address of the tenant's, and is the source's own by default."""
        own = [way.mailbox.address] if way.mailbox else [way.source.name, *(way.source.ours or "").split()]
        own = list(filter(base_address, own))
        authors = draft.authors or own[:1] or tuple(filter(None, [parent.delivered_to]))
        if not authors:
            raise DeskinletError("That source has no address of its own. Give the mail a desk address in From.")
        if others := [each for each in authors if each.lower() not in own]:
            ours = self._ledger.desks.of(way.source).ours
            if stranger := next((each for each in others if not ours.is_desk(each)), None):
                raise DeskinletError(
                    f'{stranger} is no desk address of that tenant. Add yours with "deskinlet source ours".'
                )
        if way.source.kind == "microsoft" and authors[0].lower() not in own:
            raise DeskinletError("Microsoft sends only from the mailbox's own address. Put that in From, or omit From.")
        return drafts.ascii_address(authors[0])

    def _write(self, reply: ReplyRow, data: bytes, in_hand: InHand | None) -> bool:
        replies, key = self._ledger.replies, reply.reply_key
        if in_hand and not self._ledger.bridge.shared:
            earlier = in_hand.replies[key][0] if key in in_hand.replies else replies.with_key(key)
            if earlier is None:
                in_hand.replies[key] = reply, data
        else:
            with self._ledger.transaction():
                earlier = None if replies.add(reply, data) else replies.with_key(key, latest=True)
        if earlier and earlier.fingerprint != reply.fingerprint:
            raise DeskinletError(
                "A reply with this id has another conversation, other recipients or another text. Give each its own id."
            )
        return earlier is None


def _key(tenant: str, id: str | None) -> str:
    if id is None:
        return f"reply-{secrets.token_hex(16)}"
    if not (isinstance(id, str) and 0 < len(id) <= 255 and id == storable(id)):
        raise DeskinletError("A reply's id is a string of 1 to 255 characters. Pass str(id), or leave it out.")
    return f"reply-{sha256(json.dumps([tenant, id]).encode()).hexdigest()[:32]}"


def _fingerprint(reply: ReplyRow, copied: frozenset[tuple[str, str]], data: bytes) -> str:
    """Return a digest that is equal for one reply that was composed twice, though its boundaries and Date differ."""
    recipients = sorted(each.address.lower() for each in reply.addressees)
    facts = [reply.conversation_id, reply.private, recipients, reply.subject, digest_of_content(data), *sorted(copied)]
    return sha256(json.dumps(facts).encode()).hexdigest()


def _too_large(size: int, way: Way) -> str:
    sizes = f"The mail has {size / 2**20:.1f} MB, and that source can send {way.largest_reply / 2**20:.1f} MB."
    needs_drafts = way.source.kind == "microsoft" and way.mailbox and not way.mailbox.may_modify
    return sizes + (" Larger mail goes as a draft, if you connect the mailbox with --modify." if needs_drafts else "")
