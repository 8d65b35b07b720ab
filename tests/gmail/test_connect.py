"""Connecting a mailbox, its credentials, and its watch."""

import json
import threading
import webbrowser
from contextlib import nullcontext
from datetime import timedelta
from pathlib import Path
from subprocess import PIPE
from urllib.parse import parse_qs, urlsplit

import pytest
import requests

from deskinlet import DeskinletError
from tests.leaks import readable
from tests.letters import SUPPORT, letter
from tests.marks import on_every_host
from tests.rig import KEY

READONLY = "https://www.googleapis.com/auth/gmail.readonly"
RENAMED = "help@example.com"
NEW_KEY = "another key that also has thirty-two characters"


def ask(rig, address=SUPPORT, **options):
    return rig.mailboxes.authorization_url(address, redirect_uri="https://desk.example.com/back", **options)


def test_consent_begun_in_one_process_is_finished_in_another(rig, desk, gmail):
    url, state = ask(rig, tenant="acme")
    asked = {name: value for name, (value,) in parse_qs(urlsplit(url).query).items()}

    mailbox = rig.twin().mailboxes.connect(callback_url=gmail.consent(url), state=state)
    gmail.mailbox(SUPPORT).receive(letter())
    rig.work()

    assert [asked[name] for name in ("scope", "access_type", "code_challenge_method")] == [READONLY, "offline", "S256"]
    assert (mailbox.state, mailbox.tenant, desk.messages[0].source.tenant) == ("active", "acme", "acme")


@pytest.mark.parametrize(
    ("consent", "complaint"),
    [
        ({"deny": True}, "refused"),
        ({"scopes": ["openid"]}, "does not cover reading mail"),
        ({"address": "someone-else@example.com"}, "not to support@example.com"),
    ],
)
def test_consent_that_is_not_what_we_asked_for_connects_nothing(rig, gmail, consent, complaint):
    url, state = ask(rig)

    with pytest.raises(DeskinletError, match=complaint):
        rig.mailboxes.connect(callback_url=gmail.consent(url, **consent), state=state)

    assert rig.mailboxes.list() == []


def test_consent_with_a_scope_to_spare_is_taken(rig, gmail):
    url, state = ask(rig)

    assert rig.mailboxes.connect(callback_url=gmail.consent(url, scopes=[READONLY, "openid"]), state=state)


@pytest.mark.parametrize("state", ["missing", "another request's", "made up", "too old"])
def test_the_state_is_checked(rig, gmail, state):
    url, expected = ask(rig)
    callback_url = gmail.consent(url)
    if state == "too old":
        rig.clock.advance(hours=1)
    elif state == "made up":
        callback_url, expected = "https://desk.example.com/back?code=x&state=x", "x"
    else:
        expected = None if state == "missing" else ask(rig).state

    with pytest.raises(DeskinletError, match="state"):
        rig.mailboxes.connect(callback_url=callback_url, state=expected)


def test_the_command_takes_consent_from_a_browser(rig, monkeypatch):
    def browse(url):
        threading.Thread(target=requests.get, args=(url,), kwargs={"timeout": 30}).start()
        return True

    monkeypatch.setattr(webbrowser, "open", browse)

    assert rig.json("mailbox", "connect", SUPPORT)["state"] == "active"


def test_the_command_takes_consent_on_a_server_with_no_browser(rig, gmail):
    arguments = ("mailbox", "connect", SUPPORT, "--no-browser")
    command = rig.spawn("deskinlet", *arguments, stdin=PIPE, stdout=PIPE, stderr=PIPE, text=True)
    url = next(line for line in command.stderr if line.startswith("http"))

    output, _ = command.communicate(gmail.consent(url.strip()) + "\n")

    assert "is connected" in output


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_service_accounts_key_connects_however_it_was_saved(rig, gmail, tmp_path, encoding):
    box = gmail.mailbox(SUPPORT)
    (key_file := tmp_path / "key.json").write_text(json.dumps(gmail.service_account()), encoding)

    mailbox = rig.json("mailbox", "connect", "Support@Example.com", "--service-account", key_file)

    assert (mailbox["address"], box.watching) == (SUPPORT, True)


@pytest.mark.parametrize("content", ["", "[]", '{"installed": {}}', None])
def test_a_file_that_is_no_key_is_named_as_such(rig, tmp_path, content):
    if content is not None:
        (tmp_path / "key.json").write_text(content)

    result = rig.cli("mailbox", "connect", SUPPORT, "--service-account", tmp_path / "key.json", exit_code=1)

    assert "service account's key" in result.stderr


def test_one_tenant_cannot_take_anothers_mailbox(rig, gmail):
    url, state = ask(rig, tenant="rival")
    rig.connect(tenant="acme")

    for attempt in (
        lambda: rig.connect(tenant="rival"),
        lambda: rig.connect(),
        lambda: rig.mailboxes.connect(callback_url=gmail.consent(url), state=state),
    ):
        with pytest.raises(DeskinletError, match="another tenant"):
            attempt()
        rig.mailboxes.disconnect(SUPPORT)

    assert [mailbox.tenant for mailbox in rig.mailboxes.list()] == ["acme"]


