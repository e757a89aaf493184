"""Whose digests a lock file's entries are in, besides those of the members that resolve to them."""

import pytest

from mergebot.config import read_config
from tests.footprint.support import crate, project
from tests.footprint.test_inputs import EACH, npm_lock


def cargo_lock(clap="1", serde="1"):
    local = {"cli": ["clap"], "a": ["serde"], "b": []}
    entries = [f'name = "{name}"\nversion = "1"\ndependencies = {needs}' for name, needs in local.items()]
    published = {"clap": clap, "serde": serde}
    entries += (f'name = "{name}"\nversion = "{version}"\nsource = "registry"' for name, version in published.items())
    return "\n[[package]]\n".join(["version = 4", *entries])


CRATES = {
    "Cargo.toml": crate("cli", '[workspace]\nmembers = ["a", "b"]'),
    "Cargo.lock": cargo_lock(),
    "a/Cargo.toml": crate("a"),
    "b/Cargo.toml": crate("b"),
    "py/pyproject.toml": project("py"),
}


def test_a_root_crates_entries_are_in_every_slice(repo):
    assert repo.affected(CRATES, EACH, {"Cargo.lock": cargo_lock(clap="2")}) == {"a", "b", "py"}


def test_a_package_outside_a_workspace_reads_only_the_slices_that_it_reaches(repo):
    edit = {"Cargo.lock": cargo_lock(serde="2")}
    assert repo.affected(CRATES, EACH, edit) == {"a"}
    assert repo.affected(CRATES, EACH + "packages: {py: {needs: a}}", edit) == {"a", "py"}
    assert repo.affected(CRATES, EACH + "  audit: {inputs: docs/**}", edit) == {"a", "audit"}


def test_a_lock_file_of_no_known_workspace_counts_whole(repo):
    files = {"package.json": "{", "package-lock.json": npm_lock("1"), "py/pyproject.toml": project("py")}
    assert repo.affected(files, EACH, {"package-lock.json": npm_lock("2")}) == {"py"}


def test_a_package_that_is_locked_but_no_member_has_its_slice(repo):
    files = CRATES | {"Cargo.toml": crate("cli", '[workspace]\nmembers = ["b"]\nexclude = ["a"]')}
    assert repo.affected(files, EACH, {"Cargo.lock": cargo_lock(serde="2")}) == {"a"}


@pytest.mark.parametrize(
    ("directive", "jobs"),
    [
        ("require x.io/log v1.10.0", {"a", "b"}),
        ("require x.io/log v1.9.1-0.20300101000000-abcdef", {"a", "b"}),
        ("replace x.io/log => x.io/fork v1.0.0", {"a", "b"}),
        ("require x.io/log v1.9.0", {"a"}),
        ("require x.io/log v1.9.0-rc.1", {"a"}),
        ("require x.io/other v2.0.0+incompatible", {"a"}),
    ],
)
def test_a_go_workspace_builds_every_module_with_the_highest_version(repo, directive, jobs):
    modules = {"a/go.mod": "module a\n", "b/go.mod": "module b\nrequire x.io/log v1.9.0", "c/go.mod": "module c"}
    workspace, edit = modules | {"go.work": "use (\n./a\n./b\n./c\n)"}, {"a/go.mod": f"module a\n{directive}"}
    assert repo.affected(workspace, EACH, edit) == jobs
    assert repo.affected(workspace | edit, EACH, {"a/a.go": ""}) == repo.affected(modules, EACH, edit) == {"a"}

    trees, released = repo.trees(workspace, workspace | edit), repo.new_surveyor(format=1)
    assert list(released.explain(*trees, read_config(EACH.encode())).jobs) == ["a"]


def classic_yarn(ms="1", tool="1", more=""):
    return (
        "# yarn lockfile v1\n\n"
        f'"@s/debug@^1", "@s/debug@^1.1"{more}:\n  version "1"\n  dependencies:\n    ms "^1"\n\n'
        f'ms@^1:\n  version "{ms}"\n\nms@^2:\n  version "2"\n\ntool@*:\n  version "{tool}"\n'
    )


def later_yarn(ms="1", tool="1", more=""):
    members = {".": "tool: '*'", "a": "'@s/debug': 'npm:^1'", "b": "ms: 'npm:^2'", "c": "a: '*'"}
    return (
        f"__metadata: {{version: 8}}\n'@s/debug@npm:^1{more}': {{dependencies: {{ms: 'npm:^1'}}}}\n"
        f"ms@npm:^1: {{version: {ms}}}\nms@npm:^2: {{}}\n"
        f"tool@npm:*: {{}}\ntool@patch:tool#builtin: {{version: {tool}}}\n"
    ) + "".join(
        f"{name}@workspace:{name}: {{resolution: '{name}@workspace:{name}', dependencies: {{{needs}}}}}\n"
        for name, needs in members.items()
    )


def poetry(ms="1", tool="1", more=""):
    entries = [("a", "1", "Debug = '*'"), ("debug", "1", "M_S = '*'\nwin = '*'"), ("m-s", ms, ""), ("tool", tool, "")]
    packages = (f"[[package]]\nname = '{n}'\nversion = '{v}'\n[package.dependencies]\n{d}\n" for n, v, d in entries)
    return "".join(packages) + f"[metadata]\nlock-version = '2.1'\ncontent-hash = '{more}'"


YARN = {
    "package.json": '{"workspaces": ["*"], "devDependencies": {"tool": "*"}}',
    "a/package.json": '{"name": "a", "dependencies": {"@s/debug": "^1"}}',
    "b/package.json": '{"name": "b", "dependencies": {"ms": "^2"}}',
    "c/package.json": '{"name": "c", "dependencies": {"a": "*"}}',
}
POETRY = {
    "pyproject.toml": '[tool.poetry]\ndependencies.a.path = "a"\ngroup.dev.dependencies.tool = "*"',
    "a/pyproject.toml": project("a", "debug"),
    "b/pyproject.toml": project("b"),
    "c/pyproject.toml": project("c", "a"),
}


@pytest.mark.parametrize(
    ("files", "name", "lock"),
    [(YARN, "yarn.lock", classic_yarn), (YARN, "yarn.lock", later_yarn), (POETRY, "poetry.lock", poetry)],
)
def test_yarn_and_poetry_are_sliced_but_not_for_an_old_certificate(repo, files, name, lock):
    files, config = files | {name: lock()}, read_config(EACH.encode())
    assert repo.affected(files, EACH, {name: lock(ms="1.1")}) == {"a", "c"}
    assert repo.affected(files, EACH, {name: lock(ms="1.1", more=", @s/debug@^1.2")}) == {"a", "c"}
    assert repo.affected(files, EACH, {name: lock(tool="2")}) == {"a", "b", "c"}
    assert repo.affected(files, EACH, {name: f"<<<<<<< ours\n{lock()}"}) == {"a", "b", "c"}

    released = repo.new_surveyor(format=1)
    before, after = (released.survey(tree, config).digests for tree in repo.trees(files, files | {name: lock(ms="3")}))
    assert before["b"] != after["b"]


def test_a_member_of_a_nested_workspace_reads_the_outer_lock_file(repo):
    inner = {"b/package.json": '{"name": "b", "workspaces": ["d"]}', "b/d/package.json": '{"name": "d"}'}
    assert "d" in repo.affected(YARN | inner | {"yarn.lock": later_yarn()}, EACH, {"yarn.lock": later_yarn(ms="3")})
