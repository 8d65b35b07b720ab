"""Microsoft's endpoints: sign-in, Graph, and where Graph has a reply's large files put. No other is ever called."""

from http.cookiejar import DefaultCookiePolicy
from typing import Any
from urllib.parse import urlsplit

import requests

from deskinlet.transports.posting import new_session

TIMEOUT_SECONDS = 30


class Endpoint:
    def __init__(self, origin: str) -> None:
        self.origin = origin
        self._session = new_session()
        self._session.cookies.set_policy(DefaultCookiePolicy(allowed_domains=()))  # It serves every tenant.

    def request(self, verb: str, url: str, **options: Any) -> requests.Response:
        """Call this endpoint, whichever host the URL names, so that credentials go to no other."""
        options |= {"timeout": TIMEOUT_SECONDS, "allow_redirects": False}
        return self._session.request(verb, self.origin + without_host(url), **options)

    def close(self) -> None:
        self._session.close()


def without_host(url: str) -> str:
    parts = urlsplit(url)
    return f"/{parts.path.lstrip('/')}" + (f"?{parts.query}" if parts.query else "")


def json_of(response: requests.Response) -> dict[str, Any]:
    """Return a reply's JSON object, or an empty one if it has none, as with a proxy's page."""
    try:
        body = response.json()
    except ValueError:
        return {}
    return body if isinstance(body, dict) else {}
