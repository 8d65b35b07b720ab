"""What was mailed, against what the desk's own tables hold. That the ledger says `stored` counts for nothing."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256

from deskinlet.demo.desk import Copy
from deskinlet.demo.stage import Stage
from deskinlet.ledger.records import Delivery

FAULTS = ("lost", "doubled", "misfiled", "stray")


@dataclass(frozen=True)
class Mailed:
    gmail_id: str
    data: bytes
    ticket: int | None = None
    """Where it must end up, if the demo knows."""


@dataclass(frozen=True)
class Account:
    mailed: int
    conversations: int
    fates: Counter[str]

    @property
    def adds_up(self) -> bool:
        return not any(self.fates[fault] for fault in FAULTS)


def draw_up(stage: Stage, mailed: Sequence[Mailed]) -> Account:
    copies = defaultdict(list)
    for copy in stage.desk.copies():
        copies[copy.gmail_id].append(copy)
    conversations = len({copy.ticket for each in copies.values() for copy in each})
    deliveries = {delivery.provider_id: delivery for delivery in stage.inlet.deliveries.list()}
    fates = Counter(_fate(stage, mail, copies.pop(mail.gmail_id, []), deliveries.get(mail.gmail_id)) for mail in mailed)
    fates["stray"] = len(copies)
    return Account(len(mailed), conversations, fates)


def _fate(stage: Stage, mail: Mailed, copies: list[Copy], delivery: Delivery | None) -> str:
    if len(copies) > 1:
        return "doubled"
    if copies and copies[0].digest == sha256(mail.data).hexdigest():
        return "stored" if mail.ticket in (None, copies[0].ticket) else "misfiled"
    if copies or delivery is None or delivery.state not in ("suppressed", "dead") or delivery.size is None:
        return "lost"
    return delivery.state if stage.inlet.deliveries.export(delivery.key) == mail.data else "lost"
