import json
from base64 import b64decode, b64encode

import pytest

from tests.mail.samples import REPORTED, read

# A socket that an earlier test left open may be collected during any of these.
pytestmark = pytest.mark.filterwarnings("error", "ignore:unclosed <(socket|ssl):ResourceWarning")


def text_of(data, label, subtype="plain"):
    fields = f'Content-Type: text/{subtype}; charset="{label}"\nContent-Transfer-Encoding: base64\n\n'
    return read(fields.encode() + b64encode(data)).text


def word(data, label):
    return f"=?{label}?b?{b64encode(data).decode()}?="


@pytest.mark.parametrize(
    ("text", "codec", "label"),
    [
        ("89 € for “this”", "cp1252", "iso-8859-1"),
        ("Grüße", "utf-8", "iso-8859-1"),
        ("Merci à vous", "utf-8", "iso-8859-1"),
        ("Frau Müller", "utf-8", "iso-8859-15"),
        ("café", "utf-8", "iso-8859-2"),
        ("Åsa", "utf-8", "iso-8859-1"),
        ("没收到", "gbk", "utf-8"),
        ("JOSÉ", "utf-8", "windows-1252"),
        ("Děkuji", "utf-8", "iso-8859-2"),
        ("It doesn’t 😀", "utf-8", "iso-8859-1"),
        ("Hello", "utf-8-sig", "iso-8859-1"),
        pytest.param("log " * 60_000 + "Grüße", "utf-8", "iso-8859-1", id="late accent under a label"),
        ("Grüße", "utf-8", "us-ascii"),
        ("Grüße", "cp1252", "utf-8"),
        ("Grüße", "utf-8", "no-such-charset"),
        ("Hello, I paid £20 and it doesn’t work.", "cp1252", "utf-8"),
        ("Hola, ¿dónde está mi pedido? Mañana", "cp1252", ""),
        ("Café", "cp1252", ""),
        ("Zażółć gęślą jaźń", "cp1250", "windows-1250"),
        ("Zażółć gęślą jaźń", "iso-8859-2", "iso-8859-2"),
        ("Здравствуйте, где мой заказ? Спасибо", "cp1251", ""),
        ("こんにちは、注文はどこですか", "shift_jis", ""),
        ("こんにちは", "iso-2022-jp", "ISO-2022-JP"),
        ("こんにちは", "iso-2022-jp", ""),
        ("半角ｶﾅ", "iso2022_jp_ext", "iso-2022-jp"),
        ("Где мой заказ?", "utf-8", "windows-1251"),
        ("Где мой заказ?", "utf-8", "koi8-r"),
        ("Где мой заказ?", "koi8-r", "koi8-r"),
        ("Zażółć gęślą jaźń", "utf-8", "iso-8859-2"),
        ("Zażółć gęślą jaźń", "cp1250", "win-1250"),
        ("①番", "cp932", "shift_jis"),
        ("镕", "gbk", "gb2312"),
        ("똠", "cp949", "ks_c_5601-1987"),
        ("Grüße", "utf-7", "utf-7"),
        ("Grüße", "utf-16", "utf-16"),
        ("谢谢你们", "gbk", "gb2312"),
        ("Grüße aus München", "utf-8", "gb2312"),
        ("Grüße aus München", "utf-8", "euc-kr"),
        ("Merci, René", "cp1252", "iso-8859-1"),
        pytest.param("log " * 60_000 + "Grüße", "cp1252", "iso-8859-1", id="late legacy accent"),
        ("€ 5 订单", "gb18030", "gb18030"),
        ("안녕", "iso2022_kr", "iso-2022-kr"),
        ("Grüße", "cp850", "ibm850"),
        ("Grüße", "utf-8-sig", "utf-8"),
        ("Grüße", "utf-16", ""),
        ("Привет", "utf-16-be", "utf-16be"),
        ("こんにちは", "iso-2022-jp", "utf-8"),
        ("Grüße", "utf-16-le", "utf-16"),
        pytest.param("注文" * 100_000, "utf-8", "utf-8", id="enormous line"),
        pytest.param("注文\n" * 30_000 + "以上", "iso-2022-jp", "iso-2022-jp", id="many lines"),
        ("C+ACE- ~{code~}", "ascii", ""),
        ("%PDF-1.4 is no café", "cp1252", "iso-8859-1"),
        ("Say <meta charset=koi8-r>, Grüße", "cp1252", "iso-8859-1"),
        ("Say <meta charset=koi8-r>, Grüße", "utf-8", "utf-8"),
        pytest.param("log " * 60_000 + "Grüße", "utf-8", "", id="late accent"),
        ("plain-words", "ascii", "punycode"),
    ],
)
def test_text_is_read_whatever_its_label(text, codec, label):
    assert text_of(text.encode(codec), label) == text


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("Viel Spaß…", "windows-1252"),
        ("谢谢", "gb2312"),
        ("Gruß\xa0Anna", "iso-8859-1"),
        ("NESCAFÉ® and JOSÉ’s order", "windows-1252"),
        ("VÝŠKA", "windows-1250"),
        ("PÓŁKA", "iso-8859-2"),
        ("Ні", "windows-1251"),
        ("annulé\xa0»", "iso-8859-1"),
        ("arrivé…”", "windows-1252"),
        ("Dobry den, prosim peniaze SPÄŤ. Dakujem", "windows-1250"),
        ("дії", "windows-1251"),
        ("её", "koi8-r"),
        ("ці", "koi8-u"),
        ("уже", "ibm866"),
        ("ลบ", "tis-620"),
    ],
)
def test_an_encoded_word_is_read_by_its_label_where_it_happens_to_be_valid_utf8(text, label):
    data = text.encode(label)
    assert data.decode() != text
    assert read(f"Subject: {word(data, label)}\n\n").subject == text


