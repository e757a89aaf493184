import json
import os
import subprocess

import pytest
import yaml

from mergebot.actions.expressions import PULL_REQUEST, render
from mergebot.actions.workflows import Scripts, read_workflow
from mergebot.onboarding.narrowing import SCRIPT, discoveries, narrow
from mergebot.onboarding.patch import Obstacle
from mergebot.onboarding.patching import patch_workflows
from mergebot.planning.commit_messages import build_message
from mergebot.planning.model import Change, Job

CI = ".github/workflows/ci.yml"
EACH = "test of ci.yml ({package})"
INSIDE = ("package.json", "x.test.js", "lib.rs", "x_test.go", "test_x.py", "src/test/java/XTest.java")
FILES = {f"{folder}/{name}": "{}" for folder in ("p/a", "p/b") for name in INSIDE}
MAKEFILE = "GO = go\ntest: $(DIRS:%=test/%)\ntest/%:\n\t@cd $* && $(GO) list ./... \\\n\t| xargs $(GO) test\nall: test lint\nlint:\n\tx\n"  # noqa: E501


def scripts(**named):
    return {"package.json": json.dumps({"scripts": named})}


def patched(steps, files=None, text=None, runner="ubuntu-latest"):
    steps = [
        {"run": step} if isinstance(step, str) else step for step in ([steps] if isinstance(steps, str) else steps)
    ]
    job = {"runs-on": runner, "steps": [{"uses": "actions/checkout@v4"}, *steps]}
    text = text or yaml.safe_dump({"on": "pull_request", "jobs": {"test": job}}, sort_keys=False)
    files = FILES | (files or {})
    known = Scripts.of(files.get)
    before = patch_workflows({CI: read_workflow(CI, text, known)}, known, "main")
    return narrow(before, list(files), {"a": "p/a", "b": "p/b"})


def outcome(steps, files=None, **options):
    """The tools that are narrowed, with `+` if the job also needs a whole-tree job. Or else the obstacle."""
    after = patched(steps, files, **options)
    if not (job := after.per_package.get((CI, "test"))):
        assert SCRIPT not in after.texts
        return after.unnarrowed[CI, "test"]
    runs = "".join(step.node["run"].text for step in after.workflows[CI].jobs["test"].steps)
    return " ".join(part.split()[0] for part in runs.split(f'{SCRIPT}" ')[1:]) + "+" * job.whole


@pytest.mark.parametrize(
    ("steps", "files", "expected"),
    [
        (["pnpm install --frozen-lockfile", "pnpm -r build", "pnpm -r test"], {}, "workspaces"),
        ("pnpm --filter './p/*' run test", {}, "workspaces"),
        ("npm run test --workspaces --if-present", {}, "workspaces"),
        ("npm test", scripts(test="npm test -ws"), "workspaces"),
        ("yarn workspaces foreach -A run test", {}, "workspaces"),
        ("yarn workspaces foreach -A run test", scripts(test="node e2e.js"), "workspaces+"),
        ("npx turbo run lint test", {}, "turbo"),
        ("npx nx run-many -t test", {}, "nx"),
        ("CI=1 pnpm test", scripts(test="vitest run --project unit"), "vitest"),
        ("npm test -- --ci", scripts(test="tsc && jest"), "jest+"),
        ("cargo clippy --workspace\ncargo test --workspace", {}, "cargo"),
        ("go vet ./... && go test -race ./...", {}, "go"),
        ("for m in p/*; do (cd $m && go test ./...); done", {}, "go"),
        ("make test", {"Makefile": MAKEFILE}, "go"),
        ("make all", {"Makefile": MAKEFILE}, "go+"),
        ("uv run --frozen pytest -q p", {}, "pytest"),
        ("./mvnw -B verify", {}, "maven"),
        ("./gradlew test", {}, "gradle"),
        # Something else in the job judges the whole tree.
        (["npx eslint .", "npx vitest"], {}, "vitest+"),
        ([{"uses": "golangci/golangci-lint-action@v6"}, "go test ./..."], {}, "go+"),
        ([{"uses": "actions/download-artifact@v4"}, "pytest"], {}, "pytest+"),
        ('[ -z "$(gofmt -l .)" ]\ngo test ./...', {}, "go+"),
        (["find . -name '*.sh' -exec shellcheck {} +", "pytest"], {}, "pytest+"),
        ("pytest", {"tests/test_all.py": ""}, "pytest+"),
        ("npx turbo test", {"turbo.json": '{"tasks": {"//#test": {}}}'}, "turbo+"),
        # It stays whole.
        ("npm test", scripts(test="mocha"), Obstacle.UNKNOWN),
        ("bash <<EOF\ngo test ./...\nEOF", {}, Obstacle.UNKNOWN),
        ("echo 'run go test ./...' && ./check", {}, Obstacle.UNKNOWN),
        ("npx vitest run compiler", {}, Obstacle.OPTIONS),
        ("npm test", scripts(test="npm test -ws", pretest="echo"), Obstacle.OPTIONS),
        ("cargo test -p a", {}, Obstacle.OPTIONS),
        ("pytest p/a", {}, Obstacle.PACKAGES),
        ("pytest --cov", {"pyproject.toml": "fail_under = 90"}, Obstacle.COVERAGE),
        ("npx jest", {"jest.config.js": "collectCoverage: true, coverageThreshold: {}"}, Obstacle.COVERAGE),
        (["go test -coverprofile=c ./...", {"uses": "codecov/codecov-action@v5"}], {}, Obstacle.COVERAGE),
        ("pnpm -r test", {"p/a/package.json": '{"scripts": {"pretest": "tsc"}}'}, Obstacle.OUTPUTS),
        (["npx turbo run build test", "node smoke.js"], {}, Obstacle.OUTPUTS),
        ("npx nx run-many -t test", {"p/a/project.json": '{"implicitDependencies": ["b"]}'}, Obstacle.COUPLED),
        ([{"run": "pytest", "shell": "pwsh"}], {}, Obstacle.SHELL),
        ([{"uses": "actions/checkout@v4", "with": {"ref": "v1"}}, "pytest"], {}, Obstacle.CHECKOUT),
    ],
)
def test_what_is_narrowed(steps, files, expected):
    assert outcome(steps, files) == expected


