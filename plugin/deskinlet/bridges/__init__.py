"""Connections through which the ledger commits together with the host. Return one from `ledger_database`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from deskinlet.database import Bridge


def django(using: str = "default") -> Bridge:
    """Keep the ledger in one of Django's databases."""
    from deskinlet.bridges.django_connection import DjangoBridge

    return DjangoBridge(using)


def sqlalchemy(session: Any) -> Bridge:
    """Keep the ledger in the database of the `scoped_session` or `Session` that the hooks write through."""
    from deskinlet.bridges.sqlalchemy_session import SqlAlchemyBridge

    return SqlAlchemyBridge(session)
