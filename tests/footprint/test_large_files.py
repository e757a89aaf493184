"""A file too large to parse widens a footprint, and says why."""

import json
import tracemalloc

import pytest

from mergebot.actions.workflows import Scripts, Unreadable, read_workflow
from mergebot.config import Config
from mergebot.footprint import Surveyor
from mergebot.git.repository import read_objects
from mergebot.git.trees import read_workflows, text_reader
from tests.ecosystems.test_doubts import TREES

PADDING = " " * 2**22
JOBS = 'jobs: {test: {package: app}, other: {inputs: "**"}}'


@pytest.mark.parametrize(("kind", "path"), [(kind, path) for kind, files in TREES.items() for path in files])
def test_a_manifest_past_the_limit_loses_no_dependency_and_is_still_read_for_an_old_certificate(repo, kind, path):
    files = TREES[kind] | {path: TREES[kind][path] + PADDING}
    [tree] = repo.trees(files)

    old, new = (Surveyor(repo.git.read_object, format=format).warnings(tree, Config()) for format in (1, 2))

    assert (old, f"{path}: it is larger than 4 MiB" in new) == ([], True)
    assert "test" in repo.affected(files, JOBS, {"core/data": "new"})


def test_the_scripts_of_a_manifest_past_the_limit_are_not_parsed():
    manifest = json.dumps({"scripts": {"test": "jest"}})

    assert Scripts.of(lambda _: manifest).package == {"test": "jest"}
    assert Scripts.of(lambda _: manifest + PADDING).package == {}


@pytest.mark.parametrize("others", [0, 60])  # with many, files are read in bulk
def test_a_large_manifest_is_never_in_memory(repo, others):
    files = {f"pkgs/{name}/package.json": json.dumps({"name": f"p{name}"}) for name in range(others)}
    [tree] = repo.trees(files | {"package.json": '{"workspaces": ["pkgs/*"]}' + 6 * PADDING})

    tracemalloc.start()
    try:
        warnings = repo.surveyor.warnings(tree, Config())
        scripts = Scripts.of(text_reader(repo.git, tree))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert "package.json: it is larger than 4 MiB" in warnings
    assert scripts.package == {}
    assert peak < 4 * len(PADDING)


def test_what_follows_a_file_that_was_cut_is_read_whole(repo):
    [tree] = repo.trees({"a": "123456", "b": "123", "c": "1234", "d": "12"})
    oids = [repo.git.find(f"{tree}:{name}")[0] for name in "abcd"]

    one_by_one = [(oid, repo.git.read_object(oid, 3)) for oid in oids]

    assert one_by_one == list(read_objects(repo.git, oids, 3))
    assert [content for _, content in one_by_one] == [b"1234", b"123", b"1234", b"12"]


def test_the_start_of_a_large_workflow_is_not_taken_for_all_of_it(repo):
    path = ".github/workflows/ci.yml"
    [tree] = repo.trees({path: "on: push\njobs: {a: {runs-on: x}}\n#" + "é" * len(PADDING)})

    with pytest.raises(Unreadable, match="larger than 4 MiB"):
        read_workflow(path, read_workflows(repo.git, tree)[path].decode(errors="replace"), Scripts())
