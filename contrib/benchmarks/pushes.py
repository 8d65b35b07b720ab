"""From Pub/Sub's push to the stored mail, and how many pushes the webhook takes."""

import json
import socket
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from itertools import count, cycle
from statistics import quantiles
from urllib.parse import urlencode, urlsplit

from contrib.benchmarks.bench import DATABASES, Bench, Installation, stop
from contrib.benchmarks.mails import SUPPORT, mail
from contrib.benchmarks.results import Result, expect, in_turns, timed

GMAIL_LATENCY = 0.05
MAILBOXES = 20
CLIENTS = 4


def latency(bench: Bench) -> Iterator[Result]:
    """Timed: from sending a push to gunicorn until `deskinlet worker`, by way of Redis, has committed that mail.

    Beside it: history.list and messages.get for one such mail, by a bare HTTP client on an open connection.
    One mail is under way at a time, and the worker keeps sweeping.
    """
    return (_latency(bench, database) for database in DATABASES)


def _latency(bench: Bench, database: str) -> Result:
    gmail, rounds = bench.gmail(), bench.size(100, quick=20)
    site = Installation(bench, database, note_commits=True, redis_url=bench.redis().url, **gmail.settings())
    box, numbers = site.connect(gmail, SUPPORT), count()
    (server, address), worker = site.serve(workers=1), site.start("deskinlet", "worker")

    def push_to_stored() -> float:
        box.receive(mail(number := next(numbers)), push=False)
        request = _request("/gmail", gmail.make_push(SUPPORT))
        started = time.monotonic()
        _post(address, request)
        return site.committed_at(number + 1) - started

    other = gmail.mailbox("other@example.com")
    cursor, message = other.head, other.receive(mail(0))
    connection = bench.stack.enter_context(closing(HTTPConnection(urlsplit(gmail.url).netloc)))
    bearer = {"Authorization": f"Bearer {_access_token(gmail, other.address, connection)}"}

    def round_trips() -> None:
        for path in (f"history?startHistoryId={cursor}", f"messages/{message}?format=raw"):
            connection.request("GET", f"/gmail/v1/users/me/{path}", headers=bearer)
            expect("the message's id in Gmail's reply", message.encode() in connection.getresponse().read(), True)

    gmail.latency = GMAIL_LATENCY
    ours, bare = in_turns(rounds, push_to_stored, partial(timed, round_trips), lambda each: quantiles(each, n=20)[-1])
    stop(worker)
    stop(server)
    expect("comments and fetches", (site.desk.count(), box.calls["messages.get"]), (rounds + 1, rounds + 1))
    work = f"push to stored, p95, 50 ms of Gmail latency, {database}"
    return Result(work, ours * 1000, "the two Gmail round trips", bare * 1000, "ms", at_most=1.5)


def webhook(bench: Bench) -> Iterator[Result]:
    """Timed: four clients that post signed pushes for 20 mailboxes to two sync workers of gunicorn.

    Beside it: the same requests to an empty route of the same app. Each push commits its request in SQL.
    No worker takes the jobs, so after a mailbox's first push in a round the others find its job waiting, as in a burst.
    """
    return (_webhook(bench, database) for database in DATABASES)


def _webhook(bench: Bench, database: str) -> Result:
    gmail, redis = bench.gmail(), bench.redis()
    rounds, each = bench.size(9, quick=3), 250
    site = Installation(bench, database, redis_url=redis.url, **gmail.settings())
    pushes = [gmail.make_push(site.connect(gmail, f"box{n}@example.com").address) for n in range(MAILBOXES)]
    recorded = partial(site.desk.value, "SELECT SUM(requests) FROM deskinlet_mailbox")
    before, (server, address) = recorded(), site.serve(workers=2)
    queue = site.inlet.jobs.queue.connection

    def client(requests: list[bytes], first: int) -> None:
        for _, request in zip(range(each), cycle(requests[first:] + requests[:first]), strict=False):
            _post(address, request)

    def rate(path: str, jobs: int) -> float:
        queue.flushdb()
        requests = [_request(path, push) for push in pushes]
        with ThreadPoolExecutor(CLIENTS) as pool:
            starts = range(0, MAILBOXES, MAILBOXES // CLIENTS)
            seconds = timed(lambda: list(pool.map(partial(client, requests), starts)))
        expect("queued jobs", queue.llen("rq:queue:deskinlet"), jobs)
        return CLIENTS * each / seconds

    ours, empty = in_turns(rounds, partial(rate, "/gmail", MAILBOXES), partial(rate, "/empty", 0))
    stop(server)
    expect("recorded pushes", recorded() - before, (rounds + 1) * CLIENTS * each)
    return Result(f"valid pushes under gunicorn, {database}", ours, "an empty Flask route", empty, "/s", at_least=0.25)


def _request(path: str, push) -> bytes:
    headers = {"Host": "127.0.0.1", "Connection": "close", "Content-Length": len(push.body), **push.headers}
    lines = [f"POST {path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
    return "\r\n".join(lines).encode() + push.body


def _post(address: tuple[str, int], request: bytes) -> None:
    """On a bare socket: a client's own cost is added to both sides, and would flatter the ratio."""
    with socket.socket() as connection:
        connection.settimeout(60)
        connection.connect(address)
        connection.sendall(request)
        expect("the answer", connection.recv(4096)[:12], b"HTTP/1.1 204")


def _access_token(gmail, address: str, connection: HTTPConnection) -> str:
    settings = gmail.settings()
    form = {name: settings[f"oauth_{name}"] for name in ("client_id", "client_secret")}
    form |= {"grant_type": "refresh_token", "refresh_token": gmail.refresh_token(address)}
    connection.request("POST", "/token", urlencode(form), {"Content-Type": "application/x-www-form-urlencoded"})
    return json.load(connection.getresponse())["access_token"]
