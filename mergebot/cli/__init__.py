"""The `mergebot` command. Each subcommand is imported only when it is asked for."""

from importlib import import_module

import click

# A command's module imports what is slow to load (githubkit, FastAPI, SQLModel) inside the command's body.
_MODULES = {
    "audit": ["audit"],
    "config": ["config"],
    "control": ["dequeue", "explain", "pause", "prioritise", "resume", "retry", "status"],
    "database": ["backup", "evidence", "flaky", "reports", "resolve", "restore", "transcript", "uncertain"],
    "doctor": ["doctor", "ruleset"],
    "footprint": ["digest", "footprint"],
    "init": ["init"],
    "pins": ["pins"],
    "plan": ["plan"],
    "replay": ["replay"],
    "serve": ["serve", "worker"],
    "steps": ["run", "verify"],
    "testing": ["chaos", "demo", "sandbox"],
}
_COMMANDS = {command: module for module, commands in _MODULES.items() for command in commands}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"{__name__}.{_COMMANDS[cmd_name]}"), cmd_name)
        return command


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="mergebot")
def main() -> None:
    """A merge queue for GitHub that lands nothing without proof."""
