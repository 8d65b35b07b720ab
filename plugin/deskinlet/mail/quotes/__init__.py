"""Leaving out the history that a reply quotes. In doubt, a line stays."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import dropwhile, pairwise, takewhile

from deskinlet.mail import subjects
from deskinlet.mail.quotes import attributions, hints
from deskinlet.mail.quotes.correspondents import Correspondents, copied_author

# Nobody types this much; it is a log or an export, and is kept whole.
_LONGEST_REPLY = 2**20
_RULE = re.compile(r"\s*+[-_=*]{5,}+\s*+$")
_OUTLOOKS_OWN_FROM = re.compile(r"^From: .{0,200} \[mailto:", re.MULTILINE)
_MORE_THAN = re.compile(r">[\d=$€£]")
_MAY_INTRODUCE = re.compile(r"[:：@]|--")
_LINK_TARGET = re.compile(r"<(?:https?://|mailto:|tel:|[\w.+-]++@)[^\s>]++>[.,)]*+")
# No mail program wraps its lines before this column.
_NARROWEST = 70
# The lines of a header block, which may have blank ones between them.
_BLOCK = 10


@dataclass(frozen=True)
class _Quote:
    """A range of lines, with the lines that introduce it."""

    start: int
    end: int
    introduced: bool
    author: str


def without_history(text: str, subject: str, *, cites_mail: bool, people: Correspondents) -> str:
    if len(text) > _LONGEST_REPLY:
        return text
    is_reply = has_reply_subject(text, subject)
    # What a customer forwards, or pastes into a first mail, is what they are writing about.
    if subjects.is_forward(subject) and not is_reply:
        return text
    is_pasted = partial(people.exclude, is_reply=is_reply) if people.are_known else None
    if not cites_mail and not is_reply:
        if not has_outlooks_copy(text):
            return text
        # Only Outlook writes this, so it is taken for a reply whose headers were rewritten on the way.
        is_pasted = None
    lines = text.split("\n")
    quotes = _quotes(lines, is_pasted)
    # Before the first introduction, a marked line may be a command or something that the customer pasted.
    quotes = list(dropwhile(lambda quote: not quote.introduced, quotes))
    if not quotes or hints.points_below(_written(lines[: quotes[-1].start])):
        return text
    kept = "\n".join(_without(lines, _join_wrapped(lines, quotes))).lstrip("\n").rstrip()
    return kept if hints.stands_alone(kept) and not hints.only_greets(kept, [*filter(_is_quoted, lines)]) else text


def has_reply_subject(text: str, subject: str) -> bool:
    return subjects.is_reply(subject) or (
        subjects.is_reply_in_finnish(subject) and attributions.has_finnish_introduction(text)
    )


def has_outlooks_copy(text: str) -> bool:
    return bool(_OUTLOOKS_OWN_FROM.search(text))


def _without(lines: list[str], quotes: list[_Quote]) -> list[str]:
    end = len(lines)
    # Marked lines below an answer may be pasted too.
    while quotes and quotes[-1].introduced and not "".join(lines[quotes[-1].end : end]).strip():
        # A reply has one history. A quote above it may be anybody's, unless it names a correspondent.
        if end < len(lines) and not quotes[-1].author:
            break
        end = quotes.pop().start
    # Several quotes with answers between them are the questions that those answers need.
    if len(quotes) == 1 and end == len(lines):
        above, below = "\n".join(lines[: quotes[0].start]), "\n".join(lines[quotes[0].end :])
        return [above.rstrip(), "", below.lstrip("\n")]
    return lines[:end]


def _join_wrapped(lines: list[str], quotes: list[_Quote]) -> list[_Quote]:
    """Join the pieces of a quote below a whole reply, if only the wrapped ends of its own long lines part them."""
    first = quotes[0]
    pieces = [first, *takewhile(lambda quote: not quote.introduced, quotes[1:])]
    are_one = all(_is_wrapped(*lines[above.end - 1 : below.start + 1]) for above, below in pairwise(pieces))
    if len(pieces) > 1 and are_one and hints.stands_alone(_written(lines[: first.start])):
        return [replace(first, end=pieces[-1].end), *quotes[len(pieces) :]]
    return quotes


def _is_wrapped(*lines: str) -> bool:
    """Whether the unmarked lines between two marked ones go on with a sentence that had run out of room."""
    above, *between, below = (line.rstrip() for line in lines)
    if not between or not all(between) or above.endswith("?"):
        return False
    if any(len(f"{line} {rest.split()[0]}") <= _NARROWEST for line, rest in pairwise([above, *between])):
        return False
    if all(map(_LINK_TARGET.fullmatch, between)):
        return True
    if above.endswith((".", "!", ":")) or len(above) > 80 or not between[0][0].islower() or "://" in between[0]:
        return False
    # Quote marks push no more than a word or two over the edge.
    goes_on = below.lstrip("> ")[:1].islower() and len(between[-1].split()) <= 2
    return goes_on or between[-1].endswith((".", "?", "!", ":"))


def _written(lines: list[str]) -> str:
    return "\n".join(line for line in lines if not _is_quoted(line))


def _outside(lines: list[str], quotes: list[_Quote]) -> list[str]:
    quoted = {position for quote in quotes for position in range(quote.start, quote.end)}
    return [line for position, line in enumerate(lines) if position not in quoted]


def _quotes(lines: list[str], is_pasted: Callable[[list[str]], bool] | None) -> list[_Quote]:
    """Find the quotes above any forwarded mail.

    `is_pasted` says whether some lines introduce a stranger's mail. It is None if we cannot tell who is a stranger.
    """
    quotes: list[_Quote] = []
    floor = position = 0
    may_cut = True
    while position < len(lines):
        line = lines[position]
        if attributions.opens_forward(line):
            break
        if _is_quoted(line) and not _closes_an_address(lines, position):
            end = _end_of_quote(lines, position)
            start = _start_of_introduction(lines, floor, position)
            first = [each.lstrip("> ") for each in lines[position : min(end, position + _BLOCK)]]
            introduction = lines[start:position] or _own_introduction(first)
            if any(map(attributions.opens_forward, first[:2])):
                break
            is_history = bool(introduction) and not (is_pasted and is_pasted(introduction))
            quotes.append(_Quote(start, end, is_history, copied_author(introduction)))
            floor = position = end
            continue
        if may_cut and _MAY_INTRODUCE.search(line):
            cut = _start_of_unmarked_history(lines, floor, position)
            if cut is not None:
                is_block = _opens_block(lines[position : position + _BLOCK])
                introduction = lines[cut : position + (_BLOCK if is_block else 1)]
                author = copied_author(introduction)
                # With neither marks nor an address, "On …, Parcel Desk wrote:" looks pasted.
                if is_pasted and (is_pasted(introduction) or not (author or is_block)):
                    break
                above = "\n".join(_outside(lines[:cut], quotes))
                if hints.stands_alone(above) and not hints.holds_answer(lines[position + 1 :]):
                    return [*quotes, _Quote(cut, len(lines), True, author)]
                may_cut = False
        position += 1
    return quotes


def _is_quoted(line: str) -> bool:
    # An mbox file puts the mark before any line that starts with "From ".
    return line.startswith((">", " >")) and not line.startswith(">From ")


def _closes_an_address(lines: list[str], position: int) -> bool:
    """Whether the mark is only the wrapped end of `<name@host>`."""
    above = " ".join(line[-200:] for line in lines[max(position - 2, 0) : position])
    return above.count("<") > above.count(">") and lines[position].endswith(":") and len(lines[position]) < 40


def _end_of_quote(lines: list[str], start: int) -> int:
    end = start
    for position in range(start, len(lines)):
        # Set apart from the quote, ">500 users" is an answer.
        if position > end and _MORE_THAN.match(lines[position]):
            break
        if lines[position].startswith((">", " >")):
            end = position + 1
        elif lines[position].strip():
            break
    return end


def _start_of_introduction(lines: list[str], floor: int, quote: int) -> int:
    end = quote
    while end > floor and not lines[end - 1].strip():
        end -= 1
    if length := attributions.attribution_length(lines[max(floor, end - 4) : end]):
        return end - length
    for start in range(max(floor, end - _BLOCK), end):
        if _opens_block(lines[start:end]) and all(":" in line for line in lines[start + 1 : end] if line.strip()):
            return _above_rule(lines, floor, start)
    return quote


def _own_introduction(first: list[str]) -> list[str]:
    """Find an introduction among a quote's first lines, where Apple Mail and Hotmail put it."""
    first = [line for line in first if line]
    for length in (1, 2):
        if attributions.attribution_length(first[:length]) == length:
            return first[:length]
    return first if _opens_block(first) else []


