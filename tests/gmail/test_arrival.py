"""Mail is judged by when Gmail took it in, whatever its sender's clock says."""

from datetime import timedelta
from email.utils import format_datetime

import pytest

from tests.letters import CUSTOMER, SUPPORT, letter

HOUR, DAY = timedelta(hours=1), timedelta(days=1)


@pytest.fixture(params=[True, False], ids=["dated by the sender", "dated by Gmail"])
def both_ways(request, gmail):
    gmail.quirks.dated_by_sender = request.param


def receive(rig, box, subject="Help", *, ago=timedelta(), skew=timedelta(), **options):
    at = rig.clock.now() - ago
    return box.receive(letter(subject, Date=format_datetime(at + skew)), at=at, **options)


def stamped(hop, at, **headers):
    return f"Received: {hop};\n {format_datetime(at)}\n".encode() + letter(**headers)


@pytest.mark.parametrize("skew", [-2 * HOUR, -9000 * DAY, 400 * DAY], ids=str)
def test_new_mail_is_delivered_and_dated_by_its_arrival(rig, desk, box, both_ways, skew):
    receive(rig, box, skew=skew)

    rig.work()

    assert [message.received_at for message in desk.messages] == [rig.clock.now()]


def test_old_mail_with_a_late_date_stays_before_the_start(rig, box, both_ways):
    receive(rig, box, ago=3 * DAY, skew=3 * DAY + HOUR)

    rig.work()

    assert (rig.mailboxes.audit(SUPPORT).held, rig.states()) == (0, ["before-start"])


@pytest.mark.parametrize("hop", ["by 2002:a05:1::1 with SMTP id 1", "from a.example (b) by mx.google.com with ESMTP"])
def test_a_received_line_that_came_with_the_mail_is_not_gmails(rig, desk, box, gmail, hop):
    gmail.quirks.dated_by_sender = True
    long_ago = rig.clock.now() - 900 * DAY
    box.receive(stamped(hop, long_ago, Date=format_datetime(long_ago)))

    rig.work()

    assert [message.received_at for message in desk.messages] == [rig.clock.now()]


@pytest.mark.parametrize(
    "hop",
    ["from a.example by mx.example.net", "by mx.google.com.example.net", "from a (by mx.google.com id 1) by b.example"],
)
def test_imported_mail_keeps_the_date_that_gmail_gives_it(rig, box, hop):
    now = rig.clock.now()
    below = stamped("by 10.1.2.3 with SMTP id 1", now)
    box.receive(f"Received: {hop}; {format_datetime(now)}\n".encode() + below, at=now - 900 * DAY)

    rig.work()

    assert [(each.reason, each.received_at) for each in rig.deliveries.list()] == [("before-start", now - 900 * DAY)]


def test_mail_imported_from_another_gmail_mailbox_keeps_the_date_that_gmail_gives_it(rig, desk, box):
    box.receive(stamped("by 10.1.2.3 with SMTP id 1", rig.clock.now() - 900 * DAY))

    rig.work()

    assert [message.received_at for message in desk.messages] == [rig.clock.now()]


def test_sent_mail_keeps_the_date_that_gmail_gives_it(rig, box, both_ways):
    box.send(letter(author=SUPPORT, to=CUSTOMER))

    rig.work()

    assert [(each.reason, each.received_at) for each in rig.deliveries.list()] == [("own-message", rig.clock.now())]


def test_mail_from_the_very_second_of_the_start_is_not_before_it(rig, desk, gmail, both_ways):
    rig.clock.advance(0.4)
    box = rig.connect()
    rig.clock.advance(0.2)
    receive(rig, box, in_history=False)

    assert (rig.mailboxes.audit(SUPPORT).fates, desk.subjects()) == ({"stored": 1}, ["Help"])


@pytest.mark.parametrize("skew", [-25 * HOUR, 400 * DAY], ids=str)
def test_the_daily_audit_finds_what_history_missed_and_fetches_old_mail_once(rig, desk, box, both_ways, skew):
    receive(rig, box, "Old", ago=2 * HOUR, in_history=False)
    receive(rig, box, "Older", ago=3 * DAY, in_history=False)
    receive(rig, box, "Missed", skew=skew, in_history=False)

    rig.work(days=1)
    assert (desk.subjects(), rig.mailboxes.get(SUPPORT).last_audit_found) == (["Missed"], 1)
    rig.work(days=1)

    assert (box.calls["messages.get"], rig.problems()) == (2, [])


def test_the_daily_audit_does_not_take_what_history_is_about_to_show_for_a_gap(rig, desk, box, gmail, both_ways):
    gmail.quirks.history_lag = 3
    rig.clock.advance(days=1)
    receive(rig, box, skew=-HOUR)

    rig.work()
    rig.work(5)

    assert ([message.origin for message in desk.messages], rig.problems()) == (["live"], [])


def test_a_rebaseline_finds_mail_whose_date_lies_weeks_before_the_gap(rig, desk, box, both_ways):
    rig.work(days=10)
    receive(rig, box, "Before the gap")
    rig.work()
    rig.work(days=15)
    receive(rig, box, "In the gap", skew=-20 * DAY)
    box.expire_history()
    rig.work(minutes=5)

    report = rig.mailboxes.rebaseline(SUPPORT)

    assert (report.held, report.found, desk.subjects()) == (1, 1, ["Before the gap", "In the gap"])
    assert box.calls["messages.get"] == 2


def test_a_backfill_takes_and_counts_what_arrived_in_its_period_and_nothing_else(rig, desk, box, both_ways):
    for subject, days, hours in [("Early", 10.5, 20), ("Slow", 9.5, -20), ("Fast", 5.5, 20), ("Late", 4.5, -20)]:
        receive(rig, box, subject, ago=days * DAY, skew=hours * HOUR, in_history=False)
    receive(rig, box, "Far off", ago=20 * DAY, in_history=False)
    period = ("mailbox", "backfill", SUPPORT, "--since", "10 days ago", "--until", "5 days ago")

    planned = rig.json(*period, "--dry-run")
    assert (planned["missing"], planned["nearby"], planned["estimated_seconds"]) == (2, 2, 2)
    done, again = rig.json(*period), rig.json(*period)

    assert (done["held"], done["found"], done["nearby"], done["fates"]) == (2, 2, 0, {"stored": 2})
    assert (desk.subjects(), again["found"], box.calls["messages.get"]) == (["Slow", "Fast"], 0, 4)
    rig.mailboxes.backfill(SUPPORT, "5 days ago")
    assert desk.subjects() == ["Slow", "Fast", "Late"]


@pytest.mark.parametrize("first", ["audit", "backfill"])
def test_a_backfill_gets_mail_that_another_scan_listed_only_to_learn_its_arrival(rig, desk, gmail, both_ways, first):
    rig.configure(gmail_units_per_minute=200)
    box = rig.connect()
    for hours in (9, 8, 7):
        receive(rig, box, str(hours), ago=hours * HOUR, in_history=False)
    if first == "audit":
        rig.clock.advance(days=1)
    else:
        rig.mailboxes.backfill(SUPPORT, "1 hour ago", wait=False)
    rig.work()
    assert "listed" in rig.states()

    rig.mailboxes.backfill(SUPPORT, "3 days ago")

    assert sorted(desk.subjects()) == ["7", "8", "9"]


def test_old_mail_that_gmail_dates_in_the_future_stays_before_the_start(rig, box):
    now = rig.clock.now()
    box.receive(stamped("by 10.1.2.3 with SMTP id 1", now - 900 * DAY), at=now + DAY)

    rig.work()

    assert rig.states() == ["before-start"]
