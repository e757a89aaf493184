"""What a clone can tell of a workload: the order of its changes, and their footprints."""

from collections.abc import Callable, Set
from dataclasses import dataclass
from functools import partial

from mergebot.config import Config
from mergebot.footprint import Surveyor
from mergebot.git import Commit, Git
from mergebot.git.bulk import read_objects
from mergebot.planning.model import Survey
from mergebot.planning.rule import footprint
from mergebot.planning.text import counted
from mergebot.replay.reading import WorkloadError


@dataclass(frozen=True)
class PastChange:
    commit: str
    subject: str
    time: int
    affects: tuple[str, ...]


def last_commits(git: Git, count: int | None, *, usual: int) -> list[Commit]:
    """Of HEAD's first parents, oldest first. With no `count`, the `usual` number, or all that there are."""
    if git.attempt("config", "--get-regexp", r"^(remote\..*\.promisor|extensions\.partialclone)$").stdout:
        raise WorkloadError("this is a partial clone, and reading its history would fetch into it: use a full clone")
    if git.find("HEAD^{commit}") is None:
        raise WorkloadError("nothing is committed on this branch yet, so there is no history to replay")
    listed = git.run("rev-list", "--first-parent", "--reverse", f"--max-count={count or usual}", "HEAD", "--")
    commits = [git.commit(sha) for sha in listed.split()]
    # The commit at the edge of a shallow clone still names its parent.
    if commits[0].parents and git.find(commits[0].parents[0]) is None:
        raise WorkloadError(
            f"this is a shallow clone, with the history of only {counted(len(commits) - 1, 'change')}: "
            "run `git fetch --unshallow`, or ask for fewer with --last"
        )
    if count and len(commits) < count:
        raise WorkloadError(
            f"HEAD has only {counted(len(commits), 'commit')} on its first-parent history, and --last asks for {count}"
        )
    return commits


def read_changes(
    git: Git, commits: list[Commit], config: Config, progress: Callable[[int, int], None]
) -> list[PastChange]:
    surveyor = Surveyor(git.read_object, partial(read_objects, git))

    def packages(commit: Commit, survey: Survey) -> Set[str | None]:
        matters = any(job.package for job in survey.jobs.values())
        return set(surveyor.layout(commit.tree, config).packages) if matters else set()

    progress(0, len(commits))
    today = packages(commits[-1], surveyor.survey(commits[-1].tree, config))
    parents = commits[0].parents
    before = surveyor.survey(git.commit(parents[0]).tree, config) if parents else Survey("", {}, {})
    changes = []
    for commit in commits:
        after = surveyor.survey(commit.tree, config)
        # A job whose package is missing reads the whole tree. But before its package was written, there was no job.
        unwritten = today - packages(commit, after)
        affects = tuple(sorted(job for job in footprint(before, after) if after.jobs[job].package not in unwritten))
        changes.append(PastChange(commit.sha, _subject(git, commit), commit.time, affects))
        before = after
        progress(len(changes), len(commits))
    return changes


def _subject(git: Git, commit: Commit) -> str:
    return git.read_object(commit.sha).partition(b"\n\n")[2].partition(b"\n")[0].decode(errors="replace").strip()
