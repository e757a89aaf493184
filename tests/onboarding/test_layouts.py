"""Monorepos of several shapes, from `init` to the jobs that a change then needs."""

import json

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

    assert clone.jobs == {"Test ({package})": {"each": "package", "checks": "Test", "workflow": "pr.yml"}}
    assert clone.workflow("pr.yml").endswith("""\
      - uses: actions/checkout@v4 # pinned
        with:
          fetch-depth: 2
      - uses: nrwl/nx-set-shas@v4
        if: ${{ !startsWith(github.ref, 'refs/heads/mergebot/') }}
      - name: Compare a mergebot build with its parent
        if: startsWith(github.ref, 'refs/heads/mergebot/')
        shell: bash
        run: |
          echo "NX_BASE=$(git rev-parse HEAD^)" >> "$GITHUB_ENV"
          echo "NX_HEAD=$(git rev-parse HEAD)" >> "$GITHUB_ENV"
      - run: pnpm run test:pr
  preview:
    runs-on: ubuntu-latest
    if: ${{ !startsWith(github.ref, 'refs/heads/mergebot/') }}
    steps:
      - run: pnpx pkg-pr-new publish
""")
    assert clone.jobs_needed_by({"packages/vue/index.js": "1"}) == ["Test (vue-shop)"]
    assert clone.mergebot("init", "--dry-run").stdout == clone.config, "a second run has nothing left to patch"


def test_nx_with_a_base_of_its_own_is_left_to_the_maintainer(clone):
    clone.commit({**npm_workspace(**{"test:pr": "nx affected --base=origin/main"}), "pr.yml": NX})

    assert "pr.yml:11\n    Nx must compare with `HEAD^` on builds. Set its base by hand." in clone.init()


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

    said = clone.init()

    assert clone.jobs["md5"] == {"package": "md-5", "workflow": "md5.yml"}
    assert clone.workflow("md5.yml").count("paths:") == 1
    assert "sha1.yml:6\n    The patch removes this filter, which `push` has for all branches at once." in said
    assert clone.jobs_needed_by({"sha1/README.md": "Another doctest."}) == ["checked", "sha1"]


def test_a_crate_that_no_workflow_tests_is_named(clone):
    clone.commit({path: text for path, text in CRATES.items() if path != "md5.yml"})

    assert "No job reads `md-5`, so a change there would run every job." in clone.init()


def test_history_shows_the_files_that_make_changes_overlap(clone):
    clone.commit(CRATES)
    for round in "123":
        clone.commit({"README.md": round, "md5/lib.rs": round})

    overlaps = clone.init().partition("overlap, in the last 3 commits:\n")[2]

    assert overlaps == "     3  README.md  in no package, so every job reads it\n"
    assert "# ignore:\n#   - README.md\n\n" in clone.config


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

    assert {job["package"]: job["checks"] for job in clone.jobs.values()} == {
        f"acme-trace-{name}": f"tests / trace-{name} *" for name in names
    }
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
        "types (core)": {"checks": "types (*, core)"},
        "types (vue)": {"checks": "types (*, vue)"},
        "unit (core)": {"package": "core", "checks": "unit (*, core)", "workflow": "ci.yml"},
        "unit (vue)": {"package": "vue-shop", "checks": "unit (*, vue)", "workflow": "ci.yml"},
    }


def test_a_linter_that_must_name_its_workflow_still_reads_the_others(clone):
    lint = "on: pull_request\njobs: {test: {runs-on: x, steps: [{run: actionlint}]}}"
    clone.commit({**CRATES, "lint.yml": lint})

    clone.init()

    assert clone.jobs["test"]["workflow"] == "lint.yml"
    assert clone.jobs_needed_by({"md5.yml": clone.workflow("md5.yml") + "# edited"}) == ["md5", "test"]
