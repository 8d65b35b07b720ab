"""Which Queue takes a mail, and what that Queue says about it."""

import re
from collections.abc import Iterable
from email.utils import getaddresses
from typing import NamedTuple

from django.conf import settings
from helpdesk.models import IgnoreEmail, Queue

from deskinlet_helpdesk import lookups
from deskinlet_hostapi import InboundMessage, Source, TryLater

_PLUS_TAG = re.compile(r"(?<=.)\+[^@]*(?=@)")


class Listing(NamedTuple):
    """What it takes to choose a Queue. Loading all of each would cost several times as much."""

    id: int
    slug: str
    email_address: str | None


def id_for(message: InboundMessage) -> int:
    """The id of the Queue of the address that it came to, unless the source is named for one; else the source's."""
    source, name = message.source, message.source.name.lower()
    alias, queues = message.delivered_to or name, _listings()
    if alias != name and not _having("slug", name, queues):
        for address in (alias, _untagged(alias)):
            found = [each for each in _having("email_address", address, queues) if tenant_of(each) == source.tenant]
            if len(found) == 1:
                return found[0].id
    return _for_source(source, queues).id


def _for_source(source: Source, queues: list[Listing]) -> Listing:
    """Without exactly one, the source waits: a guess could show its mail to the wrong Agents."""
    # A relay branch's name cannot be an address.
    field, label = ("email_address", "e-mail address") if "@" in source.name else ("slug", "slug")
    found = _having(field, source.name, queues)
    if not found:
        raise TryLater(f"No Queue has the {label} {source.name}. Give it to one, and this mail will follow.")
    if len(found) > 1:
        slugs = " and ".join(queue.slug for queue in found)
        raise TryLater(f"The Queues {slugs} share the {label} {source.name}. Leave it on one of them.")
    queue = found[0]
    if tenant_of(queue) != source.tenant:
        raise TryLater(
            f"{source.name} and its Queue belong to different tenants, so reply tokens would not work. "
            f"Put {queue.slug!r}: {source.tenant!r} in the Django setting DESKINLET_HELPDESK_TENANTS."
        )
    return queue


def tenant_of(queue: Queue | Listing) -> str:
    tenants: dict[str, str] = getattr(settings, "DESKINLET_HELPDESK_TENANTS", {})
    return tenants.get(queue.slug, "")


def ignores(queue_id: int, address: str) -> bool:
    """As IgnoreEmail.test, but in any letter case, and without raising where a rule or a sender has no @."""
    local, _, domain = address.lower().rpartition("@")
    matching = {address.lower(), f"*@{domain}", f"{local}@*", "*@*"}
    rules = lookups.all_values(IgnoreEmail, "email_address", "queues")
    return any(rule.lower() in matching and its_queue in (None, queue_id) for rule, its_queue in rules)


def not_ours(addresses: Iterable[str]) -> list[str]:
    """Those that are no Queue's, with or without a +tag. Mail to one that is would come straight back."""
    ours = {_untagged(each.email_address) for each in _listings() if each.email_address}
    return [address for address in addresses if _untagged(address) not in ours]


def listed(field: str | None) -> list[str]:
    """The addresses in one of a Queue's comma-separated fields."""
    return [address for _, address in getaddresses((field or "").split(",")) if address]


def _listings() -> list[Listing]:
    return [Listing(*each) for each in lookups.all_values(Queue, *Listing._fields)]


def _having(field: str, value: str, queues: list[Listing]) -> list[Listing]:
    return [each for each in queues if (getattr(each, field) or "").lower() == value.lower()]


def _untagged(address: str) -> str:
    return _PLUS_TAG.sub("", address.lower())
