from html.parser import HTMLParser

import pytest

from deskinlet.mail import render_html
from tests.mail.samples import html, image, multipart, plain, read


def render(mail, *, remote_images=False, url_for=lambda attachment: f"/files/{attachment.filename}?a&b"):
    return render_html(read(mail), url_for, remote_images)


def elements(page):
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(page)
    return found[1:]


def test_plain_mail_is_escaped():
    assert "&lt;script&gt;\nline" in render(plain("<script>\nline"))


@pytest.mark.parametrize("url", ["cid:a@b", "CID:A%40b", "cid:photo.png"])
def test_a_cited_image_points_at_the_host(url):
    page = render(multipart("related", html(f"<img src={url}><img src=cid:missing>"), image(content_id="a@b")))
    assert [attributes.get("src") for _, attributes in elements(page)] == ["/files/photo.png?a&b", None]


@pytest.mark.parametrize(
    "mail",
    [
        plain("a\u202egpj.exe"),
        html("a&#x202e;gpj.exe"),
        html("a<bdo dir=rtl>gpj.exe</bdo>"),
        plain("a\u202e" + "\u200f".join("gpj.exe")),
    ],
)
def test_no_override_turns_a_word_around(mail):
    page = render(mail)
    assert "gpj.exe" in page and "\u202e" not in page and "<bdo" not in page


def test_the_hosts_exception_is_not_swallowed():
    with pytest.raises(ZeroDivisionError):
        render(multipart("related", html("<img src=cid:photo>"), image()), url_for=lambda _: 1 / 0)


@pytest.mark.parametrize(
    "markup",
    [
        "<script>evil()</script>",
        "<img src=x onerror=evil()>",
        '<a href="java&#10;script:evil()">a</a>',
        '<a href="data:text/html,evil">a</a>',
        '<a href="/admin/evil">a</a><img src="/admin/evil"><img src="//evil.example">',
        '<img src="https://evil.example" srcset="https://evil.example 2x">',
        '<img src="data:image/svg+xml;base64,evil">',
        '<table background="https://evil.example"><td background="https://evil.example">',
        '<p style="background: url(https://evil.example)">',
        "<p style=\"background: \\75rl(//evil.example); background: image-set('//evil.example' 1x)\">",
        "<p style=\"font-family: 'a;color: red'; list-style: url(//evil.example); color: var(--evil)\">",
        '<style>@import "//evil.example";</style><link rel=stylesheet href=//evil.example>',
        "<video poster=//evil.example></video><iframe src=//evil.example></iframe><object data=//evil.example>",
        '<base href=//evil.example><meta http-equiv=refresh content="0;//evil.example">',
        "<form action=//evil.example><input name=evil><button formaction=//evil.example>",
        '<svg><image href="//evil.example"/></svg><math><mi xlink:href="//evil.example">',
        "<style>.a { background: red url(//evil.example); position: fixed }</style><p class=a>a",
        '<body background="https://evil.example" style="background: #000 url(//evil.example)" onload=evil()>a',
        '<p id=evil class=evil><a name=evil ping="//evil.example">',
        '<noscript><p title="</noscript><img src=x onerror=alert(1)>">',
    ],
)
def test_nothing_runs_or_loads(markup):
    page = render(html(markup))
    assert "evil" not in page
    assert not any(name.startswith("on") or name == "src" for _, attributes in elements(page) for name in attributes)


def test_a_mail_cannot_reach_outside_its_box():
    style = "position: fixed; top: 0; z-index: 9; margin: 0 -900px; transform: scale(9); color: rgb(1, 2, 3)"
    page = render(html(f'</div></div><p style="{style}">Hello'))
    assert page.startswith('<div dir="ltr" style="contain: content; overflow: auto;')
    kept = "margin-top: 0; margin-bottom: 0; background-color: transparent; color: rgb(1, 2, 3)"
    assert page.partition(">")[2] == f'<p style="{kept}">Hello</p></div>'


def test_remote_images_load_only_when_asked_for():
    page = render(html('<img src="https://example.net/a.png"><img src="/admin">'), remote_images=True)
    assert [attributes.get("src") for _, attributes in elements(page)] == ["https://example.net/a.png", None]


def test_a_link_opens_apart_from_the_hosts_page():
    link = {"href": "https://example.org/?a=1&copy=2", "target": "_blank", "rel": "noopener noreferrer nofollow"}
    assert elements(render(html('<a href="https://example.org/?a=1&copy=2">a</a>'))) == [("a", link)]


def test_sloppy_but_real_html_keeps_its_form():
    page = render(html("<font color=red><table>" + "<tr><td><p>a<td><ul><li>b<li>c</ul></font>" * 300))
    assert [page.count(f"<{tag}") for tag in ("font", "table", "tr", "td", "li")] == [1, 1, 300, 600, 600]


def test_hidden_text_stays_text():
    page = render(html("<p hidden>&lt;img src=x&gt;</p><table><td>a <b hidden>&lt;i&gt;1-2</b></table>"))
    assert {"img", "i"}.isdisjoint(tag for tag, _ in elements(page))
    assert "&lt;img src=x&gt;" in page


@pytest.mark.parametrize(
    "markup",
    [
        "<div>" * 20_000,
        f"<p><b title={'a' * 5000}>" + "<div>a</div>" * 5000,
        "<br>" * 100_001,
        f"<style>{'* { color: red }' * 2000}</style>" + "<br>" * 2000,
        "<style>p { margin: 1px; padding: 9px; color: red; width: 300px }</style>" + "<p>a" * 4000,
        "<table><td>" + "1- " * 100_000,
    ],
    ids=["deep", "repeating", "endless", "styled", "swollen by styles", "swollen by numbers"],
)
def test_tangled_html_is_shown_as_text(markup):
    page = render(html(markup + "Hello"))
    assert "Hello" in page
    assert elements(page) == []


def test_a_spreadsheet_whose_cells_share_a_long_style_stays_a_table():
    style = "padding: 1px; color: black; font: 11pt Calibri, sans-serif; vertical-align: bottom; border: .5pt solid"
    page = render(html(f"<style>.xl65 {{ {style} }}</style><table>" + ("<tr>" + "<td class=xl65>12</td>" * 10) * 200))
    assert page.count("<td") == 2000


@pytest.mark.parametrize("markup", ["<p>{}", "<table><td>{}"])
def test_escaped_markup_stays_text(markup):
    assert "&lt;b&gt;bold" in render(html(markup.format("&lt;b&gt;bold")))


def test_a_word_that_is_hidden_within_a_sentence_is_shown_in_its_place():
    page = render(html("<p>Do <span hidden>not</span> pay"))
    assert "Hidden text" not in page and page.index("Do") < page.rindex("not") < page.rindex("pay")
