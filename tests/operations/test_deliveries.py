"""`deskinlet deliveries`."""

from datetime import UTC, datetime

import pytest

from deskinlet import DeskinletError
from deskinlet.testing import ManualClock, deliver
from deskinlet.times import read_period, read_time
from deskinlet_hostapi import Address, DeadLetter, Placement, Suppress, TryLater
from tests.letters import CUSTOMER, SUPPORT, letter
from tests.marks import on_every_database

THURSDAY = datetime(2026, 12, 31, 10, 30, tzinfo=UTC)
FIELDS = "key source provider_id state reason attempts error next_attempt_at received_at author message_id basis"


@pytest.fixture
def clock():
    return ManualClock(THURSDAY)


def bury(*_):
    raise DeadLetter("unsupported")


def dead_letter(rig, *arguments, **fields):
    rig.desk.on["on_raw_message"] = bury
    delivery = deliver(rig.inlet, letter(*arguments, **fields))
    rig.desk.on.clear()
    return delivery.key


@on_every_database
def test_i_mailed_you_on_tuesday(rig, desk, clock):
    clock.advance(days=-2)
    stored = deliver(rig.inlet, letter("Überweisung 100%", author="Customer@Example.org", id="Tuesday"))
    clock.advance(days=1)
    dead_letter(rig, "Dead")
    desk.on["on_raw_message"] = lambda raw: Suppress("blocked")
    deliver(rig.inlet, letter("Blocked", author="other@example.org"), source="Sales")
    clock.advance(days=1)

    def found(*filters):
        return [each["subject"] for each in rig.json("deliveries", "list", *filters)]

    for filters in (
        ["--from", CUSTOMER.upper(), "--since", "tuesday", "--until", "Tuesday"],
        ["--from", f"A Customer <{CUSTOMER}>", "--state", "STORED"],
        ["--message-id", "tuesday@EXAMPLE.org"],
        ["--conversation", stored.conversation_id.upper()],
        ["--subject", "% üBERWEISUNG"],
    ):
        assert found(*filters) == ["Überweisung 100%"]
    assert (found("--source", "SALES"), found("--limit", 2)) == (["Blocked"], ["Blocked", "Dead"])
    assert found("--from", "' OR 1=1 --@") == found("--subject", "_") == []
    assert rig.json("deliveries", "list")[0].keys() >= {*FIELDS.split(), "conversation_id"}


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("2026-12-29", "2026-12-29 00:00"),
        ("2026/1/2", "2026-01-02 00:00"),
        ("2026-12-29T14:30:00Z", "2026-12-29 14:30"),
        ("2026-12-29 14:30+01:00", "2026-12-29 13:30"),
        ("2026-12-29 14:30 UTC+1", "2026-12-29 13:30"),
        ("Tue, 29 Dec 2026 14:30:00 -0500", "2026-12-29 19:30"),
        ("29.12.2026", "2026-12-29 00:00"),
        ("12/29/2026", "2026-12-29 00:00"),
        ("Dec 1st", "2026-12-01 00:00"),
        (" Tuesday  2pm", "2026-12-29 14:00"),
        ("thursday", "2026-12-31 00:00"),
        ("last thursday", "2026-12-24 00:00"),
        ("yesterday 09:15", "2026-12-30 09:15"),
        ("09:15", "2026-12-31 09:15"),
        ("3 days ago", "2026-12-28 10:30"),
        ("last week", "2026-12-24 10:30"),
        ("1 month ago", "2026-12-01 10:30"),
        ("90m", "2026-12-31 09:00"),
    ],
)
def test_times_are_read_as_people_type_them(typed, meant):
    assert f"{read_time(typed, THURSDAY):%Y-%m-%d %H:%M}" == meant


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("01/02/2026", "either way round"),
        ("2026-02-30", "no date or time"),
        ("soonish", "no date or time"),
        ("december", "names no day"),
        ("7", "a number alone"),
        ("14:30 CST", "does not name one time zone"),
    ],
)
def test_a_time_that_could_be_misread_is_refused_with_its_cause(rig, typed, cause):
    assert cause in rig.cli("deliveries", "list", "--since", typed, exit_code=1).stderr


