import subprocess
import sys

import pytest

from deskinlet.testing import deliver, make_message
from deskinlet_hostapi import Report
from tests.letters import CUSTOMER, letter
from tests.mail.promises import check_report
from tests.mail.samples import FIXTURES, REPORTED, multipart, plain, read

DAEMON = "From: MAILER-DAEMON@example.net\nTo: support@example.com\n"
ORIGINAL = "From: support@example.com\nTo: Ada <Ada@example.org>\nMessage-ID: <own@x>\nReferences: <old@x>\n"
QMAIL = "Hi. This is the qmail-send program.\n\n<ada@example.org>:\nRemote host said: 550 5.1.1 No such user\n\n"


def report(fields, original=ORIGINAL, *, standard="delivery-status", head=DAEMON, text="See below."):
    parts = [plain(text), f"Content-Type: message/{standard}\n\n{fields}"]
    parts += [f"Content-Type: text/rfc822-headers\n\n{original}"] if original else []
    return head + multipart("report", *parts, parameters=f"; report-type={standard}")


def entry(address="ada@example.org", action="failed", status="5.1.1"):
    return f"Final-Recipient: rfc822; {address}\nAction: {action}\nStatus: {status}\n"


def test_a_bounce_says_who_failed_why_and_of_which_mail():
    assert read((FIXTURES / "06-bounce.eml").read_bytes()).report == Report(
        "failed",
        recipients=("former-customer@example.net",),
        status="5.1.1",
        diagnostic="550 5.1.1 No such mailbox",
        original_id="<return-label@example.com>",
    )


def test_a_report_of_success_is_no_bounce_and_wants_no_answer():
    message = make_message((REPORTED / "dsn-ok.eml").read_bytes())
    assert (message.report.kind, message.kind, message.may_auto_reply) == ("delivered", "auto_reply", False)


@pytest.mark.parametrize(
    ("action", "status", "kind"),
    [
        ("failed", "4.4.7", "failed"),
        ("Delayed (will retry)", "5.0.0", "delayed"),
        ("deferred", "4.4.1", "delayed"),
        ("expired", "4.4.7", "failed"),
        ("undeliverable", "5.1.1", "failed"),
        *((action, "2.0.0", "delivered") for action in ("delivered", "relayed", "expanded", "")),
    ],
)
def test_the_action_decides_and_not_the_status(action, status, kind):
    mail = read(report(entry(action=action, status=status)))
    assert (mail.report.kind, mail.report.status, mail.kind == "bounce") == (kind, status, kind != "delivered")


@pytest.mark.parametrize("gap", ["\n", ""])
def test_a_report_on_several_is_about_those_who_fared_worst(gap):
    entries = [entry("a@x.org", "delayed", "4.2.2"), entry("B@x.org"), entry("c@x.org", "delivered"), entry("d@x.org")]
    found = read(report(gap.join(entries))).report
    assert (found.kind, found.recipients, found.status) == ("failed", ("b@x.org", "d@x.org"), "5.1.1")


@pytest.mark.parametrize(
    ("written", "address"),
    [
        ("rfc822;<Alias@example.org>", "alias@example.org"),
        ("rfc822;alias", "ada@example.org"),
        (r"utf-8; j\x{F6}rg\x{00}\x{D800}@example.org", "jörg@example.org"),
    ],
)
def test_the_recipient_is_the_address_that_we_wrote_to(written, address):
    assert read(report(f"Original-Recipient: {written}\n{entry()}")).report.recipients == (address,)


def test_standard_fields_count_in_the_text_too():
    found = read(DAEMON + plain(f"Still trying.\n\n{entry(action='delayed', status='4.4.1')}")).report
    assert found == Report("delayed", recipients=("ada@example.org",), status="4.4.1")


@pytest.mark.parametrize("copy", [ORIGINAL, f"Received: by x\n{ORIGINAL}"])
def test_a_bounce_in_words_is_read_without_the_addresses_of_its_copy(copy):
    found = read(DAEMON + plain(f"{QMAIL}{copy}\n<bob@example.org>: is my colleague")).report
    words = "550 5.1.1 No such user"
    assert found == Report(
        "failed", recipients=("ada@example.org",), status="5.1.1", diagnostic=words, original_id="<own@x>"
    )


