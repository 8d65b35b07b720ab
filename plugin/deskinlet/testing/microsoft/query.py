"""A message's properties, and the OData options that choose, order and trim them."""

import operator
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from email.utils import getaddresses
from typing import Any

from deskinlet.mail import received
from deskinlet.testing.base import NotSimulated
from deskinlet.testing.microsoft.context import stamp
from deskinlet.testing.microsoft.refusals import invalid
from deskinlet.testing.microsoft.store import Message, opaque
from deskinlet.testing.server import Json

TIMES: dict[str, Callable[[Message], Any]] = {
    "receivedDateTime": lambda message: message.received,
    "createdDateTime": lambda message: message.created,
    "lastModifiedDateTime": lambda message: message.modified,
    "sentDateTime": lambda message: received.read_date(_header(message, "Date")) or message.received,
}
FILTERABLE = TIMES | {
    "parentFolderId": lambda message: message.folder.id,
    "internetMessageId": lambda message: _header(message, "Message-ID") or None,
    "isDraft": lambda message: message.draft,
    "isRead": lambda message: message.read,
}
USUAL = FILTERABLE | {
    "changeKey": lambda message: message.change_key,
    "subject": lambda message: _header(message, "Subject"),
    # By subject alone, as Exchange has been seen to join unrelated mail.
    "conversationId": lambda message: opaque(ascii(_header(message, "Subject").lower().removeprefix("re: ")), 80),
    "from": lambda message: next(iter(_people(message, "From")), None),
    "toRecipients": lambda message: _people(message, "To"),
}
PROPERTIES = USUAL | {
    "internetMessageHeaders": lambda message: [{"name": n, "value": str(v)} for n, v in message.fields.items()],
}
CLAUSE = re.compile(r"(\w+) (eq|ne|ge|gt|le|lt) ('(?:[^']|'')*'|[^\s']+)(?: and (?=.)|$)")
EXPAND_SIZE = re.compile(r"singleValueExtendedProperties\(\$filter=id eq 'Long 0x0?E08'\)", re.IGNORECASE)
STORAGE_OVERHEAD = 2400


@dataclass(frozen=True)
class Clause:
    name: str
    comparison: str
    value: datetime | str | bool

    def holds(self, message: Message) -> bool:
        return bool(getattr(operator, self.comparison)(FILTERABLE[self.name](message), self.value))


class Query:
    def __init__(self, options: Mapping[str, str], allowed: Collection[str]) -> None:
        if unknown := [name for name in options if name not in allowed]:
            raise NotSimulated(f"{unknown[0]} here")
        self.select = [name.strip() for name in options.get("$select", ",".join(USUAL)).split(",")]
        if unknown := [name for name in self.select if name != "id" and name not in PROPERTIES]:
            raise NotSimulated(f"the property {unknown[0]}")
        self.with_size = "$expand" in options
        if self.with_size and not EXPAND_SIZE.fullmatch(options["$expand"]):
            raise NotSimulated("this $expand")
        self.clauses = _clauses(options.get("$filter", ""))
        self.order, _, direction = options.get("$orderby", "receivedDateTime desc").partition(" ")
        if self.order not in TIMES or direction.lower() not in ("", "asc", "desc"):
            raise NotSimulated("this $orderby")
        self.descending = direction.lower() == "desc"
        if "$orderby" in options and self.clauses and self.clauses[0].name != self.order:
            raise invalid("The restriction or sort order is too complex for this operation.", "InefficientFilter")
        self.top = number(options, "$top", 1)

    def matches(self, message: Message) -> bool:
        return all(clause.holds(message) for clause in self.clauses)

    def choose(self, messages: Iterable[Message]) -> list[Message]:
        return sorted(filter(self.matches, messages), key=TIMES[self.order], reverse=self.descending)

    def show(self, message: Message, immutable_ids: bool) -> Json:
        values: Json = {name: PROPERTIES[name](message) for name in self.select if name != "id"}
        shown = {name: stamp(value) if name in TIMES else value for name, value in values.items()}
        if self.with_size:
            size = str(len(message.data) + STORAGE_OVERHEAD)
            shown["singleValueExtendedProperties"] = [{"id": "Long 0xe08", "value": size}]
        return {"@odata.etag": message.etag, "id": message.id if immutable_ids else message.default_id} | shown


def number(options: Mapping[str, str], name: str, least: int) -> int | None:
    if (text := options.get(name)) is None:
        return None
    if not text.isdecimal() or int(text) < least:
        raise invalid(f"Invalid value {text!r} for {name}.")
    return int(text)


def moment(text: object) -> datetime:
    try:
        if (parsed := datetime.fromisoformat(str(text))).tzinfo:
            return parsed
    except ValueError:
        pass
    raise invalid(f"{text!r} is not a time with a zone, such as 2026-01-02T03:04:05Z.")


def _clauses(text: str) -> list[Clause]:
    clauses = []
    while text:
        if not (found := CLAUSE.match(text)) or found[1] not in FILTERABLE:
            raise NotSimulated("this $filter")
        name, comparison, literal = found.groups()
        if name in TIMES:
            clauses.append(Clause(name, comparison, moment(literal)))
        elif comparison in ("eq", "ne") and name.startswith("is") and literal in ("true", "false"):
            clauses.append(Clause(name, comparison, literal == "true"))
        elif comparison in ("eq", "ne") and not name.startswith("is") and literal.startswith("'"):
            clauses.append(Clause(name, comparison, literal[1:-1].replace("''", "'")))
        else:
            raise invalid(f"Invalid filter clause: {found[0]}")
        text = text[found.end() :]
    return clauses


def _header(message: Message, name: str) -> str:
    return " ".join(str(message.fields.get(name, "")).split())


def _people(message: Message, name: str) -> list[Json]:
    people = getaddresses([_header(message, name)])
    return [{"emailAddress": {"name": name or address, "address": address}} for name, address in people if address]