@pytest.mark.parametrize(
    ("since", "until", "meant"),
    [
        ("2 days ago", "2 days ago", "12-29 00:00 to 12-30 00:00"),
        ("2d", "2 Days ago", "12-29 00:00 to 12-30 00:00"),
        ("3 days ago", "2 days ago", "12-28 00:00 to 12-30 00:00"),
        ("tuesday", "2 days ago", "12-29 00:00 to 12-30 00:00"),
        ("1 week ago", "7 days ago", "12-24 00:00 to 12-25 00:00"),
        ("3 hours ago", "3 hours ago", "12-31 07:00 to 12-31 08:00"),
        ("3 hours ago", "1 hour ago", "12-31 07:30 to 12-31 09:30"),
        ("last week", "last week", "12-21 00:00 to 12-28 00:00"),
        ("last month", "last month", "11-01 00:00 to 12-01 00:00"),
    ],
)
def test_the_ends_of_a_period_count_whole(since, until, meant):
    assert "{:%m-%d %H:%M} to {:%m-%d %H:%M}".format(*read_period(since, until, THURSDAY)) == meant


def test_from_two_days_ago_until_two_days_ago_is_that_day(rig, clock):
    clock.advance(days=-3, hours=3)
    for subject in ("Monday", "Tuesday", "Wednesday"):
        deliver(rig.inlet, letter(subject))
        clock.advance(days=1)
    clock.advance(hours=-3)

    assert [each.subject for each in rig.deliveries.list(since="2 days ago", until="2 days ago")] == ["Tuesday"]


@on_every_database
@pytest.mark.parametrize("fate", [None, lambda raw: Suppress("blocked"), bury], ids=["stored", "vetoed", "dead"])
def test_a_delivery_names_its_sender_and_date_and_a_contact_forms_sender_is_its_reply_to(rig, desk, fate):
    desk.on.update({"on_raw_message": fate} if fate else {})
    ada, date = "Ada Lovelace <ada@example.org>", "Fri, 05 Mar 1965 09:00:00 +0100"

    form = deliver(rig.inlet, letter(author="Website <forms@example.com>", Reply_To=ada, Date=date))
    plain = deliver(rig.inlet, letter(author=ada, Reply_To="ada@example.org"))

    assert form.sender == plain.sender == Address("Ada Lovelace", address="ada@example.org")
    assert (form.author_name, form.author, form.reply_address) == ("Website", "forms@example.com", "ada@example.org")
    assert (form.date, plain.date) == (datetime(1965, 3, 5, 8, tzinfo=UTC), None)


@pytest.mark.parametrize("wide", [200, 5000])
def test_rows_and_details_show_the_sender_the_date_and_the_conversation(rig, monkeypatch, wide):
    monkeypatch.setattr("deskinlet.cli.story.WIDE", wide)
    ada = "Ada Lovelace <ada@example.org>"
    form = deliver(rig.inlet, letter(author="forms@example.com", Reply_To=ada, Date="5 Mar 2025 09:00 +0100"))

    for command in (["list"], ["show", form.key]):
        output = rig.cli("deliveries", *command).stdout
        assert ada in output and "2025-03-05 08:00:00" in output and form.conversation_id in output


def test_a_hosts_own_word_spam_is_not_told_as_the_providers_verdict(rig, desk, box):
    desk.on["on_raw_message"] = lambda raw: Suppress("spam")
    box.receive(letter())
    rig.work()

    [delivery] = rig.deliveries.list()

    assert rig.deliveries.show(delivery.key).explanation == "Kept from the host, because the host asked for that: spam."


def test_a_first_mail_does_not_sound_forged(rig):
    story = rig.deliveries.show(deliver(rig.inlet, letter()).key)

    assert story.explanation.endswith("because nothing ties it to an earlier one.")


def test_a_day_without_a_year_lies_in_the_past():
    assert read_time("29 Dec", datetime(2027, 1, 2, tzinfo=UTC)).year == 2026


def test_show_tells_the_whole_story_and_export_gives_the_exact_bytes(rig, desk):
    def fail_twice(*_):
        failures.append(True)
        assert len(failures) > 2, f"failure number {len(failures)}"

    failures, mail = [], letter().replace(b"\n", b"\r\n") + b"\xff\0"
    desk.on["store_conversation"] = fail_twice
    deliver(rig.inlet, mail)
    rig.work_for(30, step=10)
    shortened = rig.cli("deliveries", "list").stdout.split()[-1]

    story = rig.cli("deliveries", "show", shortened).stdout

    assert story.count("Traceback") == 2 and "failure number 1" in story and "in fail_twice" in story
    assert f"Stored in a new conversation, {desk.comments()[0].ticket}" in story
    kinds = [event["kind"] for event in rig.json("deliveries", "show", shortened)["events"]]
    assert kinds == ["arrived", "failed", "failed", "stored"]
    assert rig.cli("deliveries", "export", shortened).stdout_bytes == mail


