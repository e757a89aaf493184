"""A file too large to parse widens a footprint, and says why."""

import json

import pytest

from mergebot.actions.workflows import Scripts
from mergebot.config import Config
from mergebot.footprint import Surveyor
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