def test_windows_runs_the_command_as_it_is():
    assert outcome("pytest", runner="windows-latest") is Obstacle.SHELL
    assert "runner.os != 'Windows'" in patched("pytest", runner="${{ matrix.os }}").workflows[CI].text


@pytest.mark.parametrize(
    ("command", "files", "kinds"),
    [
        ("go test ./...", {"go.mod": ""}, ["go-packages"]),
        ("make test", {"go.mod": "", "Makefile": MAKEFILE}, []),
        ("mvn verify && gradle check", {}, ["gradle", "maven"]),
        ("mvn verify -DskipTests", {}, []),
    ],
)
def test_the_kinds_of_package_that_a_command_calls_for(command, files, kinds):
    assert discoveries(patched(command, files), {}) == kinds


@pytest.mark.parametrize(
    "step",
    [
        "run: pytest -q  # quick",
        "run: 'pytest -k \"a: b\"'",
        "{run: pytest}",
        "run: | # both\n          echo pytest\n          A=1 pytest \\\n            -q && pytest -x",
        "run: >-\n          cd . &&\n          pytest",
    ],
)
def test_pull_requests_run_what_they_ran_and_a_second_init_changes_nothing(step):
    steps = f"      - uses: actions/checkout@v4\n      - {step}\n"
    text = f"on: pull_request\njobs:\n  test:\n    runs-on: ubuntu-latest\n    steps:\n{steps}"
    after = patched([], text=text).workflows[CI]
    before = yaml.safe_load(text)["jobs"]["test"]["steps"][1]["run"]

    assert SCRIPT in after.text
    assert render(after.jobs["test"].steps[1].node["run"].text, PULL_REQUEST).split() == before.split()
    again = patched([], text=after.text)
    assert (again.workflows[CI].text, list(again.per_package)) == (after.text, [(CI, "test")])


def test_a_second_init_takes_back_what_is_no_longer_safe():
    text = patched("pytest --cov").workflows[CI].text

    after = patched([], {"setup.cfg": "fail_under = 90"}, text=text).workflows[CI]

    assert SCRIPT in text
    assert after.jobs["test"].steps[1].node["run"].text == "pytest --cov"


def message(planned, folders=("p/a", "p/b"), each=EACH):
    jobs = [Job(f"test {folder}", package=str(folder), each=each, folder=folder) for folder in folders]
    return build_message("k", [Change(7, "a" * 40)], [job for job in jobs if job.folder in planned], of=jobs)


