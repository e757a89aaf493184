"""What a command's `--help` says below its options. The reference of commands is made from the same."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import click

USUAL_EXITS = {0: "It succeeded.", 2: "The input is bad, and the message says why."}
DATABASE = {
    "MERGEBOT_DATA_DIR": "The bot's data folder, which holds the embedded database.",
    "MERGEBOT_DATABASE_URL": "The bot's database, if it is not the embedded one.",
}
SETTINGS = {"MERGEBOT_*": "The bot's settings, which docs/reference/settings.md lists."}


class Command(click.Command):
    def __init__(
        self,
        *args: Any,
        exits: Mapping[int, str] | None = None,
        variables: Mapping[str, str] | None = None,
        examples: Sequence[str] = (),
        **rest: Any,
    ) -> None:
        super().__init__(*args, **rest)
        self.exits = dict(sorted({**USUAL_EXITS, **(exits or {})}.items()))
        self.variables, self.examples = variables or {}, examples
        for option in self.params:
            if isinstance(option, click.Option) and option.multiple:
                meaning, marker, default = (option.help or "").partition(" Default: ")
                option.help = f"{meaning} May be repeated.{marker}{default}"

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Exit status"):
            formatter.write_dl([(str(status), meaning) for status, meaning in self.exits.items()])
        if self.variables:
            with formatter.section("Environment"):
                for names, meaning in self.variables.items():
                    formatter.write_text(names)
                    with formatter.indentation():
                        formatter.write_text(meaning)
        if self.examples:
            with formatter.section("Examples"):
                formatter.write("".join(f"  {example}\n" for example in self.examples))


def command(name: str | None = None, **described: Any) -> Callable[[Callable[..., None]], Command]:
    return click.command(name, cls=Command, **described)
