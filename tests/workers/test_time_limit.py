"""A hook that hangs costs one worker one lease."""

import signal
import time

import pytest

from deskinlet.clock import Clock
from deskinlet.jobs import time_limit
from tests.letters import letter
from tests.servers import wait_until

pytestmark = pytest.mark.slow

HANGING_HOST = """
import contextlib, time

def sleep():
    time.sleep(600)

def query():
    desk.sql("SELECT pg_sleep(600)" if desk.url.startswith("postgres") else "SELECT SLEEP(600)")

def swallow():
    while True:
        with contextlib.suppress(Exception):
            sleep()

desk.on["store_conversation"] = lambda message, *_: {how}() if message.subject == "Hangs" else None
"""
WORKER = ("deskinlet", "worker")


@pytest.fixture
def clock():
    return Clock()


def start(rig, *command, how="sleep", setup=""):
    rig.configure(lease_seconds=2)
    return rig.spawn(*command, setup=HANGING_HOST.format(how=how) + setup)


def assert_set_aside(rig, key):
    assert wait_until(rig.desk.subjects, seconds=20) == ["Next"]
    (failure,) = [event for event in rig.deliveries.show(key).events if event.kind in ("failed", "lease-lapsed")]
    assert failure.kind == "failed" and "DESKINLET_LEASE_SECONDS" in failure.detail


@pytest.mark.parametrize("runner", ["no redis", "redis", "redis is down", "stock rq", "once"])
def test_a_hanging_hook_is_interrupted_and_its_mail_set_aside(rig, request, runner):
    key, _ = rig.accept(letter("Hangs"), letter("Next"))
    if runner not in ("no redis", "once"):
        server = request.getfixturevalue("redis_server")
        rig.configure(redis_url=server.url)
        rig.inlet.jobs.sweep()
    if runner == "redis is down":
        server.stop()

    if runner == "stock rq":
        start(rig, "rq.cli", "worker", "-c", "deskinlet.worker.preload")
    else:
        start(rig, *WORKER, *["--once"] * (runner == "once"))

    assert_set_aside(rig, key)


@pytest.mark.parametrize(
    ("flavour", "database"),
    [("peewee", "postgresql"), ("django", "postgresql"), ("sqlalchemy", "postgresql"), ("peewee", "mariadb")],
)
def test_a_hook_that_hangs_in_sql_takes_no_second_worker(rig):
    key, _ = rig.accept(letter("Hangs"), letter("Next"))

    for _ in range(2):
        start(rig, *WORKER, how="query")

    assert_set_aside(rig, key)


def test_a_worker_starts_afresh_when_its_hook_cannot_be_interrupted(rig, desk):
    rig.accept(letter("Hangs"), letter("Next"))
    impatient = "import deskinlet.jobs.time_limit as limit; limit.GRACE_SECONDS = 0.1"

    worker = start(rig, *WORKER, how="swallow", setup=impatient)

    assert wait_until(desk.subjects, seconds=40) == ["Next"]
    assert worker.poll() is None


def test_a_worker_that_is_interrupted_halfway_through_beginning_a_transaction_goes_on(rig, desk, tmp_path):
    rig.accept(letter("Next"))
    stall_once = f"""
import pathlib
def begin(*arguments, begin=desk.db.begin, stalled=pathlib.Path({str(tmp_path)!r}, "stalled"), **options):
    begin(*arguments, **options)
    if not stalled.exists():
        stalled.touch()
        sleep()
desk.db.begin = begin
"""
    start(rig, *WORKER, setup=stall_once)

    assert wait_until(desk.subjects, seconds=20) == ["Next"]


def test_a_hook_is_interrupted_inside_its_lease_and_again_if_it_carries_on(rig, desk, monkeypatch):
    def carry_on(*_):
        for _ in range(2):
            try:
                time.sleep(2)
            except KeyboardInterrupt as interruption:
                told.append(str(interruption).partition(" s.")[0])
        signal.setitimer(signal.ITIMER_REAL, 0)

    told = []
    monkeypatch.setattr(time_limit, "REPEAT_SECONDS", 0.1)
    rig.configure(lease_seconds=1)
    desk.on["store_conversation"] = carry_on
    rig.accept(letter())

    rig.inlet.jobs.run_once()

    assert told == ["Interrupted after 0.75"] * 2


def test_run_once_gives_its_caller_its_own_alarm_back(rig):
    earlier = signal.setitimer(signal.ITIMER_REAL, 500)

    rig.inlet.jobs.run_once()

    left, _ = signal.setitimer(signal.ITIMER_REAL, *earlier)
    assert 400 < left < 500
