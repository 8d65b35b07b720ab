"""Leaving out the history that a reply quotes. In doubt, a line stays."""

import re
from dataclasses import dataclass
from itertools import dropwhile

from deskinlet.mail import attributions

# Nobody types this much; it is a log or an export, and is kept whole.
_LONGEST_REPLY = 2**20
_RULE = re.compile(r"\s*+[-_=*]{5,}+\s*+$")
_RARE_MARK = re.compile(r"\||\w{1,12}>| {4}|\t")
_POINTS_BELOW = re.compile(
    r"\b(?:below|in-?line|in (?:red|blue|green|bold|caps)|unten|im text|in rot|ci-dessous|plus bas|en rouge|abajo"
    r"|a continuación|en rojo|abaixo|qui sotto|di seguito|hieronder|nedan|nedenfor|poniżej|níže|alla olev|ниже)\b"
    r"|下記|以下|如下",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class _Quote:
    """A range of lines, with the lines that introduce it."""

    start: int
    end: int
    introduced: bool


def without_history(text: str, subject: str, *, cites_mail: bool) -> str:
    # What a customer forwards is what they are writing about.
    if len(text) > _LONGEST_REPLY or attributions.is_forward(subject):
        return text
    lines = text.split("\n")
    quotes = _quotes(lines, in_reply=cites_mail or attributions.is_reply(subject))
    # Before the first introduction, a marked line may be a command or something that the customer pasted.
    quotes = list(dropwhile(lambda quote: not quote.introduced, quotes))
    if not quotes:
        return text

    end = len(lines)
    while quotes and not "".join(lines[quotes[-1].end : end]).strip() and not _is_pasted(lines, quotes[-1]):
        end = quotes.pop().start
    kept = lines[:end]
    # Several quotes with answers between them are the questions that those answers need.
    if len(quotes) == 1 and end == len(lines):
        above, below = "\n".join(lines[: quotes[0].start]), "\n".join(lines[quotes[0].end :])
        kept = [above.rstrip(), "", below.lstrip("\n")]
    return "\n".join(kept).lstrip("\n").rstrip() or text


def _is_pasted(lines: list[str], quote: _Quote) -> bool:
    return not quote.introduced and "".join(lines[max(quote.start - 2, 0) : quote.start]).rstrip().endswith(":")


def _quotes(lines: list[str], *, in_reply: bool) -> list[_Quote]:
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
            first = [each.lstrip("> ") for each in lines[position : min(end, position + 8)]]
            if any(map(attributions.opens_forward, first[:2])):
                break
            quotes.append(_Quote(start, end, start < position or _introduces_itself(first)))
            floor = position = end
            continue
        if may_cut and (":" in line or "：" in line or "--" in line):
            cut = _start_of_unmarked_history(lines, floor, position, in_reply)
            if cut is not None:
                if _stands_alone(lines[:cut]) and not _has_unmarked_answer(lines[position + 1 :]):
                    return [*quotes, _Quote(cut, len(lines), True)]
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
    for start in range(max(floor, end - 8), end):
        opens = attributions.is_original_message_rule(lines[start]) or attributions.opens_header_block(lines[start:end])
        if opens and all(":" in line for line in lines[start + 1 : end] if line.strip()):
            return _above_rule(lines, floor, start)
    return quote


def _introduces_itself(first: list[str]) -> bool:
    """Apple Mail and Hotmail put the introduction inside the quote."""
    first = [line for line in first if line]
    return (
        any(attributions.attribution_length(first[:length]) == length for length in (1, 2))
        or attributions.opens_header_block(first)
        or any(map(attributions.is_original_message_rule, first[:1]))
    )


def _start_of_unmarked_history(lines: list[str], floor: int, position: int, in_reply: bool) -> int | None:
    """Where history starts if this line opens, or ends the introduction of, a copy that has no quote marks."""
    line = lines[position]
    block = lines[position : position + 8]
    if attributions.is_original_message_rule(line) or attributions.opens_header_block(block, in_reply=in_reply):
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


def _has_unmarked_answer(below: list[str]) -> bool:
    """Some programs mark a copy by an indent, a bar or initials. Then a line without that mark is an answer."""
    marked = [bool(_RARE_MARK.match(line)) for line in below if line.strip()]
    return any(marked[:1]) and not all(marked)


def _stands_alone(above: list[str]) -> bool:
    """Answers inside an unmarked copy look like the copy, so the words above must suggest that there are none."""
    written = "\n".join(line for line in above if not _is_quoted(line)).strip()
    is_greeting = "\n" not in written and written.endswith(",")
    return bool(written) and not is_greeting and not written.endswith(":") and not _POINTS_BELOW.search(written)
