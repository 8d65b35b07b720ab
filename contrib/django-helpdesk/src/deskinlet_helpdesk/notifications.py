"""django-helpdesk's own mails and signals, once the commit has made them true."""

import html
from collections.abc import Iterator

from django.utils.safestring import mark_safe
from helpdesk.lib import safe_template_context
from helpdesk.models import FollowUp, Ticket
from helpdesk.signals import new_ticket_done, update_ticket_done
from helpdesk.templated_email import send_templated_mail

from deskinlet_helpdesk import queues, stamps, tickets
from deskinlet_hostapi import InboundMessage

AUTOMATIC = {"Auto-Submitted": "auto-replied", "X-Auto-Response-Suppress": "All", "Precedence": "auto_reply"}
# The name under which django-helpdesk's importer sends its signals, so that receivers need no change.
SENDER = "create_object_from_email_message"


def announce(message: InboundMessage, followup: FollowUp, *, created: bool) -> None:
    try:
        # Even an Agent's address may have an autoresponder, so a machine's mail sets off none.
        if tickets.is_from_a_person(message) and not message.rate_capped:
            _notify(followup, message, created)
    finally:
        if created:
            new_ticket_done.send(sender=SENDER, ticket=followup.ticket)
        else:
            update_ticket_done.send(sender=SENDER, followup=followup)


def _notify(followup: FollowUp, message: InboundMessage, created: bool) -> None:
    ticket, queue = followup.ticket, followup.ticket.queue
    if not (wanted := list(_audience(ticket, created, outsiders=message.may_auto_reply))):
        return
    passed = queues.addresses()
    if not message.may_auto_reply:
        passed |= {message.author.address.lower(), message.reply_address.address.lower()}
    context = safe_template_context(ticket)
    # django-helpdesk puts the comment in its HTML part unescaped, and makes a <br> of each CRLF.
    context["comment"] = mark_safe(html.escape(followup.comment, quote=False).replace("\n", "\r\n"))
    in_reply_to = None if followup.message_id == tickets.NO_MESSAGE_ID else followup.message_id

    sent, failures = [], []
    for address, template in wanted:
        if address.lower() in passed:
            continue
        passed.add(address.lower())
        headers = AUTOMATIC | stamps.reply_headers(ticket, queue, in_reply_to)
        try:
            if send_templated_mail(template, dict(context), [address], queue.from_address, extra_headers=headers):
                sent.append(address)
        except Exception as error:  # One refused address must not cost the others their mail.
            failures.append(error)
    followup.email_recipients = sorted(sent)
    FollowUp.objects.filter(pk=followup.pk).update(email_recipients=followup.email_recipients)
    if failures:
        raise failures[0]


def _audience(ticket: Ticket, created: bool, *, outsiders: bool) -> Iterator[tuple[str, str]]:
    """Addresses and their templates, as django-helpdesk's importer chooses them."""
    queue, event = ticket.queue, "newticket" if created else "updated"
    if outsiders and ticket.submitter_email:
        yield ticket.submitter_email, f"{event}_submitter"
    if not created and ticket.assigned_to and ticket.assigned_to.email:
        yield ticket.assigned_to.email, "updated_owner"
    copied = queues.listed(queue.new_ticket_cc) if created else []
    if created or queue.enable_notifications_on_email_events:
        copied += queues.listed(queue.updated_ticket_cc)
    if outsiders and queue.enable_notifications_on_email_events:
        copied += [cc.email_address for cc in ticket.ticketcc_set.select_related("user") if cc.email_address]
    for address in copied:
        yield address, f"{event}_cc"
