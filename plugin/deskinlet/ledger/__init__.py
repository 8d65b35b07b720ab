"""The ledger: the record of every mail, the queue of pending work, and every SQL statement that Deskinlet makes."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from deskinlet.clock import Clock
from deskinlet.database import Bridge
from deskinlet.ledger.branches import BranchRows
from deskinlet.ledger.causes import Causes
from deskinlet.ledger.claims import Claims
from deskinlet.ledger.contents import Contents
from deskinlet.ledger.copies import CopyRows
from deskinlet.ledger.desks import Desks
from deskinlet.ledger.duties import Duties
from deskinlet.ledger.erasures import Erasures
from deskinlet.ledger.health import HealthRows
from deskinlet.ledger.host_failures import HostFailureRows
from deskinlet.ledger.intake import Intake
from deskinlet.ledger.listening import ListeningRows
from deskinlet.ledger.mailboxes import MailboxRows
from deskinlet.ledger.migrations import Schema
from deskinlet.ledger.periodic import Periodic
from deskinlet.ledger.queue import Queue
from deskinlet.ledger.records import Records
from deskinlet.ledger.redirects import Redirects
from deskinlet.ledger.repairs import Repairs
from deskinlet.ledger.replies import Replies
from deskinlet.ledger.reply_records import ReplyRecords
from deskinlet.ledger.reply_states import ReplyStates
from deskinlet.ledger.scans import ScanRows
from deskinlet.ledger.sources import SourceRows
from deskinlet.ledger.sql import Sql
from deskinlet.ledger.tables import SchemaRow
from deskinlet.ledger.tallies import Tallies
from deskinlet.ledger.tenants import TenantRows
from deskinlet.ledger.threads import Threads
from deskinlet.ledger.tidying import TidyRows
from deskinlet.ledger.transitions import Transitions
from deskinlet.settings import Settings


class Ledger:
    def __init__(self, connect: Callable[[], Bridge], clock: Clock, settings: Settings) -> None:
        """Build the ledger's parts. Nothing connects until the first statement, before which the schema is checked."""
        lease_seconds = settings.lease_seconds
        self._unchecked = Sql(connect, clock, lease_seconds)
        self.schema = Schema(self._unchecked, settings.mail_domain)
        self._sql = sql = Sql(self.schema.checked, clock, lease_seconds)

        self.sources = sources = SourceRows(sql, clock)
        self.tenants = TenantRows(sql)
        self.desks = desks = Desks(sql, clock, settings.mail_domain)
        self.mailboxes = MailboxRows(sql, clock, sources)
        self.branches = BranchRows(sql, clock)
        self.periodic = Periodic(sql, clock)
        self.tallies = Tallies(sql, clock)

        self.queue = queue = Queue(sql, clock, lease_seconds)
        self.duties = duties = Duties(sql, clock, lease_seconds)
        self.tidying = tidying = TidyRows(sql, clock, queue, duties)
        self.listening = ListeningRows(sql, duties)
        self.claims = claims = Claims(sql, clock, queue, self.tallies)
        transitions = Transitions(sql, queue)
        self.contents = contents = Contents(sql)
        self.erasures = erasures = Erasures(sql, clock, contents, transitions, tidying)
        self.intake = Intake(sql, clock, sources, desks, contents, erasures, queue, claims, transitions)
        self.scans = ScanRows(sql, clock)
        self.threads = Threads(sql, transitions)
        self.copies = CopyRows(sql)
        self.redirects = Redirects(sql)

        self.replies = replies = Replies(sql, clock, queue)
        self.reply_states = ReplyStates(sql, clock, queue, replies, self.tallies)
        self.reply_records = ReplyRecords(sql, queue)

        self.records = Records(sql, queue)
        self.causes = Causes(sql)
        self.repairs = Repairs(sql, clock, transitions)
        self.health = HealthRows(sql)
        self.host_failures = HostFailureRows(sql)

    @property
    def bridge(self) -> Bridge:
        return self._unchecked.bridge

    def transaction(self) -> AbstractContextManager[object]:
        return self._sql.transaction()

    def write_first(self) -> None:
        """Take SQLite's write lock now, if a host's transaction is open, by an update that changes no row.

        SQLite does not wait for the lock in a transaction that has read before it writes, but fails at once.
        """
        if self._unchecked.is_sqlite and self.bridge.in_transaction():
            self._unchecked.update(SchemaRow, {"id": -1}, version=0)
