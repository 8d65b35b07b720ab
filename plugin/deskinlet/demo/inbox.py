"""The sample desk's pages: what an Agent would see."""

from datetime import datetime
from io import BytesIO

from flask import Blueprint, Response, abort, render_template, send_file

from deskinlet.demo.desk import SampleDesk

POLICY = "default-src 'none'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'"


def inbox(desk: SampleDesk) -> Blueprint:
    pages = Blueprint("inbox", __name__)
    pages.add_app_template_filter(lambda at: f"{datetime.fromisoformat(at):%H:%M:%S} UTC", "clock_time")

    @pages.get("/")
    def tickets() -> str:
        return render_template("inbox.html", tickets=desk.inbox())

    @pages.get("/conversations/<int(max=1000000000):number>")
    def conversation(number: int) -> str:
        ticket = desk.ticket(number) or abort(404)
        return render_template("conversation.html", ticket=ticket, entries=desk.entries(number))

    @pages.get("/files/<path:key>")
    def file(key: str) -> Response:
        found = desk.file(key) or abort(404)
        data = BytesIO(found["data"])
        return send_file(data, "application/octet-stream", as_attachment=True, download_name=found["name"])

    @pages.after_request
    def confine(response: Response) -> Response:
        response.headers.update({"Content-Security-Policy": POLICY, "X-Content-Type-Options": "nosniff"})
        return response

    return pages
