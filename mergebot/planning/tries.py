"""`/mergebot try`: which head it covers, what it has to build, when it gets runners, and what it reports."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from mergebot.planning.authorisation import Sighting, seen_before_and_unmoved
from mergebot.planning.ci.experience import Experience
from mergebot.planning.facts import PullRequest
from mergebot.planning.model import Build, Digests, Evidence, Outcome, Result, Survey
from mergebot.planning.rule import Latest, proof
from mergebot.planning.scheduler import Policy
from mergebot.planning.scheduler.runners import Costs, Fleet, Running
from mergebot.planning.text import abbreviated, code, link

FORK_NEEDS_APPROVAL = (
    "It changes the setup of CI or merging from a fork, and builds see the repository's secrets. Someone with write "
    "access who is not its author has to approve this commit first."
)
_MOST_LINES = 50
_ROUNDING = 1e-6


def was_seen(pull: PullRequest, sightings: Sequence[Sighting], *, committed_at: float, at: float) -> bool:
    """Whether someone who commented at this time had this head before them. A comment names none."""
    if (seen := seen_before_and_unmoved(pull.head, at, sightings)) or pull.from_fork:
        return seen
    # Whoever can push to a branch of this repository could have asked too, so only a sign of a later push counts.
    return committed_at <= at and not any(one.at > at and (one.pushed or one.head != pull.head) for one in sightings)


@dataclass(frozen=True)
class Line:
    """What a report says of one job."""

    text: str
    sound: bool


@dataclass
class Needs:
    jobs: dict[str, str] = field(default_factory=dict)  # to be built, each with its digest
    known: list[Line] = field(default_factory=list)


def needs(
    wanted: Digests, tree: Survey, evidence: Latest, failures: Mapping[str, int], policy: Policy, now: float
) -> Needs:
    """`failures` counts those of each digest. A try is no way to run a failing job until it passes."""
    found = Needs()
    for job, digest in sorted(wanted.items()):
        last = evidence.get(digest)
        if passed := proof(tree.jobs[job], digest, evidence, now):
            found.known.append(
                _recalled(passed, "failed earlier, and is waived" if passed.exemption else "passed earlier")
            )
        elif last and now < last.at + tree.jobs[job].expires and (last.final or failures[digest] > policy.retries):
            found.known.append(_recalled(last, "has already failed on the same code"))
        elif step := policy.unverified.get(job):
            text = f"{code(job)} was left out: its step {code(step)} changes things outside CI, and is not verified."
            found.known.append(Line(text, sound=False))
        else:
            found.jobs[job] = digest
    return found


def _recalled(evidence: Evidence, what: str) -> Line:
    return Line(f"{code(evidence.job)} {link(what, evidence.run[:500]) or what}.", evidence.passed)


class Room:
    """The runners that the queue has no use for just now."""

    def __init__(self, builds: Sequence[Build], experience: Experience, runners: int, now: float) -> None:
        self._costs = Costs(experience, runners)
        running = [Running(build, self._costs, now) for build in builds]
        self._size, self._free = runners, Fleet(runners, running).free

    def take(self, jobs: Sequence[str]) -> bool:
        """Whether they fit. More jobs than there are runners fit only where nothing else runs."""
        wanted = min(self._costs.runners_for(jobs), self._size)
        if fits := wanted <= self._free + _ROUNDING:
            self._free -= wanted
        return fits


def share_of(policy: Policy) -> Policy:
    """Tries stop at half of the queue's budget, so that the rest is there for queued changes."""
    return replace(policy, retries_per_queue=-(-policy.retries_per_queue // 2))


def account_of(login: str) -> str:
    """Whom a try is charged to. It is no login, so that someone's tries never spend their queued changes' retries."""
    return f"tries of {login}"


def line_for(job: str, result: Result) -> Line:
    what = {Outcome.PASSED: "passed", Outcome.FAILED: "failed"}.get(result.outcome)
    if what is None:
        return Line(f"{result.reason[:1000]} {link('See the run.', result.url[:500])}".strip(), sound=False)
    return Line(f"{code(job)} {link(what, result.url[:500]) or what}.", result.outcome is Outcome.PASSED)


def report(head: str, base: str, tip: str, lines: Sequence[Line], build_url: str = "") -> str:
    verdict = "passed" if all(line.sound for line in lines) else "did not pass"
    built = link("See the build.", build_url) if build_url else "Nothing had to be built."
    shown = [line.text for line in sorted(lines, key=lambda line: line.sound)[:_MOST_LINES]]
    shown += [f"and {len(lines) - _MOST_LINES} more"] if len(lines) > _MOST_LINES else []
    jobs = "\n".join(f"- {text}" for text in shown) or "It changes nothing that CI reads."
    tried = f"commit {abbreviated(head)} on {code(base)} at {abbreviated(tip)}"
    return f"**The try {verdict}**, for {tried}. {built}\n\n{jobs}"


def stopped(head: str, why: str) -> str:
    return f"**The try has no result**, for commit {abbreviated(head)}. {why}"
