"""The ledger's tables. The models are bound to no database: `Sql` runs each query on the right one."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any, ClassVar, Literal, cast
from urllib.parse import unquote

from peewee import (
    SQL,
    BigAutoField,
    BigIntegerField,
    BooleanField,
    CharField,
    CompositeKey,
    Field,
    IntegerField,
    Model,
    TextField,
)

from deskinlet.arrival import Flag
from deskinlet.clock import EPOCH
from deskinlet.mail.verdicts import RECEIVERS
from deskinlet_hostapi import Authentication, Source, SourceKind

State = Literal["listed", "accepted", "stored", "suppressed", "dead", "gone"]
WorkKind = Literal["fetch", "deliver", "tidy", "send", "file", "tell"]
DutyKind = Literal["tidy", "send", "listen"]
MILLISECOND = timedelta(milliseconds=1)

# Listed mail is fetched from the lowest number up. A scan adds an offset to its number, so the oldest goes first.
LIVE_PRIORITY = 0
RETRY_PRIORITY = 1
RECOVERED_PRIORITY = 2**40
BACKFILL_PRIORITY = 2**41
ANY_PRIORITY = 2**62


def to_stored(value: object) -> object:
    return (value - EPOCH) // MILLISECOND if isinstance(value, datetime) else value


def to_moment(milliseconds: int) -> datetime:
    return EPOCH + MILLISECOND * int(milliseconds)


class MomentField(Field):
    """Milliseconds since 1970 UTC, which no driver or server reads in a zone of its own."""

    field_type = "BIGINT"

    def db_value(self, value: object) -> object:
        return to_stored(value)

    def python_value(self, value: int | None) -> datetime | None:
        return None if value is None else to_moment(value)


class LongTextField(Field):
    """Text of any length. MySQL's TEXT ends at 64 KB, which a cursor over many folders can pass."""

    field_type = "LONG_TEXT"


class WordField(Field):
    """Text that sorts by code point, so that words with one beginning stand together.

    PostgreSQL would sort by language.
    """

    field_type = "WORD"


class IdField(BigAutoField):
    """An id that is never given out again, so that nothing meant for a deleted row reaches a new one.

    Only SQLite would reuse ids, and the migrations create its tables so that it does not.
    """


class BytesField(Field):
    field_type = "BLOB"


def moment() -> Field[datetime]:
    return MomentField()


def optional_moment() -> Field[datetime | None]:
    return MomentField(null=True)


def switch() -> Field[bool]:
    return BooleanField(default=False, constraints=[SQL("DEFAULT FALSE")])


class Table(Model):
    _meta: ClassVar[Any]  # type: ignore[misc]

    # These two options make a commit write fewer pages, on the databases that have them.
    SPARSE_INDEXES: ClassVar[tuple[tuple[str, ...], ...]] = ()
    """Indexes that leave out the rows whose first column is NULL."""
    WITHOUT_ROWID: ClassVar[bool] = False
    """Whether SQLite keeps the rows in the index of their key, and not beside it."""

    class Meta:
        legacy_table_names = False

        @staticmethod
        def table_function(model: type) -> str:
            return "deskinlet_" + model.__name__.removesuffix("Row").lower()

    def differing(self, columns: Mapping[str, object]) -> dict[str, object]:
        """Return those of the columns whose values are not this row's."""
        own = self.__data__
        return {name: value for name, value in columns.items() if value != own[name]}

    def update_from(self, columns: Mapping[str, object]) -> None:
        """Keep this object in step with what was written to its row."""
        self.__data__.update(columns)


class SchemaRow(Table):
    id = IntegerField(primary_key=True)
    version = IntegerField()


class MigrationRow(Table):
    """How far the migration to a version has come. There is no row once it has ended."""

    version = IntegerField(primary_key=True)
    step = IntegerField()
    position = BigIntegerField()


