"""Replies leave through the desk's own mailbox, and their copies in Sent are no tickets."""

import ssl
from contextlib import closing

import pytest

from deskinlet import DeskinletError
from deskinlet.testing import SmtpSimulator
from deskinlet.transports.sockets import tls_context
from tests.imap.conftest import clock, cyrus, dovecot  # noqa: F401
from tests.imap.mails import delivered
from tests.letters import CUSTOMER, SUPPORT, bounce, letter
from tests.mailboxes.boxes import BOXES, ImapBox
from tests.microsoft.conftest import microsoft  # noqa: F401
from tests.sending.conftest import answer, read, states

BLIND = "boss@example.com"


def tls_server(request, box, name=None, **options):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(box.proxy.authority.issue(request.getfixturevalue("tmp_path") / "smtp.pem", name))
    request.addfinalizer((server := SmtpSimulator(tls=context, password=box.account.password, **options)).stop)
    return server


@pytest.fixture(params=BOXES)
def box(request, rig, people):
    """A mailbox that may send, with a question in it. It has `outgoing`, and `fail` for the step that sends."""
    box = BOXES[request.param](request)
    if box.kind == "imap":
        box.server = tls_server(request, box)
        box.outgoing, box.fail = box.server.outgoing, lambda fault: box.server.fail("dot", fault)
        box.connect(smtp=f"127.0.0.1:{box.server.port}")
    else:
        box.server = rig.gmail if box.kind == "gmail" else box.microsoft
        box.server.grant(*(["gmail.readonly", "gmail.send"] if box.kind == "gmail" else ["Mail.Send"]))
        box.outgoing = box.box.outgoing
        box.fail = lambda fault: box.server.fail("messages.send" if box.kind == "gmail" else "sendMail", fault)
        box.connect(send=True)
    rig.work(1)
    box.receive(delivered(id="question"))
    rig.work(60)
    box.reply = lambda **fields: rig.inlet.send(answer(**fields), rig.desk.comments()[0].ticket, source=SUPPORT)
    return box


def test_a_reply_goes_out_once_its_echo_is_no_entry_and_answers_and_bounces_find_it(rig, desk, box):
    key = box.reply(Bcc=BLIND).key
    rig.work_for(120, step=60)
    (sent,) = box.outgoing
    assert (sorted(sent.recipients), BLIND.encode() in sent.data) == ([BLIND, CUSTOMER], False)
    assert (rig.states(), states(rig)) == (["stored", "own-message"], ["sent"])

    as_sent = read(sent)["Message-ID"].strip()
    box.receive(delivered("Answer", In_Reply_To=as_sent))
    box.receive(bounce(letter(Message_ID=None).replace(b"From:", f"Message-ID: {as_sent}\nFrom:".encode()), BLIND))
    rig.work(60)
    assert ([len(each) for each in desk.conversations()], states(rig)) == ([3], ["bounced"])

    rig.inlet.outgoing.retry(key)
    rig.work_for(120, step=60)
    assert ([each.recipients for each in box.outgoing[1:]], len(desk.comments())) == ([(BLIND,)], 3)
    assert {each.assumption: each.result for each in rig.mailboxes.examine(SUPPORT).trials}[
        "Replies can be sent"
    ] == "ok"
    assert len(box.outgoing) == 2


def test_a_lost_answer_is_never_followed_by_a_second_copy(rig, desk, box, results):
    box.fail("hang-up")
    box.reply()

    rig.work_for(3600, step=600)

    settled_by_its_copy = ["sent"] * (box.kind != "imap")
    assert (len(box.outgoing), results.states(), desk.subjects()) == (1, ["unknown", *settled_by_its_copy], ["Help"])


def test_a_mail_too_large_for_its_way_is_refused_at_once(rig, box):
    with pytest.raises(DeskinletError, match="--modify" if box.kind == "microsoft" else "can send"):
        rig.inlet.send(b"To: a@example.org\n\n" + (b"x" * 76 + b"\n") * 700_000, "1", source=SUPPORT)


@pytest.mark.parametrize("box", ["gmail"], indirect=True)
def test_an_echo_with_neither_our_id_nor_our_header_is_known_even_before_our_commit(rig, desk, box):
    def echo_first(claim, message_id):
        with closing(rig.twin()) as other:
            box.box.send(box.outgoing[0].data.replace(b"X-Deskinlet-Token", b"X-Dropped"))
            other.work(60)
        taken(claim, None)

    states_of_replies = rig.inlet.ledger.reply_states
    taken, states_of_replies.taken = states_of_replies.taken, echo_first
    box.reply()

    rig.work_for(120, step=60)

    assert (rig.states(), states(rig), desk.subjects()) == (
        ["stored", "own-message", "own-message"],
        ["sent"],
        ["Help"],
    )


@pytest.mark.parametrize("box", ["gmail"], indirect=True)
def test_a_flood_of_replies_keeps_within_the_quota_and_leaves_some_for_reading(rig, desk, box):
    for _ in range(70):
        box.reply()
    rig.work()
    assert 0 < len(box.outgoing) < 60

    box.receive(letter("Meanwhile"))
    rig.work_for(240, step=20)

    assert (len(box.outgoing), box.box.rate_limited, "Meanwhile" in desk.subjects()) == (70, 0, True)


