"""What a change needs once a workflow is no longer the one that `init` wrote the config for."""

import json

import pytest

from mergebot.actions.drift import fingerprint
from mergebot.actions.workflows import Scripts, read_workflow
from mergebot.cli.checkout import checkout
from mergebot.doctor import of_tree
from mergebot.git.base_config import BaseConfig

CI = ".github/workflows/ci.yml"
FILES = {
    "package.json": '{"workspaces": ["p/*"], "scripts": {"test": "vitest"}}',
    **{f"p/{name}/package.json": json.dumps({"name": name}) for name in "ab"},
    **{f"p/{name}/x.test.js": "" for name in "ab"},
}
PLAIN = """\
on: {on}
jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: {command}
"""


def edit(clone, old, new):
    assert old in clone.workflow("ci.yml")
    clone.write({"ci.yml": clone.workflow("ci.yml").replace(old, new)})


@pytest.mark.parametrize("event", ["pull_request", "push"])
def test_builds_follow_a_path_filter_that_is_widened_later(clone, event):
    clone.commit({"ci.yml": PLAIN.format(on=f"{{{event}: {{paths: ['src/**']}}}}", command="./check")})
    clone.init()
    assert clone.jobs_needed_by({"lib/1": ""}) == []

    edit(clone, "src/**", "src/**', 'lib/**")

    assert clone.jobs_needed_by({"lib/2": ""}) == ["ci"]
    assert clone.jobs_needed_by({"docs/1": ""}) == []
    with checkout(clone.root) as git:
        assert BaseConfig(git, git.commit("HEAD").sha).config.jobs["ci"].paths == ("src/**", "lib/**")


def test_the_teams_own_ignore_outlasts_an_edit_to_the_filters(clone):
    clone.commit({"ci.yml": PLAIN.format(on="{pull_request: {paths-ignore: [docs/**]}}", command="./check")})
    clone.init()
    clone.write({".github/mergebot.yml": f"{clone.config}ignore: [notes/**]\n"})

    edit(clone, "docs/**", "art/**")

    assert [clone.jobs_needed_by({path: ""}) for path in ("docs/1", "art/1", "notes/1")] == [["ci"], [], []]


def test_a_step_that_is_added_to_a_narrowed_job_makes_changes_overlap_until_init_runs_again(clone):
    clone.commit({"ci.yml": PLAIN.format(on="pull_request", command="npm test"), **FILES})
    clone.init()
    edit(clone, "checkout@v4", "checkout@v5")
    assert clone.jobs_needed_by({"p/a/1.js": ""}) == ["test of ci.yml (a)"]

    edit(clone, "checkout@v5", "checkout@v5\n      - run: npx knip")

    whole = ["test of ci.yml (all packages of ci.yml)"]
    assert clone.jobs_needed_by({"p/a/2.js": ""}) == clone.jobs_needed_by({"p/b/2.js": ""}) == whole
    clone.mergebot("init", "--apply", "--force")
    assert clone.jobs_needed_by({"p/a/3.js": ""}) == ["ci", "test of ci.yml (a)"]


SOURCES = {
    CI: """\
on: pull_request
jobs:
  changes:
    outputs: {a: "${{ steps.f.outputs.a }}"}
    steps: [{id: f, uses: dorny/paths-filter@v3, with: {filters: filters.yml}}]
  test:
    name: Tests
    if: needs.changes.outputs.a == 'true'
    strategy: {matrix: {node: [22]}}
    steps: [{uses: actions/setup-node@v4, with: {cache: npm}}, {run: npm test && make unit}]
  more: {uses: ./.github/workflows/more.yml}
""",
    ".github/workflows/more.yml": "on: workflow_call\njobs: {one: {steps: [run: pytest]}}",
    "filters.yml": "a: [src/**]",
    "Makefile": "unit:\n\tgo test ./...\nrelease:\n\tship\n",
    "package.json": '{"scripts": {"test": "vitest", "start": "serve"}}',
}


@pytest.mark.parametrize(
    ("old", "new", "matters", "matters_by_package"),
    [
        ("src/**", "src/**, lib/**", True, True),
        ("== 'true'", "!= ''", True, True),
        ("  more:", "  lint: {steps: [run: eslint]}\n  more:", True, True),
        ("vitest", "tsc && vitest", False, True),
        ("go test", "lint && go test", False, True),
        ("pytest", "pytest --cov", False, True),
        *((old, "other", False, False) for old in ("Tests", "22", "v4", "serve", "ship")),
        ("cache: npm", "cache: yarn", False, False),
        ("\n", "\r\n", False, False),
    ],
)
def test_which_edits_change_the_fingerprint(old, new, matters, matters_by_package):
    def of(files, by_package):
        scripts = Scripts.of(files.get)
        return fingerprint(read_workflow(CI, files[CI], scripts), scripts, by_package=by_package)

    edited = {path: text.replace(old, new) for path, text in SOURCES.items()}

    assert edited != SOURCES
    assert [of(edited, one) != of(SOURCES, one) for one in (False, True)] == [matters, matters_by_package]


def test_the_doctor_names_a_workflow_that_has_changed_and_every_change_needs_all_its_jobs(clone):
    jobs = "".join(
        f"  {name}:\n    runs-on: x\n    steps: [{{run: ./check, working-directory: p/{name}}}]\n" for name in "ab"
    )
    clone.commit({"ci.yml": f"on: pull_request\njobs:\n{jobs}", **FILES})
    clone.init()
    clone.commit({"ci.yml": f"{clone.workflow('ci.yml')}  lint:\n    runs-on: x\n    steps: [run: npx knip]\n"})

    with checkout(clone.root) as git:
        tip = git.commit("HEAD").sha
        findings = of_tree(git, tip, BaseConfig(git, tip).config, (), "main", "main")

    assert [(one.cause, one.place, one.stalls) for one in findings] == [("outdated", CI, False)]
    assert clone.jobs_needed_by({"p/a/1.js": ""}) == ["a", "b"]