class SourceRow(Table):
    NO_MAILBOXES = ("relay", "import", "api")
    PUSHED = ("relay", "api")

    id: Field[int] = IdField()
    namespace = CharField(32, unique=True)  # Derived from kind and name, so keys survive a restore.
    kind = CharField(16)
    name = CharField(255)
    renamed_to = CharField(255, null=True)  # A mailbox's address, once it differs from the name.
    tenant = CharField(255, index=True)
    trusted_server = CharField(255, null=True)  # Whose Authentication-Results an operator believes.
    ours = TextField(null=True)  # The addresses and domains that an operator added.
    lease = CharField(32, null=True)  # Held while delivering.
    free_at = moment()  # When the lease lapses, or a TryLater ends.
    served_at = optional_moment()  # When it last had its turn.
    deleting = switch()  # Its tenant is being deleted.
    has_erased = switch()  # Some of its mail was erased, and must not come back under a new id.
    tidy_action = CharField(16, null=True, index=True)
    tidy_folder = TextField(null=True)
    tidy_after = BigIntegerField(null=True)  # How many milliseconds after storing a mail is tidied.

    @property
    def value(self) -> Source:
        return Source(self.name, kind=cast(SourceKind, self.kind), tenant=self.tenant)

    @property
    def is_mailbox(self) -> bool:
        return self.kind not in self.NO_MAILBOXES

    @property
    def is_pushed(self) -> bool:
        """Whether its mail is handed in one at a time, with an envelope, and dated by our own clock.

        That is so for a branch and for `accept`. It has nothing to do with a provider's pushes.
        """
        return self.kind in self.PUSHED

    @property
    def held_until(self) -> datetime:
        """When the host's TryLater ends. That lies in the past for a source that is not held."""
        return EPOCH if self.lease else self.free_at

    @property
    def receiver(self) -> str | None:
        """The server whose Authentication-Results are believed."""
        return self.trusted_server or RECEIVERS.get(self.kind)

    def key(self, provider_id: str) -> str:
        return f"{self.namespace}-{provider_id}"


class DeliveryRow(Table):
    """The record of one mail. While it is `listed` or `accepted`, it also has a row in the queue."""

    SPARSE_INDEXES = (("purge_from",), ("conversation_hash", "received_at"))

    id: Field[int] = IdField()
    source_id = BigIntegerField()
    provider_id = CharField(64)
    locator = TextField(null=True)
    state = CharField(16)
    reason = CharField(255, null=True)
    vetoed = switch()  # The reason for suppressing it is in the host's words.
    origin = CharField(16)
    labels = TextField(default="")  # The provider's own words.
    flags = CharField(32, default="", constraints=[SQL("DEFAULT ''")])  # What the labels mean to us.
    received_at = moment()
    recorded_at = moment()
    settled_at = optional_moment()

    digest = CharField(64, null=True)  # Outlives the bytes, to tell a repeat from other mail with the same id.
    size = BigIntegerField(null=True)  # None while no bytes are kept.
    purge_from = optional_moment()  # Retention counts from here. None for bytes that must stay.
    not_before = optional_moment()  # Older mail is unwanted. Its age may be known only once it is fetched.
    scan_id = BigIntegerField(null=True, index=True)

    attempts = IntegerField(default=0)  # Until it is settled, the queue counts them.
    error = TextField(null=True)
    cause = CharField(24, null=True)  # The error's id, which begins with that of its class and place.
    released = BooleanField(default=False)
    replayed = BooleanField(default=False)
    erased = switch()
    tidied = CharField(32, default="", constraints=[SQL("DEFAULT ''")])  # The tidying actions already tried.

    author = CharField(320, null=True)
    author_name = TextField(null=True)
    reply_address = CharField(320, null=True)
    reply_name = TextField(null=True)
    date = optional_moment()  # What the mail says, which may be anything.
    subject = TextField(null=True)
    subject_folded = TextField(null=True)  # SQLite folds the case of ASCII letters only.
    message_id = TextField(null=True)
    message_hash = CharField(24, null=True, index=True)
    trace = CharField(24, null=True)  # A hash of its Received lines. None for mail that version 2 settled.
    resent_at = optional_moment()
    participant_hashes = TextField(default="")
    reply_to_hashes = TextField(default="")
    dmarc_failed = BooleanField(default=False)
    envelope = CharField(320, null=True)  # The envelope's recipient, where the transport tells.
    verdicts = CharField(64, null=True)  # SPF, DKIM and DMARC, where the caller of `accept` vouches for them.
    delivered_to = CharField(320, null=True)
    desk_in = CharField(2, null=True)  # "to" or "cc", where a desk address stands there.
    outgoing = switch()  # An Agent sent it from the mailbox, and it did not go to store_conversation.

    basis = CharField(16, null=True)
    private = CharField(8, null=True)
    conversation_id = CharField(64, null=True)
    conversation_hash = CharField(24, null=True)
    entry_id = CharField(255, null=True)

    class Meta:
        indexes = (
            (("source_id", "provider_id"), True),
            (("received_at", "id"), False),
            (("state", "received_at", "id"), False),
            (("source_id", "received_at", "id"), False),
            (("author", "received_at"), False),
            (("reply_address", "received_at"), False),
        )

    @property
    def label_set(self) -> frozenset[str]:
        return frozenset(map(unquote, self.labels.split()))

    @property
    def authentication(self) -> Authentication | None:
        if self.verdicts is None:
            return None
        spf, dkim, dmarc = (each or None for each in self.verdicts.split(" "))
        return Authentication(spf, dkim=dkim, dmarc=dmarc)

    @property
    def flag_set(self) -> frozenset[Flag]:
        return cast(frozenset[Flag], frozenset(self.flags.split()))


