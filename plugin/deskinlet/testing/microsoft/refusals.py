"""The ways in which Graph and Entra say no."""

import uuid
from dataclasses import dataclass, field
from datetime import datetime

from deskinlet.testing.microsoft.context import stamp
from deskinlet.testing.server import EarlyHangUp, Json, Reply


@dataclass(frozen=True)
class GraphError:
    status: int
    code: str = ""  # Without a code, the reply has no body.
    message: str = ""
    headers: dict[str, str] = field(default_factory=dict)

    def reply(self, now: datetime) -> Reply:
        inner = {"date": stamp(now).removesuffix("Z"), "request-id": str(uuid.uuid4())}
        error = {"code": self.code, "message": self.message, "innerError": inner}
        return Reply({"error": error} if self.code else None, self.status, dict(self.headers))


@dataclass(frozen=True)
class SignInError:
    code: int

    def fields(self) -> dict[str, str]:
        error, text = AADSTS[self.code]
        return {"error": error, "error_description": f"AADSTS{self.code}: {text}"}

    def reply(self, now: datetime) -> Reply:
        body: Json = {**self.fields(), "error_codes": [self.code], "timestamp": stamp(now).replace("T", " ")}
        return Reply(body | {"trace_id": str(uuid.uuid4())}, 401 if body["error"] == "invalid_client" else 400)


@dataclass(frozen=True)
class ErrorPage:
    status: int

    def reply(self, now: datetime) -> Reply:
        return Reply("<!DOCTYPE html><title>Service unavailable</title><p>Try again.", self.status)


Refusal = GraphError | SignInError | ErrorPage | EarlyHangUp


class Refused(Exception):
    def __init__(self, refusal: Refusal) -> None:
        self.refusal = refusal


def invalid(message: str, code: str = "BadRequest") -> Refused:
    return Refused(GraphError(400, code, message))


ACCESS_DENIED = GraphError(403, "ErrorAccessDenied", "Access is denied. Check credentials and try again.")
DIRECTORY_DENIED = GraphError(403, "Authorization_RequestDenied", "Insufficient privileges to complete the operation.")
FOLDER_LOST = GraphError(404, "ErrorSyncFolderNotFound", "The folder to be synchronized could not be found.")
GROUP = GraphError(403, "ErrorGroupIsUsedInNonGroupURI", "Group Shard is used in non-Groups URI.")
INVALID_RECIPIENTS = GraphError(400, "ErrorInvalidRecipients", "At least one recipient is not valid.")
INVALID_USER = GraphError(404, "ErrorInvalidUser", "The requested user is invalid.")
NOT_FOUND = GraphError(404, "ErrorItemNotFound", "The specified object was not found in the store.")
SEND_AS_DENIED = GraphError(403, "ErrorSendAsDenied", "The user may not send on behalf of the specified account.")
SIZE_EXCEEDED = GraphError(400, "ErrorMessageSizeExceeded", "The message exceeds the maximum supported size.")
TOO_LARGE = GraphError(413, "RequestEntityTooLarge", "The maximum request length supported is 4MB.")
UNAUTHENTICATED = GraphError(401, "InvalidAuthenticationToken", "The access token is missing, expired or invalid.")

AADSTS = {
    7000222: ("invalid_client", "The client secret has expired."),
    7000215: ("invalid_client", "The client secret is wrong."),
    7000218: ("invalid_client", "The request has neither a client secret nor a client assertion."),
    700027: ("invalid_client", "The client assertion was not accepted."),
    700016: ("unauthorized_client", "The application was not found in the directory."),
    7000112: ("unauthorized_client", "The application is disabled."),
    65001: ("invalid_grant", "Neither the user nor an administrator has consented."),
    65004: ("access_denied", "The user declined to consent."),
    90094: ("invalid_grant", "An administrator has to consent."),
    53003: ("invalid_grant", "A Conditional Access policy blocks access."),
    530035: ("invalid_grant", "Security defaults block access."),
    50057: ("invalid_grant", "The user's account is disabled."),
    50105: ("invalid_grant", "The user is not assigned to the application."),
    700082: ("invalid_grant", "The refresh token has expired through inactivity."),
    70008: ("invalid_grant", "The authorization code or refresh token has expired."),
    70043: ("invalid_grant", "The refresh token is older than the sign-in frequency allows."),
    50173: ("invalid_grant", "The grant was revoked."),
    50076: ("invalid_grant", "Multi-factor authentication is required."),
    50078: ("invalid_grant", "The multi-factor authentication has expired."),
    50079: ("invalid_grant", "The user has to enroll in multi-factor authentication."),
    50033: ("temporarily_unavailable", "A transient error has occurred."),
    50196: ("invalid_grant", "The client asks for tokens in a loop."),
    70000: ("invalid_grant", "The grant is unknown, was used already, or was issued for another redirect URI."),
    501481: ("invalid_grant", "The code verifier does not match the code challenge."),
    70003: ("unsupported_grant_type", "The grant type is not supported."),
    70011: ("invalid_scope", "The scope is not valid."),
    50059: ("invalid_request", "The request names no tenant."),
    90002: ("invalid_tenant", "The tenant was not found."),
}
