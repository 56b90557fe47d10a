import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.jobs.project import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


class Webhook(ThreadingHTTPServer):
    """Keeps the texts that it accepts. It answers with `status` or, for None, not at all."""

    secret = "s3cret-token"

    def __init__(self):
        super().__init__(("127.0.0.1", 0), WebhookHandler)
        self.texts = []
        self.status = 200
        self.is_closing = threading.Event()


class WebhookHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.status
        if status is None:
            self.server.is_closing.wait()
            return
        if (self.path, self.headers["Content-Type"], list(body)) != (
            f"/{Webhook.secret}",
            "application/json",
            ["text"],
        ):
            status = 400
        if status == 200:
            self.server.texts.append(body["text"])
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def webhook(monkeypatch):
    """A webhook on loopback, whose URL is in the variable HOOK."""
    with Webhook() as server:
        monkeypatch.setenv("HOOK", f"http://127.0.0.1:{server.server_port}/{server.secret}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.is_closing.set()
        server.shutdown()
