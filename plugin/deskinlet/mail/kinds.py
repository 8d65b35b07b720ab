"""Telling machines' mail from people's."""

import re

from deskinlet.mail import subjects
from deskinlet.mail.addresses import read_addresses
from deskinlet.mail.parts import Part
from deskinlet.mail.senders import Sender
from deskinlet_hostapi import Address, Headers, Kind, Report, ReportKind

_DAEMON = re.compile(r"mail(?:er)?[-_. ]?daemon|mail delivery (?:sub)?system", re.IGNORECASE)
_POSTMASTER = re.compile(r"post[-_]?master@", re.IGNORECASE)
# Matched from the start of each word of an address, with the marks between its words left out.
_NO_REPLY = re.compile(
    r"(?:no|not|donot|dont|never|auto)(?:repl(?:a?y|ies)|respon[sd]|answer)|nocontestar|n[aã]orespond|nonrispondere"
    r"|(?:ne)?pasrepondre|nichtantworten|keineantwort|niet(?:be)?antwoorden|geenantwoord|svarainte|ikkesvar|svarikke"
    r"|nieodpowiadaj|unmonitored|unattended|nobody$|devnull$"
)
_WORD_BREAK = re.compile(r"[-_.+=]+")
_FAILURE_SUBJECT = re.compile(
    r"undeliver|returned mail|failure notice|delivery (?:status|fail|has failed|notification|report|error)"
    r"|failed delivery|(?:not|n't) be delivered|non-?delivery|mail system error|unzustellbar|non remis"
    r"|no se puede entregar|non recapitabile|onbestelbaar|não é possível entregar|не доставлено|配信でき|配信不能"
    r"|送信エラー|メールエラー|退信",
    re.IGNORECASE,
)
_KEYWORD = re.compile(r"[\w-]*")
_RETURNED_PARTS = ("message/delivery-status", "message/rfc822", "text/rfc822-headers")
_RULES_LOOP = "x-ms-exchange-inbox-rules-loop"
_RULE_FIELDS = (_RULES_LOOP, "auto-submitted")
_ANSWER_FIELDS = ("in-reply-to", "references", _RULES_LOOP)
_AUTO_REPLY_FIELDS = ("x-autoreply", "x-autorespond", "x-autoresponder", "x-autoreply-from", "x-mail-autoreply")
KIND_OF_REPORT: dict[ReportKind, Kind] = {
    "failed": "bounce",
    "delayed": "bounce",
    "delivered": "auto_reply",
    "read": "auto_reply",
    "complaint": "bulk",
}


def report_format(headers: Headers, sender: Sender, root: Part) -> str | None:
    """Which of the three standard reports a mail is, or stands in for. Its text has no say: people paste reports."""
    declared = _report_type(root).removeprefix("global-")
    if declared in ("delivery-status", "disposition-notification", "feedback-report"):
        return declared
    return "delivery-status" if declared != "tlsrpt" and _is_bounce(headers, sender, root) else None


def is_server(author: Address) -> bool:
    return _is_daemon(author) or bool(_POSTMASTER.match(author.address))


def classify(headers: Headers, sender: Sender, root: Part, report: Report | None) -> Kind:
    if report:
        return KIND_OF_REPORT[report.kind]
    if _keyword(headers, "auto-submitted") == "no" and not _report_type(root):
        return "human"
    if _is_redirected(headers, sender):
        headers = Headers(field for field in headers.fields if field[0].lower() not in _RULE_FIELDS)
    if _is_auto_reply(headers, sender, root):
        return "auto_reply"
    return "bulk" if _is_bulk(headers, sender, root) else "human"


def forbids_auto_reply(headers: Headers, sender: Sender) -> bool:
    """Whether the mail, even if a person wrote it, asks machines not to answer, or nobody would read their answer."""
    return (
        not _suppressed(headers).isdisjoint(("all", "autoreply", "oof"))
        or _keyword(headers, "auto-submitted") not in ("", "no")
        or _is_unread(sender.reply_address.address)
    )


def _is_unread(address: str) -> bool:
    local, _, domain = address.lower()[-320:].rpartition("@")
    words = _WORD_BREAK.split(local)
    starts = ["".join(words[position:]) for position in range(len(words))] + [domain.replace("-", "")]
    return any(map(_NO_REPLY.match, starts)) or "noreply" in local or ".noreply." in domain or _is_for_bounces(words)


def _is_for_bounces(words: list[str]) -> bool:
    return words[0] in ("bounce", "bounces") or words[-1] == "bounces" or bool(_DAEMON.fullmatch("".join(words)))


