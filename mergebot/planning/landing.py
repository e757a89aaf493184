"""What to do when GitHub refuses to land a proven change."""

import re
from collections import Counter
from collections.abc import Container, Sequence

from mergebot.planning.model import Build, Digests, Outcome, Result
from mergebot.planning.scheduler.suspicion import MOST_INTERRUPTIONS

MOST_UNANSWERED = 3
NEEDS_ACCESS = "The App needs write access to Contents, and to Workflows if the change edits one."

# How often to try after refusals that pass by themselves: GitHub's records lag behind a moved branch or a fresh check.
# The bot has made the merge itself, so "not mergeable" means that GitHub is still working that out.
_TRIES = {
    re.compile(r"branch was modified|is not mergeable|try the merge again", re.IGNORECASE): 8,
    re.compile(r"branch is out of date|\b(is|are|\d) (expected|pending|queued)|in progress", re.IGNORECASE): 5,
}


def retry_delay(refusals: Sequence[str]) -> float | None:
    """How long to wait after the merge API's refusals of one change, or None to give up."""
    if not refusals:
        return 0
    tries = next((tries for words, tries in _TRIES.items() if words.search(refusals[-1])), 1)
    return 2 ** (len(refusals) - 1) if len(refusals) < tries else None


def advice_on(refusal: str) -> str:
    """From GitHub's words alone."""
    if "not accessible by integration" in refusal or "workflow" in refusal:
        return NEEDS_ACCESS
    if re.search("expected|up to date|out of date", refusal):
        return "If the branch requires pull requests to be up to date, switch that off: the queue replaces it."
    return ""


# What to do for a tip that an interrupted batch has left without proof.


def setback(lacks: Digests, builds: Sequence[Build], retries: int, run_once: Container[str] = ()) -> Result | None:
    """The result after which there is no use in building the tip again."""
    allowed = {Outcome.FAILED: retries, Outcome.UNPROVEN: 0}
    for job, digest in sorted(lacks.items()):
        seen: Counter[Outcome] = Counter()
        for result in (build.result(job) for build in builds if build.plan.get(job) == digest):
            seen[result.outcome] += result.outcome is not Outcome.PENDING
            if seen[result.outcome] > (0 if job in run_once else allowed.get(result.outcome, MOST_INTERRUPTIONS - 1)):
                return result
    return None


def under_way(build: Build, lacks: Digests) -> set[str]:
    """The lacking jobs that this build may yet prove."""
    planned = {job for job, digest in lacks.items() if build.open and build.plan.get(job) == digest}
    return {job for job in planned if build.result(job).outcome is Outcome.PENDING}
