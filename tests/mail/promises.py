"""What must hold for any bytes at all. The property tests and the fuzzer share it."""

import re
from datetime import UTC
from html.parser import HTMLParser

from deskinlet.mail import LimitExceeded, received, render_html, subjects, summarize
from tests.mail.samples import OURS, read


def check_reading(data):
    summarize(data, ours=OURS, receiver="mx.google.com")
    try:
        mail = read(data, via_gmail=True)
    except LimitExceeded:
        return

    page = render_html(mail, lambda _: "/file", False)
    texts = [mail.subject, mail.text, mail.reply_text, mail.unsafe_html, page, mail.message_id, mail.in_reply_to]
    texts += [*mail.references, *mail.bounced_ids, *(text for field in mail.headers.fields for text in field)]
    for person in (mail.author, mail.reply_address, *mail.participants):
        texts += [person.name, person.address]
    if report := mail.report:
        texts += [*mail.reported_to, report.status, report.diagnostic, report.original_id]
        assert all(address == address.lower() and address in mail.reported_to for address in report.recipients[:100])
        assert mail.kind != "human"
    if forward := mail.forwarded:
        texts += [forward.author.name, forward.author.address, forward.subject, forward.text, forward.note]
        assert mail.text.strip().startswith(forward.note)
        assert not report
    assert (mail.kind == "bounce") == bool(report and report.kind in ("failed", "delayed"))
    for attachment in mail.attachments:
        texts += [attachment.filename, attachment.content_type, attachment.content_id]
        assert re.fullmatch(r"[^./\\][^/\\]*", attachment.filename)
        assert len(attachment.filename.encode()) <= 255
    for text in filter(None, texts):
        assert b"\0" not in text.encode()

    assert bool(mail.reply_text.strip()) == bool(mail.text.strip())
    # No charset makes a field. Only a file that was saved as UTF-16 is decoded whole.
    assert data[:2] in (b"\xff\xfe", b"\xfe\xff") or all(name.encode() in data for name, _ in mail.headers.fields)
    assert mail.date is None or mail.date.tzinfo
    assert all(person.address for person in mail.participants)
    _Inspector().feed(page)


def check_report(data):
    """The bytes as a server's words, and as each part that a report is read from."""
    check_reading(b"From: mailer-daemon@example.net\n\n" + data)
    for standard in (b"delivery-status", b"disposition-notification", b"feedback-report"):
        kinds = (b"text/plain", b"message/" + standard, b"message/rfc822")
        parts = b"".join(b"\n--part\nContent-Type: %b\n\n%b" % (kind, data) for kind in kinds)
        check_reading(b"Content-Type: multipart/report; report-type=%b; boundary=part\n%b" % (standard, parts))


def check_forward(data):
    """The bytes as a forward's text, and as its attached mail. Under a reply's subject they are no forward."""
    for kind in (b"text/plain; charset=utf-8", b"message/rfc822"):
        rest = b" Help\nTo: support@example.com\nContent-Type: %b\n\n%b" % (kind, data)
        check_reading(b"Subject: Fwd:" + rest)
        assert read(b"Subject: Re:" + rest).forwarded is None


def check_reply(data):
    """The bytes as the text of a reply, whose history is left out."""
    check_reading(b"Subject: Re: Help\nFrom: ada@example.org\nTo: support@example.com\n\n" + data)


def check_html(data):
    """The bytes as an HTML body."""
    check_reading(b"Content-Type: text/html; charset=utf-8\n\n" + data)


def check_styles(data):
    """The bytes as a style sheet, and as the style of each kind of element that has a layout of its own."""
    page = b'<table @><tr><td @>12 EUR<img @ src="cid:a"><ol @><li id=a>One<p class=b><a @ href="a.org">Two</a>'
    check_html(b"<style>%b</style>%b" % (data, page.replace(b"@", b'style="%b"' % data)))


def check_header(data):
    """The bytes as a mail's header, and as each field from which its arrival or its first subject is read."""
    for header in (data, *(b"%b: %b" % (name, data) for name in (b"Received", b"Date", b"From", b"Subject"))):
        fields = received.top_fields(header)
        dates = (received.by_last_server(fields), received.by_gmail(fields), received.by_author(fields))
        assert all(date is None or date.tzinfo is UTC for date in dates)
        assert all(address == address.lower() for address in received.authors(fields))
        assert subjects.without_prefixes(subject := fields.get("subject", "")) in subject


class _Inspector(HTMLParser):
    def handle_starttag(self, tag, attrs):
        assert tag not in ("script", "style", "iframe", "object", "form", "svg", "link", "meta", "base")
        for name, value in attrs:
            assert not name.startswith("on")
            assert name != "src" or value.lower().startswith(("/file", "data:image/"))
            assert name != "href" or value.lower().startswith(("http://", "https://", "mailto:", "tel:"))
            assert name != "style" or "url(" not in value.lower()
