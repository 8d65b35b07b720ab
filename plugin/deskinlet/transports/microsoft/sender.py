"""Sends through Graph: in one request, or as a draft where the mail is too large for that."""

from base64 import b64encode
from contextlib import suppress
from functools import partial

from deskinlet.mail.detaching import detach_files
from deskinlet.transports.microsoft.drafts import Drafts
from deskinlet.transports.microsoft.faults import BadRequest
from deskinlet.transports.microsoft.graph import Graph
from deskinlet.transports.posting import NoAnswer
from deskinlet.transports.reader import Account, ProviderFault, Throttled, Unavailable
from deskinlet.transports.rights import has_right
from deskinlet.transports.sender import Answer, NoReturn, NotTaken, Outbound, Taken, Unknown

LARGEST_AT_ONCE = 3_000_000  # A request takes 4 MB, and base64 adds a third.
LARGEST_DRAFT = 35 * 2**20  # Exchange's default limit.
OTHER_AUTHOR = "Microsoft would replace the reply's From. It sends only from the address of the mailbox itself."
NEEDS_DRAFT = (
    'Microsoft sends a mail of more than 3 MB only as a draft, which needs "deskinlet mailbox connect ... --modify".'
)
TEXT_TOO_LARGE = "Microsoft takes at most 3 MB of a mail apart from its files, or of one that is signed or encrypted."


class MicrosoftSender:
    has_envelope = False

    def __init__(self, graph: Graph, account: Account) -> None:
        """The sender closes `graph`."""
        self._graph = graph
        self._drafts = Drafts(graph.with_right("modify"))
        self._address = account.address
        self._may_draft = has_right(account.credentials, "modify")

    def check(self) -> int:
        """Try the right by asking Graph to send no mail at all. It has no call that tells whether it would send.

        A denial is sure. A bad request proves less, since Microsoft does not say whether it checks the right or the
        body first. If the right is lacking after all, replies wait and say so.
        """
        with suppress(BadRequest):
            self._graph.call("POST", self._graph.url("sendMail"), {})
        return LARGEST_DRAFT if self._may_draft else LARGEST_AT_ONCE

    def send(self, mail: Outbound, no_return: NoReturn) -> Answer:
        self._graph.token()
        if mail.author.lower() != self._address.lower():
            return NotTaken(OTHER_AUTHOR, final=True)
        try:
            if len(mail.data) > LARGEST_AT_ONCE:
                return self._send_as_draft(mail, no_return)
            self._graph.send_once(self._graph.url("sendMail"), b64encode(mail.data), partial(no_return, Taken()))
        except NoAnswer as lost:
            return Unknown(str(lost))
        except Unavailable as fault:
            return NotTaken(str(fault), final=isinstance(fault, BadRequest))
        return Taken()

    def close(self) -> None:
        self._graph.close()

    def _send_as_draft(self, mail: Outbound, no_return: NoReturn) -> Answer:
        if not self._may_draft:
            return NotTaken(NEEDS_DRAFT, final=True)
        text, files = detach_files(mail.data)
        if len(text) > LARGEST_AT_ONCE:
            return NotTaken(TEXT_TOO_LARGE, final=True)
        self._drafts.remove_earlier(mail.message_id)
        draft = self._drafts.create(text)
        id, message_id = draft["id"], draft.get("internetMessageId") or mail.message_id
        taken = Taken(message_id=mail.replacement(message_id))
        try:
            for file in files:
                self._drafts.attach(id, file)
            self._graph.send_once(self._graph.url("messages", id, "send"), b"", partial(no_return, taken))
        except ProviderFault as fault:
            if not isinstance(fault, Throttled):
                self._drafts.abandon(id)
            raise
        return taken
