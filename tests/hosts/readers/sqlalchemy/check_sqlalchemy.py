import pytest
from desk import Comment, Ticket, create_app, db

from deskinlet.testing import deliver
from deskinlet.testing.conformance import Conformance
from tests.hosts.manual import run_script
from tests.hosts.restore import check_restore_of_the_ledger_alone
from tests.letters import SUPPORT, letter

pytest_plugins = ["deskinlet.testing.fixtures"]


@pytest.fixture
def app(gmail, tmp_path, monkeypatch):
    monkeypatch.setenv("FLASK_SQLALCHEMY_DATABASE_URI", f"sqlite:///{tmp_path}/desk.db")
    app = create_app()
    with app.app_context():
        db.create_all()
    app.extensions["deskinlet"].migrate()
    yield app
    with app.app_context():
        db.engine.dispose()


@pytest.fixture
def inlet(app):
    return app.extensions["deskinlet"]


def titles(app):
    with app.app_context():
        return [ticket.title for ticket in Ticket.query]


class TestDesk(Conformance):
    def read_conversations(self):
        return {ticket.id: [comment.body for comment in ticket.comments] for ticket in Ticket.query}

    def read_as_customer(self, conversation_id):
        return [comment.body for comment in Comment.query.filter_by(ticket_id=conversation_id, private=None)]

    def read_attachments(self, conversation_id):
        return [file.data for comment in db.session.get(Ticket, conversation_id).comments for file in comment.files]

    def delete_conversation(self, conversation_id):
        db.session.delete(db.session.get(Ticket, conversation_id))


def test_push_and_worker_open_a_ticket(app, gmail, gmail_mailbox):
    web = app.test_client()
    gmail_mailbox.receive(letter("By push"))
    assert gmail.deliver_pushes(
        lambda headers, body: web.post("/inbound/gmail", headers=headers, data=body).status_code
    )
    run_script("sqlalchemy-1")
    assert titles(app) == ["By push"]


def test_ledger_write_is_rolled_back_with_what_is_pending(app, inlet, gmail_mailbox):
    with app.app_context():
        db.session.add(Ticket(title="Pending"))
        inlet.mailboxes.pause(SUPPORT)
        db.session.rollback()
        assert inlet.mailboxes.get(SUPPORT).state == "active"
    assert titles(app) == []


def test_deliver_works_outside_the_app_context(app, inlet):
    assert deliver(inlet, letter("Help")).state == "stored"
    assert titles(app) == ["Help"]


def test_deliver_stays_inside_an_open_session(app, inlet):
    with app.app_context():
        db.session.add(Ticket(title="Pending"))
        deliver(inlet, letter("Help"))
        assert {ticket.title for ticket in Ticket.query} == {"Pending", "Help"}
    assert titles(app) == []


def test_restore_of_the_ledger_alone_doubles_nothing(inlet):
    check_restore_of_the_ledger_alone(inlet, lambda: [comment.body for comment in Comment.query])
