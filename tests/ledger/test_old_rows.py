"""What the migration works out for each old delivery. It is the same on every database."""

from deskinlet.ledger.migrations import version_2_rows
from deskinlet.testing import deliver
from deskinlet.text import short_hash
from tests.ledger import test_migrations
from tests.letters import SUPPORT, letter
from tests.pipeline.test_copies import TRACE, dated

old = test_migrations.old


def test_a_batch_that_runs_out_of_time_skips_no_mail(old, monkeypatch):
    old.add_one_of_each().migrate()
    unhurried = old.rows()
    monkeypatch.setattr(version_2_rows, "BATCH_SECONDS", -1)

    old.afresh().migrate()

    assert old.rows() == unhurried


def test_old_spam_is_told_from_trash_and_from_what_the_host_called_spam(old):
    for label in ("SPAM", "TRASH", "INBOX"):
        spam = "UPDATE deskinlet_delivery SET state = 'suppressed', reason = 'spam', labels = %s WHERE digest = %s"
        old.sql(spam, label, old.add_stored(dated(label)))

    old.migrate()

    found = {each.subject: (each.shown_reason, each.vetoed) for each in old.rig.deliveries.list()[:3]}
    assert found == {"SPAM": ("spam", False), "TRASH": ("trash", False), "INBOX": ("spam", True)}


def test_old_mail_is_found_by_its_conversations_number_and_gets_no_name_of_another_address(old):
    digest, ticket = old.add_stored(letter(author="Eve <eve@example.net>")), "8-5d41402abc4b2a76"
    placed = "UPDATE deskinlet_delivery SET conversation_id = %s, conversation_print = %s WHERE digest = %s"
    old.sql(placed, ticket, short_hash(ticket), digest)

    old.migrate()

    (found,) = old.rig.deliveries.list(conversation="8")
    assert (found.author, found.author_name) == ("customer@example.org", None)


def test_a_copy_of_old_mail_whose_replay_failed_is_a_duplicate(old):
    replayed = "UPDATE deskinlet_delivery SET state = 'dead', replayed = TRUE WHERE digest = %s"
    old.sql(replayed, old.add_stored(dated("Kept")))
    old.migrate()

    assert deliver(old.rig.inlet, TRACE + dated("Kept"), source=SUPPORT, kind="gmail").reason == "duplicate"


def test_a_second_answer_to_an_unknown_mail_joins_the_one_that_version_1_stored(old):
    ticket = old.add_stored(letter("Re: Offer", cites=["elsewhere"]), old.add_import("old"))
    people = "UPDATE deskinlet_delivery SET participant_prints = %s WHERE digest = %s"
    old.sql(people, short_hash("customer@example.org"), ticket)
    old.migrate()

    second = deliver(old.rig.inlet, letter("Re: Offer", cites=["elsewhere"]), source="old", kind="import")

    assert second.conversation_id == ticket
