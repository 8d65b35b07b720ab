"""Mail that Postmark, Mailgun and SendGrid post arrives whole, once, and at its own tenant."""

import json
import tracemalloc
from base64 import b64encode
from contextlib import closing
from io import BytesIO

import flask
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import deskinlet
from deskinlet.transports.services import sendgrid
from deskinlet.transports.services.forms import Form
from deskinlet.transports.services.json_strings import read_strings
from deskinlet.transports.services.posts import Post, Refused
from deskinlet_hostapi import Authentication, Destination, hookimpl
from tests.ledger.test_host_session import Ticket, committed
from tests.letters import SUPPORT, letter
from tests.marks import on_every_host
from tests.rig import Rig
from tests.web.services import SETTINGS, Mailgun, MailgunWithAttachments, Postmark, SendGrid, multipart

ACME, GLOBEX, NOBODY = "acme@in.example.com", "globex@in.example.com", "nobody@in.example.com"
LATIN_1 = b"From: ada@example.org\r\nContent-Type: text/plain; charset=iso-8859-1\r\n\r\nCaf\xe9 a+b=c&d%41\n\r\n"


def through(*services):
    return pytest.mark.parametrize("service", services, indirect=True)


through_each = through(Postmark, Mailgun, MailgunWithAttachments, SendGrid)


class Directory:
    def __init__(self):
        self.answers = {ACME: Destination("acme"), GLOBEX: Destination("globex", source="help")}

    @hookimpl
    def destination_of(self, recipient):
        answer = self.answers.get(recipient)
        return answer() if callable(answer) else answer


@pytest.fixture
def rig(flavour, migrated_url, clock):
    with closing(Rig(flavour, migrated_url, SETTINGS, clock)) as rig:
        yield rig


@pytest.fixture
def directory(rig):
    rig.plugins.append(Directory())
    rig.configure()
    return rig.plugins[-1].answers


@pytest.fixture
def service(request, clock):
    return request.param(clock)


@pytest.fixture
def post(rig, service):
    return lambda *arguments, **fields: rig.web.post(**service.request(*arguments, **fields)).status_code


def arrived(rig):
    rig.work()
    return sorted((each.source.tenant, each.source.name, each.delivered_to) for each in rig.desk.messages)


@through_each
def test_without_the_hook_8_bit_mail_reaches_the_default_tenant_whole_and_once(rig, post):
    assert [post(LATIN_1, "Help+x@Example.com") for _ in range(2)] == [200, 200]

    assert (arrived(rig), rig.states()) == ([("", "forwarded", "help+x@example.com")], ["stored"])
    assert (rig.desk.messages[0].raw.data, rig.desk.messages[0].text[:4]) == (LATIN_1, "Café")


@through_each
def test_mail_of_the_services_full_size_passes_the_host_apps_limits(rig, service):
    app = flask.Flask("host")
    app.config.update(MAX_CONTENT_LENGTH=1000, MAX_FORM_MEMORY_SIZE=1000, MAX_FORM_PARTS=1)
    app.register_blueprint(deskinlet.web.blueprint(rig.inlet))
    mail = letter() + ("é" + "x" * 1020 + "\r\n").encode() * 1024 * service.megabytes

    assert app.test_client().post(**service.request(mail, SUPPORT)).status_code == 200

    assert [rig.deliveries.export(each.key) == mail for each in rig.deliveries.list()] == [True]


@through_each
def test_what_we_can_mend_gets_a_status_after_which_the_service_tries_again(rig, service, post, caplog):
    mail = letter("Confidential")
    whole = service.request(mail, SUPPORT)
    statuses = [
        *(post(mail, SUPPORT, secret=secret) for secret in ("a typo", "", "é")),
        post(mail, SUPPORT, **{service.raw_field: None}),
        rig.web.post(**whole | {"data": whole["data"][:-20]}).status_code,
        rig.web.post(**whole | {"data": "[]", "content_type": "application/json"}).status_code,
        rig.web.post(**whole, environ_overrides={"CONTENT_LENGTH": str(2**30)}).status_code,
    ]
    rig.configure(**dict.fromkeys(SETTINGS))
    statuses += [post(mail, SUPPORT), post(mail, SUPPORT, secret="")]

    assert all(map(service.retries, statuses)), statuses
    assert rig.states() == []
    assert caplog.text.count("post-refused") == len(statuses)
    assert service.raw_field in caplog.text and "Confidential" not in caplog.text and "a typo" not in caplog.text


