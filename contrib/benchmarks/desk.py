"""The one-row host. Measured processes load it, so it imports nothing that a real host would not."""

import atexit
import json
import os
import time
import uuid
from pathlib import Path

from playhouse import db_url

from contrib.benchmarks.results import proc_field
from deskinlet import Inlet
from deskinlet.settings import Settings
from deskinlet_hostapi import Stored, hookimpl

PRAGMAS = {"journal_mode": "wal", "synchronous": "full"}


class Desk:
    """Shares its database with the ledger. It may `wait` some seconds in each store, and note each `commit`."""

    def __init__(self, url: str, wait: float = 0, commits: str | None = None) -> None:
        self.db = db_url.connect(url, **({"pragmas": PRAGMAS, "timeout": 30} if url.startswith("sqlite") else {}))
        self._wait = wait
        self._commits = commits

    def create_table(self) -> None:
        self.db.execute_sql("CREATE TABLE comment (ticket TEXT, author TEXT, subject TEXT, body TEXT, attached BIGINT)")

    def value(self, query: str) -> object:
        return self.db.execute_sql(query).fetchall()[0][0]

    def count(self) -> object:
        return self.value("SELECT COUNT(*) FROM comment")

    @hookimpl
    def ledger_database(self):
        return self.db

    @hookimpl
    def store_conversation(self, message, placement):
        if self._wait:
            time.sleep(self._wait)
        ticket = placement.conversation_id or uuid.uuid4().hex
        attached = sum(len(attachment.data) for attachment in message.attachments)
        row = (ticket, message.author.address, message.subject, message.reply_text, attached)
        self.db.execute_sql(f"INSERT INTO comment VALUES ({', '.join([self.db.param] * len(row))})", row)
        return Stored(ticket, created=placement.conversation_id is None)

    @hookimpl
    def after_stored(self):
        if self._commits:
            with Path(self._commits).open("a") as file:
                print(time.monotonic(), file=file)


def inlet() -> Inlet:
    """For DESKINLET_APP."""
    atexit.register(_note_peak)
    return Inlet(Settings.read(), [Desk(**json.loads(os.environ["BENCHMARK_DESK"]))])


def web():
    """For gunicorn: the blueprint, and beside it an empty route."""
    from flask import Flask

    from deskinlet.web import blueprint

    app = Flask(__name__)
    app.register_blueprint(blueprint(inlet()))
    app.add_url_rule("/empty", "empty", lambda: ("", 204), methods=["POST"])
    return app


def _note_peak() -> None:
    # Not getrusage, whose peak includes that of the process which started this one.
    with Path(os.environ["BENCHMARK_PEAKS"]).open("a") as file:
        print(1024 * int(proc_field("self/status", "VmHWM").removesuffix("kB")), file=file)
