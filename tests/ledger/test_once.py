"""Each message reaches the host exactly once, on every database and through every bridge."""

import multiprocessing
import os
import signal
import sys
import threading

import pytest

from deskinlet.testing import deliver
from tests.letters import letter
from tests.marks import on_every_host
from tests.rig import LEASE, Rig

pytestmark = on_every_host

processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(
    [
        *("tests.ledger.test_once", "deskinlet.web", "deskinlet.mail.reading", "deskinlet.transports.gmail.provider"),
        *("chardet", "turbohtml.detect", "psycopg", "pymysql"),
        *("django.db.backends.base.base", "django.db.models", "django.urls", "django.utils.log", "django.views.debug"),
        *("sqlalchemy.orm", *(f"sqlalchemy.dialects.{name}" for name in ("mysql", "postgresql", "sqlite"))),
    ]
)


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def work_until_killed(recipe, hook, subject=None):
    rig = Rig.again(*recipe)
    if hook:
        rig.desk.on[hook] = lambda mail, *_: die() if subject in (None, getattr(mail, "subject", None)) else None
    rig.inlet.jobs.drain()


def ingest_at_once(recipe, folder, barrier):
    rig = Rig.again(*recipe)
    barrier.wait()
    rig.inlet.ingest([folder], source="files")


def start(target, *arguments):
    process = processes.Process(target=target, args=arguments, daemon=True)
    process.start()
    return process


def exit_code(process):
    process.join(60)
    return process.exitcode


def test_the_same_key_twice_gives_one_conversation_and_in_two_sources_two(rig, desk):
    mail = letter()

    first, again, elsewhere = (deliver(rig.inlet, mail, source=name) for name in ("one", "one", "other"))

    assert first == again
    assert first.provider_id == elsewhere.provider_id
    assert [comment.key for comment in desk.comments()] == [first.key, elsewhere.key]
    assert desk.conversations() == [["Help"], ["Help"]]


def test_two_processes_with_the_same_mail_store_it_once(rig, desk, tmp_path):
    (folder := tmp_path / "mail").mkdir()
    for number in range(15):
        (folder / f"{number:02}.eml").write_bytes(letter(f"{number:02}"))
    barrier = processes.Barrier(2)

    both = [start(ingest_at_once, rig.recipe, folder, barrier) for _ in range(2)]

    assert [exit_code(process) for process in both] == [0, 0]
    assert desk.subjects() == [f"{number:02}" for number in range(15)]


def test_a_kill_at_each_boundary_loses_and_doubles_nothing(rig, desk, box, gmail):
    def kill_at_call(method, count):
        def on_call(called, *_):
            seen.append(called)
            if called == method and seen.count(method) == count:
                started.wait()
                worker.kill()

        seen = []
        return on_call

    boundaries = {
        "as history is listed": (None, kill_at_call("history.list", 1)),
        "after the list": (None, kill_at_call("messages.get", 1)),
        "after a fetch": (None, kill_at_call("messages.get", 2)),
        "after the claim": ("on_raw_message", None),
        "inside the host's transaction": ("store_conversation", None),
        "after the commit": ("after_stored", None),
    }
    sent = []
    for boundary, (hook, on_call) in boundaries.items():
        for subject in (f"First {boundary}", f"Second {boundary}"):
            box.receive(letter(subject))
            sent.append(subject)
        rig.push()
        gmail.on_call, started = on_call, threading.Event()
        worker = start(work_until_killed, rig.recipe, hook)
        started.set()
        assert exit_code(worker) == -signal.SIGKILL, boundary
        gmail.on_call = None

        rig.work(LEASE)

        assert sorted(desk.subjects()) == sorted(sent), boundary
    assert set(rig.states()) == {"stored"}


def test_a_message_that_kills_workers_ends_dead_and_holds_up_no_other(rig, desk):
    killer, _ = rig.accept(letter("Killer"), letter("Harmless"))

    for _ in range(5):
        assert exit_code(start(work_until_killed, rig.recipe, "store_conversation", "Killer")) == -signal.SIGKILL
        rig.clock.advance(LEASE)
    assert desk.subjects() == ["Harmless"]
    rig.work()

    dead = rig.deliveries.get(killer)
    assert (dead.state, dead.reason, dead.subject) == ("dead", "kills-workers", "Killer")
    assert desk.subjects() == ["Harmless"]


def test_a_poison_message_holds_up_no_other_and_leaves_nothing_of_itself(rig, desk):
    desk.on["store_conversation"] = lambda message, _: 1 / (message.subject != "Poison")
    rig.accept(letter("Before"), letter("Poison"), letter("After"))

    rig.work()

    assert desk.subjects() == ["Before", "After"]
    assert rig.states() == ["stored", "accepted", "stored"]


