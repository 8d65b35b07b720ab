"""What the endpoints share: the caller's token, and answers that tell no more than they must."""

import json
from http import HTTPStatus

from flask import Response, request
from werkzeug.exceptions import ClientDisconnected, RequestEntityTooLarge


def bearer_token() -> str | None:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def answer(status: int, **fields: object) -> Response:
    return Response(json.dumps(fields, default=str), status, mimetype="application/json")


def refusal(status: int, **fields: object) -> Response:
    response = answer(status, error=HTTPStatus(status).phrase, **fields)
    if status == HTTPStatus.UNAUTHORIZED:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


def read_body(limit: int) -> bytes:
    """The whole body. Raises werkzeug's 413 past the limit, and its 400 for a body that is cut short."""
    # A body of unstated length is cut off at this setting without an error, hence one byte more.
    request.max_content_length = limit + 1
    if (request.content_length or 0) > limit or len(body := request.get_data(cache=False)) > limit:
        raise RequestEntityTooLarge
    if request.content_length not in (None, len(body)):
        raise ClientDisconnected
    return body
