"""History, the cursor and the per-mailbox lease."""

import threading
from datetime import timedelta

import pytest

from deskinlet import DeskinletError
from deskinlet.jobs.queue import Job
from deskinlet_hostapi import TryLater
from tests.letters import CUSTOMER, SUPPORT, letter
from tests.marks import on_every_database, on_every_host
from tests.rig import LEASE


def cursor(rig):
    return int(rig.mailboxes.get(SUPPORT).cursor)


def once_at(gmail, method, action, address=None):
    """Run `action` while Gmail's reply to the next such call is on its way."""

    def on_call(called, mailbox, _):
        if called == method and address in (None, mailbox):
            gmail.on_call = None
            action()

    gmail.on_call = on_call


@on_every_host
def test_a_push_brings_the_mail_to_the_host(rig, desk, box, clock):
    data = letter()
    provider_id = box.receive(data)

    rig.work()

    (message,) = desk.messages
    assert (message.raw.data, message.raw.provider_id, message.received_at) == (data, provider_id, clock.now())
    assert (message.source.name, message.source.kind, message.origin) == (SUPPORT, "gmail", "live")
    assert desk.subjects() == ["Help"]
    assert cursor(rig) == box.head


@on_every_host
def test_a_failure_in_mid_page_leaves_the_cursor_before_the_unrecorded_message(rig, desk, box, gmail):
    gmail.quirks.history_page_size = 2
    ids = [box.receive(letter(str(number))) for number in range(5)]
    gmail.fail("messages.get", "too-many-concurrent", message_id=ids[3])

    rig.work()

    assert desk.subjects() == ["0", "1", "2"]
    assert cursor(rig) == box.history_id_of(ids[1])
    rig.work(1)
    assert desk.subjects() == ["0", "1", "2", "3", "4"]
    assert box.calls["messages.get"] == 6


@on_every_database
def test_the_cursor_does_not_pass_a_message_that_was_listed_but_not_fetched(rig, desk, box, gmail, clock):
    first, _ = box.receive(letter("First")), box.receive(letter("Second"))
    before = cursor(rig)
    # A clock that is set back leaves a listed row that is not due, and so is not fetched.
    once_at(gmail, "messages.get", lambda: clock.advance(-30))

    rig.work()

    assert (box.calls["messages.get"], cursor(rig)) == (1, before)
    assert before < box.history_id_of(first)
    rig.work(30)
    assert (desk.subjects(), cursor(rig)) == (["First", "Second"], box.head)


@pytest.mark.parametrize("trouble", [TryLater("down"), RuntimeError("poison")])
def test_the_cursor_does_not_wait_for_the_host(rig, desk, box, trouble):
    def refuse(*_):
        raise trouble

    desk.on["store_conversation"] = refuse
    box.receive(letter())

    rig.work()

    assert (rig.states(), cursor(rig)) == (["accepted"], box.head)


@on_every_host
def test_a_push_during_a_run_causes_another_run(rig, desk, box, gmail):
    box.receive(letter("First"))
    rig.push()
    webhook = rig.twin()
    once_at(gmail, "history.list", lambda: (box.receive(letter("Second")), webhook.push(), webhook.close()))

    rig.inlet.jobs.drain()

    assert desk.subjects() == ["First", "Second"]


@on_every_database
def test_a_dropped_push_is_found_by_the_sweep(rig, desk, box):
    rig.work(5)
    box.receive(letter(), push=False)

    rig.work(minutes=4)
    assert desk.subjects() == []
    rig.work(minutes=1)
    assert desk.subjects() == ["Help"]


@pytest.mark.parametrize("quirk", [{"one_push_per_second": True}, {"history_lag": 3}])
def test_a_second_look_follows_a_push(rig, desk, box, gmail, quirk):
    rig.work(10)
    for name, value in quirk.items():
        setattr(gmail.quirks, name, value)
    box.receive(letter("First"))
    rig.work()
    box.receive(letter("Second"))
    rig.work()
    assert "Second" not in desk.subjects()

    rig.work(5)

    assert desk.subjects() == ["First", "Second"]


