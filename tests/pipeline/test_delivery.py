"""Hooks, retries, holds and dead letters."""

from contextlib import contextmanager
from datetime import timedelta
from email.message import EmailMessage

import pytest
from rq.timeouts import JobTimeoutException

import deskinlet
from deskinlet.jobs.queue import Job
from deskinlet.testing import deliver
from deskinlet_hostapi import DeadLetter, Suppress, TryLater, hookimpl
from tests.letters import CUSTOMER, letter
from tests.marks import on_every_database


def raising(error, subjects=None):
    def hook(message, *_):
        if subjects is None or message.subject in subjects:
            raise error

    return hook


def with_attachment():
    mail = EmailMessage()
    mail.set_content("See attached.")
    mail.add_attachment(b"data", maintype="application", subtype="pdf", filename="invoice.pdf")
    return mail


@on_every_database
def test_retries_double_from_10_seconds_to_15_minutes_and_end_after_72_hours(rig, desk, clock):
    desk.on["store_conversation"] = raising(ValueError("no such queue"))
    start, delivery, waits = clock.now(), deliver(rig.inlet, letter()), []

    for _ in range(9):
        waits.append((delivery.next_attempt_at - clock.now()).total_seconds())
        rig.work(waits[-1] - 1)
        assert rig.deliveries.get(delivery.key).attempts == len(waits)
        rig.work(1)
        delivery = rig.deliveries.get(delivery.key)
    rig.work((start + timedelta(hours=72) - clock.now()).total_seconds() - 1)
    assert rig.states() == ["accepted"]
    rig.work(minutes=15)

    dead = rig.deliveries.get(delivery.key)
    assert waits == [10, 20, 40, 80, 160, 320, 640, 900, 900]
    assert (dead.state, dead.error, dead.author) == ("dead", "ValueError: no such queue", CUSTOMER)


@on_every_database
def test_try_later_holds_the_source_in_order_and_never_buries(rig, desk):
    desk.on["store_conversation"] = raising(TryLater("maintenance", seconds=60), ["1", "2", "3"])
    rig.accept(letter("1"), letter("2"), letter("3"))
    rig.accept(letter("Elsewhere"), source="other")

    rig.work()
    rig.work(59)
    assert [each.attempts for each in rig.deliveries.list(source="files")] == [0, 0, 1]
    for _ in range(5):
        rig.work(days=1)
    assert (desk.subjects(), rig.problems()) == (["Elsewhere"], ["mail-waiting"])
    desk.on.clear()
    rig.work(60)

    assert (desk.subjects(), rig.problems()) == (["Elsewhere", "1", "2", "3"], [])


def test_after_15_minutes_of_try_later_it_alerts_and_the_next_mail_is_tried(rig, desk):
    desk.on["store_conversation"] = raising(TryLater("locked"), ["Stuck", "Also stuck"])
    rig.accept(letter("Stuck"), letter("Also stuck"), letter("Fine"))

    rig.work()
    rig.work(minutes=14)
    assert desk.alerts == []
    assert rig.deliveries.list(subject="fine")[0].state == "accepted"
    rig.work(minutes=1)
    assert desk.alerts == [("mail-waiting", "files", True)]
    rig.work(minutes=15)

    assert desk.subjects() == ["Fine"]


def test_kills_that_a_mail_outlives_do_not_add_up(rig, desk):
    rig.accept(letter())
    for _ in range(6):
        desk.on["on_raw_message"] = raising(SystemExit())
        with pytest.raises(SystemExit):
            rig.work(minutes=15)
        desk.on["on_raw_message"] = raising(TryLater("down"))
        rig.work(minutes=15)

    assert rig.states() == ["accepted"]


@pytest.mark.parametrize("hook", ["on_raw_message", "decide_threading", "store_attachment", "store_conversation"])
def test_dead_letter_buries_at_once_from_any_hook(rig, desk, hook):
    desk.on[hook] = raising(DeadLetter("unsupported"))

    delivery = deliver(rig.inlet, with_attachment())

    assert (delivery.state, delivery.reason, desk.comments()) == ("dead", "unsupported", [])


