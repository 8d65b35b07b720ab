"""What every part of one simulator shares: the clock, the quirks and a lock."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from deskinlet.testing.base import Shared

DIRECTORY = "5d1ec700-0000-4000-8000-000000000001"
CLIENT_ID = "c11e9700-0000-4000-8000-000000000002"
CLIENT_SECRET = "simulated~secret"


@dataclass(slots=True, kw_only=True)  # With slots a misspelt switch raises, rather than testing nothing.
class Quirks:
    """What Microsoft leaves unsaid, or its users have reported. A client has to be right for every setting."""

    # Delta
    has_delta: bool = True  # Otherwise delta answers 400.
    delta_page_size: int = 512
    delta_newest_first: bool = True
    delta_lag: float = 0  # Changes show this many seconds late.
    bare_delta_entries: bool = False  # An entry has only its id.
    delta_omits: tuple[str, ...] = ()  # An entry lacks these properties.
    empty_delta_pages: bool = False  # An empty page comes before each page.
    replays_changes: bool = False  # Each change comes in two rounds.
    # Mail that is moved into a folder may come twice in one page, or under immutable ids not at all.
    moved_in_mail: Literal["once", "twice", "missed"] = "once"
    live_links: int = 1000  # Each folder keeps this many links alive, and older ones die.
    links_work_twice: bool = True  # Otherwise a link dies when it is used.
    reset: tuple[int, str] = (410, "SyncStateNotFound")  # A dead link gets this answer. Only a 410 has a Location.
    filter_cap: int = 5000  # A filtered delta ends after this many messages.
    filter_cap_is_silent: bool = True  # Otherwise it refuses.
    filter_caps_later_rounds: bool = False
    filter_hides_moved_in_mail: bool = True  # Otherwise older mail that is moved in passes the filter.

    # Listings
    list_page_size: int = 1000
    lists_junk_and_drafts: bool = True  # The listing of the whole mailbox includes them.
    pages_shift: bool = True  # A deletion in mid-walk hides a message.
    listing_ends_after: int | None = None  # No nextLink comes after this many messages.
    link_origin: str | None = None  # Links name this scheme and host.
    groups_are_mailboxes: bool = False  # A group can be read.
    filing_is_a_modification: bool = True  # Otherwise mail that is moved or imported keeps its lastModifiedDateTime.
    lists_outside_the_root: bool = False  # The listing of the whole mailbox has folders that Outlook does not show.

    # Folders
    # With "unlisted", Graph shows the folders of the recoverable items, but refuses to list their mail.
    recoverable_items: Literal["open", "unlisted", "denied"] = "open"
    finds_deleted_mail: bool = True  # Otherwise mail among the recoverable items answers 404.
    folder_delta_has_hidden: bool = False

    # Ids
    id_length: int = 68
    ids_differ_only_in_case: bool = False  # Ids come in pairs that differ only in the case of one letter.
    restore_changes_id: bool = True
    sent_draft_changes_id: bool = False

    # MIME
    # $value gives a mail a new boundary. With "alike" it is the same at each call, and with "anew" it differs.
    rebuilt_mime: Literal["never", "alike", "anew"] = "alike"
    largest_mail: int = 150 * 2**20  # `receive` refuses more.
    basic_reads_mime: bool = False  # Mail.ReadBasic is enough for $value.
    encrypted_as_wrapper: bool = True  # Otherwise encrypted mail is readable.
    authserv_id: bool = False  # Authentication-Results opens with "mx.microsoft.com 1;".
    renames_senders_results: bool = True  # Otherwise a sender's own Authentication-Results keeps its name.
    stamps_inside_mail: bool = True  # Exchange adds its headers to such mail. The next two switches work alike.
    stamps_imported_mail: bool = False
    stamps_sent_mail: bool = False
    mime_send_keeps_message_id: bool = True

    # Subscriptions and pushes
    subscription_minutes: int = 10080
    duplicate_subscriptions: bool = False  # Otherwise a second one gets a 409.
    validation_tokens: bool = False  # Pushes carry validation tokens.
    push_lag: float = 0  # Pushes come this many seconds late.
    slow_answer_seconds: float = 3  # A slower webhook has its pushes delayed, then dropped.

    # Throttling
    retry_after: bool = True
    throttles_with_503: bool = False  # Otherwise the status is 429.
    refused_calls_count: bool = True  # Refused calls count against the limit too.

    # Sign-in
    secret_days: int = 730
    application_refresh_token: bool = False  # The application gets a refresh token, which is of no use.
    readable_tokens: bool = True  # Otherwise access tokens are no JWTs.
    limit_lag: float = 0  # `limit_to` takes effect after this many seconds.
    limited_token_has_role: bool = False  # After `limit_to`, a token still shows Mail.Read.


Context = Shared[Quirks]


def stamp(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
