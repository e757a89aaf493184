"""When a pattern such as `ci/test-*` has met all the checks that it stands for.

A run of GitHub Actions says when it has ended. Outside CI does not, and may post each check only as it starts.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from mergebot.planning.building.verdicts import QUIET, Report
from mergebot.planning.building.vetoes import Jobs, names
from mergebot.planning.facts import Check
from mergebot.planning.model import Job


@dataclass(frozen=True)
class Expectation:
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
