"""Reaches a server: only at an address that is allowed, and only over TLS that is verified."""

import socket
import ssl
from dataclasses import KW_ONLY, dataclass, field
from functools import lru_cache
from ipaddress import IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

from deskinlet.errors import DeskinletError
from deskinlet.transports.reader import Blocked

_ENDING_IN_IPV4 = [ip_network(each) for each in ("::/96", "::ffff:0:0/96", "64:ff9b::/96")]


@dataclass(frozen=True)
class Server:
    host: str
    port: int
    _: KW_ONLY
    starttls: bool
    ca: str | None = field(repr=False)
    allow_private: bool


def host_and_port(typed: str, protocol: str) -> tuple[str, int | None]:
    server = typed.strip()
    try:
        parts = urlsplit(f"//{server}")
        if parts.hostname and parts.netloc == server and parts.port != 0 and not set("@ ") & set(server):
            return parts.hostname.encode("idna").decode(), parts.port
    except ValueError:
        pass
    raise DeskinletError(f"Give the {protocol} server as HOST or HOST:PORT, such as {protocol.lower()}.example.com.")


def open_socket(server: Server, timeout: float) -> socket.socket:
    """Connect to the server, with TLS unless that is to begin by STARTTLS."""
    plain = _connect(server, timeout)
    return plain if server.starttls else tls_context(server.ca).wrap_socket(plain, server_hostname=server.host)


@lru_cache(16)
def tls_context(ca: str | None) -> ssl.SSLContext:
    return ssl.create_default_context(cadata=ca)


def _connect(server: Server, timeout: float) -> socket.socket:
    """Connect to an allowed address. The name is resolved once, so the one that is checked is the one that is used."""
    found = socket.getaddrinfo(server.host, server.port, type=socket.SOCK_STREAM)
    allowed = [each for each in found if server.allow_private or _is_public(str(each[4][0]))]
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
