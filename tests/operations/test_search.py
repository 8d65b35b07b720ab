"""Mail is found by the beginnings of its words, alike on every database."""

import random
from contextlib import closing

import pytest

from deskinlet.ledger import search
from deskinlet.testing import deliver
from deskinlet_hostapi import DeadLetter, Suppress, TryLater
from tests.letters import letter
from tests.marks import on_every_database, on_every_host
from tests.rig import Rig

JOSE, ANN, ANNA, FORM, CHINESE, THAI = (
    "Problème de café, déjà payé",
    "Invoice INV4521 (copy)",
    "Order A-0077 for l’imprimante",
    "Straße_und Łódź",
    "关于订单88的退款申请",
    "ขอคืนเงิน हिन्दी 환불요청 ｒｅｆｕｎｄ",
)
MAILS = {
    JOSE: {"author": "José García-Núñez <jose.garcia@acme-tools.co.uk>"},
    ANN: {"author": '"O\'Brien, Ann" <ann@example.org>'},
    ANNA: {"author": "anna+shop@example.org"},
    FORM: {"author": "Website <forms@example.com>", "Reply_To": "Søren Ørsted <so42@kunde.dk>"},
    CHINESE: {"author": "王小明 <wang@example.cn>"},
    THAI: {"author": "Дарья <d@xn--mnchen-3ya.de>"},
}
SEARCHES = {
    JOSE: [
        *("José García", "garc", "jo", "NUNEZ", "Jose\u0301", "García,José", "jose.gar", "jose.garcia@", "garcia@acme"),
        *("acme-tools.co.uk", "@acme-tools.co.uk", "acme", "tools", "https://www.acme-tools.co.uk/"),
        *("probleme cafe", '"deja paye"', "“café, déjà”", "ca\xadfé", "paye\0\ud800 %"),
    ],
    ANN: [
        *("4521", "inv4521", "INV-4521", "#452", "o'brien", "O’Brien", "obrien", "brien", "ann@", "ann@example.org."),
        *("MAILTO:ann@example.org?subject=Hello", "Ann O'Brien <ann@example.org>", "'ann@example.org', invoice"),
    ],
    ANNA: ["anna", "anna@example.org", "anna+shop@example.org", "imprimante", "a0077", "A-0077", "77"],
    FORM: ["soren orsted", "so42@kunde.dk", "kunde.dk", "forms@", "website", "strasse und lodz"],
    CHINESE: ["退款", "款", "退款申请", "「退款」，订单", "88", "订单88", "小明"],
    THAI: ["คืนเงิน", "हिन्दी", "요청", "refund", "дарья", "münchen.de", "d@münchen.de", "xn--mnchen"],
    None: ["arcia", "521", "ann@example.org café", "an@example.org", "款退", "%", "_", "@", "' OR 1=1 --", "x" * 5000],
}


def found(rig, words, **filters):
    return [each.subject for each in rig.deliveries.list(words=words, **filters)]


def assert_found_as_people_remember_it(rig):
    for subject, fields in MAILS.items():
        deliver(rig.inlet, letter(subject, **fields))

    expected = {words: [subject] if subject else [] for subject, searches in SEARCHES.items() for words in searches}
    assert {words: found(rig, words) for words in expected} == expected


@on_every_host
def test_mail_is_found_by_what_people_remember(rig):
    assert_found_as_people_remember_it(rig)


def test_the_language_of_a_postgresql_database_changes_nothing(postgresql, clock):
    postgresql.administer("CREATE DATABASE danish TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'da-u-ka-shifted'")
    with closing(Rig("peewee", postgresql.url("danish"), {}, clock)) as rig:
        rig.desk.create_tables()
        rig.inlet.migrate()
        assert_found_as_people_remember_it(rig)


def test_the_command_takes_words_beside_its_filters(rig):
    for subject, fields in MAILS.items():
        deliver(rig.inlet, letter(subject, **fields))

    def listed(*arguments):
        return [each["subject"] for each in rig.json("deliveries", "list", *arguments)]

    assert listed("ann", "example.org") == [ANNA, ANN]
    assert listed("ann", "--from", "ann@example.org") == listed("--subject", "voice") == [ANN]
    assert len(listed(" ")) == len(MAILS)
    assert "José García-Núñez" in rig.cli("deliveries", "list", "jose").stdout


