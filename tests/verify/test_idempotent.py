import json
import sys

import pytest

from mergebot.pipeline.steps import load_step
from tests.acceptance.shell import git
from tests.verify.user import causes, places

pytestmark = pytest.mark.usefixtures("hasty")


@pytest.mark.parametrize(
    ("script", "where"),
    [
        ("echo a >> log", "log"),
        ("mkdir made", "exit status"),
        ("test -e a && chmod +x a; touch a", "a"),
        ("if test -L a; then ln -sfn two a; else ln -s one a; fi", "a"),
        ("test -e seen && rm old; touch seen", "old"),
        ("test -e seen && echo edited > old; touch seen", "old"),
        ("test -e seen && mkdir empty; touch seen", "empty/"),
        ("git commit -q --allow-empty -m again", "git refs"),
        ("git tag v$(git tag | wc -l)", "git refs"),
    ],
)
def test_whatever_a_second_run_changes_is_found(user, script, where):
    user.commit({"old": "text\n"})
    report = user.verify(sh=script)
    assert (report.idempotent, places(report)) == (False, {where})


@pytest.mark.parametrize(
    "script",
    ["echo $$; echo a > new; touch old", "rm -f old", "git tag -f v1; git gc -q", "git diff-index --quiet HEAD && >ok"],
)
def test_times_chatter_and_gits_internals_do_not_count(user, script):
    user.commit({"old": "text\n"})
    assert user.verify(sh=script).idempotent is True


def test_named_outputs_are_all_that_is_compared_and_the_rest_is_mentioned(user):
    report = user.verify("--output", "dist/*", sh="mkdir -p dist; echo a > dist/a; echo ran >> build.log")
    assert report.idempotent is True
    assert any("build.log" in note for note in report.not_observed)


def test_a_plus_in_an_outputs_name_means_itself(user):
    assert user.verify("--output", "c++-1.0+local", sh="touch c++-1.0+local").idempotent is True


def test_runs_are_far_enough_apart_for_a_zips_clock(user, monkeypatch):
    monkeypatch.undo()
    assert user.verify(sh="echo $(( $(date +%s) / 2 )) > stamp").idempotent is False


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["--", "sh", "-c", "exit 3"], "status 3"),
        (["--", "no-such-program", "x"], "cannot start no-such-program"),
        (["--timeout", "0.1", "--", "sleep", "60"], "ran out of time"),
        (["--output", "a", "--output", "typo", "--", "touch", "a"], "no file matches the output typo"),
        (["--probe", "echo no login >&2; false", "--", "true"], "no login"),
        (["--probe", "echo $$", "--", "true"], "unstable"),
        (["--", 'echo row >> "$OUTSIDE/rows"'], "Nothing was compared"),
        (["--probe", "true", "--", "true"], "Nothing was compared"),
        (["--probe", "echo all is well", "--reset", "true", "--", "true"], "Nothing was compared"),
        (["--reset", "false", "--", "true"], "reset"),
        (["--url", "UNSET_URL", "--", "true"], "UNSET_URL"),
        (["--fault", "late", "--", "true"], "needs --url"),
        (["--output", "", "--", "true"], "--output"),
        (["nothing"], "there is no .github/mergebot.yml"),
    ],
)
def test_it_says_why_it_could_not_tell_and_still_writes_its_reports(user, arguments, reason):
    report = user.verify("--report", user.outside / "report", *arguments)
    assert report.idempotent is None
    assert reason in report.reasons["idempotent"]
    assert {path.name for path in (user.outside / "report").iterdir()} == {"report.json", "report.md", "report.html"}


def test_a_yes_says_what_was_compared(user):
    report = user.verify("--probe", "cat a", sh="echo one > a")
    assert report.grounds == {"idempotent": "Compared the exit status, 1 file (a) and the probe's 1 line."}


def test_an_unstable_probe_is_shown(user):
    [found] = user.verify("--probe", "echo web; echo pid $$", sh="true").findings
    assert (found.where, found.diff.count("pid"), "probe print only" in found.remedy) == ("probe", 2, True)


def test_a_step_fails_on_a_broken_pipe_as_it_does_under_run(user):
    user.define(run="false | cat > out")
    assert "exited with status 1" in user.verify("step").reasons["idempotent"]


