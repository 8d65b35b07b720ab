"""Which parts are the body, and what they say together."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256
from urllib.parse import quote

from deskinlet.mail import tnef
from deskinlet.mail.alternatives import with_missing_words
from deskinlet.mail.html_text import html_pieces, text_pieces
from deskinlet.mail.limits import MAX_HTML_BYTES, MAX_PARTS, MAX_TEXT_BYTES
from deskinlet.mail.parts import Part
from deskinlet.mail.passages import Passage, read_passage
from deskinlet.mail.pieces import slices
from deskinlet.mail.room import Room

# Exchange makes files of the text that follows an attachment.
_SPLIT_OFF = re.compile(r"ATT\d{5}\.(?:txt|html?)")
# Some programs name the body itself.
_BODYS_NAME = re.compile(r"(?:message|msg|mail|body|text|part|ATT)[\d_-]*\.(?:txt|html?)", re.IGNORECASE)
_PHOTO_TYPES = ("image/jpeg", "image/jpg", "image/png", "image/gif", "image/webp")
_MOST_UNPACKED = 10


@dataclass(frozen=True)
class Body:
    text: str
    html: str | None
    files: list[Part]
    """Every other part, in the order of the mail."""


@dataclass(frozen=True)
class _Views:
    """The passages that a reader of text would see, and those that a reader of HTML would."""

    text: list[Passage]
    html: list[Passage]


def read_body(root: Part) -> Body:
    most_html = max(MAX_HTML_BYTES, len(root.body))
    rooms = Room(MAX_TEXT_BYTES), Room(most_html)
    passages = _passages(root, *rooms)
    views, leaves = _views(root, passages), list(root.leaves())
    for packed in list(filter(tnef.is_packed, leaves))[:_MOST_UNPACKED]:
        if (unpacked := tnef.unpack(packed)) and len(leaves) + len(unpacked.children) <= MAX_PARTS:
            passages |= _passages(unpacked, *rooms)
            views = _with_packed(views, _views(unpacked, passages))
            position = leaves.index(packed)
            leaves[position : position + 1] = unpacked.leaves()

    text, is_whole = _join(views.text, Room(MAX_TEXT_BYTES), as_html=False)
    html = None
    if not _is_plain(views.html):
        html, html_is_whole = _join(views.html, Room(most_html), as_html=True)
        is_whole = is_whole and html_is_whole
    shown = {"", *(each.content for each in views.text + views.html if is_whole)}
    return Body(text, html, list(_files(leaves, passages, shown)))


def _passages(root: Part, for_text: Room, for_html: Room) -> dict[Part, Passage]:
    parts = _candidates(root, ("text/plain", "text/html")) or _candidates(root, ("text/enriched",))
    return {part: read_passage(part, for_html if part.content_type == "text/html" else for_text) for part in parts}


def _files(leaves: list[Part], passages: dict[Part, Passage], shown: set[str]) -> Iterator[Part]:
    """Yield the attachments. A passage is one too if it has a file's name, is cut short, or is in neither view."""
    spare = MAX_PARTS
    for part in leaves:
        passage = None if part.filename and not _BODYS_NAME.fullmatch(part.filename) else passages.get(part)
        if passage and passage.is_whole and passage.content in shown and len(passage.files) <= spare:
            spare -= len(passage.files)
            yield from passage.files
        else:
            yield part


def _join(passages: list[Passage], room: Room, *, as_html: bool) -> tuple[str, bool]:
    if len(passages) == 1 and passages[0].is_html == as_html:
        return passages[0].content, True
    convert, gap = (html_pieces, "\n") if as_html else (text_pieces, "\n\n")

    def pieces() -> Iterator[str]:
        owed = ""
        for each in passages:
            for number, piece in enumerate(slices(each.content) if each.is_html == as_html else convert(each.content)):
                yield piece if number else owed + piece
                owed = gap

    return room.join(pieces())


def _candidates(part: Part, types: tuple[str, ...], *, is_first: bool = True) -> list[Part]:
    if not part.children:
        # A name makes it a file, but one that stands first may be the body as well.
        is_file = part.disposition == "attachment" or (bool(part.filename) and not is_first)
        return [part] if part.content_type in types and (not is_file or _SPLIT_OFF.fullmatch(part.filename)) else []
    children, first = part.children, part.children[0]
    if part.content_type == "multipart/related":
        first = _page(part)
        children = [child for child in children if child is first or not child.content_id]
    are_equals = part.content_type == "multipart/alternative"
    return [
        found
        for child in children
        for found in _candidates(child, types, is_first=is_first and (are_equals or child is first))
    ]


def _page(related: Part) -> Part:
    """The part that the others illustrate: the one that `start` names, or else one that can hold text."""
    start, stated = related.parameters.get("start", "").strip("<> "), related.parameters.get("type", "").lower()
    return max(
        related.children,
        key=lambda child: (
            child.content_id == start,
            child.content_type.startswith(("text/", "multipart/")),
            child is related.children[0] or child.content_type == stated,
        ),
    )


def _views(part: Part, passages: dict[Part, Passage]) -> _Views:
    if not part.children:
        own = [passages[part]] if part in passages and passages[part].content else []
        return _Views(own, own)
    children = {child: _views(child, passages) for child in part.children}
    if part.content_type == "multipart/alternative":
        return _choose([views for views in children.values() if views.text])
    photos = {} if part.content_type == "multipart/related" else _photos(children)
    return _Views(
        [each for views in children.values() for each in views.text],
        [each for child, views in children.items() for each in photos.get(child, views.html)],
    )


def _choose(alternatives: list[_Views]) -> _Views:
    """Choose among alternatives, given from the plainest to the richest. Plain ones that differ all count."""
    if len(alternatives) < 2:
        return alternatives[0] if alternatives else _Views([], [])
    plain = {tuple(each.content for each in views.text): views.text for views in alternatives if _is_plain(views.text)}
    text = [each for passages in plain.values() for each in passages] or alternatives[-1].text
    richest = next((views for views in reversed(alternatives) if not _is_plain(views.html)), None)
    if richest is None:
        return _Views(text, text)
    return _Views(with_missing_words(text, richest.text), richest.html)


def _with_packed(outer: _Views, inner: _Views) -> _Views:
    """Merge the body in a winmail.dat with the mail's own, in which Outlook repeats it as plain text."""
    text = with_missing_words(outer.text, inner.text) if outer.text else inner.text
    if _is_plain(outer.html):
        return _Views(text, text if _is_plain(inner.html) else inner.html)
    return _Views(text, outer.html)


def _photos(children: dict[Part, _Views]) -> dict[Part, list[Passage]]:
    """Make HTML for each photo that no page shows, if one stands between two texts, as Apple's programs put it."""
    parts = list(children)
    texts = [position for position, part in enumerate(parts) if children[part].text]
    if not texts or not any(part.content_type in _PHOTO_TYPES for part in parts[texts[0] : texts[-1]]):
        return {}
    cited = {name for views in children.values() for each in views.html for name in each.cited}
    photos = {}
    for part in parts:
        names = part.filename.lower(), (part.content_id or "").lower()
        if part.content_type in _PHOTO_TYPES and cited.isdisjoint(names):
            part.content_id = part.content_id or f"{sha256(part.content()).hexdigest()[:16]}@deskinlet.invalid"
            photos[part] = [Passage(f'<div><img src="cid:{quote(part.content_id, "@")}"></div>', is_html=True)]
    return photos


def _is_plain(passages: list[Passage]) -> bool:
    return not any(each.is_html for each in passages)
