"""The code and commands of sending.md and tidying.md, and the fixtures by which a host reads what it sent."""

import runpy
import shlex
from pathlib import Path

import answers
import desk
import pytest
from click.testing import CliRunner

import deskinlet
from deskinlet.cli import main
from deskinlet.testing import deliver
from tests.letters import CUSTOMER, SUPPORT, letter


@pytest.fixture
def inlet(gmail, microsoft, smtp, tmp_path, monkeypatch):
    """On the real clock, as the commands are."""
    monkeypatch.setenv("DESKINLET_PLUGINS", "desk,answers")
    monkeypatch.setenv("DESKINLET_MAIL_DOMAIN", "example.com")
    desk.db.init(tmp_path / "desk.db")
    desk.db.create_tables([desk.Ticket, desk.Comment, desk.File, answers.Answer])
    inlet = deskinlet.Inlet.from_env()
    inlet.migrate()
    return inlet


def commands_of(script, key=""):
    """Run a shell block line by line, with a yes to each question, and yield what each line prints."""
    for line in Path(f"{script}.sh").read_text().replace("KEY", key).splitlines():
        result = CliRunner().invoke(main, shlex.split(line, comments=True)[1:], input="y\n")
        assert result.exit_code == 0, result.output
        yield result.output


@pytest.mark.parametrize("way", ["smtp", "gmail_mailbox", "microsoft_mailbox"])
def test_a_form_that_is_posted_twice_sends_one_answer_and_hears_of_it(inlet, request, way):
    server = request.getfixturevalue(way)
    ticket = desk.Ticket[deliver(inlet, letter("Grüße")).conversation_id]

    for _ in range(2):
        answers.answer(inlet, ticket, "Schön.\nTry again.", "form-1")
    assert inlet.jobs.run_once() == 0

    [sent] = server.outgoing
    assert (sent.recipients, sent.mail["Subject"], sent.text) == ((CUSTOMER,), "Re: Grüße", "Schön.\nTry again.\n")
    assert [each.state for each in answers.Answer] == ["sent"]


def test_the_operators_commands_find_and_mend_a_failed_answer(inlet, smtp):
    ticket = desk.Ticket[deliver(inlet, letter(author="ada@example.org")).conversation_id]
    smtp.fail("RCPT", "550 No such user")
    answers.answer(inlet, ticket, "Try again.", "form-1")
    inlet.jobs.run_once()
    failed = answers.Answer.get()
    assert (failed.state, "No such user" in failed.error) == ("failed", True)

    listed, shown, *_ = commands_of("outgoing-1", failed.reply_key)
    inlet.jobs.run_once()

    assert (failed.reply_key in listed, "No such user" in shown, answers.Answer.get().state) == (
        True,
        True,
        "discarded",
    )


def test_tidying_is_counted_set_and_ended(inlet, gmail, capsys):
    gmail.grant("gmail.readonly", "gmail.modify")
    gmail.mailbox(SUPPORT).receive(letter())
    inlet.mailboxes.connect(SUPPORT, service_account=gmail.service_account(), since="1d", modify=True)
    inlet.jobs.run_once()

    runpy.run_path("tidy.py")

    assert capsys.readouterr().out == "1\n"
    settings = [inlet.mailboxes.get(SUPPORT).tidy for _ in commands_of("tidying-1")]
    assert [each and each.action for each in settings] == ["move", "delete", None]
