"""Which addresses belong to the helpdesk."""

from dataclasses import dataclass

from deskinlet.text import account_of


@dataclass(frozen=True)
class Ours:
    """A mailbox's address and, unless every Gmail user shares it, its domain."""

    address: str
    renamed_to: str | None = None

    def __contains__(self, address: str) -> bool:
        return self.is_mailbox(address) or self.owns_domain(account_of(address)[1])

    def is_mailbox(self, address: str) -> bool:
        return all(account := account_of(address)) and account in self._accounts

    def owns_domain(self, domain: str) -> bool:
        return any(own not in ("", "gmail.com") and domain.lower() == own for _, own in self._accounts)

    @property
    def _accounts(self) -> list[tuple[str, str]]:
        return [account_of(address) for address in (self.address, self.renamed_to) if address]
