"""The JSON API, and the commands that use it."""

import json
import threading

import pytest
import uvicorn
from click.testing import CliRunner
from sqlmodel import Session, select

from mergebot.cli import main
from mergebot.store.retention import prune
from mergebot.store.tables import RepositoryRow
from mergebot.testing.sandbox.server import listen


def test_a_key_gives_the_same_answer_to_its_own_caller_until_it_is_pruned(world, desk):
    first = desk.post(kind="pause", reason="Once", key="k")
    world.settle()
    desk.order("resume")

    again = desk.post(kind="pause", reason="Once", key="k")
    assert (again.status_code, again.content) == (202, first.content)
    assert desk.get("/queues").json() == {"queues": []}
    assert desk.post(kind="pause", reason="Other", key="k").json()["error"] == "key_conflict"
    assert desk.post(kind="pause", reason="Other", key="k", by="max").status_code == 202

    prune(world.bot.database, world.now + 25 * 3600)
    assert desk.post(kind="pause", reason="Other", key="k").status_code == 202


def test_a_private_repository_looks_like_a_missing_one(world, desk):
    [change] = world.queue("Secret")
    order = desk.order("priority", change)
    desk.tokens["olga"] = world.sandbox.add_user("olga", "none")

    def answers(repository):
        paths = ("queues", f"pulls/{change.number}", "pulls/0", f"orders/{order['id']}")
        found = [desk.get(f"/repos/{repository}/{path}", by="olga") for path in paths]
        found += [desk.post("olga", repository=repository, kind=kind, reason="x") for kind in ("pause", "dance")]
        found.append(desk.http.get(f"/api/v1/repos/{repository}/queues"))
        return [(one.status_code, one.content, dict(one.headers)) for one in found]

    assert answers("acme/shop") == answers("acme/nothing")
    assert [status for status, *_ in answers("acme/shop")] == [404, 404, 422, 404, 404, 422, 401]
    assert desk.get("/queues", by="olga").json() == {"queues": []}
    assert desk.post("rita", kind="pause", reason="x").status_code == 403


def test_an_order_takes_a_token_that_could_push_whoever_owns_it(world, desk):
    desk.tokens["max"] = world.sandbox.add_user("max", "admin", {"contents": "read", "pull_requests": "read"})
    desk.tokens["wendy"] = world.sandbox.add_user("wendy", "write", {"contents": "write"})
    before = world.sandbox.ledger

    refused = desk.post("max", kind="pause", reason="x")
    assert (refused.status_code, "could push" in refused.json()["message"]) == (403, True)
    assert desk.get("/repos/acme/shop/queues", by="max").json()["queues"][0]["pause"] is None
    assert desk.post("wendy", kind="pause", reason="x").status_code == 202
    assert world.sandbox.ledger == before


def test_a_name_that_has_passed_to_another_repository_means_the_new_one(world, desk):
    with Session(world.bot.database) as session:
        row = session.exec(select(RepositoryRow)).one()  # stored first, so it becomes the one that had the name
        newer = RepositoryRow(**row.model_dump())
        row.id -= 1
        session.flush()
        session.add(newer)
        session.commit()

    assert desk.post(kind="pause", reason="Deploying").status_code == 202


def test_a_bad_order_is_refused_with_its_cause(desk):
    for body, status, cause in [
        ({"kind": "pause", "reason": " \n"}, 422, "needs a reason"),
        ({"kind": "pause", "reason": "x" * 301}, 422, "at most 300"),
        ({"kind": "pause", "reason": "x" * 20_000}, 413, "at most"),
        ({"kind": "pause", "reason": "x", "branch": "main"}, 422, "branch"),
        ({"kind": "pause", "reason": "x", "base": "no/such"}, 404, "no queue for no/such"),
        ({"kind": "retry"}, 422, "needs a pull request"),
        ({"kind": "retry", "pull_request": 2**70}, 422, "number"),
        ({"kind": "retry", "pull_request": 7}, 404, "labelled first"),
    ]:
        answer = desk.post(**body)
        assert (answer.status_code, cause in answer.json()["message"]) == (status, True), answer.text


@pytest.fixture(params=["local", "remote"])
def mergebot(request, world, desk):
    with listen(0) as listener:
        server = uvicorn.Server(uvicorn.Config(desk.http.app, log_config=None, lifespan="off"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        remote = {"MERGEBOT_URL": f"http://127.0.0.1:{listener.getsockname()[1]}", "GH_TOKEN": desk.tokens["wendy"]}
        env = remote if request.param == "remote" else world.sandbox.env
        yield lambda *words: world.command(*words, env=env)
        server.should_exit = True
        thread.join()


def test_the_commands_work_alike_over_the_api_and_on_the_database(world, mergebot):
    first, second = world.queue("First", "Second")

    assert mergebot("pause", "acme/shop", "--reason", "Lunch\x1b[2J").output == "Paused main.\n"
    assert "acme/shop main: paused. Lunch [2J (by " in mergebot("status").output
    for command, pull in (("prioritise", second), ("dequeue", first), ("retry", first)):
        assert mergebot(command, "acme/shop", str(pull.number), "--wait", "0").exit_code == 0
        world.settle()

    [queue] = json.loads(mergebot("status", "acme/shop", "--json").output)["queues"]
    assert [entry["pull_request"] for entry in queue["entries"]] == [second.number, first.number]
    assert "retried: by " in mergebot("explain", "ACME/shop", str(first.number)).output
    assert mergebot("resume", "acme/shop").output == "Resumed main.\n"
    assert mergebot("resume", "acme/shop").output == "No such queue is paused.\n"
    assert mergebot("explain", "acme/nothing", "1").exit_code == 2


@pytest.mark.parametrize(
    ("url", "token", "cause"),
    [
        ("http://bot.invalid", "secret", "plain http"),
        ("http://127.0.0.1.invalid", "secret", "plain http"),
        ("https://me:secret@bot.invalid", "secret", "no user or password"),
        ("https://bot.invalid", "", "GH_TOKEN"),
    ],
)
def test_the_token_is_never_sent_in_the_clear(monkeypatch, url, token, cause):
    monkeypatch.setattr("httpx.Client", lambda **_: pytest.fail("a connection was prepared"))
    result = CliRunner().invoke(main, ["status", "--url", url], env={"GH_TOKEN": token, "GITHUB_TOKEN": None})

    assert (result.exit_code, cause in result.output, "secret" in result.output) == (2, True, False)
