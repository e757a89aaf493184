"""The watch in tests/conftest.py sees only what some test makes the bot send. This has it send everything."""

import ast
import inspect
import json
import sys
import time
import typing
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

import mergebot.github
from mergebot.github import App, GitHubError, Repo
from mergebot.github.protection import Branch
from mergebot.github.users import Users
from mergebot.github.web_flows import WebFlow, convert_manifest
from mergebot.planning import status
from mergebot.planning.commit_messages import Message
from mergebot.planning.facts import Rules, WorkflowRun
from mergebot.planning.model import Method
from mergebot.planning.sweeping import Queue
from mergebot.settings import Settings
from tests.github import description
from tests.github.conformance import problems, watch
from tests.sandbox.conftest import clock, http, shop  # noqa: F401
from tests.sandbox.support import SHOP

CLIENT = Path(mergebot.github.__file__).parent
HEADERS = {"accept": "application/vnd.github+json", "x-github-api-version": "2022-11-28"}
JSON = HEADERS | {"content-type": "application/json"}
ASKING = {
    "send",
    "pages",
    "first_pages",
    "fresh_pages",
    "download",
    "graphql",
    "_send",
    "_find",
    "_list",
    "_ask",
    "post",
}


@pytest.fixture(autouse=True)
def described():
    description.need()


@contextmanager
def lines_run():
    seen, before = set(), sys.gettrace()

    def note(frame, *_):
        seen.add((frame.f_code.co_filename, frame.f_lineno))
        return note

    sys.settrace(lambda frame, *_: note if frame.f_code.co_filename.startswith(str(CLIENT)) else None)
    try:
        yield seen
    finally:
        sys.settrace(before)


def lines_that_ask():
    for file in set(CLIENT.rglob("*.py")) - {CLIENT / "http.py"}:
        for call in ast.walk(ast.parse(file.read_text())):
            if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute):
                of_a_client = any(word in ast.unparse(call.func.value) for word in ("http", "_as_app", "_client"))
                if call.func.attr in ASKING or (call.func.attr == "get" and of_a_client):
                    yield str(file), call.lineno


def call_every_method(client, samples):
    """Each argument is found by its name, or else its type. Whether GitHub then refuses is beside the point."""
    for name, method in inspect.getmembers(type(client), inspect.isfunction):
        if name.startswith("_"):
            continue
        types, arguments = typing.get_type_hints(method), {}
        for parameter in list(inspect.signature(method).parameters.values())[1:]:
            key = parameter.name if parameter.name in samples else types[parameter.name]
            assert key in samples or parameter.default is not parameter.empty, f"{name} needs a sample {parameter}"
            arguments[parameter.name] = samples.get(key, parameter.default)
        with suppress(GitHubError):
            answer = method(client, **arguments)
            if inspect.isgenerator(answer):
                list(answer)


