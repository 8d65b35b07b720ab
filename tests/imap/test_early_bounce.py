"""A server may bounce an Agent's answer before her mail program has filed it in Sent."""

import re

import pytest

from tests.imap.mails import delivered, poll
from tests.letters import CUSTOMER, SUPPORT, bounce, letter

ANSWER = letter("Answer", author=SUPPORT, to=CUSTOMER, cites=["question"], id="answer")
NOTICE = letter("Undelivered Mail", author="MAILER-DAEMON@example.org", cites=["answer"], X_Failed_Recipients=CUSTOMER)


@pytest.fixture(autouse=True)
def question(people, rig, box):
    box.receive(delivered("Question", id="question"))
    poll(rig)


@pytest.mark.parametrize("report", [bounce(ANSWER), NOTICE], ids=["with the answer", "without it"])
def test_a_bounce_waits_for_the_copy_in_sent(rig, desk, box, report):
    box.receive(report)
    box.receive(delivered("Other"))
    poll(rig, 2)

    box.receive(ANSWER, "sent")
    poll(rig, 2)

    assert desk.conversations() == [["Question", "Answer", "Undelivered Mail"], ["Other"]]


def test_a_bounce_whose_mail_never_turns_up_is_delivered_after_ten_minutes(rig, desk, box):
    box.receive(bounce(ANSWER))
    poll(rig, 9)
    assert desk.conversations() == [["Question"]]

    poll(rig, 2)

    assert desk.conversations() == [["Question"], ["Undelivered Mail"]]


def test_a_bounce_and_an_answer_that_cites_it_do_not_wait_for_each_other(rig, desk, box, clock):
    sent_at = clock.now()
    poll(rig)
    box.receive(re.sub(rb"<\w+@example.net>", b"<question@example.org>", bounce(ANSWER), count=1))
    poll(rig)

    box.receive(ANSWER, "sent", at=sent_at)
    poll(rig, 3)

    assert rig.states() == ["stored"] * 3
