"""Authors, a maintainer and a CI. They use git and the REST API, and remember what they meant."""

import heapq
import itertools
import random
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import httpx

from mergebot.git import Git
from mergebot.testing.sandbox import Sandbox

_START = 2_000_000_000.0  # fixed, so that a seed gives the same commits on any day
REPOSITORY = "acme/shop"
LABEL, READY_LABEL = "merge-queue", "merge-when-ready"
_UNTIL_WITHDRAWN = 1e18  # it may land, but is not owed a landing
PACKAGES = ("api", "web")


class Timeline:
    def __init__(self) -> None:
        self.now = _START
        self._due: list[tuple[float, int, Callable[[], object]]] = []
        self._order = itertools.count()

    def clock(self) -> float:
        return self.now

    def after(self, seconds: float, action: Callable[[], object]) -> None:
        heapq.heappush(self._due, (self.now + seconds, next(self._order), action))

    @property
    def next_at(self) -> float | None:
        return self._due[0][0] if self._due else None

    def advance(self, to: float) -> None:
        self.now = max(self.now, to)
        while self._due and self._due[0][0] <= self.now:
            heapq.heappop(self._due)[2]()


class Way(StrEnum):
    """How changes land."""

    PUSH = "push"
    MERGE = "merge API: merge"
    SQUASH = "merge API: squash"
    REBASE = "merge API: rebase"


@dataclass
class Pull:
    number: int
    branch: str
    head: str
    broken: bool
    label: str = field(default=LABEL, kw_only=True)
    # Each time that the label stood: for which head, from when, and until when.
    labelled: list[tuple[str, float, float]] = field(default_factory=list)
    approved_at: float = 0.0
    parent: int | None = None  # whose branch it was opened against
    after: tuple[int, ...] = ()  # the parent, and those that `Depends-On:` names
    fixes: int | None = None
    tried: int | None = None  # the comment that asked for it
    given_up: int | None = None  # the ledger's length when its author stopped waiting for those

    @property
    def wanted(self) -> bool:
        return bool(self.labelled) and self.labelled[-1][2] == float("inf")

    @property
    def stands(self) -> bool:
        """Whether no person has ended its label. One that is wanted has not been pushed to either."""
        return bool(self.labelled) and self.labelled[-1][2] >= _UNTIL_WITHDRAWN


