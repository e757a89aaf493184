"""Plays a workload under the bot's planner and the policies that it is compared with, a seed to a process."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import as_completed
from dataclasses import dataclass

from mergebot.planning.scheduler import Policy
from mergebot.pools import process_pool
from mergebot.replay.history import Figures, History, alone, average, summarise
from mergebot.replay.queue import play
from mergebot.replay.train import play_train
from mergebot.replay.workload import Workload

DEPTHS = (2, 3, 5, 10, 15, 20, 30)
_SEEDS_TO_CHOOSE_A_DEPTH = 3
_WORTH_A_PROCESS = 500  # changes times seeds; less is over before a process has started

Progress = Callable[[int, int], None]
"""Told how many steps are done, and of how many."""


class SimulationFault(Exception):
    """A policy stalled, or proposed what it may not."""


@dataclass(frozen=True)
class Score:
    figures: Figures  # the mean of all seeds
    first: History


@dataclass(frozen=True)
class Comparison:
    workload: Workload
    policy: Policy
    seeds: int
    ours: Score
    serial: Score
    train: Score
    depth: int
    alone: Figures


def compare(workload: Workload, policy: Policy, seeds: int, progress: Progress) -> Comparison:
    few = min(seeds, _SEEDS_TO_CHOOSE_A_DEPTH)
    trials = [(one, seed) for one in (policy, 1) for seed in range(seeds)]
    trials += [(depth, seed) for depth in DEPTHS for seed in range(few)]
    steps = len(trials) + seeds - few
    played = _play_all(workload, trials, lambda done: progress(done, steps))
    depth = min(DEPTHS, key=lambda depth: _score(played, depth, few).figures["mean_wait"] or 0.0)
    rest = [(depth, seed) for seed in range(few, seeds)]
    played |= _play_all(workload, rest, lambda done: progress(len(trials) + done, steps))
    ours, serial, train = (_score(played, one, seeds) for one in (policy, 1, depth))
    return Comparison(workload, policy, seeds, ours, serial, train, depth, alone(workload))


def score(workload: Workload, policy: Policy | int, seeds: int) -> Score:
    """Of one policy: the bot's, or a train of this depth."""
    played = _play_all(workload, [(policy, seed) for seed in range(seeds)], lambda done: None)
    return _score(played, policy, seeds)


_Trial = tuple[Policy | int, int]  # the bot's policy or a train's depth, and a seed


def _score(played: dict[_Trial, Score], policy: Policy | int, seeds: int) -> Score:
    return Score(average([played[policy, seed].figures for seed in range(seeds)]), played[policy, 0].first)


def _play_all(workload: Workload, trials: Sequence[_Trial], progress: Callable[[int], None]) -> dict[_Trial, Score]:
    played: dict[_Trial, Score] = {}
    progress(0)
    for trial, result in _as_played(workload, trials):
        played[trial] = result
        progress(len(played))
    return played


def _as_played(workload: Workload, trials: Sequence[_Trial]) -> Iterator[tuple[_Trial, Score]]:
    seeds = len({seed for _, seed in trials})
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if min(seeds, cores) < 2 or seeds * len(workload.changes) < _WORTH_A_PROCESS:
        yield from ((trial, _play(workload, *trial)) for trial in trials)
        return
    with process_pool(min(seeds, cores)) as pool:
        futures = {pool.submit(_play, workload, *trial): trial for trial in trials}
        yield from ((futures[future], future.result()) for future in as_completed(futures))


def _play(workload: Workload, policy: Policy | int, seed: int) -> Score:
    if not workload.job_minutes:  # the landing rule refuses a tree that has no job, so give it one that never runs
        workload = workload.model_copy(update={"job_minutes": {"idle": 1.0}})
    try:
        history = play(workload, seed, policy) if isinstance(policy, Policy) else play_train(workload, seed, policy)
    except RuntimeError as error:
        raise SimulationFault(f"seed {seed}: {error}") from error
    return Score(summarise(workload, history), history if seed == 0 else History())
