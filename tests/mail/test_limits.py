import tracemalloc
from base64 import encodebytes

import pytest

from deskinlet.mail import MAX_BYTES, LimitExceeded, summarize
from tests.mail.samples import OURS, read

FIELDS = b"From: private@example.org\nSubject: private\n"


def nested(levels):
    return (
        b"".join(b"Content-Type: multipart/mixed; boundary=%d\n\n--%d\n" % (n, n) for n in range(levels)) + b"\nHello"
    )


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
    assert summarize(data, ours=OURS, via_gmail=True).author.address == "private@example.org"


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
    ],
    ids=["file", "mail", "text", "html"],
)
def test_reading_needs_less_than_five_times_the_mails_size(make):
    data = make()
    tracemalloc.start()
    try:
        read(data)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 5 * len(data)
