"""The story of `mergebot demo`. Each scene starts and ends with an empty queue."""

from collections.abc import Callable

from mergebot.testing.demo import shop
from mergebot.testing.demo.artifact import an_artifact_is_restored
from mergebot.testing.demo.errors import require
from mergebot.testing.demo.flake import a_flake_is_retried_alone
from mergebot.testing.demo.gate import a_step_is_stopped_at_the_gate
from mergebot.testing.demo.stage import Stage, set_stage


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


def tour_the_shop(*, keep_open: bool = False) -> None:
    """Play every scene on a small monorepo."""
    with set_stage(keep_open=keep_open) as stage:
        stage.bot.start()
        stage.show_the_way()
        stage.say(f"mergebot (pid {stage.bot.pid}) is serving a local GitHub at {stage.sandbox.api_url}")
        stage.maintainer.push(stage.maintainer.commit("Open the shop", shop.FILES), "main")
        stage.start_ci(shop.CART, shop.CATALOGUE, runners=16)  # a job that is held keeps its runner
        for title, play in SCENES:
            stage.display.heading(title)
            play(stage)
        stage.audit()
