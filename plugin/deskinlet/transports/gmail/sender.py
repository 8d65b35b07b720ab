"""Sends through the Gmail API."""

import json
import secrets
from contextlib import suppress
from functools import partial

import requests

from deskinlet.clock import Clock
from deskinlet.settings import Settings
from deskinlet.text import account_of
from deskinlet.transports.gmail import faults
from deskinlet.transports.gmail.calls import Calls
from deskinlet.transports.posting import NoAnswer, is_refusal, new_session, post_once
from deskinlet.transports.reader import Account, Missing, ProviderFault, Unavailable
from deskinlet.transports.sender import Answer, NoReturn, NotTaken, Outbound, Taken, Unknown

LARGEST_MAIL = 35 * 2**20
SEND_UNITS, GET_UNITS = 100, 20
UPLOAD_PATH = "/upload/gmail/v1/users/me/messages/send?uploadType=multipart"
NO_ALIAS = (
    "Gmail would replace the reply's From, which is no verified address of this mailbox. "
    'Add it under "Send mail as" in Gmail\'s settings.'
)


class GmailSender:
    has_envelope = False

    def __init__(self, calls: Calls, account: Account, settings: Settings, clock: Clock) -> None:
        self._calls = calls
        self._account = account
        self._settings = settings
        self._clock = clock
        # A connection that has lain idle may be dead, which would make the outcome unknown. So none is inherited.
        self._session = new_session()

    def check(self) -> int:
        """Try the right by asking for a token, which Google issues only for a scope that is granted."""
        self._calls.token("send", fresh=True)
        return LARGEST_MAIL

    def send(self, mail: Outbound, no_return: NoReturn) -> Answer:
        token = self._calls.token("send")
        if len(mail.data) > LARGEST_MAIL:
            return NotTaken(f"Gmail sends no mail larger than {LARGEST_MAIL // 2**20} MB.", final=True)
        if not self._may_send_as(mail.author):
            return NotTaken(NO_ALIAS, final=True)
        try:
            thread = self._thread_of(mail.answers) if mail.answers else None
            # Reading the Message-ID back is booked now, since nothing may be raised once the mail has gone.
            self._account.budget.spend(SEND_UNITS + GET_UNITS)
        except Unavailable as fault:
            return NotTaken(str(fault), final=False)
        no_return(Taken())
        try:
            id = self._hand_over(mail.data, thread, token)
        except NoAnswer as lost:
            return Unknown(str(lost))
        except Unavailable as fault:
            return NotTaken(str(fault), final=isinstance(fault, faults.BadRequest))
        return Taken(message_id=self._new_message_id(id, mail))

    def close(self) -> None:
        self._session.close()

    def _may_send_as(self, author: str) -> bool:
        if account_of(author) == account_of(self._account.address):
            return True
        request = self._calls.client.users.settings().sendAs().list(userId="me")
        return any(
            account_of(alias["sendAsEmail"]) == account_of(author)
            and alias.get("verificationStatus") != "pending"  # The domain's own aliases need no verification.
            for alias in self._calls.call(request, units=1).get("sendAs", ())
        )

    def _thread_of(self, id: str) -> str | None:
        request = self._calls.client.messages.get(userId="me", id=id, format="minimal")
        with suppress(Missing, faults.BadRequest):
            return self._calls.call(request, units=GET_UNITS).get("threadId")
        return None

    def _hand_over(self, data: bytes, thread: str | None, token: str) -> str:
        """Return the id of the sent mail. Gmail is asked again only after it has refused the token or the thread."""
        try:
            try:
                return self._post(data, thread, token)
            except faults.Unauthorized:
                token = self._calls.token("send", fresh=True)
            return self._post(data, thread, token)
        except (Missing, faults.BadThread):
            if not thread:
                raise
        return self._post(data, None, token)

    def _post(self, data: bytes, thread: str | None, token: str) -> str:
        boundary = secrets.token_hex(16)
        part = f"--{boundary}\r\nContent-Type: "
        metadata = json.dumps({"threadId": thread} if thread else {})
        start = f"{part}application/json\r\n\r\n{metadata}\r\n{part}message/rfc822\r\n\r\n"
        post = partial(
            self._session.post,
            self._settings.gmail_api_url.rstrip("/") + UPLOAD_PATH,
            b"".join((start.encode(), data, f"\r\n--{boundary}--".encode())),
            headers={"Authorization": f"Bearer {token}", "Content-Type": f"multipart/related; boundary={boundary}"},
            timeout=self._settings.gmail_timeout_seconds,
            allow_redirects=False,
        )
        response = post_once("Gmail", post)
        if response.status_code == 200:
            with suppress(requests.JSONDecodeError, LookupError, TypeError):
                return str(response.json()["id"])
        elif is_refusal(response):
            retry_after = response.headers.get("Retry-After", "")
            raise faults.api_fault(response.status_code, response.content, retry_after, self._clock.now(), "send")
        raise NoAnswer(f"Gmail answered {response.status_code}, and may have sent the mail.")

    def _new_message_id(self, id: str, mail: Outbound) -> str | None:
        """The Message-ID that Gmail has put in place of ours. If it cannot be read now, the copy in Sent tells."""
        request = self._calls.client.messages.get(userId="me", id=id, format="metadata", metadataHeaders="Message-ID")
        with suppress(ProviderFault, LookupError, TypeError):
            for header in self._calls.call(request, units=0)["payload"]["headers"]:
                if header["name"].lower() == "message-id":
                    return mail.replacement(str(header["value"]))
        return None
