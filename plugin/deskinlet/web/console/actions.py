"""What the buttons do. A GET of an action's URL asks to confirm it, so Back and a lapsed sign-in do no harm."""

from collections.abc import Callable
from contextlib import suppress

from flask import redirect, request
from werkzeug import Response

from deskinlet.errors import DeskinletError
from deskinlet.ledger.states import COMMITTED_EARLY
from deskinlet.operations.scope import Operations
from deskinlet.operations.status import Mailbox
from deskinlet.transports.reader import ProviderFault
from deskinlet.web.console import replies
from deskinlet.web.console.causes import chosen_causes
from deskinlet.web.console.messages import last_action, offered
from deskinlet.web.console.pages import PROVIDER_SECONDS, go, path_argument, render, source_link


def retry(operations: Operations) -> Response:
    return _mend(operations, "retry", operations.deliveries.retry, "retried")


def release(operations: Operations) -> Response:
    return _mend(operations, "release", operations.deliveries.release, "released")


def discard(operations: Operations) -> Response:
    return _mend(operations, "discard", operations.deliveries.discard, "discarded")


def retry_reply(operations: Operations) -> Response:
    return _mend_reply(operations, "retry_reply", operations.outgoing.retry, "retried")


def discard_reply(operations: Operations) -> Response:
    return _mend_reply(operations, "discard_reply", operations.outgoing.discard, "discarded")


def retry_cause(operations: Operations) -> Response:
    if not (group := chosen_causes(operations)):
        return go("dead_letters", done="none-left")
    doubling = any(cause.reason == COMMITTED_EARLY for cause in group.commonest)
    if not _may_act(unasked=not doubling):
        return _ask("retry_cause", group=group, doubling=doubling)
    count = operations.deliveries.retry_all(cause=request.args["cause"])
    return go("dead_letters", done="retried-all" if count else "none-left", count=count)


def discard_cause(operations: Operations) -> Response:
    if not (group := chosen_causes(operations)):
        return go("dead_letters", done="none-left")
    # The answer holds for the number that was shown. If more have died since, it is asked again.
    if not _may_act() or request.form.get("confirmed", 0, type=int) < group.count:
        return _ask("discard_cause", group=group)
    count = operations.deliveries.discard_all(cause=request.args["cause"])
    return go("dead_letters", done="discarded-all" if count else "none-left", count=count)


def pause(operations: Operations) -> Response:
    mailbox = _chosen_mailbox(operations)
    if not _may_act(unasked=True):
        return _ask("pause", mailbox=mailbox)
    if mailbox.state == "active":
        operations.mailboxes.pause(mailbox.address, tenant=mailbox.tenant)
    return _go_to("source", mailbox, done=_done("paused", mailbox.state == "active"))


def resume(operations: Operations) -> Response:
    mailbox = _chosen_mailbox(operations)
    if not _may_act(unasked=True):
        return _ask("resume", mailbox=mailbox)
    if resumable := mailbox.reason in ("operator", "connected-twice"):
        operations.mailboxes.resume(mailbox.address, tenant=mailbox.tenant)
    return _go_to("source", mailbox, done=_done("resumed", resumable))


def rebaseline(operations: Operations) -> Response:
    mailboxes, gap, fault = operations.mailboxes, None, None
    mailbox = _chosen_mailbox(operations)
    try:
        if _may_act():
            mailboxes.begin_rebaseline(mailbox.address, tenant=mailbox.tenant, timeout=PROVIDER_SECONDS)
            return _go_to("source", mailbox, done="rebaselined")
        if request.method != "POST" and request.args.get("done") != "unanswered":  # It has just timed out once.
            gap = mailboxes.rebaseline(mailbox.address, tenant=mailbox.tenant, dry_run=True, timeout=PROVIDER_SECONDS)
    except ProviderFault as error:
        if _may_act():
            return _go_to("rebaseline", mailbox, done="unanswered")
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


def _mend_reply(operations: Operations, action: str, mend: Callable[[str], object], done: str) -> Response:
    story = operations.outgoing.show(path_argument("key"))
    key, may_be_out = story.reply.key, replies.may_be_out(story)
    if action in replies.offered(story):
        if not _may_act(unasked=action == "retry_reply" and not may_be_out):
            return _ask(action, reply=story.reply, may_be_out=may_be_out)
        with suppress(DeskinletError):  # The first click of two, or a worker, came first.
            mend(key)
    if request.method != "POST":
        return go("reply", key=key)
    return go("reply", key=key, done=_done(done, replies.last_action(operations.outgoing.show(key)) == done))


def _chosen_mailbox(operations: Operations) -> Mailbox:
    asked = request.args
    return operations.mailboxes.get(asked["name"], kind=asked.get("kind"), tenant=asked.get("tenant"))


def _go_to(view: str, mailbox: Mailbox, done: str) -> Response:
    return redirect(source_link(view, mailbox.source, mailbox.kind, mailbox.tenant, done=done), 303)


def _done(notice: str, happened: bool) -> str:
    return notice if happened else "unchanged"


def _may_act(*, unasked: bool = False) -> bool:
    """Say whether to act now: the request is a POST, and was confirmed, or the action may be taken `unasked`."""
    return request.method == "POST" and (unasked or "confirmed" in request.form)


def _ask(action: str, **about: object) -> Response:
    """Show the page that asks to confirm an action. A POST is first redirected to it, so that it can be reloaded."""
    subject = {name: request.args[name] for name in ("cause", "name", "kind", "tenant") if name in request.args}
    if "key" in (request.view_args or {}):
        subject["key"] = path_argument("key")
    if request.method == "POST":
        return go(action, **subject)
    return render("ask.html", action=action, subject=subject, notices=["unanswered"], **about)
