"""Score the scheduler on the reference workloads, against the best known policy of each. All of it is a simulation.

Usage: python benchmarks/scheduler.py [--seeds N] [--workload NAME]... [--bench DIR]
"""

import argparse
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import geometric_mean, mean

from mergebot.planning.scheduler import Policy
from mergebot.replay.comparison import score
from mergebot.replay.history import Figures
from mergebot.replay.workload import read_workload

BENCH = Path(__file__).resolve().parents[2] / "shared" / "bench"
ROOM = {"busy": 1, "roomy": 3}
SINGLE_PACKAGE = {"networkx"}
COMPARED = ("mean_wait", "p95_wait", "ci_minutes")


@dataclass(frozen=True)
class Case:
    workload: str
    room: str
    ours: dict[str, Figures]  # with batching and without
    best_name: str
    best: Figures
    alone: Figures
    sound: int

    def ratio(self, variant: str, figure: str) -> float:
        """Ours over the best known policy's."""
        return (self.ours[variant][figure] or float("nan")) / (self.best[figure] or float("nan"))


def measure(bench: Path, name: str, room: str, known: dict[str, Figures], seeds: int) -> Case:
    workload = read_workload(bench / "workloads" / f"{name}.json")
    workload = workload.model_copy(update={"runners": workload.runners * ROOM[room]})
    policy = Policy(runners=workload.runners)
    variants = {"mergebot": policy, "mergebot, no batching": replace(policy, batch=1)}
    ours = {variant: score(workload, one, seeds).figures for variant, one in variants.items()}
    best = min((one for one in known if one != "alone"), key=lambda one: known[one]["mean_wait"] or 0.0)
    sound = sum(change.breaks is None for change in workload.changes)
    return Case(name, room, ours, best, known[best], known["alone"], sound)


def rows(case: Case) -> Iterator[str]:
    policies = {**case.ours, f"best known: {case.best_name}": case.best, "alone": case.alone}
    for index, (policy, figures) in enumerate(policies.items()):
        where = "| |" if index else f"| {case.workload} | {case.room}"
        ejected = figures.get("sound_ejected", case.sound - (figures["landed"] or 0))
        waits = f"{figures['mean_wait']:.1f} | {figures['p95_wait']:.1f}"
        yield f"{where} | {policy} | {waits} | {figures['ci_minutes']:,.0f} | {ejected:.1f} |"


def totals(cases: Sequence[Case], variant: str) -> dict[str, str]:
    busy = [case for case in cases if case.room == "busy" and case.workload not in SINGLE_PACKAGE]
    found = {}
    if busy:
        for title, figure in ("mean wait", "mean_wait"), ("p95", "p95_wait"):
            gain = geometric_mean(1 / case.ratio(variant, figure) for case in busy)
            found[f"Busy monorepos: best known {title} / ours, geometric mean"] = f"{gain:.2f}"
        over = geometric_mean((case.ours[variant]["mean_wait"] or 0) / (case.alone["mean_wait"] or 1) for case in busy)
        found["Busy monorepos: our mean wait / alone, geometric mean"] = f"{over:.2f}"
        cost = mean(case.ratio(variant, "ci_minutes") for case in busy)
        found["Busy monorepos: CI minutes against the best known, mean"] = f"{cost - 1:+.1%}"
    for title, figure in zip(("mean wait", "p95", "CI minutes"), COMPARED, strict=True):
        ratio, workload, room = max((case.ratio(variant, figure), case.workload, case.room) for case in cases)
        found[f"Worst case: {title} against the best known"] = f"{ratio - 1:+.1%} ({workload}, {room})"
    ejected = max((case.ours[variant]["sound_ejected"] or 0) / case.sound for case in cases)
    found["Worst case: sound changes ejected"] = f"{ejected:.2%}"
    found["Broken changes landed"] = f"{sum(case.ours[variant]['broken_landed'] or 0 for case in cases):g}"
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10, help="the known policies' figures are always of ten")
    parser.add_argument("--workload", action="append", metavar="NAME", help="may be repeated; default: all")
    parser.add_argument("--bench", type=Path, default=BENCH, metavar="DIR", help="holds scores.json and workloads/")
    args = parser.parse_args()
    if not (args.bench / "scores.json").is_file():
        parser.error(f"{args.bench} has no scores.json")
    scores = json.loads((args.bench / "scores.json").read_bytes())
    if args.seeds < 1 or not scores.keys() >= set(args.workload or ()):
        parser.error(f"give at least one seed, and workloads from among {', '.join(scores)}")
    print("| Workload | Runners | Policy | Mean wait | p95 | CI minutes | Sound ejected |")
    print("|---|---|---|--:|--:|--:|--:|")
    cases = []
    for name in args.workload or scores:
        for room in ROOM:
            cases.append(measure(args.bench, name, room, scores[name][room], args.seeds))
            print(*rows(cases[-1]), sep="\n", flush=True)
    batched, unbatched = (totals(cases, variant) for variant in cases[0].ours)
    print("\n| | With batching | Without |\n|---|--:|--:|")
    print(*(f"| {title} | {batched[title]} | {unbatched[title]} |" for title in batched), sep="\n")


if __name__ == "__main__":
    main()
