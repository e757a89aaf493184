"""Authors and a maintainer. They use git and the REST API, and remember what they meant."""

from dataclasses import dataclass, field
from enum import StrEnum

from mergebot.testing.chaos.ci import Ci
from mergebot.testing.chaos.stage import PACKAGES, REPOSITORY, Feature, Stage
from mergebot.testing.sandbox import Write

LABEL, READY_LABEL = "merge-queue", "merge-when-ready"
_UNTIL_WITHDRAWN = 1e18  # it may land, but is not owed a landing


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
    path: str = ""  # of the file that its head adds
    label: str = field(default=LABEL, kw_only=True)
    # Each time that the label stood: for which head, from when, and until when.
    labelled: list[tuple[str, float, float]] = field(default_factory=list)
    approved_at: float = 0.0
    parent: int | None = None  # whose branch it was opened against
    after: tuple[int, ...] = ()  # the parent, and those that `Depends-On:` names
    native: bool = False  # it is in one of GitHub's own stacks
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
    def __init__(self, stage: Stage, ci: Ci) -> None:
        self._stage, self._sandbox, self._timeline, self._dice = stage, stage.sandbox, stage.timeline, stage.dice
        self.ci, self.origin, self.call = ci, stage.origin, stage.call
        self._reviewer = stage.sandbox.add_user("reviewer")
        self.pulls: dict[int, Pull] = {}
        self.issues: list[int] = []
        self.heard: set[int] = set()  # the comments whose webhooks reached the bot
        self.pushed_by_hand: list[float] = []
        self.opted_in = False  # to batches through the merge API
        self._crowded = False
        self._needs_review, self._commits, self._seen_writes = False, 0, 0

    def set_up(self, way: Way, *, needs_review: bool, crowded: bool) -> None:
        """A crowded repository has one runner, so that the changes that wait share a batch."""
        self._crowded, self.opted_in = crowded, crowded and way is not Way.PUSH and self._dice.random() < 0.85
        packages = ", ".join(f"{name}: {{paths: {name}/**}}" for name in PACKAGES)
        method = "merge" if way is Way.PUSH else way.name.lower()
        job = "each: package, reuse_pull_request: true" if self.ci.on_pull_requests else "each: package"
        config = f'method: {method}\npackages: {{{packages}}}\njobs: {{"test {{package}}": {{{job}}}}}\n'
        config += "runners: 1\n" if crowded else ""
        config += "batches: {through_merge_api: true}\n" if self.opted_in else ""
        root = self._stage.commit("main", None, {".github/mergebot.yml": config} | self.ci.files())
        self._sandbox.push_at_once(REPOSITORY, "main", root)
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
        path = self._new_path()
        files = {path: "change"} | ({f"{dice.choice(PACKAGES)}/BROKEN": "yes"} if broken else {})
        pull = self._open(f"change-{len(self.pulls)}", files, broken=broken)
        pull.label, pull.path = LABEL if pull.number % 2 else READY_LABEL, path
        self.pulls[pull.number] = pull
        self.ci.test_pull_request(pull.number)
        self._plan(pull)

    def _open(self, branch: str, files: dict[str, str], *, broken: bool) -> Pull:
        head = self._push(branch, self._stage.tip(), files)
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
        commit = self._stage.commit("By hand", self._stage.tip(), {self._new_path(): "by hand"})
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
            self._stage.had |= {Feature.READY_LABEL} if pull.label == READY_LABEL else set()

    def _unlabel(self, pull: Pull) -> None:
        if self.call("DELETE", f"/issues/{pull.number}/labels/{pull.label}") is not None:
            self._withdraw(pull)

    def _close(self, pull: Pull) -> None:
        self.call("PATCH", f"/pulls/{pull.number}", {"state": "closed"})
        self._withdraw(pull)

    def _amend(self, pull: Pull) -> None:
        if not self.has_landed(pull):
            pull.path = self._new_path()
            pull.head = self._push(pull.branch, pull.head, {pull.path: "more"})
            self.ci.test_pull_request(pull.number)
            followed = pull.label == READY_LABEL and pull.stands
            self._withdraw(pull)
            if followed:  # unless the push came as it was landing
                pull.labelled.append((pull.head, self._timeline.now, _UNTIL_WITHDRAWN))

    def has_landed(self, pull: Pull) -> bool:
        return self.origin.find(f"{self._stage.tip()}:{pull.path}") is not None

    def _withdraw(self, pull: Pull) -> None:
        pull.labelled = [(head, since, min(until, self._timeline.now)) for head, since, until in pull.labelled]

    def _approve(self, pull: Pull) -> None:
        self.call("POST", f"/pulls/{pull.number}/reviews", {"event": "APPROVE"}, self._reviewer)
        pull.approved_at = self._timeline.now

    def look_around(self) -> None:
        news = self._sandbox.ledger[self._seen_writes :]
        self._seen_writes += len(news)
        for write in news:
            self._react_to(write)

    def _react_to(self, write: Write) -> None:
        self.ci.react_to(write)

    def _new_path(self) -> str:
        self._commits += 1
        return f"{self._dice.choice([*PACKAGES, *PACKAGES, 'shared'])}/x{self._commits}"

    def _push(self, branch: str, parent: str, files: dict[str, str]) -> str:
        """Through the API, which has the webhooks and faults of `git push`, without its five processes."""
        commit, ref = self._stage.commit(branch, parent, files), f"refs/heads/{branch}"
        method, path = ("PATCH", f"/git/{ref}") if self.origin.find(ref) else ("POST", "/git/refs")
        if self.call(method, path, {"ref": ref, "sha": commit}) is None:
            raise RuntimeError(f"the sandbox refused to move {ref}")
        return commit


