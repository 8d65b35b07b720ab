"""What the other tests assume of the copies that they run on."""

from contextlib import closing

import pytest
from playhouse import db_url

from tests.ledger.versions import assert_schema_is_a_new_ledgers
from tests.letters import letter
from tests.marks import on_every_database


def rows(url):
    with closing(db_url.connect(url)) as database:
        return {table: list(database.execute_sql(f"SELECT * FROM {table}")) for table in database.get_tables()}


@on_every_database
def test_a_copy_has_the_tables_and_rows_that_migrate_makes(rig, database):
    copied = rows(rig.url)

    assert_schema_is_a_new_ledgers(rig, database)
    assert rows(rig.url) == copied


@on_every_database
def test_what_a_test_writes_is_not_in_the_next_copy(rig, database, templates, request, tmp_path):
    fresh = rows(rig.url)
    rig.accept(letter())
    rig.work()
    assert rig.desk.subjects() == ["Help"]

    if database == "sqlite":
        assert rows(templates.copy_to(tmp_path / "next.db")) == fresh
    else:
        with templates.copy_on(request.getfixturevalue(database)) as url:
            assert rows(url) == fresh


@pytest.mark.parametrize("database", ["postgresql", "mariadb"])
@pytest.mark.parametrize(
    ("change", "may_be_used_again"),
    [
        ("UPDATE deskinlet_schema SET version = 0", True),
        ("INSERT INTO deskinlet_event (delivery_id, at, kind) VALUES (1, 1, 'left behind')", True),
        ("CREATE INDEX extra ON comment (position)", False),
        ("ALTER TABLE comment RENAME COLUMN subject TO title", False),
    ],
)
def test_a_copy_is_used_again_only_if_it_is_as_new(database, templates, request, change, may_be_used_again):
    server = request.getfixturevalue(database)
    with templates.copy_on(server) as first, closing(db_url.connect(first)) as connection:
        fresh = rows(first)
        connection.execute_sql(change)

    with templates.copy_on(server) as second, closing(db_url.connect(second)) as connection:
        assert rows(second) == fresh
        connection.execute_sql("INSERT INTO deskinlet_event (delivery_id, at, kind) VALUES (1, 1, 'new')")
        assert list(connection.execute_sql("SELECT id FROM deskinlet_event")) == [(1,)]
    assert may_be_used_again or second != first
