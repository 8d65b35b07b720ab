"""Calls to Graph for one mailbox: each within its budget, with a token, and asking for immutable ids."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from io import BytesIO
from typing import Any
from urllib.parse import quote, urlencode

import requests

from deskinlet.clock import Clock
from deskinlet.mail.limits import MAX_BYTES
from deskinlet.transports.microsoft import faults
from deskinlet.transports.microsoft.endpoints import Endpoint, json_of
from deskinlet.transports.microsoft.sign_in import SignIn, is_by_consent
from deskinlet.transports.reader import Account, TooLarge, Unavailable

Json = dict[str, Any]

VERSION = "/v1.0"
IMMUTABLE_IDS = 'IdType="ImmutableId"'  # It holds for one request. Without it, a mail's id changes at every move.
EXPIRY_MARGIN_SECONDS = 300
CHUNK_BYTES = 2**16


class Graph:
    def __init__(self, endpoint: Endpoint, sign_in: SignIn, account: Account, clock: Clock) -> None:
        account.session = account.session or {}
        self.session: Json = account.session
        self.by_consent = is_by_consent(account.credentials)
        self.user = f"/users/{quote(account.address, safe='@')}"
        self._endpoint = endpoint
        self._sign_in = sign_in
        self._account = account
        self._clock = clock

    def url(self, *path: str, **options: object) -> str:
        """Of something in the mailbox. The options are OData's, without their $."""
        query = urlencode({f"${name}": value for name, value in options.items()}, safe="$,:", quote_via=quote)
        return "/".join([VERSION + self.user, *(quote(each, safe="$") for each in path)]) + (query and f"?{query}")

    def call(self, verb: str, url: str, body: Json | None = None, *, prefer: str | None = IMMUTABLE_IDS) -> Json:
        with self._request(verb, url, prefer, json=body) as response:
            if not (reply := json_of(response)) and verb != "DELETE":
                raise Unavailable("Microsoft's reply was not JSON.")
            return reply

    def page(self, url: str, size: int | None = None) -> tuple[list[Json], Json]:
        """Its entries, and the whole reply with its links."""
        reply = self.call("GET", url, prefer=f"{IMMUTABLE_IDS}, odata.maxpagesize={size}" if size else IMMUTABLE_IDS)
        if not isinstance(reply.get("value"), list):
            raise Unavailable("Microsoft's reply held no list.")
        return reply["value"], reply

    def mime(self, id: str, *, background: bool) -> bytes:
        url, data = self.url("messages", id, "$value"), BytesIO()
        with self._request("GET", url, IMMUTABLE_IDS, background=background, stream=True) as response:
            for chunk in response.iter_content(CHUNK_BYTES):  # No length is announced.
                if data.tell() + len(chunk) > MAX_BYTES:
                    raise TooLarge
                data.write(chunk)
            if not data.tell() or response.headers.get("Content-Type", "").startswith("text/html"):
                raise Unavailable("Microsoft's reply held no mail.")
        return data.getvalue()

    @contextmanager
    def _request(self, verb: str, url: str, prefer: str | None, **options: Any) -> Iterator[requests.Response]:
        try:
            try:
                response = self._send(verb, url, prefer, **options)
            except faults.Unauthorized:
                response = self._send(verb, url, prefer, **options)
            with response:
                yield response
        except requests.RequestException as error:
            # Its text holds the URL, and so the address.
            raise Unavailable(f"The call to Microsoft failed with {type(error).__name__}.") from None

    def _send(
        self, verb: str, url: str, prefer: str | None, background: bool = False, **options: Any
    ) -> requests.Response:
        headers = {"Authorization": f"Bearer {self._token()}", "Prefer": prefer}
        self._account.budget.spend(1, background=background)
        response = self._endpoint.request(verb, url, headers=headers, **options)
        if response.status_code in (200, 201, 204):
            return response
        if response.status_code in (401, 403):
            del self.session["token"]  # A permission that is granted later shows only in a new one.
        with response:
            raise faults.graph_fault(response, self._clock.now(), by_consent=self.by_consent)

    def _token(self) -> str:
        now = self._clock.now().timestamp()
        if "token" not in self.session or self.session["token"][1] < now:
            token, seconds = self._sign_in.access_token(self._account.credentials)
            self.session["token"] = [token, now + max(seconds - EXPIRY_MARGIN_SECONDS, seconds / 2)]
        return str(self.session["token"][0])


def stamp(moment: datetime) -> str:
    return moment.astimezone(UTC).replace(tzinfo=None).isoformat(timespec="seconds") + "Z"


def moment(text: str | None) -> datetime | None:
    """Graph's times are UTC."""
    time = datetime.fromisoformat(text) if text else None
    return time and time.replace(tzinfo=time.tzinfo or UTC)
