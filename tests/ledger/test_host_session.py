"""Our routes run in the host's requests, and leave its SQLAlchemy session as they found it."""

import subprocess
import sys
from contextlib import closing

import flask
import pytest
from sqlalchemy import Column, String, event, orm, pool

import deskinlet
from tests.desks import SqlAlchemyDesk
from tests.letters import SUPPORT, letter
from tests.marks import on_every_database
from tests.rig import KEY

pytestmark = pytest.mark.parametrize("flavour", ["sqlalchemy"])


class Ticket(orm.declarative_base()):
    __tablename__ = "ticket"
    id = Column(String, primary_key=True)


def committed(rig):
    with closing(rig.twin()) as other:
        return [each for (each,) in other.desk.sql("SELECT id FROM ticket")]


def relay(rig, client, token):
    headers = {"Authorization": f"Bearer {token}", "Delivery-Id": "0" * 64}
    return client.post("/relay", data=letter(), headers=headers).status_code


def visit_every_route(rig, token):
    app = flask.Flask("host")
    app.register_blueprint(deskinlet.web.blueprint(rig.inlet))
    app.register_blueprint(deskinlet.web.console(rig.inlet, authorize=lambda: True), url_prefix="/console")
    client, pushes = app.test_client(), []

    def push(headers, body):
        pushes.append(client.post("/gmail", headers=headers, data=body).status_code)
        return pushes[-1]

    assert client.get("/health").json == {"ok": True}
    assert client.get("/metrics", headers={"Authorization": f"Bearer {'m' * 32}"}).status_code == 200
    rig.gmail.deliver_pushes(push)
    assert set(pushes) == {204}
    assert relay(rig, client, token) == 200
    page = client.get("/console/source", query_string={"name": SUPPORT}).text
    form_token = page.partition('name="form_token" value="')[2].partition('"')[0]
    form = {"form_token": form_token, "name": SUPPORT, "confirmed": "yes"}
    assert client.post("/console/source/pause", query_string={"name": SUPPORT}, data=form).status_code == 303


@pytest.mark.parametrize(
    ("database", "flushed"), [("sqlite", False), ("postgresql", False), ("postgresql", True), ("mariadb", True)]
)
@pytest.mark.parametrize("scoped", [True, False])
def test_no_route_commits_or_drops_what_the_host_has_pending(rig, desk, box, flushed, scoped):
    registry, session = desk.session, desk.session()
    desk.session = registry if scoped else session
    rig.configure(monitor_token="m" * 32)
    token = rig.inlet.branches.add("office")
    box.receive(letter())
    session.add(Ticket(id="pending"))
    if flushed:
        session.flush()

    visit_every_route(rig, token)

    desk.session = registry
    with closing(rig.twin()) as other:
        assert (other.states(), other.mailboxes.get(SUPPORT).state) == (["accepted"], "paused")
    assert committed(rig) == []
    desk.session.commit()
    assert committed(rig) == ["pending"]


@on_every_database
def test_an_alert_that_a_request_raises_commits_the_hooks_work_alone(rig, desk):
    rig.inlet.accept(letter())  # No worker runs.
    desk.on["on_alert"] = lambda alert: desk.session.add(Ticket(id=alert.code))
    desk.session.add(Ticket(id="pending"))

    assert rig.web.get("/health").json == {"ok": False}

    assert committed(rig) == ["sweep-stopped"]
    assert [each.id for each in desk.session.new] == ["pending"]


def test_on_sqlite_a_login_guard_that_has_only_read_does_not_lock_us_out(rig, desk):
    token = rig.inlet.branches.add("office")
    desk.close()
    desk.sql("PRAGMA journal_mode = delete")
    desk.close()
    event.listen(desk.engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))  # SQLAlchemy's recipe.
    desk.sql("SELECT COUNT(*) FROM ticket")
    desk.session.add(Ticket(id="pending"))

    assert relay(rig, rig.web, token) == 200

    desk.session.flush()
    desk.session.rollback()
    assert (rig.states(), committed(rig)) == (["accepted"], [])


