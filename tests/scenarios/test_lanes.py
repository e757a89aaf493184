"""Changes with disjoint footprints validate and land independently, and no digest is built twice."""

import pytest

from tests.world.git import git
from tests.world.world import CONFIG

PER_PACKAGE = 'ignore: docs/**\njobs:\n  "test {package}": {each: package}\n'


def manifest(name, *needs):
    return f'[project]\nname = "{name}"\ndependencies = {list(needs)}\n'


@pytest.fixture
def shop(world):
    """`api` needs `core`, and `web` stands alone."""
    manifests = {"core": manifest("core"), "api": manifest("api", "core"), "web": manifest("web")}
    world.push({f"{name}/pyproject.toml": text for name, text in manifests.items()} | {CONFIG: PER_PACKAGE})
    world.ci.reads = {"test core": ["core/"], "test api": ["api/", "core/"], "test web": ["web/"]}
    return world


def touch(world, *folders):
    pulls = [world.open_pull_request(folder, {f"{folder}/{len(world.pulls)}.py": "pass"}) for folder in folders]
    world.enqueue(*pulls)
    return pulls


def plan(world, *pulls):
    return world.ci.plan(world.ci.build_of(pulls))


def test_a_quick_change_lands_past_a_slow_disjoint_one_and_upsets_nothing(shop):
    core, web = touch(shop, "core", "web")
    assert (plan(shop, core), plan(shop, web)) == (["test api", "test core"], ["test web"])

    shop.ci.succeed([web])
    assert shop.landed_on() == [web]
    shop.ci.succeed([core])

    assert shop.landed_on() == [web, core]
    assert len(shop.ci.started()) == 2


def test_changes_that_share_a_job_are_ordered_and_a_failure_restarts_only_their_lane(shop):
    core, api, web = touch(shop, "core", "api", "web")
    assert shop.ci.running() == [[core], [core, api], [web]]
    assert plan(shop, core, api) == ["test api"]
    untouched = shop.ci.build_of([web])

    shop.ci.fail([core], "test core")

    assert shop.ci.running() == [[api], [web]]
    assert shop.ci.build_of([web]) == untouched


def test_beside_a_whole_tree_job_only_that_job_runs_again(shop):
    shop.configure(PER_PACKAGE + "  lint: {}\n")
    shop.ci.reads["lint"] = ["core/", "api/", "web/"]
    api, web = touch(shop, "api", "web")
    slow = shop.ci.build_of([api, web])

    shop.ci.fail([api], "test api")
    assert plan(shop, web) == ["lint"]
    shop.ci.succeed([web])
    assert not web.merged
    shop.ci.post(slow, "test web", "success")
    shop.settle()

    assert web.merged
    assert f"https://ci.example/{slow[:8]}" in web.summary


def test_a_job_that_failed_for_a_neighbours_fault_runs_again_without_it(shop):
    shop.configure('jobs: {"types {package}": {each: package, checks: Types}, lint: {}}')
    api, web = touch(shop, "api", "web")

    shop.ci.flake([api, web], "Types")
    shop.ci.flake([api], "Types")
    shop.ci.flake([api], "Types")
    shop.ci.post(shop.ci.build_of([]), "Types", "success")
    shop.settle()

    assert (api.status, web.status) == ("Removed from the queue", "Queued")
    assert sorted(job for build in shop.ci.builds() for job in shop.ci.plan(build)) == ["lint", "types web"]


def test_green_for_a_job_that_was_not_in_the_plan_proves_nothing(shop):
    shop.configure(PER_PACKAGE + "  lint: {}\n")
    api, web = touch(shop, "api", "web")

    shop.api("POST", f"/statuses/{shop.ci.build_of([api, web])}", {"context": "test api", "state": "success"})
    shop.ci.succeed([api, web])
    shop.ci.succeed([api], "lint")

    assert shop.landed_on() == []


def test_a_change_that_no_job_reads_lands_with_no_build(shop):
    [docs] = touch(shop, "docs")

    assert docs.merged
    assert shop.ci.started() == []


def test_an_unclaimed_file_joins_every_lane(shop):
    tooling, web = touch(shop, "scripts", "web")

    assert plan(shop, tooling) == ["test api", "test core", "test web"]
    assert shop.ci.running() == [[tooling], [tooling, web]]


def test_a_new_dependency_edge_is_seen_by_a_change_that_was_disjoint(shop):
    edge = shop.open_pull_request("Use core", {"web/pyproject.toml": manifest("web", "core")})
    edge.label()
    [core] = touch(shop, "core")
    shop.ci.reads["test web"] = ["web/", "core/"]

    shop.ci.succeed([edge])
    shop.ci.post(shop.ci.started()[1], "test core", "success")
    shop.ci.post(shop.ci.started()[1], "test api", "success")
    shop.settle()

    assert shop.landed_on() == [edge]
    assert plan(shop, core) == ["test web"]


def test_an_outside_push_restarts_only_what_it_touches(shop):
    api, web = touch(shop, "api", "web")
    kept = shop.ci.build_of([api])

    shop.push({"web/hotfix.py": "pass"})

    assert len(shop.ci.started()) == 3
    assert shop.ci.builds() == [kept, shop.ci.build_of([web])]


