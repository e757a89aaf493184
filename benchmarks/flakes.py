"""What flaky jobs cost under each way of retrying: sound changes ejected, and CI minutes. It is a simulation.

Usage: python benchmarks/flakes.py [WORKLOAD] [--flake-rate RATE] [--seeds N]
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

from mergebot.planning.scheduler import Policy
from mergebot.replay.history import History, average, summarise
from mergebot.replay.queue import play
from mergebot.replay.train import Retrying, play_train
from mergebot.replay.workload import Workload, read_workload

WORKLOADS = Path(__file__).resolve().parent / "reference" / "workloads"
DEPTH = 10


def policies(runners: int) -> dict[str, Callable[[Workload, int], History]]:
    return {
        "A train that never retries": partial(play_train, depth=DEPTH, retrying=Retrying.NEVER),
        "A train that re-runs everything, once": partial(play_train, depth=DEPTH, retrying=Retrying.EVERYTHING),
        "A train that re-runs the failed job, once": partial(play_train, depth=DEPTH),
        "mergebot, `retries: 0`": partial(play, policy=Policy(runners, retries=0)),
        "mergebot": partial(play, policy=Policy(runners)),
        "mergebot, `retries: 2`": partial(play, policy=Policy(runners, retries=2)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", nargs="?", type=Path, default=WORKLOADS / "hashes.json")
    parser.add_argument("--flake-rate", type=float, default=0.05)
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    workload = read_workload(args.workload).model_copy(update={"flake_rate": args.flake_rate})
    print("| Policy | Sound changes ejected | Broken landed | CI minutes | For each landing | Mean wait |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, policy in policies(workload.runners).items():
        mean = average([summarise(workload, policy(workload, seed)) for seed in range(args.seeds)])
        minutes, landed = mean["ci_minutes"] or 0.0, mean["landed"] or 1
        fates = f"{mean['sound_ejected']:.1f} | {mean['broken_landed']:g}"
        print(f"| {name} | {fates} | {minutes:,.0f} | {minutes / landed:.0f} | {mean['mean_wait']:.1f} |", flush=True)


if __name__ == "__main__":
    main()
