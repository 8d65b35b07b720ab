"""A listener hears new mail at once. Its thread runs on real time, so these tests wait for it."""

import signal
from contextlib import ExitStack, closing

import pytest

from deskinlet.clock import Clock
from tests.imap.mails import delivered
from tests.imap.marks import on_both_servers
from tests.imap.proxy import LOGIN
from tests.letters import SUPPORT
from tests.mailboxes.boxes import ImapBox
from tests.rig import LEASE
from tests.servers import wait_until

IDLE = "^IDLE"


@pytest.fixture
def listen():
    """Has a rig listen, as a worker does."""
    with ExitStack() as stack:
        yield lambda rig: stack.enter_context(rig.inlet.jobs.listeners.running(lambda: None))


def work_until(rig, condition, step=0):
    wait_until(lambda: rig.work(step) or condition(), 20)


def idling(rig, box, times=1):
    """Wait until the listener has begun, and the poll that follows that is over."""
    before = rig.mailboxes.get(SUPPORT).last_push_at
    work_until(rig, lambda: len(box.proxy.seen(IDLE)) >= times, step=2)
    work_until(rig, lambda: rig.mailboxes.get(SUPPORT).last_push_at != before)


@on_both_servers
def test_mail_is_stored_with_no_poll_due_also_after_renewals(rig, desk, box, listen, monkeypatch):
    monkeypatch.setattr("deskinlet.transports.imap.listener.RENEW_SECONDS", 0.1)
    listen(rig)
    idling(rig, box, times=3)

    box.receive(delivered())
    work_until(rig, desk.subjects)

    assert len({each.connection for each in box.proxy.seen(IDLE)}) == 1
    assert box.look() == {"Help": ["INBOX"]}


def test_one_process_listens_and_another_takes_over_when_it_dies(rig, desk, box, listen):
    with closing(rig.twin()) as other:
        listen(rig), listen(other)
        idling(rig, box)
        for _ in range(5):
            rig.work(LEASE / 3), other.work()
        assert len(box.proxy.seen(IDLE)) == 1

        other.work(LEASE)
        idling(other, box, times=2)
        box.receive(delivered())
        work_until(other, desk.subjects)

        rig.work()  # It was only frozen.
        wait_until(lambda: box.proxy.open_connections == 1)


@pytest.mark.parametrize("command", ["pause", "disconnect"])
def test_it_stops_for_a_mailbox_that_is_not_read(rig, box, listen, command):
    listen(rig)
    idling(rig, box)

    rig.cli("mailbox", command, SUPPORT)
    work_until(rig, lambda: box.proxy.open_connections == 0, step=2)

    rig.work(hours=2)
    assert len(box.proxy.seen(IDLE)) == 1


def test_it_comes_back_after_longer_and_longer_rests(rig, desk, box, listen):
    times = []
    box.proxy.hang_up(IDLE, times=7)
    box.proxy.before(IDLE, lambda: times.append(rig.clock.now()), times=None)
    listen(rig)
    idling(rig, box, times=8)

    box.receive(delivered())
    work_until(rig, desk.subjects)

    assert (times[7] - times[6]).seconds >= 64


def test_it_never_tries_a_refused_password_again(rig, box, listen):
    refusal = box.proxy.refuse_login()
    listen(rig)

    work_until(rig, lambda: rig.mailboxes.get(SUPPORT).state == "paused", step=2)
    for _ in range(3):
        rig.work(hours=2)

    assert (refusal.hits, rig.mailboxes.get(SUPPORT).reason) == (1, "needs-reconnect")


def test_after_an_unclear_refusal_the_poll_waits_as_after_its_own(rig, desk, box, listen):
    refusal = box.proxy.refuse_login("NO AUTHENTICATE failed")
    listen(rig)
    work_until(rig, lambda: rig.mailboxes.get(SUPPORT).error)
    box.receive(delivered())

    rig.work(minutes=4)
    assert refusal.hits == 1
    refusal.cancel()
    rig.work(minutes=1)

    assert (desk.subjects(), rig.mailboxes.get(SUPPORT).error) == (["Help"], None)


