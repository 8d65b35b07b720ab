"""The Gmail simulator, as a test or a demonstration drives it."""

from collections.abc import Mapping
from typing import Any, Self

from deskinlet.clock import Clock
from deskinlet.testing.base import NOT_RUNNING, as_variables
from deskinlet.testing.gmail import oauth, pubsub
from deskinlet.testing.gmail.faults import Faults
from deskinlet.testing.gmail.gateway import CERTS_PATH, CONSENT_PATH, TOKEN_PATH, Gateway
from deskinlet.testing.gmail.pubsub import Post, Push
from deskinlet.testing.pusher import NO_ANSWER, Loopback, Pusher
from deskinlet.testing.server import Server


class GmailSimulator(Gateway):
    """Google on a loopback port. Mail, watches and quota follow `clock`; tokens follow real time."""

    def __init__(self, clock: Clock | None = None) -> None:
        super().__init__(clock)
        self._server: Server | None = None
        self._pusher: Pusher | None = None

    def start(self) -> Self:
        self._server = self._server or Server(self._answer)
        return self

    @property
    def url(self) -> str:
        if self._server is None:
            raise RuntimeError(NOT_RUNNING)
        return f"http://127.0.0.1:{self._server.port}"

    def settings(self, push: bool = True) -> dict[str, str]:
        """Keyword settings that point `Inlet.from_env` here."""
        polling = {
            "gmail_api_url": self.url,
            "oauth_auth_url": self.url + CONSENT_PATH,
            "oauth_token_url": self.url + TOKEN_PATH,
            "oauth_client_id": oauth.CLIENT_ID,
            "oauth_client_secret": oauth.CLIENT_SECRET,
            "push_certs_url": self.url + CERTS_PATH,
        }
        pushing = {
            "push_topic": pubsub.TOPIC,
            "push_audience": pubsub.AUDIENCE,
            "push_service_account": pubsub.PUSH_ACCOUNT,
            "push_subscriptions": pubsub.SUBSCRIPTION,
        }
        return polling | pushing if push else polling

    def environ(self, push: bool = True) -> dict[str, str]:
        """The environment variables that point another process here."""
        return as_variables(self.settings(push)) | {"OAUTHLIB_INSECURE_TRANSPORT": "1"}

    # Credentials

    def service_account(self) -> dict[str, str]:
        """The key file of a service account that may read every mailbox here, and do whatever `grant` allows."""
        with self.context.lock:
            return oauth.key_file(self.url + TOKEN_PATH)

    def grant(self, *scopes: str) -> None:
        """Set the scopes of the service account's delegation, such as "gmail.send". Earlier tokens keep theirs."""
        self.oauth.delegated_scopes = {oauth.SCOPES + scope.removeprefix(oauth.SCOPES) for scope in scopes}

    def refresh_token(self, address: str) -> str:
        """Issue a read-only refresh token for the simulator's OAuth client, as if the owner had consented."""
        return self.oauth.issue_refresh_token(self.mailbox(address), (oauth.READONLY,))

    # Faults

    def heal(self) -> None:
        """End planned faults and flakiness. A retry time that was already announced still stands."""
        with self.context.lock:
            self.faults = Faults()
            for mailbox in self._mailboxes:
                mailbox.watch.clashing = False

    # Pushes

    @property
    def pushes(self) -> list[Push]:
        """The pushes that are not yet acknowledged, oldest first. Clear the list to lose them."""
        return self.subscription.unacknowledged

    def deliver_pushes(self, post: Post) -> int:
        """Offer each push once to `post(headers, body) -> status`, and return how many it acknowledged."""
        return self.subscription.offer(post)

    def push_to(self, url: str) -> None:
        """From now on, post pushes to this loopback URL in the background."""
        webhook = Loopback(url)

        def post(headers: dict[str, str], body: bytes) -> int:
            return (NO_ANSWER if pusher.stopping.is_set() else webhook.post(url, headers, body)).status

        pusher = Pusher(lambda: len(self.pushes) > self.deliver_pushes(post), self.subscription.queued)
        if self._pusher:
            self._pusher.stop()
        self._pusher = pusher
        pusher.start()

    def drop_pushes(self, rate: float, seed: int = 0) -> None:
        """Lose this share of future pushes."""
        self.subscription.loss_rate = rate
        self.subscription.random.seed(seed)

    def make_push(
        self,
        address: str,
        *,
        claims: Mapping[str, Any] | None = None,
        subscription: str | None = None,
        data: bytes | None = None,
        foreign_key: bool = False,
        key_id: str | None = None,
    ) -> Push:
        """Build a push without queueing it. The keywords make it faulty, and a claim set to None is left out."""
        with self.context.lock:
            issuer = self.subscription.issuer
            altered = claims or foreign_key or key_id
            token = issuer.sign(claims or {}, foreign_key=foreign_key, key_id=key_id) if altered else issuer.token()
            if data is None:
                mailbox = self._find(address)
                data = self.subscription.notification(address, mailbox.head if mailbox else 1)
            return self.subscription.wrap(data, token, pubsub.SUBSCRIPTION if subscription is None else subscription)

    def rotate_signing_key(self, *, keep_old: bool = True) -> None:
        """Sign future pushes with a new key. As at Google, the old certificates stay published by default."""
        with self.context.lock:
            self.subscription.issuer.rotate(keep_old=keep_old)

    def _close(self) -> None:
        for running in (self._pusher, self._server):
            if running:
                running.stop()
        self._pusher = self._server = None
