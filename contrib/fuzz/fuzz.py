"""Fuzz what reads mail, replies, tokens, services' posts and servers' answers. From the root, with atheris installed:

    mkdir -p /tmp/found
    python -m contrib.fuzz.fuzz parser /tmp/found contrib/fuzz/seeds fixtures/mail fixtures/reported \\
        -dict=contrib/fuzz/words.dict -max_len=4096 -max_total_time=120 -timeout=5

Run it without a target to list them all. Everything after the target goes to libFuzzer, which writes the inputs that
it finds into the first folder.
Where atheris has no wheel, it builds with Debian's clang-14 and libclang-rt-14-dev, and CLANG_BIN=/usr/bin/clang-14.
"""

import sys

import atheris

with atheris.instrument_imports(include=["deskinlet", "email", "flufl"]):
    import flufl.bounce  # noqa: F401

    from deskinlet.mail import load_parsers
    from deskinlet.mail.tokens import Tokens, reply_headers
    from deskinlet_hostapi.answers import check_conversation_id
    from tests.mail import promises as reading
    from tests.mail.samples import read
    from tests.sending import promises as sending
    from tests.web import promises as posting

    load_parsers()  # Loaded at their first call, they would not be instrumented.

TOKENS = Tokens([("0a1b2c", b"a key for fuzzing only")])


def check_tokens(data: bytes) -> None:
    """A token names its conversation for its tenant, and no change to it names another."""
    source = atheris.FuzzedDataProvider(data)
    position, length = source.ConsumeIntInRange(0, 200), source.ConsumeIntInRange(0, 40)
    conversation, tenant, noise = (source.ConsumeUnicodeNoSurrogates(source.ConsumeIntInRange(0, 70)) for _ in range(3))
    assert TOKENS.verify(noise, tenant=tenant) is None
    try:
        check_conversation_id(conversation)
    except ValueError:
        return

    token = TOKENS.mint(conversation, tenant=tenant, domain="example.com")
    assert TOKENS.verify(token.upper(), tenant=tenant) == (conversation, False)
    assert TOKENS.verify(token, tenant=f"{tenant}+") is None
    assert TOKENS.verify(token[:position] + noise + token[position + length :], tenant=tenant) in (
        None,
        (conversation, False),
    )

    headers = reply_headers(token, in_reply_to=noise, references=[noise], auto_reply=False)
    assert all(value.isascii() and value.isprintable() for value in headers.values())
    assert read("".join(f"{name}: {value}\n" for name, value in headers.items())).references[-1] == token


TARGETS = {
    "parser": reading.check_reading,
    "header": reading.check_header,
    "reports": reading.check_report,
    "forwards": reading.check_forward,
    "quotes": reading.check_reply,
    "html": reading.check_html,
    "styles": reading.check_styles,
    "posts": posting.check_post,
    "json": posting.check_json,
    "tokens": check_tokens,
    "drafts": sending.check_draft,
    "detaching": sending.check_detaching,
    "thread-index": sending.check_thread_index,
    "smtp": sending.check_smtp_reply,
    "imap": sending.check_imap_listing,
}

if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
        sys.exit(f"{__doc__}\nThe targets: {', '.join(TARGETS)}.")
    atheris.Setup([sys.argv[0], *sys.argv[2:]], TARGETS[sys.argv[1]])
    atheris.Fuzz()
