"""Text that django-helpdesk's Markdown shows as it was typed.

The public page and the notifications show a comment's source, so only what Markdown would change is escaped.
"""

import html
import re
from itertools import pairwise

_DEEPEST_INDENT = 40
_NO_BREAK_SPACE = "\xa0"

# Markdown drops its own two control characters, which would join what stands around them.
_PLAINER = str.maketrans({"\r": "\n", "\x02": None, "\x03": None})
_BLANK_LINES = re.compile(r"(\n(?:[ \t]*+\n)++)")
_INDENT = re.compile(r"^(?: [ \t]|\t)[ \t]*+(?!\n)", re.MULTILINE)

# Every pattern below needs one of these, and most paragraphs have none.
_MAY_BE_MARKUP = re.compile(r"[\\#>*+_\]<`~=&-]|\A ?\d")
# Each match of these ends where a backslash belongs.
_MARKS = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        r"(?=\\[\\`*_{}\[\]()>#+.!-])",  # A backslash that would escape what follows.
        r"^ ?(?=[#>])",  # A heading or a quote.
        r"\A ?(?:\d++(?=\.[ \t])|(?=[*+-][ \t]))",  # A list, which only a paragraph's first line can open.
        r"^ ?(?=([-_*])(?:[ \t]*+\1){2,}+[ \t]*+$)",  # A rule.
        r"\A.*+\n(?=-++[ \t]*+$)",  # The line under a heading.
        r"\](?=\()",  # The target of a link or an image.
        r"""^ ?(?=\[[^\[\]]*+\]:\s*+\S+?(?:[ \t]*+$|\s*+["'(]))""",  # The definition of one.
    )
]
_AUTOLINK = re.compile(r"<(?:[a-zA-Z][a-zA-Z0-9+.-]*+://|[^<> !@]*+@)[^<]*+")
_BACKTICKS = re.compile(r"`++")
_EMPHASIS = [
    (re.compile(r"\*++"), re.compile(r"\*++\S"), re.compile(r"(?<=\S)\*")),
    (re.compile(r"_++"), re.compile(r"(?<!\w)_++\S"), re.compile(r"(?<=\S)_++(?!\w)")),
]
# No backslash escapes these, but Markdown knows them only at the very start of a line. So a space goes before them.
_FENCE = re.compile(r"^(?=~~~|```)", re.MULTILINE)
_DOUBLE_UNDERLINE = re.compile(r"\A.*+\n(?==++[ \t]*+$)", re.MULTILINE)
_ENTITY = re.compile(r"&#?[a-zA-Z0-9]++;")


def escape(text: str) -> str:
    """The Markdown source that shows this text."""
    text = _BLANK_LINES.sub(_gap, text.replace("\r\n", "\n").translate(_PLAINER).strip())
    # Markdown takes an indent of spaces for code, which does not wrap, or else the browser drops it.
    pieces = _BLANK_LINES.split(_INDENT.sub(_fixed_indent, text))
    pieces[::2] = map(_escape_paragraph, pieces[::2])
    return "".join(pieces)


def _gap(blank: re.Match[str]) -> str:
    """Markdown strips the start of a paragraph, so an indented line has to go on with the paragraph above."""
    return f"\n{_NO_BREAK_SPACE}\n" if _INDENT.match(blank.string, blank.end()) else blank[0]


def _fixed_indent(indent: re.Match[str]) -> str:
    return _NO_BREAK_SPACE * min(len(indent[0].expandtabs(4)), _DEEPEST_INDENT)


def _escape_paragraph(text: str) -> str:
    if not _MAY_BE_MARKUP.search(text):
        return text
    places = {found.end() for mark in _MARKS for found in mark.finditer(text)}
    for link in _AUTOLINK.finditer(text):
        places.update(position for position in range(*link.span()) if text[position] == ">")
    for run in _paired_runs(text, places):
        places.update(range(*run.span()))
    cuts = pairwise([0, *sorted(places - {len(text)}), len(text)])
    text = "\\".join(text[start:end] for start, end in cuts)
    return _ENTITY.sub(_escape_entity, _FENCE.sub(" ", _DOUBLE_UNDERLINE.sub(r"\g<0> ", text)))


def _paired_runs(text: str, escaped: set[int]) -> list[re.Match[str]]:
    """The runs of marks that would enclose code or emphasis. A mark that has no partner stays as it is."""
    ticks = list(_BACKTICKS.finditer(text))
    paired = ticks if len(ticks) > 1 else []
    for mark, opener, closer in _EMPHASIS:
        runs = list(mark.finditer(text))
        opening = [run for run in runs if opener.match(text, run.start())]
        # Once a rule's first mark is escaped, the rest can close emphasis.
        closing = [run for run in runs if closer.match(text, run.start()) or run.start() in escaped]
        if opening and closing and opening[0].start() < closing[-1].start():
            paired += opening + closing
    return paired


def _escape_entity(entity: re.Match[str]) -> str:
    return entity[0] if html.unescape(entity[0]) == entity[0] else html.escape(entity[0])
