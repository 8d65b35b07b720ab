import re
from base64 import encodebytes

import pytest

from deskinlet.mail import render_html
from tests.mail.samples import html, image, multipart, names, plain, read

LONG = "The parcel has not arrived, and the tracking page has not changed since Wednesday. " * 2 + "Help"
LINES = encodebytes(LONG.encode()).decode()


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ("SGVsbG8", "Hello"),
        ("SGVs!bG8*=", "Hello"),
        ("SGU=\nbGxv", "Hello"),
        ("SGVsbG8hI", "Hello!"),
        ("SGVs bG8g dGhl cmU=", "Hello there"),
        (LINES.replace("\n", "\n!!! ???\n", 1), LONG),
        (f"{LINES}\n-- \nScanned for viruses", f"{LONG}\n-- \nScanned for viruses"),
        ("Hello\nThis was never encoded.", "Hello\nThis was never encoded."),
    ],
)
def test_bad_base64_gives_up_its_words(body, text):
    assert read(f"Content-Transfer-Encoding: base64\n\n{body}").text == text


def test_sloppy_quoted_printable_is_read():
    assert (
        read("Content-Transfer-Encoding: Quoted-Printable;\n\ncaf=C3=a9 = 5, wr= \napped").text == "café = 5, wrapped"
    )


def test_flowed_paragraphs_are_joined():
    body = "one \ntwo\n> three \n> four \n>> five\n From here\n-- \nsix"
    mail = read(f"Content-Type: text/plain; format=flowed\n\n{body}")
    assert mail.text == "one two\n> three four \n>> five\nFrom here\n-- \nsix"
    assert read("Content-Type: text/plain; format=flowed; delsp=yes\n\nun \nbroken").text == "unbroken"


def shown(mail):
    """The words and images of the rendered mail, in order."""
    page = render_html(mail, lambda file: f"/{file.data.decode('latin-1')[-3:]}", False)
    return ["".join(found) for found in re.findall(r'src="([^"]*)"|\b(Before|After)\b', page)]


def photo(content, fields="Content-Disposition: inline; filename=image.jpeg\n"):
    return f"Content-Type: image/jpeg\n{fields}\n{content}"


@pytest.mark.parametrize("form", [plain, html])
@pytest.mark.parametrize("fields", ["", "Content-Disposition: inline; filename=a.jpg\n", "Content-ID: <a b%20@x>\n"])
def test_a_photo_between_two_texts_is_shown_there(form, fields):
    mail = read(multipart("mixed", form("Before"), photo("one", fields), form("After")))
    assert (mail.text, len(mail.attachments), shown(mail)) == ("Before\n\nAfter", 1, ["Before", "/one", "After"])


def test_photos_of_one_name_each_keep_their_place():
    rich = multipart("mixed", html("Before"), photo("one"), html("After"), photo("two"))
    mail = read(multipart("alternative", plain("Before, after"), rich))
    assert (mail.text, shown(mail)) == ("Before, after", ["Before", "/one", "After", "/two"])


def test_a_photo_that_the_html_places_is_shown_once():
    mail = read(multipart("mixed", html('<img src="cid:photo">Before'), image(), html("After")))
    assert shown(mail) == ["/PNG", "Before", "After"]


def test_a_photo_below_the_text_is_only_an_attachment():
    assert read(multipart("mixed", plain("Before"), photo("one"))).unsafe_html is None


def test_a_plain_body_with_an_html_signature_is_whole_in_both_forms():
    mail = read(multipart("mixed", plain("1 < 2"), html("<b>Accounts</b>")))
    assert mail.text == "1 < 2\n\nAccounts"
    assert "1 &lt; 2" in mail.unsafe_html
    assert "<b>Accounts</b>" in mail.unsafe_html


def test_a_blank_plain_alternative_gives_way_to_the_html():
    mail = read(multipart("alternative", plain(" \n"), html("<p>Hello</p>")))
    assert (mail.text, names(mail)) == ("Hello", [])


BANNER = "CAUTION: This mail came from outside. Do not open files or order anything that you did not expect."
NOTICE = "This mail is confidential. If it was not meant for you, please do not read it, and cancel the order. " * 20


