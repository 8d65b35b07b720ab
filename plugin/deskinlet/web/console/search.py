"""The search page. Its one box takes words, an address, a Message-ID, a conversation's id or a key."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from flask import request
from werkzeug import Response

from deskinlet.errors import DeskinletError, NotFound
from deskinlet.ledger.records import Delivery
from deskinlet.ledger.reply_records import Reply
from deskinlet.operations.deliveries import STATES
from deskinlet.operations.scope import Operations
from deskinlet.operations.timelines import timeline
from deskinlet.web.console import guards
from deskinlet.web.console.pages import bounds, go, page_from, render

FILTERS = ("state", "source", "since", "until")
# Set by links, and kept by the form. The last two name a mail by its key, which keeps addresses out of the URL.
SCOPES = ("tenant", "cause", "sender_of", "conversation_of")
REPLY_KEY = "reply-"  # How the key of a reply begins.
MAILS_A_PAGE = 50
LONGEST_QUERY = 250  # Sealed, it still fits the request line of a web server.
SUGGESTED_SOURCES = 500


def search(operations: Operations) -> Response:
    """Show the mail that matches. The form is posted, and its words go on encrypted, since URLs are logged."""
    given = request.form if request.method == "POST" else request.args
    asked = {name: given[name].strip() for name in FILTERS if given.get(name, "").strip()}
    asked |= {name: given[name] for name in SCOPES if name in given}
    words = (given.get("q") or guards.unseal(given.get("sealed", ""))).strip()[:LONGEST_QUERY]
    asked |= {"sealed": guards.seal(words)} if words else {}
    if request.method == "POST":
        return go("search", **asked)

    found: Sequence[Delivery | Reply] = []
    like, mistake = None, None
    start, limit = bounds(MAILS_A_PAGE)
    try:
        like = _named_by_link(operations, asked)
        found = _find(operations, words, asked, like, limit)
        if replies := _find_replies(operations, words, asked, like, limit):
            found = timeline(found, replies)
    except DeskinletError as error:
        mistake = str(error)
    sources = operations.sources.list()
    return render(
        "search.html",
        400 if mistake else 200,
        mistake=mistake,
        page=page_from(found[start:], MAILS_A_PAGE),
        words=words,
        asked=asked,
        like=like,
        states=STATES,
        sources=sorted({source.name for source in sources})[:SUGGESTED_SOURCES],
        scope={name: asked[name] for name in SCOPES if name in asked},
        has_tenants=any(source.tenant for source in sources),
    )


def _named_by_link(operations: Operations, asked: dict[str, str]) -> Delivery | Reply | None:
    """Return the mail or reply whose sender or conversation a link asks for, if any."""
    key = asked.get("sender_of") or asked.get("conversation_of")
    if key and key.startswith(REPLY_KEY) and "sender_of" not in asked:
        return operations.outgoing.get(key)
    return operations.deliveries.get(key) if key else None


def _find_replies(
    operations: Operations, words: str, asked: dict[str, str], like: Delivery | Reply | None, limit: int
) -> list[Reply]:
    """Find the replies of the conversation that a link or the words name, or the reply whose key was typed."""
    if asked.keys() & {"state", "cause", "sender_of"} or (like and words):
        return []
    if words.startswith(REPLY_KEY):
        with suppress(NotFound):
            return [operations.outgoing.get(words)]
    if not (conversation := like.conversation_id if like else words):
        return []
    found = operations.outgoing.list(
        conversation=conversation,
        source=asked.get("source"),
        since=asked.get("since"),
        until=asked.get("until"),
        tenant=like.tenant if like else asked.get("tenant"),
        limit=limit,
    )
    return [each for each in found if not like or each.conversation_id == conversation]


def _find(
    operations: Operations, words: str, asked: dict[str, str], like: Delivery | Reply | None, limit: int
) -> list[Delivery]:
    """Find the mail that passes the filters and matches the words, if any were typed."""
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
        if not like.author:
            return []
        listed = partial(listed, from_address=like.author)
    elif like:
        if not like.conversation_id:
            return []
        listed = partial(listed, conversation=like.conversation_id)
    found = _by_any_reading(operations, listed, words) if words else listed(own=bool(state or cause or like))
    # The filter takes any letter case, but the host's ids may differ in nothing else.
    exact = like.conversation_id if like and "sender_of" not in asked else None
    return [each for each in found if exact in (None, each.conversation_id)]


def _by_any_reading(operations: Operations, listed: partial[list[Delivery]], words: str) -> list[Delivery]:
    """Try each reading of the words, since an address looks like a Message-ID, and an id like a word."""
    with suppress(NotFound):
        named = operations.deliveries.get(words)
        is_scoped = any(map(listed.keywords.get, ("cause", "from_address", "conversation")))
        return (
            [each for each in listed(since=named.received_at, limit=None) if each.key == named.key]
            if is_scoped
            else [named]
        )
    found = listed(message_id=words) + listed(words=words)
    if "conversation" not in listed.keywords:
        found += listed(conversation=words)
    with suppress(DeskinletError):  # It is no address. A mistake in the filters has been raised above.
        found += listed(author=words)
    return sorted({each.key: each for each in found}.values(), key=lambda each: each.received_at, reverse=True)
