"""Erasing a person, and deleting a tenant."""

from contextlib import closing, suppress
from functools import partial
from io import BytesIO

import pytest

from deskinlet import DeskinletError
from deskinlet.jobs.queue import Job
from deskinlet_hostapi import hookimpl
from tests.letters import CUSTOMER, SUPPORT, letter
from tests.marks import on_every_database
from tests.tenants.conftest import MARKER, THEIRS, ledger_rows
from tests.tenants.test_isolation import their_rows


def with_bytes(scope):
    kept = []
    for delivery in scope.deliveries.list():
        try:
            scope.deliveries.export(delivery.key)
        except DeskinletError:
            continue
        kept.append(delivery.subject)
    return sorted(kept + [each.subject for each in scope.outgoing.list() if each.size is not None])


def test_erasing_among_several_tenants_needs_one_named_or_all(rig, tenants):
    erase = ("deliveries", "erase", "--from", CUSTOMER, "--yes")

    assert "--all-tenants" in rig.cli(*erase, exit_code=1).output
    assert len(with_bytes(rig.inlet)) == 18

    rig.cli(*erase, "--tenant", "mine")
    assert (with_bytes(tenants.mine), len(with_bytes(tenants.theirs))) == ([], 9)

    rig.cli(*erase, "--all-tenants")
    assert with_bytes(rig.inlet) == []


@on_every_database
def test_our_own_mail_to_the_person_is_erased_too(rig, box):
    other = "other@example.net"
    for subject, fields in {
        "To": {"to": CUSTOMER.upper()},
        "Cc": {"to": other, "Cc": CUSTOMER},
        "Bcc": {"to": other, "Bcc": CUSTOMER},
        "Announcement": {"to": f"{other}, third@example.net, {CUSTOMER}"},
        "To another": {"to": other},
    }.items():
        box.send(letter(subject, author=SUPPORT, **fields))
    box.receive(letter("From another", author=other, Cc=CUSTOMER))
    rig.work()

    assert rig.deliveries.erase(CUSTOMER) == 4
    assert with_bytes(rig.inlet) == ["From another", "To another"]


@pytest.mark.parametrize("delivered", [True, False])
def test_ours_is_erased_also_where_no_mailbox_marks_it_as_sent(rig, delivered):
    other = "other@example.net"
    for subject, fields in {
        "Blind copy to the desk": {"author": SUPPORT, "to": CUSTOMER},
        "With a tag": {"author": SUPPORT.replace("@", "+42@"), "to": other, "Cc": CUSTOMER},
        "To another": {"author": SUPPORT, "to": other},
        "Another's contact form": {"author": SUPPORT, "Reply_To": other, "Cc": CUSTOMER},
        "From another": {"author": other, "Cc": CUSTOMER},
    }.items():
        rig.inlet.accept(letter(subject, **fields), recipient=SUPPORT)
    if delivered:
        rig.work()

    assert rig.deliveries.erase(CUSTOMER) == 2
    assert with_bytes(rig.inlet) == ["Another's contact form", "From another", "To another"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--tenant", "mien"], "tenant list"), (["--tenant", "mine", "--all-tenants"], "not both")],
)
def test_an_erasure_that_would_do_less_than_was_meant_is_refused(rig, tenants, options, cause):
    assert cause in rig.cli("deliveries", "erase", "--from", CUSTOMER, "--yes", *options, exit_code=1).output
    assert len(with_bytes(rig.inlet)) == 18


@on_every_database
def test_a_deleted_tenant_leaves_no_row_and_the_others_all_of_theirs(rig, desk, tenants):
    rig.inlet.branches.add("north", tenant="mine")
    kept = [row for row in their_rows(rig) if row[0] != "deskinlet_alert"]

    rig.cli("tenant", "delete", "mine", "--yes")

    assert [row for row in their_rows(rig) if row[0] != "deskinlet_alert"] == kept
    assert rig.inlet.tenants.list() == ["theirs"]

    rig.inlet.tenants.delete("theirs")

    rows = ledger_rows(rig)
    left = {table for table in rows for row in rows[table] if row.get("source_id") != 0}
    assert left <= {"deskinlet_schema", "deskinlet_periodic", "deskinlet_deletedtenant"}
    assert MARKER not in repr(rows) and "theirs" not in repr(rows)
    assert ("dead-letters", THEIRS, False) in desk.alerts


def test_its_watch_is_stopped_and_another_tenant_can_connect_its_mailbox(rig, desk, tenants):
    box = tenants.boxes["theirs"]
    with pytest.raises(DeskinletError):
        rig.connect(THEIRS, tenant="mine")

    rig.inlet.tenants.delete("theirs")
    box.receive(letter("Between owners", to=THEIRS))
    assert rig.push() == 0

    rig.clock.advance(60)
    rig.connect(THEIRS, tenant="mine")
    box.receive(letter("For the new owner", to=THEIRS))
    rig.work()

    assert [each.subject for each in tenants.mine.deliveries.list(source=THEIRS)] == ["For the new owner"]


def interrupt(*_):
    raise KeyboardInterrupt


def test_an_interrupted_deletion_takes_no_more_mail_and_carries_on(rig, desk):
    rig.accept(*(letter() for _ in range(60)), tenant="theirs")
    with pytest.raises(KeyboardInterrupt):
        rig.inlet.tenants.delete("theirs", progress=interrupt)

    rig.work()
    rig.inlet.jobs.run(Job("deliver", 1))  # It was in the queue already.
    assert desk.subjects() == []
    with pytest.raises(DeskinletError, match="is being deleted"):
        rig.inlet.ingest([], source="files")
    assert rig.inlet.tenants.delete("theirs").deliveries == 10
    assert rig.inlet.tenants.list() == []


