"""Structured records under the `deskinlet` logger. They hold our own ids, field names and counts, nothing else."""

import json
import logging
import time
import traceback
from functools import partial

from deskinlet.errors import Fault

MAX_FRAMES = 30

logger = logging.getLogger("deskinlet")


def record(level: int, event: str, /, **fields: object) -> None:
    """Log `event key=value…`. A formatter finds the same values in the record's `deskinlet` attribute."""
    if logger.isEnabledFor(level):
        fields = {name: value for name, value in fields.items() if value is not None}
        line = " ".join(f"{name}={json.dumps(value, default=str)}" for name, value in fields.items())
        logger.log(level, "%s %s", event, line, extra={"deskinlet": {"event": event, **fields}})


info = partial(record, logging.INFO)
warning = partial(record, logging.WARNING)
error = partial(record, logging.ERROR)


def stream_handler() -> logging.Handler:
    """For the commands that stay up. Its times are UTC, like all of Deskinlet's."""
    handler, formatter = logging.StreamHandler(), logging.Formatter("%(asctime)s %(levelname)s %(message)s")
    formatter.converter = time.gmtime
    handler.setFormatter(formatter)
    return handler


def outline(exception: BaseException) -> dict[str, object]:
    """An exception's class and frames. Its text, and even its source lines, may quote mail or credentials."""
    if isinstance(exception, Fault):
        return {"error": type(exception).__name__, "detail": str(exception)}
    frames = list(traceback.walk_tb(exception.__traceback__))[-MAX_FRAMES:]
    return {
        "error": type(exception).__name__,
        "frames": [f"{frame.f_code.co_filename}:{line} in {frame.f_code.co_name}" for frame, line in frames],
    }
