"""Google's consent page and token endpoint."""

import secrets
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import parse_qsl

from google.auth import jwt
from werkzeug.datastructures import Authorization

from deskinlet.testing.consent import callback_url, meets_challenge
from deskinlet.testing.gmail import refusals
from deskinlet.testing.gmail.mailbox import Mailbox
from deskinlet.testing.gmail.refusals import OAuthError, Refused
from deskinlet.testing.keys import key
from deskinlet.testing.server import Json, Request

CLIENT_ID = "simulated.apps.googleusercontent.com"
CLIENT_SECRET = "simulated-client-secret"
SERVICE_ACCOUNT = "deskinlet@simulated.iam.gserviceaccount.com"
SCOPES = "https://www.googleapis.com/auth/"
READONLY, MODIFY, SEND = (f"{SCOPES}gmail.{name}" for name in ("readonly", "modify", "send"))
JWT_BEARER = "urn:ietf:params:oauth:grant-type:jwt-bearer"
# google-auth signs for this audience, whichever token URL the key file names.
ASSERTION_AUDIENCE = "https://oauth2.googleapis.com/token"
ACCESS_SECONDS = 3599

Form = Mapping[str, str]


@dataclass(frozen=True)
class Grant:
    mailbox: Mailbox | None  # It is None for a service account that acts for nobody.
    scopes: tuple[str, ...]
    expires_at: float = float("inf")  # This is real time, by which google-auth decides when to refresh.


@dataclass(frozen=True)
class Consent:
    mailbox: Mailbox
    scopes: tuple[str, ...]
    asked: Form

    @property
    def offline(self) -> bool:
        return self.asked.get("access_type") == "offline" and "consent" in self.asked.get("prompt", "").split()


