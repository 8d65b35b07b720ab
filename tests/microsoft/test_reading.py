"""Nothing is missed or doubled, whatever delta and the listing do."""

import json
from datetime import timedelta

import pytest

from deskinlet.testing.server import Reply, Server
from deskinlet.transports.microsoft import graph
from tests.letters import CUSTOMER, SUPPORT, letter
from tests.marks import on_every_database

HOUR = timedelta(hours=1)


def poll(rig, times=1):
    for _ in range(times):
        rig.work(minutes=1)


def numbered(rig, box, count, seconds=0, **options):
    for number in range(count):
        rig.clock.advance(seconds)
        box.receive(letter(f"{number:02}"), **options)
    return [f"{number:02}" for number in range(count)]


def test_an_answer_waits_for_an_unfetched_question_that_was_listed_after_it(rig, desk, microsoft, box):
    """Delta names the newest first."""
    asked_at = rig.clock.now()
    rig.clock.advance(1)
    microsoft.fail("messages.value", "server-error", message_id=box.receive(letter("Answer", cites=["question"])))
    poll(rig)
    question = box.receive(letter("Question", id="question"), at=asked_at)
    microsoft.fail("messages.value", "server-error", message_id=question)

    poll(rig, 3)

    assert desk.subjects() == ["Question", "Answer"]


def test_no_move_stores_a_mail_again(rig, microsoft, box):
    """wisecom-oy/atlas#48"""
    mail = box.receive(letter(Message_ID=None))
    for folder in (box.add_folder("Done"), "inbox", "sentitems", "inbox"):
        poll(rig)
        box.move(mail, folder)
    box.mark_read(mail)
    poll(rig)

    assert (rig.states(), box.calls["messages.value"]) == (["stored"], 1)
    assert all("ImmutableId" in call.prefer for call in microsoft.log if call.mailbox)


@on_every_database
def test_long_ids_that_differ_only_in_case_are_two_mails(rig, desk, microsoft, box):
    """microsoftgraph/microsoft-graph-docs#6382"""
    ids = [box.receive(letter(case), id=f"{'x' * 500}+={case}") for case in "aA"]

    poll(rig, 2)

    assert (sorted(desk.subjects()), ids[0].lower()) == (["A", "a"], ids[1].lower())


@pytest.mark.parametrize("shown", ["once", "twice", "missed"])
@pytest.mark.parametrize("folder", ["inbox", "archive"])
def test_old_mail_that_leaves_junk_arrives_once_at_the_next_poll(rig, microsoft, box, shown, folder):
    """microsoftgraph/msgraph-sdk-go#969, and Microsoft's own known issue."""
    microsoft.quirks.moved_in_mail = shown
    mail, deleted = (box.receive(letter(), folder="junkemail") for _ in range(2))
    rig.work(hours=3)

    box.move(mail, folder), box.delete(deleted)
    poll(rig)

    assert sorted(rig.states()) == ["spam", "stored"]


def test_a_round_of_many_pages_brings_all_and_no_link_is_used_twice(rig, desk, microsoft, box):
    """microsoftgraph/microsoft-graph-docs#2232 and #2162"""
    quirks = microsoft.quirks
    quirks.delta_page_size, quirks.live_links, quirks.links_work_twice = 2, 1, False
    rig.work(hours=3)
    subjects = numbered(rig, box, 15, at=rig.clock.now() - HOUR)  # Only delta shows them.
    microsoft.on_call = lambda method, *_: (
        method == "messages.value" and rig.clock.advance(2)
    )  # Slices end in mid-page.

    poll(rig)

    assert sorted(desk.subjects()) == subjects
    assert {call.status for call in microsoft.log} == {200}


