"""The loopback HTTP server. It is the standard library's, as WSGI cannot hang up or break off a reply."""

import gzip
import json
import socket
import socketserver
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from werkzeug.datastructures import MultiDict

Json = dict[str, Any]

# With each of these faults the call takes effect, but its reply is missing, halved, withheld or replaced by a 504.
BREAKAGES = ("hang-up", "cut-short", "stall", "late-504")
GZIP_FROM_BYTES = 4096
CHUNK_BYTES = 16384


@dataclass(frozen=True)
class Request:
    verb: str
    path: str
    query: MultiDict[str, str]
    headers: Message
    body: bytes


@dataclass
class Reply:
    body: Json | str | bytes | None = None  # A str is sent as HTML. Bytes are sent in chunks, with no length.
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    gzip: bool = False
    breakage: str | None = None  # If set, it is one of BREAKAGES.

    def encode(self) -> tuple[dict[str, str], bytes]:
        if self.body is None:
            return self.headers | ({} if self.status == 204 else {"Content-Length": "0"}), b""
        if isinstance(self.body, bytes):
            chunks = [self.body[start : start + CHUNK_BYTES] for start in range(0, len(self.body), CHUNK_BYTES)]
            content = b"".join(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in (*chunks, b""))
            return self.headers | {"Content-Type": "text/plain", "Transfer-Encoding": "chunked"}, content
        if isinstance(self.body, str):
            kind, content = "text/html", self.body.encode()
        else:
            kind, content = "application/json", json.dumps(self.body).encode()
        headers = self.headers | {"Content-Type": f"{kind}; charset=UTF-8"}
        if self.gzip and len(content) >= GZIP_FROM_BYTES:
            # This level is quick, yet shrinks repetitive mail enough to trip httplib2's guard against bombs.
            content = gzip.compress(content, compresslevel=4)
            headers["Content-Encoding"] = "gzip"
        return headers | {"Content-Length": str(len(content))}, content


class EarlyHangUp:
    """A fault that closes the connection before the call takes effect. To the client it looks like "hang-up"."""

    def reply(self, _: object) -> Reply:
        return Reply(status=503, breakage="hang-up")


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, answer: Callable[[Request], Reply], tls: ssl.SSLContext | None = None) -> None:
        super().__init__(("127.0.0.1", 0), Connection)
        self.answer = answer
        self.port: int = self.server_address[1]
        self._tls = tls
        self._open: set[socket.socket] = set()
        self._stopping = False
        self._acceptor = threading.Thread(target=self._accept, name="simulator", daemon=True)
        self._acceptor.start()

    def stop(self) -> None:
        self._stopping = True
        # A connection wakes the acceptor at once; serve_forever would first sit out its polling interval.
        with suppress(OSError):
            socket.create_connection(("127.0.0.1", self.port)).close()
        self._acceptor.join()
        self.server_close()
        for connection in self._open.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def get_request(self) -> tuple[socket.socket, Any]:
        connection, address = super().get_request()
        if self._tls:  # The handshake waits for the connection's own thread, so that a silent client holds up no other.
            connection = self._tls.wrap_socket(connection, server_side=True, do_handshake_on_connect=False)
        return connection, address

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return not self._stopping

    def process_request(self, request: Any, client_address: Any) -> None:
        self._open.add(request)
        super().process_request(request, client_address)

    def close_request(self, request: Any) -> None:
        self._open.discard(request)
        super().close_request(request)

    def _accept(self) -> None:
        while not self._stopping:
            self.handle_request()


class Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def handle(self) -> None:
        with suppress(OSError):  # Clients get killed in mid-call on purpose.
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def exchange(self) -> None:
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, unquote(url.path), MultiDict(parse_qsl(url.query)), self.headers, body)
        reply = self.server.answer(request)
        if reply.breakage:
            self.close_connection = True
        if reply.breakage == "stall":
            self.rfile.read()  # Returns when either side closes the connection.
        elif reply.breakage == "late-504":
            self._send(Reply(status=504))
        elif reply.breakage != "hang-up":
            self._send(reply)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = exchange

    def _send(self, reply: Reply) -> None:
        """Send the head and the body in one write, so that the client is woken once."""
        headers, content = reply.encode()
        phrase = self.responses.get(reply.status, ("",))[0]
        fields = "".join(f"{name}: {value}\r\n" for name, value in {"Date": self.date_time_string(), **headers}.items())
        head = f"{self.protocol_version} {reply.status} {phrase}\r\n{fields}\r\n".encode("latin-1")
        self.wfile.write(head + (content[: len(content) // 2] if reply.breakage == "cut-short" else content))
