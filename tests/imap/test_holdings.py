"""What a mailbox holds: which folders are read, what the desk sent, when mail arrived, and when two mails are one."""

import json
from datetime import timedelta
from email.utils import format_datetime
from pathlib import Path

import pytest
from imapclient import DELETED, DRAFT

from tests.console.operators import Operator, host_app
from tests.imap.mails import alarm, delivered, poll
from tests.imap.marks import on, on_both_servers
from tests.imap.proxy import BODY_FETCH
from tests.imap.test_folders import fill, outcomes
from tests.leaks import readable
from tests.letters import CUSTOMER, SUPPORT, letter

DAY = timedelta(days=1)
ALIASES = {"declared": "help@brand.example", "at our domain": "sales@example.com", "unknown": "info@other.example"}


def received(at):
    return f"from shop.example.org by mx.example.com; {format_datetime(at)}"


def test_folders_that_are_only_named_like_groupware_or_drafts_are_read(rig, box):
    names = ["Contacts/Web form", "Notas", "Notes", "Entwürfe", "Entwürfe/2026"]
    fill(box, *names, "Outbox", "Postausgang", box.account.drafts)

    poll(rig)

    assert outcomes(rig) == dict.fromkeys(names, "stored")


@on("exchange_like")
@pytest.mark.parametrize("folder", ["Drafts", "Notes", "Outbox"])
def test_any_folder_that_the_operator_names_is_read_with_those_below_it(rig, unconnected, folder):
    for name in {"Calendar", folder} - {"Drafts"}:
        unconnected.account.create_folder(name)
    unconnected.connect(folders=[folder])

    fill(unconnected, folder, f"{folder}/Old", "INBOX")
    poll(rig)

    assert outcomes(rig) == dict.fromkeys([folder, f"{folder}/Old"], "stored")


def test_each_unread_folder_is_named_wherever_an_operator_looks(rig, unconnected):
    server, account = unconnected.proxy, unconnected.account
    for name in ("Calendar", "Notes", "Private <b>"):
        account.create_folder(name)
    login = ("--imap", f"{server.host}:{server.port}", "--user", account.user, "--ca-file", server.ca_file)
    connected = rig.cli("mailbox", "connect", SUPPORT, *login, "--skip-folder", "Private <b>", input=account.password)
    account.create_folder("Contacts")
    poll(rig)

    page = Operator(host_app(rig)).open("/source", name=SUPPORT)
    told = [page, *(rig.cli("mailbox", command, SUPPORT).stdout for command in ("check", "audit"))]

    names = ["Calendar", "Drafts", "Notes", "Private <b>"]
    assert [[name for name in [*names, "Contacts"] if name not in text] for text in told] == [[]] * 3
    assert [name for name in names if f'"{name}" is not read' not in connected.stdout] == []
    assert rig.json("mailbox", "list")[0]["unread_folders"][-1] == {"name": "Private <b>", "why": "it is skipped"}


@pytest.fixture
def asked(rig, people, unconnected):
    """A customer has written to every alias."""
    unconnected.connect(ours=[ALIASES["declared"]])
    unconnected.receive(delivered("Help", id="1", to=", ".join([SUPPORT, *ALIASES.values()])))
    poll(rig)
    return unconnected


@pytest.mark.parametrize("author", [SUPPORT, *ALIASES.values()])
def test_an_answer_that_may_never_have_gone_out_is_a_draft_that_can_be_released(rig, desk, asked, author):
    places = {"trash": [], "Templates": [], "All": [], asked.account.sent: [DRAFT], "inbox": [DRAFT]}
    for folder, flags in places.items():
        asked.receive(letter(folder, author=author, to=CUSTOMER, cites=["1"]), folder, flags=flags)
    asked.receive(letter("Unasked", author=ALIASES["declared"], to="supplier@example.net"), "archive")

    poll(rig)
    assert outcomes(rig) == {"Help": "stored", **dict.fromkeys([*places, "Unasked"], "draft")}
    assert (rig.mailboxes.audit(SUPPORT).found, desk.subjects()) == (0, ["Help"])

    rig.deliveries.release(rig.deliveries.list(subject="Templates")[0].key)
    rig.work()
    assert desk.subjects() == ["Help", "Templates"]


