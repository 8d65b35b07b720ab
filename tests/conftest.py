import gc
import os
from contextlib import closing
from pathlib import Path

import pytest

from deskinlet.testing import GmailSimulator, ManualClock
from tests import servers
from tests.desks import People
from tests.rig import Rig
from tests.templates import Templates


def pytest_configure(config):
    # A developer's own settings must not reach the tests.
    for name in [name for name in os.environ if name.startswith("DESKINLET_") and "_TEST_" not in name]:
        del os.environ[name]
    # Container images set this, and each of the hundreds of processes that we start would compile the source anew.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    # No test trusts a public authority, and PyMySQL would load the system's whole list for each connection.
    os.environ["SSL_CERT_FILE"] = os.devnull
    # Loopback needs no proxy, and requests would search the whole environment for one at each call.
    os.environ["no_proxy"] = "127.0.0.1"


def pytest_collectstart():
    gc.disable()  # Nearly all that is imported and collected lives to the end.


def pytest_collection_finish():
    gc.freeze()  # Or each collection would walk every module and test again.
    gc.set_threshold(20_000)  # Most of what a test builds lives until its end, so collecting sooner frees little.
    gc.enable()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _strict_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _strict_in_ci((yield))


def _strict_in_ci(report):
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"CI skips nothing, but: {report.longrepr}"
    return report


def running(server):
    try:
        with server:
            yield server
    except servers.NotInstalled as missing:
        pytest.skip(str(missing))


@pytest.fixture(scope="session")
def postgresql():
    # Tests take turns on one database, where statistics gathered during one would change the next one's plans.
    yield from running(servers.PostgreSql(autovacuum=False))


@pytest.fixture(scope="session")
def mariadb():
    yield from running(servers.MariaDb())


@pytest.fixture(scope="session")
def pgbouncer(postgresql):
    yield from running(servers.PgBouncer(postgresql))


@pytest.fixture
def redis_server():
    yield from running(servers.Redis())


@pytest.fixture
def corpus():
    if not (folder := os.environ.get("DESKINLET_TEST_CORPUS")):
        pytest.skip("DESKINLET_TEST_CORPUS names no folder of sample mail")
    return Path(folder)


@pytest.fixture
def database():
    """Tests run on SQLite and peewee unless they are marked with one of `tests.marks`."""
    return "sqlite"


@pytest.fixture
def flavour():
    return "peewee"


@pytest.fixture
def database_url(database, request, tmp_path):
    """An empty database."""
    if database == "sqlite":
        yield f"sqlite:///{tmp_path}/desk.db"
    else:
        with request.getfixturevalue(database).database() as url:
            yield url


@pytest.fixture(scope="session")
def templates(tmp_path_factory):
    return Templates(tmp_path_factory.mktemp("templates"))


@pytest.fixture
def migrated_url(database, templates, request, tmp_path):
    """A database that has the desk's tables and the ledger's."""
    if database == "sqlite":
        yield templates.copy_to(tmp_path / "desk.db")
    else:
        with templates.copy_on(request.getfixturevalue(database)) as url:
            yield url


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
def gmail(clock, monkeypatch):
    monkeypatch.setenv("OAUTHLIB_INSECURE_TRANSPORT", "1")
    with GmailSimulator(clock) as simulator:
        yield simulator


@pytest.fixture
def rig(flavour, migrated_url, templates, clock, gmail, tmp_path):
    settings = gmail.settings()
    if flavour == "separate":
        settings["database_url"] = templates.copy_to(tmp_path / "ledger.db")
    with closing(Rig(flavour, migrated_url, settings, clock, gmail)) as rig:
        yield rig


@pytest.fixture
def desk(rig):
    return rig.desk


@pytest.fixture
def people(rig):
    """Gives the desk `customer_of` and `store_sent`."""
    rig.plugins.append(People(rig.desk))
    rig.configure()
    return rig.plugins[-1]


@pytest.fixture
def box(rig):
    """The mailbox support@example.com, connected and watched."""
    return rig.connect()
