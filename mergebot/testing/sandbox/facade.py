"""The sandbox as tests and the demo see it.

Timestamps, token expiry and rate limits follow `clock`, and App JWTs follow real time. `api_prefix="/api/v3"`
imitates Enterprise Server. By the time a write is answered, its ledger entries, pull request changes and pending
webhooks exist.

Beside its methods, a `Sandbox` has `actions` to play workflow runs, `webhooks` to hold, take or spoil deliveries,
`faults` to spoil writes, `installations`, and the `switches` of unconfirmed beliefs. Repositories are renamed,
transferred, archived and deleted through the API. Unlike on GitHub, anyone may `press` a button, even before its
check run completes.
"""

import json
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Literal, Self

from mergebot.testing.sandbox import checks, refs
from mergebot.testing.sandbox.accounts import Actor
from mergebot.testing.sandbox.act.runner import Runner
from mergebot.testing.sandbox.act.runs import Runs
from mergebot.testing.sandbox.actions import Actions
from mergebot.testing.sandbox.bare import ZERO
from mergebot.testing.sandbox.ci import Ci
from mergebot.testing.sandbox.errors import SandboxError
from mergebot.testing.sandbox.faults import Faults
from mergebot.testing.sandbox.gateway import Gateway
from mergebot.testing.sandbox.hub import Hub, Request, Write, checked_permissions
from mergebot.testing.sandbox.owners import Installations
from mergebot.testing.sandbox.quotas import Quotas
from mergebot.testing.sandbox.registration import Stage, key_pair
from mergebot.testing.sandbox.routing import Incoming, Reply
from mergebot.testing.sandbox.server import Server, listen


