from threading import Event

import pytest

from deskinlet.transports.gmail.reader import GmailReader
from deskinlet.web.console import actions
from deskinlet_hostapi import DeadLetter
from tests.console.operators import bury
from tests.letters import SUPPORT, letter
from tests.marks import on_every_database


@on_every_database
def test_dead_letters_are_grouped_and_one_cause_is_retried_alone(rig, desk, operator):
    bury(rig, *(letter(f"Mail {number}") for number in range(4)), reason="no queue\nfor <them>")
    bury(rig, letter("Other"), reason="too large", elsewhere=True)
    operator.open("/dead-letters")
    assert operator.texts(".cause h2") == ["no queue for <them> 4 mails", "too large 1 mail"]
    assert "queue" not in operator.form("Retry all")[0]
    operator.follow("See all 4")
    assert len(operator.texts(".subject")) == 4
    operator.open("/dead-letters")
    assert "4 dead letters went back into the queue" in operator.press("Retry all")
    rig.work()
    assert rig.states() == ["stored"] * 4 + ["dead"]
    assert len(desk.subjects()) == 4


def test_cause_without_words_is_still_retried_alone(rig, operator):
    bury(rig, letter(), letter(), reason="")
    bury(rig, letter())
    operator.open("/dead-letters")
    operator.press("Retry these")
    assert rig.states() == ["accepted", "accepted", "dead"]


def test_group_lists_its_commonest_causes_on_the_page_and_in_the_question(rig, operator):
    bury(rig, letter(), letter(), reason='refused: "quota exceeded"')
    for number in range(6):
        bury(rig, letter(), reason=f"order {number}")
    assert "2 more mails with 2 other errors" in operator.open("/dead-letters")
    assert (operator.texts(".cause h2"), len(operator.texts(".cause pre"))) == (["DeadLetter 8 mails"], 5)

    page = operator.press("Discard all")

    assert "Discard 8 dead letters? They failed with 7 different errors" in page and "2 more mails" in page
    assert [text.split()[0] for text in operator.texts("blockquote")] == ["2", "1", "1", "1", "1"]
    assert "quota exceeded" in operator.texts("blockquote")[0]
    assert "8 dead letters discarded" in operator.press("Discard all")


def test_releasing_a_duplicate_warns_that_the_desk_has_it(rig, operator):
    mail = letter(Date="Mon, 2 Mar 2026 10:00:00 +0100")
    first, copy = (rig.accept(mail, source=source)[0] for source in ("one", "other"))
    rig.work()
    conversation = rig.deliveries.get(first).conversation_id
    operator.open(f"/messages/{copy}")

    assert f"already has this mail, in conversation {conversation}" in operator.press("Release")
    assert rig.states() == ["stored", "duplicate"]
    assert "will get it twice" in rig.cli("deliveries", "release", copy).stderr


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
    assert "Stored in a new conversation" in operator.press("Retry")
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


def fail_with(desk, key="priority"):
    desk.on["store_conversation"] = lambda message, _: {}[key or message.subject]


def test_errors_of_one_class_are_causes_of_their_own(rig, desk, operator):
    fail_with(desk, None)
    rig.accept(letter("priority"), letter("priority"), letter("list_id"))
    rig.work()
    for _ in range(8):
        rig.work(days=1)
    operator.open("/dead-letters")
    assert operator.texts(".cause pre") == ["KeyError: 'priority'", "KeyError: 'list_id'"]
    assert "KeyError: 'list_id'" not in operator.press("Discard these")
    assert operator.texts("blockquote") == ["2 mails KeyError: 'priority'"]
    operator.press("Discard all")
    assert rig.states() == ["discarded", "discarded", "dead"]


