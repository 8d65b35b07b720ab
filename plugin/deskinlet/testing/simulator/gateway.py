"""The way of a request: route, authorise, charge, let a fault strike, answer."""

import time
from collections.abc import Callable
from html import escape
from typing import TYPE_CHECKING
from urllib.parse import urlencode

from werkzeug.exceptions import HTTPException
from werkzeug.routing import Map, Rule

from deskinlet.testing.simulator import refusals
from deskinlet.testing.simulator.api import Api
from deskinlet.testing.simulator.faults import Call
from deskinlet.testing.simulator.oauth import READONLY
from deskinlet.testing.simulator.quota import COSTS
from deskinlet.testing.simulator.refusals import ApiError, ErrorPage, NotSimulated, Refused
from deskinlet.testing.simulator.server import Reply, Request

if TYPE_CHECKING:
    from deskinlet.testing.simulator.gmail import GmailSimulator

CONSENT_PATH, TOKEN_PATH, CERTS_PATH = "/o/oauth2/auth", "/token", "/oauth2/v1/certs"
USER_PATH = "/gmail/v1/users/<user>"
ROUTES = Map(
    [
        Rule(CONSENT_PATH, methods=["GET"], endpoint="consent"),
        Rule(TOKEN_PATH, methods=["POST"], endpoint="token"),
        Rule(CERTS_PATH, methods=["GET"], endpoint="certs"),
        Rule(f"{USER_PATH}/profile", methods=["GET"], endpoint="getProfile"),
        Rule(f"{USER_PATH}/history", methods=["GET"], endpoint="history.list"),
        Rule(f"{USER_PATH}/messages", methods=["GET"], endpoint="messages.list"),
        Rule(f"{USER_PATH}/messages/<id>", methods=["GET"], endpoint="messages.get"),
        Rule(f"{USER_PATH}/watch", methods=["POST"], endpoint="watch"),
        Rule(f"{USER_PATH}/stop", methods=["POST"], endpoint="stop"),
    ]
).bind("127.0.0.1")
METHODS = {
    "getProfile": Api.get_profile,
    "history.list": Api.list_history,
    "messages.list": Api.list_messages,
    "messages.get": Api.get_message,
    "watch": Api.watch,
    "stop": Api.stop,
}
READING_SCOPES = {READONLY, "https://www.googleapis.com/auth/gmail.modify", "https://mail.google.com/"}
CERTS_MAX_AGE = 21600


class Gateway:
    def __init__(self, gmail: "GmailSimulator") -> None:
        self.crashes: list[Exception] = []
        self._gmail = gmail

    def answer(self, request: Request) -> Reply:
        try:
            reply = self._route(request)
        except NotSimulated as error:
            self._gmail.refused.append(f"{request.verb} {request.path}")
            reply = refusals.invalid(f"The simulator does not serve {error}.").reply(self._gmail.quirks)
        except Exception as error:
            # A client would retry the 500 and hide a failed assertion in `on_call`, so stop() raises it.
            self.crashes.append(error)
            reply = ErrorPage(500).reply(self._gmail.quirks)
        reply.gzip = self._gmail.quirks.gzip and "gzip" in request.headers.get("Accept-Encoding", "")
        return reply

    def _route(self, request: Request) -> Reply:
        try:
            method, arguments = ROUTES.match(request.path, request.verb)
        except HTTPException:
            raise NotSimulated("this call") from None
        match method:
            case "consent":
                return self._consent(request)
            case "token":
                call = Call("token", self._gmail.oauth.applicant(request))
                return self._serve(call, lambda: Reply(self._gmail.oauth.token(request)))
            case "certs":
                return self._certificates()
            case _:
                return self._gmail_api(request, method, arguments["user"], arguments.get("id"))

    def _serve(self, call: Call, run: Callable[[], Reply], admit: Callable[[], None] = lambda: None) -> Reply:
        gmail, breakage = self._gmail, None
        with gmail.world.lock:
            if call.mailbox:
                call.mailbox.calls[call.method] += 1
            try:
                admit()
                breakage = gmail.faults.strike(call)
                reply = run()
            except Refused as refused:
                reply = refused.refusal.reply(gmail.quirks)
        reply.breakage = breakage
        if on_call := gmail.on_call:
            on_call(call.method, call.mailbox.address if call.mailbox else None, call.message_id)
        return reply

    def _gmail_api(self, request: Request, method: str, user: str, message_id: str | None) -> Reply:
        gmail = self._gmail
        if gmail.latency:
            time.sleep(gmail.latency)
        grant, works = gmail.oauth.bearer(request)
        if grant is None or grant.mailbox is None:
            return (refusals.PRECONDITION if works else refusals.UNAUTHENTICATED).reply(gmail.quirks)
        mailbox, scopes = grant.mailbox, grant.scopes

        def admit() -> None:
            if not works:
                raise Refused(refusals.UNAUTHENTICATED)
            if READING_SCOPES.isdisjoint(scopes):
                raise Refused(refusals.INSUFFICIENT_SCOPE)
            if user.lower() not in ("me", mailbox.address.lower()):
                raise Refused(ApiError(403, "forbidden", f"Delegation denied for {mailbox.address}"))
            raw = method == "messages.get" and request.query.get("format") == "raw"
            mailbox.quota.charge(gmail.raw_cost if raw else COSTS[method], gmail.units_per_minute)

        api = Api(gmail.world, mailbox, request, message_id)
        return self._serve(Call(method, mailbox, message_id), lambda: METHODS[method](api), admit)

    def _certificates(self) -> Reply:
        with self._gmail.world.lock:
            self._gmail.cert_fetches += 1
        headers = {"Cache-Control": f"public, max-age={CERTS_MAX_AGE}, must-revalidate"}
        issuer = self._gmail.subscription.issuer
        return self._serve(Call("certs"), lambda: Reply(issuer.certificates(), headers=headers))

    def _consent(self, request: Request) -> Reply:
        try:
            return Reply(
                status=302, headers={"Location": self._gmail.consent(f"?{urlencode(request.query.to_dict())}")}
            )
        except ValueError as error:
            return Reply(f"<!DOCTYPE html><title>Error 400</title><p>{escape(str(error))}", 400)
