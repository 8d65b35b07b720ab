"""Order holds through an outage of the host's, and one mail's trouble stays its own."""

from contextlib import closing
from datetime import timedelta

import pytest

from deskinlet.arrival import Arrival
from deskinlet.jobs.queue import Job
from deskinlet.testing import deliver
from deskinlet_hostapi import TryLater
from tests.letters import SUPPORT, letter
from tests.marks import on_every_database
from tests.pipeline.test_delivery import raising


def part(thread, number):
    """It cites only its parent."""
    cites = [f"{thread}-{number - 1}"] if number else []
    return letter(f"{thread}-{number}", author=f"{thread}@example.org", id=f"{thread}-{number}", cites=cites)


def whole_threads(count, length):
    return sorted([f"{thread}-{number}" for number in range(length)] for thread in range(count))


@pytest.mark.parametrize(
    ("database", "hook", "threads"),
    [
        ("sqlite", "store_conversation", 50),
        ("sqlite", "on_raw_message", 8),
        ("postgresql", "decide_threading", 8),
        ("mariadb", "store_conversation", 8),
    ],
)
def test_threads_that_arrive_in_a_three_hour_outage_are_stored_whole_and_in_order(rig, desk, hook, threads):
    desk.on[hook] = lambda *_: 1 / 0
    for number in range(4):
        for thread in range(threads):
            rig.accept(part(thread, number))
            rig.work(minutes=45 / threads)
    desk.on.clear()

    rig.work_for(16 * 60, step=60)

    assert sorted(desk.conversations()) == whole_threads(threads, 4)


@pytest.mark.parametrize("seconds", range(3000, 3300, 37))
def test_a_slow_outage_may_end_at_any_moment(rig, desk, clock, seconds):
    def time_out(*_):
        if (clock.now() - start).total_seconds() < seconds:
            clock.advance(20)
            raise TimeoutError

    start, desk.on["store_conversation"] = clock.now(), time_out
    rig.accept(*(part(thread, number) for number in range(3) for thread in range(3)))

    rig.work_for(75 * 60, step=90)

    assert sorted(desk.conversations()) == whole_threads(3, 3)


def come_by_branch(rig, mail, branch):
    rig.inlet.accept(mail, source=branch, recipient=SUPPORT)


@pytest.mark.parametrize("trouble", [OSError(), TryLater("busy")], ids=repr)
def test_threads_that_reach_one_desk_by_two_ways_stay_whole_and_in_order(rig, desk, trouble):
    desk.on["store_conversation"] = raising(trouble)
    for number in range(4):
        for thread in range(3):
            come_by_branch(rig, part(thread, number), ("north", "south")[(thread + number) % 2])
            rig.work(minutes=10)
    desk.on.clear()

    rig.work_for(16 * 60, step=60)

    assert sorted(desk.conversations()) == whole_threads(3, 4)


@pytest.mark.parametrize("trouble", [OSError(), TryLater("busy")], ids=repr)
def test_a_failing_mail_holds_up_an_answer_at_another_source_for_ten_minutes_after_other_mail(rig, desk, trouble):
    def refuse_north(message, _):
        if message.source.name == "north":
            raise trouble

    desk.on["store_conversation"] = refuse_north
    for number, branch in enumerate(["north", "south"]):
        come_by_branch(rig, part(0, number), branch)
        rig.work(1)
    rig.work_for(20 * 60, step=60)
    come_by_branch(rig, letter("Other"), "west")

    rig.work_for(9 * 60, step=60)
    assert desk.subjects() == ["Other"]
    rig.work_for(3 * 60, step=30)
    assert desk.subjects() == ["Other", "0-1"]


def test_an_answer_waits_out_an_outage_at_its_parents_source(rig, desk):
    desk.on["store_conversation"] = raising(OSError(), ["0-0", "1-0"])
    for mail, branch in ((part(0, 0), "north"), (part(1, 0), "north"), (part(0, 1), "south")):
        come_by_branch(rig, mail, branch)
    rig.work()
    rig.work_for(20 * 60, step=300)
    desk.on.clear()

    rig.work_for(20 * 60, step=300)

    assert sorted(desk.conversations()) == [["0-0", "0-1"], ["1-0"]]


def test_answers_at_several_sources_that_give_up_on_their_parent_keep_their_own_order(rig, desk):
    come_by_branch(rig, letter("So that this source has its turn first"), "west")
    rig.work()
    desk.on["store_conversation"] = lambda message, _: 1 / (message.subject != "0-0")
    for number, branch in enumerate(["north", "south", "west"]):
        come_by_branch(rig, part(0, number), branch)
        rig.work()
    come_by_branch(rig, letter("Other"), "west")

    rig.work_for(11 * 60, step=15)

    assert desk.conversations()[2:] == [["0-1", "0-2"]]


