"""The secret keys. The first signs and encrypts; all verify and decrypt."""

import hmac
import json
from base64 import urlsafe_b64encode
from collections.abc import Sequence
from typing import Any

from cryptography.fernet import Fernet, InvalidToken, MultiFernet

from deskinlet.errors import Fault


class Undecryptable(Fault):
    pass


class Keyring:
    def __init__(self, secrets: Sequence[str]) -> None:
        # Stored credentials and sent tokens depend on these three labels. They can never change.
        self.signing_keys = [(_derive(s, b"key id").hex()[:6], _derive(s, b"reply token")) for s in secrets]
        self._cipher = MultiFernet([Fernet(urlsafe_b64encode(_derive(s, b"encryption"))) for s in secrets])

    def seal(self, value: object) -> str:
        """Encrypt anything that JSON can hold."""
        return self._cipher.encrypt(json.dumps(value).encode()).decode()

    def unseal(self, sealed: str) -> Any:
        try:
            return json.loads(self._cipher.decrypt(sealed.encode()))
        except InvalidToken:
            raise Undecryptable(
                "No key in DESKINLET_SECRET_KEYS opens the stored credentials. "
                "Put the earlier key back after the first, or connect the mailbox again."
            ) from None


def _derive(secret: str, purpose: bytes) -> bytes:
    return hmac.digest(secret.encode(), b"deskinlet " + purpose, "sha256")
