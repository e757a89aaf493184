"""A large installation for a simulated hour, with the sandbox enforcing GitHub's limits.

Usage: python -m benchmarks.organisation [--repositories 2000] [--minutes 60]

One repository in forty is busy: four of its pull requests wait for a code owner, and another lands. Every ten minutes,
an idle one gets a label whose webhook is lost. It fails if a limit refuses a request, if a change does not land, or if
such a label goes unnoticed for five minutes.
"""

# mypy: allow-untyped-calls, follow-imports=silent

import argparse
import random
import re
import resource
import sys
import time
from collections import Counter, deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx

from tests.world import World
from tests.world.ci import BOT
from tests.world.git import commit, git

SWEEP_SECONDS = 30
SECONDS_A_REQUEST = 0.1  # an assumption about GitHub
BUSY_ONE_IN, WAITING_IN_EACH = 40, 4
UNHEARD_EVERY, NOTICED_WITHIN = 10 * 60, 5 * 60


class Organisation:
    def __init__(self, world: World, http: httpx.Client) -> None:
        self.world, self._http = world, http
        self._owner = world.sandbox.add_user("owner")
        self._ledger_read, self._running = 0, deque[tuple[float, str]]()
        self._first = commit(world.clone, world.tip(), {"CODEOWNERS": "* @owner\n"}, "Name an owner", world.now)

    def api(self, method: str, path: str, token: str = "", **body: object) -> Any:
        headers = {"Authorization": f"Bearer {token or self.world.sandbox.token}"}
        return self._http.request(method, path, json=body or None, headers=headers).raise_for_status().json()

    def push(self, name: str, *refspecs: str) -> None:
        git(self.world.clone, "push", "--quiet", self.world.sandbox.git_url.replace("acme/shop", name), *refspecs)

    def add_idle(self, number: int) -> None:
        """These all show the git repository of `acme/shop`, or the sandbox would keep thousands of processes."""
        hub = self.world.sandbox._hub
        hub.add_repo(hub.organization, f"project-{number}", hub.admin).bare = hub.repo("acme/shop").bare

    def add_in_use(self, number: int, *, pulls: int, reviews: bool) -> list[tuple[str, int]]:
        name = self.api("POST", "/orgs/acme/repos", name=f"project-{number}")["full_name"]
        branches = [f"work-{index}" for index in range(pulls)]
        heads = [commit(self.world.clone, self._first, {one: name}, one, self.world.now) for one in branches]
        self.push(name, f"{self._first}:refs/heads/main", *map("{}:refs/heads/{}".format, heads, branches))
        if reviews:
            rules: dict[str, Any] = dict.fromkeys(("required_status_checks", "enforce_admins", "restrictions"))
            rules["required_pull_request_reviews"] = {"require_code_owner_reviews": True}
            self.api("PUT", f"/repos/{name}/branches/main/protection", **rules)
        opened = (self.api("POST", f"/repos/{name}/pulls", title=one, head=one, base="main") for one in branches)
        return [(name, pull["number"]) for pull in opened]

    def label(self, name: str, number: int, *, approved: bool = False) -> None:
        if approved:
            self.api("POST", f"/repos/{name}/pulls/{number}/reviews", self._owner, event="APPROVE")
        self.api("POST", f"/repos/{name}/issues/{number}/labels", labels=["merge-queue"])

    def run_ci(self, seconds: float = 0) -> None:
        """Each build is pending for so long, and then passes."""
        ledger, now = self.world.sandbox.ledger, self.world.now
        for write in ledger[self._ledger_read :]:
            is_a_build = write.kind == "ref" and write.detail["ref"].startswith("refs/heads/mergebot/")
            if is_a_build and (build := (write.detail["new"] or "")).strip("0"):
                self._running.append((now + seconds, path := f"/repos/{write.repo}/statuses/{build}"))
                if seconds:
                    self.api("POST", path, context="unit", state="pending")
        self._ledger_read = len(ledger)
        while self._running and self._running[0][0] <= now:
            self.api("POST", self._running.popleft()[1], context="unit", state="success")

    def tick(self) -> None:
        """Half a minute, in which CI passes the builds of the last one."""
        self.run_ci()
        self.world.now += SWEEP_SECONDS - 1
        self.world.sweep()

    def first(self, kind: str) -> dict[str, float]:
        """When each repository first saw such a write."""
        return {write.repo: write.at for write in reversed(self.world.sandbox.ledger) if write.kind == kind}


