"""The storm's own processes. Each leads a process group, so that a signal to gunicorn reaches its workers too.

They are forked from a process that has only imported the code. A thousand imports would cost more than all the mail.
"""

import multiprocessing
import os
import runpy
import signal
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from multiprocessing.process import BaseProcess
from pathlib import Path
from socket import socket

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["contrib.storm.preload"])


class Child:
    def __init__(
        self, name: str, arguments: Sequence[str], logs: Path, env: Mapping[str, str], listener: socket | None = None
    ) -> None:
        self.name, self.crashes = name, 0
        self.log = logs / f"{name}.log"
        self.log.write_bytes(b"")
        self._launch = list(arguments), dict(env), self.log, listener
        self._wake_at: float | None = None
        self._process: BaseProcess | None = None

    @property
    def done(self) -> bool:
        """It has not begun, or has ended as it should."""
        return self._process is None

    @property
    def stopped(self) -> bool:
        return self._wake_at is not None

    def start(self) -> None:
        self._wake_at, self._log_start = None, self.log.stat().st_size
        self._process = FORKS.Process(target=_run_module, args=self._launch)
        self._process.start()

    def kill(self) -> None:
        self.close()
        self.start()

    def stop(self, seconds: float) -> None:
        self._signal(signal.SIGSTOP)
        self._wake_at = time.monotonic() + seconds

    def tend(self) -> None:
        """Do a supervisor's work, and end a stop that has lasted long enough."""
        status = self._process.exitcode if self._process else None
        if status == 0 and self.name == "ingest":
            self._process = None
        elif status is not None:
            # While the database is down, an import rightly fails and a worker refuses to start. None else may end.
            started = b"worker-started" in self.log.read_bytes()[self._log_start :]
            self.crashes += started or not self.name.startswith(("worker", "ingest"))
            with self.log.open("a") as log:
                print(f"It ended by itself, with status {status}.", file=log)
            self.start()
        elif self._wake_at and time.monotonic() >= self._wake_at:
            self._signal(signal.SIGCONT)
            self._wake_at = None

    def close(self) -> None:
        self._signal(signal.SIGKILL)
        if self._process:
            self._process.join()

    def _signal(self, number: int) -> None:
        if self._process and (pid := self._process.pid) and self._process.is_alive():
            for send in (os.kill, os.killpg):  # It may have yet to make its group.
                with suppress(ProcessLookupError):
                    send(pid, number)


def _run_module(arguments: list[str], env: dict[str, str], log: Path, listener: socket | None) -> None:
    """Become `python -m` with these arguments."""
    os.setpgrp()
    with log.open("ab") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    os.environ.clear()
    os.environ |= env
    sys.argv = arguments + ([f"--bind=fd://{listener.detach()}"] if listener else [])
    sys.orig_argv = [sys.executable, "-m", *sys.argv]  # A worker restarts itself by these.
    runpy.run_module(arguments[0], run_name="__main__")
