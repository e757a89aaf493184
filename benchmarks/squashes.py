"""What one landing costs the bot behind a short queue and behind a long one, in a real repository's tree.

Usage: python -m benchmarks.squashes CLONE [--method squash] [--landings 30] [--profile]

Each pull request adds a file to the folders that one of the clone's last commits edited. There is a job for each
package. CI passes the oldest build first. A pull request is labelled for each that lands, to keep the queue's length.
"""

# mypy: allow-untyped-calls, follow-imports=silent

import argparse
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.size import CPU, GIT_CPU, Steps
from tests.world import World
from tests.world.crowds import label_at_once, open_many
from tests.world.git import git

LENGTHS = (10, 100)


def folders(clone: Path) -> Iterator[list[str]]:
    """Of each recent commit, those in which it changed a file and which are still there."""
    there = set(git(clone, "ls-tree", "-r", "-d", "--name-only", "HEAD").splitlines())
    for commit in git(clone, "log", "-200", "--first-parent", "--format=%x00", "--name-only").split("\0"):
        changed = {path.rpartition("/")[0] for path in commit.splitlines() if not path.startswith(".github/")}
        if kept := sorted(changed & there):
            yield kept[:20]


def measure(clone: Path, method: str, length: int, landings: int, *, profile: bool) -> dict[str, float]:
    """Its landings are a second apart, so GitHub's limits for a minute would cut it short."""
    with TemporaryDirectory() as directory, World(Path(directory), limits=False) as world:
        tree = git(clone, "rev-parse", "HEAD^{tree}")
        git(clone, "pack-objects", "--revs", "-q", world.clone / "objects/pack/tree", stdin=f"{tree}\n".encode())
        author = ("-c", "user.name=Dev", "-c", "user.email=dev@example.com")
        commit = git(world.clone, *author, "commit-tree", "-p", world.tip(), "-m", "Import", tree)
        world.push_commit("main", commit, {}, "Start")
        world.ci.reads = {}
        world.configure(f"method: {method}\njobs: {{'test ({{package}})': {{each: package}}}}\n")
        pulls = open_many(world, length + landings, folders=islice(cycle(folders(clone)), length + landings))
        label_at_once(world, pulls[:length])
        steps, labelled = Steps(world, traced=False, profiled="landings" if profile else None), length
        with steps("landings"):
            while (landed := len(world.landed_on())) < landings:
                world.enqueue(*pulls[labelled : length + landed])
                labelled = length + landed
                build = next(commit for commit in world.ci.builds() if world.ci.unfinished(commit))
                for check in world.ci.unfinished(build):
                    world.ci.post(build, check, "success")
                world.settle()
        if ejected := [pull.number for pull in pulls[:labelled] if not (pull.merged or pull.labelled)]:
            raise RuntimeError(f"these left the queue, so the figures would mean nothing: {ejected}")
    return {name: cost / landed for name, cost in steps.figures["landings"].items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clone", type=Path)
    parser.add_argument("--method", default="squash")
    parser.add_argument("--landings", type=int, default=30)
    parser.add_argument("--profile", action="store_true", help="show where the long queue's time goes")
    options = parser.parse_args()
    print("| Queued | CPU seconds a landing | Of which git's | Git processes | Against the first |")
    print("|--:|--:|--:|--:|--:|")
    first = 0.0
    for length in LENGTHS:
        profile = options.profile and length == LENGTHS[-1]
        cost = measure(options.clone, options.method, length, options.landings, profile=profile)
        seconds = (cost[CPU] + cost[GIT_CPU]) / 1000
        first = first or seconds
        cells = f"{seconds:.2f} | {cost[GIT_CPU] / 1000:.2f} | {cost['git processes']:.0f} | {seconds / first:.2f}"
        print(f"| {length} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
