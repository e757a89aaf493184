"""`mergebot demo --repo`: a real project's last commits, sent through the queue again."""

from dataclasses import dataclass
from pathlib import Path

from mergebot.testing.demo.errors import DemoFailed, UnusableProject, require, tail
from mergebot.testing.demo.maintainer import GitFailed, PullRequest, git
from mergebot.testing.demo.stage import CiJob, Stage, set_stage

JOB = "test"
_WAIVER = "/mergebot waive The demo runs one command, and none of the project's workflows."
_EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"


@dataclass(frozen=True)
class Commit:
    sha: str
    tree: str
    subject: str


def replay_history(project: Path, last: int, command: str, *, keep_open: bool = False, port: int = 0) -> None:
    """Open a pull request for each of the last first-parent commits, land them, and compare the trees."""
    project = project.resolve()
    base_tree, commits = _read_history(project, last)
    with set_stage(keep_open=keep_open, port=port) as stage:
        checkout = stage.maintainer.checkout
        git(checkout, "fetch", "--quiet", "--no-tags", f"--depth={last + 1}", str(project), "HEAD")
        stage.bot.start()
        stage.show_the_way()
        head = git(checkout, "commit-tree", base_tree, "-m", "Start here")
        stage.maintainer.push(head, "main")
        _require_the_job(stage)
        stage.start_ci(CiJob(JOB, command), runners=2)

        stage.display.heading(f"The last {last} of {project.name}'s commits, as pull requests")
        for commit in commits:
            # Each is stacked on the one before, which it may need. The original message might tell CI to skip it.
            head = git(checkout, "commit-tree", commit.tree, "-p", head, "-m", f"Replay {commit.sha}")
            stage.maintainer.open(commit.subject[:200] or commit.sha, head)
        _land_all(stage, stage.maintainer.pull_requests)

        stage.audit()
        ours, theirs = stage.tree("main"), commits[-1].tree
        require(ours == theirs, f"main ended on tree {ours}, but the project's is {theirs}.")
        stage.say(f"main ends on tree {ours}, the project's own.", "green")


def _read_history(project: Path, last: int) -> tuple[str, list[Commit]]:
    """The tree to start from, and the commits that follow it, oldest first."""
    try:
        object_format = git(project, "rev-parse", "--show-object-format")
        if git(project, "rev-parse", "--show-prefix"):
            raise UnusableProject(f"{project} is inside a git repository, but is not its top directory.")
        if not git(project, "rev-list", "--max-count=1", "--ignore-missing", "HEAD", "--"):
            raise UnusableProject(f"{project} has no commits on its current branch.")
        log = git(project, "log", "--first-parent", "--no-show-signature", f"-{last + 1}", "--format=%H %T %s", "--")
    except GitFailed as error:
        raise UnusableProject(f"{project} cannot be read as a git repository ({error}).") from error
    if object_format != "sha1":
        raise UnusableProject(f"{project} uses {object_format} object names, and the sandbox only SHA-1.")
    commits = [Commit(line[:40], line[41:81], line[82:]) for line in reversed(log.split("\n"))]
    if len(commits) < last:
        raise UnusableProject(f"{project} has too few first-parent commits for --last {last}: {len(commits)}.")
    return commits[0].tree if len(commits) > last else _EMPTY_TREE, commits[-last:]


def _require_the_job(stage: Stage) -> None:
    """Name the job in a ruleset, since a config file would change the project's tree."""
    checks = {"required_status_checks": [{"context": JOB}], "strict_required_status_checks_policy": False}
    app = {"actor_type": "Integration", "actor_id": int(stage.sandbox.env["MERGEBOT_APP_ID"]), "bypass_mode": "always"}
    stage.maintainer.call(
        "POST",
        "rulesets",
        name="Tests must pass",
        target="branch",
        enforcement="active",
        conditions={"ref_name": {"include": ["refs/heads/main"], "exclude": []}},
        rules=[{"type": "required_status_checks", "parameters": checks}],
        bypass_actors=[app],
    )


def _land_all(stage: Stage, pulls: list[PullRequest]) -> None:
    """Real histories hold commits that fail their tests. Those reach main inside the next one that passes."""
    queued, reviewer = [], stage.sandbox.add_user("reviewer", "write")
    for pull in pulls:
        if _passes_alone(stage, pull):
            stage.maintainer.approve(pull, token=reviewer)  # in case it changes the control plane
            stage.maintainer.call("POST", f"issues/{pull.number}/comments", body=_WAIVER)
            stage.enqueue(pull)
            queued.append(pull)
        elif pull is pulls[-1]:
            job = stage.maintainer.check_runs(pull.head)[JOB]
            output = tail(stage.sandbox.directory / "logs" / f"{job['id']}.log")
            raise DemoFailed(f"The test command fails on the project's last commit, so that cannot land:\n{output}")
        else:
            stage.say(f"{pull} fails its own tests, and is left for a later change to carry: {pull.title}", "yellow")
    stage.expect_landed(*queued)
    stage.wait_for("every pull request to show as merged", lambda: all(pull.merged for pull in pulls))


def _passes_alone(stage: Stage, pull: PullRequest) -> bool:
    stage.wait_for(f"CI on {pull}", lambda: pull.own_ci)
    return pull.own_ci == "success"
