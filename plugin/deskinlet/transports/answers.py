"""Reads a server's answers, each within a time and a size. A tenant may run the server, and all share the workers."""

import io
import socket
from time import monotonic
from typing import Any

from deskinlet.mail.limits import MAX_BYTES
from deskinlet.transports.reader import TooLarge

# Mail travels in literals. Everything else travels in lines, and a line costs memory beyond its bytes.
MAX_LITERAL_BYTES = MAX_BYTES + 8 * 2**20
MAX_LINE_BYTES = 4 * 2**20
LINE_OVERHEAD = 64
# A large mail earns more time as its bytes come in, but not beyond this many timeouts, which fit in a lease.
SLOWEST_BYTES_A_SECOND = 50_000
MOST_TIMEOUTS = 5


class EndlessAnswer(OSError):
    """An answer has gone past its time or its size."""


class Unfinished(EndlessAnswer):
    """An answer has gone past its time."""


class Answers(io.RawIOBase):
    """Reads a socket with a deadline for each answer. The socket's own timeout would let a server drip for ever."""

    def __init__(self, connection: socket.socket, timeout: float) -> None:
        self.connection = connection
        self._usual_timeout = timeout
        self._buffered = io.BufferedReader(self, 2**16)
        self.expect_next()

    def expect_next(self, patience: float | None = None) -> None:
        """Give the next answer its own size, and its own time: so many seconds, or else the usual."""
        self._timeout = patience or self._usual_timeout
        self._asked_at, self._received = monotonic(), 0
        self._line_bytes = self._literal_bytes = 0
        self.connection.settimeout(self._timeout)

    def line(self) -> bytes:
        line = self._buffered.readline(MAX_LINE_BYTES)
        self._line_bytes += len(line) + LINE_OVERHEAD
        if self._line_bytes > MAX_LINE_BYTES:
            raise EndlessAnswer(f"The server sent more than {MAX_LINE_BYTES >> 20} MB of lines in one answer.")
        return line

    def literal(self, size: int) -> bytes:
        if size > MAX_BYTES:
            raise TooLarge
        self._literal_bytes += size
        if self._literal_bytes > MAX_LITERAL_BYTES:
            raise EndlessAnswer(f"The server sent more than {MAX_LITERAL_BYTES >> 20} MB in one answer.")
        return self._buffered.read(size)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        earned = min(self._received, self._literal_bytes) / SLOWEST_BYTES_A_SECOND
        allowed = min(self._timeout + earned, self._timeout * MOST_TIMEOUTS)
        try:
            if (left := self._asked_at + allowed - monotonic()) <= 0:
                raise TimeoutError
            self.connection.settimeout(min(left, self._timeout))
            count = self.connection.recv_into(buffer)
        except TimeoutError:
            if self._received:
                raise Unfinished("The server began an answer, and did not finish it in time.") from None
            raise
        self._received += count
        return count