@pytest.mark.parametrize("label", ["", "us-ascii", "unknown-8bit"])
@pytest.mark.parametrize("codec", ["utf-8", "cp1252"])
def test_an_encoded_word_that_names_no_charset_is_utf8_or_western(codec, label):
    assert read(f"Subject: {word('Grüße'.encode(codec), label)}\n\n").subject == "Grüße"


def test_a_stray_byte_costs_an_encoded_word_only_that_byte():
    assert read(f"Subject: {word('Grüße '.encode() + bytes([0xA9]), 'utf-8')}\n\n").subject == "Grüße \ufffd"


def test_every_sample_is_read_but_utf8_with_a_stray_byte():
    samples = json.loads((REPORTED / "charsets.json").read_bytes())
    wrong = [each for each in samples if each["contains"] not in text_of(b64decode(each["base64"]), each["label"])]
    assert (len(samples), len(wrong)) == (214, 17)
    assert all("stray" in each["kind"] for each in wrong)


@pytest.mark.parametrize(
    ("data", "label", "text"),
    [
        (b"\x1b$B-!|b\x1b(B", "ISO-2022-JP", "①髙"),
        (b"\x1b$B-j\x1b(B\x1b$B;3ED\x1b(B", "iso-2022-jp", "㈱山田"),
        (b"\x80 5 \xb6\xa9\xb5\xa5", "gb2312", "€ 5 订单"),
        (b"\xb6\xa9\xb5\xa5\xff", "gb2312", "订单\ufffd"),
        (b"Gr+APwA3w-e", "utf-7", "Grüße"),
        (b"\x04\x14\x04\x30", "utf-16be", "Да"),
    ],
)
def test_a_subject_reads_like_a_body(data, label, text):
    assert read(f"Subject: {word(data, label)}\n\n").subject == text_of(data, label) == text


@pytest.mark.parametrize("label", ["iso-2022-jp", "utf-8"])
def test_a_raw_japanese_subject_is_read(label):
    subject = "注文について".encode("iso-2022-jp")
    assert (
        read(b"Subject: %b\nContent-Type: text/plain; charset=%b\n\n" % (subject, label.encode())).subject
        == "注文について"
    )


def test_japanese_in_several_encoded_words_is_joined_cleanly():
    words = (word(each.encode("iso-2022-jp"), "iso-2022-jp") for each in ("注文に", "ついて"))
    assert read(f"Subject: {' '.join(words)}\n\n").subject == "注文について"


