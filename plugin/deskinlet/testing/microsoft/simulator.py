"""The Microsoft simulator, as a test or a demonstration drives it."""

import secrets
from collections.abc import Iterable
from contextlib import ExitStack
from datetime import timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self
from wsgiref.types import WSGIApplication

from cryptography import x509
from werkzeug.test import Client

from deskinlet.clock import Clock
from deskinlet.testing import keys, tls
from deskinlet.testing.base import NOT_RUNNING, as_variables
from deskinlet.testing.microsoft.context import CLIENT_ID, CLIENT_SECRET, DIRECTORY
from deskinlet.testing.microsoft.entra import OPENID_SCOPES
from deskinlet.testing.microsoft.faults import Faults
from deskinlet.testing.microsoft.gateway import Gateway
from deskinlet.testing.microsoft.notifications import Push
from deskinlet.testing.pusher import Answer, Loopback, Pusher
from deskinlet.testing.server import Server


class MicrosoftSimulator(Gateway):
    """One tenant, with sign-in on one loopback port and Graph on another. Mail, tokens and limits follow `clock`."""

    directory, client_id, client_secret = DIRECTORY, CLIENT_ID, CLIENT_SECRET

    def __init__(self, clock: Clock | None = None) -> None:
        super().__init__(clock)
        self._running = ExitStack()
        self._ca_file: Path | None = None
        self._pusher: Pusher | None = None

    def start(self) -> Self:
        if self._ca_file is None:
            self._ca_file = Path(self._running.enter_context(TemporaryDirectory()), "ca.pem")
            context = tls.server_context(self._ca_file)
            servers = [Server(partial(self._answer, admit), context) for admit in (self._login, self._graph)]
            self.entra.login_url, self.entra.api_url = (f"https://127.0.0.1:{server.port}" for server in servers)
            for server in servers:
                self._running.callback(server.stop)
        return self

    @property
    def ca_file(self) -> str:
        self._require_running()
        return str(self._ca_file)

    @property
    def api_url(self) -> str:
        self._require_running()
        return self.entra.api_url

    @property
    def login_url(self) -> str:
        self._require_running()
        return self.entra.login_url

    def settings(self) -> dict[str, str]:
        """Keyword settings that point `Inlet.from_env` here. REQUESTS_CA_BUNDLE has to name `ca_file` as well."""
        return {
            "microsoft_api_url": self.api_url,
            "microsoft_login_url": self.login_url,
            "microsoft_client_id": self.client_id,
            "microsoft_client_secret": self.client_secret,
        }

    def environ(self) -> dict[str, str]:
        """The environment variables that point another process here, including REQUESTS_CA_BUNDLE."""
        return as_variables(self.settings()) | {"REQUESTS_CA_BUNDLE": self.ca_file}

    # Credentials and permissions

    def certificate(self) -> str:
        """Register a certificate for the application, and return its private key and itself as one PEM."""
        key = keys.key("microsoft-application")
        self.entra.certificates.append(x509.load_pem_x509_certificate(key.certificate.encode()))
        return key.private_pem + key.certificate

    def new_secret(self) -> str:
        """Give the application one more client secret, whose life begins now, and return it."""
        self.entra.secrets[secret := secrets.token_urlsafe(30)] = self.context.clock.now()
        return secret

    def refresh_token(self, address: str, scopes: Iterable[str] = ("Mail.Read", "Mail.Read.Shared")) -> str:
        """Issue a refresh token for the application, as if this user had consented."""
        return self.entra.issue_refresh_token(self.entra.grant(self.mailbox(address), {*scopes, *OPENID_SCOPES}))

    def grant(self, *permissions: str) -> None:
        """Set the application's permissions in Entra, which open every mailbox. Earlier tokens keep theirs."""
        self.entra.roles = frozenset(permissions)

    def limit_to(self, *addresses: str, roles: Iterable[str] = ("Mail.Read",)) -> None:
        """Take the application's permissions in Entra away, and have Exchange give it `roles` on these mailboxes."""
        self.grant()
        since = self.context.clock.now() + timedelta(seconds=self.quirks.limit_lag)
        self.entra.limits.append((since, {address.lower() for address in addresses}, set(roles)))

    def expire_access_tokens(self) -> None:
        self.entra.access_tokens.clear()

    # Faults

    def heal(self) -> None:
        """End planned faults and flakiness. A Retry-After that was already announced still stands."""
        self.faults = Faults()

    # Pushes

    @property
    def pushes(self) -> list[Push]:
        """The pushes that are not yet acknowledged, oldest first. Clear the list to lose them."""
        return self.notifications.unacknowledged

    def webhook(self, target: WSGIApplication | str) -> None:
        """Say what stands behind every notification URL: a WSGI application, or a server on loopback."""
        self.notifications.post = Loopback(target).post if isinstance(target, str) else partial(_call, target)

    def deliver_pushes(self) -> int:
        """Offer the webhook each push that is due, once, and return how many it acknowledged."""
        return self.notifications.offer()[0]

    def push_to(self, target: WSGIApplication | str) -> None:
        """Set the webhook, and from now on deliver pushes in the background."""
        self.webhook(target)
        if self._pusher is None:
            self._pusher = Pusher(lambda: self.notifications.offer()[1] > 0, self.notifications.queued)
            self._running.callback(self._pusher.stop)
            self._pusher.start()

    def drop_pushes(self, rate: float, seed: int = 0) -> None:
        """Lose this share of future pushes, with no lifecycle event."""
        self.notifications.loss_rate = rate
        self.notifications.random.seed(seed)

    def _close(self) -> None:
        self._running.close()
        self._ca_file = self._pusher = None

    def _require_running(self) -> None:
        if self._ca_file is None:
            raise RuntimeError(NOT_RUNNING)


def _call(application: WSGIApplication, url: str, headers: dict[str, str], body: bytes) -> Answer:
    with Client(application).post(url, headers=headers, data=body) as response:
        return Answer(response.status_code, response.content_type or "", response.data)