def _opens_block(lines: list[str]) -> bool:
    return any(map(attributions.is_original_message_rule, lines[:1])) or attributions.opens_header_block(lines)


def _start_of_unmarked_history(lines: list[str], floor: int, position: int) -> int | None:
    """Where history starts if this line opens, or ends the introduction of, a copy that has no quote marks."""
    line = lines[position]
    if _opens_block(lines[position : position + _BLOCK]):
        following = [each for each in lines[position + 1 : position + 12] if each.strip()]
        body = next((each for each in following if _is_quoted(each) or ":" not in each), "")
        return None if _is_quoted(body) else _above_rule(lines, floor, position)

    if not line.rstrip(" \t\u202c").endswith((":", "：", "---")):
        return None
    start = position + 1 - attributions.attribution_length(lines[max(floor, position - 3) : position + 1])
    if not attributions.is_machine_written(" ".join(lines[start : position + 1])):
        return None
    # Where the program marks its quotes, the unmarked lines among them are the customer's.
    following = [each for each in lines[position + 1 : position + 50] if each.strip()]
    if not following or any(_is_quoted(each) and not each.endswith(":") for each in following):
        return None
    return _above_rule(lines, floor, start)


def _above_rule(lines: list[str], floor: int, start: int) -> int:
    for position in range(start - 1, max(floor, start - 3) - 1, -1):
        if _RULE.match(lines[position]):
            return position
        if lines[position].strip():
            break
    return start
