"""The way of a request: route, authorise, throttle, inject a fault, answer."""

import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from html import escape
from urllib.parse import parse_qsl, urlencode, urlsplit

from deskinlet.clock import Clock
from deskinlet.testing.base import NotSimulated, Simulator
from deskinlet.testing.consent import callback_url, error_page, who_signs_in
from deskinlet.testing.microsoft import refusals, routes, subscriptions
from deskinlet.testing.microsoft.account import Account, Kind
from deskinlet.testing.microsoft.api import Api
from deskinlet.testing.microsoft.context import CLIENT_ID, DIRECTORY, Quirks
from deskinlet.testing.microsoft.entra import ANY_TENANT, OPENID_SCOPES, Entra, Grant
from deskinlet.testing.microsoft.faults import Call, Faults
from deskinlet.testing.microsoft.mailbox import Mailbox
from deskinlet.testing.microsoft.notifications import Notifications
from deskinlet.testing.microsoft.refusals import ErrorPage, GraphError, Refused, SignInError, invalid
from deskinlet.testing.microsoft.subscriptions import Subscriptions
from deskinlet.testing.microsoft.writes import UPLOAD_PATH, Writes
from deskinlet.testing.server import Reply, Request

READS = {
    "folders.delta": Api.folder_delta,
    "folders.list": Api.list_folders,
    "folders.get": Api.get_folder,
    "messages.delta": Api.message_delta,
    "messages.list": Api.list_messages,
    "messages.get": Api.get_message,
    "messages.value": Api.get_mime,
}
WRITES = {
    "folders.create": Writes.create_folder,
    "messages.update": Writes.update_message,
    "messages.move": Writes.move_message,
    "messages.delete": Writes.delete_message,
    "messages.create": Writes.create_draft,
    "attachments.create": Writes.attach,
    "attachments.createUploadSession": Writes.begin_upload,
}
SENDS = {"sendMail": Writes.send_mail, "messages.send": Writes.send_draft}
METHODS: dict[str, Callable[[Writes], Reply]] = {**READS, **WRITES, **SENDS}

# Such a function checks a call, and returns another that carries it out. The stack is closed when the reply is ready.
Admit = Callable[[Request, Call, ExitStack], Callable[[], Reply]]