def test_a_host_that_stumbles_as_it_comes_back_splits_no_thread(rig, desk):
    def fail_once(message, _):
        if message.subject in stumbles:
            stumbles.remove(message.subject)
            raise OSError

    desk.on["store_conversation"] = raising(OSError())
    rig.accept(*(part(thread, number) for number in range(3) for thread in range(3)))
    rig.work_for(3 * 3600, step=900)
    stumbles, desk.on["store_conversation"] = {"1-0", "2-1"}, fail_once

    rig.work_for(31 * 60, step=60)

    assert (stumbles, sorted(desk.conversations())) == (set(), whole_threads(3, 3))


def test_nor_does_one_that_went_down_in_the_midst_of_a_backlog(rig, desk, clock):
    rig.accept(letter("Before"), part(0, 0), part(0, 1), part(1, 0))
    desk.on["store_conversation"] = raising(ValueError(), ["0-0", "0-1", "1-0"])
    desk.on["after_stored"] = lambda *_: clock.advance(1)
    rig.work(1)
    rig.work_for(3600, step=600)

    desk.on["store_conversation"] = raising(ValueError(), ["0-0"])
    rig.work(minutes=15)
    desk.on.clear()
    rig.work_for(16 * 60, step=60)

    assert desk.conversations() == [["Before"], ["1-0"], ["0-0", "0-1"]]


def test_answers_that_cite_only_our_token_all_arrive_within_a_retry_of_the_hosts_return(rig, desk):
    token = rig.inlet.reply_headers(deliver(rig.inlet, letter("0")).conversation_id)["Message-ID"]
    desk.on["store_conversation"] = raising(OSError())
    for subject in "123":
        rig.accept(letter(subject, author=f"{subject}@example.org", In_Reply_To=token))
        rig.work_for(600, step=100)
    desk.on.clear()

    rig.accept(letter("4", In_Reply_To=token))
    rig.work()
    rig.work_for(15 * 60, step=300)

    assert [sorted(each) for each in desk.conversations()] == [list("01234")]


def test_a_mail_that_still_fails_holds_up_only_its_answers_and_those_for_15_minutes(rig, desk):
    desk.on["store_conversation"] = raising(OSError())
    rig.accept(part(0, 0), part(1, 0), part(2, 0))
    rig.work_for(3600, step=600)
    desk.on["store_conversation"] = raising(ValueError(), ["1-0", "2-0"])

    rig.accept(part(1, 1), part(2, 1), letter("Other"))
    rig.work_for(15 * 60, step=30)

    assert sorted(desk.subjects()) == ["0-0", "1-1", "2-1", "Other"]


def test_an_answer_waits_for_a_parent_that_fails_for_some_minutes(rig, desk):
    desk.on["store_conversation"] = raising(ValueError(), ["0-0"])
    _, answer, *_ = rig.accept(part(0, 0), part(0, 1), part(0, 2), letter("Other"))

    rig.work_for(600, step=20)
    assert desk.subjects() == ["Other"]
    assert "until the host has the mail that it answers" in rig.deliveries.show(answer).explanation
    desk.on.clear()
    rig.work_for(240, step=20)

    assert desk.conversations() == [["Other"], ["0-0", "0-1", "0-2"]]


@pytest.mark.parametrize("help", ["other mail", "discard", "retry"])
def test_at_a_silent_desk_the_answer_to_a_poison_mail_waits_for_other_mail_or_an_operator(rig, desk, help):
    desk.on["store_conversation"] = raising(ValueError(), ["0-0", "1-0"])
    poison, *_ = rig.accept(part(0, 0), part(1, 0), part(0, 1))
    rig.accept(letter("Of another tenant"), source="theirs", tenant="globex")
    rig.work_for(3600, step=300)
    assert (desk.subjects(), rig.problems()) == (["Of another tenant"], ["mail-waiting"])

    if help == "other mail":
        rig.accept(letter("Other"))
        rig.work()
        rig.work(minutes=10, seconds=-1)
        assert "0-1" not in desk.subjects()
    elif help == "retry":
        desk.on.clear()
    if help != "other mail":
        getattr(rig.deliveries, help)(poison)
    rig.work(1)

    assert desk.subjects()[-1] == "0-1"


