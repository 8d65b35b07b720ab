"""Reply tokens: Message-IDs that name a conversation, and that only we can make.

<dk1.KEY.CONVERSATION.NONCE.SIGNATURE@domain>, all in one letter case, so that lower-casing does no harm.
"""

import hmac
import re
import secrets
from base64 import b32decode, b32encode
from collections.abc import Iterable, Sequence
from email.policy import Policy
from itertools import product
from typing import NamedTuple

from deskinlet_hostapi.answers import check_conversation_id

_TOKEN = re.compile(r"<?(dk1\.([0-9a-f]{6})\.([a-z2-7]{2,410})\.[a-z2-7]{16})\.([a-z2-7]{32})@")
_MESSAGE_ID = re.compile(r"<([!-;=?-~]{1,900})>")
MAX_REFERENCES = 20
LONGEST_REFERENCES = 1500  # Before our token. Some servers refuse a field of 4,096 characters, and Exchange less.


class Token(NamedTuple):
    conversation_id: str
    private: bool
    """It stood in a mail to the host's Agents."""


class Verbatim(str):
    """A header's value that folds itself. Python would write a long id as encoded words, which no client matches."""

    name: str

    def fold(self, *, policy: Policy) -> str:
        return f"{self.name}: {f'{policy.linesep} '.join(self.split())}{policy.linesep}"


class Tokens:
    def __init__(self, keys: Sequence[tuple[str, bytes]]) -> None:
        """`keys` are pairs of id and key. The first signs."""
        self._keys = keys

    def mint(self, conversation_id: str, *, tenant: str, domain: str, private: bool = False) -> str:
        check_conversation_id(conversation_id)
        key_id, key = self._keys[0]
        body = f"dk1.{key_id}.{_encode(conversation_id.encode())}.{_encode(secrets.token_bytes(10))}"
        return f"<{body}.{_sign(key, body, tenant, private)}@{domain}>"

    def verify(self, message_id: str, *, tenant: str) -> Token | None:
        """What a token says, if we made it for this tenant."""
        if token := _TOKEN.match(_unfolded(message_id)):
            body, key_id, conversation, signature = token.groups()
            for (known_id, key), private in product(self._keys, (False, True)):
                if known_id == key_id and hmac.compare_digest(signature, _sign(key, body, tenant, private)):
                    return Token(
                        b32decode(conversation + "=" * (-len(conversation) % 8), casefold=True).decode(), private
                    )
        return None


def looks_like_token(message_id: str) -> bool:
    return _unfolded(message_id).lstrip("<").startswith("dk1.")


def spelt_plainly(token: str) -> str:
    """A token without what mailers change in it: letter case, folding, brackets and the domain."""
    return _unfolded(token).lstrip("<").partition("@")[0]


def reply_headers(
    token: str, *, in_reply_to: str | None, references: Iterable[str] | str, auto_reply: bool
) -> dict[str, str]:
    """Make a reply's headers. Three hold the token, because Gmail replaces Message-ID and clients trim References."""
    parents = _message_ids([in_reply_to or ""])[-1:]
    earlier = _message_ids([references] if isinstance(references, str) else references)
    thread = [cited for cited in dict.fromkeys(earlier) if cited not in parents] + parents
    if len(thread) > MAX_REFERENCES:
        thread = thread[:1] + thread[1 - MAX_REFERENCES :]
    while len(thread) > 1 and len(" ".join(thread)) > LONGEST_REFERENCES:
        del thread[1 if len(thread) > 2 else 0]
    headers = {"Message-ID": token, "References": " ".join([*thread, token]), "X-Deskinlet-Token": token}
    if parents:
        headers["In-Reply-To"] = parents[0]
    if auto_reply:
        headers |= {"Auto-Submitted": "auto-replied", "X-Auto-Response-Suppress": "All"}
    for name, value in headers.items():
        headers[name] = verbatim = Verbatim(value)
        verbatim.name = name
    return headers


def _message_ids(values: Iterable[str]) -> list[str]:
    # Senders wrote these, so nothing but a well-formed id gets into our header.
    bracketed = (value if "<" in value else f"<{value.strip()}>" for value in values)
    return [f"<{found}>" for value in bracketed for found in _MESSAGE_ID.findall(value)]


def _unfolded(message_id: str) -> str:
    return "".join(message_id.split()).lower()


def _sign(key: bytes, body: str, tenant: str, private: bool) -> str:
    """Sign a token. Only the signature says whether it is private, so nobody can take that out of it."""
    return _encode(hmac.digest(key, f"{'private ' * private}{body}\0{tenant}".encode(), "sha256")[:20])


def _encode(data: bytes) -> str:
    return b32encode(data).decode().rstrip("=").lower()
