"""format=flowed: paragraphs that the sender's program wrapped for the journey."""

import re
from collections.abc import Iterator
from io import StringIO


def unflow(text: str, *, delete_space: bool) -> str:
    joined = StringIO()
    open_depth = None
    for line in _lines(text):
        content = line.lstrip(">")
        depth = len(line) - len(content)
        content = content.removeprefix(" ")
        is_signature = content == "-- "
        if open_depth is not None and (depth != open_depth or is_signature or not content):
            joined.write("\n")
            open_depth = None
        if open_depth is None and depth:
            joined.write(">" * depth + (" " if content else ""))
        if content.endswith(" ") and not is_signature:
            joined.write(content[:-1] if delete_space else content)
            open_depth = depth
        else:
            joined.write(content + "\n")
            open_depth = None
    return joined.getvalue()


def _lines(text: str) -> Iterator[str]:
    return (line[0] for line in re.finditer(r"^.*", text, re.MULTILINE))
