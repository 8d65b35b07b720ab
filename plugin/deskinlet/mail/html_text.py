"""The text of an HTML body, with quotes marked as in plain mail, and the other way round."""

import re
from html import escape
from io import StringIO

from deskinlet.mail.markup import Tag, tokens, unescape

_PARAGRAPHS = {"p", "h1", "h2", "h3", "h4", "h5", "h6", "blockquote", "pre", "hr"}
_LINES = {"div", "tr", "li", "dt", "dd", "ul", "ol", "table", "caption", "address", "center", "section", "article"}
_LINES |= {"header", "footer", "aside", "nav", "main", "figure", "form", "fieldset", "body", "option", "summary"}
_DEEPEST_MARK = 10
_SPACE = re.compile(r"[ \t\n\r\f]+")
_KEEPS_SPACE = re.compile(r"white-space:\s*+pre", re.IGNORECASE)


def text_to_html(text: str) -> str:
    return f'<div style="white-space: pre-wrap">{escape(text)}</div>'


def html_to_text(html: str) -> str:
    page = _Page()
    for token in tokens(html):
        if isinstance(token, str):
            page.write(unescape(token))
        elif token.closes:
            page.close(token.name)
        else:
            page.open(token)
    return page.text.getvalue().rstrip()


class _Page:
    def __init__(self) -> None:
        self.text = StringIO()
        self.started = False
        # Breaks and spaces are owed until there is a word to follow them.
        self.breaks = 0
        self.gap = ""
        self.bullet = ""
        self.quote_depth = 0
        self.preformatted_by: str | None = None
        self.numbers: list[int | None] = []
        self.link = ""
        self.link_label: list[str] = []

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
                self.link, self.link_label = tag.attributes().get("href", ""), []
            case "img":
                self.write(tag.attributes().get("alt", ""))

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
                link, label, self.link = self.link, "".join(self.link_label), ""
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
        self.text.write(self.gap + words.replace("\xa0", " "))
        self.started, self.breaks, self.gap, self.bullet = True, 0, "", ""
        if self.link:
            self.link_label.append(words)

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
