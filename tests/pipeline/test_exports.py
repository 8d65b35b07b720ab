"""`deskinlet ingest` on what Google Takeout, Thunderbird and Maildir servers write."""

import unicodedata
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from hashlib import sha256

import pytest

from tests.letters import CUSTOMER, SUPPORT, letter

SEPARATOR = "From 1717@xxx Wed Jan 03 10:00:00 +0000 2024"
HOP = "Received: from mail.example.org by mx.example.com;\n Tue, 2 Jan 2024 10:00:00 +0100\n"
DATE = "Thu, 4 Jan 2024 10:00:00 +0000"


def on_top(headers, mail=None):
    return headers.encode() + (mail or letter())


def takeout(labels, mail=None):
    return on_top(f"X-GM-THRID: 1717\nX-Gmail-Labels: {labels}\n", mail)


def thunderbird(status="0001", status2="00000000", mail=None):
    return on_top(f"X-Mozilla-Status: {status}\nX-Mozilla-Status2: {status2}\nX-Mozilla-Keys:     \n", mail)


def mbox(*mails, separator=SEPARATOR):
    return b"".join(f"{separator}\n".encode() + mail + b"\n" for mail in mails)


@pytest.fixture
def ingest(rig, tmp_path_factory):
    def run(files):
        folder = tmp_path_factory.mktemp("export")
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        return rig.json("ingest", folder, "--source", "archive")

    return run


def fates(rig, mails):
    """What became of each of the mails, found by the hash of its bytes."""
    found = {each.provider_id: each.reason or each.state for each in rig.deliveries.list()}
    return {name: found.get(sha256(mail).hexdigest()) for name, mail in mails.items()}


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
def test_takeouts_labels_decide_in_any_language(rig, ingest, line_end):
    expected = {
        "Inbox,Important,Opened": "stored",
        "Archived,Category Updates": "stored",
        "": "stored",
        'Inbox,"Sent, Spam,Trash",Clients/Drafts,Spam reports': "stored",
        "Inbox,Sent": "stored",
        "Spam,Unread": "spam",
        "Opened,\n Trash": "spam",
        "Archived,Bin": "spam",
        "Draft": "draft",
        "Trash,Drafts": "draft",
        "[Imap]/Drafts": "draft",
        "Chat": "draft",
        "Scheduled": "draft",
        "Sent,Opened": "own-message",
        "Papierkorb,Geöffnet": "spam",
        "=?UTF-8?Q?Archiv=C3=A9s,Envoy=C3=A9?=": "own-message",
        "=?UTF-8?Q?Bo=C3=AEte_de_r=C3=A9ception,Envoy=C3=A9?=": "stored",
        "=?UTF-8?Q?Ge=C3=B6ffnet,Entw=C3?=\n =?UTF-8?Q?=BCrfe?=": "draft",
        "=?UTF-8?B?6L+35oOR44Oh44O844Or?=": "spam",
    }
    mails = {labels: takeout(labels, letter(to="ada@example.net")).replace(b"\n", line_end) for labels in expected}
    saved = b"".join(SEPARATOR.encode() + line_end + mail + line_end for mail in mails.values())

    ingest({"All mail Including Spam and Trash.mbox": saved})

    assert fates(rig, mails) == expected


def test_a_users_own_label_keeps_no_mail_of_the_inbox_from_the_host(rig, ingest):
    own = ["Inbox,Junk", "Inbox,Outbox", "Archived,Scheduled", "Archived,Draft-2025", "Inbox,Chat bot"]
    expected = dict.fromkeys(own, "stored") | {"Inbox,Trash": "spam", "[Imap]/Trash": "spam"}
    mails = {labels: takeout(labels, on_top(HOP)) for labels in expected}

    ingest({"all.mbox": mbox(*mails.values())})

    assert fates(rig, mails) == expected


def test_the_host_sees_takeouts_labels(ingest, desk):
    ingest({"all.mbox": mbox(takeout('=?UTF-8?Q?Inbox,"B=C3=BCro,_Wien"?='))})

    assert [message.raw.labels for message in desk.messages] == [{"Inbox", "Büro, Wien"}]


def test_thunderbirds_status_tells_deleted_mail_and_templates(rig, ingest):
    expected = {
        ("0001", "00000000"): "stored",
        ("1017", "10010000"): "stored",
        ("junk", "-8"): "stored",
        ("0009", "00000000"): "spam",
        ("0001", "00200000"): "spam",
        ("0001", "01000000"): "draft",
    }
    mails = {status: thunderbird(*status) for status in expected}

    ingest({"Inbox": mbox(*mails.values(), separator="From ")})

    assert fates(rig, mails) == expected


