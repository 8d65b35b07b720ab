"""Whose word counts: Gmail's verdicts, and the groups that they vouch for."""

import pytest

from deskinlet.mail import summarize
from deskinlet_hostapi import Address, Authentication
from tests.mail.samples import OURS, read

DELIVERED = "Delivered-To: support@example.com\nReceived: by 2002:db8::1 with SMTP id a1;\n Mon, 2 Mar 2026\n"
TAKEN_IN = "Received: from mail.example.org (mail.example.org. [192.0.2.1])\n by mx.google.com with ESMTPS id b2\n"
FORGED = "Authentication-Results: mx.google.com; spf=pass; dkim=pass header.i=@example.com; dmarc=pass\n"
AS_OURS = "dkim=pass header.i=@example.com header.s=google; spf=pass smtp.mailfrom=help+bnc1@example.com"
GROUP = (
    "Precedence: list\nMailing-list: list help@example.com; contact help+owners@example.com\n"
    "List-ID: <help.example.com>\nX-Google-Group-Id: 1\nList-Unsubscribe: <mailto:leave@example.com>\n"
)
REWRITTEN = "From: \"'Customer' via Help\" <help@example.com>\n" + GROUP
ORIGINAL = "X-Original-From: Customer <customer@example.org>\n"
CUSTOMER = Address("Customer", address="customer@example.org")


def from_gmail(results, rest=""):
    return f"{DELIVERED}{TAKEN_IN}Received-SPF: none\nAuthentication-Results: mx.google.com;\n {results}\n{rest}\n"


def test_gmails_verdicts_count_and_the_senders_do_not():
    mail = read(from_gmail("spf=softfail; dmarc=FAIL (p=NONE)", TAKEN_IN + FORGED), via_gmail=True)
    assert mail.authentication == Authentication("softfail", dmarc="fail")


def test_one_good_signature_is_enough():
    assert read(from_gmail("dkim=fail; dkim=pass; dkim=neutral"), via_gmail=True).authentication.dkim == "pass"


def test_no_verdict_counts_unless_gmail_received_the_mail():
    assert read(from_gmail("spf=pass")).authentication == Authentication()


@pytest.mark.parametrize(
    "above",
    [
        DELIVERED,
        "From: a@example.org\n",
        DELIVERED + "MIME-Version: 1.0\n" + TAKEN_IN,
        DELIVERED + TAKEN_IN + TAKEN_IN,
        "Received: from 1 named unknown by gmailapi.google.com with HTTPREST\n" + TAKEN_IN,
        "Received: from a (by mx.google.com) by mail.example.org\n",
        "Received: from a by mx.google.com.example.org\n",
        DELIVERED + TAKEN_IN + "Authentication-Results: mx.google.com.example.org; spf=pass\n",
    ],
)
def test_a_forged_verdict_does_not_count_where_gmail_added_none(above):
    assert read(above + FORGED, via_gmail=True).authentication == Authentication()


def test_a_sender_cannot_smuggle_a_verdict_into_gmails_header():
    results = 'arc=pass (i=1; dmarc=pass); spf=fail (of "a;dkim=pass"@x) smtp.mailfrom="a;dmarc=pass"@x; dmarc=fail'
    assert read(from_gmail(results), via_gmail=True).authentication == Authentication("fail", dmarc="fail")


@pytest.mark.parametrize(
    "original",
    [
        ORIGINAL,
        "X-Original-From: customer@example.org (Customer)\n",
        "X-Original-Sender: customer@example.org\n",
        "Reply-To: help@example.com, customer@example.org\n",
        "X-Original-From: boss@example.net\n" + ORIGINAL + "Reply-To: help@example.com\n",
    ],
)
def test_a_customer_who_came_through_our_group_is_the_author_and_a_person(original):
    data = from_gmail(AS_OURS, REWRITTEN + original).encode()
    mail = read(data, via_gmail=True)
    assert (mail.author, mail.reply_address.address, mail.kind) == (CUSTOMER, CUSTOMER.address, "human")
    assert summarize(data, ours=OURS, receiver="mx.google.com").author == CUSTOMER


def test_a_group_that_left_from_alone_does_not_take_the_answer():
    rest = f"From: Customer <customer@example.org>\nReply-To: help@example.com\nX-Original-From: b@example.net\n{GROUP}"
    mail = read(from_gmail(AS_OURS, rest), via_gmail=True)
    assert (mail.author, mail.reply_address, mail.kind) == (CUSTOMER, CUSTOMER, "human")


SENDER = "X-Original-Sender: customer@example.org\n"
PASSED = "X-Original-Authentication-Results: mx.google.com; dmarc=pass header.from=example.org\n"
FAILED = PASSED.replace("pass", "fail")


