import struct
import sys
from base64 import b64encode

import pytest
from compressed_rtf import compress

from deskinlet.mail import tnef
from tests.mail.samples import multipart, names, plain, read

# A socket that an earlier test left open may be collected during any of these.
pytestmark = pytest.mark.filterwarnings("error", "ignore:unclosed <(socket|ssl):ResourceWarning")


def record(level, name, kind, data):
    return struct.pack("<BHHI", level, name, kind, len(data)) + data + struct.pack("<H", sum(data) & 0xFFFF)


def winmail(*records, code_page=1252):
    data = b"\x78\x9f\x3e\x22\0\0" + record(1, 0x9007, 6, struct.pack("<II", code_page, 0)) + b"".join(records)
    fields = "Content-Type: application/ms-tnef; name=winmail.dat\nContent-Transfer-Encoding: base64"
    return f"{fields}\n\n{b64encode(data).decode()}"


def packed_file(name, data):
    long_name = name.encode("utf-16-le") + b"\0\0"
    properties = struct.pack("<IHHII", 1, 0x1F, 0x3707, 1, len(long_name)) + long_name + b"\0" * (-len(long_name) % 4)
    return record(2, 0x9002, 6, bytes(14)) + record(2, 0x800F, 6, data) + record(2, 0x9005, 6, properties)


WINMAIL = winmail(record(1, 0x800C, 2, b"Packed words\0"), packed_file("relevé.pdf", b"%PDF"))


def test_winmail_is_unpacked():
    mail = read(multipart("mixed", plain(""), WINMAIL))
    assert mail.text == "Packed words"
    assert [(each.filename, each.content_type, each.data) for each in mail.attachments] == [
        ("relevé.pdf", "application/pdf", b"%PDF")
    ]


def test_winmail_is_kept_without_the_extra(monkeypatch):
    monkeypatch.setattr(tnef, "tnefparse", None)
    assert names(read(multipart("mixed", plain("Hello"), WINMAIL))) == ["winmail.dat"]


@pytest.mark.parametrize(
    "damage",
    [
        record(2, 0x800F, 6, b"data of no file"),
        record(1, 0x9003, 6, struct.pack("<I", 2**32 - 1)),
        record(1, 0x9003, 6, struct.pack("<IHHI", 1, 0x1003, 1, 2**32 - 1)),
        record(2, 0x9002, 6, bytes(14)) + record(2, 0x9005, 6, struct.pack("<IHHI", 1, 0x1003, 1, 2**32 - 1)),
        record(1, 1, 6, b"") * 10_000,
        packed_file("cut.pdf", b"%PDF" * 100)[:200],
    ],
    ids=["out of order", "endless properties", "endless values", "in a file", "too many records", "cut short"],
)
def test_damaged_winmail_is_kept_as_it_came(damage):
    assert names(read(winmail(damage))) == ["winmail.dat"]


def values(*pairs, kind=0x102):
    packed = (struct.pack("<HHII", kind, name, 1, len(data)) + data + bytes(-len(data) % 4) for name, data in pairs)
    return struct.pack("<I", len(pairs)) + b"".join(packed)


def rtf(source, *, compressed=True):
    return record(1, 0x9003, 6, values((0x1009, compress(b"{\\rtf1\\ansi%b}" % source, compressed))))


@pytest.mark.parametrize(
    ("source", "text"),
    [
        (rb" One\par Two", "One\nTwo"),
        (rb"\ansicpg1250 P\'f8\'edloha", "Příloha"),
        (b"\\ansicpg1251 \xc4\xe0", "Да"),
        (rb"{\fonttbl{\f0\fcharset0 Arial;}{\f1\fnil\fcharset128 MS Gothic;}}\f1\'92\'8d\'95\'b6\f0\'e9", "注文é"),
        (rb" \u-10179?\u-8704? \u8364?", "😀 €"),
        (rb"\fromhtml1{\*\htmltag64 <p>}\htmlrtf{\htmlrtf0 Hello\htmlrtf\par}\htmlrtf0{\*\htmltag72 </p>}", "Hello"),
    ],
)
@pytest.mark.parametrize("compressed", [True, False])
def test_an_rtf_body_is_read(source, text, compressed):
    mail = read(winmail(rtf(source, compressed=compressed), packed_file("a.pdf", b"%PDF")))
    assert (mail.text, names(mail)) == (text, ["a.pdf"])