def test_an_unsent_answer_from_an_unknown_alias_is_a_draft_whoever_else_it_names(rig, desk, asked):
    recipients = {
        "Desk in Cc": {"to": CUSTOMER, "Cc": SUPPORT},
        "Desk in Bcc": {"to": CUSTOMER, "Bcc": SUPPORT},
        "Desk in To": {"to": f"{CUSTOMER}, {SUPPORT}"},
        "Nobody yet": {"to": None},
    }
    for subject, fields in recipients.items():
        for folder in ("trash", "Templates"):
            asked.receive(letter(subject, author=ALIASES["unknown"], cites=["1"], **fields), folder)
    asked.receive(letter("From the customer", cites=["1"], Cc="friend@example.net"), "archive")

    poll(rig)

    assert (desk.subjects(), rig.states().count("draft")) == (["Help", "From the customer"], 8)


@pytest.mark.parametrize("way", ["moved", "copied before the poll"])
def test_a_filed_answer_counts_as_sent_once_it_turns_up_in_sent(rig, desk, asked, way):
    sent = []
    desk.on["store_sent"] = lambda message, _: sent.append(message.subject)
    answer = asked.receive(letter("Answer", author=SUPPORT, to=CUSTOMER, cites=["1"]), "All")
    if way == "moved":
        poll(rig)
        asked.move(answer, asked.account.sent)
    else:
        asked.account.copy(answer, asked.account.sent)

    poll(rig)

    assert (sent, rig.states()) == (["Answer"], ["stored"] * 2)


def test_the_answer_to_a_mail_that_was_taken_for_a_draft_still_joins(rig, desk, asked):
    asked.receive(letter("Filed", author=ALIASES["declared"], to=CUSTOMER, id="2", cites=["1"]), "archive")
    poll(rig)

    asked.receive(delivered("Thanks", cites=["2"]))
    poll(rig)

    assert desk.conversations() == [["Help", "Thanks"]]


def test_mail_that_a_form_or_a_colleague_put_there_for_the_desk_is_delivered(rig, desk, asked):
    asked.receive(letter("Form", author=SUPPORT, to=SUPPORT, Cc=CUSTOMER))
    asked.receive(letter("Filed form", author=SUPPORT, to=SUPPORT, Reply_To=CUSTOMER), "archive")
    asked.receive(letter("Colleague", author="bob@example.com", cites=["1"]))
    asked.receive(letter("Filed note", author="bob@example.com", cites=["1"]), "archive")
    asked.receive(letter("Thrown away", author=SUPPORT, to=SUPPORT), "trash")
    asked.receive(delivered("Misfiled", author="stranger@example.net", Cc=CUSTOMER), asked.account.sent)
    asked.receive(delivered("Forged", author=SUPPORT, to="stranger@example.net"), "archive")

    poll(rig)

    stored = dict.fromkeys(["Help", "Form", "Filed form", "Colleague", "Misfiled", "Forged"], "stored")
    assert outcomes(rig) == {**stored, "Filed note": "draft", "Thrown away": "draft"}


@pytest.mark.parametrize("polls_between", [0, 1])
@pytest.mark.parametrize("trace", [b"", b"Received: by mx.example.com\n"], ids=["the same bytes", "received"])
def test_a_form_that_sends_through_the_mailbox_with_the_customer_in_cc_is_stored_once(
    rig, desk, box, trace, polls_between
):
    form = letter("Form", author=SUPPORT, Cc=CUSTOMER, Date=format_datetime(rig.clock.now()))
    box.send(form)
    poll(rig, polls_between)

    box.receive(trace + form)
    poll(rig)

    assert desk.subjects() == ["Form"]


def test_mail_that_is_marked_deleted_is_trash_until_the_mark_is_taken_off(rig, box):
    mail = box.receive(Path("fixtures/reported/imap-deleted.eml").read_bytes(), flags=[DELETED])
    moved = box.receive(delivered("Moved by copy and mark"))
    box.account.create_folder("Archive")
    box.account.copy(moved, "Archive"), box.account.flag(moved, DELETED)
    poll(rig)
    assert sorted(each.shown_reason or each.state for each in rig.deliveries.list()) == ["stored", "trash"]

    with box.account._open("INBOX") as client:
        client.remove_flags([mail.uid], [DELETED])
    rig.work(days=1)

    assert rig.states() == ["stored"] * 2


