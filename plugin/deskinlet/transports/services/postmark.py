"""Postmark posts JSON, with basic authentication."""

from deskinlet.transports.services.json_strings import read_strings
from deskinlet.transports.services.posts import Post, Posted, Refused, Service, is_marked_as_spam

MAX_BYTES = 250 * 2**20  # 35 MB of attachments stand there twice in base64, and text three times, escaped.
FIELDS = ("RawEmail", "OriginalRecipient", "MessageID")


def receive(post: Post, secret: str) -> Posted:
    post.require_password(secret)
    try:
        fields = read_strings(post.read(MAX_BYTES), FIELDS)
    except (ValueError, RecursionError):
        raise Refused(400, "body") from None
    for name in FIELDS:
        if not fields.get(name):
            raise Refused(422, name)
    recipient, id = (fields[name].decode(errors="surrogateescape") for name in ("OriginalRecipient", "MessageID"))
    data = fields["RawEmail"]
    return Posted(data=data, recipients=[recipient], id=id, spam=is_marked_as_spam(data, "X-Spam-Status"))


SERVICE = Service(name="postmark", path="postmark", setting="postmark_password", receive=receive, final_status=403)
