"""Inbound mail for an existing helpdesk: never lost, doubled or filed under a stranger's conversation."""

from importlib import import_module
from typing import TYPE_CHECKING

from deskinlet.errors import DeskinletError, NotFound, SetupError

if TYPE_CHECKING:
    from deskinlet import bridges, testing, web
    from deskinlet.inlet import Inlet

__all__ = ["DeskinletError", "Inlet", "NotFound", "SetupError", "bridges", "testing", "web"]


def __getattr__(name: str) -> object:
    # Loaded on use: `relay send` runs once per mail and must not pay for Flask and Google's client.
    if name == "Inlet":
        return import_module("deskinlet.inlet").Inlet
    if name in __all__:
        return import_module(f"deskinlet.{name}")
    raise AttributeError(f"module 'deskinlet' has no attribute {name!r}")
