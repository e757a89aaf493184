"""What CI did on one of the gate's builds."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from mergebot.planning.building.verdicts import QUIET, Report, Timeouts
from mergebot.planning.facts import Check, CommitChecks, WorkflowRun


@dataclass(frozen=True)
class Sample:
    runs: Mapping[str, WorkflowRun]  # by workflow; skipped ones are left out
    conclusions: Mapping[str, str]  # of each of those runs, of their jobs, and of other CI's checks
    passed: bool
    unfinished: bool  # something was cancelled, or ran out of time

    @property
    def url(self) -> str:
        worst = min(self.runs.values(), key=lambda run: run.conclusion == "success", default=None)
        return worst.url if worst else ""


def sample(
    reported: CommitChecks,
    branch: str,
    workflows: Collection[str],
    timeouts: Timeouts,
    *,
    everything: bool,
    started_at: float,
    now: float,
) -> Sample | float:
    """What these workflows did on the push to `branch`, or when to look again. `everything` adds all other CI."""
    own = [run for run in reported.runs if (run.event, run.branch) == ("push", branch)]
    foreign = {run.suite_id for run in reported.runs if run not in own} - {None}
    report = Report(CommitChecks(tuple(one for one in reported.checks if one.suite_id not in foreign), tuple(own)))
    runs = {run.workflow: run for run in report.runs if everything or run.workflow in workflows}
    suites = {run.suite_id: name for name, run in runs.items() if run.suite_id is not None}
    checks = [check for check in report.checks if everything or check.suite_id in suites]
    items: list[Check | WorkflowRun] = [*runs.values(), *checks]
    absent = not items or not runs.keys() >= set(workflows)
    if any(item.conclusion is None for item in items) or (absent and report.busy):
        deadline = started_at + timeouts.finish
    elif absent:
        deadline = started_at + timeouts.start
    else:
        deadline = max((check.at + QUIET for check in checks if check.suite_id not in suites), default=now)
    if now < (deadline := min(deadline, started_at + timeouts.finish)):
        return deadline
    ran = {name: run for name, run in runs.items() if run.conclusion != "skipped"}
    conclusions = {name: run.conclusion or "unfinished" for name, run in ran.items()}
    for check in checks:
        workflow = suites.get(check.suite_id or 0)
        if workflow is None or workflow in ran:
            conclusions[f"{workflow} / {check.name}" if workflow else check.name] = check.conclusion or "unfinished"
    # A run speaks for its jobs: one may fail under `continue-on-error`, or be cancelled by another's failure.
    ends = {run.conclusion for run in ran.values()} | {one.conclusion for one in checks if one.suite_id not in suites}
    return Sample(
        ran, conclusions, ends <= {"success", "neutral", "skipped"}, bool(ends & {None, "cancelled", "stale"})
    )
