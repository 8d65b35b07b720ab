"""Throwaway servers on free loopback ports."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import peewee
import redis
from playhouse import db_url


class NotInstalled(Exception):
    pass


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=60):
    """For other processes, whose clocks a test cannot move."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition} did not come true in {seconds} s")
        time.sleep(0.02)
    return result


def program(name):
    folders = [*sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True), os.environ["PATH"], "/usr/sbin"]
    if found := shutil.which(name, path=os.pathsep.join(map(str, folders))):
        return found
    raise NotInstalled(f"{name} is not installed")


class Server:
    """Unless it is `durable`, it syncs nothing to disk: tests kill processes, not the machine."""

    stop_signal = signal.SIGTERM

    def __init__(self, durable=False):
        self.durable = durable
        self.port = free_port()
        self.process = None
        # The database servers refuse to run as root.
        self.user = "nobody" if os.geteuid() == 0 else None

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="deskinlet-"))
        try:
            if self.user:
                shutil.chown(self.folder, self.user)
            self.prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def prepare(self):
        pass

    def start(self):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(self.command(), cwd=self.folder, user=self.user, stdout=log, stderr=log)
        wait_until(self._is_up)

    def stop(self):
        if self.process:
            self.process.send_signal(self.stop_signal)
            self.process.wait(60)
            self.process = None

    def _run(self, *command):
        result = subprocess.run(command, cwd=self.folder, user=self.user, capture_output=True, text=True)
        if result.returncode:
            raise RuntimeError(result.stdout + result.stderr)

    def _is_up(self):
        if self.process.poll() is not None:
            raise RuntimeError((self.folder / "log").read_text())
        try:
            self.ping()
        except (peewee.OperationalError, redis.ConnectionError):
            return False
        return True


class Redis(Server):
    @property
    def url(self):
        return f"redis://127.0.0.1:{self.port}/0"

    def command(self):
        return [program("redis-server"), "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]

    def ping(self):
        with self.client() as client:
            client.ping()

    def client(self):
        return redis.Redis.from_url(self.url)


class SqlServer(Server):
    def ping(self):
        self.administer("SELECT 1")

    def administer(self, statement):
        with closing(db_url.connect(self.url(self.first_database))) as database:
            return list(cursor) if (cursor := database.execute_sql(statement)).description else []

    def new_database(self, template=None):
        """Make a database, empty or as a copy of the one named `template`, and return its URL."""
        name = f"test_{uuid.uuid4().hex}"
        if template:
            self._copy(template, name)
        else:
            self.administer(f"CREATE DATABASE {name}")
        return self.url(name)

    @contextmanager
    def database(self, template=None):
        """Give the URL of a new database, and drop it afterwards."""
        yield (url := self.new_database(template))
        self.drop(url)

    def drop(self, url):
        self.cut_connections()
        self.administer(f"DROP DATABASE {url.rpartition('/')[2]}")


class PostgreSql(SqlServer):
    first_database = "postgres"
    stop_signal = signal.SIGINT  # Does not wait for clients.

    def __init__(self, durable=False, autovacuum=True):
        super().__init__(durable)
        self.autovacuum = autovacuum

    def url(self, name):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{name}"

    def prepare(self):
        self._run(program("initdb"), "-Ddata", "-Upostgres", "-Atrust", "-EUTF8", "--no-locale", "--no-sync")

    def command(self):
        options = ["-k", "", "-h127.0.0.1", f"-p{self.port}", "-N200", f"--autovacuum={self.autovacuum}"]
        return [program("postgres"), "-Ddata", *options, *([] if self.durable else ["-F"])]

    def cut_connections(self):
        self.administer("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname LIKE 'test_%%'")

    def _copy(self, template, name):
        self.administer(f"CREATE DATABASE {name} TEMPLATE {template} STRATEGY file_copy")

    def has_other_clients(self, database):
        others = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
        return bool(database.execute_sql(others).fetchall())

    def schema_mark(self, database):
        """A value that changes when anything in the database is created, altered or dropped."""
        return database.execute_sql(
            "SELECT (SELECT COUNT(*) FROM pg_depend), SUM(hashtext(relname || attname || pg_attribute.xmin)) "
            "FROM pg_class JOIN pg_attribute ON attrelid = oid WHERE relnamespace = 'public'::regnamespace"
        ).fetchone()

    def empty(self, database):
        """Truncate the tables that were ever written to."""
        tables = "SELECT relname FROM pg_class WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace"
        written = database.execute_sql(f"{tables} AND pg_relation_size(oid) > 0")
        database.execute_sql(f"TRUNCATE {', '.join(name for (name,) in written)} RESTART IDENTITY CASCADE")


class PgBouncer(Server):
    """In transaction mode. It wipes the session after each transaction, as if another client had had it."""

    stop_signal = signal.SIGKILL

    def __init__(self, behind):
        super().__init__()
        self.behind = behind

    def url(self, direct):
        return direct.replace(f":{self.behind.port}/", f":{self.port}/")

    def prepare(self):
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.behind.port} user=postgres\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\nserver_reset_query_always = 1\n"
        )

    def command(self):
        return [program("pgbouncer"), "pgbouncer.ini"]

    def ping(self):
        with closing(db_url.connect(self.url(self.behind.url(self.behind.first_database)))) as database:
            database.connect()


