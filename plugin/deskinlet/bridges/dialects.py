"""peewee as a builder of statements that another library's connection runs."""

from typing import Any

import peewee

from deskinlet.database import Bridge
from deskinlet.errors import SetupError

DIALECTS: dict[str, type[peewee.Database]] = {
    "sqlite": peewee.SqliteDatabase,
    "postgresql": peewee.PostgresqlDatabase,
    "mysql": peewee.MySQLDatabase,
    "mariadb": peewee.MySQLDatabase,
}


def borrowed_dialect(vendor: str, placeholder: str, bridge: Bridge) -> peewee.Database:
    if vendor not in DIALECTS:
        raise SetupError(
            f"The ledger runs on SQLite, PostgreSQL and MariaDB/MySQL, not on {vendor}. "
            "Give it a database of its own with DESKINLET_DATABASE_URL."
        )
    # With no database name it cannot connect, so it can never begin or commit behind the host's back.
    dialect: Any = DIALECTS[vendor](None)
    dialect.param = placeholder
    dialect.escape_percent = placeholder == "%s"
    dialect.execute_sql = bridge.execute
    return dialect  # type: ignore[no-any-return]
