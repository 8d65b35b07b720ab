"""Connections through which the ledger commits together with the host. Return one from `ledger_database`."""

from __future__ import annotations

import re
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from deskinlet.errors import SetupError

if TYPE_CHECKING:
    from deskinlet.database import Bridge

SQLALCHEMY_FLOOR = (2, 0)


def django(using: str = "default") -> Bridge:
    """Keep the ledger in one of Django's databases."""
    _require("Django", (4, 2))
    from deskinlet.bridges.django_connection import DjangoBridge

    return DjangoBridge(using)


def sqlalchemy(session: Any) -> Bridge:
    """Keep the ledger in the database of the `scoped_session` or `Session` that the hooks write through."""
    _require("SQLAlchemy", SQLALCHEMY_FLOOR)
    from deskinlet.bridges.sqlalchemy_session import SqlAlchemyBridge

    return SqlAlchemyBridge(session)


def prepare() -> None:
    """Begin to note the host's writes through SQLAlchemy, if it has loaded that. A bridge is made only at first use."""
    if "sqlalchemy.orm" in sys.modules and _is_recent(import_module("sqlalchemy").__version__, SQLALCHEMY_FLOOR):
        from deskinlet.bridges.sqlalchemy_changes import watch_for_writes

        watch_for_writes()


def _is_recent(version: str, floor: tuple[int, int]) -> bool:
    return tuple(map(int, re.findall(r"\d+", version))) >= floor


def _require(name: str, floor: tuple[int, int]) -> None:
    """Refuse a library that is older than `floor`. It is the host's own dependency, so pip has not checked it."""
    found = import_module(name.lower()).__version__
    if not _is_recent(found, floor):
        raise SetupError(
            f"The ledger needs {name} {floor[0]}.{floor[1]} or newer, and this is {found}. "
            "Upgrade it, or drop ledger_database and set DESKINLET_DATABASE_URL."
        )
