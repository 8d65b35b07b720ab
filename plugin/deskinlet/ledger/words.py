"""Cuts a mail's subject and senders into the words by which people find it.

The words are stored, so the way in which they are made must not change.
"""

import re
import unicodedata
from contextlib import suppress
from itertools import islice, pairwise

from deskinlet.mail import Summary
from deskinlet.text import base_address, spellings, storable

LONGEST_WORD = 64
WORDS_A_SUBJECT = 128
WORDS_A_NAME = 16  # An address has the same limit.
WORDS_A_SEARCH = 20

# Thai, Lao, Burmese, Khmer, Japanese, Chinese and Korean, in which a word may begin at any letter.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u30ff\u3400-\u9fff\uac00-\ud7a3\U00020000-\U0003ffff"
_UNSPACED_LETTER = rf"(?=\w)[{_UNSPACED}]"
# An address stays whole, so that ann@example.org does not find anna@example.org.
_ADDRESS = r"[^\W_][\w.+'-]{0,63}+@(?:[\w.-]*\w)?"
_WORD = re.compile(rf"{_ADDRESS}|(?:{_UNSPACED_LETTER})+|[^\W_{_UNSPACED}]+")
_BEGINNING = re.compile(rf"{_UNSPACED_LETTER}|0+(?=\d)|\d+|[^\W\d_{_UNSPACED}]+")
_DOMAIN = re.compile(r"(?<![\w.-])[\w-]++(?:\.[\w-]++)++(?![\w.+'-]{0,64}+@)")
_JOINT = re.compile(r"(?<=\w)['-](?=\w)(?!\S*@)")
_LINK = re.compile(r"mailto:([^\s?]*)\S*|https?://|\bwww\.")
# Unicode's normalisation leaves these letters as they are, so they are made plain here.
_PLAIN = str.maketrans(dict(zip("øłđðħı’", "olddhi'", strict=True)) | {"æ": "ae", "œ": "oe", "þ": "th"})


def of_summary(mail: Summary) -> list[str]:
    people = (part for each in {mail.author, mail.reply_address} for part in (each.name, each.address))
    return of_mail(storable(mail.subject, 1000), *(storable(part, 320) for part in people))


def of_mail(subject: str | None, *people: str | None) -> list[str]:
    """List the words of a subject, and of names and addresses.

    A word that begins another is left out, since a search for it finds the longer one.
    """
    words = {*_of_text(subject or "", WORDS_A_SUBJECT)}
    forms = {form for each in people if each for form in (each, _as_people_spell_it(each))}
    # The domain is indexed by itself too, since a long code before the @ can use up an address's words.
    for text in forms | {each.rpartition("@")[2] for each in forms if len(_BEGINNING.findall(each)) >= WORDS_A_NAME}:
        words.update(_of_text(text, WORDS_A_NAME))
    return [word for word, following in pairwise([*sorted(words), ""]) if not following.startswith(word)]


def of_search(typed: str) -> list[str]:
    """The words of a search, the longest first, as those tend to be the rarest."""
    words = {word[:LONGEST_WORD] for word in _WORD.findall(_LINK.sub(r" \1 ", _folded(typed)))}
    return sorted(words, key=lambda word: (-len(word), word))[:WORDS_A_SEARCH]


def spellings_of_search(typed: str) -> set[str]:
    """The search as it was typed, and with its domains in punycode and in Unicode."""
    in_punycode = _DOMAIN.sub(lambda found: max(spellings(found[0]), key=str.isascii), typed)
    in_unicode = _DOMAIN.sub(lambda found: min(spellings(found[0]), key=str.isascii), typed)
    return {each.lower() for each in (typed, in_punycode, in_unicode)}


def _as_people_spell_it(address: str) -> str:
    local, _, domain = address.rpartition("@")
    with suppress(UnicodeError):
        return f"{local}@{domain.encode().decode('idna')}" if "xn--" in domain else address
    return address


def _of_text(text: str, limit: int) -> list[str]:
    """List up to `limit` words: whole ones, then ends such as the 4521 of INV4521, then spellings such as obrien."""
    text = _folded(text)
    words = _WORD.findall(text)
    ends = [word[found.start() :] for word in words for found in _BEGINNING.finditer(word)]
    joined = _WORD.findall(_JOINT.sub("", text)) if "'" in text or "-" in text else []
    others = [*joined, *(base_address(word) for word in words if "+" in word)]
    return list(islice(dict.fromkeys(word[:LONGEST_WORD] for word in (*words, *ends, *others)), limit))


def _folded(text: str) -> str:
    """The text without case, accents and invisible characters."""
    if text.isascii():
        return text.lower()
    apart = unicodedata.normalize("NFKD", text).casefold()
    kept = (each for each in apart if unicodedata.category(each) not in ("Mn", "Mc", "Me", "Cf"))
    return unicodedata.normalize("NFC", "".join(kept)).translate(_PLAIN)
