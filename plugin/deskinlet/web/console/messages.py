"""One message: its story, a preview that can do nothing, and downloads."""

from html.parser import HTMLParser
from io import BytesIO

from flask import send_file
from markupsafe import Markup
from werkzeug import Response

from deskinlet.errors import DeskinletError, NotFound
from deskinlet.operations.scope import Operations
from deskinlet.operations.stories import Story
from deskinlet.web.console.pages import link, path_argument, render

# The sandbox keeps the origin only so that the mail's own images are asked for with the operator's cookies.
PREVIEW_POLICY = (
    "default-src 'none'; img-src 'self' data:; style-src 'unsafe-inline'; "
    "sandbox allow-same-origin; form-action 'none'; frame-ancestors 'self'; base-uri 'none'"
)
DOWNLOAD_POLICY = "default-src 'none'; sandbox allow-downloads"
ACTIONS = {
    "listed": ("retry", "discard"),
    "accepted": ("retry", "discard"),
    "dead": ("retry", "discard"),
    "gone": ("retry",),
}


class Links(HTMLParser):
    """Where a mail's links go. They are listed outside the preview, where no style of the sender's can hide them."""

    def __init__(self, html: str) -> None:
        super().__init__()
        self.targets: dict[str, None] = {}
        self.feed(html)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if target := dict(attrs).get("href"):
            self.targets[target] = None


def message(operations: Operations) -> Response:
    story = operations.deliveries.show(path_argument("key"))
    mail, unreadable = None, None
    try:
        mail = operations.deliveries.preview(story.delivery.key)
    except DeskinletError as error:
        unreadable = str(error)
    return render(
        "message.html",
        now=operations.now(),
        story=story,
        offered=offered(story),
        mail=mail,
        links=list(Links(mail.render_html(lambda _: "")).targets) if mail and mail.unsafe_html else [],
        unreadable=unreadable,
        notices=[last_action(story), "unchanged"],
    )


def offered(story: Story) -> tuple[str, ...]:
    """List the actions for which a mail's page has buttons."""
    state = story.delivery.state
    return ("release",) if state == "suppressed" and story.releasable else ACTIONS.get(state, ())


def last_action(story: Story) -> str | None:
    """Return what an operator last did to a mail, or None if it has become a dead letter since."""
    kinds = (each.kind for each in reversed(story.events))
    last = next((kind for kind in kinds if kind in ("retried", "released", "discarded", "dead")), None)
    return None if last == "dead" else last


def preview(operations: Operations) -> Response:
    mail = operations.deliveries.preview(path_argument("key"))
    parts = {attachment.key: part for part, attachment in enumerate(mail.attachments)}
    body = mail.render_html(lambda attachment: link("attachment", key=mail.key, part=parts[attachment.key]))
    response = render("preview.html", body=Markup(body))
    response.headers["Content-Security-Policy"] = PREVIEW_POLICY
    return response


def original(operations: Operations) -> Response:
    key = operations.deliveries.get(path_argument("key")).key
    return download(operations.deliveries.export(key), f"{key}.eml")


def attachment(operations: Operations) -> Response:
    attachments, part = operations.deliveries.preview(path_argument("key")).attachments, path_argument("part")
    if part >= len(attachments):
        raise NotFound("The mail has no such attachment.")
    return download(attachments[part].data, attachments[part].filename)


def download(data: bytes, name: str) -> Response:
    """Send a file, never under the sender's content type. An <img> still shows a raster image, but no SVG."""
    response = send_file(BytesIO(data), "application/octet-stream", True, name, conditional=False)
    response.headers.update({"Content-Security-Policy": DOWNLOAD_POLICY, "Cache-Control": "no-store"})
    return response
