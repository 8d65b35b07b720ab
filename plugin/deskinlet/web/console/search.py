"""One box that takes whatever the customer or the Agent could tell."""

from contextlib import suppress
from functools import partial

from flask import request
from werkzeug import Response

from deskinlet.errors import DeskinletError, NotFound
from deskinlet.ledger.records import Delivery
from deskinlet.operations.deliveries import STATES
from deskinlet.operations.scope import Operations
from deskinlet.web.console import guards
from deskinlet.web.console.pages import go, page_number, page_of, render

FILTERS = ("state", "source", "since", "until")
# Set by links. The last two name a mail by its key, which keeps addresses out of the URL.
SCOPES = ("tenant", "cause", "sender_of", "conversation_of")
MAILS_A_PAGE = 50
LONGEST_QUERY = 250  # Sealed, it still fits the request line of a web server.
SUGGESTED_SOURCES = 500


def search(operations: Operations) -> Response:
    """The form is posted, and its words go on sealed, since URLs end up in access logs."""
    given = request.form if request.method == "POST" else request.args
    asked = {name: given[name].strip() for name in FILTERS if given.get(name, "").strip()}
    asked |= {name: given[name] for name in SCOPES if name in given}
    words = (given.get("q") or guards.unseal(given.get("sealed", ""))).strip()[:LONGEST_QUERY]
    asked |= {"sealed": guards.seal(words)} if words else {}
    if request.method == "POST":
        return go("search", **asked)

    found, like, mistake = [], None, None
    try:
        if key := asked.get("sender_of") or asked.get("conversation_of"):
            like = operations.deliveries.get(key)
        found = _find(operations, words, asked, like, page_number() * MAILS_A_PAGE + 1)
    except DeskinletError as error:
        mistake = str(error)
    return render(
        "search.html",
        400 if mistake else 200,
        mistake=mistake,
        page=page_of(found, MAILS_A_PAGE),
        words=words,
        asked=asked,
        like=like,
        states=STATES,
        sources=sorted({source.name for source in operations.sources.list()})[:SUGGESTED_SOURCES],
    )


def _find(
    operations: Operations, words: str, asked: dict[str, str], like: Delivery | None, limit: int
) -> list[Delivery]:
    """An address looks like a Message-ID, and a conversation id like an order number, so each reading is tried."""
    state, source, since, until, tenant, cause = map(asked.get, (*FILTERS, "tenant", "cause"))
    listed = partial(
        operations.deliveries.list,
        state=state,
        source=source,
        since=since,
        until=until,
        tenant=like.tenant if like else tenant,
        cause=cause,
        limit=limit,
    )
    if like and "sender_of" in asked:
        return listed(sender=like.sender.address) if like.sender and like.sender.address else []
    if like:
        found = listed(conversation=like.conversation_id) if like.conversation_id else []
        return [each for each in found if each.conversation_id == like.conversation_id]
    if not words:
        return listed(own=bool(state or cause))
    with suppress(NotFound):
        return [operations.deliveries.get(words)]
    found = listed(message_id=words) + listed(conversation=words) + listed(words=words)
    with suppress(DeskinletError):  # It is no address. A mistake in the filters has been raised above.
        found += listed(author=words)
    return sorted({each.key: each for each in found}.values(), key=lambda each: each.received_at, reverse=True)
