"""A proxy that makes a real IMAP server behave as distant, busy and faulty ones do."""

import asyncio
import base64
import re
import ssl
import threading
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from imapclient import imap_utf7

from tests.imap.servers import Endpoint

STAND_IN = (
    b"From: Microsoft Exchange Server\r\n"
    b"Subject: Retrieval using the IMAP4 protocol failed for the following message: %d\r\n"
    b"\r\n"
    b"The server could not retrieve this message.\r\n"
)
LOGIN = r"^(LOGIN|AUTHENTICATE) "
BODY_FETCH = r"FETCH .*(BODY(\.PEEK)?\[\]|RFC822(?!\.))"
AFTER_LOGIN = r"^(?!LOGIN|AUTHENTICATE|CAPABILITY|STARTTLS|LOGOUT|ID\b)"

LITERAL = re.compile(rb"\{(\d+)(\+?)\}\r\n\Z")
SECTION = re.compile(rb"(BODY\[[^\]]*\]|RFC822(?:\.HEADER)?)(?:<(\d+)>)? \{\d+\}\r\n\Z", re.I)
WORD = re.compile(rb'"((?:[^"\\]|\\.)*)"|(\S+)')


class Command(NamedTuple):
    name: str  # "EXAMINE", "UID FETCH"
    text: str  # All but the tag and the literals.
    folder: str | None  # The one that was open.
    connection: int


class Login(NamedTuple):
    user: str
    password: str
    encrypted: bool


@dataclass
class Rule:
    """Lets `after` chances pass, then acts `times` times, or until it is cancelled."""

    kind: str
    target: object
    action: object = None
    times: int | None = None
    after: int = 0
    hits: int = 0
    cancelled: bool = False

    def cancel(self):
        self.cancelled = True

    def acts(self):
        if self.cancelled or self.hits == self.times:
            return False
        if self.after:
            self.after -= 1
            return False
        self.hits += 1
        return True


