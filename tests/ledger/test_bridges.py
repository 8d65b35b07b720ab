"""What each kind of host does to a transaction, and a ledger that has a database of its own."""

import os
import signal
import threading
from contextlib import closing

import flask
import peewee
import pytest
from playhouse import db_url

import deskinlet
from deskinlet import DeskinletError
from deskinlet.testing import deliver
from deskinlet_hostapi import Stored, hookimpl
from tests.desks import DESKS, SeparateDesk, SqlAlchemyDesk, sqlalchemy_url
from tests.ledger.test_once import die, exit_code, start
from tests.letters import letter
from tests.marks import FLAVOURS, on_every_database, on_every_host
from tests.rig import LEASE, Rig

DELIVERY_ID = {"Delivery-Id": "0" * 64}


def on(flavour):
    return pytest.mark.parametrize("flavour", [flavour])


def branch_headers(rig):
    return {"Authorization": f"Bearer {rig.inlet.branches.add('office')}", **DELIVERY_ID}


@on_every_database
@pytest.mark.parametrize("flavour", FLAVOURS if hasattr(peewee.Database, "after_commit") else ["django", "sqlalchemy"])
def test_a_callback_that_raises_after_the_commit_cannot_reopen_the_delivery(rig, desk, flavour):
    def explode(*_):
        raise RuntimeError("broker is down")

    def register(*_):
        if flavour == "sqlalchemy":
            from sqlalchemy import event

            session = desk.session()
            after_the_real_commit = lambda _: session.in_nested_transaction() or fired or (fired.append(1), explode())  # noqa: E731
            event.listen(session, "after_commit", after_the_real_commit)
        else:
            (desk.db.after_commit if flavour == "peewee" else desk.connection.on_commit)(explode)

    fired, notified = [], []
    desk.on["store_conversation"], desk.on["after_stored"] = register, lambda *_: notified.append(True)

    delivery = deliver(rig.inlet, letter())
    rig.work(minutes=20)

    assert (delivery.state, delivery.error) == ("stored", "RuntimeError: broker is down")
    assert (desk.subjects(), notified) == (["Help"], [True])


@on_every_host
def test_a_transaction_that_an_earlier_hook_left_open_is_ended(rig, desk, flavour):
    def leave_open(*_):
        if flavour == "peewee":
            desk.db.begin()
        elif flavour == "django":
            desk.connection.set_autocommit(False)
        desk.sql("SELECT COUNT(*) FROM ticket")

    desk.on["decide_threading"] = leave_open
    rig.accept(letter("One"), letter("Two"))

    rig.work()

    assert desk.subjects() == ["One", "Two"]


@on_every_database
@on("django")
def test_django_cannot_roll_the_hosts_work_back_in_silence(rig, desk):
    desk.on["store_conversation"] = lambda *_: desk.connection.set_rollback(True)

    delivery = deliver(rig.inlet, letter())

    assert (delivery.state, desk.subjects()) == ("accepted", [])
    assert "swallowed a database error" in delivery.error


@on_every_database
@on("sqlalchemy")
@pytest.mark.parametrize("then_roll_back", [True, False])
def test_a_swallowed_flush_error_is_not_taken_for_success(rig, desk, then_roll_back):
    from sqlalchemy import Column, String, exc, orm

    class Ticket(orm.declarative_base()):
        __tablename__ = "ticket"
        id = Column(String, primary_key=True)

    def swallow(*_):
        desk.session.add(Ticket(id=desk.sql("SELECT id FROM ticket")[0][0]))
        try:
            desk.session.flush()
        except exc.IntegrityError:
            if then_roll_back:
                desk.session.rollback()

    desk.on["store_conversation"] = swallow

    assert (deliver(rig.inlet, letter()).state, desk.subjects()) == ("accepted", [])


@on("sqlalchemy")
@pytest.mark.parametrize("database", ["postgresql", "mariadb"])
def test_an_engine_without_transactions_is_refused(rig):
    with closing(SqlAlchemyDesk(rig.url, isolation_level="AUTOCOMMIT")) as desk:
        with pytest.raises(DeskinletError, match="AUTOCOMMIT"):
            deliver(deskinlet.Inlet(rig.inlet.settings, [desk]), letter())
        assert desk.subjects() == []


@on("sqlalchemy")
def test_a_second_session_in_the_hook_is_refused(rig, desk):
    from sqlalchemy import orm

    desk.on["store_conversation"] = lambda *_: orm.Session(desk.engine).connection()

    assert "a second session" in deliver(rig.inlet, letter()).error


@on("sqlalchemy")
def test_flask_sqlalchemy_needs_its_app_context_and_is_told_so(rig, desk):
    from flask_sqlalchemy import SQLAlchemy

    class Context:
        @hookimpl
        def host_context(self):
            return app.app_context()

    app = flask.Flask("host")
    app.config["SQLALCHEMY_DATABASE_URI"] = sqlalchemy_url(rig.url)
    with closing(SqlAlchemyDesk(rig.url)) as host:
        own_session, host.session = host.session, SQLAlchemy(app).session
        with pytest.raises(DeskinletError, match=r"return app\.app_context\(\)"):
            deliver(deskinlet.Inlet(rig.inlet.settings, [host]), letter())
        deliver(deskinlet.Inlet(rig.inlet.settings, [host, Context()]), letter())

        def write_in_another_context(*_):
            with app.app_context():
                host.sql("SELECT COUNT(*) FROM ticket")

        host.on["store_conversation"] = write_in_another_context
        assert "push no app context" in deliver(deskinlet.Inlet(rig.inlet.settings, [host, Context()]), letter()).error
        host.session = own_session

    assert desk.subjects() == ["Help"]


