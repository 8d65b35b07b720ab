"""The desk's pages, with Deskinlet's webhook and console beside them."""

import hmac
import os
from io import BytesIO

from flask import Flask, Response, abort, render_template, request, send_file

import deskinlet
from example_desk.models import Comment, File, Ticket, db


def signed_in() -> bool | Response:
    """Stands in for your own login: any user name, and the password in EXAMPLE_DESK_PASSWORD."""
    password, given = os.environ.get("EXAMPLE_DESK_PASSWORD"), request.authorization
    if password and given and hmac.compare_digest(password.encode(), (given.password or "").encode()):
        return True
    return Response("Sign in.", 401, {"WWW-Authenticate": 'Basic realm="Example desk"'})


def create_app() -> Flask:
    inlet = deskinlet.Inlet.from_env()
    app = Flask(__name__)
    app.register_blueprint(deskinlet.web.blueprint(inlet), url_prefix="/inbound")
    app.register_blueprint(deskinlet.web.console(inlet, authorize=signed_in), url_prefix="/admin/mail")
    app.teardown_request(lambda _: db.close())

    @app.cli.command("create-tables")
    def create_tables() -> None:
        """Create the desk's tables and the ledger's."""
        db.create_tables([Ticket, Comment, File])
        inlet.migrate()

    @app.before_request
    def require_login() -> Response | None:
        # Deskinlet's blueprints check their own callers.
        answer = request.blueprint or signed_in()
        return answer if isinstance(answer, Response) else None

    @app.get("/")
    def inbox() -> str:
        return render_template("inbox.html", tickets=Ticket.select().order_by(Ticket.updated_at.desc()).limit(50))

    @app.get("/files/<int:number>")
    def download(number: int) -> Response:
        file = File.get_or_none(id=number) or abort(404)
        return send_file(BytesIO(file.data), "application/octet-stream", as_attachment=True, download_name=file.name)

    return app
