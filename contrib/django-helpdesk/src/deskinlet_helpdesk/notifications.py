"""django-helpdesk's own mails and signals, once the commit has made them true."""

import html

from django.utils.functional import SimpleLazyObject
from django.utils.safestring import mark_safe
from helpdesk.lib import safe_template_context
from helpdesk.models import FollowUp, Queue, Ticket
from helpdesk.signals import new_ticket_done, update_ticket_done
from helpdesk.templated_email import send_templated_mail

from deskinlet_helpdesk import audience, lookups, people, stamps, tickets
from deskinlet_hostapi import InboundMessage

AUTOMATIC = {"Auto-Submitted": "auto-replied", "X-Auto-Response-Suppress": "All", "Precedence": "auto_reply"}
# The name under which django-helpdesk's importer sends its signals, so that receivers need no change.
SENDER = "create_object_from_email_message"


class LazyTicket:
    """A ticket for a template. What is slow to work out, and is seldom shown, waits until it is shown."""

    def __init__(self, ticket: Ticket) -> None:
        self._ticket = ticket
        self.get_status = SimpleLazyObject(lambda: str(ticket.get_status))
        self.get_status_display = SimpleLazyObject(ticket.get_status_display)
        self.get_priority_display = SimpleLazyObject(ticket.get_priority_display)
        self.staff_url = SimpleLazyObject(lambda: ticket.staff_url)

    def __getattr__(self, name: str) -> object:
        return getattr(self._ticket, name)


def notify(message: InboundMessage, filed: tickets.Filed) -> None:
    followup = filed.followup
    try:
        if not filed.created:
            followup.ticket.queue = lookups.get(Queue, followup.ticket.queue_id)
        if templates := audience.of(filed, message):
            _send(followup, templates)
    finally:
        if filed.created:
            new_ticket_done.send(sender=SENDER, ticket=followup.ticket)
        else:
            update_ticket_done.send(sender=SENDER, followup=followup)


def _send(followup: FollowUp, templates: dict[str, str]) -> None:
    ticket, queue = followup.ticket, followup.ticket.queue
    to_submitter_alone = templates.keys() == {ticket.submitter_email}
    staff = set() if to_submitter_alone else people.staff(ticket, queue)
    comment = followup.comment if followup.public else f"{followup.title}:\n\n{followup.comment}"
    context = safe_template_context(LazyTicket(ticket)) | {"private": not followup.public}
    # django-helpdesk puts the comment in its HTML part unescaped, and makes a <br> of each CRLF.
    context["comment"] = mark_safe(html.escape(comment, quote=False).replace("\n", "\r\n"))
    in_reply_to = None if followup.message_id == tickets.NO_MESSAGE_ID else followup.message_id

    sent, failures = [], []
    for address, template in templates.items():
        private = not followup.public or address.lower() in staff
        headers = stamps.stamp(AUTOMATIC, ticket, queue, in_reply_to, private=private)
        try:
            if send_templated_mail(template, dict(context), [address], queue.from_address, extra_headers=headers):
                sent.append(address)
        except Exception as error:  # One refused address must not cost the others their mail.
            failures.append(error)
    followup.email_recipients = sorted(sent)
    lookups.update(followup, "email_recipients")
    if failures:
        raise failures[0]
