"""What `init` says that a repository would gain."""

import json

import pytest


def workflow(on="pull_request", **jobs):
    checkout = "uses: actions/checkout@v4"
    rows = (
        f"  {name}:\n    runs-on: ubuntu-latest\n{more}    steps:\n      - {checkout}\n      - run: {command}\n"
        for name, (command, more) in jobs.items()
    )
    return f"on: {on}\njobs:\n" + "".join(rows)


TEST, LINT = ("go test ./...", ""), ("./lint", "")
GO = {"go.mod": "module m", **{f"{name}/a_test.go": "package p" for name in "abcd"}}
THREE_LEGS = "    strategy: {matrix: {v: [1, 2, 3]}}\n"
FILTERED = "{pull_request: {paths: [docs/**]}, push: {paths: [docs/**]}}"


@pytest.mark.parametrize(
    ("workflows", "share", "costliest"),
    [
        ({"ci.yml": workflow(test=TEST)}, 1 / 4, []),
        ({"ci.yml": workflow(test=TEST, lint=LINT)}, (1 / 4 + 1) / 2, [("lint", 0.5)]),
        ({"ci.yml": workflow(test=(TEST[0], THREE_LEGS), lint=LINT)}, (3 / 4 + 1) / 4, [("lint", 0.25)]),
        ({"ci.yml": workflow(test=("go test ./... && ./lint", ""))}, (1 / 4 + 1) / 2, [("test", 0.5)]),
        ({"ci.yml": workflow(test=TEST), "docs.yml": workflow(FILTERED, docs=LINT)}, 1 / 8, []),
    ],
)
def test_the_share_counts_what_ci_runs(clone, workflows, share, costliest):
    clone.commit(GO | workflows)
    clone.commit({"a/a_test.go": "package q"})

    report = json.loads(clone.mergebot("init", "--json").stdout)

    assert (report["share_of_ci"], report["gains"], report["saving"]) == (share, True, None)
    assert [(one["job"], one["share"]) for one in report["costliest"]] == costliest
    assert 0 < report["share"] <= 1 / 2  # the edited package's job, and perhaps one for the whole tree


def test_a_repository_that_gains_nothing_is_told_so(clone):
    clone.commit({"ci.yml": workflow(lint=LINT)})
    assert "The gain was not measured: this clone has only one commit." in clone.mergebot("init", "--dry-run").stderr
    for number in range(20):
        clone.commit({"a": str(number)})

    said = clone.init()

    assert "Its build would run 100% of the CI jobs.\nThis repository gains nothing" in said
    assert "Replayed with modelled timings" in said
    assert "100%  `lint` of ci.yml: it runs no test command that `init` can narrow. Give it a matrix of" in said


def test_a_package_that_changes_often_is_not_called_a_whole_tree_job(clone):
    legs = ("cd pkgs/${{ matrix.pkg }} && ./check", "    strategy: {matrix: {pkg: [a, b]}}\n")
    packages = {f"pkgs/{name}/package.json": f'{{"name": "{name}"}}' for name in "ab"}
    clone.commit({"ci.yml": workflow(test=legs), "package.json": '{"workspaces": ["pkgs/*"]}', **packages})
    clone.commit({"pkgs/a/index.js": ""})

    report = json.loads(clone.mergebot("init", "--json").stdout)

    assert (report["share_of_ci"], report["costliest"]) == (1 / 2, [])
