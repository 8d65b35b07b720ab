"""Tidying through Gmail and Microsoft. tests/imap has the same for IMAP."""

import pytest

from deskinlet import DeskinletError
from deskinlet_hostapi import DeadLetter
from tests.letters import CUSTOMER, SUPPORT, letter
from tests.mailboxes.boxes import BOXES
from tests.microsoft.conftest import microsoft  # noqa: F401

SETTINGS = {"mark-read": {}, "move": {"folder": "Desk/Done"}, "delete": {"after_days": 0}}
TIDIED = {"mark-read": ("inbox", True), "move": ("elsewhere", False), "delete": ("trash", False)}


@pytest.fixture(params=["gmail", "microsoft"])
def box(request):
    box = BOXES[request.param](request)
    box.allow_tidying()
    return box


@pytest.mark.parametrize("action", SETTINGS)
def test_only_stored_mail_is_touched_and_none_comes_back(rig, desk, people, box, action):
    def store(message, _):
        if message.subject in ("Dead", "Waiting"):
            raise DeadLetter("no") if message.subject == "Dead" else OSError()

    desk.on["store_conversation"] = store
    box.connect(modify=True)
    rig.work(1)
    rig.mailboxes.tidy(SUPPORT, action, **SETTINGS[action])
    stored = box.receive(letter("Stored", id="one"))
    others = [
        box.receive(letter("Dead")),
        box.receive(letter("Waiting")),
        box.receive(letter("Stored spam", cites=["one"]), "junk"),
        box.send(letter("Sent", author=SUPPORT, to=CUSTOMER, cites=["one"])),
    ]
    before = list(map(box.place_of, others))

    rig.work_for(180, step=60)
    states = rig.states()
    rig.work(days=1), rig.work(60)

    assert (box.place_of(stored), list(map(box.place_of, others))) == (TIDIED[action], before)
    assert (rig.mailboxes.audit(SUPPORT).found, rig.states(), len(states)) == (0, states, 5)


def test_mail_that_a_person_threw_out_meanwhile_stays_there(rig, box):
    box.connect(modify=True)
    rig.work(1)
    mail = box.receive(letter())
    rig.work(60)
    mail = box.move(mail, "junk")

    rig.mailboxes.tidy(SUPPORT, "move", folder="Done")
    rig.work()

    assert box.place_of(mail) == ("junk", False)
    assert "left it alone" in rig.deliveries.show(rig.deliveries.list()[0].key).explanation


def test_without_the_right_it_names_the_command_and_connecting_again_keeps_the_right(rig, box):
    box.connect()
    with pytest.raises(DeskinletError, match=rf"mailbox connect {SUPPORT} .*--modify"):
        rig.mailboxes.tidy(SUPPORT, "mark-read")

    box.connect(modify=True), box.connect()
    rig.mailboxes.tidy(SUPPORT, "mark-read")

    box.connect(modify=False)
    rig.work(1)
    box.receive(letter())
    rig.work_for(1500, step=300)
    assert (rig.states(), rig.problems()) == (["stored"], ["tidying-failing"])


@pytest.mark.parametrize(("after_days", "read"), [(0, True), (1, False)])
def test_a_clock_that_ran_ahead_puts_off_no_tidying_that_was_to_be_at_once(rig, request, after_days, read):
    box = BOXES["gmail"](request)
    box.allow_tidying()
    box.connect(modify=True)
    rig.work(1)
    mail = box.receive(letter())
    rig.work(hours=3)
    rig.clock.advance(hours=-3)

    rig.mailboxes.tidy(SUPPORT, "mark-read", after_days=after_days)
    rig.work_for(120, step=60)

    assert (rig.states(), box.place_of(mail)) == (["stored"], ("inbox", read))


@pytest.mark.parametrize("has_our_mail", [True, False])
def test_connecting_again_keeps_the_setting_only_for_an_account_that_holds_the_mail_we_took(rig, box, has_our_mail):
    box.connect(modify=True)
    rig.work(1)
    rig.mailboxes.tidy(SUPPORT, "delete", after_days=0)
    mail = box.receive(letter())
    rig.work_for(120, step=60)
    if not has_our_mail:  # As in an account that was made anew under the same address.
        box.delete(mail)

    assert bool(box.connect().tidy) == has_our_mail