def test_mail_text_cannot_steer_the_terminal(rig, desk, monkeypatch):
    hostile = "=?utf-8?q?=1B]0;x=07=C2=9B31m=E2=80=AE[/bold][link=3Dx]?="
    desk.on["store_conversation"] = lambda message, _: exec("raise ValueError(text)", {"text": message.subject + "\r."})
    key = deliver(rig.inlet, f"From: {CUSTOMER}\nSubject: {hostile}\n\n".encode()).key

    for command in (["list"], ["show", key], ["show", key, "--json"]):
        output = rig.cli("deliveries", *command).stdout_bytes.decode()  # As text, CRLF would have become LF.
        assert "[/bold][link=x]" in output
        assert not {"\x1b", "\x07", "\x9b", "\u202e", "\r"} & set(output)


@on_every_database
def test_retry_restarts_the_clock_and_the_counts(rig, desk):
    one, _ = dead_letter(rig, "One"), dead_letter(rig, "Two")
    desk.on["store_conversation"] = lambda *_: 1 / 0
    deliver(rig.inlet, letter("Failing"))
    rig.work(hours=71)
    desk.on.clear()

    assert rig.json("deliveries", "retry", one)["attempts"] == 0
    assert rig.json("deliveries", "retry", "--all") == {"retried": 2}
    rig.work()

    assert sorted(desk.subjects()) == ["Failing", "One", "Two"]
    assert "is stored" in rig.cli("deliveries", "retry", one, exit_code=1).stderr


@pytest.mark.parametrize("suppressor", ["gate", "on_raw_message", "decide_threading"])
def test_release_sends_mail_past_whatever_suppressed_it(rig, desk, suppressor):
    desk.on[suppressor] = lambda *_: Suppress("blocked")
    delivery = deliver(rig.inlet, letter(), labels=["SPAM"] * (suppressor == "gate"))
    assert delivery.state == "suppressed"

    rig.cli("deliveries", "release", delivery.key)
    rig.work()

    assert desk.subjects() == ["Help"]


def test_discard_asks_first_and_release_undoes_it(rig, desk):
    key = dead_letter(rig)

    assert "--yes" in rig.cli("deliveries", "discard", key, input="", exit_code=1).stderr
    rig.cli("deliveries", "discard", key, input="n\n", exit_code=1)
    assert rig.states() == ["dead"]
    rig.cli("deliveries", "discard", key, input="y\n")
    assert (rig.states(), rig.problems()) == (["discarded"], [])
    rig.deliveries.release(key)
    rig.work()

    assert desk.subjects() == ["Help"]


def test_mail_discarded_before_its_fetch_can_be_released_too(rig, desk, box, gmail):
    gmail.fail("messages.get", "backend-error")
    box.receive(letter())
    rig.work()
    key = rig.deliveries.discard(rig.deliveries.list()[0].key).key

    rig.deliveries.release(key)
    rig.work()

    assert desk.subjects() == ["Help"]


@on_every_database
@pytest.mark.parametrize("command", ["discard", "retry", "erase"])
def test_a_command_fences_off_a_worker_that_has_the_mail_in_hand(rig, desk, command):
    def step_in(*_):
        desk.on.clear()
        getattr(operator.deliveries, command)(CUSTOMER if command == "erase" else key)

    operator, (key,) = rig.twin(), rig.accept(letter())
    desk.on["decide_threading"] = step_in

    rig.work()

    assert desk.subjects() == (["Help"] if command == "retry" else [])