def test_without_push_settings_polling_does_the_whole_job(rig, desk):
    rig.configure(push_topic=None, push_audience=None, push_service_account=None, push_subscriptions=None)
    box = rig.connect()
    box.receive(letter())

    rig.work(minutes=1)

    assert (desk.subjects(), box.calls["watch"], rig.problems()) == (["Help"], 0, [])


@on_every_host
def test_two_mailboxes_reconcile_at_once_but_one_never_twice(rig, desk, box, gmail):
    sales = rig.connect("sales@example.com")
    box.receive(letter("For support"))
    sales.receive(letter("For sales"))
    rig.push()
    support_id, sales_id = (rig.inlet.ledger.sources.find("gmail", name).id for name in (SUPPORT, "sales@example.com"))
    calls = {}

    def meanwhile():
        other = rig.twin()
        before = box.calls.total()
        other.inlet.jobs.run(Job("reconcile", support_id))
        other.inlet.jobs.run(Job("reconcile", sales_id))
        calls.update(support=box.calls.total() - before, sales=sales.calls["messages.get"])
        other.close()

    once_at(gmail, "history.list", meanwhile, SUPPORT)
    rig.inlet.jobs.run(Job("reconcile", support_id))
    rig.work()

    assert calls == {"support": 0, "sales": 1}
    assert sorted(desk.subjects()) == ["For sales", "For support"]


@on_every_database
def test_a_stalled_reconcile_cannot_lower_the_cursor_or_double_its_page(rig, desk, box, gmail):
    box.receive(letter("First"))

    def overtake():
        rig.clock.advance(LEASE)
        box.receive(letter("Second"))
        other = rig.twin()
        other.work()
        other.close()

    once_at(gmail, "messages.get", lambda: (thread := threading.Thread(target=overtake), thread.start(), thread.join()))
    rig.work()

    assert (sorted(desk.subjects()), cursor(rig)) == (["First", "Second"], box.head)


def test_a_stalled_walk_cannot_move_the_cursor_once_its_lease_is_reclaimed(rig, box, gmail):
    def overtake():
        rig.clock.advance(LEASE)
        box.receive(letter(), push=False)
        rig.twin().work()
        head.append(box.head)

    head = []
    box.push()
    rig.push()
    once_at(gmail, "history.list", overtake)

    rig.inlet.jobs.run(Job("reconcile", rig.inlet.ledger.sources.find("gmail", SUPPORT).id))

    assert [cursor(rig)] == head


@pytest.mark.parametrize("labels", ["absent", "then", "now"])
def test_drafts_chats_and_own_sends_open_no_conversation(rig, desk, box, gmail, labels):
    gmail.quirks.history_labels = labels
    draft = None
    for _ in range(5):
        draft = box.save_draft(letter(author=SUPPORT, to=CUSTOMER), replaces=draft)
    box.receive(letter("Chat"), labels=["CHAT"])
    box.send(letter(author=SUPPORT, to=CUSTOMER))

    rig.work_for(90, step=10)

    assert desk.messages == []
    assert "own-message" in rig.states()
    assert set(rig.states()) <= {"own-message", "draft", "chat", "gone"}
    if labels == "then":
        assert box.calls["messages.get"] == 1


@pytest.mark.parametrize("future_date", [True, False])
@pytest.mark.parametrize("changes_id", [True, False])
@pytest.mark.parametrize("labels", [(), ("SCHEDULED",)])
def test_a_scheduled_send_is_no_mail_until_it_is_our_own(rig, desk, box, gmail, future_date, changes_id, labels):
    quirks = gmail.quirks
    quirks.scheduled_future_date, quirks.scheduled_send_changes_id = future_date, changes_id
    quirks.scheduled_labels, quirks.list_page_size = labels, 1
    box.schedule(letter(author=SUPPORT, to=CUSTOMER), rig.clock.now() + timedelta(days=1))
    scheduled = box.schedule(letter(author=SUPPORT, to=CUSTOMER), rig.clock.now() + timedelta(hours=1))
    box.receive(letter("Read and archived by a filter"), labels=())

    rig.work()
    assert sorted(rig.states()) == ["scheduled", "scheduled", "stored"]
    rig.clock.advance(hours=1)
    box.send_scheduled(scheduled)
    rig.work()

    assert "own-message" in rig.states()
    assert desk.subjects() == ["Read and archived by a filter"]


