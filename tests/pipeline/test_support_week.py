"""Threads that must hold through forwards, bounces, notifications and closed tickets, and what erasing takes."""

import pytest

from deskinlet_hostapi import Placement, Stored, Suppress, hookimpl
from tests.letters import CUSTOMER, SUPPORT, bounce, checked_by_gmail, letter
from tests.marks import on_every_database
from tests.pipeline.conftest import answer_from_gmail
from tests.pipeline.test_private import AGENT, COLLEAGUE, SUPPLIER, privacy

pytestmark = pytest.mark.usefixtures("people")


def forward(subject="Fwd: Question", cites=("question",)):
    return letter(subject, author=SUPPORT, to=SUPPLIER, cites=cites)


def test_a_forward_from_the_mailbox_and_the_suppliers_answer_are_private_notes(rig, desk, box, arrive, ticket):
    sent = answer_from_gmail(rig, box, forward())

    arrive(letter("Re: Fwd: Question", author=SUPPLIER, In_Reply_To=sent))

    assert desk.conversations() == [["Question", "Fwd: Question", "Re: Fwd: Question"]]
    assert privacy(desk) == [None, "aside", "aside"]


@pytest.mark.parametrize("doubt", ["no forward", "cited further back", "two authors", "two visitors", "not sent"])
def test_in_doubt_a_forward_joins_nothing(rig, desk, box, arrive, ticket, doubt):
    if doubt.startswith("two"):
        arrive(letter("Same id", id="question", **{"author" if doubt == "two authors" else "Reply_To": COLLEAGUE}))
    mail = forward(
        "Re: Question" if doubt == "no forward" else "Fwd: Question",
        ["question", "unseen"] if doubt == "cited further back" else ["question"],
    )

    arrive(mail) if doubt == "not sent" else answer_from_gmail(rig, box, mail)
    rig.work_for(20, step=10)

    assert {len(each) for each in desk.conversations()} == {1}


def test_a_host_without_customer_of_gets_no_suppliers_answer_on_the_ticket(rig, desk, people, box, arrive, ticket):
    rig.plugins.remove(people)
    rig.configure()

    arrive(letter("Answer", author=SUPPLIER, In_Reply_To=answer_from_gmail(rig, box, forward())))

    assert desk.conversations() == [["Question"], ["Answer"]]


@pytest.mark.parametrize("first", ["the answer", "the bounce"])
def test_the_bounce_of_an_answer_from_the_mailbox_joins_its_conversation(rig, desk, box, ticket, first):
    answer = letter("Answer", author=SUPPORT, to=CUSTOMER, cites=["question"])
    steps = [lambda: box.send(answer, replace_message_id=False), lambda: box.receive(bounce(answer))]
    for step in steps if first == "the answer" else reversed(steps):
        step()
        rig.clock.advance(1)

    rig.work_for(4)

    assert (desk.conversations(), privacy(desk)[-1]) == ([["Question", "Answer", "Undelivered Mail"]], "bounce")


def test_a_report_on_a_mail_that_the_mailbox_only_received_joins_nothing(desk, arrive, ticket):
    arrive(bounce(letter("Question", id="question"), SUPPORT))

    assert desk.conversations() == [["Question"], ["Undelivered Mail"]]


def test_two_bounces_of_one_newsletter_stay_apart_from_its_answers(rig, desk, box, arrive):
    news = letter("News", author=SUPPORT, to=f"{CUSTOMER}, {COLLEAGUE}", id="news")
    box.send(news, replace_message_id=False)

    arrive(bounce(news), letter("Answer", author=COLLEAGUE, cites=["news"]), bounce(news, COLLEAGUE))

    assert [len(each) for each in desk.conversations()] == [1, 1, 1]


def test_the_customers_own_answer_to_a_notification_is_public(rig, desk, arrive, ticket):
    token = {"References": rig.inlet.reply_headers(ticket, private=True)["Message-ID"]}

    arrive(
        letter(author=AGENT, Cc=CUSTOMER, **token),
        letter("It is still broken!", Cc=AGENT, **token),
        letter(author=AGENT, Reply_To=CUSTOMER, **token),
        checked_by_gmail(letter(**token), "dmarc=fail"),
    )

    assert privacy(desk) == [None, "staff", None, "staff", "staff"]


@pytest.fixture
def closed(desk, ticket):
    """The closed tickets. The customer's mail to one of them opens a new one."""
    closed = {ticket}
    desk.on["decide_threading"] = lambda message, suggested: (
        Placement(None) if suggested.conversation_id in closed and message.reply_address.address == CUSTOMER else None
    )
    return closed


def answering(rig, ticket):
    return {"In_Reply_To": rig.inlet.reply_headers(ticket)["Message-ID"]}


