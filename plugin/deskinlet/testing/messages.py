"""Mail for a host's tests: one message for a hook, or one mail through the whole pipeline."""

from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import UTC, datetime
from email.message import EmailMessage
from email.utils import parseaddr
from hashlib import sha256
from typing import Any
from uuid import uuid4

from deskinlet.arrival import Arrival
from deskinlet.errors import SetupError
from deskinlet.inlet import Inlet
from deskinlet.jobs.queue import Job
from deskinlet.ledger.records import Delivery
from deskinlet.ledger.tables import DeliveryRow, SourceRow
from deskinlet.mail import Names, Ours, delivered_to
from deskinlet.mail.kinds import KIND_OF_REPORT
from deskinlet.pipeline import messages
from deskinlet.transports.gmail.labels import filing
from deskinlet_hostapi import Address, InboundMessage, RawMessage, Source, SourceKind

MAILBOX = "support@example.com"


def make_message(data: bytes | EmailMessage | None = None, **fields: Any) -> InboundMessage:
    """Build the message that a hook would be given for the mail `data`, which by default is a plain question.

    Each keyword replaces a field. Fields that follow from it, as `reply_text` does from `text`, change with it.
    """
    provider_id = uuid4().hex
    raw = RawMessage(
        fields.pop("key", f"import-0000000000000000-{provider_id}"),
        source=fields.pop("source", Source(MAILBOX, kind="import")),
        provider_id=provider_id,
        received_at=fields.pop("received_at", datetime.now(UTC)),
        origin=fields.pop("origin", "live"),
        data=_question(provider_id) if data is None else bytes(data),
    )
    ours = Ours.of(Names((raw.source.name,)))
    mail, flags = messages.read_mail(raw, DeliveryRow(), SourceRow(kind=raw.source.kind), ours)
    message = messages.inbound_message(raw, flags, mail)
    for name in fields.keys() & {"author", "reply_address"}:
        fields[name] = _address(fields[name])
    for name in fields.keys() & {"to", "cc", "participants"}:
        fields[name] = tuple(map(_address, [fields[name]] if isinstance(fields[name], str) else fields[name]))
    if "text" in fields:
        fields.setdefault("reply_text", fields["text"])
    if report := fields.get("report"):
        fields.setdefault("kind", KIND_OF_REPORT[report.kind])
        fields.setdefault("may_auto_reply", False)
    if "author" in fields:
        fields.setdefault("reply_address", fields["author"])
    changed = replace(message, **fields)
    if fields.keys() & {"author", "reply_address", "to", "cc"}:
        everyone = (changed.author, changed.reply_address, *changed.to, *changed.cc)
        fields.setdefault("participants", tuple({each.address: each for each in everyone if each.address}.values()))
    if fields.keys() & {"to", "cc"}:
        readdressed = replace(mail, to=changed.to, cc=changed.cc, ours=ours)
        fields.setdefault("delivered_to", delivered_to(readdressed, sent=False))
    changed = replace(message, **fields)
    desk = filter(ours.for_mail(changed.delivered_to).is_desk, (each.address.lower() for each in changed.participants))
    return replace(changed, desk_addresses=frozenset(fields.get("desk_addresses", desk)))


def deliver(
    inlet: Inlet,
    data: bytes | EmailMessage,
    *,
    source: str = MAILBOX,
    tenant: str | None = None,
    kind: SourceKind = "import",
    labels: Iterable[str] = (),
) -> Delivery:
    """Take one live mail through the host's hooks at once, and return its delivery.

    The same bytes, given again, count as the same mail. If the test has a transaction open, this commits nothing and
    does not enter `host_context`.
    """
    mail = bytes(data)
    provider_id = sha256(mail).hexdigest()
    with ExitStack() as stack:
        if _in_test_transaction(inlet):
            stack.enter_context(inlet.host.context(supplied=True))
            stack.enter_context(inlet.ledger.bridge.joining())
        stack.enter_context(inlet.working())
        row = inlet.ledger.sources.ensure(kind, source, tenant)
        inlet.ledger.intake.accept(row, provider_id, Arrival(mail, *filing(labels)), "live")
        while inlet.jobs.run(Job("deliver", row.id)):
            pass
        return inlet.deliveries.get(row.key(provider_id))


def _in_test_transaction(inlet: Inlet) -> bool:
    # Leaving a host_context may close the very connection that holds the test's transaction.
    with inlet.host.context(supplied=True), suppress(SetupError, RuntimeError):
        return inlet.ledger.bridge.in_transaction()
    return False


def _address(value: Address | str) -> Address:
    if isinstance(value, Address):
        return value
    name, address = parseaddr(value)
    return Address(name, address=address)


def _question(unique: str) -> bytes:
    headers = f"From: Customer <customer@example.org>\nTo: {MAILBOX}\nSubject: A question\n"
    return f"{headers}Message-ID: <{unique}@example.org>\n\nCan you help?\n".encode()
