"""Run the whole bot at a tenth of each promised size and at the full size, and compare what it spends.

Usage: python -m benchmarks.size [files] [checks] [queue] [--memory] [--profile STEP]
"""

# mypy: allow-untyped-calls, follow-imports=silent

import argparse
import cProfile
import pstats
import resource
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.web.visitor import SHOP, Visitor
from tests.world import World
from tests.world.crowds import label_at_once, metered, open_many, report_checks

CPU, GIT_CPU, MEMORY = "Python CPU, ms", "git CPU, ms", "peak KiB"
COLUMNS = (CPU, GIT_CPU, "git processes", "SQL statements", "requests", "writes")

Figures = dict[str, dict[str, float]]


def _children() -> float:
    """The sandbox's end of a fetch or a push is among them."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


class Steps:
    """What each step of one story cost. The bot runs on this thread, and the sandbox on others."""

    def __init__(self, world: World, *, traced: bool, profiled: str | None) -> None:
        self._world, self._traced, self._profiled = world, traced, profiled
        self.figures: Figures = {}

    @contextmanager
    def __call__(self, name: str, *, by_the_bot: bool = True) -> Iterator[None]:
        """For a step that is not `by_the_bot`, all of this process's time counts."""
        cost = self.figures[name] = dict.fromkeys((CPU, GIT_CPU, MEMORY), 0.0)
        profile = cProfile.Profile(time.thread_time) if by_the_bot and name == self._profiled else None

        def timed(work: Callable[..., object], *args: object) -> object:
            own, children = time.thread_time(), _children()
            if self._traced:
                tracemalloc.start()
            answer = profile.runcall(work, *args) if profile else work(*args)
            cost[MEMORY] = max(cost[MEMORY], tracemalloc.get_traced_memory()[1] / 1024)
            tracemalloc.stop()
            cost[CPU] += 1000 * (time.thread_time() - own)
            cost[GIT_CPU] += 1000 * (_children() - children)
            return answer

        with metered(self._world, timed) as spent:
            start = time.process_time()
            if self._traced and not by_the_bot:
                tracemalloc.start()
            yield
            if not by_the_bot:
                cost[CPU], cost[MEMORY] = (
                    1000 * (time.process_time() - start),
                    tracemalloc.get_traced_memory()[1] / 1024,
                )
                tracemalloc.stop()
        cost.update(spent)
        if profile:
            pstats.Stats(profile).sort_stats("cumulative").print_stats("mergebot/", 40)


def files(world: World, step: Steps, count: int) -> None:
    world.configure("packages: {app: {paths: ['app/**']}}\njobs: {unit: {package: app}}\ngate: {paths: ['**/*.sh']}")
    pull = world.open_pull_request("Reformat", {f"app/{n // 50}/{n}.py": str(n) for n in range(count)})
    world.push({"README": "The base has moved on."})
    with step("label to landing"):
        pull.label()
        world.ci.succeed([pull])
    _expect(pull.merged)


def checks(world: World, step: Steps, count: int) -> None:
    """Each check is a job of its own, and is required on the pull request too."""
    names = [f"test (shard {n})" for n in range(count)]
    world.ci.reads = {names[0]: [""], names[-1]: [""]}
    world.configure("jobs:\n" + "".join(f"  {name}: {{}}\n" for name in names))
    world.add_ruleset(_requiring(names), bot_may_bypass=True)
    pull = world.open_pull_request("Fix the footer")
    report_checks(world, pull.head, names)
    with step("label to landing"):
        pull.label()
        report_checks(world, world.ci.build_of([pull]), names)
        world.settle()
    _expect(pull.merged)
    broken = world.open_pull_request("Drop the tax column")
    report_checks(world, broken.head, names)
    broken.label()
    report_checks(world, world.ci.build_of([broken]), names, "failure")
    with step("all fail"):
        world.settle()


def queue(world: World, step: Steps, count: int) -> None:
    pulls = open_many(world, count)
    with step("admit all"):
        label_at_once(world, pulls)
    world.sweep()
    with step("one pass"):
        pulls[-1].edit(title="Another title")
    with step("one sweep"):
        world.sweep()
    with step("one landing"):
        world.ci.succeed(world.ci.contents(world.ci.builds()[0]))
    _expect(pulls[0].merged)
    world.command("status", "--help")  # its imports
    with step("`mergebot status`", by_the_bot=False):
        _expect(f"#{pulls[-1].number}" in world.command("status").output)
    visitor = Visitor(world).sign_in()
    visitor.open(SHOP)
    with step("its dashboard page", by_the_bot=False):
        _expect(f"#{pulls[1].number}" in visitor.open(SHOP).text)


def _requiring(names: list[str]) -> dict[str, object]:
    required = [{"context": name} for name in names]
    parameters = {"required_status_checks": required, "strict_required_status_checks_policy": False}
    return {"type": "required_status_checks", "parameters": parameters}


def _expect(happened: bool) -> None:
    if not happened:
        raise RuntimeError("the story did not go as it should")


STORIES = {"files": (files, 10_000), "checks": (checks, 500), "queue": (queue, 1_000)}


def measure(name: str, count: int, *, traced: bool = False, profiled: str | None = None) -> Figures:
    """The clock stands still during a step, so GitHub's limits for a minute would cut it short."""
    with TemporaryDirectory() as directory, World(Path(directory), limits=False) as world:
        steps = Steps(world, traced=traced, profiled=profiled)
        STORIES[name][0](world, steps, count)
    return steps.figures


def _cell(tenth: float, full: float) -> str:
    return f"{full:,.0f} (×{full / tenth:.1f})" if tenth else f"{full:,.0f}"  # noqa: RUF001


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("stories", nargs="*", help="all of them by default")
    parser.add_argument("--memory", action="store_true", help="run each again, tracing what is allocated")
    parser.add_argument(
        "--profile", metavar="STEP", help="show where the engine's time goes in this step, at full size"
    )
    options = parser.parse_args()
    if unknown := set(options.stories) - STORIES.keys():
        parser.error(f"there is no story {unknown.pop()}")
    columns = (*COLUMNS, MEMORY) if options.memory else COLUMNS
    print("At the full size, and in brackets as a multiple of the cost at a tenth of it\n")
    print(f"| Size | Step | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 2)}")
    for name in options.stories or STORIES:
        size = STORIES[name][1]
        measure(name, 2)  # imports and compiled statements would count against the first
        runs = [measure(name, size // 10), measure(name, size, profiled=options.profile)]
        for figures, count in zip(runs, (size // 10, size), strict=True) if options.memory else ():
            for step, traced in measure(name, count, traced=True).items():
                figures[step][MEMORY] = traced[MEMORY]
        for step in runs[0]:
            cells = (_cell(*(run[step].get(column, 0) for run in runs)) for column in columns)
            print(f"| {size:,} {name} | {step} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
