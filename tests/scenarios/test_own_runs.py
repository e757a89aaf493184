"""A pull request's own CI as evidence, and builds that begin while it runs."""

import json

import pytest

from benchmarks import quota
from mergebot.actions.workflows import Scripts
from mergebot.onboarding import propose
from mergebot.onboarding.proposal import Project
from mergebot.planning.ci.own_runs import CLAIM
from mergebot.store import retention
from tests.scenarios.test_lanes import manifest
from tests.world.git import git
from tests.world.world import CONFIG

CI = ".github/workflows/ci.yml"
JOBS = 'jobs:\n  "test {package}": {each: package, reuse_pull_request: true}\n'
WORKFLOW = """
on: {pull_request: {}, push: {branches: [mergebot/**]}}
jobs:
  test:
    name: test ${{ matrix.package }}
    strategy: {matrix: {package: [core, web]}}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        name: Check out [mergebot ${{ github.sha }}]
      - run: pytest ${{ matrix.package }}
      - name: Slow tests
        if: github.event.pull_request.draft != true
        run: pytest --slow
"""


@pytest.fixture
def shop(world):
    world.push({f"{name}/pyproject.toml": manifest(name) for name in ("core", "web")} | {CONFIG: JOBS, CI: WORKFLOW})
    world.ci.reads = {"test core": ["core/"], "test web": ["web/"]}
    return world


class OwnRun:
    """It tests the merge that GitHub has when it starts."""

    def __init__(self, world, pull, event="pull_request"):
        self._world, self.pull = world, pull
        pull.read()  # which has GitHub make the merge
        self.merge = pull.read()["merge_commit_sha"]
        self.id = world.ci.start_run(pull.head, event=event, branch=pull.branch)
        world.sandbox.actions.set_job(self.id, "test web")

    def end(self, conclusion="success", *, says=None, slow="success"):
        steps = [(f"Check out [mergebot {self.merge if says is None else says}]", "success"), ("Slow tests", slow)]
        for check in self._world.ci.reads:
            self._world.ci.job(self.id, self.merge, check, conclusion, steps=steps)
        self._world.sandbox.actions.set_job(self.id, "title", conclusion)
        self._world.sandbox.actions.finish_run(self.id)
        self._world.settle()
        return self.pull


def web(world, more=None, **how):
    return world.open_pull_request("Web", {f"web/{len(world.pulls)}.py": "pass"} | (more or {}), **how)


def move_on(world, files):
    world.wait(minutes=5)
    return world.push(files)


def test_an_old_branch_lands_with_no_build_and_its_certificate_says_why(shop, tmp_path):
    parent = shop.tip()
    tested_on = shop.push({"web/newer.py": "pass"})
    pull = OwnRun(shop, web(shop, parent=parent)).end()
    start = move_on(shop, {"core/other.py": "pass"})

    with quota.billed(shop) as bill:
        pull.label()

    assert (pull.merged, shop.ci.started()) == (True, [])
    assert bill.counted <= 30, bill.requests
    [proof] = json.loads(git(shop.origin, "notes", "--ref=landings/main", "show", "main"))["jobs"]
    assert (proof["commit"], proof["own_run"]) == (pull.head, {"pull_request": pull.number, "merged_with": tested_on})
    git(tmp_path, "clone", "--quiet", shop.sandbox.git_url, "plain")
    assert "1 proven" in shop.command("audit", "--repo", str(tmp_path / "plain"), "--since", start).output

    for days, kept in ((89, True), (91, False)):
        retention.prune(shop.bot.database, shop.now + days * retention.DAY)
        assert ("test web" in shop.command("evidence", "list", "acme/shop").output) is kept


def test_only_the_jobs_that_moved_are_built(shop):
    pull = OwnRun(shop, web(shop, {"core/too.py": "pass"})).end()
    shop.push({"core/other.py": "pass"})

    pull.label()

    assert shop.ci.plan(shop.ci.build_of([pull])) == ["test core"]
    shop.ci.succeed([pull])
    assert pull.merged