@through_each
def test_mail_is_posted_again_after_an_outage_of_the_database(rig, service, post):
    rig.desk.sql("ALTER TABLE deskinlet_delivery RENAME TO away")
    assert post(mail := letter(), SUPPORT) == 503
    rig.desk.sql("ALTER TABLE away RENAME TO deskinlet_delivery")

    assert (post(mail, SUPPORT), len(arrived(rig))) == (200, 1)


@through_each
def test_an_unknown_recipient_is_refused_for_good_whatever_the_headers_say(rig, directory, service, post, caplog):
    assert post(letter(to=ACME), NOBODY) == service.final

    assert (rig.states(), rig.inlet.tenants.list()) == ([], [])
    assert "recipient-unknown" in caplog.text and NOBODY not in caplog.text


@through_each
@pytest.mark.parametrize("answer", [lambda: 1 / 0, "acme", Destination(None), Destination("acme", ours=["?"])])
def test_a_hook_that_fails_is_an_outage(rig, directory, post, answer):
    directory[ACME] = answer

    assert (post(letter(), ACME), rig.states()) == (503, [])


@on_every_host
@through(SendGrid)
def test_one_post_reaches_several_tenants_and_the_failure_of_one_delays_no_other(rig, directory, post):
    mail, mended = letter(), directory[ACME]
    directory[ACME] = lambda: rig.desk.sql("SELECT * FROM missing")

    assert (post(mail, ACME, NOBODY, GLOBEX), arrived(rig)) == (503, [("globex", "help", GLOBEX)])

    directory[ACME] = mended
    assert post(mail, ACME, NOBODY, GLOBEX) == 200
    assert (arrived(rig), rig.states()) == ([("acme", "forwarded", ACME), ("globex", "help", GLOBEX)], ["stored"] * 2)


@through(Mailgun)
def test_mailguns_recipients_are_split_at_commas_outside_quotes(rig, directory, post):
    assert post(letter(), f'"a,{ACME},b"@in.example.com', f" {GLOBEX}") == 200

    assert arrived(rig) == [("globex", "help", GLOBEX)]


@through(Postmark)
def test_postmarks_id_tells_equal_mails_apart_and_may_serve_several_recipients(rig, post):
    for id, recipient in (("1", ACME), ("2", ACME), ("2", GLOBEX), ("2", GLOBEX)):
        assert post(LATIN_1, recipient, MessageID=id) == 200

    assert len(rig.states()) == 3


@through(Postmark)
def test_mail_that_postmark_has_decoded_reads_as_it_was_written(rig, service):
    request = service.request(LATIN_1, SUPPORT)
    rig.web.post(**request | {"data": request["data"].replace(b"\xe9", rb"\u00e9\ud83d")})
    rig.work()

    assert rig.desk.messages[0].text.startswith("Café")


@through_each
def test_a_recipient_that_is_no_address_is_still_the_hosts_to_know(rig, directory, post):
    directory[long := f"acme+{'x' * 80}@in.example.com"] = Destination("acme")

    assert (post(letter(), long.upper()), arrived(rig)) == (200, [("acme", "forwarded", SUPPORT)])


@through(Postmark)
def test_the_address_that_forwards_to_us_is_the_desks_if_the_hook_says_so(rig, directory, post):
    directory[ACME] = Destination("acme", ours=["help@acme.example"])
    for recipient in (ACME, GLOBEX):
        post(letter(to="help@acme.example"), recipient)
    rig.work()

    desks = {each.source.tenant: each.desk_addresses for each in rig.desk.messages}
    assert desks == {"acme": {"help@acme.example"}, "globex": set()}


@through(Mailgun)
def test_mailguns_signature_outlasts_its_retries_but_not_a_day(rig, service, clock):
    first, second = (service.request(letter(), SUPPORT) for _ in range(2))
    clock.advance(hours=9)
    assert rig.web.post(**first).status_code == 200
    clock.advance(hours=16)
    assert rig.web.post(**second).status_code == 401


