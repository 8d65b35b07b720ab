"""IMAPClient, made to suit servers as they are: how it logs in, and how it reads a folder's name."""

import imaplib
import re
import socket
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from imapclient import IMAPClient
from imapclient.exceptions import CapabilityError, IMAPClientError

from deskinlet.transports.answers import Answers, Unfinished
from deskinlet.transports.imap.login import Login
from deskinlet.transports.reader import Blocked
from deskinlet.transports.sockets import open_socket, tls_context

# A name may come unquoted with a bracket or a tab in it, at which IMAPClient's parser refuses the whole answer.
_LISTED = re.compile(r'\(([^)]*)\) +(?:"(\\?.)"|""|NIL) +(?:"((?:[^"\\]|\\.)*+)"|([^ ]++))', re.IGNORECASE)
_STATUS_ITEM = re.compile(r"(\w+) +(\d{1,20})")
_EXISTS = re.compile(rb"\* \d+ EXISTS", re.IGNORECASE)
_ESCAPED = re.compile(r"\\(.)")


class Listed(NamedTuple):
    """A folder as LIST gives it."""

    marks: frozenset[str]
    separator: str
    name: str


class Client(IMAPClient):  # type: ignore[misc]
    """IMAPClient has no way to be given a socket, so it is given an imaplib that makes one."""

    def __init__(self, login: Login, timeout: float) -> None:
        self._transport = _Transport(login, timeout)
        super().__init__(login.host, login.port, ssl=not login.starttls, timeout=timeout)
        self._imap.debug = 0  # IMAPClient has it log each line, with mail and the password in them.
        self._imap._encoding = "latin-1"  # A folder's name goes back byte for byte as it came.
        self.folder_encode = self.normalise_times = False

    def _create_IMAP4(self) -> imaplib.IMAP4:
        return self._transport

    def log_in(self, login: Login) -> None:
        if login.starttls:
            self._start_tls(login)
        self._authenticate(login.user, login.password)
        if self.has_capability("ID"):  # NetEase opens no folder for a client that has not named itself.
            with suppress(IMAPClientError):
                self.id_({"name": "Deskinlet"})

    def folders(self) -> list[Listed]:
        command = "XLIST" if self.has_capability("XLIST") and not self.has_capability("SPECIAL-USE") else "LIST"
        return [_listed(line) for line in self._ask(command, '""', '"*"') if line]

    def status(self, folder: str) -> dict[str, int]:
        """The folder's UIDVALIDITY and UIDNEXT, as far as the server tells them."""
        items = self._ask("STATUS", _quoted(folder), "(UIDVALIDITY UIDNEXT)")[-1] or b""
        return {name.upper(): int(value) for name, value in _STATUS_ITEM.findall(text_of(items).rpartition("(")[2])}

    def idle_for_ever(self, renew_seconds: float) -> Iterator[None]:
        """Yield once IDLE has begun, and at each new mail. IMAPClient's own would read past our bounds."""
        has_begun = False
        while True:
            tag = self._imap._command("IDLE")
            del self._imap.tagged_commands[tag]
            yield from self._arrivals(until=b"+", refusal=tag)
            if not has_begun:
                has_begun = True
                yield
            self._transport.answers.expect_next(renew_seconds)
            with suppress(TimeoutError, Unfinished):
                yield from self._arrivals(until=tag)
                raise imaplib.IMAP4.abort("The server has ended IDLE.")
            self._transport.answers.expect_next()
            self._imap.send(b"DONE\r\n")
            yield from self._arrivals(until=tag)

    def forget_unasked(self) -> None:
        """Drop what the server said beside its answers, which imaplib would keep for as long as the connection."""
        self._imap.untagged_responses.clear()

    def _arrivals(self, *, until: bytes, refusal: bytes = b"\n") -> Iterator[None]:
        """Read up to the line that begins with `until`, and yield for each line that tells of new mail."""
        while not (line := self._imap._get_line()).startswith(until):
            if line.startswith(refusal):
                raise imaplib.IMAP4.error("The server has refused IDLE.")
            if _EXISTS.match(line):
                yield

    def _start_tls(self, login: Login) -> None:
        try:
            self.starttls(tls_context(login.ca))
        except imaplib.IMAP4.abort:
            raise
        except (CapabilityError, imaplib.IMAP4.error):
            raise Blocked("The server does not take STARTTLS, so no password was sent. Try without it.") from None

    def _authenticate(self, user: str, password: str) -> None:
        """Log in, by LOGIN where that can, since Exchange takes a shared mailbox's user name in no other way."""
        has_login, has_plain = not self.has_capability("LOGINDISABLED"), self.has_capability("AUTH=PLAIN")
        if has_plain and not (has_login and (user + password).isascii()):
            self.plain_login(user, password)
        elif has_login:
            user, password = (each.encode().decode("latin-1") for each in (user, password))
            self.login(_quoted(user), password)  # imaplib quotes only the password.
        else:
            raise Blocked("The server takes no passwords, only OAuth, so none was sent. Ask its administrator.")

    def _ask(self, command: str, *arguments: str) -> list[Any]:
        result, words = self._imap._simple_command(command, *arguments)
        self._checkok(command, result, words)
        return list(self._imap._untagged_response(result, words, command)[1])


class _Transport(imaplib.IMAP4):
    def __init__(self, login: Login, timeout: float) -> None:
        self._login = login
        self._timeout = timeout
        super().__init__(login.host, login.port, timeout)

    def _create_socket(self, timeout: float) -> socket.socket:
        connection = open_socket(self._login.server, timeout)
        self.answers = Answers(connection, timeout)
        return connection

    def send(self, data: Any) -> None:
        if self.answers.connection is not self.sock:  # STARTTLS has replaced it. Nothing read before that counts.
            self.answers = Answers(self.sock, self._timeout)
        if data.startswith(self.tagpre):
            self.answers.expect_next()
        super().send(data)

    def readline(self) -> bytes:
        return self.answers.line()

    def read(self, size: int) -> bytes:
        return self.answers.literal(size)


def text_of(value: bytes | str) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _listed(answer: bytes | tuple[bytes, bytes]) -> Listed:
    """Read one line of LIST. imaplib gives a pair where the name came as a literal."""
    line, literal = answer if isinstance(answer, tuple) else (answer, None)
    if not (found := _LISTED.match(text_of(line))):
        raise ValueError("A line of LIST has no name.")
    marks = frozenset(found[1].lower().split())
    name = text_of(literal) if literal is not None else found[4] or _ESCAPED.sub(r"\1", found[3])
    # XLIST may translate the name of INBOX, which cannot be opened under that name.
    return Listed(marks, (found[2] or "")[-1:], "INBOX" if "\\inbox" in marks else name)
