import pytest
from django.core import mail
from django.db import connection, transaction
from django.test import override_settings
from django.test.utils import CaptureQueriesContext
from helpdesk import settings as helpdesk_settings
from helpdesk.models import EmailTemplate, FollowUp, IgnoreEmail, Ticket

from deskinlet.testing import deliver
from tests.desk import (
    COLLEAGUE,
    CUSTOMER,
    STRANGER,
    SUPPORT,
    answer_to,
    billing,
    ccs,
    change,
    letter,
    receive,
)


def test_mail_opens_a_ticket_in_the_queue_with_the_sources_address(inlet, agent):
    queue = billing()
    copied = f"{COLLEAGUE}, {COLLEAGUE.upper()}, Agent@example.com, {CUSTOMER}, {queue.email_address}"
    data = letter("Invoice", Cc=copied, Importance="High", Message_ID="<one@example.org>")
    ticket = receive(inlet, data, source="Billing@Example.com")

    assert (ticket.queue, ticket.title, ticket.submitter_email, ticket.priority) == (queue, "Invoice", CUSTOMER, 2)
    followup = ticket.followup_set.get()
    assert ticket.description == followup.comment == "Can you help?"
    assert (followup.message_id, followup.direction) == ("<one@example.org>", "inbound")
    assert {cc.email.lower(): cc.user for cc in ticket.ticketcc_set.all()} == {
        COLLEAGUE: None,
        "agent@example.com": agent.user,
    }


@pytest.mark.parametrize(
    ("to", "slug"),
    [
        ("Billing@example.com", "billing"),
        ("billing+web@example.com", "billing"),
        ("support+web@example.com", "support"),
        ("info@example.com", "support"),
    ],
)
def test_mail_to_an_alias_goes_to_its_queue_and_no_desk_address_is_a_cc(inlet, gmail_mailbox, to, slug):
    billing()
    gmail_mailbox.receive(letter(To=to, Cc=f"{COLLEAGUE}, billing+copy@example.com"))
    inlet.jobs.run_once()
    ticket = Ticket.objects.get()
    assert (ticket.queue.slug, ccs(ticket)) == (slug, [COLLEAGUE])


def test_alias_leads_to_no_other_tenants_queue(inlet, queue):
    with override_settings(DESKINLET_HELPDESK_TENANTS={"billing": "acme"}):
        assert receive(inlet, letter(To=billing().email_address)).queue == queue


def test_branch_without_a_queue_of_its_own_goes_by_the_address(inlet):
    queue = billing()
    assert receive(inlet, letter(To=queue.email_address), source="north", kind="relay").queue == queue


def test_relay_branch_goes_to_the_queue_with_its_name_as_slug(inlet):
    queue = billing()
    assert receive(inlet, letter(), source="billing", kind="relay").queue == queue


@pytest.mark.parametrize("queues", [0, 2])
def test_mail_waits_until_exactly_one_queue_has_the_address(inlet, inlet_clock, queue, queues):
    other = billing()
    change(other if queues else queue, email_address=SUPPORT if queues else None)
    delivery = deliver(inlet, letter())
    assert SUPPORT in delivery.error
    assert ("Leave it on one" if queues else "Give it to one") in delivery.error

    inlet_clock.advance(days=5)
    inlet.jobs.run_once()
    assert inlet.deliveries.get(delivery.key).state == "accepted"
    assert not inlet.status().ok

    change(queue, email_address=SUPPORT)
    change(other, email_address=None)
    inlet_clock.advance(minutes=1)
    inlet.jobs.run_once()
    assert Ticket.objects.get().queue == queue


def test_contact_forms_ticket_belongs_to_the_reply_address(inlet):
    ticket = receive(inlet, letter(author="form@example.com", Reply_To=CUSTOMER))
    assert (ticket.submitter_email, ccs(ticket)) == (CUSTOMER, [])


@pytest.mark.parametrize("author", [None, f'"a,{STRANGER},b"@example.org', f"{'a' * 300}@example.org"])
def test_unusable_sender_gets_a_ticket_but_no_mail(inlet, author):
    ticket = receive(inlet, letter(None, author=author, Message_ID=None))
    followup = ticket.followup_set.get()
    assert (ticket.submitter_email, followup.direction, mail.outbox) == (None, "inbound", [])
    assert ticket.title
    assert len(followup.title) <= 200


def test_subject_too_long_for_a_title_stands_in_the_description(inlet):
    subject = "word " * 60 + "end"
    ticket = receive(inlet, letter(subject))
    assert len(ticket.title) == 200
    assert subject in ticket.description


@pytest.mark.parametrize(
    ("headers", "labels", "status"),
    [
        ({}, [], Ticket.REOPENED_STATUS),
        ({"Auto_Submitted": "auto-replied"}, [], Ticket.CLOSED_STATUS),
        ({"Precedence": "bulk"}, [], Ticket.CLOSED_STATUS),
        ({}, ["SPAM"], Ticket.CLOSED_STATUS),
    ],
)
def test_only_a_person_reopens_a_ticket(inlet, headers, labels, status):
    ticket = receive(inlet, letter())
    change(ticket, status=Ticket.CLOSED_STATUS)
    joined = receive(inlet, answer_to(mail.outbox[0], **headers), labels=labels)
    assert (joined, joined.status) == (ticket, status)
    assert joined.followup_set.last().new_status == (status if status == Ticket.REOPENED_STATUS else None)


def test_only_the_helpdesks_reopen_statuses_reopen(inlet):
    change(receive(inlet, letter()), status=Ticket.RESOLVED_STATUS)
    assert receive(inlet, answer_to(mail.outbox[0])).status == Ticket.RESOLVED_STATUS


