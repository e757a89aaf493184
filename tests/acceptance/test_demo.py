import socket

import pytest

from tests.acceptance.shell import commit, git, mergebot


@pytest.fixture
def project(tmp_path):
    """Four first-parent commits: a root, one that breaks the tests, its fix, and a merge."""
    project = tmp_path / "project"
    git(tmp_path, "init", "--quiet", "--initial-branch=trunk", project)
    commit(project, "Start", {"test.sh": "exit 0\n"})
    git(project, "checkout", "--quiet", "-b", "side")
    commit(project, "Write the manual", {"manual.txt": "Run it.\n"})
    git(project, "checkout", "--quiet", "trunk")
    commit(project, "Break the tests", {"test.sh": "exit 1\n"})
    commit(project, "Mend the tests [skip ci]", {"test.sh": "true\n", "CODEOWNERS": "* @acme/core\n"})
    git(project, "merge", "--quiet", "--no-edit", "side")
    return project


def contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_the_demo_plays_to_its_end():
    status, output = mergebot("demo")

    assert status == 0, output
    assert output.count("is merged") == 11
    assert output.count("has lost its label") == 3
    assert "test catalogue failed once, and was retried" in output
    assert "is approved, but blocked. Step `staging` is not idempotent" in output
    assert "The dashboard is at http://127.0.0.1:" in output
    assert "kill -9" in output
    assert "restored; nothing ran" in output
    assert "\x1b" not in output


def test_a_whole_history_lands_on_the_projects_own_tree(project):
    before = contents(project)

    status, output = mergebot("demo", "--repo", project, "--last", 4, "--test", "sh test.sh")

    assert status == 0, output
    assert "#2 fails its own tests" in output
    assert f"main ends on tree {git(project, 'rev-parse', 'HEAD^{tree}')}" in output
    assert contents(project) == before


def test_the_demo_takes_the_port_it_is_given_and_fails_with_its_test_command(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        status, output = mergebot("demo", "--port", port)
    assert (status, f"cannot listen on port {port}" in output) == (2, True)

    test = "echo $((6 * 7)) bugs; false"
    status, output = mergebot("demo", "--repo", project / ".git", "--last", 1, "--test", test, "--port", port)

    assert status == 1
    assert "42 bugs" in output
    assert f"The dashboard is at http://127.0.0.1:{port}/" in output


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--last 3", "--last and --test need --repo"),
        ("--repo {project}", "--repo needs --test"),
        ("--repo {project} --test true --last 5", "too few first-parent commits for --last 5: 4"),
        ("--repo {project}/.. --test true", "cannot be read as a git repository"),
        ("--repo {project}/empty --test true", "has no commits"),
    ],
)
def test_bad_input_is_explained(project, arguments, complaint):
    git(project, "init", "--quiet", "empty")

    status, output = mergebot("demo", *(word.format(project=project) for word in arguments.split()))

    assert status == 2
    assert complaint in output