class Stopwatch:
    """A pass takes no simulated time, so this adds up what it really takes. The sandbox's threads are left out."""

    def __init__(self, world: World) -> None:
        self.seconds = 0.0
        for name in ("route", "sweep", "due", "run"):
            setattr(world.bot, name, partial(self._timed, getattr(world.bot, name)))

    def _timed(self, work: Callable[..., object], *args: object) -> object:
        before = _cpu_seconds()
        answer = work(*args)
        self.seconds += _cpu_seconds() - before
        return answer


def _cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.thread_time() + children.ru_utime + children.ru_stime


def run(organisation: Organisation, repositories: int, minutes: int) -> bool:
    world, ticks = organisation.world, minutes * 60 // SWEEP_SECONDS
    busy_count, unheard_count = repositories // BUSY_ONE_IN, minutes * 60 // UNHEARD_EVERY
    in_use = random.Random(1).sample(range(1, repositories), busy_count + unheard_count)
    busy, unheard, waiting, landing = list[str](), list[str](), list[tuple[str, int]](), {}
    for number in range(1, repositories):
        if number not in in_use:
            organisation.add_idle(number)
            continue
        is_busy = number in in_use[:busy_count]
        (name, pull), *others = organisation.add_in_use(number, pulls=1 + WAITING_IN_EACH * is_busy, reviews=is_busy)
        (busy if is_busy else unheard).append(name)
        landing[name] = pull
        waiting += others
    world.sandbox.webhooks.take()

    # The bot has never seen the installation. The waiting pull requests arrive in the first five minutes.
    start, labelled_at = len(world.sandbox.requests), {}
    stopwatch = Stopwatch(world)
    for tick in range(ticks):
        for name, number in waiting[tick::10] if tick < 10 else ():
            organisation.label(name, number)
        for name in busy[tick - 10 :: ticks - 20] if 10 <= tick < ticks - 10 else ():
            organisation.label(name, landing[name], approved=True)
        world.settle()
        if tick * SWEEP_SECONDS % UNHEARD_EVERY == SWEEP_SECONDS:
            name = unheard[len(labelled_at)]
            organisation.label(name, landing[name])
            world.sandbox.webhooks.take()
            labelled_at[name] = world.now
        world.now -= 1  # that settling took a second
        organisation.tick()

    made = [one for one in world.sandbox.requests[start:] if one.actor == BOT and not re.match("/app|/acme", one.path)]
    rest = [one for one in made if one.path != "/graphql"]
    checked, merged = organisation.first("check_run"), organisation.first("merge")
    slowest = max(checked.get(name, float("inf")) - at for name, at in labelled_at.items())
    refused = Counter(one.path for one in made if one.limited)
    busy_share = (stopwatch.seconds + len(made) * SECONDS_A_REQUEST) / (world.settings.threads * minutes * 60)
    rows = {
        "Repositories, busy ones, and waiting pull requests": f"{repositories:,}, {len(busy)}, {len(waiting)}",
        "Requests that a limit refused": refused.total(),
        "REST requests, 304s included": f"{len(rest):,}",
        "Of those, counted against the hour's quota": f"{sum(one.counted for one in rest):,}",
        "Of those, writes": sum(one.method != "GET" for one in rest),
        "GraphQL queries": f"{len(made) - len(rest):,}",
        "The bot's CPU seconds, git's included": f"{stopwatch.seconds:,.0f}",
        f"Share of its {world.settings.threads} threads' time, at {SECONDS_A_REQUEST} s a request": f"{busy_share:.0%}",
        "Landed": f"{len(merged)} of {len(landing)}",
        "Longest from a label with no webhook to its check run": f"{slowest:.0f} s",
    }
    print(f"| {minutes} minutes | |\n|---|---|", *(f"| {name} | {value} |" for name, value in rows.items()), sep="\n")
    return not refused and merged.keys() == landing.keys() and slowest <= NOTICED_WITHIN


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repositories", type=int, default=2000)
    parser.add_argument("--minutes", type=int, default=60, choices=range(20, 241, 10), metavar="20, 30, ...")
    given = parser.parse_args()
    with (
        TemporaryDirectory() as directory,
        World(Path(directory)) as world,
        httpx.Client(base_url=world.sandbox.api_url) as http,
    ):
        world.ci.judge = lambda: None  # type: ignore[method-assign]  # it knows of one repository only
        sys.exit(not run(Organisation(world, http), given.repositories, given.minutes))


if __name__ == "__main__":
    main()
