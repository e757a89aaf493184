"""The `mergebot` command. Each subcommand is imported only when it is asked for."""

from importlib import import_module

import click

# For each group of `--help`: its commands, each with its module and a summary that fits on one line of 80 columns.
# A command's module imports what is slow to load (githubkit, FastAPI, SQLModel) inside the command's body.
GROUPS = {
    "For authors of pull requests": {
        "status": ("control", "List what is queued or waiting, and when it should land."),
        "explain": ("control", "Say where a pull request stands, and why."),
        "retry": ("control", "Put an ejected or dequeued pull request back in the queue."),
        "dequeue": ("control", "Take a pull request out of the queue."),
        "footprint": ("footprint", "Show the packages and jobs that a change affects, and why."),
    },
    "For maintainers, to set a repository up": {
        "init": ("init", "Write a config, and patch the workflows to test builds."),
        "doctor": ("doctor", "Name whatever would stall a queue, with the fix."),
        "ruleset": ("doctor", "Print a ruleset that keeps people from merging past the queue."),
        "config": ("config", "Check a config file, or print its JSON Schema."),
        "pins": ("pins", "List the images, actions and requirements that are not pinned."),
        "replay": ("replay", "Estimate what the queue would save on your history."),
    },
    "For maintainers, to look after a queue": {
        "pause": ("control", "Stop a queue's landings, while testing goes on."),
        "resume": ("control", "Let a paused queue land changes again."),
        "prioritise": ("control", "Move a queued pull request ahead of others."),
        "flaky": ("database", "Rank flaky jobs and tests by the CI minutes that they cost."),
        "reports": ("database", "List or print the reports on pipeline changes that ran twice."),
        "evidence": ("database", "List or drop the stored results of CI jobs."),
        "audit": ("audit", "Check from a clone that every landing had passed CI."),
    },
    "For CI scripts": {
        "plan": ("plan", "Show the jobs and packages that a build asks for."),
        "digest": ("footprint", "Show the hash of each job's inputs on a commit."),
        "run": ("steps", "Restore a step's outputs, or build and store them."),
        "verify": ("steps", "Run a step or a command twice, and explain what differs."),
    },
    "For operators of the bot": {
        "serve": ("serve", "Run the bot: its webhooks, dashboard and queues."),
        "worker": ("serve", "Run queues beside other workers, on PostgreSQL and Redis."),
        "transcript": ("database", "Print what the bot decided and did, and why."),
        "uncertain": ("database", "List the writes and notifications whose outcome is unknown."),
        "resolve": ("database", "Say what became of an uncertain write."),
        "backup": ("database", "Copy the embedded database to a new file."),
        "restore": ("database", "Replace the embedded database with a backup."),
    },
    "For trying mergebot out, with no GitHub account": {
        "demo": ("testing", "Watch the bot land changes on a local GitHub."),
        "sandbox": ("testing", "Run a local GitHub, with the App installed."),
        "chaos": ("testing", "Run the bot through seeded faults and crashes, and judge it."),
    },
}
_MODULES = {command: module for group in GROUPS.values() for command, (module, _) in group.items()}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        command: click.Command = getattr(import_module(f"{__name__}.{_MODULES[cmd_name]}"), cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _MODULES))
        for heading, group in GROUPS.items():
            with formatter.section(heading):
                formatter.write_dl([(command.ljust(width), summary) for command, (_, summary) in group.items()])


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="mergebot")
def main() -> None:
    """A merge queue for GitHub that lands nothing without proof."""
