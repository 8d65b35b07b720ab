"""What lets us read a mailbox: a refresh token, or a service account with delegation."""

import json
import os
from collections.abc import Callable, Mapping
from datetime import UTC
from pathlib import Path
from time import time
from typing import Any

import google.auth.exceptions
import google.oauth2.credentials
import google.oauth2.service_account
import google_auth_httplib2
import httplib2

from deskinlet.errors import DeskinletError
from deskinlet.gmail.faults import Blocked, token_fault
from deskinlet.settings import Settings
from deskinlet.urls import is_private

SCOPE = "https://www.googleapis.com/auth/gmail.readonly"
KEY_FIELDS = ("client_email", "private_key", "token_uri")
EXPIRY_MARGIN_SECONDS = 120

# As it is stored, encrypted: {"refresh_token": …} or {"service_account": {…}, "subject": …}.
Grant = dict[str, Any]
Kept = tuple[str, float]  # An access token, and when it expires.
KeyFile = Mapping[str, Any] | str | os.PathLike[str]


def delegation(key_file: KeyFile, address: str) -> Grant:
    """A grant from a service account's key file, or from its parsed JSON."""
    try:
        key = key_file if isinstance(key_file, Mapping) else json.loads(Path(key_file).read_bytes())
        grant = {"service_account": {name: key[name] for name in KEY_FIELDS}, "subject": address}
        _delegated_credentials(grant)
    except OSError as error:
        raise DeskinletError(f"Cannot read the service account's key file: {error.strerror}.") from None
    except (ValueError, LookupError, TypeError):
        raise DeskinletError(
            "That is not a service account's key. Download one as JSON from the account's Keys tab in the Cloud "
            f"console; it has {', '.join(KEY_FIELDS)}."
        ) from None
    if not is_private(key["token_uri"]):
        raise DeskinletError("The key's token_uri must be an https URL; plain http is for loopback only.")
    return grant


def for_address(grant: Grant, address: str) -> Grant:
    """The same grant, for the account's current address."""
    return {**grant, "subject": address} if "subject" in grant else grant


class AccessToken:
    """Refreshed here and not by the client, so that it can be kept for the next job in whichever process."""

    def __init__(self, grant: Grant, settings: Settings, kept: Kept | None, keep: Callable[[Kept], None]) -> None:
        self._grant = grant
        self._settings = settings
        self._keep = keep
        self._token, self._expires_at = kept if kept else ("", 0.0)

    def get(self, http: httplib2.Http, *, fresh: bool = False) -> str:
        # Google dates tokens by real time, whichever clock Deskinlet was given.
        if fresh or self._expires_at < time() + EXPIRY_MARGIN_SECONDS:
            credentials = self._credentials()
            try:
                credentials.refresh(google_auth_httplib2.Request(http))
            except (google.auth.exceptions.GoogleAuthError, OSError) as error:
                http.close()
                raise token_fault(error) from None
            self._token = credentials.token
            self._expires_at = credentials.expiry.replace(tzinfo=UTC).timestamp() if credentials.expiry else time()
            self._keep((self._token, self._expires_at))
        return self._token

    def _credentials(self) -> Any:
        if "service_account" in self._grant:
            return _delegated_credentials(self._grant)
        client_id, client_secret = oauth_client(self._settings)
        return google.oauth2.credentials.Credentials(
            None,
            refresh_token=self._grant["refresh_token"],
            token_uri=self._settings.oauth_token_url,
            client_id=client_id,
            client_secret=client_secret,
        )


def oauth_client(settings: Settings) -> tuple[str, str]:
    if not (settings.oauth_client_id and settings.oauth_client_secret):
        raise Blocked("Consent by OAuth needs DESKINLET_OAUTH_CLIENT_ID and DESKINLET_OAUTH_CLIENT_SECRET. Set both.")
    return settings.oauth_client_id, settings.oauth_client_secret


def _delegated_credentials(grant: Grant) -> Any:
    return google.oauth2.service_account.Credentials.from_service_account_info(
        grant["service_account"], scopes=[SCOPE], subject=grant["subject"]
    )