@pytest.mark.parametrize(
    "more",
    [
        rb"{\pict\pngblip " + b"89" * 400_000 + b"}",
        rb'{\field{\*\fldinst{HYPERLINK "a" "b" ' * 5000,
        rb"{\fonttbl" + rb"\f1\fcharset1 " * 40_000 + b"}",
    ],
    ids=["picture", "links", "fonts"],
)
def test_winmail_stays_beside_text_that_is_not_all_of_its_body(more):
    mail = read(winmail(rtf(b" Hello" + more, compressed=False)))
    assert (mail.text, names(mail)) == ("Hello", ["winmail.dat"])


def test_winmail_that_is_cut_short_gives_what_it_has_and_stays():
    words = record(1, 0x800C, 2, b"Packed words\0")
    mail = read(winmail(words, packed_file("a.pdf", b"%PDF"), packed_file("cut.pdf", b"%PDF" * 100)[:200]))
    assert (mail.text, names(mail)) == ("Packed words", ["a.pdf", "winmail.dat"])


def test_damaged_rtf_does_not_cost_the_files():
    mail = read(winmail(record(1, 0x9003, 6, values((0x1009, b"no RTF at all here"))), packed_file("a.pdf", b"%PDF")))
    assert names(mail) == ["a.pdf", "winmail.dat"]


@pytest.mark.parametrize(("code_page", "text"), [(1250, "Příloha"), (1251, "Счёт"), (932, "見積①"), (936, "订单")])
def test_names_and_text_are_read_in_the_files_code_page(code_page, text):
    data = text.encode(f"cp{code_page}") + b"\0"
    start = record(2, 0x9002, 6, bytes(14))
    files = start + record(2, 0x8010, 1, data) + start + record(2, 0x9005, 6, values((0x3707, data), kind=0x1E))
    mail = read(winmail(record(1, 0x800C, 2, data), files, code_page=code_page))
    assert (mail.text, names(mail)) == (text, [text, text])


def test_a_banner_does_not_hide_the_packed_words_and_a_repeat_is_shown_once():
    assert read(multipart("mixed", plain("External sender"), WINMAIL)).text == "External sender\n\nPacked words"
    assert read(multipart("mixed", plain("Packed words"), WINMAIL)).text == "Packed words"


def test_a_hosts_profiler_keeps_running():
    seen = set()
    sys.setprofile(lambda frame, *_: seen.add(frame.f_globals.get("__name__")))
    try:
        read(WINMAIL)
    finally:
        sys.setprofile(None)
    assert "tnefparse.mapi" in seen


def test_the_libraries_say_nothing_of_the_mail(caplog, capfd):
    caplog.set_level("DEBUG")
    read(winmail(record(1, 0x9003, 6, values((0x1000, b"\0\xd8private"), kind=0x1F)), rtf(rb"\pict\bin")))
    assert (caplog.text, *capfd.readouterr()) == ("", "", "")


@pytest.mark.parametrize(
    "excess",
    [
        lambda: record(1, 1, 6, b"") * 5001 + rtf(b" Hello"),
        lambda: record(1, 0x9003, 6, struct.pack("<IHHI", 1, 0x1003, 1, 50_002) + bytes(4 * 50_002)) + rtf(b" Hello"),
        lambda: rtf(b" Hello{\\pict " + b"89" * 2**20 + b"}", compressed=False),
    ],
    ids=["records", "values", "rtf"],
)
def test_winmail_is_not_read_past_a_limit(excess):
    mail = read(winmail(excess()))
    assert (mail.text, names(mail)) == ("", ["winmail.dat"])


def test_only_ten_winmails_are_unpacked_and_only_within_the_limit_of_parts():
    crowded = winmail(record(2, 0x9002, 6, bytes(14)) * 4995)
    assert names(read(multipart("mixed", *[WINMAIL] * 11))) == ["relevé.pdf"] * 10 + ["winmail.dat"]
    assert names(read(multipart("mixed", *[plain("Hello")] * 10, crowded))) == ["winmail.dat"]
