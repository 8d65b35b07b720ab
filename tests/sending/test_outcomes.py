"""A reply is retried while it surely has not gone, and never after that. Whatever becomes of it, somebody is told."""

import logging
import signal
from contextlib import closing

import pytest

from deskinlet import DeskinletError, NotFound
from deskinlet.jobs.queue import Job
from deskinlet.testing.smtp import STEPS
from tests.letters import CUSTOMER, SUPPORT, bounce, letter
from tests.marks import on_every_database
from tests.rig import LEASE
from tests.sending.conftest import answer, read, states, subjects
from tests.tenants.conftest import ledger_rows

PLAIN_STEPS = [step for step in STEPS if step not in ("STARTTLS", "AUTH")]
OTHER, THIRD = "other@example.org", "third@example.org"


def hours(rig, count):
    rig.work_for(count * 3600, step=900)


def token_of(sent):
    return read(sent)["Message-ID"].strip()


@pytest.mark.parametrize("fault", ["hang-up", "stall", "421 4.3.2 Going down", "451 4.3.0 Later", "garbage"])
@pytest.mark.parametrize("step", PLAIN_STEPS)
def test_a_fault_before_the_dot_is_retried_and_a_lost_answer_to_it_never_is(rig, smtp, send, results, step, fault):
    rig.configure(lease_seconds=0.6 if fault == "stall" else LEASE)
    smtp.fail(step, fault)
    send()

    hours(rig, 1)

    is_lost = step == "dot" and fault[0] != "4"
    assert (len(smtp.outgoing), results.states()) == (1, ["unknown" if is_lost else "sent"])
    assert rig.problems() == ["outgoing-stuck"] * is_lost


@pytest.mark.parametrize("step", ["MAIL", "DATA", "dot"])
def test_a_killed_workers_reply_is_retried_before_the_point_of_no_return_and_after_it_never(rig, smtp, send, step):
    send()
    worker = rig.spawn("deskinlet", "worker", "--once")
    smtp.on_call = lambda seen: seen == step and worker.kill()
    assert worker.wait(60) == -signal.SIGKILL
    smtp.on_call = None

    hours(rig, 1)

    assert (len(smtp.outgoing), states(rig)) == (1, ["unknown" if step == "dot" else "sent"])


@on_every_database
@pytest.mark.parametrize("step", ["DATA", "dot"])
def test_a_worker_that_stalls_past_its_claim_sends_no_second_copy(rig, smtp, send, results, step):
    def overtake(seen):
        if seen == step:
            smtp.on_call = None
            with closing(rig.twin()) as other:
                other.clock.advance(LEASE + 1)
                other.inlet.jobs.run(Job("send", 1))

    smtp.on_call = overtake
    send()

    rig.work(), rig.work(2)

    assert (len(smtp.outgoing), results.states()) == (1, ["unknown", "sent"] if step == "dot" else ["sent"])


@on_every_database
def test_refused_addresses_are_named_and_those_put_off_are_retried_alone(rig, smtp, send, results):
    smtp.fail("RCPT", "550 5.1.1 No such user", matching=OTHER, times=None)
    smtp.fail("RCPT", "450 4.2.0 Greylisted", matching=THIRD, times=2)
    send(answer(Cc=OTHER, Bcc=THIRD)), send(answer("Next"))

    rig.work_for(60, step=10)

    assert [each.recipients for each in smtp.outgoing] == [(CUSTOMER,), (CUSTOMER,), (THIRD,)]
    assert [(each.state, each.refused) for each in results] == [
        ("sent", (OTHER, THIRD)),
        ("sent", ()),
        ("sent", (OTHER,)),
    ]
    assert results[-1].error == "550 5.1.1 No such user"


@pytest.mark.parametrize("step", ["MAIL", "RCPT", "DATA", "dot"])
def test_a_final_refusal_fails_that_reply_alone_until_an_operator_acts(rig, smtp, send, results, step):
    smtp.fail(step, "554 5.7.1 Not \x1b[31mthis")
    key = send(answer("Refused")).key
    send(answer("Next"))
    hours(rig, 1)
    assert (subjects(smtp), results.states(), rig.problems()) == (["Next"], ["failed", "sent"], ["outgoing-stuck"])
    assert "Not \\x1b[31mthis" in rig.cli("outgoing", "show", key[:14]).stdout

    rig.cli("outgoing", "retry", key)
    rig.work()

    assert (subjects(smtp), results.states()[2:], rig.problems()) == (["Next", "Refused"], ["sent"], [])


def test_replies_wait_out_an_outage_in_order_and_somebody_is_alerted(rig, desk, smtp, send):
    smtp.fail("connect", "hang-up", times=None)
    for number in range(6):
        send(answer(f"{number}"), f"conversation-{number % 2}")
        rig.work(minutes=5)
    assert ("outgoing-stuck", SUPPORT, True) in desk.alerts
    assert "Connecting to the SMTP server failed" in rig.inlet.status().problems[0].message

    smtp.heal()
    rig.work_for(20 * 60, step=300)

    assert [[each for each in subjects(smtp) if int(each) % 2 == n] for n in (0, 1)] == [list("024"), list("135")]
    assert rig.problems() == []


