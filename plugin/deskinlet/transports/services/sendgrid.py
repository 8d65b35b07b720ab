"""SendGrid posts a form, with basic authentication. Its verdicts are fields of their own."""

import json
import re
from contextlib import suppress

from deskinlet.transports.services.forms import Form
from deskinlet.transports.services.posts import Post, Posted, Refused, Service
from deskinlet_hostapi import Authentication

MAX_BYTES = 100 * 2**20
SPAM_SCORE = 5  # SpamAssassin's own threshold.
OTHER_FIELDS = b"to cc from subject envelope charsets sender_ip SPF dkim spam_score spam_report".split()


def receive(post: Post, secret: str) -> Posted:
    post.require_password(secret)
    form = Form(post.content_type, post.read(MAX_BYTES))
    # Its boundary is always the same, so a mail can hold what looks like further fields, even verdicts.
    is_ambiguous = form.rejoin("email", OTHER_FIELDS)
    if not (data := form.get("email")):
        raise Refused(422, "email")
    authentication = Authentication() if is_ambiguous else _authentication(form)
    return Posted(data=data, recipients=_recipients(form), authentication=authentication, spam=_is_spam(form))


def _recipients(form: Form) -> list[str]:
    with suppress(ValueError, RecursionError):
        match json.loads(form.get("envelope").decode(errors="surrogateescape")):
            case {"to": [_, *_] as recipients} if all(isinstance(each, str) for each in recipients):
                return list(recipients)
    raise Refused(422, "envelope")


def _authentication(form: Form) -> Authentication:
    spf = re.match(rb"[a-z]{1,20}\b", form.get("SPF").lower())
    # Such as "none", or "{@example.org : pass, @example.net : fail}". One good signature is enough.
    results = re.findall(rb"(?:^| : )([a-z]{1,20})\b", form.get("dkim").lower())
    dkim = b"pass" if b"pass" in results else next(iter(results), None)
    return Authentication(spf[0].decode() if spf else None, dkim=dkim.decode() if dkim else None)


def _is_spam(form: Form) -> bool:
    try:
        return float(form.get("spam_score")) >= SPAM_SCORE
    except ValueError:  # Its spam check is off.
        return False


# It has no status for a refusal, and promises to try again only after a 5xx.
SERVICE = Service(
    name="sendgrid", path="sendgrid", setting="sendgrid_password", receive=receive, final_status=200, retries_4xx=False
)
