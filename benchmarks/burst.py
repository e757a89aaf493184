"""Many pull requests labelled at once, with the sandbox enforcing GitHub's limits, until each has a check run.

Usage: python -m benchmarks.burst [--pulls 1000] [--repositories 1] [--ci-minutes 30] [--sweep-seconds 30]

The clock is simulated. A request takes a tenth of a second, and CI passes each build after `--ci-minutes`. It fails if
a limit refuses a request, or if a pull request has no check run after six hours.
"""

# mypy: allow-untyped-calls, follow-imports=silent

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import httpx

from benchmarks.organisation import SECONDS_A_REQUEST, SWEEP_SECONDS, Organisation
from tests.world import World
from tests.world.ci import BOT
from tests.world.crowds import open_many

GIVEN_UP_AFTER = 6 * 3600


def open_all(organisation: Organisation, pulls: int, repositories: int) -> list[tuple[str, int]]:
    if repositories == 1:
        return [("acme/shop", pull.number) for pull in open_many(organisation.world, pulls)]
    each = pulls // repositories
    return [one for index in range(repositories) for one in organisation.add_in_use(index, pulls=each, reviews=False)]


def run(organisation: Organisation, pulls: int, repositories: int, ci_minutes: int, sweep_seconds: int) -> bool:
    world, sandbox = organisation.world, organisation.world.sandbox
    opened = open_all(organisation, pulls, repositories)
    world.sweep()
    start, asked, make_a_pass = world.now, len(sandbox.requests), world.bot.run
    threads = min(repositories, world.settings.threads)

    def taking_time(queue: int) -> None:
        before = len(sandbox.requests)
        make_a_pass(queue)
        world.now += (len(sandbox.requests) - before) * SECONDS_A_REQUEST / threads

    for name, number in opened:
        organisation.label(name, number)
    told: dict[str, float] = {}
    with patch.object(world.bot, "run", taking_time):
        while len(told) < len(opened) and world.now < start + GIVEN_UP_AFTER:
            due = world.now + sweep_seconds
            organisation.run_ci(60 * ci_minutes)
            world.sweep()
            world.now = max(world.now, due)
            told = {one.detail["sha"]: one.at - start for one in reversed(world.writes("check_run"))}

    made = [one for one in sandbox.requests[asked:] if one.actor == BOT and one.path.startswith("/repos/")]
    landed_at = [one.at - start for one in sandbox.ledger if one.kind == "merge"]
    refused, times = sum(one.limited for one in made), sorted(told.values())
    rows = {
        "Requests that a limit refused": refused,
        "Requests counted against the quota": f"{sum(one.counted for one in made):,}",
        "Of those, writes": f"{sum(one.method != 'GET' for one in made):,}",
        "Of those, edits of check runs": f"{len(world.writes('check_run_edit')):,}",
        "With a check run": f"{len(told):,} of {len(opened):,}",
        "Minutes to the median and to the last check run": f"{times[len(times) // 2] / 60:.0f}, {times[-1] / 60:.0f}",
        "Landed meanwhile": len(landed_at),
        "Minutes to the first landing": f"{landed_at[0] / 60:.0f}" if landed_at else "",
    }
    print(f"| {len(opened):,} labelled at once, in {repositories} | |\n|---|---|")
    print(*(f"| {name} | {value} |" for name, value in rows.items()), sep="\n")
    return not refused and len(told) == len(opened)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--pulls", type=int, default=1000)
    parser.add_argument("--repositories", type=int, default=1)
    parser.add_argument("--ci-minutes", type=int, default=30)
    parser.add_argument("--sweep-seconds", type=int, default=SWEEP_SECONDS)
    given = parser.parse_args()
    if not 1 <= given.repositories <= given.pulls:
        parser.error("each repository needs a pull request")
    with (
        TemporaryDirectory() as directory,
        World(Path(directory)) as world,
        httpx.Client(base_url=world.sandbox.api_url) as http,
    ):
        world.ci.judge = lambda: None  # type: ignore[method-assign]  # it knows of one repository only
        sys.exit(not run(Organisation(world, http), **vars(given)))


if __name__ == "__main__":
    main()
