"""The installed `deskinlet` command, with nothing set but what the README names."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest
from helpdesk.models import Ticket

import deskinlet
from tests.desk import SUPPORT, letter

PROJECT = Path(__file__).parent.parent


def run(*arguments, **environment):
    command = [shutil.which("deskinlet", path=sysconfig.get_path("scripts")), *arguments]
    environment = {**os.environ, "DESKINLET_SECRET_KEYS": "k" * 32, **environment}
    return subprocess.run(command, cwd=PROJECT, env=environment, capture_output=True, text=True, timeout=120)


def test_migrate_and_worker_are_all_that_it_takes(queue, gmail, monkeypatch):
    monkeypatch.setenv("DESKINLET_SECRET_KEYS", "k" * 32)
    assert run("migrate").stdout == "The ledger is ready.\n"
    box = gmail.mailbox(SUPPORT)
    deskinlet.Inlet.from_env().mailboxes.connect(SUPPORT, service_account=gmail.service_account(), since="2001-01-01")
    box.receive(letter("Printer"))
    assert Ticket.objects.count() == 0

    worker = run("worker", "--once", TESTPROJECT_DEBUG="1")
    assert worker.returncode == 0, worker.stderr
    assert Ticket.objects.get().title == "Printer"
    assert "Printer" not in worker.stderr


@pytest.mark.parametrize(
    ("module", "remedy"), [("", "Set DJANGO_SETTINGS_MODULE"), ("nowhere.settings", "Run this beside manage.py")]
)
def test_missing_settings_are_refused_with_the_remedy(module, remedy):
    refused = run("migrate", DJANGO_SETTINGS_MODULE=module)
    assert refused.returncode == 1
    assert remedy in refused.stderr
    assert "Traceback" not in refused.stderr
