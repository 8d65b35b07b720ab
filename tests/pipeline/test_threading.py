"""Replies join their conversation, and nobody joins a stranger's."""

from email import message_from_bytes, policy

import pytest

from deskinlet import Inlet
from deskinlet.testing import deliver
from deskinlet_hostapi import Placement, Stored, Suppress, hookimpl
from tests.letters import CUSTOMER, SUPPORT, checked_by_gmail, letter, through_our_group
from tests.marks import on_every_database
from tests.pipeline.conftest import answer_from_gmail
from tests.rig import KEY

STRANGER = "stranger@example.net"
COLLEAGUE = "colleague@example.org"


@on_every_database
@pytest.mark.parametrize("client_keeps", ["References", "In-Reply-To"])
def test_a_reply_threads_when_gmail_replaced_our_message_id(rig, desk, box, arrive, ticket, client_keeps):
    headers = rig.inlet.reply_headers(ticket, in_reply_to="<question@example.org>")
    replaced = answer_from_gmail(rig, box, letter("Answer", author=SUPPORT, to=CUSTOMER, **headers))
    assert replaced != headers["Message-ID"]
    cited = {"References": f"{headers['References']} {replaced}"} if client_keeps == "References" else {}

    arrive(letter("Thanks", In_Reply_To=replaced, **cited))

    assert desk.conversations() == [["Question", "Thanks"]]
    assert desk.placements[-1].basis == ("token" if cited else "reference")


@pytest.mark.parametrize("conversation_id", ["x" * 64, "Ü🙂" * 32, "Mixed Case/1"])
@pytest.mark.parametrize("field", ["In-Reply-To", "References"])
@pytest.mark.parametrize("mangle", [str, str.lower, lambda text: f"{text[:40]} {text[40:]}"])
def test_a_token_survives_the_standard_library_and_careless_clients(rig, desk, conversation_id, field, mangle):
    ours = letter(author=SUPPORT, **rig.inlet.reply_headers(conversation_id))
    cited = str(message_from_bytes(ours, policy=policy.default)["References"])

    deliver(rig.inlet, letter(**{field: mangle(cited)}))

    assert desk.placements == [Placement(conversation_id, basis="token")]


def test_the_newest_valid_token_wins_over_any_subject(rig, desk, arrive, ticket):
    arrive(letter("Other", author=STRANGER))
    other = desk.comments()[1].ticket
    older, newer = (rig.inlet.reply_headers(each)["Message-ID"] for each in (other, ticket))

    arrive(letter("Other", author=STRANGER, References=f"{older} {newer} {newer.replace('dk1.', 'dk1.0')}"))

    assert desk.conversations() == [["Question", "Other"], ["Other"]]


def test_a_token_holds_while_its_key_is_among_the_keys(rig, desk, arrive, ticket):
    token = rig.inlet.reply_headers(ticket)["Message-ID"]

    rig.configure(secret_keys=f"{'n' * 32},{KEY}")
    arrive(letter("Rotated", In_Reply_To=token))
    rig.mailboxes.reencrypt()
    rig.configure(secret_keys="n" * 32)
    arrive(letter("Retired", In_Reply_To=token))

    assert desk.conversations() == [["Question", "Rotated"], ["Retired"]]


def test_a_forged_token_opens_a_new_conversation_and_is_counted(rig, desk, arrive, ticket):
    real, own = (rig.inlet.reply_headers(each)["Message-ID"].split(".") for each in (ticket, "the forger's own"))

    arrive(letter("Forged", author=STRANGER, In_Reply_To=".".join([*real[:3], *own[3:]])))

    assert desk.conversations() == [["Question"], ["Forged"]]
    assert rig.inlet.status().sources[0].totals["forged-token"] == 1


def test_another_tenants_token_opens_a_new_conversation(rig, desk, arrive, ticket):
    token = rig.inlet.reply_headers(ticket, tenant="acme")["Message-ID"]

    arrive(letter("Wrong tenant", In_Reply_To=token))
    deliver(rig.inlet, letter("Right tenant", In_Reply_To=token), source="acme", tenant="acme")

    assert desk.conversations() == [["Question", "Right tenant"], ["Wrong tenant"]]


