"""Which Queue takes a source's mail, and what that Queue says about it."""

from django.conf import settings
from django.db.models import QuerySet
from helpdesk.models import IgnoreEmail, Queue

from deskinlet_hostapi import Source, TryLater


def for_source(source: Source, among: QuerySet) -> Queue:
    """Without exactly one, the source waits: a guess could show its mail to the wrong Agents."""
    # A relay branch's name cannot be an address.
    field, label = ("email_address", "e-mail address") if "@" in source.name else ("slug", "slug")
    found = list(among.filter(**{f"{field}__iexact": source.name}).order_by())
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


def tenant_of(queue: Queue) -> str:
    tenants: dict[str, str] = getattr(settings, "DESKINLET_HELPDESK_TENANTS", {})
    return tenants.get(queue.slug, "")


def ignores(queue: Queue, address: str) -> bool:
    """As IgnoreEmail.test, but in any letter case, and without raising where a rule or a sender has no @."""
    local, _, domain = address.lower().rpartition("@")
    matching = {address.lower(), f"*@{domain}", f"{local}@*", "*@*"}
    rules = IgnoreEmail.objects.values_list("email_address", "queues")
    return any(rule.lower() in matching and queue_id in (None, queue.pk) for rule, queue_id in rules)


def addresses() -> set[str]:
    """Every Queue's own address. Mail to one would come straight back."""
    return {address.lower() for address in Queue.objects.order_by().values_list("email_address", flat=True) if address}


def listed(field: str | None) -> list[str]:
    """The addresses in one of a Queue's comma-separated fields."""
    return [address.strip() for address in (field or "").split(",") if address.strip()]
