"""A throwaway certificate authority for a server on loopback."""

import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


def server_context(ca_file: Path) -> ssl.SSLContext:
    """Make a TLS context for a server, and write the certificate that its clients must trust to `ca_file`.

    The authority's key signs this one server, and is then forgotten.
    """
    ca_key, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
    now = datetime.now(UTC)  # TLS checks against real time, whatever the simulator's clock says.

    def certify(name: str, subject: ec.EllipticCurvePrivateKey, *extensions: x509.ExtensionType) -> bytes:
        builder = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string("CN=Simulated CA"),
            subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
            public_key=subject.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(days=1),
            not_valid_after=now + timedelta(days=30),
        )
        for extension in extensions:
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        return builder.sign(ca_key, hashes.SHA256()).public_bytes(Encoding.PEM)

    # From Python 3.13, clients insist on the key usage and on both identifiers.
    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, False, False, False)
    ca_id = x509.SubjectKeyIdentifier.from_public_key(ca_key.public_key())
    ca_file.write_bytes(certify("Simulated CA", ca_key, x509.BasicConstraints(True, 0), signs_certificates, ca_id))
    names = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1")), x509.DNSName("localhost")])
    certificate = certify(
        "localhost", key, names, x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(ca_id)
    )

    chain = ca_file.with_name("server.pem")
    chain.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()) + certificate)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(chain)
    context.num_tickets = 0  # No client resumes a session, and tickets are slow to make.
    return context
