"""What a mail's text lacks of another form of it. The plain form may be only a gateway's banner, or a note."""

import re
from itertools import pairwise

from deskinlet.mail.html_text import html_to_text
from deskinlet.mail.markup import without_tags
from deskinlet.mail.passages import Passage

# No banner or note is longer.
_LONGEST_STUB = 10_000
_COMPARED = 50_000
_BLOCK = 8
_SHORT = 5
_NOT_LETTERS = re.compile(r"[\W_]+")
_ADDED_TO_PLAIN = re.compile(r"<[^<>\s]*+>|\[[^\[\]\n]*+\]|\bhttps?://\S++")


def with_missing_words(text: list[Passage], other: list[Passage]) -> list[Passage]:
    if sum(len(each.content) for each in text) > _LONGEST_STUB or any(each.is_html for each in text):
        return text
    plain = "\n".join(each.content for each in text)
    if _is_repeated(other, plain):
        return text
    lines = _start(other, words_only=True).split("\n")
    if not _letters("".join(lines)):  # Perhaps an emoji, or a picture that is a link.
        return text if _squeezed(_start(other, words_only=False)) in _squeezed(plain) else text + other
    # A link's target or an image's name may stand in the middle of a sentence, or be what the sentence says.
    known = [plain, _ADDED_TO_PLAIN.sub("", plain)]
    # Some programs shorten the history in the plain form.
    quoted = [line for line in lines if line.startswith(">") and len(_letters(line)) > _BLOCK]
    written = [line for line in lines if not line.startswith(">")]
    compared = written if _letters("".join(written)) and _missing(quoted, known) != quoted else lines
    if not (missing := _missing(compared, known)):
        return text
    lacking, whole = _letters("".join(missing)), _letters("".join(compared))
    if len(whole) == 1 and 0 < len(_letters(plain)) <= 2:  # Such forms are labels, with no words to compare.
        return text
    if len(lacking) > len(whole) / 2:
        return text + other if _missing(known[1].split("\n"), ["\n".join(lines)]) else other
    return [*text, Passage("\n".join(missing), is_html=False)]


def _is_repeated(other: list[Passage], plain: str) -> bool:
    """The usual case, which needs no layout of the HTML."""
    if len(other) != 1 or len(page := other[0].content) > _COMPARED or not other[0].is_html:
        return False
    words = _squeezed(without_tags(page))
    return len(words) > 2 * _BLOCK and (words in _squeezed(plain) or words in _squeezed(_ADDED_TO_PLAIN.sub("", plain)))


def _squeezed(text: str) -> str:
    return "".join(text.split()).replace(">", "")


def _start(passages: list[Passage], *, words_only: bool) -> str:
    start = ""
    for each in passages:
        if (most := _COMPARED - len(start)) > 0:
            text = html_to_text(each.content, words_only=words_only, most=most) if each.is_html else each.content
            start += text[:most] + "\n"
    return start


def _missing(lines: list[str], forms: list[str]) -> list[str]:
    """Compared by runs of letters, since the forms are wrapped and marked differently, and Chinese has no spaces."""
    known = " ".join(map(_letters, set(forms)))
    known_words = set(_words(" ".join(forms)))

    def is_missing(line: str) -> bool:
        letters = _letters(line)
        if len(letters) < _SHORT and letters.isascii():  # "No" is in "cannot".
            return letters not in known_words and not known_words.issuperset(_words(line))
        if letters in known:
            return False
        starts = [*range(0, len(letters) - _BLOCK, _BLOCK), max(len(letters) - _BLOCK, 0)]
        absent = [letters[start : start + _BLOCK] not in known for start in starts]
        return all(absent) or (True, True) in pairwise(absent)

    return list(filter(is_missing, lines))


def _words(text: str) -> list[str]:
    return _NOT_LETTERS.sub(" ", text).casefold().split()


def _letters(text: str) -> str:
    return _NOT_LETTERS.sub("", text).casefold()
