import json

import pytest
from click.testing import CliRunner

from mergebot.cli import main
from mergebot.testing.sandbox import Sandbox
from mergebot.testing.sandbox.hub import APP_PERMISSIONS

CI = ".github/workflows/ci.yml"
SOUND = "on: [push, pull_request]\njobs:\n  unit: {runs-on: x}\n"
STRICT = {"strict_required_status_checks_policy": True, "required_status_checks": [{"context": "unit"}]}


def run(sandbox, *args):
    return CliRunner().invoke(main, ["doctor", *args], env=sandbox.env, catch_exceptions=False)


def stalls(world):
    done = run(world.sandbox, "acme/shop", "--json")
    found = {one["cause"]: one for one in json.loads(done.stdout)["findings"] if one["stalls"]}
    assert done.exit_code == (1 if found else 0)
    return found


def restrict_builds(world, *rules):
    builds = {"ref_name": {"include": ["refs/heads/mergebot/**/*"], "exclude": []}}
    ruleset = {"name": "no strays", "target": "branch", "enforcement": "active", "conditions": builds}
    world.api("POST", "/rulesets", {**ruleset, "rules": [{"type": rule} for rule in rules]})


def test_a_sound_repository_passes_and_nothing_is_written(world):
    world.push({CI: SOUND})
    world.add_ruleset({"type": "required_status_checks", "parameters": STRICT}, {"type": "update"}, bot_may_bypass=True)
    before = world.sandbox.ledger
    done = run(world.sandbox, "acme/shop")
    assert (done.exit_code, done.output) == (0, "Nothing would stall the queue of acme/shop (main).\n")
    assert world.sandbox.ledger == before

    for bad in (["acme/other"], ["shop"], ["acme/.."], ["acme/shop", "--base", "gone"], ["acme/shop", "--base", ".."]):
        assert run(world.sandbox, *bad).exit_code == 2
    assert "/apps/mergebot/installations/new" in run(world.sandbox, "acme/other").stderr


def test_every_obstacle_is_named_at_once(world):
    world.push({CI: SOUND.replace("push, ", ""), ".github/mergebot.yml": "method: rebase\njobs: [unit]\n"})
    world.push_commit("mergebot", world.tip(), {"a": "b"}, "Get in the way")
    world.api("PATCH", "", {"allow_rebase_merge": False})
    world.protect(checks=["unit"], strict=True)
    restrict_builds(world, "creation")

    found = stalls(world)
    assert set(found) == {"trigger", "branch_clash", "method", "up_to_date", "build_rule"}
    assert (found["trigger"]["file"], found["trigger"]["line"]) == (CI, 1)
    assert found["build_rule"]["setting"] == 'the ruleset "no strays"'


def test_what_builds_would_not_test_is_named(world):
    steps = "    steps:\n      - run: pytest --since ${{ github.base_ref }}\n      - run: gh pr diff | xargs pytest\n"
    workflow = f"on: [push, pull_request]\njobs:\n  unit:\n{steps}  types: {{runs-on: x}}\n"
    world.push({CI: workflow, ".github/mergebot.yml": "jobs: [unit]\n"})

    done = run(world.sandbox, "acme/shop", "--json")

    found = [(one["cause"], one["line"]) for one in json.loads(done.stdout)["findings"]]
    assert (done.exit_code, found) == (1, [("untested", 5), ("untested", 6), ("unenforced", None), ("uncovered", 7)])


def test_rules_are_judged_by_the_method_that_lands(world):
    world.configure("method: rebase\njobs: [unit]\n")
    rules = ({"type": "required_signatures"}, {"type": "required_linear_history"})
    world.add_ruleset(*rules)
    assert set(stalls(world)) == {"signatures"}


def test_a_config_that_is_broken_or_names_nothing_stalls(world):
    world.configure("jobs: [unit]\nmethd: squash\n")
    assert stalls(world)["config"]["line"] == 2
    world.configure("method: merge\n")
    world.protect(required_linear_history=True, lock_branch=True)
    assert set(stalls(world)) == {"no_jobs", "linear_history", "base_rule"}


