import pytest

from .client import MAIL, refused


def test_history_names_each_change_after_the_cursor_in_order(box, client):
    box.receive(MAIL)
    start = box.head
    id = box.receive(MAIL)
    box.relabel(id, add=["TRASH"], remove=["INBOX"])
    box.delete(id)
    kinds = ["messagesAdded", "labelsAdded", "labelsRemoved", "messagesDeleted"]
    assert client.events(start) == [(kind, id) for kind in kinds]
    assert client.events(start, historyTypes=["labelRemoved", "messageDeleted"]) == [(kind, id) for kind in kinds[2:]]
    assert client.history(start)["history"][0]["id"] == str(box.history_id_of(id))


def test_change_kept_out_of_history_moves_only_the_head(box, client):
    start = box.head
    id = box.receive(MAIL, in_history=False)
    box.relabel(id, add=["STARRED"], in_history=False)
    box.delete(id, in_history=False)
    assert box.head > start
    assert client.history(start) == {"historyId": str(box.head)}


def test_every_page_carries_the_head_and_only_the_last_lacks_a_token(gmail, box, client):
    gmail.quirks.history_page_size = 2
    start = box.head
    ids = [box.receive(MAIL) for _ in range(4)]
    assert [page["historyId"] for page in client.walk(start, maxResults=500)] == [str(box.head)] * 2
    assert [id for _, id in client.events(start)] == ids


def test_empty_pages_come_in_the_middle_and_at_the_end(gmail, box, client):
    gmail.quirks.empty_history_pages = True
    start = box.head
    for _ in range(3):
        box.receive(MAIL)
    assert [len(page.get("history", [])) for page in client.walk(start, maxResults=2)] == [2, 0, 1, 0]


@pytest.mark.parametrize("moves", [True, False])
def test_mail_arriving_in_mid_walk_is_shown_exactly_when_the_head_passes_it(gmail, box, client, moves):
    gmail.quirks.head_moves_between_pages = moves
    start = box.head
    box.receive(MAIL), box.receive(MAIL)
    token = client.history(start, maxResults=1)["nextPageToken"]
    box.receive(MAIL)
    last = client.history(start, pageToken=token)
    assert len(last["history"]) == (2 if moves else 1)
    assert last["historyId"] == last["history"][-1]["id"]


@pytest.mark.parametrize(("quirk", "labels"), [("absent", None), ("then", ["SPAM"]), ("now", ["INBOX"])])
def test_labels_in_history_are_absent_or_as_they_were_or_as_they_are(gmail, box, client, quirk, labels):
    gmail.quirks.history_labels = quirk
    start = box.head
    box.relabel(box.receive(MAIL, labels=["SPAM"]), add=["INBOX"], remove=["SPAM"])
    added, moved = client.history(start)["history"]
    assert added["messagesAdded"][0]["message"].get("labelIds") == labels
    assert moved["labelsRemoved"][0]["labelIds"] == ["SPAM"]


@pytest.mark.parametrize("runs_ahead", [False, True])
def test_lagging_record_is_lost_only_if_the_head_runs_ahead(gmail, box, client, clock, runs_ahead):
    gmail.quirks.history_lag, gmail.quirks.lagging_head_runs_ahead = 5, runs_ahead
    start = box.head
    id = box.receive(MAIL)
    early = client.history(start)
    assert early == {"historyId": client.profile()["historyId"]}
    clock.advance(5)
    assert client.events(start) == [("messagesAdded", id)]
    assert client.events(early["historyId"]) == ([] if runs_ahead else [("messagesAdded", id)])


def test_after_expiry_only_the_profiles_head_works_as_a_cursor(box, client):
    id = box.receive(MAIL)
    box.expire_history()
    with refused(404, "notFound"):
        client.history(client.get(id)["historyId"])
    assert client.events(client.profile()["historyId"]) == []


def test_bad_parameters_are_refused(box, client):
    with refused(404, "notFound"):
        client.history(box.head + 1)
    with refused(400, "invalidArgument"):
        client.history("yesterday")
    with refused(400, "invalidArgument", "pageToken"):
        client.history(box.head, pageToken="next")


@pytest.mark.parametrize("first", [9, 2**63 - 1])
def test_ids_can_gain_a_digit_or_outgrow_a_signed_integer(gmail, box, client, first):
    gmail.quirks.first_history_id = first
    box.receive(MAIL)
    assert int(client.history(first)["history"][0]["id"]) > first


def test_one_record_can_cover_several_messages(box, client):
    start = box.head
    with box.one_record():
        ids = [box.receive(MAIL), box.receive(MAIL)]
    [record] = client.history(start)["history"]
    assert [entry["message"]["id"] for entry in record["messagesAdded"]] == ids


def test_each_save_of_a_draft_is_a_new_message(box, client):
    start = box.head
    first = box.save_draft(MAIL)
    second = box.save_draft(MAIL, replaces=first)
    assert client.events(start) == [("messagesAdded", first), ("messagesDeleted", first), ("messagesAdded", second)]


ADDED, LABELLED, UNLABELLED, DELETED = "messagesAdded", "labelsAdded", "labelsRemoved", "messagesDeleted"


@pytest.mark.parametrize(
    ("quirk", "act", "without", "with_it"),
    [
        ("repeat_history_ids", lambda box: box.receive(MAIL), [ADDED], [ADDED, ADDED]),
        ("send_as_label_event", lambda box: box.send(MAIL), [ADDED], [LABELLED]),
        ("self_mail_in_two_records", lambda box: box.send(MAIL, to_self=True), [ADDED], [ADDED, LABELLED]),
        (
            "unspam_adds_message",
            lambda box: box.relabel(box.receive(MAIL, labels=["SPAM"]), remove=["SPAM"]),
            [ADDED, UNLABELLED],
            [ADDED, UNLABELLED, ADDED],
        ),
        (
            "scheduled_send_changes_id",
            lambda box: box.send_scheduled(box.schedule(MAIL, None)),
            [ADDED, LABELLED],
            [ADDED, DELETED, ADDED],
        ),
    ],
)
def test_disputed_events_are_recorded_either_way(gmail, box, client, quirk, act, without, with_it):
    for switch, kinds in [(False, without), (True, with_it)]:
        setattr(gmail.quirks, quirk, switch)
        start = box.head
        act(box)
        assert [kind for kind, _ in client.events(start)] == kinds
