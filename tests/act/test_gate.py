"""Edits to a real workflow that uploads test reports and coverage, with default settings."""

import shutil
import sys
from pathlib import Path

import pytest

from tests.acceptance.shell import commit, git, wait_until
from tests.act.site import Project, serving
from tests.sandbox.support import Api

CI, CONFIG = ".github/workflows/ci.yml", ".github/mergebot.yml"
ROOT = Path(__file__).parents[2]
VERIFY = (ROOT / "config/workflows/verify.yml").read_text()
VERIFY += f"        with: {{mergebot: {Path(sys.executable).with_name('mergebot')}}}\n"
WORKFLOW = f"""
on: {{push: {{branches: ["mergebot/**"], paths: ["**"]}}}}
jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
      - run: |
          PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest --junitxml out/junit.xml
          echo "<coverage timestamp='$(date +%s%N)' line-rate='1'/>" > out/cobertura.xml
      # more steps
      - {{uses: actions/upload-artifact@v4, if: always(), with: {{name: reports, path: out}}}}
"""


@pytest.mark.timeout(400)
def test_a_routine_edit_lands_and_a_step_that_is_not_idempotent_is_blocked_with_a_comment(http, tmp_path):
    clone, cloud = tmp_path / "store", tmp_path / "cloud"
    cloud.mkdir()
    git(tmp_path, "init", "--quiet", "--initial-branch=main", clone)
    files = {CI: WORKFLOW, ".github/workflows/verify.yml": VERIFY, "test_it.py": "def test_it(): pass"}
    commit(clone, "Start", {**files, CONFIG: "jobs: {test: {}}\n"})
    shutil.copytree(ROOT / "actions", tmp_path / "mergebot/actions")
    step = f"steps: {{queue: {{run: 'mktemp {tmp_path}/queue-XXXX', probe: 'ls {tmp_path} | grep queue- || true'}}}}"
    creates = f"- run: mktemp {cloud}/database-XXXX && ls {cloud} > out/databases.txt"
    with serving(tmp_path / "github", "--action", f"your-org/mergebot={tmp_path}/mergebot") as settings:
        project, admin = Project(settings, http, clone), Api(http, settings["api_url"], settings["token"])
        reviewer = Api(http, settings["api_url"], admin("POST /_sandbox/users", login="reviewer")["token"])

        def proposed(branch, text, path=CI):
            pull = project.propose(branch, {path: text})
            reviewer(f"POST /repos/acme/store/pulls/{pull['number']}/reviews", event="APPROVE")
            project.enqueue(pull)
            return pull

        def comments(pull):
            return [comment["body"] for comment in project.api(f"GET issues/{pull['number']}/comments")]

        careless = proposed("careless", WORKFLOW.replace("# more steps", creates))
        routine = proposed("routine", WORKFLOW.replace("timeout-minutes: 10", "timeout-minutes: 20"))
        stepped = proposed("stepped", f"jobs: {{test: {{}}}}\n{step}", CONFIG)
        wait_until(lambda: comments(careless) and comments(stepped), 300)

        assert (project.fate(routine), comments(routine)) == ("landed", [])
        [comment] = comments(careless)
        for words in ("reports/databases.txt", "base do not differ", "+database-", "Remedy", "Push a fix", "waive"):
            assert words in comment
        [comment] = comments(stepped)
        assert all(words in comment for words in ("Step `queue` is not idempotent", "+queue-", "fixed name"))
        assert not any(project.api(f"GET pulls/{pull['number']}")["merged"] for pull in (careless, stepped))
