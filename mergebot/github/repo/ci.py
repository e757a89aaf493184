"""Reading checks, workflow runs and their artifacts."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic import BaseModel

from mergebot.github import wire
from mergebot.github.errors import Refused, TooMany, Unavailable
from mergebot.github.http import Params
from mergebot.github.repo.client import GONE, RepoClient, quoted
from mergebot.planning import limits
from mergebot.planning.facts import OWN_CHECK, Artifact, Check, CommitChecks, RunJob, WorkflowRun


class _Status(wire.Identified):
    creator: wire.Text = wire.at("creator", "login", default="")


class _Suite(BaseModel):
    app_id: int | None = wire.at("app", "id", default=None)
    slug: wire.Text = wire.at("app", "slug", default="")


class _Suites(BaseModel):
    check_suites: list[_Suite]


class Ci(RepoClient):
    def checks(self, commit: str, *, idle_runs: bool = True) -> CommitChecks:
        """Without `idle_runs`, a commit that has no check yet is not asked for its workflow runs."""
        # Runs come last: a re-run that begins meanwhile then shows, and sets aside the checks that it replaces.
        check_runs = [run.fact() for run in self._check_runs(commit, {"filter": "latest"}) if run.app_id != self.app_id]
        statuses: list[Check] = []
        for page in self._http.pages(f"{self._root}/commits/{commit}/status"):
            listed = wire.parse(wire.Statuses, page)
            statuses += (status.fact() for status in listed.statuses)
            _refuse_past(limits.CHECKS, len(check_runs) + max(listed.total_count, len(statuses)), "checks")
        _refuse_if_shifted(check_runs, statuses)
        statuses = self._with_posters(commit, statuses)
        all_running = check_runs and all(run.conclusion is None for run in check_runs)  # then runs can add nothing
        if all_running or not (check_runs or statuses or idle_runs):
            return CommitChecks((*check_runs, *statuses), ())
        runs = self.workflow_runs(commit)
        _refuse_past(limits.WORKFLOW_RUNS, len(runs), "workflow runs")
        return CommitChecks((*check_runs, *statuses), tuple(runs))

    def workflow_runs(self, commit: str) -> list[WorkflowRun]:
        pages = self._http.pages(f"{self._root}/actions/runs", {"head_sha": commit})
        runs = [run.fact() for page in pages for run in wire.parse(wire.WorkflowRuns, page).workflow_runs]
        if runs and all(run.conclusion is not None for run in runs):
            self._runs_ended.add(commit)
        else:
            self._runs_ended.discard(commit)
        return runs

    def saw_runs_end(self, commit: str) -> bool:
        """Whether this pass has read the commit's workflow runs, and all had ended. It asks nothing."""
        return commit in self._runs_ended

    def workflow_run(self, run_id: int) -> WorkflowRun | None:
        found = self._find(wire.WorkflowRun, f"/actions/runs/{run_id}")
        return found.fact() if found else None

    def jobs(self, run: WorkflowRun) -> list[RunJob]:
        """A re-run's own list may lack the jobs that it did not run again, so then every attempt's are read."""
        attempts = {"filter": "all"} if run.attempt > 1 else None
        pages = self._http.pages(f"{self._root}/actions/runs/{run.id}/jobs", attempts)
        jobs = [job for page in pages for job in wire.parse(wire.RunJobs, page).jobs]
        last = {job.name: job.run_attempt for job in sorted(jobs, key=lambda job: job.run_attempt)}
        return [job.fact() for job in jobs if job.run_attempt == last[job.name] or job.conclusion == "success"]

    def annotations(self, check_run: int) -> list[str]:
        """The messages of the first hundred."""
        found = self._find(list[wire.Annotation], f"/check-runs/{check_run}/annotations", {"per_page": 100})
        return [annotation.message for annotation in found or []]

    def artifacts(self, run: int) -> list[Artifact]:
        """Those of every attempt that have not expired, oldest first. A run that was deleted has none."""
        try:
            pages = list(self._http.pages(f"{self._root}/actions/runs/{run}/artifacts"))
        except Refused as refusal:
            if refusal.status in GONE:
                return []
            raise
        listed = {one.id: one for page in pages for one in wire.parse(wire.Artifacts, page).artifacts}
        return [one.fact() for _, one in sorted(listed.items()) if not one.expired]

    def download(self, artifact: int, most_bytes: int) -> bytes | None:
        """An artifact's zip, or None if it is gone or larger than `most_bytes`."""
        try:
            return self._http.download(f"{self._root}/actions/artifacts/{artifact}/zip", most_bytes)
        except Refused as refusal:
            if refusal.status in GONE:
                return None
            raise

    def own_check_runs(self, commit: str, name: str = OWN_CHECK) -> list[wire.CheckRun]:
        runs = self._check_runs(commit, {"filter": "all", "check_name": name, "app_id": self.app_id})
        return [run for run in runs if run.app_id == self.app_id]

    def check_run(self, check_run_id: int) -> wire.CheckRun | None:
        return self._find(wire.CheckRun, f"/check-runs/{check_run_id}")

    def _check_runs(self, commit: str, params: Params) -> list[wire.CheckRun]:
        runs: list[wire.CheckRun] = []
        for page in self._http.pages(f"{self._root}/commits/{commit}/check-runs", params):
            listed = wire.parse(wire.CheckRuns, page)
            runs += listed.check_runs
            _refuse_past(limits.CHECKS, max(listed.total_count, len(runs)), "checks")
        return runs

    def _with_posters(self, commit: str, statuses: list[Check]) -> list[Check]:
        """Find which App posted each status that a rule wants from one App, where its picture does not say.

        An App with no logo has its owner's picture. The full list of statuses names its bot, which has the App's name.
        """
        unknown = {one.id for one in statuses if one.posted_by is None and one.name.casefold() in self._pinned}
        listed = self._list(list[_Status], f"/commits/{commit}/statuses") if unknown else []
        bots = {one.id: one.creator for one in listed if one.id in unknown and one.creator.endswith("[bot]")}
        apps = {bot: self._app_named(bot.removesuffix("[bot]"), commit) for bot in set(bots.values())}
        return [replace(one, posted_by=apps[bots[one.id]]) if one.id in bots else one for one in statuses]

    def _app_named(self, slug: str, commit: str) -> int | None:
        """GitHub hides a private App, but gives it a check suite on each pushed commit if it may write checks."""
        try:
            return wire.parse(wire.Identified, self._http.get(f"/apps/{quoted(slug)}")).id
        except Refused as refusal:
            if refusal.status not in (403, 404):
                raise
        pages = self._http.pages(f"{self._root}/commits/{commit}/check-suites")
        suites = (suite for page in pages for suite in wire.parse(_Suites, page).check_suites)
        return next((suite.app_id for suite in suites if suite.slug == slug), None)


def _refuse_past(limit: int, count: int, what: str) -> None:
    if count > limit:
        raise TooMany(limits.too_many(f"{what} on the commit", limit))


def _refuse_if_shifted(*lists: Sequence[Check]) -> None:
    """A check that begins between two pages goes to the front unseen. All that shows is one listed twice."""
    if any(len({check.id for check in checks}) < len(checks) for checks in lists):
        raise Unavailable("a commit's checks changed while their pages were being read")
