"""Each verb runs the bot until it is idle, and then judges what it has landed."""

import logging
import os
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import httpx
from click.testing import CliRunner
from fastapi.testclient import TestClient
from sqlalchemy import event, make_url

from mergebot.cli import main
from mergebot.engine import Bot
from mergebot.settings import Settings
from mergebot.store import open_database
from mergebot.testing.sandbox import Sandbox
from mergebot.web import create_app
from tests import services
from tests.world.ci import BOT, Ci
from tests.world.git import commit, git
from tests.world.pull_request import PullRequest
from tests.world.runtimes import Direct, OverCelery

CONFIG = ".github/mergebot.yml"
_START = 2_000_000_000.0  # far from the real time, so that a story which mixes the two clocks fails on every machine


class _Errors(logging.Handler):
    def __init__(self):
        super().__init__(logging.ERROR)
        self.unexpected = []

    def emit(self, record):
        if record.exc_info:
            self.unexpected.append(record.exc_info[1])


class _Statements(dict):
    """SQLAlchemy compiles each statement anew for each engine, and each story has its own. This shares the work."""

    def get(self, key):
        return super().get((key[0].name, *key[1:]))

    def __setitem__(self, key, compiled):
        super().__setitem__((key[0].name, *key[1:]), compiled)


_STATEMENTS = _Statements()


@cache
def _empty_database():
    with TemporaryDirectory() as folder:
        open_database(f"sqlite:///{folder}/empty").dispose()
        return Path(folder, "empty").read_bytes()


def _open_quickly(url):
    """Migrating from nothing, and waiting for the disk, would be a quarter of a story's time. None cuts the power."""
    if not url.startswith("sqlite"):
        return open_database(url)
    if not (file := Path(make_url(url).database)).exists():
        file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        file.write_bytes(_empty_database())
    database = open_database(url)
    event.listen(database, "checkout", lambda connection, *_: connection.execute("PRAGMA synchronous = OFF"))
    return database