def test_a_bounce_joins_by_the_token_in_the_original(rig, desk, arrive, ticket):
    original = letter(author=SUPPORT, to=CUSTOMER, **rig.inlet.reply_headers(ticket))
    report = (
        b"From: MAILER-DAEMON@example.org\nSubject: Undelivered\n"
        b"Content-Type: multipart/report; report-type=delivery-status; boundary=b\n\n"
        b"--b\n\nNo such user.\n--b\nContent-Type: message/delivery-status\n\nAction: failed\n"
        b"--b\nContent-Type: message/rfc822\n\n%b\n--b--\n"
    )

    arrive(report % original)

    assert (desk.conversations(), desk.messages[-1].kind) == ([["Question", "Undelivered"]], "bounce")


@pytest.mark.parametrize(
    "mail",
    [
        pytest.param(letter("Question"), id="an equal subject"),
        pytest.param(letter("Again", id="question"), id="a reused Message-ID"),
        pytest.param(letter("Again", id="question", cites=["question"]), id="a reused Message-ID that cites itself"),
        pytest.param(letter(author=STRANGER, cites=["question"]), id="a stranger citing the id"),
        pytest.param(letter(author=STRANGER, Cc=CUSTOMER, cites=["question"]), id="a stranger who copies the customer"),
        pytest.param(letter(author=None, cites=["question"]), id="no author"),
        pytest.param(checked_by_gmail(letter(cites=["question"]), "dmarc=fail"), id="a From that fails DMARC"),
        pytest.param(letter(Reply_To=STRANGER, cites=["question"]), id="the same From with another Reply-To"),
    ],
)
def test_this_alone_opens_a_new_conversation(desk, arrive, ticket, mail):
    arrive(mail)

    assert len(desk.conversations()) == 2


@pytest.mark.usefixtures("people")
def test_a_stranger_who_repeats_a_questions_id_gets_none_of_its_answers(desk, arrive):
    arrive(letter("Question", id="question", Cc="colleague@example.org"))
    arrive(letter("Bait", author=STRANGER, Cc=f"{CUSTOMER}, colleague@example.org", id="question"))

    arrive(letter("Follow-up", cites=["question"]), letter("Aside", author="colleague@example.org", cites=["question"]))

    assert desk.conversations() == [["Question", "Follow-up", "Aside"], ["Bait"]]


@pytest.mark.usefixtures("people")
def test_a_stranger_who_plants_an_id_first_does_not_get_the_customers_mail(desk, arrive):
    arrive(letter("Bait", author=STRANGER, Cc=CUSTOMER, id="planted", cites=["question"]))
    arrive(letter("Question", id="question"), letter("Follow-up", cites=["question", "planted"]))

    assert desk.conversations() == [["Bait"], ["Question", "Follow-up"]]


def test_a_reused_message_id_does_not_join_the_answers_to_its_first_use(desk, arrive, ticket):
    arrive(letter("Follow-up", cites=["question"]), letter("Another matter", id="question"))

    assert desk.conversations() == [["Question", "Follow-up"], ["Another matter"]]


@pytest.mark.parametrize(
    ("where", "to", "joins"),
    [
        ({"source": "other"}, "billing@example.com", False),
        ({"source": "billing@example.com", "kind": "gmail"}, f"{SUPPORT}, billing@example.com", False),
        ({"source": SUPPORT, "tenant": "acme"}, SUPPORT, False),
        ({"source": SUPPORT}, "billing@example.com", True),
        ({"source": "archive"}, "support+web@example.com", True),
    ],
    ids=["another address", "another mailbox", "another tenant", "the same name", "the same address"],
)
def test_a_citation_reaches_as_far_as_the_desk(rig, desk, ticket, where, to, joins):
    deliver(rig.inlet, letter("Elsewhere", to=to, cites=["question"]), **where)

    assert len(desk.conversations()) == 2 - joins