class WorkRow(Table):
    """One piece of pending work. The row is deleted when the work is settled.

    `subject_id` is the id of a delivery for `fetch`, `deliver` and `tidy`, of a reply for `send` and `file` (in Sent),
    and of a reply's event for `tell`.
    """

    WITHOUT_ROWID = True

    kind = CharField(16)
    subject_id = BigIntegerField()
    source_id = BigIntegerField()
    priority = BigIntegerField()
    position = moment()  # Within a priority, the earliest goes first.
    queued_at = moment()
    due_at = moment()

    claim = CharField(32, null=True)
    attempts = IntegerField(default=0)
    lapses = IntegerField(default=0)  # Claims in a row whose worker died or stalled.
    begun = switch()  # A try has passed the point from which it may have had its effect.

    failures = IntegerField(default=0)
    failing_since = optional_moment()
    held_since = optional_moment()  # Since when it has been told to try later.
    failed_at = optional_moment()  # When it last failed, or was told to try later.
    passed_at = optional_moment()  # When other work of its tenant first succeeded while this was failing.

    class Meta:
        primary_key = CompositeKey("kind", "subject_id")
        indexes = ((("kind", "source_id", "priority", "position", "subject_id"), False),)

    @property
    def place(self) -> tuple[datetime, int]:
        return self.position, self.subject_id


class DutyRow(Table):
    """The lease and the failures of one of a source's duties: tidying, sending or listening."""

    kind = CharField(16)
    source_id = BigIntegerField()
    lease = CharField(32, null=True)
    free_at = moment()  # When the lease lapses, or a rest ends.
    failures = IntegerField(default=0)
    failing_since = optional_moment()
    error = TextField(null=True)

    class Meta:
        primary_key = CompositeKey("kind", "source_id")


class ChunkRow(Table):
    delivery_id = BigIntegerField()
    position = IntegerField()
    data = BytesField()

    class Meta:
        primary_key = CompositeKey("delivery_id", "position")


class EventRow(Table):
    """One line of a delivery's story."""

    id = BigAutoField()
    delivery_id = BigIntegerField(index=True)
    at = moment()
    kind = CharField(32)
    claim = CharField(32, null=True)
    cause = CharField(24, null=True)  # The id of the error's group, and not of its cause.
    detail = TextField(null=True)


class CitationRow(Table):
    """An id that a mail cites, which may belong to a mail still on its way, or the mail's `sibling_hash`."""

    message_hash = CharField(24)
    delivery_id = BigIntegerField(index=True)

    class Meta:
        primary_key = CompositeKey("message_hash", "delivery_id")


class WordRow(Table):
    """A word of a mail. A search for any beginning of the word finds the mail."""

    delivery_id = BigIntegerField()
    word = WordField()

    class Meta:
        primary_key = CompositeKey("delivery_id", "word")
        indexes = ((("word", "delivery_id"), False),)


class CopyRow(Table):
    """A mail that went to the host, under the hash that it shares with its copies.

    Two workers with copies in hand try to insert the same position, and only one can.
    """

    WITHOUT_ROWID = True

    copy_hash = CharField(32)
    position = BigIntegerField()
    delivery_id = BigIntegerField(index=True)
    bound_for = CharField(64, null=True)  # The conversation that it named, before any redirect.

    class Meta:
        primary_key = CompositeKey("copy_hash", "position")


class RedirectRow(Table):
    """The conversation that the host chose in the place of another, for one person at one source."""

    tenant = CharField(255)
    old_id = CharField(64)
    source_id = BigIntegerField()  # 0 in the redirects of version 1, which hold for everybody.
    person = CharField(24)
    new_id = CharField(64)

    class Meta:
        primary_key = CompositeKey("tenant", "old_id", "source_id", "person")


