"""A hub on a loopback socket, and a branch that knows nothing of it but an address and a token."""

import json
import os
import socket
import subprocess
import sys
import threading
import uuid
from hashlib import sha256
from http.client import HTTPConnection, HTTPResponse

import pytest
from click.testing import CliRunner
from werkzeug.serving import WSGIRequestHandler, make_server
from werkzeug.wrappers import Request, Response

from deskinlet.cli import main
from tests.letters import letter
from tests.servers import free_port, wait_until

UUID = "0f8fad5b-d9cb-469f-a165-70867728950e"
DIGEST = sha256(b"a mail").hexdigest()
with_both_ids = pytest.mark.parametrize("id", [UUID, DIGEST], ids=["uuid", "hex"])
through_both_commands = pytest.mark.parametrize("command", ["sync", "connect"])


def large_letter(megabytes=16):
    """More than the sockets between two processes can buffer."""
    return letter("Large") + (b"x" * 1023 + b"\n") * 1024 * megabytes


class Quiet(WSGIRequestHandler):
    def log(self, *_):
        pass


class Hub:
    """Serves an app from a thread. `hub.proxy = function` stands in front of it, and is given request and app."""

    def __init__(self, app, **options):
        self.app, self.options, self.port = app, options, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.proxy = None
        self.answers = []

    def start(self):
        self.server = make_server("127.0.0.1", self.port, self._serve, True, request_handler=Quiet, **self.options)
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.server.shutdown()
        self.server.server_close()

    def statuses(self):
        return [status for status, _ in self.answers]

    def acknowledged(self):
        return [json.loads(body)["id"] for status, body in self.answers if status == 200]

    def _serve(self, environ, start_response):
        request = Request(environ)
        response = self.proxy(request, self._ask) if self.proxy else self._ask(request)
        return response(environ, start_response)

    def _ask(self, request):
        response = Response.from_app(self.app, request.environ, buffered=True)
        self.answers.append((response.status_code, response.get_data()))
        return response


def hang_up(request):
    request.environ["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
    return Response()


class HubProcess:
    """The hub as it is deployed, under werkzeug's server or gunicorn."""

    def __init__(self, rig, server):
        self.rig, self.server, self.port = rig, server, free_port()
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self, setup=""):
        app = "deskinlet.web:create_app()"
        gunicorn = ("gunicorn", "--bind", f"127.0.0.1:{self.port}", "--no-control-socket", app)
        arguments = {
            "werkzeug": ("flask", "--app", app, "run", "--host", "127.0.0.1", "--port", self.port),
            "gunicorn": gunicorn,
            "gunicorn with keep-alive": (*gunicorn, "--threads", 2),
        }
        self.process = self.rig.spawn(*arguments[self.server], setup=setup)
        wait_until(self._is_up)

    def stop(self):
        self.process.terminate()
        self.process.wait(60)

    def _is_up(self):
        assert self.process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


def post(hub, token, id, body, path="/relay", **headers):
    """A client that shares no code with ours. Returns the status and the JSON."""
    connection = HTTPConnection("127.0.0.1", hub.port, timeout=60)
    fields = {"Authorization": token and f"Bearer {token}", "Delivery-Id": id, **headers}
    try:
        connection.request("POST", path, body, {name: value for name, value in fields.items() if value is not None})
        response = connection.getresponse()
        return response.status, json.load(response)
    finally:
        connection.close()


def begin_post(hub, token, framing, id=None):
    """A socket on which only the head of a request has been sent."""
    line = socket.create_connection(("127.0.0.1", hub.port), timeout=60)
    head = f"POST /relay HTTP/1.1\r\nHost: hub\r\nAuthorization: Bearer {token}\r\nDelivery-Id: {id or uuid.uuid4()}"
    line.sendall(f"{head}\r\n{framing}\r\n\r\n".encode())
    return line


def status_on(line):
    with line, HTTPResponse(line) as response:
        response.begin()
        return response.status


class Branch:
    def __init__(self, folder, url, token):
        self.folder, self.log = folder, folder.with_suffix(".log")
        self.token = token
        self.env = {"DESKINLET_RELAY_OUTBOX": str(folder), "DESKINLET_RELAY_URL": url, "DESKINLET_RELAY_TOKEN": token}
        self.processes = []

    def run(self, *arguments, input=None, exit_code=0, **env):
        """Run `deskinlet relay …` in this process."""
        result = CliRunner().invoke(main, ["relay", *map(str, arguments)], input, self.env | env, False)
        assert result.exit_code == exit_code, result.output
        return result

    def send(self, mail, id=None):
        return self.run("send", *(["--id", id] if id else []), input=mail).stdout.strip()

    def spawn(self, *arguments, python=(), **options):
        command = [sys.executable, *python, "-m", "deskinlet", "relay", *map(str, arguments)]
        with self.log.open("a") as log:
            streams = {"stdout": log, "stderr": log}
            self.processes.append(subprocess.Popen(command, env=os.environ | self.env, **streams | options))
        return self.processes[-1]

    def empty(self, command):
        """Run `sync` as often as cron would, or `connect` as long as it takes, until nothing waits."""
        process = self.spawn(command)
        if command == "connect":
            wait_until(lambda: "outbox-watched" in self.log.read_text() and not self.files("waiting"))
            process.terminate()
        while process.wait(60) == os.EX_TEMPFAIL and len(self.processes) < 5:
            process = self.spawn(command)
        assert self.files("waiting") == []
        return process.returncode

    def files(self, part=""):
        return sorted(path for path in (self.folder / part).rglob("*") if not path.is_dir())

    def held(self):
        listed = json.loads(self.run("outbox", "--json").stdout)
        return [(each["id"], each["reason"] or each["state"]) for each in listed]

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()
