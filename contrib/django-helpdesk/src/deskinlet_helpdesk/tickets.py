"""Writes one mail into django-helpdesk's models."""

from dataclasses import dataclass, field
from typing import Literal

from django.utils.translation import gettext as _
from helpdesk import settings as helpdesk_settings
from helpdesk.models import FollowUp, Queue, Ticket

from deskinlet.text import spellings
from deskinlet_helpdesk import comments, conversations, files, forwards, keys, lookups, people, queues
from deskinlet_hostapi import Forward, InboundMessage, Placement, Privacy, Stored

MAX_TITLE = 200
MAX_MESSAGE_ID = 256
NO_MESSAGE_ID = "<none@deskinlet.invalid>"
URGENT = {"high", "important", "1", "urgent"}

Reason = Privacy | Literal["report", "forward"]
WHY_PRIVATE: dict[Reason, str] = {
    "bounce": "it is a bounce",
    "report": "it is a report on a mail",
    "forward": "it is a forward among staff",
    "staff": "it answers a mail to staff",
    "aside": "the submitter is not on it",
}


@dataclass(frozen=True, kw_only=True)
class Filed(Stored):
    """Hands the rows on to `after_stored`, which would otherwise read them again."""

    followup: FollowUp = field(repr=False)
    is_forwarded: bool = False
    """Whether `@fwd` opened the ticket."""


def store(message: InboundMessage, placement: Placement) -> Filed:
    # Locked, because saving a follow-up writes the whole ticket back, over an Agent's change.
    found = conversations.find(placement.conversation_id, lock=True)
    private = _why_private(message, placement, found)
    forward = forwards.for_customer(message) if is_from_a_person(message) and private != "staff" else None
    if forward:
        if not (found and _stays_on(found, forward)):
            return _open_forwarded(message, forward)
        private = private or "forward"
    comment = comments.write(message, opens=not found, title_is_cut=not found and len(message.subject) > MAX_TITLE)
    ticket = found or _open(message, comment.markdown, private)
    followup = _received(ticket, message, private)
    _save(followup, message, comment, incoming=True)
    if is_from_a_person(message) and not private:
        people.add_ccs(ticket, message, placement if found else None)
    return Filed(conversations.id_of(ticket), created=found is None, entry_id=str(followup.pk), followup=followup)


def store_sent(message: InboundMessage, placement: Placement) -> Stored | None:
    if not (ticket := conversations.find(placement.conversation_id, lock=True)):
        return None
    private = _why_private(message, placement, ticket)
    recipients = sorted({each.address for each in (*message.to, *message.cc) if each.address})
    # Without a Message-ID, django-helpdesk shows it as outbound.
    title = _title(_("E-Mail Sent from the Mailbox"), private)
    followup = FollowUp(ticket=ticket, title=title, public=not private, email_recipients=recipients)
    _save(followup, message, comments.write(message, opens=False, title_is_cut=False), incoming=False)
    return Stored(conversations.id_of(ticket), entry_id=str(followup.pk))


def is_from_a_person(message: InboundMessage) -> bool:
    return message.kind == "human" and not message.spam


def _why_private(message: InboundMessage, placement: Placement, ticket: Ticket | None) -> Reason | None:
    if message.report and message.kind != "bounce":
        return "report"
    if ticket is None:
        # A deleted ticket has no customer, so every answer to it is an aside. The new one is for someone on the mail.
        return None if placement.private == "aside" else placement.private
    # The ticket was not locked when customer_of was asked, and may have been merged since.
    return placement.private or (None if people.has_submitter(message, ticket) else "aside")


def _stays_on(ticket: Ticket, forward: Forward) -> bool:
    """Whether an `@fwd` that belongs to this ticket opens no other."""
    is_authors = forward.author.address.lower() in spellings(ticket.submitter_email or "")
    return is_authors or bool(helpdesk_settings.QUEUE_EMAIL_BOX_UPDATE_ONLY)


def _open_forwarded(message: InboundMessage, forward: Forward) -> Filed:
    """The customer sees only her own subject and text. The mail that brought them becomes a private note."""
    text = comments.write_forwarded(forward, title_is_cut=len(forward.subject) > MAX_TITLE)
    ticket = _new(message, forward.subject, text, forward.author.address)
    title = _("E-Mail Received from {sender_email}").format(sender_email=forward.author.address)
    public = FollowUp(ticket=ticket, title=title[:MAX_TITLE], comment=text, public=True, message_id=NO_MESSAGE_ID)
    public.email_recipients = []
    public.save()
    note = _received(ticket, message, "forward")
    _save(note, message, comments.write(message, opens=True, title_is_cut=False), incoming=True)
    return Filed(conversations.id_of(ticket), created=True, entry_id=str(note.pk), followup=public, is_forwarded=True)


def _open(message: InboundMessage, description: str, private: Reason | None) -> Ticket:
    """The submitter and every CC can read a description, so private mail leaves neither."""
    if private:
        stand_in = f"{_received_title(message, private)}. Staff can read it on the ticket."
        return _new(message, message.subject, stand_in, None)
    return _new(message, message.subject, description, people.submitter_for(message))


def _new(message: InboundMessage, title: str, description: str, submitter: str | None) -> Ticket:
    """A new ticket, which is not saved yet. Saving a follow-up saves its ticket, so the first one will insert it."""
    urgent = URGENT & {message.headers.get(name, "").lower() for name in ("Priority", "Importance")}
    return Ticket(
        queue=lookups.get(Queue, queues.id_for(message)),
        title=title or _("Comment from e-mail"),
        description=description,
        submitter_email=submitter,
        priority=2 if urgent else 3,
    )


def _received(ticket: Ticket, message: InboundMessage, private: Reason | None) -> FollowUp:
    is_closed = ticket.status in helpdesk_settings.EMAIL_REOPEN_STATUSES
    if reopens := is_closed and is_from_a_person(message) and private != "staff":
        ticket.status = Ticket.REOPENED_STATUS
    # django-helpdesk shows a follow-up as inbound only if it has an id.
    message_id = message.message_id if 0 < len(message.message_id or "") <= MAX_MESSAGE_ID else NO_MESSAGE_ID
    return FollowUp(
        ticket=ticket,
        title=_received_title(message, private, reopens=reopens),
        public=not private,
        new_status=ticket.status if reopens else None,
        message_id=message_id,
        email_recipients=[],
    )


def _received_title(message: InboundMessage, private: Reason | None, *, reopens: bool = False) -> str:
    title = _("E-Mail Received from {sender_email}")
    if reopens:
        title = _("Ticket Re-Opened by E-Mail Received from {sender_email}")
    return _title(title.format(sender_email=message.author.address or _("Unknown Sender")), private)


def _title(event: str, private: Reason | None) -> str:
    why = f" (private, because {WHY_PRIVATE[private]})" if private else ""
    return event[: MAX_TITLE - len(why)] + why


def _save(followup: FollowUp, message: InboundMessage, comment: comments.Comment, *, incoming: bool) -> None:
    followup.comment = comment.markdown
    followup.save()
    keys.remember(message.key, followup)
    if helpdesk_settings.HELPDESK_ENABLE_ATTACHMENTS:
        bodies = files.bodies(message, whole_text=not comment.whole, incoming=incoming)
        for attachment in (*message.attachments, *bodies):
            files.attach(followup, attachment)
