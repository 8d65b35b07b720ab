"""The hooks that a host may implement. Only `store_conversation` is required."""

# mypy: disable-error-code="empty-body"

from collections.abc import Iterable
from contextlib import AbstractContextManager

import pluggy

from deskinlet_hostapi.answers import Alert, Destination, Placement, SendResult, Stored, Suppress
from deskinlet_hostapi.messages import Attachment, InboundMessage, RawMessage

hookspec = pluggy.HookspecMarker("deskinlet")


@hookspec
def on_raw_message(raw: RawMessage) -> Suppress | None:
    """See a mail's bytes before they are parsed, on every attempt."""


@hookspec(firstresult=True)
def decide_threading(message: InboundMessage, suggested: Placement) -> Placement | Suppress | None:
    """Overrule the suggested placement, or return None to agree."""


@hookspec(firstresult=True)
def customer_of(conversation_id: str, tenant: str) -> Iterable[str]:
    """Return the addresses of the one person whom a conversation is for."""


@hookspec(firstresult=True)
def store_attachment(attachment: Attachment, message: InboundMessage) -> object:
    """Put one attachment in a blob store and return a reference, which becomes `attachment.ref`."""


@hookspec(firstresult=True)
def store_conversation(message: InboundMessage, placement: Placement) -> Stored:
    """Store a mail, opening a new conversation if the placement names none or one that is gone."""


@hookspec(firstresult=True)
def store_sent(message: InboundMessage, placement: Placement) -> Stored | None:
    """Store what an Agent sent from the mailbox itself, or return None to leave it out."""


@hookspec
def after_stored(message: InboundMessage, stored: Stored) -> None:
    """Act on a stored mail after the commit, at most once."""


@hookspec
def on_send_result(result: SendResult) -> None:
    """Hear what has become of a reply."""


@hookspec
def delete_attachments(key: str, tenant: str) -> None:
    """Delete whatever `store_attachment` was given of a mail that is being erased."""


@hookspec(firstresult=True)
def destination_of(recipient: str) -> Destination | None:
    """Say whose mail a mail service has posted, or return None to refuse it."""


@hookspec(firstresult=True)
def ledger_database() -> object:
    """Return the host's peewee database or a bridge, so that the ledger commits with the host."""


@hookspec
def host_context() -> AbstractContextManager[object]:
    """Return a context manager to enter around each job, command and `create_app` request."""


@hookspec
def on_alert(alert: Alert) -> None:
    """Hear that something started or stopped needing a person."""