def test_answer_follows_a_chain_of_merges(inlet):
    first, second, third = (receive(inlet, letter()) for _ in range(3))
    change(first, merged_to=second)
    change(second, merged_to=third)
    assert receive(inlet, answer_to(mail.outbox[0])) == third


def test_ring_of_merges_does_not_hang(inlet):
    first, second = (receive(inlet, letter()) for _ in range(2))
    change(first, merged_to=second)
    change(second, merged_to=first)
    assert receive(inlet, answer_to(mail.outbox[0])) in (first, second)


def test_token_does_not_open_another_ticket_with_the_same_number(inlet, queue):
    """As after a restore, or in another installation with the same keys."""
    number = receive(inlet, letter()).pk
    Ticket.objects.all().delete()
    Ticket.objects.create(pk=number, queue=queue, title="Someone else's", submitter_email=STRANGER)

    ticket = receive(inlet, answer_to(mail.outbox[0]))
    assert ticket.pk != number
    assert receive(inlet, answer_to(mail.outbox[0])) == ticket


@pytest.mark.parametrize(
    ("rule", "author", "ignored"),
    [
        (CUSTOMER, "Customer@Example.org", True),
        ("*@example.org", CUSTOMER, True),
        ("customer@*", CUSTOMER, True),
        ("*@*", None, True),
        ("*@example.org", STRANGER, False),
        ("*@example.org", None, False),
        ("no-at-sign", CUSTOMER, False),
    ],
)
def test_ignore_rule_suppresses_mail_until_it_is_released(inlet, rule, author, ignored):
    IgnoreEmail.objects.create(name="Rule", email_address=rule)
    delivery = deliver(inlet, letter(author=author))
    if ignored:
        assert (delivery.state, delivery.reason, Ticket.objects.count()) == ("suppressed", "ignore-rule", 0)
        inlet.deliveries.release(delivery.key)
        inlet.jobs.run_once()
    assert Ticket.objects.count() == 1


def test_ignore_rule_holds_in_its_own_queues_only(inlet):
    IgnoreEmail.objects.create(name="Rule", email_address=CUSTOMER).queues.add(billing())
    assert deliver(inlet, letter()).state == "stored"
    assert deliver(inlet, letter(To="billing@example.com"), source="billing@example.com").state == "suppressed"
    assert deliver(inlet, letter(To="billing@example.com")).state == "suppressed"


def test_update_only_desk_takes_answers_and_suppresses_the_rest(inlet, monkeypatch):
    ticket = receive(inlet, letter())
    monkeypatch.setattr(helpdesk_settings, "QUEUE_EMAIL_BOX_UPDATE_ONLY", True)
    assert receive(inlet, answer_to(mail.outbox[0])) == ticket
    assert deliver(inlet, letter()).reason == "update-only"
    ticket.delete()
    assert deliver(inlet, answer_to(mail.outbox[0])).reason == "update-only"


def test_only_a_participant_adds_a_cc(inlet):
    ticket = receive(inlet, letter())
    assert receive(inlet, answer_to(mail.outbox[0], author=STRANGER, Cc=STRANGER)) == ticket
    assert receive(inlet, answer_to(mail.outbox[0], Cc=STRANGER, dmarc="fail"), kind="gmail") == ticket
    assert receive(inlet, answer_to(mail.outbox[0], Cc=COLLEAGUE)) == ticket
    assert ccs(ticket) == [COLLEAGUE]


def test_new_mail_costs_six_of_the_helpdesks_queries_at_most_and_two_for_its_key(inlet):
    with transaction.atomic(), CaptureQueriesContext(connection) as queries:
        assert deliver(inlet, letter(Precedence="bulk")).state == "stored"
    for_the_key = sum("helpdesk_mailkey" in query["sql"] for query in queries)
    assert for_the_key == 2
    assert 0 < sum("helpdesk_" in query["sql"] for query in queries) - for_the_key <= 6


def test_debug_keeps_no_mail_in_memory_after_a_job(inlet):
    with override_settings(DEBUG=True):
        assert deliver(inlet, letter()).state == "stored"
        assert not [query for query in connection.queries if "Can you help?" in query["sql"]]


def test_worker_heeds_conn_max_age_between_jobs(inlet):
    deliver(inlet, letter())
    inlet.jobs.run_once()
    assert connection.connection is None
    assert FollowUp.objects.count() == 1


def test_administrators_changes_hold_for_the_very_next_mail(inlet, queue):
    receive(inlet, letter())
    change(queue, email_address="old@example.com")
    change(other := billing(), email_address=SUPPORT)
    shown = "{{ ticket.get_status }} {{ ticket.get_status|upper }}{% if ticket.get_status == 'Open' %}!{% endif %}"
    EmailTemplate.objects.filter(template_name="newticket_submitter").update(plain_text=shown)

    assert receive(inlet, letter()).queue == other
    assert mail.outbox[-1].body.startswith("Open OPEN!")

    IgnoreEmail.objects.create(name="Customer", email_address=CUSTOMER)
    assert deliver(inlet, letter()).reason == "ignore-rule"


def test_a_template_can_show_all_that_is_worked_out_late(inlet, queue):
    shown = "{{ ticket.get_status_display }}|{{ ticket.get_priority_display|upper }}|{{ ticket.staff_url }}|"
    EmailTemplate.objects.filter(template_name="newticket_submitter").update(plain_text=shown)

    ticket = receive(inlet, letter())

    assert mail.outbox[-1].body.startswith(f"Open|3. NORMAL|{ticket.staff_url}|")
