"""Reads a mail as version 2 did, so that its migration goes on writing the same names and hashes.

Version 2 overruled the charset of an encoded word or a file's name if the bytes did not fit it. Its rule is kept here,
and corrects those labels before the parser sees them. Nothing here may change.
"""

import binascii
import re
from dataclasses import replace
from itertools import groupby, islice
from urllib.parse import unquote_to_bytes

from deskinlet import mail
from deskinlet.mail import Mail, Ours, Summary
from deskinlet.mail.addresses import distinct, read_addresses
from deskinlet.mail.charsets import is_utf8
from deskinlet.mail.copies import content_hash, copy_hash
from deskinlet.mail.encoded_words import decode_words
from deskinlet.mail.fields import as_sent, read_fields
from deskinlet.mail.parts import Part, read_tree
from deskinlet.mail.senders import Sender
from deskinlet.mail.transfer import from_base64
from deskinlet_hostapi import Headers

_SUMMARY_BYTES = 2**18
_WORD = re.compile(rb"=\?([^?\s]*+)\?([bBqQ])\?([^?]*+)\?=")
_WORDS = re.compile(rb"%b(?:\s*+%b)*+" % (_WORD.pattern, _WORD.pattern))
_NEXT_PIECE = re.compile(rb"\s*+;\s*+\w++\*\d++\*?=")
_FILE_NAME = re.compile(rb"""(\*(?:0\*)?="?)([\w-]++)('[\w-]*+')((?:[^;\s]++|%b)*+)""" % _NEXT_PIECE.pattern)
_NOT_ASCII = re.compile(rb"[\x80-\xff]++")
_ACCENT_IN_A_WORD = re.compile(rb"[a-z][\xc2\xc3]|[\xc2\xc3][\x80-\xbf][a-z0-9]")


def summarize(data: bytes, ours: Ours, receiver: str | None) -> Summary:
    data = _relabelled(data[:_SUMMARY_BYTES])
    found = mail.summarize(data, ours=ours, receiver=receiver)
    return replace(found, reply_address=found.author) if _has_stand_in(found, data) else found


def parse(data: bytes, ours: Ours, receiver: str | None) -> Mail:
    relabelled = _relabelled(data := as_sent(data)[0])
    found = mail.parse(relabelled, key="", ours=ours, receiver=receiver)
    if _has_stand_in(found, relabelled):
        found = replace(found, reply_to=(), reply_address=found.author)
    if relabelled == data:
        return found
    # Only the names are read with the new labels. A part's content, such as an attached mail, is hashed as it came.
    root = _tree(data)
    for part, twin in zip(root.leaves(), _tree(relabelled).leaves(), strict=False):
        part.hashed_name = twin.hashed_name
    fields = mail.header_of(relabelled)
    headers = Headers((name, decode_words(value, strictly=True)) for name, value in fields.fields)
    sender, recipients = Sender(found.author, found.reply_to), (found.to, found.cc)
    same = copy_hash(headers, sender, found.message_id, found.date, recipients, content_hash(root))
    return replace(found, copy_hash=same)


def _has_stand_in(found: Summary, data: bytes) -> bool:
    """Whether the reply address comes from Sender or Return-Path, where version 2 did not look."""
    return not found.author.address and not distinct(read_addresses(mail.header_of(data).get_all("reply-to")))


def _tree(data: bytes) -> Part:
    data, start = as_sent(data)
    return read_tree(data, *read_fields(data, start, len(data)))


def _relabelled(data: bytes) -> bytes:
    return _FILE_NAME.sub(_relabelled_name, _WORDS.sub(_relabelled_words, data))


def _relabelled_name(name: re.Match[bytes]) -> bytes:
    return name[1] + _true_label(unquote_to_bytes(_NEXT_PIECE.sub(b"", name[4])), name[2]) + name[3] + name[4]


def _relabelled_words(words: re.Match[bytes]) -> bytes:
    """Neighbours with one label are judged together, since encoders cut words in the middle of a character."""
    labels: list[bytes] = []
    for label, group in groupby(_WORD.findall(words[0]), key=lambda word: word[0].partition(b"*")[0].lower()):
        written, pieces = zip(*((each, _decoded(how, text)) for each, how, text in group), strict=True)
        true_label = _true_label(b"".join(pieces), label)
        labels += written if true_label == label else [true_label] * len(written)
    each_label = iter(labels)
    return _WORD.sub(lambda word: b"=?%b?%b?%b?=" % (next(each_label), word[2], word[3]), words[0])


def _decoded(encoding: bytes, text: bytes) -> bytes:
    return from_base64(text) if encoding in b"bB" else binascii.a2b_qp(text, header=True)


def _true_label(data: bytes, label: bytes) -> bytes:
    from chardet.registry import REGISTRY, lookup_encoding

    charset = lookup_encoding(label[:40].decode("latin-1").replace("\0", "?")) or "ascii"
    if charset == "ascii" or data.isascii():
        return label
    if charset == "utf-8":
        text = data.decode(errors="replace")
        is_mostly_utf8 = len(text) - len(text.encode("ascii", "ignore")) >= 3 * text.count("\ufffd")
        return label if is_utf8(data) or is_mostly_utf8 else b"windows-1252"
    if charset.startswith("iso2022") and b"\x1b" not in data:
        return b"utf-8" if is_utf8(data) else b"windows-1252"
    if REGISTRY[charset].is_multibyte_cjk and "\ufffd" not in data.decode(charset, "replace"):
        return label
    # A few letters can be valid UTF-8 by chance.
    runs = [run[0] for run in islice(_NOT_ASCII.finditer(data), 3)]
    is_sure = len(runs) == 3 or sum(map(len, runs)) >= 12 or _ACCENT_IN_A_WORD.search(data)
    return b"utf-8" if is_sure and is_utf8(data) else label
