"""The storm's own processes. Each leads a process group, so that a signal to gunicorn reaches its workers too."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).parents[2]


class Child:
    def __init__(
        self, name: str, arguments: Sequence[str], logs: Path, env: Mapping[str, str], pass_fds: Sequence[int] = ()
    ) -> None:
        self.name, self.starts, self.crashes = name, 0, 0
        self.log = logs / f"{name}.log"
        self._command = [sys.executable, "-m", *arguments]
        self._env, self._pass_fds = env, pass_fds
        self._wake_at: float | None = None
        self._start()

    @property
    def session(self) -> str:
        """What PostgreSQL calls this run of the process."""
        return f"{self.name}-{self.starts}"

    @property
    def stopped(self) -> bool:
        return self._wake_at is not None

    def kill(self) -> None:
        self.close()
        self._start()

    def stop(self, seconds: float) -> None:
        self._signal(signal.SIGSTOP)
        self._wake_at = time.monotonic() + seconds

    def tend(self) -> None:
        """Do a supervisor's work, and end a stop that has lasted long enough."""
        if self._process.poll() is not None:
            # A worker rightly refuses to start while PostgreSQL is down. Once started, it must stay up.
            started = b"worker-started" in self.log.read_bytes()[self._log_start :]
            self.crashes += started or not self.name.startswith("worker")
            self._start()
        elif self._wake_at and time.monotonic() >= self._wake_at:
            self._signal(signal.SIGCONT)
            self._wake_at = None

    def close(self) -> None:
        self._signal(signal.SIGKILL)
        self._process.wait()

    def _signal(self, number: int) -> None:
        if self._process.returncode is None:  # Until it is reaped, no other process can have its id.
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, number)

    def _start(self) -> None:
        self.starts += 1
        self._wake_at = None
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            self._process = subprocess.Popen(
                self._command,
                cwd=ROOT,
                env={**self._env, "PGAPPNAME": self.session},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=self._pass_fds,
                process_group=0,
            )
