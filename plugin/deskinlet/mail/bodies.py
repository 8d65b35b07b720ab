"""Which parts are the body, and what they say."""

import re
from dataclasses import dataclass

from deskinlet.mail import tnef
from deskinlet.mail.charsets import decode
from deskinlet.mail.flowed import unflow
from deskinlet.mail.html_text import html_to_text, text_to_html
from deskinlet.mail.limits import MAX_PARTS
from deskinlet.mail.parts import Part

_BLANK_LINES = re.compile(r"(?:[ \t]*+\n)++")


@dataclass(frozen=True)
class Body:
    text: str
    html: str | None
    files: list[Part]
    """Every other part, in the order of the mail."""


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
    outer = _read(root)
    text, html, files = outer.text, outer.html, []
    for part in outer.files:
        if unpacked := tnef.unpack(part):
            inner = _read(unpacked)
            # Outlook repeats the packed body as plain text for other programs.
            text, html = text or inner.text, html or inner.html
            files += inner.files
        else:
            files.append(part)
    return Body(text, html, files) if len(files) <= MAX_PARTS else outer


def _read(root: Part) -> Body:
    passages = {part: _Passage(part, _content(part)) for part in _candidates(root, is_first=True)}
    views = _views(root, passages)
    texts = (html_to_text(each.content) if each.is_html else each.content for each in views.text)
    html = None
    if not _is_plain(views.html):
        html = "\n".join(each.content if each.is_html else text_to_html(each.content) for each in views.html)
    # An alternative that neither view shows is left to be an attachment, so that no words vanish.
    shown = {each.content for each in views.text + views.html} | {""}
    files = [part for part in root.leaves() if part not in passages or passages[part].content not in shown]
    return Body("\n\n".join(filter(None, texts)), html, files)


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
    # Alternatives run from the plainest to the richest. Plain ones that differ are no alternatives, so all count.
    plain = {tuple(each.content for each in child.text): child.text for child in children if _is_plain(child.text)}
    text = [each for passages in plain.values() for each in passages] or children[-1].text
    html = next((child.html for child in reversed(children) if not _is_plain(child.html)), text)
    return _Views(text, html)


def _is_plain(passages: list[_Passage]) -> bool:
    return not any(each.is_html for each in passages)


def _content(part: Part) -> str:
    is_html = part.content_type == "text/html"
    text = decode(part.content(), part.parameters.get("charset", ""), html=is_html)
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if not is_html and part.parameters.get("format", "").lower() == "flowed":
        text = unflow(text, delete_space=part.parameters.get("delsp", "").lower() == "yes")
    blank = _BLANK_LINES.match(text)
    return text[blank.end() if blank else 0 :].rstrip()
