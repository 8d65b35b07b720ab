"""From version 1 to 2. It names tables and columns by itself, since the models will move on."""

from deskinlet.ledger.migrations.editor import Editor, Step, at_once
from deskinlet.ledger.migrations.version_2_rows import convert_deliveries

DELIVERY = "deskinlet_delivery"


def rename_columns(editor: Editor) -> None:
    for index in ("message_print", "conversation_print", "source_id_state_turn_due_at_received_at_id"):
        editor.drop_index(DELIVERY, f"{DELIVERY}_{index}")
    editor.rename_column(DELIVERY, "turn", "priority")
    editor.rename_column(DELIVERY, "message_print", "message_hash")
    editor.rename_column(DELIVERY, "conversation_print", "conversation_hash")
    editor.rename_column(DELIVERY, "participant_prints", "participant_hashes")
    editor.rename_column(DELIVERY, "reply_to_prints", "reply_to_hashes")
    editor.rename_column("deskinlet_mailbox", "history_cursor", "cursor")
    editor.rename_table("deskinlet_chore", "deskinlet_periodic")
    editor.rename_column("deskinlet_citation", "message_print", "message_hash")


def add_columns(editor: Editor) -> None:
    editor.add_column(DELIVERY, "flags", "VARCHAR(32)", "''")
    editor.add_column(DELIVERY, "vetoed", "BOOL", "FALSE")
    editor.add_column(DELIVERY, "cause", "VARCHAR(24)")
    editor.add_column(DELIVERY, "envelope", "VARCHAR(320)")
    editor.add_column(DELIVERY, "delivered_to", "VARCHAR(320)")
    editor.add_column(DELIVERY, "desk_in", "VARCHAR(2)")
    editor.add_column(DELIVERY, "outgoing", "BOOL", "FALSE")
    editor.add_column(DELIVERY, "private", "VARCHAR(8)")
    editor.add_column(DELIVERY, "verdicts", "VARCHAR(64)")
    editor.add_column(DELIVERY, "author_name", "TEXT")
    editor.add_column(DELIVERY, "reply_name", "TEXT")
    editor.add_column(DELIVERY, "date", "BIGINT")
    editor.add_column(DELIVERY, "waits_renewed", "INTEGER", "0")
    editor.add_column("deskinlet_source", "served_at", "BIGINT")
    editor.add_column("deskinlet_source", "deleting", "BOOL", "FALSE")
    editor.add_column(DELIVERY, "locator", "TEXT")
    editor.add_column("deskinlet_mailbox", "next_cursor", "LONG_TEXT")
    editor.add_column("deskinlet_source", "trusted_server", "VARCHAR(255)")
    editor.add_column("deskinlet_source", "ours", "TEXT")
    editor.add_column("deskinlet_event", "cause", "VARCHAR(24)")
    editor.add_column("deskinlet_source", "failing_since", "BIGINT")
    editor.add_column("deskinlet_source", "probing", "BOOL", "FALSE")
    editor.add_column("deskinlet_mailbox", "scheduled_at", "BIGINT")


def add_connect_options(editor: Editor) -> None:
    editor.add_column("deskinlet_mailbox", "connect_options", "TEXT")
    # Sealed, a refresh token of at most 512 bytes is shorter than this, and any private key is longer.
    delegated = "LENGTH(credentials) > 1000"
    editor.execute(f"UPDATE deskinlet_mailbox SET connect_options = '--service-account KEY.json' WHERE {delegated}")


def widen_columns(editor: Editor) -> None:
    editor.widen_column("deskinlet_source", "kind", "VARCHAR(16)", null=False)
    editor.widen_column("deskinlet_mailbox", "cursor", "LONG_TEXT", null=False)
    editor.widen_column("deskinlet_scan", "head", "LONG_TEXT", null=True)
    editor.widen_column("deskinlet_scan", "page_token", "LONG_TEXT", null=True)


def add_tables(editor: Editor) -> None:
    number, conversation = "INTEGER NOT NULL" if editor.sql.is_sqlite else "BIGINT NOT NULL", "VARCHAR(64) NOT NULL"
    tenant = {"tenant": "VARCHAR(255) NOT NULL"}
    copy = {"copy_hash": "VARCHAR(32) NOT NULL", "position": number}
    editor.add_table("deskinlet_copy", copy | {"delivery_id": number, "bound_for": "VARCHAR(64)"}, key=[*copy])
    redirect = tenant | {"old_id": conversation, "source_id": number, "person": "VARCHAR(24) NOT NULL"}
    editor.add_table("deskinlet_redirect", redirect | {"new_id": conversation}, key=[*redirect])
    recipient = tenant | {"address": "VARCHAR(320) NOT NULL"}
    editor.add_table("deskinlet_recipient", recipient, key=[*recipient])
    word = {"delivery_id": number, "word": f"{editor.types['WORD']} NOT NULL"}
    editor.add_table("deskinlet_word", word, key=[*word])
    editor.add_table("deskinlet_deletedtenant", {"name_hash": "VARCHAR(64) NOT NULL"}, key=["name_hash"])


def copy_redirects(editor: Editor) -> None:
    if editor.has_table("deskinlet_successor"):
        editor.execute("DELETE FROM deskinlet_redirect")
        editor.execute(
            "INSERT INTO deskinlet_redirect (tenant, old_id, source_id, person, new_id) "
            "SELECT tenant, old_id, 0, '', new_id FROM deskinlet_successor"
        )
        editor.drop_table("deskinlet_successor")


def add_indexes(editor: Editor) -> None:
    editor.add_index(DELIVERY, "message_hash")
    editor.add_index(DELIVERY, "conversation_hash")
    editor.add_index(DELIVERY, "source_id", "state", "priority", "due_at", "received_at", "id")
    editor.add_index("deskinlet_source", "tenant")
    editor.add_index("deskinlet_mailbox", "state", "pause_reason")
    editor.add_index("deskinlet_mailbox", "state", "blocked", "failing_since")
    editor.add_index("deskinlet_mailbox", "state", "watch_expires_at", "renew_at")
    editor.add_index("deskinlet_mailbox", "state", "unpushed_since")
    editor.add_index("deskinlet_mailbox", "state", "last_audit_found")
    editor.add_index("deskinlet_tally", "name", "hour")
    editor.add_index("deskinlet_copy", "delivery_id")
    editor.add_index("deskinlet_word", "word", "delivery_id")


STEPS: tuple[Step, ...] = (
    at_once(rename_columns),
    at_once(add_columns),
    at_once(add_connect_options),
    at_once(widen_columns),
    at_once(add_tables),
    at_once(copy_redirects),
    convert_deliveries,
    at_once(add_indexes),
)
