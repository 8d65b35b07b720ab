"""Databases that hold the desk's tables and a migrated ledger. Copying one is much quicker than migrating."""

import shutil
from contextlib import closing, contextmanager

from playhouse import db_url

from deskinlet.testing import ManualClock
from tests.rig import Rig


class Templates:
    """Makes each template with `migrate` when it is first needed, so that none can be out of date."""

    def __init__(self, folder):
        self._file = folder / "desk.db"
        self._spare_copies = {}

    def copy_to(self, file):
        """Make a SQLite database at this path, and return its URL."""
        if not self._file.exists():
            _fill(f"sqlite:///{self._file}")
        return f"sqlite:///{shutil.copy(self._file, file)}"

    @contextmanager
    def copy_on(self, server):
        """Give the URL of a copy on this server. Afterwards it is reset for the next test, or else dropped."""
        if server not in self._spare_copies:
            server.administer("CREATE DATABASE migrated")
            _fill(server.url("migrated"))
            self._spare_copies[server] = []
        spares = self._spare_copies[server]
        copy = spares.pop() if spares else Copy(server)
        yield copy.url
        if copy.reset():
            spares.append(copy)
        else:
            server.drop(copy.url)


class Copy:
    """A copy of a server's template."""

    def __init__(self, server):
        self._server, self.url = server, server.new_database(template="migrated")
        with closing(db_url.connect(self.url)) as database:
            self._schema = server.schema_mark(database)
            self._rows = {
                table: list(database.execute_sql(f"SELECT * FROM {table}")) for table in database.get_tables()
            }

    def reset(self):
        """Bring back the template's rows. Returns False if a test changed the schema, or left a connection open."""
        with closing(db_url.connect(self.url)) as database:
            if self._server.has_other_clients(database) or self._server.schema_mark(database) != self._schema:
                return False
            self._server.empty(database)
            for table, rows in self._rows.items():
                for row in rows:
                    database.execute_sql(f"INSERT INTO {table} VALUES ({', '.join(['%s'] * len(row))})", row)
        return True


def _fill(url):
    with closing(Rig("peewee", url, {}, ManualClock())) as rig:
        rig.desk.create_tables()
        rig.inlet.migrate()
