"""What the prefix of a subject says."""

import re

# Gateways and ticket systems put their tags first.
_TAGS = r"(?:(?:\[[^\]]{0,40}\]|\*++[^*]{1,40}\*++|ext(?:ern(?:al|e)?)?:):? *+)*+"
_FORWARD = re.compile(
    _TAGS + r"(?:fwd?|wg|tr|rv|enc|i|vb|vl|pd|doorst|ilt|továbbítás|пересл|转发|轉寄|転送|전달) ?[:：]", re.IGNORECASE
)
_REPLY = re.compile(_TAGS + r"(?:re|aw|sv|r|res|antw|odp|vs|ynt|ответ|回复|答复|回覆) ?[:：]", re.IGNORECASE)
_AWAY = re.compile(
    _TAGS + r"(?:auto|auto(?:matic|mated)?[- ]?(?:reply|response)|out of (?:the )?office(?: auto ?reply| reply)?"
    r"|automatische antwort|abwesenheitsnotiz|réponse automatique|respuesta automática|risposta automatica"
    r"|resposta automática|automatisch antwoord|automatiskt? svar|autosvar|odpowiedź automatyczna"
    r"|automaattinen vastaus|automatická odpověď|автоматический ответ|автоответ|自動応答|自动回复|自動回覆|자동 회신)"
    r"(?: ?[:：]| re:)",
    re.IGNORECASE,
)


def is_forward(subject: str) -> bool:
    return bool(_FORWARD.match(subject))


def is_reply(subject: str) -> bool:
    return bool(_REPLY.match(subject))


def is_away(subject: str) -> bool:
    return bool(_AWAY.match(subject))