class Gateway(Simulator[Quirks, Mailbox]):
    """Microsoft's side: one tenant's mailboxes, and the answer to each request."""

    faults: Faults

    def __init__(self, clock: Clock | None) -> None:
        super().__init__(clock, Quirks())
        self.requests_per_window = 10_000
        self.requests_at_once = 4
        self.log: list[Call] = []
        self.faults = Faults()
        self.entra = Entra(self.context)
        self.notifications = Notifications(self.context)

    def mailbox(self, address: str, kind: Kind = "user") -> Mailbox:
        """The mailbox at an address, created if need be."""
        with self.context.lock:
            if (mailbox := self._find(address)) is None:
                self._mailboxes.append(mailbox := Mailbox(self.context, address, kind, self.notifications))
            return mailbox

    def consent(
        self,
        authorization_url: str,
        address: str | None = None,
        scopes: Iterable[str] | None = None,
        deny: bool | int = False,
    ) -> str:
        """Answer the consent page as `address`, and return the URL that the browser is sent to.

        The user grants `scopes`, by default all that were asked for. `deny` declines, or fails with its AADSTS code.
        """
        asked = dict(parse_qsl(urlsplit(authorization_url).query))
        if (asked.get("client_id"), asked.get("response_type")) != (CLIENT_ID, "code") or "redirect_uri" not in asked:
            raise ValueError("Consent needs the simulator's client_id, response_type=code and a redirect_uri.")
        if deny:
            return callback_url(asked, SignInError(65004 if deny is True else deny).fields())
        wanted = set(asked.get("scope", "").split())
        granted = wanted if scopes is None else {*scopes, *(wanted & OPENID_SCOPES)}
        grant = self.entra.grant(self.mailbox(who_signs_in(asked, address)), granted)
        return callback_url(asked, {"code": self.entra.issue_code(grant, asked)})

    def _answer(self, admit: Admit, request: Request) -> Reply:
        now, prefer = self.context.clock.now(), ", ".join(request.headers.get_all("Prefer", []))
        self.log.append(call := Call(now, request.verb, request.path, request.query.to_dict(), prefer))
        try:
            with ExitStack() as stack:
                reply = self._serve(admit, request, call, stack)
                if self.latency and call.method in routes.GRAPH:
                    time.sleep(self.latency)
                if on_call := self.on_call:
                    on_call(call.method, call.mailbox.address if call.mailbox else None, call.message_id)
        except Exception as error:
            self._crashes.append(error)
            reply = ErrorPage(500).reply(now)
        call.status = reply.status
        return reply

    def _serve(self, admit: Admit, request: Request, call: Call, stack: ExitStack) -> Reply:
        breakage = None
        try:
            with self.context.lock:
                run = admit(request, call, stack)
                breakage = self.faults.inject(call)
                reply = None if call.method == "subscriptions.create" else run()
            reply = reply or run()  # Creating a subscription calls the webhook, so no lock may be held.
        except Refused as refused:
            reply = refused.refusal.reply(call.at)
        except NotSimulated as error:
            self.refused.append(f"{request.verb} {request.path}")
            reply = GraphError(400, "BadRequest", f"The simulator does not serve {error}.").reply(call.at)
        reply.breakage = breakage or reply.breakage
        return reply

    def _login(self, request: Request, call: Call, stack: ExitStack) -> Callable[[], Reply]:
        if not (route := routes.find(routes.LOGIN, request.verb, request.path)):
            raise NotSimulated("this call")
        call.method, tenant = route[0], route[1]["tenant"].lower()
        if tenant not in (DIRECTORY, *ANY_TENANT, *(box.address.lower().partition("@")[2] for box in self._mailboxes)):
            raise Refused(SignInError(90002))
        if call.method == "discovery":
            return lambda: Reply(self.entra.discovery(tenant))
        if call.method == "consent":
            return lambda: self._consent_page(call.query)
        form = dict(parse_qsl(request.body.decode(errors="replace")))
        if user := self.entra.requester(form):
            call.mailbox = user
            user.calls[call.method] += 1
        return lambda: Reply(self.entra.token(tenant, form))

    def _graph(self, request: Request, call: Call, stack: ExitStack) -> Callable[[], Reply]:
        if request.verb == "PUT" and request.path.startswith(UPLOAD_PATH):
            return self._upload(request, call, stack)
        version, _, rest = request.path[1:].partition("/")
        if version != "v1.0" or not (route := routes.find(routes.GRAPH, request.verb, rest)):
            if request.verb == "GET":
                raise NotSimulated("this call")
            self.refused.append(f"{request.verb} {request.path}")
            raise Refused(refusals.ACCESS_DENIED)
        call.method, path = route
        if (grant := self.entra.bearer(request.headers.get("Authorization", ""))) is None:
            raise Refused(refusals.UNAUTHENTICATED)
        if call.method == "users.get":
            raise Refused(refusals.DIRECTORY_DENIED)
        if call.method not in METHODS:
            return self._subscription(request, call, stack, grant, path.get("subscription"))
        mailbox = self._named(path, grant)
        if "message" in path:
            message = mailbox.store.message(path["message"])
            call.message_id = message.id if message else path["message"]
        self._enter(mailbox, call, stack, grant)
        api = Writes(self.context, mailbox, request, path, self.entra.api_url)
        return lambda: METHODS[call.method](api)

    def _upload(self, request: Request, call: Call, stack: ExitStack) -> Callable[[], Reply]:
        """Admit a piece of a file. The upload's URL is its only credential: Outlook refuses a token beside it."""
        call.method, key = "attachments.upload", request.path.removeprefix(UPLOAD_PATH)
        mailbox = next((each for each in self._mailboxes if key in each.uploads), None)
        if mailbox is None or "Authorization" in request.headers:
            raise Refused(refusals.UNAUTHENTICATED)
        self._enter(mailbox, call, stack, None)
        return Writes(self.context, mailbox, request, {"upload": key}, self.entra.api_url).upload_range

    def _subscription(
        self, request: Request, call: Call, stack: ExitStack, grant: Grant, id: str | None
    ) -> Callable[[], Reply]:
        api = Subscriptions(self.context, self.notifications, grant, request)
        if call.method == "subscriptions.create":
            route = routes.find(routes.GRAPH, "GET", str(subscriptions.fields(request).get("resource")))
            if route is None or route[0] != "messages.list":
                raise NotSimulated("a subscription to this resource")
            mailbox, folder = self._named(route[1], grant), route[1].get("folder")
            self._enter(mailbox, call, stack, grant)
            return lambda: api.create(mailbox, folder)
        if subscription := next((each for each in api.own() if each.id == id), None):
            self._enter(subscription.mailbox, call, stack, grant)
        return lambda: api.answer(call.method, subscription)

    def _named(self, path: dict[str, str], grant: Grant) -> Mailbox:
        if not (address := path.get("user") or (grant.user and grant.user.address)):
            raise invalid("/me request is only valid with delegated authentication flow.")
        if (mailbox := self._find(address)) is None:
            raise Refused(refusals.INVALID_USER)
        if mailbox.kind == "group" and not self.quirks.groups_are_mailboxes:
            raise Refused(refusals.GROUP)
        return mailbox

    def _enter(self, mailbox: Account, call: Call, stack: ExitStack, grant: Grant | None) -> None:
        """Count a call against its mailbox, check its rights, and take one of the mailbox's places for calls."""
        call.mailbox = mailbox
        mailbox.calls[call.method] += 1
        if grant:
            self._authorise(grant, mailbox, call)
        mailbox.throttle.admit(self.requests_per_window, self.requests_at_once)
        stack.callback(mailbox.throttle.leave)

    def _authorise(self, grant: Grant, mailbox: Account, call: Call) -> None:
        sending, subscribing = call.method in SENDS, call.method not in METHODS
        if sending or call.method in WRITES:
            if not self.entra.allows(grant, mailbox, {"Mail.Send" if sending else "Mail.ReadWrite"}):
                self.refused.append(f"{call.verb} {call.path}")
                raise Refused(refusals.ACCESS_DENIED)
        elif not self.entra.may_read(grant, mailbox, mime=call.method == "messages.value", subscribing=subscribing):
            raise Refused(subscriptions.FORBIDDEN if subscribing else refusals.ACCESS_DENIED)
        if sending and (user := grant.user) and user is not mailbox and user.address.lower() not in mailbox.senders:
            raise Refused(refusals.SEND_AS_DENIED)

    def _consent_page(self, asked: dict[str, str]) -> Reply:
        try:
            callback = self.consent(f"?{urlencode(asked)}")
        except ValueError as error:
            return error_page(error)
        if asked.get("response_mode") != "form_post":
            return Reply(status=302, headers={"Location": callback})
        fields = parse_qsl(urlsplit(callback).query)
        inputs = "".join(f'<input type="hidden" name="{escape(n)}" value="{escape(v)}">' for n, v in fields)
        form = f'<form method="post" action="{escape(asked["redirect_uri"])}">{inputs}</form>'
        return Reply(f"<!DOCTYPE html><title>Signing in</title>{form}<script>document.forms[0].submit()</script>")
