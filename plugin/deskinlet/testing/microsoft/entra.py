"""Sign-in: the application's credentials, consent, tokens, and what each token may do."""

import base64
import json
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes

from deskinlet.testing.consent import meets_challenge
from deskinlet.testing.microsoft.account import Account
from deskinlet.testing.microsoft.context import CLIENT_ID, CLIENT_SECRET, DIRECTORY, Context
from deskinlet.testing.microsoft.refusals import Refused, SignInError
from deskinlet.testing.server import Json

ANY_TENANT = ("common", "organizations")
GRAPH = "https://graph.microsoft.com"
OPENID_SCOPES = {"openid", "profile", "email", "offline_access"}
CODE_LIFE, ACCESS_LIFE, REFRESH_LIFE = timedelta(minutes=10), timedelta(seconds=3599), timedelta(days=90)


@dataclass(frozen=True)
class Grant:
    user: Account | None  # It is None for the application itself.
    scopes: frozenset[str]
    issued: datetime
    revocations: int = 0

    @property
    def revoked(self) -> bool:
        return self.user is not None and self.user.revocations != self.revocations


class Entra:
    def __init__(self, context: Context) -> None:
        self.login_url = self.api_url = ""
        self.roles = frozenset({"Mail.Read"})
        self.limits: list[tuple[datetime, set[str], set[str]]] = []
        """For each call of `limit_to`, the time at which it takes effect, its addresses and its roles."""
        self.secrets = {CLIENT_SECRET: context.clock.now()}
        self.certificates: list[x509.Certificate] = []
        self.access_tokens: dict[str, Grant] = {}
        self._context = context
        self._refresh_tokens: dict[str, Grant] = {}
        self._codes: dict[str, tuple[Grant, Mapping[str, str]]] = {}

    def discovery(self, tenant: str) -> Json:
        base = f"{self.login_url}/{tenant if tenant in ANY_TENANT else DIRECTORY}"
        return {
            "issuer": f"{base}/v2.0",
            "authorization_endpoint": f"{base}/oauth2/v2.0/authorize",
            "token_endpoint": f"{base}/oauth2/v2.0/token",
        }

    def grant(self, user: Account, scopes: Iterable[str]) -> Grant:
        if user.kind != "user":
            raise ValueError(f"Nobody can sign in as {user.address}. Sign in as a user with whom it is shared.")
        return Grant(user, self._scopes(scopes), self._context.clock.now(), user.revocations)

    def issue_code(self, grant: Grant, asked: Mapping[str, str]) -> str:
        self._codes[code := secrets.token_urlsafe(48)] = grant, asked
        return code

    def issue_refresh_token(self, grant: Grant) -> str:
        self._refresh_tokens[token := secrets.token_urlsafe(600)] = replace(grant, issued=self._context.clock.now())
        return token

    def requester(self, form: Mapping[str, str]) -> Account | None:
        code = self._codes.get(form.get("code", ""))
        grant = code[0] if code else self._refresh_tokens.get(form.get("refresh_token", ""))
        return grant.user if grant else None

    def token(self, tenant: str, form: Mapping[str, str]) -> Json:
        self._authenticate(tenant, form)
        match form.get("grant_type"):
            case "client_credentials":
                return self._for_application(tenant, form)
            case "authorization_code":
                grant, asked = self._redeem(form)
                return self._for_user(grant, form, asked.get("nonce"))
            case "refresh_token":
                _require(form.get("refresh_token") in self._refresh_tokens, 70000)
                grant = self._refresh_tokens[form["refresh_token"]]
                _require(self._context.clock.now() < grant.issued + REFRESH_LIFE, 700082)
                return self._for_user(grant, form, None)
        raise Refused(SignInError(70003))

    def bearer(self, authorization: str) -> Grant | None:
        scheme, _, token = authorization.partition(" ")
        grant = self.access_tokens.get(token) if scheme.lower() == "bearer" else None
        return grant if grant and not grant.revoked and self._context.clock.now() < grant.issued + ACCESS_LIFE else None

    def may_read(self, grant: Grant, mailbox: Account, *, mime: bool = False, subscribing: bool = False) -> bool:
        names = {"Mail.Read", "Mail.ReadWrite"}
        if not mime or self._context.quirks.basic_reads_mime:
            names |= {"Mail.ReadBasic", "Mail.ReadBasic.All"}
        return self.allows(grant, mailbox, names, when_shared=not subscribing)

    def allows(self, grant: Grant, mailbox: Account, names: set[str], *, when_shared: bool = True) -> bool:
        """Whether a token has one of these permissions on a mailbox."""
        shared = {f"{name}.Shared" for name in names} if when_shared else set()
        if grant.user is None:  # The grants in Entra and in Exchange add up.
            addresses, roles = self._limit()
            return bool(grant.scopes & names) or (mailbox.address.lower() in addresses and bool(roles & names))
        if grant.user is mailbox:
            return bool(grant.scopes & (names | shared))
        return bool(grant.scopes & shared) and grant.user.address.lower() in mailbox.delegates

    def _limit(self) -> tuple[set[str], set[str]]:
        """The mailboxes on which Exchange gives the application roles, and those roles."""
        now = self._context.clock.now()
        return next((limit[1:] for limit in reversed(self.limits) if limit[0] <= now), (set(), set()))

    def _authenticate(self, tenant: str, form: Mapping[str, str]) -> None:
        _require(form.get("client_id") == CLIENT_ID, 700016)
        if assertion := form.get("client_assertion"):
            _require(self._is_ours(assertion, self.discovery(tenant)["token_endpoint"]), 700027)
            return
        _require("client_secret" in form, 7000218)
        _require(form["client_secret"] in self.secrets, 7000215)
        age = self._context.clock.now() - self.secrets[form["client_secret"]]
        _require(age < timedelta(days=self._context.quirks.secret_days), 7000222)

    def _is_ours(self, assertion: str, audience: str) -> bool:
        """Whether a client assertion is signed with one of the application's certificates, and is current.

        That goes by real time, since msal does.
        """
        import jwt  # The import is slow, and most hosts' tests never need it.

        try:
            header = jwt.get_unverified_header(assertion)
            name, digest = ("x5t#S256", hashes.SHA256()) if "x5t#S256" in header else ("x5t", hashes.SHA1())
            keys: Json = {_base64(each.fingerprint(digest)): each.public_key() for each in self.certificates}
            key = keys[str(header[name]).rstrip("=")]
            claims = jwt.decode(assertion, key, ["RS256", "PS256"], audience=audience, issuer=CLIENT_ID)
        except (jwt.PyJWTError, KeyError):
            return False
        return claims.get("sub") == CLIENT_ID

    def _redeem(self, form: Mapping[str, str]) -> tuple[Grant, Mapping[str, str]]:
        _require(form.get("code") in self._codes, 70000)
        grant, asked = self._codes.pop(form["code"])
        _require(self._context.clock.now() < grant.issued + CODE_LIFE, 70008)
        _require(form.get("redirect_uri") == asked["redirect_uri"], 70000)
        _require(meets_challenge(asked, form.get("code_verifier", "")), 501481)
        return grant, asked

    def _for_application(self, tenant: str, form: Mapping[str, str]) -> Json:
        _require(tenant not in ANY_TENANT, 50059)
        _require(form.get("scope") in (f"{GRAPH}/.default", f"{self.api_url}/.default"), 70011)
        quirks, grant = self._context.quirks, Grant(None, self.roles, self._context.clock.now())
        roles = self.roles | (self._limit()[1] if quirks.limited_token_has_role else set())
        answer = self._access(grant, {"roles": sorted(roles)} if roles else {})
        return answer | ({"refresh_token": secrets.token_urlsafe(600)} if quirks.application_refresh_token else {})

    def _for_user(self, grant: Grant, form: Mapping[str, str], nonce: str | None) -> Json:
        user = grant.user
        assert user
        _require(grant.revocations >= user.consents_removed, 65001)
        _require(not grant.revoked, 50173)
        grant = replace(grant, scopes=grant.scopes - user.withdrawn)
        # A code brings what the user granted, which may be less than was asked for.
        wanted = self._scopes(form.get("scope", "").split()) - OPENID_SCOPES - {".default"}
        _require("code" in form or wanted <= grant.scopes, 65001)
        scope = " ".join(sorted(grant.scopes - {"offline_access"}))
        answer = self._access(grant, {"scp": scope, "oid": user.id, "upn": user.address}) | {"scope": scope}
        if "offline_access" in grant.scopes:
            answer["refresh_token"] = self.issue_refresh_token(grant)
        if "openid" in grant.scopes:
            claims = {"aud": CLIENT_ID, "sub": user.id, "oid": user.id, "preferred_username": user.address}
            answer["id_token"] = self._jwt(claims | ({"nonce": nonce} if nonce else {}))
            answer["client_info"] = _base64(json.dumps({"uid": user.id, "utid": DIRECTORY}).encode())
        return answer

    def _access(self, grant: Grant, claims: Json) -> Json:
        readable = self._context.quirks.readable_tokens
        token = self._jwt(claims | {"aud": GRAPH, "appid": CLIENT_ID}) if readable else secrets.token_urlsafe(900)
        self.access_tokens[token] = replace(grant, issued=self._context.clock.now())
        return {"token_type": "Bearer", "expires_in": ACCESS_LIFE.seconds, "access_token": token}

    def _jwt(self, claims: Json) -> str:
        """Make a token with these claims. Its signature is random, since no client of Graph checks one."""
        now = int(self._context.clock.now().timestamp())
        claims |= {"iss": f"{self.login_url}/{DIRECTORY}/v2.0", "tid": DIRECTORY}
        claims |= {"iat": now, "exp": now + ACCESS_LIFE.seconds}
        parts = b'{"typ":"JWT","alg":"RS256"}', json.dumps(claims).encode(), secrets.token_bytes(256)
        return ".".join(map(_base64, parts))

    def _scopes(self, scopes: Iterable[str]) -> frozenset[str]:
        return frozenset(scope.removeprefix(f"{GRAPH}/").removeprefix(f"{self.api_url}/") for scope in scopes)


def _require(condition: bool, code: int) -> None:
    if not condition:
        raise Refused(SignInError(code))


def _base64(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")
