"""From a mail's bytes to what it says."""

from deskinlet.mail.addresses import distinct, read_addresses
from deskinlet.mail.attachments import read_attachments
from deskinlet.mail.bodies import read_body
from deskinlet.mail.copies import content_hash, copy_hash, trace_hash
from deskinlet.mail.encoded_words import decode_words
from deskinlet.mail.fields import as_sent, read_fields
from deskinlet.mail.forwards import read_forward
from deskinlet.mail.ids import first_id, read_ids
from deskinlet.mail.kinds import classify, forbids_auto_reply
from deskinlet.mail.limits import MAX_BYTES, LimitExceeded
from deskinlet.mail.ours import Ours
from deskinlet.mail.parts import read_tree
from deskinlet.mail.quotes import without_history
from deskinlet.mail.quotes.correspondents import Correspondents
from deskinlet.mail.received import date_as_written, read_date
from deskinlet.mail.reports import read_report
from deskinlet.mail.senders import read_sender
from deskinlet.mail.values import Mail, Summary
from deskinlet.mail.verdicts import authentication, read_verdicts, verdicts_before_group
from deskinlet_hostapi import Address, Headers

_SUMMARY_BYTES = 256 * 1024


def parse(data: bytes, *, key: str, ours: Ours, receiver: str | None) -> Mail:
    """Read any bytes as a mail, or raise LimitExceeded. Only the `receiver`'s verdicts count."""
    if len(data) > MAX_BYTES:
        raise LimitExceeded(f"The mail is larger than the limit of {MAX_BYTES >> 20} MB.")
    data, start = as_sent(data)
    fields, body_start = read_fields(data, start, len(data))
    root = read_tree(data, fields, body_start)

    headers = _decoded(fields)
    subject = headers.get("subject", "").strip()
    verdicts = read_verdicts(fields, receiver)
    sender = read_sender(fields, ours, verdicts)
    to, cc = _recipients(fields, "to"), _recipients(fields, "cc")
    in_reply_to, references = first_id(fields, "in-reply-to"), read_ids(fields, "references")
    message_id, date = first_id(fields, "message-id"), date_as_written(headers.get("date", ""))
    same = copy_hash(_as_hashed(fields), sender, message_id, date, (to, cc), content_hash(root))
    body = read_body(root)
    report, bounced_ids, reported_to = read_report(fields, headers, sender, root, body)
    kind = classify(headers, sender, root, report)
    attachments = read_attachments(body.files, key)
    people = Correspondents(sender.author, to + cc, ours, subject)
    return Mail(
        ours=ours,
        subject=subject,
        date=date,
        headers=headers,
        author=sender.author,
        reply_to=sender.answer_to,
        reply_address=sender.reply_address,
        to=to,
        cc=cc,
        bcc=_recipients(fields, "bcc"),
        participants=distinct((sender.author, *sender.answer_to, *to, *cc)),
        message_id=message_id,
        in_reply_to=in_reply_to,
        references=references,
        trace=trace_hash(fields),
        resent_at=read_date(fields.get("resent-date", "")),
        text=body.text,
        reply_text=body.text
        if report
        else without_history(body.text, subject, cites_mail=bool(in_reply_to or references), people=people),
        unsafe_html=body.html,
        attachments=attachments,
        kind=kind,
        forbids_auto_reply=forbids_auto_reply(headers, sender),
        authentication=authentication(verdicts_before_group(fields) if sender.through_our_group else verdicts),
        report=report,
        bounced_ids=bounced_ids,
        reported_to=reported_to,
        forwarded=None
        if report or kind == "auto_reply"
        else read_forward(body.text, subject, attachments, cites_mail=bool(in_reply_to or references), people=people),
        copy_hash=same,
    )


def summarize(data: bytes, *, ours: Ours, receiver: str | None) -> Summary:
    """Read the start of any bytes, even of a mail that is past a limit."""
    fields = header_of(data)
    sender = read_sender(fields, ours, read_verdicts(fields, receiver))
    return Summary(
        author=sender.author,
        reply_address=sender.reply_address,
        subject=decode_words(fields.get("subject", "")).strip(),
        date=date_as_written(decode_words(fields.get("date", ""))),
        message_id=first_id(fields, "message-id"),
        in_reply_to=first_id(fields, "in-reply-to"),
        references=read_ids(fields, "references"),
        trace=trace_hash(fields),
        resent_at=read_date(fields.get("resent-date", "")),
    )


def header_of(data: bytes) -> Headers:
    """From the start of any bytes, the fields with their encoded words."""
    data, start = as_sent(data[:_SUMMARY_BYTES])
    return read_fields(data, start, len(data))[0]


def digest_of_content(data: bytes) -> str:
    return content_hash(read_tree(data, *read_fields(data, 0, len(data))))


def recipients_of(data: bytes) -> set[str]:
    """From the start of any bytes: To, Cc and Bcc, in lower case."""
    fields = header_of(data)
    return {each.address.lower() for name in ("to", "cc", "bcc") for each in _recipients(fields, name)}


def _decoded(fields: Headers) -> Headers:
    """The fields with their encoded words read. Most mail has none, which one look at all the values shows."""
    values = " ".join([value for _, value in fields.fields])
    if "=?" not in values and values.splitlines() == [values]:
        return fields
    return Headers([(name, decode_words(value)) for name, value in fields.fields])


def _as_hashed(fields: Headers) -> Headers:
    """The fields that the hash of a mail's copies covers, decoded as that hash takes them."""
    names = ("received", "subject")
    return Headers([(name, decode_words(value, strictly=True)) for name in names for value in fields.get_all(name)])


def _recipients(fields: Headers, name: str) -> tuple[Address, ...]:
    return tuple([each for each in read_addresses(fields.get_all(name)) if each.address])
