"""The hooks."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connections, reset_queries
from helpdesk import settings as helpdesk_settings

import deskinlet.bridges
from deskinlet_helpdesk import (
    conversations,
    files,
    keys,
    lookups,
    mentions,
    notifications,
    outcomes,
    people,
    queues,
    tickets,
)
from deskinlet_hostapi import Attachment, InboundMessage, Placement, SendResult, Stored, Suppress, hookimpl


@hookimpl
def ledger_database() -> object:
    keys.create_table()
    return deskinlet.bridges.django(lookups.database())


@hookimpl
@contextmanager
def host_context() -> Iterator[None]:
    _tidy_connections()
    try:
        yield
    finally:
        _tidy_connections()


@hookimpl
def decide_threading(message: InboundMessage, suggested: Placement) -> Placement | Suppress | None:
    if queues.ignores(queues.id_for(message), message.author.address):
        return Suppress("ignore-rule")
    if suggested.conversation_id is None and (ticket := mentions.mentioned_ticket(message)):
        return Placement(conversations.id_of(ticket))
    if helpdesk_settings.QUEUE_EMAIL_BOX_UPDATE_ONLY and not conversations.find(suggested.conversation_id):
        return Suppress("update-only")
    return None


@hookimpl
def customer_of(conversation_id: str) -> list[str]:
    ticket = conversations.find(conversation_id)
    customer = ticket and people.customer(ticket)
    return [customer] if customer else []


@hookimpl
def store_attachment(attachment: Attachment, message: InboundMessage) -> str | None:
    return files.keep(attachment) if helpdesk_settings.HELPDESK_ENABLE_ATTACHMENTS else None


@hookimpl
def store_conversation(message: InboundMessage, placement: Placement) -> Stored:
    if known := _stored_before(message):
        return known
    filed = tickets.store(message, placement)
    outcomes.take_bounce(message, filed.followup)
    return filed


@hookimpl
def store_sent(message: InboundMessage, placement: Placement) -> Stored | None:
    return _stored_before(message) or tickets.store_sent(message, placement)


@hookimpl
def after_stored(message: InboundMessage, stored: Stored) -> None:
    # Mail that is not newly filed had its notifications when it first came, and an archive is no news.
    if isinstance(stored, tickets.Filed) and message.origin != "import":
        notifications.notify(message, stored)


@hookimpl
def on_send_result(result: SendResult) -> None:
    outcomes.note_result(result)


def _stored_before(message: InboundMessage) -> Stored | None:
    known = keys.find(message.key)
    return Stored(conversations.id_of(known.ticket), entry_id=str(known.pk)) if known else None


def _tidy_connections() -> None:
    """What Django does around a request: heed CONN_MAX_AGE, and drop the queries that DEBUG keeps, mail and all."""
    reset_queries()
    for connection in connections.all(initialized_only=True):
        # Django would take the caller's open transaction for a broken connection.
        if not connection.in_atomic_block:
            connection.close_if_unusable_or_obsolete()
