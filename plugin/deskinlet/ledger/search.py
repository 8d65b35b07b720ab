"""Finds mail by words. The index is a plain table, since each database's own would cut words in another way."""

from functools import reduce
from operator import and_, or_
from typing import Any

from peewee import SQL, Select, fn

from deskinlet.ledger import words
from deskinlet.ledger.sql import Sql
from deskinlet.ledger.statements import slot
from deskinlet.ledger.tables import DeliveryRow, WordRow

# How many rows each try may read before the next is made.
REACHES = (1000, 10_000)
FURTHEST_COUNT = 100_000

_SOME = WordRow.select(WordRow.word).where(WordRow.word >= slot("first"), WordRow.word < slot("beyond"))
# Without the order, PostgreSQL may hope to meet a common word soon in the table itself.
COUNT = Select([_SOME.order_by(WordRow.word).limit(slot("reach")).alias("found")], [fn.COUNT(SQL("*"))])


class Search:
    def __init__(self, sql: Sql) -> None:
        self._sql = sql

    def matching_any_spelling(self, typed: str, candidates: Any, limit: int | None) -> Any:
        """As `matching`, with each typed domain in punycode or in Unicode."""
        return reduce(or_, (self.matching(each, candidates, limit) for each in words.spellings_of_search(typed)))

    def matching(self, typed: str, candidates: Any, limit: int | None) -> Any:
        """Return a condition for the deliveries that have every typed word.

        `candidates` is a query for ids, the newest first. The condition may match only the first `limit` of them that
        have the words.

        A rare word leads straight to its few mails, and common words are soon met among the newest. A query planner
        cannot tell which kind a typed prefix is, so both ways are tried, each time reading more rows.
        """
        wanted = words.of_search(typed)
        if not wanted:
            return DeliveryRow.id.in_([])
        for reach in REACHES:
            rarest, count = self._rarest(wanted, reach)
            if count < reach:
                return _led_by(rarest, wanted)
            newest = self._sql.tuples(candidates.select_extend(_has(DeliveryRow.id, wanted)).limit(reach))
            ids = [delivery_id for delivery_id, found in newest if found][:limit]
            if len(ids) == limit or len(newest) < reach:
                return DeliveryRow.id.in_(ids)
        return _led_by(self._rarest(wanted, FURTHEST_COUNT)[0], wanted)

    def _rarest(self, wanted: list[str], reach: int) -> tuple[str, int]:
        rarest = wanted[0]
        for word in wanted:
            (count,) = self._sql.column(COUNT, first=word, beyond=_beyond(word), reach=reach)
            if count < reach:
                rarest, reach = word, count
        return rarest, reach


def has_words(typed: str) -> Any:
    """Return the condition that a delivery has every typed word, checked row by row.

    Use it where another condition leads to few rows. Otherwise use `Search.matching`.
    """
    spelt = filter(None, map(words.of_search, words.spellings_of_search(typed)))
    return reduce(or_, (_has(DeliveryRow.id, wanted) for wanted in spelt), DeliveryRow.id.in_([]))


def _led_by(rarest: str, wanted: list[str]) -> Any:
    lead = WordRow.alias()
    ids = lead.select(lead.delivery_id).where(_begins(lead.word, rarest))
    others = [word for word in wanted if word != rarest]
    return DeliveryRow.id.in_(ids.where(_has(lead.delivery_id, others)) if others else ids)


def _has(delivery_id: Any, wanted: list[str]) -> Any:
    """Return the condition that a delivery has, for each wanted word, one that begins with it."""
    its_words = WordRow.select(SQL("1")).where(WordRow.delivery_id == delivery_id).limit(1)
    return reduce(and_, (fn.COALESCE(its_words.where(_begins(WordRow.word, word)), 0) == 1 for word in wanted))


def _begins(column: Any, word: str) -> Any:
    return (column >= word) & (column < _beyond(word))


def _beyond(word: str) -> str:
    return word[:-1] + chr(ord(word[-1]) + 1)