@on_every_database
def test_replay_gives_a_restored_host_its_mail_again_in_order_and_in_place(rig, desk, clock):
    deliver(rig.inlet, letter("In the backup", id="old"))
    clock.advance(hours=2)
    lost = deliver(rig.inlet, letter("Lost")).conversation_id
    token = rig.inlet.reply_headers(lost)["Message-ID"]
    deliver(rig.inlet, letter("Lost reply", In_Reply_To=token))
    deliver(rig.inlet, letter("Lost follow-up", cites=["old"]))
    desk.sql("DELETE FROM comment WHERE subject LIKE %s", "Lost%")
    desk.sql("DELETE FROM ticket WHERE id = %s", lost)
    desk.on["after_stored"] = lambda *_: pytest.fail("told twice")

    rig.cli("deliveries", "replay", "--since", "1 hour ago", input="n\n", exit_code=1)
    assert rig.json("deliveries", "replay", "--since", "1 hour ago", "--yes") == {"replayed": 3, "without_bytes": 0}
    rig.work()

    assert desk.conversations() == [["In the backup", "Lost follow-up"], ["Lost", "Lost reply"]]
    assert desk.placements[-3] == Placement(lost, basis="replay")
    assert not any(message.may_auto_reply for message in desk.messages[-3:])


@pytest.mark.parametrize("flavour", ["separate"])
def test_erase_leaves_nothing_of_a_person_but_keys_so_the_mail_cannot_come_back(rig, desk, box):
    def fail(message, _):
        raise ValueError(message.author.address + message.subject)

    person, stored = "marker@example.org", letter("marker", author="marker@example.org", id="marker", body="marker")
    deliver(rig.inlet, stored)
    deliver(rig.inlet, letter("Someone else's", Cc="other@example.org"))
    desk.on["decide_threading"] = fail
    box.receive(letter("marker", author=SUPPORT, Reply_To=person))
    rig.work()
    desk.on.clear()
    rig.accept(letter("marker", author=person))

    rig.cli("deliveries", "erase", "--from", person, input="n\n", exit_code=1)
    assert rig.json("deliveries", "erase", "--from", person.upper(), "--yes") == {"erased": 3}
    deliver(rig.inlet, stored)
    rig.work(days=1)

    dump = "".join(rig.inlet.ledger.bridge.dialect.connection().iterdump()).lower()
    assert "marker" not in dump and b"marker".hex() not in dump
    assert sorted(rig.states()) == ["erased", "erased", "stored", "stored"]
    assert len(desk.comments()) == 2


@on_every_database
def test_the_purge_takes_only_the_bytes_of_mail_settled_30_days_ago(rig, desk, monkeypatch):
    monkeypatch.setattr("deskinlet.jobs.purge.BATCH", 2)
    rig.accept(*(letter("Stored") for _ in range(5)))
    deliver(rig.inlet, letter("Spam"), labels=["SPAM"])
    released = deliver(rig.inlet, letter("Released"), labels=["SPAM"]).key
    dead_letter(rig, "Dead")
    rig.work()
    rig.work(days=29)
    assert all(each.size for each in rig.deliveries.list())
    desk.on["store_conversation"] = lambda message, _: 1 / (message.subject == "Recent")
    rig.deliveries.release(released)
    rig.accept(letter("Failing"), letter("Recent"))

    rig.work(days=1)

    assert sorted(each.subject for each in rig.deliveries.list() if each.size) == [
        "Dead",
        "Failing",
        "Recent",
        "Released",
    ]
    assert desk.sql("SELECT COUNT(*) FROM deskinlet_chunk") == [(4,)]
    assert sum(source.totals.get("stored", 0) for source in rig.inlet.status().sources) == 6
    with pytest.raises(DeskinletError, match="purged"):
        rig.deliveries.export(rig.deliveries.list(subject="Stored")[0].key)


def test_adopted_gmail_ids_are_never_delivered(rig, desk, box, tmp_path):
    by_api, by_imap, _ = box.receive(letter("Had it")), box.receive(letter("Had it too")), box.receive(letter("New"))
    (ids := tmp_path / "ids.txt").write_text(f"{by_api}\r\n\r\n{int(by_imap, 16)}", "utf-16")

    assert rig.json("deliveries", "adopt", "--source", SUPPORT, ids)["adopted"] == 2
    rig.work(days=1)

    assert (desk.subjects(), box.calls["messages.get"]) == (["New"], 1)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["deliveries", "show", "nonsense"], "No delivery has that key"),
        (["deliveries", "list", "--source", "nonsense"], "No source has that name"),
        (["deliveries", "list", "--from", "nonsense"], "whole address"),
        (["deliveries", "list", "--since", "today", "--until", "3d"], "ends before it begins"),
        (["deliveries", "list", "--since", "2026 years ago", "--until", "2026 years ago"], "out of range"),
        (["mailbox", "pause", "nobody@example.com"], "No mailbox has that address"),
        (["mailbox", "connect", "nonsense"], "whole address"),
        (["deliveries", "replay", "--since", "23:00"], "lies in the future"),
        (["sweep"], "no queue to fill"),
    ],
)
def test_an_ordinary_mistake_gets_a_sentence(rig, arguments, complaint):
    assert complaint in rig.cli(*arguments, exit_code=1).stderr


