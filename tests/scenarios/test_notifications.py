"""What `MERGEBOT_NOTIFY_URL` is sent, and what a receiver in trouble can and cannot hold up."""

import hmac
import json
import logging
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import patch

import pytest

from mergebot.engine import Bot
from mergebot.engine.notifier import Notifier
from mergebot.engine.runtime import Runtime
from mergebot.github import Repo, Unavailable
from mergebot.testing.sandbox import Fault
from tests.scenarios.test_faults import spoil
from tests.web.visitor import SHOP, Visitor
from tests.world import World
from tests.world.world import CONFIG

PATH = "/services/hunter2"


class Receiver(ThreadingHTTPServer):
    """It refuses connections until it is opened."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.server_bind()
        self.requests, self.statuses, self.may_answer, self.is_open = [], [], threading.Event(), False
        self.may_answer.set()

    def open(self):
        self.server_activate()
        self.is_open = True
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def got(self):
        return [json.loads(body) for _, body in self.requests]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append((self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.may_answer.wait()
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 200, self.path)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver(monkeypatch):
    with Receiver() as receiver:
        monkeypatch.setenv("MERGEBOT_NOTIFY_URL", f"http://127.0.0.1:{receiver.server_port}{PATH}")
        monkeypatch.setenv("MERGEBOT_NOTIFY_SECRET", "sesame")
        yield receiver
        receiver.may_answer.set()
        if receiver.is_open:
            receiver.shutdown()


@pytest.fixture
def world(receiver, tmp_path):
    with World(tmp_path) as world:
        yield world


def send(world):
    notifier = Notifier(world.settings, world.bot.database, world.bot.clock)
    while notifier.send_next():
        pass


def eject(world, title="Not mine to queue"):
    pull = world.open_pull_request(title)
    pull.label(by=world.user("helper", "triage"))
    return pull


def test_an_ejection_is_sent_once_and_signed_when_the_receiver_comes_back(world, receiver, caplog):
    caplog.set_level(logging.INFO)
    pull = eject(world, "<!channel> & @here")
    send(world)
    receiver.statuses = [429]
    receiver.open()
    for _ in range(3):
        world.wait(minutes=1)
        send(world)

    [_, (headers, body)], told = receiver.requests, receiver.got[-1]
    assert headers["X-Mergebot-Signature-256"] == f"sha256={hmac.new(b'sesame', body, 'sha256').hexdigest()}"
    assert (told["event"], told["repository"], told["pull_request"]) == ("ejected", "acme/shop", pull.number)
    assert "`&lt;!channel&gt; &amp; @\u200bhere` was removed from the queue. The label was added by" in told["text"]
    transcript = world.command("transcript", "acme/shop")
    assert (transcript.exit_code, "not sent: ConnectError" in transcript.output) == (0, True)
    assert "hunter2" not in transcript.output + caplog.text


@pytest.mark.parametrize("trouble", ["crash", 500])
def test_one_that_may_have_arrived_is_uncertain_and_only_an_operator_repeats_it(world, receiver, trouble):
    receiver.open()
    eject(world)
    if trouble == "crash":
        post = Notifier._post
        with patch.object(Notifier, "_post", lambda *given: post(*given) and sys.exit()), pytest.raises(SystemExit):
            send(world)
    else:
        receiver.statuses = [trouble]
        send(world)
    world.restart_bot()
    world.wait(minutes=10)
    send(world)

    [told] = receiver.got
    assert told["id"] in world.command("uncertain").output
    assert world.command("resolve", told["id"], "--not-done").exit_code == 0
    send(world)
    assert (receiver.got, world.command("uncertain").output) == ([told, told], "Nothing is uncertain.\n")


def test_a_change_lands_while_the_receiver_hangs(world, receiver, monkeypatch):
    monkeypatch.setattr("mergebot.engine.notifier.TIMEOUT", 600)
    receiver.open()
    receiver.may_answer.clear()
    [change] = world.queue("Sound")
    eject(world)

    with Runtime(world.bot).running():
        deadline = time.monotonic() + 30
        while not receiver.requests and time.monotonic() < deadline:
            time.sleep(0.02)
        world.ci.post(world.ci.build_of([change]), "unit", "success")
        world.bot.sweep()
        while not change.merged and time.monotonic() < deadline:
            time.sleep(0.05)
        assert (change.merged, len(receiver.requests)) == (True, 1)
        receiver.may_answer.set()


def test_passes_that_keep_failing_are_told_of_once(world, receiver):
    receiver.open()
    with patch.object(Bot, "_pass", side_effect=Unavailable("down")):
        world.sweep()
        for _ in range(12):
            world.wait(minutes=1)
    send(world)

    assert [(told["event"], told["pull_request"]) for told in receiver.got] == [("blocked", None)]
    assert "main Stalled" in Visitor(world).sign_in().open("/").text


def test_a_queue_that_pauses_itself_is_told_of_and_every_page_says_so(world, receiver):
    receiver.open()
    world.configure("method: squash\njobs: [unit]")
    unlucky, behind = world.queue("Unlucky", "Behind")
    merge = Repo.merge

    def merge_after_a_push(*args):
        world.push_commit("main", world.tip(), {"hotfix.txt": "now"}, "Hotfix")
        landed = merge(*args)
        world.ci.excuse()
        return landed

    with patch.object(Repo, "merge", merge_after_a_push):
        world.ci.succeed([unlucky])
    send(world)

    assert [told["event"] for told in receiver.got] == ["paused"]
    visitor = Visitor(world).sign_in()
    for path in ("/", SHOP, f"{SHOP}/pull/{behind.number}"):
        assert "Paused. #1 landed as" in visitor.open(path).text
    assert "#1 Unlucky Unproven" in visitor.open(f"{SHOP}/history?outcome=landed").text


def test_each_trouble_of_a_queue_is_told_once_each_time_that_it_begins(world, receiver):
    receiver.open()
    for config in ("jobz: 1", "jobz: 2", "jobs: [unit]", "jobz: 3", "method: squash\njobs: [unit]"):
        world.push({CONFIG: config})
        world.sweep()
    [change] = world.queue("Innocent")
    for pulls in ([change], [], [change], []):
        world.ci.flake(pulls)
    world.sweep()
    [fix] = world.queue("Fix")
    spoil(world, "merge API", Fault.LATE, seconds=90)
    world.ci.succeed([fix])
    world.wait(seconds=40)
    world.sweep()
    send(world)

    assert [told["event"] for told in receiver.got] == ["blocked", "blocked", "base_failing", "uncertain"]
    assert "`unit` fails on `main` itself" in receiver.got[2]["text"]
    assert "See the run. https://ci.example/" in receiver.got[2]["text"]
