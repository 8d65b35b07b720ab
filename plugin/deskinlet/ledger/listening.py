"""Which process listens to which IMAP mailbox. A process holds all its leases under one id."""

from datetime import datetime

from deskinlet.ledger import duties
from deskinlet.ledger.sql import Sql
from deskinlet.ledger.statements import slot
from deskinlet.ledger.tables import DutyRow, MailboxRow, SourceRow

_MINE = (DutyRow.kind == "listen", DutyRow.lease == slot("lease"))
HELD = (
    DutyRow.select(DutyRow.source_id, MailboxRow.state, MailboxRow.failures, MailboxRow.credentials)
    .join(MailboxRow, on=MailboxRow.source_id == DutyRow.source_id)
    .where(*_MINE)
)
RENEW = DutyRow.update(free_at=slot("until")).where(*_MINE)
# A listener begins only after a poll has succeeded, so it never tries a password that was refused.
UNHEARD = (
    MailboxRow.select(MailboxRow, SourceRow)
    .join(SourceRow, on=SourceRow.id == MailboxRow.source_id)
    .where(SourceRow.kind == "imap", MailboxRow.state == "active", duties.is_free("listen", MailboxRow.source_id))
    .where(MailboxRow.failures == 0, MailboxRow.served == MailboxRow.requests)
    .limit(slot("limit"))
)


class ListeningRows:
    def __init__(self, sql: Sql, duty_rows: duties.Duties) -> None:
        self._sql = sql
        self._duties = duty_rows

    def held(self, lease_id: str) -> dict[int, MailboxRow]:
        """The mailboxes that a process has the lease of, each with its state, its failures and its credentials."""
        return {
            source_id: MailboxRow(state=state, failures=failures, credentials=credentials)
            for source_id, state, failures, credentials in self._sql.tuples(HELD, lease=lease_id)
        }

    def renew(self, lease_id: str, until: datetime) -> None:
        self._sql.run(RENEW, lease=lease_id, until=until)

    def unheard(self, limit: int) -> list[tuple[MailboxRow, SourceRow]]:
        """List the IMAP mailboxes that have no listener, and for which one may be started now."""
        return self._sql.pairs(UNHEARD, MailboxRow, SourceRow, limit=limit, **self._duties.times())
