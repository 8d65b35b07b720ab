"""Bytes to text. The libraries are imported on use, since they are slow to load and most commands read no mail."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from itertools import islice
from typing import TYPE_CHECKING

from deskinlet.mail.pieces import blocks, slices
from deskinlet.text import storable

if TYPE_CHECKING:
    from chardet.registry import EncodingInfo

WESTERN = "whatwg-windows-1252"
# Joined pieces of ISO-2022-JP switch charsets twice in a row, which browsers take for an attack.
_IDLE_SWITCH = re.compile(rb"\x1b\([BJ](?=\x1b[($])")
_ASCII = bytes(range(32, 127))
_NOT_ASCII = re.compile(rb"[\x80-\xff]++")
# So many runs of such bytes, or so many of them in all, are never valid UTF-8 by chance.
_SURE_RUNS, _SURE_BYTES = 3, 12
# ftfy knows this for mojibake only in Windows-1252.
_ACCENT_IN_A_WORD = re.compile(rb"[a-z][\xc2\xc3]|[\xc2\xc3][\x80-\xbf][a-z0-9]")


@cache
def _load_codecs() -> None:
    import turbohtml.detect  # noqa: F401  (It registers the whatwg-* codecs.)


def decode(data: bytes, label: str = "") -> str:
    return decode_as(data, codec_for(data, label))


def decode_pieces(data: bytes, label: str) -> Iterator[str]:
    codec = codec_for(data, label)
    # In these a line end is no single byte.
    is_wide = codec.startswith(("utf-16", "utf-32"))
    return slices(decode_as(data, codec)) if is_wide else (decode_as(block, codec) for block in blocks(data))


def decode_short(data: bytes, label: str) -> str:
    """An encoded word is too little to guess a charset from, and one header can hold thousands."""
    return decode_as(data, _by_label(data, label) or _proven(data, "utf-8") or WESTERN)


def decode_as(data: bytes, codec: str) -> str:
    """Text that fits SQL."""
    _load_codecs()
    return storable(_IDLE_SWITCH.sub(b"", data).decode(codec, "replace")).removeprefix("\ufeff")


def codec_for(data: bytes, label: str) -> str:
    from chardet import EncodingEra, detect

    if codec := _by_label(data, label):
        return codec
    eras = EncodingEra.MODERN_WEB | EncodingEra.LEGACY_ISO
    return _codec(detect(data, encoding_era=eras, max_bytes=len(data) + 1, compat_names=False)["encoding"] or "utf-8")


def keeps_ascii(label: str) -> bool:
    return decode_as(_ASCII, _codec(label)) == _ASCII.decode()


def _by_label(data: bytes, label: str) -> str | None:
    """Programs put their default label on anything, so UTF-8 may bear a legacy label, and any charset UTF-8's."""
    if codec := _proven(data, label):
        return codec
    if not _is_legacy(data, label):
        return "utf-8" if label.lower() == "utf-8" and _is_mostly_utf8(data) else None
    return "utf-8" if _proven(data, "utf-8") and _is_mojibake(data, _codec(label)) else _codec(label)


def _is_mostly_utf8(data: bytes) -> bool:
    """By two to one. A gateway's footer adds a stray byte, which must not cost the rest its letters."""
    texts = (block.decode(errors="replace") for block in blocks(data) if not block.isascii())
    margins = [len(text) - len(text.encode("ascii", "ignore")) - 3 * text.count("\ufffd") for text in texts]
    return bool(margins) and sum(margins) >= 0


def _is_mojibake(utf8: bytes, codec: str) -> bool:
    """A few letters can be valid UTF-8 by chance, as "Spaß…" in Windows-1252 is."""
    spans = [found.span() for found in islice(_NOT_ASCII.finditer(utf8), _SURE_RUNS)]
    if not spans or len(spans) == _SURE_RUNS or sum(end - start for start, end in spans) >= _SURE_BYTES:
        return bool(spans)
    from ftfy.badness import is_bad

    samples = [utf8[max(start - 9, 0) : end + 9] for start, end in spans]
    return any(_ACCENT_IN_A_WORD.search(sample) or is_bad(decode_as(sample, codec)) for sample in samples)


def _proven(data: bytes, label: str) -> str | None:
    """The label's codec, if the bytes fit it and few others would. To chardet, 谢谢 in GB2312 is UTF-8."""
    charset = _charset(label)
    # ISO-2022-JP, which has these escapes, fits UTF-8 and proves nothing.
    if charset and (charset.is_multibyte_cjk or (charset.name == "utf-8" and b"\x1b$" not in data)):
        with suppress(UnicodeError):
            for block in blocks(data):
                block.decode(charset.name)
            return _codec(label)
    return None


def _is_legacy(data: bytes, label: str) -> bool:
    name = charset.name if (charset := _charset(label)) else "ascii"
    # Japanese programs put this label on their other charsets too.
    return name not in ("ascii", "utf-8") and (b"\x1b" in data or not name.startswith("iso2022"))


@lru_cache(maxsize=256)
def _charset(label: str) -> "EncodingInfo | None":
    from chardet.registry import REGISTRY, lookup_encoding

    name = lookup_encoding(storable(label, 40).strip())
    return REGISTRY[name] if name else None


@lru_cache(maxsize=256)
def _codec(label: str) -> str:
    """The label as browsers read it, with vendors' characters such as ①, or else as Python does."""
    _load_codecs()
    with suppress(LookupError, ValueError):
        # Browsers refuse a few charsets by reading any text as one bad character.
        if b"a".decode(web := f"whatwg-{label.strip().removeprefix('whatwg-')}") == "a":
            return web
    charset = _charset(label)
    return charset.name if charset else WESTERN