class Proxy(Endpoint):
    """A `pattern` is searched for in a command's text, without regard to case. `mails` is a list of locations.

    It takes a password on a plain connection too, so that a test can see that none was sent. TLS ends here: the way
    on to the server is plain, since a second handshake would test nothing.
    """

    def __init__(self, server, certificate_name=None):
        self.server, self.authority = server, server.authority
        self.commands, self.logins = [], []
        self.connections = self.open_connections = 0
        self._errors = []
        self.reset()
        self._server_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._server_context.load_cert_chain(self.authority.issue(server.folder / "proxy.pem", certificate_name))
        self._server_context.num_tickets = 0  # No client resumes a session, and tickets are slow to make.

    def reset(self):
        """Behave well again. The records stay."""
        for rule in getattr(self, "rules", []):
            rule.cancel()
        self.rules = []
        self.delay = 0  # Seconds for each round trip, but for those of the TCP and TLS handshakes.
        self.unsorted = False  # Whether SEARCH and FETCH answer in reverse.
        self.hidden_capabilities = set()

    def seen(self, pattern):
        return [command for command in self.commands if re.search(pattern, command.text, re.I)]

    def hide_capabilities(self, *names):
        """The commands still work, except for STARTTLS."""
        self.hidden_capabilities |= {name.upper().encode() for name in names}

    def before(self, pattern, callback, times=1, after=0):
        """The command waits for `callback()`. What that raises fails the test when the proxy closes."""
        return self._add("call", pattern, callback, times, after)

    def refuse(self, pattern, words, times=None, after=0):
        """Answer with `words`, such as "NO Try later", and tell the server nothing."""
        return self._add("refuse", pattern, words, times, after)

    def refuse_login(self, words="NO [AUTHENTICATIONFAILED] Authentication failed.", times=None, after=0):
        return self.refuse(LOGIN, words, times, after)

    def throttle(self, milliseconds=30_000, pattern=AFTER_LOGIN, times=None, after=0):
        words = f"BAD Request is throttled. Suggested Backoff Time: {milliseconds} milliseconds"
        return self.refuse(pattern, words, times, after)

    def not_connected(self, times=None, after=0):
        return self.refuse(AFTER_LOGIN, "BAD User is authenticated but not connected.", times, after)

    def stall(self, pattern, times=1, after=0):
        """Say nothing until the rule is cancelled, or the client hangs up."""
        return self._add("stall", pattern, None, times, after)

    def babble(self, pattern, words, every=0, times=None):
        """Never finish the answer, and send `words` again and again, with so many seconds between them."""
        return self._add("babble", pattern, (words, every), times, 0)

    def rewrite(self, pattern, replacement):
        """Change the first line of each of the server's responses."""
        return self._add("rewrite", pattern, replacement, None, 0)

    def hang_up(self, pattern, times=1, after=0):
        return self._add("hang up", pattern, None, times, after)

    def cut_in_literal(self, mails=None, times=1, after=0):
        """Hang up halfway through the bytes of one of these mails, or of any."""
        return self._add("cut", mails, None, times, after)

    def answer_fetch(self, mails, how, headers=False, times=None, after=0):
        """Spoil fetches of these mails' bytes. With `headers`, spoil every other fetch of them too."""
        assert how in ("nothing", "nil", "empty", "unavailable", "stand-in")
        return self._add("spoil all" if headers else "spoil", mails, how, times, after)

    def leave_out(self, mails, times=None, after=0):
        """From UID SEARCH, and from fetches that do not ask for the bytes. `times` counts commands."""
        return self._add("leave out", mails, None, times, after)

    def _add(self, *fields):
        self.rules.append(rule := Rule(*fields))
        return rule

    def __enter__(self):
        started = Future()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve(started)), daemon=True)
        self._thread.start()
        self.port, self.starttls_port = started.result(30)
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()
        if self._errors:
            raise self._errors[0]

    async def _serve(self, started):
        self._loop, self._closing = asyncio.get_running_loop(), asyncio.Event()
        listeners = [
            await asyncio.start_server(self._accept, self.host, 0, ssl=context, limit=2**26)
            for context in (self._server_context, None)
        ]
        started.set_result([listener.sockets[0].getsockname()[1] for listener in listeners])
        await self._closing.wait()
        for listener in listeners:
            listener.close()

    async def _accept(self, reader, writer):
        self.connections += 1
        self.open_connections += 1
        try:
            await Connection(self, reader, writer).run()
        except (OSError, EOFError, asyncio.CancelledError):
            writer.transport.abort()
        except Exception as error:
            self._errors.append(error)
            writer.transport.abort()
        finally:
            self.open_connections -= 1