def test_every_request_that_the_client_can_make_is_as_github_describes_it(shop, clock):  # noqa: F811
    sandbox, pull = shop.sandbox, shop.open_pull("topic")
    shop.protect(required_pull_request_reviews={"require_code_owner_reviews": True})
    builder, token = sandbox.add_app("builder", {"statuses": "write"}, logo=False, private=True)
    pinned = {"required_status_checks": [{"context": "default", "integration_id": builder}]}
    shop.add_ruleset({"type": "pull_request"}, {"type": "required_status_checks", "parameters": pinned})
    status_url = f"{sandbox.api_url}{SHOP}/statuses/{pull['head']['sha']}"
    httpx.post(status_url, json={"state": "success"}, headers={"Authorization": f"Bearer {token}"}).raise_for_status()
    settings = Settings(**{name.removeprefix("MERGEBOT_").lower(): value for name, value in sandbox.env.items()})
    app, repository, checked = App(settings, clock), pull["base"]["repo"]["id"], watch.checked
    samples = {
        int: 1,
        WorkflowRun: WorkflowRun(1, "ci.yml", "push", 1, None, attempt=2),
        str: "an odd/name?#",
        Method: Method.SQUASH,
        Message | None: Message("Title", "Body"),
        Rules: Rules(requires_review=True, needs_review_decision=True),
        **dict.fromkeys(("commit", "head"), pull["head"]["sha"]),
        **dict.fromkeys(("repository", "repository_id", "only"), repository),
        "full_name": "acme/shop",
        "repositories": {repository: "acme/shop"},
        "name": "main",
        "token": sandbox.token,
        "subjects": [],
        "queues": [Queue(1, "acme/shop", "main"), Queue(2, "acme/gone", "main")],
        "usual_labels": ["merge-queue"],
        "resource": "core",
        "fields": status.cleared(pull["head"]["sha"]).fields(),
    }

    with lines_run() as run:
        [samples["installation"]] = app.installations()
        call_every_method(app, samples)
        with app.repo(samples["installation"], repository, "acme/shop") as repo:
            assert isinstance(repo, Repo)
            repo.rules("main", repo.branch("main"))  # only then does it ask who posted a status
            call_every_method(repo, samples | {Branch: repo.branch("main")})
        call_every_method(Users(sandbox.api_url, time.time), samples)
        call_every_method(WebFlow(sandbox.api_url, settings.client_id, "secret"), samples)
        with suppress(GitHubError):
            convert_manifest(sandbox.api_url, "a code")

    assert watch.take() == []
    assert sorted(set(lines_that_ask()) - run) == [], "these requests were never made"
    assert watch.checked - checked > 40


@pytest.mark.parametrize(
    ("request_line", "body", "problem"),
    [
        ("GET /repositories/1", None, "no such operation"),
        (f"POST {SHOP}/pulls/1/merge", None, "no such operation"),
        (f"GET {SHOP}/labels/not/quoted", None, "no such operation"),
        (f"GET {SHOP}/pulls/first", None, "'first' is not of type 'integer'"),
        (f"GET {SHOP}/issues?label=a", None, "unknown parameter label"),
        (f"GET {SHOP}/issues?state=merged", None, "'merged' is not one of"),
        (f"GET {SHOP}/issues?per_page=101", None, "from 1 to 100"),
        (f"POST {SHOP}/issues/1/comments", None, "the body is missing"),
        (f"POST {SHOP}/issues/1/labels", {"label": ["a"]}, "not valid under any"),
        (f"POST {SHOP}/actions/runs/1/cancel", {"force": True}, "takes no body"),
        (f"PUT {SHOP}/pulls/1/merge", {"base": "main"}, "'base' was unexpected"),
        (f"PUT {SHOP}/pulls/1/merge", {"commit_title": None}, "not nullable"),
        (f"PATCH {SHOP}/check-runs/1", {"output": {"summary": "", "colour": ""}}, "'colour' was unexpected"),
        (f"PATCH {SHOP}/check-runs/1", {"status": "completed"}, "not valid under any"),
        ("POST /graphql", {"query": "{ viewer { colour } }"}, "Cannot query field 'colour'"),
        ("POST /graphql", {"query": "query($id: ID!) { node(id: $id) { id } }"}, "was not provided"),
    ],
)
def test_a_wrong_request_is_found_out(request_line, body, problem):
    assert problem in problems(*request_line.split(), JSON, json.dumps(body).encode() if body else b"")[0]


@pytest.mark.parametrize("wrong", [{"x-github-api-version": "2026-03-10"}, {"accept": "*/*"}, {"idempotency-key": "1"}])
def test_a_wrong_header_is_found_out(wrong):
    assert (len(problems("GET", "/app", HEADERS)), len(problems("GET", "/app", HEADERS | wrong))) == (0, 1)


def test_the_watch_sees_what_the_bot_sends_in_any_test(shop):  # noqa: F811
    shop.admin.send("GET pulls?colour=red", headers=HEADERS | {"user-agent": "mergebot"})

    assert watch.take() == [f"GET {SHOP}/pulls?colour=red: unknown parameter colour"]