@on_every_database
def test_a_deleted_tenants_name_serves_nobody_until_it_is_reopened(rig, desk, tmp_path):
    """Its reply tokens would lead its customers' answers into the next owner's conversations."""
    rig.inlet.accept(letter(), tenant="acme")
    rig.inlet.tenants.delete("acme")
    rig.gmail.mailbox(SUPPORT)

    for way_in in (
        partial(rig.inlet.accept, letter()),
        partial(rig.inlet.ingest, [tmp_path], source="files"),
        partial(rig.inlet.branches.add, "north"),
        partial(rig.mailboxes.connect, SUPPORT, service_account=rig.gmail.service_account()),
        partial(rig.mailboxes.authorization_url, SUPPORT, redirect_uri="https://desk.example/consent"),
    ):
        with pytest.raises(DeskinletError, match="tenant reopen"):
            way_in(tenant="acme")
    assert rig.inlet.tenants.list() == []

    rig.cli("tenant", "reopen", "Acme", exit_code=1)
    rig.cli("tenant", "reopen", "acme")
    assert rig.inlet.accept(letter(), tenant="acme").new


def test_the_default_tenant_needs_no_reopening(rig):
    rig.inlet.accept(letter())
    rig.inlet.tenants.delete("")

    assert rig.inlet.accept(letter()).new


def test_a_worker_gives_the_host_no_more_mail_once_the_deletion_has_begun(rig, desk):
    def begin_deleting(*_):
        with closing(rig.twin()) as other, suppress(KeyboardInterrupt):
            other.inlet.tenants.delete("theirs", progress=interrupt)

    rig.accept(*(letter() for _ in range(60)), tenant="theirs")
    desk.on["after_stored"] = begin_deleting

    rig.work()

    assert len(desk.messages) == 1


def test_mail_that_is_on_its_way_while_its_tenant_is_deleted_is_not_acknowledged(rig):
    class Upload(BytesIO):
        def readinto(self, buffer):
            if not self.tell():
                rig.inlet.tenants.delete("theirs")
            return super().readinto(buffer)

    headers = {"Authorization": f"Bearer {rig.inlet.branches.add('north', tenant='theirs')}", "Delivery-Id": "0" * 64}

    response = rig.web.post("/relay", input_stream=Upload(letter()), headers=headers)

    assert (response.status_code, rig.inlet.tenants.list(), ledger_rows(rig)["deskinlet_delivery"]) == (503, [], [])


def test_the_command_deletes_no_tenant_unasked(rig, tenants):
    rig.cli("tenant", "delete", "mine", input="n\n", exit_code=1)

    assert len(with_bytes(tenants.mine)) == 9


@on_every_database
def test_an_import_ends_when_its_tenant_is_deleted_and_no_other_inherits_its_mail(rig, desk, tmp_path):
    for number in range(250):
        (tmp_path / f"{number}.eml").write_bytes(letter(MARKER))

    def delete(*_):
        with closing(rig.twin()) as other:
            if "theirs" in other.inlet.tenants.list():
                other.inlet.tenants.delete("theirs")
                other.inlet.accept(letter("Mine"), tenant="mine")

    desk.on["after_stored"] = delete
    with pytest.raises(DeskinletError, match="deleted"):
        rig.inlet.ingest(sorted(tmp_path.glob("*.eml")), source="files", tenant="theirs")
    rig.work()

    assert [(each.source.tenant, each.subject) for each in desk.messages] == [("theirs", MARKER), ("mine", "Mine")]
    assert MARKER not in repr(ledger_rows(rig))


class BlobStore:
    def __init__(self):
        self.keys, self.is_down, self.before_upload = set(), False, lambda: None

    @hookimpl
    def store_attachment(self, attachment, message):
        self.before_upload()
        self.keys.add((message.source.tenant, attachment.key))

    @hookimpl
    def delete_attachments(self, key, tenant):
        if self.is_down:
            raise ConnectionError
        self.keys -= {each for each in self.keys if each[0] == tenant and each[1].startswith(f"{key}/")}


@pytest.fixture
def blobs(rig):
    rig.plugins.append(store := BlobStore())
    rig.configure()
    return store


def with_file():
    return b"Content-Disposition: attachment; filename=notes.txt\n" + letter()


REMOVALS = {
    "erase": lambda rig: rig.deliveries.erase(CUSTOMER, tenant="acme"),
    "delete": lambda rig: rig.inlet.tenants.delete("acme"),
}


@pytest.mark.parametrize("flavour", ["peewee", "sqlalchemy"])
@pytest.mark.parametrize("how", REMOVALS)
def test_the_host_deletes_the_attachments_of_removed_mail_even_if_it_first_fails_to(rig, blobs, how):
    for tenant in ("acme", "globex"):
        rig.inlet.accept(with_file(), tenant=tenant)
    rig.work()
    assert len(blobs.keys) == 2

    blobs.is_down = True
    with pytest.raises(ConnectionError):
        REMOVALS[how](rig)
    blobs.is_down = False
    REMOVALS[how](rig)

    assert [tenant for tenant, _ in blobs.keys] == ["globex"]


@pytest.mark.parametrize("how", REMOVALS)
def test_an_attachment_that_is_uploaded_while_its_mail_is_removed_is_deleted_too(rig, desk, blobs, how):
    rig.inlet.accept(with_file(), tenant="acme")
    blobs.before_upload = partial(REMOVALS[how], rig)

    rig.work()

    assert (with_bytes(rig.inlet), desk.subjects(), blobs.keys) == ([], [], set())
