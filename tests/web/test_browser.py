"""The whole way in, in a real browser against a real `mergebot serve`."""

import json
import re
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest

from mergebot.testing.demo.maintainer import Maintainer
from mergebot.testing.sandbox import Sandbox
from tests import services
from tests.acceptance.shell import ENVIRONMENT, MERGEBOT, git, running, wait_until

CONFIG = ".github/mergebot.yml"
SHOP = {
    CONFIG: "jobs: {unit: {}}\n",
    ".github/workflows/verify.yml": 'on: {push: {branches: ["mergebot/**/verify-*"]}}\n',
}
STEP = {CONFIG: SHOP[CONFIG] + "steps: {staging: {run: 'mktemp \"$CLOUD/database-XXXX\"', probe: 'ls \"$CLOUD\"'}}\n"}
TITLE = "Add <b>coupons</b>"


@contextmanager
def serving(folder, env, port):
    with running([*MERGEBOT, "serve", f"--port={port}"], folder, env) as said:
        wait_until(lambda: "listening" in said())
        yield said


def describe_the_app(page, link, public_url):
    page.goto(link)
    page.get_by_label("Organisation").fill("acme")
    page.get_by_label("Public address").fill(public_url)
    page.get_by_role("button", name="Continue").click()
    page.get_by_role("heading", name="Create the App").wait_for()


def set_up_with_every_mishap(tabs, start, github, bot):
    """A wrong address, a second tab, and a restart while both are at GitHub."""
    page, second = tabs.new_page(), tabs.new_page()
    with start() as said:
        link = re.search(r"http://\S+/setup\?token=[\w-]+", said())[0]
        describe_the_app(second, link, bot.replace("127.0.0.1", "localhost"))
        assert second.get_by_role("alert").count() == 0
        second.get_by_role("button", name="Create the App on GitHub").click()
        describe_the_app(page, link, github.api_url)
        assert "does not lead to this bot" in page.get_by_role("alert").inner_text()
        page.get_by_role("button", name="Create the App on GitHub").click()
        page.get_by_label("It is right").check()
        page.get_by_role("button", name="Create the App on GitHub").click()
        page.get_by_role("button", name="Create GitHub App for acme").wait_for()
    with start():
        page.get_by_role("button", name="Create GitHub App for acme").click()
        install = page.get_by_role("link", name="Install the App")
        install.wait_for()
        for again in (page.reload, lambda: page.goto(link), lambda: page.goto(f"{bot}/setup/confirm?state=old")):
            again()
            install.wait_for()
        second.get_by_role("button", name="Create GitHub App for acme").click()
        assert "delete that" in second.get_by_role("alert").inner_text()
        second.close()
        page.goto(bot)
        page.get_by_text("Is that wrong?").click()
        page.get_by_text("MERGEBOT_PUBLIC_URL").wait_for()
    return page


def follow_the_checklist(page, maintainer):
    def step(title, state):
        return page.locator("#checklist li").filter(has_text=title).get_by_text(state, exact=True)

    step("Say what must pass", "To do").wait_for()
    maintainer.push(maintainer.commit("Name the tests", SHOP), "main")
    step("Say what must pass", "Done").wait_for()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the ruleset").click()
    maintainer.call("POST", "rulesets", **json.loads(download.value.path().read_text()))
    page.reload()
    step("Enforce the queue", "Done").wait_for()
    step("Land a pull request", "To do").wait_for()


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
def test_from_a_first_start_to_a_landing_and_a_run_twice_report(tmp_path, tabs):
    with Sandbox(tmp_path / "sandbox", app="absent") as github:
        git(tmp_path, "init", "--quiet", "shop")
        admin = {"Authorization": f"Bearer {github.token}"}
        api = httpx.Client(base_url=f"{github.api_url}/repos/acme/shop", headers=admin, timeout=60, trust_env=False)
        maintainer = Maintainer(api, github.git_url, tmp_path / "shop")
        maintainer.push(maintainer.commit("Open the shop", {"README": "A shop.\n"}), "main")
        port = services.free_port()
        bot = f"http://127.0.0.1:{port}"
        page = set_up_with_every_mishap(tabs, lambda: serving(tmp_path, github.env, port), github, bot)

        # No sweep comes after the first, so the overview has to find the installation by itself.
        env = github.env | {"MERGEBOT_PUBLIC_URL": bot, "MERGEBOT_SWEEP_SECONDS": "3600"}
        github.webhooks.url = f"{bot}/webhook"
        with api, serving(tmp_path, env | {"MERGEBOT_PUSHES_PER_MINUTE": "600"}, port) as said:
            page.goto(bot)
            page.get_by_role("link", name="Sign in with GitHub").click()
            page.get_by_role("button", name="Continue as acme-admin").click()
            install = page.get_by_role("link", name="Install the App")
            wait_until(lambda: f"Install it at {install.get_attribute('href')}" in said())
            install.click()
            page.get_by_role("button", name="Install").click()
            follow_the_checklist(page, maintainer)
            page.get_by_role("link", name="acme/shop").click()
            watch_it_land(page, github, maintainer)

            have_a_step_verified(github, maintainer, tmp_path)
            page.get_by_role("link", name="Run twice").click()
            page.get_by_role("link", name="Step staging").click()
            page.get_by_role("heading", name="Findings").wait_for()
            assert "database-" in page.locator(".report .added").first.inner_text()

            page.goto(bot)
            assert page.locator("#checklist").count() == 0
