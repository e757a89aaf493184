"""Many pull requests through real workers, one of which is killed every so often. The sandbox's ledger is the judge.

Needs Linux, PostgreSQL and Redis. Run it from the repository's root: python -m benchmarks.soak
"""

import mmap
import re
import tempfile
import time
from collections import Counter, deque
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from statistics import linear_regression

import click
import psycopg
from celery import Celery

from mergebot.engine.distributed import Task
from tests.processes.fleet import Fleet, Process
from tests.processes.shop import Shop
from tests.services import Postgres, Redis

DEPTH = 3  # pull requests kept in each queue, so that a kill always finds it with work to do
PATIENCE = 120  # with nothing landing for this long, the rest count as lost
MOVING_AGAIN_WITHIN = 30
FLAT = 0.5  # MB for each 100 landings. They add no files, since a worker's memory follows the size of its repositories.
WARM_AFTER = 250  # landings. Until then connections, threads and caches of a fixed size are still filling.
HELD_BY = """
    SELECT full_name FROM queue JOIN repository ON repository.id = queue.repository
    WHERE holder = %s AND lease_until > 0
"""


def megabytes(process: Process) -> float:
    if process.poll() is not None:  # or it would pass for one that uses no memory
        raise click.ClickException(f"a process that is never killed has ended:\n{process.log[-2000:]}")
    return int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * mmap.PAGESIZE / 1e6


def growth(memory: dict[int, float]) -> float | None:
    """MB for each 100 landings, by a line through the second half. None if the run was too short to tell."""
    half = max(memory) / 2
    late = {landed: size for landed, size in memory.items() if landed >= half}
    if half < WARM_AFTER or len(late) < 2:
        return None
    return 100 * linear_regression(list(late), list(late.values())).slope


