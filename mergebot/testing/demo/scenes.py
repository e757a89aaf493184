"""The story of `mergebot demo`. Each scene starts and ends with an empty queue."""

import os
import shlex
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from mergebot.testing.demo import shop
from mergebot.testing.demo.errors import require
from mergebot.testing.demo.maintainer import PullRequest, git
from mergebot.testing.demo.stage import BOT, REPOSITORY, Stage, set_stage

_CONFIG = ".github/mergebot.yml"
_ARTIFACT = "dist/money.zip"
_WITH_A_BUNDLE = {
    **shop.FILES,
    _CONFIG: f"""\
steps:
  bundle:
    run: |
      echo built >> ../builds
      mkdir -p dist && {shlex.quote(sys.executable)} -m zipfile --create {_ARTIFACT} libs/money
    inputs: libs/money/
    outputs: dist/*
""",
}


def an_artifact_is_restored(stage: Stage) -> None:
    with TemporaryDirectory(prefix="mergebot-demo-") as temporary:
        folder = Path(temporary)
        built, restored = (_bundle(stage, folder / machine) for machine in ("laptop", "runner"))
        require((folder / "builds").read_text() == "built\n", "The step should have run just once.")
        require(built == restored, f"{_ARTIFACT} should be the same in both checkouts.")
    stage.say(f"Both checkouts have the same {_ARTIFACT}, of {len(built):,} bytes, from one build.")


def _bundle(stage: Stage, checkout: Path) -> bytes:
    for name, text in _WITH_A_BUNDLE.items():
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        (checkout / name).write_text(text)
    done = _mergebot(checkout, "run", "bundle")
    require(done.returncode == 0, f"`mergebot run bundle` failed: {done.stderr}")
    for line in done.stderr.splitlines():
        stage.say(f"On the {checkout.name}, {line}")
    return (checkout / _ARTIFACT).read_bytes()


