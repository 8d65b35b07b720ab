"""A folder is what its ancestor is, and mail is found in whichever folder it is put."""

import json
from contextlib import contextmanager
from datetime import timedelta

import pytest

from deskinlet.mailboxes.budget import NoBudget
from deskinlet.settings import Settings
from deskinlet.transports.microsoft.provider import Provider
from deskinlet.transports.reader import Account
from tests.letters import SUPPORT, letter
from tests.microsoft.test_reading import poll
from tests.rig import KEY

DELETED = "recoverableitemsdeletions"
TEN_DAYS = timedelta(days=10)
UNREAD = {
    "Drafts": "it holds drafts",
    "Outbox": "it holds unsent mail",
    "Sync Issues": "it holds Outlook's logs",
    "Sync Issues/Conflicts": "it lies below Sync Issues",
    "Sync Issues/Local Failures": "it lies below Sync Issues",
    "Sync Issues/Server Failures": "it lies below Sync Issues",
    "Conversation History": "it holds chats",
    "Conversation History/Team Chat": "it lies below Conversation History",
}


@pytest.fixture
def account(rig, microsoft, shared):
    return Account(SUPPORT, {"directory": microsoft.directory}, rig.clock.now(), NoBudget())


@pytest.fixture
def reader(rig, microsoft, account):
    """Opens a reader as a job does, with the session that the last one left."""
    provider = Provider(Settings.read(secret_keys=KEY, **microsoft.settings()), rig.clock)

    def open_reader():
        account.session = json.loads(json.dumps(account.session))
        return provider.reader(account)

    return open_reader


def walk(reader, cursor):
    """Returns the cursor after one whole walk, and the mail that it found."""
    added = {}
    while True:
        for page in reader().changes(cursor):
            cursor = page.cursor
            added |= {ref.locator: ref.filed.flags for ref in page.added}
            if page.last:
                return cursor, added


@contextmanager
def calls(microsoft):
    made, before = [], len(microsoft.log)
    yield made
    made += (call.method for call in microsoft.log[before:] if call.mailbox)


# Mail that no poll saw arrive


@pytest.mark.parametrize("has_delta", [True, False])
@pytest.mark.parametrize("rebaselined", [False, True])
def test_old_mail_that_is_dragged_into_a_subfolder_arrives_at_the_next_poll(
    rig, desk, microsoft, box, has_delta, rebaselined
):
    microsoft.quirks.has_delta = has_delta
    rig.work(days=12)
    if rebaselined:
        rig.mailboxes.rebaseline(SUPPORT)
        poll(rig)
    folder = box.add_folder("Projects", "inbox")

    for subject, age in [("After the start", TEN_DAYS), ("Before the start", 2 * TEN_DAYS)]:
        box.receive(letter(subject), folder=folder, at=rig.clock.now() - age, origin="import")
    poll(rig)

    assert desk.subjects() == ["After the start"]


def test_a_start_in_the_past_leaves_its_mail_to_the_backfill_and_still_takes_dragged_mail(rig, desk, shared, connect):
    for folder in ("inbox", "archive"):
        shared.mark_read(shared.receive(letter("There"), folder=folder, at=rig.clock.now() - TEN_DAYS))
    connect(since="30 days ago")
    poll(rig)

    shared.receive(letter("Dragged"), folder="archive", at=rig.clock.now() - TEN_DAYS, origin="import")
    poll(rig)

    assert [(each.subject, each.origin) for each in desk.messages] == [
        *[("There", "backfill")] * 2,
        ("Dragged", "live"),
    ]


@pytest.mark.parametrize("scan", ["backfill", "rebaseline"])
@pytest.mark.parametrize(("moved", "days"), [("mail", 0), ("folder", 1)])
def test_mail_that_a_scan_left_in_an_unread_folder_arrives_once_it_is_taken_out(
    rig, desk, shared, connect, scan, moved, days
):
    folder = shared.add_folder("Mislaid", "drafts")
    if scan == "rebaseline":
        connect()
        rig.work(days=12)
    mails = [
        shared.receive(letter(subject), folder=folder, at=rig.clock.now() - age)
        for subject, age in [("After the start", TEN_DAYS), ("Before the start", 2 * TEN_DAYS)]
    ]
    rig.clock.advance(5)
    connect(since="12 days ago") if scan == "backfill" else rig.mailboxes.rebaseline(SUPPORT)
    poll(rig)
    assert desk.subjects() == []

    shared.move_folder("Mislaid", "inbox") if moved == "folder" else [shared.move(each, "archive") for each in mails]
    rig.work(days=days)
    poll(rig)

    assert desk.subjects() == ["After the start"]