@on_every_database
def test_mails_that_are_all_retried_are_stored_the_oldest_first(rig, desk):
    desk.on["store_conversation"] = raising(ValueError())
    rig.accept(*map(letter, ["First", "Second", "Third"]))
    rig.work()
    rig.work_for(15, step=5)
    desk.on.clear()

    rig.cli("deliveries", "retry", "--all")
    rig.work()

    assert desk.subjects() == ["First", "Second", "Third"]


def test_the_first_mail_that_finds_the_host_back_brings_the_rest_of_its_source_along(rig, desk):
    desk.on["store_conversation"] = raising(ValueError())
    rig.accept(letter("Old"))
    rig.work_for(3600, step=300)
    rig.accept(letter("New"))
    rig.work()
    desk.on.clear()

    rig.work(10)

    assert desk.subjects() == ["New", "Old"]


@pytest.mark.parametrize(("database", "step"), [("sqlite", 5), ("sqlite", 30), ("postgresql", 30), ("mariadb", 30)])
def test_an_answer_waits_for_a_parent_that_gmail_has_yet_to_hand_over(rig, desk, box, step):
    ids = [box.receive(part(0, number)) for number in range(3)]
    box.hide(ids[1], 20)

    rig.work()
    rig.work_for(60, step=step)

    assert desk.conversations() == whole_threads(1, 3)


def test_it_waits_also_when_an_older_mail_that_it_cites_would_place_it(rig, desk, box):
    box.receive(part(0, 0))
    box.hide(box.receive(part(0, 1)), 20)
    box.receive(letter("0-2", author="0@example.org", id="0-2", cites=["0-0", "0-1"]))

    rig.work()
    rig.work_for(60, step=5)

    assert desk.conversations() == whole_threads(1, 3)


def test_it_waits_also_when_a_later_copy_of_its_parent_has_been_read(rig, desk, box):
    box.receive(part(0, 0))
    parent = letter("0-1", author="0@example.org", id="0-1", cites=["0-0"], Date="1 Dec 2026 09:00 +0000")
    box.hide(box.receive(parent), 20)
    box.receive(letter("0-2", author="0@example.org", id="0-2", cites=["0-0", "0-1"]))
    box.receive(parent)
    desk.on["store_conversation"] = raising(ValueError(), ["0-1"])

    rig.work()
    rig.work(10)
    desk.on.clear()
    rig.work_for(90, step=10)

    assert desk.conversations() == whole_threads(1, 3)


def test_an_answer_to_the_desk_waits_for_no_strangers_mail_that_gmail_has_yet_to_hand_over(rig, desk, box):
    box.receive(part(0, 0))
    rig.work()
    token = rig.inlet.reply_headers(desk.comments()[0].ticket)["Message-ID"]
    box.hide(box.receive(part(1, 0)), 20)
    box.receive(letter("0-1", author="0@example.org", cites=["0-0", token]))

    rig.work()

    assert desk.conversations() == whole_threads(1, 2)


def test_an_answer_waits_for_a_parent_on_which_two_workers_have_died(rig, desk):
    rig.accept(part(0, 0), part(0, 1))
    desk.on["on_raw_message"] = raising(SystemExit())
    for _ in range(2):
        with pytest.raises(SystemExit):
            rig.work(1)
    desk.on.clear()

    rig.work_for(300, step=10)

    assert desk.conversations() == whole_threads(1, 2)


@pytest.mark.parametrize("for_good", [True, False])
@pytest.mark.parametrize("has_failed", [True, False])
def test_an_answer_waits_for_a_parent_that_came_before_the_clock_was_set_back(rig, desk, clock, has_failed, for_good):
    rig.inlet.accept(part(0, 0))
    if has_failed:
        desk.on["store_conversation"] = raising(ValueError(), ["0-0"])
        rig.work()
        rig.inlet.accept(part(1, 0))
        rig.work()
        desk.on.clear()
    clock.advance(hours=-3)
    rig.inlet.accept(part(0, 1))
    clock.advance(hours=0 if for_good else 3)

    rig.work_for(90, step=10)

    assert desk.conversations()[-1] == ["0-0", "0-1"]


@pytest.mark.parametrize("slow", [True, False])
def test_a_leap_of_the_clock_does_not_end_the_wait_for_an_unfetched_parent(rig, desk, clock, slow):
    box, now = rig.gmail.mailbox(SUPPORT), clock.now()
    clock.advance(hours=-3 * slow)
    rig.connect()
    rig.gmail.fail("messages.get", "backend-error", message_id=box.receive(part(0, 0), at=now), times=None)
    box.receive(part(0, 1), at=now)
    rig.work()

    rig.work(hours=3)
    rig.work_for(120, step=20)
    rig.gmail.heal()
    rig.work_for(200, step=20)

    assert desk.conversations() == whole_threads(1, 2)


