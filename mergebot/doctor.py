"""Gathers the facts for `mergebot doctor`. It writes nothing on GitHub, and leaves the bot's own data alone."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mergebot.actions.drift import outdated
from mergebot.actions.expressions import IS_BUILD
from mergebot.actions.workflows import FOLDER, Scripts
from mergebot.config import Config
from mergebot.diagnosis import rules, setup
from mergebot.diagnosis.ci import Ci, Setting
from mergebot.diagnosis.concurrency import KEY
from mergebot.diagnosis.enforcement import on_enforcement
from mergebot.diagnosis.findings import Cause, Finding, distinct
from mergebot.footprint import Surveyor, has_jobs, pull_request_jobs
from mergebot.git import Git, Mirror, Remote
from mergebot.git.base_config import BaseConfig
from mergebot.git.repository import read_objects
from mergebot.git.trees import read_workflows, text_reader
from mergebot.github import App, Repo
from mergebot.onboarding.coverage import readable, shortfalls
from mergebot.planning.admission import choose_method
from mergebot.planning.facts import RequiredCheck
from mergebot.planning.text import code, printable


class NothingToExamine(Exception):
    pass


@dataclass(frozen=True)
class Diagnosis:
    base: str | None
    findings: list[Finding]
    complete: bool = True  # false if the App may not even read the repository


def examine(
    app: App, name: str, base: str | None, permissions: Mapping[str, tuple[str, str]], events: Sequence[str]
) -> Diagnosis:
    installation = app.installation_on(name)
    if installation is None:
        absent = f"the App is not installed on {name}, or there is no such repository"
        raise NothingToExamine(f"{absent}. Install it at {app.install_url}")
    app.accounts.learn()
    found = [
        *setup.on_installation(installation, allowed=app.accounts.serves(installation.account)),
        *setup.on_permissions(installation, permissions),
        *setup.on_events(installation, events),
    ]
    if installation.suspended or not {"contents", "metadata"} <= installation.permissions.keys():
        return Diagnosis(base, distinct(found), complete=False)
    repository = app.repository(installation.id, name)
    found += [setup.ARCHIVED] if repository.archived else []
    with (
        app.repo(installation.id, repository.id, repository.full_name) as repo,
        tempfile.TemporaryDirectory(prefix="mergebot-doctor-") as folder,
        closing(Mirror(Path(folder, "git"), Remote(repository.clone_url, partial(app.token, installation.id)))) as git,
    ):
        base = repository.default_branch if base is None else base
        empty = base == repository.default_branch and repo.is_empty()
        found += [setup.NO_JOBS] if empty else _of_base(repo, git, base)
    return Diagnosis(base, distinct(found))


def _of_base(repo: Repo, mirror: Mirror, base: str) -> Iterator[Finding]:
    branch = repo.branch(base) if base else None
    if branch is None:
        raise NothingToExamine(f"{repo.facts.full_name} has no branch {base!r}")
    mirror.open()
    tip = mirror.fetch_tip(base)
    configs, ruled, branch_rules = BaseConfig(mirror, tip), repo.rules(base, branch), repo.branch_rules(base)
    wanted = configs.config.method
    on_the_base = list(rules.on_the_base(branch_rules, choose_method(wanted, repo.facts.methods & ruled.methods)))
    yield from setup.on_config(configs.error)
    yield from setup.misnamed_config(lambda path: mirror.read_file(tip, path) is not None)
    yield from (setup.blocking_branch(name) for name in setup.in_the_way(base) if repo.branch(name))
    yield from on_the_base
    yield from rules.unjudged(ruled, on_the_base)
    yield from rules.on_method(wanted, repo.facts, branch_rules)
    yield from rules.on_builds(repo.branch_rules(f"mergebot/{base}/{KEY}", classic=False))
    yield from on_enforcement(ruled, branch_rules, is_default=base == repo.facts.default_branch)
    if not configs.error:  # or the jobs are not known
        yield from of_tree(mirror, tip, configs.config, ruled.required_checks, base, repo.facts.default_branch)


def of_tree(
    git: Git, tip: str, config: Config, required: Sequence[RequiredCheck], base: str, default_branch: str
) -> list[Finding]:
    if not has_jobs(config, required):
        return [setup.NO_JOBS]
    survey = Surveyor(git.read_object, partial(read_objects, git)).survey(git.commit(tip).tree, config, required)
    ignored = () if any(job.inputs for job in config.jobs.values()) else config.ignored  # `inputs` may name those too
    files, jobs, on_pull_request = (
        read_workflows(git, tip),
        list(survey.jobs.values()),
        pull_request_jobs(config, required),
    )
    ci = Ci(files, Setting(base, default_branch, ignored))
    untested = _untested(git, tip, files, config, base)
    return distinct([*ci.findings(jobs, on_pull_request), *untested, *ci.uncovered([*jobs, *on_pull_request])])


def _untested(git: Git, tip: str, files: Mapping[str, bytes], config: Config, base: str) -> Iterator[Finding]:
    """Where a workflow that builds start would pass on them without testing what a pull request tests."""
    texts = {path: content.decode(errors="replace") for path, content in files.items()}
    scripts = Scripts.of(text_reader(git, tip))
    workflows = readable(texts, scripts)
    for file in outdated(config, scripts):
        problem = "This has changed since `mergebot init` wrote the config, so builds no longer narrow it."
        fix = "Run `mergebot init --apply --force`."
        yield Finding(Cause.OUTDATED, f"{FOLDER}/{file}", problem, fix, stalls=False, line=1)
    mendable, gaps = shortfalls(workflows, scripts, base)
    for path, line in mendable:
        problem = "This assumes a pull request or an earlier push, so a build can pass without testing."
        yield Finding(Cause.UNTESTED, path, problem, "`mergebot init --apply` patches it.", line=line)
    for gap in gaps:
        problem = f"A build can pass without the tests of {code(gap.job)}: {printable(gap.note.text)}."
        fix = f"Make it work on a push to `mergebot/**`. If it is no test, give the job `if: ${{{{ !{IS_BUILD} }}}}`."
        yield Finding(Cause.UNTESTED, gap.note.path, problem, fix, line=gap.note.line)