class Connection:
    """Passes on one command at a time. A command or a response is a list: line, literal, line, and so on."""

    def __init__(self, proxy, reader, writer):
        self.proxy, self.reader, self.writer = proxy, reader, writer
        self.number, self.folder = proxy.connections, None
        self.outbox = asyncio.Queue()

    @property
    def encrypted(self):
        return self.writer.get_extra_info("ssl_object") is not None

    async def run(self):
        server = self.proxy.server
        self.from_server, self.to_server = await asyncio.open_connection(server.host, server.starttls_port, limit=2**26)
        sender = asyncio.create_task(self._send_when_due())
        try:
            with suppress(EOFError):
                self._send(*await self._read_response())
                while True:
                    await self._handle(await self._read_command())
            await self.outbox.join()
            self.writer.close()
        finally:
            sender.cancel()
            self.to_server.transport.abort()

    def _send(self, *parts):
        # Each piece is timed from when it was ready, so pieces that are on their way together wait together.
        self.outbox.put_nowait((self.proxy._loop.time() + self.proxy.delay, b"".join(parts)))

    async def _send_when_due(self):
        while True:
            due, data = await self.outbox.get()
            if (wait := due - self.proxy._loop.time()) > 0:
                await asyncio.sleep(wait)
            if not self.writer.is_closing():
                self.writer.write(data)
            self.outbox.task_done()

    async def _read_command(self):
        parts = [await self.reader.readuntil(b"\n")]
        while literal := LITERAL.search(parts[-1]):
            if not literal[2]:
                self._send(b"+ Go on\r\n")
                parts[-1] = parts[-1].removesuffix(b"}\r\n") + b"+}\r\n"
            parts += [await self.reader.readexactly(int(literal[1])), await self.reader.readuntil(b"\n")]
        if re.fullmatch(rb"\S+ AUTHENTICATE PLAIN\r\n", parts[0], re.I):
            self._send(b"+ \r\n")
            parts = [parts[0].rstrip() + b" " + await self.reader.readuntil(b"\n")]
        return parts

    async def _read_response(self):
        parts = [await self.from_server.readuntil(b"\n")]
        while literal := LITERAL.search(parts[-1]):
            parts += [await self.from_server.readexactly(int(literal[1])), await self.from_server.readuntil(b"\n")]
        parts[0] = re.sub(rb"^(\* CAPABILITY|\S+ OK \[CAPABILITY) ([^\]\r]*)", self._capabilities, parts[0])
        for rule in (rule for rule in self.proxy.rules if rule.kind == "rewrite"):
            parts[0] = re.sub(rule.target, rule.action, parts[0])
        return parts

    def _capabilities(self, match):
        names = [name for name in match[2].split() if name != b"STARTTLS"] + ([] if self.encrypted else [b"STARTTLS"])
        return b" ".join([match[1], *(name for name in names if name.upper() not in self.proxy.hidden_capabilities)])

    async def _handle(self, parts):
        tag, *words = _words(parts)
        command = self._record(parts, words)
        for rule in self._acting(command, "call"):
            await asyncio.to_thread(_call, rule.action)
        for rule in self._acting(command, "stall"):
            while not rule.cancelled:
                if self.reader.at_eof() or self.writer.is_closing():
                    raise EOFError
                await asyncio.sleep(0.01)
        for rule in self._acting(command, "babble"):
            while not self.writer.is_closing():
                self.writer.write(rule.action[0])
                await self.writer.drain()
                await asyncio.sleep(rule.action[1])
            raise EOFError
        if any(self._acting(command, "hang up")):
            raise EOFError
        if rule := next(self._acting(command, "refuse"), None):
            self._send(tag, b" ", rule.action.encode(), b"\r\n")
        elif command.name == "STARTTLS":
            await self._start_tls(tag)
        else:
            if command.name in ("SELECT", "EXAMINE"):
                name = imap_utf7.decode(words[1])
                self.folder = "INBOX" if name.upper() == "INBOX" else name
            elif command.name in ("CLOSE", "UNSELECT"):
                self.folder = None
            self.to_server.write(b"".join(parts))
            await self._answer(tag, command)
        if command.name == "LOGOUT":
            raise EOFError

    def _record(self, parts, words):
        name = b" ".join(words[: 2 if words[0].upper() == b"UID" else 1]).upper().decode()
        text = b"".join(line.rstrip() for line in parts[::2]).partition(b" ")[2].decode(errors="replace")
        self.proxy.commands.append(command := Command(name, text, self.folder, self.number))
        if name == "LOGIN" or text.upper().startswith("AUTHENTICATE PLAIN"):
            user, password = words[1:] if name == "LOGIN" else base64.b64decode(words[2]).split(b"\0")[1:]
            self.proxy.logins.append(Login(user.decode(), password.decode(), self.encrypted))
        return command

    def _acting(self, command, kind):
        for rule in self.proxy.rules:
            if rule.kind == kind and re.search(rule.target, command.text, re.I) and rule.acts():
                yield rule

    async def _start_tls(self, tag):
        if self.encrypted or b"STARTTLS" in self.proxy.hidden_capabilities:
            self._send(tag, b" BAD Unknown command\r\n")
            return
        self.writer.transport.pause_reading()  # Or the client's hello could be read as a command.
        self._send(tag, b" OK Begin TLS\r\n")
        await self.outbox.join()
        await self.writer.start_tls(self.proxy._server_context)

    async def _answer(self, tag, command):
        answer = Answer(self.proxy, command)
        held = []
        while not (parts := await self._read_response())[0].startswith(tag + b" "):
            if parts[0].startswith(b"+"):
                self._continuation = asyncio.create_task(self._pass_one_line())
            elif re.match(rb"\* SEARCH\b", parts[0]) and command.name == "UID SEARCH":
                parts = answer.search(parts[0])
            elif re.match(rb"\* \d+ FETCH ", parts[0]) and (uid := re.search(rb"\bUID (\d+)", b"".join(parts[::2]))):
                parts = answer.fetch(int(uid[1]), parts)
                if len(parts) > 1 and answer.is_cut(int(uid[1])):
                    self._send(*parts[:-2], parts[-2][: len(parts[-2]) // 2])
                    raise EOFError
                if self.proxy.unsorted:
                    held.append(b"".join(parts))
                    continue
            self._send(*parts)
        if answer.unavailable:
            parts = [tag, b" NO [UNAVAILABLE] Some messages could not be fetched\r\n"]
        self._send(*reversed(held), *parts)

    async def _pass_one_line(self):
        """The DONE that ends an IDLE, while the server may go on talking."""
        try:
            self.to_server.write(await self.reader.readuntil(b"\n"))
        except (OSError, EOFError):
            self.to_server.transport.abort()


class Answer:
    """Applies the rules about mails to the responses to one command."""

    def __init__(self, proxy, command):
        self.proxy, self.folder = proxy, command.folder
        self.wants_bytes = re.search(BODY_FETCH, command.text, re.I)
        self.unavailable = False
        self._leaves_out = {}

    def search(self, line):
        uids = [uid for uid in line.split()[2:] if not (uid.isdigit() and self._is_left_out(int(uid)))]
        return [b" ".join([b"* SEARCH", *(reversed(uids) if self.proxy.unsorted else uids)]), b"\r\n"]

    def fetch(self, uid, parts):
        if not self.wants_bytes and self._is_left_out(uid):
            return []
        rules = self._rules(uid, "spoil all", *(["spoil"] if self.wants_bytes else []))
        how = next((rule.action for rule in rules if rule.acts()), None)
        if how in ("nothing", "unavailable"):
            self.unavailable |= how == "unavailable"
            return []
        return [_spoiled(parts, how, uid)] if how else parts

    def is_cut(self, uid):
        return self.wants_bytes and any(rule.acts() for rule in self._rules(uid, "cut"))

    def _is_left_out(self, uid):
        for rule in self._rules(uid, "leave out"):
            if id(rule) not in self._leaves_out:
                self._leaves_out[id(rule)] = rule.acts()
            if self._leaves_out[id(rule)]:
                return True
        return False

    def _rules(self, uid, *kinds):
        rules = (rule for rule in self.proxy.rules if rule.kind in kinds)
        return [rule for rule in rules if rule.target is None or (self.folder, uid) in rule.target]


def _spoiled(parts, how, uid):
    response = b""
    for line, literal in zip(parts[::2], parts[1::2], strict=False):
        if section := SECTION.search(line):
            literal = STAND_IN % uid if how == "stand-in" else b""
            if literal and b"HEADER" in section[1].upper():
                literal = literal.partition(b"\r\n\r\n")[0] + b"\r\n\r\n"
            literal = literal[int(section[2] or 0) :]
            line = LITERAL.sub(b"NIL" if how == "nil" else b"{%d}\r\n" % len(literal), line)
        response += line + literal
    return response + parts[-1]


def _words(parts):
    words = []
    for line, literal in zip(parts[::2], [*parts[1::2], None], strict=True):
        words += [bare or re.sub(rb"\\(.)", rb"\1", quoted) for quoted, bare in WORD.findall(line)]
        if literal is not None:
            words[-1] = literal
    return words


def _call(callback):
    try:
        callback()
    except BaseException as error:  # An OSError of its own must not pass for a client that hung up.
        raise AssertionError("A callback of the proxy failed") from error
