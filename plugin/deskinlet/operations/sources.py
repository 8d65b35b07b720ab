"""`inlet.sources`: what holds for a mailbox, a branch and an import alike."""

from __future__ import annotations

import builtins
from collections.abc import Iterable

from deskinlet.errors import DeskinletError, NotFound
from deskinlet.ledger import Ledger
from deskinlet.ledger.tables import SourceRow
from deskinlet_hostapi import Source


class Sources:
    def __init__(self, ledger: Ledger, tenant: str | None = None) -> None:
        self._tenant = tenant
        self._ledger = ledger

    def list(self) -> builtins.list[Source]:
        return [source.value for source in self._ledger.sources.all(self._tenant).values()]

    def ours(self, name: str, values: Iterable[str] | None = None) -> builtins.list[str]:
        """The addresses and domains that were added to the sources of this name. `values` replaces them."""
        sources = named(self._ledger, name, self._tenant)
        if values is not None:
            if len({source.tenant for source in sources}) > 1:
                raise DeskinletError("Several tenants have a source of that name. Name the tenant.")
            given = [values] if isinstance(values, str) else list(values)
            for source in sources:
                self._ledger.desks.set(source, given)
        return list(dict.fromkeys(value for source in sources for value in (source.ours or "").split()))


def named(ledger: Ledger, name: str, tenant: str | None) -> list[SourceRow]:
    if sources := ledger.sources.named(name.strip(), tenant):
        return sources
    raise NotFound('No source has that name. "deskinlet status" lists them.')
