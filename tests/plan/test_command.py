"""`mergebot plan` in other CI."""

import pytest

BRANCH = "mergebot/main/5f2c9a"


@pytest.fixture
def build(checkout):
    checkout.build({"test (api)": "api", "lint": None})
    return checkout


def test_it_says_what_to_run(build):
    assert build.command("--ref", BRANCH).output == 'Jobs: "lint", "test (api)"\nPackages: "api"\n'
    assert build.command().output == "No plan, so everything runs: this is not a mergebot/ branch.\n"


def test_a_job_is_skipped_only_when_a_plan_leaves_it_out(build):
    assert build.command("--ref", BRANCH, "--job", "test (api)").exit_code == 0
    assert build.command("--ref", BRANCH, "--job", "test (web)").exit_code == 1
    assert build.command("--ref", "main", "--job", "test (web)").exit_code == 0


@pytest.mark.parametrize(
    "env",
    [
        {"GITHUB_REF": f"refs/heads/{BRANCH}"},
        {"BUILD_SOURCEBRANCH": f"refs/heads/{BRANCH}"},
        {"BUILDKITE_BRANCH": BRANCH, "BUILDKITE_PULL_REQUEST": "false"},
        {"CI_COMMIT_BRANCH": BRANCH},
        {"CIRCLE_BRANCH": BRANCH},
        {"GIT_BRANCH": f"origin/{BRANCH}"},
    ],
)
def test_the_branch_comes_from_the_ci_service(build, env):
    assert build.command(**env).output.startswith("Jobs:")


def test_or_else_from_git(build):
    build.git("update-ref", f"refs/remotes/origin/{BRANCH}", "HEAD")
    assert build.command(f"origin/{BRANCH}").output.startswith("Jobs:")

    build.git("switch", "--create", BRANCH)
    assert build.command().output.startswith("Jobs:")


@pytest.mark.parametrize(
    "env",
    [
        {"BUILDKITE_BRANCH": BRANCH, "BUILDKITE_PULL_REQUEST": "7"},
        {"BRANCH_NAME": BRANCH, "CHANGE_ID": "7"},
        {"GITHUB_REF": "refs/pull/7/merge"},
    ],
)
def test_a_fork_gains_nothing_by_naming_its_branch_like_a_build(build, env):
    build.git("switch", "--create", BRANCH)

    assert build.command("--job", "test (web)", **env).exit_code == 0


def test_an_unreadable_commit_is_an_error_but_never_a_reason_to_skip(build):
    shown = build.command("no-such-commit")
    asked = build.command("no-such-commit", "--ref", BRANCH, "--job", "test (web)")

    assert shown.exit_code == 2
    assert "cannot read no-such-commit" in shown.stderr
    assert asked.exit_code == 0
    assert "Warning:" in asked.stderr


def test_an_unset_variable_is_not_a_job(build):
    assert build.command("--ref", BRANCH, "--job", "").exit_code == 2