@pytest.mark.parametrize("reset", [(410, "SyncStateNotFound"), (400, "resyncRequired"), (409, "syncStateInvalid")])
def test_a_reset_needs_no_person_and_loses_nothing(rig, desk, microsoft, box, reset):
    """bkaankose/Wino-Mail#290"""
    microsoft.quirks.reset = reset
    box.receive(letter("Before"))
    rescued = box.receive(letter("Rescued"), folder="junkemail")
    rig.work(hours=3)

    box.move(rescued, "inbox")
    box.expire_delta()
    poll(rig)

    assert (desk.subjects(), rig.mailboxes.get(SUPPORT).error, rig.problems()) == (["Before", "Rescued"], None, [])
    assert box.calls["messages.value"] == 2


def test_a_listing_that_ends_too_early_is_taken_up_again(rig, desk, microsoft, connect):
    """microsoftgraph/microsoft-graph-docs#2153"""
    microsoft.quirks.listing_ends_after = 3
    subjects = numbered(rig, connect(), 8, seconds=1, folder="archive")

    poll(rig)

    assert desk.subjects() == subjects


@pytest.mark.parametrize("seconds", [0, 20])
def test_filed_mails_of_one_second_or_minute_all_arrive(rig, desk, microsoft, box, seconds):
    """n8n-io/n8n#24970"""
    microsoft.quirks.list_page_size = 2
    rig.clock.advance(minutes=1)
    at = rig.clock.now()
    box.receive(letter("First"), folder="archive")
    rig.work()

    subjects = numbered(rig, box, 5, folder="archive", at=at + timedelta(seconds=seconds))
    poll(rig)

    assert desk.subjects() == ["First", *subjects]


@pytest.mark.parametrize("pages_shift", [True, False])
def test_a_deletion_between_two_pages_hides_nothing_from_a_backfill(rig, desk, microsoft, shared, connect, pages_shift):
    microsoft.quirks.list_page_size, microsoft.quirks.pages_shift = 3, pages_shift
    mails = [shared.receive(letter(str(n)), at=rig.clock.now() - (9 - n) * HOUR) for n in range(7)]
    connect()

    def delete_the_first(*_):
        call = microsoft.log[-1]
        if " lt " in call.query.get("$filter", "") and "mailFolders" not in call.path:
            microsoft.on_call = None
            shared.delete(mails[0])

    rig.mailboxes.backfill(SUPPORT, "1 day ago", "1 hour ago", wait=False)
    microsoft.on_call = delete_the_first
    rig.work()

    assert desk.subjects() == list("123456")


def test_mail_that_delta_misses_and_that_shows_up_late_arrives_live(rig, desk, box):
    rig.work(hours=1)

    box.receive(letter(), at=rig.clock.now() - timedelta(minutes=20), in_delta=False)
    poll(rig)

    assert [each.origin for each in desk.messages] == ["live"]


def test_mail_that_arrives_while_connecting_is_not_taken_for_old(rig, desk, microsoft, shared, connect):
    def arrive(*call):
        microsoft.on_call = None
        rig.clock.advance(2)
        shared.receive(letter("Meanwhile"))

    shared.receive(letter("Before"))
    microsoft.on_call = arrive
    connect()

    assert desk.subjects() == ["Meanwhile"]


def test_mail_from_just_before_connecting_is_backfilled_and_not_answered(rig, desk, shared, connect):
    for minutes in (50, 10):
        shared.receive(letter(str(minutes)), at=rig.clock.now() - timedelta(minutes=minutes))

    connect(since="20 minutes ago")
    poll(rig, 2)

    assert [(each.subject, each.origin, each.may_auto_reply) for each in desk.messages] == [("10", "backfill", False)]


def test_a_large_folders_first_round_keeps_no_new_mail_waiting(rig, desk, microsoft, shared, connect):
    numbered(rig, shared, 30, at=rig.clock.now() - 9 * HOUR)
    microsoft.quirks.delta_page_size, microsoft.quirks.delta_newest_first = 1, False
    rounds = []
    desk.on["after_stored"] = lambda *_: rounds.append(shared.calls["messages.delta"])

    def slowly(method, *_):
        if method == "messages.delta":
            rig.clock.advance(5)
            if shared.calls[method] == 2:
                shared.receive(letter("New"))

    microsoft.on_call = slowly
    connect()

    assert (desk.subjects(), rounds[0] < 10, shared.calls["messages.value"]) == (["New"], True, 1)


