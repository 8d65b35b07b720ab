"""The installation that the storm upgrades: the ledger in fixtures/version-1, with mail still on its way."""

from datetime import UTC, datetime

from contrib.storm.desk import TABLES, Desk
from tests.ledger.versions import expected_of, load

ENDED_AT = datetime(2026, 12, 1, 9, 10, tzinfo=UTC)
MAILBOX, TENANT, BRANCH = "support@example.com", "acme", "office"
UNFETCHED = b"From: early@example.org\r\nTo: support@example.com\r\nMessage-ID: <early@example.org>\r\n\r\nHello\r\n"


class Version1:
    def __init__(self, database: str, url: str) -> None:
        load(1, database, url)
        facts = expected_of(1, database)
        self.secret_key, self.branch_token = facts["secret_key"], facts["branch_token"]
        self.reply_token, self.cursor = facts["reply_token"], int(facts["cursor"])
        self._deliveries = {each["subject"]: each for each in facts["deliveries"]}
        self.unfetched_id = next(each["provider_id"] for each in facts["deliveries"] if each["state"] == "listed")

    def furnish(self, desk: Desk) -> tuple[bytes, bytes]:
        """Make the desk's tables. Returns a mail that is in them, and one of the branch's that waits in the ledger."""
        for statement in TABLES:
            desk.sql(statement)
        stored, ticket = self._bytes(desk, "Stored"), self._deliveries["Stored"]["conversation_id"]
        desk.sql("UPDATE ticket SET customer = %s WHERE id = %s", self._deliveries["Stored"]["author"], ticket)
        desk.add_entry(stored, ticket, MAILBOX, private=False)
        return stored, self._bytes(desk, "Accepted")

    def _bytes(self, desk: Desk, subject: str) -> bytes:
        query = "SELECT data FROM deskinlet_chunk JOIN deskinlet_delivery ON id = delivery_id WHERE provider_id = %s"
        return bytes(desk.sql(query, self._deliveries[subject]["provider_id"])[0][0])