def test_the_name_of_a_folders_file_decides(rig, ingest):
    expected = {
        "Inbox": "stored",
        "Inbox.sbd/J. Smith": "stored",
        "Junk cars": "stored",
        "Spam/Inbox": "stored",
        "Junk": "spam",
        "Trash": "spam",
        "Trash.sbd/Old.sbd/Inbox": "spam",
        "[Gmail].sbd/Spam": "spam",
        "Deleted Messages.mbox/mbox": "spam",
        "Drafts": "draft",
        "Unsent Messages": "draft",
        unicodedata.normalize("NFD", "Entwürfe.mbox"): "draft",
        "Sent-1": "own-message",
        "INBOX.sbd/Sent": "own-message",
    }
    mails = {name: thunderbird(mail=letter(to="ada@example.net")) for name in expected}

    ingest({name: mbox(mail) for name, mail in mails.items()} | {"Inbox.sbd/J. Smith.msf": b"// index"})

    assert fates(rig, mails) == expected


def test_a_maildirs_flags_and_folders_decide(rig, ingest):
    expected = {
        "Maildir/new/1.host": "stored",
        "Maildir/cur/2.DT.host,S=12:2,FRSdt": "stored",
        "Maildir/.Clients/cur/3:2,S": "stored",
        "sent.example/cur/4:2,S": "stored",
        "Maildir/cur/5:2,ST": "spam",
        "Maildir/cur/6!2,T": "spam",
        "Maildir/.Junk/new/7": "spam",
        "Maildir/.Trash.Clients/cur/8:2,": "spam",
        "synced/Trash/cur/9:2,S": "spam",
        "synced/Trash/Clients/cur/10:2,S": "spam",
        "synced/[Gmail].Spam/cur/11:2,": "spam",
        "Maildir/cur/12:2,DS": "draft",
        "Maildir/.Entw&APw-rfe/cur/13:2,S": "draft",
        "Maildir/.R&D/cur/14:2,S": "stored",
        "Maildir/.INBOX.Sent/cur/15:2,S": "own-message",
        "Clients/loose:2,T.eml": "stored",
    }
    mails = {name: letter(to="ada@example.net") for name in expected}

    ingest(mails)

    assert fates(rig, mails) == expected


def test_the_directories_of_eml_files_decide(rig, ingest):
    expected = {
        "1.eml": "stored",
        "Inbox/2.eml": "stored",
        "Junk cars/3.eml": "stored",
        "Spam/4.eml": "spam",
        "Trash/Clients/5.eml": "spam",
        "Account/Entwürfe/6.eml": "draft",
        "Inbox/Sent/7.eml": "own-message",
    }
    mails = {name: letter(to="ada@example.net") for name in expected}

    ingest(mails)

    assert fates(rig, mails) == expected


@pytest.mark.parametrize(
    ("named", "fate"), [("Trash/Clients", "stored"), ("Trash/Clients/1.eml", "stored"), ("Drafts/2.eml", "draft")]
)
def test_of_the_directories_above_the_path_that_is_named_only_a_files_own_counts(rig, tmp_path, named, fate):
    for file in (tmp_path / "Trash/Clients/1.eml", tmp_path / "Drafts/2.eml"):
        file.parent.mkdir(parents=True)
        file.write_bytes(letter())

    rig.json("ingest", tmp_path / named, "--source", "archive")

    assert rig.states() == [fate]


def test_a_folder_keeps_its_meaning_when_it_is_named_from_inside(rig, tmp_path, monkeypatch):
    (cur := tmp_path / ".Junk/cur").mkdir(parents=True)
    (cur / "1:2,S").write_bytes(letter())
    monkeypatch.chdir(cur)

    rig.json("ingest", ".", "--source", "archive")

    assert rig.states() == ["spam"]


def test_no_draft_joins_the_customers_conversation(ingest, desk):
    def draft(**headers):
        return letter("Unfinished", author=SUPPORT, to=CUSTOMER, cites=["one"], **headers)

    thrown_away = thunderbird(mail=draft(X_Mozilla_Draft_Info="internal/draft; vcard=0"))
    files = {
        "a.mbox": mbox(takeout("Inbox", letter(id="one")), takeout("Draft", draft())),
        "z/Trash": mbox(thrown_away),
    }

    result = ingest(files | {"z/Drafts": mbox(thunderbird("0009", mail=draft()))})

    assert (desk.conversations(), result["states"]) == ([["Help"]], {"stored": 1, "suppressed": 3})


def test_headers_that_the_sender_wrote_decide_nothing(rig, ingest):
    def planted():
        claims = "X-Gmail-Labels: Inbox,Draft\nX-Mozilla-Status: 0009\nX-Mozilla-Status2: 01200000\n"
        return on_top(HOP + claims + "X-Mozilla-Draft-Info: internal/draft\n")

    mails = {
        "alone": planted(),
        "Takeout": takeout("Inbox", planted()),
        "Thunderbird": thunderbird(mail=planted()),
        "no trace": letter(X_Gmail_Labels="Spam"),
        "spam": takeout("Spam", planted()),
    }

    ingest({"all.mbox": mbox(*mails.values())})

    assert fates(rig, mails) == dict.fromkeys(mails, "stored") | {"spam": "spam"}


