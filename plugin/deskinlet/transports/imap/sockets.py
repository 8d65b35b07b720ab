"""Reaches a server: only at an address that is allowed, and only over TLS that is verified."""

import imaplib
import socket
import ssl
from functools import lru_cache
from ipaddress import IPv6Address, ip_address, ip_network

from imapclient import IMAPClient
from imapclient.exceptions import CapabilityError

from deskinlet.mail.limits import MAX_BYTES
from deskinlet.transports.imap.login import Login
from deskinlet.transports.reader import Blocked, TooLarge

_ENDING_IN_IPV4 = [ip_network(each) for each in ("::/96", "::ffff:0:0/96", "64:ff9b::/96")]


class Client(IMAPClient):  # type: ignore[misc]
    """Ready for the password. IMAPClient has no way to be given a socket, so it is given an imaplib that makes one."""

    def __init__(self, login: Login, timeout: float) -> None:
        self._transport = _Transport(login, timeout)
        super().__init__(login.host, login.port, ssl=not login.starttls, timeout=timeout)
        self._imap.debug = 0  # IMAPClient has it log each line, with mail and the password in them.
        self._imap._encoding = "latin-1"  # A folder's name goes back byte for byte as it came.
        self.folder_encode = self.normalise_times = False

    def _create_IMAP4(self) -> imaplib.IMAP4:
        return self._transport

    def secure(self, login: Login) -> None:
        try:
            if login.starttls:
                self.starttls(_context(login.ca))
        except imaplib.IMAP4.abort:
            raise
        except (CapabilityError, imaplib.IMAP4.error):
            raise Blocked("The server does not take STARTTLS, so no password was sent. Try without it.") from None


class _Transport(imaplib.IMAP4):
    def __init__(self, login: Login, timeout: float) -> None:
        self._login = login
        super().__init__(login.host, login.port, timeout)

    def _create_socket(self, timeout: float) -> socket.socket:
        login = self._login
        plain = _connect(login, timeout)
        return plain if login.starttls else _context(login.ca).wrap_socket(plain, server_hostname=login.host)

    def read(self, size: int) -> bytes:
        if size > MAX_BYTES:
            raise TooLarge
        return super().read(size)


@lru_cache(16)
def _context(ca: str | None) -> ssl.SSLContext:
    return ssl.create_default_context(cadata=ca)


def _connect(login: Login, timeout: float) -> socket.socket:
    """The name is resolved once, so the address that is checked is the one that is used."""
    found = socket.getaddrinfo(login.host, login.port, type=socket.SOCK_STREAM)
    allowed = [each for each in found if login.allow_private or _is_public(str(each[4][0]))]
    failure: Exception = Blocked("The server's address is not a public one. Only allow_private permits that.")
    for family, kind, protocol, _, address in allowed:
        plain = None
        try:
            plain = socket.socket(family, kind, protocol)
            plain.settimeout(timeout / len(allowed))
            plain.connect(address)
        except OSError as error:
            failure = error
            if plain:
                plain.close()
        else:
            plain.settimeout(timeout)
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # A command is sent in pieces.
            return plain
    raise failure


def _is_public(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        if any(address in network for network in _ENDING_IN_IPV4):
            address = ip_address(address.packed[-4:])
        elif address.is_site_local or address.is_reserved:
            return False
        else:
            address = address.sixtofour or address
    return address.is_global and not address.is_multicast
