"""Tidying on real servers touches the mail that the host has, and no other."""

from contextlib import closing, suppress

import pytest
from imapclient import DELETED, SEEN

from deskinlet import DeskinletError, NotFound
from deskinlet.jobs.queue import Job
from deskinlet_hostapi import DeadLetter
from tests.console.operators import Operator, host_app
from tests.imap.mails import alarm, delivered, poll
from tests.imap.marks import on_both_servers
from tests.imap.test_holdings import orders
from tests.letters import CUSTOMER, SUPPORT, letter
from tests.mailboxes.boxes import GmailBox, ImapBox
from tests.marks import on_every_database
from tests.rig import LEASE

WRITES = r"^(SELECT|CREATE|APPEND|CLOSE|EXPUNGE|UID (STORE|MOVE|COPY|EXPUNGE))"
SETTINGS = {"mark-read": {}, "move": {"folder": "Done"}, "delete": {"after_days": 0}}
TIDIED = {"mark-read": ["INBOX read"], "move": ["Done"], "delete": None}
every_action = pytest.mark.parametrize("action", SETTINGS)


def tidy(rig, action):
    return rig.mailboxes.tidy(SUPPORT, action, **SETTINGS[action])


def test_by_default_nothing_is_written(rig, box):
    box.receive(delivered())
    before = box.snapshot()

    rig.work(days=40)
    rig.deliveries.erase(CUSTOMER)
    rig.work(days=1)

    assert (box.snapshot(), box.proxy.seen(WRITES), rig.mailboxes.get(SUPPORT).tidy) == (before, [], None)


@on_both_servers
@every_action
def test_only_stored_mail_and_its_copies_are_touched_and_none_comes_back(rig, desk, people, unconnected, action):
    def store(message, _):
        if message.subject in ("Dead", "Waiting"):
            raise DeadLetter("no") if message.subject == "Dead" else OSError()

    box, desk.on["store_conversation"] = unconnected, store
    box.receive(delivered("Older"))
    box.connect()
    rig.clock.advance(60)
    stored = delivered("Stored", id="one", Date="Tue, 1 Dec 2026 09:00:00 +0000")
    box.receive(stored)
    box.receive(b"Received: by another.example.com\n" + stored)
    box.receive(delivered("Dead", id="one", author="other@example.org"))
    box.receive(delivered("Waiting"))
    box.receive(delivered("Stored spam", cites=["one"]), "junk")
    box.send(letter("Sent", author=SUPPORT, to=CUSTOMER, cites=["one"]))
    marked = box.receive(delivered("Marked"))
    poll(rig)
    box.account.flag(marked, DELETED)
    before, states = box.look(), rig.states()

    assert tidy(rig, action).mails == 3
    poll(rig, 2)

    untouched = {subject: places for subject, places in before.items() if subject != "Stored"}
    assert box.look() == untouched | ({"Stored": TIDIED[action] * 2} if TIDIED[action] else {})
    assert (rig.mailboxes.audit(SUPPORT).found, rig.states()) == (0, states)
    assert box.proxy.seen("^(EXPUNGE|CLOSE)") == []


@on_every_database
def test_new_mail_is_tidied_once_and_its_story_says_so(rig, box):
    tidy(rig, "mark-read")
    mail = box.receive(delivered())
    poll(rig)
    assert box.look() == {"Help": ["INBOX read"]}

    with box.account._open("INBOX") as client:
        client.remove_flags([mail.uid], [SEEN])
    tidy(rig, "mark-read")
    rig.work(days=2)

    assert box.look() == {"Help": ["INBOX"]}
    assert "marked as read" in rig.cli("deliveries", "show", rig.deliveries.list()[0].key).stdout

    tidy(rig, "move")
    poll(rig)
    assert box.look() == {"Help": ["Done"]}


@on_every_database
def test_mail_is_deleted_after_30_days_and_erased_mail_at_once(rig, desk, box):
    desk.on["store_conversation"] = lambda message, _: 1 / (message.subject != "Hers, failing")
    for subject in ("Hers", "Hers, failing", "Another's", "Erased earlier"):
        box.receive(delivered(subject, author=f"{subject[:3].lower()}@example.org"))
    poll(rig)
    rig.deliveries.erase("era@example.org")

    report = rig.mailboxes.tidy(SUPPORT, "delete")
    rig.deliveries.erase("her@example.org")
    poll(rig)
    assert (report.mails, report.later, box.look()) == (1, 2, {"Another's": ["INBOX"]})

    rig.work(days=29)
    assert box.look() != {}
    rig.work(days=1)
    assert box.look() == {}