def test_a_warning_in_words_is_a_delay():
    found = read(DAEMON + plain("Delivery to the following recipient has been delayed:\n\n  ada@example.org\n")).report
    assert found == Report("delayed", recipients=("ada@example.org",))


@pytest.mark.parametrize(
    ("subject", "text", "kind"),
    [
        ("Delayed Mail (still being retried)", "See below.", "delayed"),
        ("Delivery Status Notification (Delay)", f"{QMAIL}We will retry.", "delayed"),
        ("Your parcel is delayed", QMAIL, "failed"),
        ("Warning: message 1abc-0001 delayed 24 hours", "See below.", "delayed"),
        ("=?utf-8?q?Zustellung_verz=C3=B6gert?=: Hilfe", "Siehe unten.", "delayed"),
        ("Notice", "Your mail is in our queue. We will keep\ntrying for four days.", "delayed"),
        ("Notice", "THIS IS A WARNING MESSAGE ONLY.", "delayed"),
        ("Undeliverable: My parcel is delayed", "No.", "failed"),
        ("Warning: your mail had a virus", "It will not be retried.", "failed"),
        ("Delivery failed after a long delay", "No.", "failed"),
        ("Notice", f"No.\n\n{ORIGINAL}\nWe will keep trying to reach the courier.", "failed"),
    ],
)
def test_a_notice_that_says_that_the_server_is_still_trying_is_a_delay(subject, text, kind):
    assert read(f"{DAEMON}Subject: {subject}\n{plain(text)}").report.kind == kind


def test_a_bounce_that_nothing_can_read_is_a_failure_of_nobody():
    assert read("From: Mail Delivery System <>\n\nNo.").report == Report("failed")


@pytest.mark.parametrize(
    ("original", "stated", "head", "original_id"),
    [
        (f"{ORIGINAL}X-Deskinlet-Token: <dk1.ours@x>\n", "", "", "<dk1.ours@x>"),
        (f"{ORIGINAL}X-Google-Original-Message-ID: <dk1.ours@x>\n", "", "", "<dk1.ours@x>"),
        (ORIGINAL, "X-Original-Message-ID: <dk1.ours@x>\n\n", "", "<dk1.ours@x>"),
        ("Message-ID: <own@x>\nReferences: <dk1.earlier@x>\n", "", "", "<own@x>"),
        ("References: <dk1.earlier@x>\n", "", "In-Reply-To: <dk1.earlier@x>\n", None),
        ("", "", "In-Reply-To: <own@x>\n", "<own@x>"),
        ("", "", "References: <old@x>\n", None),
    ],
)
def test_the_original_is_named_by_our_token_and_never_by_what_it_cites(original, stated, head, original_id):
    assert read(report(stated + entry(), original, head=DAEMON + head)).report.original_id == original_id


def test_a_token_in_the_originals_body_is_not_its_id():
    mail = read(DAEMON + plain(f"{QMAIL}{ORIGINAL}\nFrom: a@x\nX-Deskinlet-Token: <dk1.quoted@x>"))
    assert mail.report.original_id == "<own@x>"


@pytest.mark.parametrize(("reason", "recipients"), [("abuse", ("bob@example.org",)), ("auth-failure", ())])
def test_a_complaint_names_who_objected(reason, recipients):
    fields = f"Feedback-Type: {reason}\nOriginal-Rcpt-To: <Bob@example.org>\n"
    mail = read(report(fields, standard="feedback-report", head="From: abuse@example.net\n"))
    assert mail.report == Report("complaint", recipients=recipients, diagnostic=reason, original_id="<own@x>")
    assert (mail.kind, mail.bounced_ids) == ("bulk", ("<own@x>", "<old@x>"))


@pytest.mark.parametrize(
    ("author", "disposition", "kind"),
    [("ada", "displayed", "read"), ("ada", "deleted", "read"), ("postmaster", "deleted", "failed")],
)
def test_a_receipt_is_a_failure_only_if_a_server_refused_the_mail(author, disposition, kind):
    fields = f"Final-Recipient: rfc822; ada@example.org\nOriginal-Message-ID: <own@x>\nDisposition: a/b; {disposition}"
    mail = read(report(fields, "", standard="disposition-notification", head=f"From: {author}@example.org\n"))
    assert mail.report == Report(kind, recipients=("ada@example.org",), diagnostic=disposition, original_id="<own@x>")
    assert mail.bounced_ids == ("<own@x>",)


