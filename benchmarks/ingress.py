"""Load the webhook ingress beside an ordinary endpoint that commits once a request, then kill it under load.

Usage: python benchmarks/ingress.py [--rounds N] [--seconds N] [--dir DIR]

Needs `wrk`. DIR must be on a real disk: on tmpfs a commit costs nothing.
"""

import argparse
import gc
import hmac
import http.client
import json
import os
import random
import socket
import sqlite3
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import uvicorn
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import Engine
from sqlalchemy.exc import IntegrityError
from sqlmodel import Session

from mergebot.github import verify_signature
from mergebot.settings import Settings
from mergebot.store import open_database
from mergebot.testing.sandbox import Sandbox
from webhooks import Delivery, Inbox, ingress

CONNECTIONS = 32
BODY_BYTES = 25_000
BASELINE, INGRESS, SERVE = "commit per request", "ingress", "mergebot serve"

WRK_SCRIPT = """
local template, sent
function init(args)
  wrk.method, wrk.body = "POST", io.open(args[1]):read("*a")
  for index = 3, #args, 2 do wrk.headers[args[index]] = args[index + 1] end
  wrk.headers["X-GitHub-Delivery"] = "GUID"
  template, sent = {wrk.format():match("^(.-)GUID(.*)$")}, 0
  math.randomseed(tonumber(args[2]))
end
function request()
  sent = sent + 1
  return template[1] .. string.format("%08x-%08x-%d", math.random(2^30), math.random(2^30), sent) .. template[2]
end
function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(summary.requests, summary.duration, latency:percentile(99), failed)
end
"""


def payload() -> bytes:
    """A `pull_request` event with the shape of GitHub's: 400 short fields, which compress no better than theirs."""
    noise = random.Random(0).randbytes

    def links(count: int) -> dict[str, object]:
        return {f"{noise(5).hex()}_url": f"https://api.example/repos/{noise(5).hex()}{{/id}}" for _ in range(count)}

    user = {"login": "ada", "id": 1, "site_admin": False, **links(15)}
    repository = {"id": 7, "full_name": "acme/shop", "default_branch": "main", "owner": user, **links(70)}
    side = {"label": "acme:main", "ref": "main", "sha": "a" * 40, "user": user, "repo": repository}
    pull = {"number": 1, "title": "Fix the footer", "state": "open", "updated_at": "2026-01-01T00:00:00Z", "body": ""}
    pull_request = {**pull, "user": user, "labels": [], "head": side, "base": side, **links(20)}
    event = {"action": "synchronize", "installation": {"id": 1}, "repository": repository, "sender": user}
    pull_request["body"] = noise(BODY_BYTES).hex()[
        : BODY_BYTES - len(json.dumps({**event, "pull_request": pull_request}))
    ]
    return json.dumps({**event, "pull_request": pull_request}).encode()


def ordinary_endpoint(database: Engine, secret: str) -> FastAPI:
    """What one would write first, on the same server, table and durability as the ingress."""
    app = FastAPI()

    def store(delivery: Delivery) -> int:
        with Session(database) as session:
            session.add(delivery)
            try:
                session.commit()
            except IntegrityError:
                return 200
        return 202

    @app.post("/webhook")
    async def receive(request: Request) -> Response:
        body, headers = await request.body(), request.headers
        if not verify_signature(secret, body, headers["X-Hub-Signature-256"]):
            raise HTTPException(401)
        json.loads(body)
        guid, event = headers["X-GitHub-Delivery"], headers["X-GitHub-Event"]
        delivery = Delivery(guid=guid, event=event, body=body, received_at=time.time())
        return Response(status_code=await run_in_threadpool(store, delivery))

    return app


def host(kind: str, port: int) -> None:
    settings = Settings.from_environment()
    database, secret = open_database(settings.database), settings.webhook_secret.get_secret_value()
    if kind == BASELINE:
        app = ordinary_endpoint(database, secret)
    else:
        app = FastAPI()
        app.routes.append(ingress(Inbox(database), verify=partial(verify_signature, secret), wake=lambda: None))
    gc.freeze()  # a full collection of what was imported stops every request for over 100 ms
    uvicorn.run(app, port=port, log_level="warning")


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[bytes]
    port: int
    data: Path
    headers: dict[str, str]

    def query(self, sql: str) -> list[tuple[str]]:
        with closing(sqlite3.connect(self.data / "mergebot.db", timeout=30)) as connection:
            return connection.execute(sql).fetchall()


