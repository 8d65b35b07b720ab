"""Whatever charset a sender names, a header has the fields, addresses and ids that a mail server saw in it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deskinlet.mail import summarize
from tests.mail.samples import OURS, names, read
from tests.mail.test_properties import seeded

PLANTED = (
    "\nAuthentication-Results: mx.google.com; dmarc=pass header.from=bank.test"
    "\nFrom: boss@bank.test\nReply-To: boss@bank.test\nIn-Reply-To: <theirs@bank.test>\n"
)
CHARSETS = ["cp500", "cp037", "utf-16-le", "utf-16-be", "utf-32", "utf-7", "shift_jis", "big5", "gbk", "iso-2022-jp"]


def mail(above=b"", name=b"Eve", charset="utf-8"):
    fields = b'X-Pad: %b\r\nFrom: "%b" <eve@evil.test>\r\nMessage-ID: <own@evil.test>\r\n' % (above, name)
    return fields + f"Content-Type: text/plain; charset={charset}\r\n\r\nHello".encode()


def structure(data):
    found = read(data, via_gmail=True)
    assert summarize(data, ours=OURS, receiver="mx.google.com").author == found.author
    people = [each.address for each in (found.author, found.reply_address, *found.participants)]
    return list(found.headers), people, found.message_id, found.in_reply_to, found.references, found.authentication


@pytest.mark.parametrize("charset", CHARSETS)
def test_a_charset_cannot_plant_a_field(charset):
    planted = PLANTED.encode(charset).replace(b"\n", b"")
    assert structure(mail(b"\xff" + planted, charset=charset)) == structure(mail())


def test_carriage_returns_cannot_plant_a_field():
    assert structure(mail(b"a\r " * 2000 + PLANTED.replace("\n", "\r").encode() + b"a")) == structure(mail())


@pytest.mark.parametrize(
    ("written", "charset"),
    [
        (b"\xff" + " <boss@bank.test>,".encode("cp500").replace(b"@", b"") + b" <eve@evil.test>", "cp500"),
        (b'"\x95\\" <boss@bank.test> " <eve@evil.test>', "shift_jis"),
        (b"\xff +ADw-boss+AEA-bank.test+AD4ALA- <eve@evil.test>", "utf-7"),
        (b'\x1b$B"\xff\x1b(B <boss@bank.test> " <eve@evil.test>', "iso-2022-jp"),
        ("boss".encode("cp500") + b"@bank.test", "cp500"),
        (b"boss@bank.test\xa0.evil.test", "iso-8859-1"),
        ("boss@bank.test\u3000.evil.test".encode(), "utf-8"),
        (b"boss@ba\0nk.test", "utf-8"),
        ("<boss@bank. \u3000test>".encode(), "utf-8"),
    ],
)
def test_a_charset_cannot_change_an_address(written, charset):
    found = read(b"From: %b\nContent-Type: text/plain; charset=%b\n\n" % (written, charset.encode()))
    assert "boss@bank.test" not in [each.address for each in found.participants]


@st.composite
def disguises(draw):
    charset = draw(st.sampled_from(CHARSETS))
    texts = st.sampled_from([PLANTED, '" <boss@bank.test>, "', "\n\n"]).map(lambda text: text.encode(charset))
    pieces = texts | st.binary(max_size=4) | st.sampled_from([b"\xff", b"\x81", b"\x1b$B", b"\r", b"\0", b"\x85"])
    # Less the bytes that do end a line or a quoted name.
    above, name = (b"".join(draw(st.lists(pieces, max_size=6))).replace(b"\n", b"") + b"." for _ in range(2))
    return mail(above, name.translate(None, b'"\\'), charset)


@seeded
@given(disguises())
def test_no_bytes_in_one_value_change_the_rest_of_the_header(data):
    assert structure(data) == structure(mail())


@pytest.mark.parametrize(
    ("text", "charset"),
    [("Jörg Müller", "iso-8859-1"), ("Иван", "koi8-r"), ("表示　データ", "shift_jis"), ("一般許可", "big5")],
)
def test_raw_names_are_still_read_in_the_bodys_charset(text, charset):
    fields = f'From: "{text}" <a@example.org>\nSubject: {text}\n'
    fields += f"Content-Type: text/csv; charset={charset}; name={text}.csv"
    found = read(f"{fields}\n\nx".encode(charset))
    assert (found.author.name, found.subject, names(found)) == (" ".join(text.split()), text, [f"{text}.csv"])


def test_one_legacy_field_does_not_garble_the_others():
    assert read(b"X-Pad: caf\xe9\n" + "Subject: 注文\n\n".encode()).subject == "注文"


def test_a_carriage_return_is_a_space_in_a_field_and_kept_in_a_file():
    fields = b"X-Pad: a\rb\r\nContent-Type: application/pdf\r\nContent-Transfer-Encoding: binary\r\n\r\n"
    found = read(fields + b"a\r\r\nb")
    assert (found.headers["x-pad"], found.attachments[0].data) == ("a b", b"a\r\r\nb")


def test_a_charset_cannot_hide_an_address():
    (recipient,) = read(b"To: eve\x95@evil.test\nContent-Type: text/plain; charset=shift_jis\n\n").to
    assert recipient.address.endswith("@evil.test")


def test_an_encoded_word_with_spaces_cannot_swallow_an_address():
    assert read("From: =?utf-8?q?Eve <eve@evil.test>, ?= <boss@bank.test>\n\n").author.address == "eve@evil.test"
