"""What CI does on the gate's builds."""

import json
import os
import subprocess
import sys
from pathlib import Path

from mergebot.planning.commit_messages import gate_message

SCRIPT = Path(__file__).resolve().parents[2] / "actions/verify/verify.sh"
STEP = "it's $(touch pwned) [skip ci]"


def build(checkout, step):
    checkout.commit(gate_message(checkout.build_ref.rpartition("/")[2], 7, "a" * 40, step))


def test_a_build_that_verifies_a_step_wants_no_job_and_one_of_two_runs_wants_all(checkout):
    build(checkout, STEP)
    assert checkout.plan() == ([], [])
    assert checkout.plan("refs/heads/main") is None

    build(checkout, None)
    assert checkout.plan() is None
    assert "::warning" not in checkout.action().log
    assert checkout.command("--step", "--ref", checkout.build_ref).exit_code == 1


def test_the_action_verifies_the_step_that_the_commit_names(checkout, tmp_path_factory):
    (checkout.folder / ".github").mkdir()
    (checkout.folder / ".github/mergebot.yml").write_text(json.dumps({"steps": {STEP: {"run": "echo a >> log"}}}))
    checkout.git("add", "--all")
    build(checkout, STEP)
    temporary = tmp_path_factory.mktemp("runner")
    runner = {"RUNNER_TEMP": str(temporary), "GITHUB_ACTIONS": "true", "GITHUB_REF": checkout.build_ref}
    inputs = {"VERIFY_MERGEBOT": str(Path(sys.executable).with_name("mergebot"))}

    done = subprocess.run(["sh", SCRIPT], cwd=checkout.folder, env=os.environ | runner | inputs, capture_output=True)

    report = json.loads((temporary / "mergebot-verify/report.json").read_text())
    assert (done.returncode, report["step"], report["idempotent"]) == (1, STEP, False)
    assert not (checkout.folder / "pwned").exists()