def test_an_answer_stays_behind_a_parent_that_has_itself_stepped_back(rig, desk):
    source, now = rig.inlet.ledger.sources.ensure("import", "files", None), rig.clock.now()
    for number, seconds_ago in ((0, 1), (2, 2), (1, 3)):  # The first is dated last, and the answer is listed early.
        rig.inlet.ledger.intake.accept(
            source, str(number), Arrival(part(0, number), received_at=now - timedelta(seconds=seconds_ago)), "live"
        )

    rig.work()

    assert desk.conversations() == whole_threads(1, 3)


@on_every_database
@pytest.mark.parametrize("size", [2, 3])
def test_mails_that_cite_each_other_in_a_ring_do_not_wait_for_ever(rig, desk, size):
    source, now = rig.inlet.ledger.sources.ensure("import", "files", None), rig.clock.now()
    for number in range(size):  # Each cites the one before it, which is dated later, and the first cites the last.
        mail = letter(str(number), id=str(number), cites=[str((number - 1) % size)])
        rig.inlet.ledger.intake.accept(
            source, str(number), Arrival(mail, received_at=now - timedelta(seconds=number)), "live"
        )

    rig.work()

    assert rig.states() == ["stored"] * size


def once_relatives_are_read(rig, monkeypatch, meanwhile):
    """Let another worker act between the look for a mail's parent and the decision whether the mail must wait."""
    threads, look = rig.inlet.ledger.threads, rig.inlet.ledger.threads.citing

    def look_and_let_go(*arguments):
        monkeypatch.undo()
        meanwhile()
        return look(*arguments)

    monkeypatch.setattr(threads, "citing", look_and_let_go)


def test_an_answer_waits_for_a_parent_that_is_fetched_just_as_it_is_looked_for(rig, desk, box):
    rig.gmail.fail("messages.get", "backend-error", message_id=box.receive(part(0, 0)))
    box.receive(part(0, 1))
    rig.work()
    rig.clock.advance(10)

    with closing(rig.twin()) as other, pytest.MonkeyPatch.context() as monkeypatch:
        once_relatives_are_read(rig, monkeypatch, lambda: other.inlet.jobs.run(Job("reconcile", 1)))
        rig.inlet.jobs.run(Job("deliver", 1))
    assert "listed" not in rig.states()
    rig.work_for(20, step=10)

    assert desk.conversations() == whole_threads(1, 2)


def test_an_answer_joins_a_parent_that_another_source_stores_just_as_it_is_looked_for(rig, desk):
    for number, branch in enumerate(["north", "south"]):
        come_by_branch(rig, part(0, number), branch)

    with closing(rig.twin()) as other, pytest.MonkeyPatch.context() as monkeypatch:
        once_relatives_are_read(rig, monkeypatch, lambda: other.inlet.jobs.run(Job("deliver", 1)))
        rig.inlet.jobs.run(Job("deliver", 2))
    assert desk.subjects()[0] == "0-0"
    rig.work(1)

    assert desk.conversations() == whole_threads(1, 2)


def test_after_a_leap_the_wait_for_an_unfetched_parent_still_ends(rig, desk, box):
    rig.gmail.fail("messages.get", "backend-error", message_id=box.receive(part(0, 0)), times=None)
    box.receive(part(0, 1))
    rig.work()
    rig.work(hours=3)

    rig.work_for(15 * 60, step=180)

    assert desk.subjects() == ["0-1"]


@on_every_database
def test_a_slow_try_later_keeps_to_its_slice_and_to_the_order(rig, desk, clock):
    def refuse_slowly(message, _):
        calls.append(message.subject)
        clock.advance(30)
        raise TryLater("maintenance")

    calls, subjects = [], [f"{number:02}" for number in range(20)]
    desk.on["store_conversation"] = refuse_slowly
    rig.accept(*map(letter, subjects))

    for _ in range(110):  # It must not end just before a probe, which would be the first to find the host back.
        before = len(calls)
        rig.inlet.jobs.run(Job("deliver", 1))
        assert len(calls) - before <= 1
        clock.advance(10)
    desk.on.clear()
    rig.work(10)

    assert sorted(set(calls)) == subjects[:5]  # In these 73 minutes, one more got its chance after each 15.
    assert desk.subjects() == subjects


def test_try_later_stops_at_sigterm_however_long_it_has_lasted(rig, desk):
    desk.on["store_conversation"] = raising(TryLater("maintenance"))
    rig.accept(*(letter() for _ in range(5)))
    rig.work_for(3600, step=900)
    calls = []
    desk.on["on_raw_message"] = lambda _: calls.append(rig.inlet.jobs.stopping.set())

    rig.work(minutes=15)

    assert len(calls) == 1