def test_one_check_proves_each_package_that_the_plan_asked_for(shop):
    shop.configure('jobs: {"types {package}": {each: package, checks: Types}}')
    shop.ci.reads = {"Types": ["core/", "api/"]}
    [core] = touch(shop, "core")

    shop.ci.succeed([core], "Types")

    assert "`types api` on digest `sha256:" in core.summary
    assert "types web" not in core.summary


def test_evidence_outlives_a_new_head_unless_a_maintainer_drops_it(shop):
    [core] = touch(shop, "core")
    shop.ci.succeed([core], "test core")
    core.push({"api/fix.py": "pass"})
    core.label()
    assert plan(shop, core) == ["test api"]

    dropped = shop.command("evidence", "drop", "acme/shop", "--job", "test core")
    shop.settle()

    assert dropped.output == "Dropped 1 piece of evidence.\n"
    assert plan(shop, core) == ["test core"]


@pytest.mark.slow
@pytest.mark.known_failure("k38")
def test_the_one_file_past_the_apis_limit_of_3000_still_runs_its_job(shop):
    large = shop.open_pull_request("Large", {f"api/{n}.py": "pass" for n in range(3001)} | {"web/last.py": "pass"})

    large.label()

    assert plan(shop, large) == ["test api", "test web"]


def submodule(number):
    return "160000", f"{number:040x}"


@pytest.mark.slow
@pytest.mark.known_failure("k39")
def test_a_submodules_pointer_changes_all_beneath_it_and_two_new_pointers_conflict(shop):
    packages = "packages: {lib: {paths: [vendor/lib/**]}, core: {needs: [lib]}}\n"
    shop.push({CONFIG: PER_PACKAGE + packages, "vendor": submodule(1)})
    shop.ci.reads["test api"].append("vendor")
    first, second = (shop.open_pull_request("Bump", {"vendor": submodule(number)}) for number in (2, 3))

    shop.enqueue(first, second)
    assert {"test lib", "test core", "test api"} <= set(plan(shop, first))
    shop.ci.succeed([first])

    assert shop.landed_on() == [first]
    assert "conflicts with the base branch in `vendor`" in second.comments[0]


@pytest.mark.slow
def test_a_move_a_new_mode_and_a_link_run_the_jobs_at_both_ends(shop):
    shop.push({"api/tool.py": "pass", "web/run.sh": "true", "docs/note.md": "read me"})
    changes = {
        ("test api", "test web"): {"api/tool.py": None, "web/tool.py": "pass"},
        ("test web",): {"web/run.sh": ("100755", "true")},
        ("test api",): {"api/note.md": ("120000", "../docs/note.md")},
    }
    for jobs, files in changes.items():
        change = shop.open_pull_request("Change", files)
        change.label()
        assert tuple(plan(shop, change)) == jobs
        shop.ci.succeed([change])

    note = shop.open_pull_request("Edit what is linked", {"docs/note.md": "changed"})
    note.label()
    assert plan(shop, note) == ["test api"]


@pytest.mark.slow
@pytest.mark.known_failure("k40")
def test_a_green_build_behind_vouches_for_nothing_ahead_that_it_did_not_run(shop):
    shop.configure(PER_PACKAGE + "  lint: {}\n")
    failing, behind = touch(shop, "api", "web")
    both = shop.ci.build_of([failing, behind])
    assert git(shop.origin, "rev-parse", f"{both}^") == shop.tip()
    assert git(shop.origin, "diff", "--name-only", f"{both}^", both).split() == ["api/0.py", "web/1.py"]

    shop.ci.succeed([failing, behind])
    assert shop.landed_on() == []
    shop.ci.fail([failing], "test api")
    shop.ci.succeed([behind])

    assert shop.landed_on() == [behind]
    assert "api/0.py" not in shop.files()


@pytest.mark.slow
@pytest.mark.known_failure("k41")
def test_a_pass_is_not_reused_once_anything_that_the_job_reads_at_any_depth_has_changed(shop):
    shop.push({"web/pyproject.toml": manifest("web", "api")})
    shop.ci.reads["test web"] = ["web/", "api/", "core/", "uv.lock", ".github/"]
    [app] = touch(shop, "web")
    shop.ci.succeed([app])

    for path in ("core/types.py", "uv.lock", ".github/workflows/labels.yml"):
        change = shop.open_pull_request("Change", {path: "on: fork"})
        change.approve()
        change.label()
        assert "test web" in plan(shop, change)
        change.unlabel()


def test_a_package_with_no_job_and_a_deletion_are_tested_by_every_job(shop, tmp_path):
    shop.configure('jobs: {"test {package}": {each: [api, core, old]}}')
    start = shop.push({"old/pyproject.toml": manifest("old")})
    del shop.ci.reads["test web"]
    [web] = touch(shop, "web")
    deletion = shop.open_pull_request("Delete old", {"old/pyproject.toml": None})
    shop.enqueue(deletion)
    assert plan(shop, web) == ["test api", "test core", "test old"]
    assert (plan(shop, web, deletion), shop.landed_on()) == (["test api", "test core"], [])

    shop.ci.succeed([web])
    assert shop.landed_on() == [web]
    shop.ci.succeed([web, deletion])

    assert (shop.landed_on(), len(shop.ci.started())) == ([web, deletion], 2)
    git(tmp_path, "clone", "--quiet", shop.sandbox.git_url, "plain")
    assert "2 proven" in shop.command("audit", "--repo", str(tmp_path / "plain"), "--since", start).output
