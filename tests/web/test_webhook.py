"""POST /gmail."""

import io
import time

import pytest

from tests.letters import SUPPORT, letter
from tests.marks import on_every_database
from tests.workers.silence import silent

FLAWS = {
    "signature": {"foreign_key": True},
    "unknown key": {"key_id": "no-such-key"},
    "issuer": {"claims": {"iss": "https://accounts.example.org"}},
    "no issuer": {"claims": {"iss": None}},
    "audience": {"claims": {"aud": "https://elsewhere.example.org/"}},
    "no audience": {"claims": {"aud": None}},
    "expiry": {"claims": {"iat": int(time.time()) - 7200, "exp": int(time.time()) - 3600}},
    "no expiry": {"claims": {"exp": None}},
    "service account": {"claims": {"email": "someone@other-project.iam.gserviceaccount.com"}},
    "email not verified": {"claims": {"email_verified": False}},
    "email verified by a string": {"claims": {"email_verified": "true"}},
    "email verified by a number": {"claims": {"email_verified": 1}},
    "subscription": {"subscription": "projects/other/subscriptions/other"},
}


def post(rig, push):
    return rig.post(push.headers, push.body)


def tables(rig):
    return list(rig.desk.db.connection().iterdump())


@pytest.fixture
def queue(rig, box, redis_server):
    rig.configure(redis_url=redis_server.url)
    with redis_server.client() as client:
        yield lambda: client.llen("rq:queue:deskinlet")


def test_each_check_refuses_by_itself_alike_and_leaves_no_trace(rig, gmail, queue):
    audience = rig.settings["push_audience"]
    near_audiences = (audience + "/", audience.upper(), [audience])
    flaws = FLAWS | {f"audience {near}": {"claims": {"aud": near}} for near in near_audiences}
    good, before = gmail.make_push(SUPPORT), tables(rig)

    answers = {name: post(rig, gmail.make_push(SUPPORT, **flaw)) for name, flaw in flaws.items()}
    for token in ("", "Bearer", "Bearer junk", "Bearer e30.e30.", "Bearer é.é.é", "Basic eDp5"):
        answers[token] = rig.post({**good.headers, "Authorization": token}, good.body)
    for body in (b"", b"{", b"[]", b"{}", b'{"subscription": []}', b"[" * 60_000):
        answers[body[:20]] = rig.post(good.headers, body)

    assert {name: answer.status_code for name, answer in answers.items()} == dict.fromkeys(answers, 403)
    assert len({(answer.data, str(answer.headers)) for answer in answers.values()}) == 1
    assert (tables(rig), queue()) == (before, 0)
    assert (post(rig, good).status_code, queue()) == (204, 1)


def test_a_token_that_was_good_is_refused_once_it_expires(rig, box, gmail, monkeypatch):
    push = gmail.make_push(SUPPORT)
    assert post(rig, push).status_code == 204

    monkeypatch.setattr("deskinlet.transports.gmail.pushes.time", lambda: time.time() + 7200)

    assert post(rig, push).status_code == 403


def test_without_push_settings_everything_is_refused(rig, box, gmail):
    rig.configure(push_topic=None, push_audience=None, push_service_account=None, push_subscriptions=None)
    fetches = gmail.cert_fetches

    for claims in ({}, {"aud": None, "email": None}):
        assert post(rig, gmail.make_push(SUPPORT, claims=claims)).status_code == 403
    assert gmail.cert_fetches == fetches


def test_a_burst_of_pushes_makes_one_job_and_no_call_to_gmail_or_the_host(rig, desk, box, gmail, queue):
    calls = box.calls.total()
    for _ in range(25):
        box.receive(letter())

    assert rig.push() == 25
    assert (queue(), box.calls.total(), rig.deliveries.list(), desk.messages) == (1, calls, [], [])


def test_only_json_of_at_most_64_kb_is_taken(rig, box, gmail):
    push = gmail.make_push(SUPPORT)
    full = push.body.ljust(64 * 1024)
    chunked = {"input_stream": io.BytesIO(full + b" "), "environ_overrides": {"wsgi.input_terminated": True}}

    assert rig.post({**push.headers, "Content-Type": "text/plain"}, push.body).status_code == 415
    assert rig.post(push.headers, full).status_code == 204
    assert rig.post(push.headers, full + b" ").status_code == 413
    assert (
        rig.web.post("/gmail", headers={**push.headers, "Transfer-Encoding": "chunked"}, **chunked).status_code == 413
    )


@on_every_database
def test_what_can_never_succeed_is_acknowledged_dropped_and_counted(rig, gmail, queue):
    rig.mailboxes.pause(SUPPORT)
    unreadable = (b"", b"\xff", b"[]", b'{"emailAddress": 7}', b'{"emailAddress": "a\\u0000@example.com"}')
    pushes = [gmail.make_push(SUPPORT), gmail.make_push("nobody@example.com")]
    pushes += [gmail.make_push(SUPPORT, data=data) for data in unreadable]

    assert {post(rig, push).status_code for push in pushes} == {204}
    assert (rig.inlet.status().pushes_dropped, queue()) == (7, 0)


def test_certificates_are_cached_and_refetched_for_an_unknown_key_at_a_limited_rate(rig, box, gmail, clock):
    clock.advance(60)
    fetches = gmail.cert_fetches
    for _ in range(3):
        assert post(rig, gmail.make_push(SUPPORT)).status_code == 204
    assert gmail.cert_fetches == fetches

    for number in range(5):
        assert post(rig, gmail.make_push(SUPPORT, key_id=f"made-up-{number}")).status_code == 403
    assert gmail.cert_fetches == fetches + 1

    gmail.rotate_signing_key()
    clock.advance(30)
    assert (post(rig, gmail.make_push(SUPPORT)).status_code, gmail.cert_fetches) == (204, fetches + 2)


def test_a_key_that_google_withdrew_stops_working_when_the_cache_expires(rig, box, gmail, clock):
    push = gmail.make_push(SUPPORT)
    assert post(rig, push).status_code == 204

    gmail.rotate_signing_key(keep_old=False)
    clock.advance(days=2)

    assert post(rig, push).status_code == 403


def test_without_certificates_the_answer_is_503_until_they_can_be_had(rig, box, gmail, clock):
    rig.configure()
    gmail.fail("certs", "unavailable")

    assert [post(rig, gmail.make_push(SUPPORT)).status_code for _ in range(2)] == [503, 503]
    clock.advance(5)
    assert post(rig, gmail.make_push(SUPPORT)).status_code == 204


def test_a_push_that_sql_holds_is_acknowledged_while_redis_is_down(rig, desk, box, queue, redis_server):
    redis_server.stop()
    box.receive(letter())

    rig.work()

    assert (list(rig.gmail.pushes), desk.subjects()) == ([], ["Help"])


def test_only_the_first_push_waits_for_a_silent_redis(rig, gmail, queue, redis_server, caplog):
    with silent(redis_server):
        assert [post(rig, gmail.make_push(SUPPORT)).status_code for _ in range(3)] == [204] * 3

    assert caplog.text.count("redis-unavailable") == 1


def test_a_push_that_cannot_be_recorded_is_503(rig, desk, box, gmail):
    desk.sql("DROP TABLE deskinlet_mailbox")

    assert post(rig, gmail.make_push(SUPPORT)).status_code == 503


def test_a_new_signing_key_is_fetched_though_the_clock_was_set_back(rig, box, gmail, clock):
    assert post(rig, gmail.make_push(SUPPORT)).status_code == 204

    clock.advance(-3600)
    gmail.rotate_signing_key()

    assert post(rig, gmail.make_push(SUPPORT)).status_code == 204