def test_a_parser_limit_buries_at_once_and_is_named(rig):
    parts = b"From: customer@example.org\nContent-Type: multipart/mixed; boundary=b\n\n" + b"--b\n\nx\n" * 6000

    delivery = deliver(rig.inlet, parts)

    assert (delivery.state, delivery.reason, delivery.author) == ("dead", "over-limit", CUSTOMER)
    assert "5,000" in delivery.error or "5000" in delivery.error


def test_a_job_timeout_sets_the_hung_mail_aside_and_ends_the_job(rig, desk, clock):
    def hang(message, _):
        clock.advance(600)
        raise JobTimeoutException

    desk.on["store_conversation"] = hang
    rig.accept(letter("Hangs"), letter("Next"))

    (job,) = (job for job in rig.inlet.jobs.run(Job("sweep")) if job.kind == "deliver")
    rig.inlet.jobs.run(job)

    assert [(each.attempts, each.reason) for each in rig.deliveries.list()] == [(0, None), (1, "JobTimeoutException")]


@pytest.mark.parametrize("hook", ["on_raw_message", "decide_threading"])
def test_an_answer_of_the_wrong_type_is_a_failure_that_names_the_hook(rig, desk, hook):
    desk.on[hook] = lambda *_: "42"

    assert f"{hook} must return" in deliver(rig.inlet, letter()).error


def test_store_conversation_that_returns_nothing_has_stored_nothing(rig, desk):
    class Forgetful:
        @hookimpl(wrapper=True)
        def store_conversation(self):
            yield

    inlet = deskinlet.Inlet(rig.inlet.settings, [desk, Forgetful()])

    assert ("must return Stored" in deliver(inlet, letter()).error, desk.comments()) == (True, [])


def test_every_plugin_sees_the_raw_mail_and_any_may_suppress_it(rig, desk):
    class Filter:
        @hookimpl
        def on_raw_message(self, raw):
            return Suppress("virus")

    seen = []
    desk.on["on_raw_message"] = seen.append

    delivery = deliver(deskinlet.Inlet(rig.inlet.settings, [desk, Filter()]), letter())

    assert (delivery.reason, delivery.author, delivery.subject) == ("virus", CUSTOMER, "Help")
    assert [raw.key for raw in seen] == [delivery.key]


def test_an_attachment_has_the_same_key_on_every_attempt_and_carries_its_reference(rig, desk):
    keys = []
    desk.on["store_attachment"] = lambda attachment, _: keys.append(attachment.key) or "blob:1"
    desk.on["store_conversation"] = lambda *_: 1 / (len(keys) > 1)

    delivery = deliver(rig.inlet, with_attachment())
    rig.work(10)

    assert keys[0] == keys[1] and keys[0].startswith(delivery.key)
    assert desk.messages[0].attachments[0].ref == "blob:1"


def test_host_contexts_nest_around_each_job_command_and_request(rig, desk):
    class Context:
        def __init__(self, name):
            self.name = name

        @hookimpl
        @contextmanager
        def host_context(self):
            inside.append(self.name)
            yield
            entered.append(inside.pop())

    inside, entered = [], []
    rig.inlet = deskinlet.Inlet(rig.inlet.settings, [desk, Context("outer"), Context("inner")])
    desk.on["store_conversation"] = lambda *_: entered.append(tuple(inside))

    rig.cli("status")
    deskinlet.web.create_app(rig.inlet).test_client().get("/health")
    rig.inlet.jobs.run(Job("sweep"))
    deliver(rig.inlet, letter())

    assert entered == ["inner", "outer"] * 3 + [("outer", "inner"), "inner", "outer"]


def test_a_key_holds_no_row_id_and_fits_128_ascii_characters(rig, desk):
    name, mail = "Ü" * 255, letter()
    rig.accept(letter(), source="takes the first row")
    restored = deskinlet.Inlet.from_env([desk], **rig.settings)
    key = deliver(restored, mail, source=name).key
    for table in ("delivery", "source"):
        desk.sql(f"UPDATE deskinlet_{table} SET id = id + 100")
    desk.sql("UPDATE deskinlet_delivery SET source_id = source_id + 100")

    assert restored.deliveries.list(source=name)[0].key == key
    assert key.isascii() and len(key) <= 128
