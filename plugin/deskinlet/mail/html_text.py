"""The text of an HTML body, with quotes marked as in plain mail, and the other way round."""

import re
import sys
from collections.abc import Iterator
from html import escape
from io import StringIO

from deskinlet.mail.markup import Tag, tokens, unescape
from deskinlet.mail.pieces import slices

_PARAGRAPHS = {"p", "h1", "h2", "h3", "h4", "h5", "h6", "blockquote", "pre", "hr"}
_LINES = {"div", "tr", "li", "dt", "dd", "ul", "ol", "table", "caption", "address", "center", "section", "article"}
_LINES |= {"header", "footer", "aside", "nav", "main", "figure", "form", "fieldset", "body", "option", "summary"}
_DEEPEST_MARK = 10
_LONGEST_VALUE = 8000
_SPACE = re.compile(r"[ \t\n\r\f]+")
_KEEPS_SPACE = re.compile(r"white-space:\s*+pre", re.IGNORECASE)


def html_pieces(text: str) -> Iterator[str]:
    yield '<div style="white-space: pre-wrap">'
    yield from map(escape, slices(text))
    yield "</div>"


def html_to_text(html: str, *, words_only: bool = False, most: int = sys.maxsize) -> str:
    """It stops soon after `most` characters."""
    text = StringIO()
    for piece in text_pieces(html, words_only=words_only):
        text.write(piece)
        if text.tell() > most:
            break
    return text.getvalue().rstrip()


def text_pieces(html: str, *, words_only: bool = False) -> Iterator[str]:
    """`words_only` leaves out what a reader does not see as words: links' targets, images' names and list numbers."""
    page = _Page()
    for token in tokens(html):
        if isinstance(token, str):
            page.write(unescape(token))
        elif words_only and token.name in ("a", "img"):
            continue
        elif token.closes:
            page.close(token.name)
        else:
            page.open(token._replace(name="ul") if words_only and token.name == "ol" else token)
        if len(page.written) > 20:
            yield from page.take()
    yield from page.take()


class _Page:
    def __init__(self) -> None:
        self.written: list[str] = []
        self.started = False
        # Breaks and spaces are owed until there is a word to follow them.
        self.breaks = 0
        self.gap = ""
        self.bullet = ""
        self.quote_depth = 0
        self.preformatted_by: str | None = None
        self.numbers: list[int | None] = []
        self.link = ""
        self.link_label = ""

    def take(self) -> list[str]:
        taken, self.written = self.written, []
        return ["".join(taken)] if taken else []

    def open(self, tag: Tag) -> None:
        self._break_for(tag.name)
        if tag.name == "pre" or (self.preformatted_by is None and _KEEPS_SPACE.search(tag.source)):
            self.preformatted_by = tag.name
        match tag.name:
            case "br":
                self.breaks += 1
            case "blockquote":
                self.quote_depth += 1
            case "hr":
                self.write("_" * 32)
                self.breaks = 1
            case "td" | "th":
                self.gap = "\t"
            case "ul" | "ol":
                self.numbers.append(0 if tag.name == "ol" else None)
            case "li":
                self.bullet = self._next_bullet()
            case "a":
                self.link, self.link_label = tag.attributes().get("href", "")[:_LONGEST_VALUE], ""
            case "img":
                self.write(tag.attributes().get("alt", "")[:_LONGEST_VALUE])

    def close(self, name: str) -> None:
        self._break_for(name)
        if name == self.preformatted_by:
            self.preformatted_by = None
        match name:
            case "blockquote":
                self.quote_depth = max(self.quote_depth - 1, 0)
            case "ul" | "ol":
                del self.numbers[-1:]
            case "a":
                link, label, self.link = self.link, self.link_label, ""
                is_shown = link.partition("//")[2].rstrip("/") in label
                if label and link.lower().startswith(("http://", "https://")) and not is_shown:
                    self.write(f" <{link}>")

    def write(self, text: str) -> None:
        if self.preformatted_by:
            for number, line in enumerate(text.split("\n")):
                self.breaks += bool(number)
                self._put(line)
            return
        text = _SPACE.sub(" ", text)
        if text.startswith(" "):
            self.gap = self.gap or " "
        self._put(text.strip(" "))
        if text.endswith(" "):
            self.gap = self.gap or " "

    def _put(self, words: str) -> None:
        if not words:
            return
        if words.isspace() and not self.preformatted_by:
            self.gap = " "
            return
        if self.breaks or not self.started:
            marks = "> " * min(self.quote_depth, _DEEPEST_MARK)
            self.gap = "\n" * min(self.breaks, 2) * self.started + marks + self.bullet
        self.written.append(self.gap + words.replace("\xa0", " "))
        self.started, self.breaks, self.gap, self.bullet = True, 0, "", ""
        if self.link and len(self.link_label) < _LONGEST_VALUE:
            self.link_label += words

    def _break_for(self, name: str) -> None:
        if name in _PARAGRAPHS:
            self.breaks = 2
        elif name in _LINES:
            self.breaks = self.breaks or 1

    def _next_bullet(self) -> str:
        if not self.numbers or (number := self.numbers[-1]) is None:
            return "- "
        self.numbers[-1] = number + 1
        return f"{number + 1}. "
