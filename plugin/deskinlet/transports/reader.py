"""What the mailbox engine asks of a provider. Nothing that it asks changes a mailbox's mail."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

from deskinlet.arrival import Arrival, Flag
from deskinlet.errors import Fault
from deskinlet.mail.limits import MAX_BYTES

Credentials = dict[str, Any]
Right = Literal["modify", "send"]
"""What a mailbox may be connected for beside reading. Gmail's and Microsoft's credentials list theirs as "rights"."""

# Only a new mailbox needs to know what is present, and its start is never further back.
PRESENT_AT_MOST = timedelta(hours=2)


class Filing(NamedTuple):
    flags: frozenset[Flag] = frozenset()
    labels: frozenset[str] = frozenset()


class Ref(NamedTuple):
    id: str
    """At most 64 characters, and the same wherever in the mailbox the mail is moved."""
    locator: str = ""
    """Where it is now, if the id does not say. The ledger keeps it for `fetch`."""
    filed: Filing = Filing()
    left: Filing | None = None
    """What no longer holds of it. None where `filed` is all there is."""
    received_at: datetime | None = None
    """When it arrived, if the listing tells that."""


class Profile(NamedTuple):
    address: str
    cursor: str
    """Where the changes stand at this moment."""
    present: Sequence[Ref] = ()
    """Mail since `Account.start` that is there already, if a move would make the changes show it as added."""


class Changes(NamedTuple):
    added: Sequence[Ref]
    moved: Sequence[Ref]
    """These matter if the ledger has them, or if they are dated after the start and no scan has found them."""
    cursor: str | None
    """Where the changes stand after this page, or None if a walk cannot be taken up from there."""
    last: bool
    """A walk that ends without its last page goes on in the next job, once the host has what came so far."""
    incomplete: bool = False
    """Mail that arrived before this page's may lie in a folder that the walk has not read."""
    error: str | None = None
    """Why a part of the mailbox cannot be read. The rest is read all the same."""


class Known(NamedTuple):
    """What the ledger has under an id."""

    locator: str
    digest: str | None


class Listing(NamedTuple):
    refs: Sequence[Ref]
    """The newest first, unless they are dated."""
    next_page: str | None


@dataclass(frozen=True, order=True)
class UnreadFolder:
    name: str
    """Its whole name, as its owner sees it."""
    why: str
    """Such as "it holds drafts"."""


class Fetched(NamedTuple):
    id: str
    mail: Arrival
    to_the_second: bool = True
    """Whether it may have arrived later in that second."""
    no_mail: str | None = None
    """Why it is suppressed without its bytes: `draft`, `chat`, `scheduled`, or `moved` if it has another id now."""
    usual_id: str | None = None
    """The id under which later listings will show it, if it was listed under a makeshift one."""


class Budget(Protocol):
    def spend(self, units: int, *, background: bool = False) -> None:
        """Book a call before it is made. What this raises must pass."""


class Quota(NamedTuple):
    units: int
    seconds: int
    fetch_units: int


@dataclass
class Account:
    """One mailbox. The engine seals and keeps what a reader puts in `credentials` and `session`."""

    address: str
    credentials: Credentials = field(repr=False)
    start: datetime
    """The changes need show nothing that arrived earlier."""
    budget: Budget
    session: Any = field(default=None, repr=False)
    """What a reader keeps between jobs, such as an access token. It may be lost at any time."""


