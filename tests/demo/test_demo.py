import mailbox
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import zipfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import requests

from deskinlet.arrival import Arrival
from deskinlet.demo.desk import SampleDesk
from deskinlet.demo.letters import ANSWER
from deskinlet.demo.show import Show
from deskinlet.demo.stage import MAILBOX, set_stage
from tests.letters import letter
from tests.rig import ROOT

pytestmark = pytest.mark.slow

FIXTURES = sorted((ROOT / "fixtures/mail").glob("*.eml"))
DEMO = "from deskinlet.cli import main; main()"


def command(*arguments, setup=""):
    return [sys.executable, "-c", f"{setup}\n{DEMO}", "demo", *map(str, arguments)]


def demo(*paths, setup="", exit_code=0, cwd=None, **variables):
    arguments = command("--once", *paths, setup=setup)
    run = subprocess.run(arguments, env=os.environ | variables, cwd=cwd, capture_output=True, text=True, timeout=120)
    assert run.returncode == exit_code, run.stdout + run.stderr
    return run


def account(run):
    lines = run.stdout.partition("The account")[2]
    return {what: int(count) for count, what in re.findall(r"^ +(\d+)  (in the desk|\w+)", lines, re.MULTILINE)}


def sound(mails, suppressed=0, dead=0):
    fates = {"in the desk": mails - suppressed - dead, "suppressed": suppressed, "dead": dead}
    return {"mailed": mails, **fates, "lost": 0, "doubled": 0}


# An answer, a reply, a private note, a copy, spam and a dead letter come on top of the samples.
STOCK = sound(len(FIXTURES) + 6, suppressed=3, dead=1)


def show(stage, report=lambda delivery: None):
    return Show(stage, lambda sentence: None, report)


@pytest.fixture
def deaf_proxy():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}"


def test_demo_heeds_no_setting_proxy_or_plugin_of_the_user_and_leaves_nothing_behind(tmp_path, deaf_proxy):
    (temporary := tmp_path / "temporary").mkdir()
    (installed := tmp_path / "broken-1.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: broken\nVersion: 1\n")
    (installed / "entry_points.txt").write_text("[deskinlet]\nbroken = no_such_module\n")
    run = demo(
        cwd=temporary,
        TMPDIR=str(temporary),
        PYTHONPATH=str(tmp_path),
        DESKINLET_APP="no_such_module:factory",
        DESKINLET_PLUGINS="no_such_module",
        DESKINLET_DATABASE_URL=f"sqlite:///{temporary}/real.db",
        DESKINLET_REDIS_URL=f"unix://{tmp_path}/redis.sock",
        DESKINLET_LEASE_SECONDS="many",
        http_proxy=deaf_proxy,
        no_proxy="",
    )
    assert account(run) == STOCK
    assert "joins conversation 1 by its token" in run.stdout
    assert run.stderr == ""
    assert not list(temporary.iterdir())


def test_each_mishap_really_happens_and_leaves_the_console_something_to_explain():
    bodies, reports = [], []
    with set_stage() as stage:
        deliver = stage.gmail.deliver_pushes
        stage.gmail.deliver_pushes = lambda post: deliver(
            lambda headers, body: bodies.append(body) or post(headers, body)
        )
        result = show(stage, reports.append).play([path.read_bytes() for path in FIXTURES])
        deliveries = stage.inlet.deliveries.list()
        assert stage.gmail.mailbox(MAILBOX).watching
        assert not stage.gmail.pushes
        [sent] = stage.gmail.mailbox(MAILBOX).outgoing
        assert (sent.text, sent.recipients) == (f"{ANSWER}\n", (stage.desk.ticket(1)["customer"],))
        assert '"badge good">sent<' in requests.get(f"{stage.url}conversations/1").text
        assert [problem.code for problem in stage.inlet.status().problems] == ["dead-letters"]
        stage.inlet.deliveries.retry_all()
        stage.inlet.jobs.drain()
        assert stage.inlet.status().ok
    assert result.adds_up
    assert len(bodies) == len(set(bodies)) + 1
    assert [each.reason for each in reports if each.state == "accepted"] == ["DeskOutage"]
    assert sum((each.recorded_at - each.received_at).total_seconds() >= 300 for each in deliveries) == 1
    assert {each.reason for each in deliveries if each.state == "suppressed"} == {"own-message", "duplicate", "spam"}
    assert [
        (each.conversation_id, each.private) for each in deliveries if each.basis == "token" and each.state == "stored"
    ] == [("1", "aside"), ("1", None)]


