import json
import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from mergebot.cli import main
from tests.footprint.test_inputs import SHOP

CONFIG = 'ignore: [docs/**]\njobs: {"test {package}": {each: package}}\n'


def git(folder, *args):
    environment = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    command = ["git", "-c", "user.name=A", "-c", "user.email=a@example.com", *args]
    return subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True, text=True).stdout


def commit(folder, files):
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(content)
    git(folder, "add", "--all")
    git(folder, "commit", "-m", "change")


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """Main has changed `web` since its branches left it."""
    folder = tmp_path_factory.mktemp("clone")
    git(folder, "init", "--initial-branch=main")
    commit(folder, SHOP | {".github/mergebot.yml": CONFIG})
    for branch, files in {
        "core": {"packages/core/index.js": "new"},
        "clash": {"packages/web/index.js": "theirs"},
        "sly": {".github/mergebot.yml": 'ignore: ["**"]', "\x1b[2J": ""},
        "main": {"packages/web/index.js": "ours"},
    }.items():
        git(folder, "checkout", "-B", branch, "main")
        commit(folder, files)
    return folder


def run(repo, *args):
    return CliRunner().invoke(main, [*map(str, args), "--repo", str(repo)], catch_exceptions=False)


def test_footprint_says_why_and_leaves_nothing_behind(clone):
    objects = git(clone, "count-objects")
    assert run(clone, "footprint", "main", "core").output.splitlines() == [
        "Changed files: 1",
        "Packages: 2",
        "  api   package api -> package core: packages/core/index.js",
        "  core  package core: packages/core/index.js",
        "Jobs: 2",
        "  test api   package api -> package core: packages/core/index.js",
        "  test core  package core: packages/core/index.js",
    ]
    assert git(clone, "count-objects") == objects


def test_a_conflict_falls_back_on_the_merge_base(clone):
    found = json.loads(run(clone, "footprint", "main", "clash", "--json").stdout)
    assert (found["packages"], found["jobs"]) == (["web"], ["test web"])
    assert found["warnings"] == ["They conflict in packages/web/index.js, so HEAD is compared with the merge base."]


def test_the_config_comes_from_the_base_and_names_cannot_steer_the_terminal(clone):
    assert (
        "  test web   unclaimed paths: \\x1b[2J, .github/mergebot.yml" in run(clone, "footprint", "main", "sly").output
    )


def test_with_no_jobs_packages_are_still_listed(clone):
    arguments = "footprint", "main", "core", "--config", os.devnull
    found = json.loads(run(clone, *arguments, "--json").stdout)
    assert (found["packages"], found["jobs"]) == (["api", "core"], [])
    assert "--check" in run(clone, *arguments).stderr
    assert "  unit  the whole tree: packages/core/index.js" in run(clone, *arguments, "--check", "unit").stdout


def test_any_kind_of_clone_gives_the_same_answers(clone, tmp_path):
    git(clone, "clone", "--bare", ".", tmp_path / "bare")
    git(clone, "worktree", "add", "--detach", tmp_path / "linked", "main")
    for arguments in ("digest", "main"), ("footprint", "main", "core"):
        expected = run(clone, *arguments).stdout
        assert "test api" in expected
        for place in clone / "packages/api", tmp_path / "bare", tmp_path / "linked":
            assert run(place, *arguments).stdout == expected


def test_digests_do_not_depend_on_the_hash_seed(clone):
    command = [sys.executable, "-m", "mergebot", "digest", "--json"]
    other = subprocess.run(command, cwd=clone, env=os.environ | {"PYTHONHASHSEED": "1"}, capture_output=True)
    assert json.loads(other.stdout) == json.loads(run(clone, "digest", "main", "--json").stdout)


def test_bad_input_is_named(clone, tmp_path):
    (tmp_path / "bad.yml").write_text("jbos: {}")
    for result, complaint in [
        (run(tmp_path, "digest"), "is not in a git repository"),
        (run(tmp_path / "gone", "digest"), "is not a folder"),
        (run(clone, "footprint", "mian"), "mian is not a commit"),
        (run(clone, "digest", "--config", tmp_path / "gone.yml"), "cannot read"),
        (run(clone, "digest", "--config", tmp_path / "bad.yml"), "jbos"),
    ]:
        assert (result.exit_code, complaint in result.stderr) == (2, True), result.output
