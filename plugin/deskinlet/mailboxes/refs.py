"""Notes in the ledger which mails a reader has listed. A `Ref` names one mail and its place, without its bytes."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass
from datetime import datetime, timedelta
from typing import Self

from deskinlet.arrival import SPAM_FLAGS
from deskinlet.ledger import Ledger, states
from deskinlet.ledger.mailboxes import MailboxLease
from deskinlet.ledger.tables import LIVE_PRIORITY, DeliveryRow, MailboxRow, SourceRow
from deskinlet.transports.reader import Filing, Known, Ref, UnreadFolder

# A start without --since is set by our clock. A provider dates mail by its own, and some time before it shows it.
INEXACT_START_SLACK = timedelta(hours=1)

TellApart = Callable[[Sequence[Ref], Mapping[str, Known]], Sequence[Ref]]


def earliest_live(mailbox: MailboxRow) -> datetime:
    """Return the earliest time of arrival for which a poll delivers a mail."""
    return mailbox.start if mailbox.exact_start else mailbox.start - INEXACT_START_SLACK


@dataclass(frozen=True)
class Seen:
    """What one page has shown, with one ref for each mail, and the rows that the ledger has for them."""

    added: list[Ref]
    moved: list[Ref]
    rows: dict[str, DeliveryRow]

    @classmethod
    def of(
        cls, ledger: Ledger, source: SourceRow, tell_apart: TellApart, added: Sequence[Ref], moved: Sequence[Ref] = ()
    ) -> Self:
        ids = {ref.id for ref in (*added, *moved)}
        rows = ledger.intake.known(source, ids) if ids else {}
        added = tell_apart(added, {id: Known(row.locator or "", row.digest) for id, row in rows.items()})
        if others := {ref.id for ref in added} - ids:
            rows |= ledger.intake.known(source, others)
        return cls(one_each(added), list(moved), rows)

    def sole_new_mail(self, mailbox: MailboxRow) -> Ref | None:
        """Return the page's mail if there is only one and it is new, which is how most mail comes."""
        is_sole = len(self.added) == 1 and not (self.moved or self.rows)
        return self.added[0] if is_sole and not _is_before_start(self.added[0], mailbox) else None


def record_changes(ledger: Ledger, lease: MailboxLease, seen: Seen, cursor: str | None) -> int:
    """Commit the ids on a page of changes, queue their fetches, and return how many are new.

    `cursor` is only kept as `next_cursor`. The poll moves on to it once the mail is fetched, and need not ask for the
    page again.
    """
    intake, source, listed = ledger.intake, lease.source, 0
    live = {"not_before": earliest_live(lease.mailbox), "scan_id": None}
    with intake.guarded(source):
        for ref in (*seen.added, *_left_by_scans(ledger, lease, seen)):
            if (row := seen.rows.get(ref.id)) is None and _is_before_start(ref, lease.mailbox):
                intake.pass_over(source, ref.id, columns_of(ref))
            elif row is None:
                listed += intake.list_id(source, ref.id, "live", live | columns_of(ref), LIVE_PRIORITY)
            elif ("sent" in ref.filed.flags and states.was_no_mail(row)) or (row.state == "gone" and ref.received_at):
                intake.relist(row, "live", live | columns_of(ref), LIVE_PRIORITY)
            else:
                follow_move(ledger, row, ref)
        for ref in seen.moved:
            follow_move(ledger, seen.rows.get(ref.id), ref)
        if scanned := [ref.id for ref in seen.added if ref.id in seen.rows and seen.rows[ref.id].scan_id]:
            ledger.mailboxes.promote(lease, scanned)
        ledger.mailboxes.write(lease, next_cursor=cursor)
    return listed


def _left_by_scans(ledger: Ledger, lease: MailboxLease, seen: Seen) -> list[Ref]:
    """Return the moved mail that arrived since the start and has no row, unless a scan may still list it.

    A poll counts on scans to find older mail. But a scan misses what lies in an unread folder at the time, so such mail
    is taken in when it is moved out of there.
    """
    known = seen.rows.keys() | {ref.id for ref in seen.added}
    unknown = (ref for ref in one_each(seen.moved) if ref.id not in known)
    lacking = [ref for ref in unknown if ref.received_at and not _is_before_start(ref, lease.mailbox)]
    scans = ledger.scans.unfinished(lease.source.id) if lacking else ()
    return [] if any(scan.kind != "audit" and scan.stage == "listing" for scan in scans) else lacking


def one_each(refs: Sequence[Ref]) -> list[Ref]:
    """Keep one ref for each mail. If it lies in several places, keep the best by `states.standing`."""
    best: dict[str, Ref] = {}
    for ref in refs:
        best[ref.id] = max(best.get(ref.id, ref), ref, key=lambda each: states.standing(each.filed.flags))
    return list(best.values())


def columns_of(ref: Ref) -> dict[str, object]:
    dated = {"received_at": ref.received_at} if ref.received_at else {}
    return {"locator": ref.locator or None, **dated, **(states.filed(*ref.filed) if ref.left is None else {})}


def unread_column(folders: Sequence[UnreadFolder]) -> str | None:
    return json.dumps([astuple(each) for each in folders]) if folders else None


def unread_folders_of(mailbox: MailboxRow) -> tuple[UnreadFolder, ...]:
    return tuple(UnreadFolder(*each) for each in json.loads(mailbox.unread_folders or "[]"))


def ref_of(row: DeliveryRow) -> Ref:
    return Ref(row.provider_id, row.locator or "", Filing(row.flag_set, row.label_set), received_at=row.received_at)


def follow_move(ledger: Ledger, row: DeliveryRow | None, ref: Ref) -> bool:
    """Record where a known mail lies now, and say whether that queued it for the host, as leaving Spam does."""
    if row is None:
        return False
    left = Filing(row.flag_set, row.label_set) if ref.left is None else ref.left
    filed = Filing((row.flag_set - left.flags) | ref.filed.flags, (row.label_set - left.labels) | ref.filed.labels)
    in_spam = not SPAM_FLAGS.isdisjoint(row.flag_set)

    # The first copy may still be there to be fetched, so one in a worse place does not replace it until that fails.
    is_worse = states.standing(filed.flags) < states.standing(row.flag_set)
    if ref.locator not in ("", row.locator) and not (is_worse and row.digest is None and not row.reason):
        ledger.intake.relocate(row, ref.locator)

    undecided = row.state != "stored" and (row.state != "suppressed" or states.is_kept_for_its_filing(row))
    if (in_spam and filed != (row.flag_set, row.label_set)) or (
        undecided and states.is_better_filed(filed.flags, row.flag_set)
    ):
        return ledger.intake.refile(row, *filed)
    return False


def _is_before_start(ref: Ref, mailbox: MailboxRow) -> bool:
    return ref.received_at is not None and ref.received_at < earliest_live(mailbox).replace(microsecond=0)