def test_no_poll_brings_the_mail_of_a_cancelled_backfill(rig, desk, microsoft, shared):
    shared.receive(letter(), at=rig.clock.now() - TEN_DAYS)
    rig.mailboxes.connect_microsoft(SUPPORT, microsoft.directory, since="30 days ago")
    rig.mailboxes.cancel_backfill(SUPPORT)

    poll(rig)
    rig.work(days=1)

    assert desk.subjects() == []


def test_dragged_mail_that_keeps_its_time_of_modification_arrives_within_a_day(rig, desk, microsoft, box):
    microsoft.quirks.filing_is_a_modification, microsoft.quirks.list_page_size = False, 2
    rig.work(days=12)
    for days in (2, 6.5, 8, 9, 10, 11):
        box.receive(letter(str(days)), folder="archive", at=rig.clock.now() - timedelta(days=days))

    rig.work(days=1)
    poll(rig, 5)

    assert sorted(map(float, desk.subjects())) == [2, 6.5, 8, 9, 10, 11]


@pytest.mark.parametrize("has_delta", [True, False])
def test_mail_deleted_with_shift_between_two_polls_is_spam_unless_it_joins(rig, desk, microsoft, box, has_delta):
    microsoft.quirks.has_delta = has_delta
    box.receive(letter("Question", id="question"))
    poll(rig)

    for mail in (letter("Answer", cites=["question"]), letter("Stranger")):
        box.move(box.receive(mail, folder="archive"), DELETED)
    box.move(box.save_draft(letter("Draft", author=SUPPORT, cites=["question"])), DELETED)
    poll(rig)

    assert (desk.conversations(), sorted(rig.states())) == ([["Question", "Answer"]], ["spam", "stored", "stored"])
    assert rig.mailboxes.audit(SUPPORT).fates == {"stored": 2, "suppressed (spam)": 1}


@pytest.mark.parametrize("changes_id", [True, False])
def test_deleted_mail_that_is_recovered_arrives_once(rig, desk, microsoft, box, changes_id):
    microsoft.quirks.restore_changes_id = changes_id
    mail = box.move(box.receive(letter()), DELETED)
    rig.work(hours=3)
    assert rig.states() == ["spam"]

    box.move(mail, "archive")
    poll(rig, 2)

    assert desk.subjects() == ["Help"]


@pytest.mark.parametrize("access", ["unlisted", "denied"])
def test_recoverable_items_that_are_closed_stop_no_mail_and_are_named(rig, microsoft, shared, reader, access):
    microsoft.quirks.recoverable_items = access
    cursor = reader().profile().cursor
    mail = shared.receive(letter())

    cursor, added = walk(reader, cursor)
    with calls(microsoft) as made:
        walk(reader, cursor)

    assert (list(added), "token" in made, made.count("messages.list")) == ([mail], False, 2)
    assert unread(reader()).keys() - UNREAD.keys() == {"Recoverable Items/Deletions"}


def test_a_listing_of_modified_mail_that_fails_holds_up_nothing_and_is_made_up_for(rig, desk, microsoft, box):
    rig.work(days=2)
    box.receive(letter(), folder="archive", at=rig.clock.now() - timedelta(days=1))
    microsoft.fail("messages.list", "gateway-timeout", after=2)

    rig.work(minutes=10)
    assert (desk.subjects(), rig.mailboxes.get(SUPPORT).error) == ([], None)
    poll(rig)

    assert desk.subjects() == ["Help"]


# Spam


@pytest.mark.parametrize(
    "quirks", [{}, {"finds_deleted_mail": False}, {"recoverable_items": "denied"}, {"lists_outside_the_root": True}]
)
def test_emptying_junk_or_purging_it_opens_no_ticket(rig, desk, microsoft, connect, quirks):
    for name, value in quirks.items():
        setattr(microsoft.quirks, name, value)
    box = connect()
    purged, *_ = (box.receive(letter(), folder=each) for each in ("junkemail", "junkemail", "deleteditems"))
    poll(rig)

    box.move(purged, "Purges"), box.empty_folder("junkemail"), box.empty_folder("deleteditems")
    poll(rig)
    rig.work(days=1)

    assert (desk.subjects(), rig.states(), rig.problems()) == ([], ["spam"] * 3, [])


