"""A mail's body as HTML that is safe inside the host's page."""

import re
from collections.abc import Callable, Sequence
from urllib.parse import unquote

import nh3

from deskinlet.mail.html_text import text_to_html
from deskinlet.mail.markup import unescape
from deskinlet.mail.tidy import tidy
from deskinlet_hostapi import Attachment, InboundMessage

_TAGS = (nh3.ALLOWED_TAGS | {"font", "tfoot", "big", "address", "section"}) - {"area", "map"}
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
_PROPERTY = re.compile(
    r"color|background(?:-color)?|font(?:-(?:family|size|style|weight|variant))?|text-(?:align|decoration|transform)"
    r"|line-height|letter-spacing|white-space|vertical-align|direction|list-style-type|(?:max-|min-)?(?:width|height)"
    r"|(?:margin|padding)(?:-(?:top|right|bottom|left))?|border-(?:collapse|spacing|radius)"
    r"|border(?:-(?:top|right|bottom|left))?(?:-(?:color|style|width))?"
)
# Words, colours and positive lengths. With no function but a colour's and no escape, a value cannot name a URL.
_VALUE = re.compile(
    r"""(?:(?:rgb|hsl)a?\([\d\s.,%/]*+\)|"[\w\s-]*+"|'[\w\s-]*+'|(?<=[a-z])-|[\w\s#.,%!/])++""", re.IGNORECASE
)
_LINK = re.compile(r"(?:https?://|mailto:|tel:)", re.IGNORECASE)
_REMOTE_IMAGE = re.compile(r"https?://", re.IGNORECASE)
_EMBEDDED_IMAGE = re.compile(r"data:image/(?:png|jpeg|gif|webp);base64,", re.IGNORECASE)
_CID_URL = re.compile(r' src="(cid:[^"]*+)"', re.IGNORECASE)
# Whatever its sizes, the mail is painted inside this box only.
_FRAME = '<div style="contain: content; overflow: auto">{}</div>'


def render_html(message: InboundMessage, url_for: Callable[[Attachment], str], remote_images: bool) -> str:
    if message.unsafe_html is None:
        return text_to_html(message.text)
    html = tidy(message.unsafe_html, _TAGS, _ATTRIBUTES)
    if html is None:
        return text_to_html(message.text)
    urls = _cited_urls(html, message.attachments, url_for)

    def keep(_tag: str, attribute: str, value: str) -> str | None:
        value = value.strip()
        match attribute:
            case "style":
                return _safe_style(value)
            case "href":
                return value if _LINK.match(value) else None
            case "src" if value.lower().startswith("cid:"):
                return urls.get(_content_id(value))
            case "src":
                return value if _EMBEDDED_IMAGE.match(value) or (remote_images and _REMOTE_IMAGE.match(value)) else None
        return value

    return _FRAME.format(
        nh3.clean(
            html,
            tags=_TAGS,
            attributes=_ATTRIBUTES,
            attribute_filter=keep,
            url_schemes={"http", "https", "mailto", "tel", "cid", "data"},
            link_rel="noopener noreferrer nofollow",
            set_tag_attribute_values={"a": {"target": "_blank"}, "img": {"referrerpolicy": "no-referrer"}},
        )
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


def _safe_style(style: str) -> str | None:
    kept = []
    for declaration in style.split(";"):
        name, _, value = declaration.partition(":")
        name, value = name.strip().lower(), value.strip()
        if _PROPERTY.fullmatch(name) and _VALUE.fullmatch(value):
            kept.append(f"{name}: {value}")
    return "; ".join(kept) or None
