"""Which method a request calls, and on what."""

import re

USER = "(?:me|users/<user>)"
FOLDER = f"{USER}/mailFolders/<folder>"
MESSAGES = f"{USER}(?:/mailFolders/<folder>)?/messages"
GRAPH = {
    "users.get": f"GET {USER}",
    "folders.delta": rf"GET {USER}/mailFolders/delta(?:\(\))?",
    "folders.list": f"GET {USER}/mailFolders(?:/<folder>/childFolders)?",
    "folders.get": f"GET {FOLDER}",
    "messages.delta": rf"GET {FOLDER}/messages/delta(?:\(\))?",
    "messages.list": f"GET {MESSAGES}",
    "messages.get": f"GET {MESSAGES}/(?!delta)<message>",
    "messages.value": rf"GET {MESSAGES}/<message>/\$value",
    "folders.create": f"POST {USER}/mailFolders(?:/<folder>/childFolders)?",
    "messages.update": f"PATCH {MESSAGES}/<message>",
    "messages.move": f"POST {MESSAGES}/<message>/move",
    "messages.delete": f"DELETE {MESSAGES}/<message>",
    "messages.create": f"POST {USER}/messages",
    "messages.send": f"POST {USER}/messages/<message>/send",
    "attachments.create": f"POST {USER}/messages/<message>/attachments",
    "attachments.createUploadSession": f"POST {USER}/messages/<message>/attachments/createUploadSession",
    "attachments.upload": "PUT AttachmentSessions/<upload>",
    "sendMail": f"POST {USER}/sendMail",
    "subscriptions.create": "POST subscriptions",
    "subscriptions.list": "GET subscriptions",
    "subscriptions.get": "GET subscriptions/<subscription>",
    "subscriptions.renew": "PATCH subscriptions/<subscription>",
    "subscriptions.reauthorize": "POST subscriptions/<subscription>/reauthorize",
    "subscriptions.delete": "DELETE subscriptions/<subscription>",
}
LOGIN = {
    "discovery": r"GET <tenant>/v2\.0/\.well-known/openid-configuration",
    "consent": r"GET <tenant>/oauth2/v2\.0/authorize",
    "token": r"POST <tenant>/oauth2/v2\.0/token",
}


def find(routes: dict[str, str], verb: str, path: str) -> tuple[str, dict[str, str]] | None:
    """Return the method that a request calls and the named parts of its path, or None if no route fits."""
    path = re.sub(r"\('([^']*)'\)", r"/\1", path).strip("/")  # OData may write users/id as users('id').
    for method, pattern in routes.items():
        if found := re.fullmatch(re.sub(r"<(\w+)>", r"(?P<\1>[^/]+)", pattern), f"{verb} {path}", re.IGNORECASE):
            return method, {name: value for name, value in found.groupdict().items() if value}
    return None