@on_every_database
def test_rare_and_common_words_give_the_same_pages_whichever_way_they_are_looked_up(rig, clock, monkeypatch):
    chance, vocabulary = random.Random(1), {"order": 0.9, "orbit": 0.5, "late": 0.4, "lamp": 0.2, "zebra": 0.08}
    for _ in range(40):
        clock.advance(chance.choice([0, 60]))
        subject = " ".join(word for word, share in vocabulary.items() if chance.random() < share)
        tenant = chance.choice(["acme", "acme", "acme", "rival"])
        deliver(rig.inlet, letter(subject, author="x@y.de"), source=tenant, tenant=tenant)
    middle = rig.deliveries.list()[20].received_at

    for filters in ({}, {"tenant": "rival"}, {"until": middle}, {"source": "acme", "state": "stored"}):
        everything = rig.deliveries.list(**filters)
        for words in ("or", "zebra", "order zeb", "la orbit", "lamp late ord"):
            meant = [each for each in everything if all(f" {word}" in f" {each.subject}" for word in words.split())]
            for reaches, limit in (((1000,), 5), ((2, 4), 5), ((2, 12), 2), ((2, 12), None)):
                monkeypatch.setattr(search, "REACHES", reaches)
                assert rig.deliveries.list(words=words, limit=limit, **filters) == meant[:limit]
    assert {each.tenant for each in rig.inlet.for_tenant("rival").deliveries.list(words="order")} == {"rival"}


@pytest.mark.parametrize("fate", [Suppress("blocked"), DeadLetter("no"), TryLater("down"), KeyError("id")], ids=repr)
def test_mail_that_the_host_never_took_is_found_too(rig, desk, fate):
    def screen(raw):
        if isinstance(fate, Exception):
            raise fate
        return fate

    desk.on["on_raw_message"] = screen
    deliver(rig.inlet, letter(JOSE, **MAILS[JOSE]))

    assert found(rig, "nunez cafe") == [JOSE]


def test_an_answer_that_waits_for_its_parent_is_found(rig, desk):
    desk.on["store_conversation"] = lambda *_: 1 / 0
    deliver(rig.inlet, letter("Question", id="first"))
    answer = deliver(rig.inlet, letter("Afterthought", cites=["first"]))

    assert (answer.reason, found(rig, "after")) == ("awaits-parent", ["Afterthought"])


@on_every_database
def test_the_words_outlast_the_purge_but_not_an_erasure_or_their_tenant(rig, desk):
    deliver(rig.inlet, letter(JOSE, **MAILS[JOSE]))
    deliver(rig.inlet, letter(FORM, **MAILS[FORM]))
    rig.work(days=30)
    rig.work(days=1)
    assert [each.size for each in rig.deliveries.list(words="soren")] == [None]

    rig.deliveries.erase("so42@kunde.dk")

    assert (found(rig, "soren"), found(rig, "jose")) == ([], [JOSE])
    assert [each.sender for each in rig.deliveries.list() if each.subject != JOSE] == [None]
    assert desk.sql("SELECT COUNT(DISTINCT delivery_id) FROM deskinlet_word") == [(1,)]
    rig.cli("tenant", "delete", "", "--yes")
    assert desk.sql("SELECT COUNT(*) FROM deskinlet_word") == [(0,)]


def test_an_endless_subject_or_name_takes_a_bounded_room_and_hides_nothing_else(rig, desk):
    endless = "".join(map(chr, range(0x4E00, 0x6000)))
    deliver(rig.inlet, letter(f"{endless[:900]} refund {endless}", author=f"{endless[:300]} <ada@example.org>"))

    assert desk.sql("SELECT COUNT(*) FROM deskinlet_word")[0][0] <= 192
    assert len(found(rig, "refund ada@example.org")) == 1


def test_a_long_code_before_the_at_sign_does_not_hide_the_domain(rig):
    deliver(rig.inlet, letter("Question", author="3f2b8c1e-9a4d-4e7b-b1c6-5d8e2f7a9c30@reply.market.example"))

    assert found(rig, "market") == found(rig, "market.example") == ["Question"]
