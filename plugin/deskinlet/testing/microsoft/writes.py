"""Graph's answers to the calls that tidy a mailbox, and that send from it."""

import base64
import json
import re
import secrets

from deskinlet.testing import header, outgoing
from deskinlet.testing.base import NotSimulated
from deskinlet.testing.microsoft import mime, refusals
from deskinlet.testing.microsoft.api import Api
from deskinlet.testing.microsoft.refusals import GraphError, Refused, invalid
from deskinlet.testing.microsoft.store import RECOVERABLE, Message, Upload
from deskinlet.testing.server import Json, Reply

LARGEST_REQUEST, SMALLEST_UPLOAD = 4 * 2**20, 3 * 2**20
UPLOAD_PATH = "/api/v2.0/AttachmentSessions/"


class Writes(Api):
    def create_folder(self) -> Reply:
        parent = self._folder() if "folder" in self._path else self._store.root
        if not (name := self._json().get("displayName")):
            raise invalid("The folder needs a displayName.", "ErrorInvalidRequest")
        if name.casefold() in (each.name.casefold() for each in self._children(parent)):
            raise Refused(GraphError(409, "ErrorFolderExists", "A folder with the specified name already exists."))
        return Reply(self._show(self._store.add_folder(name, parent)), 201)

    def update_message(self) -> Reply:
        message, asked = self._message(), self._json()
        if asked.keys() - {"isRead"}:
            raise NotSimulated("a change to anything but isRead")
        if asked:
            self._mailbox.mark_read(message.id, asked["isRead"])
        return self.get_message()

    def move_message(self) -> Reply:
        message = self._message()
        if (folder := self._store.folder(str(self._json().get("destinationId")))) is None:
            raise Refused(refusals.NOT_FOUND)
        return self._created(self._mailbox.move(message.id, folder.id))

    def delete_message(self) -> Reply:
        self._mailbox.move(self._message().id, RECOVERABLE)
        return Reply(status=204)

    def send_mail(self) -> Reply:
        data = self._ready_to_leave(self._mime())
        self._mailbox.file_copy(data)
        self._mailbox.outgoing.append(outgoing.Outgoing.of(data))
        return Reply(status=202)

    def create_draft(self) -> Reply:
        return self._created(self._mailbox.save_draft(self._mime()))

    def send_draft(self) -> Reply:
        draft = self._draft()
        draft.rewrite(data := self._ready_to_leave(draft.data))
        self._mailbox.send_draft(draft.id)
        self._mailbox.outgoing.append(outgoing.Outgoing.of(data))
        return Reply(status=202)

    def attach(self) -> Reply:
        draft, asked = self._draft(), self._json()
        if asked.get("@odata.type") != "#microsoft.graph.fileAttachment" or not asked.get("name"):
            raise invalid("Only a fileAttachment with a name can be added.")
        draft.rewrite(mime.with_file(draft.data, asked, base64.b64decode(asked["contentBytes"])))
        return Reply({"id": secrets.token_urlsafe(), "name": asked["name"]}, 201)

    def begin_upload(self) -> Reply:
        draft, item = self._draft(), self._json().get("AttachmentItem", {})
        if item.get("size", 0) < SMALLEST_UPLOAD:
            raise invalid("The attachment is too small.", "ErrorAttachmentSizeShouldNotBeLessThanMinimumSize")
        self._mailbox.uploads[key := secrets.token_urlsafe()] = Upload(draft.id, item)
        return Reply({"uploadUrl": f"{self._url}{UPLOAD_PATH}{key}", "nextExpectedRanges": ["0-"]}, 201)

    def upload_range(self) -> Reply:
        upload, piece = self._mailbox.uploads[self._path["upload"]], self._body()
        start, size = len(upload.content), upload.item["size"]
        if self._request.headers.get("Content-Range") != f"bytes {start}-{start + len(piece) - 1}/{size}":
            raise invalid("The range is not the one that was expected.", "InvalidStart")
        upload.content += piece
        if len(upload.content) < size:
            return Reply({"nextExpectedRanges": [str(len(upload.content))]})
        del self._mailbox.uploads[self._path["upload"]]
        draft = self._draft(upload.draft_id)
        draft.rewrite(mime.with_file(draft.data, upload.item, bytes(upload.content)))
        return Reply(status=201)

    def _ready_to_leave(self, data: bytes) -> bytes:
        """Refuse a mail that Exchange would not send, and return any other with the mailbox as its author."""
        recipients = outgoing.recipients_of(data)
        if not recipients or not all("@" in each for each in recipients):
            raise Refused(refusals.INVALID_RECIPIENTS)
        if len(data) > self._mailbox.largest_sent_mail:
            raise Refused(refusals.SIZE_EXCEEDED)
        address = self._mailbox.address
        return data if outgoing.author_of(data) == address.lower() else header.with_field(data, "From", address)

    def _draft(self, id: str | None = None) -> Message:
        if not (message := self._message(id)).draft or message.folder.well_known == RECOVERABLE:
            raise Refused(refusals.NOT_FOUND)
        return message

    def _created(self, id: str) -> Reply:
        return Reply(self._show_message(id).body, 201)

    def _mime(self) -> bytes:
        if self._request.headers.get_content_type() != "text/plain":
            if self._json():
                raise NotSimulated("mail as JSON")
            raise invalid("The value of the parameter 'Message' is empty.", "ErrorInvalidParameter")
        if not re.fullmatch(rb"[A-Za-z0-9+/\r\n]+=*\s*", self._body()):
            raise invalid("Invalid base64 string for MIME content.", "ErrorMimeContentInvalidBase64String")
        data = base64.b64decode(self._body())
        return data if self._quirks.mime_send_keeps_message_id else mime.with_exchange_message_id(data)

    def _json(self) -> Json:
        try:
            return dict(json.loads(self._body()))
        except (TypeError, ValueError):
            raise invalid("Unable to read JSON request payload.") from None

    def _body(self) -> bytes:
        if len(self._request.body) > LARGEST_REQUEST:
            raise Refused(refusals.TOO_LARGE)
        return self._request.body
