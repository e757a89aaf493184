import hmac
import http.client
import os
import re
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

from sqlmodel import Session, select

from mergebot.store import open_database
from mergebot.testing.sandbox import Sandbox
from webhooks import Delivery

BODY = b'{"zen": "%b"}' % os.urandom(12_000).hex().encode()


def send_until_cut_off(port, secret, acknowledge):
    signature = "sha256=" + hmac.new(secret.encode(), BODY, "sha256").hexdigest()
    headers = {"Content-Type": "application/json", "X-GitHub-Event": "ping", "X-Hub-Signature-256": signature}
    connection = http.client.HTTPConnection("127.0.0.1", port)
    with suppress(OSError, http.client.HTTPException), closing(connection):
        while True:
            guid = str(uuid.uuid4())
            connection.request("POST", "/webhook", BODY, {**headers, "X-GitHub-Delivery": guid})
            response = connection.getresponse()
            assert response.status == 202
            acknowledge(guid)
            response.read()


def test_no_acknowledged_delivery_is_lost_when_the_server_is_killed_under_load(tmp_path):
    acknowledged, killed = [], threading.Event()

    def acknowledge(guid):
        acknowledged.append(guid)
        if len(acknowledged) >= 300:
            server.kill()
            killed.set()

    with Sandbox(tmp_path) as sandbox, ThreadPoolExecutor(32) as pool:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("MERGEBOT_")}
        serve = [sys.executable, "-m", "mergebot", "serve", "--port", "0"]
        with subprocess.Popen(serve, env=environment | sandbox.env, stderr=subprocess.PIPE, text=True) as server:
            try:
                port = next(int(found[1]) for line in server.stderr if (found := re.search(r"port (\d+)$", line)))
                senders = [
                    pool.submit(send_until_cut_off, port, sandbox.webhooks.secret, acknowledge) for _ in range(32)
                ]
                for sender in senders:
                    sender.result(timeout=120)
            finally:
                server.kill()

    assert killed.is_set()
    with Session(open_database(f"sqlite:///{tmp_path}/mergebot/mergebot.db")) as session:
        stored = {delivery.guid: delivery.body for delivery in session.exec(select(Delivery))}
    assert [guid for guid in acknowledged if stored.get(guid) != BODY] == []
