"""Decides whether the desk sent a mail. Its folder alone does not tell, since people file their mail anywhere."""

import re

from deskinlet.arrival import SPAM_FLAGS, Flag
from deskinlet.ledger.tables import DeliveryRow, SourceRow
from deskinlet.mail import Mail, delivered_to, received
from deskinlet.text import account_of

_SUBMISSION = re.compile(r"from [^;]{1,300} by [^;]{1,300} with mapi\b")


def believed(row: DeliveryRow, source: SourceRow, mail: Mail) -> frozenset[Flag]:
    """Return a mail's flags, with `sent` and `draft` corrected by what its headers show."""
    flags = row.flag_set
    if source.kind == "imap" and row.labels:  # Mail that a host's test hands in has no folder to judge by.
        flags = _by_imap(flags, mail)
    elif source.kind == "microsoft":
        flags = _by_microsoft(flags, mail)
    # Gmail marks mail as sent by its From alone, which a group rewrites and a stranger can forge.
    checked = any(vars(mail.authentication).values()) and mail.authentication.dmarc != "pass"
    posted_by = mail.headers.get_all("X-Original-Sender")[-1:]
    return flags - {"sent"} if checked or not all(map(mail.ours.is_desk, posted_by)) else flags


def _by_imap(flags: frozenset[Flag], mail: Mail) -> frozenset[Flag]:
    """Correct the flags of an IMAP mail.

    A mail of ours with no Received line was sent only if it lies in Sent. Elsewhere it is a draft, unless a form or a
    colleague addressed it to the desk.
    """
    if "sent" in flags and _is_from_us(mail) and _is_to_itself(mail):
        return flags | {"inbox"}  # Its copy in the inbox may have the same bytes, and so share this row.
    if "received" in mail.headers:
        return flags if _is_from_us(mail) else flags - {"sent"}
    is_ours = mail.author.address in mail.ours or ("inbox" not in flags and _may_be_from_alias(mail))
    return flags | {"draft"} if is_ours and "sent" not in flags and not _is_to_the_desk(flags, mail) else flags


def _is_to_itself(mail: Mail) -> bool:
    """Whether the mailbox began a conversation with itself, as a contact form that sends through it does."""
    return not (mail.cites or mail.bcc) and bool(mail.to) and all(mail.ours.is_own(each.address) for each in mail.to)


def _may_be_from_alias(mail: Mail) -> bool:
    """Whether a mail that no server received is from the mailbox's domain, or an answer that is not to us alone.

    Only To counts, since an Agent who answers all keeps the desk in Cc.
    """
    to_us_alone = bool(mail.to) and all(_is_us(each.address, mail) for each in mail.to)
    return _is_from_us(mail) or (mail.cites and not to_us_alone)


def _by_microsoft(flags: frozenset[Flag], mail: Mail) -> frozenset[Flag]:
    """Correct the flags of a Microsoft mail.

    Exchange keeps drafts apart, so a mail of ours that it has not delivered was sent, wherever it lies.
    """
    if _was_delivered_by_exchange(mail):
        return flags if _is_from_us(mail) else flags - {"sent"}
    by_us_alone = mail.author.address in mail.ours and len(set(received.authors(mail.headers)) - {""}) == 1
    return frozenset({"sent"}) if by_us_alone and not _is_to_the_desk(flags, mail) else flags


def _is_to_the_desk(flags: frozenset[Flag], mail: Mail) -> bool:
    """Whether a mail of ours that no server received is meant for the desk, as a form's or a colleague's is.

    It must have a desk address in To, and lie outside spam. Outside the inbox, it must also cite nothing.
    """
    in_inbox = "inbox" in flags
    # An unknown address of ours is an alias only if the mail lies where mail to an alias would.
    desk = mail.ours.for_mail(delivered_to(mail, sent=False) if in_inbox else None)
    has_desk = any(desk.is_desk(each.address) for each in mail.to)
    return has_desk and flags.isdisjoint(SPAM_FLAGS) and (in_inbox or not mail.cites)


def _is_from_us(mail: Mail) -> bool:
    return _is_us(mail.author.address, mail)


def _is_us(address: str, mail: Mail) -> bool:
    """Say whether an address is ours, or at the mailbox's own domain.

    Strangers may share that domain, but their mail has a Received line, by which the callers tell it apart.
    """
    return address in mail.ours or any(account_of(address)[1] == account_of(own)[1] for own in mail.ours.own)


def _was_delivered_by_exchange(mail: Mail) -> bool:
    """Say whether this is a recipient's copy of a mail, and not the sender's.

    The sender's copy records at most that it was submitted, and only mail from outside is checked for SPF.
    """
    hops = mail.headers.get_all("received")
    checked = "spf=" in mail.headers.get("authentication-results", "").lower()
    return checked or len(hops) > 1 or not all(_SUBMISSION.match(" ".join(hop.lower().split())) for hop in hops)
