"""Works out which addresses are a tenant's own, from its sources and from the recipients of its envelopes."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from deskinlet.clock import Clock
from deskinlet.errors import DeskinletError
from deskinlet.ledger.sources import TenantDeleted
from deskinlet.ledger.sql import Sql
from deskinlet.ledger.statements import slot
from deskinlet.ledger.tables import MailboxRow, RecipientRow, SourceRow
from deskinlet.mail import Names, Ours
from deskinlet.text import base_address

MAX_VALUES = 200
# Reading all of a tenant's sources for each mail would make a mail's cost grow with their number.
LARGE, KEEP_LARGE = 100, timedelta(seconds=10)
_VALUE = re.compile(r'(?:[^\s@<>(),;:"]{1,64}@)?[\w-]{1,63}(?:\.[\w-]{1,63})++')

_NAMES = (SourceRow.kind, SourceRow.name, SourceRow.renamed_to, SourceRow.ours, MailboxRow.state)
SOURCES = (
    SourceRow.select(SourceRow.id, SourceRow.has_erased, *_NAMES)
    .left_outer_join(MailboxRow, on=MailboxRow.source_id == SourceRow.id)
    .where(SourceRow.tenant == slot("tenant"))
)
RECIPIENTS = RecipientRow.select(RecipientRow.address).where(RecipientRow.tenant == slot("tenant"))


@dataclass(frozen=True)
class Desk:
    """What the pipeline needs to know of a source and its tenant: which addresses are ours, and what is one desk."""

    ours: Ours
    source_ids: frozenset[int]
    """The ids of the tenant's sources that have this source's name, such as a mailbox and its import."""
    has_erased: bool
    """Whether any of the tenant's mail was erased."""

    def has(self, source_id: int, delivered_to: str | None, mail_delivered_to: str | None) -> bool:
        """Say whether another mail of the tenant is at the same desk as the mail in hand.

        `source_id` and `delivered_to` are the other mail's, and `mail_delivered_to` is that of the mail in hand.
        """
        both = delivered_to and mail_delivered_to and base_address(delivered_to) == base_address(mail_delivered_to)
        return source_id in self.source_ids or bool(both)


def names_of(kind: str, name: str, renamed_to: str | None, given: str | None, state: str | None) -> Names:
    return Names(
        names=(renamed_to, name) if renamed_to else (name,),
        given=tuple((given or "").split()),
        # A disconnected mailbox's address may be another mailbox's alias by now.
        is_mailbox=kind not in SourceRow.NO_MAILBOXES and state != "disconnected",
        owns_domain=kind != "imap",  # A hosting company's domain is shared with strangers.
    )


def _is_current(known: Names | None, source: SourceRow) -> bool:
    now = names_of(source.kind, source.name, source.renamed_to, source.ours, None)
    return known is not None and (known.names, known.given) == (now.names, now.given)


def checked(values: Iterable[str]) -> list[str]:
    """Return the addresses and domains that an operator typed, in lower case. Raises if a value is neither."""
    typed = [values] if isinstance(values, str) else values
    cleaned = list(dict.fromkeys(value.strip().lower().removeprefix("@") for value in typed))
    for value in cleaned:
        if not (len(value) <= 254 and value.isprintable() and _VALUE.fullmatch(value)):
            raise DeskinletError(f"{value[:80]!r} is neither an address like help@example.com nor a domain.")
    if len(cleaned) > MAX_VALUES:
        raise DeskinletError(f"A source has at most {MAX_VALUES} addresses and domains of ours.")
    return cleaned


@dataclass(frozen=True)
class _Tenant:
    read_at: datetime
    names: dict[int, Names]
    ids_by_name: dict[str, set[int]]
    ours: Ours
    has_erased: bool


class Desks:
    def __init__(self, sql: Sql, clock: Clock, mail_domain: str | None) -> None:
        self._sql = sql
        self._clock = clock
        self._mail_domain = mail_domain
        self._large: dict[str, _Tenant] = {}

    def of(self, source: SourceRow) -> Desk:
        tenant = self._large.get(source.tenant)
        if not (tenant and _is_current(tenant.names.get(source.id), source) and self._is_recent(tenant)):
            tenant = self._read(source.tenant)
        if not (own := tenant.names.get(source.id)):
            raise TenantDeleted
        namesakes = frozenset(each for name in own.names for each in tenant.ids_by_name[name.lower()])
        return Desk(tenant.ours.for_source(own), namesakes, tenant.has_erased)

    def _is_recent(self, tenant: _Tenant) -> bool:
        return abs(self._clock.now() - tenant.read_at) < KEEP_LARGE

    def _read(self, name: str) -> _Tenant:
        sources = self._sql.tuples(SOURCES, tenant=name)
        names = {source_id: names_of(*facts) for source_id, _, *facts in sources}
        ids_by_name: dict[str, set[int]] = {}
        for source_id, source in names.items():
            for each in source.names:
                ids_by_name.setdefault(each.lower(), set()).add(source_id)
        has_envelopes = any(kind in SourceRow.PUSHED for _, _, kind, *_ in sources)
        recipients = self._sql.column(RECIPIENTS, tenant=name) if has_envelopes else []
        ours = Ours.of_tenant(names.values(), recipients, self._mail_domain)
        tenant = _Tenant(self._clock.now(), names, ids_by_name, ours, any(erased for _, erased, *_ in sources))
        if len(names) + len(recipients) > LARGE:
            self._large[name] = tenant
        return tenant

    def set(self, source: SourceRow, values: Iterable[str]) -> None:
        source.ours = " ".join(checked(values)) or None
        self._sql.update(SourceRow, {"id": source.id}, ours=source.ours)

    def add(self, source: SourceRow, values: Iterable[str]) -> None:
        present = (source.ours or "").split()
        if added := [value for value in checked(values) if value not in present]:
            self.set(source, present + added)
