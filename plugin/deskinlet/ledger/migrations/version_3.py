"""From version 2 to 3. It names tables and columns by itself, since the models will move on."""

import time
from contextlib import suppress
from functools import cache, partial

from deskinlet.ledger import hashes, words
from deskinlet.ledger.contents import described
from deskinlet.ledger.migrations.editor import Editor, Step, at_once
from deskinlet.ledger.migrations.version_2_rows import read_source
from deskinlet.ledger.migrations.version_3_causes import forget_sums, give_errors_their_causes
from deskinlet.ledger.migrations.version_3_replies import add_indexes_of_replies, add_replies
from deskinlet.ledger.tables import to_stored
from deskinlet.mail import LimitExceeded, parse, summarize
from deskinlet.mail.verdicts import RECEIVERS
from deskinlet.progress import Progress

DELIVERY, MAILBOX, SOURCE, WORK = (f"deskinlet_{name}" for name in ("delivery", "mailbox", "source", "work"))
BATCH = 1000
BATCH_SECONDS = 2
OF_THE_QUEUE = ("priority", "queued_at", "due_at", "claim", "failures", "lapses", "failing_since", "held_since")
NO_SOURCE = f"source_id > 0 AND source_id NOT IN (SELECT id FROM {SOURCE})"


def add_columns(editor: Editor) -> None:
    editor.add_column(DELIVERY, "erased", "BOOL", "FALSE")
    editor.add_column(DELIVERY, "trace", "VARCHAR(24)")
    editor.add_column(DELIVERY, "resent_at", "BIGINT")
    editor.add_column(SOURCE, "has_erased", "BOOL", "FALSE")
    editor.add_column(MAILBOX, "incomplete_since", "BIGINT")
    editor.add_column(MAILBOX, "unread_folders", "LONG_TEXT")
    editor.add_column(MAILBOX, "may_modify", "BOOL", "FALSE")
    editor.add_column(MAILBOX, "largest_reply", "BIGINT")
    editor.add_column(SOURCE, "tidy_action", "VARCHAR(16)")
    editor.add_column(SOURCE, "tidy_folder", "TEXT")
    editor.add_column(SOURCE, "tidy_after", "BIGINT")
    editor.add_column(DELIVERY, "tidied", "VARCHAR(32)", "''")


def add_queue(editor: Editor) -> None:
    number, moment = f"{editor.types['BIGINT']} NOT NULL", editor.types["BIGINT"]
    key = {"kind": "VARCHAR(16) NOT NULL", "subject_id": number}
    columns = {
        **dict.fromkeys(("source_id", "priority", "position", "queued_at", "due_at"), number),
        "claim": "VARCHAR(32)",
        **dict.fromkeys(("attempts", "lapses", "failures"), "INTEGER NOT NULL"),
        **dict.fromkeys(("failing_since", "held_since", "failed_at", "passed_at"), moment),
        "begun": f"{editor.types['BOOL']} NOT NULL DEFAULT FALSE",
    }
    editor.add_table(WORK, key | columns, key=[*key])


def add_duties(editor: Editor) -> None:
    number, moment = f"{editor.types['BIGINT']} NOT NULL", editor.types["BIGINT"]
    key = {"kind": "VARCHAR(16) NOT NULL", "source_id": number}
    columns = {"lease": "VARCHAR(32)", "free_at": number, "failures": "INTEGER NOT NULL", "error": "TEXT"}
    editor.add_table("deskinlet_duty", key | columns | {"failing_since": moment}, key=[*key])


def remove_deliveries_without_source(editor: Editor, after: int, progress: Progress) -> int | None:
    """An import could go on writing after its tenant was deleted, and the next source could inherit that mail."""
    query = f"SELECT id FROM {DELIVERY} WHERE id > ? AND {NO_SOURCE} ORDER BY id LIMIT {BATCH}"
    if not (ids := [id for (id,) in editor.execute(query, after)]):
        return None
    listed = ", ".join(map(str, ids))
    for table in ("chunk", "event", "citation", "word", "copy"):
        editor.execute(f"DELETE FROM deskinlet_{table} WHERE delivery_id IN ({listed})")
    editor.execute(f"DELETE FROM {DELIVERY} WHERE id IN ({listed})")
    return int(ids[-1])


def remove_records_without_source(editor: Editor) -> None:
    for table in ("mailbox", "scan", "branch", "tally", "alert", "redirect"):
        editor.execute(f"DELETE FROM deskinlet_{table} WHERE {NO_SOURCE}")
    editor.execute(f"DELETE FROM deskinlet_recipient WHERE tenant NOT IN (SELECT tenant FROM {SOURCE})")


def fill_queue(editor: Editor) -> None:
    """Waiting, failing and held mail keeps its counts and its times. Dead mail is settled, and needs no row."""
    editor.execute(f"DELETE FROM {WORK}")
    kept = "priority, queued_at, claim, attempts, lapses, failures, failing_since, held_since"
    editor.execute(
        f'INSERT INTO {WORK} (kind, subject_id, source_id, "position", due_at, failed_at, {kept}) '
        "SELECT CASE WHEN state = 'listed' THEN 'fetch' ELSE 'deliver' END, id, source_id, received_at, "
        f"COALESCE(due_at, queued_at), COALESCE(failing_since, held_since), {kept} "
        f"FROM {DELIVERY} WHERE state IN ('listed', 'accepted')"
    )


def mark_erased(editor: Editor) -> None:
    told = "SELECT delivery_id FROM deskinlet_event WHERE kind = 'erased'"
    editor.execute(f"UPDATE {DELIVERY} SET erased = TRUE WHERE id IN ({told})")


