"""Ordinary workflows, each with two changes that pass alone and fail together."""

from dataclasses import dataclass, field

CI = ".github/workflows/ci.yml"
START = "name: CI\non:\n  push:\n    branches: [main]\n  pull_request:\njobs:"
TEST = "test ! -e src/a -o ! -e src/b\n"


@dataclass(frozen=True)
class Shape:
    jobs: str
    files: dict = field(default_factory=lambda: {"test.sh": TEST, "src/main.py": ""})
    changes: tuple = ({"src/a": ""}, {"src/b": ""})
    later_edits: tuple = ()  # to the workflow, after `init`: each one's old and new text
    later_files: dict = field(default_factory=dict)
    required: tuple = ()


def packages(*names):
    manifests = {f"pkgs/{name}/package.json": f'{{"name": "{name}", "version": "1.0.0"}}' for name in names}
    return {"package.json": '{"private": true, "workspaces": ["pkgs/*"]}', **manifests}


SHAPES = {
    "legs-share-a-name": Shape("""
  test:
    name: test ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix: {os: [ubuntu-latest], part: [slow, quick]}
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - run: test ${{ matrix.part }} = quick || sh test.sh
"""),
    "summary-gains-a-job": Shape(
        """
  lint:
    runs-on: ubuntu-latest
    steps:
      - run: "true"
  all-green:
    if: always()
    needs: [lint]
    runs-on: ubuntu-latest
    steps:
      - if: contains(needs.*.result, 'failure')
        run: exit 1
""",
        later_edits=(
            ("needs: [lint", "needs: [unit, lint"),
            ("\n  lint:", "\n  unit: {runs-on: linux, steps: [uses: actions/checkout@v4, run: sh test.sh]}\n  lint:"),
        ),
        required=("all-green",),
    ),
    "cd-in-a-name": Shape(
        """
  spelling:
    runs-on: ubuntu-latest
    steps: [{run: "true"}]
  test:
    name: cd backend
    uses: ./.github/workflows/suite.yml
""",
        files={
            "test.sh": TEST,
            ".github/workflows/suite.yml": """on: workflow_call
jobs:
  unit:
    runs-on: ubuntu-latest
    steps: [{uses: actions/checkout@v4}, {run: sh test.sh}]
""",
        },
    ),
    "needed-job-names-the-pull-request": Shape("""
  format:
    runs-on: ubuntu-latest
    steps: [{run: "true"}]
  oldest:
    runs-on: ubuntu-latest
    steps:
      - run: echo "aimed at ${{ github.event.pull_request.base.ref }}"
  unit:
    needs: [format, oldest]
    strategy: {matrix: {os: [ubuntu-latest, macos-latest]}}
    runs-on: ${{ matrix.os }}
    steps: [{uses: actions/checkout@v4}, {run: sh test.sh}]
"""),
    "tests-what-changed": Shape("""
  changed-only:
    runs-on: ubuntu-latest
    steps:
      - {uses: actions/checkout@v4, with: {fetch-depth: 0}}
      - id: changed
        run: |
          if git diff --name-only ${{ github.event.pull_request.base.sha || github.event.before }} HEAD | grep ^src/
          then echo yes=true >> "$GITHUB_OUTPUT"; fi
      - {run: sh test.sh, if: steps.changed.outputs.yes == 'true'}
"""),
    "step-for-pull-requests": Shape("""
  one-step:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: ls src
      - {run: sh test.sh, if: github.event_name == 'pull_request'}
"""),
    "one-step-for-each-event": Shape("""
  either:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - {name: Test, run: sh test.sh, if: github.event_name == 'pull_request'}
      - {name: Test, run: sh test.sh --all, if: github.event_name == 'push'}
  announce:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps: [{run: 'true || gh pr comment ${{ github.event.number }} --body "The tests have begun"'}]
"""),
    "paths-filter": Shape("""
  changes:
    runs-on: ubuntu-latest
    outputs:
      code: ${{ steps.filter.outputs.code }}
    steps:
      - uses: actions/checkout@v4
      - uses: dorny/paths-filter@v3
        id: filter
        with:
          filters: |
            code: src/**
  test:
    needs: changes
    if: needs.changes.outputs.code == 'true'
    runs-on: ubuntu-latest
    steps: [{uses: actions/checkout@v4}, {run: sh test.sh}]
"""),
    "tests-an-artifact": Shape(
        """
  build:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - {run: sh build.sh, working-directory: pkgs/backend}
      - {uses: actions/upload-artifact@v4, with: {name: api, path: pkgs/backend/dist}}
  e2e:
    needs: build
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - {uses: actions/download-artifact@v4, with: {name: api, path: pkgs/frontend/dist}}
      - {run: sh smoke.sh, working-directory: pkgs/frontend}
""",
        files={
            **packages("backend", "frontend"),
            "pkgs/backend/build.sh": "mkdir dist; echo v1 v2 > dist/routes\n",
            "pkgs/frontend/smoke.sh": "grep v1 dist/routes\n",
        },
        changes=(
            {"pkgs/frontend/smoke.sh": "grep v2 dist/routes\n"},
            {"pkgs/backend/build.sh": "mkdir dist; echo v1 > dist/routes\n"},
        ),
    ),
    "new-package": Shape(
        """
  test:
    strategy: {matrix: {pkg: [alpha, beta]}}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - {run: sh test.sh, working-directory: "pkgs/${{ matrix.pkg }}"}
""",
        files={**packages("alpha", "beta"), "pkgs/alpha/test.sh": TEST, "pkgs/beta/test.sh": TEST},
        changes=({"pkgs/gamma/src/a": ""}, {"pkgs/gamma/src/b": ""}),
        later_edits=(("alpha, beta", "alpha, beta, gamma"),),
        later_files={**packages("gamma"), "pkgs/gamma/test.sh": TEST},
    ),
}