@pytest.mark.parametrize(
    ("text", "branch", "spared"),
    [
        (message(["p/a"]), "mergebot/main/k", ["p/b"]),
        (message(["p/a/in"], ["p/a", "p/a/in", "p/b"]), "mergebot/main/k", ["p/b"]),
        (message(["p/a"], ["p/a", "p/b", "p/$(x) y", "-p", ""]), "mergebot/main/k", ["p/b"]),
        (message([None], [None, "p/b"]), "mergebot/main/k", []),  # its files may be anywhere
        (message(["p/a"], each="lint ({package})"), "mergebot/main/k", []),
        (message(["p/a"]), "topic", []),
        (message(["p/a"]), "mergebot/main/other", []),
        (message(["p/a"])[:-3], "mergebot/main/k", []),
        (message(["p/a"]).replace('"test p/a"', '"test'), "mergebot/main/k", []),
        (message(["p/a"]).replace('"p/b"', '"p/*"'), "mergebot/main/k", []),
        (message([]), "mergebot/main/k", []),
    ],
)
def test_the_script_spares_only_what_a_sound_plan_lets_it(text, branch, spared, clone):
    clone.write({SCRIPT: patched("pytest").texts[SCRIPT][1]})
    clone.git("commit", "--allow-empty", "-m", text)
    env = os.environ | {"GITHUB_REF": f"refs/heads/{branch}", "GITHUB_WORKSPACE": str(clone.root)}

    command = ["sh", clone.root / SCRIPT, "pytest", EACH, "sh", "-c", 'printf "%s\n" "$@"; exit 3', "-"]
    done = subprocess.run(command, env=env, capture_output=True, text=True)

    ignored = [word.removeprefix(f"--ignore={clone.root}/") for word in done.stdout.split() if "--ignore=" in word]
    assert (ignored, done.returncode) == (spared, 3)


def adopted(clone, command, files):
    job = {"runs-on": "ubuntu-latest", "steps": [{"uses": "actions/checkout@v4"}, {"run": command}]}
    clone.commit({"ci.yml": json.dumps({"on": "pull_request", "jobs": {"test": job}}), **files})
    clone.init()


def test_a_test_that_is_added_outside_packages_makes_every_change_run_everything(clone):
    manifests = {f"p/{name}/pyproject.toml": f'[project]\nname = "{name}"' for name in "ab"}
    adopted(clone, "pytest", {**manifests, "p/a/test_a.py": "", "p/b/test_b.py": ""})
    assert clone.jobs_needed_by({"p/a/x.py": ""}) == ["test of ci.yml (a)"]

    assert "test of ci.yml (b)" in clone.jobs_needed_by({"tests/test_both.py": ""})
    assert clone.jobs_needed_by({"p/a/y.py": ""}) == ["test of ci.yml (a)", "test of ci.yml (b)"]


@pytest.mark.parametrize(
    ("files", "clash"),
    [
        (["test_x.py"], True),
        (["helpers.py"], True),
        (["t/__init__.py", "t/test_{}.py"], True),
        (["conftest.py"], False),
    ],
)
def test_modules_that_pytest_would_import_under_one_name_run_every_package(clone, files, clash):
    manifests = {f"p/{name}/pyproject.toml": f'[project]\nname = "{name}"' for name in "ab"}
    adopted(clone, "pytest", {**manifests, "p/a/test_a.py": "", "p/b/test_b.py": ""})

    needed = [clone.jobs_needed_by({f"p/{name}/{file.format(name)}": "" for file in files}) for name in "ab"]

    assert needed == [["test of ci.yml (a)"], ["test of ci.yml (a)"] * clash + ["test of ci.yml (b)"]]


@pytest.mark.parametrize("command", ["npx nx affected -t test", "npx turbo run test --affected"])
@pytest.mark.parametrize(("before", "whole"), [("npm ci", []), ("npx knip", ["ci"]), ("npx jest a", ["ci"])])
def test_a_whole_tree_command_beside_one_for_the_affected_keeps_a_whole_tree_job(clone, command, before, whole):
    manifests = {f"p/{name}/package.json": json.dumps({"name": name}) for name in "ab"}
    adopted(clone, f"{before}\n{command}", {"package.json": '{"workspaces": ["p/*"]}', **manifests})

    assert clone.jobs_needed_by({"p/a/x.js": ""}) == [*whole, "test (a)"]


def test_any_crate_can_turn_on_a_feature_for_the_others(clone):
    crates = {f"{name}/Cargo.toml": f'[package]\nname = "{name}"' for name in "ab"}
    root = {"Cargo.toml": '[workspace]\nmembers = ["a", "b"]', "Cargo.lock": ""}
    adopted(clone, "cargo test --workspace", {**root, **crates, "a/src/lib.rs": "", "b/src/lib.rs": ""})

    assert clone.jobs_needed_by({"a/src/lib.rs": "// a"}) == ["test of ci.yml (a)"]
    assert "test of ci.yml (b)" in clone.jobs_needed_by({"a/Cargo.toml": f"{crates['a/Cargo.toml']}\n[features]"})


def test_one_go_module_is_split_into_its_packages(clone):
    code = {"a/a.go": "package a", "b/b.go": 'package b\nimport "x.io/m/a"', "c/c.go": "package c"}
    tool = {"Makefile": "docs:\n\tgo run ./cmd", "cmd/main.go": 'package main\nimport "x.io/m/b"'}
    adopted(clone, "go test ./...", {"go.mod": "module x.io/m", **tool, **code})

    needed = clone.jobs_needed_by({"a/more.go": "package a"})

    assert needed == [f"test of ci.yml (x.io/m/{name})" for name in ("a", "b", "cmd")]
