"""Times as people type them. Without a zone they are UTC, like every time that Deskinlet shows."""

import re
from datetime import UTC, date, datetime, timedelta

from dateutil import parser, tz

from deskinlet.errors import DeskinletError

_AGO = re.compile(r"(\d{1,5}|an? |last ) ?(s|sec|second|m|min|minute|h|hr|hour|d|day|w|week|month|year)s?( ago)?")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800, "month": 30 * 86400, "year": 365 * 86400}
_EXAMPLES = 'Write it like 2026-12-29, "2026-12-29 14:30+01:00", "29 Dec", tuesday, yesterday or "3 days ago".'


def read_time(when: date | str, now: datetime, *, day_end: bool = False) -> datetime:
    """The moment meant. With `day_end`, a day named without a time means the midnight after it."""
    if isinstance(when, datetime):
        return when if when.tzinfo else when.replace(tzinfo=UTC)
    text = " ".join(str(when).lower().split())
    if text == "now":
        return now
    try:
        if ago := _AGO.fullmatch(text):
            count, unit = int(ago[1]) if ago[1].isdecimal() else 1, ago[2]
            return now - timedelta(seconds=count * (_SECONDS.get(unit) or _SECONDS[unit[0]]))
        moment, whole_day = _read_calendar(text, now.replace(hour=0, minute=0, second=0, microsecond=0))
        return moment.astimezone(UTC) + timedelta(days=whole_day and day_end)
    except (ValueError, OverflowError) as error:
        cause = error if type(error) is ValueError else "it is no date or time"
        raise DeskinletError(f"Cannot use {when!r}: {cause}. {_EXAMPLES}") from None


def _read_calendar(text: str, today: datetime) -> tuple[datetime, bool]:
    text = text.replace("today", f"{today:%Y-%m-%d}").replace("yesterday", f"{today - timedelta(days=1):%Y-%m-%d}")
    first, _, rest = text.removeprefix("last ").partition(" ")
    weekday = parser.parserinfo().weekday(first)
    if weekday is not None and re.fullmatch(r"(\d\d?:.*|\d\d? ?[ap]m)?", rest):
        days_back = (today.weekday() - weekday) % 7 or (7 if text.startswith("last ") else 0)
        text = f"{today - timedelta(days=days_back):%Y-%m-%d} {rest}"
    if re.fullmatch(r"\d{1,4}", text):
        raise ValueError("a number alone could be a day, an hour or a year")

    def parse(default: datetime, dayfirst: bool = False) -> datetime:
        # dateutil reads "UTC+1" the POSIX way, as one hour behind.
        written = re.sub(r"(UTC|GMT)(?=[+-])", "", text.upper())
        return parser.parse(written, default=default, dayfirst=dayfirst, tzinfos=_zone)

    moment = parse(today)
    if not re.match(r"\d{4}", text) and parse(today, dayfirst=True) != moment:
        raise ValueError("the day and the month could be either way round")
    if moment.day != parse(today.replace(day=1 + today.day % 28)).day and re.search(r"[a-z]{3}|\d{4}-", text):
        raise ValueError("it names no day")
    if moment.date() > today.date() and moment.year != parse(today.replace(year=2000)).year:
        moment = moment.replace(year=moment.year - 1)
    return moment, moment.hour != parse(today.replace(hour=1)).hour


def _zone(name: str | None, offset: int | None) -> tz.tzoffset:
    if name and offset is None:
        raise ValueError(f"{name} does not name one time zone; give an offset")
    return tz.tzoffset(None, offset or 0)
