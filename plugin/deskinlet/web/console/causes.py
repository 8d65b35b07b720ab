"""Dead letters: a card for each class and place of error, with its commonest causes."""

from flask import request
from werkzeug import Response

from deskinlet.ledger.causes import CauseGroup
from deskinlet.operations.scope import Operations
from deskinlet.web.console.pages import bounds, page_from, render

GROUPS_A_PAGE = 20


def dead_letters(operations: Operations) -> Response:
    deliveries = operations.deliveries
    page = page_from(deliveries.cause_groups(*bounds(GROUPS_A_PAGE)), GROUPS_A_PAGE)
    return render(
        "dead_letters.html",
        now=operations.now(),
        page=page,
        newest={cause.id: deliveries.get(cause.key) for group in page.items for cause in group.commonest},
        host_failures=operations.overview.host_failures(),
        waiting=operations.overview.waiting(),
        notices=["retried-all", "discarded-all", "none-left"],
    )


def chosen_causes(operations: Operations) -> CauseGroup | None:
    """Read the group that the request names. If it names one cause, the group holds that alone."""
    return next(iter(operations.deliveries.cause_groups(cause=request.args["cause"])), None)
