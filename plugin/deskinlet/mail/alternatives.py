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
_STRUCK = re.compile(r"~~[^~\n]++~~")
# The words between the tags do not tell what is struck out, or what a form holds.
_SAYS_MORE = ("<s>", "<s ", "<strike", "<del", "line-through", "<input")


def with_missing_words(text: list[Passage], other: list[Passage]) -> list[Passage]:
    if sum(len(each.content) for each in text) > _LONGEST_STUB or any(each.is_html for each in text):
        return text
    plain = "\n".join(each.content for each in text)
    if _is_repeated(other, plain):
        return text
    words = _start(other, words_only=True)
    if not _letters(words):
        return text if _tells_of(plain, words, _start(other, words_only=False)) else text + other
    # A link's target or an image's name may stand in the middle of a sentence, or be what the sentence says.
    bare = _ADDED_TO_PLAIN.sub("", plain)
    # The plain form passes off a struck-out price as valid.
    if _STRUCK.search(words) and "~~" not in plain and not _missing(bare.split("\n"), [words]):
        return other
    compared = _without_shortened_history(words.split("\n"), [plain, bare])
    missing = _missing(compared, [plain, bare])
    lacking, whole = _letters("".join(missing)), _letters("".join(compared))
    # A letter or two on each side are no words to compare.
    if len(whole) == 1 and 0 < len(_letters(plain)) <= 2:
        return text
    if not missing:
        return text + other if _is_there_by_chance(whole, bare) else text
    if len(lacking) > len(whole) / 2:
        return text + other if _missing(bare.split("\n"), [words]) else other
    return [*text, Passage("\n".join(missing), is_html=False)]


def _is_there_by_chance(letters: str, plain: str) -> bool:
    """Whether a mail of a word or two, such as "Help", only happens to stand within a banner's sentence."""
    if len(letters) > 2 * _BLOCK or not letters.isalpha():
        return False
    lines = [line for line in map(_letters, plain.split("\n")) if letters in line]
    return bool(lines) and all(len(line) > 3 * len(letters) and not line.startswith(letters) for line in lines)


def _tells_of(plain: str, symbols: str, pictures: str) -> bool:
    """Whether the plain form tells of HTML that has no word, but only an emoji, or pictures with names and links."""
    names = [each for each in re.split("[\n<>]", pictures) if _letters(each)]
    return _squeezed(symbols) in _squeezed(plain) and (not names or _missing(names, [plain]) != names)


def _without_shortened_history(lines: list[str], forms: list[str]) -> list[str]:
    """Leave the quoted lines out if the plain form has some. Some programs give it only the start of the history."""
    quoted = [line for line in lines if line.startswith(">") and len(_letters(line)) > _BLOCK]
    written = [line for line in lines if not line.startswith(">")]
    return written if _letters("".join(written)) and _missing(quoted, forms) != quoted else lines


def _is_repeated(other: list[Passage], plain: str) -> bool:
    """Whether the plain form has all the words between the tags. That is usual, and spares laying out the HTML."""
    if len(other) != 1 or len(page := other[0].content) > _COMPARED or not other[0].is_html:
        return False
    if any(map(page.lower().__contains__, _SAYS_MORE)):
        return False
    words = _squeezed(without_tags(page))
    return len(words) > 2 * _BLOCK and (words in _squeezed(plain) or words in _squeezed(_ADDED_TO_PLAIN.sub("", plain)))


def _squeezed(text: str) -> str:
    return "".join(text.replace(" ", "").split()).replace(">", "")  # Without the spaces, there is little to split.


def _start(passages: list[Passage], *, words_only: bool) -> str:
    start = ""
    for each in passages:
        if (most := _COMPARED - len(start)) > 0:
            text = html_to_text(each.content, words_only=words_only, most=most) if each.is_html else each.content
            start += text[:most] + "\n"
    return start


def _missing(lines: list[str], forms: list[str]) -> list[str]:
    """The lines that none of the forms has.

    Runs of letters are compared, since the forms are wrapped and marked differently, and Chinese has no spaces.
    """
    known = " ".join(map(_letters, set(forms)))
    known_words = set(_words(" ".join(forms)))

    def is_missing(line: str, before: str, letters: str, after: str) -> bool:
        if len(letters) < _SHORT and letters.isascii() and letters.isalpha():  # "No" is in "cannot".
            in_place = (before and before + letters in known) or (after and letters + after in known)
            return not (letters in known_words or known_words.issuperset(_words(line)) or in_place)
        if letters in known:
            return False
        starts = [*range(0, len(letters) - _BLOCK, _BLOCK), max(len(letters) - _BLOCK, 0)]
        absent = [letters[start : start + _BLOCK] not in known for start in starts]
        return all(absent) or (True, True) in pairwise(absent)

    lines = [line for line in lines if _letters(line)]
    letters = ["", *map(_letters, lines), ""]
    return [line for at, line in enumerate(lines) if is_missing(line, *letters[at : at + 3])]


def _words(text: str) -> list[str]:
    return _NOT_LETTERS.sub(" ", text).casefold().split()


def _letters(text: str) -> str:
    return _NOT_LETTERS.sub("", text).casefold()
