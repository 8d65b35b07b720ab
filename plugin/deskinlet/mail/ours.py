"""Which addresses belong to the helpdesk."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Ours:
    """A mailbox's address and, unless every Gmail user shares it, its domain."""

    address: str

    def __contains__(self, address: str) -> bool:
        return self.is_mailbox(address) or self.owns_domain(_split(address)[1])

    def is_mailbox(self, address: str) -> bool:
        mailbox = _split(self.address)
        return all(mailbox) and _split(address) == mailbox

    def owns_domain(self, domain: str) -> bool:
        own = _split(self.address)[1]
        return own not in ("", "gmail.com") and domain.lower() == own


def _split(address: str) -> tuple[str, str]:
    local, _, domain = address.lower().rpartition("@")
    if not local:
        return "", ""
    return local, "gmail.com" if domain == "googlemail.com" else domain
