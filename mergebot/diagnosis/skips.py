"""Which jobs a build's message may tell its workflows to skip.

The guards were written for the workflows and the config as they once were. Where either has since moved on, the skip
is withheld, and more runs.
"""

from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache

from mergebot.actions.expressions import BUILD, holds
from mergebot.actions.guards import names_in
from mergebot.actions.naming import check_name, overlaps
from mergebot.actions.workflows import Scripts, Unreadable, Workflow, WorkflowJob, read_workflow, with_called
from mergebot.planning.commit_messages import SKIP
from mergebot.planning.model import Job


def skips(files: Mapping[str, bytes], jobs: Collection[Job], planned: Collection[Job]) -> list[str]:
    """Of the names that the workflows ask about, those of jobs, or of whole `each` entries, that the plan lacks."""
    if not any(SKIP.encode() in content for content in files.values()):
        return []
    workflows = {path: one for path, content in files.items() if (one := _read(path, content))}
    asked, withheld = set(), set()
    for root in workflows.values():
        family = list(with_called(root, workflows))
        names = {name for one in family for job in one.jobs.values() for name in _asked_by(job)}
        asked |= names
        withheld |= {name for job in root.jobs.values() for name in _outgrown(job, root)}
        if any(names.isdisjoint(_names(job)) and _relies_on(job, root) for job in planned):
            withheld |= names
    # `contains` ignores letter case.
    wanted = {name.casefold() for name in (*withheld, *(name for job in planned for name in _names(job)))}
    return sorted(
        name for name in asked & {name for job in jobs for name in _names(job)} if name.casefold() not in wanted
    )


@lru_cache(maxsize=256)
def _read(path: str, content: bytes) -> Workflow | None:
    try:
        return read_workflow(path, content.decode(errors="replace"), Scripts())
    except Unreadable:
        return None


def _names(job: Job) -> list[str]:
    return [job.name, *filter(None, [job.each])]


def _guarding(job: WorkflowJob) -> list[str]:
    return names_in(job.node["if"].text)


def _asked_by(job: WorkflowJob) -> list[str]:
    rows = job.node["strategy"]["matrix"]["exclude"].scalars()
    return [*_guarding(job), *(name for row in rows for name in names_in(row.text))]


def _relies_on(job: Job, root: Workflow) -> bool:
    """Whether a skip in this workflow could leave the job without its proof."""
    if job.workflow:
        return job.workflow == root.file and bool(job.checks or not job.accept_skipped)
    made = (check_name(one, BUILD) + (" / *" if one.calls else "") for one in root.jobs.values() if _asked_by(one))
    return any(overlaps(pattern, name) for name in made for pattern in job.patterns)


def _outgrown(job: WorkflowJob, workflow: Workflow) -> Iterator[str]:
    """The names whose skip would take with it a job, or a leg of a matrix, that was added after the guards."""
    matrix = job.node["strategy"]["matrix"]
    rows = [(axis, one.text) for row in matrix["exclude"].items for axis, one in row.fields.items() if SKIP in one.text]
    if rows:
        legs = [f"&& '{value}' ||" for value in matrix[rows[0][0]].texts]
        if not all(any(leg in row for _, row in rows) for leg in legs):
            yield from _guarding(job)
        # A row counts on the other legs to keep the matrix from being empty, and `include` would bring its leg back.
        if matrix["include"] or not all(any(leg in row for leg in legs) for _, row in rows):
            yield from _asked_by(job)
    if not _guarding(job) and holds(job.condition, BUILD) is not False:
        yield from (name for need in workflow.needed_by(job) for name in _guarding(need))
