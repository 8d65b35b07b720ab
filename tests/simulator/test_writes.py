"""The simulators change and send mail as the providers do, and only with the right to."""

import base64
from io import BytesIO

import pytest
from googleapiclient.http import MediaIoBaseUpload

from deskinlet.testing.gmail.oauth import MODIFY, SEND

from .client import MAIL, refused, user_credentials
from .graph import BOX, DEFAULT_SCOPE

REPLY = b"From: other@example.com\r\nTo: ada@example.org\r\nBcc: a@example.com,\r\n b@example.com\r\n\r\nHello.\r\n"
EVERYONE = ("ada@example.org", "a@example.com", "b@example.com")


@pytest.fixture
def with_scope(gmail, box, connect):
    return lambda scope: connect(credentials=user_credentials(gmail, gmail.oauth.issue_refresh_token(box, (scope,))))


def sending(client, data=REPLY, **metadata):
    return client.messages.send(userId="me", body={"raw": base64.urlsafe_b64encode(data).decode(), **metadata})


def test_gmail_replaces_from_and_message_id_and_keeps_bcc_only_in_its_copy(box, with_scope):
    client = with_scope(SEND)
    upload = client.messages.send(userId="me", body={}, media_body=MediaIoBaseUpload(BytesIO(REPLY), "message/rfc822"))
    upload.uri = upload.uri.replace("https:", "http:")  # For an upload, Google's client moves only the host.

    copy = client.execute(sending(client))
    client.execute(upload)

    assert (copy["labelIds"], b"Bcc" in box.raw(copy["id"]), box.units) == (["SENT"], True, 200)
    assert [sent.recipients for sent in box.outgoing] == [EVERYONE] * 2
    id, rest = box.outgoing[0].data.split(b"\r\n", 1)
    assert id.endswith(b"@mail.gmail.com>")
    assert rest == b"From: support@example.com\r\nTo: ada@example.org\r\n\r\nHello.\r\n"


def test_gmail_refuses_what_it_cannot_send_and_what_a_scope_does_not_cover(box, client, with_scope):
    sender, id = with_scope(SEND), box.receive(MAIL)
    for request, status, reason in [
        (sending(client), 403, "insufficientPermissions"),
        (sender.messages.trash(userId="me", id=id), 403, "insufficientPermissions"),
        (sender.messages.get(userId="me", id=id, format="minimal"), 403, "insufficientPermissions"),
        (sending(sender, MAIL), 400, "invalidArgument"),
        (sending(sender, threadId="123"), 404, "notFound"),
        (sending(sender, REPLY + bytes(4 * 2**20)), 413, "uploadTooLarge"),
    ]:
        with refused(status, reason):
            request.execute()

    assert box.outgoing == []


def test_gmails_other_replies_have_their_documented_shapes(box, with_scope):
    client, id = with_scope(MODIFY), box.receive(MAIL)
    box.add_alias("sales@example.com")

    label = client.execute(client.users.labels().create(userId="me", body={"name": "Done"}))
    client.execute(client.messages.modify(userId="me", id=id, body={"addLabelIds": [label["id"]]}))

    assert label in client.execute(client.users.labels().list(userId="me"))["labels"]
    assert client.execute(client.messages.trash(userId="me", id=id))["labelIds"] == ["UNREAD", label["id"], "TRASH"]
    assert len(client.execute(client.users.settings().sendAs().list(userId="me"))["sendAs"]) == 2
    asked = client.messages.get(userId="me", id=id, format="metadata", metadataHeaders="subject")
    assert client.execute(asked)["payload"]["headers"] == [{"name": "Subject", "value": "Help"}]


def test_graph_sends_as_the_mailbox_within_its_limit_and_drafts_need_more(microsoft, graph, desk):
    def post(path, data):
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "text/plain"}
        return graph.http.post(f"{microsoft.api_url}/v1.0{BOX}/{path}", base64.b64encode(data), headers=headers)

    microsoft.grant("Mail.Send")
    token = graph.application().acquire_token_for_client(DEFAULT_SCOPE)["access_token"]

    posts = [("sendMail", REPLY + bytes(3 * 2**20)), ("sendMail", MAIL), ("messages", REPLY), ("sendMail", REPLY)]
    assert [post(*each).status_code for each in posts] == [413, 400, 403, 202]
    assert [(sent.recipients, sent.data[:25]) for sent in desk.outgoing] == [(EVERYONE, b"From: support@example.com")]
    assert len(desk.ids_in("sentitems")) == 1


def test_gmail_replaces_and_removes_a_field_that_ends_a_mail_with_no_line_end(box, with_scope):
    client = with_scope(SEND)

    client.execute(sending(client, b"To: ada@example.org\r\nFrom: other@example.com"))
    client.execute(sending(client, b"To: ada@example.org\r\nBcc: a@example.com"))

    assert [sent.mail.get_all("From") for sent in box.outgoing] == [["support@example.com"]] * 2
    assert "Bcc" not in box.outgoing[1].mail
