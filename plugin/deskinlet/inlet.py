"""Builds Deskinlet's parts from its settings. There is no global state: a process may hold any number of these."""

import os
import pkgutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from deskinlet import bridges
from deskinlet.bridges.peewee_database import own_database
from deskinlet.clock import Clock, LedgerClock
from deskinlet.database import Bridge
from deskinlet.errors import DeskinletError, SetupError
from deskinlet.jobs.health import Health
from deskinlet.jobs.runner import Jobs
from deskinlet.keys import Keyring
from deskinlet.ledger import Ledger
from deskinlet.mail.tokens import Tokens, reply_headers
from deskinlet.mailboxes.readers import Readers
from deskinlet.operations.accepting import Receipt, accept, arrival_of
from deskinlet.operations.branches import Branches
from deskinlet.operations.imports import Import, ingest
from deskinlet.operations.scope import Operations
from deskinlet.operations.status import Status
from deskinlet.operations.tenants import Tenants, tenant_name
from deskinlet.pipeline.delivery import Pipeline
from deskinlet.pipeline.host import Host
from deskinlet.pipeline.plugins import installed_plugins
from deskinlet.progress import Progress, unseen
from deskinlet.settings import Settings
from deskinlet_hostapi import Authentication, Source
from deskinlet_hostapi.answers import check_conversation_id

if TYPE_CHECKING:
    from email.message import EmailMessage