@pytest.mark.parametrize(
    ("meta", "codec", "text"),
    [
        ("<meta charset=iso-8859-15>", "iso-8859-15", "5 €"),
        ("<META content='text/html; charset=KOI8-R' http-equiv=Content-Type>", "koi8-r", "Да"),
        ('<meta charset="windows-1257">', "cp1257", "Ačiū"),
        ('<meta charset="iso-8859-1">', "cp1252", "“café”"),
        ('<meta charset="iso-8859-1">', "utf-8", "café"),
        ("<meta charset=gb2312>", "gb2312", "订单"),
        ("<meta charset=utf-16>", "utf-8", "café"),
        ("<meta charset=u16>", "ascii", "Hello"),
        ("<meta charset=utf-7>", "ascii", "Call +49 about C++"),
        pytest.param(f"<style>{'p {} ' * 2000}</style><meta charset=koi8-r>", "koi8-r", "Да", id="late"),
    ],
)
@pytest.mark.parametrize("label", ["", "us-ascii"])
def test_html_may_name_its_own_charset(meta, codec, text, label):
    assert text_of(f"<html><head>{meta}</head><body>{text}".encode(codec), label, "html") == text


def test_text_fits_sql():
    assert read("Content-Type: text/plain; charset=utf-7\n\na\0b+2AA-c").text == "abc"


@pytest.mark.parametrize("form", ["{} <sato@example.jp>", '"{}" <sato@example.jp>'])
@pytest.mark.parametrize(
    ("name", "label"),
    [("佐藤 代表", "shift_jis"), ("許功蓋", "big5"), ("山田太郎", "iso-2022-jp"), ("あべ 正子", "iso-2022-jp")],
)
def test_a_raw_name_is_read_though_its_bytes_look_like_punctuation(form, name, label):
    author = read(f"From: {form.format(name)}\nContent-Type: text/plain; charset={label}\n\n".encode(label)).author

    assert (author.name, author.address) == (name, "sato@example.jp")


@pytest.mark.parametrize(
    "name", [b'\x1b$B$"\x1b(B <boss@bank.test> "', b"<bo\x1b(Jss@bank\x1b$B!%\x1b(Btest>", b'"\xff\x1b$B"']
)
def test_a_raw_japanese_name_can_neither_make_nor_hide_an_address(name):
    mail = read(b"From: %b <eve@example.org>\nContent-Type: text/plain; charset=iso-2022-jp\n\n" % name)

    assert mail.author.address == "eve@example.org"


@pytest.mark.parametrize(
    ("name", "codec", "label"),
    [
        ("見積書あ.pdf", "iso-2022-jp", "iso-2022-jp"),
        ("朱镕基.pdf", "gbk", "gbk"),
        ("Договор поставки.pdf", "cp1251", "iso-8859-1"),
    ],
)
def test_a_raw_file_name_is_read_in_the_bodys_charset_unless_that_is_a_default(name, codec, label):
    parts = f'--b\nContent-Type: text/plain; charset={label}\n\nHi\n--b\nContent-Type: a/b; name="{name}"\n\n1\n--b--'

    assert read(f"Content-Type: multipart/mixed; boundary=b\n\n{parts}".encode(codec)).attachments[0].filename == name


def test_encoded_words_may_each_have_a_byte_order_mark():
    assert read(f"Subject: {word('Да'.encode('utf-16'), 'utf-16') * 2}\n\n").subject == "ДаДа"


@pytest.mark.parametrize(
    ("written", "subject"),
    [
        ("=?utf-8?q?Sch=C3=B6n??=", "Schön?"),
        ("=?utf-8?q?Wie? Sch=C3=B6n???= Ja?", "Wie? Schön?? Ja?"),
        ("=?utf-8?q?Wie?_?= =?utf-8?q?Sch=C3=B6n??=", "Wie? Schön?"),
        ("=?utf-8?Q?Wie?=20Sch=C3=B6n?=20Ja?=", "Wie? Schön? Ja"),
        ("=?utf-8?q?Gr=C3=B6=C3=9Fe_?=42 =?utf-8?q?sch=C3=B6n?=", "Größe 42 schön"),
        ("=?utf-8?q?cut =?utf-8?q?sch=C3=B6n?=", "=?utf-8?q?cut schön"),
    ],
)
def test_an_encoded_word_may_hold_a_bare_question_mark(written, subject):
    assert read(f"Subject: {written}\n\n").subject == subject


def test_an_encoded_name_may_hold_a_bare_question_mark():
    mail = read('From: =?utf-8?q?J=C3=B6??= <jo@example.org>\nContent-Type: a/b; name="=?utf-8?q?=C3=B6?.pdf?="\n\nx')
    assert (mail.author.name, mail.author.address, mail.attachments[0].filename) == ("Jö?", "jo@example.org", "ö_.pdf")
