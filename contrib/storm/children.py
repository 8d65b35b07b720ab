"""The storm's own processes. Each leads a process group, so that a signal to gunicorn reaches its workers too.

They are forked from a process that has only imported the code. A thousand imports would cost more than all the mail.
"""

import multiprocessing
import os
import runpy
import signal
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from multiprocessing.process import BaseProcess
from pathlib import Path
from socket import socket
from threading import Timer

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
        self._waker: Timer | None = None
        self._process: BaseProcess | None = None

    @property
    def done(self) -> bool:
        """It has not begun, or has ended as it should."""
        return self._process is None

    @property
    def stopped(self) -> bool:
        return self._waker is not None and self._waker.is_alive()

    def start(self) -> None:
        self._log_start = self.log.stat().st_size
        self._process = FORKS.Process(target=_run_module, args=self._launch)
        self._process.start()

    def kill(self) -> None:
        self.close()
        self.start()

    def stop(self, seconds: float) -> None:
        """A thread ends the stop, since on MariaDB the storm itself may be waiting for one of this process's locks."""
        self._cancel_waker()
        if pid := self._signal(signal.SIGSTOP):
            self._waker = Timer(seconds, _signal_group, (pid, signal.SIGCONT))
            self._waker.start()

    def tend(self) -> None:
        """Do a supervisor's work."""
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

    def close(self) -> None:
        self._cancel_waker()
        self._signal(signal.SIGKILL)
        if self._process:
            self._process.join()

    def _cancel_waker(self) -> None:
        if self._waker:
            self._waker.cancel()

    def _signal(self, number: int) -> int | None:
        """Returns the process's id, if it is alive."""
        if self._process and (pid := self._process.pid) and self._process.is_alive():
            _signal_group(pid, number)
            return pid
        return None


def _signal_group(pid: int, number: int) -> None:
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