@pytest.mark.parametrize("options", [{"connect_args": {"timeout": 0.05}}, {"poolclass": pool.StaticPool}])
def test_on_sqlite_mail_is_turned_away_while_the_host_has_written_and_not_committed(rig, options):
    token = rig.inlet.branches.add("office")
    with closing(SqlAlchemyDesk(rig.url, **options)) as desk:
        client = deskinlet.web.create_app(deskinlet.Inlet(rig.inlet.settings, [desk])).test_client()
        desk.sql("INSERT INTO ticket VALUES ('pending')")

        assert (relay(rig, client, token), committed(rig)) == (503, [])

        desk.session.commit()
        assert (relay(rig, client, token), committed(rig)) == (200, ["pending"])


@pytest.mark.parametrize("database", ["postgresql"])
def test_a_request_stays_inside_a_tests_external_transaction(rig, desk):
    with desk.engine.connect() as connection, connection.begin() as outer:
        usual, desk.session = desk.session, orm.Session(connection, join_transaction_mode="create_savepoint")
        rig.configure()
        token = rig.inlet.branches.add("office")
        desk.sql("SELECT COUNT(*) FROM ticket")

        assert (relay(rig, rig.web, token), rig.states()) == (200, ["accepted"])
        desk.session.close()
        outer.rollback()
    desk.session = usual
    rig.configure()

    assert rig.states() == []


CHANGES = {
    "added": lambda desk: desk.session.add(Ticket(id="pending")),
    "flushed": lambda desk: (desk.session.add(Ticket(id="pending")), desk.session.flush()),
    "by SQL": lambda desk: desk.sql("/* A note. */ insert into ticket values ('pending')"),
}


@pytest.mark.parametrize(
    ("database", "how"), [*(("sqlite", how) for how in CHANGES), ("postgresql", "by SQL"), ("mariadb", "flushed")]
)
def test_an_operation_stands_or_falls_with_the_hosts_changes(rig, desk, caplog, how):
    (key,) = rig.accept(letter())
    CHANGES[how](desk)
    assert rig.deliveries.discard(key).state == "suppressed"
    desk.session.rollback()
    assert (rig.states(), committed(rig)) == (["accepted"], [])
    assert caplog.text.count("operation-rolled-back") == 1

    with rig.inlet.working():
        CHANGES[how](desk)
        rig.deliveries.discard(key)
    assert committed(rig) == []
    desk.session.commit()
    assert (rig.states(), committed(rig)) == (["discarded"], ["pending"])


FIRST_CALL = """
import sys, sqlalchemy.orm, deskinlet, deskinlet_hostapi
session = sqlalchemy.orm.Session(sqlalchemy.create_engine(sys.argv[1]))
class Host:
    store_conversation = deskinlet_hostapi.hookimpl(lambda self: None)
    ledger_database = deskinlet_hostapi.hookimpl(lambda self: deskinlet.bridges.sqlalchemy(session))
inlet = deskinlet.Inlet.from_env([Host()], secret_keys=sys.argv[2])
session.execute(sqlalchemy.text("INSERT INTO ticket VALUES ('pending')"))
inlet.deliveries.discard(sys.argv[3])
session.rollback()
"""


def test_a_processes_first_operation_commits_no_write_of_the_hosts(rig):
    (key,) = rig.accept(letter())

    subprocess.run([sys.executable, "-c", FIRST_CALL, rig.url, KEY, key], check=True)

    assert (rig.states(), committed(rig)) == (["accepted"], [])


def test_an_operation_commits_by_itself_if_the_host_has_only_read(rig, desk):
    (key,) = rig.accept(letter())
    desk.sql("SELECT 'update' FROM ticket")

    rig.deliveries.discard(key)

    desk.session.rollback()
    assert rig.states() == ["discarded"]


def test_an_operation_leaves_a_transaction_open_that_the_host_began(rig, desk):
    (key,) = rig.accept(letter())

    with pytest.raises(ZeroDivisionError), desk.session.begin():
        rig.deliveries.discard(key)
        raise ZeroDivisionError

    assert rig.states() == ["accepted"]


@pytest.mark.parametrize("how", CHANGES)
def test_jobs_refuse_to_begin_while_the_host_has_changes(rig, desk, how):
    rig.accept(letter())
    CHANGES[how](desk)

    for call in (rig.inlet.jobs.run_once, rig.inlet.migrate, lambda: rig.inlet.ingest([], source="files")):
        with pytest.raises(deskinlet.SetupError, match="Commit or roll back"):
            call()

    assert committed(rig) == []
    desk.session.commit()
    assert (rig.states(), committed(rig)) == (["accepted"], ["pending"])