def test_a_mailbox_believes_no_exporters_header(rig, box):
    box.receive(takeout("Draft", thunderbird("0009")))
    box.receive(takeout("Inbox"), labels=["SPAM"])

    rig.work()

    assert sorted(rig.states()) == ["spam", "stored"]


@pytest.mark.parametrize("days_later", [0, 40])
@pytest.mark.parametrize("kind", ["Takeout", "Thunderbird", "Maildir"])
def test_a_second_export_delivers_what_was_taken_out_of_spam_once(rig, desk, ingest, kind, days_later):
    mail = on_top(HOP, letter(Date=DATE))
    first, second = {
        "Takeout": ({"all.mbox": mbox(takeout("Spam", mail))}, {"all.mbox": mbox(takeout("Inbox", mail))}),
        "Thunderbird": (
            {"Junk": mbox(thunderbird(mail=mail))},
            {"Junk": mbox(thunderbird("0009", mail=mail)), "Inbox": mbox(thunderbird(mail=mail))},
        ),
        "Maildir": ({".Junk/cur/1:2,": mail}, {"cur/1:2,S": mail}),
    }[kind]
    ingest(first)
    rig.work(days=days_later)
    assert desk.subjects() == []

    for export in (second, first, second):
        ingest(export)

    assert desk.subjects() == ["Help"]


@pytest.mark.parametrize("other", ["Archive", "Work"])
@pytest.mark.parametrize("special", ["Drafts", "Junk", "Sent", "Trash"])
def test_mail_that_also_lies_in_an_ordinary_folder_is_delivered(ingest, desk, special, other):
    mail = letter(to="ada@example.net")

    ingest({special: mbox(mail), other: mbox(mail)})

    assert desk.subjects() == ["Help"]


def test_an_import_is_dated_by_received_then_by_the_separator_then_by_date(rig, desk, ingest):
    now = rig.clock.now()
    ahead = format_datetime(now + timedelta(days=1))
    below = "Received: by mail.example.org; Mon, 1 Jan 2024 10:00:00 +0000\n"

    def dated(subject, date=DATE):
        return on_top(f"Date: {date}\n", letter(subject))

    ingest(
        {
            "1.mbox": mbox(on_top(HOP + below, dated("Received")), dated("Takeout")),
            "2.mbox": mbox(on_top(f"Received: by mx.example.com; {ahead}\n", dated("Received ahead"))),
            "3.mbox": mbox(dated("Unix"), separator="From mon@example.org  Wed Jan  3 10:00:00 2024"),
            "4.mbox": mbox(dated("Zone"), separator="From - Wed Jan 03 12:00:00 2024 +0200"),
            "5.mbox": mbox(dated("Placeholder"), separator="From 1a2b Mon Sep 17 00:00:00 2001"),
            "6.mbox": mbox(dated("Bare"), separator="From "),
            "7.eml": mbox(dated("Saved alone")),
            "8.eml": dated("Date"),
            "9.eml": dated("Date ahead", ahead),
            "10.eml": dated("No clock", "Thu, 1 Jan 1970 00:00:07 +0000"),
            "11.eml": dated("Nonsense", "31 Feb 99999 25:00"),
        }
    )

    by_separator, by_date = datetime(2024, 1, 3, 10, tzinfo=UTC), datetime(2024, 1, 4, 10, tzinfo=UTC)
    assert {message.subject: message.received_at for message in desk.messages} == {
        "Received": datetime(2024, 1, 2, 9, tzinfo=UTC),
        **dict.fromkeys(["Takeout", "Received ahead", "Unix", "Zone", "Saved alone"], by_separator),
        **dict.fromkeys(["Placeholder", "Bare", "Date"], by_date),
        **dict.fromkeys(["Date ahead", "No clock", "Nonsense"], now),
    }


def test_an_import_is_not_capped_and_does_not_count_toward_the_cap(rig, desk, ingest):
    rig.accept(*(letter() for _ in range(20)), source="archive")
    imported = [letter(), *(letter(author="ada@example.net") for _ in range(21))]
    ingest({"all.mbox": mbox(*imported, separator="From ")})  # Undated, so they fall into the cap's window.
    rig.accept(letter(author="ada@example.net"), source="archive")
    rig.work()

    assert [message.rate_capped for message in desk.messages] == [False] * 43


def test_mail_that_leaves_spam_while_a_worker_has_it_in_hand_is_delivered(rig, desk, tmp_path):
    def import_from_the_inbox(_):
        rig.accept(mail)

    mail, desk.on["on_raw_message"] = letter(), import_from_the_inbox
    (junk := tmp_path / "Junk" / "cur").mkdir(parents=True)
    (junk / "1:2,").write_bytes(mail)

    rig.inlet.ingest(junk.parent, source="files")
    rig.work()

    assert rig.states() == ["stored"]
