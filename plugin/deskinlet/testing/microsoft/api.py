"""Graph's answers to the calls that read one mailbox."""

import re
import secrets
from collections.abc import Sequence
from urllib.parse import quote, urlencode

from deskinlet.testing.base import NotSimulated
from deskinlet.testing.microsoft import refusals
from deskinlet.testing.microsoft.context import Context
from deskinlet.testing.microsoft.delta import Delta
from deskinlet.testing.microsoft.mailbox import Mailbox
from deskinlet.testing.microsoft.query import Query, number
from deskinlet.testing.microsoft.refusals import GraphError, Refused, invalid
from deskinlet.testing.microsoft.store import Folder, Message
from deskinlet.testing.server import Json, Reply, Request

DEFAULT_PAGE, LARGEST_PAGE = 10, 1000
LISTING_OPTIONS = ("$select", "$expand", "$filter", "$orderby", "$top", "$skip", "$skiptoken")


def wants_immutable_ids(request: Request) -> bool:
    return _preference(request, "IdType") == "ImmutableId"


class Api:
    def __init__(self, context: Context, mailbox: Mailbox, request: Request, path: dict[str, str], url: str) -> None:
        self._context = context
        self._quirks = context.quirks
        self._mailbox = mailbox
        self._store = mailbox.store
        self._request = request
        self._options = request.query.to_dict()
        self._path = path
        self._url = url
        self._origin = self._quirks.link_origin or url
        self._immutable_ids = wants_immutable_ids(request)
        size = _preference(request, "odata.maxpagesize") or ""
        self._page_size = int(size) if size.isdecimal() and int(size) else DEFAULT_PAGE

    def get_folder(self) -> Reply:
        self._guard(folder := self._folder(), "denied")
        return self._reply("mailFolders/$entity", self._show(folder))

    def list_folders(self) -> Reply:
        if not self._options.keys() <= {"$select", "$top", "$skip", "includeHiddenFolders"}:
            raise NotSimulated("these options on folders")
        parent = self._folder() if "folder" in self._path else self._store.root
        hidden_too = self._options.get("includeHiddenFolders") == "true"
        folders = [each for each in self._children(parent) if hidden_too or not each.hidden]
        start = number(self._options, "$skip", 0) or 0
        end = start + (number(self._options, "$top", 1) or DEFAULT_PAGE)
        more = self._next_link({"$skip": str(end)}) if end < len(folders) else {}
        return self._reply("mailFolders", {"value": [self._show(each) for each in folders[start:end]]} | more)

    def folder_delta(self) -> Reply:
        if not self._quirks.has_delta:
            raise invalid("Change tracking is not supported against 'microsoft.graph.mailFolder'.")
        changes = self._store.folder_changes
        folders = [
            each
            for each in dict.fromkeys(changes[number(self._options, "$deltatoken", 0) or 0 :])
            if each.parent and each.parent.lies_in(self._store.root)
            if self._quirks.folder_delta_has_hidden or not each.hidden
        ]
        start = number(self._options, "$skiptoken", 0) or 0
        end = start + min(self._page_size, self._quirks.delta_page_size)
        value = [
            self._show(each) if each.id in self._store.folders else {"id": each.id, "@removed": {"reason": "deleted"}}
            for each in folders[start:end]
        ]
        last = {"@odata.deltaLink": f"{self._origin}{quote(self._request.path)}?$deltatoken={len(changes)}"}
        link = self._next_link({"$skiptoken": str(end)}) if end < len(folders) else last
        return self._reply("Collection(mailFolder)", {"value": value} | link)

    def get_message(self) -> Reply:
        return self._show_message(self._path["message"])

    def get_mime(self) -> Reply:
        if "folder" in self._path:
            raise Refused(GraphError(405, "ErrorInvalidRequest", "The OData request is not supported."))
        return Reply(self._mailbox.raw(self._message().id))

    def list_messages(self) -> Reply:
        query, quirks = Query(self._options, LISTING_OPTIONS), self._quirks
        if (query.top or 0) > LARGEST_PAGE:
            raise invalid(f"$top runs from 1 to {LARGEST_PAGE}.")
        token = self._options.get("$skiptoken", "")
        found = self._mailbox.listings.get(token) or query.choose(self._listed())[: quirks.listing_ends_after]
        start = number(self._options, "$skip", 0) or 0
        end = start + min(query.top or self._page_size, quirks.list_page_size)
        present = [each for each in found[start:end] if each.id in self._store.messages]
        page: Json = {"value": [query.show(each, self._immutable_ids) for each in present]}
        if end < len(found):
            position = {"$skip": str(end)}
            if not quirks.pages_shift:
                position["$skiptoken"] = token = token or secrets.token_urlsafe(12)
                self._mailbox.listings[token] = found
            page |= self._next_link(position)
        return self._reply("messages", page)

    def message_delta(self) -> Reply:
        if not self._quirks.has_delta:
            raise invalid("Change tracking is not supported against 'microsoft.graph.message'.")
        token = self._options.pop("$skiptoken", None) or self._options.pop("$deltatoken", None)
        if token == "latest":
            token = None  # For mail, Graph ignores "latest" and starts from the beginning.
        if (folder := self._store.folder(self._path["folder"])) is None:
            raise Refused(refusals.FOLDER_LOST if token else refusals.NOT_FOUND)
        user = quote(self._path.get("user", self._mailbox.id), safe="@")
        url = f"{self._origin}/v1.0/users/{user}/mailFolders('{folder.id}')/messages/delta"
        delta, links = Delta(self._context, self._store, folder, self._immutable_ids), self._mailbox.links
        if (cursor := links.follow(folder, token) if token else delta.start(self._options)) is None:
            status, code = self._quirks.reset
            headers = {"Location": f"{url}?$deltatoken="} if status == 410 else {}
            raise Refused(GraphError(status, code, "The sync state is no longer valid.", headers))
        value, cursor = delta.page(cursor, self._page_size)
        link, option = ("deltaLink", "$deltatoken") if cursor.entries is None else ("nextLink", "$skiptoken")
        page = {"value": value, f"@odata.{link}": f"{url}?{option}={links.issue(folder, cursor)}"}
        return self._reply("Collection(message)", page)

    def _listed(self) -> Sequence[Message]:
        messages = self._store.messages.values()
        if "folder" in self._path:
            self._guard(folder := self._folder(), "denied", "unlisted")
            return [each for each in messages if each.folder is folder]
        left_out = () if self._quirks.lists_junk_and_drafts else ("junkemail", "drafts")
        return [
            each
            for each in messages
            if each.folder.well_known not in left_out
            if self._quirks.lists_outside_the_root or each.folder.lies_in(self._store.root)
        ]

    def _guard(self, folder: Folder, *refusing: str) -> None:
        """Deny access to the recoverable items, if the quirk `recoverable_items` is one of `refusing`."""
        if folder.lies_in(self._store.recoverable) and self._quirks.recoverable_items in refusing:
            raise Refused(refusals.ACCESS_DENIED)

    def _show_message(self, id: str) -> Reply:
        query = Query(self._options, ("$select", "$expand"))
        return self._reply("messages/$entity", query.show(self._message(id), self._immutable_ids))

    def _message(self, id: str | None = None) -> Message:
        """The message with this id, or else the one that the request's path names."""
        message = self._store.message(id or self._path["message"])
        if message is None or (message.hidden_until and self._context.clock.now() < message.hidden_until):
            raise Refused(refusals.NOT_FOUND)
        if message.folder.lies_in(self._store.recoverable) and not self._quirks.finds_deleted_mail:
            raise Refused(refusals.NOT_FOUND)
        return message

    def _folder(self) -> Folder:
        if (folder := self._store.folder(self._path["folder"])) is None:
            raise Refused(refusals.NOT_FOUND)
        return folder

    def _children(self, folder: Folder) -> list[Folder]:
        return [each for each in self._store.folders.values() if each.parent is folder]

    def _show(self, folder: Folder) -> Json:
        held = [each for each in self._store.messages.values() if each.folder is folder]
        shown = {
            "displayName": folder.name,
            "parentFolderId": folder.parent.id if folder.parent else None,
            "childFolderCount": len(self._children(folder)),
            "unreadItemCount": sum(not each.read for each in held),
            "totalItemCount": len(held),
            "isHidden": folder.hidden,
        }
        select = [name for name in self._options.get("$select", ",".join(shown)).split(",") if name != "id"]
        if unknown := [name for name in select if name not in shown]:
            raise invalid(f"Could not find a property named '{unknown[0]}' on type 'mailFolder'.")
        return {"id": folder.id} | {name: shown[name] for name in select}

    def _next_link(self, position: dict[str, str]) -> Json:
        return {"@odata.nextLink": f"{self._origin}{quote(self._request.path)}?{urlencode(self._options | position)}"}

    def _reply(self, what: str, body: Json) -> Reply:
        return Reply({"@odata.context": f"{self._origin}/v1.0/$metadata#{what}"} | body)


def _preference(request: Request, name: str) -> str | None:
    preferences = ",".join(request.headers.get_all("Prefer", []))
    found = re.search(rf'(?:^|,)\s*{re.escape(name)}="?([^",\s]+)', preferences, re.IGNORECASE)
    return found[1] if found else None
