"""Path filters as jobs, and what a patched workflow runs for a plan."""

from itertools import product
from textwrap import dedent

import pytest

from mergebot.actions.expressions import BUILD, PULL_REQUEST, holds, render
from mergebot.actions.paths import outside, union
from mergebot.actions.workflows import Scripts
from mergebot.config import read_config
from mergebot.diagnosis.ci import Ci, Setting
from mergebot.diagnosis.omissions import skipped_jobs
from mergebot.diagnosis.skips import skips
from mergebot.footprint.globs import matches
from mergebot.footprint.jobs import expand
from mergebot.footprint.layout import PackageInfo
from mergebot.onboarding.coverage import readable
from mergebot.onboarding.proposal import Project, propose
from mergebot.planning.commit_messages import build_message

CI = ".github/workflows/ci.yml"
FOLDERS = {name: f"pkgs/{name}" for name in ("alpha", "beta", "gamma")}


class Wired:
    def __init__(self, jobs, on="pull_request"):
        self.text = f"on: {on}\njobs:\n" + "".join(f"  {line}\n" for line in dedent(jobs).strip().splitlines())
        self.others = {}
        proposal = self._proposal()
        self.others = {path: text for path, text in proposal.patched.items() if path != CI}
        self.text, self.config = proposal.patched[CI], read_config(proposal.config.encode())
        again = self._proposal()
        assert (again.patch, again.config) == ("", proposal.config)

    def _proposal(self):
        return propose(
            Project(
                {CI: self.text, **self.others},
                Scripts(read=self.others.get),
                "main",
                [],
                FOLDERS,
                dict.fromkeys(FOLDERS, ()),
                [],
            )
        )

    def message(self, *planned):
        packages = {name: PackageInfo(name, folder) for name, folder in FOLDERS.items()}
        jobs = {spec.job.name: spec.job for spec in expand(self.config, (), packages)[0]}
        plan = [jobs[name] for name in planned]
        return build_message("1", [], plan, skips=skips({CI: self.text.encode()}, jobs.values(), plan))

    def runs(self, message, event=BUILD):
        """The jobs whose `if:` may hold, and the legs that are not excluded."""
        context, found = {**event, "github.event.head_commit.message": message}, set()
        for job in readable({CI: self.text}, Scripts())[CI].jobs.values():
            if holds(job.node["if"].text, context) is not False:
                matrix = job.node["strategy"]["matrix"]
                excluded = {render(row["pkg"].text, context) for row in matrix["exclude"].items if not row["os"]}
                found |= {f"{job.id} {leg}" for leg in matrix["pkg"].texts if leg not in excluded} or {job.id}
        return found


MONOREPO = """
    changes:
      outputs: {site: "${{ steps.f.outputs.site }}"}
      steps: [{uses: actions/checkout@v4}, {id: f, uses: dorny/paths-filter@v3, with: {filters: "site: site/**"}}]
    site:
      needs: changes
      if: needs.changes.outputs.site == 'true' # why
      steps: [{run: make site}]
    test:
      strategy:
        matrix:
          os: [linux, mac]
          pkg: [alpha, beta]
          exclude:
            - {os: mac, pkg: beta}
      steps: [{run: make test, working-directory: "pkgs/${{ matrix.pkg }}"}]
    smoke:
      needs: test
      steps: [{run: make test, working-directory: pkgs/gamma}]
    lenient:
      needs: [site, test]
      if: always()
      steps: [{run: exit 1, if: "contains(needs.*.result, 'failure')"}]
    strict:
      needs: [site, test]
      if: always()
      steps: [{uses: re-actors/alls-green@v1, with: {jobs: "${{ toJSON(needs) }}"}}]
"""
EVERYTHING = {"changes", "site", "test alpha", "test beta", "smoke", "lenient", "strict"}


@pytest.fixture
def monorepo():
    return Wired(MONOREPO)


@pytest.mark.parametrize(
    ("planned", "runs"),
    [
        (["test (beta)"], {"test beta", "lenient"}),
        (["ci (site)"], {"changes", "site", "lenient"}),
        (["smoke"], {"test alpha", "smoke", "lenient"}),
        (["rest of ci.yml"], {"lenient"}),
        (["ci (site)", "test (alpha)"], EVERYTHING - {"test beta", "smoke"}),
    ],
)
def test_a_build_runs_the_planned_jobs_and_what_they_need(monorepo, planned, runs):
    assert monorepo.runs(monorepo.message(*planned)) == runs


def test_a_plan_counts_only_on_a_build_and_one_that_is_cut_short_runs_more(monorepo):
    message = monorepo.message("test (beta)")

    assert monorepo.runs("") == monorepo.runs(message, PULL_REQUEST) == EVERYTHING
    assert monorepo.runs(message, {**BUILD, "github.ref": "refs/heads/main"}) == EVERYTHING
    assert all("test beta" in monorepo.runs(message[:end]) for end in range(0, len(message), 7))


