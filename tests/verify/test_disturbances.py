import sys

import pytest

from tests.verify.user import causes, places

pytestmark = pytest.mark.usefixtures("hasty")
SLOWLY = "echo one; sleep 0.2; echo two"


def test_a_path_in_an_output_is_not_reproducible_which_fails_the_command(user):
    report = user.verify("--fresh", "--keep", user.outside / "kept", sh="pwd > out")
    assert (report.idempotent, report.reproducible) == (True, False)
    assert len({path.read_text() for path in (user.outside / "kept/reproducible").glob("*/out")}) == 2


def test_a_stale_output_does_not_pass_for_a_clean_build(user):
    user.write({"out": "stale"})
    assert user.verify("--fresh", "--output", "out", sh="test -e out || echo $$ > out").reproducible is False
    assert user.verify("--fresh", sh="test -e out || echo $$ > out").reproducible is None


WARM = "mkdir -p warm; test -e warm/o || pwd > warm/o; cat warm/o node_modules/tool generated/code > out"


def test_a_clean_run_has_dependencies_and_named_inputs_but_no_ignored_cache(user):
    user.define(run=WARM, outputs="out", inputs=["**", "generated/"])
    user.commit({".gitignore": "warm\nnode_modules\ngenerated\nout\n"})
    user.write({"warm/o": "cached\n", "node_modules/tool": "", "generated/code": ""})
    assert causes(user.verify("step", "--fresh"), "reproducible") == {"embedded_path"}

    user.define(run=WARM, outputs="out")
    assert "it lacked generated, warm" in user.verify("step", "--fresh").reasons["reproducible"]


def test_clean_runs_find_sources_of_different_ages(user):
    user.commit({"a": "one"})
    assert user.verify("--fresh", sh="stat -c %y a > out").reproducible is False


def test_a_kill_lands_at_each_change_that_only_the_probe_sees(user):
    script = 'cd "$OUTSIDE"; test -e done || { sleep 0.5; echo row >> rows; sleep 0.15; touch done; }'
    state = ("--probe", 'cat "$OUTSIDE/rows" || true', "--reset", 'rm -f "$OUTSIDE/rows" "$OUTSIDE/done"')

    report = user.verify("--kills", 1, *state, sh=script)

    assert (report.kills, causes(report, "resumable")) == (1, {"second_resource"})


@pytest.mark.skipif(sys.platform != "linux", reason="other systems only poll")
def test_a_kill_lands_in_a_state_that_lasts_microseconds(user):
    script = "test -e done || { test ! -e begun && : > begun && : > done; }"
    report = user.verify("--kills", 1, sh=script)
    assert (report.kills, causes(report, "resumable")) == (1, {"exit_status"})


def test_half_a_file_that_passes_for_a_whole_one_is_not_safe_to_resume(user):
    report = user.verify("--crash", sh=f"test -e out || ({SLOWLY}) > out")
    assert (report.idempotent, report.resumable, places(report, "resumable")) == (True, False, {"out"})


def test_a_crash_is_not_blamed_for_what_differs_in_every_run(user):
    script = f"test -e out || {{ echo $$ > id; rm -f app-*; touch app-$$; ({SLOWLY}) > part; mv part out; }}"
    report = user.verify("--crash", sh=script)
    assert (report.resumable, report.findings) == (True, [])


def test_a_repeated_line_shows_even_in_a_file_that_differs_in_every_run(user):
    report = user.verify("--crash", sh="test -e done || { echo $$ >> ids; sleep 0.2; touch done; }")
    assert (report.resumable, places(report, "resumable")) == (False, {"ids"})


def test_if_no_kill_lands_it_could_not_tell(user):
    slow_once = 'echo >> "$OUTSIDE/runs"; test $(wc -l < "$OUTSIDE/runs") != 3 || sleep 1.5'
    report = user.verify("--crash", sh=slow_once)
    assert (report.resumable, report.reasons["resumable"]) == (None, "The step ended before any kill landed.")


def test_two_runs_at_once_need_a_lock(user):
    user.write({"once.sh": "test -e rows || { sleep 0.3; echo row >> rows; }"})
    assert causes(user.verify("--concurrent", sh="sh once.sh"), "concurrent") == {"appended_lines"}
    assert user.verify("--concurrent", sh="flock -n lock sh once.sh").concurrent is True


def test_outside_state_can_be_judged_only_if_it_is_reset(user):
    script = 'cd "$OUTSIDE"; test -e done || { echo row >> rows; sleep 0.2; touch done; }; sleep 0.05'
    asking = ("--crash", "--probe", 'cat "$OUTSIDE/rows"')

    report = user.verify(*asking, sh=script)
    assert report.resumable is None
    assert any("--reset" in note for note in report.not_observed)

    report = user.verify(*asking, "--reset", 'rm -f "$OUTSIDE/rows" "$OUTSIDE/done"', sh=script)
    assert causes(report, "resumable") == {"second_resource"}
