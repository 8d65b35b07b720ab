"""The webhook, and subscriptions that renew and come back by themselves."""

import pytest

from tests.letters import SUPPORT, letter
from tests.microsoft.conftest import PUSH_URL
from tests.rig import KEY

pytestmark = pytest.mark.usefixtures("pushing")

NEW_KEY = "another key of thirty-two characters"


@pytest.fixture
def arrives_by_push(rig, desk, microsoft):
    def send_one(box):
        rig.work(10)  # Past the second look.
        before = len(desk.messages)
        box.receive(letter(), folder="archive")
        microsoft.deliver_pushes()
        rig.work()
        return len(desk.messages) == before + 1

    return send_one


def test_a_pushed_mail_is_stored_after_one_listing_and_one_fetch(rig, desk, microsoft, box, arrives_by_push):
    calls = []
    desk.on["after_stored"] = lambda *_: calls.extend(call.method for call in microsoft.log)
    microsoft.log.clear()

    assert arrives_by_push(box)
    assert (calls, microsoft.pushes) == (["messages.list", "messages.value"], [])
    assert [each["result"] for each in rig.json("doctor") if SUPPORT in each["name"]] == ["ok"] * 3


def test_the_handshake_echoes_text_as_text_and_only_a_little(rig):
    answer = rig.web.post("/microsoft", query_string={"validationToken": "<script>é + 1"})

    assert (answer.status_code, answer.mimetype, answer.text) == (200, "text/plain", "<script>é + 1")
    assert answer.headers["X-Content-Type-Options"] == "nosniff"
    assert rig.web.post("/microsoft", query_string={"validationToken": "x" * 2000}).status_code == 400


def test_without_a_public_url_polling_does_it_all(rig, desk, connect):
    rig.configure(microsoft_push_url=None)

    (box := connect()).receive(letter())
    rig.work(minutes=1)

    assert (desk.subjects(), box.calls["subscriptions.create"], rig.problems()) == (["Help"], 0, [])
    assert rig.web.post("/microsoft?validationToken=x").status_code == 403


def test_each_item_counts_only_for_the_mailbox_that_its_client_state_names(rig, box, connect):
    other = connect("billing@example.com")
    state = other.subscriptions[0].client_state
    about_support = {"subscriptionId": box.subscriptions[0].id, "resource": f"Users/{SUPPORT}/Messages/1"}
    forged = [None, "", 7, SUPPORT, state.replace(other.address, SUPPORT), "\ud800" * 30, state.swapcase()]
    items = [*({"clientState": each, **about_support} for each in [*forged, state]), "text"]

    assert rig.web.post("/microsoft", json={"value": items}).status_code == 202
    assert [each.address for each in rig.mailboxes.list() if each.last_push_at] == [other.address]


def test_a_body_that_is_not_graphs_is_refused(rig):
    bodies = [b"", b"[]", b'{"value": 1}', b"\xff", b"[" * 10**5, b" " * (2**20 + 1)]

    assert [rig.web.post("/microsoft", data=each).status_code for each in bodies] == [*[400] * 5, 413]


@pytest.mark.parametrize("minutes", [10080, 4230])
def test_a_subscription_is_renewed_in_time_and_never_counts_as_lapsing(
    rig, microsoft, connect, arrives_by_push, minutes
):
    microsoft.quirks.subscription_minutes = minutes
    box = connect()

    for _ in range(20):
        rig.work(hours=5.8)
        assert rig.problems() == []

    assert (arrives_by_push(box), box.calls["subscriptions.create"]) == (True, 1)


@pytest.mark.parametrize("event", ["reauthorizationRequired", "subscriptionRemoved", "missed"])
def test_after_a_lifecycle_event_the_mail_is_read_and_pushes_go_on(rig, desk, microsoft, box, arrives_by_push, event):
    box.receive(letter("Unpushed"), push=False)

    box.lifecycle(event)
    microsoft.deliver_pushes()
    rig.work()

    assert (desk.subjects(), arrives_by_push(box), len(box.subscriptions)) == (["Unpushed"], True, 1)