def test_peoples_own_mail_is_shown_as_it_is_with_nothing_staged():
    quoting = "See invoice\u202egpj.exe\n\nOn Monday, Support <support@example.com> wrote:\n> An earlier question"
    odd = letter("\u202e" + "long " * 960, body=quoting, cites=["earlier"], Date="Mon, 2 Mar 2020 10:00:00 +0100")
    mails = [odd, *(letter(author=f"customer-{n}@example.org") for n in range(59))]
    with set_stage() as stage:
        result = show(stage).carry(list(map(Arrival, mails)))
        assert (result.mailed, {each.attempts for each in stage.inlet.deliveries.list()}) == (60, {1})
        first, second, conversation = (
            requests.get(stage.url + path).text for path in ("", "?page=2", "conversations/1")
        )
    assert [each.count('class="subject"') for each in (first, second)] == [50, 10]
    numbers = [int(each) for each in re.findall(r"/conversations/(\d+)", first + second)]
    assert numbers == [*range(60, 0, -1)]
    for html in (second, conversation):
        assert "02 Mar 2020, 09:00" in html
        assert "\u202e" not in html and html.count("long") < 40
    assert "An earlier question" in conversation.partition("<details>")[2]


def test_a_bounce_whose_mail_is_not_among_peoples_own_reaches_the_desk():
    notice = letter(author="MAILER-DAEMON@example.org", cites=["unseen"], X_Failed_Recipients="ada@example.org")

    with set_stage() as stage:
        assert show(stage).carry([Arrival(notice)]).fates["stored"] == 1


def test_an_answer_brings_its_ticket_to_the_top():
    dated = {day: f"{day} Mar 2020 10:00:00 +0000" for day in (1, 2, 3)}
    mails = [letter(id="a", Date=dated[1]), letter("Other", Date=dated[2]), letter(cites=["a"], Date=dated[3])]
    with set_stage() as stage:
        show(stage).carry(list(map(Arrival, mails)))
        inbox = requests.get(stage.url).text
    assert re.findall(r"/conversations/(\d+).*?(\d+) Mar", inbox, re.DOTALL) == [("1", "03"), ("2", "02")]


def test_peoples_own_mail_keeps_its_times_and_is_no_flood():
    weeks = [datetime(2017, 1, 2, tzinfo=UTC) + timedelta(weeks=n) for n in range(25)]
    with set_stage() as stage:
        show(stage).carry([Arrival(letter(), received_at=at) for at in weeks])
        assert [each.received_at for each in stage.inlet.deliveries.list(state="stored")] == weeks[::-1]
        assert stage.inlet.status().problems == ()
        assert "02 Jan 2017" in requests.get(stage.url).text


SABOTAGE = """
from dataclasses import replace
from deskinlet.demo.desk import SampleDesk
from deskinlet_hostapi import Placement, Stored, hookimpl
store = SampleDesk.store_conversation
@hookimpl
def store_conversation(self, message, placement):
    if message.subject != "Thank you":
        return store(self, message, placement)
    return {}
SampleDesk.store_conversation = store_conversation
"""


@pytest.mark.parametrize(
    ("fault", "hook"),
    [
        ("lost", "Stored('1')"),
        ("doubled", "store(self, message, placement) and store(self, message, placement)"),
        ("misfiled", "store(self, message, Placement(None))"),
    ],
)
def test_demo_fails_when_the_desk_does_not_hold_what_the_ledger_says(fault, hook):
    run = demo(setup=SABOTAGE.format(hook), exit_code=1)
    assert account(run)[fault] == 1
    assert run.stdout.endswith("It does not add up.\n")