@pytest.mark.parametrize(
    "quirks",
    [
        {},
        {"empty_history_pages": True},
        {"head_moves_between_pages": False},
        {"repeat_history_ids": True},
        {"history_labels": "absent"},
        {"history_labels": "now"},
        {"first_history_id": 1},
        {"first_history_id": 2**63 - 9},
        {"padded_raw": False},
        {"gzip": False},
        {"ids_shared_across_mailboxes": True},
        {"numeric_push_id": False, "urlsafe_push_data": True, "push_address_upper_case": True},
        {"send_as_label_event": True},
        {"self_mail_in_two_records": True},
    ],
    ids=str,
)
def test_every_mail_arrives_whole_and_once_however_gmail_behaves(rig, desk, gmail, quirks):
    for name, value in {"history_page_size": 2, **quirks}.items():
        setattr(gmail.quirks, name, value)
    box, sales = rig.connect(), rig.connect("sales@example.com")
    mails = [letter(body="?>~" * 1500 + "x" * number) for number in range(7)]
    with box.one_record():
        box.receive(mails[0])
        box.receive(mails[1])
    for mail in mails[2:5]:
        box.receive(mail)
    sales.receive(mails[5])
    box.send(letter(author=SUPPORT, to=CUSTOMER))
    box.send(to_self := letter(author=SUPPORT), to_self=True, replace_message_id=False)
    once_at(gmail, "history.list", lambda: box.receive(mails[6]), SUPPORT)

    rig.work()
    rig.work()

    assert sorted(message.raw.data for message in desk.messages) == sorted([*mails, to_self])
    assert rig.states().count("own-message") == 1
    assert (box.calls["messages.get"], cursor(rig)) == (8, box.head)


def test_read_or_unread_makes_no_difference_and_the_mailbox_is_never_changed(rig, desk, box, gmail):
    read, unread = box.receive(letter("Read"), labels=["INBOX"]), box.receive(letter("Unread"))

    rig.work()
    rig.work(days=1)

    assert desk.subjects() == ["Read", "Unread"]
    assert (set(box.labels(read)), set(box.labels(unread)), gmail.refused) == ({"INBOX"}, {"INBOX", "UNREAD"}, [])


def test_an_expired_cursor_pauses_the_mailbox_and_says_how_to_go_on(rig, desk, box):
    box.receive(letter())
    box.expire_history()

    rig.work(10)

    assert (rig.mailboxes.get(SUPPORT).state, box.calls["messages.list"]) == ("paused", 0)
    assert desk.alerts == [("mailbox-paused", SUPPORT, True)]
    with pytest.raises(DeskinletError, match=f'history expired. Run "deskinlet mailbox rebaseline {SUPPORT}"'):
        rig.mailboxes.resume(SUPPORT)


def test_a_migration_of_old_mail_is_accounted_for_but_not_delivered(rig, desk, box):
    box.receive(letter("Old"), at=rig.clock.now() - timedelta(days=400))
    box.receive(letter("Dated by a clock that is behind ours"), at=rig.clock.now() - timedelta(minutes=2))

    rig.work()

    assert rig.states() == ["before-start", "stored"]


def test_a_scheduled_send_that_goes_out_as_it_is_fetched_is_still_our_own(rig, desk, box, gmail):
    scheduled = box.schedule(letter(author=SUPPORT, to=CUSTOMER), rig.clock.now())
    once_at(gmail, "messages.get", lambda: box.send_scheduled(scheduled))

    rig.work()
    rig.work()

    assert rig.states() == ["own-message"]
