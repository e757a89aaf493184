"""The scene in which a new step duplicates a resource, is stopped at the gate, is fixed, and lands."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from mergebot.testing.demo import shop
from mergebot.testing.demo.errors import require
from mergebot.testing.demo.git import git
from mergebot.testing.demo.maintainer import PullRequest
from mergebot.testing.demo.stage import REPOSITORY, Stage

_CONFIG = ".github/mergebot.yml"
_REPORT = "mergebot report: step staging"
_WORKFLOW = {".github/workflows/verify.yml": 'on: {push: {branches: ["mergebot/**/verify-*"]}}\n'}
_STEP = {
    _CONFIG: shop.FILES[_CONFIG] + "steps:\n  staging: {run: sh provision.sh, probe: 'ls \"$CLOUD\"'}\n",
    "provision.sh": 'touch "$CLOUD/database-$(ls "$CLOUD" | grep -c .)"\n',
}
_FIX = {"provision.sh": 'touch "$CLOUD/database"\n'}


def a_step_is_stopped_at_the_gate(stage: Stage) -> None:
    maintainer, reviewer = stage.maintainer, stage.sandbox.add_user("reviewer", "write")
    maintainer.push(maintainer.commit_on_main("Verify steps", _WORKFLOW), "main")
    staging = maintainer.propose("Provision a staging database", _STEP)
    maintainer.approve(staging, token=reviewer)
    _verify(stage, staging)
    stage.wait_for("the gate to say why", lambda: "is not idempotent" in _summary(stage, staging, "mergebot"))
    require(not staging.merged and staging.status == "Waiting", f"{staging} should be waiting at the gate.")
    stage.say(f"{staging} is approved, but blocked. {_summary(stage, staging, _REPORT).partition(' [')[0]}", "red")

    maintainer.amend(staging, "Give the database a fixed name", _FIX)
    stage.wait_for("the new head to cost it the label", lambda: not maintainer.is_labelled(staging))
    maintainer.approve(staging, token=reviewer)
    _verify(stage, staging)
    stage.expect_landed(staging)
    require(maintainer.check_runs(staging.head)[_REPORT]["conclusion"] == "success", "Its step should be verified.")
    stage.say("With a fixed name, a second run changes nothing. The step may now be retried automatically.")


def _summary(stage: Stage, pull: PullRequest, check: str) -> str:
    found = stage.maintainer.check_runs(pull.head).get(check)
    return str(found["output"]["summary"]) if found else ""


def _verify(stage: Stage, pull: PullRequest) -> None:
    """Queue it, and do for the gate's build what the ready workflow does on a runner."""
    before, actions = len(stage.builds()), stage.sandbox.actions
    stage.enqueue(pull)
    stage.wait_for("the build that verifies its step", lambda: len(stage.builds()) > before)
    commit = stage.builds()[before]
    run = actions.start_run(REPOSITORY, commit, "verify.yml")
    with TemporaryDirectory(prefix="mergebot-demo-") as temporary:
        checkout, cloud, report = (Path(temporary, name) for name in ("checkout", "cloud", "report"))
        cloud.mkdir()
        git(Path(temporary), "clone", "--quiet", "--shared", str(stage.sandbox.repo_path(REPOSITORY)), checkout.name)
        git(checkout, "checkout", "--quiet", "--detach", commit)
        kept = {name: value for name, value in os.environ.items() if not name.startswith(("MERGEBOT_", "GIT"))}
        command = [sys.executable, "-m", "mergebot", "verify", "staging", "--report", str(report)]
        done = subprocess.run(command, cwd=checkout, env=kept | {"CLOUD": str(cloud)}, capture_output=True, text=True)
        require(report.is_dir(), f"`mergebot verify staging` left no report: {done.stderr}")
        actions.upload_artifact(run, "mergebot-verify", {one.name: one.read_bytes() for one in report.iterdir()})
    actions.finish_run(run, "failure" if done.returncode else "success")
    stage.wait_for("its report", lambda: _summary(stage, pull, _REPORT))