def test_old_mail_that_is_restored_without_its_dates_is_not_live_and_a_backfill_finds_it(rig, desk, box):
    then = rig.clock.now() - 700 * DAY
    box.account.receive_many([letter(f"Old {n}", Received=received(then)) for n in range(3)], at=rig.clock.now())
    box.receive(letter("New", Received=received(rig.clock.now() + 9 * DAY)))

    poll(rig)
    rig.work(days=1)
    assert (desk.subjects(), rig.states().count("before-start"), rig.problems()) == (["New"], 3, [])
    assert len(box.proxy.seen(BODY_FETCH)) == 1

    rig.mailboxes.backfill(SUPPORT, then - DAY, then + DAY)
    assert [(each.received_at, each.may_auto_reply) for each in desk.messages[1:]] == [(then, False)] * 3


def test_a_comment_after_the_date_does_not_make_restored_mail_live(rig, box):
    old = letter(Received=received(rig.clock.now() - 700 * DAY) + " (queued; scanned)")
    box.account.receive_many([old], at=rig.clock.now())

    poll(rig)

    assert rig.states() == ["before-start"]


def test_mail_that_lay_unseen_for_over_a_week_invites_no_automatic_answer(rig, desk, box):
    rig.work(days=20)
    for days in (8, 6):
        box.receive(delivered(str(days)), "archive", at=rig.clock.now() - days * DAY)

    poll(rig)

    assert {each.subject: each.may_auto_reply for each in desk.messages} == {"8": False, "6": True}


def orders(rig, count=5):
    now = rig.clock.now()
    same = {"id": "order", "Date": format_datetime(now), "Received": received(now)}
    return [letter("Order", body="td { color: red }\n" * 200 + f"Order {n}", **same) for n in range(count)]


def order_numbers(desk):
    return sorted(each.text.split()[-1] for each in desk.messages)


@on_both_servers
@pytest.mark.parametrize("spread", ["in one poll", "in several polls", "in several folders", "before a backfill"])
def test_mails_that_differ_only_far_down_are_each_stored_once_wherever_they_go(rig, desk, unconnected, spread):
    box, at = unconnected, rig.clock.now()
    if spread != "before a backfill":
        box.connect()
    places = []
    for number, mail in enumerate(orders(rig)):
        places.append(box.receive(mail, f"Shop {number}" if spread == "in several folders" else "inbox", at))
        poll(rig, spread == "in several polls")
    if spread == "before a backfill":
        box.connect(since="1 hour ago")
    poll(rig)
    keys = sorted(each.key for each in rig.deliveries.list())
    assert order_numbers(desk) == list("01234")

    for place in reversed(places):
        box.account.copy(box.move(place, "archive"), box.account.trash)
    poll(rig)
    box.account.renumber("Archive")
    poll(rig)

    assert (rig.mailboxes.audit(SUPPORT).held, sorted(each.key for each in rig.deliveries.list())) == (5, keys)


def test_a_twin_arrives_though_the_first_is_deleted_by_then_or_both_move_before_their_fetch(rig, desk, box):
    first, *others = orders(rig, 3)
    at = rig.clock.now()
    place = box.receive(first, at=at)
    poll(rig)
    box.delete(place)
    places = [box.receive(mail, at=at) for mail in others]
    box.proxy.before(BODY_FETCH, lambda: [box.move(each, "archive") for each in reversed(places)], after=1)

    poll(rig, 2)

    assert (order_numbers(desk), rig.states()) == (list("012"), ["stored"] * 3)


@pytest.mark.parametrize(("failure", "moved_at"), [("refused", 0), ("refused", 1), ("hung up", 2)])
def test_a_mail_that_is_moved_and_renumbered_after_its_comparison_failed_is_not_gone(rig, desk, box, failure, moved_at):
    place = box.receive(mail := delivered())
    box.receive(mail, "Copies")
    box.proxy.before(BODY_FETCH, lambda: (box.move(place, "archive"), box.account.renumber()), after=moved_at)
    if failure == "refused":
        box.proxy.refuse(BODY_FETCH, "NO Try later", times=2)
    else:
        box.proxy.hang_up(BODY_FETCH, times=2)

    rig.work_for(480, step=60)

    assert (desk.subjects(), set(rig.states()) - {"duplicate"}) == (["Help"], {"stored"})


def test_a_twin_that_is_deleted_before_it_could_be_compared_is_shown_as_gone(rig, desk, box):
    first, second = orders(rig, 2)
    box.receive(first, at=(at := rig.clock.now()))
    poll(rig)
    place = box.receive(second, at=at)
    box.spoil(place)
    poll(rig)
    box.delete(place)
    box.mend()

    rig.work_for(480, step=60)

    assert sorted(rig.states()) == ["gone", "stored"]


