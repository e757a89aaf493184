"""How long a healthy repository takes from label to landing while ten others of its installation hang.

Real processes, in real time. Needs PostgreSQL and Redis. Run it from the repository's root:
python -m benchmarks.isolation
"""

import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from unittest.mock import patch

import click

from mergebot.testing.sandbox.server import Application, Message, Receive, Send
from tests.acceptance.shell import wait_until
from tests.processes.fleet import Fleet
from tests.processes.shop import Shop
from tests.services import Postgres, Redis

HUNG = 10
AT_MOST = 2.0  # times the usual
ONSET = "as they begin to hang"  # shown, but not judged: it is one landing, behind the first passes of ten others
PATHS = {"git": r"/acme/(hung-\d+)\.git/", "api": r"/repos/acme/(hung-\d+)\b"}


@contextmanager
def hanging(what: str) -> Iterator[list[str]]:
    """The sandbox takes such requests and never answers. The list has the repository of each."""
    answer, taken = Application.__call__, []

    async def hang(application: Application, scope: Message, receive: Receive, send: Send) -> None:
        if found := re.match(PATHS[what], scope["path"]):
            taken.append(found[1])
            while (await receive())["type"] != "http.disconnect":
                pass
        else:
            await answer(application, scope, receive, send)

    with patch.object(Application, "__call__", hang):
        yield taken


def seconds_to_land(shop: Shop, branch: str) -> float:
    pull = "acme/shop", shop.enqueue(branch)

    def it_to_land() -> bool:
        return pull in shop.landed()

    wait_until(it_to_land, 300)
    time.sleep(1)  # so that tidying up after one landing is no part of the next
    return shop.landed()[pull] - shop.labelled[pull]


def measure(shop: Shop, others: list[str], what: str, landings: int) -> tuple[float, dict[str, float]]:
    """The usual time, and the time at each stage of the trouble."""
    branches = shop.propose(3 * landings + 2)

    def typical(count: int = landings) -> float:
        return median(seconds_to_land(shop, branches.pop()) for _ in range(count))

    typical(1)  # it makes the mirror
    usual = typical()
    waiting = {name: shop.propose(1, name)[0] for name in others}
    shop.sandbox.webhooks.hold()  # so that the ten fall due together, just ahead of the healthy one
    for name, branch in waiting.items():
        shop.enqueue(branch, name)
    with hanging(what) as taken:
        shop.sandbox.webhooks.release()
        wait_until(lambda: taken)
        times = {ONSET: typical(1)}
        wait_until(lambda: len(set(taken)) == HUNG, 300)
        times["while they hang"] = typical()
        wait_until(lambda: len(taken) >= HUNG + HUNG // 2, 300)
        times["while they are tried again"] = typical()
    return usual, times


@click.command(help=__doc__)
@click.option("--runtime", "runtimes", type=click.Choice(["embedded", "celery"]), multiple=True, help="[default: both]")
@click.option("--hang", type=click.Choice(list(PATHS)), default="git", show_default=True, help="What never answers.")
@click.option("--landings", type=click.IntRange(1), default=5, show_default=True, help="For each median.")
def main(runtimes: tuple[str, ...], hang: str, landings: int) -> None:
    ratios = []
    for runtime in runtimes or ("embedded", "celery"):
        with ExitStack() as stack:
            shop = stack.enter_context(Shop(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
            others = [shop.add_repository(f"hung-{index}") for index in range(HUNG)]
            settings = {}
            if runtime == "celery":
                settings["database_url"] = stack.enter_context(stack.enter_context(Postgres()).database())
                settings["redis_url"] = stack.enter_context(Redis()).url
            fleet = stack.enter_context(Fleet(shop, **settings))
            fleet.serve()
            if runtime == "celery":
                fleet.worker().ready()  # just one, since more would have threads to spare
            usual, times = measure(shop, others, hang, landings)
        click.echo(f"{runtime}: usually {usual:.2f} s")
        for stage, seconds in times.items():
            click.echo(f"  {stage}: {seconds:.2f} s, {seconds / usual:.2f} times")
        ratios += [seconds / usual for stage, seconds in times.items() if stage != ONSET]
    raise SystemExit(0 if max(ratios) <= AT_MOST else 1)


if __name__ == "__main__":
    main()