@through_each
def test_a_pass_in_the_mails_own_header_is_not_believed(rig, post):
    claims = {"X_Mailgun_Spf": "Pass", "X_Mailgun_Sflag": "No", "X_Spam_Status": "No", "Received_SPF": "Pass"}
    post(letter(Authentication_Results="mx.google.com; spf=pass; dkim=pass; dmarc=pass", **claims), SUPPORT)
    rig.work()

    [message] = rig.desk.messages
    assert not message.spam and "pass" not in vars(message.authentication).values()


@pytest.mark.parametrize(
    ("service", "field"), [(Postmark, b"X-Spam-Status"), (Mailgun, b"X-Mailgun-Sflag")], indirect=["service"]
)
def test_what_the_service_marks_as_spam_is_suppressed_whatever_its_sender_wrote(rig, post, field):
    for values in ([b"Yes"], [b"No", b"yes, score=7.5"], [b"Yes", b"No"], [b"No, tests=BAYES_00"]):
        post(
            b"".join(b"%b: %b\n" % (field, value) for value in values) + letter(body=f"{field.decode()}: Yes"), SUPPORT
        )
    rig.work()

    assert [each.reason for each in rig.deliveries.list()][::-1] == ["spam", "spam", "spam", None]


@through(SendGrid)
@pytest.mark.parametrize(
    ("fields", "spf", "dkim", "spam"),
    [
        ({"SPF": "pass", "dkim": "{@a.example : fail, @b.example : pass}", "spam_score": "4.9"}, "pass", "pass", False),
        ({"SPF": "SoftFail", "dkim": "{@pass.example : fail}", "spam_score": "5.0"}, "softfail", "fail", True),
        ({"SPF": None, "dkim": None}, None, None, False),
    ],
)
def test_sendgrids_own_verdicts_reach_the_host(rig, post, fields, spf, dkim, spam):
    rig.configure(spam="deliver")
    post(letter(), SUPPORT, **fields)
    rig.work()

    assert [(each.authentication, each.spam) for each in rig.desk.messages] == [(Authentication(spf, dkim=dkim), spam)]


@through(SendGrid)
def test_mail_that_quotes_sendgrids_boundary_arrives_whole(rig, post):
    mail = letter() + b"\r\n--xYzZY\r\nContent-Type: text/plain\r\n\r\nOne\r\n--xYzZY--\r\nTwo\r\n--xYzZY"

    assert post(mail, SUPPORT) == 200
    assert [rig.deliveries.export(each.key) for each in rig.deliveries.list()] == [mail]


@through(SendGrid)
@pytest.mark.parametrize("field", [{"SPF": "pass"}, {"text": "Hi"}, {"envelope": f'{{"to": ["{GLOBEX}"]}}'}])
@pytest.mark.parametrize(
    "ending", [b"", b'--xYzZY\r\nContent-Disposition: form-data; name="x"', b"--xYzZY\r\nContent-Type: a/b\r\n"]
)
def test_mail_cannot_pass_its_own_text_off_as_sendgrids_fields(rig, post, field, ending):
    mail = letter() + b"\r\n" + multipart(field)["data"] + ending

    assert post(mail, ACME, to=None) == 200
    rig.work()

    (message,) = rig.desk.messages
    assert (message.delivered_to, message.authentication) == (ACME, Authentication())
    assert message.raw.data == mail


@through(SendGrid)
def test_mail_that_quotes_a_whole_post_of_sendgrids_arrives_whole(rig, post):
    quoted = {"dkim": "none", "email": letter("Quoted"), "envelope": f'{{"to": ["{GLOBEX}"]}}', "SPF": "pass"}
    mail = letter() + b"\r\n" + multipart(quoted)["data"] + b"Why is this refused?\r\n"

    assert post(mail, SUPPORT) == 200
    assert [(each.tenant, rig.deliveries.export(each.key)) for each in rig.deliveries.list()] == [("", mail)]


def head(name):
    return f'\r\n--xYzZY\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n'.encode()