@pytest.mark.parametrize(
    "stop", [lambda box: box.silence(), lambda box: box.lifecycle("subscriptionRemoved", announce=False)]
)
def test_a_subscription_that_stops_without_a_word_is_replaced(rig, desk, box, arrives_by_push, stop):
    """microsoftgraph/microsoft-graph-docs#6462"""
    stop(box)
    assert not arrives_by_push(box)

    rig.work_for(11 * 60, step=60)
    assert (desk.subjects(), rig.problems()) == (["Help"], ["push-silent"])

    assert (arrives_by_push(box), len(box.subscriptions), rig.problems()) == (True, 1, [])


def test_a_push_that_is_merely_late_replaces_nothing(rig, microsoft, box):
    microsoft.quirks.push_lag = 170
    rig.clock.advance(minutes=5)
    box.receive(letter())

    for _ in range(10):
        rig.work(minutes=1)
        microsoft.deliver_pushes()

    assert (box.calls["subscriptions.create"], rig.problems()) == (1, [])


def test_a_grant_that_ends_without_an_event_is_noticed_and_consent_brings_push_back(rig, consent, arrives_by_push):
    """microsoftgraph/microsoft-graph-docs#13872"""
    consent().revoke(announce=False)

    rig.work(minutes=5)

    assert rig.problems() == ["mailbox-needs-reconnect"]
    assert arrives_by_push(consent())


@pytest.mark.parametrize("seconds", [15, 600])
def test_a_pushed_mail_that_answers_404_arrives_once_it_is_there(rig, desk, microsoft, box, seconds):
    """microsoftgraph/microsoft-graph-docs#11068"""
    box.hide(box.receive(letter()), seconds)
    microsoft.deliver_pushes()

    rig.work_for(seconds * 1.5 + 30, step=seconds / 15)

    assert rig.states() == ["stored"]


def test_pushes_survive_a_change_of_secret_key(rig, box, arrives_by_push):
    rig.configure(secret_keys=f"{NEW_KEY},{KEY}")
    assert arrives_by_push(box)

    rig.work(days=1)
    rig.mailboxes.reencrypt()
    rig.configure(secret_keys=NEW_KEY)

    assert (arrives_by_push(box), len(box.subscriptions)) == (True, 1)


@pytest.mark.parametrize("duplicates", [False, True])
def test_connecting_again_leaves_pushes_working_and_disconnecting_ends_them(
    rig, microsoft, connect, arrives_by_push, duplicates
):
    microsoft.quirks.duplicate_subscriptions = duplicates
    other, box = connect("billing@example.com"), connect()

    assert arrives_by_push(connect())
    rig.mailboxes.reencrypt()  # It drops the subscription's id.
    rig.mailboxes.disconnect(SUPPORT)

    assert (box.subscriptions, len(other.subscriptions)) == ([], 1)


def test_deleting_a_tenant_ends_its_subscription_and_no_other(rig, connect):
    leaving, staying = connect(tenant="acme"), connect("billing@example.com", tenant="globex")
    assert len(leaving.subscriptions) == 1

    deletion = rig.inlet.tenants.delete("acme")

    assert (leaving.subscriptions, len(staying.subscriptions), deletion.warnings) == ([], 1, ())


def test_a_webhook_that_cannot_be_reached_is_named_and_tried_again(rig, desk, connect, arrives_by_push):
    rig.configure(microsoft_push_url=f"{PUSH_URL}/wrong")
    (box := connect()).receive(letter())
    rig.work(minutes=1)
    assert (desk.subjects(), rig.problems()) == (["Help"], ["watch-lapsing"])
    assert "DESKINLET_MICROSOFT_PUSH_URL" in rig.mailboxes.get(SUPPORT).watch_error

    rig.configure(microsoft_push_url=PUSH_URL)
    rig.work(minutes=15)

    assert (arrives_by_push(box), rig.problems()) == (True, [])
