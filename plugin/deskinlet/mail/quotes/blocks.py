"""The fields of a copied header block. Its shape is the same in every language, so its labels need not be known."""

import re
from dataclasses import dataclass, replace
from itertools import pairwise

from deskinlet.mail.quotes import attributions

MOST_LINES = 40

_FIELD = re.compile(r"\*{0,2}([^\W\d_][^:：@<>*\d]{0,24}?) ?\*{0,2}[:：](?!//)\*{0,2}(.*)")
_ADDRESS = re.compile(r"\w@\w")
_LABEL = re.compile(r"(?<![^\W\d_])([^\W\d_]++) ?: ")


@dataclass(frozen=True)
class Field:
    label: str
    value: str

    @property
    def role(self) -> str | None:
        role = attributions.role_of(self.label)
        return "date" if role == "sent" else role

    @property
    def has_address(self) -> bool:
        return bool(_ADDRESS.search(self.value))

    @property
    def is_date(self) -> bool:
        return self.role == "date" or (self.role is None and attributions.has_date_and_time(self.value))


def read_block(lines: list[str]) -> tuple[list[Field], int]:
    """The fields with which these lines start, and how many lines they take."""
    fields: list[Field] = []
    length = 0
    is_double_spaced = lines[1:2] == [""]
    for position, line in enumerate(lines):
        if not line:
            if is_double_spaced and position == length:
                continue
            break
        if field := _FIELD.fullmatch(line):
            # With a blank line after every field, only the subject tells where the block ends.
            is_over = is_double_spaced and "@" not in line and any(each.role == "subject" for each in fields)
            if is_over or any(each.label == field[1] for each in fields):
                break
            fields.append(Field(field[1], field[2].strip()))
        elif fields and position == length and _is_wrapped(fields[-1], lines[position : position + 2]):
            fields[-1] = replace(fields[-1], value=f"{fields[-1].value} {line}".strip())
        else:
            break
        length = position + 1
    return fields, length


def split_run_together(line: str) -> list[str]:
    """Cut a block into its fields where it is one line, as Yahoo and Samsung write: "From: Ada <…>To: …"."""
    starts = [0]
    for word in _LABEL.finditer(line):
        # A label is the word's last capital onwards, as in "CETSubject: ".
        capitals = [position for position, letter in enumerate(word[1]) if letter.isupper()]
        start = word.start() + (capitals[-1] if capitals and not word[1].isupper() else 0)
        role = attributions.role_of(line[start : word.end(1)])
        if start and (role or line[start - 1] != " "):
            starts.append(start)
        if role == "subject":
            break
    return [line[start:end].strip() for start, end in pairwise([*starts, len(line)])]


def is_header(fields: list[Field], *, has_heading: bool) -> bool:
    """Whether these are a mail's fields. A form and a signature have labels too, but no date beside their people."""
    roles = {each.role for each in fields}
    if "from" in roles and (len(roles - {None}) > 1 if has_heading else roles >= {"date", "subject"}):
        return True
    people = sum(each.has_address for each in fields)
    return len(fields) >= 3 and any(each.is_date for each in fields) and people >= (1 if has_heading else 2)


def author_and_subject(fields: list[Field], expected_subject: str) -> tuple[str, str]:
    """What a block gives as its From and its Subject. Either may be empty."""
    unknown = [each for each in fields if each.role is None]
    subject = _with_role(fields, "subject") or next((each for each in unknown if each.value == expected_subject), None)
    unknown = [each for each in unknown if each is not subject and not each.is_date]
    author = _with_role(fields, "from") or _likely_author(fields, unknown)
    subject = subject or next((each for each in unknown if each is not author and not each.has_address), None)
    return author.value if author else "", subject.value if subject else ""


def _likely_author(fields: list[Field], unknown: list[Field]) -> Field | None:
    """Guess which field names the author, where its label is unknown.

    Every program names the author before the recipients. Outlook may give only a name, and ends with the subject.
    """
    if fields[0] in unknown and not fields[-1].has_address:
        return fields[0]
    first = next((each for each in fields if each.has_address and (each in unknown or each.role == "to")), None)
    return first if first in unknown else None


def _with_role(fields: list[Field], role: str) -> Field | None:
    return next((each for each in fields if each.role == role), None)


def _is_wrapped(field: Field, lines: list[str]) -> bool:
    """Whether the first of these lines goes on with the field above it."""
    if field.value.endswith((",", ";", "<")) and field.role != "subject":
        return True
    is_list = field.has_address and lines[0].endswith((">", ",", ";", "<")) and "@" in lines[0]
    return is_list or any(map(_FIELD.fullmatch, lines[1:]))
