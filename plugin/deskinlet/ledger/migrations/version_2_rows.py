"""What version 2 keeps of each delivery, worked out from its row and, while they are kept, its bytes."""

import time
from collections import defaultdict
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

from deskinlet.ledger import hashes, words
from deskinlet.ledger.contents import described
from deskinlet.ledger.desks import names_of
from deskinlet.ledger.migrations.editor import Editor
from deskinlet.ledger.migrations.version_2_failures import Failure
from deskinlet.ledger.tables import to_stored
from deskinlet.mail import LimitExceeded, Ours, delivered_to, is_announcement
from deskinlet.mail.verdicts import RECEIVERS
from deskinlet.progress import Progress
from deskinlet.text import short_hash

BATCH = 1000
BATCH_SECONDS = 2

FLAGS = {"INBOX": "inbox", "SENT": "sent", "SPAM": "junk", "TRASH": "trash"}
OUR_REASONS = (
    *("own-message", "before-start", "draft", "chat", "scheduled"),
    *("adopted", "discarded", "committed-early", "erased"),
)


class Row(NamedTuple):
    id: int
    source_id: int
    provider_id: str
    state: str
    reason: str | None
    labels: str
    size: int | None
    digest: str | None
    error: str | None
    replayed: bool
    conversation_id: str | None
    author: str | None
    reply_address: str | None
    subject: str | None


class Source(NamedTuple):
    kind: str
    tenant: str
    ours: Ours


def convert_deliveries(editor: Editor, after: int, progress: Progress) -> int | None:
    query = f"SELECT {', '.join(Row._fields)} FROM deskinlet_delivery WHERE id > ? ORDER BY id LIMIT {BATCH}"
    if not (rows := [Row(*values) for values in editor.execute(query, after)]):
        return None
    told = "SELECT DISTINCT delivery_id FROM deskinlet_event WHERE delivery_id > ? AND delivery_id <= ? AND detail > ''"
    failed = {delivery_id for (delivery_id,) in editor.execute(told, after, rows[-1].id)}
    source_of, deadline = cache(partial(read_source, editor)), time.monotonic() + BATCH_SECONDS
    alike: dict[tuple[tuple[str, object], ...], list[str]] = defaultdict(list)
    found: list[tuple[int, str]] = []
    for row in rows:
        changes: dict[str, Any] = _from_row(row)
        if row.size is not None:
            changes |= _from_bytes(editor, row, source_of(row.source_id))
        if row.id in failed:
            changes |= _thin_out_failures(editor, row, changes.get("author_name"), changes.get("reply_name"))
        people = (changes.get("author_name"), row.author, changes.get("reply_name"), row.reply_address)
        found += ((row.id, word) for word in words.of_mail(row.subject, *people))
        alike[tuple(changes.items())].append(str(row.id))
        if time.monotonic() > deadline:
            break
    editor.insert_those_absent("deskinlet_word", ("delivery_id", "word"), found)
    alike.pop((), None)
    for columns, ids in alike.items():
        settings = ", ".join(f"{name} = ?" for name, _ in columns)
        editor.execute(
            f"UPDATE deskinlet_delivery SET {settings} WHERE id IN ({', '.join(ids)})", *dict(columns).values()
        )
    progress(row.id, editor.execute("SELECT MAX(id) FROM deskinlet_delivery")[0][0])
    return row.id


def _from_row(row: Row) -> dict[str, object]:
    flags = sorted(FLAGS[label] for label in row.labels.split() if label in FLAGS)
    changes: dict[str, object] = {"flags": " ".join(flags)} if flags else {}
    ours = "junk" in flags or "trash" in flags if row.reason == "spam" else row.reason in OUR_REASONS
    if row.state == "suppressed" and not ours:
        changes["vetoed"] = True
    if row.conversation_id and (new := hashes.conversation_hash(row.conversation_id)) != short_hash(
        row.conversation_id
    ):
        changes["conversation_hash"] = new
    return changes


def _thin_out_failures(editor: Editor, row: Row, *names: str | None) -> dict[str, object]:
    """One traceback stays for each distinct failure, and none where the bytes are gone."""
    purged = row.size is None and row.state in ("stored", "suppressed", "gone")
    events = "SELECT id, detail FROM deskinlet_event WHERE delivery_id = ? AND detail > '' ORDER BY id"
    told: dict[str, list[str]] = defaultdict(list)
    for event_id, detail in editor.execute(events, row.id):
        failure = Failure.of_traceback(detail).for_mail(row.subject, row.author, *names)
        cause = failure.cause
        kept = detail if failure.is_news(told[cause]) and not purged else None
        editor.execute("UPDATE deskinlet_event SET cause = ?, detail = ? WHERE id = ?", cause, kept, event_id)
        told[cause] += filter(None, [kept])
    return {"error": None} if purged else {"cause": cause} if row.error else {}


def _from_bytes(editor: Editor, row: Row, source: Source) -> dict[str, object]:
    chunks = editor.execute("SELECT data FROM deskinlet_chunk WHERE delivery_id = ? ORDER BY position", row.id)
    data = b"".join(chunk for (chunk,) in chunks)
    del chunks
    delivered = row.state == "stored" or row.replayed
    return _names_and_date(row, data, source) | (_from_delivered(editor, row, data, source) if delivered else {})


def _names_and_date(row: Row, data: bytes, source: Source) -> dict[str, object]:
    """A name goes only with its own address, which version 1 may have read otherwise, or not yet at all."""
    # It loads the parsers, which most commands do not need.
    from deskinlet.ledger.migrations.version_2_mail import summarize

    now = described(summarize(data, source.ours, RECEIVERS.get(source.kind)))
    return {
        "author_name": now["author_name"] if now["author"] == row.author else None,
        "reply_name": now["reply_name"] if now["reply_address"] == row.reply_address else None,
        "date": to_stored(now["date"]),
    }


def _from_delivered(editor: Editor, row: Row, data: bytes, source: Source) -> dict[str, object]:
    from deskinlet.ledger.migrations.version_2_mail import parse

    try:
        mail = parse(data, source.ours, RECEIVERS.get(source.kind))
    except LimitExceeded:
        return {}
    labels = row.labels.split()
    address = delivered_to(mail, sent="SENT" in labels and "INBOX" not in labels)
    mail = replace(mail, ours=source.ours.for_mail(address))
    if copy_hash := hashes.copy_hash(
        mail, source.tenant, row.provider_id if source.kind == "gmail" else None, row.digest
    ):
        editor.insert_if_absent("deskinlet_copy", copy_hash=copy_hash, position=row.id, delivery_id=row.id)
    if sibling_hash := hashes.sibling_hash(mail):
        editor.insert_if_absent("deskinlet_citation", message_hash=sibling_hash, delivery_id=row.id)
    # Version 1 knew an announcement only where the source's name said who we are.
    unlinked = {"participant_hashes": ""} if is_announcement(mail) else {}
    return {"delivered_to": address, "desk_in": mail.desk_in, **unlinked}


def read_source(editor: Editor, source_id: int) -> Source:
    ((kind, tenant),) = editor.execute("SELECT kind, tenant FROM deskinlet_source WHERE id = ?", source_id)
    rows: list[Any] = editor.execute("SELECT id, kind, name, renamed_to FROM deskinlet_source WHERE tenant = ?", tenant)
    names = {each_id: names_of(its_kind, name, renamed_to, None, None) for each_id, its_kind, name, renamed_to in rows}
    return Source(kind, tenant, Ours.of(names.pop(source_id), names.values(), mail_domain=editor.mail_domain))