@pytest.mark.parametrize("hidden", [False, True])
def test_a_folder_made_between_two_polls_is_what_its_ancestor_is(rig, desk, box, hidden):
    for top in ("inbox", "junkemail", "deleteditems", "drafts", "outbox", "syncissues", "conversationhistory"):
        box.receive(letter(top), folder=box.add_folder("Deep", box.add_folder("Below", top, hidden=hidden)))
    for folder in ("Conflicts", "Team Chat"):
        box.receive(letter(folder), folder=folder)

    poll(rig)

    assert (desk.subjects(), sorted(rig.states())) == (["inbox"], ["spam", "spam", "stored"])
    assert rig.mailboxes.audit(SUPPORT).fates == {"stored": 1, "suppressed (spam)": 2}


def test_a_chat_outside_the_owners_folders_opens_no_ticket(rig, microsoft, box):
    microsoft.quirks.lists_outside_the_root = True
    box.receive(letter("IM"), folder="TeamsMessagesData")

    poll(rig)

    assert rig.states() == ["spam"]


def test_new_mail_is_judged_by_where_its_folder_lies_now(rig, desk, box):
    folder = box.add_folder("Offers", outer := box.add_folder("Outer"))
    for subject, parent in [("Before", "inbox"), ("Meanwhile", "deleteditems"), ("After", "inbox")]:
        box.move_folder(outer, parent)
        box.receive(letter(subject), folder=folder)
        poll(rig)
        assert (subject in desk.subjects()) == (parent == "inbox")


@pytest.mark.parametrize("top", ["junkemail", "drafts"])
@pytest.mark.parametrize("days", [1, 40])
def test_a_folder_that_is_taken_out_brings_its_mail_within_a_day(rig, desk, box, top, days):
    box.receive(letter(), folder=box.add_folder("Mislaid", top))
    poll(rig)
    rig.work(days=days)
    assert desk.subjects() == []

    box.move_folder("Mislaid", "inbox")
    rig.work(days=1)

    assert desk.subjects() == ["Help"]


def test_spam_that_is_moved_to_a_folder_which_has_been_deleted_since_stays_spam(rig, desk, microsoft, box):
    microsoft.quirks.filing_is_a_modification = False
    spam = box.receive(letter("Spam"), folder="junkemail")
    box.receive(letter("Filed"), folder=box.add_folder("Offers"))
    rig.work(hours=1), rig.work(hours=1)

    box.move_folder("Offers", "deleteditems"), box.move(spam, "Offers")
    poll(rig)

    assert desk.subjects() == ["Filed"]


def test_an_audit_sees_at_once_that_a_folder_was_taken_out(rig, desk, box):
    box.receive(letter(), folder=box.add_folder("Mislaid", "junkemail"))
    poll(rig)
    box.move_folder("Mislaid", "inbox")

    rig.mailboxes.audit(SUPPORT)
    rig.work()

    assert desk.subjects() == ["Help"]


@pytest.mark.parametrize("fault", ["empty-404", "server-error"])
def test_a_passing_fault_is_not_taken_for_a_folders_place(rig, desk, microsoft, box, fault):
    box.receive(letter(), folder=box.add_folder("Projects"))
    microsoft.fail("folders.get", fault)

    poll(rig)
    assert rig.states() == []
    poll(rig)

    assert rig.states() == ["stored"]


# Cost


@pytest.mark.parametrize(("has_delta", "count", "most_calls"), [(True, 700, 12), (False, 60, 100)])
def test_many_folders_are_walked_in_short_steps_by_as_many_jobs(
    rig, microsoft, shared, account, reader, has_delta, count, most_calls
):
    microsoft.quirks.has_delta = has_delta
    cursor, _ = walk(reader, reader().profile().cursor)
    tops = shared.add_folder("Customers"), shared.add_folder("Former", "deleteditems")
    expected = {}
    for number in range(count):
        rig.clock.advance(0.5)
        mail = shared.receive(letter(), folder=shared.add_folder(str(number), tops[number % 2]))
        expected[mail] = {"trash"} if number % 2 else set()
    rig.clock.advance(2)

    added, steps, last = {}, [], False
    while not last:
        rig.clock.advance(0.1)
        with calls(microsoft) as made:
            page = next(reader().changes(cursor))
        steps.append(made)
        cursor, last = page.cursor, page.last
        added |= {ref.locator: ref.filed.flags for ref in page.added}

    assert (added, max(map(len, steps)) <= 12) == (expected, True)
    assert sum(method.startswith("folders") for made in steps for method in made) <= most_calls
    assert len(json.dumps(account.session)) < 30_000


