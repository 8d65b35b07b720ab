"""Tokens from Entra: for the application itself, or by a user's consent."""

import re
from base64 import urlsafe_b64encode
from collections.abc import Callable, Sequence
from functools import partialmethod
from hashlib import sha256
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import requests
from cryptography import x509
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from deskinlet.clock import Clock
from deskinlet.errors import DeskinletError
from deskinlet.settings import Settings
from deskinlet.transports.microsoft.endpoints import Endpoint, json_of
from deskinlet.transports.microsoft.faults import PERMISSION_FOR, NoConsent, sign_in_fault, token_fault
from deskinlet.transports.reader import Blocked, Credentials, ProviderFault, Revoked, Right, Unreachable
from deskinlet.transports.rights import PURPOSES, withdrawn

ANY_DIRECTORY = "organizations"
NO_DIRECTORY = (ANY_DIRECTORY, "common", "consumers", "adfs", "dstsv2")  # Entra or msal gives these a meaning.
PERMISSIONS = ("Mail.Read", "Mail.Read.Shared")
OPENID_SCOPES = ("offline_access", "openid", "profile")
DECLINED = "AADSTS65004"


def is_by_consent(credentials: Credentials) -> bool:
    return "directory" not in credentials


class SignIn:
    def __init__(self, endpoint: Endpoint, settings: Settings, clock: Clock) -> None:
        self._endpoint = endpoint
        self._settings = settings
        self._clock = clock

    def access_token(self, credentials: Credentials, right: Right | None = None) -> tuple[str, float]:
        """A new token, and its life in seconds. A new refresh token takes the old one's place in `credentials`.

        For a `right` it covers all that was granted. Reading asks for no more than it needs, and so outlives the rest.
        """
        if is_by_consent(credentials):
            wider = credentials["wider_permissions"] if right else ()
            scopes, old = self._scopes(*credentials["permissions"], *wider), credentials["refresh_token"]
            try:
                reply = self._ask(None, lambda client: client.acquire_token_by_refresh_token(old, scopes))
            except NoConsent as fault:
                raise withdrawn(right) if right else fault from None
            credentials["refresh_token"] = reply.get("refresh_token") or old
        else:
            scopes = self._scopes(".default")
            reply = self._ask(_checked(credentials["directory"]), lambda app: app.acquire_token_for_client(scopes))
        return reply["access_token"], float(reply.get("expires_in", 3600))

    def consent_url(self, address: str, redirect_uri: str, state: str, verifier: str, rights: Sequence[Right]) -> str:
        """Build the URL of the consent page. msal's own would draw a verifier that had to be stored."""
        self._client_credential()  # Bad settings raise now, before anyone goes to the trouble of consenting.
        asked = {
            "client_id": self._settings.microsoft_client_id,
            "response_type": "code",
            "redirect_uri": redirect_uri,
            "scope": " ".join([*self._scopes(*_permissions(rights)), *OPENID_SCOPES]),
            "state": state,
            "nonce": sha256(verifier.encode()).hexdigest(),
            "code_challenge": urlsafe_b64encode(sha256(verifier.encode()).digest()).decode().rstrip("="),
            "code_challenge_method": "S256",
            "login_hint": address,
        }
        return f"{self._endpoint.origin}/{ANY_DIRECTORY}/oauth2/v2.0/authorize?{urlencode(asked)}"

    def redeem(self, answer: dict[str, str], redirect_uri: str, verifier: str, rights: Sequence[Right]) -> Credentials:
        if not answer.get("code"):
            description = answer.get("error_description", "")
            if DECLINED in description or "AADSTS" not in description:
                raise DeskinletError("Consent was refused at Microsoft's page. Start again, and choose Accept.")
            raise sign_in_fault(answer, by_consent=True)
        flow = {"state": answer["state"], "redirect_uri": redirect_uri, "code_verifier": verifier, "nonce": verifier}
        asked = _permissions(rights)
        flow_scopes = {"scope": [*self._scopes(*asked), *OPENID_SCOPES]}
        try:
            reply = self._ask(None, lambda client: client.acquire_token_by_auth_code_flow(flow | flow_scopes, answer))
        except Revoked:
            raise DeskinletError("Microsoft refused the code. It works only once; start again.") from None
        granted = {each.rpartition("/")[2].lower() for each in (reply.get("scope") or " ".join(asked)).split()}
        # A refresh that asks for more than was granted is refused.
        if not (permissions := [each for each in PERMISSIONS if each.lower() in granted]):
            raise DeskinletError("The consent does not cover reading mail. An administrator must allow Mail.Read.")
        if not reply.get("refresh_token"):
            raise DeskinletError("Microsoft gave no refresh token. An administrator must allow offline_access.")
        wider = [each for each in asked if each.lower() in granted and each not in PERMISSIONS]
        for right in rights:
            if not any(each.startswith(PERMISSION_FOR[right]) for each in wider):
                advice = f"An administrator must allow {PERMISSION_FOR[right]}."
                raise DeskinletError(f"The consent does not cover {PURPOSES[right]} mail. {advice}")
        return {"refresh_token": reply["refresh_token"], "permissions": permissions, "wider_permissions": wider}

    def _ask(self, directory: str | None, acquire: Callable[[Any], dict[str, Any]]) -> dict[str, Any]:
        """Ask Entra for a token through a new client, since msal would answer from its cache, even with a failure."""
        import msal  # It is slow to load, and most jobs find a token in the ledger.

        try:
            client = msal.ConfidentialClientApplication(
                self._settings.microsoft_client_id,
                self._client_credential(),
                authority=f"{self._endpoint.origin}/{directory or ANY_DIRECTORY}",
                http_client=_HttpClient(self._endpoint, self._clock, by_consent=directory is None),
                instance_discovery=False,
                azure_region=False,
            )
            reply = acquire(client)
        except ProviderFault:
            raise
        except Exception as error:
            raise Unreachable(f"Signing in at Microsoft failed with {type(error).__name__}.") from None
        if "access_token" not in reply:
            raise sign_in_fault(reply, by_consent=directory is None)
        return reply

    def _scopes(self, *permissions: str) -> list[str]:
        return [f"{self._settings.microsoft_api_url}/{each}" for each in permissions]

    def _client_credential(self) -> str | dict[str, str]:
        settings = self._settings
        if settings.microsoft_client_id and settings.microsoft_certificate:
            return _certificate(settings.microsoft_certificate)
        if settings.microsoft_client_id and settings.microsoft_client_secret:
            return settings.microsoft_client_secret
        raise Blocked(
            "The operator must set DESKINLET_MICROSOFT_CLIENT_ID, "
            "and DESKINLET_MICROSOFT_CLIENT_SECRET or DESKINLET_MICROSOFT_CERTIFICATE."
        )


