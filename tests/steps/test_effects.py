import pytest

from tests.acceptance.shell import wait_until

PROBE = "cat ../world"


@pytest.fixture(autouse=True)
def world(tmp_path):
    (tmp_path / "world").touch()
    return tmp_path / "world"


def test_a_finished_deploy_is_not_repeated(project, world):
    project.define("echo $MERGEBOT_IDEMPOTENCY_KEY >> ../world", outside_effects=True)

    project.run()
    assert "already done" in project.elsewhere().run("--read-only")
    project.run()
    assert "--settle not-done" in project.run("--force", status=3)

    assert len(world.read_text()) == 65


def test_it_does_not_run_without_recording_its_intent(project):
    project.define("true", probe=PROBE)
    assert "read-only" in project.run("--read-only", status=3)
    project.store.write_text("not a folder")
    assert "does not run without the store" in project.run(status=3)
    assert project.runs == 0


@pytest.mark.parametrize(
    ("trace", "probe", "status", "runs"),
    [
        ("true", PROBE, 0, 2),
        ("echo half >> ../world", PROBE, 3, 1),
        ('echo "done $MERGEBOT_IDEMPOTENCY_KEY" >> ../world', PROBE, 0, 1),
        ("echo done something-else >> ../world", PROBE, 3, 1),
        ("rm ../world", PROBE, 3, 1),
        ("true", "false", 3, 1),
        ("true", None, 3, 1),
    ],
)
def test_after_a_failure_the_probe_decides(project, trace, probe, status, runs):
    project.define(f'[ -z "$FAIL" ] || {{ {trace}; exit 9; }}', probe=probe, outside_effects=True)
    project.run(status=9, FAIL="yes")

    project.run(status=status)

    assert project.runs == runs


@pytest.mark.parametrize(("verdict", "runs"), [("done", 1), ("not-done", 2)])
def test_a_person_settles_a_run_that_died(project, verdict, runs):
    project.define("[ -e ../go ] || sleep 60", outside_effects=True)
    with project.started():
        wait_until(lambda: project.runs)
    (project.outside / "go").touch()
    assert f"--settle {verdict}" in project.run(status=3)

    project.run("--settle", verdict)
    project.run()

    assert project.runs == runs


def test_damage_to_the_store_never_repeats_a_deploy(project):
    project.define("touch receipt", outputs="receipt", outside_effects=True)
    project.run()
    next(project.store.glob("v1/blobs/*")).write_text("damaged")
    assert "its outputs cannot be restored" in project.run(status=3)
    next(project.store.glob("v1/entries/*-intent.json")).write_text("damaged")
    assert "is unknown" in project.run(status=3)
    assert project.runs == 1


def test_a_deploy_that_writes_among_its_inputs_does_not_look_new(project):
    project.define("echo deployed >> log", outside_effects=True)

    assert "inputs changed" in project.run()
    project.run(status=3)

    assert project.runs == 1


def die_after_writing_a_log(project, trace="true", **keys):
    project.define(f"echo began >> log; {trace}; touch ../began; [ -e ../go ] || sleep 60", **keys)
    with project.started():
        wait_until((project.outside / "began").exists)
    (project.outside / "go").touch()


def test_a_killed_deploy_that_wrote_among_its_inputs_runs_again_only_if_it_left_no_trace(project, world):
    die_after_writing_a_log(project, "echo done $MERGEBOT_IDEMPOTENCY_KEY >> ../world", probe=PROBE)

    assert "may have changed them itself" in project.run(status=3)
    assert project.runs == 1

    world.write_text("")
    assert "it changed nothing" in project.run()
    assert project.runs == 2


def test_settling_a_killed_deploy_lets_the_next_version_through(project):
    die_after_writing_a_log(project, outside_effects=True)
    assert "no probe to ask" in project.run(status=3)

    project.run("--settle", "done")
    assert "already done" in project.run()
    project.write("src/a", "two")
    project.run()

    assert project.runs == 2


def test_a_failed_deploy_that_wrote_only_a_log_may_run_again(project):
    project.define('echo began >> log; [ -z "$FAIL" ]', probe=PROBE)
    project.run(status=1, FAIL="yes")

    assert "it changed nothing" in project.elsewhere().run()


def test_a_new_version_deploys_after_a_success_or_a_failure(project):
    project.define("grep -q good src/a", outside_effects=True)
    for version, status in (("good", 0), ("bad", 1), ("good again", 0)):
        project.write("src/a", version)
        project.run(status=status)

    assert project.runs == 3


def test_a_probe_that_says_done_is_believed_when_the_store_is_lost(project):
    project.define("echo done $MERGEBOT_IDEMPOTENCY_KEY >> ../world", probe=PROBE)
    project.run()
    project.store = project.outside / "an-empty-store"

    assert "already done" in project.run()
    project.run("--settle", "not-done")
    project.run()

    assert project.runs == 2
