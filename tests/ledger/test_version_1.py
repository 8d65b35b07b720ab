"""What the first version stored opens whole in this one. The files in fixtures/version-1 must never be rewritten."""

from contextlib import closing
from datetime import UTC, datetime
from hashlib import sha256

import pytest

from deskinlet.keys import Keyring
from deskinlet.testing import ManualClock, deliver
from deskinlet.transports.relay.outbox import Outbox
from tests.ledger.versions import assert_schema_is_a_new_ledgers, expected_of, folder_of, load
from tests.letters import SUPPORT, letter
from tests.marks import on_every_host
from tests.rig import Rig

on_every_server = pytest.mark.parametrize("database", ["postgresql", "mariadb"])


@pytest.fixture
def expected(database):
    return expected_of(1, database)


@pytest.fixture
def old(flavour, database, database_url, expected):
    load(1, database, database_url)
    clock = ManualClock(datetime(2026, 12, 2, tzinfo=UTC))
    # Nothing listens there, so that no later test of this mailbox can reach Google.
    nowhere = dict.fromkeys(("gmail_api_url", "oauth_token_url"), "http://127.0.0.1:1/")
    with closing(Rig(flavour, database_url, {"secret_keys": expected["secret_key"], **nowhere}, clock)) as old:
        old.inlet.migrate()
        yield old


@on_every_host
def test_its_migrated_schema_is_a_new_ledgers(old, database):
    assert_schema_is_a_new_ledgers(old, database)


@on_every_host
def test_a_delivery_in_each_state_keeps_its_facts_bytes_and_story(old, expected):
    found = {each["key"]: each for each in old.json("deliveries", "list")}

    assert {each["state"] for each in found.values()} == {"listed", "accepted", "stored", "suppressed", "dead", "gone"}
    for delivery in expected["deliveries"]:
        key = delivery["key"]
        assert found[key].items() >= delivery.items()
        assert [event.kind for event in old.deliveries.show(key).events] == expected["events"][key]
    assert {key: sha256(old.deliveries.export(key)).hexdigest() for key in expected["sha256"]} == expected["sha256"]


@on_every_host
def test_its_cursor_credentials_and_branch_token_still_serve(old, expected):
    credentials = Keyring([expected["secret_key"]]).unseal(old.inlet.ledger.mailboxes.find(SUPPORT).credentials)
    headers = {"Authorization": f"Bearer {expected['branch_token']}", "Delivery-Id": "a" * 64}

    assert old.mailboxes.get(SUPPORT).cursor == expected["cursor"]
    assert credentials == {"refresh_token": expected["refresh_token"]}
    assert old.web.post("/relay", data=b"other bytes", headers=headers).status_code == 409


@on_every_host
def test_its_waiting_mail_is_delivered_and_answers_still_find_their_conversation(old, expected):
    old.mailboxes.pause(SUPPORT)
    others = [each for each in old.desk.conversations() if each != ["Stored"]]

    old.work()
    for mail in (letter("By token", In_Reply_To=expected["reply_token"]), letter("By reference", cites=["stored"])):
        deliver(old.inlet, mail, source=SUPPORT, kind="gmail")

    assert sorted(old.desk.conversations()) == sorted([["Stored", "By token", "By reference"], ["Accepted"], *others])


@on_every_server
def test_its_redirect_sent_copy_and_purged_mail_still_lead_answers_home(old, expected):
    (sent,) = (each for each in expected["deliveries"] if each["subject"] == "Sent")
    answers = (
        letter("To the old token", author="other@example.org", In_Reply_To=expected["redirect"]["reply_token"]),
        letter("To the old mail", author="other@example.org", cites=["merged"]),
        letter("To the sent copy", In_Reply_To=sent["message_id"]),
        letter("To the purged mail", cites=["purged"]),
    )

    for mail in answers:
        deliver(old.inlet, mail, source=SUPPORT, kind="gmail")

    assert old.desk.conversations() == [
        ["Purged", "To the purged mail"],
        ["Stored", "To the sent copy"],
        ["Redirected", "To the old token", "To the old mail"],
    ]


def test_its_outbox_still_holds_its_mail():
    (entry,) = Outbox(folder_of(1) / "outbox").waiting()

    assert (entry.id, b"In the outbox" in entry.path.read_bytes()) == ("b" * 64, True)
