"""Which account a mailbox is. Accounts get renamed, and Gmail tells no id for one but its address."""

from contextlib import suppress
from datetime import timedelta
from functools import partial
from hashlib import sha256

from deskinlet.gmail import faults
from deskinlet.gmail.client import Gmail
from deskinlet.gmail.google import Google
from deskinlet.ledger import Ledger
from deskinlet.ledger.mailboxes import MailboxLease
from deskinlet.ledger.tables import EPOCH, MailboxRow
from deskinlet.text import account_of

CHECK_EVERY = timedelta(hours=1)
MAILS_TO_COMPARE = 5


class ConnectedTwice(Exception):
    pass


def same_address(one: str, other: str) -> bool:
    return account_of(one) == account_of(other)


def follow_rename(ledger: Ledger, google: Google, gmail: Gmail, lease: MailboxLease) -> None:
    """Pushes name the account's current address, and its old one may be given to another account."""
    mailbox = lease.mailbox
    try:
        address, _ = gmail.profile()
    except faults.Unavailable:
        return
    if ledger.mailboxes.is_taken(address, mailbox.source_id):
        raise ConnectedTwice
    with ledger.transaction():
        ledger.mailboxes.write(lease, identified_at=google.clock.now())
        if address != mailbox.address:
            # Disconnecting a twin under the new address will have stopped the account's one watch.
            ledger.mailboxes.write(lease, credentials=google.credentials_for(mailbox, address), renew_at=EPOCH)
            ledger.mailboxes.rename(mailbox.source_id, address)


def is_account_of(ledger: Ledger, google: Google, gmail: Gmail, mailbox: MailboxRow) -> bool:
    """Whether an account holds one of the mailbox's latest mails, under the same id and with the same bytes."""
    for provider_id, digest in ledger.mailboxes.latest_digests(mailbox.source_id, MAILS_TO_COMPARE):
        with suppress(faults.Missing):
            if sha256(google.patiently(partial(gmail.fetch, provider_id, background=False)).data).hexdigest() == digest:
                return True
    return False
