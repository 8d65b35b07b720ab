"""The methods of the Gmail API that tidying and sending need."""

import base64
import re

from deskinlet.testing import header, outgoing
from deskinlet.testing.base import NotSimulated
from deskinlet.testing.gmail.api import Api, parse_json
from deskinlet.testing.gmail.mailbox import SYSTEM_LABELS
from deskinlet.testing.gmail.messages import Message
from deskinlet.testing.gmail.refusals import BAD_RECIPIENT, NOT_FOUND, TOO_LARGE, ApiError, Refused, invalid
from deskinlet.testing.server import Json, Reply

LARGEST_UPLOAD, LARGEST_JSON = 35 * 2**20, 5 * 2**20
RESERVED_NAMES = {*SYSTEM_LABELS, "ALL MAIL", "DRAFTS", "CHATS", "SENT MAIL"}
LONGEST_NAME = 225


def list_labels(api: Api) -> Reply:
    labels = [{"id": id, "name": id, "type": "system"} for id in SYSTEM_LABELS]
    labels += [{"id": id, "name": name, "type": "user"} for id, name in api.mailbox.label_names.items()]
    return Reply({"labels": labels})


def create_label(api: Api) -> Reply:
    name = str(parse_json(api.request.body).get("name", ""))
    if not 0 < len(name) <= LONGEST_NAME or name.upper() in RESERVED_NAMES:
        raise Refused(invalid("Invalid label name"))
    if name.casefold() in map(str.casefold, api.mailbox.label_names.values()):
        raise Refused(ApiError(409, "aborted", "Label name exists or conflicts"))
    return Reply({"id": api.mailbox.add_label(name), "name": name, "type": "user"})


def modify(api: Api) -> Reply:
    asked, message = parse_json(api.request.body), api.message()
    add, remove = asked.get("addLabelIds", ()), asked.get("removeLabelIds", ())
    for id in (*add, *remove):
        if id not in (*SYSTEM_LABELS, *api.mailbox.label_names) or id in ("SENT", "DRAFT"):
            raise Refused(invalid(f"Invalid label: {id}"))
    api.mailbox.relabel(message.id, add, remove)
    return Reply(message.resource(message.labels))


def trash(api: Api) -> Reply:
    message = api.message()
    api.mailbox.relabel(message.id, add=["TRASH"], remove=["INBOX"])
    return Reply(message.resource(message.labels))


def list_send_as(api: Api) -> Reply:
    aliases = [
        {"sendAsEmail": address, "verificationStatus": "accepted" if verified else "pending"}
        for address, verified in api.mailbox.aliases.items()
    ]
    return Reply({"sendAs": [{"sendAsEmail": api.mailbox.address, "isPrimary": True}, *aliases]})


def send(api: Api) -> Reply:
    mailbox = api.mailbox
    asked, data = _upload(api)
    if not (recipients := outgoing.recipients_of(data)):
        raise Refused(invalid("Recipient address required"))
    if not all("@" in each for each in recipients):
        raise Refused(BAD_RECIPIENT)
    thread = [each for each in mailbox.messages.by_date if each.thread == asked.get("threadId")]
    if asked.get("threadId") and not thread:
        raise Refused(NOT_FOUND)
    if (author := outgoing.author_of(data)) != mailbox.address.lower() and not mailbox.aliases.get(author):
        data = header.with_field(data, "From", mailbox.address)
    id = mailbox.send(data, to_self=any(map(mailbox.answers_to, recipients)))
    copy = mailbox.messages.by_id[id]
    if any(_answers(copy, each) for each in thread):
        copy.joined = asked["threadId"]
    mailbox.outgoing.append(outgoing.Outgoing.of(copy.data))
    return Reply(copy.resource(copy.labels))


def _upload(api: Api) -> tuple[Json, bytes]:
    """Read the metadata and the mail from a request to send, which has one of three forms."""
    request = api.request
    if not request.path.startswith("/upload/"):
        asked, largest = parse_json(request.body), LARGEST_JSON * 3 // 4  # Base64 turns three bytes into four.
        data = base64.urlsafe_b64decode(asked.get("raw", "") + "==")
    elif request.query.get("uploadType") == "media":
        asked, data, largest = {}, request.body, LARGEST_UPLOAD
    elif request.query.get("uploadType") == "multipart" and (boundary := request.headers.get_boundary()):
        _, *parts, _ = re.split(rb"(?:\A|\r?\n)--%b(?:--|\r?\n)" % re.escape(boundary.encode()), request.body)
        metadata, data = (header.split(part)[1].partition(b"\n")[2] for part in parts)
        asked, largest = parse_json(metadata), LARGEST_UPLOAD
    else:
        raise NotSimulated("this kind of upload")
    if len(data) > largest:
        raise Refused(TOO_LARGE)
    return asked, data


def _answers(reply: Message, earlier: Message) -> bool:
    """Whether a reply cites a mail and keeps its subject, as it must to join that thread."""
    ours, theirs = header.headers(reply.data), header.headers(earlier.data)
    subjects = {re.sub(r"(?i)^(re: *)+", "", str(each.get("Subject", ""))) for each in (ours, theirs)}
    id = str(theirs.get("Message-ID", "<>")).strip()
    return len(subjects) == 1 and all(id in str(ours.get(name)) for name in ("In-Reply-To", "References"))