def _is_redirected(headers: Headers, sender: Sender) -> bool:
    """Whether an Exchange rule passed on somebody else's mail.

    Exchange marks all that a mailbox's rules send. An answer is from that mailbox, but a redirect keeps its author.
    """
    mailboxes = [each.address.lower() for each in read_addresses(headers.get_all(_RULES_LOOP)) if each.address]
    author = sender.author.address.lower()
    if not (mailboxes and author) or author in mailboxes or _keyword(headers, "auto-submitted") == "auto-replied":
        return False
    # One mailbox has an address in each of its firm's domains.
    return "resent-from" in headers or all(each.partition("@")[0] != author.partition("@")[0] for each in mailboxes)


def _is_bounce(headers: Headers, sender: Sender, root: Part) -> bool:
    author, subject = sender.author, headers.get("subject", "")
    if "x-failed-recipients" in headers or _is_daemon(author):
        return True

    submitted = _keyword(headers, "auto-submitted")
    if submitted == "no" or subjects.is_away(subject):
        return False

    # A postmaster may be a person, and an auto-reply has no return path either: one sign is not enough.
    unanswerable = _has_no_return_path(headers)
    encloses = any(part.content_type in _RETURNED_PARTS for part in root.leaves())
    if not _FAILURE_SUBJECT.search(subject) or subjects.is_reply(subject) or subjects.is_forward(subject):
        return unanswerable and encloses and submitted != "auto-replied"
    if _POSTMASTER.match(author.address):
        # A server's subject is a label, as in "Undeliverable: …". A person's is a sentence.
        return unanswerable or encloses or bool(submitted) or len(subject.partition(":")[0].split()) <= 4
    return unanswerable or (encloses and _is_unread(author.address))


def _is_daemon(author: Address) -> bool:
    return bool(_DAEMON.fullmatch(author.address.partition("@")[0]) or _DAEMON.fullmatch(author.name))


def _is_auto_reply(headers: Headers, sender: Sender, root: Part) -> bool:
    submitted, subject = _keyword(headers, "auto-submitted"), headers.get("subject", "")
    if (
        submitted == "auto-replied"
        or subjects.is_only_away(subject)
        or any(name in headers and _keyword(headers, name) not in ("no", "false") for name in _AUTO_REPLY_FIELDS)
        or "auto_reply" in (_keyword(headers, "precedence"), _keyword(headers, "x-precedence"))
    ):
        return True
    if subjects.is_away(subject):
        # People ask about "Out of office: …" too, but in a first mail with no mark of a machine.
        answers = any(name in headers for name in _ANSWER_FIELDS) or subjects.is_reply(
            subject.partition(":")[2].strip()
        )
        return answers or "all" in _suppressed(headers) or _is_bulk(headers, sender, root)
    # Exchange calls its out-of-office notes generated, not replied. So are its rules' forwards, and notifications.
    answers = "in-reply-to" in headers or _RULES_LOOP in headers
    return bool(submitted) and answers and not subjects.is_forward(subject) and not _is_from_list(headers, sender)


def _is_bulk(headers: Headers, sender: Sender, root: Part) -> bool:
    return (
        bool(_keyword(headers, "auto-submitted") or _report_type(root))
        or _keyword(headers, "precedence") in ("bulk", "junk")
        or _is_from_list(headers, sender)
        or _has_no_return_path(headers)
    )


def _is_from_list(headers: Headers, sender: Sender) -> bool:
    if sender.through_our_group:
        # The group writes its own list headers over every mail's. It leaves this one, which newsletters need for Gmail.
        return "list-unsubscribe-post" in headers
    return _keyword(headers, "precedence") == "list" or "list-id" in headers or "list-unsubscribe" in headers


def _report_type(root: Part) -> str:
    if root.content_type != "multipart/report":
        return root.parameters.get("report-type", "").lower()
    statuses = (part.content_type for part in root.children if part.content_type.startswith("message/"))
    return (root.parameters.get("report-type") or next(statuses, "").removeprefix("message/")).lower()


def _has_no_return_path(headers: Headers) -> bool:
    path = headers.get("return-path")
    return path is not None and (not path.strip("<> ") or bool(_DAEMON.match(path.lstrip("<"))))


def _suppressed(headers: Headers) -> set[str]:
    return set(_KEYWORD.findall(" ".join(headers.get_all("x-auto-response-suppress")).lower()))


def _keyword(headers: Headers, name: str) -> str:
    match = _KEYWORD.match(headers.get(name, ""))
    return match[0].lower() if match else ""
