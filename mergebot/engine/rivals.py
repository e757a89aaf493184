"""Naming the other pull request, when a change conflicts with one or fails only together with one.

This adds words and decides nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from mergebot.engine.base import Base
from mergebot.engine.context import Context
from mergebot.planning.certificate import Certificate
from mergebot.planning.ci.verdicts import Report
from mergebot.planning.model import Build, Change, Conflict, Job, Outcome
from mergebot.planning.reasons import Ejection, Reason
from mergebot.planning.scheduler import Place, Standing
from mergebot.store import entries, landings
from mergebot.store.tables import EntryRow

_MOST_LANDINGS = 50
"""Recent landings that are searched for what an ejected change clashes with. Older ones are not named."""
_MOST_COMMITS = 5_000
_OUT_OF_LINE = (Standing.SUSPECT, Standing.BASE_FAILS, Standing.NO_RETRIES, Standing.HELD_UP, Standing.CONFLICTS)


@dataclass(frozen=True)
class _Landed:
    number: int
    before: str
    after: str
    certificate: Certificate


def with_conflicts(
    places: Sequence[Place], before: Sequence[Place], changes: Sequence[Change], base: Base
) -> list[Place]:
    """Each place that conflicts gets the first change ahead with which it does. That is looked for only once."""
    by_number, known = {one.number: one for one in changes}, {one.number: one.conflicts_with for one in before}
    ahead: list[int] = []
    found = []
    for place in places:
        if place.standing is Standing.CONFLICTS:
            own, rival = by_number[place.number], known.get(place.number)
            clashing = (other for other in ahead if isinstance(base.preview((by_number[other], own)), Conflict))
            place = replace(place, conflicts_with=rival if rival in ahead else next(clashing, None))
        elif place.standing not in _OUT_OF_LINE:
            ahead.append(place.number)
        found.append(place)
    return found


def of_a_conflict(context: Context, base: Base, change: Change, reason: Reason) -> Reason:
    """Adds the landings that changed the files in which it conflicts with the base."""
    conflict = base.merge(base.tip, change.head)
    if not isinstance(conflict, Conflict) or not conflict.paths:
        return reason
    others = []
    for landed in _lacked_by(context, base, change):
        changed = base.changed_files(*(context.mirror.commit(one).tree for one in (landed.before, landed.after)))
        if any(path in changed or any(one.startswith(f"{path}/") for one in changed) for path in conflict.paths):
            others.append(landed.number)
    return reason.and_also(Ejection.CONFLICTS_WITH(others=others)) if others else reason


def of_a_failure(context: Context, base: Base, entry: EntryRow, job: Job, build: Build) -> list[Reason]:
    """Names the landings that the failed build held, that the job reads, and that the change's own branch lacks."""
    held = [
        landed
        for landed in _lacked_by(context, base, Change(entry.number, entry.head, after=entry.ties.after))
        if landed.number in build.changes or landed.certificate.at <= (build.started_at or 0)
        if any(proof.job == job.name for proof in landed.certificate.jobs)
    ]
    if not held:
        return []
    # Its own CI may have run on a merge with the older ones.
    seen = (one.at for one in entries.sightings(context.journal, entry.number) if one.head == entry.head)
    pushed_at = min(seen, default=entry.labelled_at)
    newer, alone = [one for one in held if one.certificate.at >= pushed_at], None
    with context.isolated(f"#{entry.number}"):
        alone = Report.of_head(context.repo.checks(entry.head)).result(job)
    if alone and alone.outcome is Outcome.PASSED:
        return [Ejection.FAILS_WITH(others=[one.number for one in newer or held])]
    if not newer or (alone and alone.outcome is Outcome.FAILED):
        return []
    return [Ejection.TESTED_WITH(others=[one.number for one in newer])]


def _lacked_by(context: Context, base: Base, change: Change) -> list[_Landed]:
    """The latest landings that its branch does not have, newest first. Its own dependencies are no rivals."""
    rows = landings.latest(context.journal, _MOST_LANDINGS)
    lacked = set(context.mirror.walk(base.tip, [change.head], f"--max-count={_MOST_COMMITS}")) if rows else set()
    found: dict[int, _Landed] = {}
    for certificate in (Certificate.model_validate(row.certificate) for row in rows):
        members = [(one.pull_request, one.commit) for one in certificate.members or [certificate] if one.commit]
        parents = [certificate.parent, *(commit for _, commit in members)]
        for before, (number, commit) in reversed([*zip(parents, members, strict=False)]):
            if commit in lacked and number not in (change.number, *change.after) and context.mirror.find(before):
                found.setdefault(number, _Landed(number, before, commit, certificate))
    return list(found.values())
