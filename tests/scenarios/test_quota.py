"""What the bot spends of GitHub's quota. `benchmarks/quota.py` measures more cases in the same way."""

from collections import Counter

from benchmarks import quota


def test_the_dearest_landing_is_bounded_and_pull_requests_that_are_not_queued_cost_nothing(world):
    world.api("PATCH", "", {"squash_merge_commit_title": "PR_TITLE", "squash_merge_commit_message": "PR_BODY"})
    quota.set_up(world, "squash", "checks and a review")
    first = quota.land(world)  # it also learns the repository's rules and force-pushes
    for number in range(10):
        world.open_pull_request(f"Bystander {number}")

    bill = quota.land(world)

    assert first.counted <= 32, first.requests
    assert bill.counted <= 30, bill.requests
    assert 0 < bill.writes <= 6, bill.requests
    assert 0 < bill.queries <= 3
    world.wait(hours=1)
    assert quota.idle(world, minutes=1).counted <= 6  # a new token, with which no ETag holds
    assert quota.idle(world, minutes=4) == quota.Bill(Counter())