@pytest.mark.parametrize("inclusive", [True, False])
@pytest.mark.parametrize("offset", [-3600.5, -3600, 3600.5])
def test_since_sets_the_start_to_the_millisecond(rig, desk, gmail, clock, inclusive, offset):
    gmail.quirks.inclusive_search_bounds = inclusive
    box, cut_over = gmail.mailbox(SUPPORT), clock.now() + timedelta(seconds=offset)
    if offset > 0:
        rig.connect(since=cut_over)
        clock.advance(hours=2)
    for subject, milliseconds in (("The old poller's", -1), ("At the cut-over", 0), ("Later", 1000)):
        box.receive(letter(subject), at=cut_over + timedelta(milliseconds=milliseconds))

    rig.connect(since=cut_over)
    rig.work(days=1)

    assert desk.subjects() == ["At the cut-over", "Later"]
    assert rig.problems() == []


def test_mail_from_before_connecting_stays_where_it_is(rig, desk, gmail, clock):
    gmail.mailbox(SUPPORT).receive(letter())
    clock.advance(0.5)

    rig.connect()
    rig.work(days=1)

    assert (desk.messages, rig.problems()) == ([], [])


@pytest.mark.parametrize("stop_replies_204", [True, False])
def test_disconnecting_stops_the_watch_however_gmail_confirms_that(rig, box, gmail, stop_replies_204):
    gmail.quirks.stop_replies_204 = stop_replies_204

    mailbox = rig.mailboxes.disconnect(SUPPORT)

    assert (box.watching, box.calls["stop"], mailbox.watch_error) == (False, 1, None)


@on_every_host
def test_reconnecting_keeps_the_source_its_start_and_its_cursor(rig, desk, box):
    before = rig.mailboxes.get(SUPPORT)

    assert rig.json("mailbox", "disconnect", SUPPORT)["state"] == "disconnected"
    assert (box.watching, box.calls["stop"]) == (False, 1)
    assert desk.sql("SELECT credentials, access_token FROM deskinlet_mailbox") == [(None, None)]
    box.receive(letter())
    rig.work(hours=1)
    assert desk.subjects() == []
    rig.connect()

    assert (desk.subjects(), rig.mailboxes.get(SUPPORT).start, box.watching) == (["Help"], before.start, True)


def test_a_paused_mailbox_is_not_read_but_its_accepted_mail_is_delivered(rig, desk, box):
    desk.on["on_raw_message"] = lambda raw: 1 / 0
    box.receive(letter("Accepted"))
    rig.work()
    desk.on.clear()

    rig.cli("mailbox", "pause", SUPPORT)
    box.receive(letter("Waiting"))
    calls = box.calls.total()
    rig.work(hours=1)
    assert (desk.subjects(), box.calls.total()) == (["Accepted"], calls)
    assert "paused (operator)" in rig.cli("mailbox", "list").stdout
    rig.cli("mailbox", "resume", SUPPORT)
    rig.work()

    assert desk.subjects() == ["Accepted", "Waiting"]


def test_credentials_are_encrypted_at_rest(rig, box, gmail, tmp_path):
    private_key = gmail.service_account()["private_key"].splitlines()[3].encode()

    stored = readable(b"".join(map(Path.read_bytes, tmp_path.glob("desk.db*"))))

    assert SUPPORT.encode() in stored
    assert private_key not in stored
    assert b"client_email" not in stored
    assert b"ya29." not in stored  # How every access token begins.


def test_keys_rotate_by_reencrypting(rig, desk, box):
    rig.configure(secret_keys=NEW_KEY)
    box.receive(letter())
    rig.work()
    assert "Put the earlier key back" in rig.inlet.status().problems[0].message

    rig.configure(secret_keys=f"{NEW_KEY},{KEY}")
    assert rig.json("mailbox", "reencrypt") == {"reencrypted": 1}
    rig.configure(secret_keys=NEW_KEY)
    rig.work(minutes=5)

    assert (desk.subjects(), rig.problems()) == (["Help"], [])


def test_an_access_token_serves_every_worker_until_gmail_refuses_it(rig, desk, box):
    issued = box.calls["token"]
    for _ in range(3):
        box.receive(letter())
        rig.twin().work()
    assert box.calls["token"] == issued

    box.expire_access_tokens()
    box.receive(letter())
    rig.work()

    assert (len(desk.comments()), box.calls["token"]) == (4, issued + 1)


@pytest.mark.parametrize("needs_stop", [True, False])
def test_the_watch_is_renewed_daily_and_never_moves_the_cursor(rig, desk, box, gmail, needs_stop):
    gmail.quirks.renewal_needs_stop = needs_stop
    for day in range(9):
        box.receive(letter(str(day)), push=False)
        rig.work(days=1)
        rig.work()

    assert [message.origin for message in desk.messages] == ["live"] * 9
    assert (box.watching, box.calls["watch"]) == (True, 19 if needs_stop else 10)


