"""Monorepos of several shapes, from `init` to the jobs that a change then needs."""

import json
import os
import subprocess

import pytest
import yaml

from mergebot.actions.expressions import BUILD, render

NX = """
    name: PR
    on:
      pull_request:
    jobs:
      test:
        name: Test
        runs-on: ubuntu-latest
        steps:
          - uses: actions/checkout@v4 # pinned
          - uses: nrwl/nx-set-shas@v4
          - run: pnpm run test:pr
      preview:
        runs-on: ubuntu-latest
        steps:
          - run: pnpx pkg-pr-new publish
"""


def npm_workspace(**scripts):
    return {
        "package.json": json.dumps({"workspaces": ["packages/*"], "scripts": scripts}),
        "packages/core/package.json": '{"name": "core"}',
        "packages/react/package.json": '{"name": "react-shop", "dependencies": {"core": "*"}}',
        "packages/vue/package.json": '{"name": "vue-shop", "dependencies": {"core": "*"}}',
    }


def test_one_nx_check_proves_each_package_and_compares_with_the_parent(clone):
    clone.commit({**npm_workspace(**{"test:pr": "nx affected -t test"}), "pr.yml": NX})

    clone.init()

    assert clone.jobs["Test ({package})"] == {"each": "package", "workflow": "pr.yml"}
    assert clone.workflow("pr.yml").endswith("""\
      - uses: actions/checkout@v4 # pinned
        with:
          fetch-depth: 2
      - name: Compare a mergebot build with its parent
        if: startsWith(github.ref, 'refs/heads/mergebot/')
        shell: bash
        run: |
          sha="$(git -c safe.directory='*' rev-parse HEAD^)"
          {
            echo "NX_BASE=${sha}"
            echo "NX_HEAD=${GITHUB_SHA}"
          } >> "$GITHUB_ENV"
      - uses: nrwl/nx-set-shas@v4
        if: ${{ !startsWith(github.ref, 'refs/heads/mergebot/') }}
      - run: pnpm run test:pr
  preview:
    runs-on: ubuntu-latest
    if: ${{ !startsWith(github.ref, 'refs/heads/mergebot/') }}
    steps:
      - run: pnpx pkg-pr-new publish
""")
    assert clone.jobs_needed_by({"packages/vue/index.js": "1"}) == ["Test (vue-shop)"]
    assert clone.mergebot("init", "--dry-run").stdout == clone.config, "a second run has nothing left to patch"


def test_scripts_and_local_actions_learn_the_base_of_a_build(clone, tmp_path):
    action = "runs:\n  using: composite\n  steps:\n    - {shell: bash, run: 'echo ${{ github.base_ref }}'}\n"
    workflow = """
        on: pull_request
        env:
          SINCE: ${{ github.event.pull_request.base.sha }}
        jobs:
          test:
            steps:
              - uses: actions/checkout@v4
              - uses: ./tools
              - run: sh test.sh
    """
    clone.commit({"ci.yml": workflow, "tools/action.yml": action, "test.sh": 'echo "$GITHUB_BASE_REF $SINCE"'})
    clone.init()
    clone.commit({})
    _, setup, _, test = yaml.safe_load(clone.workflow("ci.yml"))["jobs"]["test"]["steps"]
    [inner] = yaml.safe_load((clone.root / "tools/action.yml").read_text())["runs"]["steps"]

    def run(step, **variables):
        done = subprocess.run(
            ["bash", "-ec", step["run"]], cwd=clone.root, env=os.environ | variables, capture_output=True
        )
        return done.stdout.decode().split()

    run(setup, GITHUB_REF="refs/heads/mergebot/release/1/5f2c", GITHUB_ENV=str(tmp_path / "env"))
    exported = dict(line.split("=") for line in (tmp_path / "env").read_text().split())
    assert run(test, **exported) == ["release/1", clone.git("rev-parse", "HEAD^").strip()]
    assert run(test, GITHUB_BASE_REF="main") == ["main"]
    assert render(inner["run"], {**BUILD, "env.mergebot_base_ref": exported["MERGEBOT_BASE_REF"]}) == "echo release/1"


@pytest.mark.parametrize(
    ("step", "package"),
    [
        ("{uses: actions/setup-node@v4}", "vue-shop"),
        ("{uses: actions/download-artifact@v4}", None),
        ("{uses: actions/cache/restore@v4, with: {key: built, path: dist}}", None),
        ("{uses: actions/setup-node@v4, with: {node-version-file: packages/react/.nvmrc}}", None),
        ("{run: 'echo ${{ needs.build.outputs.route }}', working-directory: packages/vue}", None),
    ],
)
def test_a_job_that_reads_what_another_made_is_tied_to_no_package(clone, step, package):
    job = f"{{steps: [{step}, {{run: npm test, working-directory: packages/vue}}]}}"
    clone.commit({**npm_workspace(), "ci.yml": f"on: pull_request\njobs:\n  e2e: {job}"})

    clone.init()

    assert next(iter(clone.jobs.values())).get("package") == package