@pytest.mark.parametrize("flavour", FLAVOURS)
def test_a_transaction_around_a_request_never_gets_mail_acknowledged_before_its_commit(rig, desk, flavour):
    headers = branch_headers(rig)
    if flavour == "sqlalchemy":
        desk.sql("SELECT COUNT(*) FROM ticket")
        status = rig.web.post("/relay", data=letter(), headers=headers).status_code
        desk.session.rollback()
    else:
        from django.db import transaction

        with desk.db.atomic() if flavour == "peewee" else transaction.atomic(desk.alias):
            status = rig.web.post("/relay", data=letter(), headers=headers).status_code

    assert (status, rig.states()) == ((200, ["accepted"]) if flavour == "sqlalchemy" else (503, []))


@pytest.mark.parametrize("database", ["postgresql", "mariadb"])
@pytest.mark.parametrize("flavour", FLAVOURS)
@pytest.mark.parametrize("hook", [None, "store_conversation"])
def test_a_lost_connection_is_opened_again(rig, desk, database, request, hook):
    cut = request.getfixturevalue(database).cut_connections
    rig.accept(letter())
    if hook:
        desk.on[hook] = lambda *_: (desk.on.clear(), cut())
    else:
        cut()

    rig.inlet.jobs.drain()
    rig.work(LEASE)

    assert desk.subjects() == ["Help"]


@pytest.mark.parametrize("database", ["postgresql"])
def test_postgresql_is_told_to_end_the_transaction_of_a_frozen_worker(rig, desk):
    limits = []
    desk.on["store_conversation"] = lambda *_: limits.extend(desk.sql("SHOW idle_in_transaction_session_timeout"))

    deliver(rig.inlet, letter())

    assert limits + desk.sql("SHOW idle_in_transaction_session_timeout") == [("2min",), ("0",)]


def test_a_proxy_a_pool_and_a_database_without_autoconnect_all_serve(rig, desk):
    pool = db_url.connect(rig.url.replace("sqlite:", "sqlite+pool:"), autoconnect=False, max_connections=1)
    pool.connect_params["check_same_thread"] = False
    desk.db = peewee.DatabaseProxy()
    desk.db.initialize(pool)
    inlet = deskinlet.Inlet(rig.inlet.settings, [desk])

    for _ in range(3):
        thread = threading.Thread(target=lambda: deskinlet.web.create_app(inlet).test_client().get("/health"))
        thread.start()
        thread.join()
    deliver(inlet, letter())

    assert desk.subjects() == ["Help"]


class IdempotentDesk(SeparateDesk):
    @hookimpl
    def store_conversation(self, message, placement):
        if known := self.sql("SELECT ticket FROM comment WHERE mail_key = %s", message.key):
            return Stored(known[0][0])
        with self.db.atomic():
            stored = super().store_conversation(message, placement)
        self.on["committed"]()
        return stored


DESKS["idempotent"] = IdempotentDesk


def die_between_the_commits(recipe):
    rig = Rig.again(*recipe)
    rig.desk.on["committed"] = die
    rig.inlet.jobs.drain()


@on_every_database
def test_with_a_ledger_of_its_own_an_idempotent_host_survives_a_kill_between_the_commits(database_url, clock, tmp_path):
    settings = {"database_url": database_url}
    with closing(Rig("idempotent", f"sqlite:///{tmp_path}/host.db", settings, clock)) as rig:
        rig.desk.create_tables()
        rig.inlet.migrate()
        (key,) = rig.accept(letter())

        assert exit_code(start(die_between_the_commits, rig.recipe)) == -signal.SIGKILL
        assert (rig.desk.subjects(), rig.states()) == (["Help"], ["accepted"])
        rig.work(LEASE)

        assert rig.desk.comments() == [(rig.deliveries.get(key).conversation_id, key, "Help")]


@on("separate")
def test_a_ledger_of_its_own_has_no_transaction_open_during_the_hook(rig, desk):
    desk.on["store_conversation"] = lambda *_: rig.twin().inlet.branches.add("needs-the-write-lock")

    assert deliver(rig.inlet, letter()).state == "stored"


@on("django")
def test_djangos_debug_log_holds_none_of_the_ledgers_queries_and_so_no_mail(rig, desk, monkeypatch):
    monkeypatch.setattr(desk.connection, "force_debug_cursor", True)

    rig.accept(letter())
    desk.sql("SELECT 'the host'")

    assert "the host" in str(desk.connection.queries) and "deskinlet_" not in str(desk.connection.queries)


@on("django")
def test_what_a_failing_hook_wrote_in_an_atomic_block_that_it_left_open_is_rolled_back(rig, desk):
    from django.db import transaction

    def fail_halfway(*_):
        transaction.atomic(desk.alias).__enter__()
        desk.sql("INSERT INTO comment VALUES (9, '', '', 'Halfway')")
        raise OSError

    desk.on["decide_threading"] = fail_halfway

    assert (deliver(rig.inlet, letter()).state, desk.subjects()) == ("accepted", [])


@on("django")
def test_a_forked_process_does_not_keep_an_idle_workers_connection(rig, desk):
    def is_kept():
        desk.connection.close_if_unusable_or_obsolete()
        return desk.connection.connection is not None

    for _ in range(4):
        rig.inlet.jobs.drain()
    assert is_kept()

    if not (child := os.fork()):
        try:
            os._exit(is_kept())
        finally:
            os._exit(2)

    assert os.waitpid(child, 0)[1] == 0
