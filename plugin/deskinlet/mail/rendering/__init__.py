"""A mail's body as HTML that is safe inside the host's page."""

import re
from collections.abc import Callable, Sequence
from html import escape
from urllib.parse import unquote

import nh3

from deskinlet.mail.html_text import html_to_text
from deskinlet.mail.markup import unescape
from deskinlet.mail.rendering.directions import direction, has_right_to_left, lean, with_marks
from deskinlet.mail.rendering.restyling import Page
from deskinlet.mail.rendering.sheets import Sheet
from deskinlet.mail.rendering.styles import safe_style
from deskinlet.mail.rendering.tidy import tidy
from deskinlet_hostapi import Attachment, InboundMessage

_TAGS = (nh3.ALLOWED_TAGS | {"font", "tfoot", "big", "address", "section"}) - {"area", "bdo", "map", "rp"}
_CELL = {"colspan", "rowspan", "nowrap"}
# No class, id or name: the host's style sheets and scripts would act on them.
_ATTRIBUTES = {
    "*": {"style", "title", "dir", "lang", "align", "valign", "bgcolor", "width", "height"},
    "a": {"href"},
    "img": {"src", "alt"},
    "font": {"color", "face", "size"},
    "ol": {"start", "type"},
    "table": {"border", "cellpadding", "cellspacing"},
    "td": _CELL,
    "th": _CELL,
}
# These are read for the looks that they give, and then dropped.
_STYLING = _ATTRIBUTES | {"*": _ATTRIBUTES["*"] | {"class", "id", "hidden", "text"}}
_SCHEMES = {"http", "https", "mailto", "tel", "cid", "data"}
_LINK = re.compile(r"(?:https?://|mailto:|tel:)", re.IGNORECASE)
_REMOTE_IMAGE = re.compile(r"https?://", re.IGNORECASE)
_EMBEDDED_IMAGE = re.compile(r"data:image/(?:png|jpeg|gif|webp);base64,", re.IGNORECASE)
_CID_URL = re.compile(r' src="(cid:[^"]*+)"', re.IGNORECASE)
_REMOTE_URL = re.compile(r"""(?:url\(|background=|src=)["']?https?://""", re.IGNORECASE)
_COLORED = re.compile(r"color|background|<img|<mark|<body[^<>]*text=", re.IGNORECASE)
# An override can turn "gpj.exe" around. An embedding sets the same direction, and leaves each word as it is spelt.
_EMBEDDINGS = {"\u202d": "\u202a", "\u202e": "\u202b"}
# Between Latin letters, these marks do the same.
_MARKS_IN_A_WORD = re.compile(r"(?<=[A-Za-z0-9.])[\u061c\u200f]++(?=[A-Za-z0-9.])")
# Each grows by its style. A real mail has a few thousand.
_MOST_TAGS = 100_000

# Whatever its sizes, the mail is painted inside this box only. The rest undoes what it would inherit from the host.
_FRAME = "contain: content; overflow: auto; overflow-wrap: break-word; word-break: normal; text-align: start"
_PLAIN = "white-space: pre-wrap; unicode-bidi: plaintext"
# A sender's colours and images were chosen for a white page.
_PAPER = "color-scheme: light; background-color: #fff; color: #000; padding: 8px; border-radius: 4px"
_NOTE = 'dir="ltr" style="margin: 0 0 8px; font-size: 13px; font-style: italic; color: inherit; background: none"'


def render_html(message: InboundMessage, url_for: Callable[[Attachment], str], remote_images: bool) -> str:
    html = _render(message, url_for, remote_images)
    for override, embedding in _EMBEDDINGS.items():
        html = html.replace(override, embedding)
    return _MARKS_IN_A_WORD.sub("", html)


def _render(message: InboundMessage, url_for: Callable[[Attachment], str], remote_images: bool) -> str:
    source = message.unsafe_html
    html = None if source is None else tidy(source, _TAGS | {"html", "body"}, _STYLING)
    if source is None or html is None or html.count("<") > _MOST_TAGS:
        return _as_text(message.text)
    urls = _cited_urls(html, message.attachments, url_for)

    def image_url(src: str) -> str | None:
        if src.lower().startswith("cid:"):
            return urls.get(_content_id(src))
        return src if _EMBEDDED_IMAGE.match(src) or (remote_images and _REMOTE_IMAGE.match(src)) else None

    is_painted = bool(_COLORED.search(unescape(source)))
    nested = nh3.clean(html, tags=_TAGS, attributes=_STYLING, url_schemes=_SCHEMES)
    page = Page(nested, Sheet(source), lambda src: bool(image_url(src)), is_painted=is_painted)
    body = _sanitise(page.html, image_url)
    if page.is_blank and message.text != html_to_text(source):
        body += _as_text(message.text)
    style = f"{_FRAME}; {_PAPER}" if is_painted else _FRAME
    return f'<div dir="{page.direction}" style="{style}">{_notes(page, source)}{body}</div>'


def _as_text(text: str) -> str:
    runs = "ltr"
    if has_right_to_left(text):
        runs, text = direction(lean(text)), with_marks(text)
    return f'<div dir="{runs}" style="{_FRAME}; {_PLAIN}">{escape(text)}</div>'


def _notes(page: Page, source: str) -> str:
    """They stand above the mail, where its sender cannot push them out of sight."""
    notes = ""
    if page.has_blocked_images or (page.is_blank and _REMOTE_URL.search(source)):
        notes += f"<div {_NOTE}>Images from the web are not shown.</div>"
    if page.hidden_text:
        words = f'<div dir="auto">{escape(page.hidden_text)}</div>'
        notes += f"<details {_NOTE}{' open' * page.is_blank}><summary>Hidden text</summary>{words}</details>"
    return notes


def _sanitise(html: str, image_url: Callable[[str], str | None]) -> str:
    def keep(_tag: str, attribute: str, value: str) -> str | None:
        value = value.strip()
        match attribute:
            case "style":
                return safe_style(value) or None
            case "href":
                return value if _LINK.match(value) else None
            case "src":
                return image_url(value)
        return value

    return nh3.clean(
        html,
        tags=_TAGS,
        attributes=_ATTRIBUTES,
        attribute_filter=keep,
        url_schemes=_SCHEMES,
        link_rel="noopener noreferrer nofollow",
        set_tag_attribute_values={"a": {"target": "_blank"}, "img": {"referrerpolicy": "no-referrer"}},
    )


def _cited_urls(html: str, attachments: Sequence[Attachment], url_for: Callable[[Attachment], str]) -> dict[str, str]:
    """Asked for beforehand, because the sanitiser would swallow an exception of the host's."""
    cited = {_content_id(unescape(url)) for url in _CID_URL.findall(html)}
    # Some programs cite an image by its file name.
    known = {each.filename.lower(): each for each in reversed(attachments)}
    known |= {each.content_id.lower(): each for each in reversed(attachments) if each.content_id}
    return {content_id: url_for(each) for content_id, each in known.items() if content_id in cited}


def _content_id(url: str) -> str:
    return unquote(url[len("cid:") :]).strip("<> ").lower()