@pytest.mark.parametrize("rival", ["finishes", "is still at work"])
def test_stale_worker_cannot_commit_after_its_lease_is_reclaimed(rig, desk, rival):
    other = rig.twin()
    claimed, go_on = threading.Event(), threading.Event()
    reclaiming = threading.Thread(target=lambda: (other.inlet.jobs.drain(), other.close()))

    def stall(*_):
        rig.clock.advance(LEASE)
        if rival != "finishes":
            other.desk.on["decide_threading"] = lambda *_: (claimed.set(), go_on.wait(), None)[-1]
        reclaiming.start()
        reclaiming.join() if rival == "finishes" else claimed.wait()

    desk.on["on_raw_message"] = stall
    rig.accept(letter())
    rig.work()
    committed_by_then = desk.subjects()
    go_on.set()
    reclaiming.join()

    assert len(desk.messages) == len(other.desk.messages) == 1
    assert committed_by_then == (["Help"] if rival == "finishes" else [])
    assert desk.subjects() == ["Help"]


def test_a_swallowed_sql_error_is_not_taken_for_success(rig, desk, database):
    def swallow(*_):
        try:
            desk.sql("INSERT INTO ticket SELECT id FROM ticket")
        except Exception:
            swallowed.append(True)

    swallowed = []
    desk.on["store_conversation"] = swallow

    delivery = deliver(rig.inlet, letter())

    assert swallowed
    # Only PostgreSQL gives up the whole transaction. Elsewhere the rest of the hook's work is sound.
    assert (delivery.state, desk.subjects()) == (("accepted", []) if database == "postgresql" else ("stored", ["Help"]))


def test_a_hooks_own_commit_is_refused_and_commits_nothing(rig, desk):
    desk.on["store_conversation"] = lambda *_: desk.commit()

    refused = deliver(rig.inlet, letter())

    assert (refused.state, desk.subjects()) == ("accepted", [])
    assert "Remove the commit" in refused.error or "forbidden" in refused.error
    desk.on.clear()
    rig.work(10)
    assert desk.subjects() == ["Help"]


def test_a_commit_by_raw_sql_gives_a_dead_letter_instead_of_a_double(rig, desk):
    desk.on["store_conversation"] = lambda *_: desk.sql("COMMIT")

    delivery = deliver(rig.inlet, letter())
    rig.work(hours=1)

    assert (delivery.state, delivery.reason) == ("dead", "committed-early")
    assert desk.subjects() == ["Help"]


def test_work_of_earlier_and_later_hooks_is_committed_too(rig, desk):
    def write(subject):
        desk.sql("SELECT COUNT(*) FROM ticket")
        desk.sql("INSERT INTO comment VALUES (%s, '', '', %s)", -1 if subject == "Earlier" else 9, subject)

    desk.on["decide_threading"] = lambda *_: write("Earlier")
    desk.on["after_stored"] = lambda *_: write("Later")

    assert deliver(rig.inlet, letter()).state == "stored"
    assert desk.subjects() == ["Earlier", "Help", "Later"]


def test_a_failure_of_after_stored_is_recorded_and_doubles_nothing(rig, desk):
    desk.on["after_stored"] = lambda *_: desk.sql("SELECT nonsense")

    delivery = deliver(rig.inlet, letter())
    rig.work(minutes=1)

    assert delivery.state == "stored"
    assert "nonsense" in delivery.error
    assert desk.subjects() == ["Help"]
    assert rig.problems() == ["after-stored-failing"]


def test_ids_that_differ_only_in_case_are_two_mails(rig, desk):
    headers = {"Authorization": f"Bearer {rig.inlet.branches.add('office')}"}

    for provider_id in ("aaaaaaaa-0000-4000-8000-000000000000", "AAAAAAAA-0000-4000-8000-000000000000"):
        assert rig.web.post("/relay", data=letter(), headers={**headers, "Delivery-Id": provider_id}).status_code == 200
    rig.work()

    assert len(desk.comments()) == 2


def test_a_worker_that_lost_its_sources_lease_cannot_split_a_conversation(rig, desk):
    def deliver_one_mail():
        other = rig.twin()
        other.desk.on["after_stored"] = lambda *_: other.inlet.jobs.stopping.set()
        other.inlet.jobs.drain()
        other.close()

    def stall(*_):
        desk.on.clear()
        rig.clock.advance(LEASE)
        (thread := threading.Thread(target=deliver_one_mail)).start()
        thread.join()

    rig.accept(letter("First", cites=["unseen"]), letter("Second", cites=["unseen"]))
    # After one crash, the first is behind the second for whoever takes the lease next. Siblings wait for no other.
    desk.on["on_raw_message"] = sys.exit
    with pytest.raises(SystemExit):
        rig.work()
    desk.on.clear()
    desk.on["decide_threading"] = stall

    rig.work()
    rig.work()

    assert desk.conversations() == [["Second", "First"]]
