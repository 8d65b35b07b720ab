"""Which account a mailbox is. Accounts get renamed, and Gmail tells no id for one but its address."""

from contextlib import suppress
from datetime import timedelta
from functools import partial
from hashlib import sha256

from deskinlet.gmail import faults
from deskinlet.gmail.client import Gmail, Google
from deskinlet.ledger import Ledger
from deskinlet.ledger.mailboxes import MailboxLease
from deskinlet.ledger.tables import MailboxRow

CHECK_EVERY = timedelta(hours=1)
MAILS_TO_COMPARE = 5


class ConnectedTwice(Exception):
    pass


def same_address(one: str, other: str) -> bool:
    return len({address.lower().replace("@googlemail.com", "@gmail.com") for address in (one, other)}) == 1


def follow_rename(ledger: Ledger, google: Google, gmail: Gmail, lease: MailboxLease) -> None:
    """Pushes name the account's current address, and its old one may be given to another account."""
    mailbox = lease.mailbox
    try:
        address, _ = gmail.profile()
    except faults.Unavailable:
        return
    renamed = {}
    if address != mailbox.address:
        holder = ledger.mailboxes.find(address)
        if holder and holder.source_id != mailbox.source_id and holder.address == address:
            raise ConnectedTwice
        renamed = {"address": address, "credentials": google.credentials_for(mailbox, address)}
    ledger.mailboxes.write(lease, identified_at=google.clock.now(), **renamed)


def is_account_of(ledger: Ledger, google: Google, gmail: Gmail, mailbox: MailboxRow) -> bool:
    """Whether an account holds one of the mailbox's latest mails, under the same id and with the same bytes."""
    for provider_id, digest in ledger.mailboxes.latest_digests(mailbox.source_id, MAILS_TO_COMPARE):
        with suppress(faults.Missing):
            if sha256(google.patiently(partial(gmail.fetch, provider_id, background=False)).data).hexdigest() == digest:
                return True
    return False
