"""Subscriptions, and the pushes that wait for a webhook to acknowledge them."""

import json
import random
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, get_args
from urllib.parse import urlencode

from deskinlet.testing.microsoft.account import Account
from deskinlet.testing.microsoft.context import CLIENT_ID, DIRECTORY, Context, stamp
from deskinlet.testing.microsoft.store import Change, Folder
from deskinlet.testing.pusher import NO_ANSWER, Answer
from deskinlet.testing.server import Json

Event = Literal["reauthorizationRequired", "subscriptionRemoved", "missed"]
Post = Callable[[str, dict[str, str], bytes], Answer]

RETRIED_FOR = timedelta(hours=4)
NEAR_ITS_END = timedelta(minutes=30)
SLOW_WINDOW, SLOW_DELAY = timedelta(minutes=10), timedelta(seconds=10)
DELAYED_ABOVE, DROPPED_ABOVE = 0.10, 0.15


@dataclass(eq=False)
class Subscription:
    id: str
    mailbox: Account
    folder: Folder | None
    user: Account | None
    resource: str
    change_type: str
    url: str
    lifecycle_url: str | None
    client_state: str | None
    expires: datetime
    immutable_ids: bool
    warned: bool = False
    paused: bool = False
    silent: bool = False

    def json(self) -> Json:
        return {
            "id": self.id,
            "resource": self.resource,
            "applicationId": CLIENT_ID,
            "changeType": self.change_type,
            "clientState": self.client_state,
            "notificationUrl": self.url,
            "lifecycleNotificationUrl": self.lifecycle_url,
            "expirationDateTime": stamp(self.expires),
        }


@dataclass(frozen=True, eq=False)
class Push:
    url: str
    item: Json
    due: datetime


class Notifications:
    def __init__(self, context: Context) -> None:
        self.post: Post = lambda url, headers, body: NO_ANSWER
        self.subscriptions: list[Subscription] = []
        self.unacknowledged: list[Push] = []
        self.queued = threading.Event()
        self.loss_rate = 0.0
        self.random = random.Random(0)
        self._context = context
        self._answers: deque[tuple[datetime, bool]] = deque()  # When, and whether it was slow.

    def live(self, mailbox: Account | None = None) -> list[Subscription]:
        with self._context.lock:
            now = self._context.clock.now()
            self.subscriptions = [each for each in self.subscriptions if each.expires > now]
            return [each for each in self.subscriptions if mailbox in (None, each.mailbox)]

    def shakes_hands(self, url: str) -> bool:
        token = f"Validation: Testing reachability for subscription Request-Id: {secrets.token_hex(16)}"
        url += ("&" if "?" in url else "?") + urlencode({"validationToken": token})
        status, content_type, body = self.post(url, {"Content-Type": "text/plain; charset=utf-8"}, b"")
        return (status, content_type.partition(";")[0], body) == (200, "text/plain", token.encode())

    def changed(self, mailbox: Account, folder: Folder, change: Change) -> None:
        for subscription in self.live(mailbox):
            if subscription.paused or subscription.silent or subscription.folder not in (None, folder):
                continue
            if change.type not in subscription.change_type.split(",") or self.random.random() < self.loss_rate:
                continue
            if (slow := self._slow_share()) > DROPPED_ABOVE:
                self._announce(subscription, "missed")
                continue
            id = change.message.id if subscription.immutable_ids else change.default_id
            path = f"Users/{mailbox.id}/Messages/{id}"
            data = {"@odata.type": "#Microsoft.Graph.Message", "@odata.id": path, "@odata.etag": change.message.etag}
            item = {"changeType": change.type, "resource": path, "resourceData": data | {"id": id}}
            self._queue(subscription, subscription.url, item, SLOW_DELAY * (slow > DELAYED_ABOVE))

    def lifecycle(self, subscription: Subscription, event: Event, announce: bool) -> None:
        match event:
            case "reauthorizationRequired":
                subscription.paused = True
            case "subscriptionRemoved":
                self.subscriptions.remove(subscription)
            case "missed":
                others = [push for push in self.unacknowledged if push.item["subscriptionId"] != subscription.id]
                self.unacknowledged[:] = others
            case _:
                raise ValueError(f"No lifecycle event is called {event!r}. Choose from {', '.join(get_args(Event))}.")
        if announce:
            self._announce(subscription, event)

    def offer(self) -> tuple[int, int]:
        """Post what is due, in one request for each URL. Return how many were acknowledged, and how many not."""
        batches: dict[str, list[Push]] = {}
        with self._context.lock:
            now = self._context.clock.now()
            for subscription in self.live():
                if subscription.expires - now <= NEAR_ITS_END and not subscription.warned:
                    subscription.warned = True
                    self._announce(subscription, "reauthorizationRequired")
            self.unacknowledged[:] = [push for push in self.unacknowledged if now - push.due < RETRIED_FOR]
            for push in self.unacknowledged:
                if push.due <= now:
                    batches.setdefault(push.url, []).append(push)
        done = {push for url, pushes in batches.items() if self._send(url, pushes) for push in pushes}
        with self._context.lock:
            self.unacknowledged[:] = [push for push in self.unacknowledged if push not in done]
        return len(done), sum(map(len, batches.values())) - len(done)

    def _send(self, url: str, pushes: list[Push]) -> bool:
        quirks = self._context.quirks
        body: Json = {"value": [push.item for push in pushes]}
        if quirks.validation_tokens:
            body["validationTokens"] = [secrets.token_urlsafe(60)]
        began = time.monotonic()
        answer = self.post(url, {"Content-Type": "application/json; charset=utf-8"}, json.dumps(body).encode())
        slow = time.monotonic() - began > quirks.slow_answer_seconds
        with self._context.lock:
            self._answers.append((self._context.clock.now(), slow))
        return 200 <= answer.status < 300 and not slow

    def _announce(self, subscription: Subscription, event: Event) -> None:
        if subscription.lifecycle_url:
            self._queue(subscription, subscription.lifecycle_url, {"lifecycleEvent": event}, timedelta())

    def _queue(self, subscription: Subscription, url: str, item: Json, delay: timedelta) -> None:
        about = {
            "subscriptionId": subscription.id,
            "subscriptionExpirationDateTime": subscription.expires.isoformat(),
            "clientState": subscription.client_state,
            "tenantId": DIRECTORY,
        }
        due = self._context.clock.now() + timedelta(seconds=self._context.quirks.push_lag) + delay
        self.unacknowledged.append(Push(url, about | item, due))
        self.queued.set()

    def _slow_share(self) -> float:
        while self._answers and self._context.clock.now() - self._answers[0][0] >= SLOW_WINDOW:
            self._answers.popleft()
        return sum(slow for _, slow in self._answers) / max(len(self._answers), 1)
