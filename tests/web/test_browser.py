"""The whole way in, in a real browser against a real `mergebot serve`."""

import re
import subprocess
import sys

import httpx
import pytest

from mergebot.testing.demo.maintainer import Maintainer
from mergebot.testing.sandbox import Sandbox
from tests import services
from tests.acceptance.shell import ENVIRONMENT, git, wait_until
from tests.setup.first_start import running
from tests.web.chromium import chromium

pytestmark = pytest.mark.skipif(not services.WANTED, reason="needs Chromium: run `make test-services`")

CONFIG = ".github/mergebot.yml"
SHOP = {
    CONFIG: "jobs: {unit: {}}\n",
    ".github/workflows/verify.yml": 'on: {push: {branches: ["mergebot/**/verify-*"]}}\n',
}
STEP = {CONFIG: SHOP[CONFIG] + "steps: {staging: {run: 'mktemp \"$CLOUD/database-XXXX\"', probe: 'ls \"$CLOUD\"'}}\n"}
TITLE = "Add <b>coupons</b>"


def set_up(page, link):
    page.goto(link)
    page.get_by_label("Organisation").fill("acme")
    page.get_by_role("button", name="Continue").click()
    page.get_by_role("button", name="Create the App on GitHub").click()
    page.get_by_role("button", name="Create GitHub App for acme").click()
    page.get_by_role("link", name="Install the App").click()
    page.get_by_role("button", name="Install").click()


def builds(github):
    moves = [write.detail for write in github.ledger if write.kind == "ref"]
    return [move for move in moves if "/mergebot/" in move["ref"] and (move["new"] or "").strip("0")]


def watch_it_land(page, github, maintainer):
    pull = maintainer.propose(TITLE, {"coupons": "10% off"})
    reason = page.get_by_label("Reason for pausing")
    reason.fill("Half typed")
    maintainer.label(pull)
    page.locator("svg.lanes").get_by_text("Building", exact=True).wait_for()
    wait_until(lambda: builds(github))
    maintainer.call("POST", f"statuses/{builds(github)[0]['new']}", context="unit", state="success")

    page.get_by_role("row").filter(has_text=TITLE).get_by_text("Landed", exact=True).wait_for()

    assert (reason.input_value(), page.locator(":focus").get_attribute("name")) == ("Half typed", "reason")
    wait_until(lambda: maintainer.call("GET", f"pulls/{pull.number}")["merged"])


def have_a_step_verified(github, maintainer, folder):
    """As the ready workflow would on a runner."""
    pull = maintainer.propose("Provision staging", STEP)
    maintainer.approve(pull, token=github.add_user("reviewer"))
    maintainer.label(pull)
    wait_until(lambda: "/verify-" in builds(github)[-1]["ref"])
    commit = builds(github)[-1]["new"]
    git(folder, "clone", "--quiet", "--shared", str(github.repo_path("acme/shop")), "runner")
    git(folder / "runner", "checkout", "--quiet", "--detach", commit)
    (folder / "cloud").mkdir()
    command = [sys.executable, "-m", "mergebot", "verify", "staging", "--report", str(folder / "report")]
    subprocess.run(command, cwd=folder / "runner", env=ENVIRONMENT | {"CLOUD": str(folder / "cloud")}, check=False)
    run = github.actions.start_run("acme/shop", commit, "verify.yml")
    github.actions.upload_artifact(
        run, "mergebot-verify", {"report.json": (folder / "report/report.json").read_bytes()}
    )
    github.actions.finish_run(run, "failure")


@pytest.mark.timeout(400)
def test_from_a_first_start_to_a_landing_and_a_run_twice_report(tmp_path):
    with Sandbox(tmp_path / "sandbox", app="absent") as github, chromium() as browser:
        git(tmp_path, "init", "--quiet", "shop")
        admin = {"Authorization": f"Bearer {github.token}"}
        api = httpx.Client(base_url=f"{github.api_url}/repos/acme/shop", headers=admin, timeout=60, trust_env=False)
        maintainer = Maintainer(api, github.git_url, tmp_path / "shop")
        maintainer.push(maintainer.commit("Open the shop", SHOP), "main")
        page, complaints = browser.new_page(), []
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("console", lambda line: "Content Security" in line.text and complaints.append(line.text))
        env = github.env | {"MERGEBOT_SWEEP_SECONDS": "1", "MERGEBOT_PUSHES_PER_MINUTE": "600"}
        with api, running([sys.executable, "-m", "mergebot", "serve", "--port=0"], tmp_path, env) as said:
            wait_until(lambda: "listening" in said())
            link, bot = re.search(r"((http://[\d.:]+)/setup\?token=[\w-]+)", said()).groups()
            set_up(page, link)
            wait_until(lambda: "done: create the label" in said())

            page.goto(bot)
            page.get_by_role("link", name="Sign in with GitHub").click()
            page.get_by_role("button", name="Continue as acme-admin").click()
            page.get_by_role("link", name="acme/shop").click()
            watch_it_land(page, github, maintainer)

            have_a_step_verified(github, maintainer, tmp_path)
            page.get_by_role("link", name="Run twice").click()
            page.get_by_role("link", name="Step staging").click()
            page.get_by_role("heading", name="Findings").wait_for()

            assert "database-" in page.locator(".report .added").first.inner_text()
            assert complaints == []
