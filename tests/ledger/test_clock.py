"""A wrong clock destroys nothing, and delays mail by minutes at most."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

import deskinlet
from deskinlet.jobs.queue import Job
from deskinlet.testing import ManualClock
from deskinlet_hostapi import TryLater
from tests.letters import SUPPORT, letter
from tests.marks import on_every_database
from tests.pipeline.test_delivery import raising
from tests.rig import Rig

HOURS, YEAR = timedelta(hours=2), timedelta(days=365)


@pytest.fixture
def skewed(rig):
    """Another worker, whose clock is off by so much."""

    def skewed(offset):
        others.append(Rig(rig.flavour, rig.url, rig.settings, ManualClock(rig.clock.now() + offset), rig.gmail))
        return others[-1]

    others = []
    yield skewed
    for other in others:
        other.close()


@pytest.mark.parametrize("offset", [HOURS, YEAR, -HOURS, -YEAR], ids=str)
@pytest.mark.parametrize("trouble", [None, ValueError(), TryLater("down"), SystemExit()], ids=repr)
def test_mail_moves_again_within_minutes(rig, desk, box, skewed, offset, trouble):
    desk.on["store_conversation"] = raising(ValueError())
    rig.accept(letter("Failing"), source="other")
    rig.work()
    desk.on.clear()
    wrong = skewed(offset)
    if trouble:
        wrong.desk.on["store_conversation"] = raising(trouble)
    box.receive(letter("Before"))
    wrong.push()
    with suppress(SystemExit):
        wrong.inlet.jobs.drain()
    wrong.accept(letter("Handed in"))

    box.receive(letter("After"), push=False)
    rig.work_for(330, step=15)

    assert sorted(desk.subjects()) == ["After", "Before", "Failing", "Handed in"]
    assert rig.problems() in ([], ["push-silent"])
    assert rig.mailboxes.get(SUPPORT).synced_through <= rig.clock.now()


@pytest.mark.parametrize("accepted_by", ["the right clock", "the slow clock"])
def test_a_failure_that_a_slow_clock_dated_does_not_use_up_the_three_days(rig, desk, skewed, accepted_by):
    wrong = skewed(-YEAR)
    desk.on["store_conversation"] = wrong.desk.on["store_conversation"] = raising(ValueError())
    if accepted_by == "the right clock":
        rig.accept(letter("Failing"))
        rig.work()
        wrong.deliveries.retry(rig.deliveries.list()[0].key)
    else:
        wrong.accept(letter("Failing"))
    wrong.work()

    rig.work_for(60, step=15)
    desk.on.clear()
    rig.work_for(300, step=60)

    assert desk.subjects() == ["Failing"]


@on_every_database
def test_a_year_ahead_purges_nothing_and_retention_still_ends_on_time(rig, skewed):
    rig.accept(letter())
    rig.work()

    wrong = skewed(YEAR)
    wrong.work_for(6 * 3600, step=3600)
    rig.work_for(29 * 86400, step=86400)
    assert rig.deliveries.list()[0].size
    rig.work(days=1)

    assert rig.deliveries.list()[0].size is None


def test_mail_that_a_slow_clock_dated_is_not_purged_early(rig, skewed):
    rig.accept(letter("Before"))
    rig.work()
    wrong = skewed(-YEAR)
    wrong.accept(letter("Misdated"))
    wrong.work()

    rig.work_for(5 * 86400, step=86400)

    assert [bool(each.size) for each in rig.deliveries.list(state="stored")] == [True, True]


def test_a_leap_that_lasts_is_believed(rig):
    rig.accept(letter())
    rig.work()

    rig.work(days=400)
    rig.work(days=1)

    assert rig.deliveries.list()[0].size is None


def test_health_fails_while_the_only_worker_lives_in_the_future(rig, box, skewed):
    skewed(HOURS).inlet.jobs.drain()

    assert (rig.web.get("/health").status_code, rig.problems()) == (503, ["clock-wrong"])


@pytest.mark.parametrize("database", ["postgresql", "mariadb"])
def test_workers_keep_the_database_servers_time(rig, desk, monkeypatch):
    monkeypatch.setattr("deskinlet.clock.Clock.now", lambda _: datetime.now(UTC) + YEAR)
    inlet = deskinlet.Inlet.from_env([desk], **rig.settings)

    stored = deskinlet.testing.deliver(inlet, letter())

    assert abs(stored.settled_at - datetime.now(UTC)) < timedelta(minutes=1)


def test_mail_that_a_slow_clock_only_stored_is_not_purged_early(rig, skewed):
    rig.work()
    [key], wrong = rig.accept(letter()), skewed(-YEAR)
    wrong.deliveries.retry(key)
    wrong.inlet.jobs.run(Job("deliver", 1))
    assert rig.states() == ["stored"]

    rig.work_for(2 * 86400, step=86400)

    assert rig.deliveries.get(key).size
