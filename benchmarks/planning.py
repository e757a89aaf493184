"""Time one plan with 200 jobs, for 100 and for 1,000 queued changes.

A cold plan has no places and no builds. A warm one has the cold plan's places, and its builds running.
Times are of the processor, the least of several rounds, with previews already made, as the bot keeps those too.

Usage: python benchmarks/planning.py [--runners N]... [--rounds N]
"""

import argparse
import random
import time
from dataclasses import replace

from mergebot.planning.ci.experience import Experience, JobRecord
from mergebot.planning.model import Build, Change
from mergebot.planning.scheduler import Policy, Snapshot, make_schedule
from mergebot.replay.queue import Trees
from mergebot.replay.workload import Arrival, Workload

JOBS = [f"job {index}" for index in range(200)]
SIZES = (100, 1000)
NOW = 1000.0


def cold_queue(size: int, runners: int) -> Snapshot:
    """One change in ten affects every job, and the rest up to ten. The shorter queue is the front of the longer."""
    dice = random.Random(0)
    minutes = {job: dice.lognormvariate(2.1, 0.5) for job in JOBS}
    widths = (len(JOBS) if dice.random() < 0.1 else dice.randint(1, 10) for _ in range(size))
    arrivals = [Arrival(number=n, queued_at=0, affects=tuple(dice.sample(JOBS, k))) for n, k in enumerate(widths, 1)]
    trees = Trees(Workload(runners=runners, job_minutes=minutes, changes=tuple(arrivals)))
    return Snapshot(
        changes=[Change(one.number, "", queued_at=float(one.number)) for one in arrivals],
        base=trees.preview(()),
        preview=trees.preview,
        builds=[],
        evidence={},
        policy=Policy(runners=runners),
        experience=Experience({job: JobRecord(60 * length, 1) for job, length in minutes.items()}, reads_plan=True),
    )


def warmed(cold: Snapshot) -> Snapshot:
    first = make_schedule(cold, now=NOW)
    builds = [
        Build(serial, tuple(change.number for change in start.changes), start.jobs, {}, started_at=NOW)
        for serial, start in enumerate(first.start, 1)
    ]
    return replace(cold, builds=builds, places=first.places)


def milliseconds(queue: Snapshot, now: float, rounds: int) -> float:
    def once() -> float:
        start = time.process_time()
        make_schedule(queue, now=now)
        return 1000 * (time.process_time() - start)

    once()
    return min(once() for _ in range(rounds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runners", type=int, action="append", help="may be repeated; default: 20, 100, 500, 2000")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    print("| Runners | Plan | 100 changes | 1,000 changes | Ratio |\n|--:|---|--:|--:|--:|")
    for runners in args.runners or (20, 100, 500, 2000):
        cold = [cold_queue(size, runners) for size in SIZES]
        for kind, queues, now in ("cold", cold, NOW), ("warm", [warmed(queue) for queue in cold], NOW + 30):
            short, long = (milliseconds(queue, now, args.rounds) for queue in queues)
            print(f"| {runners:,} | {kind} | {short:,.1f} ms | {long:,.1f} ms | {long / short:.1f} |", flush=True)


if __name__ == "__main__":
    main()
