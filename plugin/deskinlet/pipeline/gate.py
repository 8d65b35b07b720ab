"""Decides which mail is kept from the host or from the customer, and which may be answered by a machine."""

from collections.abc import Callable, Iterable

from deskinlet.arrival import SPAM_FLAGS, Flag
from deskinlet.ledger import states
from deskinlet.mail import Mail
from deskinlet.pipeline.threading import Thread
from deskinlet.text import spellings
from deskinlet_hostapi import Placement, Privacy, RawMessage


def is_outgoing(flags: frozenset[Flag], mail: Mail) -> bool:
    """Say whether the mailbox sent a mail out, and did not receive it too.

    A contact form that sends through the mailbox also leaves its mail in Sent. That mail is meant for the desk, so it
    does not count.
    """
    if "sent" not in flags or "inbox" in flags:
        return False
    internal = all(each.address in mail.ours for each in (*mail.to, *mail.cc, *mail.bcc))
    return mail.cites or not internal or mail.ours.delivered_to is None


def is_agents_answer(flags: frozenset[Flag], mail: Mail, thread: Thread) -> bool:
    """Whether a person sent the mail from the mailbox itself, in a conversation, to somebody besides the desk."""
    to_others = not all(mail.ours.is_desk(each.address) for each in (*mail.to, *mail.cc))
    by_hand = "sent" in flags and "draft" not in flags and mail.kind == "human" and not thread.own_token
    return by_hand and thread.suggested.conversation_id is not None and (to_others or is_outgoing(flags, mail))


def reason_to_suppress(flags: frozenset[Flag], mail: Mail, thread: Thread, *, deliver_spam: bool) -> str | None:
    """Return why a mail is kept from the host, or None if it is not.

    A mail counts as our own by our token or its flags, never by From alone, which anyone can write. Spam that joins a
    conversation is let through.
    """
    if "draft" in flags:
        return states.DRAFT
    if (thread.own_token and not mail.report) or is_outgoing(flags, mail):
        return states.OWN_MESSAGE
    if is_spam(flags) and thread.suggested.conversation_id is None and not deliver_spam:
        return states.SPAM
    return None


def why_private(
    mail: Mail, thread: Thread, placement: Placement, customer_of: Callable[[str], Iterable[str]]
) -> Privacy | None:
    """Return why the customer must not see a mail, or None if she may.

    A mail that joins a conversation is public only if the customer is on it. So it is always private if `customer_of`
    names nobody, as when the host lacks that hook.
    """
    if mail.report:
        return "bounce"
    if placement.conversation_id is None:
        return "staff" if thread.staff_token else placement.private
    # The desk is on every mail, and a host may take it for the customer of what a contact form opened.
    is_desk = mail.ours.for_mail(None).is_desk
    customer = {each for one in customer_of(placement.conversation_id) if not is_desk(one) for each in spellings(one)}
    from_customer = mail.author.address.lower() in customer and mail.authentication.dmarc != "fail"
    if thread.staff_token and not from_customer:
        return "staff"
    return placement.private if any(each.address.lower() in customer for each in mail.participants) else "aside"


def is_spam(flags: frozenset[Flag]) -> bool:
    return bool(flags & SPAM_FLAGS)


def invites_auto_reply(raw: RawMessage, flags: frozenset[Flag], mail: Mail) -> bool:
    answer_to = mail.reply_address.address.lower()
    # Where no address is known to be the desk's, the one that the mail went to is.
    to_itself = mail.ours.delivered_to is None and [each.address.lower() for each in mail.to] == [answer_to]
    return (
        mail.kind == "human"
        and not mail.forbids_auto_reply
        and raw.origin in ("live", "recovered")
        and not is_spam(flags)
        and bool(answer_to)
        and not (mail.ours.is_desk(answer_to) or to_itself)
    )