@pytest.mark.parametrize(
    ("path", "labels", "state", "notice"),
    [
        ("/messages/{}", ["Discard", "Discard"], "discarded", "Discarded."),
        ("/messages/{}", ["Discard", "Discard", "Release", "Release"], "accepted", "Released."),
        ("/dead-letters", ["Retry all"], "accepted", "No dead letter of that cause is left."),
        ("/dead-letters", ["Discard all", "Discard all"], "discarded", "No dead letter of that cause is left."),
    ],
)
def test_second_click_and_way_back_end_on_a_true_page(rig, operator, path, labels, state, notice):
    [key] = bury(rig, letter())
    operator.open(path.format(key))
    for label in labels[:-1]:
        operator.press(label)
    action, fields = operator.form(labels[-1])
    operator.client.post(action, data=fields)

    operator.press(labels[-1])

    assert (operator.texts("[role=status]"), rig.states()) == ([notice], [state])
    assert operator.client.get(action, follow_redirects=True).status_code == 200


def test_address_of_every_button_is_a_page_that_only_asks(rig, box, operator):
    [key] = bury(rig, letter())
    for path, label in ((f"/messages/{key}", "Retry"), ("/dead-letters", "Retry all"), ("/source", "Pause")):
        operator.open(path, name=SUPPORT)
        assert "Are you sure?" in operator.client.get(operator.form(label)[0]).text
    assert (rig.states(), rig.mailboxes.get(SUPPORT).state) == (["dead"], "active")


def test_mail_that_was_never_fetched_is_released_after_its_discard(rig, box, desk, operator):
    rig.gmail.fail("messages.get", "backend-error", times=None)
    box.receive(letter("Unfetched"))
    rig.work()
    operator.open(f"/messages/{rig.deliveries.list(state='listed')[0].key}")
    assert "while the mailbox still has it" in operator.press("Discard")
    for label in ("Discard", "Release", "Release"):
        operator.press(label)
    rig.gmail.heal()
    rig.work(60)
    assert desk.subjects() == ["Unfetched"]


def test_purged_spam_is_offered_for_release_only_if_it_can_be_fetched(rig, box, operator):
    box.receive(letter(), labels=["SPAM"])
    pushed = rig.inlet.accept(letter(), spam=True).key
    for days in (0, 30, 1):
        rig.work(days=days)
    [fetched] = rig.deliveries.list(source=SUPPORT)
    assert fetched.size is None
    assert "Release" in operator.open(f"/messages/{fetched.key}")
    assert "Releas" not in operator.open(f"/messages/{pushed}")


@on_every_database
def test_failing_host_is_named_at_once_and_once_for_all_sources(rig, desk, operator):
    [key] = bury(rig, letter("First"))
    fail_with(desk)
    operator.open("/dead-letters")
    operator.press("Retry all")
    rig.accept(letter(), source="other")
    rig.work()
    assert "There are none" not in operator.open("/dead-letters")
    for minutes in (0, 20):
        rig.work(minutes=minutes)
        assert "1 thing to look at" in operator.open()
        assert operator.texts(".problems pre") == ["KeyError: 'priority'"]
        assert "2 mails of 2 sources" in operator.texts(".problems")[0]
    assert key in operator.follow("The first of them")


def test_failing_host_with_more_causes_than_are_shown_says_so(rig, desk, operator):
    fail_with(desk, key=None)
    for name in "abcde":
        rig.accept(letter(name), source=name)
    rig.work()
    assert "other ways" not in operator.open() + rig.cli("status").stdout
    rig.accept(letter("f"))
    rig.work()
    assert "other ways" in operator.open() and "other ways" in rig.cli("status").stdout
    assert len(operator.texts(".problems pre")) == 5
    operator.follow("All waiting mail")
    assert len(operator.texts(".subject")) == 6


def test_retry_all_does_not_sound_as_if_the_host_had_taken_the_mail(rig, operator):
    bury(rig, letter(), letter())
    operator.open("/dead-letters")
    page = operator.press("Retry all")
    assert "There are none" not in page and "2 mails still waiting" in page
    assert "All is well" not in operator.open()
    rig.work()
    assert "There are none" in operator.open("/dead-letters")
    assert "All is well" in operator.open()