class People:
    def __init__(self, sandbox: Sandbox, api: httpx.Client, timeline: Timeline, dice: random.Random) -> None:
        self._sandbox, self._api, self._timeline, self._dice = sandbox, api, timeline, dice
        self._reviewer = {"Authorization": f"Bearer {sandbox.add_user('reviewer')}"}
        self.origin = Git(sandbox.repo_path(REPOSITORY))
        self.pulls: dict[int, Pull] = {}
        self.issues: list[int] = []
        self.heard: set[int] = set()  # the comments whose webhooks reached the bot
        self.passes: list[tuple[str, str]] = []  # package and commit
        self.pushed_by_hand: list[float] = []
        self.opted_in = False  # to batches through the merge API
        self._crowded = False
        self._flaked: set[str] = set()
        self._needs_review, self._commits, self._seen_writes = False, 0, 0

    def call(self, method: str, path: str, body: object = None, headers: dict[str, str] | None = None) -> Any:
        """None if GitHub refuses, as when the label has just gone."""
        response = self._api.request(method, f"/repos/{REPOSITORY}{path}", json=body, headers=headers)
        return response.json() if response.is_success else None

    def set_up(self, way: Way, *, needs_review: bool, crowded: bool) -> None:
        """A crowded repository has one runner, so that the changes that wait share a batch."""
        self._crowded, self.opted_in = crowded, crowded and way is not Way.PUSH and self._dice.random() < 0.85
        packages = ", ".join(f"{name}: {{paths: {name}/**}}" for name in PACKAGES)
        method = "merge" if way is Way.PUSH else way.name.lower()
        config = f'method: {method}\npackages: {{{packages}}}\njobs: {{"test {{package}}": {{each: package}}}}\n'
        config += "runners: 1\n" if crowded else ""
        config += "batches: {through_merge_api: true}\n" if self.opted_in else ""
        self._sandbox.push_at_once(REPOSITORY, "main", self._commit("main", None, {".github/mergebot.yml": config}))
        self._needs_review = needs_review
        if needs_review or way is Way.MERGE:
            self._require_pull_requests(int(needs_review), bot_may_bypass=way is Way.PUSH)

    def _require_pull_requests(self, approvals: int, *, bot_may_bypass: bool) -> None:
        flags = ("dismiss_stale_reviews_on_push", "require_code_owner_review", "require_last_push_approval")
        parameters = dict.fromkeys((*flags, "required_review_thread_resolution"), False)
        admins = {"actor_type": "RepositoryRole", "actor_id": 5, "bypass_mode": "always"}
        bot = {
            "actor_type": "Integration",
            "actor_id": int(self._sandbox.env["MERGEBOT_APP_ID"]),
            "bypass_mode": "always",
        }
        ruleset = {
            "name": "Reviews",
            "enforcement": "active",
            "conditions": {"ref_name": {"include": ["~DEFAULT_BRANCH"], "exclude": []}},
            "rules": [
                {"type": "pull_request", "parameters": {**parameters, "required_approving_review_count": approvals}}
            ],
            "bypass_actors": [admins, bot] if bot_may_bypass else [admins],
        }
        if self.call("POST", "/rulesets", ruleset) is None:
            raise RuntimeError("the sandbox refused the ruleset")

    def propose(self) -> None:
        """Open a pull request, and decide what its people will do."""
        dice, broken = self._dice, self._dice.random() < (0.1 if self._crowded else 0.25)
        files = {self._new_path(): "change"} | ({f"{dice.choice(PACKAGES)}/BROKEN": "yes"} if broken else {})
        pull = self._open(f"change-{len(self.pulls)}", files, broken=broken)
        pull.label = LABEL if pull.number % 2 else READY_LABEL
        self.pulls[pull.number] = pull
        self._plan(pull)

    def _open(self, branch: str, files: dict[str, str], *, broken: bool) -> Pull:
        head = self._push(branch, self._tip(), files)
        number = self.call("POST", "/pulls", {"title": branch, "head": branch, "base": "main"})["number"]
        return Pull(number, branch, head, broken)

    def _plan(self, pull: Pull) -> None:
        dice, later = self._dice, self._timeline.after
        later(dice.uniform(3, 30), lambda: self._label(pull))
        if self._needs_review:
            pull.approved_at = float("inf")
            later(dice.uniform(5, 200), lambda: self._approve(pull))
        if dice.random() < 0.3:
            withdraw = dice.choice([self._unlabel, self._close, self._amend])
            later(at := dice.uniform(35, 150), lambda: withdraw(pull))
            if dice.random() < 0.7:
                later(at + dice.uniform(20, 200), lambda: self._label(pull))

    def push_by_hand(self) -> None:
        commit = self._commit("By hand", self._tip(), {self._new_path(): "by hand"})
        self._sandbox.push_at_once(REPOSITORY, "main", commit)
        self.pushed_by_hand.append(self._timeline.now)

    def think_again(self) -> None:
        """Someone unlabels a pull request that has yet to land."""
        if waiting := [pull for pull in self.pulls.values() if pull.wanted and not self.has_landed(pull)]:
            self._unlabel(self._dice.choice(waiting))

    def held_up(self) -> list[Pull]:
        """Those whose labels stand, and that wait for a change that has not landed."""
        standing = [pull for pull in self.pulls.values() if pull.stands]
        return [pull for pull in standing if not all(self.has_landed(self.pulls[other]) for other in pull.after)]

    def give_up(self) -> bool:
        """Once all is at rest, those that are still held up are unlabelled. Returns whether there were any."""
        held_up, place = self.held_up(), len(self._sandbox.ledger)
        for pull in held_up:
            self._unlabel(pull)
            pull.given_up = None if pull.stands else place  # if the bot took the label, it must have had a reason
        return bool(held_up)

    def _label(self, pull: Pull) -> None:
        state = self.call("GET", f"/pulls/{pull.number}")
        if state["state"] == "open" and not state["labels"]:
            self.call("POST", f"/issues/{pull.number}/labels", {"labels": [pull.label]})
            pull.labelled.append((pull.head, self._timeline.now, float("inf")))

    def _unlabel(self, pull: Pull) -> None:
        if self.call("DELETE", f"/issues/{pull.number}/labels/{pull.label}") is not None:
            self._withdraw(pull)

    def _close(self, pull: Pull) -> None:
        self.call("PATCH", f"/pulls/{pull.number}", {"state": "closed"})
        self._withdraw(pull)

    def _amend(self, pull: Pull) -> None:
        if not self.has_landed(pull):
            pull.head = self._push(pull.branch, pull.head, {self._new_path(): "more"})
            followed = pull.label == READY_LABEL and pull.stands
            self._withdraw(pull)
            if followed:  # unless the push came as it was landing
                pull.labelled.append((pull.head, self._timeline.now, _UNTIL_WITHDRAWN))

    def has_landed(self, pull: Pull) -> bool:
        added = self.origin.run("diff-tree", "-r", "--name-only", "--no-commit-id", pull.head).split()
        return self.origin.find(f"{self._tip()}:{added[-1]}") is not None

    def _withdraw(self, pull: Pull) -> None:
        pull.labelled = [(head, since, min(until, self._timeline.now)) for head, since, until in pull.labelled]

    def _approve(self, pull: Pull) -> None:
        self.call("POST", f"/pulls/{pull.number}/reviews", {"event": "APPROVE"}, self._reviewer)
        pull.approved_at = self._timeline.now

    def look_around(self) -> None:
        """CI starts a run for each push that creates a build's ref, and another attempt for each re-run."""
        ledger = self._sandbox.ledger
        for write in ledger[self._seen_writes :]:
            if write.kind == "ref" and is_build_ref(write.detail["ref"]) and write.detail["new"].strip("0"):
                commit, branch = write.detail["new"], write.detail["ref"].removeprefix("refs/heads/")
                self._play_run(self._sandbox.actions.start_run(REPOSITORY, commit, branch=branch), commit)
            elif write.kind == "rerun":
                self._play_run(write.detail["run_id"], write.detail["sha"])
        self._seen_writes = len(ledger)

    def _play_run(self, run: int, commit: str) -> None:
        """One attempt. A job that passed in the one before is not run again."""
        actions = self._sandbox.actions
        planned = re.findall(r'Mergebot-Job: "test (\w+)"', self.origin.read_object(commit).decode())

        def finish() -> None:
            if self.call("GET", f"/actions/runs/{run}")["status"] == "completed":
                return
            ended = {job["name"] for job in self.call("GET", f"/actions/runs/{run}/jobs")["jobs"] if job["conclusion"]}
            for package in [package for package in PACKAGES if f"test {package}" not in ended]:
                # Like many a real CI, it is green for what it was not asked to run.
                fails = package in planned and self._fails(commit, package)
                actions.set_job(run, f"test {package}", "failure" if fails else "success")
                if package in planned and not fails:
                    self.passes.append((package, commit))
            actions.finish_run(run)

        self._timeline.after(self._dice.uniform(20, 120), finish)

    def _fails(self, commit: str, package: str) -> bool:
        """A job flakes once at most, so that a sound change is never rightly ejected."""
        if self.origin.find(f"{commit}:{package}/BROKEN") is not None:
            return True
        flakes = package not in self._flaked and self._dice.random() < 0.15
        self._flaked |= {package} if flakes else set()
        return flakes

    def _new_path(self) -> str:
        self._commits += 1
        return f"{self._dice.choice([*PACKAGES, *PACKAGES, 'shared'])}/x{self._commits}"

    def _tip(self) -> str:
        return self.origin.commit("refs/heads/main").sha

    def _push(self, branch: str, parent: str, files: dict[str, str]) -> str:
        """Through the API, which has the webhooks and faults of `git push`, without its five processes."""
        commit, ref = self._commit(branch, parent, files), f"refs/heads/{branch}"
        method, path = ("PATCH", f"/git/{ref}") if self.origin.find(ref) else ("POST", "/git/refs")
        if self.call(method, path, {"ref": ref, "sha": commit}) is None:
            raise RuntimeError(f"the sandbox refused to move {ref}")
        return commit

    def _commit(self, message: str, parent: str | None, files: dict[str, str]) -> str:
        script = f"commit refs/scratch\nmark :1\ncommitter Dev <dev@example.com> {int(self._timeline.now)} +0000\n"
        script += f"data {len(message)}\n{message}\n" + (f"from {parent}\n" if parent else "")
        script += "".join(f"M 100644 inline {path}\ndata {len(text)}\n{text}\n" for path, text in files.items())
        script += "\nget-mark :1\nreset refs/scratch\n\n"
        return self.origin.run("-c", "fastimport.unpackLimit=0", "fast-import", "--quiet", stdin=script.encode())


