"""Who we are: desk addresses, our domains, and the address that a mail came to."""

from contextlib import closing

import pytest

from deskinlet.testing import deliver
from tests.letters import CUSTOMER, SUPPORT, checked_by_gmail, letter, through_our_group
from tests.marks import on_every_database
from tests.pipeline.conftest import answer_from_gmail
from tests.rig import Rig

BILLING, AGENT, STRANGER = "billing@example.com", "agent@example.com", "stranger@example.net"


@pytest.mark.parametrize("knows", ["mail domain", "another mail domain", "ours", "nothing"])
def test_on_a_source_with_a_plain_name_a_newsletter_links_nobody_and_we_do_not_answer_ourselves(rig, desk, knows):
    rig.configure(mail_domain={"mail domain": "example.com", "another mail domain": "mail.example.com"}.get(knows))
    rig.cli("relay", "branch", "add", "north", *["--ours", "example.com"] * (knows == "ours"))
    both = f"{CUSTOMER}, {STRANGER}"

    for mail in (
        letter("News", author="news@example.com", to=both, id="news"),
        *(letter(author, author=author, to="news@example.com", cites=["news"]) for author in (CUSTOMER, STRANGER)),
        letter("Ourselves", author=SUPPORT),
    ):
        deliver(rig.inlet, mail, source="north", kind="relay")

    assert desk.conversations() == [["News"], [CUSTOMER], [STRANGER], ["Ourselves"]]
    assert not desk.messages[-1].may_auto_reply


def test_where_the_desks_domain_is_known_a_question_that_came_by_an_unknown_address_is_no_announcement(desk, arrive):
    fields = {"to": "help@second.example", "Cc": STRANGER}

    arrive(letter("Question", id="question", **fields), letter("More", cites=["question"], **fields))

    assert desk.conversations() == [["Question", "More"]]


@pytest.mark.parametrize("domain", ["outlook.com", "gmx.de", "mailbox.org"])
def test_other_users_of_a_public_provider_are_not_staff(rig, desk, domain):
    mailbox = {"source": f"shop@{domain}", "kind": "gmail"}

    deliver(rig.inlet, letter("Question", to=f"shop@{domain}", id="question"), **mailbox)
    deliver(rig.inlet, letter("Intruder", author=f"other@{domain}", to=CUSTOMER, cites=["question"]), **mailbox)

    assert desk.conversations() == [["Question"], ["Intruder"]]


@pytest.mark.parametrize(
    ("fields", "address"),
    [
        ({}, SUPPORT),
        ({"to": f"{AGENT}, Support+Web@example.com"}, "support+web@example.com"),
        ({"to": "invoices@example.com", "Delivered_To": SUPPORT}, "invoices@example.com"),
        ({"to": "list@example.net", "X_Original_To": "invoices@example.com"}, "invoices@example.com"),
        ({"to": f"{AGENT}, help@second.example"}, "help@second.example"),
        ({"to": BILLING, "Delivered_To": BILLING}, SUPPORT),
        ({"to": STRANGER, "Delivered_To": STRANGER}, SUPPORT),
        ({"author": AGENT, "to": "employee@example.com", "cites": ["question"]}, SUPPORT),
        (
            {"author": AGENT, "to": CUSTOMER, "Cc": "invoices@example.com", "cites": ["question"]},
            "invoices@example.com",
        ),
    ],
    ids=str,
)
def test_a_mailbox_prefers_its_own_address_then_an_alias_and_never_another_mailboxs(rig, desk, arrive, fields, address):
    rig.connect(BILLING)
    rig.inlet.sources.ours(SUPPORT, ["help@second.example"])

    arrive(letter(**fields))

    assert desk.messages[0].delivered_to == rig.deliveries.list()[0].delivered_to == address


def test_mail_that_names_no_address_of_ours_came_to_none(rig, desk):
    deliver(rig.inlet, letter(to=STRANGER), source="archive")

    assert desk.messages[0].delivered_to is None


def test_only_desk_addresses_are_denied_an_automatic_answer_and_marked_for_cc(rig, desk, arrive):
    rig.connect(BILLING)

    arrive(letter(author=AGENT, Cc=f"{CUSTOMER}, Billing+x@example.com"), letter(author="billing+y@example.com"))

    assert [message.may_auto_reply for message in desk.messages] == [True, False]
    assert desk.messages[0].desk_addresses == {SUPPORT, "billing+x@example.com"}