def test_a_config_under_the_wrong_name_is_pointed_out(world):
    world.push({".github/mergebot.yml": None, ".github/mergebot.yaml": "jobs: [unit]"})

    assert ".github/mergebot.yaml:1" in run(world.sandbox, "acme/shop").output


def test_githubs_own_queue_stalls(world):
    limits = ("check_response_timeout_minutes", "max_entries_to_build", "max_entries_to_merge", "min_entries_to_merge")
    given = {"grouping_strategy": "ALLGREEN", "merge_method": "MERGE", "min_entries_to_merge_wait_minutes": 1}
    world.add_ruleset({"type": "merge_queue", "parameters": dict.fromkeys(limits, 5) | given})
    assert set(stalls(world)) == {"native_queue"}


def test_protection_that_the_app_may_not_read_does_not_cut_the_examination_short(world):
    world.protect(checks=["unit"])
    world.push({CI: SOUND.replace("push, ", "")})
    world.sandbox.set_app_permissions(
        {name: level for name, level in APP_PERMISSIONS.items() if name != "administration"}
    )

    assert "trigger" in stalls(world)


def test_an_app_that_cannot_read_is_told_what_to_ask_for(tmp_path):
    with Sandbox(tmp_path) as sandbox:
        assert "no job" in run(sandbox, "acme/shop").output
        sandbox.set_app_permissions({"metadata": "read", "checks": "read"})
        done = run(sandbox, "acme/shop")
    assert done.exit_code == 1
    assert all(text in done.output for text in ("`contents: write`", "`checks: write`", "`push`", "not examined"))


@pytest.mark.parametrize(
    ("workflow", "cause"),
    [
        (SOUND.replace("push, ", ""), "trigger"),
        ("on:\n  push:\n    paths: [src/**]\njobs: {unit: {a: b}}", "path_filter"),
    ],
)
def test_a_check_that_never_starts_gets_the_doctors_advice(world, workflow, cause):
    world.push({CI: workflow})
    [pull] = world.queue("Fix the footer")
    world.wait(minutes=11)
    finding = stalls(world)[cause]
    assert f"`{CI}:{finding['line']}`: {finding['problem']} {finding['fix']}" in pull.comments[0]
    assert "CI must run on" not in pull.comments[0]


def test_a_skipped_check_names_its_condition(world):
    world.push({CI: "on: push\njobs:\n  unit:\n    if: github.ref == 'refs/heads/main'\n"})
    [pull] = world.queue("Fix the footer")
    build = world.ci.build_of([pull])
    started = world.ci.start_run(build)
    world.ci.job(started, build, "unit", "skipped")
    world.sandbox.actions.finish_run(started)
    world.wait(seconds=10)
    assert f"`{CI}:4`: `if: github.ref == 'refs/heads/main'` skips `unit` on builds" in pull.comments[0]


def test_a_check_that_keeps_being_cancelled_names_its_group(world):
    world.push({CI: "concurrency: ci\n" + SOUND})
    [pull] = world.queue("Fix the footer")
    for _ in range(3):
        build = world.ci.build_of([pull])
        started = world.ci.start_run(build)
        world.ci.job(started, build, "unit", "cancelled")
        world.sandbox.actions.finish_run(started, "cancelled")
        world.wait(minutes=2)
    assert f"`{CI}:1`: The concurrency group `ci` is the same for every build" in pull.comments[0]


def test_a_refused_build_names_the_ruleset(world):
    restrict_builds(world, "creation", "deletion")
    [pull] = world.queue("Fix the footer")
    assert '`the ruleset "no strays"`: It forbids creating branches' in pull.comments[0]
    assert "deleting" not in pull.comments[0]


def test_a_refused_landing_names_the_rule(world):
    world.add_ruleset({"type": "required_signatures"})
    [pull] = world.queue("Fix the footer")
    world.ci.succeed([pull])
    assert "Sign every commit, or set `method: squash`" in pull.comments[0]
