"""Renders pages in an environment of our own, so that the host's templates and ours never meet."""

import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from importlib.resources import files
from typing import Any, Generic, TypeVar

from flask import redirect, request, url_for
from jinja2 import Environment, PackageLoader, StrictUndefined
from werkzeug import Response

from deskinlet.jobs.advice import RESTART
from deskinlet.ledger.reply_records import Reply
from deskinlet.text import counted, is_blank, printable, shown
from deskinlet.web.console import guards
from deskinlet.web.console.charts import chart_of

PATH_ARGUMENTS = ("key", "part")
LAST_PAGE = 200
PROVIDER_SECONDS = 4
# After a redirect the URL names one of these. It holds no free text, so a crafted link cannot make the console lie.
NOTICES = {
    "retried": "It was queued again.",
    "released": "Released.",
    "discarded": "Discarded.",
    "retried-all": "{count} went back into the queue.",
    "discarded-all": "{count} discarded.",
    "none-left": "No dead letter of that cause is left.",
    "unchanged": "Nothing needed to be changed. This is how things stand.",
    "unanswered": "The provider gave no usable answer, so the rebaseline has not begun.",
    "paused": "Paused. Mail that was already accepted is still delivered.",
    "resumed": "Resumed. A worker will catch up.",
    "rebaselined": "The rebaseline is recorded. A worker will fetch what is missing.",
}
T = TypeVar("T")


@dataclass(frozen=True)
class Page(Generic[T]):
    """The part of a list that the request asks for."""

    items: Sequence[T]
    number: int
    more: bool


def page_number() -> int:
    return min(max(request.args.get("page", 1, type=int), 1), LAST_PAGE)


def bounds(size: int) -> tuple[int, int]:
    """Return the slice of a list to read for this request. Its one extra item tells whether another page follows."""
    end = page_number() * size
    return end - size, end + 1


def page_from(read: Sequence[T], size: int) -> Page[T]:
    """Make a page of the items that were read within its `bounds`."""
    number = page_number()
    return Page(read[:size], number, more=len(read) > size and number < LAST_PAGE)


def path_argument(name: str) -> Any:
    return (request.view_args or {})[name]


def link(view: str, **values: Any) -> str:
    """Build a view's URL. Variables in the host's url_prefix are carried along, and no value replaces one."""
    prefix = {name: value for name, value in (request.view_args or {}).items() if name not in PATH_ARGUMENTS}
    return url_for(f".{view}", **values | prefix)


def source_link(view: str, name: str, kind: str, tenant: str, **values: Any) -> str:
    """Build the URL of a view about one source. Several kinds and several tenants may share its name."""
    which = {"source": name} if view in ("search", "replies") else {"name": name, "kind": kind}
    return link(view, **which, tenant=tenant, **values)


def render(template: str, status: int = 200, /, notices: Collection[str | None] = (), **values: object) -> Response:
    """Render a page, with the notice that the URL names if it is among the `notices` that are still true."""
    done = request.args.get("done", "")
    notice = NOTICES[done] if done in notices else ""
    notice = notice.format(count=counted(request.args.get("count", 0, type=int), "dead letter"))
    html = _environment().get_template(template).render(values, done=done, notice=notice)
    return Response(html, status, mimetype="text/html")


def go(view: str, **values: Any) -> Response:
    return redirect(link(view, **values), 303)


def stylesheet() -> Response:
    response = Response((files(__package__) / "console.css").read_bytes(), mimetype="text/css")
    response.headers["Cache-Control"] = "private, max-age=600"
    return response


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        link=link, source_link=source_link, token_field=guards.FIELD, form_token=guards.form_token, restart=RESTART
    )
    environment.filters.update(ago=_ago, counted=counted, number="{:,}".format, chart=chart_of, quoted=shlex.quote)
    environment.filters.update(spelt=printable, sealed=guards.seal)
    environment.tests.update(blank=lambda text: is_blank(text or ""), reply=lambda entry: isinstance(entry, Reply))
    return environment


def _as_text(value: object) -> object:
    """Spell out the characters with which a sender could make one word read as another."""
    return shown(value) if type(value) is str else value


def _ago(moment: datetime, now: datetime) -> str:
    span = abs(now - moment)
    for unit, length in (("day", timedelta(days=1)), ("hour", timedelta(hours=1)), ("minute", timedelta(minutes=1))):
        if span >= length:
            words = counted(round(span / length), unit)
            return f"{words} ago" if moment < now else f"in {words}"
    return "just now" if moment <= now else "within a minute"
