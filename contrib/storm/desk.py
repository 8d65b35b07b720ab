"""The storm's helpdesk. It is deliberately not idempotent: a mail that comes twice is stored twice."""

import os
import uuid
from hashlib import sha256

from playhouse import db_url

from deskinlet import Inlet
from deskinlet.settings import Settings
from deskinlet_hostapi import InboundMessage, Placement, Stored, hookimpl

TABLES = (
    "CREATE TABLE ticket (id TEXT PRIMARY KEY)",
    "CREATE TABLE comment (ticket TEXT NOT NULL REFERENCES ticket, source TEXT NOT NULL, digest TEXT NOT NULL)",
    "CREATE INDEX ON comment (digest)",
)


class Desk:
    def __init__(self, url: str) -> None:
        self._db = db_url.connect(url)

    @hookimpl
    def ledger_database(self) -> object:
        return self._db

    @hookimpl
    def store_conversation(self, message: InboundMessage, placement: Placement) -> Stored:
        found = self._db.execute_sql("SELECT id FROM ticket WHERE id = %s", [placement.conversation_id]).fetchone()
        ticket = found[0] if found else uuid.uuid4().hex
        if not found:
            self._db.execute_sql("INSERT INTO ticket VALUES (%s)", [ticket])
        comment = [ticket, message.source.name, sha256(message.raw.data).hexdigest()]
        self._db.execute_sql("INSERT INTO comment VALUES (%s, %s, %s)", comment)
        return Stored(ticket, created=not found)


def inlet() -> Inlet:
    """With this desk alone, whatever plugins are installed."""
    return Inlet(Settings.read(), [Desk(os.environ["STORM_DATABASE_URL"])])