@pytest.mark.slow
def test_a_run_that_proves_less_than_it_seems_to_does_not_count(shop):
    other = OwnRun(shop, web(shop))
    pulls = [
        OwnRun(shop, web(shop)).end(slow="skipped"),
        OwnRun(shop, web(shop, fork_of="stranger")).end(),
        OwnRun(shop, web(shop), "pull_request_target").end(),
        OwnRun(shop, same := shop.open_pull_request("The same", {"web/0.py": "pass"})).end(says=other.merge),
    ]
    assert same.head != other.pull.head

    for pull in pulls:
        pull.label()
        assert shop.ci.running() == [[pull]]
        pull.unlabel()


@pytest.mark.slow
@pytest.mark.parametrize(
    "edit",
    [("--slow", "${{ github.event_name == 'push' && '--slow' || '' }}"), ("jobs:", "jobs: # tidied")],
    ids=["it tests less since init", "it was not today's"],
)
def test_a_workflow_that_has_changed_is_not_taken_on_trust(shop, edit):
    run = OwnRun(shop, web(shop)) if "tidied" in edit[1] else None
    shop.push({CI: WORKFLOW.replace(*edit)})
    pull = (run or OwnRun(shop, web(shop))).end()

    pull.label()

    assert shop.ci.running() == [[pull]]


def test_what_init_inferred_never_becomes_a_promise(shop):
    written = propose(Project({CI: WORKFLOW.replace(f" {CLAIM}", "")}, Scripts(), "main", [CI], {}, {}, []))
    unnamed = written.patched[CI].replace(f" {CLAIM}", "")
    less = unnamed.replace("--slow", "${{ startsWith(github.ref, 'refs/heads/mergebot/') && '--slow' || '' }}")
    by_hand = "jobs: {ci: {workflow: ci.yml, reuse_pull_request: true}}"
    odd = ".github/workflows/odd.yml"

    for files, counts in [
        ({CONFIG: written.config, CI: less}, False),
        ({odd: "on: fork\njobs: {a: {needs: gone}}"}, False),  # with which no workflow can be judged
        ({odd: None, CI: unnamed}, True),
        ({CONFIG: by_hand, CI: less}, True),
    ]:
        shop.push(files)
        pull = OwnRun(shop, web(shop)).end(says="")
        pull.label()
        assert (pull.merged, shop.ci.running()) == (counts, [] if counts else [[pull]]), files
        if not counts:
            pull.unlabel()


@pytest.mark.slow
@pytest.mark.parametrize(("path", "counts"), [(CI, False), (".github/workflows/other.yml", True)])
def test_a_change_to_a_workflow_gets_nothing_from_that_workflows_run(shop, path, counts):
    shop.push(
        {CONFIG: JOBS.replace("each:", "workflow: ci.yml, checks: 'test {package}', each:") + "ignore: '**/other.yml'"}
    )
    pull = OwnRun(
        shop, web(shop, {path: f"{WORKFLOW}# tidied" if path == CI else "on: fork\njobs: {a: {steps: [run: a]}}"})
    ).end()

    pull.approve()
    pull.label()
    pull.say("/mergebot waive Only a comment.")

    assert ("passed in its own run" in shop.command("transcript", "acme/shop").output) is counts
    assert ("edits how it is tested" in shop.command("transcript", "acme/shop").output) is not counts


@pytest.mark.parametrize("claim", [" [mergebot ${{ github.sha }}]", ""], ids=["by init", "by hand"])
def test_a_change_that_has_a_script_test_less_on_pull_requests_is_built(shop, claim):
    workflow = WORKFLOW.replace(" [mergebot ${{ github.sha }}]", claim).replace("pytest --slow", "./web/test.sh")
    shop.push({CI: workflow, "web/test.sh": "pytest"})
    less = OwnRun(shop, web(shop, {"web/test.sh": '[ "$GITHUB_EVENT_NAME" = pull_request ] || pytest'})).end()
    more = OwnRun(shop, web(shop, {"web/test.sh": "pytest --strict"})).end()

    less.label()
    assert shop.ci.running() == [[less]]
    less.unlabel()
    more.label()
    assert more.merged