@contextmanager
def running(kind: str, data: Path, sandbox: Sandbox) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["-m", "mergebot", "serve"] if kind == SERVE else [__file__, "--be", kind]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MERGEBOT_")}
    environment |= sandbox.env | {"MERGEBOT_DATA_DIR": str(data)}
    signature = "sha256=" + hmac.new(sandbox.webhooks.secret.encode(), payload(), "sha256").hexdigest()
    headers = {"Content-Type": "application/json", "X-GitHub-Event": "pull_request", "X-Hub-Signature-256": signature}
    with subprocess.Popen([sys.executable, *command, "--port", str(port)], env=environment) as process:
        try:
            while process.poll() is None and not answers(port):
                time.sleep(0.1)
            yield Server(process, port, data, headers)
        finally:
            process.kill()


def answers(port: int) -> bool:
    with suppress(OSError), closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/healthz")
        return bool(connection.getresponse())
    return False


@dataclass(frozen=True)
class Round:
    rate: float
    p99_ms: float
    failed: int


def load(server: Server, seconds: int) -> Round:
    script, body = server.data / "load.lua", server.data / "body.json"
    script.write_text(WRK_SCRIPT)
    body.write_bytes(payload())
    options = ["-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "--timeout=30s", f"-s{script}"]
    arguments = [str(body), str(time.time_ns() % 2**31), *(part for pair in server.headers.items() for part in pair)]
    output = subprocess.check_output(["wrk", *options, f"http://127.0.0.1:{server.port}/webhook", "--", *arguments])
    requests, microseconds, p99, failed = map(float, output.splitlines()[-1].split())
    while SERVE in server.data.name and server.query("SELECT guid FROM delivery WHERE routed IS 0 LIMIT 1"):
        time.sleep(0.1)  # or its router would be working during the next server's round
    return Round(requests / microseconds * 1e6, p99 / 1000, int(failed))


def acknowledged_until_killed(server: Server, seconds: float) -> set[str]:
    acknowledged, body = set(), payload()

    def send() -> None:
        connection = http.client.HTTPConnection("127.0.0.1", server.port)
        with suppress(OSError, http.client.HTTPException), closing(connection):
            while guid := str(uuid.uuid4()):
                connection.request("POST", "/webhook", body, {**server.headers, "X-GitHub-Delivery": guid})
                response = connection.getresponse()
                if response.status == 202:
                    acknowledged.add(guid)
                response.read()

    with ThreadPoolExecutor(CONNECTIONS) as pool:
        for _ in range(CONNECTIONS):
            pool.submit(send)
        time.sleep(seconds)
        server.process.kill()
    return acknowledged


def report(rounds: dict[str, list[Round]]) -> None:
    print("| Server | Requests/s, median (range) | Times the first | p99 in ms, median (worst) | Failed |")
    print("|---|---|---|---|---|")
    for kind, results in rounds.items():
        rates, tails = [one.rate for one in results], [one.p99_ms for one in results]
        times = median(one.rate / plain.rate for one, plain in zip(results, rounds[BASELINE], strict=True))
        print(
            f"| {kind} | {median(rates):,.0f} ({min(rates):,.0f} to {max(rates):,.0f}) | {times:.1f} "
            f"| {median(tails):.0f} ({max(tails):.0f}) | {sum(one.failed for one in results)} |"
        )


def measure(directory: Path, count: int, seconds: int) -> None:
    with Sandbox(directory / "sandbox") as sandbox, ExitStack() as stack:
        kinds = (BASELINE, INGRESS, SERVE)
        servers = {kind: stack.enter_context(running(kind, directory / kind, sandbox)) for kind in kinds}
        rounds: dict[str, list[Round]] = {kind: [] for kind in kinds}
        for _ in range(count):  # interleaved, so that a busy moment of the machine falls on all alike
            for kind, server in servers.items():
                rounds[kind].append(load(server, seconds))
        report(rounds)
        acknowledged = acknowledged_until_killed(servers[SERVE], seconds)
        lost = acknowledged - {guid for (guid,) in servers[SERVE].query("SELECT guid FROM delivery")}
        print(f"\nkill -9 under load: {len(lost)} of {len(acknowledged):,} acknowledged deliveries lost")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=int, default=3)
    parser.add_argument("--dir", type=Path, default=Path("/var/tmp"))
    parser.add_argument("--be", choices=[BASELINE, INGRESS], help=argparse.SUPPRESS)
    parser.add_argument("--port", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.be:
        host(options.be, options.port)
    else:
        with TemporaryDirectory(dir=options.dir) as directory:
            measure(Path(directory), options.rounds, options.seconds)


if __name__ == "__main__":
    main()
