"""What was mailed, against what the desk's own tables hold. That the ledger says `stored` counts for nothing."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256

from deskinlet.demo.desk import Handover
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
    handovers = defaultdict(list)
    for handover in stage.desk.handovers():
        handovers[handover.gmail_id].append(handover)
    conversations = len({handover.ticket for each in handovers.values() for handover in each})
    deliveries = {delivery.provider_id: delivery for delivery in stage.inlet.deliveries.list()}
    fates = Counter(
        _fate(stage, mail, handovers.pop(mail.gmail_id, []), deliveries.get(mail.gmail_id)) for mail in mailed
    )
    fates["stray"] = len(handovers)
    return Account(len(mailed), conversations, fates)


def _fate(stage: Stage, mail: Mailed, handovers: list[Handover], delivery: Delivery | None) -> str:
    if len(handovers) > 1:
        return "doubled"
    if handovers and handovers[0].digest == sha256(mail.data).hexdigest():
        return "stored" if mail.ticket in (None, handovers[0].ticket) else "misfiled"
    if handovers or delivery is None or delivery.state not in ("suppressed", "dead") or delivery.size is None:
        return "lost"
    return delivery.state if stage.inlet.deliveries.export(delivery.key) == mail.data else "lost"