@pytest.mark.parametrize("seconds_to_list", [1, 40])
def test_steady_inflow_keeps_no_mail_waiting_that_only_delta_shows(rig, desk, microsoft, box, seconds_to_list):
    rescued = box.receive(letter("Rescued"), folder="junkemail")
    rig.work(hours=3)
    box.move(rescued, "inbox")

    def one_more_mail(method, *_):
        if method == "messages.value":
            rig.clock.advance(4)  # The slice ends.
        elif method == "messages.list" and box.calls["messages.value"] < 8:
            rig.clock.advance(seconds_to_list)
            box.receive(letter("New"))

    microsoft.on_call = one_more_mail
    box.receive(letter("New"))
    poll(rig)

    assert desk.subjects().index("Rescued") <= 2


def test_our_own_sends_open_nothing_although_exchange_replaces_their_message_id(rig, desk, people, box):
    """Auxx-Ai/auxx-ai#1482"""
    box.receive(letter("Help", id="1"))
    poll(rig)
    token = rig.inlet.reply_headers(desk.comments()[0].ticket)["X-Deskinlet-Token"]

    box.send(letter("By the desk", author=SUPPORT, to=CUSTOMER, X_Deskinlet_Token=token))
    by_hand = letter("By hand", author=SUPPORT, to=CUSTOMER, cites=["1"])
    for mail in (by_hand, letter("Unasked", author=SUPPORT, to=CUSTOMER)):
        box.receive(mail, folder="sentitems", origin="inside")  # With Exchange's dmarc=none on it.
    poll(rig)

    assert (desk.conversations(), rig.states().count("own-message")) == ([["Help", "By hand"]], 2)


def test_what_is_no_mail_is_never_fetched(rig, box):
    for folder in ("drafts", "outbox", "syncissues", "conversationhistory"):
        box.receive(letter(), folder=folder)
    box.move(box.save_draft(letter()), "inbox")

    poll(rig)

    assert (rig.states(), rig.mailboxes.audit(SUPPORT).held) == ([], 0)


def test_a_missing_well_known_folder_is_no_trouble(rig, desk, shared, connect):
    for folder in ("junkemail", "sentitems", "deleteditems", "outbox"):
        shared.delete_folder(folder)

    connect().receive(letter())
    poll(rig)

    assert (desk.subjects(), rig.mailboxes.audit(SUPPORT).held, rig.problems()) == (["Help"], 1, [])


@pytest.mark.parametrize("fault", ["folder-lost", "not-found"])
def test_a_junk_folder_that_cannot_be_listed_stops_no_search(rig, microsoft, shared, connect, fault):
    for folder in ("inbox", "junkemail"):
        shared.receive(letter(), folder=folder, at=rig.clock.now() - 9 * HOUR)
    connect()
    microsoft.fail("messages.list", fault)

    assert rig.mailboxes.backfill(SUPPORT, "1 day ago", dry_run=True).held == 2


def test_a_junk_folder_that_was_made_anew_is_known_again(rig, box):
    box.delete_folder("junkemail")
    box.store.folders[box.add_folder("Junk")].well_known = "junkemail"
    poll(rig)

    box.receive(letter(), folder="junkemail")
    poll(rig)

    assert rig.states() == ["spam"]


def test_a_mail_that_cannot_be_looked_up_stops_no_delta(rig, microsoft, box):
    mail = box.receive(letter(), folder="junkemail")
    poll(rig)
    microsoft.fail("messages.get", "corrupt-data", times=None)

    box.move(mail, "archive")
    rig.work(hours=1), rig.work(hours=1)

    assert (rig.mailboxes.get(SUPPORT).error, box.calls["messages.get"]) == (None, 1)


def test_a_stray_404_for_the_junk_folder_lets_no_spam_through(rig, microsoft, shared):
    rig.mailboxes.connect_microsoft(SUPPORT, microsoft.directory)
    shared.receive(letter(), folder="junkemail")
    microsoft.fail("folders.get", "empty-404", after=1)

    poll(rig, 2)

    assert rig.states() == ["spam"]