@pytest.mark.parametrize(
    ("old", "new", "runs"),
    [
        ("  lenient:", "  later: {needs: site, steps: [run: make]}\n  lenient:", {"changes", "site", "later"}),
        ("[alpha, beta]", "[alpha, beta, docs]", {"test docs"}),
        ("[alpha, beta]", "[beta, docs]", {"test docs"}),
    ],
)
def test_what_is_added_later_is_not_skipped_with_its_neighbours(monorepo, old, new, runs):
    monorepo.text = monorepo.text.replace(old, new)

    assert monorepo.runs(monorepo.message("rest of ci.yml")) >= runs


def test_a_job_that_the_guards_do_not_know_gets_all_of_its_workflow(monorepo):
    monorepo.config = read_config(b"jobs: {'ci (site)': {workflow: ci.yml}, mine: {checks: site}}")

    assert "site" in monorepo.runs(monorepo.message("mine"))


@pytest.mark.parametrize(("left_out", "missed"), [(["smoke"], []), (["ci (site)"], ["smoke"])])
def test_a_guard_excuses_a_skip_only_if_the_build_asked_for_it(monorepo, left_out, missed):
    producers = Ci({CI: monorepo.text.encode()}, Setting("main", "main")).producers_in("ci.yml")

    found = skipped_jobs([one for one in producers if one.name == "smoke"], (), (), left_out)

    assert [skip.job for skip in found] == missed


def filtered(step, condition, output):
    return Wired(f"""
        changes:
          outputs: {{it: "${{{{ steps.f.outputs.{output} }}}}"}}
          steps: [{{uses: actions/checkout@v4}}, {{id: f, {step}}}]
        test:
          needs: changes
          if: needs.changes.outputs.it {condition}
          steps: [{{run: make test}}]
    """)


DORNY, TJ = "uses: dorny/paths-filter@v3, with: ", "uses: tj-actions/changed-files@v45, with: "


@pytest.mark.parametrize(
    ("step", "condition", "output", "paths"),
    [
        (
            DORNY + "{filters: 'a: [\"src/**/*.{c,h}\", c++/**]'}",
            "== 'true'",
            "a",
            ("src/**/*.c", "src/**/*.h", r"c\+\+/**"),
        ),
        (DORNY + "{filters: 'a: [src/**, \"!src/x/**\"]'}", "== 'true'", "a", ("**", "!src/x/**", "src/**")),
        (
            DORNY + "{filters: 'a: [src/**, \"!src/x/**\"]', predicate-quantifier: every}",
            "!= 'false'",
            "a",
            ("src/**", "!src/x/**"),
        ),
        (DORNY + "{filters: '{a: a/**, b: b/**}'}", "!= '[]'", "changes", ("a/**", "b/**")),
        (DORNY + "{filters: 'a: docs/**'}", "!= 'true'", "a", ("**",)),
        (DORNY + "{filters: 'a: src/**/!(*.md)'}", "== 'true'", "a", ("**",)),
        (TJ + "{files: src, files_ignore: '**/*.md'}", "== 'true'", "any_changed", ("src", "src/**", "!**/*.md")),
        (TJ + "{files_yaml: 'a: [a/**]'}", "== 'true'", "a_any_modified", ("a/**",)),
        (TJ + "{files: docs/**}", "!= 'true'", "only_changed", ("**", "!docs/**")),
    ],
)
def test_a_filter_in_a_step_becomes_the_jobs_paths(step, condition, output, paths):
    assert next(iter(filtered(step, condition, output).config.jobs.values())).paths == paths


def test_the_plan_decides_in_the_filters_place_on_builds_alone():
    wired = filtered(DORNY + "{filters: 'a: a/**'}", "== 'true'", "a")
    unchanged = {"needs.changes.outputs.it": "false"}

    assert "test" in wired.runs(wired.message("ci (test)"), {**BUILD, **unchanged})
    assert "test" not in wired.runs("", {**PULL_REQUEST, **unchanged})


FILTERS = [("a/**",), ("**.md",), ("a/**", "!a/x/**"), ("a/x/1.md",), ("**", "!a/**"), ("**", "!**.md", "a/x/**")]
FILES = ["1.md", "1.c", "a/1.md", "a/1.c", "a/x/1.md", "a/x/1.c", "b/1.c"]


def test_nothing_is_ignored_that_a_filter_lets_through():
    for lists in product(FILTERS, repeat=2):
        wanted = {file for file in FILES if any(matches(paths, file) for paths in lists)}
        ignored = {file for file in FILES if matches(outside(lists), file)}

        assert ignored.isdisjoint(wanted), lists
        assert ignored | wanted == set(FILES) or lists[0] != lists[1], lists
        assert all(matches(union(lists), file) for file in wanted), lists