class Soak:
    def __init__(self, shop: Shop, fleet: Fleet, database_url: str, backlog: dict[str, list[str]]) -> None:
        self.shop, self.fleet, self.database_url, self.backlog = shop, fleet, database_url, backlog
        self.total = sum(map(len, backlog.values()))
        self.server, self.veteran = fleet.serve(), fleet.worker().ready()
        self.mortals = deque(fleet.worker().ready() for _ in range(2))
        self.kills: list[float] = []
        self.cut_short: list[tuple[str, float]] = []  # whose pass, and when
        self.memory: dict[Process, dict[int, float]] = {self.server: {}, self.veteran: {}}  # MB, by landings so far
        self.started = time.time()

    def run(self, kill_every: float) -> None:
        click.echo("landed  seconds  serve MB  worker MB")
        next_sample, next_kill = 0.0, self.started + kill_every
        while True:
            landed, now = self.shop.landed(), time.time()
            over = len(landed) == self.total or now > max(landed.values(), default=self.started) + PATIENCE
            for process, sizes in self.memory.items():
                sizes[len(landed)] = megabytes(process)
            if len(landed) >= next_sample or over:
                next_sample += self.total / 10
                memory = f"{megabytes(self.server):9.1f} {megabytes(self.veteran):10.1f}"
                click.echo(f"{len(landed):6} {now - self.started:8.0f} {memory}")
            if over:
                return
            if now >= next_kill:
                next_kill += kill_every
                self._replace_a_worker()
            self._top_up(Counter(repository for repository, _ in self.shop.labelled.keys() - landed.keys()))
            time.sleep(0.25)

    def _top_up(self, queued: Counter[str]) -> None:
        for repository, branches in self.backlog.items():
            if branches and queued[repository] < DEPTH:
                self.shop.enqueue(branches.pop(), repository)

    def _replace_a_worker(self) -> None:
        victim = self.mortals.popleft()
        victim.kill_9()
        self.kills.append(time.time())
        self.mortals.append(self.fleet.worker())
        with psycopg.connect(self.database_url) as database:
            held = database.execute(HELD_BY, [victim.holder])
            self.cut_short += [(repository, self.kills[-1]) for (repository,) in held]

    def standstills(self, cuts: Sequence[tuple[str, float]] = ()) -> list[tuple[float, float]]:
        """Each stretch in which a queue had work, and the bot wrote nothing to its repository. A cut ends one."""
        writes, landed, stretches = self.shop.writes(), self.shop.landed(), []
        for repository in self.backlog:
            stays = [
                (since, landed.get(pull, time.time()))
                for pull, since in self.shop.labelled.items()
                if pull[0] == repository
            ]
            moves = [write.at for write in writes if write.repo == repository]
            moves += [at for name, at in cuts if name == repository]
            for start, end in pairwise([self.started, *sorted(moves), time.time()]):
                waiting = [max(since, start) for since, until in stays if since < end and until > start + 0.1]
                stretches += [(min(waiting), end)] if waiting else []
        return stretches

    def passes_as_tasks(self, redis_url: str) -> int:
        """Those that the worker that is never killed took. Workers get by without Celery, so the rest cannot tell."""
        name = f"mergebot@{self.veteran.holder}"
        with Celery(broker=redis_url, set_as_current=False) as celery:
            stats = celery.control.inspect([name], timeout=10).stats() or {}
        return int(stats[name]["total"].get(Task.PASS, 0)) if name in stats else 0

    def report(self, redis_url: str) -> bool:
        wrongs, landed = self.shop.wrongs(), len(self.shop.landed())
        wrongs["lost"] = self.total - landed
        longest = max(end - start for start, end in self.standstills())
        # The worker that takes a queue over may be killed too before it has written, any number of times.
        stretches = self.standstills(self.cut_short)
        after_kills = [end - kill for kill in self.kills for start, end in stretches if start <= kill < end]
        logs = "".join(process.log for process in self.fleet.processes)
        counted = sum(request.counted for request in self.shop.sandbox.requests if request.actor == "mergebot[bot]")
        slopes = {"serve": growth(self.memory[self.server]), "the worker": growth(self.memory[self.veteran])}
        wrongs["deadlocks"] = logs.count("deadlock detected")
        wrongs["errors logged"] = len(re.findall(r"^\S+ \S+ (ERROR|CRITICAL) ", logs, re.MULTILINE))
        tasks = self.passes_as_tasks(redis_url)
        figures = {
            "landed": landed,
            **wrongs,
            "workers killed": len(self.kills),
            "passes cut short by a kill": len(self.cut_short),
            "longest from a kill until a queue wrote or was cut short again": f"{max(after_kills, default=0):.1f} s",
            "longest between two writes of a queue with work": f"{longest:.1f} s",
            "counted requests for each landing": f"{counted / max(landed, 1):.1f}",
            "passes that the worker that is never killed took as Celery tasks": tasks,
        }
        for name, value in figures.items():
            click.echo(f"{name}: {value}")
        for name, slope in slopes.items():
            grew = "too short a run to tell" if slope is None else f"{slope:+.2f} MB for each 100 landings"
            click.echo(f"memory of {name} over the second half: {grew}")
        flat = all(slope is None or slope <= FLAT for slope in slopes.values())
        return flat and tasks > 0 and not any(wrongs.values()) and max(after_kills, default=0) <= MOVING_AGAIN_WITHIN


@click.command(help=__doc__)
@click.option("--pulls", type=click.IntRange(1), default=1000, show_default=True)
@click.option("--repositories", type=click.IntRange(1), default=20, show_default=True)
@click.option("--kill-every", type=click.FloatRange(1), default=20, show_default=True, help="Seconds.")
@click.option("--keep", type=click.Path(path_type=Path), help="A new folder in which to leave logs and repositories.")
def main(pulls: int, repositories: int, kill_every: float, keep: Path | None) -> None:
    with ExitStack() as stack:
        directory = keep.resolve() if keep else Path(stack.enter_context(tempfile.TemporaryDirectory()))
        directory.mkdir(parents=True, exist_ok=True)
        database_url = stack.enter_context(stack.enter_context(Postgres(durable=True)).database())
        redis, shop = stack.enter_context(Redis()), stack.enter_context(Shop(directory))
        names = [shop.add_repository(f"shop-{index}") for index in range(min(repositories, pulls))]
        shares = Counter(names[index % len(names)] for index in range(pulls))
        backlog = {name: shop.propose(share, name, edits=True) for name, share in shares.items()}
        shop.sandbox.webhooks.take()  # the setting up is no part of the run
        fleet = stack.enter_context(Fleet(shop, database_url=database_url, redis_url=redis.url))
        soak = Soak(shop, fleet, database_url, backlog)
        soak.run(kill_every)
        sound = soak.report(redis.url)
    raise SystemExit(0 if sound else 1)


if __name__ == "__main__":
    main()
