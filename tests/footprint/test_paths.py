"""Jobs that read exactly a path filter, no prose, or what the others leave."""

import pytest

from tests.footprint.oracle import LOCK
from tests.footprint.test_inputs import SHOP, npm_lock

CI = ".github/workflows/ci.yml"
TREE = SHOP | {LOCK: npm_lock("1"), CI: "", ".github/workflows/other.yml": ""}
CONFIG = """
ignore: [notes/**]
prose: ["*.md"]
jobs:
  exact: {workflow: other.yml, paths: [packages/api/**, "!**.txt"]}
  most: {workflow: other.yml, paths: ["**", "!packages/web/**"]}
  api: {workflow: ci.yml, package: api, paths: ["**", "!**.txt"]}
  rest: {workflow: ci.yml, rest: true}
"""


@pytest.mark.parametrize(
    ("path", "jobs"),
    [
        ("packages/api/new.js", {"exact", "most", "api"}),
        ("packages/core/new.js", {"most", "api"}),
        ("packages/api/new.txt", {"most", "rest"}),
        ("packages/web/new.js", {"rest"}),
        ("Makefile", {"most", "api"}),
        ("NEWS.md", {"most", "rest"}),
        ("notes/new.md", set()),
        (CI, {"most", "api", "rest"}),
        (".github/mergebot.yml", {"exact", "most", "api", "rest"}),
    ],
)
def test_each_job_reads_what_its_keys_say(repo, path, jobs):
    assert repo.affected(TREE, CONFIG, {path: "new"}) == jobs


def test_a_commit_from_before_a_caller_was_added_is_judged_by_the_workflow_that_it_calls(repo):
    config = "jobs: {exact: {workflow: mergebot-ci.yml, paths: packages/api/**}, lint: {}}"

    assert repo.affected(TREE, config, {".github/workflows/other.yml": "new"}) == {"lint"}
    assert repo.affected(TREE, config, {CI: "new"}) == {"exact", "lint"}


@pytest.mark.parametrize("path", ["Makefile", "NEWS.md", "packages/web/new.js", LOCK])
def test_what_no_filter_lets_through_is_not_thereby_ignored(repo, path):
    config = "prose: '*.md'\njobs: {exact: {workflow: ci.yml, paths: packages/api/**}}"

    assert repo.affected(TREE, config, {path: "new", "packages/api/new.js": ""}) == {"exact"}
    assert repo.affected(TREE, config, {path: "new"}) == {"exact"}