@pytest.mark.parametrize(
    ("stub", "markup", "text"),
    [
        ("This message needs an HTML viewer.", "Call me", "This message needs an HTML viewer.\n\nCall me"),
        ("Tämä viesti on muotoiltu.", "<p>Tilaus puuttuu</p>", "Tämä viesti on muotoiltu.\n\nTilaus puuttuu"),
        ("请使用支持格式的程序", "<p>请退款</p>", "请使用支持格式的程序\n\n请退款"),
        ("-", "Yes", "Yes"),
        ("[External]", "<p>[External]</p><p>The chair is broken</p>", "[External]\n\nThe chair is broken"),
        (BANNER, f"<p>{BANNER}</p><p>Yes</p>", f"{BANNER}\n\nYes"),
        (BANNER, f"<b>{BANNER}</b> Refund order 3391 today", f"{BANNER} Refund order 3391 today"),
        (BANNER, f"{BANNER}<blockquote>A forwarded order</blockquote>", f"{BANNER}\n\n> A forwarded order"),
        (NOTICE.strip(), f"<p>Please cancel my order</p>{NOTICE}", f"{NOTICE.strip()}\n\nPlease cancel my order"),
    ],
    ids=lambda value: value[:12],
)
def test_a_banner_or_a_note_does_not_hide_the_html(stub, markup, text):
    assert read(multipart("alternative", plain(stub), html(markup))).text == text


@pytest.mark.parametrize(
    ("text", "markup"),
    [
        ("The *HTML* is\noff", "The <b>HTML</b> is off"),
        ("See this page<https://example.org/a> for more", 'See <a href="https://example.org/b">this page</a> for more'),
        ("Use https://example.org/a today", "Use https://example.org/a today"),
        ("* one\n* two\nAda", '<ol><li>one<li>two</ol><img alt="Our logo" src="cid:a">Ada'),
        ("[image: a.png]\n[image: b.png]", '<img alt="a.png" src="cid:a"><br><img alt="b.png" src="cid:b">'),
        ("[Logo]<https://example.org/a>", '<a href="https://example.org/a"><img alt="Logo"></a>'),
        ("Yes.ThanksBob", "<div>Yes.</div><div>Thanks</div><div>Bob</div> "),
        ("For *May*\nQtyItem\n2Pen", "For <b>May</b><p>Qty</p><p>Item</p><p>2</p><p>Pen</p>"),
        ("20 m^2", "20 m<sup>2</sup>"),
        ("1. S\n\n*Bob*", "<ol><li>S</ol><b>Bob</b>"),
        ("注文した商品が\n届きません", "注文した商品が届きません"),
        ("Thanks\n\n> We sent it today", "Thanks<blockquote>We sent it today<p>Where is my order?</p></blockquote>"),
    ],
)
def test_plain_text_that_says_what_the_html_says_stands_alone(text, markup):
    assert read(multipart("alternative", plain(text), html(markup))).text == text


@pytest.mark.parametrize("subtype", ["*", "x-unknown"])
def test_any_multipart_is_opened(subtype):
    mail = read(multipart("mixed", multipart(subtype, plain("Hello"), image())))
    assert (mail.text, names(mail)) == ("Hello", ["photo.png"])


def test_what_follows_the_last_boundary_is_no_part_of_the_mail():
    assert read(multipart("alternative", plain("Hello"), html("Hello")) + "Epilogue").text == "Hello"


def test_a_page_may_follow_its_images():
    mail = read(multipart("related", image(), f"Content-ID: <page>\n{html('Hello')}", parameters='; type="text/html"'))
    assert (mail.text, names(mail)) == ("Hello", ["photo.png"])


def test_text_that_exchange_made_a_file_of_is_text():
    rest = f"Content-Disposition: attachment; filename=ATT00001.txt\n{plain('After')}"
    mail = read(multipart("mixed", plain("Before"), image(), rest))
    assert (mail.text, names(mail)) == ("Before\n\nAfter", ["photo.png"])


def test_enriched_text_is_the_body_where_there_is_no_other():
    assert read("Content-Type: text/enriched\n\n<color><param>red</param>1 << 2</color>").text == "1 < 2"


def test_no_alternative_vanishes():
    mail = read(multipart("alternative", plain("One"), plain("Two"), plain("Two"), html("Other"), html("Richest")))
    assert (mail.text, mail.unsafe_html, mail.attachments[0].data) == ("One\n\nTwo\n\nRichest", "Richest", b"Other")


