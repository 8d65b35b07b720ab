from base64 import b64encode
from datetime import UTC, datetime

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, pkcs7

from deskinlet.mail import LimitExceeded
from deskinlet_hostapi import Authentication
from tests.mail.samples import html, image, multipart, names, plain, read

KEY = rsa.generate_private_key(65537, 2048)
NAME = x509.Name.from_rfc4514_string("CN=ada@example.org")
DAY = datetime(2026, 1, 1, tzinfo=UTC)
CERTIFICATE = x509.CertificateBuilder(NAME, NAME, KEY.public_key(), 1, DAY, DAY).sign(KEY, hashes.SHA256())


def signed(content):
    builder = pkcs7.PKCS7SignatureBuilder(content.encode()).add_signer(CERTIFICATE, KEY, hashes.SHA256())
    return builder.sign(Encoding.DER, [])


def streamed(content):
    """As Thunderbird and OpenSSL write it: in chunks, with no lengths given."""
    data = content.encode()
    chunks = b"".join(b"\4%c%b" % (len(data[at : at + 9]), data[at : at + 9]) for at in range(0, len(data), 9))
    start = "3080 06092a864886f70d010702 a080 3080 020101 3100 3080 06092a864886f70d010701 a080 2480"
    return bytes.fromhex(start) + chunks + bytes.fromhex("0000 0000 0000 3100 0000 0000 0000")


def envelope(data, content_type="application/pkcs7-mime; smime-type=signed-data; name=smime.p7m"):
    return f"Content-Type: {content_type}\nContent-Transfer-Encoding: base64\n\n{b64encode(data).decode()}"


@pytest.mark.parametrize("sign", [signed, streamed])
@pytest.mark.parametrize("content_type", ["application/x-pkcs7-mime", "application/octet-stream; name=SMIME.P7M"])
def test_signed_mail_is_unwrapped(sign, content_type):
    content = multipart("mixed", multipart("alternative", plain("Grüße"), html("<b>Grüße</b>")), image())
    mail = read(envelope(sign(content), content_type))
    assert (mail.text, mail.unsafe_html, names(mail)) == ("Grüße", "<b>Grüße</b>", ["photo.png"])


def test_it_may_be_signed_twice_and_have_a_lists_footer():
    mail = read(multipart("mixed", envelope(signed(envelope(signed(plain("Hello"))))), plain("Footer")))
    assert (mail.text, names(mail)) == ("Hello\n\nFooter", [])


def test_a_signature_says_nothing_of_the_author():
    mail = read("From: eve@evil.test\n" + envelope(signed(f"From: boss@bank.test\n{plain('Pay')}")), via_gmail=True)
    assert (mail.text, mail.author.address, mail.authentication) == ("Pay", "eve@evil.test", Authentication(None))


def test_encrypted_and_damaged_mail_stays_an_attachment():
    encrypted = pkcs7.PKCS7EnvelopeBuilder().set_data(b"Hello").add_recipient(CERTIFICATE).encrypt(Encoding.DER, [])
    certificates = pkcs7.serialize_certificates([CERTIFICATE], Encoding.DER)
    for data in (encrypted, certificates, signed(plain("Hello"))[:-9], b"\x30\x80" * 1000, b"\xff" * 500_000):
        mail = read(envelope(data))
        assert (mail.text, [each.data for each in mail.attachments]) == ("", [data])


def test_a_signed_document_stays_as_it_came():
    assert names(read(envelope(signed("<invoice/>"), "application/pkcs7-mime; name=invoice.xml.p7m"))) == [
        "invoice.xml.p7m"
    ]


def test_the_limits_hold_inside_a_signature():
    with pytest.raises(LimitExceeded, match="5,000"):
        read(envelope(signed(multipart("mixed", *["\nHello"] * 5001))))


@pytest.mark.parametrize(
    "data",
    [
        signed("%PDF-1.7"),
        signed("PK\3\4\0\0"),
        streamed("Hello").replace(b"\4\5Hello", b"\x24\7\4\5Hello"),
        signed(envelope(signed(envelope(signed(plain("Hello")))))),
    ],
    ids=["pdf", "zip", "chunks in chunks", "signed three times"],
)
def test_a_signed_file_and_what_is_wrapped_too_deeply_stay_attachments(data):
    mail = read(envelope(data))
    assert (mail.text, names(mail)) == ("", ["smime.p7m"])
