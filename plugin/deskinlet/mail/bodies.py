"""Which parts are the body, and what they say."""

import re
from dataclasses import dataclass

from deskinlet.mail.charsets import decode
from deskinlet.mail.flowed import unflow
from deskinlet.mail.html_text import html_to_text, text_to_html
from deskinlet.mail.parts import Part

_BLANK_LINES = re.compile(r"(?:[ \t]*+\n)++")


@dataclass(frozen=True)
class Body:
    text: str
    html: str | None
    parts: frozenset[Part]


@dataclass(frozen=True)
class _Passage:
    part: Part
    content: str

    @property
    def is_html(self) -> bool:
        return self.part.content_type == "text/html"


@dataclass(frozen=True)
class _Views:
    """The passages that a reader of text would see, and those that a reader of HTML would."""

    text: list[_Passage]
    html: list[_Passage]


def read_body(root: Part) -> Body:
    passages = {part: _Passage(part, _content(part)) for part in _candidates(root, is_first=True)}
    views = _views(root, passages)
    texts = (html_to_text(each.content) if each.is_html else each.content for each in views.text)
    html = None
    if _has(views.html, html=True):
        html = "\n".join(each.content if each.is_html else text_to_html(each.content) for each in views.html)
    # An alternative that neither view shows is left to be an attachment, so that no words vanish.
    shown = {each.content for each in views.text + views.html} | {""}
    parts = frozenset(part for part, passage in passages.items() if passage.content in shown)
    return Body("\n\n".join(filter(None, texts)), html, parts)


def _candidates(part: Part, *, is_first: bool) -> list[Part]:
    if not part.children:
        is_text = part.content_type in ("text/plain", "text/html")
        # A name makes it a file, except that some programs name the body itself.
        is_file = part.disposition == "attachment" or (bool(part.filename) and not is_first)
        return [part] if is_text and not is_file else []
    children = part.children
    if part.content_type == "multipart/related":
        start = part.parameters.get("start", "").strip("<> ")
        page = next((child for child in children if child.content_id == start), children[0])
        children = [child for child in children if child is page or not child.content_id]
    are_equals = part.content_type == "multipart/alternative"
    return [
        found
        for child in children
        for found in _candidates(child, is_first=is_first and (are_equals or child is children[0]))
    ]


def _views(part: Part, passages: dict[Part, _Passage]) -> _Views:
    if not part.children:
        own = [passages[part]] if part in passages and passages[part].content else []
        return _Views(own, own)
    children = [views for child in part.children if (views := _views(child, passages)).text]
    if part.content_type != "multipart/alternative" or not children:
        return _Views(
            [each for child in children for each in child.text], [each for child in children for each in child.html]
        )
    # Alternatives run from the plainest to the richest.
    text = next((child.text for child in children if _has(child.text, html=False)), children[-1].text)
    html = next((child.html for child in reversed(children) if _has(child.html, html=True)), text)
    return _Views(text, html)


def _has(passages: list[_Passage], *, html: bool) -> bool:
    return any(each.is_html == html for each in passages)


def _content(part: Part) -> str:
    is_html = part.content_type == "text/html"
    text = decode(part.content(), part.parameters.get("charset", ""), html=is_html)
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if not is_html and part.parameters.get("format", "").lower() == "flowed":
        text = unflow(text, delete_space=part.parameters.get("delsp", "").lower() == "yes")
    blank = _BLANK_LINES.match(text)
    return text[blank.end() if blank else 0 :].rstrip()
