"""Mail for tests."""

import uuid
from email.message import EmailMessage

SUPPORT = "support@example.com"
CUSTOMER = "customer@example.org"


def letter(subject="Help", *, author=CUSTOMER, to=SUPPORT, id=None, cites=(), body="Can you help?", **headers):
    """`id` and `cites` are the left sides of Message-IDs. Other headers are written like `Reply_To=`."""
    mail = EmailMessage()
    fields = {"From": author, "To": to, "Subject": subject, "Message-ID": f"<{id or uuid.uuid4().hex}@example.org>"}
    if cites:
        cited = [f"<{each}@example.org>" for each in cites]
        fields |= {"In-Reply-To": cited[-1], "References": " ".join(cited)}
    for name, value in (fields | {name.replace("_", "-"): value for name, value in headers.items()}).items():
        if value is not None:
            mail[name] = value
    mail.set_content(body)
    return bytes(mail)
