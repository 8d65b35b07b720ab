"""Mailgun posts a signed form. It holds the raw mail only if the URL ends in "mime"."""

import hmac
import re
from datetime import datetime

from deskinlet.transports.services.forms import Form
from deskinlet.transports.services.posts import Post, Posted, Refused, Service, is_marked_as_spam
from deskinlet.transports.services.spool import spooled

MAX_BYTES = 100 * 2**20  # 25 MB of mail, which URL encoding may treble.
SIGNATURE_SECONDS = 24 * 3600  # It retries for eight hours, and does not promise to sign anew.
LONGEST_TOKEN = 1000  # Mailgun's have 50 characters.
_RECIPIENT = re.compile(r'(?:"(?:[^"\\]|\\.)*+"|[^,\s])++')


def receive(post: Post, secret: str) -> Posted:
    # The signature is in the body, so anybody can make us read all of it.
    with spooled(post.read(MAX_BYTES)) as body:
        form = Form(post.content_type, body)
        _require_signature(form, secret, post.now)
        if not (data := form.get("body-mime")):
            raise Refused(422, "body-mime")
        if not (recipients := _RECIPIENT.findall(form.get("recipient").decode(errors="surrogateescape"))):
            raise Refused(422, "recipient")
    return Posted(data=data, recipients=recipients, spam=is_marked_as_spam(data, "X-Mailgun-Sflag"))


def _require_signature(form: Form, secret: str, now: datetime) -> None:
    timestamp, token, signature = (form.get(name, LONGEST_TOKEN) for name in ("timestamp", "token", "signature"))
    expected = hmac.digest(secret.encode(), timestamp + token, "sha256").hex()
    if not hmac.compare_digest(signature, expected.encode()):
        raise Refused(401, "signature")
    if not timestamp.isdigit() or abs(now.timestamp() - float(timestamp)) > SIGNATURE_SECONDS:
        raise Refused(401, "timestamp")


SERVICE = Service(name="mailgun", path="mailgun/mime", setting="mailgun_signing_key", receive=receive, final_status=406)