@pytest.mark.parametrize("server", ["NO [LIMIT] Too many connections", "NO Login failed", "has no IDLE"])
def test_where_it_cannot_listen_it_lets_go_and_polls_bring_the_mail(rig, desk, box, listen, server):
    if server == "has no IDLE":
        box.proxy.hide_capabilities("IDLE")
    else:
        box.proxy.refuse_login(server, times=1, after=1)  # It takes one connection.
    logins = len(box.proxy.seen(LOGIN))
    listen(rig)
    rig.work()
    wait_until(
        lambda: len(box.proxy.seen(LOGIN)) > logins + (server != "has no IDLE") and not box.proxy.open_connections
    )

    box.receive(delivered())
    rig.work(60)

    assert (desk.subjects(), box.proxy.seen(IDLE), rig.mailboxes.get(SUPPORT).error) == (["Help"], [], None)


def test_it_makes_way_when_a_poll_fails(rig, box, listen):
    listen(rig)
    idling(rig, box)

    box.proxy.refuse_login("NO [LIMIT] Too many connections")
    rig.work(60), rig.work(2)

    wait_until(lambda: box.proxy.open_connections == 0)


@pytest.mark.parametrize("words", [b"+ idling\r\n" + b"* 9 EXISTS\r\n" * 1000, b"x" * 2**16], ids=["mail", "bytes"])
def test_a_server_that_floods_holds_up_no_other(rig, desk, box, listen, request, words):
    flooding = ImapBox(request, "dovecot")
    flooding.connect(address="flood@example.com")
    flooding.proxy.babble(IDLE, words, every=0.001)
    rig.work()
    listen(rig)
    idling(rig, box)

    box.receive(delivered())
    work_until(rig, desk.subjects)

    work_until(rig, lambda: len(flooding.proxy.seen(IDLE)) > 1, step=2)  # It was cut off, and has had its rest.
    assert (desk.subjects(), len(box.proxy.seen(IDLE))) == (["Help"], 1)


def test_a_process_listens_to_so_many_and_the_rest_are_polled(rig, desk, box, listen, request, monkeypatch):
    monkeypatch.setattr("deskinlet.mailboxes.listeners.MOST_LISTENERS", 1)
    second = ImapBox(request, "dovecot")
    second.connect(address="second@example.com")
    rig.work()
    listen(rig)
    idling(rig, box)

    second.receive(delivered())
    rig.work(60)

    assert (desk.subjects(), second.proxy.seen(IDLE)) == (["Help"], [])


def test_the_time_between_polls_can_be_set(rig, desk, box):
    rig.configure(poll_seconds=600)
    rig.work(60)
    box.receive(delivered())

    rig.work(599)
    assert desk.subjects() == []
    rig.work(1)
    assert desk.subjects() == ["Help"]


class TestRealProcesses:
    @pytest.fixture
    def clock(self):
        return Clock()

    @pytest.fixture
    def box(self, rig, unconnected):
        rig.configure(poll_seconds=3600)
        unconnected.connect()
        assert rig.inlet.jobs.run_once() == 0
        return unconnected

    @pytest.mark.parametrize("command", ["worker", "sweep"])
    def test_they_listen_by_default_and_hand_over_as_they_stop(self, rig, desk, box, command, request):
        quiet = "import datetime, deskinlet.mailboxes.poll as poll\npoll.SECOND_LOOK = datetime.timedelta(hours=1)"
        if command == "sweep":
            rig.configure(redis_url=request.getfixturevalue("redis_server").url)
            rig.spawn("deskinlet", "worker", "--no-listen", setup=quiet)
        first = rig.spawn("deskinlet", command, *["--every", "2"] * (command == "sweep"), setup=quiet)
        wait_until(
            lambda: (mailbox := rig.mailboxes.get(SUPPORT)).synced_through > (mailbox.last_push_at or rig.clock.now())
        )

        box.receive(delivered())
        assert wait_until(desk.subjects, 20) == ["Help"]

        first.send_signal(signal.SIGTERM)
        assert first.wait(20) == 0
        assert desk.sql("SELECT lease FROM deskinlet_duty WHERE kind = 'listen'") == [(None,)]
