"""Dead letters are grouped by where and why they failed."""

import json

import pytest

from deskinlet.ledger.failures import Failure
from deskinlet.testing import deliver
from deskinlet_hostapi import DeadLetter
from tests.letters import letter
from tests.marks import on_every_database


def fail_for_good(rig, hook, subjects, **where):
    rig.desk.on["store_conversation"] = hook
    for subject in subjects:
        deliver(rig.inlet, letter(subject), **where)
    outlast_retries(rig)


def outlast_retries(rig):
    for _ in range(8):
        rig.work(days=1)


def look_up(message, _):
    return {}[message.subject]


@on_every_database
def test_two_missing_keys_are_two_causes_and_each_is_mended_alone(rig):
    fail_for_good(rig, look_up, ["priority", "list_id", "priority"])

    priority, list_id = rig.deliveries.causes()

    assert (priority.error, priority.count) == ("KeyError: 'priority'", 2)
    assert (list_id.error, list_id.count) == ("KeyError: 'list_id'", 1)
    assert priority.id.isalnum() and priority.where.startswith("store_conversation in ")
    assert [each.subject for each in rig.deliveries.list(cause=list_id.id)] == ["list_id"]
    assert rig.deliveries.retry_all(cause="") == 0
    assert rig.deliveries.discard_all(cause=priority.id) == 2
    assert rig.deliveries.causes() == [list_id]
    assert rig.deliveries.retry_all(cause=list_id.id) == 1


def test_a_cause_is_counted_and_mended_within_its_tenant(rig):
    fail_for_good(rig, look_up, ["priority"], source="north", tenant="acme")
    fail_for_good(rig, look_up, ["priority"] * 2, source="south", tenant="rival")
    acme = rig.inlet.for_tenant("acme").deliveries

    (cause,) = acme.causes()

    assert (cause.count, len(acme.list(cause=cause.id)), acme.discard_all(cause=cause.id)) == (1, 1, 1)
    assert acme.retry_all(cause=cause.id) == 0
    assert [each.count for each in rig.deliveries.causes()] == [2]


def test_a_hosts_own_reason_makes_no_cause_of_each_mail(rig):
    def refuse(message, _):
        raise DeadLetter(f"no order for {message.subject!r} in {message.message_id}")

    fail_for_good(rig, refuse, ["Order 4521", "help", "Ada's printer", "退款", 'The "new" one'])

    assert [each.count for each in rig.deliveries.causes()] == [5]


@on_every_database
@pytest.mark.parametrize("error", [DeadLetter, ValueError])
def test_an_unquoted_subject_or_name_makes_no_cause_of_each_mail(rig, error):
    def refuse(message, _):
        raise error(f"no queue for {message.subject}, from {message.author.name}")

    rig.desk.on["store_conversation"] = refuse
    for subject, name in [("Printer on fire", "Ada Byron"), ('"New" (or not?', "Bob"), ("退款", "e"), ("Bob's", "Bob")]:
        deliver(rig.inlet, letter(subject, author=f"{name} <customer@example.org>"))
    outlast_retries(rig)

    assert [(each.count, bool(each.where)) for each in rig.deliveries.causes()] == [(4, True)]


@pytest.mark.parametrize("error", [KeyError, lambda domain: LookupError(f"no firm at {domain}")], ids=["key", "text"])
def test_the_senders_domain_makes_no_cause_of_each_mail(rig, error):
    def refuse(message, _):
        raise error(message.author.address.partition("@")[2])

    rig.desk.on["store_conversation"] = refuse
    rig.accept(letter(author="ada@north.example"), letter(author="bob@south.example"))
    outlast_retries(rig)

    assert [each.count for each in rig.deliveries.causes()] == [2]


def test_one_librarys_error_is_a_cause_for_each_caller(rig):
    def read_settings():
        json.loads("")

    def read_form():
        json.loads("")

    fail_for_good(rig, lambda message, _: read_form() if message.subject == "Form" else read_settings(), ["Form", "B"])

    assert [each.count for each in rig.deliveries.causes()] == [1, 1]


@pytest.mark.parametrize(
    ("error", "one", "other", "same"),
    [
        ("KeyError: '{}'", "INV-4521", "ada@example.org", True),
        ("KeyError: '{}'", "Printer on fire", "Où est mon colis", True),
        ("KeyError: '{}'", "address_line1", "s3_bucket", False),
        ("KeyError: '{}'", "Due date", "Account manager", False),
        ("KeyError: '{}'", "order4521", "a3f9", True),
        ("OperationalError: no such column: {}", "t1.priority", "t1.list_id", False),
        ("UndefinedColumn: column {} does not exist", "t1.priority", "t1.list_id", False),
        ("AttributeError: 'Order' object has no attribute '{}'", "line1", "s3_key", False),
        ("KeyError: '{}'", "X-Priority", "List-Id", False),
        ("ValueError: no order {}", "#4521", "A-17,", True),
        ("ValueError: can't tell {}, it's late", "a@example.org, b@example.org", "<c=d@example.net>", True),
        ("ValueError: cannot file “{}”", "Refund", "Two words", True),
        ("ValueError: cannot file '{}'", "Ada's printer", "", True),
        ("ValueError: missing field '{}'", "owner", "queue", False),
        ("OSError: [Errno 2] No such file: {}", "/tmp/abc/scan.pdf", "/tmp/xyz/photo.png", True),
        ("OSError: the CRM said HTTP {}", "404", "503", False),
        ("AttributeError: 'NoneType' object has no attribute '{}'", "id", "email", False),
        ('IntegrityError: null value in column "{}" of relation "ticket"', "owner", "queue", False),
        ("IntegrityError: (1048, \"Column '{}' cannot be null\")", "owner", "queue", False),
        ("IntegrityError: (1062, \"Duplicate entry '{}' for key 'subject'\")", "Help", "Printer on fire", True),
        ("KeyError: '{}'", "S3_BUCKET", "OAUTH2_SECRET", False),
        ("KeyError: '{}'", "addressLine1", "customField2", False),
        ("OSError: the CRM answered {}", "403", "503", False),
        ("LookupError: Order {} not found", "QXKTPL", "4521", True),
        ("ValidationError: {{'{}': ['This field cannot be blank.']}}", "title", "queue", False),
        ("ValidationError: ['{}.']", "The queue is closed", "The file is too large", False),
        ("ValidationError: {{'order': ['“{}” is not a valid UUID.']}}", "none", "A-17", True),
        ("ValidationError: 1 validation error\n{}\n  Field required [type=missing, input=1]", "sla", "team", False),
        ("ValidationError: 1 validation error\ncc.{0}\n  Bad [type=missing, input={0}]", "1", "2", True),
        ("RuntimeError: ticket {}", "CLOSED", "LOCKED", False),
        ("UnknownTags: {}", "['billing']", "['refund']", True),
        ("LookupError: the search returned {} rows", "120", "250", True),
        ("psycopg2.errors.{}: no", "UniqueViolation", "CheckViolation", False),
    ],
)
def test_names_in_the_hosts_code_part_causes_and_a_mails_particulars_do_not(error, one, other, same):
    assert (Failure(error.format(one), "").cause == Failure(error.format(other), "").cause) is same
