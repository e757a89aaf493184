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