@pytest.mark.parametrize("position", [0, 1], ids=["newsletter first", "newsletter between"])
@pytest.mark.parametrize("copy", ["sent", "in the inbox", "blind"])
@pytest.mark.parametrize("way", ["direct", "through a group", "forwarded by staff"])
def test_two_answers_to_one_newsletter_stay_apart(rig, desk, box, arrive, way, position, copy):
    def answer(author):
        if way == "through a group":
            return through_our_group(author, author, cites=["news"])
        if way == "direct":
            return letter(author, author=author, Cc=staff, cites=["news"])
        return letter(author, author=staff, cites=["news", author.partition("@")[0]])

    staff, everyone = "agent@example.com", f"{CUSTOMER}, {STRANGER}"

    for number, author in enumerate((CUSTOMER, STRANGER)):
        if number == position and copy == "sent":
            box.send(letter("News", author=SUPPORT, to=everyone, id="news"), replace_message_id=False)
        elif number == position:
            arrive(letter("News", author=staff, Cc=None if copy == "blind" else everyone, id="news"))
        arrive(answer(author))

    assert [each for each in desk.conversations() if each != ["News"]] == [[CUSTOMER], [STRANGER]]


@on_every_database
@pytest.mark.parametrize("order", [1, -1], ids=["in order", "out of order"])
def test_a_second_mail_before_any_answer_joins(desk, arrive, order):
    arrive(*[letter("Question", id="question"), letter("P.S.", author=CUSTOMER.upper(), cites=["question"])][::order])

    assert desk.conversations() == [["Question", "P.S."][::order]]


def test_a_colleagues_reply_all_joins(desk, arrive):
    arrive(letter("Question", id="question", Cc=COLLEAGUE))
    arrive(letter("Me too", author=COLLEAGUE, to=CUSTOMER, Cc=SUPPORT, cites=["question"]))

    assert desk.conversations() == [["Question", "Me too"]]


def test_a_customer_who_came_through_our_group_is_the_author_and_their_follow_up_joins(desk, arrive):
    arrive(through_our_group("Question", CUSTOMER, id="question"), letter("Follow-up", cites=["question"]))

    first = desk.messages[0]
    assert (first.author.address, first.kind, first.may_auto_reply) == (CUSTOMER, "human", True)
    assert desk.conversations() == [["Question", "Follow-up"]]


@pytest.mark.parametrize(
    "question",
    [
        {},
        {"to": "alias@example.com"},
        *({"author": form, "Reply_To": CUSTOMER} for form in (SUPPORT, "forms@example.com")),
    ],
    ids=["to the mailbox", "to an alias", "by a contact form", "by a form with its own address"],
)
def test_a_reply_to_an_agent_who_wrote_from_gmail_joins(rig, desk, box, arrive, question):
    arrive(letter("Question", id="question", **question))
    answer = answer_from_gmail(rig, box, letter("Answer", author=SUPPORT, to=CUSTOMER, cites=["question"]))

    arrive(letter("Thanks", In_Reply_To=answer), letter("Intrusion", author=STRANGER, In_Reply_To=answer))

    assert desk.conversations() == [["Question", "Thanks"], ["Intrusion"]]


def test_an_agents_second_answer_links_through_the_first(rig, desk, box, arrive, ticket):
    first = answer_from_gmail(rig, box, letter(author=SUPPORT, to=CUSTOMER, cites=["question"]))
    second = answer_from_gmail(rig, box, letter(author=SUPPORT, to=CUSTOMER, In_Reply_To=first))

    arrive(letter("Thanks", In_Reply_To=second))

    assert desk.conversations() == [["Question", "Thanks"]]


def test_an_agents_answer_that_overtook_the_question_still_links_the_reply(rig, desk, box, arrive):
    answer = answer_from_gmail(rig, box, letter("Answer", author=SUPPORT, to=CUSTOMER, cites=["question"]))

    arrive(letter("Question", id="question"), letter("Thanks", In_Reply_To=answer))

    assert desk.conversations() == [["Question", "Thanks"]]