def test_everyone_whom_the_reported_mail_went_to_is_known():
    original = f"{ORIGINAL}Cc: bob@example.org,\n Cy <cy@example.org>\nBcc: di@example.org\n"
    everyone = tuple(f"{name}@example.org" for name in ("ada", "bob", "cy", "di"))
    assert read(report(entry("home@example.net"), original)).reported_to == ("home@example.net", *everyone)
    assert read(DAEMON + plain(QMAIL + original)).reported_to == everyone


@pytest.mark.parametrize(
    "body",
    [
        plain(f"What is this?\n\n{QMAIL}{entry()}\n{ORIGINAL}"),
        multipart("mixed", plain("What is this?"), f"Content-Type: message/rfc822\n\n{report(entry())}"),
        multipart("mixed", plain("What is this?"), f"Content-Type: message/delivery-status\n\n{entry()}"),
        multipart("mixed", plain("What is this?"), report(entry(), head="")),
    ],
    ids=["pasted", "attached", "its parts", "its whole body"],
)
@pytest.mark.parametrize("subject", ["Fwd: Undeliverable: Order", "Undeliverable: Order"])
def test_a_person_who_shows_us_a_bounce_sends_no_report(body, subject):
    mail = read(f"From: ada@example.org\nSubject: {subject}\n{body}")
    assert (mail.kind, mail.report, mail.bounced_ids, mail.reported_to) == ("human", None, (), ())


@pytest.mark.parametrize("standard", ["delivery-status", "disposition-notification", "feedback-report"])
def test_every_report_joins_by_our_token_and_is_private(rig, desk, standard):
    ticket = deliver(rig.inlet, letter()).conversation_id
    token = rig.inlet.reply_headers(ticket)["Message-ID"]
    placements = []
    desk.on["store_conversation"] = lambda *arguments: placements.append(arguments[1])
    original = f"Message-ID: <replaced@x>\nX-Deskinlet-Token: {token}\n"
    data = report(entry(action="delivered"), original, standard=standard, head=f"From: {CUSTOMER}\n")

    assert deliver(rig.inlet, data.encode()).conversation_id == ticket
    message = desk.messages[-1]
    assert (placements[0].private, message.report.original_id, message.may_auto_reply) == ("bounce", token, False)


@pytest.mark.parametrize(
    "data",
    [b"", b"," * 100 + b"@" * 5000, b"Action:\nStatus: 9\nFinal-Recipient: ;(((", QMAIL.replace("ada", "ä\0").encode()],
)
def test_odd_reports_are_read(data):
    check_report(data)


def test_only_a_bounce_in_words_loads_flufl():
    code = (
        "import sys; from tests.mail.samples import read\n"
        "for mail in sys.argv[1:]: read(mail); print('flufl.bounce' in sys.modules)"
    )
    mails = [plain("Hello"), report(entry()), DAEMON + plain(QMAIL)]
    loaded = subprocess.check_output([sys.executable, "-c", code, *mails], cwd=FIXTURES.parents[1], text=True)
    assert loaded.split() == ["False", "False", "True"]


def test_a_made_report_has_the_kind_that_follows_from_it():
    message = make_message(report=Report("delayed", recipients=(CUSTOMER,)))
    assert (message.kind, message.may_auto_reply, message.report.recipients) == ("bounce", False, (CUSTOMER,))
    assert CUSTOMER not in repr(message.report)


@pytest.mark.parametrize(
    ("words", "status", "diagnostic"),
    [
        ("host mx.example.org [192.0.2.1]: 550 No such user", None, "550 No such user"),
        ("Sorry, no mailbox here by that name. (#5.1.1)", "5.1.1", "Sorry, no mailbox here by that name. (#5.1.1)"),
        ("Your mail of 550 bytes to 10.5.1.1 is lost.", None, None),
    ],
)
def test_a_bounce_in_words_gives_its_reason_by_either_code(words, status, diagnostic):
    found = make_message(f"From: MAILER-DAEMON@example.org\nSubject: failure notice\n\n{words}\n".encode()).report

    assert (found.status, found.diagnostic) == (status, diagnostic)
