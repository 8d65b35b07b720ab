"""The simulator as a test or a demonstration drives it."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self
from urllib.parse import parse_qsl, urlsplit

from deskinlet.clock import Clock
from deskinlet.testing.simulator import oauth, pubsub
from deskinlet.testing.simulator.courier import Courier
from deskinlet.testing.simulator.faults import Fault, Faults
from deskinlet.testing.simulator.gateway import CERTS_PATH, CONSENT_PATH, TOKEN_PATH, Gateway
from deskinlet.testing.simulator.mailbox import Mailbox
from deskinlet.testing.simulator.pubsub import Post, Push
from deskinlet.testing.simulator.quirks import Quirks
from deskinlet.testing.simulator.server import Server
from deskinlet.testing.simulator.world import World


class GmailSimulator:
    """Google on a loopback port. Mail, watches and quota follow `clock`; tokens follow real time."""

    def __init__(self, clock: Clock | None = None) -> None:
        self.units_per_minute = 6000
        self.raw_cost = 60
        self.latency = 0.0
        # Given method, address and message id when a reply is ready but not yet sent. No lock is held.
        self.on_call: Callable[[str, str | None, str | None], object] | None = None
        self.cert_fetches = 0
        self.refused: list[str] = []  # "VERB /path" of each call that is not simulated.

        self.world = World(clock or Clock())
        self.faults = Faults()
        self.oauth = oauth.OAuth(self._find)
        self.subscription = pubsub.Subscription(self.world)
        self._mailboxes: list[Mailbox] = []
        self._gateway = Gateway(self)
        self._server: Server | None = None
        self._courier: Courier | None = None

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> Self:
        self._server = self._server or Server(self._gateway.answer)
        return self

    def stop(self) -> None:
        """Close every connection, then raise the first exception that `on_call` raised, if any."""
        for running in (self._courier, self._server):
            if running:
                running.stop()
        self._courier = self._server = None
        crashes, self._gateway.crashes = self._gateway.crashes, []
        if crashes:
            raise crashes[0]

    @property
    def url(self) -> str:
        if self._server is None:
            raise RuntimeError("The simulator is not running. Use it in a `with` block, or call start().")
        return f"http://127.0.0.1:{self._server.port}"

    @property
    def quirks(self) -> Quirks:
        return self.world.quirks

    @quirks.setter
    def quirks(self, quirks: Quirks) -> None:
        self.world.quirks = quirks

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
        """The same settings for another process."""
        variables = {f"DESKINLET_{name.upper()}": value for name, value in self.settings(push).items()}
        return variables | {"OAUTHLIB_INSECURE_TRANSPORT": "1"}

    def mailbox(self, address: str) -> Mailbox:
        """The mailbox at an address, created if need be."""
        with self.world.lock:
            if (mailbox := self._find(address)) is None:
                self._mailboxes.append(mailbox := Mailbox(self.world, address, self.subscription))
            return mailbox

    # Credentials

    def service_account(self) -> dict[str, str]:
        """The key file of a service account that may read every mailbox here."""
        with self.world.lock:
            return oauth.key_file(self.url + TOKEN_PATH)

    def refresh_token(self, address: str) -> str:
        """A read-only grant to the simulator's OAuth client, without the round trip of consent."""
        return self.oauth.issue_refresh_token(self.mailbox(address), (oauth.READONLY,))

    def consent(
        self,
        authorization_url: str,
        address: str | None = None,
        scopes: Iterable[str] | None = None,
        deny: bool = False,
    ) -> str:
        """Answer the consent page as `address`, granting `scopes`; return the URL that the browser is sent to."""
        asked = dict(parse_qsl(urlsplit(authorization_url).query))
        if deny:
            return self.oauth.consent(asked, None)
        address = address or asked.get("login_hint")
        if not address:
            raise ValueError("Say who signs in: give an address, or put a login_hint in the URL.")
        return self.oauth.consent(asked, self.mailbox(address), scopes)

    # Faults

    def fail(
        self,
        method: str,
        fault: str,
        *,
        times: int | None = 1,
        after: int = 0,
        mailbox: Mailbox | str | None = None,
        message_id: str | None = None,
    ) -> None:
        """Let `after` matching calls through, then fail `times` of them; with None, all until `heal`."""
        address = mailbox.address if isinstance(mailbox, Mailbox) else mailbox
        self.faults.planned.append(Fault(method, fault, times, after, address, message_id))

    def flaky(self, rate: float, seed: int = 0) -> None:
        """Give this share of Gmail calls a fault that a retry gets past."""
        self.faults.flaky_rate = rate
        self.faults.dice.seed(seed)

    def heal(self) -> None:
        """End planned faults and flakiness. A retry time that was already announced still stands."""
        with self.world.lock:
            self.faults = Faults()
            for mailbox in self._mailboxes:
                mailbox.watch.clashing = False

    # Pushes

    @property
    def pushes(self) -> list[Push]:
        """Those not yet acknowledged, oldest first. Clear the list to lose them."""
        return self.subscription.unacknowledged

    def deliver_pushes(self, post: Post) -> int:
        """Offer each push once to `post(headers, body) -> status`, and return how many it acknowledged."""
        return self.subscription.offer(post)

    def push_to(self, url: str) -> None:
        """From now on, post pushes to this loopback URL in the background."""
        courier = Courier(self.subscription, url)
        if self._courier:
            self._courier.stop()
        self._courier = courier
        courier.start()

    def drop_pushes(self, rate: float, seed: int = 0) -> None:
        """Lose this share of future pushes."""
        self.subscription.loss_rate = rate
        self.subscription.dice.seed(seed)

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
        """Build a push, sound or not, without queueing it. A claim set to None is left out."""
        with self.world.lock:
            issuer = self.subscription.issuer
            altered = claims or foreign_key or key_id
            token = issuer.sign(claims or {}, foreign_key=foreign_key, key_id=key_id) if altered else issuer.token()
            if data is None:
                mailbox = self._find(address)
                data = self.subscription.notification(address, mailbox.head if mailbox else 1)
            return self.subscription.wrap(data, token, pubsub.SUBSCRIPTION if subscription is None else subscription)

    def rotate_signing_key(self, *, keep_old: bool = True) -> None:
        """Sign future pushes with a new key. As at Google, the old certificates stay published by default."""
        with self.world.lock:
            self.subscription.issuer.rotate(keep_old=keep_old)

    def _find(self, address: str) -> Mailbox | None:
        return next((mailbox for mailbox in self._mailboxes if mailbox.answers_to(address)), None)
