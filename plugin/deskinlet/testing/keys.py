"""RSA keys. They are slow to make, so each is made on first use and kept for the life of the process."""

import hashlib
import threading
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from google.auth import crypt, jwt


class Key:
    def __init__(self, name: str) -> None:
        self._private = rsa.generate_private_key(public_exponent=65537, key_size=2048)
        self.certificate = self._certify(name)
        self.id = hashlib.sha256(self.certificate.encode()).hexdigest()[:40]

    @property
    def private_pem(self) -> str:
        return self._private.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()

    def sign(self, claims: dict[str, Any], key_id: str | None = None) -> str:
        signer = crypt.RSASigner(self._private, key_id or self.id)
        token: bytes = jwt.encode(signer, claims)
        return token.decode()

    def verify(self, token: str) -> dict[str, Any]:
        """Return the claims of a current token that this key signed. Raise ValueError for any other token."""
        return dict(jwt.decode(token, self.certificate, clock_skew_in_seconds=300))

    def _certify(self, name: str) -> str:
        subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
        now = datetime.now(UTC)
        certificate = x509.CertificateBuilder(
            issuer_name=subject,
            subject_name=subject,
            public_key=self._private.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(days=1),
            not_valid_after=now + timedelta(days=365),
        ).sign(self._private, hashes.SHA256())
        return certificate.public_bytes(Encoding.PEM).decode()


_make = cache(Key)
_making = threading.Lock()


def key(name: str) -> Key:
    with _making:  # Without the lock, two threads could each make and use a different key.
        return _make(name)
