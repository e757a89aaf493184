"""GitHub Actions, as it behaves on the gate's builds."""

import json
import re

from mergebot.config import read_config
from mergebot.config.model import definition_digest
from tests.world.git import git
from tests.world.world import CONFIG

WORKFLOWS = ".github/workflows"
VERIFY = {f"{WORKFLOWS}/verify.yml": 'on: {push: {branches: ["mergebot/**/verify-*"]}}\n'}


class Runner:
    def __init__(self, world):
        self._world, self._actions, self._done = world, world.sandbox.actions, set()

    def waiting(self, trailer="Mergebot-(Verify|Run-Twice)"):
        """The gate's builds on which nothing has run yet."""
        builds = [one for one in self._world.ci.builds() if one not in self._done]
        return [one for one in builds if re.search(f"^{trailer}: ", self._message(one), re.M)]

    def steps(self):
        return [self._step(commit) for commit in self.waiting("Mergebot-Verify")]

    def report(self, commit, /, **fields):
        step = self._step(commit)
        keys = read_config(git(self._world.origin, "show", f"{commit}:{CONFIG}").encode()).steps[step]
        bound = {"step": step, "definition_digest": definition_digest(step, keys), "commit": commit}
        return json.dumps({"format": 1, "command": keys.run, "idempotent": True, **bound, **fields}).encode()

    def verify(self, **fields):
        """The oldest step that is waiting gets a report, with these fields."""
        commit = self.waiting("Mergebot-Verify")[0]
        conclusion = "success" if fields.get("idempotent", True) else "failure"
        self.run("verify.yml", conclusion, {"mergebot-verify": {"report.json": self.report(commit, **fields)}})

    def run(self, workflow="ci.yml", conclusion="success", artifacts=None, **how):
        commit = self.waiting("Mergebot-Verify")[0] if workflow == "verify.yml" else self.waiting()[0]
        self._done.add(commit)
        run = self._actions.start_run("acme/shop", commit, workflow, **how)
        self._actions.set_job(run, "job", conclusion)
        for name, files in (artifacts or {}).items():
            self._actions.upload_artifact(run, name, files)
        self._actions.finish_run(run, conclusion)
        self._world.settle()

    def _step(self, commit):
        return json.loads(re.search("^Mergebot-Verify: (.*)", self._message(commit), re.M)[1])

    def _message(self, commit):
        return git(self._world.origin, "log", "-1", "--format=%B", commit)