def _mergebot(checkout: Path, *arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
    """Run a command with none of the user's settings, and a cache beside the checkout."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("MERGEBOT_", "GIT"))}
    environment = kept | {"XDG_CACHE_HOME": str(checkout.parent / "cache")} | variables
    command = [sys.executable, "-m", "mergebot", *arguments]
    return subprocess.run(command, cwd=checkout, env=environment, capture_output=True, text=True)


def _flaky_change(stage: Stage) -> dict[str, str]:
    """A change to both services, with a test that fails the first time that a build runs it."""
    test = f"""\
import os
import unittest
from pathlib import Path


class Test(unittest.TestCase):
    def test(self):
        warm = Path({str(stage.maintainer.checkout.parent / "warm-cache")!r})
        if os.environ["GITHUB_REF_NAME"].startswith("mergebot/") and not warm.exists():
            warm.touch()
            self.fail("The image cache was cold.")
"""
    count = shop.module(
        "services/cart/count.py", "def count(items):\n    return len(items)\n", expect="count([1, 2])", equals=2
    )
    return count | {"services/catalogue/test_pictures.py": test}


def a_flake_is_retried_alone(stage: Stage) -> None:
    builds_before, writes_before = len(stage.builds()), len(stage.sandbox.ledger)
    cart, catalogue = shop.CART.name, shop.CATALOGUE.name
    pictures = stage.maintainer.propose("Show pictures, and count the cart", _flaky_change(stage))
    stage.enqueue(pictures)
    stage.expect_landed(pictures)

    plans = [stage.plan(build) for build in stage.builds()[builds_before:]]
    reruns = [write for write in stage.sandbox.ledger[writes_before:] if (write.kind, write.actor) == ("rerun", BOT)]
    require(sum(cart in plan for plan in plans) == 1, f"{cart} should have run once.")
    require(all(write.detail["failed_only"] for write in reruns), f"{cart} should not have been re-run.")
    way = "GitHub's re-run of failed jobs" if reruns else "a build of that job alone"
    stage.say(f"{catalogue} failed once, and was retried by {way}. {cart} ran once.")
    stage.wait_for(f"{pictures} to hear of its flake", lambda: stage.maintainer.comments(pictures))
    stage.say(f"{pictures} has a comment, since {catalogue} had never flaked before.")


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
    stage.wait_for(f"{staging} to be told the way out", lambda: maintainer.comments(staging))
    stage.say(f"A comment has the remedy. The report is linked from {stage.bot.url}/r/{REPOSITORY}/reports")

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
        done = _mergebot(checkout, "verify", "staging", "--report", str(report), CLOUD=str(cloud))
        require(report.is_dir(), f"`mergebot verify staging` left no report: {done.stderr}")
        actions.upload_artifact(run, "mergebot-verify", {one.name: one.read_bytes() for one in report.iterdir()})
    actions.finish_run(run, "failure" if done.returncode else "success")
    stage.wait_for("its report", lambda: _summary(stage, pull, _REPORT))


def a_broken_change(stage: Stage) -> None:
    coupons = stage.maintainer.propose("Add coupons", shop.COUPONS)
    broken = stage.maintainer.propose("Tidy the tax arithmetic", shop.BROKEN_TAX)
    slugs = stage.maintainer.propose("Give products readable URLs", shop.SLUGS)
    with stage.ci_held():
        stage.enqueue(coupons, broken, slugs)
    stage.expect_landed(coupons)
    stage.expect_ejected(broken)
    stage.expect_landed(slugs)


def changes_that_clash(stage: Stage) -> None:
    rename = stage.maintainer.propose("Rename euros() to price()", shop.RENAME)
    receipts = stage.maintainer.propose("Print receipts with euros()", shop.RECEIPTS)
    stage.wait_for("CI on both pull requests", lambda: rename.own_ci and receipts.own_ci)
    require(rename.own_ci == receipts.own_ci == "success", f"{rename} and {receipts} should each pass alone.")
    stage.say(f"{rename} and {receipts} are both green.")
    with stage.ci_held():
        stage.enqueue(rename, receipts)
    stage.expect_landed(rename)
    stage.expect_ejected(receipts)


def a_webhook_arrives_twice(stage: Stage) -> None:
    webhooks, builds_before = stage.sandbox.webhooks, len(stage.builds())
    shipping = stage.maintainer.propose("Ship large orders free", shop.SHIPPING)
    sent_before = len(webhooks.sent)

    def labels() -> list[str]:
        return [sent.guid for sent in webhooks.sent[sent_before:] if b'"action":"labeled"' in sent.delivery.body]

    def answers() -> list[int]:
        return [sent.status_code for sent in webhooks.sent if sent.guid == labels()[0]]

    stage.enqueue(shipping)
    stage.wait_for("the label's webhook", labels)
    webhooks.redeliver(labels()[0])
    stage.wait_for("the redelivery", lambda: len(answers()) == 2)
    require(answers() == [202, 200], f"The two copies were answered {answers()}, not 202 and 200.")
    stage.say("The label's webhook was answered 202 (new), and its redelivery 200 (duplicate).")
    stage.expect_landed(shipping)
    require(len(stage.builds()) == builds_before + 1, f"{shipping} should have had exactly one build.")
    stage.say("It had one build.")


def the_bot_is_killed(stage: Stage) -> None:
    builds_before, sent_before = len(stage.builds()), len(stage.sandbox.webhooks.sent)
    stock = stage.maintainer.propose("Hide what is out of stock", shop.STOCK)
    bills = stage.maintainer.propose("Split bills fairly", shop.SPLIT_BILLS)
    with stage.ci_held():
        stage.enqueue(stock, bills)
        stage.wait_for("both builds to start", lambda: len(stage.builds()) >= builds_before + 2)
        pid = stage.bot.pid
        stage.bot.kill()
        stage.say(f"kill -9 {pid}, with both builds under way.", "yellow")
    builds = stage.builds()
    stage.wait_for("both builds to end", lambda: all(map(stage.maintainer.ci_result, builds[builds_before:])))
    stage.bot.start()
    lost = sum(not sent.status_code for sent in stage.sandbox.webhooks.sent[sent_before:])
    stage.say(f"The bot is back as pid {stage.bot.pid}. CI finished meanwhile, and {lost} webhooks were lost.")
    stage.expect_landed(stock, bills)
    require(stage.builds() == builds, "The bot started another build after its restart.")
    stage.say("No build ran again.")


def a_quick_change_passes_a_slow_one(stage: Stage) -> None:
    builds_before = len(stage.builds())
    slow = stage.maintainer.propose("Offer gift wrap", shop.GIFT_WRAP)
    quick = stage.maintainer.propose("Sort products by name", shop.SORTING)
    with stage.ci_held(shop.CART.name):
        stage.enqueue(slow, quick)
        stage.expect_landed(quick)
        require(not slow.landed, f"{slow} should still be building.")
        stage.say(f"{slow} was labelled first, and its job is still running. The two share no job.")
    stage.expect_landed(slow)
    require(len(stage.builds()) == builds_before + 2, f"{slow} should not have been built again.")
    stage.say(f"{slow} was not built again for the new base.")


def a_job_is_skipped_on_evidence(stage: Stage) -> None:
    builds_before, cart = len(stage.builds()), shop.CART.name
    bundles = stage.maintainer.propose("Sell three for two", shop.BUNDLES)
    with stage.ci_held(shop.CATALOGUE.name):
        stage.enqueue(bundles)
        stage.wait_for("its build", lambda: len(stage.builds()) > builds_before)
        stage.wait_for(f"{cart} to end", lambda: stage.maintainer.ci_result(stage.builds()[-1], cart))
    stage.say(f"Its build asked for: {', '.join(stage.plan(stage.builds()[-1]))}.")
    stage.expect_ejected(bundles)
    stage.maintainer.amend(bundles, "Fix the badge", shop.BADGE_FIX)
    stage.enqueue(bundles)
    stage.expect_landed(bundles)
    require(stage.plan(stage.builds()[-1]) == [shop.CATALOGUE.name], f"{cart} should not have run again.")
    stage.say(f"After the fix only {shop.CATALOGUE.name} ran: {cart} had evidence for its digest.")


SCENES: list[tuple[str, Callable[[Stage], None]]] = [
    ("A broken change holds nobody back", a_broken_change),
    ("Two changes pass alone and fail together", changes_that_clash),
    ("A quick change lands past a slow one", a_quick_change_passes_a_slow_one),
    ("A job is skipped on evidence", a_job_is_skipped_on_evidence),
    ("A flake is retried alone", a_flake_is_retried_alone),
    ("A webhook arrives twice", a_webhook_arrives_twice),
    ("The bot is killed midway", the_bot_is_killed),
    ("A step that duplicates a resource is stopped at the gate", a_step_is_stopped_at_the_gate),
    ("An artifact is built once, and then restored", an_artifact_is_restored),
]


def tour_the_shop(*, keep_open: bool = False, port: int = 0) -> None:
    """Play every scene on a small monorepo."""
    with set_stage(keep_open=keep_open, port=port) as stage:
        stage.bot.start()
        stage.show_the_way()
        stage.say(f"mergebot (pid {stage.bot.pid}) is serving a local GitHub at {stage.sandbox.api_url}")
        stage.maintainer.push(stage.maintainer.commit("Open the shop", shop.FILES), "main")
        stage.start_ci(shop.CART, shop.CATALOGUE, runners=16)  # a job that is held keeps its runner
        for title, play in SCENES:
            stage.display.heading(title)
            play(stage)
        stage.audit()
