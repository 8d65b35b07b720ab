"""Gmail's quota is the ceiling. On a simulated clock, we stay just under it."""

from datetime import timedelta

import pytest

from deskinlet.jobs.queue import Job
from deskinlet_hostapi import Suppress
from tests.letters import SUPPORT, letter
from tests.model.installation import unsynced

SMALL = b"From: customer@example.org\nSubject: %d\n\nHelp\n"


@pytest.mark.parametrize(("sliding", "backfill"), [(True, False), (False, True)])
def test_a_backlog_of_2000_drains_at_95_percent_of_the_ceiling(rig, box, gmail, clock, sliding, backfill):
    gmail.quirks.sliding_quota_window = sliding
    earlier = {"at": clock.now() - timedelta(days=1), "in_history": False} if backfill else {}
    for number in range(2000):
        box.receive(SMALL % number, push=False, **earlier)
    if backfill:
        rig.mailboxes.backfill(SUPPORT, "2 days ago", wait=False)
    box.push()
    start, workers = clock.now(), [unsynced(rig), unsynced(rig.twin())]
    for worker in workers:
        worker.desk.on["on_raw_message"] = lambda raw: Suppress("only counted")

    for sweep in range(1000):
        if sweep % 100 == 99:
            rig.configure()  # A restart forgets nothing of the budget.
        workers[sweep % 2].work(2 if sweep else 0)
        if box.calls["messages.get"] >= 2000:
            break

    minutes = (clock.now() - start) / timedelta(minutes=1)
    assert 2000 / minutes >= 0.95 * 100
    assert (box.rate_limited, box.calls["messages.get"]) == (0, 2000)
    assert rig.states() == ["only counted"] * 2000


def test_a_backlog_that_outlasts_a_job_is_never_fetched_twice(rig, box, gmail, clock):
    rig.configure(gmail_units_per_minute=60_000)
    gmail.units_per_minute = 60_000
    gmail.on_call = lambda *_: clock.advance(0.5)
    for number in range(324):
        box.receive(SMALL % number, push=False)
    job = Job("reconcile", rig.inlet.ledger.sources.find("gmail", SUPPORT).id)
    box.push()
    rig.push()

    runs = 1
    while job in rig.inlet.jobs.run(job):
        runs += 1
        box.push()
        rig.push()
        if box.calls["messages.get"] >= 324:
            break

    assert runs > 50
    assert box.calls["messages.get"] == 324


def test_live_mail_overtakes_a_backfill_and_other_mailboxes_are_not_kept_waiting(rig, desk, box, clock):
    sales = rig.connect("sales@example.com")
    for number in range(250):
        box.receive(SMALL % number, at=clock.now() - timedelta(days=1, seconds=-number), in_history=False, push=False)
    rig.work(61)
    rig.mailboxes.backfill(SUPPORT, "2 days ago", wait=False)
    rig.work()

    box.receive(letter("Live"))
    sales.receive(letter("Elsewhere"))
    rig.work(1)

    *backfilled, one, other = desk.subjects()
    assert {one, other} == {"Live", "Elsewhere"}
    assert backfilled == [str(number) for number in range(98)]
    assert box.rate_limited == 0


def test_the_limit_and_the_cost_are_settings(rig, desk, gmail):
    gmail.units_per_minute, gmail.raw_cost = 310, 20
    rig.configure(gmail_units_per_minute=310, gmail_fetch_units=20)
    box = rig.connect()
    for number in range(20):
        box.receive(SMALL % number, push=False)

    rig.work(minutes=5)

    assert (len(desk.messages), box.rate_limited) == (15, 0)