def read_headers(editor: Editor, after: int, progress: Progress) -> int | None:
    """Note of each mail that waits, is dead or was never read what the intake now notes at once."""
    unread = "size IS NOT NULL AND (state IN ('accepted', 'dead') OR author IS NULL)"
    query = f"SELECT id, source_id, author FROM {DELIVERY} WHERE id > ? AND {unread} ORDER BY id LIMIT {BATCH}"
    if not (rows := editor.execute(query, after)):
        return None
    source_of, deadline = cache(partial(read_source, editor)), time.monotonic() + BATCH_SECONDS
    for id, source_id, author in rows:
        opening = editor.execute('SELECT data FROM deskinlet_chunk WHERE delivery_id = ? AND "position" = 0', id)
        source = source_of(source_id)
        mail = summarize(
            bytes(opening[0][0]) if opening else b"", ours=source.ours, receiver=RECEIVERS.get(source.kind)
        )
        columns = described(mail) if author is None else {"trace": mail.trace, "resent_at": mail.resent_at}
        settings = ", ".join(f'"{name}" = ?' for name in columns)
        editor.execute(f"UPDATE {DELIVERY} SET {settings} WHERE id = ?", *map(to_stored, columns.values()), id)
        cited = [(id, each) for each in hashes.cited_hashes(mail)]
        editor.insert_those_absent("deskinlet_citation", ("delivery_id", "message_hash"), cited)
        if author is None:
            found = [(id, each) for each in words.of_summary(mail)]
            editor.insert_those_absent("deskinlet_word", ("delivery_id", "word"), found)
        if time.monotonic() > deadline:
            break
    return int(id)


def hash_copies_again(editor: Editor, after: int, progress: Progress) -> int | None:
    """Let a copy still find a mail whose mislabelled headers are read otherwise than version 2 read them."""
    query = (
        f"SELECT DISTINCT id, source_id FROM {DELIVERY} JOIN deskinlet_copy ON delivery_id = id "
        f"WHERE id > ? AND size IS NOT NULL ORDER BY id LIMIT {BATCH}"
    )
    if not (rows := editor.execute(query, after)):
        return None
    source_of, deadline = cache(partial(read_source, editor)), time.monotonic() + BATCH_SECONDS
    if after:  # One batch is over too soon to be worth showing.
        progress(after, editor.execute(f"SELECT MAX(id) FROM {DELIVERY}")[0][0])
    for id, source_id in rows:
        chunks = editor.execute('SELECT data FROM deskinlet_chunk WHERE delivery_id = ? ORDER BY "position"', id)
        data, source = b"".join(chunk for (chunk,) in chunks), source_of(source_id)
        del chunks
        with suppress(LimitExceeded):
            if b"=?" in data or b"*=" in data or not data.isascii():
                mail = parse(data, key="", ours=source.ours, receiver=RECEIVERS.get(source.kind))
                if copy_hash := hashes.copy_hash(mail, source.tenant, None, None):
                    _add_copy(editor, id, copy_hash)
        if time.monotonic() > deadline:
            break
    return int(id)


def _add_copy(editor: Editor, delivery_id: int, copy_hash: str) -> None:
    known = editor.execute('SELECT "position", delivery_id FROM deskinlet_copy WHERE copy_hash = ?', copy_hash)
    if all(each != delivery_id for _, each in known):
        position = max((position + 1 for position, _ in known), default=0)
        editor.insert_if_absent("deskinlet_copy", copy_hash=copy_hash, position=position, delivery_id=delivery_id)


def drop_indexes(editor: Editor) -> None:
    for name in ("state_due_at", "source_id_state_priority_due_at_received_at_id", "conversation_hash", "purge_from"):
        editor.drop_index(DELIVERY, f"{DELIVERY}_{name}"[:63])
    for name in ("address", "state_blocked_failing_since"):  # The first was unique.
        editor.drop_index(MAILBOX, f"{MAILBOX}_{name}")


def drop_columns(editor: Editor) -> None:
    editor.drop_columns(DELIVERY, *OF_THE_QUEUE, "waits_renewed")
    editor.drop_columns(SOURCE, "failing_since", "probing")
    editor.drop_columns("deskinlet_scan")


def drop_rowids(editor: Editor) -> None:
    for table in (WORK, "deskinlet_copy"):
        editor.drop_rowid(table)


def add_indexes(editor: Editor) -> None:
    editor.add_index(WORK, "kind", "source_id", "priority", "position", "subject_id")
    editor.add_index(DELIVERY, "conversation_hash", "received_at", sparse=True)
    editor.add_index(DELIVERY, "purge_from", sparse=True)
    editor.add_index(SOURCE, "tidy_action")
    editor.add_index(MAILBOX, "address")
    editor.add_index(MAILBOX, "state", "scheduled_at")
    editor.add_index(MAILBOX, "state", "failing_since")


STEPS: tuple[Step, ...] = (
    at_once(add_columns),
    at_once(add_queue),
    at_once(add_duties),
    at_once(add_replies),
    at_once(add_indexes_of_replies),
    remove_deliveries_without_source,
    at_once(remove_records_without_source),
    at_once(fill_queue),
    at_once(mark_erased),
    read_headers,
    hash_copies_again,
    give_errors_their_causes,
    at_once(forget_sums),
    at_once(drop_indexes),
    at_once(drop_columns),
    at_once(drop_rowids),
    at_once(add_indexes),
)
