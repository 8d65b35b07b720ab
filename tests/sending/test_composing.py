"""What goes out is the host's mail, threaded and in 7 bits, and no text in it becomes a header or a recipient."""

import re
from base64 import b64decode, b64encode
from email.headerregistry import Address
from email.policy import SMTP, SMTPUTF8

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from deskinlet import DeskinletError, NotFound
from deskinlet.mail.drafts import addressed_to, read_draft
from deskinlet.testing import deliver
from deskinlet.testing.outgoing import Outgoing
from tests.letters import CUSTOMER, SUPPORT, letter
from tests.sending.conftest import answer, read, states

ADDED = {"From", "Date", "Message-ID", "In-Reply-To", "References", "X-Deskinlet-Token"}
FORMS = {
    "object": lambda mail: mail,
    "bytes": bytes,
    "CRLF": lambda mail: mail.as_bytes(policy=SMTP),
    "UTF-8": lambda mail: mail.as_bytes(policy=SMTPUTF8),
}


def test_a_reply_answers_the_latest_public_mail_and_its_answer_comes_back(rig, desk, people, smtp, send, ticket):
    people.customers[ticket] = [CUSTOMER]
    token = rig.inlet.reply_headers(ticket)["Message-ID"]
    for mail in (letter(id="second", cites=["question"]), letter(author="supplier@example.net", In_Reply_To=token)):
        rig.inlet.accept(mail, SUPPORT)
        rig.work(1)
    mail = answer()
    before = bytes(mail)

    receipt = send(mail)
    rig.work()

    (sent,) = map(read, smtp.outgoing)
    assert (set(sent) - set(mail), bytes(mail), receipt.new) == (ADDED, before, True)
    assert (sent["From"], sent["In-Reply-To"]) == (SUPPORT, "<second@example.org>")
    assert sent["References"].split() == ["<question@example.org>", "<second@example.org>", sent["Message-ID"].strip()]
    assert deliver(rig.inlet, letter(In_Reply_To=sent["Message-ID"].strip())).conversation_id == ticket


@pytest.mark.parametrize("form", FORMS)
def test_text_files_and_names_arrive_whole_in_7_bits_and_short_lines(rig, smtp, send, form):
    text, file = f"Grüße\n.\n.. \nFrom here\n{'x' * 3000}\n", bytes(range(256))
    mail = answer("Grüße " * 30, to=Address("Müller, Zoë", "zoe", "bücher.example"), Bcc="boss@example.com")
    mail.set_content(text, cte="8bit")
    mail.add_attachment(file, "application", "octet-stream", filename="Größe.bin")
    mail.add_attachment(read(Outgoing((), letter("Inner", body="Schön"))))
    mail.replace_header("To", '"Müller, Zoë" <zoe@xn--bcher-kva.example>') if form in ("bytes", "CRLF") else None

    send(FORMS[form](mail))
    rig.work()

    (sent,) = smtp.outgoing
    body, attached, inner = read(sent).iter_parts()
    assert (
        sent.data.isascii() and max(map(len, sent.data.split(b"\r\n"))) < 999 and not re.search(rb"[^\r]\n", sent.data)
    )
    assert (body.get_content().replace("\r", ""), attached.get_content()) == (text, file)
    assert (attached.get_filename(), inner.get_content().get_content().strip()) == ("Größe.bin", "Schön")
    assert (read(sent)["Subject"], read(sent)["To"].addresses[0].display_name) == (
        ("Grüße " * 30).strip(),
        "Müller, Zoë",
    )
    assert (sent.recipients, b"boss" in sent.data) == (("zoe@xn--bcher-kva.example", "boss@example.com"), False)


TRICKS = [
    "=?utf-8?q?a=0D=0ABcc:_eve@example.net?=",
    "=?utf-8?b?ZXZlQGV4YW1wbGUubmV0LA==?=",
    ", eve@example.net,",
    '"',
    "\\",
]
texts = st.lists(
    st.sampled_from([*TRICKS, "é" * 40, "x" * 70, " ", "<", ">", ";", ":", "\u2028", "\x85", "\0"]), max_size=6
)


@seed(0)
@settings(max_examples=150, deadline=None, database=None)
@given(texts.map("".join), texts.map("".join), texts.map("".join))
def test_no_text_of_a_customers_adds_a_header_or_a_recipient(subject, name, filename):
    try:
        mail = answer(subject, to=Address(name, addr_spec=CUSTOMER))
        mail.set_content(b"x", "image", "png", filename=filename)
        draft = read_draft(mail)
    except (ValueError, IndexError, DeskinletError):  # Python, or we, refuse it.
        return

    sent = read(Outgoing((), addressed_to(draft.finished({}), draft.recipients)))
    assert sorted(sent) == sorted(mail)
    assert (draft.recipients, [each.addr_spec for each in sent["To"].addresses]) == ((CUSTOMER,), [CUSTOMER])


def test_the_hosts_own_threading_is_kept_and_stays_short(rig, smtp, send):
    cited = [f"<{number}.{'x' * 120}@example.org>" for number in range(80)]

    send(answer(In_Reply_To=cited[-1], References=" ".join(cited), Message_ID="<mine@example.com>"), auto_reply=True)
    rig.work()

    (sent,) = smtp.outgoing
    references = read(sent)["References"]
    assert (references.split()[0], references.split()[-2], b"=?" in sent.data) == (cited[0], cited[-1], False)
    assert (len(references) < 2000, b"mine@" in sent.data, read(sent)["Auto-Submitted"]) == (
        True,
        False,
        "auto-replied",
    )


