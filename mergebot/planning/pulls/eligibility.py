"""What a pull request still lacks before it may take a place in the queue."""

import re
from collections.abc import Iterable, Mapping, Sequence, Set

from mergebot.planning.building.verdicts import Report
from mergebot.planning.facts import PullRequest, Repository, Reviews, Rules
from mergebot.planning.model import Job, Method, Outcome, Result
from mergebot.planning.text import code, counted, listed

_COPILOT = ("copilot", "copilot-swe-agent[bot]")
_OWN_OBSTACLE = re.compile(
    r"It is a draft|Changes are requested|It needs \d+ more|GitHub still requires|It has \d+ unresolved|Required checks"
)


def obstacles(pull: PullRequest, rules: Rules, reviews: Reviews, checks: Mapping[str, Outcome]) -> list[str]:
    """One sentence for each thing that the pull request waits for. `checks` are those that it must pass itself."""
    draft = ["It is a draft."] if pull.draft else []
    return [*draft, *_review_obstacles(pull, rules, reviews), *_check_obstacles(checks)]


def waits_for_itself(reason: str) -> bool:
    """Whether a waiting change's reason begins with one of `obstacles`, which a landing on the base does not lift."""
    return bool(_OWN_OBSTACLE.match(reason))


def _review_obstacles(pull: PullRequest, rules: Rules, reviews: Reviews) -> Iterable[str]:
    # The approval of whoever asked Copilot does not count, and only GitHub's decision knows who that was.
    spare = int(rules.approvals > 0 and reviews.decision is None and pull.author.casefold() in _COPILOT)
    if rules.requires_review and reviews.changes_requested_by:
        yield f"Changes are requested by {listed(sorted(reviews.changes_requested_by))}."
    elif (lacking := rules.approvals + spare - len(reviews.approved_by)) > 0:
        yield f"It needs {counted(lacking, 'more approving review')} from someone with write access."
    elif reviews.decision == "CHANGES_REQUESTED":
        yield "Changes are requested by a reviewer."
    elif reviews.decision != "APPROVED" and (reviews.decision or not _passes_undecided(rules, reviews)):
        yield "GitHub still requires a review: of a code owner, say, or of the latest push."
    if rules.resolved_threads and reviews.unresolved_threads:
        yield f"It has {counted(reviews.unresolved_threads, 'unresolved conversation')}."


def _passes_undecided(rules: Rules, reviews: Reviews) -> bool:
    """No decision is no approval. Who is in a team, or pushed last, is left to GitHub only if it will enforce that."""
    approvers = {f"@{login.casefold()}" for login in reviews.approved_by}
    github_will_judge = bool(approvers) and not rules.may_skip_reviews
    return (github_will_judge or not rules.last_push_approval) and all(
        owners & approvers or (github_will_judge and any("/" in one or not one.startswith("@") for one in owners))
        for owners in reviews.owners
    )


def outcomes_on(jobs: Sequence[Job], *reports: Report) -> dict[str, Outcome]:
    """Each job is judged by the first report that has its checks. Of two jobs with one name, both must pass."""
    outcomes: dict[str, Outcome] = {}
    for job in jobs:
        result = next(filter(None, (report.result(job) for report in reports)), Result())
        if outcomes.get(job.name, Outcome.PASSED) is Outcome.PASSED:
            outcomes[job.name] = result.outcome
    return outcomes


def may_be_elsewhere(jobs: Sequence[Job], head: Report) -> bool:
    """Whether some job has not passed on the head, and nothing that runs there seems likely to change that."""
    results = [head.result(job) for job in jobs]
    if any(result and result.outcome is Outcome.PENDING for result in results):
        return False
    running = any(not check.conclusion and check.app_id for check in head.checks) or any(
        not run.conclusion for run in head.runs
    )
    return not running and not all(result and result.outcome is Outcome.PASSED for result in results)


def _check_obstacles(outcomes: Mapping[str, Outcome]) -> Iterable[str]:
    # Which checks are missing and which are running is left unsaid, or each step of CI would cost an edit.
    red = [name for name, outcome in outcomes.items() if outcome not in (Outcome.PASSED, Outcome.PENDING)]
    if red:
        yield f"Required checks did not pass on the pull request: {listed(red)}."
    elif Outcome.PENDING in outcomes.values():
        yield f"Required checks have yet to pass on the pull request: {listed(outcomes, most=50)}."


def choose_method(wanted: Method | None, repository: Repository, rules: Rules) -> Method | None:
    """The configured method, or else the first that is allowed. None if there is no such method."""
    allowed = repository.methods & rules.methods
    return next((method for method in ([wanted] if wanted else Method) if method in allowed), None)


def broken_config(error: str) -> str:
    problems = "".join(f"\n- {code(line)}" for line in error.splitlines()[:20])
    return f"The config on the base is broken. Only a pull request that repairs it can land.\n{problems}"


def standstill(
    *, paused: str, clash: str, rules: Rules, method: Method | None, wanted: Method | None, has_jobs: bool
) -> str:
    """Why nothing at all can land on this base, or an empty string."""
    if paused:
        return f"The queue is paused. {paused}"
    if clash:
        return f"The branch {code(clash)} is in the way of the branches that builds need. Rename or delete it."
    if rules.closed_because:
        return rules.closed_because
    if method is None:
        which = f"The {code(wanted)} method is not" if wanted else "No merge method is"
        return f"{which} allowed here. Change `method` in `.github/mergebot.yml`, or the repository's settings."
    if not has_jobs:
        return (
            "There is no job to test it with, so nothing can land. Make a check required on the base branch, "
            "or name one in `.github/mergebot.yml` there: `jobs: {test: {}}`."
        )
    return ""


def priority(labels: Set[str], ranked: Sequence[str]) -> int:
    """0 for an ordinary change, and more the earlier one of its (case-folded) labels comes in `ranked`."""
    return max((len(ranked) - rank for rank, label in enumerate(ranked) if label.casefold() in labels), default=0)