def test_a_host_can_keep_to_one_tenant(rig):
    rig.connect(tenant="acme").receive(letter("Acme's"))
    deliver(rig.inlet, letter("The default tenant's"), source="other")
    rig.work()

    assert [each.subject for each in rig.deliveries.list(tenant="acme")] == ["Acme's"]
    assert [each.subject for each in rig.deliveries.list(tenant="")] == ["The default tenant's"]
    assert rig.mailboxes.list(tenant="rival") == []
    with pytest.raises(DeskinletError, match="No mailbox"):
        rig.mailboxes.get(SUPPORT, tenant="rival")


@pytest.mark.parametrize("command", ["retry", "release"])
def test_mail_that_the_host_may_hold_already_is_not_sent_again_unasked(rig, desk, command):
    desk.on["store_conversation"] = lambda *_: desk.sql("COMMIT")
    key = deliver(rig.inlet, letter()).key
    if command == "release":
        rig.deliveries.discard(key)

    assert "twice" in rig.cli("deliveries", command, key, input="n\n", exit_code=1).stderr


def test_retrying_a_held_source_keeps_its_order(rig, desk):
    def refuse(*_):
        raise TryLater("down", seconds=600)

    desk.on["store_conversation"] = refuse
    rig.accept(letter("First"), letter("Second"))
    rig.work()
    rig.work(60)
    desk.on.clear()

    rig.deliveries.retry_all()
    rig.work()

    assert desk.subjects() == ["First", "Second"]


def test_a_retry_that_does_not_help_does_not_end_the_alert(rig, desk):
    desk.on["store_conversation"] = lambda *_: 1 / 0
    deliver(rig.inlet, letter())
    rig.work(minutes=15)

    rig.deliveries.retry_all()
    rig.work()

    assert rig.problems() == ["mail-waiting"]


def test_mail_in_trash_is_listed_and_found_as_trash(rig, box):
    box.receive(letter("Binned"), labels=["TRASH"])
    box.receive(letter("Junked"), labels=["SPAM"])
    rig.work()

    (row,) = rig.cli("deliveries", "list", "--reason", "trash").stdout.splitlines()[1:]

    assert "Binned" in row and "suppressed (trash)" in row
    assert "spam" not in rig.cli("deliveries", "show", row.split()[-1]).stdout.lower()
    assert "suppressed (spam)" in rig.cli("deliveries", "list", "Junked").stdout


@pytest.mark.parametrize("database", ["mariadb"])
def test_a_tenants_newest_mail_is_listed_without_reading_the_rest(rig, desk):
    def rows_read():
        return sum(int(count) for _, count in desk.sql("SHOW SESSION STATUS LIKE %s", "Handler_read%"))

    for source, tenant in (("north", "large"), ("south", "large"), ("west", "other")):
        rig.accept(letter(), source=source, tenant=tenant)
    copied = [each.name for each in desk.db.get_columns("deskinlet_delivery")]
    copied = ", ".join(f"`{name}`" for name in copied if name not in ("id", "provider_id", "received_at"))
    desk.sql(
        f"INSERT INTO deskinlet_delivery (provider_id, received_at, {copied}) "
        f"SELECT seq, source_id * 10000 + seq, {copied} FROM deskinlet_delivery, seq_1_to_1000"
    )
    desk.sql("ANALYZE TABLE deskinlet_delivery, deskinlet_source")
    before = rows_read()

    newest = rig.deliveries.list(tenant="large", limit=5)

    assert 0 < rows_read() - before < 200
    assert newest == rig.deliveries.list(tenant="large")[:5]


def test_ingest_takes_one_path_as_well_as_several(rig, tmp_path, monkeypatch):
    (tmp_path / "saved").write_bytes(letter())
    monkeypatch.chdir(tmp_path)

    assert rig.inlet.ingest("saved", source="files").states == {"stored": 1}