class RecipientRow(Table):
    """An address that an envelope has named, and that is a desk address from then on."""

    tenant = CharField(255)
    address = CharField(320)

    class Meta:
        primary_key = CompositeKey("tenant", "address")


class DeletedTenantRow(Table):
    """A tenant that was deleted. Its reply tokens are still about, so its name must not pass to somebody else."""

    name_hash = CharField(64, primary_key=True)


class MailboxRow(Table):
    source_id = BigIntegerField(primary_key=True)
    address = CharField(255, index=True)  # Follows a rename; the source's name does not.
    identified_at = moment()  # When the provider last confirmed the address.
    state = CharField(16)
    pause_reason = CharField(32, null=True)
    credentials = TextField(null=True)
    access_token = TextField(null=True)
    connect_options = TextField(null=True)  # The options of `mailbox connect`, without secrets.

    start = moment()
    exact_start = BooleanField()
    cursor: Field[str] = LongTextField()
    next_cursor: Field[str | None] = LongTextField(null=True)  # The cursor once the listed mail is fetched.
    synced_through = moment()
    incomplete_since = optional_moment()  # Since when mail is listed while a folder has yet to be read.
    unread_folders: Field[str | None] = LongTextField(null=True)  # As JSON: each one's name, and why.
    may_modify = switch()  # Google or Microsoft has granted the right to tidy.
    largest_reply = BigIntegerField(null=True)  # In bytes. None if it was not connected for sending.

    lease = CharField(32, null=True)
    free_at = moment()  # When the lease lapses, or a back-off ends.
    revision = BigIntegerField(default=0)  # Each write raises it, since MySQL counts only rows that change.
    scheduled_at = optional_moment()  # When the due times were set. If it lies ahead, that clock was wrong.
    due_at = moment()
    requests = BigIntegerField(default=0)  # How many polls were asked for, as by pushes.
    served = BigIntegerField(default=0)  # How many of those requests a poll has answered.
    poll_at = moment()
    spent_units = TextField(default="[]")

    failures = IntegerField(default=0)
    failing_since = optional_moment()
    error = TextField(null=True)
    blocked = BooleanField(default=False)  # The error is one that only a person can mend.

    renew_at = moment()
    watch_expires_at = optional_moment()
    watch_error = TextField(null=True)
    last_push_at = optional_moment()
    unpushed_since = optional_moment()  # When a poll found mail that no push had announced.

    audit_at = moment()
    last_audit_at = optional_moment()
    last_audit_found = IntegerField(default=0)

    class Meta:
        indexes = (
            (("state", "due_at"), False),
            (("state", "pause_reason"), False),
            (("state", "scheduled_at"), False),
            (("state", "failing_since"), False),
            (("state", "watch_expires_at", "renew_at"), False),
            (("state", "unpushed_since"), False),
            (("state", "last_audit_found"), False),
        )


class ScanRow(Table):
    STAGES = ("listing", "rechecking", "fetching", "done")

    id: Field[int] = IdField()
    source_id = BigIntegerField()
    kind = CharField(16)
    stage = CharField(16)
    since = moment()
    until = optional_moment()
    started_at = moment()
    head: Field[str | None] = LongTextField(null=True)
    page_token: Field[str | None] = LongTextField(null=True)
    seen = BigIntegerField(default=0)
    found = BigIntegerField(default=0)

    class Meta:
        indexes = ((("source_id", "stage"), False),)


class BranchRow(Table):
    source_id = BigIntegerField(primary_key=True)
    token_hash = CharField(64, null=True, unique=True)
    issued_at = moment()


class TallyRow(Table):
    """How often something happened in one hour, so that no report has to count deliveries."""

    hour = moment()
    source_id = BigIntegerField()  # 0 for the installation, and -1 for the sum over all sources.
    name = CharField(32)
    count = BigIntegerField()

    class Meta:
        primary_key = CompositeKey("hour", "source_id", "name")
        indexes = ((("name", "hour"), False),)


class PeriodicRow(Table):
    name = CharField(16, primary_key=True)
    due_at = moment()
    ran_at = optional_moment()


class AlertRow(Table):
    code = CharField(32)
    source_id = BigIntegerField()  # 0 for the installation.

    class Meta:
        primary_key = CompositeKey("code", "source_id")
