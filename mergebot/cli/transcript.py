"""`mergebot transcript`"""

import json
import sys
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from mergebot.cli.database import database
from mergebot.planning.text import counted, escaped, timestamp

if TYPE_CHECKING:
    from mergebot.store.transcript import Line, Repetition

_ALARMING = frozenset({"uncertain", "duplicate"})


@click.command()
@click.argument("repository", metavar="OWNER/REPO")
@click.argument("number", type=click.IntRange(1, 2**31 - 1), required=False)
@click.option("--base", help="Only this base branch's queue.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def transcript(repository: str, number: int | None, base: str | None, as_json: bool) -> None:
    """Print what the bot decided and did, and why. Exits with 1 if an effect was repeated."""
    from mergebot.store.transcript import history, repetitions

    with database() as store:
        lines = history(store, repository, base=base, number=number)
    repeated = repetitions(lines, is_harmless=_is_harmless)
    if as_json:
        click.echo(json.dumps({"lines": [*map(asdict, lines)], "repetitions": [*map(asdict, repeated)]}, indent=2))
    else:
        _print_history(lines)
        _print_verdict(lines, repeated)
    sys.exit(1 if repeated else 0)


def _is_harmless(kind: str) -> bool:
    from mergebot.engine.effects.protocol import (
        Effect,
        Repeat,  # slow to import, and a sound history never asks
    )

    return kind in Effect.kinds and Effect.kinds[kind].repeat is Repeat.SOON


def _print_history(lines: Sequence["Line"]) -> None:
    for line in lines:
        subject = f"{line.base} #{line.number}" if line.number else line.base
        alarming = line.kind in _ALARMING
        kind = f"! {line.kind.upper()}" if alarming else line.kind
        text = f"{timestamp(line.at)} {subject} {kind:<9} {line.text.strip()}" + (f" [{line.key}]" if line.key else "")
        click.secho(escaped(text), fg="yellow" if alarming else None, bold=alarming or None)


def _print_verdict(lines: Sequence["Line"], repeated: Sequence["Repetition"]) -> None:
    if not lines:
        click.echo("Nothing is on record.")
        return
    click.echo()
    for one in repeated:
        click.secho(escaped(f"{timestamp(one.at)} REPEATED {one.key}: {one.problem}"), fg="red", bold=True)
    effects = counted(len({line.key for line in lines if line.kind == "sent"}), "effect")
    click.echo(f"{effects} sent, {len({one.key for one in repeated}) or 'none'} repeated.")
