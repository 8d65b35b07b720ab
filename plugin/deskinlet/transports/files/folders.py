"""Finds the mails in files and folders, one at a time, so that memory does not grow with an archive."""

import io
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import takewhile
from pathlib import Path

from deskinlet.errors import DeskinletError
from deskinlet.transports.files import mbox

# This is Gmail's own ceiling. Between the parser's limit and this one, mail is kept as a dead letter.
MAX_BYTES = 150 * 2**20
_HEADER = re.compile(rb"(?:\A|[\r\n])(?:\xef\xbb\xbf)?[A-Za-z][\w-]*[ \t]*:")
# Windows allows no colon in a file's name.
_MAILDIR_FLAGS = re.compile(r"[:;!_]2,([A-Za-z]*)$")
_DOTTED = re.compile(r"\.|inbox\.|\[[\w ]+\]\.", re.IGNORECASE)
_MBOX_SUFFIXES = (".mbox", ".mbx")
_FOLDER_SUFFIXES = (*_MBOX_SUFFIXES, ".sbd")
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an Outlook .msg file; save it as .eml",
    b"!BDN": "an Outlook .pst file; export it as mbox",
    b"PK\x03\x04": "a zip archive; unpack it",
    b"\x1f\x8b": "compressed with gzip; unpack it",
    b"%PDF": "a PDF; save the mail as .eml",
    b"\xff\xfe": "UTF-16 text, which has changed the mail's bytes; save the original again as .eml",
    b"\xfe\xff": "UTF-16 text, which has changed the mail's bytes; save the original again as .eml",
}


class Unreadable(DeskinletError):
    pass


@dataclass(frozen=True)
class SavedMail:
    data: bytes = field(repr=False)
    separator: str
    """The "From " line above it, if any."""
    folders: tuple[str, ...]
    """The mail folder that it lay in, and those above that."""
    maildir_flags: str = ""


def find_mails(paths: Iterable[str | os.PathLike[str]], refuse: Callable[[str], None]) -> Iterator[SavedMail]:
    """Every mail under the paths. What cannot be read is told to `refuse`, and stops nothing else."""
    for path in map(Path, paths):
        top = (path if path.is_dir() else path.parent).resolve()
        files = _mail_files(path, refuse) if path.is_dir() else iter([(path, top)])
        empty = True
        for file, parent in files:
            empty = False
            try:
                yield from _read_file(file, parent, top)
            except OSError as error:
                refuse(f"{file}: {error.strerror}.")
            except (Unreadable, mbox.TooLarge) as error:
                refuse(f"{file}: {error}")
        if empty:
            refuse(f"{path}: it holds no .eml file, mbox or Maildir.")


def _mail_files(folder: Path, refuse: Callable[[str], None]) -> Iterator[tuple[Path, Path]]:
    """List the files that may hold mail, each with the real path of its directory."""
    for parent, folders, names in os.walk(folder, onerror=lambda error: refuse(f"{error.filename}: {error.strerror}.")):
        # A Maildir's tmp holds mail that is still being written.
        folders[:] = sorted(name for name in folders if name != "tmp" or not {"cur", "new"} & {*folders})
        directory, real = Path(parent), Path(parent).resolve()
        in_maildir = real.name in ("cur", "new")
        for name in sorted(name for name in names if not name.startswith(".")):
            path = directory / name
            if in_maildir or path.suffix.lower() in (".eml", *_MBOX_SUFFIXES) or _is_unmarked_mbox(path):
                yield path, real


def _is_unmarked_mbox(path: Path) -> bool:
    """Whether a file is an mbox with no extension, as Thunderbird, Apple Mail and Unix mail spools keep theirs.

    A dot may be part of a folder's name, so Thunderbird's .msf index beside a file also counts.
    """
    unmarked = not path.suffix or Path(f"{path}.msf").exists()
    return unmarked and path.is_file() and (not os.access(path, os.R_OK) or _starts_as_mbox(path))


def _starts_as_mbox(path: Path) -> bool:
    with path.open("rb") as file:
        return mbox.is_start(file.read(1024))


def _read_file(path: Path, parent: Path, top: Path) -> Iterator[SavedMail]:
    """Read the mails in a file. `parent` is its directory, and `top` the directory in which the search began."""
    in_maildir = parent.name in ("cur", "new")
    with io.BufferedReader(io.FileIO(path), 2**16) as file:
        opening = file.peek(2**16)
        if not opening.strip():
            raise Unreadable("it is empty.")
        for magic, what in _OTHER_FORMATS.items():
            if opening.startswith(magic):
                raise Unreadable(f"it is {what}.")
        if not _HEADER.search(opening):
            raise Unreadable("it has no mail headers.")
        if mbox.is_start(opening) and not _is_named_as_one_mail(path, in_maildir):
            folders = _folders(parent / path.name)
            yield from (SavedMail(data, separator, folders) for separator, data in mbox.split(file, MAX_BYTES))
        elif os.fstat(file.fileno()).st_size > MAX_BYTES or len(data := file.read()) > MAX_BYTES:
            raise Unreadable(f"it is larger than the limit of {MAX_BYTES // 2**20} MB.")
        else:
            separator = data[:500].lstrip().splitlines()[0].decode("latin-1") if mbox.is_start(data[:500]) else ""
            flags = _MAILDIR_FLAGS.search(path.name) if in_maildir else None
            folders = _folders(parent.parent) if in_maildir else _directories(parent, top)
            yield SavedMail(data, separator, folders, flags[1] if flags else "")


def _is_named_as_one_mail(path: Path, in_maildir: bool) -> bool:
    """Whether a file's name says that it holds one mail, even if it has "From " lines as an mbox does."""
    # Anybody may keep an mbox in a folder called "new". In a Maildir, names begin with a time.
    suffix = path.suffix.lower()
    return suffix == ".eml" or (in_maildir and path.name[0].isdigit() and suffix not in _MBOX_SUFFIXES)


def _folders(path: Path) -> tuple[str, ...]:
    """The names of an mbox or a Maildir, and of the mail folders around it. Other directories mean nothing."""
    around = takewhile(lambda each: each.suffix in _FOLDER_SUFFIXES or (each / "cur").is_dir(), path.parents)
    return _names(each.name for each in (path, *around))


@lru_cache(maxsize=1)
def _directories(parent: Path, top: Path) -> tuple[str, ...]:
    """The folders of the single mails in `parent`: that directory, and those above it up to `top`."""
    return _names(parent.relative_to(top.parent).parts)


def _names(on_disk: Iterable[str]) -> tuple[str, ...]:
    """The names of mail folders, from those of the files or directories in which they are kept."""
    names = (each.stem if each.suffix.lower() in _FOLDER_SUFFIXES else each.name for each in map(Path, on_disk))
    return tuple(_from_imap(part) for name in names for part in (name.split(".") if _DOTTED.match(name) else [name]))


def _from_imap(name: str) -> str:
    """Decode a folder's name from IMAP's own UTF-7, in which a server keeps it on disk."""
    with suppress(UnicodeError):
        return name.replace("&", "+").replace(",", "/").encode("ascii").decode("utf-7")
    return name
