"""What the first version stored opens whole in this one. The files in fixtures/version-1 must never be rewritten."""

import json
import shutil
from contextlib import closing
from datetime import UTC, datetime
from hashlib import sha256

import pytest
from playhouse import db_url

from deskinlet.keys import Keyring
from deskinlet.relay.outbox import Outbox
from deskinlet.testing import ManualClock, deliver
from tests.letters import SUPPORT, letter
from tests.rig import ROOT, Rig

FOLDER = ROOT / "fixtures/version-1"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.fixture
def old(tmp_path):
    url = f"sqlite:///{shutil.copy(FOLDER / 'ledger.sqlite', tmp_path)}"
    clock = ManualClock(datetime(2026, 12, 2, tzinfo=UTC))
    # Nothing listens there, so that no later test of this mailbox can reach Google.
    nowhere = dict.fromkeys(("gmail_api_url", "oauth_token_url"), "http://127.0.0.1:1/")
    with closing(Rig("peewee", url, {"secret_keys": EXPECTED["secret_key"], **nowhere}, clock)) as old:
        old.inlet.migrate()
        yield old


def schema(url):
    with closing(db_url.connect(url)) as database:
        return {
            table: (
                {(column.name, column.data_type, column.null) for column in database.get_columns(table)},
                {(tuple(index.columns), index.unique) for index in database.get_indexes(table)},
            )
            for table in database.get_tables()
        }


def test_its_migrated_schema_is_a_new_ledgers(old, rig):
    assert schema(old.url) == schema(rig.url)


def test_a_delivery_in_each_state_keeps_its_facts_bytes_and_story(old):
    found = {each["key"]: each for each in old.json("deliveries", "list")}

    assert {each["state"] for each in found.values()} == {"listed", "accepted", "stored", "suppressed", "dead", "gone"}
    for expected in EXPECTED["deliveries"]:
        key = expected["key"]
        assert found[key].items() >= expected.items()
        assert [event.kind for event in old.deliveries.show(key).events] == EXPECTED["events"][key]
    assert {key: sha256(old.deliveries.export(key)).hexdigest() for key in EXPECTED["sha256"]} == EXPECTED["sha256"]


def test_its_cursor_credentials_and_branch_token_still_serve(old):
    credentials = Keyring([EXPECTED["secret_key"]]).unseal(old.inlet.ledger.mailboxes.find(SUPPORT).credentials)
    headers = {"Authorization": f"Bearer {EXPECTED['branch_token']}", "Delivery-Id": "a" * 64}

    assert old.mailboxes.get(SUPPORT).cursor == EXPECTED["cursor"]
    assert credentials == {"refresh_token": EXPECTED["refresh_token"]}
    assert old.web.post("/relay", data=b"other bytes", headers=headers).status_code == 409


def test_its_waiting_mail_is_delivered_and_answers_still_find_their_conversation(old):
    old.mailboxes.pause(SUPPORT)

    old.work()
    for mail in (letter("By token", In_Reply_To=EXPECTED["reply_token"]), letter("By reference", cites=["stored"])):
        deliver(old.inlet, mail, source=SUPPORT, kind="gmail")

    assert old.desk.conversations() == [["Stored", "By token", "By reference"], ["Accepted"]]


def test_its_outbox_still_holds_its_mail():
    (entry,) = Outbox(FOLDER / "outbox").waiting()

    assert (entry.id, b"In the outbox" in entry.path.read_bytes()) == ("b" * 64, True)
