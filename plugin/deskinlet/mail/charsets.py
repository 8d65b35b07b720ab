"""Bytes to text. The two libraries are imported on use, since they are slow to load and most commands read no mail."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from deskinlet.mail.pieces import blocks, slices
from deskinlet.text import storable

if TYPE_CHECKING:
    from chardet.registry import EncodingInfo

WESTERN = "whatwg-windows-1252"
# Joined pieces of ISO-2022-JP switch charsets twice in a row, which browsers take for an attack.
_IDLE_SWITCH = re.compile(rb"\x1b\([BJ](?=\x1b[($])")
# "Spaß…" in Windows-1252 is valid UTF-8 too, for "Spa" and one letter of N'Ko. Other alphabets come in whole words.
_NO_ACCIDENT = re.compile(rb"[\xc2-\xc8\xe0-\xf4]|[\x80-\xbf][\xc9-\xdf]")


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
    stated = _codec(label) if _legacy(data, label) else WESTERN
    return decode_as(data, _proven(data, label) or ("utf-8" if _is_utf8_despite(data, label) else stated))


def decode_as(data: bytes, codec: str) -> str:
    """Text that fits SQL."""
    _load_codecs()
    return storable(_IDLE_SWITCH.sub(b"", data).decode(codec, "replace")).removeprefix("\ufeff")


def codec_for(data: bytes, label: str) -> str:
    """Programs put their default label on anything, so UTF-8 may bear a legacy label, and any charset UTF-8's."""
    from chardet import EncodingEra, detect

    if codec := _proven(data, label):
        return codec
    legacy = _legacy(data, label)
    found = detect(
        data,
        encoding_era=EncodingEra.ALL if legacy else EncodingEra.MODERN_WEB | EncodingEra.LEGACY_ISO,
        include_encodings={"utf-8", legacy} if legacy else None,
        no_match_encoding=legacy or "cp1252",
        max_bytes=len(data) + 1,
        compat_names=False,
    )["encoding"]
    # chardet forgives UTF-8 a last letter that is cut short, and the é of "José" looks like one.
    if legacy and (found in (legacy, None) or (found == "utf-8" and not _is_utf8_despite(data, label))):
        return _codec(label)
    return _codec(found or "utf-8")


def _is_utf8_despite(data: bytes, label: str) -> bool:
    return bool(_proven(data, "utf-8") and (_NO_ACCIDENT.search(data) or not _legacy(data, label)))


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


def _legacy(data: bytes, label: str) -> str | None:
    name = charset.name if (charset := _charset(label)) else "ascii"
    # Japanese programs put this label on their other charsets too.
    is_false = name.startswith("iso2022") and b"\x1b" not in data
    return None if name in ("ascii", "utf-8") or is_false else name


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
        if b"a".decode(web := f"whatwg-{label.strip()}") == "a":
            return web
    charset = _charset(label)
    return charset.name if charset else WESTERN
