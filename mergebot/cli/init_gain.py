"""What a repository would gain from the config and the patch that `init` proposes, judged by its recent commits."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

from mergebot.cli.progress import showing_progress
from mergebot.cli.replay_subject import replayed_policy
from mergebot.config import Config, read_config
from mergebot.footprint import Surveyor
from mergebot.git.repository import Git, read_objects
from mergebot.onboarding import Proposal
from mergebot.onboarding.costs import CiJob, Members
from mergebot.planning.text import counted, printable
from mergebot.replay.comparison import SimulationFault, compare
from mergebot.replay.modelling import Assumptions, PastChange, last_commits, model_workload, read_changes
from mergebot.replay.workload import WorkloadError

_COMMITS = 100
"""Recent commits on which `init` measures the gain. Older ones are not read."""
_FEWEST_TO_REPLAY = 20
"""Fewest commits that `init` replays. With fewer it gives no saving."""
_JOB_MINUTES, _CHANGES_AN_HOUR, _BUSIEST = 8.0, 10.0, 0.8
_NEARLY_ALL = 0.95
"""Share of the CI jobs that builds may run on average. From there on, `init` says that the repository gains nothing."""
_MOST_COMMITS = 0.5
_MOST_LISTED = 5
"""Costly whole-tree jobs that `init` names. Cheaper ones are left out."""


@dataclass(frozen=True)
class Costly:
    workflow: str  # the name of the workflow's file
    job: str  # the job's id
    share: float  # its part of `share_of_ci`
    why: str  # why it is not narrowed
    remedy: str  # what would narrow it


@dataclass(frozen=True)
class Saving:
    """As a share of what a train takes. It is negative if mergebot takes more."""

    wait: float
    ci_minutes: float


@dataclass(frozen=True)
class Gain:
    commits: int = 0  # how many recent commits the figures are means of
    share: float | None = None  # the share of the config's jobs that a commit needs, from 0 to 1, or null
    share_of_ci: float | None = None  # the share of the workflows' jobs that its build would run, or null
    gains: bool | None = None  # false if builds would run nearly all of CI, or null
    saving: Saving | None = None  # the share of a train's `wait` and `ci_minutes` that a replay saves, or null
    costliest: Sequence[Costly] = ()  # the whole-tree jobs that cost most
    unmeasured: str | None = None  # why there are no figures, or null


def measure(git: Git, proposal: Proposal) -> Gain:
    if not proposal.ci_jobs or git.find("HEAD^{commit}") is None:
        return Gain(unmeasured="there are no jobs for builds, or no commits")
    count = int(git.run("rev-list", "--first-parent", "--min-parents=1", f"-{_COMMITS}", "--count", "HEAD", "--"))
    if not count:
        return Gain(unmeasured="this clone has only one commit")
    try:
        commits = last_commits(git, count, usual=count)
    except WorkloadError as error:
        return Gain(unmeasured=str(error))
    config = read_config(proposal.config.encode(errors="replace"))
    surveyor = Surveyor(git.read_object, partial(read_objects, git))
    with showing_progress("Reading commits") as progress:
        changes = read_changes(git, commits, config, progress, surveyor)
    today = surveyor.survey(commits[-1].tree, config).jobs
    members: Members = {
        entry: {name for name, job in today.items() if entry.replace("{package}", job.package or "{package}") == name}
        for entry in config.jobs
        if "{package}" in entry
    }
    plans = [set(change.affects) for change in changes]
    needs = [(job, fmean(job.need(plan, members) for plan in plans)) for job in proposal.ci_jobs]
    total = sum(job.weight for job in proposal.ci_jobs)
    share = sum(job.weight * need for job, need in needs) / total
    return Gain(
        commits=count,
        share=round(fmean(len(plan & today.keys()) for plan in plans) / max(len(today), 1), 4),
        share_of_ci=round(share, 4),
        gains=share < _NEARLY_ALL,
        saving=_saving(changes, proposal.ci_jobs, members, config) if count >= _FEWEST_TO_REPLAY else None,
        costliest=_costliest(needs, total),
    )


def _costliest(needs: Sequence[tuple[CiJob, float]], total: float) -> list[Costly]:
    costs: dict[tuple[str, str, str, str], float] = defaultdict(float)
    for job, need in needs:
        if not (job.each or job.one_package) and need >= _MOST_COMMITS:
            costs[job.workflow, job.job, job.obstacle.why, job.obstacle.remedy] += job.weight * need / total
    ranked = Counter(costs).most_common(_MOST_LISTED)
    return [Costly(workflow, job, round(cost, 4), why, remedy) for (workflow, job, why, remedy), cost in ranked]


def _saving(changes: Sequence[PastChange], jobs: Sequence[CiJob], members: Members, config: Config) -> Saving | None:
    """Each of the config's jobs takes the same time, except that the packages of one command share that time."""
    minutes: dict[str, float] = defaultdict(lambda: _JOB_MINUTES)
    for packages in (members.get(job.each, ()) for job in jobs):
        minutes.update((name, _JOB_MINUTES / len(packages)) for name in packages)
    # With too few runners to keep up, a train's backlog grows without end, and any saving would look huge.
    busy = fmean(sum(minutes[name] for name in change.affects) for change in changes) * _CHANGES_AN_HOUR / 60
    runners = max(config.runners, math.ceil(busy / _BUSIEST))
    try:
        workload = model_workload("", changes, runners, Assumptions(rate=_CHANGES_AN_HOUR))
        workload = workload.model_copy(update={"job_minutes": {job: minutes[job] for job in workload.job_minutes}})
        with showing_progress("Simulating") as progress:
            found = compare(workload, replayed_policy(config, runners), 1, progress)
    except (WorkloadError, SimulationFault):
        return None

    def saved(figure: str) -> float:
        ours, train = found.ours.figures[figure], found.train.figures[figure]
        return round(1 - (ours or 0) / train, 2) if train else 0

    return Saving(saved("mean_wait"), saved("ci_minutes"))


def as_text(gain: Gain) -> Iterator[str]:
    if gain.share is None:
        yield f"\nThe gain was not measured: {gain.unmeasured}."
        return
    yield f"\nOver the last {counted(gain.commits, 'commit')}, a change needs {gain.share:.0%} of the config's jobs."
    yield f"Its build would run {gain.share_of_ci:.0%} of the CI jobs."
    if not gain.gains:
        yield "This repository gains nothing from footprints as it stands: nearly every change needs every job."
    if saving := gain.saving:
        wait, ci = (f"{abs(one):.0%} {'more' if one < 0 else 'less'}" for one in (saving.wait, saving.ci_minutes))
        yield f"Replayed with modelled timings against a plain train of the same jobs: {wait} waiting, {ci} CI time."
    if gain.costliest:
        yield "The whole-tree jobs that cost most, each with its part of that share:"
    for one in gain.costliest:
        yield printable(f"  {one.share:4.0%}  `{one.job}` of {one.workflow}: {one.why}. {one.remedy}.")
