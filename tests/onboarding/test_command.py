"""What `init` writes and refuses to, in repositories of any state."""

import json

import pytest
from click.testing import CliRunner

from mergebot.cli import main

CI = "on: pull_request\njobs:\n  test:\n    runs-on: x\n    steps: [{run: make test}]\n"
WHOLE_RUN = {"ci": {"workflow": "ci.yml", "paths": "**"}}


def test_workflows_change_only_when_asked_and_a_config_only_when_forced(clone):
    clone.commit({"ci.yml": CI})

    assert "+    branches: ['mergebot/**']" in clone.mergebot("init", "--dry-run").stdout
    assert clone.git("status", "--short") == ""

    assert "Builds need a patch to 1 workflow" in clone.mergebot("init").output
    assert clone.git("status", "--short") == "?? .github/mergebot.yml\n"

    clone.write({".github/mergebot.yml": "label: mine\n"})
    again = clone.mergebot("init")
    assert (again.exit_code, "Use --force" in again.stderr) == (2, True)

    clone.mergebot("init", "--apply")
    assert "mergebot/**" in clone.workflow("ci.yml")
    assert clone.config == "label: mine\n"

    clone.mergebot("init", "--force")
    assert clone.jobs == WHOLE_RUN


OWN = "# We work alone.\ngate: {solo: true}\n\nsquash_message: |\n  {title}\n  # and a heading\n"


@pytest.mark.parametrize(
    "saved",
    [
        f"{OWN}jobs: [old]\n".encode(),
        f"---\njobs:\n  old: {{}}\n{OWN}".rstrip().replace("\n", "\r\n").encode("utf-16"),
    ],
    ids=["plain", "from Windows"],
)
def test_forcing_writes_the_jobs_anew_and_keeps_the_other_settings(clone, saved):
    clone.commit({"ci.yml": CI})
    (clone.root / ".github/mergebot.yml").write_bytes(saved)

    clone.mergebot("init", "--apply", "--force")
    once = clone.config
    clone.mergebot("init", "--apply", "--force")

    assert (clone.jobs, once.endswith(OWN), clone.config.endswith(OWN)) == (WHOLE_RUN, True, True)
    assert clone.config.count("solo") == 1


@pytest.mark.parametrize("saved", ["lable: mine\n", "{label: mine}", "jobs: [", "jobs: &all [a]\nignore: *all\n"])
def test_forcing_writes_nothing_if_settings_cannot_be_kept(clone, saved):
    clone.commit({"ci.yml": CI})
    clone.write({".github/mergebot.yml": saved})

    refused = clone.mergebot("init", "--apply", "--force")

    assert (refused.exit_code, "cannot be kept" in refused.output) == (2, True)
    assert (clone.config, (clone.root / ".github/workflows/ci.yml").read_text()) == (saved, CI)


def test_a_test_that_builds_lack_is_listed_and_fails_the_command(clone):
    clone.commit({"ci.yml": CI + "  changed:\n    steps:\n      - run: gh pr diff | xargs pytest\n"})
    clone.commit({"a": "b"})

    done = clone.mergebot("init", "--apply", "--json")

    report = json.loads(done.stdout)
    assert [(one["workflow"], one["job"], one["on_builds"]) for one in report["tests"]] == [
        ("ci.yml", "test", True),
        ("ci.yml", "changed", False),
    ]
    assert (done.exit_code, report["share"]) == (1, 1)
    assert "1 of 2 tests run on builds. These do not:\n  .github/workflows/ci.yml:8: `changed`" in done.stderr
    assert "mergebot/**" in clone.workflow("ci.yml")


def test_the_patch_keeps_a_byte_order_mark_line_endings_and_a_missing_last_one(clone):
    before = "\ufeffjobs: {test: {steps: [{run: make 🚀}]}}\r\n"
    before += "on:\r\n  push:\r\n    branches:\r\n    - main"
    clone.commit({"my ci.yml": before.encode()})

    clone.init()

    assert clone.workflow("my ci.yml") == before + "\r\n    - 'mergebot/**'"


def test_broken_workflows_are_named_and_the_rest_still_count(clone):
    clone.commit({"ci.yml": CI, "bad.yml": "on: push\njobs: [\n  a: b: c", "empty.yml": "", "latin.yml": b"on: \xe9"})

    said = clone.init()

    assert all(place in said for place in ("bad.yml:3", "empty.yml:1", "latin.yml:1"))
    assert clone.jobs == WHOLE_RUN


def test_a_single_package_is_never_told_to_ignore_its_readme(clone):
    clone.commit({"Cargo.toml": '[package]\nname = "one"', "README.md": "A doctest.", "ci.yml": CI})

    clone.init()

    assert clone.jobs == WHOLE_RUN
    assert "README" not in clone.config


def test_an_empty_repository_gets_a_config_that_leaves_the_required_checks_as_jobs(clone):
    said = clone.init()

    assert "Nothing is committed yet" in said
    assert "No workflow can test builds" in said
    assert clone.jobs == {}


def test_the_edge_of_a_shallow_clone_is_not_taken_for_a_change_to_every_file(clone, tmp_path):
    clone.commit({"lib/pyproject.toml": '[project]\nname = "lib"', "Makefile": "1", "tox.ini": "1"})
    for change in ({"other": "1"}, {"Makefile": "2", "tox.ini": "2"}, {"Makefile": "3"}):
        clone.commit(change)
    clone.git("clone", "-q", "--depth=3", clone.root.as_uri(), str(tmp_path / "shallow"))

    said = CliRunner().invoke(main, ["init", "--repo", str(tmp_path / "shallow" / "lib")]).output

    assert "in the last 2 commits:\n     2  Makefile  in no package, so every package's job reads it\n\n" in said
    assert (tmp_path / "shallow/.github/mergebot.yml").exists()


def test_a_folder_that_is_no_clone_is_refused(tmp_path):
    result = CliRunner().invoke(main, ["init", "--repo", str(tmp_path)])

    assert (result.exit_code, "is not in a git working tree" in result.stderr) == (2, True)
