import ast
import importlib
import re
from pathlib import Path

import mergebot
from docs.generate.markdown import table
from docs.generate.source import assignments, nodes, parsed, span
from mergebot.store import postgres

ROOT = Path(mergebot.__file__).parents[1]
# A constant goes under the first heading that names a part of its module's name, or of its own.
SECTIONS = {
    "Pull requests": "planning.limits planning.stacks authorisation engine.admission engine.rewrites engine.rivals",
    "Commits, comments and check runs": "commit_messages planning.text planning.status engine.reports NOTES_NAME",
    "Builds and retries": "scheduler.steps scheduler scheduling planning.ci delays own_runs base_watch engine.landings",
    "Bots": "planning.admission",
    "Orders": ".orders conversation tries",
    "The config": "mergebot.config",
    "The gate": "control_plane .gate",
    "Packages and lock files": "footprint",
    "Test reports": "engine.results junit",
    "The pace of reads and writes": "pacing engine.labels",
    "Sweeps and webhooks": "sweeping sweep housekeeping webhooks",
    "Unanswered writes and notifications": "effects.protocol .landing. notices notifier",
    "Steps": "pipeline",
    "Verification": "verification",
    "Workloads": "replay",
    "`init` and `pins`": "onboarding cli.init",
    "The dashboard and the API": "web. views users sessions holdups",
    "The bot's processes": "",
}
LEADS = {
    "Pull requests": "A long queue is [slowed](#the-pace-of-reads-and-writes) well before it is full.",
    "Bots": "Who pushed to a bot's branch is judged by the newest page of GitHub's record, which has 100 pushes.",
    "Orders": "Tries also count against the config's `budget`, and stop once half of the queue's is spent.",
    "Test reports": "The queue goes on without a report that it has not read in full. The list of failing tests may "
    "then be incomplete, and no quarantine of tests waives the failure.",
    "The pace of reads and writes": "These keep the front of a long queue landing within GitHub's quotas.",
    "Sweeps and webhooks": "Webhooks are acted on at once. These limits bound what makes up for lost ones.",
    "Verification": "What is not opened is still compared. It is only not explained, and the report lists it under "
    '"Not observed". The same goes for zstd, lz4, 7z and rar files, and for damaged or encrypted ones.',
}


def limits():
    """Each number that has a docstring: its full name, its value and those words."""
    for path in sorted(one for package in ("mergebot", "webhooks") for one in (ROOT / package).rglob("*.py")):
        if "testing" in path.relative_to(ROOT).parts or not re.search(r'(?m)^\w+ = .*\n"""', path.read_text("utf-8")):
            continue
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        for name, _, words in assignments(parsed(path)[0]):
            value = words and getattr(importlib.import_module(module), name)
            numbers = value if isinstance(value, tuple) else (value,)
            if all(isinstance(one, int | float) for one in numbers):
                yield f"{module}.{name}", numbers, words


def size(count):
    units = [(2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB"), (1, "bytes")]
    return next(f"{count // each:,} {unit}" for each, unit in units if count % each == 0)


def row(numbers, words):
    what, _, then = words.partition(". ")
    unit = {"Size": size, "Time": span, "Share": "{:.0%}".format}.get(what.split()[0], "{:,}".format)
    return what, " to ".join(unit(int(one) if one == int(one) else one) for one in numbers), then


def place_of(name):
    """Its heading, and its rank beneath that."""
    places = ((title, rank, part) for title, parts in SECTIONS.items() for rank, part in enumerate(parts.split(" ")))
    return next((title, rank) for title, rank, part in places if part in name)


def connections():
    given = {one.arg: one.value for one in nodes(postgres, ast.keyword)}
    kept, more = (ast.literal_eval(given[name]) for name in ("pool_size", "max_overflow"))
    return f"A process keeps up to {kept} connections to PostgreSQL, and opens up to {more} more at a peak."


def page():
    yield "# Limits"
    yield (
        "These numbers are fixed in the code. Those that you can change are in [the config](config.md), "
        "[the settings](settings.md) and [the commands' options](commands.md). "
        "[Retention](monitoring.md#retention) says how long records are kept."
    )
    found = sorted(limits(), key=lambda one: place_of(one[0]))
    for title in SECTIONS:
        yield f"## {title}"
        if title in LEADS:
            yield LEADS[title]
        rows = [row(numbers, words) for name, numbers, words in found if place_of(name)[0] == title]
        yield table(["What", "Limit", "What follows"], rows)
    yield connections()
