"""The scene in which one of two jobs flakes."""

from mergebot.testing.demo import shop
from mergebot.testing.demo.errors import require
from mergebot.testing.demo.stage import BOT, Stage

_BRANCH_OF_A_BUILD = "mergebot/"


def _files(stage: Stage) -> dict[str, str]:
    """A change to both services, with a test that fails the first time that a build runs it."""
    test = f"""\
import os
import unittest
from pathlib import Path


class Test(unittest.TestCase):
    def test(self):
        warm = Path({str(stage.maintainer.checkout.parent / "warm-cache")!r})
        if os.environ["GITHUB_REF_NAME"].startswith({_BRANCH_OF_A_BUILD!r}) and not warm.exists():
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
    pictures = stage.maintainer.propose("Show pictures, and count the cart", _files(stage))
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
