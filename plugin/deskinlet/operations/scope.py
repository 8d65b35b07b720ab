"""`inlet.for_tenant`: the operations, bound to one tenant or to all."""

from deskinlet.jobs.health import Health
from deskinlet.jobs.runner import Jobs
from deskinlet.ledger import Ledger
from deskinlet.mailboxes.readers import Readers
from deskinlet.operations.deliveries import Deliveries
from deskinlet.operations.mailboxes import Mailboxes
from deskinlet.operations.outgoing import Outgoing
from deskinlet.operations.overview import Overview
from deskinlet.operations.sources import Sources
from deskinlet.operations.status import Status, read_status
from deskinlet.pipeline.host import Host


class Operations:
    """The operations on one tenant's data, or with a tenant of None on every tenant's."""

    def __init__(
        self, ledger: Ledger, host: Host, readers: Readers, jobs: Jobs, health: Health, tenant: str | None
    ) -> None:
        self.tenant = tenant
        self.now = readers.clock.now
        self.mailboxes = Mailboxes(ledger, readers, jobs, tenant)
        self.deliveries = Deliveries(ledger, host, readers, tenant)
        self.outgoing = Outgoing(ledger, readers.clock, tenant)
        self.sources = Sources(ledger, tenant)
        self.overview = Overview(ledger, health.checks, readers.settings, tenant)
        self._ledger = ledger
        self._health = health

    def status(self) -> Status:
        return read_status(self._ledger, self._health, self.tenant)
