"""The ways in which Google says no. Clients tell some of them apart by their text alone."""

from dataclasses import dataclass, replace
from datetime import datetime

from deskinlet.testing.gmail.context import Quirks, stamp
from deskinlet.testing.server import EarlyHangUp, Json, Reply

STATUS_NAMES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    409: "ABORTED",
    413: "INVALID_ARGUMENT",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    503: "UNAVAILABLE",
}
DETAIL_REASONS = {
    "accessNotConfigured": "SERVICE_DISABLED",
    "insufficientPermissions": "ACCESS_TOKEN_SCOPE_INSUFFICIENT",
    "rateLimitExceeded": "RATE_LIMIT_EXCEEDED",
}


@dataclass(frozen=True)
class ApiError:
    status: int
    reason: str
    message: str
    domain: str = "global"

    def reply(self, quirks: Quirks) -> Reply:
        cause = {"message": self.message, "domain": self.domain, "reason": self.reason}
        error: Json = {"code": self.status, "message": self.message, "errors": [cause]}
        if quirks.error_details:
            name = "FAILED_PRECONDITION" if self.reason == "failedPrecondition" else STATUS_NAMES[self.status]
            detail = {
                "@type": "type.googleapis.com/google.rpc.ErrorInfo",
                "reason": DETAIL_REASONS.get(self.reason, name),
                "domain": "googleapis.com",
            }
            error |= {"status": name, "details": [detail]}
        return Reply({"error": error}, self.status)

    def retry_after(self, moment: datetime) -> "ApiError":
        return replace(self, message=f"{self.message}  Retry after {stamp(moment)}")


@dataclass(frozen=True)
class OAuthError:
    status: int
    error: str
    description: str
    subtype: str | None = None

    def reply(self, quirks: Quirks) -> Reply:
        body = {"error": self.error, "error_description": self.description}
        return Reply(body | ({"error_subtype": self.subtype} if self.subtype else {}), self.status)


@dataclass(frozen=True)
class ErrorPage:
    status: int

    def reply(self, quirks: Quirks) -> Reply:
        return Reply(f"<!DOCTYPE html><title>Error {self.status} (Server Error)</title><p>Try again.", self.status)


Refusal = ApiError | OAuthError | ErrorPage | EarlyHangUp


class Refused(Exception):
    def __init__(self, refusal: Refusal) -> None:
        self.refusal = refusal


def invalid(message: str) -> ApiError:
    return ApiError(400, "invalidArgument", message)


BAD_PAGE_TOKEN = invalid("Invalid pageToken")
BAD_RECIPIENT = invalid("Invalid To header")
INSUFFICIENT_SCOPE = ApiError(403, "insufficientPermissions", "Request had insufficient authentication scopes.")
NO_TOPIC = ApiError(404, "notFound", "Error sending test message to Cloud PubSub: Resource not found.")
NOT_FOUND = ApiError(404, "notFound", "Requested entity was not found.")
PRECONDITION = ApiError(400, "failedPrecondition", "Precondition check failed.")
QUOTA_EXCEEDED = ApiError(
    403,
    "rateLimitExceeded",
    "Quota exceeded for quota metric 'Queries' and limit 'Queries per minute per user' "
    "of service 'gmail.googleapis.com'.",
    "usageLimits",
)
TOO_LARGE = ApiError(413, "uploadTooLarge", "Media is too large.")
UNAUTHENTICATED = ApiError(401, "authError", "Invalid Credentials")
WATCH_CLASH = ApiError(
    400,
    "failedPrecondition",
    "Only one user push notification client allowed per developer (call /stop then try again)",
)

DEAD_GRANT = OAuthError(400, "invalid_grant", "Token has been expired or revoked.")
INVALID_SCOPE = OAuthError(400, "invalid_scope", "Bad Request")
UNAUTHORIZED_CLIENT = OAuthError(401, "unauthorized_client", "Client is unauthorized to retrieve access tokens.")
WRONG_CLOCK = OAuthError(
    400, "invalid_grant", "Invalid JWT: Token must be a short-lived token (60 minutes) and in a reasonable timeframe."
)