class Reader(Protocol):
    def profile(self) -> Profile:
        """Tell the account's address, and the cursor from which only new mail follows."""

    def changes(self, cursor: str) -> Iterator[Changes]:
        """List, a page at a time, the mail that has come or moved since the cursor."""

    def search(self, since: datetime, until: datetime | None, page: str | None, *, spam: bool = True) -> Listing:
        """List a page of a period's mail. Without `spam`, it is asked only what has left Spam and Trash."""

    def tell_apart(self, refs: Sequence[Ref], known: Mapping[str, Known]) -> Sequence[Ref]:
        """Return the refs, with another id for each that is not the mail to which its id was first given."""

    def fetch(self, refs: Sequence[Ref], *, background: bool) -> Iterator[Fetched]:
        """Get the bytes of these mails.

        Whichever of several it leaves out, or raises `Unavailable` before, is asked for again alone.
        """

    def unread_folders(self) -> Sequence[UnreadFolder]:
        """The folders that are left out. It is asked after each walk, so it answers from what that has seen."""

    def watch(self) -> datetime | None:
        """Arm or renew the watch, and say when it lapses; None if it can have none. Only asked where push is set up."""

    def unwatch(self) -> None:
        """Stop the provider's pushes for this mailbox."""

    def close(self) -> None:
        """Let go of any connection. It never raises."""


class Provider(Protocol):
    """One for each process. `transports/KIND/provider.py` holds it, under this name."""

    quota: Quota | None
    batch_size: int
    """How many mails `fetch` is asked for at once."""
    renames: bool
    """Whether `profile` may come to tell another address."""
    clock_error: timedelta
    """How far from a mail's arrival its search may date it."""
    watches_stall: bool
    """Whether a watch can fall silent, so that only a new one helps. Only asked where push is set up."""

    def reader(self, account: Account) -> Reader:
        """Make a reader, which connects on its first call, and again after a failure."""


class Listener(Protocol):
    def listen(self) -> Iterator[None]:
        """Yield once it listens, and then whenever mail may have come. It ends only by raising."""

    def interrupt(self) -> None:
        """From another thread, have `listen` raise."""


class Listens(Protocol):
    """A provider that announces mail on a connection which we hold open."""

    def listener(self, account: Account) -> Listener: ...


class Consent(Protocol):
    """A provider whose mailboxes can be connected by a person's consent."""

    def consent_url(
        self, address: str, redirect_uri: str, state: str, verifier: str, rights: Sequence[Right]
    ) -> str: ...

    def redeem(self, answer: dict[str, str], redirect_uri: str, verifier: str, rights: Sequence[Right]) -> Credentials:
        """Raises unless the consent covers reading and these rights."""


OpenReader = Callable[[], AbstractContextManager[Reader]]


@runtime_checkable
class Adopting(Protocol):
    """A provider whose mail an earlier system can name."""

    entry_shape: str
    """What an entry looks like, in words that follow "is not" in an error."""

    def is_entry(self, text: str) -> bool: ...

    def ids_of(self, entries: Sequence[str], open_reader: OpenReader) -> list[list[str]]:
        """For each entry that names a mail of the mailbox, the ids under which that lies."""


class ProviderFault(Fault):
    """A provider has refused or failed. The text is ours, since the provider's may quote a credential."""

    ended_watch = False


class Unavailable(ProviderFault):
    """One call failed, and the same call may well work next time."""


class Missing(Unavailable):
    """No such mail, perhaps only for a moment."""


class TooLarge(Unavailable):
    """The mail is past our limit, so asking again will not help."""

    def __init__(self) -> None:
        super().__init__(f"The mail is larger than {MAX_BYTES // 2**20} MB.")


class Unreachable(ProviderFault):
    """No call can be made just now. The credentials may be perfectly good."""


class Throttled(ProviderFault):
    def __init__(self, message: str, until: datetime | None) -> None:
        super().__init__(message)
        self.until = until


class Blocked(ProviderFault):
    """Someone must change a setting, here or at the provider. Then it mends itself."""


class Revoked(ProviderFault):
    """Only connecting the mailbox again will help."""


class LoginRefused(Revoked):
    """The server does not say why, so the credentials may still be good."""


class OutOfTime(ProviderFault):
    """The reader has noted its place in `Account.session`, and goes on from there in the next job."""


class CursorExpired(ProviderFault):
    """The provider no longer knows a cursor, or the token of a search's page."""