def test_mail_that_version_2_erased_with_its_place_is_found(rig, desk, box):
    box.receive(delivered("Hers"), "archive")
    box.receive(delivered("Waiting", author="other@example.org"), "junk")
    poll(rig)
    rig.deliveries.erase(CUSTOMER)
    desk.sql("UPDATE deskinlet_delivery SET locator = NULL WHERE erased")

    rig.mailboxes.tidy(SUPPORT, "delete")
    poll(rig)

    assert list(box.look()) == ["Waiting"]


@on_both_servers
@every_action
def test_what_a_person_filed_stays_filed_but_is_marked_or_deleted_there(rig, box, action):
    moved, copied, junked = (box.receive(alarm(subject)) for subject in ("Moved", "Copied", "Junked"))
    box.account.create_folder("Archive")
    poll(rig)
    box.account.copy(copied, "Archive")
    poll(rig)
    box.move(moved, "archive"), box.move(junked, "junk")  # After the last poll.

    tidy(rig, action)
    rig.inlet.jobs.run(Job("tidy", 1))
    poll(rig, 2)

    expected = {
        "mark-read": {"Moved": ["Archive read"], "Copied": ["Archive read", "INBOX read"]},
        "move": {"Moved": ["Archive"], "Copied": ["Archive", "Done"]},
        "delete": {},
    }
    assert box.look() == expected[action] | {"Junked": [box.account.junk]}
    assert rig.states() == ["stored"] * 3


@every_action
@pytest.mark.parametrize("keeps_validity", [False, True])
def test_a_uid_that_names_another_mail_by_now_is_not_touched(rig, desk, box, action, keeps_validity):
    first, _ = box.receive(delivered("First")), box.receive(delivered("Second"))
    poll(rig)
    validity = box.account.uidvalidity()
    desk.on["store_conversation"] = lambda *_: 1 / 0
    box.delete(first)
    box.receive(delivered("Newcomer"))
    box.account.renumber()
    if keeps_validity:
        box.account.new_uidvalidity(value=validity)

    tidy(rig, action)
    rig.inlet.jobs.run(Job("tidy", 1))
    assert box.look()["Newcomer"] == ["INBOX"]
    poll(rig, 3)

    assert (box.look()["Newcomer"], box.look().get("Second")) == (
        ["INBOX"],
        ["INBOX"] if keeps_validity else TIDIED[action],
    )


def test_a_mail_whose_place_changes_again_before_its_second_try_is_still_tidied(rig, box):
    box.receive(delivered("Question"))
    poll(rig)
    tidy(rig, "mark-read")

    for _ in range(2):
        box.account.renumber()
        rig.inlet.jobs.run(Job("tidy", 1))
        rig.clock.advance(minutes=1)
        rig.inlet.jobs.run(Job("reconcile", 1))
    poll(rig)

    assert box.look() == {"Question": TIDIED["mark-read"]}


@every_action
def test_of_two_mails_with_one_id_only_the_stored_one_is_touched(rig, desk, box, action):
    desk.on["store_conversation"] = lambda message, _: 1 / message.text.strip().endswith("1")
    tidy(rig, action)
    at = rig.clock.now()
    waiting, _ = (box.receive(mail, at=at) for mail in orders(rig, 2))

    poll(rig, 2)

    assert sorted(box.look()["Order"]) == sorted(["INBOX", *(TIDIED[action] or ())])
    assert box.account.mails()[waiting.uid].strip().endswith(b"0")


