"""Telling machines' mail from people's."""

import re

from deskinlet.mail.parts import Part
from deskinlet.mail.senders import Sender
from deskinlet_hostapi import Headers, Kind

_DAEMON = re.compile(r"mail(?:er)?[-_. ]?daemon|mail delivery (?:sub)?system", re.IGNORECASE)
_POSTMASTER = re.compile(r"post[-_]?master@", re.IGNORECASE)
_NO_REPLY = re.compile(r"(?:no|do[-_.]?not)[-_.]?reply[^@]*@", re.IGNORECASE)
_REPLY_OR_FORWARD = re.compile(r"(?:re|aw|sv|fwd?|wg|tr|rv|enc|vs|i) ?:", re.IGNORECASE)
_FAILURE_SUBJECT = re.compile(
    r"undeliver|returned mail|failure notice|delivery (?:status|fail|has failed|notification|report|error)"
    r"|failed delivery|(?:not|n't) be delivered|non-?delivery|mail system error|unzustellbar|non remis"
    r"|no se puede entregar|non recapitabile|onbestelbaar|não é possível entregar|не доставлено|配信でき|配信不能"
    r"|送信エラー|メールエラー|退信",
    re.IGNORECASE,
)
_AWAY_SUBJECT = re.compile(
    r"(?:auto(?:matic|mated)?[- ]?(?:reply|response)|out of (?:the )?office(?: auto ?reply| reply)?"
    r"|automatische antwort|abwesenheitsnotiz|réponse automatique|respuesta automática|risposta automatica"
    r"|resposta automática|automatisch antwoord|automatiskt? svar|autosvar|odpowiedź automatyczna"
    r"|automaattinen vastaus|automatická odpověď|автоматический ответ|автоответ|自動応答|自动回复|自動回覆|자동 회신)"
    r"(?: ?[:：]| re:)",
    re.IGNORECASE,
)
_KEYWORD = re.compile(r"[\w-]*")
_RETURNED_PARTS = ("message/delivery-status", "message/rfc822", "text/rfc822-headers")
_AUTO_REPLY_FIELDS = ("x-autoreply", "x-autorespond", "x-autoresponder", "x-autoreply-from", "x-mail-autoreply")


def classify(headers: Headers, sender: Sender, root: Part) -> Kind:
    if _is_bounce(headers, sender, root):
        return "bounce"
    if _is_auto_reply(headers, root):
        return "auto_reply"
    return "bulk" if _is_bulk(headers, sender, root) else "human"


def _is_bounce(headers: Headers, sender: Sender, root: Part) -> bool:
    report = _report_type(root)
    if report in ("feedback-report", "disposition-notification", "tlsrpt"):
        return False
    if report.endswith("delivery-status") or "x-failed-recipients" in headers:
        return True
    author, subject = sender.author, headers.get("subject", "")
    if _DAEMON.fullmatch(author.address.partition("@")[0]) or _DAEMON.fullmatch(author.name):
        return True

    if _AWAY_SUBJECT.match(subject):
        return False

    # A postmaster may be a person, and an auto-reply has no return path either: one sign is not enough.
    unanswerable = _has_no_return_path(headers)
    says_so = bool(_FAILURE_SUBJECT.search(subject)) and not _REPLY_OR_FORWARD.match(subject)
    encloses = any(part.content_type in _RETURNED_PARTS for part in root.leaves())
    if says_so:
        return unanswerable or bool(_POSTMASTER.match(author.address) or (encloses and _NO_REPLY.match(author.address)))
    return unanswerable and encloses and _keyword(headers, "auto-submitted") != "auto-replied"


def _is_auto_reply(headers: Headers, root: Part) -> bool:
    submitted = _keyword(headers, "auto-submitted")
    if submitted == "no":
        return False
    return (
        submitted == "auto-replied"
        or _report_type(root) == "disposition-notification"
        or any(name in headers and _keyword(headers, name) not in ("no", "false") for name in _AUTO_REPLY_FIELDS)
        or "auto_reply" in (_keyword(headers, "precedence"), _keyword(headers, "x-precedence"))
        or bool(_AWAY_SUBJECT.match(headers.get("subject", "")))
        # Exchange calls its out-of-office notes generated, not replied.
        or (bool(submitted) and ("in-reply-to" in headers or "x-ms-exchange-inbox-rules-loop" in headers))
    )


def _is_bulk(headers: Headers, sender: Sender, root: Part) -> bool:
    submitted = _keyword(headers, "auto-submitted")
    if submitted not in ("", "no") or _report_type(root):
        return True
    precedence = _keyword(headers, "precedence")
    if precedence in ("bulk", "junk"):
        return True
    # Our own group puts list headers on every customer's mail.
    if not sender.through_our_group and (precedence == "list" or "list-id" in headers or "list-unsubscribe" in headers):
        return True
    return not submitted and (_has_no_return_path(headers) or _keyword(headers, "x-auto-response-suppress") == "all")


def _report_type(root: Part) -> str:
    if root.content_type != "multipart/report":
        return root.parameters.get("report-type", "").lower()
    statuses = (part.content_type for part in root.children if part.content_type.startswith("message/"))
    return (root.parameters.get("report-type") or next(statuses, "").removeprefix("message/")).lower()


def _has_no_return_path(headers: Headers) -> bool:
    path = headers.get("return-path")
    return path is not None and (not path.strip("<> ") or bool(_DAEMON.match(path.lstrip("<"))))


def _keyword(headers: Headers, name: str) -> str:
    match = _KEYWORD.match(headers.get(name, ""))
    return match[0].lower() if match else ""