class Regulars(People):
    """They stack changes, write `Depends-On:`, ask for tries and link issues."""

    def _open(self, branch: str, files: dict[str, str], *, broken: bool) -> Pull:
        dice, earlier = self._dice, list(self.pulls.values())
        parent = dice.choice(earlier) if earlier and dice.random() < 0.55 else None
        named = [dice.choice(earlier).number] if earlier and dice.random() < 0.35 else []
        fixes = self._report_a_bug() if dice.random() < 0.5 else None
        lines = [f"Depends-On: #{number}" for number in named]
        lines += [f"Fixes #{fixes}, but not #{self._report_a_bug()}."] if fixes else []
        head = self._push(branch, parent.head if parent else self._stage.tip(), files)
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

    def _react_to(self, write: Write) -> None:
        """Some find that the fix did not work, and reopen its issue."""
        if write.kind == "close" and write.detail["number"] in self.issues and self._dice.random() < 0.4:
            self._reopen_soon(write.detail["number"])
        super()._react_to(write)

    def _reopen_soon(self, issue: int) -> None:
        self._timeline.after(
            self._dice.uniform(1, 90), lambda: self.call("PATCH", f"/issues/{issue}", {"state": "open"})
        )


class Stackers(People):
    """They make one of GitHub's own stacks of their first two or three changes, and only then label them."""

    def __init__(self, stage: Stage, ci: Ci) -> None:
        super().__init__(stage, ci)
        self._height = self._dice.choice([2, 2, 3])
        self._sandbox.lag_merges(self._dice.choice([0, 0, 40, 400]))
        self._sandbox.switches.stack_must_hold_trunk = self._dice.random() < 0.4
        self._sandbox.switches.merge_rebases_stack = self._dice.random() < 0.7

    def _open(self, branch: str, files: dict[str, str], *, broken: bool) -> Pull:
        if not 0 < len(self.pulls) < self._height:
            return super()._open(branch, files, broken=broken)
        parent = list(self.pulls.values())[-1]
        head = self._push(branch, parent.head, files)
        number = self.call("POST", "/pulls", {"title": branch, "head": branch, "base": parent.branch})["number"]
        return Pull(number, branch, head, broken, parent=parent.number, after=(parent.number,))

    def _plan(self, pull: Pull) -> None:
        if len(self.pulls) < self._height:
            self.propose()
        elif len(self.pulls) == self._height:
            if self.call("POST", "/stacks", {"pull_requests": list(self.pulls)}) is None:
                raise RuntimeError("the sandbox refused the stack")
            self._stage.had.add(Feature.NATIVE_STACK)
            for member in self.pulls.values():
                member.native = True
                super()._plan(member)
        else:
            super()._plan(pull)

    def _react_to(self, write: Write) -> None:
        """GitHub rebases the members above one that lands. Whoever labelled a change meant it on its new head too."""
        for pull in self.pulls.values() if write.detail.get("via") == "tidying" else ():
            if write.detail["old"] == pull.head:
                old, pull.head = pull.head, write.detail["new"]
                pull.labelled += [(pull.head, since, until) for head, since, until in pull.labelled if head == old]
                self.ci.test_pull_request(pull.number)
        super()._react_to(write)
