import tracemalloc
from base64 import encodebytes
from dataclasses import replace

import pytest

from deskinlet.mail import MAX_BYTES, LimitExceeded, render_html, summarize
from tests.mail.samples import OURS, html, plain, read

FIELDS = b"From: private@example.org\nSubject: private\n"


def nested(levels):
    return (
        b"".join(b"Content-Type: multipart/mixed; boundary=%d\n\n--%d\n" % (n, n) for n in range(levels)) + b"\nHello"
    )


def peak_of(function, *arguments):
    render_html(read(html("Hello")), str, False)  # The parsers load at their first call, which is no cost of a mail.
    tracemalloc.start()
    try:
        function(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def parts(number):
    return b"Content-Type: multipart/mixed; boundary=b\n\n" + b"--b\n\nHello\n" * number


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda: bytes(MAX_BYTES), "100 MB"),
        (lambda: nested(101), "100 levels"),
        (lambda: parts(5001), "5,000"),
        (lambda: b"X-Filler: a\n" * 100_000, "1 MB"),
        (lambda: b"To: " + b"a" * 2**21, "1 MB"),
    ],
)
def test_a_mail_past_a_limit_names_it_and_still_has_a_summary(make, limit):
    data = FIELDS + make()
    with pytest.raises(LimitExceeded, match=limit) as refusal:
        read(data)
    assert "private" not in str(refusal.value)
    assert summarize(data, ours=OURS, receiver="mx.google.com").author.address == "private@example.org"


def test_a_mail_at_the_limits_is_read():
    assert read(nested(100)).text == "Hello"
    assert read(parts(5000)).text.count("Hello") == 5000


@pytest.mark.parametrize(
    "make",
    [
        lambda: b"Content-Type: image/png\nContent-Transfer-Encoding: base64\n\n" + encodebytes(bytes(3_000_000)),
        lambda: b"Content-Type: message/rfc822\n\n" + b"A line of an attached mail\n" * 150_000,
        lambda: b"\r\n" + b"A line of a long log\r\n" * 200_000,
        lambda: b"Content-Type: text/html\r\n\r\n" + (b"<p>" + b"A long paragraph. " * 50 + b"</p>\r\n") * 2000,
        lambda: b"Content-Type: text/html\r\n\r\n" + b"Words with no tag among them. " * 200_000,
        lambda: b"Content-Transfer-Encoding: quoted-printable\r\n\r\n" + b"caf=C3=A9= \r\n" * 300_000,
    ],
    ids=["file", "mail", "text", "html", "one paragraph", "quoted"],
)
def test_reading_needs_less_than_five_times_the_mails_size(make):
    data = make()
    assert peak_of(read, data) < 5 * len(data)


@pytest.mark.parametrize(
    "page",
    ["<p>" + "".join(f"<b id={n}>" for n in range(20)) + "<p>a" * 45_000, "a" + "</p>" * 250_000],
    ids=["unclosed tags", "stray end tags"],
)
def test_a_page_is_given_up_before_the_parser_has_multiplied_its_elements(page):
    mail = replace(read(html("a")), unsafe_html=page)
    assert peak_of(render_html, mail, str, False) < 20_000_000


@pytest.mark.parametrize("subtype", ["plain", "html"])
def test_a_body_too_large_to_store_is_cut_short_and_attached_whole(subtype):
    body = ("Hello 😀\r\n" + "A line of a long log\r\n" * 200_000 + "The end\r\n").encode()
    mail = read(f"Content-Type: text/{subtype}; charset=utf-8\r\n\r\n".encode() + body)
    assert (mail.text[:7], mail.text[-3:]) == ("Hello 😀", "[…]")
    assert [each.data for each in mail.attachments] == [body]


def test_a_long_body_that_fits_is_whole():
    text = "Grüße, a line of a long log\n" * 200_000 + "The end"
    mail = read(plain(text))
    assert (mail.text == text, mail.attachments) == (True, ())


def test_a_large_embedded_image_does_not_cost_the_words_after_it():
    mail = read(html(f'<img src="data:image/png;base64,{"A" * 7_000_000}">It looks like this 😀'))
    assert (mail.text, mail.attachments) == ("It looks like this 😀", ())


def test_uuencoded_files_past_the_limit_of_parts_stay_in_the_text():
    mail = read(plain("begin 644 a.txt\n#86)C\n`\nend\n" * 5001))
    assert (len(mail.attachments), mail.text.count("begin 644")) == (5000, 1)
