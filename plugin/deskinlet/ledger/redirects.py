"""Remembers where the host moved somebody's mail, so that their later mail follows it to that conversation."""

from collections.abc import Collection

from deskinlet.ledger.sql import Sql
from deskinlet.ledger.statements import list_slot, slot
from deskinlet.ledger.tables import RedirectRow, SourceRow

_FROM = (RedirectRow.tenant == slot("tenant"), RedirectRow.old_id == slot("old_id"))
_THESE = (RedirectRow.source_id == slot("source_id")) & RedirectRow.person.in_(list_slot("people"))
NEXT = (
    RedirectRow.select(RedirectRow.new_id)
    .where(*_FROM, _THESE | (RedirectRow.source_id == 0))
    .order_by(RedirectRow.source_id.desc(), RedirectRow.person)
    .limit(1)
)
FORGET = RedirectRow.delete().where(*_FROM)
FORGET_FOR = FORGET.where(_THESE)


class Redirects:
    def __init__(self, sql: Sql) -> None:
        self._sql = sql

    def follow(self, source: SourceRow, conversation_id: str, people: Collection[str]) -> str:
        """Return the conversation to which these people's redirects lead from this one. Without any, it is this one."""
        passed = set()
        while conversation_id not in passed:
            passed.add(conversation_id)
            following = self._sql.column(NEXT, **_key(source, conversation_id), people=people)
            conversation_id = following[0] if following else conversation_id
        return conversation_id

    def add(self, source: SourceRow, old_id: str, new_id: str, people: Collection[str]) -> None:
        for conversation_id in (old_id, new_id):  # A redirect from the new one goes too, or it could make a ring.
            self._sql.run(FORGET_FOR, **_key(source, conversation_id), people=people)
        for person in people:
            self._sql.insert_if_absent(RedirectRow, **_key(source, old_id), person=person, new_id=new_id)

    def forget(self, tenant: str, conversation_id: str) -> None:
        """Drop all redirects away from a conversation that the host has just created.

        Such redirects exist only if the host has used the id before, as after it was restored from a backup.
        """
        self._sql.run(FORGET, tenant=tenant, old_id=conversation_id)


def _key(source: SourceRow, old_id: str) -> dict[str, object]:
    return {"tenant": source.tenant, "old_id": old_id, "source_id": source.id}
