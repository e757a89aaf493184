"""The branch's required checks on a build. Named in `jobs` or not, each has a veto over the build's passes.

They have no digests, so they make no changes overlap. Take a summary check, `all`, over one job for each package. Two
changes to different packages are still built side by side, and each lands once `all` is green on its own build.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace

from mergebot.planning.ci.failures import causes
from mergebot.planning.ci.verdicts import QUIET, Judgement, Report, Timeouts, judge_build
from mergebot.planning.facts import Check, RequiredCheck
from mergebot.planning.model import Job, Outcome, Result
from mergebot.planning.rule import is_like

_WORST_FIRST = (Outcome.FAILED, Outcome.UNPROVEN, Outcome.INTERRUPTED, Outcome.PENDING)
_REQUIRED = "The branch's required checks must pass on its build too."
_UNREAD = "It changes something that no job reads, so every check on its build must pass."


@dataclass(frozen=True)
class Jobs:
    """All the jobs that bear on one build."""

    planned: Sequence[Job]
    left_out: Sequence[Job] = ()
    on_pull_request: Sequence[Job] = ()  # they have `only: pull_request`
    unread: bool = False  # the build changes something that no job reads, so any check may be the one that tests it

    def excuses(self, check: str) -> bool:
        """Whether the config lets this build skip that check, or some of it."""
        if any(names(job, check) and not job.accept_skipped for job in self.planned):
            return False
        return any(names(job, check) for job in [*self.planned, *self.left_out, *self.on_pull_request])


@dataclass(frozen=True)
class Veto:
    result: Result | None  # None if the required checks have no objection
    deadline: float | None
    checks: Sequence[Job]  # the required ones that were waited for
    on_builds: Mapping[str, bool]  # what this build has shown of which checks report on builds
    by: Job | None = None  # the check whose result it is


def names(job: Job, check: str) -> bool:
    return any(is_like(check, pattern) for pattern in job.patterns)


def required_jobs(required: Sequence[RequiredCheck], jobs: Jobs, report: Report) -> list[Job]:
    """One for each check with a veto that is not judged already, and is not meant for pull requests alone."""
    exempt = {check for job in jobs.on_pull_request for check in report.checks_of(job)}
    found = [Job(check.name, app_id=check.app_id, accept_skipped=True) for check in required]
    if jobs.unread:
        found += [Job(name, accept_skipped=True) for name in report.names]
        found += [Job(run.workflow, workflow=run.workflow) for run in report.runs if not run.conclusion]
    return [
        one
        for one in found
        if not any(names(job, one.name) for job in [*jobs.planned, *jobs.on_pull_request])
        and (one.workflow or exempt.isdisjoint(report.checks_of(one)))
    ]


def judge_required(
    required: Sequence[Job],
    jobs: Jobs,
    report: Report,
    timeouts: Timeouts,
    *,
    to_come: Callable[[Job], bool | None],
    behind: Callable[[Check], Set[Check] | None],
    on_builds: Mapping[str, bool],
    started_at: float,
    now: float,
) -> Veto:
    """`to_come` says whether a workflow will yet make a check, and `behind` what a check needs. None is "unknown".

    Nothing says whether outside CI will report on a build: a licence bot never does. So a check that no build has had
    is waited for once, for `timeouts.start`, and from then on only where it shows.
    """
    shown = [job for job in required if job.workflow or report.checks_of(job)]
    absent = {job: to_come(job) for job in required if job not in shown}
    outside = [
        job
        for job, coming in absent.items()
        if coming is None and on_builds.get(job.name, True) and not any(names(one, job.name) for one in jobs.left_out)
    ]
    awaited = [*shown, *outside, *(job for job, coming in absent.items() if coming)]
    judged = judge_build(awaited, report.with_forced_skips_failed(), timeouts, started_at=started_at, now=now)
    never = {
        job.name
        for job in outside
        if job.name not in on_builds and (result := judged.results[job.name]).outcome is Outcome.UNPROVEN
        if not result.hung
    }
    objectors = [
        job for job in awaited if job.name not in never and not _only_sums_up(job, jobs.planned, report, behind)
    ]
    by = next((job for worst in _WORST_FIRST for job in objectors if judged.results[job.name].outcome is worst), None)
    worst = judged.results[by.name] if by else None
    if worst and worst.outcome is not Outcome.PENDING:
        worst = replace(worst, reason=f"{_UNREAD if jobs.unread else _REQUIRED} {worst.reason}")
    seen = {} if jobs.unread else {job.name: True for job in shown}
    return Veto(worst, judged.deadline, shown, seen | dict.fromkeys(never, False), by)


def _only_sums_up(
    required: Job, planned: Sequence[Job], report: Report, behind: Callable[[Check], Set[Check] | None]
) -> bool:
    """Whether it is a summary check that is red for planned jobs alone. Those jobs answer for that themselves."""
    cause = causes(required, report)
    if not (cause.summed_up and cause.complete):
        return False
    needed = behind(report.failures(required)[0])
    asked = {check for job in planned for check in report.checks_of(job)}
    return asked.issuperset(cause.checks) and (needed is None or needed >= set(cause.checks))


def could_land(judged: Judgement, quarantined: Set[str]) -> set[str]:
    """The jobs whose results could let a change land: the passes, and the failures that a quarantine may waive."""
    return {
        job
        for job, result in judged.results.items()
        if result.outcome is Outcome.PASSED or (result.outcome is Outcome.FAILED and job in quarantined)
    }


def with_veto(judged: Judgement, veto: Veto, quarantined: Set[str]) -> Judgement:
    if veto.result is None:
        return judged
    own_failures = {job for job, result in judged.results.items() if result.outcome is Outcome.FAILED}
    overruled = could_land(judged, quarantined)
    instead = replace(veto.result, vetoed=True)
    if instead.outcome is Outcome.FAILED and own_failures - overruled:
        # The job that failed is the likely cause. The others are built again, and nobody is blamed for them.
        instead = replace(instead, outcome=Outcome.INTERRUPTED)
    return Judgement(judged.results | dict.fromkeys(overruled, instead), judged.deadline).no_later_than(veto.deadline)


@dataclass(frozen=True)
class Expectation:
    """When a pattern such as `ci/test-*` has met all its checks. Outside CI may post each only as it starts."""

    job: Job  # with the name of each check that it must have
    not_before: float = 0.0


def expectation(job: Job, jobs: Jobs, build: Report, heads: Sequence[Report]) -> Expectation:
    """The checks on the pull requests' heads show what is to come. If they cannot, CI must first fall quiet."""
    had = {check.name for head in heads for check in head.checks_of(job) if _ran_outside(check)}
    wanted = sorted(name for name in had if not _is_left_out(name, jobs))
    complete = had and not any(check.conclusion is None for head in heads for check in head.checks_of(job))
    last = max((check.at for check in build.checks_of(job) if not check.of_actions), default=None)
    return Expectation(replace(job, checks=(*job.checks, *wanted)), 0.0 if complete or last is None else last + QUIET)


def _ran_outside(check: Check) -> bool:
    return not check.of_actions and check.conclusion not in ("skipped", "neutral")


def _is_left_out(check: str, jobs: Jobs) -> bool:
    """It is meant for pull requests alone, or it names a package and none that the plan has."""

    def is_for_a_package_of(some: Iterable[Job]) -> bool:
        return any(job.package and re.search(rf"(?<![^\W_]){re.escape(job.package)}(?![^\W_])", check) for job in some)

    if any(names(job, check) for job in jobs.on_pull_request):
        return True
    sharing = [job for job in jobs.left_out if names(job, check)]
    return is_for_a_package_of(sharing) and not is_for_a_package_of(jobs.planned)
