"""`mergebot config`: check a config file, or print its JSON Schema."""

from pathlib import Path

import click

from mergebot.cli.errors import BadInput, reported
from mergebot.cli.help import Command
from mergebot.config import CONFIG_PATH, Config, ConfigError, read_config
from mergebot.config.document import MAX_BYTES
from mergebot.config.schema import json_schema


@click.group()
def config() -> None:
    """Check a config file, or print its JSON Schema."""


@config.command(cls=Command, exits={0: "The file is valid.", 2: "The file is invalid, or cannot be read."})
@click.argument("file", default=CONFIG_PATH, type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))
def check(file: Path) -> None:
    """Say what is wrong with a config file, one problem to a line.

    FILE is `.github/mergebot.yml` by default, and `-` is standard input. Only that file is read, so this cannot tell
    whether a package or a check exists.
    """
    try:
        with click.open_file(file, "rb") as stream:
            read_config(stream.read(MAX_BYTES + 1), str(file))
    except OSError as error:
        raise BadInput(f"cannot read {file}: {error.strerror}") from None
    except ConfigError as error:
        click.echo(error, err=True)  # with no prefix, so that editors can follow `file:line`
        raise SystemExit(BadInput.exit_code) from None
    click.echo(f"{file} is valid.")


@config.command(cls=Command)
def schema() -> None:
    """Print the JSON Schema of the config file, for editors."""
    click.echo(json_schema(), nl=False)


def read_config_file(file: Path) -> Config:
    """For a command's `--config`."""
    try:
        with file.open("rb") as stream, reported(ConfigError):
            return read_config(stream.read(MAX_BYTES + 1), str(file))
    except OSError as error:
        raise BadInput(f"cannot read {file}: {error.strerror}") from None
