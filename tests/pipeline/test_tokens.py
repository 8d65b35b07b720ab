"""The token codec, and the headers that carry a token."""

from email.message import EmailMessage

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deskinlet import DeskinletError
from deskinlet.keys import Keyring
from deskinlet.mail.tokens import Tokens

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)
tokens = Tokens(Keyring(["k" * 32]).signing_keys)
conversation_ids = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=64)
tenants = st.text(max_size=20)


@seeded
@given(conversation_ids, tenants, tenants)
def test_a_token_names_its_conversation_for_its_own_tenant_only(conversation_id, tenant, other):
    token = tokens.mint(conversation_id, tenant=tenant, domain="example.com")

    assert tokens.verify(token.upper(), tenant=tenant) == (conversation_id, False)
    assert tokens.verify(token, tenant=other) == ((conversation_id, False) if other == tenant else None)
    assert token.isascii() and len(token) < 900


@seeded
@given(conversation_ids, st.integers(0), st.sampled_from("abcxyz0127."))
def test_any_change_before_the_domain_spoils_a_token(conversation_id, position, character):
    token = tokens.mint(conversation_id, tenant="", domain="example.com")
    at = 1 + position % token.index("@")
    changed = token[:at] + character + token[at + 1 :]

    assert tokens.verify(changed, tenant="") == ((conversation_id, False) if changed == token else None)


@seeded
@given(st.text() | st.from_regex(r"<dk1\.[0-9a-f]{6}\.[a-z2-7]{2,9}\.[a-z2-7]{16}\.[a-z2-7]{32}@x>"))
def test_nothing_else_is_a_token(text):
    assert tokens.verify(text, tenant="") is None


def test_reply_headers_carry_a_fresh_token_in_three_places(rig):
    headers = rig.inlet.reply_headers("42", in_reply_to="<b@x>", references=["<a@x>"])

    token = headers["Message-ID"]
    assert token.endswith("@example.com>") and token != rig.inlet.reply_headers("42")["Message-ID"]
    assert headers == {
        "Message-ID": token,
        "In-Reply-To": "<b@x>",
        "References": f"<a@x> <b@x> {token}",
        "X-Deskinlet-Token": token,
    }


def test_an_auto_reply_says_that_it_is_one(rig):
    assert rig.inlet.reply_headers("42", auto_reply=True)["Auto-Submitted"] == "auto-replied"


def test_a_senders_ids_cannot_add_a_header(rig):
    hostile = "<a@x>\r\nBcc: stranger@example.net"
    mail = EmailMessage()

    for name, value in rig.inlet.reply_headers("42", in_reply_to=hostile, references=[hostile, "<b\n@x>"]).items():
        mail[name] = value

    assert (mail["In-Reply-To"], b"Bcc" in bytes(mail)) == ("<a@x>", False)


def test_reply_headers_refuse_what_cannot_make_a_token(rig):
    with pytest.raises(TypeError, match=r"str\(id\)"):
        rig.inlet.reply_headers(42)
    with pytest.raises(ValueError, match="1 to 64"):
        rig.inlet.reply_headers("x" * 65)
    rig.configure(mail_domain=None)
    with pytest.raises(DeskinletError, match="DESKINLET_MAIL_DOMAIN"):
        rig.inlet.reply_headers("42")


def test_a_long_token_is_sent_as_it_is_and_not_as_encoded_words(rig):
    mail, headers = EmailMessage(), rig.inlet.reply_headers("8" * 60)
    for name, value in headers.items():
        mail[name] = value

    assert mail.as_string().count(headers["Message-ID"]) == 3
