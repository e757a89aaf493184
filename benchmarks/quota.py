"""Count what the bot spends of GitHub's quota, from the sandbox's own record of requests.

Usage: python -m benchmarks.quota [--detail]
"""

# mypy: allow-untyped-calls, follow-imports=silent

import argparse
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.world import World
from tests.world.ci import BOT

JOBS = ("lint", "types", "unit")
METHODS = {"merge": "push", "squash": "merge API"}
RULES = ("none", "checks", "checks and a review")


@dataclass
class Bill:
    """Requests that count against the installation's limit. A 304 does not, nor does one made as the App itself."""

    requests: Counter[str] = field(default_factory=Counter)
    queries: int = 0  # to GraphQL, which has a limit of its own

    @property
    def counted(self) -> int:
        return self.requests.total()

    @property
    def writes(self) -> int:
        return sum(count for name, count in self.requests.items() if not name.startswith("GET"))


@contextmanager
def billed(world: World) -> Iterator[Bill]:
    bill, start = Bill(), len(world.sandbox.requests)
    yield bill
    for request in world.sandbox.requests[start:]:
        bill.queries += request.actor == BOT and request.path.endswith("/graphql")
        if request.actor == BOT and request.counted and not request.path.startswith("/app"):
            path = re.sub(r"/([0-9a-f]{40}|\d+)\b", "/*", request.path.removeprefix("/repos/acme/shop"))
            bill.requests[f"{request.method} {path or '/'}"] += 1


def set_up(world: World, method: str, rules: str) -> None:
    """The App may bypass the rules only where it is to land by push."""
    world.configure(f"method: {method}\njobs: {{{', '.join(f'{job}: {{}}' for job in JOBS)}}}")
    contexts = [{"context": job} for job in JOBS]
    checks = {"required_status_checks": contexts, "strict_required_status_checks_policy": False}
    required = [
        {"type": "required_status_checks", "parameters": checks},
        {"type": "pull_request", "parameters": {"required_approving_review_count": 1}},
    ]
    if count := RULES.index(rules):
        world.add_ruleset(*required[:count], bot_may_bypass=method == "merge")
    world.user("reviewer")
    world.sweep()


def pass_time(world: World, minutes: int) -> None:
    for _ in range(2 * minutes):
        world.wait(seconds=30)
        world.sweep()


def run_ci(world: World, commits: list[str], event: str = "push") -> None:
    """A workflow on each commit. The bot hears of every step by itself, and sweeps as often as by default."""
    runs = {commit: world.ci.start_run(commit, event=event) for commit in commits}
    world.settle()
    pass_time(world, 1)
    for job, (commit, run) in product(JOBS, runs.items()):
        world.ci.job(run, commit, job, None)
        world.settle()
    pass_time(world, 1)
    for job, (commit, run) in product(JOBS, runs.items()):
        world.ci.job(run, commit, job, "success")
        if job == JOBS[-1]:
            world.sandbox.actions.finish_run(run)
        world.settle()


def land(world: World, together: int = 1) -> Bill:
    """Everything from opening the pull requests until the bot has stopped watching its writes."""
    with billed(world) as bill:
        pulls = [world.open_pull_request(f"Change {len(world.pulls)}") for _ in range(together)]
        run_ci(world, [pull.head for pull in pulls], "pull_request")
        for pull in pulls:
            pull.review(by="reviewer")
        world.enqueue(*pulls)
        run_ci(world, world.ci.builds())
        world.wait(minutes=5)
        pass_time(world, 1)
    if world.landed_on()[-together:] != pulls:
        raise RuntimeError(f"{pulls} did not land")
    return bill


def idle(world: World, minutes: int) -> Bill:
    with billed(world) as bill:
        pass_time(world, minutes)
    return bill


@contextmanager
def shop(method: str, rules: str) -> Iterator[World]:
    with TemporaryDirectory() as directory, World(Path(directory)) as world:
        set_up(world, method, rules)
        yield world


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--detail", action="store_true", help="list the requests of each lone landing")
    detail = parser.parse_args().detail

    print("Counted requests (of which writes) for each pull request landed\n")
    print("| Landing | Required | The first | Alone | Five together |\n|---|---|---|---|---|")
    for (method, way), rules in product(METHODS.items(), RULES):
        with shop(method, rules) as world:
            bills = [(land(world, together), together) for together in (1, 1, 5)]
        cells = (f"{bill.counted / count:g} ({bill.writes / count:g})" for bill, count in bills)
        print(f"| {way} | {rules} | {' | '.join(cells)} |", flush=True)
        for name, count in bills[1][0].requests.most_common() if detail else ():
            print(f"    {count:3} {name}")

    print("\n| Open, unqueued pull requests | One landing | An idle hour |\n|---|---|---|")
    for bystanders in (0, 150):
        with shop("merge", "none") as world:  # a new one, or a token's replacement could fall within the landing
            land(world)
            for number in range(bystanders):
                world.open_pull_request(f"Bystander {number}")
            print(f"| {bystanders} | {land(world).counted} | {idle(world, 60).counted} |", flush=True)


if __name__ == "__main__":
    main()
