"""Files that stand among the words of a mail, as scanners and scripts from before MIME send them."""

import re
from io import BytesIO
from itertools import islice

from deskinlet.mail.charsets import decode_short
from deskinlet.mail.limits import MAX_PARTS
from deskinlet.mail.parts import Part
from deskinlet.mail.transfer import from_base64, from_uuencode

# A line can be as short as its count: zeros are written as spaces, which servers strip from its end.
_FILE = re.compile(
    rb"^begin(?P<base64>-base64)? [0-7]{3,6} (?P<name>[^\r\n]{1,1000}+)\r?\n"
    rb"(?(base64)(?P<lines>(?:[\w+/]++={0,2}\r?\n)++)====|(?:[!-_][ -`]{0,99}+\r?\n)++(?:`? *+\r?\n)*+end)"
    rb"[ \t]*+(?:[\r\n]++|\Z)",
    re.MULTILINE,
)


def without_files(text: bytes) -> tuple[bytes, list[Part]]:
    """The words and the files. A file that is cut short or damaged stays among the words."""
    if b"begin " not in text and b"begin-" not in text:
        return text, []
    words, files, position, view = BytesIO(), [], 0, memoryview(text)
    for found in islice(_FILE.finditer(text), MAX_PARTS):
        words.write(view[position : found.start()])
        position = found.end()
        name = decode_short(found["name"].strip(), "")
        data = from_base64(view[slice(*found.span("lines"))]) if found["base64"] else from_uuencode(found[0])
        files.append(Part("", memoryview(data), encoding="binary", disposition="attachment", filename=name))
    if not files:
        return text, []
    words.write(view[position:])
    return words.getvalue(), files