@on_every_database
def test_ours_is_given_when_a_source_is_made_and_shown_or_set_later(rig, gmail, tmp_path):
    (mail := tmp_path / "mail.eml").write_bytes(letter())
    rig.cli("ingest", mail, "--source", "archive", "--ours", "@Old.Example", "--ours", "help@second.example")
    rig.cli("ingest", mail, "--source", "archive")
    rig.connect(ours=["second.example"])

    assert rig.json("source", "ours", "archive") == ["old.example", "help@second.example"]
    assert rig.json("source", "ours", SUPPORT) == ["second.example"]
    assert rig.json("source", "ours", SUPPORT, "a@b.example") == rig.json("source", "ours", SUPPORT) == ["a@b.example"]
    assert "neither an address" in rig.cli("source", "ours", SUPPORT, "two words", exit_code=1).stderr
    assert "No source" in rig.cli("source", "ours", "nobody", exit_code=1).stderr
    assert "either values or" in rig.cli("source", "ours", SUPPORT, "a@b.example", "--clear", exit_code=2).stderr
    assert rig.json("source", "ours", SUPPORT, "--clear") == []


def test_an_internal_newsletter_links_nobody(rig, desk, people, box, arrive):
    staff = ["one@example.com", "two@example.com"]
    news = answer_from_gmail(rig, box, letter("News", author=SUPPORT, to=", ".join(staff)))

    arrive(*(letter(author, author=author, In_Reply_To=news) for author in staff))

    assert desk.conversations() == [[author] for author in staff]


@pytest.mark.usefixtures("people")
@pytest.mark.parametrize(
    ("news", "answer_to"),
    [
        ({"author": AGENT, "to": "one@example.com, two@example.com", "Cc": SUPPORT}, AGENT),
        ({"author": AGENT, "to": None, "Cc": SUPPORT}, AGENT),
        ({"author": BILLING, "to": BILLING}, BILLING),
        ({"author": "news@example.com", "to": BILLING, "Reply_To": BILLING}, BILLING),
        ({"author": AGENT, "Cc": f"{CUSTOMER}, {STRANGER}"}, AGENT),
    ],
    ids=["an Agent's", "an Agent's in Bcc", "an alias's in Bcc", "a mailer's in Bcc", "an Agent's to customers"],
)
def test_employees_who_answer_a_newsletter_are_not_taken_for_agents_who_answer_its_author(rig, desk, news, answer_to):
    rig.inlet.branches.add("north", ours=[SUPPORT])
    staff = ["one@example.com", "two@example.com"]
    answers = [letter(author, author=author, to=answer_to, Cc=SUPPORT, cites=["news"]) for author in staff]

    for mail in (letter("News", id="news", **news), *answers):
        deliver(rig.inlet, mail, source="north", kind="relay")

    assert desk.conversations() == [["News"], *([author] for author in staff)]


@pytest.mark.parametrize("labels", [["SENT"], ["SENT", "INBOX"]], ids=str)
def test_an_answer_that_our_group_rewrote_is_the_customers_though_gmail_calls_it_sent(desk, people, arrive, labels):
    arrive(letter("Question", id="question", Cc=STRANGER), letter("Other", author="other@example.net", id="other"))

    arrive(through_our_group("Answer", CUSTOMER, cites=["question"]), labels=labels)
    arrive(through_our_group("Intruder", STRANGER, Cc="other@example.net", cites=["other"]), labels=labels)

    assert desk.conversations() == [["Question", "Answer"], ["Other"], ["Intruder"]]
    assert desk.messages[2].author.address == CUSTOMER


def test_a_forged_from_that_gmail_calls_sent_is_no_agents_answer(rig, desk, people, arrive, ticket):
    forged = checked_by_gmail(letter("Forged", author=SUPPORT, to=CUSTOMER, cites=["question"]), "dmarc=fail")

    arrive(forged, labels=["SENT", "SPAM"])

    assert rig.states() == ["stored", "spam"]