def test_a_run_that_names_no_commit_counts_where_every_tree_it_may_have_tested_agrees(shop):
    shop.push({CI: None, "web/flag.py": "off"})
    parent = shop.tip()
    sure = OwnRun(shop, shop.open_pull_request("Core", {"core/new.py": "pass"})).end(says="")
    shop.push({"web/flag.py": "on"})
    unsure = OwnRun(shop, web(shop, parent=parent)).end(says="")
    shop.push({"web/flag.py": "off"})

    shop.enqueue(sure, unsure)

    assert (shop.landed_on(), shop.ci.running()) == ([sure], [[unsure]])


@pytest.mark.slow
def test_a_job_that_has_missed_an_input_counts_only_on_the_very_tree(shop):
    OwnRun(shop, web(shop, {"web/prices.json": "1"})).end().label()
    shop.api("POST", f"/statuses/{shop.tip()}", {"context": "test core", "state": "failure"})
    shop.settle()
    while builds := [one for one in shop.ci.builds() if shop.ci.unfinished(one)]:
        shop.ci.post(builds[0], "test core", "failure" if "web/prices.json" in shop.files(builds[0]) else "success")
        shop.settle()
    first = OwnRun(shop, shop.open_pull_request("Core", {"core/new.py": "pass"})).end()
    first.label()
    second = OwnRun(shop, shop.open_pull_request("Core again", {"core/more.py": "pass"})).end()
    shop.push({"web/prices.json": "2"})

    second.label()

    assert (first.merged, shop.ci.plan(shop.ci.build_of([second]))) == (True, ["test core"])


def test_a_run_that_is_started_again_no_longer_counts(shop):
    ahead, run = web(shop), OwnRun(shop, web(shop))
    pull = run.end()
    shop.enqueue(ahead, pull)
    shop.sandbox.actions.rerun(run.id)

    ahead.unlabel()
    shop.wait(minutes=1)

    assert (pull.merged, shop.ci.running()) == (False, [[pull]])


def test_a_run_that_will_do_is_waited_for_and_one_that_fails_is_followed_by_a_build(shop):
    good, bad = OwnRun(shop, web(shop)), OwnRun(shop, shop.open_pull_request("Core", {"core/new.py": "pass"}))
    shop.enqueue(good.pull, bad.pull)
    assert shop.ci.started() == []
    assert "Its own CI is still running" in good.pull.summary

    good.end()
    bad.end("failure")

    assert (shop.landed_on(), shop.ci.running()) == ([good.pull], [[bad.pull]])


class TestWhileItsOwnChecksRun:
    @pytest.fixture
    def run(self, shop):
        """The base has moved in `core` since it began."""
        shop.configure(JOBS + "  title: {only: pull_request}")
        run = OwnRun(shop, web(shop, {"core/too.py": "pass"}))
        move_on(shop, {"core/other.py": "pass"})
        run.pull.label()
        return run

    def test_what_they_will_not_prove_is_built_and_it_lands_as_they_pass(self, shop, run):
        assert shop.ci.plan(shop.ci.build_of([run.pull])) == ["test core"]
        assert "spare runners may build" in run.pull.summary
        shop.ci.succeed([run.pull])
        assert not run.pull.merged

        run.end()

        assert (run.pull.merged, len(shop.ci.started())) == (True, 1)

    @pytest.mark.slow
    def test_a_failure_is_held_against_nobody_until_they_pass(self, shop, run):
        shop.ci.flake([run.pull], "test core")
        other = web(shop)
        OwnRun(shop, other).end().label()
        assert (other.merged, run.pull.labelled, run.pull.comments, len(shop.ci.started())) == (True, True, [], 1)

        run.end()
        shop.ci.fail([run.pull], "test core")

        assert not run.pull.labelled

    def test_its_build_goes_when_they_fail(self, shop, run):
        run.end("failure")
        shop.wait(minutes=5)

        assert (shop.ci.builds(), run.pull.labelled) == ([], True)

    def test_nothing_is_built_for_one_that_lacks_a_review_too(self, shop):
        shop.protect(["test web"], reviews={"required_approving_review_count": 1})

        web(shop, fork_of="stranger").label()

        assert shop.ci.started() == []