def test_worst_trouble_comes_first_and_each_state_has_its_own_badge(rig, gmail, operator):
    for number in range(6):
        rig.connect(f"a{number}@example.com")
        rig.mailboxes.pause(f"a{number}@example.com")
    expired, blocked, revoked = (rig.connect(f"{name}@example.com") for name in "xyz")
    expired.receive(letter())
    expired.expire_history()
    gmail.fail("history.list", "domain-policy", times=None, mailbox=blocked)
    revoked.revoke()
    rig.work(minutes=6)

    assert "4 things to look at" in operator.open()
    assert operator.texts(".problems h2")[::3] == ["Credentials are refused", "Paused by an operator"]
    assert operator.texts("tbody .badge")[:4] == ["needs reconnect", "failing", "history expired", "paused"]
    assert operator.texts(".command") == [rig.mailboxes.get("z@example.com").remedy]
    operator.follow("All 6 sources")
    assert operator.texts("tbody .badge") == ["paused"] * 6
    assert "Resumed" in operator.press("Resume")


def test_paused_mailbox_does_not_deny_that_its_mail_waits(rig, box, gmail, operator):
    gmail.fail("messages.get", "backend-error", times=None, message_id=box.receive(letter()))
    rig.work()
    rig.mailboxes.pause(SUPPORT)
    page = operator.open("/source", name=SUPPORT)
    assert "Waiting now1" in page and "Oldest waiting–" in page


def test_notice_is_shown_only_while_it_is_true(rig, box, operator):
    box.receive(letter())
    box.expire_history()
    operator.open("/source", name=SUPPORT)
    rig.work(10)
    assert "Nothing needed to be changed" in operator.press("Pause")
    for done in ("resumed", "paused", "rebaselined", "released"):
        operator.open("/source", name=SUPPORT, done=done)
        assert operator.texts("[role=status]") == []


def test_mail_that_has_died_again_is_not_said_to_be_queued(rig, operator):
    def refuse(*_):
        raise DeadLetter("still closed")

    [key] = bury(rig, letter())
    rig.desk.on["store_conversation"] = refuse
    rig.deliveries.retry(key)
    rig.work()

    operator.open(f"/messages/{key}", done="retried")

    assert (rig.states(), operator.texts("[role=status]")) == (["dead"], [])


def test_page_does_not_wait_for_a_provider_that_stalls(rig, box, operator, monkeypatch):
    stall = Event()
    monkeypatch.setattr(actions, "PROVIDER_SECONDS", 0.05)
    for call in ("search", "profile"):
        monkeypatch.setattr(GmailReader, call, lambda *_: stall.wait(20))
    operator.open("/source", name=SUPPORT)
    try:
        assert "could not be counted. The provider took more than 0.05 seconds" in operator.press("Rebaseline")
        page = operator.press("Rebaseline")
        assert "has not begun" in page and "took more than" not in page  # It was not waited for a second time.
        assert operator.texts(".command") == [f"deskinlet mailbox rebaseline {SUPPORT}"]
    finally:
        stall.set()


def test_mailbox_that_is_connected_twice_names_the_other_and_can_be_resumed(rig, box, operator):
    box.rename("help@example.com")
    rig.connect("help@example.com")
    rig.work(hours=1)
    operator.open("/source", name=SUPPORT)
    [command] = operator.texts(".command")
    rig.cli(*command.split()[1:])
    operator.open("/source", name="help@example.com")
    assert operator.texts(".command") == ["deskinlet mailbox connect help@example.com --service-account KEY.json"]
    operator.open("/source", name=SUPPORT)
    operator.press("Resume")
    rig.work()
    assert (rig.mailboxes.get(SUPPORT).state, rig.problems()) == ("active", [])