class OAuth:
    def __init__(self, find_mailbox: Callable[[str], Mailbox | None]) -> None:
        self.redirect_uris: set[str] | None = None
        """The redirect URIs that a Web client has registered. With None, any will do."""
        self.delegated_scopes = {READONLY}
        self._find_mailbox = find_mailbox
        self._consents: dict[str, Consent] = {}
        # Dead tokens stay here, so that a call which bears one is still counted against its mailbox.
        self._refresh_tokens: dict[str, Grant] = {}
        self._access_tokens: dict[str, Grant] = {}

    def consent(self, asked: Form, mailbox: Mailbox | None, scopes: Iterable[str] | None = None) -> str:
        """Record the consent of a mailbox's owner, and return the callback URL. With no mailbox, it was declined."""
        if asked.get("client_id") != CLIENT_ID:
            raise ValueError("The authorization URL names an unknown OAuth client.")
        if asked.get("response_type") != "code" or not asked.get("redirect_uri") or not asked.get("scope"):
            raise ValueError("The authorization URL needs response_type=code, redirect_uri and scope.")
        if self.redirect_uris is not None and asked["redirect_uri"] not in self.redirect_uris:
            raise ValueError("redirect_uri_mismatch: that address is not registered with the OAuth client.")
        if mailbox is None:
            return callback_url(asked, {"error": "access_denied"})
        granted = tuple(asked["scope"].split() if scopes is None else scopes)
        code = f"4/{secrets.token_urlsafe()}"
        self._consents[code] = Consent(mailbox, granted, asked)
        return callback_url(asked, {"code": code, "scope": " ".join(granted)})

    def requester(self, request: Request) -> Mailbox | None:
        """The mailbox that a token request claims to be for, before any check."""
        form = _form(request)
        if known := self._refresh_tokens.get(form.get("refresh_token", "")) or self._consents.get(form.get("code", "")):
            return known.mailbox
        return self._find_mailbox(str(_unverified(form.get("assertion", "")).get("sub")))

    def token(self, request: Request) -> Json:
        form = _form(request)
        if form.get("grant_type") == JWT_BEARER:
            return self._delegate(form.get("assertion", ""))
        if (form.get("client_id"), form.get("client_secret")) != (CLIENT_ID, CLIENT_SECRET):
            raise Refused(OAuthError(401, "invalid_client", "Unauthorized"))
        if form.get("grant_type") == "refresh_token":
            return self._refresh(form.get("refresh_token", ""), tuple(form.get("scope", "").split()))
        if form.get("grant_type") == "authorization_code":
            return self._redeem(form)
        raise Refused(OAuthError(400, "unsupported_grant_type", "Invalid grant_type"))

    def bearer(self, request: Request) -> tuple[Grant | None, bool]:
        """The grant behind a request's access token, and whether that token still works."""
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        grant = self._access_tokens.get(token)
        if grant is None or grant.expires_at < time.time():
            return grant, False
        return grant, grant.mailbox is None or token in grant.mailbox.access_tokens

    def issue_refresh_token(self, mailbox: Mailbox, scopes: tuple[str, ...]) -> str:
        token = f"1//{secrets.token_urlsafe()}"
        self._refresh_tokens[token] = Grant(mailbox, scopes)
        mailbox.refresh_tokens.add(token)
        return token

    def _issue_access_token(self, mailbox: Mailbox | None, scopes: tuple[str, ...]) -> Json:
        token = f"ya29.{secrets.token_urlsafe()}"
        self._access_tokens[token] = Grant(mailbox, scopes, time.time() + ACCESS_SECONDS)
        if mailbox:
            mailbox.access_tokens.add(token)
        return {"access_token": token, "expires_in": ACCESS_SECONDS, "scope": " ".join(scopes), "token_type": "Bearer"}

    def _refresh(self, token: str, scopes: tuple[str, ...]) -> Json:
        grant = self._refresh_tokens.get(token)
        if grant is None or grant.mailbox is None or token not in grant.mailbox.refresh_tokens:
            raise Refused(refusals.DEAD_GRANT)
        if not set(scopes) <= set(grant.scopes):
            raise Refused(refusals.INVALID_SCOPE)
        return self._issue_access_token(grant.mailbox, scopes or grant.scopes)

    def _redeem(self, form: Form) -> Json:
        consent = self._consents.pop(form.get("code", ""), None)
        if consent is None:
            raise Refused(OAuthError(400, "invalid_grant", "Bad Request"))
        if form.get("redirect_uri") != consent.asked["redirect_uri"]:
            raise Refused(OAuthError(400, "redirect_uri_mismatch", "Bad Request"))
        if not meets_challenge(consent.asked, form.get("code_verifier", "")):
            raise Refused(OAuthError(400, "invalid_grant", "Invalid code verifier."))
        tokens = self._issue_access_token(consent.mailbox, consent.scopes)
        if consent.offline:
            tokens["refresh_token"] = self.issue_refresh_token(consent.mailbox, consent.scopes)
        return tokens

    def _delegate(self, assertion: str) -> Json:
        claims = _verified(assertion)
        scopes = tuple(claims.get("scope", "").split())
        if "sub" not in claims:
            return self._issue_access_token(None, scopes)
        mailbox = self._find_mailbox(claims["sub"])
        if mailbox is None:
            raise Refused(OAuthError(400, "invalid_grant", "Invalid email or User ID"))
        if not mailbox.delegated or not scopes or not self.delegated_scopes.issuperset(scopes):
            raise Refused(refusals.UNAUTHORIZED_CLIENT)
        return self._issue_access_token(mailbox, scopes)


def key_file(token_url: str) -> dict[str, str]:
    return {
        "type": "service_account",
        "project_id": "simulated",
        "private_key_id": key("service-account").id,
        "private_key": key("service-account").private_pem,
        "client_email": SERVICE_ACCOUNT,
        "client_id": "100000000000000000002",
        "token_uri": token_url,
    }


def _form(request: Request) -> Form:
    form = dict(parse_qsl(request.body.decode(errors="replace")))
    # google-auth puts the client in the form, oauthlib in a header.
    basic = Authorization.from_header(request.headers.get("Authorization"))
    if basic and basic.type == "basic":
        form |= {"client_id": basic.username or "", "client_secret": basic.password or ""}
    return form


def _unverified(assertion: str) -> Json:
    with suppress(ValueError):
        return dict(jwt.decode(assertion, verify=False))
    return {}


def _verified(assertion: str) -> Json:
    try:
        claims = key("service-account").verify(assertion)
    except ValueError as error:
        if str(error).startswith(("Token expired", "Token used too early")):
            raise Refused(refusals.WRONG_CLOCK) from None
        raise Refused(OAuthError(400, "invalid_grant", "Invalid JWT Signature.")) from None
    if (claims.get("iss"), claims.get("aud")) != (SERVICE_ACCOUNT, ASSERTION_AUDIENCE):
        raise Refused(OAuthError(400, "invalid_grant", "Invalid JWT: wrong issuer or audience."))
    return claims