class MariaDb(SqlServer):
    first_database = "mysql"
    stop_signal = signal.SIGKILL

    def url(self, name):
        return f"mysql://root@127.0.0.1:{self.port}/{name}"

    def options(self):
        unsynced = [] if self.durable else ["--innodb-flush-log-at-trx-commit=0", "--debug-no-sync"]
        # A server that starts deletes the temporary tables in its tmpdir, even another server's.
        folders = [f"--datadir={self.folder}/data", f"--tmpdir={self.folder}"]
        return ["--no-defaults", *folders, "--innodb-file-per-table=0", *unsynced]

    def prepare(self):
        self._run(program("mariadb-install-db"), *self.options(), "--auth-root-authentication-method=normal")

    def command(self):
        network = ["--bind-address=127.0.0.1", f"--port={self.port}", f"--socket={self.folder}/socket"]
        limits = ["--max-connections=500", "--innodb-rollback-on-timeout"]
        return [program("mariadbd"), *self.options(), *network, *limits]

    def cut_connections(self):
        for (number,) in self.administer("SELECT id FROM information_schema.processlist WHERE db LIKE 'test%%'"):
            with suppress(peewee.OperationalError):
                self.administer(f"KILL {number}")

    def _copy(self, template, name):
        self.administer(f"CREATE DATABASE {name}")
        with closing(db_url.connect(self.url(name))) as copy:
            copy.execute_sql("SET foreign_key_checks = 0")  # The tables come in alphabetical order.
            for (table,) in copy.execute_sql(f"SHOW TABLES FROM {template}").fetchall():
                copy.execute_sql(copy.execute_sql(f"SHOW CREATE TABLE {template}.{table}").fetchone()[1])
                copy.execute_sql(f"INSERT INTO {table} SELECT * FROM {template}.{table}")

    def has_other_clients(self, database):
        others = "SELECT 1 FROM information_schema.processlist WHERE db = DATABASE() AND id <> CONNECTION_ID()"
        return bool(database.execute_sql(others).fetchall())

    def schema_mark(self, database):
        """A value that changes when anything on the server is created, altered, dropped or analysed."""
        counters = "SHOW GLOBAL STATUS WHERE variable_name RLIKE '^Com_(create|alter|rename|drop|analyze)'"
        return database.execute_sql(counters).fetchall()

    def empty(self, database):
        """Truncate the tables that hold rows or have given out an id."""
        tables = "SELECT table_name, auto_increment > 1 FROM information_schema.tables WHERE table_schema = DATABASE()"
        for table, gave_ids in database.execute_sql(tables).fetchall():
            if gave_ids or database.execute_sql(f"SELECT 1 FROM {table} LIMIT 1").fetchall():
                database.execute_sql(f"TRUNCATE {table}")
