"""What the prefix of a subject says."""

import re

# Gateways and ticket systems put their tags first.
_TAGS = r"(?:(?:\[[^\]]{0,40}\]|\*++[^*]{1,40}\*++|ext(?:ern(?:al|e)?)?:):? *+)*+"
_COLON = r"(?:\[\d++\])?\.?\s?[:：]"
_FORWARD = re.compile(
    _TAGS + r"(?:fwd?|forward(?:ed)?|wg|wtr|weiter(?:ge)?leit\w++|tr|transf(?:ert|éré)?|rv|reenv\w*+|enc|i|inoltr\w++"
    r"|vs|videresendt?|vb|vidarebefordr\w++|vl|fs|pd|doorst\w*+|ilt|trs|továbbítás|πρθ|пересл\w*+|הועבר|إعادة توجيه"
    r"|ส่งต่อ|chuyển tiếp|转发|轉寄|轉發|転送|전달)" + _COLON + r"|\[fwd?:|.*\(fwd\)$",
    re.IGNORECASE,
)
_REPLY = re.compile(
    _TAGS
    + r"(?:re|aw|antwort|sv|svar|r|rif|rép|res|antw|odp|ynt|vá|απ|σχετ|отв|ответ|השב|رد|回复|答复|回覆|返信|회신|답장)"
    + _COLON,
    re.IGNORECASE,
)
_FINNISH_REPLY = re.compile(_TAGS + "vs" + _COLON, re.IGNORECASE)
_AWAY_PHRASE = (
    r"(?:auto(?:matic|mated)?[- ]?(?:reply|response)"
    r"|out[- ]of[- ](?:the )?office(?: auto(?:matic)?[- ]?reply| reply| response| message| notice| notification)?"
    r"|automatische antwort|abwesenheitsnotiz|réponse automatique|respuesta automática|risposta automatica"
    r"|absence du bureau|absente? du bureau|fuera de la oficina|fuori ufficio|fora do escritório|abwesenheitsmeldung"
    r"|resposta automática|automatisch antwoord|automatiskt? svar|autosvar|odpowiedź automatyczna"
    r"|automaattinen vastaus|automatická odpověď|автоматический ответ|автоответ|自動応答|自动回复|自動回覆|자동 회신)"
)
_AWAY = re.compile(rf"{_TAGS}(?:{_AWAY_PHRASE}|auto)(?: ?[:：]| re:)", re.IGNORECASE)
_ONLY_AWAY = re.compile(rf"{_TAGS}{_AWAY_PHRASE}[ .!:：]*+", re.IGNORECASE)


def is_forward(subject: str) -> bool:
    return bool(_FORWARD.match(subject))


def without_forward_prefix(subject: str) -> str:
    """The subject of the mail that was forwarded under this one."""
    prefix = _FORWARD.match(subject)
    if not prefix:
        return subject
    if prefix[0].endswith(")"):
        return subject[: -len("(fwd)")].strip()
    is_bracketed = prefix[0].lower() in ("[fw:", "[fwd:")
    return subject[prefix.end() :].removesuffix("]" if is_bracketed else "").strip()


def without_prefixes(subject: str) -> str:
    """The subject of the first mail, before any answer or forward put its prefix on."""
    rest, before = subject.strip(), None
    while rest != before:
        before, prefix = rest, _REPLY.match(rest) or _AWAY.match(rest)
        rest = rest[prefix.end() :].strip() if prefix else without_forward_prefix(rest)
    # A gateway's tag on the first mail stands behind the answer's prefix.
    return rest if rest == subject.strip() else re.sub(f"^{_TAGS}", "", rest, flags=re.IGNORECASE) or rest


def is_reply(subject: str) -> bool:
    return bool(_REPLY.match(subject))


def is_reply_in_finnish(subject: str) -> bool:
    """Whether it begins with "VS:". In Danish and Norwegian that marks a forward, which is the safer guess."""
    return bool(_FINNISH_REPLY.match(subject))


def is_away(subject: str) -> bool:
    """Whether it has a prefix such as "Automatic reply:", or is nothing but such a phrase."""
    return bool(_AWAY.match(subject)) or is_only_away(subject)


def is_only_away(subject: str) -> bool:
    """Whether it is wholly a phrase such as "Out of office". A person who asks about that says more."""
    return bool(_ONLY_AWAY.fullmatch(subject))
