"""One SMTP connection: how it is opened and secured, how it logs in, and how it reads a reply."""

import re
import smtplib
import socket
import ssl
from base64 import b64encode
from dataclasses import dataclass, field
from typing import NamedTuple

from deskinlet.text import storable
from deskinlet.transports.answers import Answers
from deskinlet.transports.reader import Blocked, LoginRefused, ProviderFault, Unreachable
from deskinlet.transports.sockets import Server, open_socket, tls_context

LONGEST_WORDS = 500
_LINE = re.compile(rb"([2-5]\d\d)(?:([ -])(.*))?", re.DOTALL)


@dataclass(frozen=True, kw_only=True)
class Submission:
    """Where and how to submit mail."""

    server: Server
    client_name: str
    user: str | None = None
    password: str = field(default="", repr=False)
    may_be_plain: bool = False
    """Whether mail may go without TLS, which is only for a server on loopback."""


class Response(NamedTuple):
    code: int
    text: bytes

    @property
    def words(self) -> str:
        return storable(" ".join(f"{self.code} {self.text.decode(errors='replace')}".split()), LONGEST_WORDS)

    @property
    def is_good(self) -> bool:
        return self.code < 300

    @property
    def is_final(self) -> bool:
        return self.code >= 500


class Garbled(OSError):
    """The server sent something that is no reply."""


class Connection(smtplib.SMTP):
    """A stricter smtplib, which by itself checks no certificate, takes garbage for a refusal, and reads without end."""

    def __init__(self, submission: Submission, timeout: float) -> None:
        super().__init__(local_hostname=submission.client_name, timeout=timeout)
        self._submission = submission
        self._host = submission.server.host
        self._answers: Answers | None = None

    def open(self) -> None:
        """Connect, turn to TLS and log in, or raise a `ProviderFault`."""
        try:
            self.sock = open_socket(self._submission.server, self.timeout)
            self._require(self.getreply(), "its greeting")
            self._require(self.ehlo(), "EHLO")
            self._start_tls()
            self._log_in()
        except (OSError, ProviderFault) as error:
            self.close()
            raise error if isinstance(error, ProviderFault) else _fault_of(error) from None

    def ask(self, command: str) -> Response:
        self.send(f"{command}\r\n")
        return self.getreply()

    def getreply(self, patience: float | None = None) -> Response:
        assert self.sock
        if not (self._answers and self._answers.connection is self.sock):  # Nothing read before TLS counts.
            self._answers = Answers(self.sock, self.timeout)
        self._answers.expect_next(patience)
        lines = []
        while (line := self._answers.line()).endswith(b"\n") and (found := _LINE.fullmatch(line.rstrip())):
            lines.append(found[3] or b"")
            if found[2] != b"-":
                self.sock.settimeout(self.timeout)
                return Response(int(found[1]), b"\n".join(lines))
        raise Garbled if line else ConnectionResetError

    def _start_tls(self) -> None:
        submission = self._submission
        is_offered = self.has_extn("starttls")
        if not submission.server.starttls or (submission.may_be_plain and not (submission.user and is_offered)):
            return
        if not is_offered:
            raise Blocked("The SMTP server does not take STARTTLS, so nothing was sent to it. Try its port 465.")
        self.starttls(context=tls_context(submission.server.ca))
        self._require(self.ehlo(), "EHLO")

    def _log_in(self) -> None:
        """Log in by one mechanism only, since a second try counts as a second wrong password."""
        user, password = self._submission.user, self._submission.password
        if user is None:
            return
        mechanisms = self.esmtp_features.get("auth", "").upper().split()
        if "PLAIN" in mechanisms:
            response = self.ask("AUTH PLAIN " + _base64(f"\0{user}\0{password}"))
        elif "LOGIN" in mechanisms:
            response = self.ask("AUTH LOGIN")
            for secret in (user, password):
                response = self.ask(_base64(secret)) if response.code == 334 else response
        else:
            raise Blocked("The SMTP server takes no passwords on this port, so none was sent. Check the port.")
        if response.is_final:
            raise LoginRefused("The SMTP server refused the user name or the password.")
        self._require(response, "the login")

    def _require(self, response: tuple[int, bytes], what: str) -> None:
        if response[0] >= 300:
            raise Unreachable(f"The SMTP server answered {what} with {response[0]}.")


def _base64(text: str) -> str:
    return b64encode(text.encode()).decode()


def _fault_of(error: OSError) -> ProviderFault:
    match error:
        case ssl.SSLCertVerificationError():
            return Blocked(f"The SMTP server's certificate is refused: {error.verify_message.rstrip('.')}.")
        case ssl.SSLError():
            return Unreachable("The TLS handshake with the SMTP server failed. Check whether its port needs STARTTLS.")
        case socket.gaierror():
            return Unreachable("The SMTP server's name cannot be resolved.")
        case TimeoutError():
            return Unreachable("The SMTP server does not answer. Check the port, and whether it needs STARTTLS.")
    return Unreachable(f"Connecting to the SMTP server failed with {type(error).__name__}.")
