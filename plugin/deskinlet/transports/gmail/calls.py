"""Calls to Gmail that may be repeated, through Google's client: each within its budget, and with a token."""

import json
import os
from functools import cache
from inspect import signature
from typing import Any

import httplib2
from googleapiclient.discovery import build_from_document
from googleapiclient.discovery_cache import get_static_doc
from googleapiclient.errors import HttpError

from deskinlet.clock import Clock
from deskinlet.settings import Settings
from deskinlet.transports.gmail import faults
from deskinlet.transports.gmail.grants import access_token
from deskinlet.transports.reader import Account, Right, Unavailable

# Newer releases of httplib2 refuse a reply that compresses very well.
ANY_RATIO = {"decode_limit_ratio": 0} if "decode_limit_ratio" in signature(httplib2.Http).parameters else {}


@cache
def _api_description() -> Any:
    """Read the description of Gmail that Google's client ships. Its `build` would parse that for every client."""
    return json.loads(get_static_doc("gmail", "v1"))


class Client:
    """Google's client on one connection. httplib2 is safe neither between threads nor across a fork."""

    def __init__(self, settings: Settings) -> None:
        self.pid = os.getpid()
        self.http = httplib2.Http(timeout=settings.gmail_timeout_seconds, **ANY_RATIO)  # By default it waits for ever.
        self.http.follow_redirects = False
        endpoint = {"api_endpoint": settings.gmail_api_url.rstrip("/") + "/"}
        self.users = build_from_document(_api_description(), http=self.http, client_options=endpoint).users()
        self.history = self.users.history()
        self.messages = self.users.messages()


class Calls:
    def __init__(self, client: Client, account: Account, settings: Settings, clock: Clock) -> None:
        self.client = client
        self._account = account
        self._settings = settings
        self._clock = clock

    def token(self, right: Right | None = None, *, fresh: bool = False) -> str:
        return access_token(self._account, self._settings, self.client.http, right, fresh=fresh)

    def call(self, request: Any, *, units: int, background: bool = False, right: Right | None = None) -> dict[str, Any]:
        """Make a call, with the token for reading unless it needs a `right`. With no units, it was booked before."""
        token = self.token(right)
        if units:
            self._account.budget.spend(units, background=background)
        try:
            return self._send(request, token, right)
        except faults.Unauthorized:
            return self._send(request, self.token(right, fresh=True), right)

    def _send(self, request: Any, token: str, right: Right | None) -> dict[str, Any]:
        request.headers["authorization"] = f"Bearer {token}"
        try:
            reply = request.execute()
        except HttpError as error:
            retry_after = error.resp.get("retry-after", "")
            raise faults.api_fault(error.resp.status, error.content, retry_after, self._clock.now(), right) from None
        except Exception as error:
            self.client.http.close()  # Or a late reply would be taken for the next call's.
            raise Unavailable(f"The call to Gmail failed with {type(error).__name__}.") from error
        if not isinstance(reply, dict):
            raise Unavailable("Gmail's reply was not JSON.")
        return reply
