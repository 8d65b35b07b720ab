"""The push subscription: signed notifications, kept until they are acknowledged."""

import base64
import itertools
import json
import random
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from deskinlet.testing.gmail.context import Context, stamp
from deskinlet.testing.keys import Key, key

TOPIC = "projects/simulated/topics/gmail"
SUBSCRIPTION = "projects/simulated/subscriptions/gmail-push"
AUDIENCE = "https://desk.example.com/inbound/gmail"
PUSH_ACCOUNT = "gmail-push@simulated.iam.gserviceaccount.com"
PUSH_ACCOUNT_ID = "100000000000000000001"

ACKNOWLEDGEMENTS = {102, 200, 201, 202, 204}
TOKEN_SECONDS = 3600
TOKEN_REUSE_SECONDS = 3000

Post = Callable[[dict[str, str], bytes], int]


@dataclass(frozen=True, eq=False)
class Push:
    headers: dict[str, str]
    body: bytes


class Issuer:
    """Signs the tokens that pushes bear, and publishes the certificates to check them with."""

    def __init__(self) -> None:
        self._oldest = self._newest = 0
        self._reusable: tuple[float, str] | None = None

    def certificates(self) -> dict[str, str]:
        keys = map(self._key, range(self._oldest, self._newest + 1))
        return {each.id: each.certificate for each in keys}

    def rotate(self, *, keep_old: bool) -> None:
        self._newest += 1
        self._reusable = None
        if not keep_old:
            self._oldest = self._newest

    def token(self) -> str:
        if self._reusable is None or time.time() - self._reusable[0] > TOKEN_REUSE_SECONDS:
            self._reusable = time.time(), self.sign({})
        return self._reusable[1]

    def sign(self, overrides: Mapping[str, Any], *, foreign_key: bool = False, key_id: str | None = None) -> str:
        now = int(time.time())  # google-auth checks against real time, whatever the simulator's clock says.
        claims = {
            "iss": "https://accounts.google.com",
            "aud": AUDIENCE,
            "azp": PUSH_ACCOUNT_ID,
            "sub": PUSH_ACCOUNT_ID,
            "email": PUSH_ACCOUNT,
            "email_verified": True,
            "iat": now,
            "exp": now + TOKEN_SECONDS,
            **overrides,
        }
        current = self._key(self._newest)
        signer = key("stranger") if foreign_key else current
        return signer.sign({name: value for name, value in claims.items() if value is not None}, key_id or current.id)

    def _key(self, generation: int) -> Key:
        return key(f"push-{generation}")


class Subscription:
    def __init__(self, context: Context) -> None:
        self.issuer = Issuer()
        self.unacknowledged: list[Push] = []
        self.queued = threading.Event()
        self.loss_rate = 0.0
        self.random = random.Random(0)
        self._context = context
        self._message_ids = itertools.count(10**15)

    def loses_one(self) -> bool:
        return self.random.random() < self.loss_rate

    def queue(self, address: str, history_id: int) -> None:
        self.unacknowledged.append(self.wrap(self.notification(address, history_id), self.issuer.token()))
        self.queued.set()

    def offer(self, post: Post) -> int:
        """Offer each waiting push once, and return how many were acknowledged."""
        acknowledged = 0
        for push in self.unacknowledged.copy():
            if post(dict(push.headers), push.body) in ACKNOWLEDGEMENTS:
                acknowledged += 1
                with self._context.lock:
                    if push in self.unacknowledged:  # Another thread may have delivered it as well.
                        self.unacknowledged.remove(push)
        return acknowledged

    def notification(self, address: str, history_id: int) -> bytes:
        quirks = self._context.quirks
        fields = {
            "emailAddress": address.upper() if quirks.push_address_upper_case else address,
            "historyId": history_id if quirks.numeric_push_id else str(history_id),
        }
        return json.dumps(fields, separators=(",", ":")).encode()

    def wrap(self, data: bytes, token: str, subscription: str = SUBSCRIPTION) -> Push:
        urlsafe = self._context.quirks.urlsafe_push_data
        encoded = base64.urlsafe_b64encode(data).rstrip(b"=") if urlsafe else base64.b64encode(data)
        id = str(next(self._message_ids))
        at = stamp(self._context.clock.now())
        message = {"data": encoded.decode(), "messageId": id, "message_id": id, "publishTime": at, "publish_time": at}
        return Push(
            headers={"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
            body=json.dumps({"message": message, "subscription": subscription}).encode(),
        )
