"""All of the sandbox's state, behind one lock."""

import itertools
import re
import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mergebot.testing.sandbox.accounts import LEVELS, ROLES, Account, Actor, App, Installation, SignIn
from mergebot.testing.sandbox.bare import BareRepository
from mergebot.testing.sandbox.errors import SandboxError
from mergebot.testing.sandbox.model import Artifact, Repo, WorkflowRun
from mergebot.testing.sandbox.registration import Registration
from mergebot.testing.sandbox.settings import Switches
from mergebot.testing.sandbox.webhooks import Webhooks

ACTIONS_APP_ID = 15368
APP_PERMISSIONS = {
    **dict.fromkeys(("actions", "checks", "contents", "issues", "pull_requests", "workflows"), "write"),
    **dict.fromkeys(("administration", "metadata", "statuses"), "read"),
}
_WORKFLOW_PERMISSIONS = dict.fromkeys(("actions", "checks", "contents", "issues", "pull_requests", "statuses"), "write")


@dataclass(frozen=True)
class Write:
    """A write that took effect.

    - `ref`: `ref`, `old` and `new` (40 zeros when absent), and `via`, which is `push`, `merge` or `api`. `refs/pull/*`
      is left out.
    - `merge`: `number`, `head`, `base`, `sha`, and `method`, which is `merge`, `squash`, `rebase`, or `indirect` for a
      push.
    - `label`, `unlabel`: `number` and `name`.
    - `comment`, `comment_edit`, `comment_delete`: `number`, `id`, and `body` unless it was deleted.
    - `status`: `sha`, `context` and `state`.
    - `check_run`, `check_run_edit`: `id`, `sha`, `name`, `status`, `conclusion`, `external_id`, `title` and `summary`.
    - `run`, `run_finish`, `rerun`, `cancel`, `artifact`: `run_id`, and more.
    - `pull`, `issue`, `edit`, `close`, `reopen`, `review`, `review_dismiss`, `thread`: `number`, and what changed.
    - `repository`, `fork`, `settings`, `collaborator`, `protection`, `ruleset`, `label_create`, `label_edit`,
      `label_delete`, `transfer`, `repository_delete`: what changed.
    """

    at: float  # when, in seconds since 1970 on the sandbox's clock
    actor: str  # who made it
    repo: str  # the repository's full name
    kind: str  # one of the kinds below
    detail: dict[str, Any]  # what it changed
    cause: int | None = None  # its request's serial in the log of faults while one is kept, or else null


@dataclass(frozen=True)
class Request:
    """A request that was answered; `counted` says whether it spent the REST API's rate limit."""

    actor: str | None
    method: str
    path: str
    status: int
    counted: bool
    limited: bool = False  # a rate limit refused it


@dataclass(frozen=True)
class NewHead:
    """A commit that CI may want to test: a branch's new tip, or the new head of a fork's pull request."""

    repo: Repo
    head_repo: Repo
    branch: str
    sha: str
    event: str
    actor: Account


