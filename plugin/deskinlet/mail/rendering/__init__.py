"""A mail's body as HTML that is safe inside the host's page."""

import re
from collections.abc import Callable
from functools import cache
from html import escape
from urllib.parse import unquote

from deskinlet.mail.html_text import html_to_text
from deskinlet.mail.html_tree import TangledError, nested_tokens
from deskinlet.mail.markup import unescape
from deskinlet.mail.rendering.directions import direction, has_right_to_left, lean, with_marks
from deskinlet.mail.rendering.restyling import Page
from deskinlet.mail.rendering.sanitising import sanitise
from deskinlet_hostapi import Attachment, InboundMessage

_REMOTE_IMAGE = re.compile(r"https?://", re.IGNORECASE)
_EMBEDDED_IMAGE = re.compile(r"data:image/(?:png|jpeg|gif|webp);base64,", re.IGNORECASE)
_REMOTE_URL = re.compile(r"""(?:url\(|background=|src=)["']?https?://""", re.IGNORECASE)
_COLORED = re.compile(r"color|background|<img|<mark|<body[^<>]*text=|solid (?:#0|black)", re.IGNORECASE)
# An override can turn "gpj.exe" around. An embedding sets the same direction, and leaves each word as it is spelt.
_EMBEDDINGS = {"\u202d": "\u202a", "\u202e": "\u202b"}
# Between Latin letters, these marks do the same.
_MARKS_IN_A_WORD = re.compile(r"(?<=[A-Za-z0-9.])[\u061c\u200f]++(?=[A-Za-z0-9.])")
# A tower of accents would cover the lines above it.
_STACKED = re.compile("([{0}]{{4}})[{0}]++".format("\u0300-\u036f\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20ff"))
# A real mail has a few thousand elements.
_MOST_ELEMENTS = 50_000
# Restyling makes a real mail some five times as long, and a spreadsheet more. Sanitising needs ten times that again.
_ADDED_TO_ANY, _ADDED_PER_CHARACTER, _MOST_ADDED = 1_000_000, 8, 10_000_000

# Whatever its sizes, the mail is painted inside this box only. The rest undoes what it would inherit from the host.
_FRAME = "contain: content; overflow: auto; overflow-wrap: break-word; word-break: normal; text-align: start"
# No box, however tall, puts the next mail out of reach.
_BOUNDED = "max-height: 50000px"
_PLAIN = "white-space: pre-wrap; unicode-bidi: plaintext"
# A sender's colours and images were chosen for a white page.
_PAPER = "color-scheme: light; background-color: #fff; color: #000; padding: 8px; border-radius: 4px"
_NOTE = 'dir="ltr" style="margin: 0 0 8px; font-size: 13px; font-style: italic; color: inherit; background: none"'


def render_html(message: InboundMessage, url_for: Callable[[Attachment], str], remote_images: bool) -> str:
    html = _render(message, url_for, remote_images)
    for override, embedding in _EMBEDDINGS.items():
        html = html.replace(override, embedding)
    return _STACKED.sub(r"\1", _MARKS_IN_A_WORD.sub("", html))


def _render(message: InboundMessage, url_for: Callable[[Attachment], str], remote_images: bool) -> str:
    source = message.unsafe_html
    if source is None:
        return _as_text(message.text)
    image_url = _image_urls(message, url_for, remote_images)
    is_painted = bool(_COLORED.search(unescape(source)))
    room = 2 * len(source) + min(_ADDED_TO_ANY + _ADDED_PER_CHARACTER * len(source), _MOST_ADDED)
    try:
        page = Page(
            nested_tokens(source, _MOST_ELEMENTS), lambda src: bool(image_url(src)), is_painted=is_painted, room=room
        )
    except TangledError:
        return _as_text(message.text)
    body = sanitise(page.html, image_url)
    if page.is_blank and message.text != html_to_text(source):
        body += _as_text(message.text)
    style = f"{_FRAME}; {_BOUNDED}" + f"; {_PAPER}" * is_painted
    return f'<div dir="{page.direction}" style="{style}">{_notes(page, source)}{body}</div>'


def _as_text(text: str) -> str:
    runs = "ltr"
    if has_right_to_left(text):
        runs, text = direction(lean(text)), with_marks(text)
    return f'<div dir="{runs}" style="{_FRAME}; {_PLAIN}">{escape(text)}</div>'


def _notes(page: Page, source: str) -> str:
    """Write the notes on blocked images and hidden text. They go above the mail, where its sender cannot hide them."""
    notes = ""
    if page.has_blocked_images or (page.is_blank and _REMOTE_URL.search(source)):
        notes += f"<div {_NOTE}>Images from the web are not shown.</div>"
    if page.hidden_text:
        words = f'<div dir="auto">{escape(page.hidden_text)}</div>'
        notes += f"<details {_NOTE}{' open' * page.is_blank}><summary>Hidden text</summary>{words}</details>"
    return notes


def _image_urls(
    message: InboundMessage, url_for: Callable[[Attachment], str], remote_images: bool
) -> Callable[[str], str | None]:
    """Make the function that gives the URL from which an image may load."""
    # Some programs cite an image by its file name, or without "cid:".
    known = {each.filename.lower(): each for each in reversed(message.attachments)}
    known |= {each.content_id.lower(): each for each in reversed(message.attachments) if each.content_id}
    # The host is asked once, and before the sanitiser runs, which would swallow its exception.
    url_of = cache(lambda name: url_for(known[name]))

    def image_url(src: str) -> str | None:
        if _EMBEDDED_IMAGE.match(src) or (remote_images and _REMOTE_IMAGE.match(src)):
            return src
        name = unquote(src.lower().removeprefix("cid:")).strip("<> ").lower()
        return url_of(name) if name in known else None

    return image_url
