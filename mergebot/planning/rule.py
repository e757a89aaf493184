"""The landing rule. It is the only thing that can let a tree land.

A tree may land only if every job whose digest it changes has passing, unexpired evidence for the new digest.
A change to something that no job reads, and that is not ignored, counts as changing the fallback jobs' digests.
The one exception is a failure that the base's config has put in quarantine.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from glob import escape
from hashlib import sha256

from mergebot.planning.model import Build, Digests, Evidence, Exemption, Job, Outcome, Quarantine, Survey

Latest = Mapping[str, Evidence]
"""The evidence that stands for each digest."""


def standing(history: Sequence[Evidence]) -> Evidence:
    """Of one digest's evidence, oldest first. One failure after a pass is a flake. A second outranks the pass."""
    flake = len(history) > 1 and history[-2].passed and not (history[-1].passed or history[-1].final)
    return history[-2] if flake else history[-1]


def is_like(name: str, pattern: str) -> bool:
    """Only `*` is special, since names are full of brackets."""
    return fnmatchcase(name, "*".join(map(escape, pattern.split("*"))))


def in_force(quarantine: Sequence[Quarantine], job: str, now: float) -> list[Quarantine]:
    return [entry for entry in quarantine if now < entry.until and entry.job in (None, job)]


def exemption(job: str, tests: Sequence[str], quarantine: Sequence[Quarantine], now: float) -> Exemption | None:
    """`tests` are all those that failed, or none if that is not known for certain."""
    entries = in_force(quarantine, job, now)
    if whole_job := [entry.until for entry in entries if entry.job and entry.test is None]:
        return Exemption(max(whole_job))
    ends = [[entry.until for entry in entries if entry.test and is_like(test, entry.test)] for test in tests]
    return Exemption(min(map(max, ends)), tuple(tests)) if ends and all(ends) else None


def with_exemption(found: Evidence, quarantine: Sequence[Quarantine], now: float) -> Evidence:
    waived = None if found.passed else exemption(found.job, found.tests if found.tests_whole else (), quarantine, now)
    return replace(found, passed=True, exemption=waived) if waived else found


def footprint(before: Survey, after: Survey) -> dict[str, str]:
    """The jobs that a change needs, each with the digest to prove. It is empty only if all that changed is ignored."""
    moved = {job: digest for job, digest in after.digests.items() if before.digests.get(job) != digest}
    old, new = before.fallback, after.fallback
    if new is None:
        return moved
    if old is None or old.unread != new.unread or before.digests.keys() - after.digests.keys():
        return {**moved, **new.digests}
    # An edit to a lock file can lie outside every slice.
    return moved if moved or old.whole == new.whole else dict(new.digests)


def widened(survey: Survey, jobs: Collection[str]) -> Survey:
    """These jobs have missed an input, so their digests cover the whole tree, ignored files too."""

    def widen(digests: Digests) -> Digests:
        wide = {job: f"{digests[job]} {survey.tree}".encode() for job in jobs if job in digests}
        return {**digests, **{job: f"sha256:{sha256(text).hexdigest()}" for job, text in wide.items()}}

    fallback = survey.fallback and replace(survey.fallback, digests=widen(survey.fallback.digests))
    return replace(survey, digests=widen(survey.digests), fallback=fallback) if jobs else survey


def proof(job: Job, digest: str, evidence: Latest, now: float) -> Evidence | None:
    found = evidence.get(digest)
    return found if found and found.passed and now < found.at + job.expires else None


def prove(base: Survey, tree: Survey, evidence: Latest, now: float) -> tuple[Evidence, ...] | None:
    """The evidence on which `tree` may land on `base`, or None if it may not."""
    if not tree.jobs:
        return None  # with no job at all, every tree would pass untested
    proofs = []
    for job, digest in sorted(footprint(base, tree).items()):
        found = proof(tree.jobs[job], digest, evidence, now)
        if found is None:
            return None
        proofs.append(found)
    return tuple(proofs)


def as_exempted(build: Build, evidence: Latest) -> Build:
    """As the scheduler is told of it: while a failure is in quarantine, nobody is suspected of it."""
    waived = {
        job: replace(result, outcome=Outcome.PASSED)
        for job, result in build.results.items()
        if result.outcome is Outcome.FAILED and (found := evidence.get(build.plan[job])) and found.exemption
    }
    return replace(build, results={**build.results, **waived})
