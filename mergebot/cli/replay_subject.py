"""What `mergebot replay` is to simulate: a workload's file, or a clone's history under the best config at hand."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from mergebot.cli.checkout import checkout
from mergebot.cli.config import read_config_file
from mergebot.cli.errors import BadInput, reported
from mergebot.config import CONFIG_PATH, Config, ConfigError, JobConfig, read_config
from mergebot.config.policy import policy_of
from mergebot.footprint import Surveyor, has_jobs
from mergebot.git import Git
from mergebot.git.repository import read_objects
from mergebot.onboarding import OnboardingError, propose, read_project, work_tree
from mergebot.planning.model import Method
from mergebot.planning.scheduler import Policy
from mergebot.replay.modelling import (
    USUAL_COMMITS,
    Assumptions,
    Ingredient,
    ingredients,
    last_commits,
    model_workload,
    own_runs_ingredient,
    read_changes,
    with_own_runs,
)
from mergebot.replay.workload import MOST_RUNNERS, Workload, WorkloadError, read_workload


@dataclass(frozen=True)
class Subject:
    title: str
    workload: Workload
    policy: Policy
    ingredients: Sequence[Ingredient] = ()
    root: Path | None = None  # of the clone


def from_file(file: Path, runners: int | None) -> Subject:
    workload = read_workload(file)
    workload = workload.model_copy(update={"runners": runners or workload.runners})
    return Subject(workload.repository or file.name, workload, Policy(runners=workload.runners))


def from_clone(
    repo: Path,
    last: int | None,
    config_file: Path | None,
    runners: int | None,
    assumed: Assumptions,
    progress: Callable[[int, int], None],
) -> Subject:
    with checkout(repo) as git:
        try:
            commits = last_commits(git, last, usual=USUAL_COMMITS)
        except WorkloadError as error:
            raise BadInput(f"{repo}: {error}") from None
        tree = _work_tree(repo)
        with reported(ConfigError, OSError):
            config, jobs = _config(git, tree, config_file)
        changes = read_changes(git, commits, config, progress, Surveyor(git.read_object, partial(read_objects, git)))
        root = tree or git.git_dir
    source = "given" if runners else "config" if "runners" in config.model_fields_set else "default"
    workload = model_workload(root.name, changes, runners or min(config.runners, MOST_RUNNERS), assumed)
    workload = with_own_runs(workload, {job for change in changes for job in change.reused}, assumed.seed)
    told = [jobs, *ingredients(changes, assumed), own_runs_ingredient(workload)]
    told.append(Ingredient("Runners", source, f"{workload.runners} (--runners)"))
    return Subject(workload.repository, workload, replayed_policy(config, workload.runners), told, root)


def replayed_policy(config: Config, runners: int) -> Policy:
    one_by_one = config.method in (Method.SQUASH, Method.REBASE) and not config.batches.through_merge_api
    batch = 1 if one_by_one else config.batches.size
    return replace(policy_of(config, batch=batch), runners=runners)


def _work_tree(repo: Path) -> Path | None:
    try:
        return work_tree(repo)
    except OnboardingError:
        return None


def _config(git: Git, tree: Path | None, file: Path | None) -> tuple[Config, Ingredient]:
    if file:
        return _with_jobs(read_config_file(file), str(file))
    if tree and (tree / CONFIG_PATH).is_file():
        return _with_jobs(read_config((tree / CONFIG_PATH).read_bytes()), CONFIG_PATH)
    if (committed := git.read_file("HEAD", CONFIG_PATH)) is not None:
        return _with_jobs(read_config(committed), CONFIG_PATH)
    if tree and (proposal := propose(read_project(tree, git))).jobs:
        config = read_config(proposal.config.encode(errors="replace"), "the config that `mergebot init` proposes")
        return config, Ingredient("Jobs", "guessed", "there is no config, so those that mergebot init would propose")
    if Surveyor(git.read_object, partial(read_objects, git)).layout(git.commit("HEAD").tree, Config()).packages:
        config = read_config(b'jobs: {"{package}": {each: package, reuse_pull_request: true}}')
        return config, Ingredient("Jobs", "guessed", "there is no config, so one for each package")
    config = read_config(b"jobs: {CI: {reuse_pull_request: true}}")
    return config, Ingredient("Jobs", "guessed", "there is no config and no package, so one that reads every file")


def _with_jobs(config: Config, name: str) -> tuple[Config, Ingredient]:
    if has_jobs(config, ()):
        return config, Ingredient("Jobs", "config", f"those of {name}")
    told = Ingredient("Jobs", "guessed", f"{name} names none, so one job stands for the required checks")
    return config.model_copy(update={"jobs": {"CI": JobConfig()}}), told
