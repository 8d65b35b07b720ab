"""Faults by name, and which calls meet them."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from deskinlet.testing.faults import Fault, FaultPlan
from deskinlet.testing.microsoft import refusals, routes
from deskinlet.testing.microsoft.account import Account
from deskinlet.testing.microsoft.refusals import ErrorPage, GraphError, Refusal, Refused, SignInError
from deskinlet.testing.server import BREAKAGES, EarlyHangUp

REFUSALS: dict[str, Refusal] = {
    "server-error": GraphError(500, "ErrorInternalServerError", "An internal server error occurred."),
    "unavailable": GraphError(503, "ErrorServerBusy", "The server cannot service this request right now."),
    "gateway-timeout": GraphError(504, "UnknownError"),
    "html-200": ErrorPage(200),
    "html-502": ErrorPage(502),
    "empty-404": GraphError(404),
    "empty-503": GraphError(503),
    "not-found": refusals.NOT_FOUND,
    "folder-lost": refusals.FOLDER_LOST,
    "bad-token": refusals.UNAUTHENTICATED,
    "access-denied": refusals.ACCESS_DENIED,
    "invalid-user": refusals.INVALID_USER,
    "mailbox-not-enabled": GraphError(404, "MailboxNotEnabledForRESTAPI", "The mailbox is inactive or on-premises."),
    "mailbox-full": GraphError(403, "ErrorQuotaExceeded", "The mailbox has exceeded its quota."),
    "corrupt-data": GraphError(500, "ErrorCorruptData", "Data is corrupt."),
    "invalid-recipients": refusals.INVALID_RECIPIENTS,
    "send-as-denied": refusals.SEND_AS_DENIED,
    "too-large": refusals.TOO_LARGE,
    "early-hang-up": EarlyHangUp(),
    "conversion-failed": GraphError(500, "ErrorMimeContentConversionFailed", "MIME content conversion failed."),
    **{f"AADSTS{code}": SignInError(code) for code in refusals.AADSTS},
}
THROTTLES = ("throttled", "too-many-concurrent")
LOCKOUT = timedelta(minutes=2)
TRANSIENT = ("server-error", "unavailable", "gateway-timeout", "html-502", "empty-503", "hang-up", "cut-short")
NAMES = (*REFUSALS, *THROTTLES, *BREAKAGES)
ANY_GRAPH_CALL = "graph"
METHODS = (*routes.GRAPH, ANY_GRAPH_CALL, "discovery", "token")


@dataclass
class Call:
    """One request, as the simulator's `log` records it."""

    at: datetime
    verb: str
    path: str
    query: dict[str, str]
    prefer: str
    method: str = ""  # It is empty for a call that is not simulated.
    mailbox: Account | None = None
    message_id: str | None = None
    status: int | None = None


class Faults(FaultPlan):
    methods, names, transient = METHODS, NAMES, TRANSIENT

    def add(self, fault: Fault) -> None:
        if fault.name in THROTTLES and fault.method in (*routes.LOGIN, "subscriptions.list"):
            raise ValueError(f"{fault.name} is a mailbox's limit, so it cannot apply to {fault.method}.")
        super().add(fault)

    def inject(self, call: Call) -> str | None:
        """Raise the refusal that is due for this call, or return the way in which its reply is to break."""
        on_graph, mailbox = call.method in routes.GRAPH, call.mailbox
        methods = [call.method, ANY_GRAPH_CALL] if on_graph else [call.method]
        name = self.due(methods, mailbox, call.message_id, skip=() if mailbox else THROTTLES)
        if name is None and on_graph:
            name = self.by_chance()
        if name is None or name in BREAKAGES:
            return name
        if mailbox and name == "throttled":
            raise mailbox.throttle.lock_out(LOCKOUT)
        if mailbox and name == "too-many-concurrent":
            raise mailbox.throttle.refusal("MailboxConcurrency", timedelta(seconds=1))
        raise Refused(REFUSALS[name])
