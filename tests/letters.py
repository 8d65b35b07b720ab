"""Mail for tests."""

import uuid
from email import policy
from email.headerregistry import HeaderRegistry
from email.message import EmailMessage
from functools import lru_cache

SUPPORT = "support@example.com"
CUSTOMER = "customer@example.org"


class CachedHeaders(HeaderRegistry):
    """Parses and folds each distinct header once. The standard library does that anew for every one that is set."""

    def _parse(self, name, value):
        header = super().__call__(name, value)
        header.fold = lru_cache(header.fold)
        return header

    __getitem__ = lru_cache(HeaderRegistry.__getitem__)
    __call__ = lru_cache(_parse)


POLICY = policy.default.clone(header_factory=CachedHeaders())


def letter(subject="Help", *, author=CUSTOMER, to=SUPPORT, id=None, cites=(), body="Can you help?", **headers):
    """`id` and `cites` are the left sides of Message-IDs. Other headers are written like `Reply_To=`."""
    mail = EmailMessage(POLICY)
    fields = {"From": author, "To": to, "Subject": subject, "Message-ID": f"<{id or uuid.uuid4().hex}@example.org>"}
    if cites:
        cited = [f"<{each}@example.org>" for each in cites]
        fields |= {"In-Reply-To": cited[-1], "References": " ".join(cited)}
    for name, value in (fields | {name.replace("_", "-"): value for name, value in headers.items()}).items():
        if value is not None:
            mail[name] = value
    mail.set_content(body)
    return bytes(mail)


def checked_by_gmail(mail, results):
    """The mail as Gmail's servers take it in, with their verdicts on top."""
    trace = "Received: from mail.example.org by mx.google.com with ESMTPS id 1; Tue, 1 Dec 2026 09:00:00 +0000\n"
    return f"{trace}Authentication-Results: mx.google.com; {results}\n".encode() + mail


def through_our_group(subject, author, **fields):
    """As the Google Group help@example.com passes a mail on when it rewrites From."""
    group = {
        "X_Original_From": author,
        "X_Original_Sender": author,
        "Reply_To": author,
        "Precedence": "list",
        "Mailing_list": "list help@example.com; contact help+owners@example.com",
        "List_ID": "<help.example.com>",
        "X_Google_Group_Id": "1",
    }
    mail = letter(subject, author="\"'Customer' via Help\" <help@example.com>", to="help@example.com", **group | fields)
    return checked_by_gmail(mail, "dkim=pass header.i=@example.com; dmarc=pass header.from=example.com")


def bounce(original, recipient=CUSTOMER, subject="Undelivered Mail", action="failed", to=SUPPORT):
    """As Postfix returns a mail: enclosed, and cited by no header."""
    head = f"""From: MAILER-DAEMON@example.net
To: {to}
Subject: {subject}
Message-ID: <{uuid.uuid4().hex}@example.net>
Content-Type: multipart/report; report-type=delivery-status; boundary=report

--report

Your mail could not be delivered.
--report
Content-Type: message/delivery-status

Reporting-MTA: dns; mx.example.net

Final-Recipient: rfc822; {recipient}
Action: {action}
Status: 5.1.1
Diagnostic-Code: smtp; 550 Unknown
--report
Content-Type: message/rfc822

"""
    return head.encode() + original + b"\n--report--\n"