def is_build_ref(ref: str) -> bool:
    return ref.startswith("refs/heads/mergebot/")


def are_regulars(seed: int) -> bool:
    """A quarter of all episodes: seeds 4 to 7, 20 to 23, and so on."""
    return seed // 4 % 4 == 1


class Regulars(People):
    def _open(self, branch: str, files: dict[str, str], *, broken: bool) -> Pull:
        dice, earlier = self._dice, list(self.pulls.values())
        parent = dice.choice(earlier) if earlier and dice.random() < 0.55 else None
        named = [dice.choice(earlier).number] if earlier and dice.random() < 0.35 else []
        fixes = self._report_a_bug() if dice.random() < 0.5 else None
        lines = [f"Depends-On: #{number}" for number in named]
        lines += [f"Fixes #{fixes}, but not #{self._report_a_bug()}."] if fixes else []
        head = self._push(branch, parent.head if parent else self._tip(), files)
        fields = {"title": branch, "head": branch, "base": parent.branch if parent else "main"}
        number = self.call("POST", "/pulls", fields | {"body": "\n\n".join(lines)})["number"]
        after = (*named, parent.number) if parent else tuple(named)
        return Pull(number, branch, head, broken, parent=parent.number if parent else None, after=after, fixes=fixes)

    def _plan(self, pull: Pull) -> None:
        """Some try a change while it is queued, some label it after its try, and some never do."""
        dice, later, label = self._dice, self._timeline.after, super()._plan
        if dice.random() >= 0.35:
            label(pull)
            return
        later(dice.uniform(1, 40), lambda: self._try(pull))
        if dice.random() < 0.7:
            later(dice.choice([0, dice.uniform(60, 200)]), lambda: label(pull))

    def _report_a_bug(self) -> int:
        self.issues.append(self.call("POST", "/issues", {"title": "A bug"})["number"])
        return self.issues[-1]

    def _try(self, pull: Pull) -> None:
        pull.tried = self.call("POST", f"/issues/{pull.number}/comments", {"body": "/mergebot try"})["id"]

    def look_around(self) -> None:
        """Some find that the fix did not work, and reopen its issue."""
        for write in self._sandbox.ledger[self._seen_writes :]:
            if write.kind == "close" and write.detail["number"] in self.issues and self._dice.random() < 0.4:
                self._reopen_soon(write.detail["number"])
        super().look_around()

    def _reopen_soon(self, issue: int) -> None:
        self._timeline.after(
            self._dice.uniform(1, 90), lambda: self.call("PATCH", f"/issues/{issue}", {"state": "open"})
        )
