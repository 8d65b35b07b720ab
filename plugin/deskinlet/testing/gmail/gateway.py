"""The way of a request: route, authorise, charge, inject a fault, answer."""

import time
from collections.abc import Callable, Iterable
from urllib.parse import parse_qsl, urlencode, urlsplit

from werkzeug.exceptions import HTTPException
from werkzeug.routing import Map, Rule

from deskinlet.clock import Clock
from deskinlet.testing.base import NotSimulated, Simulator
from deskinlet.testing.consent import error_page, who_signs_in
from deskinlet.testing.gmail import refusals, writes
from deskinlet.testing.gmail.api import Api
from deskinlet.testing.gmail.context import Quirks
from deskinlet.testing.gmail.faults import Call, Faults
from deskinlet.testing.gmail.mailbox import Mailbox
from deskinlet.testing.gmail.oauth import MODIFY, READONLY, SEND, OAuth
from deskinlet.testing.gmail.pubsub import Subscription
from deskinlet.testing.gmail.quota import COSTS
from deskinlet.testing.gmail.refusals import ApiError, ErrorPage, Refused
from deskinlet.testing.server import Reply, Request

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
        Rule(f"{USER_PATH}/labels", methods=["GET"], endpoint="labels.list"),
        Rule(f"{USER_PATH}/labels", methods=["POST"], endpoint="labels.create"),
        Rule(f"{USER_PATH}/messages/<id>/modify", methods=["POST"], endpoint="messages.modify"),
        Rule(f"{USER_PATH}/messages/<id>/trash", methods=["POST"], endpoint="messages.trash"),
        Rule(f"{USER_PATH}/messages/send", methods=["POST"], endpoint="messages.send"),
        Rule(f"/upload{USER_PATH}/messages/send", methods=["POST"], endpoint="messages.send"),
        Rule(f"{USER_PATH}/settings/sendAs", methods=["GET"], endpoint="sendAs.list"),
    ]
).bind("127.0.0.1")
METHODS: dict[str, Callable[[Api], Reply]] = {
    "getProfile": Api.get_profile,
    "history.list": Api.list_history,
    "messages.list": Api.list_messages,
    "messages.get": Api.get_message,
    "watch": Api.watch,
    "stop": Api.stop,
    "labels.list": writes.list_labels,
    "labels.create": writes.create_label,
    "messages.modify": writes.modify,
    "messages.trash": writes.trash,
    "messages.send": writes.send,
    "sendAs.list": writes.list_send_as,
}
# Each method that writes needs this scope, and the others need READONLY. A broad scope allows them all.
WRITING_SCOPES = {"labels.create": MODIFY, "messages.modify": MODIFY, "messages.trash": MODIFY, "messages.send": SEND}
BROAD_SCOPES = {MODIFY, "https://mail.google.com/"}
CERTS_MAX_AGE = 21600


class Gateway(Simulator[Quirks, Mailbox]):
    """Google's side: its mailboxes, and its answer to each request."""

    faults: Faults

    def __init__(self, clock: Clock | None) -> None:
        super().__init__(clock, Quirks())
        self.units_per_minute = 6000
        self.raw_cost = 60
        self.cert_fetches = 0
        self.faults = Faults()
        self.oauth = OAuth(self._find)
        self.subscription = Subscription(self.context)

    def mailbox(self, address: str) -> Mailbox:
        """The mailbox at an address, created if need be."""
        with self.context.lock:
            if (mailbox := self._find(address)) is None:
                self._mailboxes.append(mailbox := Mailbox(self.context, address, self.subscription))
            return mailbox

    def consent(
        self,
        authorization_url: str,
        address: str | None = None,
        scopes: Iterable[str] | None = None,
        deny: bool = False,
    ) -> str:
        """Answer the consent page as `address`, and return the URL that the browser is sent to.

        The user grants `scopes`, by default all that were asked for. With `deny`, the user declines.
        """
        asked = dict(parse_qsl(urlsplit(authorization_url).query))
        if deny:
            return self.oauth.consent(asked, None)
        return self.oauth.consent(asked, self.mailbox(who_signs_in(asked, address)), scopes)

    def _answer(self, request: Request) -> Reply:
        try:
            reply = self._route(request)
        except NotSimulated as error:
            self.refused.append(f"{request.verb} {request.path}")
            reply = refusals.invalid(f"The simulator does not serve {error}.").reply(self.quirks)
        except Exception as error:
            self._crashes.append(error)
            reply = ErrorPage(500).reply(self.quirks)
        reply.gzip = self.quirks.gzip and "gzip" in request.headers.get("Accept-Encoding", "")
        return reply

    def _route(self, request: Request) -> Reply:
        try:
            method, arguments = ROUTES.match(request.path, request.verb)
        except HTTPException:
            raise NotSimulated("this call") from None
        match method:
            case "consent":
                return self._consent_page(request)
            case "token":
                call = Call("token", self.oauth.requester(request))
                return self._serve(call, lambda: Reply(self.oauth.token(request)))
            case "certs":
                return self._certificates()
            case _:
                return self._gmail_api(request, method, arguments["user"], arguments.get("id"))

    def _serve(self, call: Call, run: Callable[[], Reply], admit: Callable[[], None] = lambda: None) -> Reply:
        breakage = None
        with self.context.lock:
            if call.mailbox:
                call.mailbox.calls[call.method] += 1
            try:
                admit()
                breakage = self.faults.inject(call)
                reply = run()
            except Refused as refused:
                reply = refused.refusal.reply(self.quirks)
        reply.breakage = breakage or reply.breakage
        if on_call := self.on_call:
            on_call(call.method, call.mailbox.address if call.mailbox else None, call.message_id)
        return reply

    def _gmail_api(self, request: Request, method: str, user: str, message_id: str | None) -> Reply:
        if self.latency:
            time.sleep(self.latency)
        grant, works = self.oauth.bearer(request)
        if grant is None or grant.mailbox is None:
            return (refusals.PRECONDITION if works else refusals.UNAUTHENTICATED).reply(self.quirks)
        mailbox, scopes = grant.mailbox, grant.scopes

        def admit() -> None:
            if not works:
                raise Refused(refusals.UNAUTHENTICATED)
            if {WRITING_SCOPES.get(method, READONLY), *BROAD_SCOPES}.isdisjoint(scopes):
                if method in WRITING_SCOPES:
                    self.refused.append(f"{request.verb} {request.path}")
                raise Refused(refusals.INSUFFICIENT_SCOPE)
            if user.lower() not in ("me", mailbox.address.lower()):
                raise Refused(ApiError(403, "forbidden", f"Delegation denied for {mailbox.address}"))
            raw = method == "messages.get" and request.query.get("format") == "raw"
            mailbox.quota.charge(self.raw_cost if raw else COSTS[method], self.units_per_minute)

        api = Api(self.context, mailbox, request, message_id)
        return self._serve(Call(method, mailbox, message_id), lambda: METHODS[method](api), admit)

    def _certificates(self) -> Reply:
        with self.context.lock:
            self.cert_fetches += 1
        headers = {"Cache-Control": f"public, max-age={CERTS_MAX_AGE}, must-revalidate"}
        issuer = self.subscription.issuer
        return self._serve(Call("certs"), lambda: Reply(issuer.certificates(), headers=headers))

    def _consent_page(self, request: Request) -> Reply:
        try:
            return Reply(status=302, headers={"Location": self.consent(f"?{urlencode(request.query.to_dict())}")})
        except ValueError as error:
            return error_page(error)