def test_mail_that_the_desk_altered_counts_as_lost(monkeypatch):
    handovers = SampleDesk.handovers

    def altered(desk):
        desk.db.execute_sql("UPDATE entry SET digest = '' WHERE id = 1")
        return handovers(desk)

    monkeypatch.setattr(SampleDesk, "handovers", altered)
    with set_stage() as stage:
        result = show(stage).carry([Arrival(letter())])
    assert (result.adds_up, result.fates["lost"]) == (False, 1)


def test_demo_takes_the_users_files_and_keeps_their_text_from_steering_the_terminal(tmp_path):
    (tmp_path / "one.eml").write_bytes(b"From: a@example.org\r\nSubject: =?utf-8?q?=1B[2J[red]?=\r\n\r\nHello\r\n")
    (tmp_path / "empty.eml").touch()
    nested = b"".join(b"Content-Type: multipart/mixed; boundary=%d\r\n\r\n--%d\r\n" % (n, n) for n in range(1000))
    (tmp_path / "past-the-limits.eml").write_bytes(nested)
    for box in (mailbox.mbox(tmp_path / "two.mbox"), mailbox.Maildir(tmp_path / "maildir")):
        box.add(letter("First"))
        box.add(letter("Second"))
        box.close()
    run = demo(tmp_path)
    assert account(run) == sound(6, dead=1)
    assert "\x1b" not in run.stdout
    assert "[2J[red]" in run.stdout
    assert "empty.eml: it is empty" in run.stderr


def test_demo_keeps_an_exports_spam_sent_mail_and_drafts_from_the_desk(tmp_path):
    for label in ("Inbox", "Spam", "Trash", "Sent", "Drafts"):
        (tmp_path / f"{label}.eml").write_bytes(f"X-Gmail-Labels: {label}\n".encode() + letter(label, to="a@b.example"))

    assert account(demo(tmp_path)) == sound(4, suppressed=3)


def test_demo_says_so_when_it_is_given_no_mail(tmp_path):
    assert "There is no mail to send" in demo(tmp_path, exit_code=1).stderr


def test_demo_accounts_for_the_whole_corpus(corpus):
    run = demo(corpus)
    assert (account(run), run.stderr) == (sound(287, suppressed=21), "")


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_demo_serves_inbox_and_console_to_this_machine_only_until_it_is_ended(tmp_path, ending):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command(), env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = next(found[0] for line in process.stdout if (found := re.search(r"http://127\.0\.0\.1:\d+", line)))
            assert "Facture payée deux fois" in requests.get(url).text
            assert "Good to hear" in requests.get(f"{url}/conversations/1").text
            file = re.search(r'href="(/files/[^"]+)', requests.get(f"{url}/conversations/3").text)[1]
            assert b"Facture 2207" in requests.get(url + file).content
            assert MAILBOX in requests.get(f"{url}/console/").text
            for path in ("/", file, "/console/", "/console/search"):
                assert requests.get(url + path, headers={"Host": "elsewhere.example"}).status_code == 400
            assert list(tmp_path.iterdir())
            process.send_signal(ending)
            assert process.wait(60) == 0
        finally:
            process.kill()
    assert not list(tmp_path.iterdir())


def test_demo_runs_from_a_wheel_built_from_the_sdist_outside_the_checkout(tmp_path):
    def build(kind, folder):
        build = [sys.executable, "-m", "hatchling", "build", "--target", kind, "--directory", tmp_path / kind]
        subprocess.run(build, cwd=folder, check=True, capture_output=True)
        return next((tmp_path / kind).iterdir())

    (source := tmp_path / "source").mkdir()
    subprocess.run([sys.executable, "-m", "tarfile", "-e", build("sdist", ROOT), source], check=True)
    (source,) = source.iterdir()
    with zipfile.ZipFile(build("wheel", source)) as wheel:
        wheel.extractall(site := tmp_path / "site")
        shipped = {Path(name).name for name in wheel.namelist()}
    shutil.rmtree(source)
    pages = [path for kind in ("html", "css") for path in (ROOT / "plugin").rglob(f"*.{kind}")]
    assert {path.name for path in FIXTURES + pages} <= shipped

    from_the_wheel = f"import deskinlet; assert deskinlet.__file__.startswith({str(site)!r})"
    assert account(demo(setup=from_the_wheel, cwd=tmp_path, PYTHONPATH=str(site))) == STOCK
