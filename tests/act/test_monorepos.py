import os
from collections import defaultdict
from pathlib import Path

import pytest
from click.testing import CliRunner

from mergebot.cli import main
from tests.acceptance.shell import commit, git, wait_until
from tests.act.monorepos import MONOREPOS
from tests.act.site import Project, build_every_change, serving


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("github")) as settings:
        yield settings


def adopted(kind, settings, http, folder, on="pull_request", more=None):
    """A monorepo after `init --apply`, with `more` files than usual."""
    clone, ran = folder / f"{kind}-{folder.name[-20:]}", folder / "ran"
    ran.mkdir()
    # Each run has a home of its own, where Go would compile its library again and rustup would find no toolchain.
    env = {
        "RAN": str(ran),
        "GOCACHE": str(Path.home() / ".cache/go-build"),
        "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")),
        "npm_config_update_notifier": "false",
    }
    git(folder, "init", "--quiet", "--initial-branch=main", clone)
    commit(clone, "Start", MONOREPOS[kind].files(env, on) | (more or {}))
    said = CliRunner().invoke(main, ["init", "--apply", "--repo", str(clone)], catch_exceptions=False)
    assert said.exit_code == 0, said.output
    build_every_change(clone)
    commit(clone, "Adopt the queue", {})
    return Project(settings, http, clone)


def packages_tested(project):
    """By commit."""
    found = defaultdict(set)
    for file in (project.clone.parent / "ran").iterdir():
        sha, name = file.name.split("-")
        found[sha].add(name)
    return found


@pytest.mark.parametrize("kind", MONOREPOS)
def test_builds_test_only_their_packages_and_still_catch_an_undeclared_import(kind, settings, http, tmp_path):
    monorepo, project = MONOREPOS[kind], adopted(kind, settings, http, tmp_path)
    changes = {"cat": monorepo.number("cat", 2), "ant": monorepo.number("ant", 2), "bee": monorepo.prying}
    cat, ant, bee = pulls = [project.propose(*change) for change in changes.items()]
    assert [project.verdicts(pull) for pull in pulls] == [{"success"}] * 3
    assert list(packages_tested(project).values()) == [{"ant", "bee", "cat"}] * 3

    def builds():
        return sorted(sorted(packages_tested(project)[run["head_sha"]]) for run in project.runs(event="push"))

    project.enqueue(cat)
    wait_until(lambda: project.runs(event="push"))  # or the two could share a build
    project.enqueue(bee)
    assert [project.fate(cat), project.fate(bee)] == ["landed", "landed"]
    assert builds() == [["bee"], ["cat"]]

    project.enqueue(ant)
    assert project.fate(ant) == "ejected"
    assert project.runs(event="push", status="failure")
    assert sum("cat" in tested for tested in builds()) == 1


@pytest.mark.parametrize("kind", MONOREPOS)
def test_a_planted_missed_input_is_reported_and_then_covered(kind, settings, http, tmp_path):
    monorepo = MONOREPOS[kind]
    project = adopted(kind, settings, http, tmp_path, "{pull_request: , push: {branches: [main]}}", monorepo.snooping)

    def tested_for(pull):
        """What its build tested, once it has landed."""
        project.enqueue(pull)
        assert project.fate(pull) == "landed"
        builds = (run for run in project.runs(event="push") if run["head_branch"] != "main")
        build = next(run for run in builds if pull["head"]["sha"] in run["head_commit"]["message"])
        return packages_tested(project)[build["head_sha"]]

    def comments():
        return [comment["body"] for comment in project.api(f"GET issues/{planted['number']}/comments")]

    planted = project.propose("plant", {f"{monorepo.cat}/stop": ""})
    assert tested_for(planted) == {"cat"}

    wait_until(comments, 150)
    assert "**A missed input.**" in comments()[0]
    assert "bee" in comments()[0]

    git(project.clone, "checkout", "--quiet", "main")
    git(project.clone, "pull", "--quiet", project.url, "main")
    git(project.clone, "mv", f"{monorepo.cat}/stop", f"{monorepo.cat}/go")
    assert "bee" in tested_for(project.propose("fix", {}))
