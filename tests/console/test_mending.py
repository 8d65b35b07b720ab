import pytest

from tests.console.operators import bury
from tests.letters import SUPPORT, letter
from tests.marks import on_every_database


@on_every_database
def test_dead_letters_are_grouped_and_one_cause_is_retried_alone(rig, desk, operator):
    bury(rig, *(letter(f"Mail {number}") for number in range(4)), reason="no queue\nfor <them>")
    bury(rig, letter("Other"), reason="too large")
    operator.open("/dead-letters")
    assert operator.texts(".cause h2") == ["no queue for <them> 4 mails", "too large 1 mail"]
    assert "queue" not in operator.form("Retry all")[0]
    operator.follow("See all 4")
    assert len(operator.texts(".subject")) == 4
    operator.open("/dead-letters")
    assert "4 dead letters will be tried again" in operator.press("Retry all")
    rig.work()
    assert rig.states() == ["stored"] * 4 + ["dead"]
    assert len(desk.subjects()) == 4


def test_cause_without_words_is_still_retried_alone(rig, operator):
    bury(rig, letter(), letter(), reason="")
    bury(rig, letter())
    operator.open("/dead-letters")
    operator.press("Retry all")
    assert rig.states() == ["accepted", "accepted", "dead"]


def test_discard_asks_first_and_release_undoes_it(rig, desk, operator):
    [key] = bury(rig, letter("Stuck"))
    operator.open(f"/messages/{key}")
    assert "Discard this mail? Stuck" in operator.press("Discard")
    assert rig.states() == ["dead"]
    assert "an operator discarded it" in operator.press("Discard")
    assert "Release this mail?" in operator.press("Release")
    assert rig.states() == ["discarded"]
    operator.press("Release")
    rig.work()
    assert desk.subjects() == ["Stuck"]


def test_discarding_a_cause_asks_again_if_more_mail_has_died_of_it(rig, operator):
    bury(rig, letter())
    operator.open("/dead-letters")
    assert "Discard 1 dead letter?" in operator.press("Discard all")
    bury(rig, letter())
    assert "Discard 2 dead letters?" in operator.press("Discard all")
    assert rig.states() == ["dead"] * 2
    assert "2 dead letters discarded" in operator.press("Discard all")
    assert rig.states() == ["discarded"] * 2


@pytest.mark.parametrize("path", ["/messages/{}", "/dead-letters"])
def test_retry_that_could_double_a_mail_asks_first(rig, desk, operator, path):
    desk.on["store_conversation"] = lambda *_: desk.sql("COMMIT")
    [key] = rig.accept(letter())
    rig.work()
    operator.open(path.format(key))
    assert "would get it twice" in operator.press("Retry")
    assert rig.states() == ["dead"]
    operator.press("Retry")
    assert rig.states() == ["accepted"]


def test_button_on_a_stale_page_changes_nothing_and_says_why(rig, desk, operator):
    [key] = bury(rig, letter())
    operator.open(f"/messages/{key}")
    rig.deliveries.retry(key)
    rig.work()
    assert "This delivery is stored" in operator.press("Retry", 409)
    rig.work()
    assert len(desk.subjects()) == 1


def test_mailbox_is_paused_and_resumed(rig, box, desk, operator):
    operator.open()
    operator.follow(SUPPORT)
    assert "paused by an operator" in operator.press("Pause")
    box.receive(letter("Meanwhile"))
    rig.work()
    assert desk.subjects() == []
    operator.press("Resume")
    rig.work()
    assert desk.subjects() == ["Meanwhile"]


def test_rebaseline_shows_the_gap_first_and_leaves_the_fetching_to_a_worker(rig, box, desk, operator):
    box.receive(letter("In the gap"))
    box.expire_history()
    rig.work(10)
    assert "history expired" in operator.open("/source", name=SUPPORT)
    assert "The ledger lacks 1." in operator.press("Rebaseline")
    assert rig.mailboxes.get(SUPPORT).state == "paused"
    operator.press("Rebaseline")
    assert desk.subjects() == []
    rig.work_for(4)
    assert desk.subjects() == ["In the gap"]
    assert rig.problems() == []
