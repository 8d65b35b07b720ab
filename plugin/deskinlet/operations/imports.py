"""Accepts mail from files. The id is the SHA-256 of the bytes, so importing twice doubles nothing."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from hashlib import sha256

from deskinlet.arrival import Arrival
from deskinlet.clock import Clock
from deskinlet.jobs.runner import Jobs
from deskinlet.ledger import Ledger
from deskinlet.ledger.sources import TenantDeleted
from deskinlet.progress import Progress
from deskinlet.transports.files.exports import arrival
from deskinlet.transports.files.folders import find_mails

BATCH_MAILS = 250
BATCH_BYTES = 2**20


@dataclass(kw_only=True)
class Import:
    source: str
    accepted: int = 0
    known: int = 0
    """Already in the ledger."""
    states: dict[str, int] = field(default_factory=dict)
    """What has become of all the mails that were read."""
    refused: list[str] = field(default_factory=list)
    """Each file that could not be read, and why."""
    error: str | None = None
    """Why the first mail that is not with the host is not."""


def ingest(
    ledger: Ledger,
    jobs: Jobs,
    clock: Clock,
    paths: Iterable[str | os.PathLike[str]],
    name: str,
    tenant: str | None,
    ours: Iterable[str],
    progress: Progress,
) -> Import:
    ledger.tenants.require_open(tenant)
    with ledger.transaction():
        source = ledger.sources.ensure("import", name, tenant)
        ledger.desks.add(source, ours)
    result = Import(source=source.name)
    mails = (arrival(mail, clock.now()) for mail in find_mails(paths, result.refused.append))
    for batch, provider_ids in _batches(mails):
        accepted = ledger.intake.accept_new(source, batch, "import")
        batch.clear()  # Delivery reads its own copy.
        result.accepted += accepted
        result.known += len(provider_ids) - accepted
        go_on = jobs.deliver_all(source.id)
        states = ledger.intake.states_of(source, provider_ids)
        if not states.keys() >= set(provider_ids):
            raise TenantDeleted
        for provider_id in provider_ids:
            result.states[states[provider_id]] = result.states.get(states[provider_id], 0) + 1
        if not result.error and (unsettled := [each for each in provider_ids if states[each] in ("accepted", "dead")]):
            result.error = next((row.error for row in ledger.intake.known(source, unsettled[:1]).values()), None)
        progress(result.accepted + result.known, None)
        if not go_on:
            break
    return result


def _batches(mails: Iterable[Arrival]) -> Iterator[tuple[dict[str, Arrival], list[str]]]:
    """Group mails so that small ones share a commit. Each batch comes with its ids as read, repeats included."""
    batch: dict[str, Arrival] = {}
    provider_ids: list[str] = []
    size = 0
    for mail in mails:
        provider_ids.append(provider_id := sha256(mail.data).hexdigest())
        # The same bytes may lie in two folders, and then the more ordinary one counts.
        batch[provider_id] = min(batch.get(provider_id, mail), mail, key=_how_far_from_the_inbox)
        size += len(mail.data)
        if len(provider_ids) == BATCH_MAILS or size >= BATCH_BYTES:
            yield batch, provider_ids
            batch, provider_ids, size = {}, [], 0
    if batch:
        yield batch, provider_ids


def _how_far_from_the_inbox(mail: Arrival) -> tuple[bool, ...]:
    return tuple(flag in mail.flags for flag in ("trash", "junk", "draft", "sent"))
