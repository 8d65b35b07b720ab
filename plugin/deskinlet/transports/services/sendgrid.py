"""SendGrid posts a form, with basic authentication. Its verdicts are fields of their own.

Its boundary is always the same, so a mail that quotes it looks like further fields. SendGrid's own fields are one line
each, and a mail ends with a line break. So the mail runs to the last part that has a line break.
"""

import json
import re
from contextlib import suppress

from deskinlet.mail.encoded_words import decode_words
from deskinlet.mail.limits import MAX_HEADER_BYTES
from deskinlet.transports.services.forms import Form, Part
from deskinlet.transports.services.posts import Post, Posted, Refused, Service
from deskinlet.transports.services.spool import spooled
from deskinlet_hostapi import Authentication

MAX_BYTES = 100 * 2**20
SPAM_SCORE = 5  # SpamAssassin's own threshold.
COPIED_HEADERS = ("to", "cc", "from", "subject")
OTHER_FIELDS = (*COPIED_HEADERS, "envelope", "charsets", "sender_ip", "SPF", "dkim", "spam_score", "spam_report")
_LINE_BREAK = re.compile(rb"\n(?![ \t])")  # A folded header is still one line.
_END_OF_HEADER = re.compile(rb"\n\r?\n")


def receive(post: Post, secret: str) -> Posted:
    post.require_password(secret)
    with spooled(post.read(MAX_BYTES)) as body:
        form = Form(post.content_type, body)
        quotes_the_form = _join_mail(form)
        if not (data := form.get("email")):
            raise Refused(422, "email")
        authentication = Authentication() if quotes_the_form else _authentication(form)
        return Posted(data=data, recipients=_recipients(form), authentication=authentication, spam=_is_spam(form))


def _join_mail(form: Form) -> bool:
    """Make one field of the parts that are the mail's text, and say whether there were several."""
    names = [part.name for part in form.parts]
    if "email" not in names:
        return False
    first = names.index("email")
    last = _last_of_the_mail(form, first)
    if last > first and any(_header_quotes_the_form(form, part) for part in form.parts if part.name == "email"):
        raise Refused(422, "subject")
    form.parts[first : last + 1] = [form.parts[first]._replace(stop=form.parts[last].stop)]
    if len({part.name for part in form.parts}) < len(form.parts):  # SendGrid posts no field twice.
        raise Refused(422, "email")
    return last > first


def _last_of_the_mail(form: Form, first: int) -> int:
    """The index of the last part with a line break, or of those right after it that cannot be SendGrid's."""
    # Of the parts with one name, SendGrid's is the one before the mail, or else the last.
    own = {part.name: part for part in [*form.parts[first:], *form.parts[:first]] if part.name in OTHER_FIELDS}
    report = own.get("spam_report") if "spam_score" in own else None  # SendGrid's only field of several lines.
    last = first
    for at, part in enumerate(form.parts[first + 1 :], first + 1):
        if part == own.get("envelope"):  # Every post has one, so the mail has ended.
            break
        has_line_break = part != report and _LINE_BREAK.search(form.body[part.start : part.stop])
        if has_line_break or (at == last + 1 and part != own.get(part.name)):
            last = at
    return last


def _header_quotes_the_form(form: Form, mail: Part) -> bool:
    """Whether the mail's header, once decoded, holds what looks like a field of the form.

    SendGrid posts decoded copies of some headers. If those hold fields too, nothing tells which fields are true.
    """
    header = _END_OF_HEADER.split(form.body[mail.start : min(mail.stop, mail.start + MAX_HEADER_BYTES)], 1)[0]
    decoded = decode_words(header.decode(errors="replace"))
    return f"--{form.boundary}" in decoded and "form-data;" in decoded.lower()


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