def test_mail_that_alone_is_told_to_try_later_no_longer_holds_its_source(rig, desk):
    desk.on["store_conversation"] = raising(TryLater("locked", seconds=900), ["Stuck"])
    rig.accept(letter("Stuck"), letter("First"))
    rig.work_for(1800, step=900)

    rig.accept(letter("Second"))
    rig.work()

    assert desk.subjects() == ["First", "Second"]


@pytest.mark.parametrize(
    ("trouble", "minutes"), [(ValueError(), 1), (TryLater("locked"), 16)], ids=["fails", "is held"]
)
def test_mail_that_was_all_told_to_try_later_does_not_wait_for_ever_behind_the_oldest(rig, desk, trouble, minutes):
    desk.on["store_conversation"] = raising(TryLater("maintenance"))
    rig.accept(letter("Stuck"), letter("First"), letter("Second"))
    rig.work_for(3600, step=300)
    desk.on["store_conversation"] = raising(trouble, ["Stuck"])

    rig.work_for(minutes * 60, step=60)

    assert sorted(desk.subjects()) == ["First", "Second"]


def test_an_answer_that_failed_once_and_then_waits_for_its_parent_holds_up_no_other_mail(rig, desk, clock):
    desk.on["store_conversation"] = raising(ValueError(), ["0-0"])
    rig.accept(part(0, 0), letter("First"))
    rig.work()
    desk.on["on_raw_message"] = lambda _: 1 / 0
    rig.accept(part(0, 1))
    rig.work(1)
    desk.on["on_raw_message"] = lambda _: clock.advance(0.1)

    rig.accept(letter("Second"))
    rig.inlet.jobs.run(Job("deliver", 1))

    assert desk.subjects() == ["First", "Second"]


def test_an_unfetched_mail_is_a_possible_parent_until_its_sixth_failure(rig, desk, box):
    rig.gmail.fail("messages.get", "backend-error", message_id=box.receive(letter("Unreadable")), times=None)
    box.receive(letter("Answer", author="other@example.org", cites=["unknown"]))

    for _ in range(5):
        rig.work(minutes=20)
    assert desk.subjects() == []
    rig.work(minutes=20)

    assert desk.subjects() == ["Answer"]


@pytest.mark.parametrize("why", ["it is a backfill's", "its mailbox is paused"])
def test_an_unfetched_mail_holds_no_answer_if(rig, desk, box, why):
    old = box.receive(letter("Unreadable"), at=rig.clock.now() - timedelta(days=9 * ("backfill" in why)), push=False)
    rig.gmail.fail("messages.get", "backend-error", message_id=old, times=None)
    if "backfill" in why:
        rig.mailboxes.backfill(SUPPORT, "10 days ago", wait=False)
        rig.inlet.ledger.mailboxes.change(1, cursor=str(box.head))
        rig.work()
    box.receive(letter("Answer", author="other@example.org", cites=["unknown"]))
    rig.work()
    if "paused" in why:
        assert desk.subjects() == []
        rig.mailboxes.pause(SUPPORT)
        rig.work(10)

    assert (desk.subjects(), len(rig.deliveries.list(state="listed"))) == (["Answer"], 1)


@pytest.mark.parametrize("trouble", [None, ZeroDivisionError(), TryLater("Down")], ids=["none", "error", "try later"])
def test_order_holds_when_the_providers_clock_is_set_back(rig, desk, clock, trouble):
    source = rig.inlet.ledger.sources.ensure("import", "files", None)
    if trouble:
        desk.on["store_conversation"] = raising(trouble)
    for number in range(3):
        mail = Arrival(part(0, number), received_at=clock.now() - timedelta(hours=number))
        rig.inlet.ledger.intake.accept(source, str(number), mail, "live")
    rig.work_for(120, step=20)
    desk.on.clear()

    rig.work_for(16 * 60, step=60)

    assert desk.conversations() == whole_threads(1, 3)


def test_mails_that_cite_each_other_do_not_wait_for_each_other(rig, clock):
    source = rig.inlet.ledger.sources.ensure("import", "files", None)
    for number in range(3):
        data = letter(f"Ring {number}", id=f"ring-{number}", cites=[f"ring-{(number - 1) % 3}"])
        mail = Arrival(data, received_at=clock.now() - timedelta(hours=number))
        rig.inlet.ledger.intake.accept(source, str(number), mail, "live")

    rig.work_for(60, step=10)

    assert rig.states() == ["stored"] * 3
