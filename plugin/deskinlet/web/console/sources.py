"""The overview, and the page of one source."""

from contextlib import suppress

from flask import request
from werkzeug import Response

from deskinlet.errors import DeskinletError
from deskinlet.operations.scope import Operations
from deskinlet.operations.status import Mailbox
from deskinlet.transports.reader import ProviderFault
from deskinlet.web.console.pages import PROVIDER_SECONDS, bounds, page_from, render

SOURCES_A_PAGE = 50
LATEST = 10


def overview(operations: Operations) -> Response:
    name, check = request.args.get("name", "").strip(), request.args.get("check", "")
    summary = operations.overview.summary(*bounds(SOURCES_A_PAGE), matching=name, check=check)
    return render(
        "overview.html",
        now=operations.now(),
        summary=summary,
        asked={"name": name or None, "check": check or None},
        page=page_from(summary.sources, SOURCES_A_PAGE),
    )


def source(operations: Operations) -> Response:
    detail = operations.overview.source(request.args["name"], *map(request.args.get, ("kind", "tenant")))
    shown = detail.source
    mailbox = (
        operations.mailboxes.get(shown.name, kind=shown.kind, tenant=shown.tenant) if shown.synced_through else None
    )
    latest = operations.deliveries.list(source=shown.name, tenant=shown.tenant, limit=LATEST)
    # A worker may have paused it again since the button was pressed.
    notices = ["resumed", "rebaselined"] if shown.state == "active" else ["paused"] * (shown.reason == "operator")
    return render(
        "source.html",
        now=operations.now(),
        detail=detail,
        mailbox=mailbox,
        twin=mailbox and _twin(operations, mailbox),
        latest=[each for each in latest if each.source_kind == shown.kind],
        notices=[*notices, "unchanged"],
    )


def _twin(operations: Operations, mailbox: Mailbox) -> Mailbox | None:
    if mailbox.reason == "connected-twice":
        with suppress(DeskinletError, ProviderFault):
            return operations.mailboxes.twin(mailbox.address, tenant=mailbox.tenant, timeout=PROVIDER_SECONDS)
    return None