def test_after_three_days_a_reply_has_failed_and_the_host_is_told(rig, smtp, send, results):
    smtp.fail("connect", "hang-up", times=None)
    send(), send()

    rig.work_for(71 * 3600, step=3600)
    assert results.states() == []
    rig.work_for(2 * 3600, step=3600)

    assert [(each.state, each.refused) for each in results] == [("failed", (CUSTOMER,))] * 2


def test_a_stuck_reply_holds_up_only_its_own_conversation(rig, smtp, send):
    smtp.fail("dot", "451 4.7.0 Not now", matching="Stuck", times=None)
    stuck = send(answer("Stuck")).key
    send(answer("Behind it")), send(answer("Elsewhere"), "other")
    hours(rig, 1)
    assert subjects(smtp) == ["Elsewhere"]

    rig.cli("outgoing", "discard", stuck, "--yes")
    rig.work()

    assert (subjects(smtp), states(rig)) == (["Elsewhere", "Behind it"], ["discarded", "sent", "sent"])


def test_an_operator_can_give_up_those_who_are_still_put_off(rig, smtp, send):
    smtp.fail("RCPT", "450 4.2.2 Full", matching=OTHER)
    key = send(answer(Cc=OTHER)).key
    rig.work()

    reply = rig.inlet.outgoing.discard(key)
    hours(rig, 1)

    assert (reply.state, reply.refused, len(smtp.outgoing), rig.problems()) == ("sent", (OTHER,), 1, [])


def test_one_tenants_flood_holds_up_no_other(rig, smtp, send):
    rig.inlet.accept(letter(), SUPPORT, tenant="acme")
    for number in range(30):
        send(answer("Flood"), f"{number}")
    smtp.on_call = lambda step: step == "dot" and rig.clock.advance(1)
    send(answer("Theirs"), tenant="acme")

    rig.work()

    assert subjects(smtp).index("Theirs") <= 3


@pytest.fixture
def unknown(rig, smtp, send, results):
    smtp.fail("dot", "hang-up")
    key = send(answer(Cc=OTHER)).key
    rig.work()
    return key


@pytest.mark.parametrize("word", ["answer", "delay", "bounce"])
def test_an_answer_or_a_report_settles_an_unknown_reply(rig, smtp, results, unknown, word):
    (sent,) = smtp.outgoing
    mails = {
        "answer": letter(In_Reply_To=token_of(sent)),
        "delay": bounce(sent.data, action="delayed"),
        "bounce": bounce(sent.data),
    }

    rig.inlet.accept(mails[word], SUPPORT)
    hours(rig, 1)

    assert (results.states(), len(smtp.outgoing)) == (["unknown", "sent", *["bounced"] * (word == "bounce")], 1)


def test_an_answer_to_a_later_reply_settles_nothing(rig, smtp, send, unknown):
    earlier = token_of(smtp.outgoing[0])
    send(answer(References=earlier))
    rig.work()

    later = read(smtp.outgoing[1])
    rig.inlet.accept(letter(In_Reply_To=token_of(smtp.outgoing[1]), References=later["References"]), SUPPORT)
    rig.work()

    assert states(rig) == ["unknown", "sent"]


def test_retrying_an_unknown_reply_asks_first(rig, smtp, unknown):
    assert "twice" in rig.cli("outgoing", "retry", unknown, exit_code=1).stderr
    hours(rig, 1)
    assert len(smtp.outgoing) == 1

    rig.cli("outgoing", "retry", unknown, input="y\n")
    rig.work()

    assert (len(smtp.outgoing), [(each["key"], each["state"]) for each in rig.json("outgoing", "list")]) == (
        2,
        [(unknown, "sent")],
    )


@on_every_database
def test_a_bounce_counts_only_for_the_replys_own_recipients_and_a_retry_goes_only_to_those(
    rig, desk, smtp, send, results
):
    key = send(answer(Cc=OTHER)).key
    rig.work()
    rig.inlet.accept(bounce(smtp.outgoing[0].data, "stranger@example.net"), SUPPORT)
    rig.inlet.accept(bounce(smtp.outgoing[0].data, OTHER), SUPPORT, tenant="acme")
    rig.work()
    assert states(rig) == ["sent"]

    began = rig.clock.now()
    rig.inlet.accept(bounce(smtp.outgoing[0].data, OTHER.upper()), SUPPORT)
    rig.work(1)
    assert (results[-1].state, results[-1].refused, results[-1].error) == ("bounced", (OTHER,), "550 Unknown")

    rig.inlet.outgoing.retry(key)
    rig.work(1)
    rig.deliveries.replay(began)
    rig.work(1)

    assert (smtp.outgoing[1].recipients, states(rig)) == ((OTHER,), ["sent"])
    with pytest.raises(DeskinletError, match="Every recipient"):
        rig.inlet.outgoing.retry(key)


