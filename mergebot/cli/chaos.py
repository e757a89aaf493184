"""`mergebot chaos`"""

import json
import logging
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from mergebot.testing.chaos.episode import Options
    from mergebot.testing.chaos.judge import Ruling


@click.command()
@click.option("--episodes", type=click.IntRange(1), default=100, show_default=True)
@click.option("--seed", type=int, default=0, show_default=True, help="The first episode's. The others count up.")
@click.option("--fault-rate", type=click.FloatRange(0, 0.5), default=0.1, show_default=True, help="For each write.")
@click.option("--blind-retries", is_flag=True, help="Repeat lost writes blindly, to see that the judge notices.")
@click.option("--processes", type=click.IntRange(1), default=os.cpu_count() or 1, help="[default: one for each core]")
@click.option(
    "--record",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Append each ruling to this file, and do not play again the seeds that it holds.",
)
@click.option("--verbose", is_flag=True, help="Print the bot's log, playing one episode at a time.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def chaos(
    episodes: int,
    seed: int,
    fault_rate: float,
    blind_retries: bool,
    processes: int,
    record: Path | None,
    verbose: bool,
    as_json: bool,
) -> None:
    """Run the engine through seeded faults and crashes, and judge it by the sandbox's ledger (exit 1 if it fails)."""
    from mergebot.testing.chaos.campaign import RecordError
    from mergebot.testing.chaos.episode import Options

    if verbose:
        logging.basicConfig(format="%(message)s")
        logging.getLogger("mergebot").setLevel(logging.INFO)
    rulings = []
    seeds, options = range(seed, seed + episodes), Options(fault_rate, blind_retries)
    played = _rulings(seeds, options, 1 if verbose else processes, record)
    try:
        with click.progressbar(played, episodes, file=sys.stderr, hidden=verbose or not sys.stderr.isatty()) as bar:
            for ruling in bar:
                rulings.append(ruling)
                for violation in ruling.violations:
                    click.echo(f"seed {ruling.seed}: {violation}", err=True)
    except RecordError as error:
        raise click.BadParameter(str(error), param_hint="'--record'") from error
    _report(rulings, as_json=as_json)
    raise SystemExit(1 if any(ruling.violations for ruling in rulings) else 0)


def _rulings(seeds: range, options: "Options", processes: int, path: Path | None) -> Iterator["Ruling"]:
    from mergebot.testing.chaos.campaign import Record, play_all

    record = Record(path, options) if path else None
    known = record.resume() if record else {}
    yield from (known[seed] for seed in seeds if seed in known)
    for ruling in play_all([seed for seed in seeds if seed not in known], options, processes):
        if record:
            record.append(ruling)
        yield ruling


def _report(rulings: list["Ruling"], *, as_json: bool) -> None:
    from mergebot.testing.chaos.campaign import table

    episodes, rows = len(rulings), table(rulings)
    failed = sorted(ruling.seed for ruling in rulings if ruling.violations)
    totals = {name: sum(getattr(ruling, name) for ruling in rulings) for name in ("writes", "faults", "crashes")}
    if as_json:
        click.echo(json.dumps({"episodes": episodes, **totals, "failed_seeds": failed, "table": rows}, indent=2))
    else:
        heading: dict[str, str | int] = {name: name for name in ("effect", "fault", "once", "reported", "wrong")}
        for row in [heading, *rows]:
            click.echo("{effect:19} {fault:25} {once:>7} {reported:>9} {wrong:>6}".format_map(row))
        counts = ", ".join(f"{count} {name}" for name, count in totals.items())
        click.echo(f"{episodes} episodes, {counts}: {len(failed)} failed")