def test_a_link_to_another_host_gets_no_token_and_the_mail_still_comes(rig, desk, microsoft, connect):
    called = []
    other = Server(lambda request: called.append(request) or Reply({"value": []}))
    microsoft.quirks.link_origin = f"http://127.0.0.1:{other.port}"
    microsoft.quirks.delta_page_size = microsoft.quirks.list_page_size = 2
    try:
        subjects = numbered(rig, connect(), 5)
        poll(rig, 2)
    finally:
        other.stop()

    assert (called, sorted(desk.subjects()), rig.mailboxes.get(SUPPORT).error) == ([], subjects, None)


def test_a_redirect_is_not_followed(rig, box):
    called = []
    other = Server(lambda request: called.append(request) or Reply({"value": []}))
    moved = Server(lambda request: Reply(status=307, headers={"Location": f"http://127.0.0.1:{other.port}/"}))
    rig.configure(microsoft_api_url=f"http://127.0.0.1:{moved.port}")
    try:
        poll(rig)
    finally:
        other.stop(), moved.stop()

    assert (called, rig.mailboxes.get(SUPPORT).error) == ([], "Microsoft answered 307.")


def test_entries_that_hold_only_what_is_required_still_bring_the_mail(rig, desk, box):
    def plainly(request):
        if request.path.endswith("$value"):
            return Reply(letter())
        return Reply({"value": [{"id": "a/b"}] * request.path.endswith("/messages"), "@odata.deltaLink": request.path})

    server = Server(plainly)
    rig.configure(microsoft_api_url=f"http://127.0.0.1:{server.port}")
    try:
        poll(rig, 2)
    finally:
        server.stop()

    assert (rig.states(), len(json.loads(rig.mailboxes.get(SUPPORT).cursor)["links"])) == (["stored"], 3)


def test_a_mail_past_the_limit_is_a_dead_letter_at_once(rig, desk, box, monkeypatch):
    monkeypatch.setattr(graph, "MAX_BYTES", 2**20)
    box.receive(letter("Large", body="A line of text.\n" * 2**17)), box.receive(letter("Small"))

    poll(rig)

    assert (desk.subjects(), [each.reason for each in rig.deliveries.list(state="dead")]) == (["Small"], ["over-limit"])


def poll_at(rig, answer, **settings):
    """With `answer` in Graph's place."""
    server = Server(answer)
    rig.configure(microsoft_api_url=f"http://127.0.0.1:{server.port}", **settings)
    try:
        poll(rig, 2)
    finally:
        server.stop()


def test_a_link_to_more_subscriptions_leads_to_no_other_host(rig, box):
    def in_conflict(request):
        asked.append(request)
        if request.verb == "POST":
            return Reply(status=409)
        link = {"@odata.nextLink": f"http://127.0.0.1:{other.port}/more"} if "subscriptions" in request.path else {}
        return Reply({"value": [], **link})

    asked, called = [], []
    other = Server(lambda request: called.append(request) or Reply({"value": []}))
    try:
        poll_at(rig, in_conflict, microsoft_push_url="https://desk.example.com/microsoft")
    finally:
        other.stop()

    assert (called, "/more" in [each.path for each in asked]) == ([], True)


def test_no_cookie_is_kept_since_one_connection_serves_every_tenant(rig, box):
    def with_a_cookie(request):
        cookies.append(request.headers["Cookie"])
        return Reply({"value": []}, headers={"Set-Cookie": "session=acme; Path=/"})

    cookies = []

    poll_at(rig, with_a_cookie)

    assert cookies[:2] == [None, None]


def test_an_empty_reply_is_not_taken_for_the_mail(rig, box):
    def without_bytes(request):
        if request.path.endswith("$value"):
            return Reply(b"")
        return Reply({"value": [{"id": "a"}] * request.path.endswith("/messages"), "@odata.deltaLink": request.path})

    poll_at(rig, without_bytes)

    assert [(each.state, each.reason) for each in rig.deliveries.list()] == [("listed", "fetch-failed")]
