import subprocess
import sys

import pytest

from mergebot.pipeline.steps import load_step
from mergebot.pipeline.worktree.selection import Selection
from tests.acceptance.shell import ENVIRONMENT, commit, git
from tests.steps.project import COPY


def digest(project):
    return load_step("step", project.root).digest({})


@pytest.mark.parametrize(
    "edit",
    [
        "echo x >> src/a",
        "touch src/new",
        "touch src/ignored",
        "chmod +x src/a",
        "rm src/a",
        "ln -sf a src/link",
        "echo x >> far",
    ],
)
def test_any_edit_of_an_input_changes_the_digest(project, edit):
    project.write(".gitignore", "ignored")
    project.write("far", "behind a link")
    (project.root / "src/link").symlink_to("../far")
    project.commit()
    before = digest(project)

    subprocess.run(edit, shell=True, cwd=project.root, check=True)

    assert digest(project) != before


def test_a_shallow_clone_and_a_plain_copy_share_a_result(project):
    copy = project.elsewhere()
    project.commit()
    git(project.outside, "clone", "--quiet", "--depth=1", project.root.as_uri(), "shallow")
    project.root = project.outside / "shallow"

    project.run(folder="src")
    copy.write("README", "not an input")
    copy.run(folder="src")

    assert (copy.runs, copy.read("dist/out")) == (1, "one")


def test_an_edit_inside_a_submodule_counts(project):
    git(project.outside, "init", "--quiet", "library")
    commit(project.outside / "library", "Start", {"code": "one"})
    project.commit()
    git(project.root, "-c", "protocol.file.allow=always", "submodule", "--quiet", "add", "../library", "src/library")
    before = digest(project)

    project.write("src/library/code", "two")

    assert digest(project) != before


def test_declared_variables_count_and_are_kept_secret(project):
    project.define(**COPY, env="TOKEN")

    said = [project.run(TOKEN=value, OTHER=str(n)) for n, value in enumerate([None, "", "hunter2", "hunter2"])]

    assert project.runs == 3
    assert "hunter2" not in "".join(said)
    assert not any(b"hunter2" in path.read_bytes() for path in project.outside.rglob("*") if path.is_file())


def test_a_step_without_inputs_reads_the_whole_tree_but_not_its_outputs_or_store(project):
    project.define(COPY["run"], outputs="dist/")
    project.store = project.root / ".store"
    project.run()
    project.run()
    assert project.runs == 1

    project.write("anything", "new")
    project.run()
    assert project.runs == 2


def test_ignored_by_products_are_not_inputs_until_someone_edits_them(project):
    project.write(".gitignore", "*.o")
    project.define("date +%N > src/a.o; mkdir -p src/__pycache__; date +%N > src/__pycache__/a", inputs="src")
    project.commit()
    project.run()
    project.run()
    assert project.runs == 1

    project.write("src/a.o", "patched")
    project.run()
    assert project.runs == 2


@pytest.mark.parametrize("edit", ["echo two > src/a", "touch src/b", "cp src/a ../a; rm src/a; cp ../a src/a"])
def test_inputs_that_change_during_the_run_are_not_published(project, edit):
    project.define(**COPY | {"run": f"sleep 0.02; {edit}; {COPY['run']}"})

    assert "inputs changed while the step ran: src/" in project.run()
    assert not list(project.store.rglob("*.json"))


def test_a_glob_takes_a_whole_folder_and_only_folders_that_may_match_are_opened():
    selection = Selection(["src", "!src/old", "*.sh", "src/old/keep"])
    paths = ["src/a/b", "src/old/a", "src/old/keep", "go.sh", "docs/go.sh", "src/.git/config"]

    assert [path for path in paths if path in selection] == ["src/a/b", "src/old/keep", "go.sh"]
    assert list(filter(selection.reaches, ["src", "src/old", "src/old/x", "docs", "src/.git"])) == ["src", "src/old"]


def test_an_unknown_step_is_named(project):
    project.write(".github/mergebot.yml", "steps: {steps: {run: 'true'}}")

    assert 'no step "step"; did you mean "steps"?' in project.run(status=2)


def test_the_recipe_holds_still_since_stores_are_keyed_by_it(project, monkeypatch):
    monkeypatch.setattr("platform.system", lambda: "Linux")
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    known = "sha256:e56e2c62986425d9db70e1d6642250f683a1874f7c9eaa20517cf569ac7a8a2a"
    assert digest(project) == known

    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    assert digest(project) != known


def test_a_hit_imports_nothing_heavy(project):
    project.run()
    command = [sys.executable, "-X", "importtime", "-m", "mergebot", "run", "step", "--store", project.store]

    said = subprocess.run(command, cwd=project.root, env=ENVIRONMENT | project.environment, capture_output=True).stderr

    assert b"restored" in said
    assert not set(said.split()) & {b"networkx", b"httpx", b"rich", b"sqlalchemy", b"mergebot.footprint.model"}


def test_a_misspelt_input_is_named(project):
    project.define(**COPY | {"inputs": ["scr/**", "src/a", "!src/b"]})

    assert "check their spelling: scr/**\n" in project.run()


@pytest.mark.parametrize("inputs", ["library", "src"])
def test_tracked_node_modules_count_in_a_submodule_and_behind_a_link(project, inputs):
    project.define("true", inputs=inputs)
    project.write("library/node_modules/code", "one")
    (project.root / "src/link").symlink_to("../library")
    git(project.root / "library", "init", "--quiet")
    commit(project.root / "library", "Start", {"node_modules/code": "one"})
    project.commit()
    before = digest(project)

    project.write("library/node_modules/code", "two")

    assert digest(project) != before


def test_a_project_inside_an_ignored_folder_still_reads_its_own_folder_of_that_name(project):
    git(project.outside, "init", "--quiet")
    (project.outside / ".gitignore").write_text("/src/")
    project.define("true")
    project = project.elsewhere("src/inner")
    before = digest(project)

    project.write("src/a", "two")

    assert digest(project) != before


def test_what_an_input_command_prints_counts_and_explain_names_each_change(project):
    keys = {"run": "git describe --tags > version", "outputs": "version", "inputs": "src", "env": "MODE"}
    project.define(**keys, input_commands=["git describe --tags", "cat ../tool >&2"])
    (project.outside / "tool").write_text("1")
    project.commit()
    git(project.root, "tag", "v1")
    assert "miss: the store has no result" in project.run("--explain")
    assert "hit: " in project.run("--explain")

    git(project.root, "tag", "--annotate", "--message", "Release", "v2")
    assert "the output of `git describe --tags` changed" in project.run("--explain")
    assert project.read("version") == "v2\n"

    (project.outside / "tool").write_text("2")
    project.write("src/b", "new")
    said = project.run("--explain", MODE="fast")
    assert all(words in said for words in ("`cat ../tool >&2` changed", "src/b is new", "the variable MODE changed"))

    (project.outside / "tool").unlink()
    assert "`cat ../tool >&2` failed with status 1" in project.run(status=2)


def test_a_result_is_not_stored_if_an_input_command_changed_its_answer_meanwhile(project):
    project.define("echo 2 > ../tool", inputs="src", input_commands="cat ../tool")
    (project.outside / "tool").write_text("1")

    assert "inputs changed while the step ran: the output of `cat ../tool`" in project.run()


def test_force_runs_the_step_and_replaces_its_result(project):
    project.define(**COPY | {"run": "mkdir -p dist; wc -l < ../runs > dist/out"})
    project.run()
    project.run("--force")
    other = project.elsewhere()

    assert "restored" in other.run()
    assert other.read("dist/out").strip() == "2"