def test_a_search_over_many_folders_saves_its_place_too(rig, microsoft, shared, account, reader):
    microsoft.quirks.has_delta = False
    mails = {shared.receive(letter(), folder=shared.add_folder(str(number))) for number in range(40)}
    reader().unread_folders()

    found, page = set(), ""
    while page is not None:
        rig.clock.advance(3)
        with calls(microsoft) as made:
            refs, page = reader().search(account.start, None, page)
        found |= {ref.locator for ref in refs}
        assert len(made) <= 12

    assert found == mails


def test_an_idle_poll_asks_about_no_folder(rig, microsoft, box):
    box.receive(letter(), folder=box.add_folder("Projects", "inbox"))
    poll(rig, 4)

    with calls(microsoft) as made:
        poll(rig)

    assert (set(made), len(made)) == ({"messages.list", "messages.delta"}, 7)


def test_a_cursor_a_session_and_a_page_of_version_2_go_on(rig, shared, account, reader):
    reader().profile()
    names = ["inbox", "junkemail", "sentitems", "deleteditems", "drafts", "outbox", "syncissues", "conversationhistory"]
    now = rig.clock.now()
    stamp = f"{now:%Y-%m-%dT%H:%M:%SZ}"
    folders = {name: shared.folder_id(name) for name in names}
    account.session = {"token": account.session["token"], "folders": folders, "folders_at": now.timestamp()}
    cursor = {"since": stamp, "listed_at": stamp, "listing_ended_at": None, "links": {}, "unplaced": []}
    cursor |= {"listing": [stamp, None], "folders": ["inbox"]}
    filed, deleted = (shared.receive(letter(), folder=each) for each in (shared.add_folder("Done"), DELETED))

    cursor, added = walk(reader, json.dumps(cursor))
    rig.clock.advance(hours=1)

    assert added | walk(reader, cursor)[1] == {filed: set(), deleted: {"trash"}}
    assert [ref.locator for ref in reader().search(now, None, json.dumps(["rest", stamp, None])).refs] == [filed]


# Unread folders


def test_each_unread_folder_is_named_and_asking_again_costs_no_call(microsoft, shared, reader):
    shared.add_folder("2025", shared.add_folder("Templates", "drafts"))
    shared.add_folder("Old", "junkemail"), shared.add_folder("Drafts", "inbox")
    below = dict.fromkeys(["Drafts/Templates", "Drafts/Templates/2025"], "it lies below Drafts")
    assert unread(reader()) == UNREAD | below

    with calls(microsoft) as made:
        assert unread(reader()) == UNREAD | below

    assert made == []


def test_an_unread_folder_is_named_at_the_poll_that_leaves_its_mail_out_and_else_within_an_hour(rig, shared, reader):
    cursor, _ = walk(reader, reader().profile().cursor)
    rig.clock.advance(minutes=1)

    shared.receive(letter(), folder=shared.add_folder("Orders", "drafts"))
    cursor, added = walk(reader, cursor)
    assert (added, unread(reader()).keys() - UNREAD.keys()) == ({}, {"Drafts/Orders"})

    shared.move_folder("Orders", "inbox"), shared.add_folder("Empty", "outbox")
    rig.clock.advance(hours=1)
    walk(reader, cursor)
    assert unread(reader()).keys() - UNREAD.keys() == {"Outbox/Empty"}


def test_unread_folders_past_what_a_session_holds_are_named_together(shared, account, reader):
    for number in range(200):
        shared.add_folder(f"{number} {'顧客' * 50}", "drafts")

    names = unread(reader())

    assert ("Drafts/…" in names, "Outbox" in names, len(json.dumps(account.session)) < 25_000) == (True, True, True)


def unread(reader):
    return {each.name: each.why for each in reader.unread_folders()}