@pytest.mark.parametrize(
    ("domain", "signer", "author"),
    [
        ("second.example", "second.example", CUSTOMER),
        ("second.example", "second-example.20230601.gappssmtp.com", CUSTOMER),
        ("example.com", "example-com.20230601.gappssmtp.com", CUSTOMER),
        ("example.com", "example-net.20230601.gappssmtp.com", "help@example.com"),
        ("example.net", "example.net", "help@example.net"),
        ("gmail.com", "gmail.com", "help@gmail.com"),
    ],
)
def test_a_group_is_ours_on_any_domain_of_ours_and_under_googles_default_signature(
    rig, desk, arrive, domain, signer, author
):
    rig.inlet.sources.ours(SUPPORT, ["help@second.example", "help@gmail.com"])
    verdicts = b"dkim=pass header.i=@example.com; dmarc=pass header.from=example.com"
    mail = through_our_group("Question", CUSTOMER).replace(verdicts, f"dkim=pass header.i=@{signer}".encode())

    arrive(mail.replace(b"help@example.com", f"help@{domain}".encode()))

    assert desk.messages[0].author.address == author


@pytest.mark.parametrize("seconds_a_round", [1, 120])
def test_two_desks_that_answer_each_other_from_new_addresses_stop_within_the_cap(rig, clock, tmp_path, seconds_a_round):
    def acknowledging(sender, receiver, domain):
        def acknowledge(message, stored):
            if message.may_auto_reply:
                thread = {"in_reply_to": message.message_id, "references": message.references}
                headers = sender.inlet.reply_headers(stored.conversation_id, **thread)
                receiver.accept(letter("We have it", author=f"ticket-{len(sender.desk.messages)}@{domain}", **headers))

        return acknowledge

    settings = {"secret_keys": "o" * 32, "mail_domain": "example.net"}
    with closing(Rig("peewee", f"sqlite:///{tmp_path}/other.db", settings, clock)) as other:
        other.desk.create_tables()
        other.inlet.migrate()
        rig.desk.on["after_stored"] = acknowledging(rig, other, "desk.example.com")
        other.desk.on["after_stored"] = acknowledging(other, rig, "desk.example.net")
        rig.accept(letter())

        for _ in range(30):
            rig.work(seconds_a_round)
            other.work()

        assert ([*map(len, rig.desk.conversations())], [*map(len, other.desk.conversations())]) == ([21], [20])
        assert rig.desk.messages[-1].rate_capped == (seconds_a_round == 1)


def test_a_large_tenant_is_not_read_for_each_mail_yet_changes_reach_it(rig, desk):
    def is_desk(source, address):
        rig.inlet.accept(letter(Cc=address), source)
        rig.work()
        return address in desk.messages[-1].desk_addresses

    for n in range(101):
        rig.inlet.branches.add(f"branch-{n}")
    assert not is_desk("first", BILLING)

    rig.inlet.sources.ours("branch-0", [BILLING])
    assert not is_desk("first", BILLING)
    rig.clock.advance(10)
    assert is_desk("first", BILLING)

    rig.inlet.sources.ours("first", [AGENT])
    assert is_desk("first", AGENT) and is_desk("new", AGENT)


def test_others_at_an_imap_mailboxs_domain_are_not_staff(rig, desk):
    mailbox = {"source": "shop@hosting.example", "kind": "imap"}

    deliver(rig.inlet, letter("Question", to=mailbox["source"], id="question"), **mailbox)
    deliver(rig.inlet, letter("Intruder", author="other@hosting.example", to=CUSTOMER, cites=["question"]), **mailbox)

    assert desk.conversations() == [["Question"], ["Intruder"]]


@pytest.mark.parametrize("known_as", [{"recipient": BILLING}, {"source": BILLING}], ids=str)
def test_a_recipient_or_a_sources_name_is_a_desk_address_in_its_own_tenant_only(rig, desk, known_as):
    rig.inlet.accept(letter(), tenant="acme", **known_as)

    for tenant in ("acme", "globex"):
        name = f"help@{tenant}.example"
        deliver(rig.inlet, letter(to=name, Cc=BILLING), source=name, tenant=tenant, kind="gmail")

    assert [BILLING in each.desk_addresses for each in desk.messages if each.cc] == [True, False]
