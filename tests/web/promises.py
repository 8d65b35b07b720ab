"""What holds for any bytes that a mail service posts. contrib/fuzz feeds these."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from urllib.parse import unquote_to_bytes

from deskinlet.testing import ManualClock
from deskinlet.transports.services import mailgun, postmark, sendgrid
from deskinlet.transports.services.forms import Form
from deskinlet.transports.services.json_strings import read_strings
from deskinlet.transports.services.posts import Post, Refused
from tests.web.services import SECRET, Mailgun, MailgunWithAttachments, Postmark, SendGrid

CLOCK = ManualClock(datetime(2026, 12, 1, tzinfo=UTC))
URL_ENCODED, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data; boundary=xYzZY"
DESK = "support@example.com"


def check_post(data):
    """As a whole body, the bytes are read or refused. As a mail, they arrive unchanged and for their own recipient."""
    for service, kind in ((mailgun, URL_ENCODED), (mailgun, MULTIPART), (sendgrid, MULTIPART), (postmark, "")):
        with suppress(Refused):
            assert _received(service, data, kind).recipients
    mail = b"Subject: Help\r\n\r\n%b\r\nBye\r\n" % data
    for service, client in (
        (mailgun, Mailgun),
        (mailgun, MailgunWithAttachments),
        (sendgrid, SendGrid),
        (postmark, Postmark),
    ):
        if service is sendgrid and b"email" in data.lower():  # It may refuse a mail that quotes a whole post.
            continue
        request = client(CLOCK).request(mail, DESK)
        body = request["data"]
        posted = _received(service, body if isinstance(body, bytes) else body.encode(), request["content_type"])
        assert (posted.data, posted.recipients, posted.spam) == (mail, [DESK], False)
    assert Form(URL_ENCODED, b"a=" + data).get("a", 3) == unquote_to_bytes(data.split(b"&")[0][:3].replace(b"+", b" "))


def check_json(data):
    """Wherever the blocks end, a document's strings are those that Python's own parser finds."""
    size, body = data[0] % 16 + 1 if data else 1, data[1:]
    try:
        document = json.loads(body.decode(), object_pairs_hook=list)
    except (ValueError, RecursionError):
        document = None
    try:
        found = read_strings([body[at : at + size] for at in range(0, len(body), size)], ["a", "RawEmail"])
    except (ValueError, RecursionError):
        assert document is None
        return
    if body.startswith(b"{") and document is not None:
        strings = {name: value for name, value in document if name in ("a", "RawEmail") and isinstance(value, str)}
        with suppress(UnicodeEncodeError):  # Half a surrogate pair has no UTF-8 to compare with.
            assert found == {name: value.encode() for name, value in strings.items()}


def _received(service, body, content_type):
    return service.receive(
        Post(content_type=content_type, password=SECRET, read=lambda _: [body], now=CLOCK.now()), SECRET
    )
