"""Where and how to log in. It is sealed as the mailbox's credentials."""

import os
import ssl
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from deskinlet.errors import DeskinletError
from deskinlet.transports.sockets import Server, host_and_port


@dataclass(frozen=True, kw_only=True)
class Login:
    host: str
    port: int
    user: str
    password: str = field(repr=False)
    starttls: bool
    ca: str | None = field(repr=False)
    """The certificates themselves, since a worker may run on another machine."""
    folders: list[str]
    skip_folders: list[str]
    allow_private: bool
    skipped_validities: dict[str, str] | None = None
    """The UIDVALIDITY that each skipped folder had when the mailbox was connected."""
    smtp: str | None = None
    """The HOST[:PORT] through which the mailbox sends."""
    smtp_starttls: bool = False

    @classmethod
    def of(
        cls,
        server: str,
        *,
        user: str,
        password: str,
        starttls: bool,
        ca_file: str | os.PathLike[str] | None,
        folders: Iterable[str],
        skip_folders: Iterable[str],
        smtp: str | None,
        smtp_starttls: bool,
        allow_private: bool,
    ) -> Self:
        host, port = host_and_port(server, "IMAP")
        if smtp:
            host_and_port(smtp, "SMTP")
        if not (user and password) or any(each in user + password for each in "\0\r\n"):
            raise DeskinletError("The user name and the password are each one line, and not empty.")
        return cls(
            host=host,
            port=port or (143 if starttls else 993),
            user=user,
            password=password,
            starttls=starttls,
            ca=_certificates(Path(ca_file)) if ca_file else None,
            folders=_names(folders),
            skip_folders=_names(skip_folders),
            smtp=smtp and smtp.strip(),
            smtp_starttls=smtp_starttls,
            allow_private=allow_private,
        )

    @property
    def server(self) -> Server:
        return Server(self.host, self.port, starttls=self.starttls, ca=self.ca, allow_private=self.allow_private)


def _certificates(path: Path) -> str:
    try:
        text = path.read_text("ascii", "ignore")
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=text)
    except (ssl.SSLError, ValueError):
        raise DeskinletError("The CA file holds no certificate in PEM form.") from None
    except OSError as error:
        raise DeskinletError(f"Cannot read the CA file: {error.strerror}.") from None
    return text


def _names(folders: Iterable[str]) -> list[str]:
    return [folders] if isinstance(folders, str) else list(folders)
