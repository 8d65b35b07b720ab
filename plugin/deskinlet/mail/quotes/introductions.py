"""Where the first copy of another mail starts in a text, and what the lines that introduce it say."""

import re
from dataclasses import dataclass
from itertools import accumulate, takewhile

from deskinlet.mail.addresses import distinct, read_addresses
from deskinlet.mail.quotes import attributions, blocks
from deskinlet_hostapi import Address

# Nobody types more than this above a forward.
_MOST_CHARACTERS = 50_000
_MOST_LINES = 500
_LONGEST_LINE = 2000
_INVISIBLE = re.compile("[\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff]")
_RULED = re.compile(r"[-_=—]{2}.*[-_=—]{2}")
_HEADING_BEFORE_FIELDS = re.compile(r"(?<!-)(-{4,}+ ?[^-\n]{2,60}-{4,}+) ?(?=[^\W\d_][^:@]{0,24}: )")
_LINK_AFTER_ADDRESS = re.compile(r"(@[\w.-]++) ?[<(]mailto:[^<>()]*+[>)]")
_OUTLOOKS_ADDRESS = re.compile(r"\[(?:mailto:)?([^\[\]@\s]++@[^\[\]\s]++)\]")
_ADDRESS = re.compile(r"(?<![\w.+'=-])\w[\w.+'=-]*+@[\w-]++(?:\.[\w-]++)*+")
_QUOTED_NAME = re.compile(r'["«„“]([^"«»„“”]++)["»“”]$')
_BEFORE_NAME = re.compile(r".*(?:\d(?: ?[AP]M\b)?|,)")


@dataclass(frozen=True, kw_only=True)
class Introduction:
    start: int
    end: int
    """Where the copy's own text begins."""
    author: Address
    subject: str = ""
    is_block: bool = True
    """False for a sentence such as "On …, Ada wrote:"."""
    says_forwarded: bool = False
    is_marked: bool = False
    """Whether it stands behind quote marks."""


def first_introduction(text: str, expected_subject: str) -> Introduction | None:
    """Find the lines that introduce the first copied mail, or return None.

    If those cannot be read, the search ends, since any later ones introduce a mail inside that copy.
    """
    written = text[:_MOST_CHARACTERS].split("\n", _MOST_LINES)[:_MOST_LINES]
    lines = _Lines(written, expected_subject)
    for position, line in enumerate(written):
        if ":" in line or "：" in line:
            if found := lines.run_together(position) or lines.block(position) or lines.sentence(position):
                return found
            if lines.is_under_ruled_heading(position):
                break
    return None


class _Lines:
    """The start of a text. Its first three methods each read one form of introduction at a line, or return None."""

    def __init__(self, written: list[str], expected_subject: str) -> None:
        self._written, self._expected_subject = written, expected_subject
        self._bare = list(map(_bare, written))
        self._starts = [0, *accumulate(len(line) + 1 for line in written)]

    def block(self, position: int) -> Introduction | None:
        fields, length = blocks.read_block(self._bare[position : position + blocks.MOST_LINES])
        heading = self._heading_above(position)
        if not blocks.is_header(fields, has_heading=heading is not None):
            return None
        author, subject = blocks.author_and_subject(fields, self._expected_subject)
        return Introduction(
            start=self._starts[position if heading is None else heading],
            end=self._starts[position + length],
            author=_person(author),
            subject=subject,
            says_forwarded=heading is not None and _says_forwarded(self._bare[heading]),
            is_marked=self._is_marked(position),
        )

    def run_together(self, position: int) -> Introduction | None:
        line = self._written[position]
        if not (heading := _HEADING_BEFORE_FIELDS.search(line, 0, _LONGEST_LINE)):
            return None
        pieces = blocks.split_run_together(line[heading.end() : heading.end() + _LONGEST_LINE])
        fields, _ = blocks.read_block(list(map(_bare, pieces[: blocks.MOST_LINES])))
        if not blocks.is_header(fields, has_heading=True):
            return None
        author, subject = blocks.author_and_subject(fields, self._expected_subject)
        end = len(line)
        # The copy's text may follow its subject on the same line.
        if (expected := self._expected_subject) and expected in pieces[-1] and subject.startswith(expected):
            subject = expected
            end = line.index(pieces[-1], heading.end()) + pieces[-1].index(expected) + len(expected)
        return Introduction(
            start=self._starts[position] + heading.start(),
            end=self._starts[position] + end,
            author=_person(author),
            subject=subject,
            says_forwarded=_says_forwarded(heading[1]),
            is_marked=self._is_marked(position),
        )

    def sentence(self, position: int) -> Introduction | None:
        """Read a sentence such as "On …, Ada wrote:". In any language it has a date and time, and ends in a colon."""
        if not self._bare[position].endswith((":", "：")):
            return None
        length = attributions.attribution_length(self._bare[max(position - 3, 0) : position + 1])
        first = position + 1 - (length or 1)
        sentence = _LINK_AFTER_ADDRESS.sub(r"\1", " ".join(self._bare[first : position + 1]))
        addresses = list(_ADDRESS.finditer(sentence))
        if not attributions.has_date_and_time(sentence) or not (length or addresses):
            return None
        return Introduction(
            start=self._starts[first],
            end=self._starts[position + 1],
            author=_named_before(addresses[-1]) if addresses else Address(),
            is_block=False,
            is_marked=self._is_marked(position),
        )

    def is_under_ruled_heading(self, position: int) -> bool:
        heading = self._heading_above(position)
        line = "" if heading is None else self._bare[heading]
        return bool(_RULED.fullmatch(line)) and (_says_forwarded(line) or attributions.is_original_message_rule(line))

    def _heading_above(self, position: int) -> int | None:
        """The line with which a program announces the block, as against the last line of a person's note."""
        above = next((each for each in range(position - 1, max(position - 4, -1), -1) if self._bare[each]), None)
        if above is None:
            return None
        line = self._bare[above]
        is_announcement = line.endswith((":", "：")) and (self._is_marked(above) or _says_forwarded(line))
        return above if is_announcement or _RULED.fullmatch(line) else None

    def _is_marked(self, position: int) -> bool:
        return self._written[position].startswith(">")


def _bare(line: str) -> str:
    """A line without quote marks, indent or anything unseen."""
    return " ".join(_INVISIBLE.sub("", line[:_LONGEST_LINE]).split()).lstrip("> ")


def _says_forwarded(heading: str) -> bool:
    return attributions.opens_forward(heading.replace("=", "-"))


def _person(value: str) -> Address:
    found = read_addresses([_OUTLOOKS_ADDRESS.sub(r"<\1>", _LINK_AFTER_ADDRESS.sub(r"\1", value))])
    return next(iter(distinct(found) or found), Address())


def _named_before(address: re.Match[str]) -> Address:
    """In a sentence, the name is what stands in quotes before the address, or else the words with capitals."""
    before = address.string[: address.start()].rstrip("<([ ")
    if quoted := _QUOTED_NAME.search(before):
        name = quoted[1].strip()
    else:
        words = _BEFORE_NAME.sub("", before, count=1).split()
        name = " ".join([*takewhile(lambda word: not word.islower(), reversed(words))][::-1])
    return Address(name, address=_person(address[0]).address)
