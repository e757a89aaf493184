"""Play one workload through the whole bot and the sandbox, and compare that with its replay.

The clock is virtual: it jumps to the next event, and stands still while the bot works.

Usage: python -m benchmarks.agreement [WORKLOAD.json] [--first N] [--runners N] [--seed N] [--traces DIR]

Each job reads one folder, and each change is a pull request that adds a file to the folders that it affects.
Webhooks, git, SQLite, sweeps and the pace of pushes are the bot's own. CI is the model's runners: it reads each
build's plan, posts Actions checks, and stops a build that is cancelled or whose ref is deleted. A flake is drawn
from the job, the last change in the build that affects it, and the attempt, so both sides meet the same flakes
wherever they do the same work. A change's own run names the merge that it tests, and one more check of its pull
request passes at its `queued_at`.
"""

# mypy: allow-untyped-calls, follow-imports=silent

import argparse
import json
import math
import os
import random
import re
import time
from collections import Counter, defaultdict
from dataclasses import asdict
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from sqlmodel import Session, func, select

from mergebot.planning.scheduler import Policy
from mergebot.replay import queue
from mergebot.replay.ci import Ci, SimulatedBuild
from mergebot.replay.history import Figures, History, summarise
from mergebot.replay.workload import Arrival, Workload, read_workload
from mergebot.store.tables import HintRow, QueueRow
from mergebot.testing.sandbox.hub import Write
from tests.world import World
from tests.world.ci import BOT
from tests.world.git import git

DEFAULT = Path(__file__).resolve().parent / "reference" / "workloads" / "networkx.json"
COMPARED = ("mean_wait", "p95_wait", "ci_minutes", "builds", "pushes_per_minute", "landed", "sound_ejected")
TOLERANCE = 0.15  # for the first three of those
STALLED_AFTER = 24 * 60.0  # minutes in which no change has come or gone
READY = "ready to queue"
WORKFLOW = """
on: {pull_request: {}, push: {branches: [mergebot/**]}}
jobs:
  test:
    name: ${{ matrix.job }}
    strategy: {matrix: {job: JOBS}}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        name: Check out [mergebot ${{ github.sha }}]
      - name: Test
        run: make test
"""


class PairedCi(Ci):
    """Flakes fall on the same work on both sides, in whatever order the runs end.

    A run's luck is drawn from its job, the last change in its build that affects that job, and how many such runs
    have ended before.
    """

    def __init__(self, workload: Workload, seed: int) -> None:
        super().__init__(workload, seed)
        self._seed, self._affects = seed, {change.number: change.affects for change in workload.changes}
        self._ended: Counter[tuple[str, int | None]] = Counter()

    def _end(self, build: SimulatedBuild, job: str) -> None:
        work = job, next((number for number in reversed(build.changes) if job in self._affects[number]), None)
        self._dice = random.Random(repr((self._seed, work, self._ended[work])))
        self._ended[work] += not build.cancelled
        super()._end(build, job)


class Actions(PairedCi):
    """The same runners, shown in the sandbox: a workflow run for each build, and a check for each job."""

    def __init__(self, workload: Workload, seed: int, world: World) -> None:
        super().__init__(workload, seed)
        self._world, self._actions = world, world.sandbox.actions
        self._open: dict[str, SimulatedBuild] = {}
        self._runs: dict[SimulatedBuild, int] = {}
        self._changes: dict[str, tuple[int, ...]] = {}
        self._failed: dict[str, set[str]] = defaultdict(set)
        self.numbers: dict[int, int] = {}  # of the workload's changes, by pull request

    def build(self, commit: str) -> None:
        message = git(self._world.origin, "log", "-1", "--format=%B", commit)
        changes = tuple(self.numbers[int(number)] for number in re.findall(r"^Mergebot-Change: (\d+)", message, re.M))
        jobs = {json.loads(job) for job in re.findall(r"^Mergebot-Job: (.*)", message, re.M)}
        self._play(commit, changes, jobs, self._actions.start_run("acme/shop", commit))

    def own_run(self, arrival: Arrival, pull: Any) -> None:
        pull.read()  # which has GitHub make the merge
        steps = [(f"Check out [mergebot {pull.read()['merge_commit_sha']}]", "success"), ("Test", "success")]
        run = self._actions.start_run("acme/shop", pull.head, event="pull_request", branch=pull.branch)
        ends = {job: min(self.now + self._workload.job_minutes[job], arrival.queued_at) for job in arrival.affects}
        for job, end in ends.items():
            self._actions.set_job(run, job)
            self.at(end, partial(self._actions.set_job, run, job, "success", steps=steps))
        self.at(max(ends.values(), default=self.now), partial(self._actions.finish_run, run))

    def rerun(self, commit: str, run: int) -> None:
        self._play(commit, self._changes[commit], self._failed.pop(commit), run)

    def _play(self, commit: str, changes: tuple[int, ...], jobs: set[str], run: int) -> None:
        self._open[commit] = build = SimulatedBuild(changes, partial(self._report, commit, jobs))
        self._runs[build], self._changes[commit] = run, changes
        self.history.builds += 1
        self.start(build, jobs)

    def stop(self, commit: str, *, cancelled: bool) -> None:
        """Its run has been cancelled, or else its ref deleted."""
        if build := self._open.pop(commit, None):
            self.cancel(build)
            if not cancelled:
                self._actions.finish_run(self._runs[build], "cancelled")

    def _begin(self, build: SimulatedBuild, job: str) -> None:
        super()._begin(build, job)
        if not build.cancelled:
            self._actions.set_job(self._runs[build], job)

    def _report(self, commit: str, left: set[str], job: str, passed: bool) -> None:
        run = self._runs[self._open[commit]]
        self._actions.set_job(run, job, "success" if passed else "failure")
        left.remove(job)
        if not passed:
            self._failed[commit].add(job)
        if not left:
            self._actions.finish_run(run)
            del self._open[commit]