class Sandbox:
    """A local GitHub with the App installed on an empty `acme/shop`. It serves for the length of a `with` block."""

    def __init__(
        self,
        directory: Path,
        *,
        port: int = 0,
        webhook_url: str | None = None,
        clock: Callable[[], float] = time.time,
        api_prefix: str = "",
        app: str = Stage.INSTALLED,
    ) -> None:
        """`app` is "installed", "created", or "absent" until someone makes it from a manifest."""
        self.directory = directory.resolve()
        self._port = port
        self._hub = Hub(self.directory, clock, api_prefix.rstrip("/"), webhook_url)
        self._hub.registration.stage = Stage(app)
        self._cleanup = ExitStack()
        self.token = self._hub.issue_token(Actor(self._hub.admin))
        self.webhooks = self._hub.webhooks
        self.switches = self._hub.switches
        self.faults = Faults(self._hub)
        self._quotas = Quotas(self._hub)
        self._gateway = Gateway(self._hub, self.faults, self._quotas)
        self.actions = Actions(self._hub)
        self.installations = Installations(self._hub)

    def __enter__(self) -> Self:
        hub = self._hub
        with ExitStack() as cleanup:
            listener = cleanup.enter_context(listen(self._port))
            hub.web_url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            self._claim_directory()
            if hub.registration.stage is not Stage.ABSENT:
                private_key, hub.app.public_key = key_pair()
                _write_private(self.directory / "app.pem", private_key)
            hub.add_repo(hub.organization, "shop", hub.admin)
            cleanup.callback(self._close_repositories)
            self._port, self._server = listener.getsockname()[1], Server(self._gateway, listener)
            for service in (hub.webhooks, self._server):
                service.start()
                cleanup.callback(service.stop)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def api_url(self) -> str:
        return self._hub.api_url

    @property
    def git_url(self) -> str:
        """`acme/shop`, with the admin's token in the URL."""
        return self._hub.web_url.replace("://", f"://x-access-token:{self.token}@") + "/acme/shop.git"

    @property
    def env(self) -> dict[str, str]:
        """The settings that point `mergebot serve` at this sandbox."""
        site = {"MERGEBOT_GITHUB_API_URL": self.api_url, "MERGEBOT_DATA_DIR": str(self.directory / "mergebot")}
        if not self._quotas.enforced:  # here an hour's work may take a minute
            site["MERGEBOT_WRITES_PER_HOUR"] = "1000000"
        if self._hub.registration.stage is Stage.ABSENT or self._hub.registration.manifest:
            return site  # the credentials belong to whoever creates the App
        return site | {
            "MERGEBOT_APP_ID": str(self._hub.app.id),
            "MERGEBOT_PRIVATE_KEY_FILE": str(self.directory / "app.pem"),
            "MERGEBOT_WEBHOOK_SECRET": self.webhooks.secret,
            "MERGEBOT_CLIENT_ID": self._hub.app.client_id,
            "MERGEBOT_CLIENT_SECRET": self._hub.sign_in.client_secret,
        }

    @property
    def ledger(self) -> list[Write]:
        """Every write that has taken effect so far, in order."""
        with self._hub.lock:
            return list(self._hub.ledger)

    @property
    def requests(self) -> list[Request]:
        with self._hub.lock:
            return list(self._hub.requests)

    def handle(self, request: Incoming) -> Reply:
        """Answer a request that came by no socket."""
        return self._gateway.handle(request)

    def publish(self) -> Path:
        """Write `sandbox.json`, which appears whole or not at all."""
        settings = {
            "env": self.env,  # the `MERGEBOT_*` settings for `mergebot serve`
            "api_url": self.api_url,  # the address of the REST API
            "git_url": self.git_url,  # the address of `acme/shop` for git, with the token in it
            "token": self.token,  # the token of `acme-admin`
        }
        draft = self.directory / "sandbox.json.tmp"
        _write_private(draft, json.dumps(settings, indent=2).encode() + b"\n")
        return draft.replace(self.directory / "sandbox.json")

    def add_user(self, login: str, permission: str = "write", token_permissions: dict[str, str] | None = None) -> str:
        """A token for this user, fine-grained if it has permissions. Naming a user again changes their role."""
        with self._hub.lock:
            return self._hub.add_user(login, permission, token_permissions)

    def delete_user(self, login: str) -> None:
        """Their forks go too. What they wrote stays, and so do their open pull requests."""
        with self._hub.lock:
            account = self._hub.accounts.pop(login.lower())
            self._hub.ghosts.add(account)

    def browse_as(self, login: str) -> None:
        """From now on, signing in asks nothing and gives this user."""
        self._hub.sign_in.browsing_as = self._hub.accounts[login.lower()]

    def add_app(
        self, slug: str, permissions: dict[str, str], *, logo: bool = True, private: bool = False
    ) -> tuple[int, str]:
        """Install another App, and return its id and a token that never expires."""
        with self._hub.lock:
            app = self._hub.add_app(slug, permissions)
            app.has_logo, app.private = logo, private
            return app.id, self._hub.issue_token(Actor(app.bot, app))

    def set_asker(self, full_name: str, number: int, login: str) -> None:
        """This user asked Copilot for that pull request."""
        with self._hub.lock:
            [pull] = (pull for pull in self._hub.repo(full_name).pulls() if pull.number == number)
            pull.asked_by = self._hub.accounts[login.lower()]

    def set_app_permissions(self, permissions: dict[str, str]) -> None:
        """Replace all of the App's permissions. The tokens that it already holds can lose some, but gain none."""
        with self._hub.lock:
            self._hub.app.permissions = checked_permissions(permissions)

    def expire_tokens(self) -> None:
        with self._hub.lock:
            self._hub.tokens = {
                token: actor for token, actor in self._hub.tokens.items() if actor.app is not self._hub.app
            }

    def enforce_limits(self) -> None:
        """From now on, hold installations to GitHub's rate limits, and tie each ETag to its token."""
        self._quotas.enforced = True

    def rate_limit(self, seconds: float, secondary: bool = False, says_how_long: bool = True) -> None:
        """Refuse the installation's API requests for this long on the sandbox's clock."""
        with self._hub.lock:
            self._hub.app.refused_until = self._hub.clock() + seconds
            self._hub.app.refused_as_secondary, self._hub.app.refusal_says_how_long = secondary, says_how_long

    def lag_tokens(self, seconds: float, status: Literal[401, 403, 404] = 401) -> None:
        """Each new installation token is refused until it is this old [seen by Octokit]."""
        self._hub.token_lag = seconds, status

    def lag_rules(self, seconds: float) -> None:
        """The merge API takes a required check for pending until its result is this old [seen by bors-ng]."""
        self._hub.rules_lag = seconds

    def lag_merges(self, seconds: float) -> None:
        """An asynchronous merge takes this much longer."""
        self._hub.merge_lag = seconds

    def skew_app_clock(self, seconds: float) -> None:
        """Judge the App's JWTs as if the clock that signed them were this far ahead."""
        self._hub.app_clock_error = seconds

    def push_at_once(self, full_name: str, branch: str, commit: str) -> None:
        """Move a branch to a commit that the repository has, as the admin. Unlike git, this can run inside a fault."""
        with self._hub.lock:
            repo, ref = self._hub.repo(full_name), f"refs/heads/{branch}"
            update = refs.Update(ref, repo.bare.refs.get(ref, ZERO), commit)
            refs.move(self._hub, Actor(self._hub.admin), repo, [update], "push")

    def press(self, full_name: str, check_run: int, label: str, by: str | None = None) -> None:
        """Press a button on a check run, or GitHub's own "Re-run", as this user or the admin."""
        with self._hub.lock:
            repo, user = self._hub.repo(full_name), self._hub.accounts[by.lower()] if by else self._hub.admin
            checks.press(self._hub, Actor(user), repo, repo.check_runs[check_run], label)

    def repo_path(self, full_name: str) -> Path:
        """The bare repository, to read. A ref moved there directly goes unnoticed."""
        return self._hub.repo(full_name).bare.path

    def start_ci(self, commands: dict[str, str], runners: int = 2) -> None:
        """From now on, run each shell command as a job on every new commit."""
        if not commands or runners < 1:
            raise SandboxError("CI needs at least one command and one runner.")
        with self._hub.lock:
            self._cleanup.callback(Ci(self._hub, dict(commands), runners).stop)

    def start_act(self, actions: Mapping[str, Path | None] | None = None, runners: int = 2) -> None:
        """From now on, run the repositories' own workflows with the `act` on PATH.

        `actions` has the folder that stands in for each `OWNER/NAME`, or None for an action that shall do nothing.
        """
        runner = Runner(self._port, self._server.also_on, actions or {})
        with self._hub.lock:
            self._cleanup.callback(Runs(self._hub, runner, runners).stop)

    def _claim_directory(self) -> None:
        repositories = self.directory / "repositories"
        if repositories.exists():
            raise SandboxError(f"{self.directory} holds an earlier sandbox, which cannot resume. Use a new directory.")
        try:
            repositories.mkdir(parents=True)
            (self.directory / "mergebot").mkdir(exist_ok=True)
        except OSError as error:
            raise SandboxError(f"Cannot use {self.directory}: {error.strerror}.") from error

    def _close_repositories(self) -> None:
        for repo in (*self._hub.repos.values(), *self._hub.deleted):
            repo.bare.close()


def _write_private(path: Path, content: bytes) -> None:
    path.touch(mode=0o600)
    path.write_bytes(content)
