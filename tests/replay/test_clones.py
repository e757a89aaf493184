import json
import os
import subprocess
from pathlib import Path

import pytest

CONFIG = """
runners: 3
ignore: ["*.md"]
packages: {core: {paths: ["core/**"]}, api: {paths: ["api/**"], needs: [core]}}
jobs: {"test {package}": {each: package}}
"""
WORKFLOW = "on: pull_request\njobs:\n  unit:\n    runs-on: ubuntu-latest\n    steps: [{run: make test}]\n"


def git(*args):
    who = ("-c", "user.name=Ann", "-c", "user.email=ann@example.invalid")
    subprocess.run(["git", *who, *args], check=True, capture_output=True, env=os.environ | {"GIT_CONFIG_GLOBAL": ""})


def commit(repo, subject, files):
    for path, text in files.items():
        (repo / path).parent.mkdir(parents=True, exist_ok=True)
        (repo / path).write_text(text)
    git("-C", repo, "add", ".")
    git("-C", repo, "commit", "-m", subject)


def crate(name):
    return {f"{name}/Cargo.toml": f'[package]\nname = "{name}"\nversion = "1.0.0"\n', f"{name}/src/lib.rs": ""}


@pytest.fixture
def repo(tmp_path):
    repo = tmp_path / "shop"
    git("init", "-b", "main", repo)
    commit(repo, "Begin", {"Cargo.toml": '[workspace]\nmembers = ["*"]\n'} | crate("core") | crate("api"))
    commit(repo, "Speed up the core", {"core/src/lib.rs": "fast"})
    commit(repo, "Add a route", {"api/src/lib.rs": "route"})
    commit(repo, "Explain", {"README.md": "A shop"})
    return repo


def saved():
    return json.loads(Path("saved.json").read_text())


def footprints():
    return {change["subject"]: change["affects"] for change in saved()["changes"]}


def test_todays_config_gives_every_commit_its_footprint(replay, repo):
    Path("config.yml").write_text(CONFIG)

    figures = replay("--repo", repo, "--last", 3, "--config", "config.yml", "--save-workload", "saved.json", "--json")

    assert footprints() == {"Speed up the core": ["test api", "test core"], "Add a route": ["test api"], "Explain": []}
    assert figures["runners"] == 3
    assert "Add a route" in Path("mergebot-replay.html").read_text()
    assert replay("saved.json", "--json").items() <= figures.items()


def test_without_a_config_it_says_whose_jobs_it_took(replay, repo):
    assert "one for each package" in replay("--repo", repo, "--save-workload", "saved.json")
    assert footprints()["Add a route"] == ["api"]

    commit(repo, "Add CI", {".github/workflows/ci.yml": WORKFLOW})
    assert "mergebot init would propose" in replay("--repo", repo)

    commit(repo, "Add a queue", {".github/mergebot.yml": "method: squash"})
    text = replay("--repo", repo)
    assert "one job stands for the required checks" in text
    assert "batching off" in text


def test_a_job_does_not_run_before_its_package_was_written(replay, repo):
    commit(repo, "Add the web", crate("web"))
    Path("config.yml").write_text("jobs: {api: {package: api}, web: {package: web}}")

    replay("--repo", repo, "--config", "config.yml", "--save-workload", "saved.json")

    assert footprints()["Add a route"] == ["api"]
    assert "web" in footprints()["Add the web"]


def test_own_runs_count_for_the_jobs_that_the_config_says(replay, repo):
    Path("config.yml").write_text("jobs: {api: {package: api, reuse_pull_request: true}, core: {package: core}}")

    text = replay("--repo", repo, "--config", "config.yml", "--save-workload", "saved.json")

    assert "count for 1 of 2 jobs" in text
    assert saved()["always_built"] == ["core"]
    assert all(0 <= one["pushed_at"] <= one["labelled_at"] <= one["queued_at"] for one in saved()["changes"])


def test_a_merged_branch_is_one_change(replay, repo):
    git("-C", repo, "switch", "-c", "topic")
    commit(repo, "Try", {"api/src/lib.rs": "one"})
    commit(repo, "Try again", {"core/src/lib.rs": "two"})
    git("-C", repo, "switch", "main")
    git("-C", repo, "merge", "--no-ff", "topic", "-m", "Merge the topic")

    replay("--repo", repo, "--last", 2, "--save-workload", "saved.json")

    assert list(footprints()) == ["Explain", "Merge the topic"]
    assert footprints()["Merge the topic"] == ["api", "core"]


def test_it_says_what_was_given_and_what_was_modelled(replay, repo):
    flags = ("--job-minutes", "a*=3", "--job-minutes", "7", "--rate", 2, "--save-workload", "saved.json")

    sources = {one["name"]: one["source"] for one in replay("--repo", repo, *flags, "--json")["ingredients"]}

    assert saved()["job_minutes"] == {"api": 3, "core": 7}
    assert (sources["Footprints"], sources["Job times"], sources["Breakage"]) == ("from git", "given", "modelled")
    assert "no job like 'typo'" in replay("--repo", repo, "--job-minutes", "typo=3", status=2)
    assert "not a number" in replay("--repo", repo, "--rate", "nan", status=2)


def test_run_from_inside_it_leaves_the_repository_as_it_was(replay, repo, tmp_path, monkeypatch):
    def contents():
        return {file: file.read_bytes() for file in repo.rglob("*") if file.is_file()}

    before = contents()
    monkeypatch.chdir(repo / "api")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))

    report = replay("--last", 3, "--json")["report"]

    assert Path(report).is_file()
    assert contents() == before


def test_a_history_that_is_not_there_is_explained(replay, repo):
    git("-C", repo, "config", "uploadpack.allowFilter", "true")
    git("clone", "--depth=3", repo.as_uri(), "shallow")
    git("clone", "--filter=blob:none", repo.as_uri(), "partial")
    git("init", "empty")

    assert "not in a git repository" in replay("--repo", ".", status=2)
    assert "nothing is committed" in replay("--repo", "empty", status=2)
    assert "only 4 commits" in replay("--repo", repo, "--last", 5, status=2)
    assert "partial clone" in replay("--repo", "partial", status=2)
    assert "git fetch --unshallow" in replay("--repo", "shallow", "--last", 3, status=2)
    assert replay("--repo", "shallow", "--last", 2, "--json")["changes"] == 2
