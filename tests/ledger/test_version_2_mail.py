"""The migration to version 2 writes what it wrote when it was released, however the parser has changed since.

fixtures/migrated-to-2.json has the rows that the release made of these mails. It must never be rewritten.
"""

import json

from deskinlet.ledger import migrations
from deskinlet.testing import deliver
from tests.ledger import test_migrations
from tests.letters import SUPPORT
from tests.pipeline.test_copies import DATE, TRACE
from tests.rig import ROOT

old = test_migrations.old


def mail(author="Ada <customer@example.org>", subject="Help", kind="text/plain", to=SUPPORT, more="", body="Hello"):
    fields = f"From: {author}\nTo: {to}\nSubject: {subject}\nDate: {DATE}\nMessage-ID: <a@example.org>\n{more}"
    return f"{fields}Content-Type: {kind}\n\n{body}\n".encode("latin-1")


def saying(words):
    return mail(f"{words} <customer@example.org>", words)


UTF8_AS_LATIN = "=?ISO-8859-1?Q?J=C3=BCrgen_M=C3=BCller?="
MAILS = {
    "UTF-8 labelled Latin-1": saying(UTF8_AS_LATIN),
    "Latin-1 labelled UTF-8": saying("=?utf-8?q?Jos=E9?="),
    "UTF-8 with a stray byte": saying("=?utf-8?q?=C3=A4=C3=B6=C3=BC=E9?="),
    "UTF-8 labelled KOI8-R": saying("=?koi8-r?b?0JjQstCw0L0g0J/QtdGC0YDQvtCy?="),
    "cut within a letter": saying("=?utf-8?q?Jos=C3?=\n =?UTF-8?q?=A9?="),
    "UTF-8 by chance": saying("=?gb2312?b?0LvQuw==?="),
    "raw bytes": mail("Jürgen <customer@example.org>", "Grüße", "text/plain; charset=iso-8859-1"),
    "a file's name in words": mail(kind=f'application/pdf; name="{UTF8_AS_LATIN}"'),
    "a file's name in pieces": mail(kind="application/pdf; name*0*=iso-8859-1''caf%C3;\n name*1*=%A9.pdf"),
    "a file's name in no ISO-2022": mail(kind="application/pdf; name*=iso-2022-jp'ja'caf%E9.pdf"),
    "an attached mail": mail(subject=UTF8_AS_LATIN, kind="message/rfc822", body=f"Subject: {UTF8_AS_LATIN}\n\nHi"),
    "no author": mail("Ada", to="sales@example.com", more="Sender: bob@example.com\n"),
    "an answer": mail(subject="Re: Offer", more=f"In-Reply-To: <b@example.org>\nCc: {SUPPORT}\n", to="b@example.net"),
    "an announcement": mail(SUPPORT, to="a@example.org, b@example.net"),
}


def rows_of(old, digest):
    columns = 'id, author_name, reply_name, "date", delivered_to, desk_in, participant_hashes'
    ((id, *facts),) = old.sql(f"SELECT {columns} FROM deskinlet_delivery WHERE digest = %s", digest)
    others = {"copy": "copy_hash", "citation": "message_hash", "word": "word"}
    found = (
        old.sql(f"SELECT {column} FROM deskinlet_{table} WHERE delivery_id = %s", id)
        for table, column in others.items()
    )
    return [*facts, *(" ".join(sorted(value for (value,) in rows)) for rows in found)]


def test_names_words_and_hashes_are_those_that_the_release_wrote(old, monkeypatch):
    digests = {name: old.add_stored(data) for name, data in MAILS.items()}
    old.sql("UPDATE deskinlet_delivery SET participant_prints = 'linked', subject = 'Help'")
    monkeypatch.setattr(migrations, "VERSION", 2)

    old.migrate()

    released = json.loads((ROOT / "fixtures/migrated-to-2.json").read_text(encoding="utf-8"))
    assert {name: rows_of(old, digest) for name, digest in digests.items()} == released


def test_a_copy_of_each_is_known_after_all_migrations(old):
    mails = {name: data for name, data in MAILS.items() if name != "an answer"}  # That would wait for its parent.
    for data in mails.values():
        old.add_stored(data)
    old.migrate()

    copies = {name: deliver(old.rig.inlet, TRACE + data, source=SUPPORT, kind="gmail") for name, data in mails.items()}

    assert [name for name, copy in copies.items() if copy.reason != "duplicate"] == []
