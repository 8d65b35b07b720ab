"""What runs for every push or every sweep reads no more rows in a larger installation. SQLite counts its steps."""

from functools import partial

import pytest

from deskinlet.jobs.queue import Job
from deskinlet.ledger.tables import LIVE_PRIORITY, MailboxRow
from tests.letters import SUPPORT
from tests.mailboxes.boxes import BOXES

MANY = 200


@pytest.fixture
def ledger(rig, request):
    box = BOXES["gmail"](request)
    box.allow_tidying()
    box.connect(modify=True)
    rig.mailboxes.tidy(SUPPORT, "delete")
    rig.work(1)
    return rig.inlet.ledger


def add_mailboxes(ledger, rig):
    columns = ledger.mailboxes.get(1).__data__
    for number in range(MANY):
        source = ledger.sources.ensure("gmail", f"box{number}@example.com", "")
        ledger._sql.insert(MailboxRow, **columns | {"source_id": source.id, "address": source.name})


def add_mail_that_is_deleted_next_month(ledger, rig):
    for number in range(MANY):
        ledger.queue.add("tidy", number, 1, rig.clock.now(), LIVE_PRIORITY)


def push(rig):
    rig.inlet.jobs.record_push(SUPPORT)


def sweep(rig):
    rig.inlet.jobs.run(Job("sweep"))


def steps_of(work, connection):
    steps = []
    connection.set_progress_handler(lambda: steps.append(1), 1)
    work()
    connection.set_progress_handler(None, 1)
    return len(steps)


@pytest.mark.parametrize("grow", [add_mailboxes, add_mail_that_is_deleted_next_month])
@pytest.mark.parametrize("work", [push, sweep])
def test_it_takes_no_more_steps(rig, desk, ledger, work, grow):
    call = partial(work, rig)
    before = steps_of(call, desk.db.connection())

    with ledger.transaction():
        grow(ledger, rig)
    rig.work(1)

    assert 0 < steps_of(call, desk.db.connection()) < before + MANY