def test_a_filter_over_two_packages_is_one_job_that_reads_both(clone):
    workflow = "on: {pull_request: {paths: [packages/vue/**, packages/react/**]}}\njobs: {e2e: {steps: [{run: make}]}}"
    clone.commit({**npm_workspace(), "ci.yml": workflow})

    clone.init()

    assert clone.jobs == {"ci": {"workflow": "ci.yml", "paths": ["packages/vue/**", "packages/react/**"]}}


def crate(folder, name, needs=""):
    return {
        f"{folder}/Cargo.toml": f'[package]\nname = "{name}"\n[dependencies]\n{needs}',
        f"{folder}/README.md": "A doctest.",
        f"{folder}.yml": f"""
            on:
              pull_request:
                paths: ["{folder}/**", "Cargo.*"]
              push:
                branches: main
                paths: ["{folder}/**", "Cargo.*"]
            jobs:
              test:
                runs-on: ubuntu-latest
                steps: [{{run: cargo test}}]
        """,
    }


CRATES = {
    "Cargo.toml": '[workspace]\nmembers = ["md5", "sha1", "checked"]',
    "README.md": "Hashes.",
    **crate("md5", "md-5"),
    **crate("sha1", "sha1"),
    **crate("checked", "checked", 'sha1 = {path = "../sha1"}'),
}


def test_workflows_filtered_by_crate_become_jobs_although_their_checks_share_a_name(clone):
    clone.commit(CRATES)

    clone.init()

    assert clone.jobs["md5"] == {"workflow": "mergebot-md5.yml", "paths": ["md5/**", "Cargo.*"]}
    assert clone.workflow("md5.yml").count("paths:") == 2
    assert clone.jobs_needed_by({"sha1/README.md": "Another doctest."}) == ["sha1"]
    assert clone.jobs_needed_by({"README.md": "More hashes."}) == []
    assert clone.mergebot("init", "--dry-run").stdout == clone.config, "a second run has nothing left to patch"


def test_a_crate_that_no_workflow_tests_is_named(clone):
    clone.commit({path: text for path, text in CRATES.items() if path != "md5.yml"})

    assert "No path filter lets `md-5` through, so a change there lands untested." in clone.init()


def test_history_shows_the_files_that_make_changes_overlap(clone):
    clone.commit(CRATES)
    for round in "123":
        clone.commit({"Makefile": round, "md5/lib.rs": round, f".changeset/{round}.md": ""})

    overlaps = clone.init().partition("overlap, in the last 3 commits:\n")[2].partition("\n\n")[0]

    assert [line.split()[:2] for line in overlaps.splitlines()] == [["3", ".changeset/"], ["3", "Makefile"]]


def tox_jobs(*environments):
    job = "  {0}-{1}:\n    name: {0} 3.{1}\n    runs-on: x\n    steps: [{{run: tox -e py3{1}-{0}}}]\n"
    return "on: workflow_call\njobs:\n" + "".join(job.format(name, py) for name in environments for py in (11, 12, 13))


def test_the_checks_behind_a_summary_are_grouped_by_package(clone):
    names = ("pika", "aio-pika", "urllib", "urllib3")
    clone.commit(
        {
            **{f"{name}/pyproject.toml": f'[project]\nname = "acme-trace-{name}"' for name in names},
            "test.yml": tox_jobs(*(f"trace-{name}" for name in names)),
            "ci.yml": """
                on: pull_request
                jobs:
                  tests:
                    uses: ./.github/workflows/test.yml
                  check:
                    needs: [tests]
                    runs-on: ubuntu-latest
                    steps: [{run: echo fine}]
            """,
        }
    )

    said = clone.init()

    assert {job.get("package") for job in clone.jobs.values()} == {None, *(f"acme-trace-{name}" for name in names)}
    assert "ci.yml:5\n    `check` is skipped when a job that it needs fails." in said
    assert clone.jobs_needed_by({"urllib/trace.py": ""}) == ["ci (acme-trace-urllib)"]


def test_a_matrix_over_packages_is_split_unless_it_also_tests_the_rest(clone):
    job = """
          {}:
            runs-on: ubuntu-latest
            strategy:
              matrix: {{node: [20, 22], folder: [core, vue]}}
            steps:
              - run: npm ci
              - run: {}
                working-directory: packages/${{{{ matrix.folder }}}}"""
    jobs = job.format("unit", "npm test") + job.format("types", "npm run types --workspaces")
    clone.commit({**npm_workspace(), "ci.yml": f"\n        on: pull_request\n        jobs:{jobs}"})

    clone.init()

    assert clone.jobs == {
        "ci": {"workflow": "ci.yml", "paths": "**"},
        "unit ({package})": {"each": ["packages/*", "!packages/react"], "workflow": "ci.yml"},
    }
    assert "unit (new)" in clone.jobs_needed_by({"packages/new/package.json": '{"name": "new"}'})


def test_a_linter_that_must_name_its_workflow_still_reads_the_others(clone):
    lint = "on: pull_request\njobs: {test: {runs-on: x, steps: [{run: actionlint}]}}"
    clone.commit({**CRATES, "lint.yml": lint})

    clone.init()

    assert clone.jobs["lint"]["workflow"] == "lint.yml"
    assert clone.jobs_needed_by({"md5.yml": clone.workflow("md5.yml") + "# edited"}) == ["lint", "md5"]
