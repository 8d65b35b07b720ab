"""The how-to pages work as printed. Each project gets the pages' code, and the checks in `readers` that drive it."""

import shutil
from pathlib import Path

import pytest

import deskinlet
from deskinlet.demo.desk import SampleDesk
from deskinlet.testing import deliver
from tests.hosts.manual import copy_out, run
from tests.hosts.restore import check_restore_of_the_ledger_alone
from tests.letters import CUSTOMER, letter
from tests.rig import KEY, ROOT

PROJECTS = {
    "peewee": [
        *("hooks", "testing", "flask", "attachments", "imap-cutover", "recipes", "sending", "outgoing", "tidying"),
        *("testing-replies", "ticket-recipes", "celery", "fastapi", "no-orm"),
    ],
    "django": ["django", "django-tests"],
    "sqlalchemy": ["sqlalchemy"],
}


def check(project, reader):
    shutil.copytree(Path(__file__).parent / "readers" / reader, project, dirs_exist_ok=True)
    files = [path.name for pattern in ("test_*.py", "check_*.py") for path in sorted(project.glob(pattern))]
    report = run("python", "-m", "pytest", "-v", "--tb=short", f"--basetemp={project}/tmp", *files, cwd=project)
    assert "test_conversation_id_is_never_reused PASSED" in report
    assert "SKIPPED" not in report
    assert "test_restore_of_the_ledger_alone_doubles_nothing PASSED" in report


@pytest.mark.parametrize("host", PROJECTS)
@pytest.mark.slow
def test_code_of_the_manual_runs_and_its_hosts_conform(host, tmp_path):
    for page in PROJECTS[host]:
        copy_out(page, tmp_path)
    check(tmp_path, host)


def test_example_desk_conforms(tmp_path):
    shutil.copytree(ROOT / "contrib/example-desk/example_desk", tmp_path / "example_desk")
    check(tmp_path, "example-desk")


def test_restore_of_the_ledger_alone_doubles_nothing_on_the_demos_desk(tmp_path):
    desk = SampleDesk(tmp_path / "desk.db")
    inlet = deskinlet.Inlet.from_env([desk], secret_keys=KEY)
    inlet.migrate()

    check_restore_of_the_ledger_alone(
        inlet, lambda: [text for (text,) in desk.db.execute_sql("SELECT text FROM entry")]
    )


def test_demos_desk_marks_what_its_customer_is_not_on(tmp_path):
    desk = SampleDesk(tmp_path / "desk.db")
    inlet = deskinlet.Inlet.from_env([desk], secret_keys=KEY, mail_domain="example.com")
    inlet.migrate()
    token = inlet.reply_headers(deliver(inlet, letter()).conversation_id)["Message-ID"]

    for author in (CUSTOMER, "supplier@example.net"):
        deliver(inlet, letter(author=author, In_Reply_To=token))

    assert [entry["private"] for entry in desk.entries(1)] == [None, None, "aside"]


def test_helpers_for_tests_need_no_pytest():
    assert run("python", "-c", "import sys, deskinlet.testing; print('pytest' in sys.modules)") == "False\n"
