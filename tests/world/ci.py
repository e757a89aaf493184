"""A CI that does what the story says, and a judge of the bot that trusts only git and that CI."""

import re
from functools import cache

from tests.world.git import git

BOT = "mergebot[bot]"


class Ci:
    def __init__(self, world):
        self._world = world
        self._passes = []
        self._finished = set()
        self._judged = 0
        self._owed = {}  # for a branch part of the way through a batch: its last proven commit, and what was merged
        self._view = cache(self._view)
        self.reads = {"unit": [""]}  # for each check, the beginnings of the paths that it reads

    def builds(self):
        """The commit of each build whose ref exists, oldest first."""
        refs = {}
        for write in self._world.sandbox.ledger:
            if write.kind == "ref" and write.detail["ref"].startswith("refs/heads/mergebot/"):
                refs[write.detail["ref"]] = write.detail["new"]
        return [commit for commit in refs.values() if commit and commit.strip("0")]

    def started(self):
        """Every build ever pushed, repeats included."""
        pushes = [write.detail for write in self._world.writes("ref")]
        return [
            push["new"]
            for push in pushes
            if push["ref"].startswith("refs/heads/mergebot/") and (push["new"] or "").strip("0")
        ]

    def running(self):
        """The pull requests in each build that has a check yet to report. Builds of the base alone are left out."""
        unfinished = [commit for commit in self.builds() if self.unfinished(commit)]
        builds = [self.contents(commit) for commit in unfinished if not self.is_of_the_base(commit)]
        return sorted(builds, key=lambda pulls: [pull.number for pull in pulls])

    def unfinished(self, commit):
        return [check for check in self.plan(commit) if (commit, check) not in self._finished]

    def contents(self, commit):
        return [self._world.pulls[int(number)] for number in re.findall(r"Change: (\d+)", self._message(commit))]

    def plan(self, commit):
        return re.findall(r'Mergebot-Job: "(.*)"', self._message(commit))

    def build_of(self, pulls):
        return [commit for commit in self.builds() if self.contents(commit) == list(pulls)][-1]

    def succeed(self, pulls, check=None):
        commit = self.build_of(pulls)
        for name in [check] if check else self.unfinished(commit):
            self.post(commit, name, "success")
        self._world.settle()

    def fail(self, pulls, check="unit"):
        """The check fails on these pull requests, and again when it is retried."""
        self.flake(pulls, check)
        self.pass_on_the_base(check)
        for commit in self.builds():
            if self.contents(commit) == list(pulls) and check in self.unfinished(commit):
                self.flake(pulls, check)
        self.pass_on_the_base(check)

    def pass_on_the_base(self, check="unit"):
        """Before the bot blames a change, it tries the job on the base alone."""
        for commit in self.builds():
            if self.is_of_the_base(commit) and check in self.unfinished(commit):
                self.post(commit, check, "success")
                self._world.settle()

    def is_of_the_base(self, commit):
        return not self.contents(commit) and not git(self._world.origin, "diff", "--name-only", f"{commit}^", commit)

    def flake(self, pulls, check="unit"):
        self.post(self.build_of(pulls), check, "failure")
        self._world.settle()

    def post(self, commit, check, state):
        """A commit status, as an outside CI would post it."""
        body = {"context": check, "state": state, "target_url": f"https://ci.example/{commit[:8]}"}
        self._world.api("POST", f"/statuses/{commit}", body)
        self.note(commit, check, state)

    def start_run(self, commit, **how):
        return self._world.sandbox.actions.start_run("acme/shop", commit, **how)

    def job(self, run, commit, check, conclusion, **more):
        """A job of GitHub Actions."""
        self._world.sandbox.actions.set_job(run, check, conclusion, **more)
        self.note(commit, check, conclusion)

    def note(self, commit, check, state):
        if state not in (None, "pending"):
            self._finished.add((commit, check))
        if state == "success":
            self._passes.append((check, commit))

    def judge(self):
        """Whatever the bot has landed, each check has passed on all that it reads there."""
        ledger = self._world.sandbox.ledger
        for write in ledger[self._judged :]:
            ref = write.detail.get("ref", "") if write.kind == "ref" and write.actor == BOT else ""
            if not ref.startswith("refs/heads/") or ref.startswith("refs/heads/mergebot/"):
                continue
            if write.detail["via"] == "tidying":  # GitHub's own, of pull requests' branches after a merge
                continue
            old, new = write.detail["old"], write.detail["new"]
            assert git(self._world.origin, "merge-base", old, new) == old, f"{ref} was overwritten"
            self._forgive(ref, old)
            since, _ = self._owed.pop(ref, (old, None))
            if lacking := self._lacking(since, new):
                assert self._may_pass_over(write, since), f"{new} landed, but {lacking[0]} never passed on it"
                self._owed[ref] = since, self._world.landed_on(ref.removeprefix("refs/heads/"))[-1:]
        self._judged = len(ledger)
        for ref, (since, merged) in list(self._owed.items()):
            tip = git(self._world.origin, "rev-parse", ref)
            self._forgive(ref, tip)
            assert ref not in self._owed or self._builds_of_tip(since, tip) or self._batch_goes_on(merged), (
                f"a batch was interrupted, and {tip} is not being built"
            )

    def _lacking(self, since, commit):
        def is_proven(check, paths):
            proven = [one for name, one in self._passes if name == check]
            return self._view(commit, paths) in {self._view(one, paths) for one in [since, *proven]}

        return [check for check, paths in self.reads.items() if not is_proven(check, tuple(paths))]

    def _may_pass_over(self, write, since):
        """Only the merge API, where the config opts in, and on the way to a tree that has passed."""
        config = git(self._world.origin, "show", f"{since}:.github/mergebot.yml")
        batches = [build for build in self.started() if len(self.contents(build)) > 1]
        return (
            write.detail["via"] == "merge"
            and "through_merge_api: true" in config
            and any(not self._lacking(since, build) for build in batches)
        )

    def _forgive(self, ref, tip):
        """Nothing is owed once the tip is proven, or its own build has ended."""
        since, _ = self._owed.get(ref, (None, None))
        builds = self._builds_of_tip(since, tip) if since else []
        if since and (not self._lacking(since, tip) or (builds and not any(map(self.unfinished, builds)))):
            del self._owed[ref]

    def _builds_of_tip(self, since, tip):
        origin = self._world.origin
        wanted = f"{since} {git(origin, 'rev-parse', f'{tip}^{{tree}}')}"
        builds = [build for build in self.started() if not self.contents(build)]
        return [build for build in builds if git(origin, "log", "-1", "--format=%P %T", build) == wanted]

    def _batch_goes_on(self, merged):
        """Whether the change last merged was tested with others that are all still waiting for their turn."""
        batches = [self.contents(commit) for _, commit in self._passes]
        rests = [batch[batch.index(pull) + 1 :] for batch in batches for pull in merged if pull in batch]
        return any(rest and all(pull.labelled for pull in rest) for rest in rests)

    def excuse(self):
        """For stories in which GitHub itself lands a tree that nobody tested."""
        self._judged = len(self._world.sandbox.ledger)

    def _view(self, commit, paths):
        listing = git(self._world.origin, "ls-tree", "-r", commit).splitlines()
        return tuple(line for line in listing if line.partition("\t")[2].startswith(paths))

    def _message(self, commit):
        return _message(self._world.origin, commit)


@cache
def _message(origin, commit):
    return git(origin, "log", "-1", "--format=%B", commit)