class _HttpClient:
    """What msal calls through. It raises refusals itself, since msal drops their status and Retry-After."""

    def __init__(self, endpoint: Endpoint, clock: Clock, *, by_consent: bool) -> None:
        self._endpoint = endpoint
        self._clock = clock
        self._by_consent = by_consent

    def _request(self, verb: str, url: str, **options: Any) -> requests.Response:
        response = self._endpoint.request(verb, url, **options)
        if response.status_code != 200 or not json_of(response):
            raise token_fault(response, self._clock.now(), by_consent=self._by_consent)
        return response

    get = partialmethod(_request, "GET")
    post = partialmethod(_request, "POST")


def _permissions(rights: Sequence[Right]) -> list[str]:
    """What a consent is asked for: each permission for the user's own mailbox, and for those shared with them."""
    return [*PERMISSIONS, *(PERMISSION_FOR[right] + shared for right in rights for shared in ("", ".Shared"))]


def _checked(directory: str) -> str:
    if directory.lower() in NO_DIRECTORY or not re.fullmatch(r"[A-Za-z0-9]+([.-]+[A-Za-z0-9]+)*", directory):
        raise Blocked("The operator must give the Directory (tenant) ID from Entra, or one of the directory's domains.")
    return directory


def _certificate(file: Path) -> dict[str, str]:
    try:
        pem = file.read_bytes()
        certificate = x509.load_pem_x509_certificate(pem)
        if load_pem_private_key(pem, None).public_key() != certificate.public_key():
            raise ValueError
    except OSError as error:
        raise Blocked(f"The operator must make DESKINLET_MICROSOFT_CERTIFICATE readable: {error.strerror}.") from None
    except (ValueError, TypeError):
        raise Blocked(
            "The operator must make DESKINLET_MICROSOFT_CERTIFICATE one PEM file "
            "with the certificate and its private key, which has no passphrase."
        ) from None
    return dict.fromkeys(("private_key", "public_certificate"), pem.decode("ascii", "ignore"))