def test_after_a_closed_ticket_the_author_alone_follows_to_the_new_one(rig, desk, box, arrive, ticket, closed):
    token = answering(rig, ticket)

    arrive(letter("Again", Cc=COLLEAGUE, **token), letter("More", **token), letter("By id", cites=["question"]))
    arrive(letter("Colleague", author=COLLEAGUE, Cc=CUSTOMER, **token))
    answer_from_gmail(rig, box, letter("Agent", author=SUPPORT, to=CUSTOMER, References=f"{token['In_Reply_To']}"))

    assert desk.conversations() == [["Question", "Colleague"], ["Again", "More", "By id", "Agent"]]


def test_she_follows_through_a_second_closed_ticket(rig, desk, arrive, ticket, closed):
    token = answering(rig, ticket)
    arrive(letter("Again", **token))
    closed.add(desk.comments()[-1].ticket)

    arrive(letter("Third", **token), letter("More", **token))

    assert desk.conversations() == [["Question"], ["Again"], ["Third", "More"]]


def test_her_answer_to_a_later_mail_from_the_old_ticket_goes_there(rig, desk, arrive, ticket, closed):
    old = answering(rig, ticket)
    arrive(letter("Again", **old))
    closed.clear()

    arrive(letter("Reopened", References=old["In_Reply_To"], **answering(rig, ticket)))

    assert desk.conversations() == [["Question", "Reopened"], ["Again"]]


@pytest.mark.parametrize("first", ["forged", "from another visitor of one form"])
def test_nobody_else_redirects_her(rig, desk, arrive, ticket, first):
    token, form = answering(rig, ticket), "form@example.net"
    desk.on["decide_threading"] = lambda message, _: Placement(None) if message.subject == "First" else None
    if first == "forged":
        arrive(checked_by_gmail(letter("First", **token), "dmarc=fail"), letter("Hers", **token))
    else:
        arrive(letter("First", author=form, Reply_To=COLLEAGUE, **token))
        arrive(letter("Hers", author=form, Reply_To=CUSTOMER, **token))

    assert desk.conversations() == [["Question", "Hers"], ["First"]]


def test_a_forward_that_the_host_files_elsewhere_takes_nobody_with_it(rig, desk, arrive, ticket):
    token = answering(rig, ticket)
    copy = f"@fwd\n\nFrom: {SUPPLIER}\nDate: 1 Dec 2026 09:12\nSubject: Pump\nTo: {AGENT}\n\nIt leaks."

    class Forwards:
        @hookimpl(wrapper=True)
        def store_conversation(self, message):
            stored = yield
            return Stored("suppliers", created=True) if message.forwarded else stored

    rig.plugins.append(Forwards())
    rig.configure()

    arrive(letter("Fwd: Pump", author=AGENT, Cc=CUSTOMER, body=copy, **token))
    arrive(letter("Agent", author=AGENT, Cc=CUSTOMER, **token), letter("Hers", **token))

    assert [each.conversation_id for each in desk.placements[-3:]] == [ticket] * 3


@pytest.mark.parametrize("fate", ["stored", "purged", "vetoed", "dead", "spam"])
def test_erasing_takes_the_reports_that_enclose_our_mail_to_the_person(rig, desk, box, arrive, fate):
    desk.on["on_raw_message"] = lambda _: Suppress("no") if fate == "vetoed" else None
    desk.on["store_conversation"] = lambda *_: 1 / (fate != "dead")
    to_her, to_another = (letter("Ours", author=SUPPORT, to=to, Cc=AGENT) for to in (CUSTOMER, COLLEAGUE))
    complaint = bounce(to_her, "redacted", "Complaint").replace(b"delivery-status", b"feedback-report")
    reports = [bounce(to_her), bounce(to_her, AGENT), complaint, bounce(to_another, COLLEAGUE, "Another")]
    arrive(*reports, labels=["SPAM" if fate == "spam" else "INBOX"])
    for _ in range(16 * (fate == "purged")):
        rig.work(days=2)

    assert rig.deliveries.erase(CUSTOMER) == 3

    assert [each.subject for each in rig.deliveries.list() if each.subject] == ["Another"]


@on_every_database
def test_erasing_takes_a_complaint_that_hides_her_address_but_joins_her_conversation(rig, desk, arrive, ticket):
    arrive(letter("Another's", author=COLLEAGUE))
    for conversation in (ticket, desk.comments()[-1].ticket):
        ours = letter("Ours", author=SUPPORT, to="redacted@example.org", **rig.inlet.reply_headers(conversation))
        arrive(bounce(ours, "redacted", "Complaint").replace(b"delivery-status", b"feedback-report"))

    assert rig.deliveries.erase(CUSTOMER) == 2
    assert [each.subject for each in rig.deliveries.list() if each.subject] == ["Complaint", "Another's"]
