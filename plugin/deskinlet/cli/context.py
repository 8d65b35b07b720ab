"""Gives a command the host's Inlet."""

import logging
import os
import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

from deskinlet import log
from deskinlet.inlet import Inlet, load_inlet


def open_inlet() -> Inlet:
    if os.environ.get("DESKINLET_APP") or os.environ.get("DESKINLET_PLUGINS"):
        sys.path.append(".")  # As `flask` and `rq` do, find the host's modules in the working directory.
    log.logger.addHandler(logging.NullHandler())
    return load_inlet()


def with_inlet(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def run(**options: Any) -> None:
        inlet = open_inlet()
        with inlet.working():
            command(inlet, **options)

    return run