class Inlet:
    def __init__(self, settings: Settings, plugins: Iterable[object], *, clock: Clock | None = None) -> None:
        """Takes exactly these plugins. Connects to nothing until it is used."""
        self.settings = settings
        self.clock = clock = clock or LedgerClock()
        self.host = host = Host(plugins, lambda: self.ledger.bridge)
        self.ledger = ledger = Ledger(self._database_opener(), clock, settings)

        keys = Keyring(settings.secret_keys)
        self._tokens = Tokens(keys.signing_keys)
        readers = Readers(ledger, settings, keys, clock)
        pipeline = Pipeline(ledger, host, self._tokens, clock, deliver_spam=settings.spam == "deliver")

        self.health = Health(ledger, host, settings, clock)
        self.jobs = Jobs(ledger, host, readers, pipeline, self.health)
        self._operations = partial(Operations, ledger, host, readers, self.jobs, self.health)
        self.operations = operations = self._operations(None)
        self.mailboxes, self.deliveries, self.sources = operations.mailboxes, operations.deliveries, operations.sources
        self.outgoing = operations.outgoing
        self.branches = Branches(ledger)
        self.tenants = Tenants(ledger, host, lambda name: self.for_tenant(name).mailboxes, self.health)

    @classmethod
    def from_env(cls, plugins: Iterable[object] = (), *, clock: Clock | None = None, **settings: Any) -> Self:
        """Read DESKINLET_* variables, with `settings` on top, and add `plugins` to those installed or named there."""
        read = Settings.read(**settings)
        return cls(read, [*installed_plugins(), *read.plugins, *plugins], clock=clock)

    @contextmanager
    def working(self) -> Iterator[None]:
        """Around each job and command: the host's context, with no transaction of the host's open."""
        with self.jobs.working(), self.ledger.bridge.lent_to_host():
            yield

    def migrate(self, progress: Progress = unseen) -> bool:
        """Create or upgrade the ledger's tables, and say whether anything changed."""
        with self.host.context():
            return self.ledger.schema.migrate(progress)

    def status(self) -> Status:
        return self.operations.status()

    def for_tenant(self, name: str) -> Operations:
        """`mailboxes`, `deliveries`, `outgoing`, `sources` and `status()`, which reach only this tenant's data."""
        return self._operations(tenant_name(name))

    def accept(
        self,
        data: bytes,
        source: str = "forwarded",
        *,
        id: str | None = None,
        tenant: str = "",
        recipient: str | None = None,
        authentication: Authentication | None = None,
        spam: bool = False,
        ours: Iterable[str] = (),
    ) -> Receipt:
        """Commit one mail for the workers to deliver. The same id, or without one the same mail, is taken once."""
        mail = arrival_of(data, recipient, authentication, spam=spam)
        if self.ledger.bridge.in_transaction():
            raise SetupError(
                "accept commits the mail, so it cannot run inside a transaction of the host's, which could still roll "
                "back. Commit or end that first; on Django, mark the view with transaction.non_atomic_requests."
            )
        return accept(self.ledger, self.jobs, mail, source, id, tenant_name(tenant), ours)

    def ingest(
        self,
        paths: Iterable[str | os.PathLike[str]] | str | os.PathLike[str],
        *,
        source: str,
        tenant: str | None = None,
        ours: Iterable[str] = (),
        progress: Progress = unseen,
    ) -> Import:
        """Accept and deliver .eml files, mboxes and Maildirs."""
        if isinstance(paths, str | os.PathLike):  # Read letter by letter, "/home" would begin with the whole disk.
            paths = [paths]
        with self.jobs.working():
            return ingest(self.ledger, self.jobs, self.clock, paths, source, tenant, ours, progress)

    def reply_headers(
        self,
        conversation_id: str,
        *,
        tenant: str = "",
        in_reply_to: str | None = None,
        references: Iterable[str] = (),
        auto_reply: bool = False,
        private: bool = False,
    ) -> dict[str, str]:
        """Headers for one outgoing mail, by which the answer to it finds this conversation.

        `private` is for mail to Agents: whatever answers it is for Agents only.
        """
        if not self.settings.mail_domain:
            raise SetupError("Reply tokens need DESKINLET_MAIL_DOMAIN. Set it to your mail's domain, like example.com.")
        token = self._tokens.mint(conversation_id, tenant=tenant, domain=self.settings.mail_domain, private=private)
        return reply_headers(token, in_reply_to=in_reply_to, references=references, auto_reply=auto_reply)

    def send(
        self,
        mail: "EmailMessage | bytes",
        conversation_id: str,
        *,
        source: str | Source,
        tenant: str = "",
        id: str | None = None,
        private: bool = False,
        auto_reply: bool = False,
    ) -> Receipt:
        """Queue a reply, which commits with the host's transaction. A worker sends it through its source.

        The same `id` within a tenant is the same reply, and is sent once.
        """
        from deskinlet.sending.outbox import Outbox  # Most hosts and commands never send.

        check_conversation_id(conversation_id)
        if isinstance(source, Source) and tenant in ("", source.tenant):
            tenant, source = source.tenant, source.name
        if not isinstance(source, str):
            raise DeskinletError("source is the name of one of that tenant's sources.")
        outbox = Outbox(self.ledger, self.host, self.settings, self.clock, self.reply_headers)
        key, new = outbox.send(
            mail, conversation_id, source, tenant_name(tenant), id, private=private, auto_reply=auto_reply
        )
        return Receipt(key=key, new=new)

    def _database_opener(self) -> Callable[[], Bridge]:
        url, hosts = self.settings.database_url, self.host.implementers("ledger_database")
        if url and hosts:
            raise SetupError(
                f"Both DESKINLET_DATABASE_URL and ledger_database in {hosts[0]} name a database. Keep one."
            )
        if hosts:
            bridges.prepare()
            return self.host.database
        if not url:
            raise SetupError("The ledger has no database. Implement ledger_database, or set DESKINLET_DATABASE_URL.")
        bridge = own_database(url)
        return lambda: bridge


def load_inlet() -> Inlet:
    """The Inlet that workers and commands use: what DESKINLET_APP's factory returns, or `Inlet.from_env()`."""
    name = os.environ.get("DESKINLET_APP")
    if not name:
        return Inlet.from_env()
    try:
        factory = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise SetupError(f"Cannot load DESKINLET_APP, which is written module:factory: {error}.") from error
    inlet = factory() if callable(factory) else None
    if not isinstance(inlet, Inlet):
        raise SetupError("DESKINLET_APP must name a function that takes no argument and returns an Inlet.")
    return inlet