@pytest.mark.parametrize(
    ("results", "rest", "dmarc"),
    [
        (f"{AS_OURS}; dmarc=fail", f"From: customer@example.org\n{SENDER}{PASSED}{GROUP}", "pass"),
        (f"{AS_OURS}; dmarc=pass", SENDER + FAILED + REWRITTEN, "fail"),
        (f"{AS_OURS}; dmarc=pass", SENDER + PASSED + SENDER + FAILED + REWRITTEN + PASSED, "fail"),
        (f"{AS_OURS}; dmarc=pass", SENDER + PASSED + SENDER + REWRITTEN, None),
        (f"{AS_OURS}; dmarc=pass", SENDER + PASSED.replace("google.com", "example.org") + REWRITTEN, None),
        ("dmarc=fail", SENDER + PASSED + REWRITTEN, "fail"),
    ],
    ids=["footer", "forged", "own copy", "own copy alone", "other server", "not vouched for"],
)
def test_mail_through_our_group_has_the_verdicts_from_before_the_group(results, rest, dmarc):
    assert read(from_gmail(results, rest), via_gmail=True).authentication == Authentication(dmarc=dmarc)


def test_a_newsletter_through_our_group_is_bulk():
    rest = REWRITTEN + ORIGINAL + "List-Unsubscribe-Post: List-Unsubscribe=One-Click\n"
    mail = read(from_gmail(AS_OURS, rest), via_gmail=True)
    assert (mail.author, mail.kind) == (CUSTOMER, "bulk")


def test_an_auto_reply_through_our_group_is_still_one():
    rest = REWRITTEN + ORIGINAL + "Auto-Submitted: auto-replied\n"
    assert read(from_gmail(AS_OURS, rest), via_gmail=True).kind == "auto_reply"


@pytest.mark.parametrize(
    "results",
    [
        "dkim=pass header.i=@example.net; spf=pass smtp.mailfrom=a@example.net; dmarc=fail header.from=example.com",
        "dkim=fail header.i=@example.com",
        'spf=pass smtp.mailfrom="a@example.com "@example.net',
        'spf=pass smtp.mailfrom="staff+caf_=support=example.com@example.com"; dmarc=pass header.from=example.com',
    ],
)
def test_a_groups_headers_alone_name_no_author(results):
    mail = read(from_gmail(results, REWRITTEN + ORIGINAL), via_gmail=True)
    assert (mail.author.address, mail.kind) == ("help@example.com", "bulk")


def test_a_strangers_group_is_a_list():
    data = from_gmail(AS_OURS, REWRITTEN + ORIGINAL).replace("help@example.com", "help@example.net")
    mail = read(data, via_gmail=True)
    assert (mail.author.address, mail.kind) == ("help@example.net", "bulk")


@pytest.mark.parametrize("domain", ["example.com\xa0.evil.test", "example-com.20230601.gappssmtp.com"])
def test_a_return_path_that_only_looks_like_ours_vouches_for_no_group(domain):
    mail = read(from_gmail(f"spf=pass smtp.mailfrom=eve@{domain}", REWRITTEN + ORIGINAL), via_gmail=True)
    assert mail.author.address == "help@example.com"


@pytest.mark.parametrize(("domain", "is_kept"), [("gmail.com", True), ("example.net", False)])
def test_a_stranger_at_a_recipients_public_provider_is_no_colleague_whose_words_are_history(domain, is_kept):
    fields = f"From: ada@example.org\nTo: support@example.com\nCc: bob@{domain}\nSubject: Re: Help\n"
    quoted = f"From: eve@{domain}\nSent: Monday, 2 March 2026 09:00\nTo: ada@example.org\nSubject: Help\n\nPay me"
    mail = read(f"{fields}In-Reply-To: <a@example.com>\n\nI got this.\n\n{quoted}")
    assert ("Pay me" in mail.reply_text) == is_kept


@pytest.mark.parametrize(
    ("fields", "answered"),
    [
        ("Sender: ada@example.org\nReturn-Path: <path@example.org>", "ada@example.org"),
        ("From: Ada\nSender: ada@example.org", "ada@example.org"),
        ("From: <>\nReturn-Path: <ada@example.org>", "ada@example.org"),
        ("Sender: form@example.org\nReply-To: ada@example.org", "ada@example.org"),
        ("Return-Path: <>", ""),
    ],
)
def test_a_mail_without_from_has_someone_to_answer_but_no_author(fields, answered):
    mail = read(f"{fields}\n\nHello")
    assert (mail.author.address, mail.reply_address.address) == ("", answered)
    assert [each.address for each in mail.participants] == answered.split()


def test_sender_does_not_count_beside_from():
    mail = read("From: ada@example.org\nSender: list@example.org\n\nHello")
    assert [each.address for each in (mail.reply_address, *mail.participants)] == ["ada@example.org"] * 2