@pytest.mark.parametrize(
    ("words", "id"),
    [
        (
            "250 2.0.0 OK <AM0PR01MB1234567890ABCDEF@outlook.example> [Hostname=x]",
            "<AM0PR01MB1234567890ABCDEF@outlook.example>",
        ),
        (f"250 Ok {'0100018c-' * 6}000000", f"<{'0100018c-' * 6}000000@ses.example>"),
    ],
    ids=["Exchange", "SES"],
)
def test_mail_that_cites_only_the_providers_id_finds_its_conversation_and_its_privacy(rig, desk, smtp, send, words, id):
    smtp.fail("dot", words)
    send(answer(to="agent@example.com"), private=True)
    rig.work()

    rig.inlet.accept(letter("Answer", author="agent@example.com", In_Reply_To=id), SUPPORT)
    rig.inlet.accept(bounce(letter(Message_ID=id), "agent@example.com"), SUPPORT)
    rig.work()

    assert (len(desk.conversations()), [each.private for each in desk.placements]) == (1, [None, "staff", "bounce"])
    assert states(rig) == ["bounced"]


def test_a_bounce_that_comes_before_our_own_commit_waits_for_it(rig, smtp, send):
    def bounce_at_once(step):
        if step == "dot":
            with closing(rig.twin()) as other:
                other.inlet.accept(bounce(smtp.outgoing[0].data), SUPPORT)
                other.work()

    smtp.on_call = bounce_at_once
    send()

    rig.work(), rig.work()

    assert states(rig) == ["bounced"]


def test_after_a_restore_hold_keeps_queued_replies_from_going_out_again(rig, smtp, send, results):
    send(), rig.work(), send(), send()

    assert rig.json("outgoing", "hold", "--yes") == {"held": 2}
    hours(rig, 1)

    assert (len(smtp.outgoing), results.states()) == (1, ["sent", "unknown", "unknown"])


@on_every_database
def test_retention_erasure_and_a_tenants_deletion_cover_replies(rig, smtp, send):
    rig.inlet.accept(letter(author=THIRD), SUPPORT, tenant="acme")
    smtp.fail("RCPT", f"550 <{OTHER}> is unknown", matching=OTHER.upper(), times=None)
    old, failed = send(answer("Old", to=THIRD)).key, send(answer("Delicate", to=OTHER.upper())).key
    send(answer("Theirs", to=THIRD), tenant="acme")
    for _ in range(17):
        rig.work(days=2)
    assert [rig.inlet.outgoing.get(key).size is None for key in (old, failed)] == [True, False]
    with pytest.raises(NotFound):
        rig.inlet.for_tenant("acme").outgoing.get(old)

    send(answer("Delicate", to=THIRD, Bcc=OTHER))
    assert rig.deliveries.erase(OTHER, tenant="") == 2
    rig.inlet.tenants.delete("acme")
    rig.work()

    assert [word for word in ("delicate", "other@", "theirs") if word in repr(ledger_rows(rig)).lower()] == []
    assert (states(rig), len(smtp.outgoing)) == (["sent", "discarded", "discarded"], 2)


def test_logs_and_alerts_hold_nothing_of_a_reply(rig, smtp, send, caplog):
    caplog.set_level(logging.DEBUG)
    for step in ("connect", "RCPT", "dot"):
        smtp.fail(step, f"451 <{CUSTOMER}> Delicate")
    smtp.fail("dot", f"550 <{CUSTOMER}> Delicate")
    send(answer("Delicate", body="Delicate"))

    hours(rig, 2)

    told = caplog.text + repr(rig.inlet.status().problems)
    assert ("outgoing-stuck" in told, "Delicate" in told, CUSTOMER in told) == (True, False, False)


def test_a_bounce_may_spell_an_international_domain_either_way(rig, smtp, send):
    send(answer(to="zoe@bücher.example"))
    rig.work()

    rig.inlet.accept(bounce(smtp.outgoing[0].data, "zoe@bücher.example"), SUPPORT)
    rig.work()

    assert states(rig) == ["bounced"]


@pytest.mark.parametrize(("author", "state"), [("zoe@bücher.example", "sent"), (CUSTOMER, "unknown")])
def test_a_second_try_is_settled_only_by_its_own_recipient_in_either_spelling(rig, smtp, send, author, state):
    smtp.fail("RCPT", "451 Later", matching="zoe@")
    send(answer(Cc="zoe@xn--bcher-kva.example"))
    rig.work()
    smtp.fail("dot", "hang-up")
    hours(rig, 1)
    assert states(rig) == ["unknown"]

    mail = letter(author=None, In_Reply_To=token_of(smtp.outgoing[0]))
    rig.inlet.accept(f"From: {author}\n".encode() + mail, SUPPORT)
    rig.work()

    assert states(rig) == [state]