class WholeBot(World):
    """A world whose clock is CI's, and whose bot sweeps and paces its pushes as it does by default."""

    def __init__(self, directory: Path, workload: Workload, seed: int) -> None:
        self._workload, self._epoch, self._runners = workload, 2_000_000_000.0, None
        super().__init__(directory, limits=False)  # the simulation has none
        self.pushes_per_minute = 6
        self._runners = self.runners = Actions(workload, seed, self)
        self._folders = {job: f"package-{index}" for index, job in enumerate(workload.job_minutes)}
        self._has_own_runs = any((one.pushed_at, one.labelled_at) != (None, None) for one in workload.changes)
        self._to_leave = {change.number for change in workload.changes}
        self._labelled: set[int] = set()
        self._seen, self._next_sweep, self._alarms = 0, 0.0, set[float]()
        self._last_progress = max(change.queued_at for change in workload.changes)
        self.cost: Counter[str] = Counter()

    @property
    def now(self) -> float:  # type: ignore[override]
        return self._epoch + (60 * self._runners.now if self._runners else 0.0)

    @now.setter
    def now(self, _: float) -> None:
        pass

    def settle(self) -> None:
        """Unlike in a story, the bot works only once all that happens at one moment has happened."""

    def play(self) -> History:
        workload, files = self._workload, {f"{folder}/README": folder for folder in self._folders.values()}
        jobs: dict[str, dict[str, object]] = {job: {"package": folder} for job, folder in self._folders.items()}
        if self._has_own_runs:
            for job, entry in jobs.items():
                entry["reuse_pull_request"] = job not in workload.always_built
            files[".github/workflows/ci.yml"] = WORKFLOW.replace("JOBS", json.dumps(list(jobs)))
            jobs[READY] = {"only": "pull_request"}
        config = {
            "runners": workload.runners,
            "ignore": ["notes/**"],
            "packages": {folder: {"paths": [f"{folder}/**"]} for folder in self._folders.values()},
            "jobs": jobs,
        }
        self.push({".github/mergebot.yml": json.dumps(config, ensure_ascii=False), **files})
        for arrival in workload.changes:
            times = (arrival.pushed_at, arrival.labelled_at, arrival.queued_at)
            self.runners.at(next(at for at in times if at is not None), partial(self._open, arrival))
        history = self.runners.run(self._work)
        pushes = [one for one in self.sandbox.requests if one.actor == BOT and one.path.endswith("/git-receive-pack")]
        history.pushes = len(pushes)
        return history

    def _open(self, arrival: Arrival) -> None:
        folders = [self._folders[job] for job in arrival.affects] or ["notes"]
        title = f"Change {arrival.number}"
        pull = self.open_pull_request(title, {f"{folder}/{arrival.number}.txt": title for folder in folders})
        self.runners.numbers[pull.number] = arrival.number
        if arrival.pushed_at is not None:
            self.runners.own_run(arrival, pull)
        if self._has_own_runs:
            self.runners.at(arrival.queued_at, partial(self.ci.post, pull.head, READY, "success"))
        labelled_at = arrival.queued_at if arrival.labelled_at is None else arrival.labelled_at
        self.runners.at(labelled_at, pull.label)
        self.runners.at(labelled_at, partial(self._labelled.add, arrival.number))

    def _work(self) -> None:
        if self.now >= self._next_sweep - 1e-3:
            self.bot.sweep()
            self._next_sweep = self.now + self.settings.sweep_seconds
        while self._pass():
            ledger = self.sandbox.ledger
            news, self._seen = ledger[self._seen :], len(ledger)
            for write in news:
                self._notice(write)
        if self._errors.unexpected:
            raise self._errors.unexpected.pop()
        if self.runners.now > self._last_progress + STALLED_AFTER:
            raise RuntimeError(f"the queue stalled with {sorted(self._to_leave)}")
        # With nothing labelled, hours of sweeps would find nothing.
        if self._to_leave & self._labelled and (alarm := self._next_wake()) not in self._alarms:
            self._alarms.add(alarm)
            self.runners.at((alarm + 1e-3 - self._epoch) / 60, lambda: None)

    def _pass(self) -> bool:
        for delivery in self.sandbox.webhooks.take():
            if (status := self.deliver(delivery)) != 202:
                raise RuntimeError(f"the ingress answered {status}")
        python, children = time.thread_time(), sum(os.times()[2:4])
        worked = bool(self._runtime.work())
        self.cost.update(passes=worked)
        self.cost.update({"python": time.thread_time() - python, "git": sum(os.times()[2:4]) - children})
        return worked

    def _next_wake(self) -> float:
        with Session(self.bot.database) as session:
            times = [session.exec(select(func.min(column))).one() for column in (QueueRow.wake_at, HintRow.due_at)]
            earliest = session.exec(select(func.min(QueueRow.not_before))).one() or 0.0
        return min(self._next_sweep, max(earliest, min((at for at in times if at is not None), default=math.inf)))

    def _notice(self, write: Write) -> None:
        detail = write.detail
        if write.kind == "ref" and detail["ref"].startswith("refs/heads/mergebot/"):
            if detail["new"].strip("0"):
                self.runners.build(detail["new"])
            else:
                self.runners.stop(detail["old"], cancelled=False)
        elif write.kind == "rerun":
            self.runners.rerun(detail["sha"], detail["run_id"])
        elif write.kind == "cancel":
            self.runners.stop(detail["sha"], cancelled=True)
        elif write.kind in ("merge", "unlabel"):
            self._leave(self.runners.numbers[detail["number"]], landed=write.kind == "merge")

    def _leave(self, number: int, *, landed: bool) -> None:
        if number in self._to_leave:
            self._to_leave.remove(number)
            self._last_progress = max(self._last_progress, self.runners.now)
            self.runners.depart((number,), landed=landed)