def sendgrid_form(mail, *, spam_check=True, **more):
    """In the order of SendGrid's own example."""
    fields = {"dkim": "none", "email": mail, "to": f"{ACME},\r\n b@example.org", "from": "ada@example.org"}
    fields |= {"sender_ip": "192.0.2.1"} | ({"spam_report": "Spam detection\n\n"} if spam_check else {})
    fields |= {"envelope": json.dumps({"to": [ACME]}), "subject": "Help"} | ({"spam_score": "9"} if spam_check else {})
    return fields | {"charsets": "{}", "SPF": "fail"} | more


def read_by_sendgrid(fields):
    request = multipart(fields)
    read = lambda limit: [request["data"]]  # noqa: E731
    return sendgrid.receive(Post(content_type=request["content_type"], password="a", read=read, now=None), "a")


QUOTED_NAMES = [*sendgrid_form(b""), "cc", "text"]


@through(SendGrid)
def test_mail_that_quotes_a_field_which_sendgrid_left_out_arrives_whole(rig, post):
    rests = (b"9\r\n", b"One\r\nTwo", b"9\r\n--xYzZY--\r\n")
    mails = [letter() + head(name) + rest for name in QUOTED_NAMES for rest in rests]
    mails.append(letter() + head("cc")[:-2])

    assert {post(mail, ACME) for mail in mails} == {200}
    assert [rig.deliveries.export(each.key) for each in rig.deliveries.list(limit=100)][::-1] == mails


@pytest.mark.parametrize("name", [*sendgrid_form(b""), "text"])
def test_mail_that_ends_within_the_first_line_of_a_quoted_field_is_whole_or_refused(name):
    for rest in (b"", b"9"):
        mail = letter() + head(name) + rest
        assert read_by_sendgrid(sendgrid_form(mail)).data == mail
        with pytest.raises(Refused):
            read_by_sendgrid(sendgrid_form(letter() + head("cc") + b"a" + head("to") + rest))


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.sampled_from(
            [*map(head, QUOTED_NAMES), b"\r\n--xYzZY", b"--", b"\r\n", b"pass", b"0", b'{"to": ["x@example.org"]}']
        )
    ),
    st.permutations(list(sendgrid_form(b""))),
)
def test_no_text_cuts_a_mail_or_forges_a_field_in_whatever_order_sendgrid_posts(pieces, order):
    fields = sendgrid_form(mail := b"Subject: Help\r\n\r\n" + b"".join(pieces) + b"Bye\r\n")

    posted = read_by_sendgrid({name: fields[name] for name in order})

    assert (posted.data, posted.recipients, posted.spam) == (mail, [ACME], True)
    assert posted.authentication in (Authentication(), Authentication("fail", dkim="none"))


@pytest.mark.parametrize("spam_check", [True, False])
@pytest.mark.parametrize("subject", ["", "--xYzZY", "--xYzZY--", "From a web form\r\n"])
def test_an_odd_subject_changes_neither_the_mail_nor_its_verdicts(subject, spam_check):
    posted = read_by_sendgrid(sendgrid_form(mail := letter(), spam_check=spam_check, subject=subject))

    assert (posted.data, posted.authentication.spf, posted.spam) == (mail, "fail", spam_check)


@through(SendGrid)
@pytest.mark.parametrize("start", [b"Help", b"Help\r\n"])
def test_a_subject_that_sendgrid_decodes_into_fields_is_refused(rig, service, start):
    subject = start + head("envelope") + json.dumps({"to": [GLOBEX]}).encode()
    mail = b"Subject: =?utf-8?b?%b?=\r\n\r\nHello\r\n" % b64encode(subject)
    form = multipart(sendgrid_form(mail, spam_check=False, subject=subject))

    assert (rig.web.post(**service.request(b"", ACME) | form).status_code, rig.states()) == (503, [])


def posted_with_peak(rig, request, *, chunked=False):
    """The status, and the most memory that the request held at once."""
    data = request.pop("data")
    data = data if isinstance(data, bytes) else data.encode()
    unstated = {"HTTP_TRANSFER_ENCODING": "chunked", "wsgi.input_terminated": True} if chunked else {}
    web, stream = rig.web, BytesIO(data)
    tracemalloc.start()
    try:
        status = web.post(**request, input_stream=stream, environ_overrides=unstated).status_code
        return status, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@through(Mailgun, MailgunWithAttachments)