class World:
    def __init__(self, directory, *, api_prefix="", database_url=None, limits=True):
        self.directory, self.now = directory, _START
        self.sandbox = Sandbox(directory / "sandbox", clock=lambda: self.now, api_prefix=api_prefix)
        self.sandbox.switches.flip(*os.environ.get("MERGEBOT_TEST_FLIP", "").replace(",", " ").split())
        if limits:
            self.sandbox.enforce_limits()
        self.ci, self.pulls, self.heads = Ci(self), {}, defaultdict(set)
        self.webhooks_lost = self.bot_down = False
        self.pushes_per_minute = 600  # a story's steps are a second apart
        self._database_url, self._tokens, self._errors = database_url, {}, _Errors()
        self._cleanup, self._bot_cleanup = ExitStack(), ExitStack()

    def __enter__(self):
        self._cleanup.enter_context(self.sandbox)
        self.sandbox.webhooks.hold()
        self.origin = self.sandbox.repo_path("acme/shop")
        self._http = self._cleanup.enter_context(
            httpx.Client(base_url=self.sandbox.api_url, verify=False, follow_redirects=True)
        )
        logging.getLogger("mergebot").addHandler(self._errors)
        self._cleanup.callback(logging.getLogger("mergebot").removeHandler, self._errors)
        if services.WANTED and not self._database_url:
            self._database_url = self._cleanup.enter_context(services.shared_postgres().database())
            # Commands that a story runs beside the bot find the database as an operator's would.
            self._cleanup.enter_context(patch.dict(os.environ, MERGEBOT_DATABASE_URL=self._database_url))
        self._cleanup.push(self._bot_cleanup)

        self.clone = self.directory / "clone.git"
        git(self.directory, "init", "--quiet", "--bare", "--template=", self.clone)
        (self.clone / "objects/info/alternates").write_text(f"{self.origin}/objects\n")
        self.push_commit("main", None, {"README": "A shop.\n", CONFIG: "jobs: {unit: {}}\n"}, "Open the shop")
        self.start_bot()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    # The bot

    @property
    def setting_values(self):
        values = {name.removeprefix("MERGEBOT_").lower(): value for name, value in self.sandbox.env.items()}
        return values | {"database_url": self._database_url, "pushes_per_minute": self.pushes_per_minute}

    def start_bot(self):
        self._bot_cleanup.close()
        self.settings = Settings(**self.setting_values)
        self.bot = Bot(self.settings, _open_quickly(self.settings.database), holder="bot", clock=lambda: self.now)
        self.bot.database.update_execution_options(compiled_cache=_STATEMENTS)
        self._bot_cleanup.callback(self.bot.database.dispose)
        self._runtime = (OverCelery if services.WANTED else Direct)(self.bot)
        self._bot_cleanup.callback(self._runtime.close)
        self._ingress = self._bot_cleanup.enter_context(TestClient(create_app(self.bot, wake=lambda: None)))

    def restart_bot(self):
        self.start_bot()
        self.sweep()

    def deliver(self, delivery):
        return self._ingress.post("/webhook", content=delivery.body, headers=delivery.headers).status_code

    def settle(self):
        self.now += 1
        for _ in range(0 if self.bot_down else 60):
            for delivery in self.sandbox.webhooks.take():
                assert self.webhooks_lost or self.deliver(delivery) == 202
            if not self._runtime.work():
                break
            if self._errors.unexpected:
                raise self._errors.unexpected.pop()
        else:
            assert self.bot_down, "the bot never comes to rest"
        self.ci.judge()

    def sweep(self):
        self.bot.sweep()
        self.settle()

    def wait(self, seconds=0, minutes=0, hours=0):
        self.now += seconds + 60 * minutes + 3600 * hours
        self.settle()

    def age_the_token(self):
        """The bot believes a 404 only once its token is some seconds old."""
        self.sweep()
        self.wait(seconds=6)

    @contextmanager
    def while_the_bot_looks_away(self):
        """Webhooks pile up, and arrive afterwards."""
        self.bot_down = True
        try:
            yield
        finally:
            self.bot_down = False
        self.settle()

    def command(self, *words, env=None):
        """An operator runs `mergebot` beside the bot, on the story's clock."""
        env = env or self.sandbox.env | {"MERGEBOT_DATABASE_URL": self.settings.database}
        with patch("time.time", lambda: self.now):
            return CliRunner().invoke(main, list(map(str, words)), env=env, catch_exceptions=False)

    # People

    def user(self, login, permission="write"):
        self._tokens[login] = self.sandbox.add_user(login, permission)
        return login

    def app(self, slug):
        """Another App, with write access."""
        self._tokens[slug] = self.sandbox.add_app(slug, {"pull_requests": "write", "contents": "write"})[1]
        return slug

    def api(self, method, path, body=None, by=None):
        headers = {"Authorization": f"Bearer {self._tokens.get(by, self.sandbox.token)}"}
        response = self._http.request(method, f"/repos/acme/shop{path}", json=body, headers=headers)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def tip(self, branch="main"):
        return git(self.origin, "rev-parse", f"refs/heads/{branch}")

    def push_commit(self, branch, parent, files, message, owner="acme", by=None):
        made = commit(self.clone, parent, files, message, self.now)
        url = self.sandbox.git_url.replace("/acme/", f"/{owner}/").replace(
            self.sandbox.token, self._tokens.get(by or owner, self.sandbox.token)
        )
        git(self.clone, "push", "--quiet", url, f"+{made}:refs/heads/{branch}")
        return made

    def push(self, files, branch="main"):
        """Someone pushes straight to a branch."""
        made = self.push_commit(branch, self.tip(branch), files, "Push by hand")
        self.settle()
        return made

    def configure(self, text):
        self.push({CONFIG: text})

    def protect(self, checks=(), reviews=None, strict=False, **more):
        """Classic branch protection, which the admin may bypass."""
        required = {"strict": strict, "contexts": list(checks)} if checks else None
        rules = {"required_status_checks": required, "required_pull_request_reviews": reviews}
        self.api("PUT", "/branches/main/protection", {**rules, "enforce_admins": False, "restrictions": None, **more})
        self.settle()

    def add_ruleset(self, *rules, bot_may_bypass=False):
        bot = {"actor_id": self.settings.app_id, "actor_type": "Integration", "bypass_mode": "always"}
        main = {"ref_name": {"include": ["~DEFAULT_BRANCH"], "exclude": []}}
        ruleset = {"name": f"rules at {self.now}", "target": "branch", "enforcement": "active", "conditions": main}
        self.api("POST", "/rulesets", {**ruleset, "rules": rules, "bypass_actors": [bot] if bot_may_bypass else []})
        self.settle()

    def open_pull_request(
        self, title, files=None, *, base="main", parent=None, fork_of=None, draft=False, branch=None, by=None
    ):
        branch, owner = branch or f"work-{len(self.pulls)}", fork_of or "acme"
        if fork_of:
            self.api("POST", "/forks", {}, by=self.user(fork_of, "read"))
        head = self.push_commit(branch, parent or self.tip(base), files or {f"{branch}.txt": title}, title, owner, by)
        body = {"title": title, "head": f"{owner}:{branch}" if fork_of else branch, "base": base, "draft": draft}
        number = self.api("POST", "/pulls", body, by=fork_of or by)["number"]
        self.pulls[number] = PullRequest(self, number, title, branch, head, owner)
        self.heads[number].add(head)
        self.settle()
        return self.pulls[number]

    def enqueue(self, *pulls):
        for pull in pulls:
            pull.label()

    def queue(self, *titles):
        pulls = [self.open_pull_request(title) for title in titles]
        self.enqueue(*pulls)
        return pulls

    # What happened

    def writes(self, kind=None):
        return [write for write in self.sandbox.ledger if write.actor == BOT and kind in (None, write.kind)]

    def landings(self, branch="main"):
        return [write.detail for write in self.writes("ref") if write.detail["ref"] == f"refs/heads/{branch}"]

    def landed_on(self, branch="main"):
        merges = [write.detail for write in self.sandbox.ledger if write.kind == "merge"]
        return [self.pulls[merge["number"]] for merge in merges if merge["base"] == branch]

    def files(self, branch="main"):
        return git(self.origin, "ls-tree", "-r", "--name-only", branch).splitlines()