def replayed(workload: Workload, seed: int) -> History:
    with patch.object(queue, "Ci", PairedCi):
        return queue.play(workload, seed, Policy(runners=workload.runners))


def compare(bot: Figures, replay: Figures) -> bool:
    """Prints the table, and returns whether the two agree."""
    print("| | Whole bot | Replay | Ratio |\n|---|--:|--:|--:|")
    pairs = {name: (bot[name] or 0, replay[name] or 0) for name in (*COMPARED, "broken_landed")}
    for name, (ours, theirs) in pairs.items():
        print(f"| `{name}` | {round(ours, 2)} | {round(theirs, 2)} | {f'{ours / theirs:.2f}' if theirs else ''} |")
    return all(abs(ours - theirs) <= TOLERANCE * theirs for ours, theirs in list(pairs.values())[:3])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", nargs="?", type=Path, default=DEFAULT)
    parser.add_argument("--first", type=int, default=100, metavar="N", help="how many changes; default: 100")
    parser.add_argument("--runners", type=int, metavar="N", help="default: the workload's")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="of the flakes")
    parser.add_argument("--traces", type=Path, metavar="DIR", help="write both histories there, as JSON lines")
    args = parser.parse_args()
    if not args.workload.is_file() or args.first < 1 or (args.runners is not None and args.runners < 1):
        parser.error("give a workload's file, and at least one change and one runner")
    whole = read_workload(args.workload)
    changes = tuple(sorted(whole.changes, key=lambda change: change.queued_at)[: args.first])
    workload = whole.model_copy(update={"changes": changes, "runners": args.runners or whole.runners})
    with TemporaryDirectory() as directory, WholeBot(Path(directory), workload, args.seed) as world:
        histories = {"bot": world.play(), "replay": replayed(workload, args.seed)}
    for name, history in histories.items() if args.traces else ():
        args.traces.mkdir(parents=True, exist_ok=True)
        (args.traces / f"{name}.jsonl").write_text("".join(f"{json.dumps(asdict(one))}\n" for one in history.events))
    bot, replay = (summarise(workload, history) for history in histories.values())
    agreed = compare(bot, replay)
    each: dict[str, Any] = {name: total / (bot["landed"] or 1) for name, total in world.cost.items()}
    print(
        f"\nFor each landing: {each['passes']:.1f} passes, {each['python']:.2f} CPU seconds in the bot's process, "
        f"and {each['git']:.2f} in git, the sandbox's side included."
    )
    raise SystemExit(0 if agreed else 1)


if __name__ == "__main__":
    main()
