"""Builds a large reply as a draft: first its header and text as MIME, and then each file.

A draft in JSON takes no References. From MIME, Exchange copies them to a property, and writes them again from there.
"""

from base64 import b64encode
from contextlib import closing, suppress
from urllib.parse import urlsplit

from deskinlet.mail.detaching import File
from deskinlet.transports.microsoft.endpoints import Endpoint
from deskinlet.transports.microsoft.faults import NoSuchItem, TooSmall
from deskinlet.transports.microsoft.graph import Graph, Json
from deskinlet.transports.reader import ProviderFault, Unavailable

UPLOAD_FROM_BYTES = 2_900_000  # Microsoft says "3 MB", so near that it is left to Graph to refuse an upload.
RANGE_BYTES = 3 * 2**20
DRAFTS_TO_SEARCH = 50
TOKEN_HEADER = "x-deskinlet-token"


class Drafts:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def remove_earlier(self, token: str) -> None:
        """Delete the drafts that earlier tries of this reply have left. None is ever used, as it may lack a file."""
        select = "id,isDraft,internetMessageId,internetMessageHeaders"
        url = self._graph.url(
            "mailFolders", "drafts", "messages", select=select, orderby="createdDateTime desc", top=DRAFTS_TO_SEARCH
        )
        for entry in self._graph.page(url)[0]:
            if entry.get("isDraft") and token.strip("<>") in _own_ids(entry):
                with suppress(NoSuchItem):
                    self._graph.call("DELETE", self._graph.url("messages", entry["id"]))

    def create(self, data: bytes) -> Json:
        return self._graph.call("POST", self._graph.url("messages"), b64encode(data))

    def attach(self, id: str, file: File) -> None:
        content = file.content()
        about = {"name": file.name, "contentType": file.content_type, "isInline": file.is_inline}
        about |= {"contentId": file.content_id} if file.content_id else {}
        if len(content) >= UPLOAD_FROM_BYTES:
            with suppress(TooSmall):
                self._upload(id, about, content)
                return
        attachment = {"@odata.type": "#microsoft.graph.fileAttachment", "contentBytes": b64encode(content).decode()}
        self._graph.call("POST", self._graph.url("messages", id, "attachments"), about | attachment)

    def abandon(self, id: str) -> None:
        """Try to delete a draft that was surely not sent. The call is not booked, so that it raises nothing."""
        with suppress(ProviderFault):
            self._graph.call("DELETE", self._graph.url("messages", id), units=0)

    def _upload(self, id: str, about: Json, content: bytes) -> None:
        url = self._graph.url("messages", id, "attachments", "createUploadSession")
        item = about | {"attachmentType": "file", "size": len(content)}
        link = str(self._graph.call("POST", url, {"AttachmentItem": item}).get("uploadUrl"))
        if (parts := urlsplit(link)).scheme != "https":
            raise Unavailable("Microsoft named no https address for an upload.")
        with closing(Endpoint(f"https://{parts.netloc}")) as outlook:
            for start in range(0, len(content), RANGE_BYTES):
                status = self._graph.put_range(outlook, link, content[start : start + RANGE_BYTES], start, len(content))
        if status != 201:
            raise Unavailable("Microsoft did not confirm that a file was attached.")


def _own_ids(entry: Json) -> set[str]:
    """A draft's Message-ID, and the token that stays if Exchange replaces that. Never an id that it merely cites."""
    headers = entry.get("internetMessageHeaders") or ()
    tokens = [each["value"] for each in headers if each["name"].lower() == TOKEN_HEADER]
    return {id.strip("<> ") for id in (entry.get("internetMessageId") or "", *tokens)}
