from email.headerregistry import Address
from email.message import EmailMessage

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from tests.mail.promises import check_header, check_reading, check_reply, check_styles
from tests.mail.samples import FIXTURES, REPORTED, read
from tests.rig import ROOT
from tests.web.promises import check_json, check_post

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=HealthCheck)

SAMPLES = [path.read_bytes() for path in sorted([*FIXTURES.glob("*.eml"), *REPORTED.glob("*.eml")])]
TROUBLE = [
    *(b'\0 \r \n \xff \xed\xa0\x80 " ( ) < > , ; : @ \\ = =? ?= =?utf-7?q?+2AA-?= =?utf-8?b?AA==?='.split(b" ")),
    *(
        b"\n\n",
        b"\n> ",
        b"\n--mixed\n",
        b"; charset=utf-16",
        b"; name*=utf-7''+2AA-",
        b"&#xd800;",
        b"<!--",
        b"<a href=",
    ),
    *(b"\nContent-Type: text/html\n", b"\nContent-Transfer-Encoding: base64\n", b"\nFrom: mailer-daemon\n"),
]
noise = st.sampled_from(TROUBLE) | st.binary(max_size=8)
words = st.text(st.characters(categories=["L", "N", "P"]), min_size=1, max_size=20)


@seeded
@given(st.lists(noise, max_size=40).map(b"".join))
def test_any_bytes_are_read(data):
    check_reading(data)


@seeded
@given(st.sampled_from(SAMPLES), st.lists(st.tuples(st.integers(0, 1200), st.integers(0, 20), noise), max_size=10))
def test_any_damaged_mail_is_read(data, damage):
    for position, length, inserted in damage:
        data = data[:position] + inserted + data[position + length :]
    check_reading(data)


@seeded
@given(words.filter(lambda name: "=?" not in name), words, st.binary(max_size=200))
def test_what_the_standard_library_writes_comes_back(name, text, file):
    message = EmailMessage()
    message["From"] = Address(name, "customer", "example.org")
    message.set_content(text)
    message.add_attachment(file, "application", "pdf", filename="relevé.pdf")
    mail = read(message.as_bytes())
    assert (mail.author.address, mail.text, mail.reply_text) == ("customer@example.org", text, text)
    assert [(each.filename, each.data) for each in mail.attachments] == [("relevé.pdf", file)]


@seeded
@given(
    st.lists(st.sampled_from(["Ann ", "B_1", " ", "<", ">", "@", ".", "+", "-", "'", "a@B.c", "<a@B.c>"]), max_size=6)
)
def test_a_comma_after_an_address_changes_nothing(pieces):
    """The comma keeps the value from the short cut that most addresses take."""
    value = "".join(pieces)
    assume(value.count("<") == value.count(">") and value.rfind("<") <= value.rfind(">"))
    assert read(f"To: {value}\n\n".encode()).to == read(f"To: {value},\n\n".encode()).to


@seeded
@given(st.lists(st.sampled_from([*"a =?\v\f\x1c\x1e\x1f\x85\xa0\u2028\u2029", "=?utf-8?q?b?="]), max_size=5))
def test_an_encoded_word_in_another_field_changes_nothing(pieces):
    """The word keeps the header from the short cut that most headers take."""
    field = f"X-Note: {''.join(pieces)}\n\n".encode()
    assert read(field).headers["x-note"] == read(b"Subject: =?utf-8?q?a?=\n" + field).headers["x-note"]


@pytest.mark.parametrize("check", [check_header, check_reply, check_styles, check_json, check_post])
def test_the_fuzzers_seeds_keep_the_promises(check):
    for seed in (ROOT / "contrib/fuzz/seeds").iterdir():
        check(seed.read_bytes())
