"""Writes one mail into django-helpdesk's models."""

from dataclasses import dataclass, field

from django.contrib.auth import get_user_model
from django.utils.translation import gettext as _
from helpdesk import settings as helpdesk_settings
from helpdesk.models import FollowUp, Queue, Ticket

from deskinlet_helpdesk import comments, conversations, files, queues
from deskinlet_hostapi import InboundMessage, Placement, Stored

MAX_TITLE = 200
MAX_MESSAGE_ID = 256
MAX_CCS = 100
NO_MESSAGE_ID = "<none@deskinlet.invalid>"
URGENT = {"high", "important", "1", "urgent"}


@dataclass(frozen=True, kw_only=True)
class Filed(Stored):
    """Hands the rows on to `after_stored`, which would otherwise read them again."""

    followup: FollowUp = field(repr=False)


def store(message: InboundMessage, placement: Placement) -> Filed:
    # Locked, because saving a follow-up writes the whole ticket back, over an Agent's change.
    found = conversations.find(placement.conversation_id, lock=True)
    comment = comments.write(message, opens=not found, title_is_cut=not found and len(message.subject) > MAX_TITLE)
    ticket = found or _open(message, comment.markdown)
    followup = _follow_up(ticket, message, comment.markdown)
    if helpdesk_settings.HELPDESK_ENABLE_ATTACHMENTS:
        for attachment in (*message.attachments, *files.bodies(message, whole_text=not comment.whole)):
            files.attach(followup, attachment)
    _add_ccs(ticket, message, placement if found else None)
    return Filed(conversations.id_of(ticket), created=found is None, entry_id=str(followup.pk), followup=followup)


def is_from_a_person(message: InboundMessage) -> bool:
    return message.kind == "human" and not message.spam


def _open(message: InboundMessage, description: str) -> Ticket:
    submitter = message.reply_address.address
    urgent = URGENT & {message.headers.get(name, "").lower() for name in ("Priority", "Importance")}
    return Ticket.objects.create(
        queue=queues.for_source(message.source, Queue.objects.all()),
        title=message.subject or _("Comment from e-mail"),
        description=description,
        submitter_email=submitter if conversations.is_usable(submitter) else None,
        priority=2 if urgent else 3,
    )


def _follow_up(ticket: Ticket, message: InboundMessage, comment: str) -> FollowUp:
    title, new_status = _("E-Mail Received from {sender_email}"), None
    if ticket.status in helpdesk_settings.EMAIL_REOPEN_STATUSES and is_from_a_person(message):
        title = _("Ticket Re-Opened by E-Mail Received from {sender_email}")
        ticket.status = new_status = Ticket.REOPENED_STATUS
    # django-helpdesk shows a follow-up as inbound only if it has an id.
    message_id = message.message_id if 0 < len(message.message_id or "") <= MAX_MESSAGE_ID else NO_MESSAGE_ID
    return FollowUp.objects.create(
        ticket=ticket,
        title=title.format(sender_email=message.author.address or _("Unknown Sender"))[:MAX_TITLE],
        comment=comment,
        public=True,
        new_status=new_status,
        message_id=message_id,
        email_recipients=[],
    )


def _add_ccs(ticket: Ticket, message: InboundMessage, joined_by: Placement | None) -> None:
    """A CC may read what follows, so only someone who is on the ticket can bring one in."""
    copied = {each.address.lower(): each.address for each in (*message.to, *message.cc)}
    copied.pop(message.source.name.lower(), None)
    if not copied or not is_from_a_person(message) or message.authentication.dmarc == "fail":
        return
    known = conversations.participants(ticket)
    if joined_by and not _is_vouched_for(message, joined_by, known):
        return
    known |= queues.addresses()
    new = [address for key, address in copied.items() if key not in known and conversations.is_usable(address)]
    for address in new[:MAX_CCS]:
        users = list(get_user_model().objects.filter(email__iexact=address, is_active=True)[:2])
        ticket.ticketcc_set.create(email=address, user=users[0] if len(users) == 1 else None, can_view=True)


def _is_vouched_for(message: InboundMessage, placement: Placement, participants: set[str]) -> bool:
    # A tag and a From take no more than a guess.
    proven = placement.basis != "host" or message.authentication.dmarc == "pass"
    return proven and message.author.address.lower() in participants