def test_a_watch_that_cannot_be_renewed_alerts_before_it_lapses_and_stops_nothing(rig, desk, box, gmail):
    sales = rig.connect("sales@example.com")
    gmail.fail("watch", "topic-forbidden", times=None, mailbox=SUPPORT)

    for _ in range(6):
        rig.work(days=1)
    assert box.watching
    assert desk.alerts == [("watch-lapsing", SUPPORT, True)]
    rig.work(days=2)
    box.receive(letter())
    rig.work(minutes=1)

    assert (box.watching, sales.watching, desk.subjects()) == (False, True, ["Help"])


def test_a_rate_limit_on_the_watch_alone_leaves_the_mail_to_polling(rig, desk, gmail):
    gmail.fail("watch", "too-many-concurrent", times=None)
    rig.connect().receive(letter())

    rig.work(minutes=1)

    assert (desk.subjects(), rig.problems()) == (["Help"], ["watch-lapsing"])


def test_a_watch_that_cannot_be_stopped_is_reported_and_the_unfetched_mail_raises_no_alert(rig, box, gmail):
    gmail.fail("messages.get", "rate-limit-429")
    box.receive(letter())
    rig.work()

    assert "could not be stopped" in rig.cli("mailbox", "disconnect", SUPPORT).stderr
    rig.work(hours=2)
    assert (rig.states(), rig.problems()) == (["listed"], [])


def test_a_start_that_has_not_come_can_be_changed_and_a_far_one_is_refused(rig, desk, clock):
    with pytest.raises(DeskinletError, match="within 30 days"):
        rig.connect(since=clock.now() + timedelta(days=365))
    rig.connect(since=clock.now() + timedelta(days=20)).receive(letter())
    rig.work()

    rig.connect(since="1 hour ago")

    assert desk.subjects() == ["Help"]
    with pytest.raises(DeskinletError, match="keeps its start"):
        rig.connect(since="2 hours ago")


@pytest.mark.parametrize("push", [True, False])
def test_a_mailbox_follows_its_renamed_account(rig, desk, push):
    if not push:
        rig.configure(push_topic=None, push_audience=None, push_service_account=None, push_subscriptions=None)
    box = rig.connect()
    box.rename(RENAMED)
    rig.work(hours=1)

    rig.connect(RENAMED)
    box.receive(letter())
    rig.work(0 if push else 60)

    assert [(mailbox.source, mailbox.address) for mailbox in rig.mailboxes.list()] == [(SUPPORT, RENAMED)]
    assert desk.subjects() == ["Help"]


@pytest.mark.parametrize("account", [RENAMED, "someone-else@example.com"])
def test_an_account_renamed_while_it_was_cut_off_is_known_by_its_mail(rig, desk, box, gmail, account):
    gmail.quirks.ids_shared_across_mailboxes = True
    for mailbox in (box, gmail.mailbox("someone-else@example.com")):
        mailbox.receive(letter("Before"))
    rig.work()
    box.revoke()
    box.rename(RENAMED)
    box.receive(letter("Meanwhile"))
    url, state = ask(rig)

    with nullcontext() if account == RENAMED else pytest.raises(DeskinletError, match="Use that very account"):
        rig.mailboxes.connect(callback_url=gmail.consent(url, address=account), state=state)
    rig.work()

    assert desk.subjects() == ["Before", "Meanwhile"][: 2 if account == RENAMED else 1]


def test_an_account_that_is_connected_under_two_addresses_is_noticed(rig, box):
    box.rename(RENAMED)
    rig.connect(RENAMED)

    rig.work(hours=1)

    assert [mailbox.reason for mailbox in rig.mailboxes.list()] == [None, "connected-twice"]
    rig.mailboxes.disconnect(RENAMED)
    rig.mailboxes.resume(SUPPORT)
    rig.work()
    box.receive(letter())
    rig.work()
    assert ([message.source.name for message in rig.desk.messages], rig.problems()) == ([SUPPORT], [])


def test_a_renamed_mailboxs_new_address_is_ours_too(rig, desk, box):
    box.rename(new := "help@example.net")
    rig.work(hours=1)

    box.send(letter("Contact form", author=new, to=new))
    rig.work()

    assert [(message.subject, message.may_auto_reply) for message in desk.messages] == [("Contact form", False)]
    assert len(rig.deliveries.list(source=new)) == 1


def test_an_option_of_another_transport_is_refused_rather_than_ignored(rig, gmail, tmp_path):
    (key_file := tmp_path / "key.json").write_text(json.dumps(gmail.service_account()))

    result = rig.cli("mailbox", "connect", SUPPORT, "--service-account", key_file, "--skip-folder", "HR", exit_code=2)

    assert "--skip-folder is only for" in result.stderr
