import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException, IncompleteRead

import pytest
from google.auth.exceptions import RefreshError
from googleapiclient.errors import HttpError

from .client import ADDRESS, MAIL, refused


def works(call, *arguments):
    try:
        call(*arguments)
    except (HttpError, HTTPException, OSError):
        return False
    return True


def test_each_call_is_counted_and_charged(box, client):
    id = box.receive(MAIL)
    client.profile(), client.history(box.head), client.list(), client.get(id), client.get(id, "minimal")
    client.watch(), client.stop()
    assert box.units == 1 + 2 + 5 + 60 + 20 + 100 + 50
    once = dict.fromkeys(["token", "getProfile", "history.list", "messages.list", "watch", "stop"], 1)
    assert box.calls == once | {"messages.get": 2}


@pytest.mark.parametrize(("sliding", "wait"), [(True, 60), (False, 30)])
def test_quota_refuses_one_mailbox_until_its_window_passes(gmail, box, client, connect, clock, sliding, wait):
    gmail.quirks.sliding_quota_window, gmail.units_per_minute, gmail.raw_cost = sliding, 100, 50
    id = box.receive(MAIL)
    client.get(id), client.get(id)
    clock.advance(wait - 1)
    with refused(403, "rateLimitExceeded", "Quota exceeded for quota metric"):
        client.profile()
    assert connect("sales@example.com").profile()
    clock.advance(1)
    assert client.get(id)
    assert (box.units, box.rate_limited) == (150, 1)


@pytest.mark.parametrize(
    ("fault", "status", "reason"),
    [("rate-limit-429", 429, "rateLimitExceeded"), ("retry-after-403", 403, "userRateLimitExceeded")],
)
def test_retry_time_holds_for_every_method(gmail, box, client, clock, fault, status, reason):
    gmail.fail("messages.list", fault)
    with refused(status, reason, "exceeded.  Retry after 2026-01-02T03:19:30.000Z"):
        client.list()
    assert box.rate_limited == 0
    clock.advance(minutes=14)
    with refused(status, reason, "03:19:30.000Z"):
        client.profile()
    clock.advance(minutes=1)
    assert client.profile()
    assert box.rate_limited == 1


@pytest.mark.parametrize(
    ("fault", "status", "reason"),
    [
        ("backend-error", 500, "backendError"),
        ("unavailable", 503, "backendError"),
        ("precondition", 400, "failedPrecondition"),
        ("not-found", 404, "notFound"),
        ("rate-limit-403", 403, "rateLimitExceeded"),
        ("too-many-concurrent", 429, "rateLimitExceeded"),
        ("daily-limit", 403, "dailyLimitExceeded"),
        ("domain-policy", 403, "domainPolicy"),
        ("insufficient-scope", 403, "insufficientPermissions"),
        ("mail-not-enabled", 400, "failedPrecondition"),
        ("api-not-enabled", 403, "accessNotConfigured"),
        ("topic-forbidden", 403, "forbidden"),
        ("bad-page-token", 400, "invalidArgument"),
    ],
)
def test_fault_has_its_status_and_reason_with_or_without_details(gmail, client, fault, status, reason):
    gmail.fail("getProfile", fault, times=2)
    for details in (False, True):
        gmail.quirks.error_details = details
        with refused(status, reason) as error:
            client.profile()
        assert ("details" in error, "status" in error) == (details, details)
    assert client.profile()


def test_bad_gateway_is_not_json(gmail, client):
    gmail.fail("getProfile", "html-502")
    with pytest.raises(HttpError) as raised:
        client.profile()
    assert (raised.value.status_code, raised.value.content[:9]) == (502, b"<!DOCTYPE")


@pytest.mark.parametrize(
    ("fault", "error"), [("hang-up", ConnectionError), ("cut-short", IncompleteRead), ("stall", TimeoutError)]
)
def test_connection_can_break(gmail, connect, fault, error):
    gmail.fail("getProfile", fault, times=None)
    client = connect(timeout=0.5 if fault == "stall" else 10)
    with pytest.raises(error):
        client.profile()
    gmail.heal()
    assert connect().profile()


@pytest.mark.parametrize(
    ("fault", "text"),
    [("wrong-clock", "short-lived"), ("unauthorized-client", "unauthorized_client"), ("invalid-rapt", "Reauth")],
)
def test_token_fault_reaches_the_caller_as_a_refresh_error(gmail, client, fault, text):
    gmail.fail("token", fault, mailbox=ADDRESS)
    with pytest.raises(RefreshError, match=text):
        client.profile()
    assert client.profile()


def test_fault_strikes_only_the_calls_that_it_names(gmail, box, client, connect):
    spared, struck = box.receive(MAIL), box.receive(MAIL)
    gmail.mailbox("sales@example.com").receive(MAIL, id=struck)
    gmail.fail("messages.get", "backend-error", times=2, after=1, mailbox=box, message_id=struck)
    assert works(client.get, spared) and works(connect("sales@example.com").get, struck)
    assert [works(client.get, struck) for _ in range(4)] == [True, False, False, True]


def test_misspelt_fault_method_or_quirk_is_an_error(gmail):
    with pytest.raises(ValueError, match="No fault"):
        gmail.fail("watch", "clash")
    with pytest.raises(ValueError, match="No method"):
        gmail.fail("history", "stall")
    with pytest.raises(AttributeError):
        gmail.quirks.padded = False


def test_flakiness_repeats_with_its_seed(gmail, client):
    def run():
        gmail.flaky(0.5, seed=7)
        return [works(client.profile) for _ in range(30)]

    first = run()
    assert first == run()
    assert 5 < sum(first) < 25


def test_on_call_runs_after_the_reply_is_settled(gmail, box, client):
    start, calls = box.head, []
    client.profile()
    gmail.on_call = lambda *call: (calls.append(call), box.receive(MAIL))
    assert client.history(start) == {"historyId": str(start)}
    assert calls == [("history.list", ADDRESS, None)]
    assert box.head > start


def test_blocked_call_holds_up_no_other(gmail, connect):
    both_inside = threading.Barrier(2, timeout=10)
    gmail.on_call = lambda *call: both_inside.wait()
    with ThreadPoolExecutor() as pool:
        assert all(pool.map(works, [connect().profile, connect().profile]))


def test_exception_in_on_call_is_raised_by_stop(gmail, client):
    client.profile()
    gmail.on_call = lambda *call: 1 / 0
    assert not works(client.profile)
    with pytest.raises(ZeroDivisionError):
        gmail.stop()


def test_latency_is_real_time(gmail, client):
    gmail.latency = 0.05
    began = time.monotonic()
    client.profile()
    assert time.monotonic() - began >= 0.05


def test_stopping_releases_a_stalled_client(gmail, connect):
    client, stalled = connect(timeout=60), threading.Event()
    client.profile()
    gmail.fail("getProfile", "stall")
    gmail.on_call = lambda *call: stalled.set()
    with ThreadPoolExecutor() as pool:
        outcome = pool.submit(works, client.profile)
        assert stalled.wait(10)
        gmail.stop()
        assert outcome.result(timeout=10) is False