class Hub:
    def __init__(self, directory: Path, clock: Callable[[], float], api_prefix: str, webhook_url: str | None) -> None:
        self.directory = directory
        self.clock = clock
        self.api_prefix = api_prefix
        self.web_url = ""  # known once the server has its port
        self.lock = threading.RLock()
        self.next_id = itertools.count(1001).__next__
        self.created_at = clock()
        self.ledger: list[Write] = []
        self.cause: int | None = None
        self.leaves_pulls_open = False
        self.rules_lag = self.merge_lag = self.app_clock_error = 0.0
        self.token_lag = 0.0, 401  # for how long a new installation token is refused, and how
        self.background: list[tuple[float, int | None, Callable[[], None]]] = []  # work put off: until when, and why
        self.requests: list[Request] = []
        self.accounts: dict[str, Account] = {}
        self.ghosts: set[Account] = set()  # deleted users
        self.apps: dict[str, App] = {}
        self.tokens: dict[str, Actor] = {}
        self.repos: dict[str, Repo] = {}
        self.former_names: dict[str, Repo] = {}
        self.deleted: list[Repo] = []
        self.runs: dict[int, WorkflowRun] = {}
        self.artifacts: dict[int, Artifact] = {}
        self.switches = Switches()
        self.sign_in = SignIn()
        self.registration = Registration()
        self.signing_key = secrets.token_bytes(32)
        self.head_listeners: list[Callable[[NewHead], None]] = []
        self.event_listeners: list[Callable[[Actor, Repo, str, dict[str, Any]], None]] = []
        self.run_listeners: list[Callable[[WorkflowRun], None]] = []
        self.organization = self.add_account("acme", "Organization")
        self.admin = self.add_account("acme-admin")
        self.app = self.add_app("mergebot", APP_PERMISSIONS)
        self.installations = {self.organization: Installation(self.app.installation_id, self.organization)}
        self.actions_app = self.add_app("github-actions", _WORKFLOW_PERMISSIONS, ACTIONS_APP_ID)
        self.stand_in_app = self.add_app("sandbox-ci", {"checks": "write"})
        self.webhooks = Webhooks(webhook_url, secrets.token_hex(20), self.app.id, clock)

    @property
    def api_url(self) -> str:
        return self.web_url + self.api_prefix

    def record(self, actor: Actor, repo: Repo, kind: str, **detail: Any) -> None:
        self.ledger.append(Write(self.clock(), actor.login, repo.full_name, kind, detail, self.cause))

    def add_account(self, login: str, kind: str = "User") -> Account:
        return self.accounts.setdefault(login.lower(), Account(self.next_id(), login, kind))

    def add_user(self, login: str, role: str, token_permissions: dict[str, str] | None = None) -> str:
        """Give a user, new or not, a role on the organisation's repositories, and return a fresh token."""
        if role not in ROLES:
            raise SandboxError(f"{role!r} is no permission: choose from {', '.join(ROLES)}.")
        if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,38}", login) or (account := self.add_account(login)).type != "User":
            raise SandboxError(f"{login!r} cannot be a user's login.")
        held = None if token_permissions is None else checked_permissions(token_permissions)
        for repo in self.installed_repos():
            repo.roles[account.login] = role
        return self.issue_token(Actor(account, only_permissions=held))

    def add_app(self, slug: str, permissions: dict[str, str], app_id: int | None = None) -> App:
        if slug in self.apps:
            raise SandboxError(f"There is already an App named {slug}.")
        bot = self.add_account(f"{slug}[bot]", "Bot")
        self.apps[slug] = App(app_id or self.next_id(), slug, bot, self.next_id(), checked_permissions(permissions))
        return self.apps[slug]

    def issue_token(self, actor: Actor) -> str:
        # Installation tokens may be long, with the App's id inside [spec].
        token = f"ghs_{actor.app.id}_{secrets.token_hex(80)}" if actor.app else f"ghp_{secrets.token_hex(18)}"
        self.tokens[token] = actor
        return token

    def put_off(self, seconds: float, work: Callable[[], None]) -> None:
        self.background.append((self.clock() + seconds, self.cause, work))

    def catch_up(self) -> None:
        with self.lock:
            while self.background and self.background[0][0] <= self.clock():
                _, self.cause, work = self.background.pop(0)
                try:
                    work()
                finally:
                    self.cause = None

    def add_repo(self, owner: Account, name: str, creator: Account, parent: Repo | None = None) -> Repo:
        path = self.directory / "repositories" / owner.login / f"{name}.git"
        if path.exists():  # a repository that once had this name keeps its folder
            path = path.with_name(f"{name}.{self.next_id()}.git")
        bare = BareRepository(path, shares=parent.objects if parent else None)
        repo = Repo(self.next_id(), owner, name, bare, self.clock(), self.clock(), parent, switches=self.switches)
        if siblings := repo.has_apps and self.installed_repos():
            repo.roles |= siblings[0].roles
        repo.roles[creator.login] = "admin"
        self.list_repo(repo)
        return repo

    def list_repo(self, repo: Repo) -> None:
        self.repos[repo.full_name.lower()] = repo
        self.former_names.pop(repo.full_name.lower(), None)

    def installation_on(self, repo: Repo) -> Installation | None:
        installation = self.installations.get(repo.owner)
        return installation if installation and repo.id not in installation.left_out else None

    def installed_repos(self) -> list[Repo]:
        return [repo for repo in self.repos.values() if repo.has_apps]

    def repo(self, full_name: str) -> Repo:
        if found := self.find_repo(full_name):
            return found
        raise SandboxError(f"There is no repository {full_name}.")

    def find_repo(self, full_name: str) -> Repo | None:
        return self.repos.get(full_name.lower()) or self.former_names.get(full_name.lower())

    def announce(self, head: NewHead) -> None:
        for listener in self.head_listeners:
            listener(head)

    def log_path(self, job_id: int) -> Path:
        return self.directory / "logs" / f"{job_id}.log"


def checked_permissions(permissions: dict[str, str]) -> dict[str, str]:
    if unknown := [level for level in permissions.values() if level not in LEVELS]:
        raise SandboxError(f"{unknown[0]!r} is no permission level: choose read or write.")
    return {name: level for name, level in permissions.items() if level != "none"} | {"metadata": "read"}
