"""Each test gets a fresh copy of the migrated test project, and finds the adapter by its entry point."""

import os
import shutil
import tempfile
from pathlib import Path

import django
import pytest
from django.conf import settings
from django.core import mail
from django.core.management import call_command
from django.db import connections
from django.test import Client

import deskinlet

pytest_plugins = ["deskinlet.testing.fixtures"]


def pytest_configure(config):
    for name in [name for name in os.environ if name.startswith("DESKINLET_") and "_TEST_" not in name]:
        del os.environ[name]
    folder = tempfile.TemporaryDirectory(prefix="deskinlet-helpdesk-")
    config.add_cleanup(folder.cleanup)
    os.environ.update(
        TESTPROJECT_DIR=folder.name, DJANGO_SETTINGS_MODULE="testproject.settings", DESKINLET_MAIL_DOMAIN="example.com"
    )
    # No test here cuts the power, so none need wait for the disk.
    settings.DATABASES["default"]["OPTIONS"] = {
        "init_command": "PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY"
    }
    django.setup()


@pytest.fixture(scope="session")
def migrated(tmp_path_factory):
    call_command("migrate", verbosity=0)
    connections.close_all()
    return Path(shutil.copy(settings.DATABASES["default"]["NAME"], tmp_path_factory.mktemp("migrated")))


@pytest.fixture
def queue(migrated):
    from helpdesk.models import Queue

    connections.close_all()
    shutil.rmtree(settings.FOLDER)
    settings.MEDIA_ROOT.mkdir(parents=True)
    shutil.copy(migrated, settings.FOLDER)
    mail.outbox = []
    return Queue.objects.create(title="Support", slug="support", email_address="support@example.com")


@pytest.fixture
def inlet(queue, gmail, inlet_clock):
    from deskinlet_helpdesk import stamps

    stamps.the_inlet.cache_clear()  # Each test has its own key.
    inlet = deskinlet.Inlet.from_env(clock=inlet_clock)
    inlet.migrate()
    return inlet


@pytest.fixture
def agent(queue):
    """A browser session of an Agent."""
    from django.contrib.auth.models import User

    client = Client()
    client.user = User.objects.create_superuser("agent", "agent@example.com")
    client.force_login(client.user)
    return client


@pytest.fixture
def corpus():
    if not (folder := os.environ.get("DESKINLET_TEST_CORPUS")):
        pytest.skip("DESKINLET_TEST_CORPUS names no folder of sample mail")
    return Path(folder)