@pytest.mark.parametrize("author", [SUPPORT, "alias@example.com"])
@pytest.mark.parametrize("both", [{}, {"Reply_To": "desk@example.com"}, {"Cc": "agent@example.com"}], ids=str)
def test_an_answer_reused_for_another_customer_does_not_carry_the_conversation(
    rig, desk, box, arrive, ticket, author, both
):
    answer = answer_from_gmail(rig, box, letter(author=SUPPORT, to=CUSTOMER, cites=["question"], **both))
    reused = answer_from_gmail(rig, box, letter(author=author, to=STRANGER, In_Reply_To=answer, **both))

    arrive(letter("Thanks", author=STRANGER, In_Reply_To=reused))

    assert desk.conversations() == [["Question"], ["Thanks"]]


@on_every_database
def test_suggestions_follow_a_vanished_conversation_to_its_replacement(rig, desk, arrive, ticket):
    token = rig.inlet.reply_headers(ticket)["Message-ID"]
    for subject in ("Reopened", "Reopened again"):
        desk.sql("DELETE FROM ticket")
        arrive(letter(subject, In_Reply_To=token))

    arrive(letter("By token", In_Reply_To=token), letter("By reference", cites=["question"]))

    assert desk.conversations() == [["Question"], ["Reopened"], ["Reopened again", "By token", "By reference"]]


@on_every_database
def test_a_mail_that_the_host_splits_off_takes_along_only_its_own_people_at_its_own_source(rig, desk, arrive, ticket):
    def split(message, _):
        if message.subject == "New topic":
            desk.sql("INSERT INTO ticket VALUES ('split')")
            desk.sql("UPDATE comment SET ticket = 'split' WHERE subject = 'New topic'")

    class Splitting:
        @hookimpl(wrapper=True)
        def store_conversation(self, message):
            stored = yield
            return Stored("split", created=True) if message.subject == "New topic" else stored

    rig.plugins.append(Splitting())
    rig.configure()
    desk.on["store_conversation"] = split
    token = {"In_Reply_To": rig.inlet.reply_headers(ticket)["Message-ID"]}

    arrive(letter("New topic", author=COLLEAGUE, Cc=STRANGER, **token), letter("Customer", **token))
    arrive(letter("Author", author=COLLEAGUE, **token), letter("In Cc", author=STRANGER, **token))
    deliver(rig.inlet, letter("Other source", author=COLLEAGUE, **token), source="other")
    arrive(letter("Reply-all", Cc=COLLEAGUE, **token), letter("By a form", author=SUPPORT, Reply_To=CUSTOMER, **token))

    assert desk.conversations() == [
        ["Question", "Customer", "Other source", "Reply-all", "By a form"],
        ["New topic", "Author", "In Cc"],
    ]


def test_the_host_may_overrule_the_suggestion_or_suppress(rig, desk, arrive, ticket):
    decisions = {"Old ticket": Placement(ticket), "Apart": Placement(None), "Unwanted": Suppress("blocked sender")}
    desk.on["decide_threading"] = lambda message, suggested: decisions[message.subject]

    arrive(letter("Old ticket"), letter("Apart", cites=["question"]), letter("Unwanted"))

    assert desk.conversations() == [["Question", "Old ticket"], ["Apart"]]
    assert [each.basis for each in rig.deliveries.list(state="stored")] == ["host", "host", "new"]
    assert rig.states()[-1] == "blocked sender"


def test_an_id_that_a_restored_host_gives_out_again_does_not_inherit_a_successor(rig):
    class Numbering:
        @hookimpl
        def store_conversation(self, placement):
            suggested.append(placement.conversation_id)
            return Stored(numbers.pop(0), created=True)

    suggested, numbers = [], ["1", "2", "2"]
    inlet = Inlet(rig.inlet.settings.model_copy(update={"database_url": rig.url}), [Numbering()])

    for cites_two in (True, False, True):
        deliver(inlet, letter(In_Reply_To=inlet.reply_headers("2")["Message-ID"] if cites_two else None))

    assert suggested == ["2", None, "2"]
