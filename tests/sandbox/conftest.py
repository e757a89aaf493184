import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest

from mergebot.testing.sandbox import Sandbox
from tests.sandbox.support import Clock, Shop


@pytest.fixture(scope="session")
def http():
    with httpx.Client(trust_env=False) as client:
        yield client


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def shop(tmp_path, http, clock):
    """A sandbox whose main has one commit, `shop.root`."""
    with Sandbox(tmp_path / "github", clock=clock) as sandbox:
        shop = Shop(sandbox, http, tmp_path / "clone")
        shop.root = shop.push(shop.commit({"README": "A shop\n"}), "main")
        sandbox.webhooks.take()
        yield shop


@pytest.fixture
def receiver():
    """A webhook endpoint that keeps what it is sent, and answers with `status`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.received.append((self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(server.status)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.status, server.url = [], 202, f"http://127.0.0.1:{server.server_port}/webhook"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