@pytest.mark.parametrize("action", ["move", "delete"])
@pytest.mark.parametrize("step", ["^SELECT", "^UID COPY", "^UID STORE", "^UID EXPUNGE", "after"])
def test_a_worker_that_dies_at_any_step_leaves_the_rest_to_the_next(rig, box, monkeypatch, action, step):
    def die(*_, **__):
        raise SystemExit

    box.proxy.hide_capabilities("MOVE")
    box.receive(alarm("Ours"))
    box.account.flag(box.receive(alarm("Marked")), DELETED)
    poll(rig)
    tidy(rig, action)
    with monkeypatch.context() as dying, suppress(SystemExit):
        box.proxy.hang_up(step)
        dying.setattr("deskinlet.mailboxes.tidy.Tidy._set_back", die)
        dying.setattr("deskinlet.ledger.tidying.TidyRows.finish", die)
        rig.inlet.jobs.run(Job("tidy", 1))
    box.proxy.reset()
    box.proxy.hide_capabilities("MOVE")

    rig.work(LEASE)
    poll(rig, 3)

    places = box.look()
    assert (places.pop("Marked"), set(places.get("Ours", ()))) == (["INBOX deleted"], set(TIDIED[action] or ()))
    assert rig.states() == ["stored", "spam"]
    assert f"It was {action}d" in rig.deliveries.show(rig.deliveries.list(state="stored")[0].key).explanation


def test_a_second_installation_reads_what_the_first_has_moved_and_its_own_waiting_mail_stays(rig, box, request):
    url = request.getfixturevalue("templates").copy_to(request.getfixturevalue("tmp_path") / "second.db")
    with closing(type(rig)("peewee", url, rig.settings, rig.clock)) as second:
        box.rig = second
        box.connect()
        tidy(rig, "move")
        box.receive(alarm())

        poll(rig), poll(second)

        assert (rig.states(), second.states(), box.look()) == (["stored"], ["stored"], {"Alarm": ["Done"]})


def test_without_uidplus_only_what_is_safe_is_allowed(rig, box):
    box.proxy.hide_capabilities("UIDPLUS")
    tidy(rig, "mark-read"), tidy(rig, "move")
    with pytest.raises(DeskinletError, match="UIDPLUS"):
        tidy(rig, "delete")

    box.proxy.hide_capabilities("MOVE")
    box.receive(delivered())
    poll(rig)

    assert (box.look(), box.proxy.seen("^UID (COPY|STORE)")) == ({"Help": ["INBOX"]}, [])


@on_both_servers
@pytest.mark.parametrize("folder", ["Trash", "junk", "Trash/Old", "Drafts", "Sent", "inbox", "Gelöschte Elemente"])
def test_mail_is_moved_to_no_folder_that_means_something(rig, box, folder):
    with pytest.raises(DeskinletError, match="another folder"):
        rig.mailboxes.tidy(SUPPORT, "move", folder=folder)

    assert (rig.mailboxes.get(SUPPORT).tidy, box.proxy.seen(WRITES)) == (None, [])


@on_both_servers
def test_the_folder_is_made_whatever_its_name_and_again_if_somebody_deletes_it(rig, box):
    name = "Büro/Ganz erledigt"
    rig.mailboxes.tidy(SUPPORT, "move", folder=name)
    box.account.delete_folder(name)
    box.receive(delivered())

    poll(rig)

    assert box.look() == {"Help": [name]}


@pytest.mark.parametrize(
    ("action", "options", "complaint"),
    [
        ("archive", {}, "mark-read"),
        ("move", {}, "needs a folder"),
        ("delete", {"folder": "Done"}, "no other action"),
        ("move", {"folder": "a\r\nb"}, "printable"),
        ("move", {"folder": "/"}, "printable"),
        ("delete", {"after_days": -1}, "number"),
        ("delete", {"after_days": float("nan")}, "number"),
    ],
)
def test_a_faulty_setting_is_refused(rig, box, action, options, complaint):
    with pytest.raises(DeskinletError, match=complaint):
        rig.mailboxes.tidy(SUPPORT, action, **options)


def test_the_command_counts_and_asks_first_and_the_setting_shows_everywhere(rig, box):
    box.receive(delivered())
    poll(rig)
    command = ("mailbox", "tidy", SUPPORT, "--move", "Done <b>")

    assert "1 mail now" in rig.cli(*command, "--dry-run").stdout
    assert "1 mail now" in rig.cli(*command, input="n\n", exit_code=1).stderr
    rig.cli(*command, "--delete", exit_code=2)
    poll(rig)
    assert box.proxy.seen(WRITES) == []

    rig.cli(*command, "--after", "2", input="y\n")
    told = [
        rig.cli("mailbox", "list").stdout,
        rig.cli("doctor").stdout,
        Operator(host_app(rig)).open("/source", name=SUPPORT),
    ]
    assert ['move to "Done <b>" after 2 days' in each for each in told] == [True] * 3

    rig.cli("mailbox", "tidy", SUPPORT, "--off")
    rig.work(days=3)
    assert (box.look(), rig.json("mailbox", "list")[0]["tidy"]) == ({"Help": ["INBOX"]}, None)