@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("field", ["body-mime", "token"])
def test_a_post_with_a_wrong_signature_is_not_held_in_memory(rig, service, field, chunked):
    request = service.request(letter(), SUPPORT, secret="a guess", **{field: "a" * 10**7})

    status, peak = posted_with_peak(rig, request, chunked=chunked)

    assert (status, peak < 2 * 10**6) == (401, True)


@through(Postmark)
@pytest.mark.parametrize("escaped", [False, True])
@pytest.mark.parametrize("text", ["A line of text\r\n" * 200_000, "Привет\r\n" * 200_000], ids=["Latin", "Cyrillic"])
def test_an_emoji_does_not_multiply_what_a_post_of_postmarks_takes(rig, service, text, escaped):
    mail = letter() + f"{text}😀".encode()
    request = service.request(mail, SUPPORT, TextBody=f"{text}😀")
    request["data"] = json.dumps(json.loads(request["data"]), ensure_ascii=escaped)

    status, peak = posted_with_peak(rig, request)

    assert (status, peak < 4 * len(mail)) == (200, True)
    assert [rig.deliveries.export(each.key) == mail for each in rig.deliveries.list()] == [True]


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.text('\\"u😀é\n:{[d8'), st.booleans(), st.integers(1, 13))
def test_a_json_string_is_read_alike_wherever_its_blocks_end(text, escaped, size):
    fields = {text + "!": text, "mail": text, "inner": [{"mail": "no"}, "mail"], "other": "mail", "number": 1}
    body = json.dumps(fields, ensure_ascii=escaped).encode()
    blocks = [body[at : at + size] for at in range(0, len(body), size)]

    assert read_strings(blocks, ["mail", "number", "inner"]) == {"mail": text.encode()}


@through_each
def test_a_body_that_the_host_app_has_cached_is_still_read(rig, service):
    app = flask.Flask("host")
    app.before_request(lambda: flask.request.get_data() and None)
    app.register_blueprint(deskinlet.web.blueprint(rig.inlet))

    assert app.test_client().post(**service.request(mail := letter(), SUPPORT)).status_code == 200
    assert [rig.deliveries.export(each.key) for each in rig.deliveries.list()] == [mail]


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([b"\r", b"\n", b"\r\n--xYzZY", b"--", b"%", b"+", b"&mail=", b"\xff" * 21845, b"a"])))
def test_a_field_is_read_byte_for_byte(pieces):
    fields = {"first": "1", "mail": b"".join(pieces), "last": "2"}
    for request in (multipart(fields), Mailgun(None).encode(fields)):
        body = request["data"]
        form = Form(request["content_type"], body if isinstance(body, bytes) else body.encode())

        assert [form.get(name) for name in (*fields, "ail")] == [b"1", fields["mail"], b"2", b""]


@through(Postmark)
@pytest.mark.parametrize("flavour", ["sqlalchemy"])
def test_what_the_host_has_pending_is_neither_committed_nor_dropped(rig, desk, directory, post):
    directory[ACME] = lambda: Destination(f"acme {desk.sql('SELECT COUNT(*) FROM ticket')[0][0]}")
    desk.session.add(Ticket(id="pending"))

    assert (post(letter(), ACME), committed(rig)) == (200, [])

    desk.session.commit()
    assert (committed(rig), arrived(rig)) == (["pending"], [("acme 0", "forwarded", ACME)])


@through(Mailgun)
def test_a_field_that_is_posted_twice_is_refused(rig, service):
    request = service.request(letter(), ACME)

    response = rig.web.post(**request | {"data": f"{request['data']}&recipient={GLOBEX}"})

    assert (response.status_code, rig.states()) == (422, [])


@through(SendGrid)
def test_a_form_that_ends_in_the_middle_of_the_mail_is_refused(rig, service):
    form = multipart({"envelope": f'{{"to": ["{SUPPORT}"]}}', "email": letter()})

    response = rig.web.post(**service.request(b"", SUPPORT) | form | {"data": form["data"][:-20]})

    assert (response.status_code, rig.states()) == (503, [])
