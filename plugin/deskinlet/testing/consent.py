"""The steps of OAuth consent that Google and Microsoft take alike. `asked` is the query of the authorization URL."""

import base64
import hashlib
from collections.abc import Mapping
from html import escape
from urllib.parse import urlencode

from deskinlet.testing.server import Reply


def who_signs_in(asked: Mapping[str, str], address: str | None) -> str:
    if address := address or asked.get("login_hint"):
        return address
    raise ValueError("Say who signs in: give an address, or put a login_hint in the URL.")


def callback_url(asked: Mapping[str, str], answer: dict[str, str]) -> str:
    """The URL that takes the browser back to the client, with the answer and the client's own `state`."""
    state = {"state": asked["state"]} if "state" in asked else {}
    return asked["redirect_uri"] + ("&" if "?" in asked["redirect_uri"] else "?") + urlencode(answer | state)


def meets_challenge(asked: Mapping[str, str], verifier: str) -> bool:
    """Whether this is the PKCE verifier from which the client made its challenge."""
    if asked.get("code_challenge_method") == "S256":
        verifier = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
    return verifier == asked.get("code_challenge", "")


def error_page(error: ValueError) -> Reply:
    return Reply(f"<!DOCTYPE html><title>Error 400</title><p>{escape(str(error))}", 400)
