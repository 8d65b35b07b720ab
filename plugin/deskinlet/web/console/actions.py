"""What the buttons do. Each action's address is also a page that asks, so Back and a lapsed sign-in end well."""

from collections.abc import Callable
from contextlib import suppress

from flask import request
from werkzeug import Response

from deskinlet.errors import DeskinletError
from deskinlet.ledger.states import COMMITTED_EARLY
from deskinlet.operations.scope import Operations
from deskinlet.transports.reader import ProviderFault
from deskinlet.web.console.causes import chosen_cause
from deskinlet.web.console.messages import last_action, offered
from deskinlet.web.console.pages import PROVIDER_SECONDS, go, path_argument, render


def retry(operations: Operations) -> Response:
    return _mend(operations, "retry", operations.deliveries.retry, "retried")


def release(operations: Operations) -> Response:
    return _mend(operations, "release", operations.deliveries.release, "released")


def discard(operations: Operations) -> Response:
    return _mend(operations, "discard", operations.deliveries.discard, "discarded")


def retry_cause(operations: Operations) -> Response:
    if not (cause := chosen_cause(operations)):
        return go("dead_letters", done="none-left")
    if not _may_act(unasked=cause.reason != COMMITTED_EARLY):
        return _ask("retry_cause", cause=cause)
    count = operations.deliveries.retry_all(cause=cause.id)
    return go("dead_letters", done="retried-all" if count else "none-left", count=count)


def discard_cause(operations: Operations) -> Response:
    if not (cause := chosen_cause(operations)):
        return go("dead_letters", done="none-left")
    # The answer holds for the number that was shown. If more have died since, it is asked again.
    if not _may_act() or request.form.get("confirmed", 0, type=int) < cause.count:
        return _ask("discard_cause", cause=cause)
    count = operations.deliveries.discard_all(cause=cause.id)
    return go("dead_letters", done="discarded-all" if count else "none-left", count=count)


def pause(operations: Operations) -> Response:
    mailbox = operations.mailboxes.get(request.args["name"])
    if not _may_act(unasked=True):
        return _ask("pause", mailbox=mailbox)
    if mailbox.state == "active":
        operations.mailboxes.pause(mailbox.address)
    return go("source", name=mailbox.source, kind=mailbox.kind, done=_done("paused", mailbox.state == "active"))


def resume(operations: Operations) -> Response:
    mailbox = operations.mailboxes.get(request.args["name"])
    if not _may_act(unasked=True):
        return _ask("resume", mailbox=mailbox)
    if resumable := mailbox.reason in ("operator", "connected-twice"):
        operations.mailboxes.resume(mailbox.address)
    return go("source", name=mailbox.source, kind=mailbox.kind, done=_done("resumed", resumable))


def rebaseline(operations: Operations) -> Response:
    mailboxes, gap, fault = operations.mailboxes, None, None
    mailbox = mailboxes.get(request.args["name"])
    try:
        if _may_act():
            mailboxes.begin_rebaseline(mailbox.address, timeout=PROVIDER_SECONDS)
            return go("source", name=mailbox.source, kind=mailbox.kind, done="rebaselined")
        if request.method != "POST" and request.args.get("done") != "unanswered":  # One wait is enough for a click.
            gap = mailboxes.rebaseline(mailbox.address, dry_run=True, timeout=PROVIDER_SECONDS)
    except ProviderFault as error:
        if _may_act():
            return go("rebaseline", name=request.args["name"], done="unanswered")
        fault = str(error)
    return _ask("rebaseline", mailbox=mailbox, gap=gap, fault=fault)


def _mend(operations: Operations, action: str, mend: Callable[[str], object], done: str) -> Response:
    story = operations.deliveries.show(path_argument("key"))
    key, harmless = story.delivery.key, action == "retry" and story.delivery.reason != COMMITTED_EARLY
    if action in offered(story):
        if not _may_act(unasked=harmless):
            return _ask(action, story=story, delivery=story.delivery)
        with suppress(DeskinletError):  # The first click of two, or a worker, came first.
            mend(key)
    if request.method != "POST":
        return go("message", key=key)
    return go("message", key=key, done=_done(done, last_action(operations.deliveries.show(key)) == done))


def _done(notice: str, happened: bool) -> str:
    return notice if happened else "unchanged"


def _may_act(*, unasked: bool = False) -> bool:
    return request.method == "POST" and (unasked or "confirmed" in request.form)


def _ask(action: str, **about: object) -> Response:
    subject = {name: request.args[name] for name in ("cause", "name") if name in request.args}
    if "key" in (request.view_args or {}):
        subject["key"] = path_argument("key")
    if request.method == "POST":
        return go(action, **subject)
    return render("ask.html", action=action, subject=subject, notices=["unanswered"], **about)