def test_another_tenants_mailbox_is_not_found(rig, box):
    rig.inlet.accept(letter(), tenant="other")

    with pytest.raises(NotFound):
        rig.inlet.for_tenant("other").mailboxes.tidy(SUPPORT, "delete")


def test_a_worker_stops_as_soon_as_tidying_is_turned_off(rig, box):
    def turn_off():
        with closing(rig.twin()) as operator:
            operator.mailboxes.tidy(SUPPORT, "off")

    box.receive(delivered())
    poll(rig)
    tidy(rig, "delete")
    box.before_fetch(turn_off)

    poll(rig)

    assert box.look() == {"Help": ["INBOX"]}


def test_a_tidying_that_keeps_failing_raises_an_alert_and_holds_up_no_mail(rig, desk, box):
    tidy(rig, "move")
    box.proxy.refuse("^UID MOVE", "NO [CANNOT] No")
    for number in range(5):
        box.receive(delivered(f"{number}"))
        rig.work(minutes=6)
    assert (rig.states(), rig.problems()) == (["stored"] * 5, ["tidying-failing"])

    box.mend()
    rig.work(minutes=15)

    assert (set(map(tuple, box.look().values())), rig.problems()) == ({("Done",)}, [])


def test_a_mail_that_is_replayed_stays_until_the_host_has_it_again(rig, desk, box):
    began = rig.clock.now()
    rig.mailboxes.tidy(SUPPORT, "delete", after_days=1)
    box.receive(delivered())
    poll(rig)
    desk.on["store_conversation"] = lambda *_: 1 / 0
    rig.deliveries.replay(began)

    rig.work(days=2)
    assert box.look() == {"Help": ["INBOX"]}
    desk.on.clear()
    rig.work(minutes=15), rig.work(days=1)

    assert box.look() == {}


@on_every_database
def test_a_copy_stays_as_long_as_the_host_lacks_the_mail_that_is_replayed(rig, desk, box):
    began, mail = rig.clock.now(), delivered(Date="Tue, 1 Dec 2026 09:00:00 +0000")
    rig.mailboxes.tidy(SUPPORT, "delete", after_days=1)
    box.receive(mail), box.receive(b"Received: by another.example.com\n" + mail)
    poll(rig)
    assert rig.states() == ["stored", "duplicate"]
    desk.on["store_conversation"] = lambda *_: 1 / 0
    rig.deliveries.replay(began)

    rig.work(days=2)
    assert box.look() == {"Help": ["INBOX", "INBOX"]}
    desk.on.clear()
    rig.work(minutes=15), rig.work(days=1), rig.work(60)

    assert box.look() == {}


def test_a_dry_run_of_off_does_not_say_that_tidying_is_off(rig, box):
    tidy(rig, "delete")

    assert "would not be tidied" in rig.cli("mailbox", "tidy", SUPPORT, "--off", "--dry-run").stdout
    assert rig.mailboxes.get(SUPPORT).tidy.action == "delete"


def test_a_password_that_is_refused_to_tidying_is_not_tried_again(rig, box):
    box.receive(delivered())
    poll(rig)
    tidy(rig, "mark-read")
    refusal = box.proxy.refuse_login()

    rig.work()
    poll(rig, 2)

    assert (refusal.hits, rig.mailboxes.get(SUPPORT).reason) == (1, "needs-reconnect")


@pytest.mark.parametrize("same", [True, False])
def test_the_setting_outlasts_connecting_again_only_to_the_same_account(rig, box, request, same):
    tidy(rig, "delete")
    box = box if same else ImapBox(request, "dovecot")

    login = ("--imap", f"{box.proxy.host}:{box.proxy.port}", "--user", box.account.user, "--ca-file", box.proxy.ca_file)
    said = rig.cli("mailbox", "connect", SUPPORT, *login, input=box.account.password)
    box.receive(delivered())
    poll(rig)

    assert (rig.states(), box.look()) == (["stored"], {} if same else {"Help": ["INBOX"]})
    assert ("Tidying is off now" in said.stderr) != same


def test_the_setting_does_not_come_back_after_a_change_of_transport(rig, box, request):
    tidy(rig, "delete")
    GmailBox(request).connect()

    assert box.connect().tidy is None
