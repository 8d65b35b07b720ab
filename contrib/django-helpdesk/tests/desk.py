"""Mail for tests, and what people do at the desk."""

import uuid
from email import message_from_bytes
from email.message import EmailMessage

from django.core import mail
from helpdesk.models import FollowUp, FollowUpAttachment, Queue, Ticket

from deskinlet.testing import deliver

SUPPORT = "support@example.com"
CUSTOMER = "customer@example.org"
COLLEAGUE = "colleague@example.org"
STRANGER = "stranger@example.net"


def letter(subject="Help", *, author=CUSTOMER, body="Can you help?", html=None, files=None, dmarc=None, **headers):
    """`dmarc` is Gmail's verdict. Other headers are written like `Reply_To=`."""
    letter = EmailMessage()
    if dmarc:
        letter["Authentication-Results"] = f"mx.google.com; dmarc={dmarc} header.from=example.org"
    fields = {"From": author, "To": SUPPORT, "Subject": subject, "Message_ID": f"<{uuid.uuid4().hex}@example.org>"}
    for name, value in (fields | headers).items():
        if value is not None:
            letter[name.replace("_", "-")] = value
    letter.set_content(body)
    if html:
        letter.add_alternative(html, subtype="html")
    for name, data in (files or {}).items():
        letter.add_attachment(data, "application", "octet-stream", filename=name)
    return bytes(letter)


def on_the_wire(sent):
    return sent.message().as_bytes(linesep="\r\n")


def answer_to(sent, subject="Another subject", **fields):
    """Only its token can place it."""
    return letter(subject, In_Reply_To=" ".join(message_from_bytes(on_the_wire(sent))["Message-ID"].split()), **fields)


def receive(inlet, data, **options):
    """The ticket in which a live mail ends up."""
    delivery = deliver(inlet, data, **options)
    assert (delivery.state, delivery.error) == ("stored", None)
    return FollowUp.objects.get(pk=delivery.entry_id).ticket


def old_ticket(queue, *, message_id=None, **fields):
    ticket = Ticket.objects.create(queue=queue, **{"title": "Old", "submitter_email": CUSTOMER, **fields})
    ticket.followup_set.create(comment="From before", message_id=message_id)
    return ticket


def billing(**fields):
    return Queue.objects.create(title="Billing", slug="billing", email_address="billing@example.com", **fields)


def change(row, **fields):
    type(row).objects.filter(pk=row.pk).update(**fields)
    row.refresh_from_db()


def reply(agent, ticket, comment="Have you tried again?", **fields):
    """An Agent answers on the ticket's page. Returns the mails that go out."""
    mail.outbox.clear()
    form = {"comment": comment, "public": "1", "new_status": ticket.status, "title": ticket.title, "owner": -1}
    form |= {"priority": ticket.priority, "queue": ticket.queue_id, **fields}
    assert agent.post(f"/tickets/{ticket.pk}/update/", form).status_code == 302
    return list(mail.outbox)


def recipients():
    return sorted(address for sent in mail.outbox for address in sent.recipients())


def ccs(ticket):
    return sorted(cc.email for cc in ticket.ticketcc_set.all())


def each_file(ticket):
    for row in FollowUpAttachment.objects.filter(followup__ticket=ticket):
        with row.file.open("rb") as file:
            yield row.filename, file.read()


def files_of(ticket):
    return dict(each_file(ticket))