@pytest.mark.parametrize("how", ["nil", "stand-in"])
@pytest.mark.parametrize("mail", [delivered, alarm])
def test_a_mail_that_is_moved_before_it_could_be_identified_is_neither_gone_nor_doubled(rig, desk, box, how, mail):
    box.proxy.answer_fetch([place := box.receive(mail("Help"))], how, headers=True)
    poll(rig)
    box.move(place, "archive")

    rig.work_for(480, step=60)

    assert (desk.subjects(), sorted(rig.states())) == (["Help"], ["moved", "stored"])


@pytest.mark.parametrize("later", ["audited", "moved", "moved, and still not described"])
@pytest.mark.parametrize("length", [0, 3000])
def test_an_alarm_that_was_stored_before_it_could_be_identified_is_not_stored_again(rig, desk, box, later, length):
    box.proxy.answer_fetch([place := box.receive(alarm("Help") + b"x" * length + b"\n")], "nil", headers=True)
    poll(rig)
    box.mend()
    rig.work_for(120, step=60)
    assert desk.subjects() == ["Help"]

    if later == "audited":
        rig.work(days=1)
    else:
        place = box.move(place, "archive")
        if later != "moved":
            box.proxy.answer_fetch([place], "nil", headers=True)
        poll(rig)
        box.mend()
    rig.work_for(120, step=60)

    assert desk.subjects() == ["Help"]
    assert set(rig.states()) == {"moved", "stored"}


def test_an_alarm_that_could_not_be_identified_in_junk_can_still_be_rescued(rig, desk, box):
    box.proxy.answer_fetch([place := box.receive(alarm("Help"), "junk")], "nil", headers=True)
    poll(rig)
    box.mend()
    rig.work_for(120, step=60)
    assert desk.subjects() == []

    box.move(place, "inbox")
    rig.work_for(120, step=60)

    assert desk.subjects() == ["Help"]


def test_a_backfilled_mail_that_is_moved_before_it_could_be_identified_is_delivered(rig, desk, box):
    place = box.receive(delivered(), at=rig.clock.now() - timedelta(days=50))
    box.proxy.answer_fetch([place], "nil", headers=True)
    rig.mailboxes.backfill(SUPPORT, "60 days ago")
    box.move(place, "archive")

    rig.work_for(480, step=60)

    assert rig.states() == ["stored"]


@pytest.mark.parametrize("how", ["nil", "nothing"])
def test_a_mail_that_is_deleted_before_it_could_be_identified_is_gone_beside_its_twin(rig, box, how):
    _, place = (box.receive(each, at=rig.clock.now()) for each in orders(rig, 2))
    box.proxy.answer_fetch([place], how, headers=True)
    poll(rig)
    box.delete(place)

    rig.work_for(480, step=60)

    assert sorted(rig.states()) == ["gone", "stored"]


def test_a_plain_move_costs_no_download(rig, box):
    mail = box.receive(orders(rig, 1)[0])
    poll(rig)
    for folder in ("archive", "Done"):
        mail = box.move(mail, folder)
        poll(rig)

    assert (len(box.proxy.seen(BODY_FETCH)), rig.states()) == (1, ["stored"])


@pytest.mark.parametrize("folder", ["inbox", "junk"])
@pytest.mark.parametrize("purged", [False, True])
def test_erased_mail_stays_erased_under_a_new_id(rig, desk, box, folder, purged):
    at = rig.clock.now()
    mail = letter("A delicate matter", Received=received(at), Date=format_datetime(at))
    box.receive(mail, folder)
    poll(rig)
    for _ in range(16 * purged):
        rig.work(days=2)
    assert rig.deliveries.erase(CUSTOMER) == 1

    box.receive(b"X-Migrated: yes\n" + mail, "archive")
    poll(rig)

    ledger = [row for row in desk.db.connection().iterdump() if "deskinlet_" in row]
    assert [word for word in (b"delicate", b"customer@") if word in readable("".join(ledger)).lower()] == []
    assert (rig.states()[1:], len(desk.messages)) == (["erased"], folder == "inbox")
    box.receive(delivered("A delicate matter"))
    poll(rig)
    assert json.dumps(rig.json("deliveries", "list")).count("A delicate matter") == 1
