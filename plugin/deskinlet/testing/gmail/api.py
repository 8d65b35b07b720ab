"""The six methods of the Gmail API that a reader of mail needs."""

import base64
import json
import re
from dataclasses import dataclass
from itertools import islice

from deskinlet.testing.base import NotSimulated
from deskinlet.testing.gmail.context import Context
from deskinlet.testing.gmail.history import KINDS, Change, Record
from deskinlet.testing.gmail.mailbox import Mailbox
from deskinlet.testing.gmail.messages import Message, milliseconds
from deskinlet.testing.gmail.pubsub import TOPIC
from deskinlet.testing.gmail.refusals import BAD_PAGE_TOKEN, NO_TOPIC, NOT_FOUND, Refused, invalid
from deskinlet.testing.gmail.search import Search
from deskinlet.testing.header import headers
from deskinlet.testing.server import Json, Reply, Request

DEFAULT_PAGE_SIZE = 100


@dataclass(frozen=True)
class Api:
    """One authorised request to one mailbox."""

    context: Context
    mailbox: Mailbox
    request: Request
    message_id: str | None

    def get_profile(self) -> Reply:
        total = len(self.mailbox.messages.by_date)
        head = str(self.mailbox.history.shown_head)
        return Reply(
            {"emailAddress": self.mailbox.address, "messagesTotal": total, "threadsTotal": total, "historyId": head}
        )

    def list_history(self) -> Reply:
        history, quirks = self.mailbox.history, self.context.quirks
        start = self._number("startHistoryId")
        if not history.oldest <= start <= history.head:
            raise Refused(NOT_FOUND)
        if not set(self.request.query.getlist("historyTypes")) <= set(KINDS):
            raise Refused(invalid("Invalid value at 'history_types'"))
        current_head = max(start, history.shown_head)
        after, first_head, empty = self._resumed("history") or (start, current_head, 0)
        head = current_head if quirks.head_moves_between_pages else first_head

        records = filter(None, map(self._history_record, history.between(after, head)))
        page = list(islice(records, 0 if empty else self._page_size(quirks.history_page_size)))
        empty_next = quirks.empty_history_pages and bool(page)
        body: Json = {"historyId": str(head)}
        if page:
            body["history"] = page
            after = int(page[-1]["id"])
        if empty_next or next(records, None):
            body["nextPageToken"] = _page_token("history", after, first_head, int(empty_next))
        return Reply(body)

    def get_message(self) -> Reply:
        format = self.request.query.get("format", "full")
        if format not in ("raw", "minimal", "metadata"):
            raise NotSimulated(f"format={format}")
        message = self.message()
        body = message.resource(message.labels) | {
            "historyId": str(message.changed_in),
            "internalDate": str(message.internal_date),
            "sizeEstimate": len(message.data),
        }
        if format == "metadata":
            wanted = {name.lower() for name in self.request.query.getlist("metadataHeaders")}
            fields = [(n, v) for n, v in headers(message.data).items() if n.lower() in wanted or not wanted]
            body["payload"] = {"headers": [{"name": name, "value": str(value)} for name, value in fields]}
        if format == "raw":
            raw = base64.urlsafe_b64encode(message.data).decode()
            body["raw"] = raw if self.context.quirks.padded_raw else raw.rstrip("=")
        return Reply(body)

    def list_messages(self) -> Reply:
        messages, quirks, query = self.mailbox.messages, self.context.quirks, self.request.query
        search = Search.parse(
            query.get("q", ""),
            query.getlist("labelIds"),
            spam_and_trash=query.get("includeSpamTrash") == "true",
            inclusive=quirks.inclusive_search_bounds,
        )
        low, high = (messages.count_before((bound, 0)) for bound in (search.since, search.until))
        estimate = high - low
        offset, date, serial = self._resumed("messages") or (0, search.until, 0)
        if not quirks.offset_page_tokens:
            high = min(high, messages.count_before((date, serial)))

        newest_first = (messages.by_date[index] for index in reversed(range(low, high)))
        found = islice(filter(search.admits, newest_first), offset if quirks.offset_page_tokens else 0, None)
        page = list(islice(found, self._page_size(quirks.list_page_size)))
        body: Json = {"resultSizeEstimate": len(page)}
        if page:
            body["messages"] = [message.resource() for message in page]
        if next(found, None):
            body["nextPageToken"] = _page_token("messages", offset + len(page), *page[-1].position)
            body["resultSizeEstimate"] = estimate
        return Reply(body)

    def watch(self) -> Reply:
        asked = parse_json(self.request.body)
        topic, in_project = str(asked.get("topicName")), TOPIC.rpartition("/")[0]
        if topic.rpartition("/")[0] != in_project:
            raise Refused(invalid(f"Invalid topicName does not match {in_project}/*"))
        if topic != TOPIC:
            raise Refused(NO_TOPIC)
        watch = self.mailbox.watch
        watch.start(asked.get("labelIds", ()), exclude=asked.get("labelFilterBehavior", "").lower() == "exclude")
        self.mailbox.notify()
        head = self.mailbox.history.shown_head
        return Reply({"historyId": str(head), "expiration": str(milliseconds(watch.expires_at))})

    def stop(self) -> Reply:
        self.mailbox.watch.stop()
        return Reply(status=204) if self.context.quirks.stop_replies_204 else Reply({})

    def message(self) -> Message:
        """The message that the request names."""
        message = self.mailbox.messages.by_id.get(self.message_id or "")
        if message is None and not re.fullmatch("[0-9a-f]{1,16}", self.message_id or ""):
            raise Refused(invalid("Invalid id value"))
        if message is None or message.deleted or self.context.clock.now() < message.hidden_until:
            raise Refused(NOT_FOUND)
        return message

    def _history_record(self, record: Record) -> Json | None:
        kinds = self.request.query.getlist("historyTypes") or KINDS
        label = self.request.query.get("labelId")
        changes = [change for change in record.changes if change.kind in kinds and label in (None, *change.labels_then)]
        if not changes:
            return None
        messages = dict.fromkeys(change.message for change in changes)
        resource: Json = {"id": str(record.id), "messages": [message.resource() for message in messages]}
        for change in changes:
            resource.setdefault(KINDS[change.kind], []).append(self._history_entry(change))
        return resource

    def _history_entry(self, change: Change) -> Json:
        labels = {"absent": (), "then": change.labels_then, "now": change.message.labels}
        entry: Json = {"message": change.message.resource(labels[self.context.quirks.history_labels])}
        if change.labels_changed:
            entry["labelIds"] = list(change.labels_changed)
        return entry

    def _number(self, name: str) -> int:
        value = self.request.query.get(name, "")
        if not value.isdecimal():
            raise Refused(invalid(f"Invalid value for {name}"))
        return int(value)

    def _page_size(self, most: int) -> int:
        asked = self._number("maxResults") if "maxResults" in self.request.query else 0
        return min(asked or DEFAULT_PAGE_SIZE, most)

    def _resumed(self, kind: str) -> tuple[int, ...] | None:
        """The three numbers in the request's page token, if it has one."""
        token = self.request.query.get("pageToken")
        if not token:
            return None
        found = re.fullmatch(rf"{kind}_(-?\d+)_(-?\d+)_(-?\d+)", token)
        if not found:
            raise Refused(BAD_PAGE_TOKEN)
        return tuple(map(int, found.groups()))


def parse_json(body: bytes) -> Json:
    try:
        return dict(json.loads(body))
    except (TypeError, ValueError):
        raise Refused(invalid("Invalid JSON payload received.")) from None


def _page_token(kind: str, *place: int) -> str:
    return "_".join(map(str, (kind, *place)))
