"""Score the scheduler on the reference workloads. All of it is a simulation.

Usage: python benchmarks/scheduler.py [TABLE] [--seeds N] [--workload NAME]... [--bench DIR]

  known      against the best known policy of each workload; the default
  own-runs   at quiet rates, where each pull request's own run counts
  spread     the worst flake seed against the median one; exits with 1 if it waits over twice as long
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import geometric_mean, mean, median

from mergebot.planning.scheduler import Policy
from mergebot.replay.comparison import score
from mergebot.replay.history import Figures, alone, average, summarise
from mergebot.replay.queue import play
from mergebot.replay.workload import parse_workload, read_workload

BENCH = Path(__file__).resolve().parent / "reference"
ROOM = {"busy": 1, "roomy": 3}
SINGLE_PACKAGE = {"networkx"}
QUIET = ("hashes", "query", "opentelemetry-js-contrib")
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


def against_the_known(bench: Path, names: Sequence[str], seeds: int | None) -> None:
    scores = json.loads((bench / "scores.json").read_bytes())
    print("| Workload | Runners | Policy | Mean wait | p95 | CI minutes | Sound ejected |")
    print("|---|---|---|--:|--:|--:|--:|")
    cases = []
    for name in [name for name in names or scores if name in scores]:
        for room in ROOM:
            cases.append(measure(bench, name, room, scores[name][room], seeds or 10))
            print(*rows(cases[-1]), sep="\n", flush=True)
    if not cases:
        sys.exit(f"The known policies were scored only on {', '.join(scores)}.")
    batched, unbatched = (totals(cases, variant) for variant in cases[0].ours)
    print("\n| | With batching | Without |\n|---|--:|--:|")
    print(*(f"| {title} | {batched[title]} | {unbatched[title]} |" for title in batched), sep="\n")


def with_own_runs(bench: Path, names: Sequence[str], seeds: int | None) -> None:
    """In shares of one run of each sound change, as geometric means over the workloads."""
    print("| Changes an hour | Mean wait | CI that the queue adds | Broken changes landed |\n|---|--:|--:|--:|")
    for rate in (1, 4):
        pairs = []
        for name in names or QUIET:
            script, file = bench / "own_runs.py", bench / "workloads" / f"{name}.json"
            workload = parse_workload(subprocess.check_output([sys.executable, script, file, f"--rate={rate}"]))
            pairs.append((score(workload, Policy(runners=workload.runners), seeds or 10).figures, alone(workload)))
        wait, ci = (
            geometric_mean((ours[figure] or 0) / (one_run[figure] or 1) for ours, one_run in pairs)
            for figure in ("mean_wait", "ci_minutes")
        )
        broken = sum(ours["broken_landed"] or 0 for ours, _ in pairs)
        print(f"| {rate} | {wait:.3f} | {ci:.3f} | {broken:g} |", flush=True)


def spread(bench: Path, names: Sequence[str], seeds: int | None) -> None:
    """On one core. The last three columns are means over the first ten seeds, like those of `known`."""
    print("| Workload | Flakes | Seeds | Median | Worst | Ratio | Broken landed | Mean wait | p95 | CI minutes |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|")
    ratios = []
    for name in names or workloads(bench):
        for flake_rate, usual_seeds in (0.01, 20), (0.05, 5):
            workload = read_workload(bench / "workloads" / f"{name}.json").model_copy(update={"flake_rate": flake_rate})
            policy = Policy(runners=workload.runners)
            played = [summarise(workload, play(workload, seed, policy)) for seed in range(seeds or usual_seeds)]
            waits, ten = [one["mean_wait"] or 0 for one in played], average(played[:10])
            ratios.append(max(waits) / median(waits))
            print(
                f"| {name} | {flake_rate:.0%} | {len(played)} | {median(waits):.1f} | {max(waits):.1f} "
                f"| {ratios[-1]:.2f} | {sum(one['broken_landed'] or 0 for one in played)} "
                f"| {ten['mean_wait']} | {ten['p95_wait']} | {ten['ci_minutes']:,.0f} |",
                flush=True,
            )
    sys.exit(max(ratios) > 2)


def workloads(bench: Path) -> list[str]:
    return sorted(file.stem for file in (bench / "workloads").glob("*.json"))


def main() -> None:
    tables = {"known": against_the_known, "own-runs": with_own_runs, "spread": spread}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", nargs="?", choices=tables, default="known")
    parser.add_argument("--seeds", type=int, help="the known policies' figures are always of ten")
    parser.add_argument("--workload", action="append", default=[], metavar="NAME", help="may be repeated")
    parser.add_argument("--bench", type=Path, default=BENCH, metavar="DIR", help="holds scores.json and workloads/")
    args = parser.parse_args()
    if not (args.bench / "scores.json").is_file():
        parser.error(f"{args.bench} has no scores.json")
    if (args.seeds is not None and args.seeds < 1) or not set(workloads(args.bench)) >= set(args.workload):
        parser.error(f"give at least one seed, and workloads from among {', '.join(workloads(args.bench))}")
    tables[args.table](args.bench, args.workload, args.seeds)


if __name__ == "__main__":
    main()
