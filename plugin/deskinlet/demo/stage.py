"""Sets up all that the demo needs, on loopback and in a temporary folder, and takes it down again."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from flask import Flask
from werkzeug.serving import WSGIRequestHandler, make_server

from deskinlet import web
from deskinlet.clock import EPOCH, Clock
from deskinlet.demo.desk import SampleDesk
from deskinlet.demo.inbox import inbox
from deskinlet.inlet import Inlet
from deskinlet.settings import Settings
from deskinlet.testing import GmailSimulator

LOOPBACK = "127.0.0.1"
MAILBOX = "support@example.com"
AMPLE_QUOTA = 10**9
# The clock starts behind by about as much as the show skips, so that it ends in the present.
HEAD_START = timedelta(minutes=6)


class SkippingClock(Clock):
    """Runs like any other, but jumps where it would have to wait."""

    def __init__(self) -> None:
        self._offset = -HEAD_START

    def now(self) -> datetime:
        return super().now() + self._offset

    def sleep(self, seconds: float) -> None:
        self._offset += timedelta(seconds=seconds)


class QuietHandler(WSGIRequestHandler):
    def log(self, *_: Any) -> None:
        pass


@dataclass(frozen=True)
class Stage:
    inlet: Inlet
    desk: SampleDesk
    gmail: GmailSimulator
    port: int

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}/"

    def post(self, headers: dict[str, str], body: bytes) -> int:
        """Post one push to the webhook, as Pub/Sub would."""
        with closing(HTTPConnection(LOOPBACK, self.port, timeout=30)) as connection:
            connection.request("POST", "/inbound/gmail", body, headers)
            return connection.getresponse().status


@contextmanager
def set_stage() -> Iterator[Stage]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="deskinlet-demo-")))
        desk, clock = SampleDesk(folder / "desk.db"), SkippingClock()
        stack.callback(desk.db.close)
        gmail = stack.enter_context(GmailSimulator(clock))
        gmail.units_per_minute = AMPLE_QUOTA
        own = {"secret_keys": secrets.token_hex(32), "mail_domain": "example.com"}
        # The environment is not read, since its DESKINLET_* variables may name a real database or queue.
        settings = Settings.model_validate({**gmail.settings(), **own, "gmail_units_per_minute": AMPLE_QUOTA})
        inlet = Inlet(settings, [desk], clock=clock)
        inlet.migrate()
        gmail.mailbox(MAILBOX)
        gmail.grant("gmail.readonly", "gmail.send")
        inlet.mailboxes.connect(MAILBOX, service_account=gmail.service_account(), since=EPOCH, send=True)
        inlet.jobs.drain()  # Finish the first backfill now, or it would claim the old mail that the demo sends.

        server = make_server(LOOPBACK, 0, _site(inlet, desk), threaded=True, request_handler=QuietHandler)
        threading.Thread(target=server.serve_forever, args=(0.05,), name="demo-site", daemon=True).start()
        stack.callback(server.shutdown)
        yield Stage(inlet, desk, gmail, server.port)


def _site(inlet: Inlet, desk: SampleDesk) -> Flask:
    app = Flask("deskinlet.demo", static_folder=None)
    # Without this, any web page could read the mail, by pointing a name of its own at this machine.
    app.config["TRUSTED_HOSTS"] = [LOOPBACK, "localhost"]
    app.register_blueprint(inbox(desk))
    app.register_blueprint(web.blueprint(inlet), url_prefix="/inbound")
    app.register_blueprint(web.console(inlet, authorize=lambda: True), url_prefix="/console")

    @app.teardown_request
    def close_database(_: BaseException | None) -> None:
        desk.db.close()

    return app