@pytest.mark.parametrize(
    "mail",
    [
        "Content-Type: multipart/mixed\n\nHello",
        "Content-Type: multipart/mixed; boundary=b\n\nHello",
        "Content-Type: multipart/mixed; boundary=b\n\n--other\nContent-Type: text/plain\n\nHello\n--other--",
        "Content-Type: multipart/mixed; boundary=b\n\n--b\n\nHello",
        "Content-Type: multipart/mixed; boundary=b\n\n--b \nHello\n--b--",
        "Content-Type: multipart/mixed;\nboundary=a=b\n\n--a=b\n\nHello\n--a=b--",
        "Content-Type: multipart/mixed; boundary=b\n\nHello\n--b\nContent-Type: image/png\n\nx\n--b--",
        "Content-Type: multipart/mixed; boundary=b\n\n--b\n\nHello--b--\n",
        "Content-Type: text\n\nHello",
        "Content-Type: text/plain; name=message.txt\n\nHello",
    ],
)
def test_broken_structure_keeps_the_text(mail):
    assert read(mail).text == "Hello"


def test_the_note_for_programs_without_mime_is_no_text():
    note = "This is a multi-part message in MIME format."
    assert read(f"Content-Type: multipart/mixed; boundary=b\n\n{note}\n--b\n{image()}\n--b--").text == ""


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("<title>T</title><style>p {}</style><script>x</script><!-- c --><p>a &amp;\n b</p><p>c</p>", "a & b\n\nc"),
        ("<div>a</div><div><br></div><div>b<br>c</div>", "a\n\nb\nc"),
        ("<table><tr><td>Order</td><td>1042</td></tr><tr><td>Due</td></tr></table>", "Order\t1042\nDue"),
        ("<ol><li>a<li>b</ol><ul><li>c</ul>", "1. a\n2. b\n- c"),
        ('<a title="a > b" href="https://example.org/?a&amp;b">here</a>', "here <https://example.org/?a&b>"),
        ('<a href="https://example.org/">example.org</a>', "example.org"),
        ("<pre>if a:\n    b</pre>", "if a:\n    b"),
        ("a<blockquote>b<blockquote>c</blockquote></blockquote>d", "a\n\n> b\n\n> > c\n\nd"),
        ("1 < 2, says <a@example.org>", "1 < 2, says <a@example.org>"),
        ("<p>If a <b then call me</p><p>Ada</p>", "If a <b then call me\n\nAda"),
        ("If a <b then call me", "If a <b then call me"),
        ("If a <b then x=1 and <i>stop</i>", "If a <b then x=1 and stop"),
        ("If a <b and c> d, stop", "If a <b and c> d, stop"),
        ("<p>If a<b, stop</p>Now x<y<br>z", "If a<b, stop\n\nNow x<y\nz"),
        ("Wrong <style and size<br>Ada </3 you<br>", "Wrong <style and size\nAda </3 you"),
        ("See <https://example.org/a>", "See <https://example.org/a>"),
        ('<div class><td nowrap><o:p data-x y>a<br clear all/><img alt title="1 < 2">b<a href="cut', "a\nb"),
        ("<style>p {}</style>I added the <script> tag<br>and <style> too", "I added the <script> tag\nand <style> too"),
        ("Hello<style type='text/css'>p { cut", "Hello"),
        ("<style>never closed<body>Hello", "Hello"),
        ("<style type='text/css'/><p>Hello", "Hello"),
        ("<head><title/></head>Hello", "Hello"),
        ("<![if !supportLists]>Hello<![endif]>", "Hello"),
        ("<div>" * 5000 + "deep", "deep"),
        ("&#0;&#xd800;&#" + "9" * 5000 + ";", "\ufffd" * 3),
    ],
    ids=lambda value: value[:20],
)
def test_html_alone_gives_readable_text(markup, text):
    assert read(html(markup)).text == text


@pytest.mark.parametrize(
    ("plain", "html", "words"),
    [
        ("外部邮件", "<p>请取消订单</p>", "请取消订单"),
        ("[EXT]", "Cancel", "Cancel"),
        ("If you cannot read this mail, call your help desk.", "<p>Help</p>", "Help"),
        ("Your mail program cannot show HTML.", "<p>No.</p>", "No."),
        ("You do not know the sender.", "You do not know the sender.<br>No", "No"),
        ("Please view this booking in HTML", "<p>ok</p>", "ok"),
        ("From outside.", "<p>&#128077;</p>", "👍"),
        ("From outside.", '<a href="https://example.org/a"><img alt="Invoice"></a>', "Invoice <https://example.org/a>"),
        ("This came from outside.", "<blockquote>This came from outside.<br>Refund 3391</blockquote>", "> Refund 3391"),
    ],
)
def test_a_banner_hides_not_even_the_shortest_answer(plain, html, words):
    parts = f"--b\n\n{plain}\n--b\nContent-Type: text/html\n\n{html}\n--b--\n"

    assert words in read(f"Content-Type: multipart/alternative; boundary=b\n\n{parts}").text.split("\n")