def test_an_answer_to_outlook_continues_its_thread_index(rig, smtp, send):
    index = bytes(range(27))
    rig.inlet.accept(letter(cites=["question"], id="outlook", Thread_Index=b64encode(index).decode()), SUPPORT)
    rig.work()

    send(answer(In_Reply_To="<outlook@example.org>"))
    rig.work()

    following = b64decode(read(smtp.outgoing[0])["Thread-Index"])
    assert (following[:27], len(following)) == (index, 32)


@pytest.mark.parametrize(
    ("mail", "complaint"),
    [
        (answer(to=None), "recipients"),
        (answer(to="nobody"), "To"),
        (answer(to="a@example.org b@example.org"), "To"),
        (answer(to="zoë@example.org"), "ASCII"),
        (answer(to=", ".join(f"{n}@example.org" for n in range(501))), "500"),
        (answer(Resent_To="a@example.org"), "Resent-To"),
        (answer(Resent_Bcc="a@example.org"), "Resent-Bcc"),
        (answer(From="ceo@example.com"), "desk address"),
        (answer(From=SUPPORT, Sender="ceo@example.com"), "desk address"),
        (answer(From=f"{SUPPORT}, {CUSTOMER}"), "one address"),
        ("To: a@example.org\n\nText", "not str"),
        (b"To: a@example.org\nno field\n\nText", "no field"),
        (b"To: a@example.org\nSubject: \xff\n\nText", "UTF-8"),
        (b"To: Team: a@example.org;example.org;\n\nText", "malformed"),
        (b"To: a" + b"(" * 400 + b"@example.org\n\nText", "malformed"),
        (b"To: a@example.org\nDate: 2 Dec 99999999999 10:00 +0000\n\nText", "malformed"),
        (b"To: a@example.org\nContent-Type: text/plain; " + b"x" * 1100 + b"=a\n\nText", "too long a name"),
        (b"To: a@example.org\n" + b"X" * 1100 + b": a\n\nText", "overlong"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_go_out_raises_at_once(rig, send, mail, complaint):
    with pytest.raises(DeskinletError, match=complaint):
        send(mail)

    assert states(rig) == []


def test_a_tenant_sends_only_through_its_own_sources_and_from_its_own_addresses(rig, smtp, send):
    rig.inlet.accept(letter(), tenant="acme", ours=["help@acme.example"])

    with pytest.raises(NotFound):
        send(tenant="acme")
    with pytest.raises(DeskinletError, match="desk address"):
        send(answer(From=SUPPORT), source="forwarded", tenant="acme")
    send(source="forwarded", tenant="acme")
    rig.work()

    assert [(read(each)["From"], read(each)["In-Reply-To"]) for each in smtp.outgoing] == [("help@acme.example", None)]


def test_a_mailbox_never_falls_back_on_the_smtp_url(rig, send):
    rig.connect("billing@example.com")

    with pytest.raises(DeskinletError, match=r"mailbox connect billing@example\.com .* --send"):
        send(source="billing@example.com")

    rig.configure(smtp_url=None)
    with pytest.raises(DeskinletError, match="DESKINLET_SMTP_URL"):
        send()


def test_an_id_is_one_reply_and_refuses_another(rig, smtp, send):
    def with_file(**fields):
        (mail := answer(**fields)).add_attachment(b"file", "image", "png")
        return mail

    first, again = send(with_file(), id="7"), send(bytes(with_file()), id="7")
    for other in (
        {"mail": with_file(body="Other")},
        {"mail": with_file(Bcc=SUPPORT)},
        {"mail": with_file(), "conversation": "2"},
    ):
        with pytest.raises(DeskinletError, match="own id"):
            send(**other, id="7")
    rig.inlet.accept(letter(), SUPPORT, tenant="acme")
    theirs = send(id="7", tenant="acme")
    rig.work()

    assert (first.key == again.key != theirs.key, first.new, again.new, theirs.new) == (True, True, False, True)
    assert len(smtp.outgoing) == 2


@pytest.mark.parametrize(("first", "then"), [("Bcc", "Cc"), ("Cc", "Bcc"), ("Cc", "To"), ("To", "Bcc")])
def test_an_id_refuses_a_reply_whose_recipient_has_moved_to_another_field(smtp, send, first, then):
    def with_boss(field, address="boss@example.org"):
        return answer(to=f"{CUSTOMER}, {address}") if field == "To" else answer(**{field: address})

    send(with_boss(first), id="7")

    assert not send(with_boss(first, "Boss <BOSS@example.org>"), id="7").new
    with pytest.raises(DeskinletError, match="own id"):
        send(with_boss(then), id="7")


@pytest.mark.parametrize("in_hook", [False, True])
def test_a_public_reply_to_an_agents_mail_does_not_pass_on_the_agents_token(rig, desk, smtp, send, in_hook):
    def pass_on(*_):
        send(answer(In_Reply_To="<note@example.org>"))
        send(answer(to="agent@example.com", In_Reply_To="<note@example.org>"), private=True)

    send(answer(to="agent@example.com"), private=True)
    rig.work()
    token = read(smtp.outgoing[0])["Message-ID"].strip()
    if in_hook:
        desk.on["store_conversation"] = pass_on
    rig.inlet.accept(letter(author="agent@example.com", id="note", In_Reply_To=token, References=token), SUPPORT)
    rig.work()
    if not in_hook:
        pass_on(), rig.work()

    assert [token.encode() in each.data for each in smtp.outgoing[1:]] == [False, True]