def test_a_deploy_finds_its_state_file_and_the_one_that_it_leaves_is_kept(user):
    user.define(run="grep -q db state || echo db >> state", outputs="state", outside_effects=True)
    user.write({"state": "web\n"})

    assert user.verify("step").idempotent is True

    assert [path.read_text() for path in user.outside.glob("cache/mergebot/kept/*/*/state")] == ["web\ndb\n"]
    assert (user.root / "state").read_text() == "web\n"


def test_an_output_that_runs_have_built_upon_is_not_hidden_from_the_step(user):
    user.define(run="echo new >> notes", inputs=".github", outputs="notes")
    user.write({"notes": "old\n"})
    user.invoke("run", "step")

    assert user.verify("step").runs[0].outputs[0].size == len("old\nnew\nnew\n")


def test_a_report_replaces_an_earlier_one_but_nobodys_own_file(user):
    for _ in range(2):
        assert user.verify("--report", "earlier", sh="touch a").idempotent is True
    user.write({"report.md": "My findings"})

    assert "would overwrite" in user.invoke("verify", "--report", ".", "--", "touch a").output
    assert (user.root / "report.md").read_text() == "My findings"


def test_a_fault_of_its_own_is_not_taken_for_a_verdict(user, monkeypatch):
    monkeypatch.setattr("mergebot.verification.trials.differences.compare_trees", lambda *_: 1 / 0)
    assert "ZeroDivisionError" in user.verify(sh="echo a >> log").reasons["idempotent"]


def test_a_probe_sees_outside_state_grow_and_is_not_blamed_for_its_own_files(user):
    report = user.verify("--probe", 'echo >> asked; cat "$OUTSIDE/rows"', sh='echo row >> "$OUTSIDE/rows"')
    assert (places(report), causes(report)) == ({"probe"}, {"second_resource"})


def test_a_step_has_the_digest_and_key_that_mergebot_run_gives_it(user):
    script = 'echo $MERGEBOT_IDEMPOTENCY_KEY >> "$OUTSIDE/keys"; echo a > out; echo $$ > src/a.tmp'
    user.define(run=script, inputs="src", outputs="out")
    user.commit({"src/a": "one", ".gitignore": "*.tmp"})
    assert user.invoke("run", "step").exit_code == 0

    report = user.verify("step", folder="src")

    assert (user.outside / "keys").read_text().split() == [report.digest.removeprefix("sha256:")] * 3
    assert report.definition_digest == load_step("step", user.root).definition_digest
    assert report.commit == git(user.root, "rev-parse", "HEAD")
    assert user.verify("step", "--probe", "true").definition_digest != report.definition_digest


def test_the_job_summary_gains_the_report_and_nothing_from_the_step(user):
    summary = user.outside / "summary"
    summary.write_text("before\n")
    user.write({"step.sh": 'echo from-the-""step >> "$GITHUB_STEP_SUMMARY"; echo a >> changelog'})
    user.verify("--", "sh", "step.sh", GITHUB_STEP_SUMMARY=str(summary))
    assert summary.read_text().startswith("before\n")
    assert "changelog" in summary.read_text()
    assert "from-the-step" not in summary.read_text()


def test_a_flood_of_output_is_cut_and_secrets_are_masked(user):
    script = "yes | head -c 20000000; echo $API_TOKEN; echo $API_TOKEN >> leak"
    result = user.invoke("verify", "--json", "--", script, API_TOKEN="hunter2-hunter2")
    assert json.loads(result.stdout)["idempotent"] is False
    assert len(result.stdout) < 50_000
    assert "hunter2" not in result.output


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_file_name_need_not_be_text(user):
    assert user.verify(sh=r"""echo a >> "$(printf 'caf\351\nx')" """).idempotent is False


@pytest.mark.parametrize(
    ("keys", "answers"),
    [
        ({"run": "mkdir -p out; echo \"<testsuite><testcase name='a' time='$$'/></testsuite>\" > out/j"}, (None, True)),
        ({"run": "echo $$ > test.log", "outputs": "test.log"}, (False, False)),
        ({"run": "echo ran >> test.log"}, (False, False)),
        ({"run": "true", "outside_effects": True}, (None, False)),
    ],
)
def test_a_step_only_checks_if_it_declares_nothing_and_leaves_only_records(user, keys, answers):
    user.define(**keys)
    report = user.verify("step")
    assert (report.idempotent, report.only_checks) == answers
