"""Microsoft 365 as the engine sees it: a reader, a tidier and a sender for each mailbox, and consent by OAuth."""

import os
from collections.abc import Sequence
from datetime import timedelta

from deskinlet.clock import Clock
from deskinlet.database import PerThread
from deskinlet.settings import Settings
from deskinlet.transports.microsoft.endpoints import Endpoint
from deskinlet.transports.microsoft.folders import Folders
from deskinlet.transports.microsoft.graph import Graph
from deskinlet.transports.microsoft.pushes import ClientStates
from deskinlet.transports.microsoft.reader import MicrosoftReader
from deskinlet.transports.microsoft.sender import MicrosoftSender
from deskinlet.transports.microsoft.sign_in import SignIn
from deskinlet.transports.microsoft.subscriptions import Subscription
from deskinlet.transports.microsoft.tidier import MicrosoftTidier
from deskinlet.transports.reader import Account, Credentials, Quota, Right
from deskinlet.transports.tidier import Tidying


class Provider(PerThread):
    quota = Quota(units=9800, seconds=600, fetch_units=1)  # Graph allows 10,000, and connecting books none.
    batch_size = 1
    renames = False
    clock_error = timedelta()
    watches_stall = True

    def __init__(self, settings: Settings, clock: Clock) -> None:
        super().__init__()
        self._settings = settings
        self._clock = clock
        self._client_states = ClientStates(settings)

    def reader(self, account: Account) -> MicrosoftReader:
        graph = self._graph(account)
        subscription = Subscription(graph, self._settings.microsoft_push_url, self._client_states.of(account.address))
        return MicrosoftReader(graph, subscription, account, self._clock)

    def tidier(self, account: Account, tidying: Tidying) -> MicrosoftTidier:
        graph = self._graph(account).with_right("modify", background=True)
        return MicrosoftTidier(graph, Folders(graph, account.address, self._clock), tidying, self._clock)

    def sender(self, account: Account) -> MicrosoftSender:
        # A connection that has lain idle may be dead, which would make the outcome unknown. So none is inherited.
        graph = Graph(Endpoint(self._settings.microsoft_api_url), self._sign_in(), account, self._clock)
        return MicrosoftSender(graph.with_right("send"), account)

    def consent_url(self, address: str, redirect_uri: str, state: str, verifier: str, rights: Sequence[Right]) -> str:
        return self._sign_in().consent_url(address, redirect_uri, state, verifier, rights)

    def redeem(self, answer: dict[str, str], redirect_uri: str, verifier: str, rights: Sequence[Right]) -> Credentials:
        return self._sign_in().redeem(answer, redirect_uri, verifier, rights)

    def _graph(self, account: Account) -> Graph:
        return Graph(self._endpoint(self._settings.microsoft_api_url), self._sign_in(), account, self._clock)

    def _sign_in(self) -> SignIn:
        return SignIn(self._endpoint(self._settings.microsoft_login_url), self._settings, self._clock)

    def _endpoint(self, origin: str) -> Endpoint:
        """Return this thread's endpoint, since connections are safe neither between threads nor across a fork."""
        endpoints: dict[tuple[int, str], Endpoint] = vars(self._thread).setdefault("endpoints", {})
        if (key := (os.getpid(), origin)) not in endpoints:
            endpoints[key] = Endpoint(origin)
        return endpoints[key]
