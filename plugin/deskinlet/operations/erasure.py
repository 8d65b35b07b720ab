"""Decides which mail goes when a person is erased: theirs, ours to them, and the reports on that."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, reduce
from operator import or_
from typing import Any

from deskinlet.ledger import Ledger, repairs, states
from deskinlet.ledger.contents import BytesGone, stored_address
from deskinlet.ledger.records import written_by
from deskinlet.ledger.tables import DeliveryRow
from deskinlet.mail import LimitExceeded, parse, recipients_of
from deskinlet.mail.ours import Ours
from deskinlet.text import short_hash, spellings


def erasable(ledger: Ledger, address: str, tenant: str | None) -> tuple[Any, Callable[[DeliveryRow], bool]]:
    """Select the mail that may concern this person, as near as SQL can tell, and build the test of whether one does."""
    tenant_of = cache(lambda source_id: ledger.sources.get(source_id).tenant)
    ours_of = cache(lambda source_id: ledger.desks.of(ledger.sources.get(source_id)).ours)
    joined = ledger.repairs.conversations(repairs.within(written_by(address), None, tenant))
    conversations = {(tenant_of(source_id), conversation_id) for source_id, conversation_id in joined}
    theirs = written_by(address) | repairs.maybe_unread_report() | repairs.reports_in({id for _, id in conversations})
    candidates = repairs.within(reduce(or_, map(repairs.ours_to, spellings(address)), theirs), None, tenant)
    addresses = spellings(address)

    def names_them(row: DeliveryRow) -> bool:
        return any(short_hash(each) in row.participant_hashes for each in addresses)

    def is_ours_to_them(row: DeliveryRow) -> bool:
        return _is_ours(row, ours_of(row.source_id)) and (
            names_them(row) or not addresses.isdisjoint(recipients_of(ledger.contents.opening(row.id)))
        )

    def reports_on_them(row: DeliveryRow) -> bool:
        if row.private == "bounce" and names_them(row):
            return True
        with suppress(BytesGone, LimitExceeded):
            mail = parse(ledger.contents.read(row), key="", ours=ours_of(row.source_id), receiver=None)
            # A complaint often hides who complained. Then the conversation that it joined has to tell.
            is_hidden = mail.report is not None and mail.report.kind == "complaint" and not mail.report.recipients
            is_in_theirs = (tenant_of(row.source_id), row.conversation_id) in conversations
            return not addresses.isdisjoint(mail.reported_to) or (is_hidden and is_in_theirs)
        return False

    def concerns(row: DeliveryRow) -> bool:
        theirs = any(stored_address(each) in (row.author, row.reply_address) for each in addresses)
        return theirs or is_ours_to_them(row) or reports_on_them(row)

    return candidates, concerns


def _is_ours(row: DeliveryRow, ours: Ours) -> bool:
    """Whether the desk wrote a mail. A contact form writes From as the desk too, but not Reply-To."""
    marked = row.reason in states.WRITTEN_HERE or bool(row.flag_set & {"sent", "draft"})
    return marked or all(ours.is_desk(each or "") for each in (row.author, row.reply_address))
