import binascii
import struct
from base64 import b64encode, encodebytes
from hashlib import sha256
from random import Random

import pytest

from deskinlet.mail import tnef
from tests.mail.samples import FIXTURES, html, image, multipart, names, plain, read


def test_every_other_part_is_an_attachment():
    page = multipart("related", html('<img src="cid:cited">'), image("cited.png", "cited"), image("spare.png", "spare"))
    content = multipart("alternative", plain("Hello"), page, "Content-Type: text/calendar\n\nBEGIN:VCALENDAR")
    mail = read(multipart("signed", content, "Content-Type: application/pgp-signature\n\nsignature"))
    assert names(mail) == ["cited.png", "spare.png", "attachment-3.ics", "attachment-4.asc"]
    assert [(each.content_id, each.inline) for each in mail.attachments[1:3]] == [("spare", True), (None, False)]


def test_a_text_file_is_no_part_of_the_body():
    mail = read(multipart("mixed", plain("Hello"), "Content-Disposition: inline; filename=log.txt\n" + plain("Log")))
    assert (mail.text, names(mail)) == ("Hello", ["log.txt"])


@pytest.mark.parametrize("line_end", ["\r\n", "\n", "\r"])
def test_an_attached_mail_stays_as_it_was_sent(line_end):
    inner = "Subject:   odd\n\t spacing\n" + multipart("mixed", plain("Inner words"), image())
    mail = read(multipart("mixed", plain("Hello"), f"Content-Type: message/rfc822\n\n{inner}").replace("\n", line_end))
    assert (mail.text, names(mail)) == ("Hello", ["attachment-1.eml"])
    assert mail.attachments[0].data == inner.replace("\n", "\r\n").encode()


def test_equal_files_have_keys_of_their_own():
    digest = sha256(b"\x89PNG").hexdigest()[:16]
    mail = read(multipart("mixed", image(), image()))
    assert [each.key for each in mail.attachments] == [f"key/1-{digest}", f"key/2-{digest}"]


@pytest.mark.parametrize("encoding", ["base64", "x-uuencode", "binary"])
def test_a_file_keeps_every_byte(encoding):
    data = Random(1).randbytes(150_001) + b"\n\n"
    lines = b"".join(binascii.b2a_uu(data[start : start + 45]) for start in range(0, len(data), 45))
    body = {"base64": encodebytes(data), "x-uuencode": b"begin 644 a\n" + lines + b"`\nend\n", "binary": data}[encoding]
    fields = f"Content-Type: application/zip\nContent-Transfer-Encoding: {encoding}\n\n"
    assert read(fields.encode() + body).attachments[0].data == data


@pytest.mark.parametrize(
    ("parameter", "name"),
    [
        ("filename=my report.pdf; size=1", "my report.pdf"),
        ('filename="a;b.pdf"', "a;b.pdf"),
        ('filename="=?utf-8?q?relev=C3=A9?= =?utf-8?q?.pdf?="', "relevé.pdf"),
        ("filename=releve.pdf; filename*=utf-8''relev%C3%A9.pdf", "relevé.pdf"),
        ("filename*1*=%A9.pdf; filename*0*=utf-8'fr'relev%C3", "relevé.pdf"),
        ('filename="releve\u0301.pdf"', "relevé.pdf"),
        ('filename="../../etc/passwd"', "passwd"),
        ('filename="C:\\Users\\desk\\report.pdf"', "report.pdf"),
        ("filename*=utf-8''a%00%07%E2%80%AEfdp.exe", "afdp.exe"),
        ('filename="what?.pdf. "', "what_.pdf"),
        ("filename=.htaccess", "_.htaccess"),
        ("filename=NUL.txt", "_NUL.txt"),
        ("filename=..", "attachment-1.pdf"),
        (f"filename={'é' * 2000}.pdf", f"{'é' * 98}.pdf"),
    ],
    ids=lambda value: value[:30],
)
def test_a_name_is_safe_and_keeps_its_accents_and_extension(parameter, name):
    assert names(read(f"Content-Type: application/pdf\nContent-Disposition: attachment; {parameter}\n\nx")) == [name]


def test_the_sample_attachment_keeps_its_accents():
    assert names(read((FIXTURES / "04-attachment.eml").read_bytes())) == ["relevé février.csv"]


def record(level, name, kind, data):
    return struct.pack("<BHHI", level, name, kind, len(data)) + data + struct.pack("<H", sum(data) & 0xFFFF)


def winmail(*records):
    data = b"\x78\x9f\x3e\x22\0\0" + record(1, 0x9007, 6, struct.pack("<II", 1252, 0)) + b"".join(records)
    fields = "Content-Type: application/ms-tnef; name=winmail.dat\nContent-Transfer-Encoding: base64"
    return f"{fields}\n\n{b64encode(data).decode()}"


def packed_file(name, data):
    long_name = name.encode("utf-16-le") + b"\0\0"
    properties = struct.pack("<IHHII", 1, 0x1F, 0x3707, 1, len(long_name)) + long_name + b"\0" * (-len(long_name) % 4)
    return record(2, 0x9002, 6, bytes(14)) + record(2, 0x800F, 6, data) + record(2, 0x9005, 6, properties)


WINMAIL = winmail(record(1, 0x800C, 2, b"Packed words\0"), packed_file("relevé.pdf", b"%PDF"))
needs_tnef = pytest.mark.skipif(tnef.tnefparse is None, reason="the tnef extra is not installed")


@needs_tnef
def test_winmail_is_unpacked():
    mail = read(multipart("mixed", plain(""), WINMAIL))
    assert mail.text == "Packed words"
    assert [(each.filename, each.content_type, each.data) for each in mail.attachments] == [
        ("relevé.pdf", "application/pdf", b"%PDF")
    ]


def test_winmail_is_kept_without_the_extra(monkeypatch):
    monkeypatch.setattr(tnef, "tnefparse", None)
    assert names(read(multipart("mixed", plain("Hello"), WINMAIL))) == ["winmail.dat"]


@needs_tnef
@pytest.mark.parametrize(
    "damage",
    [
        record(2, 0x800F, 6, b"data of no file"),
        record(1, 0x9003, 6, struct.pack("<I", 2**32 - 1)),
        record(1, 0x9003, 6, struct.pack("<IHHI", 1, 0x1003, 1, 2**32 - 1)),
        record(1, 1, 6, b"") * 10_000,
        packed_file("cut.pdf", b"%PDF" * 100)[:200],
    ],
    ids=["out of order", "endless properties", "endless values", "too many records", "cut short"],
)
def test_damaged_winmail_is_kept_as_it_came(damage):
    assert names(read(winmail(damage))) == ["winmail.dat"]
