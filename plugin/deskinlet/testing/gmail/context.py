"""What every part of one simulator shares: the clock, the quirks and a lock."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from deskinlet.testing.base import Shared


@dataclass(slots=True, kw_only=True)  # With slots a misspelt switch raises, rather than testing nothing.
class Quirks:
    """What Google leaves unsaid, or says two ways. A client has to be right for every setting."""

    # How history is read
    history_labels: Literal["absent", "then", "now"] = "then"  # As of the record, as they are now, or none.
    history_page_size: int = 500
    empty_history_pages: bool = False  # One follows each page of records.
    head_moves_between_pages: bool = True  # Otherwise a walk ends at the head of its first page.
    lagging_head_runs_ahead: bool = False  # It passes records that are not shown yet.

    # How history is written: these leave earlier records as they are
    first_history_id: int = 1000
    history_lag: float = 0  # New records show this many seconds late.
    repeat_history_ids: bool = False  # Each new message is in two records.
    send_as_label_event: bool = False  # A send shows only as SENT being added.
    self_mail_in_two_records: bool = False  # It is added as SENT, and then gains INBOX.
    unspam_adds_message: bool = False  # Leaving Spam or Trash adds the message again.

    # Messages
    dated_by_sender: bool = False  # internalDate and search go by the Date header, as in real captures.
    ids_shared_across_mailboxes: bool = False  # Each mailbox uses the same run of ids.
    padded_raw: bool = True  # Otherwise no "=" ends `raw`.
    scheduled_labels: tuple[str, ...] = ()  # Those of a mail that waits to be sent.
    scheduled_future_date: bool = True  # Otherwise it is dated now.
    scheduled_send_changes_id: bool = False  # The sent copy is a new message.

    # Search
    list_page_size: int = 500
    inclusive_search_bounds: bool = False  # after: and before: include their own second.
    offset_page_tokens: bool = False  # Pages shift as mail comes and goes.

    # Watches and pushes
    renewal_needs_stop: bool = False  # Renewing a live watch clashes.
    stop_replies_204: bool = True  # Otherwise 200 with {}.
    one_push_per_second: bool = False  # Google drops the excess. Off, since a manual clock stands still.
    numeric_push_id: bool = True  # Otherwise a string.
    urlsafe_push_data: bool = False  # Unpadded base64url.
    push_address_upper_case: bool = False

    # Replies
    sliding_quota_window: bool = True  # Otherwise the quota resets on the minute.
    error_details: bool = False  # Errors carry `status` and `details`.
    gzip: bool = True  # From 4 KB.


Context = Shared[Quirks]


def stamp(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
