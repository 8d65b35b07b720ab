"""Dead letters, grouped by their cause."""

from flask import request
from werkzeug import Response

from deskinlet.ledger.records import Cause
from deskinlet.operations.scope import Operations
from deskinlet.web.console.pages import page_of, render

CAUSES_A_PAGE = 20
EXAMPLES = 3


def dead_letters(operations: Operations) -> Response:
    page = page_of(operations.deliveries.causes(), CAUSES_A_PAGE)
    return render(
        "dead_letters.html",
        page=page,
        groups=[(cause, operations.deliveries.list(cause=cause.id, limit=EXAMPLES)) for cause in page.items],
        host_failures=operations.overview.host_failures(),
        waiting=operations.overview.waiting(),
        notices=["retried-all", "discarded-all", "none-left"],
    )


def chosen_cause(operations: Operations) -> Cause | None:
    return next((cause for cause in operations.deliveries.causes() if cause.id == request.args["cause"]), None)
