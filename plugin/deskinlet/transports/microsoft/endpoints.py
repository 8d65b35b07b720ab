"""Microsoft's two endpoints, for sign-in and for Graph. Nothing else is ever called."""

from http.cookiejar import DefaultCookiePolicy
from typing import Any
from urllib.parse import urlsplit

import requests

TIMEOUT_SECONDS = 30


class Endpoint:
    def __init__(self, origin: str) -> None:
        self.origin = origin
        self._session = requests.Session()
        self._session.auth = lambda request: request  # Or a password from .netrc takes the token's place.
        self._session.cookies.set_policy(DefaultCookiePolicy(allowed_domains=()))  # It serves every tenant.

    def request(self, verb: str, url: str, **options: Any) -> requests.Response:
        """Whichever host a link or a redirect names, credentials go only to this one."""
        options |= {"timeout": TIMEOUT_SECONDS, "allow_redirects": False}
        return self._session.request(verb, self.origin + without_host(url), **options)


def without_host(url: str) -> str:
    parts = urlsplit(url)
    return f"/{parts.path.lstrip('/')}" + (f"?{parts.query}" if parts.query else "")


def json_of(response: requests.Response) -> dict[str, Any]:
    """Empty for a reply that is no JSON object, such as a proxy's page."""
    try:
        body = response.json()
    except ValueError:
        return {}
    return body if isinstance(body, dict) else {}