@pytest.mark.parametrize("box", ["dovecot", "cyrus"], indirect=True)
@pytest.mark.parametrize("filing", ["works", "fails at first", "is the server's"])
def test_sent_has_one_copy_and_trouble_with_it_sends_nothing_again(rig, box, filing):
    if filing == "fails at first":
        box.proxy.refuse("^APPEND", "NO [OVERQUOTA] Full", times=2)
    elif filing == "is the server's":
        box.server.on_call = lambda step: step == "dot" and box.account.send(box.outgoing[0].data, rig.clock.now())
    box.reply()

    rig.work_for(120, step=20)

    assert (len(box.outgoing), box.look()["Re: Help"]) == (1, [f"{box.account.sent} read"])


@pytest.mark.parametrize("box", ["dovecot"], indirect=True)
@pytest.mark.parametrize("words", ["NO [AUTHENTICATIONFAILED] Wrong", "NO Login failed"])
def test_a_password_that_is_refused_when_a_copy_is_filed_is_not_tried_again_soon(rig, box, words):
    refusal = box.proxy.refuse_login(words)
    box.reply()

    rig.work()
    rig.work_for(240, step=20)

    assert (len(box.outgoing), refusal.hits) == (1, 1)


@pytest.mark.parametrize("box", ["dovecot"], indirect=True)
def test_a_refused_password_is_not_tried_for_each_reply_and_connecting_again_keeps_the_server(rig, box):
    box.server.password, box.server.commands[:] = "another", []
    for _ in range(5):
        box.reply()
        rig.work(minutes=10)
    assert (len([each for each in box.server.commands if "AUTH" in each]), rig.problems()) == (1, ["outgoing-stuck"])

    box.server.password = box.account.password
    box.connect()
    rig.work_for(60, step=20)

    assert len(box.outgoing) == 5


@pytest.mark.parametrize(
    ("server", "options", "complaint"),
    [
        ({"name": "other.example"}, {}, "certificate"),
        ({"name": "other.example", "starttls": True}, {"smtp_starttls": True}, "certificate"),
        ({"starttls": True}, {}, "handshake"),
        (None, {"smtp_starttls": True}, "does not take STARTTLS"),
    ],
)
def test_no_password_is_sent_without_verified_tls(rig, request, server, options, complaint):
    box = ImapBox(request, "dovecot")
    with SmtpSimulator(password="x") as plain:
        smtp = tls_server(request, box, **server) if server else plain
        with pytest.raises(DeskinletError, match=complaint):
            box.connect(smtp=f"127.0.0.1:{smtp.port}", **options)

    assert ([each for each in smtp.commands if "AUTH" in each], rig.mailboxes.list()) == ([], [])


def test_a_tenants_smtp_server_must_be_public_too(rig, request, monkeypatch):
    box = ImapBox(request, "dovecot")
    smtp = tls_server(request, box)
    only_the_first = iter([True])
    monkeypatch.setattr("deskinlet.transports.sockets._is_public", lambda _: next(only_the_first, False))

    with pytest.raises(DeskinletError, match="not a public one"):
        box.connect(smtp=f"127.0.0.1:{smtp.port}", allow_private=False)

    assert smtp.commands == []


def test_the_command_connects_by_starttls_and_its_remedy_repeats_that(rig, request):
    box = ImapBox(request, "dovecot")
    smtp = ("--smtp", f"127.0.0.1:{tls_server(request, box, starttls=True).port}", "--smtp-starttls")
    login = ("--imap", f"127.0.0.1:{box.proxy.port}", "--user", box.account.user, "--ca-file", box.proxy.ca_file)

    rig.cli("mailbox", "connect", SUPPORT, *login, *smtp, input=box.account.password)
    assert (rig.mailboxes.get(SUPPORT).can_send, " ".join(smtp) in rig.mailboxes.connect_command(SUPPORT)) == (
        True,
        True,
    )

    rig.cli("mailbox", "connect", SUPPORT, *login, "--no-send", input=box.account.password)
    assert not rig.mailboxes.get(SUPPORT).can_send


@pytest.mark.parametrize("scheme", ["smtp", "smtps"])
def test_the_smtp_url_logs_in_over_verified_tls(rig, request, monkeypatch, scheme):
    box = ImapBox(request, "dovecot")
    smtp = tls_server(request, box, starttls=scheme == "smtp")
    smtp.password = "pä ss@"
    rig.configure(smtp_url=f"{scheme}://desk:p%C3%A4%20ss%40@localhost:{smtp.port}")
    rig.inlet.accept(letter(), SUPPORT)
    rig.inlet.send(answer(), "1", source=SUPPORT)
    rig.work()
    assert "certificate is refused" in rig.inlet.outgoing.list()[0].error

    monkeypatch.setenv("SSL_CERT_FILE", str(box.proxy.ca_file))
    tls_context.cache_clear()
    request.addfinalizer(tls_context.cache_clear)
    rig.work(minutes=5)

    assert states(rig) == ["sent"]


def test_plain_smtp_is_for_loopback_only(rig, smtp, send, monkeypatch):
    monkeypatch.setattr("deskinlet.transports.smtp.provider.is_loopback", lambda _: False)
    send()

    rig.work()

    assert ([each.split()[0] for each in smtp.commands], states(rig)) == (["ehlo"], ["queued"])


@pytest.mark.parametrize("box", ["microsoft"], indirect=True)
def test_a_from_that_microsoft_would_replace_is_refused_at_once(rig, box):
    rig.cli("source", "ours", SUPPORT, "billing@example.com")

    with pytest.raises(DeskinletError, match="own address"):
        box.reply(From="billing@example.com")
    box.reply(From=f"Support <{SUPPORT.upper()}>")
    rig.work()

    assert states(rig) == ["sent"]
