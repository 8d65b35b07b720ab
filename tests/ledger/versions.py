"""The ledgers that each format version wrote, in fixtures/version-N."""

import json
import shutil
from contextlib import closing

from playhouse import db_url

from tests.rig import ROOT

# What peewee's own description of a column leaves out.
COLUMN_DETAILS = {
    "sqlite": "SELECT name, type FROM pragma_table_info(?)",
    "postgresql": (
        "SELECT column_name, character_maximum_length, collation_name FROM information_schema.columns "
        "WHERE table_name = %s"
    ),
    "mariadb": (
        "SELECT column_name, column_type, collation_name, extra FROM information_schema.columns "
        "WHERE table_name = %s AND table_schema = DATABASE()"
    ),
}


def folder_of(version, database="sqlite"):
    return ROOT / f"fixtures/version-{version}" / ("" if database == "sqlite" else database)


def expected_of(version, database):
    return json.loads((folder_of(version, database) / "expected.json").read_text(encoding="utf-8"))


def load(version, database, url):
    if database == "sqlite":
        shutil.copy(folder_of(version) / "ledger.sqlite", url.removeprefix("sqlite:///"))
        return
    dump = (folder_of(version, database) / "ledger.sql").read_text(encoding="utf-8")
    with closing(db_url.connect(url)) as server:
        # PyMySQL takes one statement at a time. In its dump, no value spans lines.
        for statement in dump.split(";\n")[:-1] if database == "mariadb" else [dump]:
            server.cursor().execute(statement)


def schema(database, url):
    with closing(db_url.connect(url)) as server:
        return {
            table: (
                {(each.name, each.data_type, each.null, each.primary_key) for each in server.get_columns(table)},
                set(server.execute_sql(COLUMN_DETAILS[database], [table])),
                {(tuple(each.columns), each.unique, "WHERE" in (each.sql or "")) for each in server.get_indexes(table)},
                database == "sqlite" and list(server.execute_sql("SELECT wr FROM pragma_table_list(?)", [table])),
            )
            for table in server.get_tables()
            if table.startswith("deskinlet_")
        }


def assert_schema_is_a_new_ledgers(rig, database):
    opened = schema(database, rig.url)
    with closing(db_url.connect(rig.url)) as server:
        for table in opened:
            server.execute_sql(f"DROP TABLE {table}")
    rig.configure()

    assert rig.inlet.migrate()
    assert opened == schema(database, rig.url)
