"""The list of replies, and one reply's story."""

from flask import request
from werkzeug import Response

from deskinlet.errors import DeskinletError
from deskinlet.ledger.reply_records import ReplyStory
from deskinlet.operations.outgoing import STATES
from deskinlet.operations.scope import Operations
from deskinlet.web.console import guards
from deskinlet.web.console.messages import download
from deskinlet.web.console.pages import bounds, go, page_from, path_argument, render

REPLIES_A_PAGE = 50
LONGEST_ADDRESS = 254
UNFINISHED = "unfinished"  # Offered among the states, since a reply that waits for one recipient is already `sent`.


def replies(operations: Operations) -> Response:
    """Show the replies that match. An address goes into the URL encrypted, as the words of a search do."""
    given = request.form if request.method == "POST" else request.args
    filters = {name: given[name].strip() for name in ("state", "source") if given.get(name, "").strip()}
    filters |= {"tenant": given["tenant"]} if "tenant" in given else {}
    address = (given.get("to") or guards.unseal(given.get("sealed", ""))).strip()[:LONGEST_ADDRESS]
    asked = filters | ({"sealed": guards.seal(address)} if address else {})
    if request.method == "POST":
        return go("replies", **asked)

    found, mistake, unfinished = [], None, filters.get("state") == UNFINISHED
    start, end = bounds(REPLIES_A_PAGE)
    try:
        found = operations.outgoing.list(
            state=None if unfinished else filters.get("state"),
            unfinished=unfinished,
            source=filters.get("source"),
            tenant=filters.get("tenant"),
            recipient=address,
            limit=end,
        )
    except DeskinletError as error:
        mistake = str(error)
    return render(
        "replies.html",
        400 if mistake else 200,
        mistake=mistake,
        page=page_from(found[start:], REPLIES_A_PAGE),
        address=address,
        asked=asked,
        states=(*STATES, UNFINISHED),
    )


def reply(operations: Operations) -> Response:
    story = operations.outgoing.show(path_argument("key"))
    return render(
        "reply.html",
        now=operations.now(),
        story=story,
        offered=offered(story),
        may_be_out=may_be_out(story),
        notices=[last_action(story), "unchanged"],
    )


def reply_original(operations: Operations) -> Response:
    key = operations.outgoing.get(path_argument("key")).key
    return download(operations.outgoing.export(key), f"{key}.eml")


def may_be_out(story: ReplyStory) -> bool:
    """Say whether a reply may have reached somebody to whom a retry would send it."""
    return any(each.fate == "handed-over" for each in story.fates)


def offered(story: ReplyStory) -> list[str]:
    """List the actions for which a reply's page has buttons."""
    state = story.reply.state
    if may_be_out(story) and state not in ("unknown", "discarded"):
        return []  # A worker is handing it over just now.
    can_retry = story.reply.size is not None and any(each.fate != "taken" for each in story.fates)
    can_discard = state not in ("sent", "discarded") or story.reply.next_attempt_at is not None
    return ["retry_reply"] * can_retry + ["discard_reply"] * can_discard


def last_action(story: ReplyStory) -> str | None:
    """Return what an operator last did to a reply, or None if it has gone wrong since."""
    kinds = (each.kind for each in reversed(story.events))
    last = next((kind for kind in kinds if kind in ("retried", "discarded", "failed", "unknown", "bounced")), None)
    return last if last in ("retried", "discarded") else None
