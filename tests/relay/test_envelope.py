"""The envelope's recipient, from `relay send` to `message.delivered_to`."""

import json
import os
import shutil

import pytest

from deskinlet.transports.relay.outbox import Outbox
from tests.letters import SUPPORT, letter
from tests.relay.stations import UUID, post
from tests.rig import ROOT

BILLING = "billing@example.com"


def send(branch, mail, *recipients, id=None, **options):
    arguments = [*(f"--recipient={each}" for each in recipients), *(["--id", id] if id else [])]
    return branch.run("send", *arguments, input=mail, **options).stdout.split()


def delivered_to(rig, branch):
    branch.run("sync")
    rig.work()
    assert branch.files() == []
    return [each.delivered_to for each in rig.desk.messages]


@pytest.mark.parametrize("id", [None, "sha256", UUID])
@pytest.mark.parametrize("calls", [[[BILLING, SUPPORT]], [[BILLING], [SUPPORT]]], ids=["together", "apart"])
def test_each_recipient_has_an_id_of_its_own(rig, branch, id, calls):
    mail = letter(Date="Tue, 1 Dec 2026 09:00:00 +0000")
    ids = [each for recipients in calls for each in send(branch, mail, *recipients, id=id)]

    assert (len(set(ids)), delivered_to(rig, branch)) == (2, [BILLING])
    assert rig.states() == ["stored", "duplicate"]
    assert [rig.deliveries.export(each.key) for each in rig.deliveries.list()] == [mail, mail]


def test_a_recipients_id_is_the_same_whoever_else_is_in_the_attempt(branch):
    mail = letter()

    assert send(branch, mail, BILLING, SUPPORT, id="sha256")[1:] == send(branch, mail, SUPPORT, id="sha256")


@pytest.mark.parametrize(
    ("recipient", "expected"),
    [
        ("Billing+A/../b c%41@Example.com", "billing+a/../b c%41@example.com"),
        ("--help@example.com", "--help@example.com"),
        ("ü" * 64 + "@" + "d" * 250 + ".com",) * 2,
        ("secret@example.com\r\nDelivery-Id: 1", SUPPORT),
        ("secret\x1b[2J@example.com", SUPPORT),
        (os.fsdecode(b"secret\xff@example.com"), SUPPORT),
        ("secret" * 20_000 + "@example.com", SUPPORT),
        ("secret", SUPPORT),
        ("", SUPPORT),
    ],
    ids=range(9),
)
def test_no_recipient_keeps_its_mail_out_or_reaches_a_name_or_a_log(rig, branch, caplog, recipient, expected):
    caplog.set_level("INFO", "deskinlet")
    send(branch, letter(), recipient)
    shown = branch.run("outbox", "--json").stdout

    assert json.loads(shown)[0]["recipient"] == (recipient.replace("\udcff", "\ufffd") or None)
    assert "\x1b" not in shown
    assert not [path for path in branch.files() if "@" in path.name or "secret" in path.name]
    assert delivered_to(rig, branch) == [expected]
    assert "secret" not in caplog.text and "@" not in caplog.text


def test_refused_mail_keeps_its_recipient(rig, branch):
    send(branch, letter(), BILLING, id=UUID)
    send(branch, letter(), BILLING, id=UUID)
    branch.run("sync", exit_code=65)
    branch.run("retry", "--all", "--new-id")

    assert delivered_to(rig, branch) == [BILLING, BILLING]


def test_a_failure_leaves_the_mail_for_none_of_its_recipients(branch, tmp_path):
    (good := tmp_path / "good").write_bytes(letter())
    branch.run("send", good, tmp_path / "absent", "--recipient", SUPPORT, "--recipient", BILLING, exit_code=75)

    assert branch.files() == []


def test_an_old_recipient_is_tidied_away_only_once_its_mail_is_gone(rig, branch):
    for recipient in (SUPPORT, BILLING):
        send(branch, letter(), recipient)
    branch.files("waiting")[0].unlink()
    for path in branch.files():
        os.utime(path, (0, 0))

    assert delivered_to(rig, branch) == [BILLING]


def test_one_id_for_two_recipients_is_refused_rather_than_acknowledged(hub, token):
    mail = letter()
    answers = [post(hub, token, UUID, mail, **{"Delivery-Recipient": each}) for each in (SUPPORT, None, BILLING)]

    assert [status for status, _ in answers] == [200, 200, 409]
    assert answers[-1][1]["fields"] == ["Delivery-Id", "Delivery-Recipient"]


def test_mail_that_a_hub_took_without_its_recipient_is_acknowledged_with_it(rig, hub, token):
    mail = letter()

    assert [post(hub, token, UUID, mail, **{"Delivery-Recipient": each})[0] for each in (None, BILLING)] == [200, 200]
    assert rig.states() == ["accepted"]


def test_a_version_1_outbox_empties_beside_mail_that_has_a_recipient(rig, branch):
    shutil.copytree(ROOT / "fixtures/version-1/outbox", branch.folder)
    assert branch.held() == [("b" * 64, "waiting")]
    send(branch, letter(), BILLING)

    assert delivered_to(rig, branch)[1:] == [BILLING]


def test_a_recipient_that_is_named_twice_gets_the_mail_once(branch):
    assert len(send(branch, letter(), BILLING, BILLING)) == len(branch.held()) == 1


def test_mail_that_was_refused_long_ago_still_has_its_recipient(branch):
    for _ in range(2):
        send(branch, letter(), BILLING, id=UUID)
    branch.run("sync", exit_code=65)
    for path in branch.files():
        os.utime(path, (0, 0))

    Outbox(branch.folder).tidy()

    assert [each["recipient"] for each in json.loads(branch.run("outbox", "--json").stdout)] == [BILLING]


def test_a_recipient_is_on_disk_before_its_mail_waits(branch, monkeypatch):
    synced = set()
    monkeypatch.setattr(os, "fsync", lambda file: synced.add((os.fstat(file).st_ino, len(branch.files("waiting")))))

    send(branch, letter(), BILLING)

    assert {(path.stat().st_ino, 0) for path in (branch.folder / "recipients", *branch.files("recipients"))} <= synced
