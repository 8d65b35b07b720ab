"""An SMTP server on loopback that keeps what it is given, and fails at whichever step a test asks."""

import socketserver
import ssl
import threading
from base64 import b64decode
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from deskinlet.testing.base import as_variables
from deskinlet.testing.outgoing import Outgoing

STEPS = ("connect", "EHLO", "STARTTLS", "AUTH", "MAIL", "RCPT", "DATA", "dot")
SILENCES = ("hang-up", "stall")


@dataclass
class _PlannedAnswer:
    step: str
    answer: str
    times: int | None
    matching: str


class SmtpSimulator:
    """An SMTP server that runs from its creation until `stop`, or the end of its `with` block.

    With `tls` it speaks TLS from the start, or with `starttls` as well, once the client asks. With `password` it
    requires a login.
    """

    def __init__(
        self, *, tls: ssl.SSLContext | None = None, starttls: bool = False, password: str | None = None
    ) -> None:
        self.outgoing: list[Outgoing] = []
        """The mail that the server has taken, oldest first."""
        self.commands: list[str] = []
        self.largest_mail = 50 * 2**20
        self.on_call: Callable[[str], object] | None = None
        """If set, it is called with each step before the answer. At "dot", a mail that was taken is in `outgoing`."""
        self.tls, self.starttls, self.password = tls, starttls, password
        self._faults: list[_PlannedAnswer] = []
        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), lambda *asked: _Session(self, *asked))
        self._server.daemon_threads = True
        self.port = self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def settings(self) -> dict[str, str]:
        return {"smtp_url": f"smtp://127.0.0.1:{self.port}"}

    def environ(self) -> dict[str, str]:
        return as_variables(self.settings())

    def fail(self, step: str, answer: str, *, times: int | None = 1, matching: str = "") -> None:
        """Answer a step with this line, such as "550 5.1.1 No such user", or with "hang-up" or "stall".

        The step "dot" is the end of the mail's data. There the server still takes the mail, unless the answer is a
        refusal. With `matching`, only a command or mail that contains this text fails. With `times=None`, the step
        fails until `heal`.
        """
        if step not in STEPS:
            raise ValueError(f"The steps are {', '.join(STEPS)}.")
        self._faults.append(_PlannedAnswer(step, answer, times, matching))

    def heal(self) -> None:
        self._faults.clear()

    def take_fault(self, step: str, text: str) -> str | None:
        """Use up the first planned answer that fits this step, and return it."""
        for fault in self._faults:
            if fault.step == step and fault.matching in text and fault.times != 0:
                fault.times = fault.times and fault.times - 1
                return fault.answer
        return None


class _Session(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def __init__(self, simulator: SmtpSimulator, *asked: object) -> None:
        self._simulator = simulator
        self._recipients: list[str] = []
        self._is_secure = self._is_logged_in = False
        super().__init__(*asked)  # type: ignore[arg-type]

    def handle(self) -> None:
        with suppress(OSError):
            if self._simulator.tls and not self._simulator.starttls:
                self._turn_to_tls()
            self._answer("connect", "", "220 simulator.example ESMTP")
            while line := self.rfile.readline().decode().rstrip():
                self._simulator.commands.append(line)
                self._serve(line.partition(" ")[0].upper(), line)
        self.request.close()

    def _serve(self, verb: str, line: str) -> None:
        simulator = self._simulator
        match verb:
            case "EHLO":
                offers = ["STARTTLS"] * (simulator.starttls and not self._is_secure)
                offers += ["AUTH PLAIN"] * (simulator.password is not None)
                lines = [f"250-{each}" for each in ("simulator.example", *offers)]
                self._answer(verb, line, "\r\n".join([*lines, f"250 SIZE {simulator.largest_mail}"]))
            case "STARTTLS" if simulator.starttls:
                if self._answer(verb, line, "220 Go ahead"):
                    self._turn_to_tls()
            case "AUTH":
                is_right = b64decode(line.split()[-1]).decode().split("\0")[-1] == simulator.password
                as_usual = self._answer(verb, line, "235 Welcome" if is_right else "535 5.7.8 Wrong")
                self._is_logged_in = as_usual and is_right
            case "MAIL":
                self._recipients = []
                may_send = self._is_logged_in or simulator.password is None
                self._answer(verb, line, "250 OK" if may_send else "530 5.7.0 Log in first")
            case "RCPT":
                if self._answer(verb, line, "250 OK"):
                    self._recipients.append(line.partition("<")[2].rpartition(">")[0])
            case "DATA":
                if self._answer(verb, line, "354 Go ahead"):
                    self._take_mail()
            case _:
                self._say("221 Goodbye" if verb == "QUIT" else "502 Not here")

    def _take_mail(self) -> None:
        lines = []
        while (line := self.rfile.readline()) != b".\r\n":
            if not line:
                raise ConnectionResetError
            lines.append(line.removeprefix(b"."))
        data, simulator = b"".join(lines), self._simulator
        too_large = "552 5.3.4 Too large" if len(data) > simulator.largest_mail else None
        answer = simulator.take_fault("dot", data.decode("latin-1")) or too_large or "250 OK"
        if answer[0] not in "45":
            simulator.outgoing.append(Outgoing(tuple(self._recipients), data))
        self._say(answer, "dot")

    def _answer(self, step: str, line: str, usual: str) -> bool:
        """Give the planned answer to a step, or else the usual one. Return whether it was the usual one."""
        fault = self._simulator.take_fault(step, line)
        self._say(fault or usual, step)
        return fault is None

    def _say(self, answer: str, step: str | None = None) -> None:
        if step and self._simulator.on_call:
            self._simulator.on_call(step)
        if answer == "stall":
            self.rfile.read()  # This returns when the client gives up.
        if answer in SILENCES:
            raise ConnectionResetError
        self.request.sendall(f"{answer}\r\n".encode())

    def _turn_to_tls(self) -> None:
        assert self._simulator.tls
        self.request = self._simulator.tls.wrap_socket(self.request, server_side=True)
        self.rfile, self._is_secure = self.request.makefile("rb"), True
