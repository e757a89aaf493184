"""The repository's CI. It remembers what it really tested, whatever it reported."""

import re
from collections.abc import Collection, Sequence

from mergebot.testing.chaos.stage import PACKAGES, REPOSITORY, Feature, Stage
from mergebot.testing.sandbox import Write

_SKIPPING = 0.2  # the share of own runs that test nothing
_CLAIM = " [mergebot ${{ github.sha }}]"
_WORKFLOW = """\
on: {pull_request: {}, push: {branches: [mergebot/**]}}
jobs:
  test:
    name: test ${{ matrix.package }}
    strategy: {matrix: {package: [api, web]}}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        name: Check outCLAIM
      - name: Test
        if: github.event.pull_request.draft != true
        run: pytest ${{ matrix.package }}
"""


def is_build_ref(ref: str) -> bool:
    return ref.startswith("refs/heads/mergebot/")


class Ci:
    def __init__(self, stage: Stage, *, on_pull_requests: bool) -> None:
        self._stage, self._dice, self._actions = stage, stage.dice, stage.sandbox.actions
        self.on_pull_requests = on_pull_requests
        self._claims = on_pull_requests and stage.dice.random() < 0.7  # its runs say which commit they check out
        self.passes: list[tuple[str, str]] = []  # package and commit, of builds
        self.own_passes: list[tuple[str, str]] = []
        self._flaked: set[str] = set()

    def files(self) -> dict[str, str]:
        workflow = _WORKFLOW.replace("CLAIM", _CLAIM if self._claims else "")
        return {".github/workflows/ci.yml": workflow} if self.on_pull_requests else {}

    def react_to(self, write: Write) -> None:
        """It starts a run for each push that creates a build's ref, and another attempt for each re-run."""
        if write.kind == "ref" and is_build_ref(write.detail["ref"]) and write.detail["new"].strip("0"):
            commit, branch = write.detail["new"], write.detail["ref"].removeprefix("refs/heads/")
            self._build(self._actions.start_run(REPOSITORY, commit, branch=branch), commit)
        elif write.kind == "rerun":
            self._build(write.detail["run_id"], write.detail["sha"])

    def _build(self, run: int, commit: str) -> None:
        planned = re.findall(r'Mergebot-Job: "test (\w+)"', self._stage.origin.read_object(commit).decode())
        self._attempt(run, commit, planned, self.passes, self._steps(commit, "success"))

    def test_pull_request(self, number: int) -> None:
        """It tests the merge that GitHub has now. Some runs skip the tests, as for a draft, and are green."""
        if not self.on_pull_requests:
            return
        self._stage.call("GET", f"/pulls/{number}")  # which has GitHub make the merge
        pull = self._stage.call("GET", f"/pulls/{number}")
        if pull["state"] != "open" or not (merge := pull["merge_commit_sha"]):
            return
        self._stage.had.add(Feature.OWN_RUNS)
        run = self._actions.start_run(REPOSITORY, pull["head"]["sha"], event="pull_request")
        skips = self._dice.random() < _SKIPPING
        steps = self._steps(merge, "skipped" if skips else "success")
        self._attempt(run, merge, () if skips else PACKAGES, self.own_passes, steps)

    def _steps(self, commit: str, tests: str) -> list[tuple[str, str]]:
        checkout = f"Check out [mergebot {commit}]" if self._claims else "Check out"
        return [(checkout, "success"), ("Test", tests)] if self.on_pull_requests else []

    def _attempt(
        self,
        run: int,
        commit: str,
        tested: Collection[str],
        passes: list[tuple[str, str]],
        steps: Sequence[tuple[str, str]],
    ) -> None:
        """A job that passed in the attempt before is not run again."""
        call = self._stage.call

        def finish() -> None:
            if call("GET", f"/actions/runs/{run}")["status"] == "completed":
                return
            ended = {job["name"] for job in call("GET", f"/actions/runs/{run}/jobs")["jobs"] if job["conclusion"]}
            for package in [package for package in PACKAGES if f"test {package}" not in ended]:
                # Like many a real CI, it is green for what it was not asked to run.
                fails = package in tested and self._fails(commit, package)
                self._actions.set_job(run, f"test {package}", "failure" if fails else "success", steps=steps)
                if package in tested and not fails:
                    passes.append((package, commit))
            self._actions.finish_run(run)

        self._stage.timeline.after(self._dice.uniform(20, 120), finish)

    def _fails(self, commit: str, package: str) -> bool:
        """A job flakes once at most, so that a sound change is never rightly ejected."""
        if self._stage.origin.find(f"{commit}:{package}/BROKEN") is not None:
            return True
        flakes = package not in self._flaked and self._dice.random() < 0.15
        self._flaked |= {package} if flakes else set()
        return flakes
