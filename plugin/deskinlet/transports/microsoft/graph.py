"""Calls to Graph for one mailbox: each within its budget, with a token, and asking for immutable ids."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from datetime import UTC, datetime
from functools import partial
from io import BytesIO
from typing import Any
from urllib.parse import quote, urlencode

import requests

from deskinlet.clock import Clock
from deskinlet.mail.limits import MAX_BYTES
from deskinlet.transports.microsoft import faults
from deskinlet.transports.microsoft.endpoints import Endpoint, json_of
from deskinlet.transports.microsoft.sign_in import SignIn, is_by_consent
from deskinlet.transports.posting import NoAnswer, is_refusal, post_once
from deskinlet.transports.reader import Account, ProviderFault, Right, TooLarge, Unavailable
from deskinlet.transports.rights import require_right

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
        self._right: Right | None = None
        self._background = False

    def with_right(self, right: Right, *, background: bool = False) -> "Graph":
        """The same mailbox, for calls that need more than reading."""
        wider = copy(self)
        wider._right, wider._background = right, background
        return wider

    def url(self, *path: str, **options: object) -> str:
        """Build the URL of something in the mailbox. The options are OData's, without their $."""
        query = urlencode({f"${name}": value for name, value in options.items()}, safe="$,:", quote_via=quote)
        return "/".join([VERSION + self.user, *(quote(each, safe="$") for each in path)]) + (query and f"?{query}")

    def call(
        self,
        verb: str,
        url: str,
        body: Json | bytes | None = None,
        *,
        prefer: str | None = IMMUTABLE_IDS,
        units: int = 1,
    ) -> Json:
        """Make a call that may be repeated. A body of bytes is MIME in base64."""
        content = {"data": body} if isinstance(body, bytes) else {"json": body}
        with self._request(verb, url, prefer, units=units, **content) as response:
            if not (reply := json_of(response)) and verb != "DELETE":
                raise Unavailable("Microsoft's reply was not JSON.")
            return reply

    def page(self, url: str, size: int | None = None) -> tuple[list[Json], Json]:
        """Get a page of a list. Returns its entries, and the whole reply with its links."""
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

    def send_once(self, url: str, data: bytes, no_return: Callable[[], None]) -> None:
        """Make the request that sends a mail. It is made again only after Graph has refused its token."""
        headers = self._headers(IMMUTABLE_IDS, data)
        self._account.budget.spend(1)
        no_return()
        try:
            self._post_once(url, headers, data)
        except faults.Unauthorized:
            self._post_once(url, self._headers(IMMUTABLE_IDS, data), data)

    def put_range(self, outlook: Endpoint, link: str, piece: bytes, start: int, size: int) -> int:
        """Upload a piece of a file, and return the status. The link holds a token of its own, so ours stays here."""
        span = f"bytes {start}-{start + len(piece) - 1}/{size}"
        headers = {"Content-Type": "application/octet-stream", "Content-Range": span}
        self._account.budget.spend(1)
        with _reporting_failure():
            response = outlook.request("PUT", link, headers=headers, data=piece)
        if response.status_code not in (200, 201):
            raise self._fault(response)
        return response.status_code

    def token(self) -> str:
        """The session's token, renewed if need be. One that was got for a right serves for everything."""
        if self._right:
            require_right(self._account.credentials, self._right)
        now, needs_wider = self._clock.now().timestamp(), self.by_consent and self._right is not None
        token, expires_at, *is_wider = self.session.get("token", ("", 0))
        if expires_at < now or (needs_wider and not is_wider):
            token, seconds = self._sign_in.access_token(self._account.credentials, self._right)
            expires_at = now + max(seconds - EXPIRY_MARGIN_SECONDS, seconds / 2)
            self.session["token"] = [token, expires_at, *["wider"] * needs_wider]
        return str(token)

    def close(self) -> None:
        """Close the connections, which only a caller with an endpoint of its own does."""
        self._endpoint.close()

    @contextmanager
    def _request(self, verb: str, url: str, prefer: str | None, **options: Any) -> Iterator[requests.Response]:
        with _reporting_failure():
            try:
                response = self._send(verb, url, prefer, **options)
            except faults.Unauthorized:
                response = self._send(verb, url, prefer, **options)
            with response:
                yield response

    def _send(
        self, verb: str, url: str, prefer: str | None, background: bool = False, units: int = 1, **options: Any
    ) -> requests.Response:
        headers = self._headers(prefer, options.get("data"))
        if units:
            self._account.budget.spend(units, background=background or self._background)
        response = self._endpoint.request(verb, url, headers=headers, **options)
        if response.status_code in (200, 201, 204):
            return response
        with response:
            raise self._fault(response)

    def _post_once(self, url: str, headers: Json, data: bytes) -> None:
        response = post_once("Microsoft", partial(self._endpoint.request, "POST", url, headers=headers, data=data))
        if is_refusal(response) or faults.error_code(response) == faults.THROTTLED:
            raise self._fault(response)
        if response.status_code != 202:
            raise NoAnswer(f"Microsoft answered {response.status_code}, and may have sent the mail.")

    def _headers(self, prefer: str | None, mime: bytes | None) -> Json:
        headers = {"Authorization": f"Bearer {self.token()}", "Prefer": prefer}
        return headers | {"Content-Type": "text/plain"} if mime else headers

    def _fault(self, response: requests.Response) -> ProviderFault:
        if response.status_code in (401, 403):
            self.session.pop("token", None)  # A permission that is granted later shows only in a new one.
        return faults.graph_fault(response, self._clock.now(), self._right, by_consent=self.by_consent)


@contextmanager
def _reporting_failure() -> Iterator[None]:
    try:
        yield
    except requests.RequestException as error:
        # Its text holds the URL, and so the address.
        raise Unavailable(f"The call to Microsoft failed with {type(error).__name__}.") from None


def stamp(moment: datetime) -> str:
    return moment.astimezone(UTC).replace(tzinfo=None).isoformat(timespec="seconds") + "Z"


def moment(text: str | None) -> datetime | None:
    """Read one of Graph's times, which are in UTC."""
    time = datetime.fromisoformat(text) if text else None
    return time and time.replace(tzinfo=time.tzinfo or UTC)
